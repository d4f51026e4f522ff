/* Private arrays with constant subscripts, and variables, become SSA values. */
#ifndef IR_TRANSFORM_PROMOTE_H
#define IR_TRANSFORM_PROMOTE_H

#include "ir/rewrite.h"

/* Returns a new draft, or the same if it has no private array. */
Op *promote_draft(Builder *b, Op *draft);

#endif
