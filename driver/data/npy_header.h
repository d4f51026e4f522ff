/* The header of a .npy file. */
#ifndef DRIVER_DATA_NPY_HEADER_H
#define DRIVER_DATA_NPY_HEADER_H

#include "driver/data/data.h"

enum { NPY_MOST_AXES = 32 };

typedef struct NpyType NpyType;

typedef struct {
    const char *name;
    const NpyType *type;
    size_t offset, count;
} NpyField;

struct NpyType {
    size_t size;
    bool is_record, is_padding;
    bool is_complex;     /* two numbers */
    NumberFormat format; /* unless a record or padding */
    LIST(NpyField) fields;
};

typedef struct {
    const NpyType *type;
    bool is_fortran_order;
    int rank;
    int64_t extents[NPY_MOST_AXES + 1];
    size_t count;
    const unsigned char *data; /* the file has been seen to hold all of it */
} NpyHeader;

bool read_npy_header(DataFile *file, NpyHeader *header);

#endif
