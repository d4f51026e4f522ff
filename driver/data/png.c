/* PNG through libpng, which widens every colour type to 8 or 16 bits a sample. It reports errors by
 * longjmp, so each setjmp has a function of its own that changes no local variable. */
#include "driver/data/image.h"

#ifdef HAVE_PNG

#include <errno.h>
#include <png.h>
#include <string.h>

typedef struct {
    DataFile *file;
    size_t offset;
} Source;

static void on_error(png_structp png, png_const_charp message)
{
    DataFile *file = png_get_error_ptr(png);
    if (file->output)
        data_fault(file, "%s", ferror(file->output) ? strerror(errno) : message);
    else
        data_fault(file, "it is a damaged or truncated PNG: %s", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void read_bytes(png_structp png, png_bytep bytes, size_t size)
{
    Source *source = png_get_io_ptr(png);
    if (size > source->file->size - source->offset)
        png_error(png, "the file ends early");
    memcpy(bytes, source->file->bytes + source->offset, size);
    source->offset += size;
}

static void read_metadata(DataFile *file, png_structp png, png_infop info)
{
    png_charp name = NULL;
    png_bytep bytes = NULL;
    png_uint_32 size = 0;
    int compression = 0;
    if (png_get_iCCP(png, info, &name, &compression, &bytes, &size))
        file->image.profile = (Profile){arena_copy(file->arena, bytes, size), size};
    if (png_get_eXIf_1(png, info, &size, &bytes))
        turn_upright(file, exif_orientation(bytes, size));
}

static void decode(DataFile *file, png_structp png, png_infop info)
{
    enum { BEST_DEFLATE_RATIO = 1032 };
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    size_t width = png_get_image_width(png, info), height = png_get_image_height(png, info);
    if (png_get_rowbytes(png, info) + 1 > file->size * BEST_DEFLATE_RATIO / height)
        png_error(png, arena_format(file->arena, "its header claims %zu x %zu pixels in %zu bytes",
                                    width, height, file->size));
    png_set_expand(png);
    png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    Pixels pixels = {png_get_bit_depth(png, info) == 8 ? SCALAR_FIXED : SCALAR_SHORTFIXED,
                     .channels = png_get_channels(png, info)};
    if (!allocate_image(file, width, height, 1, pixels))
        return;
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++)
            png_read_row(png, image_row(&file->image, y), NULL);
    png_read_end(png, info);
    read_metadata(file, png, info);
}

static bool try_to_decode(DataFile *file, png_structp png, png_infop info)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    decode(file, png, info);
    return !file->fault;
}

bool read_png(DataFile *file)
{
    Source source = {.file = file};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, file, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &source, read_bytes);
    bool is_read = info ? try_to_decode(file, png, info) : data_fault(file, "out of memory");
    png_destroy_read_struct(&png, &info, NULL);
    return is_read;
}

static void encode(DataFile *file, png_structp png, png_infop info)
{
    static const int COLOUR_TYPES[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                       PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    enum { QUICK_COMPRESSION = 3 };
    const Image *image = &file->image;
    png_init_io(png, file->output);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_compression_level(png, QUICK_COMPRESSION);
    png_set_IHDR(png, info, (png_uint_32)image->width, (png_uint_32)image->height,
                 8 * format_of(image->pixels.scalar).size, COLOUR_TYPES[image->pixels.channels - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_set_benign_errors(png, true); /* a profile that libpng dislikes is left out */
    if (image->profile.bytes)
        png_set_iCCP(png, info, "ICC profile", PNG_COMPRESSION_TYPE_BASE, image->profile.bytes,
                     (png_uint_32)image->profile.size);
    if (image->profile.bytes && !png_get_valid(png, info, PNG_INFO_iCCP))
        file->notice = "the input's colour profile is faulty, and is left out";
    png_write_info(png, info);
    png_set_swap(png);
    for (size_t y = 0; y < image->height; y++)
        png_write_row(png, image_row(image, y));
    png_write_end(png, NULL);
}

static bool try_to_encode(DataFile *file, png_structp png, png_infop info)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    encode(file, png, info);
    return true;
}

bool write_png(DataFile *file)
{
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, file, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    bool is_written = info ? try_to_encode(file, png, info) : data_fault(file, "out of memory");
    png_destroy_write_struct(&png, &info);
    return is_written;
}

#else

bool write_png(DataFile *file)
{
    return data_fault(file, "this skc was built without libpng; install its headers and rebuild");
}

bool read_png(DataFile *file)
{
    return write_png(file);
}

#endif
