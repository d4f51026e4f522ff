/* A matrix unit adds one product in each turn. A loop that was unrolled by hand, or that adds the
 * `dot` of two vectors, has several. */
#ifndef IR_TRANSFORM_TERMS_H
#define IR_TRANSFORM_TERMS_H

#include "ir/rewrite.h"

/* The map with a turn for each product that `loop` adds to its one sum, or NULL if it does anything
 * else. That regroups the sum, so floats need a `fast for`. */
Op *give_terms_turns(Builder *b, const Op *map, const Op *loop);

#endif
