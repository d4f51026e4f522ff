/* Scalars: their forms in registers and in memory, conversions and operators. An integer narrower
 * than 32 bits is an i32 that is always within its type's range. */
#include "ir/gradient/gradient.h"
#include "ir/lower/lowering.h"

IrType value_type(Scalar scalar)
{
    if (scalar == SCALAR_BOOL)
        return IR_BOOL;
    if (is_real_scalar(scalar))
        return scalar == SCALAR_DOUBLE ? IR_F64 : IR_F32;
    return scalar_bytes(scalar) == 8 ? IR_I64 : IR_I32;
}

MemoryType stored_type(Scalar scalar)
{
    if (scalar == SCALAR_CHAR || scalar == SCALAR_SHORT)
        return scalar == SCALAR_CHAR ? MEMORY_I8 : MEMORY_I16;
    if (scalar_bytes(scalar) < 4)
        return scalar_bytes(scalar) == 1 ? MEMORY_U8 : MEMORY_U16;
    return memory_type_of(value_type(scalar));
}

/* A bfloat16 is the upper half of a float. Adding just under half of its last place, and that
 * place's bit, rounds a tie to even; the carry takes care of the exponent and of overflow. */
static Value *to_bfloat16(Builder *b, Value *x)
{
    Value *bits = ir_convert(b, OP_BITCAST, IR_I32, x);
    Value *is_odd = ir_with(b, OP_AND, ir_with(b, OP_USHR, bits, 16), 1);
    Value *rounded = ir_with(b, OP_USHR, ir_add(b, ir_with(b, OP_ADD, bits, 0x7fff), is_odd), 16);
    return ir_select(b, ir_binary(b, OP_NE, x, x), ir_i32(b, 0x7fc0), rounded);
}

static Value *decoded(Builder *b, Value *stored, Scalar scalar)
{
    switch (scalar) {
    case SCALAR_BOOL: return ir_with(b, OP_NE, stored, 0);
    case SCALAR_HALF: return ir_convert(b, OP_FROM_HALF, IR_F32, stored);
    case SCALAR_BFLOAT16: return ir_convert(b, OP_BITCAST, IR_F32, ir_with(b, OP_SHL, stored, 16));
    case SCALAR_FIXED: return ir_from_fixed(b, stored, UINT8_MAX);
    case SCALAR_SHORTFIXED: return ir_from_fixed(b, stored, UINT16_MAX);
    default: return stored;
    }
}

static Value *encoded(Builder *b, Value *value, Scalar scalar)
{
    switch (scalar) {
    case SCALAR_BOOL: return convert_scalar(b, value, SCALAR_BOOL, SCALAR_INT);
    case SCALAR_HALF: return ir_convert(b, OP_TO_HALF, IR_I32, value);
    case SCALAR_BFLOAT16: return to_bfloat16(b, value);
    case SCALAR_FIXED: return ir_to_fixed(b, value, UINT8_MAX);
    case SCALAR_SHORTFIXED: return ir_to_fixed(b, value, UINT16_MAX);
    default: return value;
    }
}

/* Rounding to a storage type passes a gradient through. */
static Value *with_unit_slope(Builder *b, Value *converted, Value *source, Scalar scalar)
{
    return loaded_scalar(scalar) == scalar || !b->function->keeps_slopes
               ? converted
               : ir_with_slope(b, converted, source, ir_float(b, IR_F32, 1));
}

Value *from_stored(Builder *b, Value *stored, Scalar scalar)
{
    return with_unit_slope(b, decoded(b, stored, scalar), stored, scalar);
}

Value *to_stored(Builder *b, Value *value, Scalar scalar)
{
    return with_unit_slope(b, encoded(b, value, scalar), value, scalar);
}

static Value *real_to_integer(Builder *b, Value *x, Scalar to)
{
    if (to >= SCALAR_INT)
        return ir_convert(b, is_unsigned_scalar(to) ? OP_FTOU : OP_FTOI, value_type(to), x);
    int count = 1 << (8 * scalar_bytes(to)), lowest = is_unsigned_scalar(to) ? 0 : -count / 2;
    x = ir_with(b, OP_MAX, ir_convert(b, OP_FTOI, IR_I32, x), lowest);
    return ir_with(b, OP_MIN, x, lowest + count - 1);
}

static Value *resize_integer(Builder *b, Value *x, Scalar from, Scalar to)
{
    if (x->type == IR_I64 && value_type(to) == IR_I32)
        x = ir_narrow(b, x);
    else if (x->type == IR_I32 && value_type(to) == IR_I64)
        x = ir_convert(b, from == SCALAR_UINT ? OP_UEXTEND : OP_EXTEND, IR_I64, x);
    if (to >= SCALAR_INT)
        return x;
    int bits = 8 * scalar_bytes(to);
    if (is_unsigned_scalar(to))
        return ir_with(b, OP_AND, x, (1 << bits) - 1);
    return ir_with(b, OP_SHR, ir_with(b, OP_SHL, x, 32 - bits), 32 - bits);
}

