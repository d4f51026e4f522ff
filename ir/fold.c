/* Evaluates ops on constants, exactly as the devices would. */
#include "ir/simplifier.h"

#include <math.h>

static Value *fold_bits(Builder *b, Candidate op, int width)
{
    uint64_t x = constant_bits(op.operands[0]);
    switch (op.code) {
    case OP_NOT: return ir_integer(b, op.type, (int64_t)(op.type == IR_BOOL ? !x : ~x));
    case OP_NEG: return ir_integer(b, op.type, (int64_t)-x);
    case OP_ABS: return ir_integer(b, op.type, (int64_t)(op.operands[0]->facts.low < 0 ? -x : x));
    case OP_POPCOUNT: return ir_i32(b, __builtin_popcountll(x));
    case OP_CLZ: return ir_i32(b, x ? __builtin_clzll(x) - (64 - width) : width);
    case OP_UEXTEND: return ir_i64(b, (int64_t)x);
    case OP_EXTEND:
    case OP_NARROW:
    case OP_ASSUME: return ir_integer(b, op.type, op.operands[0]->facts.low);
    case OP_ITOF: {
        int64_t integer = op.operands[0]->facts.low;
        return ir_float(b, op.type, op.type == IR_F32 ? (float)integer : (double)integer);
    }
    case OP_UTOF: return ir_float(b, op.type, op.type == IR_F32 ? (float)x : (double)x);
    default: return NULL;
    }
}

static int64_t positive_remainder(int64_t x, int64_t period)
{
    return period > 0 ? (x % period + period) % period : 0;
}

static Value *fold_integers(Builder *b, Candidate op)
{
    int width = op.operands[0]->type == IR_I64 ? 64 : 32;
    if (OPCODES[op.code].operand_count == 1)
        return fold_bits(b, op, width);
    int64_t x = op.operands[0]->facts.low, y = op.operands[1]->facts.low;
    uint64_t ux = constant_bits(op.operands[0]), uy = constant_bits(op.operands[1]), result;
    int shift = (int)(uy & (uint64_t)(width - 1));
    switch (op.code) {
    case OP_ADD: result = ux + uy; break;
    case OP_SUB: result = ux - uy; break;
    case OP_MUL: result = ux * uy; break;
    case OP_DIV: result = y == 0 ? 0 : y == -1 ? -ux : (uint64_t)(x / y); break;
    case OP_REM: result = y == 0 || y == -1 ? 0 : (uint64_t)(x % y); break;
    case OP_UDIV: result = uy ? ux / uy : 0; break;
    case OP_UREM: result = uy ? ux % uy : 0; break;
    case OP_MIN: result = x < y ? ux : uy; break;
    case OP_MAX: result = x > y ? ux : uy; break;
    case OP_UMIN: result = ux < uy ? ux : uy; break;
    case OP_UMAX: result = ux > uy ? ux : uy; break;
    case OP_MULHI: result = (uint64_t)(((__int128_t)x * y) >> width); break;
    case OP_UMULHI: result = (uint64_t)(((__uint128_t)ux * uy) >> width); break;
    case OP_AND: result = ux & uy; break;
    case OP_OR: result = ux | uy; break;
    case OP_XOR: result = ux ^ uy; break;
    case OP_SHL: result = ux << shift; break;
    case OP_SHR: result = (uint64_t)(x >> shift); break;
    case OP_USHR: result = ux >> shift; break;
    case OP_EQ: result = x == y; break;
    case OP_NE: result = x != y; break;
    case OP_LT: result = x < y; break;
    case OP_LE: result = x <= y; break;
    case OP_ULT: result = ux < uy; break;
    case OP_ULE: result = ux <= uy; break;
    case OP_IN_RANGE: result = x >= 0 && x < y; break;
    case OP_CLAMP_INDEX: result = x <= 0 || y <= 0 ? 0 : x < y ? ux : uy - 1; break;
    case OP_WRAP_INDEX: result = (uint64_t)positive_remainder(x, y); break;
    case OP_MIRROR_INDEX: {
        int64_t phase = positive_remainder(x, 2 * y - 2);
        result = (uint64_t)(phase < y || y < 1 ? phase : 2 * y - 2 - phase);
        break;
    }
    default: return NULL;
    }
    return ir_integer(b, op.type, (int64_t)result);
}

