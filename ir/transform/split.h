/* Splits a map's loop along its turns: parts of the turns run side by side, a reduction combines
 * them, and the rest of the map loads the totals. That regroups sums, so floats need a `fast for`.
 */
#ifndef IR_TRANSFORM_SPLIT_H
#define IR_TRANSFORM_SPLIT_H

#include "ir/analysis/accumulations.h"

typedef struct {
    const Op *map, *loop; /* the loop's count is the host's, and only branches lie around it */
    const Accumulation *accumulations;
    int axis;        /* of the parts; the map's later axes move up, so its last must be 1 */
    bool joins_axes; /* or else two of the map's count as one: `joined` and the next */
    int joined;
    Value *
        length; /* of each part, or NULL for one turn; the rest of the map runs what is left over */
    bool has_a_map; /* that stores the parts; otherwise the reduction computes them itself */
} Split;

/* Drafts to run in this order, and the temporaries to release afterwards. */
typedef struct {
    Op *parts, *reduction, *rest;
    Values temporaries;
} SplitDrafts;

/* Whether the map can be run again without its effects. */
bool can_split(const Op *map);

/* Sets the axes, so that the loop's loads keep their tiles. Gives the host's test that there is
 * room.
 */
Value *place_parts(Builder *b, Split *split);

/* The loop must have turns for one part, and fewer than 2^31. */
SplitDrafts split_loop(Builder *b, const Split *split);

#endif
