/* Moves a pipeline's checks ahead of its launches, so that a refused call has changed nothing. A
 * check that needs a computed value, or sits in a loop or branch, stays where it is. */
#include "ir/passes/passes.h"
#include "ir/rewrite.h"

static bool describes_streams(const Op *op)
{
    return op_has(op, PURE) || op->code == OP_TEMPORARY || op->code == OP_ITERATOR ||
           op->code == OP_DOMAIN || op->code == OP_RESHAPE || op->code == OP_REQUIRE ||
           op->code == OP_ASSERT;
}

void hoist_checks(Function *function)
{
    if (function->entry->kind != ENTRY_PIPELINE)
        return;
    const Region *old = function->body;
    Rewriter r = {.b = builder_start(function)};
    Map is_early = {0};
    REGION_EACH (op, old) {
        bool can_move = describes_streams(op);
        for (int i = 0; i < op->operand_count; i++)
            can_move &= is_constant(op->operands[i]) || map_get(&is_early, op->operands[i]->op);
        if (can_move) {
            map_set(r.b->arena, &is_early, op, op);
            copy_op(&r, op);
        }
    }
    REGION_EACH (op, old)
        if (!map_get(&is_early, op))
            copy_op(&r, op);
    builder_finish(r.b);
}