Value *convert_scalar(Builder *b, Value *x, Scalar from, Scalar to)
{
    from = loaded_scalar(from);
    to = loaded_scalar(to);
    IrType type = value_type(to);
    if (from == to)
        return x;
    if (to == SCALAR_BOOL)
        return ir_binary(b, OP_NE, x, ir_zero(b, x->type));
    if (from == SCALAR_BOOL) {
        Value *one = is_float(type) ? ir_float(b, type, 1) : ir_integer(b, type, 1);
        return ir_select(b, x, one, ir_zero(b, type));
    }
    if (is_real_scalar(from))
        return is_float(type) ? ir_convert(b, OP_FTOF, type, x) : real_to_integer(b, x, to);
    if (is_float(type))
        return ir_convert(b, from == SCALAR_UINT || from == SCALAR_ULONG ? OP_UTOF : OP_ITOF, type,
                          x);
    return resize_integer(b, x, from, to);
}

/* A shorter value repeats its last component. */
Scalars convert_value(Lowering *l, Scalars value, const DataType *from, const DataType *to)
{
    if ((to->kind != DATA_NUMBER && !to->is_matrix) || from == to)
        return value;
    Scalars result = new_scalars(l, to->scalar_count);
    for (int i = 0; i < to->scalar_count; i++)
        result[i] = i < from->scalar_count
                        ? convert_scalar(l->b, value[i], from->scalar, to->scalar)
                        : result[i - 1];
    return result;
}

Value *apply_operator(Lowering *l, Operator op, Scalar scalar, Value *x, Value *y)
{
    static const Opcode CODES[][2] = {
        [OPERATOR_ADD] = {OP_ADD, OP_ADD},          [OPERATOR_SUBTRACT] = {OP_SUB, OP_SUB},
        [OPERATOR_MULTIPLY] = {OP_MUL, OP_MUL},     [OPERATOR_DIVIDE] = {OP_DIV, OP_UDIV},
        [OPERATOR_REMAINDER] = {OP_REM, OP_UREM},   [OPERATOR_SHIFT_LEFT] = {OP_SHL, OP_SHL},
        [OPERATOR_SHIFT_RIGHT] = {OP_SHR, OP_USHR}, [OPERATOR_BIT_AND] = {OP_AND, OP_AND},
        [OPERATOR_BIT_OR] = {OP_OR, OP_OR},         [OPERATOR_BIT_XOR] = {OP_XOR, OP_XOR},
        [OPERATOR_EQUAL] = {OP_EQ, OP_EQ},          [OPERATOR_NOT_EQUAL] = {OP_NE, OP_NE},
        [OPERATOR_LESS] = {OP_LT, OP_ULT},          [OPERATOR_LESS_EQUAL] = {OP_LE, OP_ULE},
        [OPERATOR_GREATER] = {OP_LT, OP_ULT},       [OPERATOR_GREATER_EQUAL] = {OP_LE, OP_ULE},
        [OPERATOR_AND] = {OP_AND, OP_AND},          [OPERATOR_OR] = {OP_OR, OP_OR},
    };
    if (op == OPERATOR_REMAINDER && is_real_scalar(scalar))
        return call_math(l, "fmod", (Value *[]){x, y});
    if (op == OPERATOR_DIVIDE && x->type == IR_F32 && l->options->fast_math && l->on_device &&
        !l->in_math && !is_constant(y))
        return ir_binary(l->b, OP_FAST_DIVIDE, x, y);
    bool is_swapped = op == OPERATOR_GREATER || op == OPERATOR_GREATER_EQUAL;
    return ir_binary(l->b, CODES[op][is_unsigned_scalar(scalar)], is_swapped ? y : x,
                     is_swapped ? x : y);
}

static Leaf *list_leaves(Leaf *leaf, const DataType *type, int offset)
{
    for (int i = 0; i < type->count; i++)
        if (type->kind == DATA_ARRAY)
            leaf = list_leaves(leaf, type->element, offset + i * type->element->size);
        else
            *leaf++ = (Leaf){type->scalar, offset + i * type->alignment};
    LIST_EACH (field, type->fields)
        leaf = list_leaves(leaf, field->type, offset + field->offset);
    return leaf;
}

Leaf *leaves_of(Lowering *l, const DataType *type)
{
    Leaf *leaves = NEW_ARRAY(l->scratch, Leaf, type->scalar_count);
    list_leaves(leaves, type, 0);
    return leaves;
}

Scalars zero_value(Lowering *l, const DataType *type)
{
    if (!type)
        return NULL;
    const Leaf *leaves = leaves_of(l, type);
    Scalars value = new_scalars(l, type->scalar_count);
    for (int i = 0; i < type->scalar_count; i++)
        value[i] = ir_zero(l->b, value_type(leaves[i].scalar));
    return value;
}
