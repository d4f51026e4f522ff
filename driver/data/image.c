/* Converts between pixels and elements. Samples stand for 0..1 in float and fixed types, and are
 * themselves in integers. No gamma is applied. */
#include "driver/data/image.h"

#include <stdlib.h>

size_t image_row_size(const Image *image)
{
    return image->width * (size_t)(image->channels * image->sample_size);
}

bool allocate_samples(DataFile *file, Image *image)
{
    file->decoded = image->samples = calloc(image->height, image_row_size(image));
    return image->samples || data_fault(file, "there is no memory for its %zu x %zu pixels",
                                        image->width, image->height);
}

static bool is_unit_range(Scalar scalar)
{
    return is_fixed(scalar) || format_of(scalar).kind == NUMBER_FLOAT;
}

static bool has_same_bytes(const Image *image, const DataType *type)
{
    NumberFormat format = format_of(type->scalar);
    return format.kind == NUMBER_UNSIGNED && format.size == image->sample_size &&
           type->count == image->channels;
}

/* The `count` components of one pixel, on the scale of its samples. */
static void read_pixel(const Image *image, size_t index, int count, double components[4])
{
    double samples[4] = {0};
    NumberFormat format = {NUMBER_UNSIGNED, image->sample_size, false};
    const unsigned char *pixel = image->samples + index * (size_t)(image->channels * format.size);
    for (int c = 0; c < image->channels; c++, pixel += format.size)
        samples[c] = (double)load_number(format, pixel).natural;
    bool is_colour = image->channels >= 3;
    for (int c = 0; c < 3; c++)
        components[c] = samples[is_colour ? c : 0];
    if (is_colour && count < 3) /* Rec. 601, in thousandths so that grey stays exact */
        components[0] = (299 * samples[0] + 587 * samples[1] + 114 * samples[2]) / 1000;
    double opaque = format.size == 1 ? UINT8_MAX : UINT16_MAX;
    if (count % 2 == 0)
        components[count - 1] = image->channels % 2 ? opaque : samples[image->channels - 1];
}

bool image_to_elements(DataFile *file, const Image *image, Elements *elements)
{
    const DataType *type = elements->type;
    if (type->kind != DATA_NUMBER)
        return data_fault(file, "it is an image, but a stream of %s needs a .npy of records",
                          data_type_name(type));
    elements->shape = (Shape){2, {(int64_t)image->height, (int64_t)image->width}};
    elements->is_deep = image->sample_size == 2;
    elements->bytes = image->samples;
    if (has_same_bytes(image, type))
        return true;
    if (image->channels >= 3 && type->count < 3)
        file->notice = "its colour is converted to luma";
    size_t count = shape_count(&elements->shape);
    unsigned char *to = elements->bytes = arena_allocate(file->arena, count * (size_t)type->size);
    double largest = elements->is_deep ? UINT16_MAX : UINT8_MAX;
    for (size_t i = 0; i < count; i++) {
        double components[4] = {0};
        read_pixel(image, i, type->count, components);
        for (int c = 0; c < type->count; c++, to += type->size / type->count) {
            Number raw = {.kind = NUMBER_UNSIGNED, .natural = (uint64_t)(components[c] + 0.5)};
            Number number =
                is_unit_range(type->scalar) ? real_number(components[c] / largest) : raw;
            if (!store_number(type->scalar, number, to))
                return data_fault(file, "its %d-bit sample %.0f does not fit %s",
                                  8 * image->sample_size, components[c], type->name);
        }
    }
    return true;
}

static void write_sample(DataFile *file, Scalar scalar, const unsigned char *from, int sample_size,
                         unsigned char *to)
{
    double value = number_as_double(load_number(format_of(scalar), from));
    double largest = sample_size == 1 ? UINT8_MAX : UINT16_MAX;
    if (is_fixed(scalar))
        value /= scalar == SCALAR_FIXED ? UINT8_MAX : UINT16_MAX;
    if (is_unit_range(scalar) || scalar == SCALAR_BOOL) {
        store_number(sample_size == 1 ? SCALAR_FIXED : SCALAR_SHORTFIXED, real_number(value), to);
        return;
    }
    if (value < 0 || value > largest)
        file->notice = "values beyond the range of its samples are clamped";
    store_number(sample_size == 1 ? SCALAR_UCHAR : SCALAR_USHORT, real_number(value), to);
}

bool elements_to_image(DataFile *file, const Elements *elements, bool is_for_jpeg, Image *image)
{
    const DataType *type = elements->type;
    const Shape *shape = &elements->shape;
    size_t count = shape_count(shape);
    if (type->kind != DATA_NUMBER)
        return data_fault(file, "an image cannot hold %s; write a .npy", data_type_name(type));
    if (!count)
        return data_fault(file, "an image cannot be empty; write a .npy");
    image->width = shape->rank ? (size_t)shape->extents[shape->rank - 1] : 1;
    image->height = shape->rank > 1 ? (size_t)shape->extents[shape->rank - 2] : 1;
    if (image->width * image->height != count)
        return data_fault(file, "an image has 2 axes, and this stream has %d; write a .npy",
                          shape->rank);
    NumberFormat format = format_of(type->scalar);
    bool is_deep = format.size > 1 &&
                   (elements->is_deep || (format.size == 2 && format.kind == NUMBER_UNSIGNED));
    image->sample_size = is_deep && !is_for_jpeg ? 2 : 1;
    image->channels = type->count - (is_for_jpeg && type->count % 2 == 0);
    image->samples = elements->bytes;
    if (has_same_bytes(image, type))
        return true;
    unsigned char *to = arena_allocate(file->arena, image_row_size(image) * image->height);
    image->samples = to;
    for (size_t i = 0; i < count; i++) {
        const unsigned char *from = elements->bytes + i * (size_t)type->size;
        for (int c = 0; c < image->channels; c++, from += format.size, to += image->sample_size)
            write_sample(file, type->scalar, from, image->sample_size, to);
    }
    return true;
}
