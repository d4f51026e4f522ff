/* Loops whose carried values go through COMBINE, as a `reduce for`'s do. */
#ifndef IR_TRANSFORM_TREES_H
#define IR_TRANSFORM_TREES_H

#include "ir/builder.h"

bool has_tree(const Op *loop);

/* Opens the region of a COMBINE, and gives its arguments: the left scalars, then the right ones.
 * ir_end closes it. */
Value **ir_begin_combine(Builder *b, Values carried, Values terms);

/* Spells every such loop out in plain loops, for one thread. Returns whether there was any. */
bool spell_out_trees(Function *function);

#endif
