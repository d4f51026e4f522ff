/* The pairwise tree that fixes a reduction's rounding: terms 0 and 1 are combined, 2 and 3, and so
 * on, and an odd one out passes up. Any aligned run of 2^n terms is a subtree, so schedules cut
 * their work only at such runs. */
#ifndef IR_FOLDS_TREE_H
#define IR_FOLDS_TREE_H

#include "ir/folds/fold.h"

/* A tree that one thread builds from terms in rising order. */
typedef struct {
    int levels;
    Total *waiting; /* the left subtree at each level and then the total, or NULL */
    Values stack;   /* otherwise: one subtree for each set bit of the next term's number */
} Tree;

/* For terms numbered below 2^levels. */
Tree new_tree(const Fold *f, int levels);

/* `next` is the number of the term that follows, or 0. It may skip to the end of any subtree. */
void add_to_tree(const Fold *f, Tree tree, Value *number, Value *next, Values term);
Values tree_total(const Fold *f, Tree tree);

/* `number` + 1, or 0 if that is `count`. */
Value *next_term(Builder *b, Value *number, Value *count);

/* How many of the waiting subtrees a term leaves alone, when it is followed by number `next`. */
Value *subtrees_kept(Builder *b, Value *next);

/* The tree of the first `live` terms of a team of 2^bits lanes, for its first lane. Lane r holds
 * term i * 2^bits + r in terms[i], which is overwritten. `count` is a power of two. With no
 * `live`, all the terms exist. */
Values combine_across_lanes(const Fold *f, Values *terms, int count, Value *lane, Value *bits,
                            Value *live);

#endif
