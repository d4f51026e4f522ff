/* Runs an innermost loop in batches of turns whose reads all come first, so that a thread waits for
 * memory once in each batch. A test before the loop stands for its edge rules, and for whether a
 * turn may read what an earlier one stored; if that fails, the loop runs as written. */
#ifndef IR_GPU_READ_AHEAD_H
#define IR_GPU_READ_AHEAD_H

#include "ir/rewrite.h"

typedef struct {
    int turns; /* in a batch, at most */
    /* Whether an access may come early. Its stream must go by no other name in the loop. */
    bool (*is_wanted)(Rewriter *r, const Op *access);
    /* Reads, if the turn exists; else gives any value. If `is_adjacent`, each turn's scalar lies
     * next to that of the turn before. */
    Value *(*read)(Rewriter *r, const Op *access, Value *exists, bool is_adjacent);
} ReadAhead;

/* Returns false, having done nothing, if no read can come early. The rest of the body goes through
 * `r`'s hook, which must skip an op whose result has been replaced. */
bool read_ahead(Rewriter *r, Op *loop, ReadAhead how);

#endif
