/* Infers an integer's range and trailing zero bits from those of its operands. A range that could
 * wrap says nothing; zero bits survive wrapping. */
#include "ir/simplifier.h"

typedef __int128_t Wide;

static Wide lesser(Wide a, Wide b)
{
    return a < b ? a : b;
}

static Wide greater(Wide a, Wide b)
{
    return a > b ? a : b;
}

Facts unknown_facts(IrType type)
{
    if (type == IR_I32)
        return (Facts){INT32_MIN, INT32_MAX, 0};
    return type == IR_I64 ? (Facts){INT64_MIN, INT64_MAX, 0} : (Facts){0, 1, 0};
}

Facts either_facts(Facts a, Facts b)
{
    return (Facts){(int64_t)lesser(a.low, b.low), (int64_t)greater(a.high, b.high),
                   (int)lesser(a.zero_bits, b.zero_bits)};
}

static Facts between(IrType type, Wide low, Wide high, Wide zero_bits)
{
    Facts facts = unknown_facts(type);
    if (low >= facts.low && high <= facts.high && low <= high)
        facts = (Facts){(int64_t)low, (int64_t)high, 0};
    facts.zero_bits = (int)greater(lesser(zero_bits, 30), 0);
    return facts;
}

static Facts product_facts(IrType type, Facts x, Facts y)
{
    Wide a = (Wide)x.low * y.low, b = (Wide)x.low * y.high;
    Wide c = (Wide)x.high * y.low, d = (Wide)x.high * y.high;
    return between(type, lesser(lesser(a, b), lesser(c, d)), greater(greater(a, b), greater(c, d)),
                   x.zero_bits + y.zero_bits);
}

static Wide all_ones_from(Wide x)
{
    Wide mask = 0;
    while (mask < x)
        mask = 2 * mask + 1;
    return mask;
}

static Facts shift_facts(Candidate op, Facts x, Facts count)
{
    int width = 8 * type_size(op.type);
    if (count.low < 0 || count.high >= width)
        count = (Facts){0, width - 1, 0};
    int least = (int)count.low, most = (int)count.high;
    if (op.code == OP_SHL && most < 62)
        return product_facts(op.type, x, (Facts){(int64_t)1 << least, (int64_t)1 << most, least});
    if (op.code == OP_SHL)
        return unknown_facts(op.type);
    if (op.code == OP_USHR && x.low < 0)
        return between(op.type, 0, (((Wide)1 << width) - 1) >> least, x.zero_bits - most);
    return between(op.type, lesser(x.low >> least, x.low >> most),
                   greater(x.high >> least, x.high >> most), x.zero_bits - most);
}

static Facts truth(bool always, bool never)
{
    return (Facts){always, !never, 0};
}

