/* A closed list of identities, each exact for every input. Integer sums are kept as
 * `rest + constant`, so that neighbouring subscripts share `rest`. */
#include "ir/simplifier.h"

#include <math.h>

static bool is_power_of_two(const Value *value)
{
    return is_constant(value) && value->facts.low > 0 &&
           !(value->facts.low & (value->facts.low - 1));
}

static int64_t wrapping_product(int64_t x, int64_t y)
{
    return (int64_t)((uint64_t)x * (uint64_t)y);
}

static Value *simplify_sum(Builder *b, Opcode code, Value *x, Value *y)
{
    int64_t cx, cy;
    Value *rest_x = split_constant(x, &cx), *rest_y = split_constant(y, &cy);
    int64_t constant =
        (int64_t)(code == OP_ADD ? (uint64_t)cx + (uint64_t)cy : (uint64_t)cx - (uint64_t)cy);
    if (!rest_x)
        return cy ? ir_sub(b, ir_integer(b, x->type, constant), rest_y) : NULL;
    if (!rest_y)
        return !cy ? x : cx || code == OP_SUB ? ir_with(b, OP_ADD, rest_x, constant) : NULL;
    if (code == OP_SUB && rest_x == rest_y)
        return ir_integer(b, x->type, constant);
    return cx || cy ? ir_with(b, OP_ADD, ir_binary(b, code, rest_x, rest_y), constant) : NULL;
}

static Value *simplify_product(Builder *b, Value *x, Value *y)
{
    if (!is_constant(y))
        return NULL;
    int64_t factor = y->facts.low, constant;
    Value *rest = split_constant(x, &constant);
    const Op *inner = defined_by(x, OP_MUL);
    if (factor == 1)
        return x;
    if (constant)
        return ir_with(b, OP_ADD, ir_mul(b, rest, y), wrapping_product(constant, factor));
    if (inner && is_constant(inner->operands[1]))
        return ir_with(b, OP_MUL, inner->operands[0],
                       wrapping_product(inner->operands[1]->facts.low, factor));
    return NULL;
}

static Value *simplify_logic(Builder *b, Opcode code, Value *x, Value *y)
{
    int64_t ones = x->type == IR_BOOL ? 1 : -1;
    if (x == y)
        return code == OP_XOR ? ir_zero(b, x->type) : x;
    if (!is_constant(y))
        return NULL;
    int64_t mask = y->facts.low;
    if (mask == 0)
        return code == OP_AND ? y : x;
    if (mask == ones)
        return code == OP_AND ? x : code == OP_OR ? y : ir_not(b, x);
    bool keeps_all = mask > 0 && !((uint64_t)mask & ((uint64_t)mask + 1)) && x->facts.low >= 0 &&
                     x->facts.high <= mask;
    if (code == OP_AND && mask > 0 && mask >> x->facts.zero_bits == 0)
        return ir_zero(b, x->type);
    return code == OP_AND && keeps_all ? x : NULL;
}

/* Whether `index` is by construction in 0 .. extent - 1. */
static bool is_within(const Value *index, const Value *extent)
{
    const Op *op = index->op, *owner = index->region && !op ? index->region->owner : NULL;
    if (index->facts.low < 0)
        return false;
    if (index->facts.high < extent->facts.low)
        return true;
    if (op)
        return (op->code == OP_CLAMP_INDEX || op->code == OP_WRAP_INDEX ||
                op->code == OP_MIRROR_INDEX) &&
               op->operands[1] == extent && extent->facts.low > 0;
    if (owner && owner->code == OP_FOR)
        return index->index == 0 && owner->operands[0] == extent;
    return owner && is_stream_operation(owner) && index->region == owner->regions[0] &&
           owner->operands[index->index] == extent;
}

static Value *simplify_comparison(Builder *b, Opcode code, Value *x, Value *y)
{
    const Op *choice = defined_by(x, OP_SELECT);
    if (x == y)
        return ir_bool(b, code == OP_EQ || code == OP_LE || code == OP_ULE);
    if (choice && is_constant(y) && is_constant(choice->operands[1]) &&
        is_constant(choice->operands[2]))
        return ir_select(b, choice->operands[0], ir_binary(b, code, choice->operands[1], y),
                         ir_binary(b, code, choice->operands[2], y));
    return NULL;
}

