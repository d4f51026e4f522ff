#include "ir/analysis/own_place.h"
#include "ir/analysis/variance.h"

enum { MAX_DEPTH = 8 };

static bool keeps_subscripts_in_range(const Op *op)
{
    return op_has(op, EDGE_RULE | STRETCHES) && op->code != OP_IN_RANGE &&
           is_uniform(op->operands[1]) && is_uniform(op->operands[op->operand_count - 1]);
}

static Value *test(const Placement *p, const Value *subscript, int axis, int depth);

static Value *test_sum(const Placement *p, const Op *sum, int own, int axis, int depth)
{
    Value *is_own = test(p, sum->operands[own], axis, depth);
    if (is_integer_constant(is_own, 0))
        return is_own;
    return ir_and(p->b, is_own, test(p, sum->operands[!own], NO_AXIS, depth));
}

static Value *test(const Placement *p, const Value *subscript, int axis, int depth)
{
    Builder *b = p->b;
    Value *extent = axis == NO_AXIS ? ir_i32(b, 1) : p->extents[axis];
    Value *is_single = ir_with(b, OP_EQ, extent, 1);
    for (int other = 0; other < AXES; other++)
        if (subscript == p->position[other])
            return other == axis ? ir_bool(b, true)
                                 : ir_and(b, is_single, ir_with(b, OP_EQ, p->extents[other], 1));
    if (is_uniform(subscript))
        return ir_and(b, is_single, ir_with(b, OP_EQ, (Value *)subscript, 0));
    const Op *op = subscript->op;
    if (!op || depth-- == 0)
        return ir_bool(b, false);
    if (op->code == OP_SELECT && is_uniform(op->operands[0])) {
        Value *if_true = test(p, op->operands[1], axis, depth);
        return ir_select(b, op->operands[0], if_true, test(p, op->operands[2], axis, depth));
    }
    if (op->code == OP_ADD || op->code == OP_SUB) {
        Value *holds = test_sum(p, op, 0, axis, depth);
        bool may_swap = op->code == OP_ADD && axis != NO_AXIS;
        return may_swap ? ir_or(b, holds, test_sum(p, op, 1, axis, depth)) : holds;
    }
    if (op->code == OP_MUL) {
        Value *is_zero = test(p, op->operands[0], NO_AXIS, depth);
        return ir_and(b, is_single, ir_or(b, is_zero, test(p, op->operands[1], NO_AXIS, depth)));
    }
    if (!keeps_subscripts_in_range(op))
        return ir_bool(b, false);
    Value *is_idle = op_has(op, STRETCHES) ? ir_eq(b, op->operands[1], op->operands[2])
                                           : ir_le(b, extent, op->operands[1]);
    Value *passes = ir_and(b, is_idle, test(p, op->operands[0], axis, depth));
    return ir_or(b, passes, ir_and(b, is_single, ir_with(b, OP_EQ, op->operands[1], 1)));
}

Value *test_own_place(const Placement *p, const Value *subscript, int axis)
{
    return test(p, subscript, axis, MAX_DEPTH);
}

static bool may_be(const Value *subscript, int axis, int depth)
{
    const Op *op = subscript->op;
    if (is_uniform(subscript))
        return axis == NO_AXIS && (!is_constant(subscript) || is_integer_constant(subscript, 0));
    if (!op || depth-- == 0)
        return axis != NO_AXIS && position_axis(subscript) == axis;
    Value *const *x = op->operands;
    switch (op->code) {
    case OP_SELECT:
        return is_uniform(x[0]) && (may_be(x[1], axis, depth) || may_be(x[2], axis, depth));
    case OP_ADD:
    case OP_SUB:
        return (may_be(x[0], axis, depth) && may_be(x[1], NO_AXIS, depth)) ||
               (op->code == OP_ADD && may_be(x[1], axis, depth) && may_be(x[0], NO_AXIS, depth));
    case OP_MUL: return axis == NO_AXIS && (may_be(x[0], axis, depth) || may_be(x[1], axis, depth));
    default: return keeps_subscripts_in_range(op) && may_be(x[0], axis, depth);
    }
}

bool may_be_own_place(const Value *subscript, int axis)
{
    return may_be(subscript, axis, MAX_DEPTH);
}
