/* Expands the stream operations whose elements depend on one another. Each function takes a draft
 * (see draft_op) and emits launches, with the host tests that choose among them. */
#ifndef IR_FOLDS_FOLDS_H
#define IR_FOLDS_FOLDS_H

#include "ir/builder.h"

/* Each source extent is a multiple of the target's. An empty source does nothing. */
void expand_reduce(Builder *b, const Op *draft);

void expand_scan(Builder *b, const Op *draft);

/* A map with vouts. Gives the stream of each. */
Values expand_filter(Builder *b, const Op *draft);

/* `streams` stand for the operands of `sort`. They are 1-D, equally long and do not overlap. */
void expand_sort(Builder *b, const Op *sort, Values streams);

/* Emits guarded variants of a map with atomic adds, and gives the bool "one of them ran". That is
 * the constant false if none applies. */
Value *expand_scatter(Builder *b, const Op *draft);

#endif
