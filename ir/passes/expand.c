/* Hands each stream operation to its schedules. The fast variants come first, each under a test on
 * the host, and the plain translation takes whatever they leave. */
#include "ir/folds/folds.h"
#include "ir/passes/budget.h"
#include "ir/passes/passes.h"
#include "ir/plan/plan.h"
#include "ir/rewrite.h"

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
        plan_map_or_split(b, draft);
    charge_launch(r->context, op, b->op_count - earlier_ops);
    return true;
}

void expand(Function *function)
{
    Budget *budget = module_budget(function->module);
    explain_traffic(function);
    if (budget)
        rewrite_function(function, expand_operation, budget);
}
