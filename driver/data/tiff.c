/* TIFF through libtiff. Grey and RGB samples are read as they are, in any depth and layout;
 * palettes, inks and the other colour spaces go through libtiff's own conversion to 8-bit RGBA. */
#include "driver/data/image.h"

#ifdef HAVE_TIFF

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>
#include <unistd.h>

/* What the pages of a stack must have in common. It has no padding, so memcmp compares it. */
typedef struct {
    uint32_t width, height;
    uint16_t bits, samples, number_kind, colours;
} Page;

/* A strip or tile of one plane, decoded. */
typedef struct {
    unsigned char *bytes;
    size_t left, top, width, height, row_size;
    size_t first_channel, channels;
} Block;

typedef struct {
    const DataFile *file;
    toff_t offset;
} Source;

/* libtiff's handlers serve the whole process. */
static _Thread_local DataFile *current;

static void on_error(const char *module, const char *format, va_list arguments)
{
    (void)module;
    bool is_full = errno == ENOSPC || errno == EFBIG || errno == EDQUOT;
    const char *cause = current->output && is_full
                            ? strerror(errno)
                            : arena_vformat(current->arena, format, arguments);
    data_fault(current, "%s%s",
               current->output ? "" : "it is a damaged, truncated or unsupported TIFF: ", cause);
}

static void install_handlers(void)
{
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(NULL);
}

static void catch_errors(DataFile *file)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    current = file;
    errno = 0;
}

static tmsize_t read_bytes(thandle_t handle, void *bytes, tmsize_t wanted)
{
    Source *source = handle;
    size_t left = source->offset < source->file->size ? source->file->size - source->offset : 0;
    size_t size = (size_t)wanted < left ? (size_t)wanted : left;
    if (size)
        memcpy(bytes, source->file->bytes + source->offset, size);
    source->offset += size;
    return (tmsize_t)size;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    Source *source = handle;
    toff_t base = whence == SEEK_CUR ? source->offset : whence == SEEK_END ? source->file->size : 0;
    return source->offset = base + offset;
}

static toff_t size_of(thandle_t handle)
{
    return ((const Source *)handle)->file->size;
}

static int keep_open(thandle_t handle)
{
    (void)handle;
    return 0;
}

