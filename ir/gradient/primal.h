/* What is done to a primal, and asked of it, before it is reversed. */
#ifndef IR_GRADIENT_PRIMAL_H
#define IR_GRADIENT_PRIMAL_H

#include "ir/gradient/gradient.h"
#include "ir/rewrite.h"

/* versions.c. Afterwards a stream is written only where it is made, and never after it is read; so
 * whatever the reverse needs is still there. Reports from the device, and releases, are gone. */
void make_versions(Function *primal, Formals formals, const Map *levels);

/* Whether `op` sets every element of a root. `levels` maps an Entry to its PrimalLevel. */
bool overwrites_root(const Map *levels, const Op *op, const Value *root);

const ElementLayout *layout_of(Arena *arena, Formals formals, Value *stream);

/* The same view of `base` as `view` is of its root. */
Value *view_on(const Rewriter *r, Value *view, Value *base);

Value *temporary_like(Builder *b, Value *stream, int element_size);

/* activity.c. By id, whether a value follows from a named argument and leads to a result. A view
 * has no entry; its root speaks for it. */
bool *find_activity(Arena *arena, const Function *primal, const bool *is_named);

/* Reports the first op that the gradient would have to flow through but cannot. */
bool check_differentiable(const Function *primal, const bool *is_active);

/* folds.c. Whether each active component of a REDUCE is a sum or a choice; of a SCAN, a sum. */
bool is_simple_fold(const Op *fold, const bool *is_active);

/* chunks.c. Turns the other REDUCEs into maps, and returns whether there were any. */
bool spell_out_reductions(Function *primal, bool *is_active);

/* What `value` stands for when it is a min, a max or a rounding: its one source, of slope 1. */
Value *past_unit_slopes(Value *value);

#endif
