#include "ir/transform/recompute.h"

Value *recompute(Rewriter *r, const Region *region, Value *value)
{
    if (value->op && is_defined_in(value, region) && !replacement_of(r, value)) {
        for (int i = 0; i < value->op->operand_count; i++)
            recompute(r, region, value->op->operands[i]);
        rewrite_op(r, value->op);
    }
    return rewritten(r, value);
}

bool skip_given(Rewriter *r, Op *op)
{
    return op->result_count == 1 && map_get(r->context, op->results[0]);
}
