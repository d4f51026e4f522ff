/* A resized input is a gather at position * input / output. That takes 64 bits and a division,
 * which lanes lack, so the host writes the ratio as a whole part and 64 bits of fraction. */
#include "ir/cpu/cpu.h"
#include "ir/transform/assumptions.h"

static Value *resized(Builder *b, Value *position, Value *input, Value *output)
{
    Value *wide = ir_extend(b, output);
    Value *rest = ir_with(b, OP_SHL, ir_extend(b, ir_binary(b, OP_UREM, input, output)), 32);
    Value *high = ir_narrow(b, ir_binary(b, OP_UDIV, rest, wide));
    rest = ir_with(b, OP_SHL, ir_binary(b, OP_UREM, rest, wide), 32);
    Value *raised = ir_with(b, OP_SUB, ir_add(b, rest, wide), 1);
    Value *low = ir_narrow(b, ir_binary(b, OP_UDIV, raised, wide));

    Value *product = ir_mul(b, position, high);
    Value *sum = ir_add(b, product, ir_binary(b, OP_UMULHI, position, low));
    Value *carry = ir_select(b, ir_binary(b, OP_ULT, sum, product), ir_i32(b, 1), ir_i32(b, 0));
    Value *part = ir_add(b, ir_binary(b, OP_UMULHI, position, high), carry);
    Value *whole = ir_mul(b, position, ir_binary(b, OP_UDIV, input, output));
    return ir_assume(b, ir_add(b, whole, part), 0, INT32_MAX - 1);
}

static bool spell_out_resize(Rewriter *r, Op *op)
{
    if (op->code != OP_RESIZE_INDEX)
        return false;
    Value *const *x = rewritten_all(r, op->operands, op->operand_count).items;
    replace(r, op->results[0], resized(r->b, x[0], x[1], x[2]));
    return true;
}

Op *with_resizes_as_gathers(Builder *b, const Op *map)
{
    REGION_WALK (op, map->regions[0])
        if (op->code == OP_RESIZE_INDEX)
            return redraft(b, map, spell_out_resize, NULL);
    return NULL;
}
