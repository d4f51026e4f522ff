/* A march on a GPU: a warp owns a strip, the rings are in registers, and neighbours in a row come
 * by shuffle. */
#ifndef IR_GPU_MARCH_H
#define IR_GPU_MARCH_H

#include "ir/fusion/march.h"

enum { MARCH_CELLS = 4 }; /* of a row, to each thread */

typedef struct {
    const char *variant;
    int targets;
    int height; /* the most rows that a warp stores */
    int unroll; /* steps in a turn of the interior's loop, and rows whose loads are in flight */
} Marching;

void march_on_gpu(Builder *b, const March *march, const Leg *leg, Marching schedule);

#endif
