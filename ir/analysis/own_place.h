/* Whether a subscript is an element's own position is partly the host's to say: it can depend on
 * ranks, on extents, and on arguments that are 0. */
#ifndef IR_ANALYSIS_OWN_PLACE_H
#define IR_ANALYSIS_OWN_PLACE_H

#include "ir/builder.h"

typedef struct {
    Builder *b;
    Value *const *position, *const *extents;
} Placement;

enum { NO_AXIS = -1 };

/* The host's test that `subscript` is always the position on `axis`; with NO_AXIS, that it is 0. */
Value *test_own_place(const Placement *p, const Value *subscript, int axis);

/* Whether that test could hold for an axis whose extent is not 1. It emits nothing. */
bool may_be_own_place(const Value *subscript, int axis);

#endif
