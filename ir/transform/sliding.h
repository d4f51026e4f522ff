/* An integer sum made from a neighbour's, by taking away and adding the terms in which they differ.
 * Integers wrap, so that is exact. */
#ifndef IR_TRANSFORM_SLIDING_H
#define IR_TRANSFORM_SLIDING_H

#include "ir/builder.h"

/* Zero it for the first of a row of sums. */
typedef struct {
    Values terms;
    Value *total; /* of the terms, with all its bits */
} SlidingSum;

/* Whether it is an i32 addition, or keeps the low bits of one. */
bool is_summing(const Op *op);

/* Gives a value equal to `sum`, made from `*last` if that takes fewer ops, and updates `*last`. */
Value *slide_sum(Builder *b, SlidingSum *last, Value *sum);

#endif
