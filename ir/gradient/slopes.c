/* What lowering adds to a primal: its formals, and derivatives that its ops would not show. */
#include "ir/gradient/gradient.h"

Value *ir_with_slope(Builder *b, Value *value, Value *source, Value *slope)
{
    return b->function->keeps_slopes
               ? ir_op(b, OP_SLOPES, value->type, VALUES(value, source, slope), NULL)
               : value;
}

Value *ir_extreme(Builder *b, Opcode code, Value *first, Value *second)
{
    Value *value = ir_binary(b, code, first, second);
    if (!b->function->keeps_slopes || !is_float(value->type))
        return value;
    Value *wins = code == OP_MIN ? ir_le(b, first, second) : ir_le(b, second, first);
    wins = ir_or(b, wins, ir_binary(b, OP_NE, second, second));
    return ir_with_slope(b, value, ir_select(b, wins, first, second), ir_float(b, value->type, 1));
}

Value *ir_formal(Builder *b, const Formal *formal, int number)
{
    Attributes as = {0};
    as.argument.parameter = number;
    as.argument.type = formal->type == IR_STREAM ? MEMORY_U8 : memory_type_of(formal->type);
    return ir_name(ir_op(b, OP_ARGUMENT, formal->type, NO_VALUES, &as), formal->name);
}

void ir_formal_result(Builder *b, int number, Value *value)
{
    Attributes as = {0};
    as.argument.parameter = number;
    as.argument.type = value->type == IR_STREAM ? MEMORY_U8 : memory_type_of(value->type);
    ir_effect(b, OP_RESULT, VALUES(value), &as);
}
