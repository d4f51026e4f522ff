/* A filter whose size is an argument becomes an ordinary stencil once that argument is fixed. */
#ifndef IR_TRANSFORM_FOOTPRINT_H
#define IR_TRANSFORM_FOOTPRINT_H

#include "ir/transform/assumptions.h"

/* The map with every argument or extent that the counts of the loops in its `interior` follow from
 * set to `value`. `draft` is NULL unless each of those loops then has `turns` turns. */
Specialised fix_footprint(Builder *b, const Op *map, const Op *interior, int value, int turns);

#endif