static int64_t saturate_signed(double x, IrType type)
{
    int64_t largest = type == IR_I32 ? INT32_MAX : INT64_MAX;
    double limit = type == IR_I32 ? 0x1p31 : 0x1p63;
    return isnan(x) ? 0 : x >= limit ? largest : x <= -limit ? -largest - 1 : (int64_t)x;
}

static int64_t saturate_unsigned(double x, IrType type)
{
    double limit = type == IR_I32 ? 0x1p32 : 0x1p64;
    return x >= limit ? -1 : x > 0 ? (int64_t)(uint64_t)x : 0;
}

static double smaller(double x, double y)
{
    return isnan(x) ? y : isnan(y) || x < y || (x == y && signbit(x)) ? x : y;
}

/* Double has over twice float's digits, so rounding its + - * / and sqrt to float is correct. */
static Value *fold_floats(Builder *b, Candidate op)
{
    int count = OPCODES[op.code].operand_count;
    double x = op.operands[0]->number, y = count > 1 ? op.operands[1]->number : 0, result;
    uint64_t sign = (uint64_t)1 << (8 * type_size(op.type) - 1);
    switch (op.code) {
    case OP_ADD: result = x + y; break;
    case OP_SUB: result = x - y; break;
    case OP_MUL: result = x * y; break;
    case OP_DIV: result = x / y; break;
    case OP_MIN: result = smaller(x, y); break;
    case OP_MAX: result = -smaller(-x, -y); break;
    case OP_SQRT: result = sqrt(x); break;
    case OP_FLOOR: result = floor(x); break;
    case OP_CEIL: result = ceil(x); break;
    case OP_TRUNC: result = trunc(x); break;
    case OP_RINT: result = rint(x); break;
    case OP_FTOF: result = x; break;
    case OP_FMA: {
        double z = op.operands[2]->number;
        result = op.type == IR_F32 ? fmaf((float)x, (float)y, (float)z) : fma(x, y, z);
        break;
    }
    case OP_NEG: return ir_from_bits(b, op.type, constant_bits(op.operands[0]) ^ sign);
    case OP_ABS: return ir_from_bits(b, op.type, constant_bits(op.operands[0]) & ~sign);
    case OP_EQ: return ir_bool(b, x == y);
    case OP_NE: return ir_bool(b, x != y);
    case OP_LT: return ir_bool(b, x < y);
    case OP_LE: return ir_bool(b, x <= y);
    case OP_FTOI: return ir_integer(b, op.type, saturate_signed(x, op.type));
    case OP_FTOU: return ir_integer(b, op.type, saturate_unsigned(x, op.type));
    case OP_NEAREST_INDEX:
        return ir_i32(b, saturate_signed(rint(x) - (rint(x) - x == 0.5), IR_I32));
    default: return NULL;
    }
    return ir_float(b, op.type, isnan(result) ? NAN : result);
}

Value *fold_constants(Builder *b, Candidate op)
{
    int count = OPCODES[op.code].operand_count;
    if (count < 1 || op.code == OP_SELECT)
        return NULL;
    for (int i = 0; i < count; i++)
        if (!is_constant(op.operands[i]) || op.operands[i]->type > IR_F64)
            return NULL;
    if (op.code == OP_BITCAST)
        return ir_from_bits(b, op.type, constant_bits(op.operands[0]));
    return is_float(op.operands[0]->type) ? fold_floats(b, op) : fold_integers(b, op);
}