static uint16_t short_field(TIFF *tiff, uint32_t tag)
{
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static uint32_t long_field(TIFF *tiff, uint32_t tag)
{
    uint32_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static Page describe_page(TIFF *tiff)
{
    Page page = {
        long_field(tiff, TIFFTAG_IMAGEWIDTH),     long_field(tiff, TIFFTAG_IMAGELENGTH),
        short_field(tiff, TIFFTAG_BITSPERSAMPLE), short_field(tiff, TIFFTAG_SAMPLESPERPIXEL),
        short_field(tiff, TIFFTAG_SAMPLEFORMAT),  PHOTOMETRIC_MINISBLACK};
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &page.colours);
    return page;
}

/* Thumbnails and masks are not pages. */
static bool is_page(TIFF *tiff)
{
    return !(long_field(tiff, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK));
}

static bool is_grey_or_rgb(const Page *page)
{
    return page->colours <= PHOTOMETRIC_RGB;
}

/* The kind of the first extra sample, or -1. */
static int alpha_kind(TIFF *tiff)
{
    uint16_t count = 0, *kinds = NULL;
    return TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count ? kinds[0] : -1;
}

static bool choose_pixels(DataFile *file, TIFF *tiff, const Page *page, Pixels *pixels)
{
    *pixels = (Pixels){SCALAR_FIXED, .channels = alpha_kind(tiff) > 0 ? 4 : 3};
    if (!is_grey_or_rgb(page))
        return true;
    pixels->channels = page->samples;
    if (page->samples > 4)
        return data_fault(file, "it has %d samples in a pixel, but a vector has at most 4",
                          page->samples);
    NumberKind kind = page->number_kind == SAMPLEFORMAT_IEEEFP ? NUMBER_FLOAT
                      : page->number_kind == SAMPLEFORMAT_INT  ? NUMBER_SIGNED
                                                               : NUMBER_UNSIGNED;
    if (page->number_kind > SAMPLEFORMAT_VOID)
        return data_fault(file, "it is a TIFF of complex numbers; save them as a .npy");
    if (kind == NUMBER_UNSIGNED && page->bits >= 1 && page->bits <= 16) {
        pixels->scalar = page->bits > 8 ? SCALAR_SHORTFIXED : SCALAR_FIXED;
        pixels->white = page->bits < 8 && 8 % page->bits == 0 ? UINT8_MAX : (1 << page->bits) - 1;
        return true;
    }
    return (page->bits % 8 == 0 &&
            find_scalar((NumberFormat){kind, .size = page->bits / 8}, &pixels->scalar)) ||
           data_fault(file, "it is a TIFF with an unsupported kind of %d-bit sample", page->bits);
}

/* Depths that divide 8 are widened to 8, as they are in a PNG. */
static void unpack_sample(const unsigned char *row, size_t index, size_t bits, const Pixels *pixels,
                          unsigned char *to)
{
    unsigned sample = 0;
    for (size_t bit = index * bits; bit < (index + 1) * bits; bit++)
        sample = sample << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    sample *= (unsigned)pixels->white / ((1U << bits) - 1);
    memcpy(to, &sample, bits > 8 ? 2 : 1);
}

static void place_block(const Block *block, size_t bits, const Image *page)
{
    size_t pixel = pixel_size(&page->pixels), size = pixel / (size_t)page->pixels.channels;
    size_t room = page->width - block->left, width = block->width < room ? block->width : room;
    for (size_t y = 0; y < block->height && block->top + y < page->height; y++) {
        const unsigned char *from = block->bytes + y * block->row_size;
        unsigned char *row = image_row(page, block->top + y) + block->left * pixel;
        if (bits == 8 * size && block->channels * size == pixel) {
            memcpy(row, from, width * pixel);
            continue;
        }
        for (size_t x = 0, index = 0; x < width; x++) {
            for (size_t c = 0; c < block->channels; c++, index++) {
                unsigned char *to = row + x * pixel + (block->first_channel + c) * size;
                if (bits == 8 * size)
                    memcpy(to, from + index * size, size);
                else
                    unpack_sample(from, index, bits, &page->pixels, to);
            }
        }
    }
}

static bool read_block(TIFF *tiff, const Block *block)
{
    uint32_t x = (uint32_t)block->left, y = (uint32_t)block->top;
    uint16_t plane = (uint16_t)block->first_channel;
    if (TIFFIsTiled(tiff))
        return TIFFReadTile(tiff, block->bytes, x, y, 0, plane) >= 0;
    return TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, y, plane), block->bytes, -1) >= 0;
}

/* Blank pages compress almost without bound, so this stops only what is absurd. */
static bool check_claimed_size(DataFile *file, double size)
{
    enum { BEST_RATIO = 1 << 15, ALWAYS_ALLOWED = 1 << 24 };
    return size <= ALWAYS_ALLOWED + (double)file->size * BEST_RATIO ||
           data_fault(file, "it is a truncated TIFF: its header claims %.0f bytes of pixels in %zu",
                      size, file->size);
}

static bool read_blocks(DataFile *file, TIFF *tiff, const Page *page, const Image *image)
{
    bool is_tiled = TIFFIsTiled(tiff);
    bool is_planar = short_field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    Block block = {.width = is_tiled ? long_field(tiff, TIFFTAG_TILEWIDTH) : page->width,
                   .height = long_field(tiff, is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP),
                   .row_size = (size_t)(is_tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff)),
                   .channels = is_planar ? 1 : page->samples};
    size_t size = (size_t)(is_tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff));
    if (long_field(tiff, TIFFTAG_IMAGEDEPTH) > 1)
        return data_fault(file, "it is a TIFF of 3-D tiles; save it as a stack of pages");
    block.bytes = size && block.width && block.height ? calloc(1, size) : NULL;
    bool is_read = block.bytes;
    for (; is_read && block.first_channel < page->samples; block.first_channel += block.channels)
        for (block.top = 0; is_read && block.top < page->height; block.top += block.height)
            for (block.left = 0; is_read && block.left < page->width; block.left += block.width)
                if ((is_read = read_block(tiff, &block)))
                    place_block(&block, page->bits, image);
    free(block.bytes);
    return is_read;
}

