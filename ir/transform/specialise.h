/* Variants: copies of a stream operation that are simpler because the host has tested something. */
#ifndef IR_TRANSFORM_SPECIALISE_H
#define IR_TRANSFORM_SPECIALISE_H

#include "ir/transform/assumptions.h"

/* Changes to which subscripts are taken to be in range. */
enum {
    KEEP_POSITION_EDGES = 1,
    KEEP_TURN_EDGES = 2,
    TRUST_ROWS = 4,      /* so is a loop's walk along a row, unless it plainly leaves it */
    TRUST_FLAT_ROWS = 8, /* the same, only if it is a sum of several indices */
};

/* Every specialised operation has a domain that is not empty and extents of at most 2^30. Its
 * streams have dense rows, elements aligned to their size and strides that fit an i32; they are
 * iterators exactly where declared so. No input is resized, and a subscript that is just a
 * position, a loop's index or a constant is in range. An input may repeat along y, z and w, where
 * its subscript is then the position and its stride 0. */
typedef struct {
    int rank; /* the domain's extents are 1 from this axis on; 0 means no limit */
    /* Rows that are walked by a position or a loop start on a boundary of this many elements, or 16
     * bytes if that is less. The pack pass then merges accesses at x, x + 1, ... wherever x is
     * known to be such a multiple. */
    int x_multiple;
    bool aligns_only_in_loops;
    bool allows_x_repeat; /* inputs may repeat along x too, and so are not dense */
    /* Where position matters only as each stream's own element, and all are contiguous and of one
     * shape, the domain becomes one row. For a reduction, only if it has one result. */
    bool collapses;
    bool keeps_trees; /* and only if the row's pairwise tree is that of the axes in turn */
    int edges;
} Assumptions;

/* `operation` is a draft in normal form. */
Specialised specialise(Builder *b, const Op *operation, Assumptions assumptions);
Specialised normalise_and_specialise(Builder *b, const Op *operation, Assumptions assumptions);

#endif
