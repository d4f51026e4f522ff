/* The schedules of a map. Each takes a draft; those with Variants add theirs to the chain. */
#ifndef IR_SCHEDULE_MAPS_H
#define IR_SCHEDULE_MAPS_H

#include "ir/schedule/specialise.h"

/* The plain translation, for any shape, view or resize, on every device. */
void expand_plainly(Builder *b, const Op *map);

/* Chooses and emits the fast GPU variants. */
void schedule_for_gpu(Variants *variants, const Op *map);

/* Each thread computes `width` x `height` neighbouring elements, `repeats` times along its row at
 * steps of a warp's width. */
typedef struct {
    const char *name;
    Assumptions assumptions;
    int width, height, repeats;
    int threads;
    int tile_width;         /* in threads */
    int interleave, unroll; /* as in Jam */
} Patches;

/* Patches cover the interior with no edge rules or guards; further groups take what is left, one
 * element for each thread. Returns the number of edge rules that the interior does without. */
int schedule_patches(Variants *variants, const Op *map, Patches patches);

/* An i64 estimate of the operations in the whole map. */
Value *estimate_work(Builder *b, const Op *map);

#endif
