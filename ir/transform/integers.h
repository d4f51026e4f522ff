/* Subscripts and tests in one form: i32 arithmetic, with what cancels cancelled. */
#ifndef IR_TRANSFORM_INTEGERS_H
#define IR_TRANSFORM_INTEGERS_H

#include "ir/transform/assumptions.h"

/* The i32 that equals a number of any type, where `*condition` holds once this has added to it.
 * NULL if there is none to be had. */
Value *as_int(Tests *tests, Value *number, Value **condition);

/* The same for what a whole number is compared with: a host's float is rounded up or down. */
Value *as_int_bound(Tests *tests, Value *bound, bool rounds_up, Value **condition);

/* The range in which arithmetic on whole numbers of this type is as exact as an i32's. */
int64_t exact_limit(IrType type);

/* Replaces `op` and returns true, if it has a simpler form. Comparisons of floats are converted
 * only if `has_float_subscripts`, as the test would turn away long streams for nothing. */
bool simplify_integer_op(Rewriter *r, Tests *tests, const Op *op, bool has_float_subscripts);

#endif
