/* The GPU's schedules of a map, as values, and what applies them to a draft. Functions that take
 * Variants add theirs to the chain. */
#ifndef IR_GPU_GPU_H
#define IR_GPU_GPU_H

#include "ir/analysis/nest.h"
#include "ir/plan/variants.h"
#include "ir/transform/specialise.h"

/* The plain translation, for any shape, view or resize, on every device. */
void expand_plainly(Builder *b, const Op *map);

/* Whether its local arrays are so large that only the plain translation can hold them. */
bool needs_small_groups(const Op *map);

/* Each thread computes `width` x `height` neighbouring elements, `repeats` times along its row at
 * steps of a warp's width. */
typedef struct {
    const char *name;
    Assumptions assumptions;
    int width, height, repeats;
    int threads;
    int tile_width;         /* in threads */
    int interleave, unroll; /* as in Jam */
    bool guesses;           /* see partition.h */
    bool keeps_edges;       /* so that there is no border to speak of */
    bool is_paired; /* the halves of a row share words, as in pairs.h; for CUDA from sm_80 */
} Patches;

/* Patches cover the interior with no edge rules or guards; further groups take what is left, one
 * element for each thread. Returns the number of edge rules that the interior does without. */
int schedule_patches(Variants *variants, const Op *map, Patches patches);

/* A group computes a tile of a nest's two sides, with the operands in shared memory. */
typedef struct {
    const char *name;
    int threads_x, threads_y;
    int threads;       /* if more than those make, the rest only fetch operands */
    int width, height; /* of each thread's patch */
    int depth, unroll; /* turns that are staged together; turns that are emitted together */
    int resident_groups;
    bool is_wide;           /* rows are aligned, and read 16 bytes at a time */
    int targets;            /* or 0 for all GPUs */
    const MatrixUnit *unit; /* that runs the sweep, or NULL; the patch is then a lane's sums */
    int buffers;            /* with a unit: stages in shared memory; above 2, see can_copy_ahead */
} Tiles;

/* Tiles fitted to one nest, ready to be compared with others and emitted. */
typedef struct {
    Tiles tiles;
    const Nest *nest;
    Value *holds;    /* the host's test; false if they cannot fit */
    Value *groups;   /* i64 */
    Value *sides[2]; /* the lengths of the nest's */
} Fitted;

/* Whether wide tiles store neighbouring elements together. */
bool stores_runs(const Nest *nest);

/* The nest is that of a specialised draft. */
Fitted fit_tiles(Builder *b, const Nest *nest, Tiles tiles);

/* Returns a bool: whether it ran. `map` is the one that was specialised. */
Value *launch_tiles(Builder *b, const Fitted *fitted, const Op *map);

/* Loads that run across the rows that are written pass through a tile. Returns the side of a square
 * one, or 0 if there is nothing to gain. */
int schedule_transpose(Variants *variants, const Op *map, int read_axis, int write_axis);

/* Loops that store as they walk a row or column go through tiles. Returns the turns in a tile, or 0
 * if the map has no such loops. */
int schedule_walks(Variants *variants, const Op *map);

typedef struct {
    Value *target, *source; /* NULL for no copy */
} StreamCopy;

/* An element's own slice of a scatter that it often reads back stays in shared memory. The launch
 * also does `copy`, which comes before the map and fills such a scatter. Returns whether the
 * map has one. */
bool schedule_own_slices(Variants *variants, const Op *map, StreamCopy copy);

/* A quick test, for one scatter or, with NULL, for any. */
bool may_have_own_slices(const Op *map, const Value *stream);

/* An i64 estimate of the operations in the whole map. */
Value *estimate_work(Builder *b, const Op *map);

#endif
