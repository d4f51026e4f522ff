/* Variables become values and loops become counted, in turns, since each helps the other. */
#include "ir/passes/passes.h"
#include "ir/transform/normalise.h"
#include "ir/transform/trees.h"

enum {
    MAX_ROUNDS = 6,
    GROWTH_ALLOWANCE = 20000, /* ops, on top of four times the function's own size */
};

static void simplify_with(Function *function, int options)
{
    int64_t most_ops = 4 * (int64_t)region_size(function->body) + GROWTH_ALLOWANCE;
    promote(function);
    /* Promotion leaves unchanged carried values and short branches for one more copy to remove. */
    rewrite_function(function, NULL, NULL);
    for (int round = 0; round < MAX_ROUNDS && !function->module->options->plain; round++) {
        if (!normalise_loops(function, most_ops, options))
            break;
        promote(function);
    }
}

void simplify(Function *function)
{
    simplify_with(function, 0);
}

void simplify_but_planes(Function *function)
{
    simplify_with(function, KEEP_PLANES);
}

void lower_trees(Function *function)
{
    if (spell_out_trees(function))
        simplify(function);
}
