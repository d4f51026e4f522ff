/* Integer division by a constant, as a multiplication. NVIDIA's assembler would divide. */
#include "backends/ptx/writer.h"

#include <inttypes.h>

typedef unsigned __int128 Wide;

static const char *high_product(Writer *w, IrType type, const char *x, Wide factor)
{
    const char *high = temporary(w, type);
    instruction(w, "mul.hi.%s %s, %s, 0x%" PRIX64, unsigned_suffix(type), high, x,
                (uint64_t)factor);
    return high;
}

/* Of an unsigned `x` that is at most `largest`, in a new register. */
static const char *quotient(Writer *w, IrType type, const char *x, uint64_t largest,
                            uint64_t divisor)
{
    const char *suffix = unsigned_suffix(type);
    int width = 8 * type_size(type), bits = 64 - __builtin_clzll(divisor - 1);
    for (int shift = 0; shift < bits; shift++) {
        Wide power = (Wide)1 << (width + shift), factor = (power + divisor - 1) / divisor;
        if ((factor * divisor - power) * largest >= power)
            continue;
        const char *result = high_product(w, type, x, factor);
        if (shift)
            instruction(w, "shr.%s %s, %s, %d", suffix, result, result, shift);
        return result;
    }
    /* The factor needs one bit more than a register has, so its top bit adds x. */
    Wide factor = ((((Wide)1 << bits) - divisor) << width) / divisor + 1;
    const char *high = high_product(w, type, x, factor), *result = temporary(w, type);
    instruction(w, "sub.%s %s, %s, %s", suffix, result, x, high);
    instruction(w, "shr.%s %s, %s, 1", suffix, result, result);
    instruction(w, "add.%s %s, %s, %s", suffix, result, result, high);
    instruction(w, "shr.%s %s, %s, %d", suffix, result, result, bits - 1);
    return result;
}

bool write_division_by_constant(Writer *w, const Op *op)
{
    const Value *x = op->operands[0], *y = op->operands[1];
    IrType type = x->type;
    bool is_signed = op->code == OP_DIV || op->code == OP_REM;
    uint64_t all = type == IR_I32 ? UINT32_MAX : UINT64_MAX, divisor = (uint64_t)y->facts.low & all;
    bool is_negative = is_signed && y->facts.low < 0;
    divisor = is_negative ? -divisor & all : divisor;
    if (!is_constant(y) || divisor < 2)
        return false;
    const char *suffix = signed_suffix(type), *to = operand(w, op->results[0]);
    const char *dividend = in_register(w, x), *magnitude = dividend;
    uint64_t largest = x->facts.low >= 0 ? (uint64_t)x->facts.high : is_signed ? all / 2 + 1 : all;
    bool has_sign = is_signed && x->facts.low < 0;
    if (has_sign) {
        magnitude = temporary(w, type);
        instruction(w, "abs.%s %s, %s", suffix, magnitude, dividend);
    }
    const char *result = quotient(w, type, magnitude, largest, divisor);
    if (has_sign) {
        const char *is_below = temporary(w, IR_BOOL);
        instruction(w, "setp.lt.%s %s, %s, 0", suffix, is_below, dividend);
        instruction(w, "@%s neg.%s %s, %s", is_below, suffix, result, result);
    }
    if (op->code == OP_REM || op->code == OP_UREM)
        instruction(w, "mad.lo.%s %s, %s, 0x%" PRIX64 ", %s", suffix, to, result, -divisor & all,
                    dividend);
    else
        instruction(w, "%s.%s %s, %s", is_negative ? "neg" : "mov", suffix, to, result);
    return true;
}
