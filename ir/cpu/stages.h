/* Fusion computes a stencil's earlier stage anew for each place that reads it. This finds such a
 * stage again, so that the CPU can compute it once into row buffers. */
#ifndef IR_CPU_STAGES_H
#define IR_CPU_STAGES_H

#include "ir/rewrite.h"

/* One place that reads the stage: its value numbered `field`, at the position plus (x, y). */
typedef struct {
    int field, x, y;
} Tap;

typedef struct {
    const Region *producer; /* takes a position, and yields the stage's values */
    const Region *consumer; /* takes a position, then the value at each tap */
    LIST(Tap) taps;
    int width, height; /* of the box that holds the taps, which starts at (0, 0) */
} Stage;

/* `map` is an interior (see partition.h). NULL if nothing in it is worth a buffer. */
Stage *find_stage(Builder *b, const Op *map);

#endif
