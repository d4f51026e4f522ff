/* Streams in files: .npy, images and text. A file is decoded before its elements are taken, and
 * elements are prepared before they are encoded, so that the two steps can run at different times.
 */
#ifndef DRIVER_DATA_DATA_H
#define DRIVER_DATA_DATA_H

#include "driver/data/buffers.h"
#include "driver/data/pixels.h"

#include <stdio.h>

typedef struct {
    int rank;
    int64_t extents[4]; /* slowest first */
} Shape;

/* Dense and row-major, in host memory. */
typedef struct {
    const DataType *type;
    Shape shape;
    unsigned char *bytes;
} Elements;

/* An ICC colour profile. */
typedef struct {
    const unsigned char *bytes; /* NULL if there is none */
    size_t size;
} Profile;

typedef struct {
    size_t width, height, pages;
    Pixels pixels;
    Profile profile;
} Image;

/* What an image that is written takes over from the inputs and the command line. */
typedef struct {
    bool is_deep; /* an input's samples have more than 8 bits */
    int depth;    /* the bits asked for, or 0 */
    Profile profile;
} ImageSettings;

typedef enum {
    FORMAT_UNKNOWN,
    FORMAT_TEXT,
    FORMAT_NPY,
    FORMAT_PNG,
    FORMAT_JPEG,
    FORMAT_TIFF,
    FORMAT_PNM, /* any of the next four; when writing, PGM or PPM as the channels suggest */
    FORMAT_PGM,
    FORMAT_PPM,
    FORMAT_PAM,
    FORMAT_PFM,
} DataFormat;

/* One file being read or written; set the first three. A function that fails sets `fault`. */
typedef struct {
    Arena *arena;
    Buffers *buffers;
    int threads;
    const char *fault, *notice;
    DataFormat format;
    Image image;                /* in the formats that hold one */
    const unsigned char *bytes; /* when reading: all of it, except in PNM */
    size_t size;
    FILE *output; /* when writing */
} DataFile;

/* Sets the fault and returns false. */
bool data_fault(DataFile *file, const char *format, ...) PRINTF_LIKE(2);

/* NULL after a fault. */
void *data_allocate(DataFile *file, size_t size);

size_t shape_count(const Shape *shape);

/* By a file's extension. "-" is text on standard output, and "ppm:-" and the like are files there.
 */
DataFormat format_named_by(const char *path);
bool is_standard_output(const char *path);

/* By the first bytes, which are left to be read. */
DataFormat format_of_input(FILE *input);

/* "-" is standard input. */
bool decode_file(DataFile *file, const char *path);

/* The element type that holds a decoded file's values as they are; no channels if it has none. An
 * array has vectors only if `may_be_image` and it is shaped like one. */
Pixels natural_type(const DataFile *file, bool may_be_image);

/* `elements` comes with its type set. */
bool take_elements(DataFile *file, Elements *elements);

/* Both need the file's format, and the second its output. */
bool prepare_elements(DataFile *file, const Elements *elements, const ImageSettings *settings);
bool encode_file(DataFile *file, const Elements *elements);

Pixels natural_npy_type(const DataFile *file, bool may_be_image);
bool read_npy(DataFile *file, Elements *elements);
bool write_npy(DataFile *file, const Elements *elements);

#endif
