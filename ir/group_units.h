/* Matrix units that four warps share, and the copy engine that feeds them: sm_90's.
 *
 * An operand lies in shared memory in lines of 128 bytes, with the 16-byte pieces of line n moved
 * by an exclusive or with n % 8. A line is 128 bytes of turns for one row or column. If the operand
 * is transposed, a line is one turn for 64 of them, and each 64 have a square box of lines.
 *
 * Warp w of the four has rows 16 w to 16 w + 15 of the sums. Its lanes hold blocks of them as in
 * ir/matrix_units.h: the upper block of each 8 columns, then the lower. */
#ifndef IR_GROUP_UNITS_H
#define IR_GROUP_UNITS_H

#include "ir/matrix_units.h"

enum {
    UNIT_THREADS = 4 * WARP_SIZE,
    UNIT_ROWS = 64,
    LINE_BYTES = 128,
    STEP_BYTES = 32, /* along the sum, in one GROUP_PRODUCT */
    LINE_ALIGNMENT = 8 * LINE_BYTES,
    SIGNAL_BYTES = 8,
};

struct GroupUnit {
    MatrixFormat rows, columns;
    bool can_transpose;
};

const GroupUnit *find_group_unit(MatrixFormat rows, MatrixFormat columns); /* or NULL */

/* A signal passes from one phase to the next once its arrivals, and the bytes expected, are in. */
typedef enum {
    SIGNAL_START,  /* with the arrivals for each phase; a BARRIER must follow */
    SIGNAL_ARRIVE, /* with 0 */
    SIGNAL_EXPECT, /* an arrival, with the bytes that COPY_BOXes will bring */
    SIGNAL_AWAIT,  /* the end of the latest phase of that parity */
} SignalUse;

void ir_signal(Builder *b, SignalUse use, Value *address, Value *value);

/* The i64 by which a GROUP_PRODUCT finds an operand that starts at a shared address. */
Value *ir_operand_handle(Builder *b, Value *address);

#endif
