/* A group owns a tile of the consumer's output, whose carried values stay in registers. For each
 * plane it runs the stages one after another, each on the box that later ones read, with barriers
 * between. A thread takes a run of cells along a column or a row, which share their loads.
 *
 * A cell inside the domain runs at its true position with its own edge rules, so no bit changes.
 * One outside holds the element that its stage's padding gives. Without padding it runs where it
 * is, with its accesses kept in bounds, and no result depends on it. */
#ifndef IR_GPU_VOLUMES_H
#define IR_GPU_VOLUMES_H

#include "ir/fusion/volumes.h"

typedef struct {
    int host;            /* the stage whose threads run it: itself, or its one reader's host */
    int axis, length;    /* of a thread's run */
    int low[2], size[2]; /* of its box, from the tile's corner */
    int pitch;           /* of the box's rows in shared memory */
    int room;            /* the first stage to use that memory; -1 if another hosts this one */
} StageBox;

typedef struct {
    int threads;
    StageBox *boxes; /* by stage; the consumer's is the tile */
} PlaneTiles;

/* The cell, within the box, at which a thread's run starts. */
void first_cell_of(const StageBox *box, int thread, int cell[2]);
int runs_in(const StageBox *box);
int cells_in_room(const StageBox *boxes, int count, int room);

/* Tiles along x and y. */
void count_plane_tiles(Builder *b, const Volumes *volumes, PlaneTiles tiles, Value *counts[2]);

/* Returns a bool: whether it ran. */
Value *launch_plane_tiles(Builder *b, const Volumes *volumes, PlaneTiles tiles);

#endif
