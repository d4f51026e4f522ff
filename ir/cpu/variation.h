/* Which of a region's arguments each value in it may change with. */
#ifndef IR_CPU_VARIATION_H
#define IR_CPU_VARIATION_H

#include "ir/ir.h"

/* Control that varies in either of these ways runs under masks, so what it yields varies by lane.
 * Higher bits mean whatever the caller likes. */
enum { BY_LANE = 1, BY_INSTANCE = 2, FIRST_FREE_VARIATION = 4 };

typedef struct {
    Arena *arena;
    Map bits, used;
    int all;
    bool has_changed;
} Variation;

/* `arguments` has the bits of each argument of `region`. */
Variation *find_variation(Arena *arena, const Region *region, const int *arguments);
int variation_of(const Variation *variation, const Value *value);
bool has_users(const Variation *variation, const Value *value);

/* What decides whether a region of an if or loop runs. */
Value *control_of(const Op *op);

#endif
