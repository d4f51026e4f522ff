/* Covers a box with tiles of a fixed power-of-two size. The host picks the tile's shape for each
 * call, so a column or a batch of tiny matrices fills its groups as well as a wide image does. */
#ifndef IR_GPU_TILING_H
#define IR_GPU_TILING_H

#include "ir/builder.h"

typedef struct {
    Value *counts[AXES]; /* of cells in the box */
    Value *shifts[AXES]; /* log2 of the tile's extents */
    Value *tiles[AXES];
    Value *groups; /* i64: tiles in all */
} Tiling;

/* A tile has 2^log_size cells, and is wider than 2^log_width only where the box is too flat. */
Tiling plan_tiling(Builder *b, Value *const counts[AXES], int log_size, int log_width);

/* The first cell of tile number `group`. */
void tile_origin(Builder *b, const Tiling *tiling, Value *group, Value *origin[AXES]);

/* The cell that `thread` takes in that tile. Returns whether it is in the box. */
Value *thread_cell(Builder *b, const Tiling *tiling, Value *group, Value *thread,
                   Value *cell[AXES]);

/* The position of number `index` in a box, row-major; the host knows the box. */
void unflatten_index(Builder *b, Value *index, Value *const extents[AXES], Value *position[AXES]);

int log2_of(int power_of_two);
Value *log2_up(Builder *b, Value *count);

#endif
