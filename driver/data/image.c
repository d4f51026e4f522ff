/* Converts between images and elements. Unsigned samples of up to 16 bits stand for 0..1 in float
 * and fixed types, and are themselves in integers. No gamma is applied. */
#include "driver/data/image.h"

#include <string.h>

size_t image_row_size(const Image *image)
{
    return image->width * pixel_size(&image->pixels);
}

unsigned char *image_row(const Image *image, size_t y)
{
    return image->pixels.bytes + y * image_row_size(image);
}

bool allocate_image(DataFile *file, size_t width, size_t height, size_t pages, Pixels kind)
{
    if (!width || !height || width > INT32_MAX || height > INT32_MAX)
        return data_fault(file, "it has %zu x %zu pixels, but each side must be from 1 to 2^31 - 1",
                          width, height);
    size_t size = 0;
    bool overflows = __builtin_mul_overflow(width * height, pages * pixel_size(&kind), &size);
    kind.bytes = overflows ? NULL : buffers_take(file->buffers, size);
    file->image = (Image){width, height, pages, kind, file->image.profile};
    return kind.bytes || data_fault(file, "there is no memory for %zu x %zu pixels", width, height);
}

/* Points `to` at the pixels in its own type and channels. Returns the losses, or -1. */
static int convert(DataFile *file, const Pixels *from, Pixels *to, size_t count)
{
    if (pixels_are_alike(from, to)) {
        to->bytes = from->bytes;
        return 0;
    }
    if (from->channels >= 3 && to->channels < 3)
        file->notice = "its colour is converted to luma";
    to->bytes = data_allocate(file, count * pixel_size(to));
    return to->bytes ? convert_pixels(from, to, count, file->threads) : -1;
}

bool image_to_elements(DataFile *file, Elements *elements)
{
    const Image *image = &file->image;
    const DataType *type = elements->type;
    if (type->kind != DATA_NUMBER)
        return data_fault(file, "it is an image, but a stream of %s needs a .npy of records",
                          data_type_name(type));
    int64_t height = (int64_t)image->height, width = (int64_t)image->width;
    elements->shape = image->pages > 1 ? (Shape){3, {(int64_t)image->pages, height, width}}
                                       : (Shape){2, {height, width}};
    Pixels to = {type->scalar, .channels = type->count};
    int losses = convert(file, &image->pixels, &to, shape_count(&elements->shape));
    elements->bytes = to.bytes;
    NumberFormat format = format_of(image->pixels.scalar);
    if (losses > 0 && format.kind != NUMBER_FLOAT)
        return data_fault(file, "it has %d-bit samples that do not fit %s", 8 * format.size,
                          type->name);
    if (losses > 0)
        file->notice = is_fixed(type->scalar) ? "values beyond 0..1 are clamped"
                                              : "some of its values changed in becoming integers";
    return losses >= 0;
}

static int channels_for(DataFormat format, int components)
{
    if (format == FORMAT_PGM || format == FORMAT_PPM)
        return format == FORMAT_PGM ? 1 : 3;
    bool has_alpha = format == FORMAT_PNG || format == FORMAT_TIFF || format == FORMAT_PAM;
    return has_alpha || components % 2 ? components : components - 1;
}

/* The type into which a file's samples are converted from elements of `scalar`. */
static Scalar scalar_for(DataFormat format, Scalar scalar, const ImageSettings *settings)
{
    NumberFormat given = format_of(scalar);
    bool is_real = given.kind == NUMBER_FLOAT;
    if (format == FORMAT_PFM)
        return SCALAR_FLOAT;
    if (format == FORMAT_TIFF && !settings->depth && scalar != SCALAR_BOOL)
        return is_real && given.size < 4 ? SCALAR_FLOAT : scalar;
    bool is_deep =
        given.size > 1 && (settings->is_deep || (given.size == 2 && given.kind == NUMBER_UNSIGNED));
    is_deep = format != FORMAT_JPEG && (settings->depth ? settings->depth == 16 : is_deep);
    if (is_real || is_fixed(scalar) || scalar == SCALAR_BOOL)
        return is_deep ? SCALAR_SHORTFIXED : SCALAR_FIXED;
    return is_deep ? SCALAR_USHORT : SCALAR_UCHAR;
}

/* A profile describes grey, RGB or inks, and is wrong for any other. */
static bool profile_suits(Profile profile, int channels)
{
    enum { HEADER_SIZE = 128, COLOUR_SPACE_AT = 16 };
    return profile.size > HEADER_SIZE &&
           memcmp(profile.bytes + COLOUR_SPACE_AT, channels < 3 ? "GRAY" : "RGB ", 4) == 0;
}

bool elements_to_image(DataFile *file, const Elements *elements, const ImageSettings *settings)
{
    const DataType *type = elements->type;
    const Shape *shape = &elements->shape;
    Image *image = &file->image;
    size_t count = shape_count(shape);
    if (type->kind != DATA_NUMBER)
        return data_fault(file, "an image cannot hold %s; write a .npy", data_type_name(type));
    if (!count)
        return data_fault(file, "an image cannot be empty; write a .npy");
    bool has_pages = file->format == FORMAT_TIFF;
    image->width = shape->rank ? (size_t)shape->extents[shape->rank - 1] : 1;
    image->height = shape->rank > 1 ? (size_t)shape->extents[shape->rank - 2] : 1;
    image->pages = shape->rank > 2 && has_pages ? (size_t)shape->extents[shape->rank - 3] : 1;
    if (image->width * image->height * image->pages != count)
        return data_fault(file, "%s axes, and this stream has %d; write a .npy%s",
                          has_pages ? "a TIFF has at most 3" : "an image has 2", shape->rank,
                          shape->rank == 3 ? " or a .tif" : "");
    Pixels from = {type->scalar, type->count, .bytes = elements->bytes};
    image->pixels = (Pixels){scalar_for(file->format, type->scalar, settings),
                             .channels = channels_for(file->format, type->count)};
    if (profile_suits(settings->profile, image->pixels.channels))
        image->profile = settings->profile;
    int losses = convert(file, &from, &image->pixels, count);
    if (losses > 0 && (losses & LOSS_CLAMPED))
        file->notice = is_fixed(image->pixels.scalar)
                           ? "values beyond 0..1 are clamped"
                           : "values beyond the range of its samples are clamped";
    return losses >= 0;
}
