#include "ir/atomics.h"

bool are_like_updates(const Op *first, const Op *second)
{
    return first->operands[ACCESS_STREAM] == second->operands[ACCESS_STREAM] &&
           first->as.access.type == second->as.access.type &&
           first->as.access.update == second->as.access.update;
}

bool are_always_apart(const Op *first, const Op *second)
{
    for (int i = ACCESS_X; i <= ACCESS_W; i++)
        if (is_constant(first->operands[i]) && is_constant(second->operands[i]) &&
            first->operands[i] != second->operands[i])
            return true;
    return first->operands[ACCESS_OFFSET] == second->operands[ACCESS_OFFSET] &&
           first->as.access.offset != second->as.access.offset;
}

static bool orders_floats(Access access)
{
    return access.type == MEMORY_F32 && access.update != OP_ADD;
}

/* As floats, the extreme integers are NaNs, which min and max ignore. Adding -0 changes no float.
 */
Value *empty_entry(Builder *b, Access access)
{
    switch (access.update) {
    case OP_MIN: return ir_i32(b, INT32_MAX);
    case OP_MAX: return ir_i32(b, INT32_MIN);
    case OP_UMIN:
    case OP_AND: return ir_i32(b, -1);
    default: return access.type == MEMORY_F32 ? ir_float(b, IR_F32, -0.0) : ir_i32(b, 0);
    }
}

/* Reverses the order of the negative numbers. It is its own inverse. */
static Value *flip_negative(Builder *b, Value *bits)
{
    return ir_binary(b, OP_XOR, bits, ir_with(b, OP_USHR, ir_with(b, OP_SHR, bits, 31), 1));
}

Value *entry_of_value(Builder *b, Access access, Value *value)
{
    if (!orders_floats(access))
        return value;
    Value *entry = flip_negative(b, ir_convert(b, OP_BITCAST, IR_I32, value));
    return ir_select(b, ir_eq(b, value, value), entry, empty_entry(b, access));
}

Value *value_of_entry(Builder *b, Access access, Value *entry)
{
    return orders_floats(access) ? ir_convert(b, OP_BITCAST, IR_F32, flip_negative(b, entry))
                                 : entry;
}
