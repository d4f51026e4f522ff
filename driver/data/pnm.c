/* PBM, PGM, PPM, PAM and PFM. Frames are read straight from a stream, so that video can pass
 * through a pipe on a machine that has no image library. */
#include "driver/data/image.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_WORD = 63 };

typedef struct {
    DataFile *file;
    FILE *input;
    char word[LONGEST_WORD + 1];
    int after_word;  /* the byte that ended it */
    bool has_crlf;   /* some line of the header ended so */
    bool is_swapped; /* the samples are big-endian */
} Reader;

typedef struct {
    char kind; /* the letter after the P */
    size_t width, height, channels, white;
} Header;

bool is_pnm_magic(const char magic[3])
{
    return magic[0] == 'P' && magic[1] && strchr("1234567Ff", magic[1]) &&
           (isspace((unsigned char)magic[2]) || magic[2] == '#');
}

static bool ends_early(Reader *r)
{
    if (ferror(r->input))
        return data_fault(r->file, "%s", strerror(errno));
    return data_fault(r->file, "it is a truncated PNM image");
}

/* A comment stands for the byte that ends its line. */
static int next_byte(FILE *input)
{
    int byte = getc_unlocked(input);
    if (byte == '#')
        while (byte != '\n' && byte != '\r' && byte != EOF)
            byte = getc_unlocked(input);
    return byte;
}

static int first_of_word(Reader *r)
{
    int byte = next_byte(r->input);
    for (int before = r->after_word; isspace(byte); before = byte, byte = next_byte(r->input))
        r->has_crlf |= before == '\r' && byte == '\n';
    return byte;
}

static bool read_word(Reader *r)
{
    size_t length = 0;
    int byte = first_of_word(r);
    for (; byte != EOF && !isspace(byte) && length < LONGEST_WORD; byte = next_byte(r->input))
        r->word[length++] = (char)(isgraph(byte) ? byte : '?');
    r->word[length] = '\0';
    r->after_word = byte;
    if (length == LONGEST_WORD)
        return data_fault(r->file, "it is a damaged PNM image: '%.16s...' is too long", r->word);
    return length || ends_early(r);
}

static bool read_natural(Reader *r, const char *what, size_t least, size_t most, size_t *number)
{
    if (!read_word(r))
        return false;
    char *end = NULL;
    *number = strtoull(r->word, &end, 10);
    return (isdigit((unsigned char)*r->word) && !*end && *number >= least && *number <= most) ||
           data_fault(r->file, "it is a damaged PNM image: %s is '%s', not from %zu to %zu", what,
                      r->word, least, most);
}

static bool read_pam_header(Reader *r, Header *header)
{
    bool is_read = true;
    while (is_read && (is_read = read_word(r)) && strcmp(r->word, "ENDHDR") != 0) {
        if (strcmp(r->word, "WIDTH") == 0)
            is_read = read_natural(r, "the width", 1, INT32_MAX, &header->width);
        else if (strcmp(r->word, "HEIGHT") == 0)
            is_read = read_natural(r, "the height", 1, INT32_MAX, &header->height);
        else if (strcmp(r->word, "DEPTH") == 0)
            is_read = read_natural(r, "the depth", 1, 4, &header->channels);
        else if (strcmp(r->word, "MAXVAL") == 0)
            is_read = read_natural(r, "the largest sample", 1, UINT16_MAX, &header->white);
        else if (strncmp(r->word, "CMYK", 4) == 0)
            is_read = data_fault(r->file, "it is a PAM image of inks; convert it to RGB");
    }
    return is_read && ((header->width && header->height && header->channels && header->white) ||
                       data_fault(r->file, "it is a damaged PAM image: its header lacks WIDTH, "
                                           "HEIGHT, DEPTH or MAXVAL"));
}

/* Only the scale's sign counts: it gives the byte order. */
static bool read_scale(Reader *r)
{
    char *end = NULL;
    if (!read_word(r))
        return false;
    double scale = strtod(r->word, &end);
    r->is_swapped = scale > 0;
    return (!*end && (scale < 0 || scale > 0)) ||
           data_fault(r->file, "it is a damaged PFM image: the scale is '%s'", r->word);
}

