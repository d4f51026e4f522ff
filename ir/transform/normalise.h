/* Brings loops and subscripts to the one form that the analyses read, however they were spelt. */
#ifndef IR_TRANSFORM_NORMALISE_H
#define IR_TRANSFORM_NORMALISE_H

#include "ir/transform/assumptions.h"

enum {
    UNROLL_PRODUCTS = 1, /* otherwise short loops stay loops where tiles would share their loads */
    GUESS_ARGUMENTS = 2, /* see `guess` */
    KEEP_PLANES = 4,     /* loops over planes stay loops */
};

/* The loops of a whole function, as far as needs no test. Returns whether any changed. */
bool normalise_loops(Function *function, int64_t most_ops, int options);

/* Whether `load` reads a temporary near its map's x and y, in a plane that loops pick. */
bool takes_planes(const Op *load);
bool is_over_planes(const Op *loop); /* this counted loop helps to pick one */

/* All of a stream operation, given as a draft. It keeps its extents. */
Specialised normalise(Builder *b, const Op *operation, int options);

/* For a map in normal form that is not to be tiled after all. */
Specialised unroll_products(Builder *b, const Op *map);

#endif
