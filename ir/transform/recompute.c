#include "ir/transform/recompute.h"
#include "ir/analysis/variance.h"

enum { DEEPEST = 16 };

Value *recompute(Rewriter *r, const Region *region, Value *value)
{
    if (value->op && is_defined_in(value, region) && !replacement_of(r, value)) {
        for (int i = 0; i < value->op->operand_count; i++)
            recompute(r, region, value->op->operands[i]);
        rewrite_op(r, value->op);
    }
    return rewritten(r, value);
}

static bool is_pure_within(const Region *region, const Value *value, int depth)
{
    if (!is_defined_in(value, region))
        return true;
    if (!value->op)
        return position_axis(value) >= 0 || loop_counted_by(value);
    bool holds = op_has(value->op, PURE) && depth > 0;
    for (int i = 0; i < value->op->operand_count && holds; i++)
        holds = is_pure_within(region, value->op->operands[i], depth - 1);
    return holds;
}

bool can_recompute(const Region *region, const Value *value)
{
    return is_pure_within(region, value, DEEPEST);
}

bool skip_given(Rewriter *r, Op *op)
{
    return op->result_count == 1 && map_get(r->context, op->results[0]);
}