/* Asking for the stored orientation leaves the turning to turn_upright. */
static bool read_as_rgba(DataFile *file, TIFF *tiff, const Image *image)
{
    size_t count = image->width * image->height;
    Pixels rgba = {SCALAR_FIXED, 4, .bytes = calloc(count, 4)};
    bool is_read = rgba.bytes && TIFFReadRGBAImageOriented(
                                     tiff, (uint32_t)image->width, (uint32_t)image->height,
                                     (void *)rgba.bytes, short_field(tiff, TIFFTAG_ORIENTATION), 1);
    if (is_read)
        convert_pixels(&rgba, &image->pixels, count, file->threads);
    free(rgba.bytes);
    return is_read;
}

/* Undoes white-is-zero and premultiplied alpha, which no other format here has. */
static void straighten(const Image *image, bool is_inverted, bool is_premultiplied)
{
    const Pixels *pixels = &image->pixels;
    NumberFormat format = format_of(pixels->scalar);
    bool is_real = format.kind == NUMBER_FLOAT;
    size_t size = (size_t)format.size, colours = pixels->channels < 3 ? 1 : 3;
    double white = is_real ? 1 : pixels->white;
    for (size_t i = 0; white && i < image->width * image->height; i++) {
        unsigned char *pixel = pixels->bytes + i * size * (size_t)pixels->channels;
        double alpha =
            is_premultiplied ? number_as_double(load_number(format, pixel + colours * size)) : 0;
        for (size_t c = 0; c < colours; c++) {
            double value = number_as_double(load_number(format, pixel + c * size));
            value = alpha > 0 ? value * white / alpha : value;
            value = is_real || value < white ? value : white;
            value = is_inverted ? white - value : value;
            Number raw = {NUMBER_UNSIGNED, .natural = is_real ? 0 : (uint64_t)(value + 0.5)};
            store_number(pixels->scalar, is_real ? real_number(value) : raw, pixel + c * size);
        }
    }
}

static bool read_page(DataFile *file, TIFF *tiff, const Page *page, size_t index)
{
    Image image = file->image;
    image.pixels.bytes = image_row(&image, index * image.height);
    if (TIFFIsTiled(tiff) && !check_claimed_size(file, (double)TIFFTileSize64(tiff)))
        return false;
    if (is_grey_or_rgb(page) ? !read_blocks(file, tiff, page, &image)
                             : !read_as_rgba(file, tiff, &image))
        return data_fault(file, "it is a damaged or unsupported TIFF");
    bool is_inverted = page->colours == PHOTOMETRIC_MINISWHITE;
    bool is_premultiplied = is_grey_or_rgb(page) && page->samples % 2 == 0 &&
                            alpha_kind(tiff) == EXTRASAMPLE_ASSOCALPHA;
    if (is_inverted || is_premultiplied)
        straighten(&image, is_inverted, is_premultiplied);
    return !file->fault;
}

/* ImageJ describes only the first page of a stack beyond 4 GiB. */
static bool check_imagej_stack(DataFile *file, TIFF *tiff, size_t pages)
{
    const char *text = NULL;
    if (!TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text) || strncmp(text, "ImageJ=", 7) != 0)
        return true;
    const char *images = strstr(text, "\nimages=");
    size_t count = images ? strtoull(images + strlen("\nimages="), NULL, 10) : 0;
    return count <= pages || data_fault(file,
                                        "it is an ImageJ stack of %zu images with only %zu TIFF "
                                        "pages; save it as a BigTIFF or an OME-TIFF",
                                        count, pages);
}

/* Finds the first page and the number of them. A file of nothing but a thumbnail has that one. */
static bool survey(DataFile *file, TIFF *tiff, tdir_t *first, size_t *pages)
{
    Page common = {0};
    do {
        Page page = describe_page(tiff);
        file->fault = NULL; /* libtiff has got past a faulty tag */
        if (!is_page(tiff))
            continue;
        if (++*pages == 1) {
            common = page;
            *first = TIFFCurrentDirectory(tiff);
        } else if (memcmp(&page, &common, sizeof page) != 0) {
            return data_fault(file,
                              "its page %zu (%u x %u) differs from the first (%u x %u) in size or "
                              "kind of pixel",
                              *pages, page.width, page.height, common.width, common.height);
        }
    } while (!TIFFLastDirectory(tiff) && TIFFReadDirectory(tiff));
    *pages += !*pages;
    return !file->fault;
}

