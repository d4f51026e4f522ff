/* ptxas 13.0, which also serves NVIDIA's OpenCL, gets three things wrong. It drops a negation when
 * it merges integer minima or maxima into a three-way one, and it finds negations by itself, in
 * products and unrolled loops too. It takes abs(MIN) to be positive. And where it merges
 * max(min(a, b), 0), it mistakes whether the result equals a or b. An exclusive or with a zero that
 * only the host knows stops all three. */
#include "ir/passes/passes.h"
#include "ir/rewrite.h"

enum { MAX_DEPTH = 6, EQUALITY_DEPTH = 5 };

static bool may_be_negation(const Value *value, const Region *launch, int depth)
{
    const Op *op = value->op;
    if (!is_defined_in(value, launch))
        return false;
    if (!op)
        return is_loop(value->region->owner) && value->index > 0;
    if (depth == 0)
        return true;
    switch (op->code) {
    case OP_ASSUME: /* a position */
    case OP_LOAD:
    case OP_READ:
    case OP_GET:
    case OP_FTOI:
    case OP_NEAREST_INDEX:
    case OP_MIN:
    case OP_MAX:
    case OP_UMIN:
    case OP_UMAX: return false;
    case OP_MUL:
    case OP_SHL:
    case OP_SHR:
    case OP_USHR:
    case OP_AND:
        if (is_constant(op->operands[1]))
            return op->operands[1]->facts.low < 0;
        return op->code == OP_MUL || may_be_negation(op->operands[0], launch, depth - 1);

    case OP_ADD:
        return may_be_negation(op->operands[0], launch, depth - 1) ||
               may_be_negation(op->operands[1], launch, depth - 1);
    default: return true;
    }
}

static const Region *gpu_code_around(const Function *function, const Op *op)
{
    const Region *region = op->parent;
    while (function->callee && region->owner)
        region = region->owner->parent;
    if (function->callee)
        return region;
    op = enclosing_launch(op);
    return op && op->as.launch->targets != TARGET_CPU ? op->regions[0] : NULL;
}

static bool is_extreme(const Op *op)
{
    return op->code == OP_MIN || op->code == OP_MAX || op->code == OP_UMIN || op->code == OP_UMAX;
}

/* The assembler sees through branches and unrolled loops, and OpenCL's optimiser before it undoes
 * arithmetic with constants. */
static bool may_be_signed_extreme(const Value *value, const Region *launch, int depth)
{
    if (!is_integer(value->type) || !is_defined_in(value, launch) || depth == 0)
        return false;
    const Op *op = value->op, *source = op ? op : value->region->owner;
    if (op && (op->code == OP_MIN || op->code == OP_MAX))
        return value->type == IR_I32;
    if (source && (is_loop(source) || source->code == OP_IF)) {
        int first = source->code == OP_FOR, slot = op ? value->index : value->index - first;
        for (int i = 0; i < source->region_count && slot >= 0; i++)
            if (may_be_signed_extreme(source->regions[i]->yields.items[slot], launch, depth - 1))
                return true;
        return slot >= 0 && is_loop(source) &&
               may_be_signed_extreme(source->operands[first + slot], launch, depth - 1);
    }
    bool passes_on =
        op && (op_has(op, ARITHMETIC) || op->code == OP_ASSUME || op->code == OP_SELECT);
    for (int i = 0; passes_on && i < op->operand_count; i++)
        if (may_be_signed_extreme(op->operands[i], launch, depth - 1))
            return true;
    return false;
}

static bool is_equality(const Op *op)
{
    return op->code == OP_EQ || op->code == OP_NE;
}

static bool needs_shield(const Function *function, const Op *op)
{
    if (is_equality(op)) {
        const Region *code = gpu_code_around(function, op);
        return code && (may_be_signed_extreme(op->operands[0], code, EQUALITY_DEPTH) ||
                        may_be_signed_extreme(op->operands[1], code, EQUALITY_DEPTH));
    }
    const Region *launch =
        (is_extreme(op) || op->code == OP_ABS) && is_integer(op->results[0]->type)
            ? gpu_code_around(function, op)
            : NULL;
    if (!launch || op->code == OP_ABS)
        return launch && op->results[0]->facts.low < 0;
    return may_be_negation(op->operands[0], launch, MAX_DEPTH) ||
           may_be_negation(op->operands[1], launch, MAX_DEPTH);
}

static Value *hidden(Builder *b, Value *value)
{
    Value *zero = ir_with(b, OP_SHR, ir_device(b, DEVICE_UNITS), 31);
    return ir_binary(b, OP_XOR, value, ir_convert(b, OP_EXTEND, value->type, zero));
}

static bool shield_op(Rewriter *r, Op *op)
{
    if (!needs_shield(r->b->function, op))
        return false;
    Values operands = rewritten_all(r, op->operands, op->operand_count);
    const Region *code = gpu_code_around(r->b->function, op);
    for (int i = 0; i < operands.count && op->code != OP_ABS; i++)
        if (is_equality(op) ? may_be_signed_extreme(op->operands[i], code, EQUALITY_DEPTH)
                            : may_be_negation(op->operands[i], code, MAX_DEPTH))
            operands.items[i] = hidden(r->b, operands.items[i]);
    Value *result = ir_op(r->b, op->code, op->results[0]->type, operands, NULL);
    replace(r, op->results[0], op->code == OP_ABS ? hidden(r->b, result) : result);
    return true;
}

void shield(Function *function)
{
    REGION_WALK (op, function->body) {
        if (needs_shield(function, op)) {
            rewrite_function(function, shield_op, NULL);
            return;
        }
    }
}