static Value *simplify_integers(Builder *b, Opcode code, Value *x, Value *y)
{
    bool natural = x->facts.low >= 0 && y->facts.low >= 0;
    switch (code) {
    case OP_ADD:
    case OP_SUB: return simplify_sum(b, code, x, y);
    case OP_MUL: return simplify_product(b, x, y);
    case OP_DIV:
        return is_integer_constant(y, 1) ? x : natural ? ir_binary(b, OP_UDIV, x, y) : NULL;
    case OP_REM: return natural ? ir_binary(b, OP_UREM, x, y) : NULL;
    case OP_UDIV:
        return is_power_of_two(y)
                   ? ir_binary(b, OP_USHR, x, ir_i32(b, __builtin_ctzll(constant_bits(y))))
                   : NULL;
    case OP_UREM: return is_power_of_two(y) ? ir_with(b, OP_AND, x, y->facts.low - 1) : NULL;
    case OP_MIN:
        return x == y || x->facts.high <= y->facts.low ? x
               : y->facts.high <= x->facts.low         ? y
                                                       : NULL;
    case OP_MAX:
        return x == y || x->facts.low >= y->facts.high ? x
               : y->facts.low >= x->facts.high         ? y
                                                       : NULL;
    case OP_UMIN: return natural ? ir_min(b, x, y) : NULL;
    case OP_UMAX: return natural ? ir_max(b, x, y) : NULL;
    case OP_AND:
    case OP_OR:
    case OP_XOR: return simplify_logic(b, code, x, y);
    case OP_SHL:
    case OP_SHR:
    case OP_USHR: return is_integer_constant(y, 0) ? x : NULL;
    case OP_CLAMP_INDEX:
    case OP_WRAP_INDEX:
    case OP_MIRROR_INDEX: return is_within(x, y) ? x : NULL;
    case OP_IN_RANGE: return is_within(x, y) ? ir_bool(b, true) : NULL;
    default: return OPCODES[code].flags & COMPARES ? simplify_comparison(b, code, x, y) : NULL;
    }
}

static bool is_number(const Value *value, double number)
{
    return is_constant(value) && value->number == number &&
           !signbit(value->number) == !signbit(number);
}

static bool has_exact_reciprocal(const Value *value)
{
    int exponent;
    return is_constant(value) && fabs(frexp(value->number, &exponent)) == 0.5 && exponent > -120 &&
           exponent < 120;
}

static Value *simplify_floats(Builder *b, Opcode code, Value *x, Value *y)
{
    /* A converted integer is never -0, the one value that adding 0 changes. */
    bool is_converted = defined_by(x, OP_ITOF) || defined_by(x, OP_UTOF);
    switch (code) {
    case OP_ADD: return is_number(y, -0.0) || (is_converted && is_number(y, 0)) ? x : NULL;
    case OP_SUB: return is_number(y, 0) ? x : NULL;
    case OP_MUL: return is_number(y, 1) ? x : NULL;
    case OP_MIN:
    case OP_MAX: return is_constant(y) && isnan(y->number) ? x : NULL;
    case OP_DIV:
        return has_exact_reciprocal(y) ? ir_mul(b, x, ir_float(b, y->type, 1 / y->number)) : NULL;
    default: return NULL;
    }
}

static Value *simplify_fma(Builder *b, Value *x, Value *y, Value *z)
{
    if (is_constant(x) && !is_constant(y))
        return ir_ternary(b, OP_FMA, y, x, z);
    if (is_number(y, 1))
        return ir_add(b, x, z);
    if (is_number(y, -1))
        return ir_sub(b, z, x);
    return is_number(z, -0.0) ? ir_mul(b, x, y) : NULL;
}

static Value *simplify_select(Builder *b, Value *condition, Value *x, Value *y)
{
    const Op *inverse = defined_by(condition, OP_NOT);
    if (is_constant(condition) || x == y)
        return is_integer_constant(condition, 0) ? y : x;
    if (inverse)
        return ir_select(b, inverse->operands[0], y, x);
    if (x->type == IR_BOOL && is_constant(x))
        return x->facts.low ? ir_or(b, condition, y) : ir_and(b, ir_not(b, condition), y);
    if (x->type == IR_BOOL && is_constant(y))
        return y->facts.low ? ir_or(b, ir_not(b, condition), x) : ir_and(b, condition, x);
    return NULL;
}

static Value *simplify_unary(Builder *b, Candidate op)
{
    Value *x = op.operands[0];
    Value *inner = x->op && x->op->operand_count == 1 ? x->op->operands[0] : NULL;
    bool is_repeated = inner && x->op->code == op.code;
    switch (op.code) {
    case OP_NOT:
    case OP_NEG: return is_repeated ? inner : NULL;
    case OP_ABS: return is_repeated || (is_integer(op.type) && x->facts.low >= 0) ? x : NULL;
    case OP_BITCAST:
        return x->type == op.type ? x : is_repeated && inner->type == op.type ? inner : NULL;
    case OP_FTOF: return x->type == op.type ? x : is_repeated && op.type == IR_F32 ? inner : NULL;
    case OP_EXTEND: return x->type == op.type ? x : NULL;
    case OP_UEXTEND: return x->facts.low >= 0 ? ir_extend(b, x) : NULL;
    case OP_NARROW:
        return x->type == op.type                                      ? x
               : defined_by(x, OP_EXTEND) || defined_by(x, OP_UEXTEND) ? inner
                                                                       : NULL;
    case OP_UTOF: return x->facts.low >= 0 ? ir_convert(b, OP_ITOF, op.type, x) : NULL;
    case OP_FLOOR:
    case OP_CEIL:
    case OP_TRUNC:
    case OP_RINT: return defined_by(x, OP_ITOF) ? x : NULL;
    case OP_ASSUME:
        return x->facts.low >= op.as->facts.low && x->facts.high <= op.as->facts.high &&
                       x->facts.zero_bits >= op.as->facts.zero_bits
                   ? x
                   : NULL;
    default: return NULL;
    }
}

