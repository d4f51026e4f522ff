/* Streams in files: .npy, PNG, JPEG and text. */
#ifndef DRIVER_DATA_DATA_H
#define DRIVER_DATA_DATA_H

#include "driver/data/numbers.h"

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
    bool is_deep; /* read from, or to be written as, an image of 16-bit samples */
} Elements;

/* One file being read or written. A function that fails sets `fault` to the cause. */
typedef struct {
    Arena *arena;
    const char *fault, *notice;
    const unsigned char *bytes; /* when reading: all of it */
    size_t size;
    void *decoded; /* an image's samples */
    FILE *output;  /* when writing */
} DataFile;

typedef enum { FORMAT_UNKNOWN, FORMAT_TEXT, FORMAT_NPY, FORMAT_PNG, FORMAT_JPEG } DataFormat;

/* Frees all that reading or writing made. */
void data_file_end(DataFile *file);

/* Sets the fault and returns false. */
bool data_fault(DataFile *file, const char *format, ...) PRINTF_LIKE(2);

size_t shape_count(const Shape *shape);
DataFormat format_named_by(const char *path);

/* The content decides the format. `elements` comes with its type set. "-" is standard input. */
bool read_elements(DataFile *file, const char *path, Elements *elements);
bool write_elements(DataFile *file, DataFormat format, const Elements *elements);

bool read_npy(DataFile *file, Elements *elements);
bool write_npy(DataFile *file, const Elements *elements);

#endif
