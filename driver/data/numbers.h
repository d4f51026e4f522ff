/* Single numbers on their way between files, text and streams. */
#ifndef DRIVER_DATA_NUMBERS_H
#define DRIVER_DATA_NUMBERS_H

#include "ir/signature.h"
#include "support/text.h"

/* The letters are NumPy's. */
typedef enum {
    NUMBER_BOOL = 'b',
    NUMBER_SIGNED = 'i',
    NUMBER_UNSIGNED = 'u',
    NUMBER_FLOAT = 'f',
} NumberKind;

typedef struct {
    NumberKind kind;
    int size;
    bool is_swapped; /* not in this machine's byte order */
    bool is_bfloat;  /* of a float of two bytes: not IEEE's. No file has these. */
} NumberFormat;

/* Exact for every format. */
typedef struct {
    NumberKind kind;
    union {
        int64_t integer;
        uint64_t natural; /* unsigned or bool */
        double real;
    };
} Number;

/* How a scalar lies in memory: `fixed` is an unsigned byte. */
NumberFormat format_of(Scalar scalar);
bool is_fixed(Scalar scalar);

/* The reverse, which never gives a fixed type. False if there is none. */
bool find_scalar(NumberFormat format, Scalar *scalar);

Number load_number(NumberFormat format, const unsigned char *bytes);
Number real_number(double real);
double number_as_double(Number number);

/* A float converts as in a kernel, and an integer is the raw value of a `fixed`. False if an
 * integer does not fit. */
bool store_number(Scalar scalar, Number number, unsigned char *bytes);

void print_number(Text *out, Number number);

/* A value of any type as its scalars between commas, in digits that read back exactly. */
void print_value(Text *out, const DataType *type, const unsigned char *bytes);

/* The reverse; one number also fills a vector. Returns NULL, or what is wrong. */
const char *parse_value(Arena *arena, const char *text, const DataType *type, unsigned char *bytes);

const char *data_type_name(const DataType *type);

#endif
