/* What a transformation cannot prove, the host may test before it chooses the transformed code. */
#ifndef IR_TRANSFORM_ASSUMPTIONS_H
#define IR_TRANSFORM_ASSUMPTIONS_H

#include "ir/analysis/bounds.h"
#include "ir/rewrite.h"

/* A draft that is right wherever the host's test holds. */
typedef struct {
    Op *draft; /* its operands are the extents to cover */
    Value *holds;
    bool is_guess; /* ordinary calls may fail the test, so they need a fast way too */
} Specialised;

typedef struct {
    Builder *b;
    Value *holds; /* all that is assumed; NULL where there is no variant to fall back on */
    Map known;
    Bounder bounder;
    bool may_guess, is_guessing, has_guessed;
} Tests;

Tests start_tests(Builder *b);

/* Accepts only what the builder proves. */
Tests proofs_only(Builder *b);

/* Returns whether `condition` may be relied on. If not, nothing has changed. */
bool assume(Tests *tests, Value *condition);

/* Asks leave to assume something of an argument's value, such as that a float is whole. */
bool guess(Tests *tests);

/* ANDs `condition` into `*all`. */
void also(Builder *b, Value **all, Value *condition);

/* Copies a draft through a hook, and drops what that leaves unused. */
Op *redraft(Builder *b, const Op *draft, RewriteHook *hook, void *context);

#endif
