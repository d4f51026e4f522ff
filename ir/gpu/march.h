/* A march on a GPU: a warp owns a strip, the rings are in registers, and neighbours in a row come
 * by shuffle. In a volume, the strip is 32 x 16 cells across. */
#ifndef IR_GPU_MARCH_H
#define IR_GPU_MARCH_H

#include "ir/fusion/march.h"

typedef struct {
    const char *variant;
    int targets;
    int height; /* the most rows that a warp stores */
    int unroll; /* steps in a turn of the interior's loop, and rows whose loads are in flight */
    int parts;  /* warps that share the rows of a strip at the side, where steps take longer */
} Marching;

/* Whether so many turns leave a strip any cells to store. */
bool fits_warp(const March *march, int turns);

void march_on_gpu(Builder *b, const March *march, const Leg *leg, Marching schedule);

#endif
