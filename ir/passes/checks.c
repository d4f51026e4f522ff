/* Moves a pipeline's checks ahead of its launches, so that a refused call has changed nothing. A
 * check that needs a computed value, or a stream that a loop or branch declares or swaps, stays
 * where it is. */
#include "ir/passes/passes.h"
#include "ir/rewrite.h"
#include "ir/streams.h"

static bool are_early(const Map *is_early, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (!is_constant(values[i]) && !(values[i]->op && map_get(is_early, values[i]->op)))
            return false;
    return true;
}

/* Makes the checks inside a loop or branch ahead of time too, unless it will be skipped. */
static void anticipate_checks(Rewriter *r, Map *is_early, const Op *op, Value *is_skipped)
{
    Builder *b = r->b;
    if ((op->code != OP_IF && !is_loop(op)) || !are_early(is_early, op->operands, 1))
        return;
    Value *test = rewritten(r, op->operands[0]);
    Value *enters = op->code == OP_FOR ? ir_with(b, OP_NE, test, 0) : test;
    for (int i = 0; i < op->region_count; i++) {
        Value *skips = ir_or(b, is_skipped, i ? enters : ir_not(b, enters));
        REGION_EACH (inner, op->regions[i]) {
            anticipate_checks(r, is_early, inner, skips);
            if (!are_early(is_early, inner->operands, inner->operand_count))
                continue;
            if (op_has(inner, PURE)) {
                map_set(b->arena, is_early, inner, inner);
                copy_op(r, inner);
            }
            if (inner->code != OP_REQUIRE)
                continue;
            Values operands = rewritten_all(r, inner->operands, inner->operand_count);
            b->location = inner->location;
            operands.items[0] = ir_or(b, skips, operands.items[0]);
            ir_effect(b, OP_REQUIRE, operands, &inner->as);
        }
    }
}

void hoist_checks(Function *function)
{
    if (function->entry->kind != ENTRY_PIPELINE)
        return;
    const Region *old = function->body;
    Rewriter r = {.b = builder_start(function)};
    Map is_early = {0};
    REGION_EACH (op, old) {
        anticipate_checks(&r, &is_early, op, ir_bool(r.b, false));
        if (describes_streams(op) && are_early(&is_early, op->operands, op->operand_count)) {
            map_set(r.b->arena, &is_early, op, op);
            copy_op(&r, op);
        }
    }
    REGION_EACH (op, old)
        if (!map_get(&is_early, op))
            copy_op(&r, op);
    builder_finish(r.b);
}
