/* How a counted loop's subscripts move from turn to turn, and tests before the loop for what its
 * turns may have in common. */
#ifndef IR_GPU_TURNS_H
#define IR_GPU_TURNS_H

#include "ir/rewrite.h"

enum {
    UNEVEN = INT32_MIN,
    MOST_TESTED_TURNS = 1 << 16, /* so that a subscript cannot wrap around and come back */
};

typedef struct {
    Rewriter *outer;
    const Op *loop;
    const Region *body;
} Turns;

/* What each turn adds to `value` while edge rules do nothing, or UNEVEN. */
int turn_step(const Turns *t, const Value *value);

/* An edge rule that does nothing in any turn if it does nothing in the first and the last. */
bool is_trusted_rule(const Turns *t, const Op *op);

/* A rewriter for one turn, without the trusted edge rules. Each subscript that had such a rule is
 * tested into `holds`, unless that is NULL. */
Rewriter enter_tested_turn(const Turns *t, Value *turn, Value **holds);

/* Sets `holds` to the test on which the rest relies, and enters turn 0. */
Rewriter test_turns(const Turns *t, Value **holds);

/* A test that no scalar which `store` sets is one that `access` meets, but for in the same turn if
 * `may_share_turn`. `first` is in turn 0. */
Value *are_apart(const Turns *t, Rewriter *first, const Op *access, const Op *store,
                 bool may_share_turn);

#endif
