/* Brings loops and subscripts to the one form that the analyses read, however they were spelt. */
#ifndef IR_TRANSFORM_NORMALISE_H
#define IR_TRANSFORM_NORMALISE_H

#include "ir/transform/assumptions.h"

/* The loops of a whole function, as far as needs no test. Returns whether any changed. */
bool normalise_loops(Function *function, int64_t most_ops);

enum {
    UNROLL_PRODUCTS = 1, /* otherwise short loops stay loops where tiles would share their loads */
    GUESS_ARGUMENTS = 2, /* see `guess` */
};

/* All of a stream operation, given as a draft. It keeps its extents. */
Specialised normalise(Builder *b, const Op *operation, int options);

/* For a map in normal form that is not to be tiled after all. */
Specialised unroll_products(Builder *b, const Op *map);

#endif
