/* Finds values that several threads need, or that one would load against the grain, and computes
 * them anew for other positions. Staging a value rather than a load carries its edge rule,
 * conversion and any fused producer along with it. */
#ifndef IR_SCHEDULE_STAGE_H
#define IR_SCHEDULE_STAGE_H

#include "ir/analysis/variance.h"
#include "ir/rewrite.h"

/* Maps each value that follows from just the position and the index of `loop` (which may be NULL)
 * to a load that it depends on, or to its own op if there is none. */
Map find_recomputable(Arena *arena, const Op *map, const Op *loop);

/* Emits what `value` depends on within `map`. `r` has replaced the position and the loop index. */
Value *recompute(Rewriter *r, const Op *map, Value *value);

/* A hook that skips the ops whose results are keys of the Map that is the rewriter's context. */
bool skip_staged(Rewriter *r, Op *op);

/* What is staged for a loop that runs alike for all elements. */
typedef enum {
    SHARING_NONE,
    SHARING_PRODUCT,   /* some values vary with x but not y, and others the other way */
    SHARING_ALL_PAIRS, /* every element reads the same values */
    SHARING_OWN_ROWS,  /* every element walks its own row */
} SharingKind;

typedef struct {
    SharingKind kind;
    Op *loop;
    Values staged;
    const Op *obstacle; /* what prevented sharing in a loop that reads memory, or NULL */
    Map recomputable;
    Variance variance;
} Sharing;

Sharing find_sharing(Builder *b, const Op *map);

#endif