enum { EXACT_FLOAT_LIMIT = 1 << 24, EXACT_SEARCH_DEPTH = 6 };

/* The i32 that a float computed from integers equals, where every step is exact; else NULL. */
static Value *exact_integer(Builder *b, Value *x, int depth)
{
    Value *integer = NULL, *parts[3] = {0};
    const Op *op = x->op;
    if (is_constant(x))
        return fabs(x->number) <= EXACT_FLOAT_LIMIT && x->number == rint(x->number)
                   ? ir_i32(b, (int64_t)x->number)
                   : NULL;
    if (!op || depth == 0)
        return NULL;
    if (op->code == OP_ITOF && op->operands[0]->type == IR_I32) {
        integer = op->operands[0];
    } else if (op->code == OP_ADD || op->code == OP_SUB || op->code == OP_MUL ||
               op->code == OP_FMA) {
        for (int i = 0; i < op->operand_count; i++) {
            parts[i] = exact_integer(b, op->operands[i], depth - 1);
            if (!parts[i])
                return NULL;
        }
        integer = ir_binary(b, op->code == OP_FMA ? OP_MUL : op->code, parts[0], parts[1]);
        if (op->code == OP_FMA)
            integer = ir_add(b, integer, parts[2]);
    }
    return integer && integer->facts.low >= -EXACT_FLOAT_LIMIT &&
                   integer->facts.high <= EXACT_FLOAT_LIMIT
               ? integer
               : NULL;
}

static Value *simplify_query(Builder *b, Value *stream, StreamFact fact, int axis)
{
    const Op *op = stream->op;
    if (!op)
        return NULL;
    bool is_made = op->code == OP_TEMPORARY || op->code == OP_ITERATOR;
    if (fact == STREAM_IS_ITERATOR && (is_made || op->code == OP_SNAPSHOT))
        return ir_bool(b, op->code == OP_ITERATOR);
    if (op->code == OP_DOMAIN && fact == STREAM_IS_ITERATOR)
        return ir_query(b, op->operands[0], fact, axis);
    if (op->code == OP_DOMAIN && fact == STREAM_EXTENT)
        return ir_assume(b, ir_sub(b, op->operands[1 + AXES + axis], op->operands[1 + axis]), 0,
                         INT32_MAX);
    if (fact != STREAM_EXTENT && fact != STREAM_RANK)
        return NULL;
    if (op->code == OP_SNAPSHOT)
        return ir_query(b, op->operands[0], fact, axis);
    if (op->code == OP_TRANSPOSE)
        return fact == STREAM_RANK
                   ? op->operands[1]
                   : ir_extent(b, op->operands[0], (int)op->operands[2 + axis]->facts.low);
    if (is_made || op->code == OP_RESHAPE) {
        Value *const *shape = op->operands + !is_made;
        return fact == STREAM_RANK ? shape[0] : ir_assume(b, shape[1 + axis], 0, INT32_MAX);
    }
    return NULL;
}

static Value *simplify_input_index(Builder *b, Value *position, Value *input, Value *output)
{
    if (input == output)
        return position;
    return is_integer_constant(input, 1) || is_integer_constant(position, 0) ? ir_i32(b, 0) : NULL;
}

Value *apply_identities(Builder *b, Candidate op)
{
    Value **operands = op.operands;
    switch (op.code) {
    case OP_SELECT: return simplify_select(b, operands[0], operands[1], operands[2]);
    case OP_FMA: return simplify_fma(b, operands[0], operands[1], operands[2]);
    case OP_SLOPES:
        return b->function->keeps_slopes && !is_constant(operands[0]) ? NULL : operands[0];
    case OP_QUERY: return simplify_query(b, operands[0], op.as->query.fact, op.as->query.axis);
    case OP_REPEAT_INDEX:
    case OP_RESIZE_INDEX: return simplify_input_index(b, operands[0], operands[1], operands[2]);
    case OP_ADVANCE:
        return is_integer_constant(operands[1], 0) || is_integer_constant(operands[2], 0)
                   ? operands[0]
                   : NULL;
    case OP_LOAD:
        return is_integer_constant(operands[ACCESS_GUARD], 0) ? ir_zero(b, op.type) : NULL;
    case OP_NEAREST_INDEX:
    case OP_FTOI:
        return op.type == IR_I32 ? exact_integer(b, operands[0], EXACT_SEARCH_DEPTH) : NULL;
    case OP_OVERLAPS:
        return operands[0] != operands[1] && defined_by(operands[0], OP_TEMPORARY) &&
                       defined_by(operands[1], OP_TEMPORARY)
                   ? ir_bool(b, false)
                   : NULL;
    default: break;
    }
    int count = OPCODES[op.code].operand_count;
    if (count == 1)
        return simplify_unary(b, op);
    if (count != 2 || operands[0]->type > IR_F64)
        return NULL;
    return is_float(operands[0]->type) ? simplify_floats(b, op.code, operands[0], operands[1])
                                       : simplify_integers(b, op.code, operands[0], operands[1]);
}
