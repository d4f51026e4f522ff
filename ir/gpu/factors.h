/* Whether a nest is a sum of products that a matrix unit may compute, and in which formats. */
#ifndef IR_GPU_FACTORS_H
#define IR_GPU_FACTORS_H

#include "ir/analysis/nest.h"
#include "ir/matrix_units.h"

typedef struct {
    Operand operand;
    MatrixFormat format;
    bool is_split; /* a float, which takes two numbers of that format */
} Factor;

/* Fills in the factor of each side and returns NULL, or says why not in the user's terms. */
const char *find_factors(const Nest *nest, Factor factors[2]);

/* What a word holds of `value`, the factor for some turn and place. For a format of several numbers
 * to a word, only the low bits count. */
Value *encode_factor(Builder *b, MatrixFormat format, Value *value);

/* Whether a 16-bit format holds every value that the factor can have. */
bool holds_factor(MatrixFormat format, Factor factor);

/* The factor's value from before it was widened from its format, or else that value itself. */
const Value *stored_factor(Factor factor);

#endif
