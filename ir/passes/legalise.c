/* Edge rules and resizes become arithmetic, now that no analysis needs to see them. Divisions are
 * kept off the common path, where the subscript is already in range. */
#include "ir/passes/passes.h"
#include "ir/rewrite.h"

static Value *wrap_outside(Builder *b, Value *index, Value *extent)
{
    Value *remainder = ir_binary(b, OP_REM, index, extent);
    Value *is_negative = ir_with(b, OP_LT, remainder, 0);
    return ir_select(b, is_negative, ir_add(b, remainder, extent), remainder);
}

/* Mirroring is symmetric about 0 and repeats every 2 * extent - 2, which fits an unsigned i32. */
static Value *mirror_outside(Builder *b, Value *index, Value *extent)
{
    Value *period = ir_with(b, OP_SHL, ir_with(b, OP_SUB, extent, 1), 1);
    Value *phase = ir_binary(b, OP_UREM, ir_unary(b, OP_ABS, index), period);
    return ir_binary(b, OP_UMIN, phase, ir_sub(b, period, phase));
}

static Value *resize(Builder *b, Value *position, Value *input, Value *output)
{
    Value *wide = ir_extend(b, position);
    Value *scaled = ir_mul(b, wide, ir_extend(b, input));
    return ir_narrow(b, ir_binary(b, OP_UDIV, scaled, ir_extend(b, output)));
}

static Value *legalise_index(Builder *b, Opcode code, Value **operands)
{
    Value *index = operands[0], *extent = operands[1];
    switch (code) {
    case OP_IN_RANGE: return ir_binary(b, OP_ULT, index, extent);
    case OP_CLAMP_INDEX:
    case OP_REPEAT_INDEX: {
        Value *last = ir_max(b, ir_with(b, OP_SUB, extent, 1), ir_i32(b, 0));
        /* In this order, sm_90 has one instruction for both. */
        return ir_with(b, OP_MAX, ir_min(b, index, last), 0);
    }
    default: break;
    }
    ir_begin_if(b, code == OP_RESIZE_INDEX ? ir_eq(b, extent, operands[2])
                                           : ir_binary(b, OP_ULT, index, extent));
    ir_next_region(b, VALUES(index));
    Value *outside = code == OP_RESIZE_INDEX ? resize(b, index, extent, operands[2])
                     : code == OP_WRAP_INDEX ? wrap_outside(b, index, extent)
                                             : mirror_outside(b, index, extent);
    return ir_end(b, VALUES(outside))[0];
}

static bool legalise_op(Rewriter *r, Op *op)
{
    if (!op_has(op, EDGE_RULE | STRETCHES))
        return false;
    Values operands = rewritten_all(r, op->operands, op->operand_count);
    replace(r, op->results[0], legalise_index(r->b, op->code, operands.items));
    return true;
}

void legalise(Function *function)
{
    rewrite_function(function, legalise_op, NULL);
}
