/* A filter whose size is an argument becomes an ordinary stencil once that argument is fixed. */
#ifndef IR_SCHEDULE_FOOTPRINT_H
#define IR_SCHEDULE_FOOTPRINT_H

#include "ir/transform/specialise.h"

/* The map with every argument or extent that its loop counts follow from set to `value`, and the
 * loops unrolled. `draft` is NULL unless each loop then has `turns` turns. */
Specialised fix_footprint(Builder *b, const Op *map, int value, int turns);

#endif
