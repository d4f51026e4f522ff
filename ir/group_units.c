#include "ir/group_units.h"

// clang-format off
static const GroupUnit UNITS[] = {
    {FORMAT_F16,  FORMAT_F16,  true},
    {FORMAT_BF16, FORMAT_BF16, true},
    {FORMAT_S8,   FORMAT_S8,   false},
    {FORMAT_S8,   FORMAT_U8,   false},
    {FORMAT_U8,   FORMAT_S8,   false},
    {FORMAT_U8,   FORMAT_U8,   false},
};
// clang-format on

const GroupUnit *find_group_unit(MatrixFormat rows, MatrixFormat columns)
{
    for (const GroupUnit *u = UNITS; u < UNITS + COUNT_OF(UNITS); u++)
        if (u->rows == rows && u->columns == columns)
            return u;
    return NULL;
}

void ir_signal(Builder *b, SignalUse use, Value *address, Value *value)
{
    Attributes as = {0};
    as.number = (int)use;
    ir_effect(b, OP_SIGNAL, VALUES(address, value), &as);
}

/* In units of 16 bytes: the address, the step to the next box and that to the next 8 lines. */
Value *ir_operand_handle(Builder *b, Value *address)
{
    const int64_t is_swizzled = (int64_t)1 << 62;
    Value *low = ir_with(b, OP_USHR, ir_with(b, OP_AND, address, (1 << 18) - 1), 4);
    low = ir_with(b, OP_OR, low, (int64_t)(UNIT_ROWS * LINE_BYTES >> 4) << 16);
    return ir_with(b, OP_OR, ir_convert(b, OP_UEXTEND, IR_I64, low),
                   (int64_t)(LINE_ALIGNMENT >> 4) << 32 | is_swizzled);
}
