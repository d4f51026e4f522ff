/* Hands each stream operation to its schedules. The fast variants come first, each under a test on
 * the host, and the plain translation takes whatever they leave. */
#include "ir/cpu/cpu.h"
#include "ir/folds/folds.h"
#include "ir/gpu/gpu.h"
#include "ir/passes/budget.h"
#include "ir/passes/passes.h"

static void expand_map(Builder *b, const Op *map)
{
    Variants variants = {.b = b};
    if (!b->schedules_plainly && !is_integer_constant(element_count(b, map->operands), 1)) {
        Value *scattered = expand_scatter(b, map);
        ir_begin_if(b, ir_device(b, DEVICE_IS_CPU));
        variants.done = scattered;
        begin_variant(&variants, ir_bool(b, true));
        end_variant(&variants, expand_map_for_cpu(b, map));
        ir_next_region(b, VALUES(variants.done));
        variants.done = scattered;
        b->location = map->location;
        schedule_for_gpu(&variants, map);
        variants.done = ir_end(b, VALUES(variants.done))[0];
    }
    b->location = map->location;
    begin_variant(&variants, ir_bool(b, true));
    expand_plainly(b, map);
    end_variant(&variants, ir_bool(b, true));
}

static bool expand_operation(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    if (op->code == OP_SORT) {
        expand_sort(b, op, rewritten_all(r, op->operands, op->operand_count));
        return true;
    }
    if (!is_stream_operation(op))
        return false;
    b->schedules_plainly = b->function->module->options->plain || !affords_variants(r->context, op);
    int64_t earlier_ops = b->op_count;
    const Op *draft = draft_op(r, op);
    if (op->code == OP_REDUCE)
        expand_reduce(b, draft);
    else if (op->code == OP_SCAN)
        expand_scan(b, draft);
    else if (op->result_count)
        replace_all(r, op->results, expand_filter(b, draft).items, op->result_count);
    else
        expand_map(b, draft);
    charge_launch(r->context, op, b->op_count - earlier_ops);
    return true;
}

void expand(Function *function)
{
    Budget *budget = module_budget(function->module);
    if (budget)
        rewrite_function(function, expand_operation, budget);
}
