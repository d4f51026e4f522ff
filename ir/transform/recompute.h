/* Computes a value anew for another position or turn. Sharing a value rather than a load carries
 * its edge rule, conversion and any fused producer along with it. */
#ifndef IR_TRANSFORM_RECOMPUTE_H
#define IR_TRANSFORM_RECOMPUTE_H

#include "ir/rewrite.h"

/* Copies the ops of `region` that `value` needs and `r` has not replaced, none of which may have
 * regions of its own. */
Value *recompute(Rewriter *r, const Region *region, Value *value);

/* Whether it needs only a few pure ops of `region`, and no value that a loop within it carries. */
bool can_recompute(const Region *region, const Value *value);

/* A hook that skips the ops whose results are keys of the Map that is the rewriter's context. */
bool skip_given(Rewriter *r, Op *op);

#endif
