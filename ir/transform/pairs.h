/* Two elements at once. Where ranges show that a value fits 16 bits, both elements' share a word,
 * and one operation serves them. */
#ifndef IR_TRANSFORM_PAIRS_H
#define IR_TRANSFORM_PAIRS_H

#include "ir/builder.h"

/* Whether the body is straight code in which enough operations would be shared. */
bool gains_from_pairs(Arena *arena, const Op *map);

/* A draft of the map that computes the element at its position, and the one `distance` along x. */
Op *pair_elements(Builder *b, const Op *map, int distance);

#endif
