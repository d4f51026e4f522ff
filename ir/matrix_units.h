/* Matrix units, as data, and the operations that use them.
 *
 * Operands are held in words: a double, or an i32 with as many numbers as fit, the earliest turn
 * lowest. A block is 8 rows or columns of 4 words, one word to a lane: lane l has word l % 4 of row
 * or column l / 4. Of a block of 8 x 8 sums, it has columns 2 * (l % 4) and the next of row l / 4.
 */
#ifndef IR_MATRIX_UNITS_H
#define IR_MATRIX_UNITS_H

#include "ir/builder.h"

enum {
    BLOCK_SIDE = 8,
    BLOCK_WORDS = 4,
    LANE_SUMS = 2,   /* of a block */
    STEP_BLOCKS = 2, /* along the sum, in one MATRIX_PRODUCT */
    STEP_WORDS = STEP_BLOCKS * BLOCK_WORDS,
    TF32_IGNORED_BITS = 13,
};

typedef enum {
    FORMAT_F16,
    FORMAT_BF16,
    FORMAT_TF32,
    FORMAT_F64,
    FORMAT_S8,
    FORMAT_U8
} MatrixFormat;

typedef struct {
    const char *name, *sum_name; /* in PTX */
    int per_word;
    IrType word, sum;
} FormatInfo;

extern const FormatInfo MATRIX_FORMATS[];

/* One instruction: `height` blocks of rows by one of columns, `depth` blocks along the sum. */
struct MatrixUnit {
    MatrixFormat rows, columns;
    int height, depth;
    int architecture; /* the NN of the oldest sm_NN that has it */
};

/* The units for these formats, the newest first: the one after `previous`, or NULL. */
const MatrixUnit *next_matrix_unit(const MatrixUnit *previous, MatrixFormat rows,
                                   MatrixFormat columns);

/* The operands of a MATRIX_PRODUCT of `height` by `width` blocks. Word `d` of block `i` is at
 * i * STEP_BLOCKS + d, and the sums go row by row. */
typedef struct {
    const MatrixUnit *unit;
    int height, width;
    Value **rows, **columns, **sums;
} MatrixProduct;

MatrixProduct matrix_product_of(const Op *op);
Value **ir_matrix_product(Builder *b, MatrixProduct product); /* gives the new sums */

/* Four results for each index. */
Value **ir_get_blocks(Builder *b, Value *array, Values indices, bool transposes);

#endif
