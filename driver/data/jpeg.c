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
                       code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL ||
                       code == JWRN_BOGUS_ICC;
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

static int find_orientation(const struct jpeg_decompress_struct *jpeg)
{
    enum { NAME_SIZE = 6 };
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length > NAME_SIZE && memcmp(marker->data, "Exif", 5) == 0)
            return exif_orientation(marker->data + NAME_SIZE, marker->data_length - NAME_SIZE);
    return UPRIGHT;
}

static void read_profile(DataFile *file, struct jpeg_decompress_struct *jpeg)
{
    JOCTET *bytes = NULL;
    unsigned size = 0;
    if (!jpeg_read_icc_profile(jpeg, &bytes, &size))
        return;
    arena_adopt(file->arena, bytes);
    file->image.profile = (Profile){bytes, size};
}

/* Adobe's files, which are nearly all, store the inks inverted. */
static void inks_to_rgb(Image *image, bool is_inverted)
{
    unsigned flip = is_inverted ? 0 : UINT8_MAX;
    for (size_t i = 0; i < image->width * image->height; i++) {
        const unsigned char *inks = image->pixels.bytes + 4 * i;
        unsigned white = inks[3] ^ flip;
        for (size_t c = 0; c < 3; c++)
            image->pixels.bytes[3 * i + c] =
                (unsigned char)(((inks[c] ^ flip) * white + 127) / 255);
    }
    image->pixels.channels = 3;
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

static void decode(DataFile *file, struct jpeg_decompress_struct *jpeg)
{
    Image *image = &file->image;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, file->bytes, file->size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_save_markers(jpeg, JPEG_APP0 + 2, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    check_claimed_size(file, jpeg);
    int orientation = find_orientation(jpeg);
    read_profile(file, jpeg);
    if (jpeg->out_color_space == JCS_UNKNOWN)
        ERREXIT(jpeg, JERR_CONVERSION_NOTIMPL);
    jpeg_start_decompress(jpeg);
    if (!allocate_image(file, jpeg->output_width, jpeg->output_height, 1,
                        (Pixels){SCALAR_FIXED, .channels = jpeg->output_components}))
        return;
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = image_row(image, jpeg->output_scanline);
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (jpeg->out_color_space == JCS_CMYK)
        inks_to_rgb(image, jpeg->saw_Adobe_marker);
    turn_upright(file, orientation);
}

bool read_jpeg(DataFile *file)
{
    Errors errors;
    struct jpeg_decompress_struct *jpeg = NEW(file->arena, struct jpeg_decompress_struct);
    jpeg->err = catch_errors(&errors, file);
    if (!setjmp(errors.escape))
        decode(file, jpeg);
    jpeg_destroy_decompress(jpeg);
    return !file->fault;
}

static void encode(DataFile *file, struct jpeg_compress_struct *jpeg)
{
    enum { QUALITY = 95 };
    const Image *image = &file->image;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, file->output);
    jpeg->image_width = (JDIMENSION)image->width;
    jpeg->image_height = (JDIMENSION)image->height;
    jpeg->input_components = image->pixels.channels;
    jpeg->in_color_space = image->pixels.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, QUALITY, TRUE);
    jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1; /* full chroma */
    jpeg_start_compress(jpeg, TRUE);
    if (image->profile.bytes)
        jpeg_write_icc_profile(jpeg, image->profile.bytes, (unsigned)image->profile.size);
    while (jpeg->next_scanline < jpeg->image_height) {
        JSAMPROW row = image_row(image, jpeg->next_scanline);
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
}

bool write_jpeg(DataFile *file)
{
    Errors errors;
    struct jpeg_compress_struct *jpeg = NEW(file->arena, struct jpeg_compress_struct);
    jpeg->err = catch_errors(&errors, file);
    if (!setjmp(errors.escape))
        encode(file, jpeg);
    jpeg_destroy_compress(jpeg);
    return !file->fault;
}

#else

bool write_jpeg(DataFile *file)
{
    return data_fault(file, "this skc was built without libjpeg; install its headers and rebuild");
}

bool read_jpeg(DataFile *file)
{
    return write_jpeg(file);
}

#endif
