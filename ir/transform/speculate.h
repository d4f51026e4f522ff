/* Makes a map's loops run alike for all elements, at the price of work that some throw away. */
#ifndef IR_TRANSFORM_SPECULATE_H
#define IR_TRANSFORM_SPECULATE_H

#include "ir/transform/assumptions.h"

/* Loads and loops leave the branches in and around loops, and a loop over a triangle becomes one
 * over its square, with a guard. `map` is in normal form, and so is the result. `is_guess` says
 * that a loop runs for elements whose data would have let them skip it. */
Specialised speculate(Builder *b, const Op *map);

#endif
