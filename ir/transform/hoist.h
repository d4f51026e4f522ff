/* Takes a loop out of a map, into a stream operation of its own that runs first and leaves the
 * loop's results in temporaries. */
#ifndef IR_TRANSFORM_HOIST_H
#define IR_TRANSFORM_HOIST_H

#include "ir/analysis/accumulations.h"
#include "ir/rewrite.h"

enum { PINNED = 1 << AXES };

/* For each op of a map's own region, the axes that it follows from, as VARIES_X and so on; with
 * PINNED if it has an effect, or follows from something that changes while the map runs. */
typedef struct {
    const Op *map;
    Map masks;
} Dependence;

Dependence find_dependence(Arena *arena, const Op *map);
int axes_behind(const Dependence *dependence, const Op *op);

/* What a loop does to each value, if it may become a REDUCE of its turns' terms; otherwise NULL. */
const Accumulation *find_reduction(Arena *arena, const Op *loop);

enum { AS_MAP = -1 };

typedef struct {
    Dependence dependence;
    Op *loop;       /* or a branch around loops; directly in the map, and not pinned */
    int turn_axis;  /* that the turns of a reducible loop become, or AS_MAP */
    int axis[AXES]; /* that each axis of the map becomes, if the loop follows from it */
    const Accumulation *accumulations; /* of a reducible loop */
} Hoist;

/* Emits what stands for the map. */
void hoist_loop(Rewriter *r, const Hoist *hoist);

#endif
