#include "ir/gpu/factors.h"

#include <math.h>

enum { MAX_DEPTH = 6 };

/* The i32 whose low 16 bits `value` was widened from, or NULL. */
static Value *widened_from(const Value *value, MatrixFormat format)
{
    const Op *op = defined_by(value, format == FORMAT_F16 ? OP_FROM_HALF : OP_BITCAST);
    if (!op || format == FORMAT_F16)
        return op ? op->operands[0] : NULL;
    op = defined_by(op->operands[0], OP_SHL);
    return op && is_integer_constant(op->operands[1], 16) ? op->operands[0] : NULL;
}

/* Whether a 16-bit format holds every value that this float can have. Both hold 8-bit integers. */
static bool is_exact_in(const Value *value, MatrixFormat format, int depth)
{
    if (is_constant(value))
        return fabs(value->number) <= 256 && value->number == rint(value->number);
    const Op *op = value->op;
    if (!op || depth == 0)
        return false;
    switch (op->code) {
    case OP_ITOF: return op->operands[0]->facts.low >= -256 && op->operands[0]->facts.high <= 256;
    case OP_NEG:
    case OP_ABS:
    case OP_MIN:
    case OP_MAX:
    case OP_SELECT:
        for (int i = op->code == OP_SELECT; i < op->operand_count; i++)
            if (!is_exact_in(op->operands[i], format, depth - 1))
                return false;
        return true;
    default: return widened_from(value, format) != NULL;
    }
}

bool holds_factor(MatrixFormat format, Factor factor)
{
    return is_exact_in(factor.operand.value, format, MAX_DEPTH);
}

const Value *stored_factor(Factor factor)
{
    const Value *value = factor.operand.value;
    const Value *bits = is_float(value->type) ? widened_from(value, factor.format) : NULL;
    return bits ? bits : value;
}

Value *encode_factor(Builder *b, MatrixFormat format, Value *value)
{
    if (format != FORMAT_F16 && format != FORMAT_BF16)
        return ir_convert(b, OP_BITCAST, MATRIX_FORMATS[format].word, value);
    Value *bits = widened_from(value, format);
    if (bits)
        return bits;
    if (defined_by(value, OP_SELECT)) {
        Value *chosen = encode_factor(b, format, value->op->operands[1]);
        return ir_select(b, value->op->operands[0], chosen,
                         encode_factor(b, format, value->op->operands[2]));
    }
    return format == FORMAT_F16 ? ir_convert(b, OP_TO_HALF, IR_I32, value)
                                : ir_with(b, OP_USHR, ir_convert(b, OP_BITCAST, IR_I32, value), 16);
}

/* The op whose first two operands are multiplied and added to the loop's one carried value. */
static const Op *find_term(const Op *loop)
{
    if (loop->result_count != 1)
        return NULL;
    const Value *sum = loop_carried(loop, 0);
    const Op *update = loop->regions[0]->yields.items[0]->op;
    if (update && update->code == OP_FMA)
        return update->operands[2] == sum ? update : NULL;
    for (int i = 0; i < 2 && update && update->code == OP_ADD && sum->type == IR_I32; i++)
        if (update->operands[i] == sum)
            return defined_by(update->operands[!i], OP_MUL);
    return NULL;
}

static const char *choose_integer_formats(Factor factors[2])
{
    for (int side = 0; side < 2; side++) {
        Facts facts = factors[side].operand.value->facts;
        bool is_signed = facts.low < 0;
        if (facts.low < INT8_MIN || facts.high > (is_signed ? INT8_MAX : UINT8_MAX))
            return "an integer operand has more than 8 bits";
        factors[side].format = is_signed ? FORMAT_S8 : FORMAT_U8;
    }
    return NULL;
}

static void choose_float_formats(Factor factors[2])
{
    bool is_half[2], is_bfloat[2];
    for (int side = 0; side < 2; side++) {
        is_half[side] = is_exact_in(factors[side].operand.value, FORMAT_F16, MAX_DEPTH);
        is_bfloat[side] = is_exact_in(factors[side].operand.value, FORMAT_BF16, MAX_DEPTH);
    }
    for (int side = 0; side < 2; side++) {
        factors[side].format = is_half[0] && is_half[1]       ? FORMAT_F16
                               : is_bfloat[0] && is_bfloat[1] ? FORMAT_BF16
                                                              : FORMAT_TF32;
        factors[side].is_split = !is_half[side] && !is_bfloat[side];
    }
}

const char *find_factors(const Nest *nest, Factor factors[2])
{
    if (nest->kind != NEST_PRODUCT || nest->sweeps.count != 1)
        return "the kernel has several loops over its operands";
    const Sweep *sweep = nest->sweeps.items;
    if (sweep->limits.count || !is_uniform(sweep->outermost->operands[0]))
        return "its turns differ between elements";
    const Op *term = find_term(sweep->innermost);
    factors[COLUMNS] = factors[ROWS] = (Factor){0};
    LIST_EACH (o, sweep->operands)
        if (term && o->side != NEITHER_SIDE &&
            (o->value == term->operands[0] || o->value == term->operands[1]))
            factors[o->side].operand = *o;
    if (!term || !factors[COLUMNS].operand.value || !factors[ROWS].operand.value)
        return "a turn does other than add one product of two operands to one sum";
    if (term->results[0]->type == IR_I32)
        return choose_integer_formats(factors);
    if (term->results[0]->type == IR_F64)
        factors[COLUMNS].format = factors[ROWS].format = FORMAT_F64;
    else if (sweep->outermost->as.is_fast)
        choose_float_formats(factors);
    else
        return "they would change the order of a float sum, which only `fast for` allows";
    return NULL;
}
