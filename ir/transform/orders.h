/* Unrolls all the loops of a map that works on small square matrices, whose order is known only at
 * run time. One draft serves every order up to a bound: a turn that the smaller ones lack is under
 * a test. Subscripts are then known, so edge rules go, and recent scalars stay in registers. */
#ifndef IR_TRANSFORM_ORDERS_H
#define IR_TRANSFORM_ORDERS_H

#include "ir/transform/assumptions.h"

/* `streams` hold the matrices, and vectors of their order. No other element, and no other name,
 * reaches what an element uses of them. The host's numbers in their subscripts, and those that
 * steer loops, are all guessed to be the order. The draft is NULL if the loops cannot be unrolled
 * in `most_ops`. */
Specialised unroll_orders(Builder *b, const Op *map, Values streams, int bound, int most_ops);

#endif
