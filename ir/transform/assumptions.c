#include "ir/transform/assumptions.h"
#include "ir/analysis/variance.h"

Tests proofs_only(Builder *b)
{
    return (Tests){.b = b, .bounder = {.b = b}};
}

Tests start_tests(Builder *b)
{
    Tests tests = proofs_only(b);
    tests.holds = ir_bool(b, true);
    return tests;
}

bool assume(Tests *tests, Value *condition)
{
    if (is_constant(condition))
        return condition->facts.low;
    if (!tests->holds || !is_uniform(condition))
        return false;
    if (!map_get(&tests->known, condition))
        also(tests->b, &tests->holds, condition);
    map_set(tests->b->arena, &tests->known, condition, condition);
    tests->has_guessed |= tests->is_guessing;
    return true;
}

bool guess(Tests *tests)
{
    return tests->is_guessing = tests->may_guess;
}

void also(Builder *b, Value **all, Value *condition)
{
    *all = ir_and(b, *all, condition);
}

Op *redraft(Builder *b, const Op *draft, RewriteHook *hook, void *context)
{
    Rewriter r = {.b = b, .hook = hook, .context = context};
    Op *copy = draft_op(&r, (Op *)draft);
    prune_draft(copy);
    return copy;
}
