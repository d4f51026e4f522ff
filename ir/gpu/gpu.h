/* The schedules of a map. Each takes a draft; those with Variants add theirs to the chain. */
#ifndef IR_SCHEDULE_MAPS_H
#define IR_SCHEDULE_MAPS_H

#include "ir/transform/specialise.h"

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

/* A group computes a tile of the output, with the loop's shared values in shared memory. */
typedef struct {
    const char *name;
    int threads_x, threads_y;
    int width, height; /* of each thread's patch */
    int depth, unroll; /* turns that are staged together; turns that are emitted together */
    int resident_groups;
    int rank;
    bool is_wide; /* rows are aligned, and read 16 bytes at a time */
} Tiles;

/* Runs only where `condition` holds too. Returns false, having emitted no launch, if the map has
 * no loop to tile or the tiles cannot fit. */
bool schedule_tiles(Variants *variants, const Op *map, Tiles tiles, Value *condition);

/* Loads that run against the output's rows pass through a square tile. Returns its side, or 0. */
int schedule_transpose(Variants *variants, const Op *map);

/* An i64 estimate of the operations in the whole map. */
Value *estimate_work(Builder *b, const Op *map);

#endif
