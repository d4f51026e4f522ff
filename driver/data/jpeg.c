/* JPEG through libjpeg. Left alone it pads a truncated file with grey, so its warnings about lost
 * data are errors here. CMYK becomes RGB, and the picture is turned as its EXIF orientation says.
 */
#include "driver/data/image.h"

#ifdef HAVE_JPEG

#include "driver/threads.h"

#include <errno.h>
#include <jpeglib.h>
#include <setjmp.h>
#include <stdlib.h>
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

/* Some rows, as a JPEG of their own. */
typedef struct {
    DataFile file; /* its fault, and the memory that it is written to */
    size_t top;
    bool has_restarts;
    char *bytes;
    size_t size;
} Band;

static void encode(Band *band, struct jpeg_compress_struct *jpeg)
{
    enum { QUALITY = 95 };
    const Image *image = &band->file.image;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, band->file.output);
    jpeg->image_width = (JDIMENSION)image->width;
    jpeg->image_height = (JDIMENSION)image->height;
    jpeg->input_components = image->pixels.channels;
    jpeg->in_color_space = image->pixels.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, QUALITY, TRUE);
    jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1; /* full chroma */
    jpeg->restart_in_rows = band->has_restarts;
    jpeg_start_compress(jpeg, TRUE);
    if (image->profile.bytes && band->top == 0)
        jpeg_write_icc_profile(jpeg, image->profile.bytes, (unsigned)image->profile.size);
    while (jpeg->next_scanline < jpeg->image_height) {
        JSAMPROW row = image_row(image, band->top + jpeg->next_scanline);
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
}

static void try_to_encode(Band *band)
{
    Errors errors;
    struct jpeg_compress_struct *jpeg = NEW(band->file.arena, struct jpeg_compress_struct);
    jpeg->err = catch_errors(&errors, &band->file);
    if (!setjmp(errors.escape))
        encode(band, jpeg);
    jpeg_destroy_compress(jpeg);
}

static void encode_bands(void *bands, size_t first, size_t end)
{
    for (Band *band = (Band *)bands + first; band < (Band *)bands + end; band++) {
        band->file.output = open_memstream(&band->bytes, &band->size);
        if (band->file.output)
            try_to_encode(band);
        if (!band->file.output || fclose(band->file.output) != 0)
            data_fault(&band->file, "%s", strerror(errno));
    }
}

/* The first band gives the headers, with the whole height, and the last the end marker. */
static void append_band(DataFile *file, const Band *band)
{
    enum { FRAME = 0xc0, SCAN = 0xda, HEIGHT_AT = 5, MARKER_SIZE = 2 };
    unsigned char *bytes = (unsigned char *)band->bytes, marker = 0;
    size_t at = MARKER_SIZE, height = file->image.height;
    for (; marker != SCAN; at += MARKER_SIZE + (size_t)(bytes[at + 2] << 8 | bytes[at + 3])) {
        marker = bytes[at + 1];
        if (marker == FRAME)
            memcpy(bytes + at + HEIGHT_AT, (uint8_t[]){(uint8_t)(height >> 8), (uint8_t)height}, 2);
    }
    if (band->top + band->file.image.height < height)
        bytes[band->size - 1] = JPEG_RST0 + 7;
    at = band->top ? at : 0;
    fwrite(bytes + at, 1, band->size - at, file->output);
}

/* A large picture restarts its coding at each row of blocks, so that bands can be coded side by
 * side and joined. Restart markers count to eight, which sets the bands' height. */
bool write_jpeg(DataFile *file)
{
    enum { BAND_STEP = 8 * DCTSIZE, PIXELS_IN_A_BAND = 1 << 20 };
    const Image *image = &file->image;
    if (image->width > JPEG_MAX_DIMENSION || image->height > JPEG_MAX_DIMENSION)
        return data_fault(file, "a JPEG's sides are at most %ld pixels", JPEG_MAX_DIMENSION);
    size_t rows = (PIXELS_IN_A_BAND / image->width / BAND_STEP + 1) * BAND_STEP;
    size_t count = (image->height + rows - 1) / rows;
    Band *bands = NEW_ARRAY(file->arena, Band, count);
    for (size_t i = 0; i < count; i++) {
        bands[i] = (Band){{arena_create(), .image = *image}, i * rows, .has_restarts = count > 1};
        bands[i].file.image.height = i + 1 < count ? rows : image->height - i * rows;
    }
    run_in_parts(encode_bands, bands, count, count > 1 ? file->threads : 1);
    for (Band *band = bands; band < bands + count; band++) {
        if (band->file.fault)
            data_fault(file, "%s", band->file.fault);
        if (!file->fault)
            append_band(file, band);
        free(band->bytes);
        arena_destroy(band->file.arena);
    }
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
