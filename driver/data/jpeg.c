/* JPEG through libjpeg. Left alone it pads a truncated file with grey, so its warnings about lost
 * data are errors here. CMYK becomes RGB, and the picture is turned as its EXIF orientation says.
 */
#include "driver/data/image.h"

#ifdef HAVE_JPEG

#include <errno.h>
#include <jpeglib.h>
#include <setjmp.h>
#include <string.h>

#include <jerror.h> /* after jpeglib.h, whose settings number the messages */

typedef struct {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    DataFile *file;
} Errors;

static void on_error(j_common_ptr jpeg)
{
    Errors *errors = (Errors *)jpeg->err;
    DataFile *file = errors->file;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (file->output)
        data_fault(file, "%s", ferror(file->output) ? strerror(errno) : message);
    else
        data_fault(file, "it is a damaged, truncated or unsupported JPEG: %s", message);
    longjmp(errors->escape, 1);
}

static void on_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                       code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !is_harmless)
        on_error(jpeg);
}

static struct jpeg_error_mgr *catch_errors(Errors *errors, DataFile *file)
{
    jpeg_std_error(&errors->manager);
    errors->manager.error_exit = on_error;
    errors->manager.emit_message = on_message;
    errors->file = file;
    return &errors->manager;
}

/* An integer of EXIF's TIFF structure, or 0 past its end. */
static size_t tiff_number(const unsigned char *tiff, size_t size, size_t offset, int width)
{
    if (offset + (size_t)width > size)
        return 0;
    return load_number((NumberFormat){NUMBER_UNSIGNED, width, *tiff == 'M'}, tiff + offset).natural;
}

static size_t find_orientation(const struct jpeg_decompress_struct *jpeg)
{
    enum { NAME_SIZE = 6, ENTRY_SIZE = 12, VALUE_AT = 8, ORIENTATION_TAG = 0x112 };
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        if (marker->data_length <= NAME_SIZE || memcmp(marker->data, "Exif", 5) != 0)
            continue;
        const unsigned char *tiff = marker->data + NAME_SIZE;
        size_t size = marker->data_length - NAME_SIZE, directory = tiff_number(tiff, size, 4, 4);
        for (size_t i = 0; i < tiff_number(tiff, size, directory, 2); i++) {
            size_t entry = directory + 2 + i * ENTRY_SIZE;
            if (tiff_number(tiff, size, entry, 2) == ORIENTATION_TAG)
                return tiff_number(tiff, size, entry + VALUE_AT, 2);
        }
    }
    return 1;
}

static void turn_upright(Arena *arena, Image *image, size_t orientation)
{
    if (orientation < 2 || orientation > 8)
        return;
    const Image stored = *image;
    bool swaps = orientation >= 5;
    bool mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
    bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    size_t pixel = (size_t)image->channels;
    image->width = swaps ? stored.height : stored.width;
    image->height = swaps ? stored.width : stored.height;
    image->samples = arena_allocate(arena, image_row_size(image) * image->height);
    for (size_t y = 0; y < stored.height; y++) {
        for (size_t x = 0; x < stored.width; x++) {
            size_t u = mirrors_x ? stored.width - 1 - x : x;
            size_t v = mirrors_y ? stored.height - 1 - y : y;
            memcpy(image->samples + (swaps ? u * image->width + v : v * image->width + u) * pixel,
                   stored.samples + (y * stored.width + x) * pixel, pixel);
        }
    }
}

/* Adobe's files, which are nearly all, store the inks inverted. */
static void inks_to_rgb(Image *image, bool is_inverted)
{
    unsigned flip = is_inverted ? 0 : UINT8_MAX;
    for (size_t i = 0; i < image->width * image->height; i++) {
        const unsigned char *inks = image->samples + 4 * i;
        unsigned white = inks[3] ^ flip;
        for (size_t c = 0; c < 3; c++)
            image->samples[3 * i + c] = (unsigned char)(((inks[c] ^ flip) * white + 127) / 255);
    }
    image->channels = 3;
}

/* Huffman coding spends at least one bit on each block. Arithmetic coding has no such floor, and
 * gets a generous one. */
static void check_claimed_size(DataFile *file, struct jpeg_decompress_struct *jpeg)
{
    size_t blocks = (size_t)(jpeg->image_width / DCTSIZE) * (jpeg->image_height / DCTSIZE);
    if (blocks <= file->size * (jpeg->arith_code ? 1024 : 8))
        return;
    data_fault(file, "it is a truncated JPEG: its header claims %u x %u pixels in %zu bytes",
               jpeg->image_width, jpeg->image_height, file->size);
    on_error((j_common_ptr)jpeg);
}

static void decode(DataFile *file, struct jpeg_decompress_struct *jpeg, Image *image)
{
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, file->bytes, file->size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    check_claimed_size(file, jpeg);
    size_t orientation = find_orientation(jpeg);
    if (jpeg->out_color_space == JCS_UNKNOWN)
        ERREXIT(jpeg, JERR_CONVERSION_NOTIMPL);
    jpeg_start_decompress(jpeg);
    *image = (Image){jpeg->output_width, jpeg->output_height, jpeg->output_components, 1, NULL};
    if (!allocate_samples(file, image))
        return;
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = image->samples + jpeg->output_scanline * image_row_size(image);
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (jpeg->out_color_space == JCS_CMYK)
        inks_to_rgb(image, jpeg->saw_Adobe_marker);
    turn_upright(file->arena, image, orientation);
}

bool read_jpeg(DataFile *file, Image *image)
{
    Errors errors;
    struct jpeg_decompress_struct *jpeg = NEW(file->arena, struct jpeg_decompress_struct);
    jpeg->err = catch_errors(&errors, file);
    if (!setjmp(errors.escape))
        decode(file, jpeg, image);
    jpeg_destroy_decompress(jpeg);
    return !file->fault;
}

static void encode(DataFile *file, struct jpeg_compress_struct *jpeg, const Image *image)
{
    enum { QUALITY = 95 };
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, file->output);
    jpeg->image_width = (JDIMENSION)image->width;
    jpeg->image_height = (JDIMENSION)image->height;
    jpeg->input_components = image->channels;
    jpeg->in_color_space = image->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, QUALITY, TRUE);
    jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1; /* full chroma */
    jpeg_start_compress(jpeg, TRUE);
    while (jpeg->next_scanline < jpeg->image_height) {
        JSAMPROW row = image->samples + jpeg->next_scanline * image_row_size(image);
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
}

bool write_jpeg(DataFile *file, const Image *image)
{
    Errors errors;
    struct jpeg_compress_struct *jpeg = NEW(file->arena, struct jpeg_compress_struct);
    jpeg->err = catch_errors(&errors, file);
    if (!setjmp(errors.escape))
        encode(file, jpeg, image);
    jpeg_destroy_compress(jpeg);
    return !file->fault;
}

#else

bool write_jpeg(DataFile *file, const Image *image)
{
    (void)image;
    return data_fault(file, "this skc was built without libjpeg; install its headers and rebuild");
}

bool read_jpeg(DataFile *file, Image *image)
{
    return write_jpeg(file, image);
}

#endif
