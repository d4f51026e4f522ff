/* Makes the one object for each type, and answers questions about types. */
#ifndef PARSER_TYPES_H
#define PARSER_TYPES_H

#include "ir/signature.h"
#include "support/map.h"

enum { SCALAR_KINDS = SCALAR_BFLOAT16 + 1, WIDTH_LIMIT = 4 };

typedef struct {
    Arena *arena;
    DataType numbers[SCALAR_KINDS][WIDTH_LIMIT];
    DataType matrices[2][WIDTH_LIMIT - 1][WIDTH_LIMIT - 1]; /* float, double; rows; columns */
    Map arrays;      /* an element type to a map from counts to array types */
    Map derivatives; /* see derivative_type */
} Types;

Types *types_create(Arena *arena);
const DataType *number_type(const Types *types, Scalar scalar, int width);

const DataType *matrix_type(const Types *types, Scalar scalar, int rows, int columns);
int row_count(const DataType *matrix);
int column_count(const DataType *matrix);
int subscript_count(const DataType *type); /* of an array, vector or matrix */

/* The caller sees to it that the size fits an int. */
const DataType *array_type(Types *types, const DataType *element, int count);
void add_field(Types *types, DataType *record, const char *name, const DataType *type);
void finish_struct(DataType *record);

/* A Map key that stands for a number other than 0. */
const void *integer_key(int64_t integer);

/* A type that needs no declaration, such as `float3` or `uint8_t`, or NULL. */
const DataType *predefined_type(const Types *types, const char *name);

const char *type_text(const Types *types, const DataType *type);

/* `half`, `bfloat16` and the fixed types are `float` once loaded. */
Scalar loaded_scalar(Scalar scalar);
const DataType *loaded_type(const Types *types, const DataType *type);
Scalar promoted_scalar(Scalar scalar);
Scalar common_scalar(Scalar left, Scalar right); /* C's usual conversions */
bool is_real_scalar(Scalar scalar);
bool is_unsigned_scalar(Scalar scalar);
int scalar_bytes(Scalar scalar);

/* `value` after conversion to an integer type, sign- or zero-extended. */
int64_t wrap_to_scalar(Scalar scalar, int64_t value);

/* Whether values of the two types are alike once loaded. */
bool loads_alike(const DataType *left, const DataType *right);

#endif