static bool decode(DataFile *file, TIFF *tiff)
{
    tdir_t first = 0;
    size_t pages = 0;
    Pixels pixels = {0};
    if (!survey(file, tiff, &first, &pages) || !TIFFSetDirectory(tiff, first))
        return false;
    Page page = describe_page(tiff);
    double page_size = (double)page.width * page.height * page.samples * page.bits / 8;
    int orientation = short_field(tiff, TIFFTAG_ORIENTATION);
    uint32_t size = 0;
    void *profile = NULL;
    if (TIFFGetField(tiff, TIFFTAG_ICCPROFILE, &size, &profile))
        file->image.profile = (Profile){arena_copy(file->arena, profile, size), size};
    if (!check_imagej_stack(file, tiff, pages) ||
        !check_claimed_size(file, page_size * (double)pages) ||
        !choose_pixels(file, tiff, &page, &pixels) ||
        !allocate_image(file, page.width, page.height, pages, pixels))
        return false;
    for (size_t index = 0; index < pages; index++) {
        while (index > 0 && TIFFReadDirectory(tiff) && !is_page(tiff))
            continue;
        file->fault = NULL;
        if (!read_page(file, tiff, &page, index))
            return false;
    }
    return turn_upright(file, orientation);
}

bool read_tiff(DataFile *file)
{
    Source source = {.file = file};
    catch_errors(file);
    TIFF *tiff = TIFFClientOpen("TIFF", "rm", &source, read_bytes, read_bytes, seek, keep_open,
                                size_of, NULL, NULL);
    bool is_read = tiff && decode(file, tiff);
    if (tiff)
        TIFFClose(tiff);
    return is_read || data_fault(file, "it is a damaged or truncated TIFF");
}

static bool write_page(TIFF *tiff, const Image *image, size_t index)
{
    enum { STRIP_SIZE = 1 << 20 };
    static const uint16_t STRAIGHT_ALPHA = EXTRASAMPLE_UNASSALPHA;
    NumberFormat format = format_of(image->pixels.scalar);
    int channels = image->pixels.channels;
    size_t row_size = image_row_size(image), rows = (STRIP_SIZE + row_size - 1) / row_size;
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)image->width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)image->height);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)rows);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * format.size);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, channels);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                 channels < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                 format.kind == NUMBER_FLOAT    ? SAMPLEFORMAT_IEEEFP
                 : format.kind == NUMBER_SIGNED ? SAMPLEFORMAT_INT
                                                : SAMPLEFORMAT_UINT);
    if (channels % 2 == 0)
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &STRAIGHT_ALPHA);
    if (image->profile.bytes)
        TIFFSetField(tiff, TIFFTAG_ICCPROFILE, (uint32_t)image->profile.size, image->profile.bytes);
    for (size_t y = 0; y < image->height; y += rows) {
        size_t size = (image->height - y < rows ? image->height - y : rows) * row_size;
        if (TIFFWriteEncodedStrip(tiff, (uint32_t)(y / rows),
                                  image_row(image, index * image->height + y), (tmsize_t)size) < 0)
            return false;
    }
    return TIFFWriteDirectory(tiff);
}

bool write_tiff(DataFile *file)
{
    enum { ROOM_FOR_TAGS = 1 << 16 };
    const Image *image = &file->image;
    size_t page_size = image->height * image_row_size(image) + image->profile.size + ROOM_FOR_TAGS;
    int descriptor = fileno(file->output);
    if (lseek(descriptor, 0, SEEK_CUR) != 0)
        return data_fault(file, "a TIFF needs a file of its own, and cannot go through a pipe");
    catch_errors(file);
    TIFF *tiff = TIFFFdOpen(descriptor, "TIFF", page_size * image->pages > UINT32_MAX ? "w8" : "w");
    bool is_written = tiff;
    for (size_t page = 0; is_written && page < image->pages; page++)
        is_written = write_page(tiff, image, page);
    if (tiff)
        TIFFCleanup(tiff);
    return (is_written && !file->fault) || data_fault(file, "libtiff failed");
}

#else

bool write_tiff(DataFile *file)
{
    return data_fault(file, "this skc was built without libtiff; install its headers and rebuild");
}

bool read_tiff(DataFile *file)
{
    return write_tiff(file);
}

#endif