static bool read_header(Reader *r, Header *header)
{
    char magic[3] = {0};
    if (fread(magic, 1, 2, r->input) < 2 || (r->after_word = next_byte(r->input)) == EOF)
        return ends_early(r);
    magic[2] = (char)r->after_word;
    if (!is_pnm_magic(magic))
        return data_fault(r->file, "it does not begin as a PNM image does");
    header->kind = magic[1];
    if (header->kind == '7')
        return read_pam_header(r, header);
    header->channels = strchr("36F", header->kind) ? 3 : 1;
    header->white = UINT8_MAX;
    if (!read_natural(r, "the width", 1, INT32_MAX, &header->width) ||
        !read_natural(r, "the height", 1, INT32_MAX, &header->height))
        return false;
    if (strchr("Ff", header->kind))
        return read_scale(r);
    return strchr("14", header->kind) ||
           read_natural(r, "the largest sample", 1, UINT16_MAX, &header->white);
}

static void swap_bytes(void *samples, size_t count, int size)
{
    for (size_t i = 0; size == 2 && i < count; i++)
        ((uint16_t *)samples)[i] = __builtin_bswap16(((uint16_t *)samples)[i]);
    for (size_t i = 0; size == 4 && i < count; i++)
        ((uint32_t *)samples)[i] = __builtin_bswap32(((uint32_t *)samples)[i]);
}

static size_t sample_count(const Image *image)
{
    return image->width * image->height * (size_t)image->pixels.channels;
}

/* In a bitmap, 1 is black. */
static bool read_bits(Reader *r, const Image *image, bool is_plain)
{
    for (size_t y = 0; y < image->height; y++) {
        unsigned char *row = image_row(image, y);
        int byte = 0;
        for (size_t x = 0; x < image->width; x++) {
            if (is_plain || x % 8 == 0)
                byte = is_plain ? first_of_word(r) : getc_unlocked(r->input);
            if (byte == EOF)
                return ends_early(r);
            if (is_plain && byte != '0' && byte != '1')
                return data_fault(r->file, "it is a damaged PBM image: a pixel is not 0 or 1");
            row[x] = (is_plain ? byte : byte >> (7 - x % 8)) & 1 ? 0 : UINT8_MAX;
        }
    }
    return true;
}

static bool read_digits(Reader *r, const Image *image)
{
    size_t size = (size_t)format_of(image->pixels.scalar).size, sample = 0;
    for (size_t i = 0; i < sample_count(image); i++) {
        if (!read_natural(r, "a sample", 0, (size_t)image->pixels.white, &sample))
            return false;
        memcpy(image->pixels.bytes + i * size, &sample, size);
    }
    return true;
}

static bool check_samples(DataFile *file)
{
    const Pixels *pixels = &file->image.pixels;
    const uint16_t *deep = (const void *)pixels->bytes;
    int largest = 0;
    if (pixels->white == UINT8_MAX || pixels->white == UINT16_MAX)
        return true;
    for (size_t i = 0; i < sample_count(&file->image); i++) {
        int sample = pixels->scalar == SCALAR_FIXED ? pixels->bytes[i] : deep[i];
        largest = sample > largest ? sample : largest;
    }
    return largest <= pixels->white ||
           data_fault(file, "it is a damaged PNM image: a sample is %d, not from 0 to %d", largest,
                      pixels->white);
}

/* PFM's rows run from the bottom up. */
static bool read_samples(Reader *r, const Image *image)
{
    bool is_float = image->pixels.scalar == SCALAR_FLOAT;
    int size = format_of(image->pixels.scalar).size;
    size_t pieces = is_float ? image->height : 1, count = sample_count(image) / pieces;
    for (size_t y = pieces; y-- > 0;)
        if (fread(image_row(image, y), (size_t)size, count, r->input) < count)
            return ends_early(r);
    if (r->is_swapped)
        swap_bytes(image->pixels.bytes, sample_count(image), size);
    return is_float || check_samples(r->file);
}

