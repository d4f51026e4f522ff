/* Chains of maps, reductions and scans in which each row needs only its own row of the others. One
 * launch can then take a row through all of them while it is on the chip. A "row" runs along the
 * axis that the chain reduces, so it may be a column. */
#ifndef IR_FUSION_ROWS_H
#define IR_FUSION_ROWS_H

#include "ir/transform/assumptions.h"

typedef struct {
    /* Neighbours, but for the overtaken and for ops that describe or release streams. */
    LIST(Op *) members;
    LIST(Op *) overtaken; /* they can wait until the chain has run */
    Values apart;         /* pairs of parameters that must not overlap for that */
    Values transient;     /* temporaries that nothing else uses */
    int along;
} RowChain;

/* It has no members unless one that is worth having starts at `first`. See find_uses. */
RowChain find_row_chain(Arena *arena, const Map *uses, Op *first);

typedef struct {
    /* The members' code for one element. What a later member would load, it takes from the earlier
     * one; each scalar of a reduction or scan goes through an ACROSS. */
    Op *map;
    int along;
    Value *holds;     /* the host's test that it is right */
    LIST(Op *) folds; /* a draft for each `number` of an ACROSS */
} MergedRows;

/* The ops between the members must have been copied. */
MergedRows merge_rows(Rewriter *r, const RowChain *chain);

#endif
