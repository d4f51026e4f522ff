/* Finds, for each tile of a row, the combination of the tiles before it.
 *
 * Totals are kept in a pyramid: an entry of one level is the tree of 32 of the level below. Writing
 * a tile's number in base 32, its prefix is as many entries from each level as the digit there
 * says. That keeps the order of running.h, and no tile waits for a chain of others. */
#ifndef IR_FOLDS_PREFIXES_H
#define IR_FOLDS_PREFIXES_H

#include "ir/folds/running.h"

typedef struct {
    const Fold *fold;
    Value *entries;
    Value *rows;           /* i64 */
    Value *tiles, *levels; /* in each row */
    /* It is built during the launch that reads it. That needs groups to start in order and to make
     * progress side by side, as on CUDA. */
    bool is_live;
} Pyramid;

Pyramid new_pyramid(const Fold *f, Value *rows, Value *tiles, bool is_live);

/* A pyramid that is not live is built by a launch that records totals, then by complete_pyramid. */
void record_total(const Pyramid *p, Value *row, Value *tile, Values total);
void complete_pyramid(const Pyramid *p, int targets);

/* By one thread, from a complete pyramid. Zeros for tile 0; `tile` may be the number of tiles. */
Values prefix_of_tile(const Pyramid *p, Value *row, Value *tile);

/* The same by a whole group, which first adds its tile's `total` to a live pyramid. */
Values look_back(const Pyramid *p, Group group, Value *row, Value *tile, Values total);

/* These two are for exact operators. The first turns each of `count` tuples into its inclusive scan
 * over teams of 2^bits lanes. */
void scan_lanes(const Fold *f, Values *tuples, int count, Value *lane, Value *bits);

/* Takes each warp's total from its last lane. Gives the combination of the warps before this one
 * (zeros for the first), and sets `total` to that of all. */
Values scan_warps(const Fold *f, Group group, Values warp_total, Values *total);

#endif