static bool read_frame(Reader *r)
{
    DataFile *file = r->file;
    Header header = {0};
    if (!read_header(r, &header))
        return false;
    if (file->size && (header.width + 7) / 8 * header.height > file->size)
        return data_fault(file,
                          "it is a truncated PNM image: its header claims %zu x %zu pixels in %zu "
                          "bytes",
                          header.width, header.height, file->size);
    Pixels pixels = {header.white > UINT8_MAX ? SCALAR_SHORTFIXED : SCALAR_FIXED,
                     (int)header.channels, .white = (int)header.white};
    if (strchr("Ff", header.kind))
        pixels.scalar = SCALAR_FLOAT;
    if (!allocate_image(file, header.width, header.height, 1, pixels))
        return false;
    if (header.kind <= '3')
        return header.kind == '1' ? read_bits(r, &file->image, true) : read_digits(r, &file->image);
    /* One byte ends the header, but programs on Windows write the two that end their lines. */
    if (r->after_word == '\r' && r->has_crlf) {
        int byte = getc_unlocked(r->input);
        if (byte != '\n')
            ungetc(byte, r->input);
    }
    return header.kind == '4' ? read_bits(r, &file->image, false) : read_samples(r, &file->image);
}

bool read_pnm_frame(DataFile *file, FILE *input)
{
    Reader reader = {.file = file, .input = input, .is_swapped = true};
    file->format = FORMAT_PNM;
    return read_frame(&reader);
}

bool has_pnm_frame(FILE *input)
{
    int byte = first_of_word(&(Reader){.input = input});
    return ungetc(byte, input) != EOF || ferror(input);
}

bool read_pnm(DataFile *file, FILE *input)
{
    if (!read_pnm_frame(file, input) || !has_pnm_frame(input))
        return !file->fault;
    if (format_of_input(input) != FORMAT_PNM)
        return data_fault(file, "it is a damaged PNM image: it holds more than its header says");
    return data_fault(file, "it holds several frames; read them from -, and write them to ppm:- or "
                            "to a name with {}");
}

static void write_header(DataFile *file)
{
    static const char *const TUPLES[] = {"GRAYSCALE", "GRAYSCALE_ALPHA", "RGB", "RGB_ALPHA"};
    const Image *image = &file->image;
    int channels = image->pixels.channels;
    int white = format_of(image->pixels.scalar).size == 1 ? UINT8_MAX : UINT16_MAX;
    if (file->format == FORMAT_PAM)
        fprintf(file->output,
                "P7\nWIDTH %zu\nHEIGHT %zu\nDEPTH %d\nMAXVAL %d\nTUPLTYPE %s\nENDHDR\n",
                image->width, image->height, channels, white, TUPLES[channels - 1]);
    else if (file->format == FORMAT_PFM)
        fprintf(file->output, "P%c\n%zu %zu\n-1.0\n", channels == 1 ? 'f' : 'F', image->width,
                image->height);
    else
        fprintf(file->output, "P%c\n%zu %zu\n%d\n", channels == 1 ? '5' : '6', image->width,
                image->height, white);
}

void write_pnm(DataFile *file)
{
    const Image *image = &file->image;
    size_t row_size = image_row_size(image);
    int size = format_of(image->pixels.scalar).size;
    write_header(file);
    if (size == 1) {
        fwrite(image->pixels.bytes, row_size, image->height, file->output);
        return;
    }
    unsigned char *row = arena_allocate(file->arena, row_size);
    for (size_t y = 0; y < image->height; y++) {
        memcpy(row, image_row(image, file->format == FORMAT_PFM ? image->height - 1 - y : y),
               row_size);
        if (file->format != FORMAT_PFM)
            swap_bytes(row, row_size / 2, size);
        fwrite(row, 1, row_size, file->output);
    }
}
