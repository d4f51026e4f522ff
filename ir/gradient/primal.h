/* What is done to a primal, and asked of it, before it is reversed. */
#ifndef IR_GRADIENT_PRIMAL_H
#define IR_GRADIENT_PRIMAL_H

#include "ir/gradient/gradient.h"
#include "ir/rewrite.h"

/* usual_shapes.c */
typedef struct {
    int model; /* the formal whose extents this one usually has, which may be itself; or 0 */
    int rank;  /* the others are 1 */
} UsualShape;

/* One for each formal; NULL if none is worth assuming. */
const UsualShape *find_usual_shapes(Arena *arena, const Function *primal, Formals formals);
Value *are_usual_shapes(Builder *b, const UsualShape *shapes, Values actuals);
void assume_usual_shapes(Function *primal, Formals formals, const UsualShape *shapes);

/* shared_loops.c */
bool has_row_loop(Arena *arena, const Op *op);
void take_out_shared_loops(Function *primal);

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