static Facts binary_facts(Candidate op, Facts x, Facts y)
{
    IrType type = op.type;
    Facts unknown = unknown_facts(type);
    Wide common = lesser(x.zero_bits, y.zero_bits);
    bool natural = x.low >= 0 && y.low >= 0, apart = x.high < y.low || y.high < x.low;
    switch (op.code) {
    case OP_ADD: return between(type, (Wide)x.low + y.low, (Wide)x.high + y.high, common);
    case OP_SUB: return between(type, (Wide)x.low - y.high, (Wide)x.high - y.low, common);
    case OP_MUL: return product_facts(type, x, y);
    case OP_MIN: return between(type, lesser(x.low, y.low), lesser(x.high, y.high), common);
    case OP_MAX: return between(type, greater(x.low, y.low), greater(x.high, y.high), common);
    case OP_UMIN: return y.low >= 0 ? between(type, 0, y.high, common) : unknown;
    case OP_UDIV: return natural ? between(type, 0, x.high / greater(y.low, 1), 0) : unknown;
    case OP_UREM: return y.low >= 0 ? between(type, 0, greater(y.high - 1, 0), 0) : unknown;
    case OP_REM: return y.low > 0 ? between(type, 1 - y.high, y.high - 1, 0) : unknown;
    case OP_AND:
        return between(
            type, x.low >= 0 || y.low >= 0 ? 0 : unknown.low,
            lesser(x.low >= 0 ? x.high : unknown.high, y.low >= 0 ? y.high : unknown.high),
            greater(x.zero_bits, y.zero_bits));
    case OP_OR:
    case OP_XOR:
        return natural ? between(type, 0, all_ones_from(greater(x.high, y.high)), common) : unknown;
    case OP_SHL:
    case OP_SHR:
    case OP_USHR: return shift_facts(op, x, y);
    case OP_EQ: return truth(false, apart);
    case OP_NE: return truth(apart, false);
    case OP_ULT:
    case OP_LT:
        return op.code == OP_LT || natural ? truth(x.high < y.low, x.low >= y.high) : unknown;
    case OP_ULE:
    case OP_LE:
        return op.code == OP_LE || natural ? truth(x.high <= y.low, x.low > y.high) : unknown;
    case OP_IN_RANGE: return truth(x.low >= 0 && x.high < y.low, x.high < 0 || x.low >= y.high);
    case OP_CLAMP_INDEX: return between(type, 0, greater(lesser(x.high, (Wide)y.high - 1), 0), 0);
    case OP_REPEAT_INDEX:
    case OP_RESIZE_INDEX:
    case OP_WRAP_INDEX:
    case OP_MIRROR_INDEX: return between(type, 0, greater((Wide)y.high - 1, 0), 0);
    default: return unknown;
    }
}

static Facts unary_facts(Candidate op, Facts x)
{
    IrType type = op.type;
    switch (op.code) {
    case OP_NEG: return between(type, -(Wide)x.high, -(Wide)x.low, x.zero_bits);
    case OP_ABS: return between(type, 0, greater(-(Wide)x.low, x.high), x.zero_bits);
    case OP_POPCOUNT:
    case OP_CLZ: return between(type, 0, (Wide)8 * type_size(op.operands[0]->type), 0);
    case OP_EXTEND:
    case OP_NARROW: return between(type, x.low, x.high, x.zero_bits);
    case OP_UEXTEND: return between(type, 0, x.low >= 0 ? x.high : UINT32_MAX, x.zero_bits);
    case OP_ASSUME:
        return between(type, greater(x.low, op.as->facts.low), lesser(x.high, op.as->facts.high),
                       greater(x.zero_bits, op.as->facts.zero_bits));
    default: return unknown_facts(type);
    }
}

static Facts query_facts(Candidate op)
{
    switch (op.as->query.fact) {
    case STREAM_EXTENT:
    case STREAM_ITERATOR_ORIGIN: return (Facts){0, INT32_MAX, 0};
    case STREAM_RANK: return (Facts){1, AXES, 0};
    default: return unknown_facts(op.type);
    }
}

Facts loaded_facts(IrType type, MemoryType memory)
{
    switch (memory) {
    case MEMORY_U8: return (Facts){0, UINT8_MAX, 0};
    case MEMORY_I8: return (Facts){INT8_MIN, INT8_MAX, 0};
    case MEMORY_U16: return (Facts){0, UINT16_MAX, 0};
    case MEMORY_I16: return (Facts){INT16_MIN, INT16_MAX, 0};
    default: return unknown_facts(type);
    }
}

Facts infer_facts(Candidate op)
{
    int count = OPCODES[op.code].operand_count;
    switch (op.code) {
    case OP_LOAD:
    case OP_READ: return loaded_facts(op.type, op.as->access.type);
    case OP_QUERY: return query_facts(op);
    case OP_TO_HALF: return (Facts){0, UINT16_MAX, 0};
    case OP_SELECT: return either_facts(op.operands[1]->facts, op.operands[2]->facts);
    default: break;
    }
    if (!(OPCODES[op.code].flags & PURE) || count < 1 || !is_integer(op.operands[0]->type))
        return unknown_facts(op.type);
    return count == 1 ? unary_facts(op, op.operands[0]->facts)
                      : binary_facts(op, op.operands[0]->facts, op.operands[1]->facts);
}
