/* Which turns of a sweep the elements of one tile take. */
#ifndef IR_TRANSFORM_SPANS_H
#define IR_TRANSFORM_SPANS_H

#include "ir/analysis/nest.h"
#include "ir/rewrite.h"

/* 0 <= first <= first_for_all <= end_for_all <= end <= the count. No element takes a turn outside
 * first .. end, and all take those between the middle two. */
typedef struct {
    Value *first, *first_for_all, *end_for_all, *end;
} TurnSpan;

/* A tile of `lengths` from `origin`, on the first index of each side that has an origin. `r` has
 * the rest of the position, but for a side with none, which may be anywhere. */
TurnSpan span_of_turns(const Rewriter *r, const Nest *nest, const Sweep *sweep, Value *count,
                       Value *const origin[2], Value *const lengths[2]);

#endif
