#include "ir/transform/integers.h"
#include "ir/analysis/variance.h"

#include <math.h>

enum { MAX_DEPTH = 8 };

typedef struct {
    Tests *tests;
    Value *condition;
} Conversion;

int64_t exact_limit(IrType type)
{
    return type == IR_F32 ? 1 << 24 : type == IR_F64 ? 1 << 30 : INT32_MAX;
}

static Value *if_within(Conversion *c, Value *value, Range range, int64_t low, int64_t high)
{
    Builder *b = c->tests->b;
    Value *fits = lies_within(b, range, low, high);
    if (is_integer_constant(fits, 0) || (!range.is_known && !is_constant(fits)))
        return NULL;
    also(b, &c->condition, fits);
    return value;
}

static Value *if_natural(Conversion *c, Value *value)
{
    return !value || value->facts.low >= 0
               ? value
               : if_within(c, value, range_of(&c->tests->bounder, value), 0, INT32_MAX);
}

static Range product_range(Builder *b, Range x, Range y)
{
    Range range = {.is_known = x.is_known && y.is_known};
    for (int i = 0; i < 4; i++) {
        Value *corner = ir_mul(b, i & 1 ? x.high : x.low, i & 2 ? y.high : y.low);
        range.low = i ? ir_min(b, range.low, corner) : corner;
        range.high = i ? ir_max(b, range.high, corner) : corner;
    }
    return range;
}

/* ADD, SUB or MUL in i32, if that is what `type` would have given. */
static Value *exactly(Conversion *c, IrType type, Opcode code, Value *x, Value *y)
{
    Builder *b = c->tests->b;
    if (!x || !y)
        return NULL;
    Range first = range_of(&c->tests->bounder, x), second = range_of(&c->tests->bounder, y);
    Range range = {.is_known = first.is_known && second.is_known};
    if (code == OP_MUL) {
        range = product_range(b, first, second);
    } else {
        range.low = ir_binary(b, code, first.low, code == OP_ADD ? second.low : second.high);
        range.high = ir_binary(b, code, first.high, code == OP_ADD ? second.high : second.low);
    }
    return if_within(c, ir_binary(b, code, x, y), range, -exact_limit(type), exact_limit(type));
}

static Value *convert(Conversion *c, Value *number, int depth);

static Value *convert_result(Conversion *c, const Op *op, int depth)
{
    Builder *b = c->tests->b;
    IrType type = op->results[0]->type;
    Value *x[3] = {0};
    switch (op->code) {
    case OP_EXTEND: return op->operands[0];
    case OP_UEXTEND: return if_natural(c, op->operands[0]);
    case OP_ITOF:
    case OP_UTOF:
    case OP_FTOF:
        x[0] = convert(c, op->operands[0], depth);
        return x[0] ? if_within(c, x[0], range_of(&c->tests->bounder, x[0]),
                                op->code == OP_UTOF ? 0 : -exact_limit(type), exact_limit(type))
                    : NULL;
    case OP_FLOOR:
    case OP_CEIL:
    case OP_TRUNC:
    case OP_RINT:
    case OP_FTOI:
    case OP_ASSUME: return convert(c, op->operands[0], depth);
    case OP_FTOU: return if_natural(c, convert(c, op->operands[0], depth));
    case OP_NEG: return exactly(c, type, OP_SUB, ir_i32(b, 0), convert(c, op->operands[0], depth));
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_FMA:
    case OP_MIN:
    case OP_MAX:
    case OP_UMIN:
    case OP_UMAX:
    case OP_SELECT: break;
    case OP_DIV:
    case OP_UDIV:
    case OP_REM:
    case OP_UREM:
        if (type == IR_I64)
            break;
        return NULL;
    default: return NULL;
    }
    for (int i = op->code == OP_SELECT; i < op->operand_count; i++)
        if (!(x[i] = convert(c, op->operands[i], depth)))
            return NULL;
    switch (op->code) {
    case OP_SELECT: return ir_select(b, op->operands[0], x[1], x[2]);
    case OP_FMA: return exactly(c, type, OP_ADD, exactly(c, type, OP_MUL, x[0], x[1]), x[2]);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL: return exactly(c, type, op->code, x[0], x[1]);
    case OP_MIN:
    case OP_MAX:
    case OP_UMIN:
    case OP_UMAX: return ir_binary(b, op->code, x[0], x[1]); /* extending keeps both orders */
    default:
        return if_natural(c, x[0]) && if_natural(c, x[1]) ? ir_binary(b, op->code, x[0], x[1])
                                                          : NULL;
    }
}

static Value *convert(Conversion *c, Value *number, int depth)
{
    Builder *b = c->tests->b;
    if (number->type == IR_I32)
        return number;
    if (is_constant(number) && is_float(number->type))
        return fabs(number->number) <= (double)exact_limit(number->type) &&
                       number->number == rint(number->number)
                   ? ir_i32(b, (int64_t)number->number)
                   : NULL;
    Value *before = c->condition;
    Value *integer = number->op && depth > 0 ? convert_result(c, number->op, depth - 1) : NULL;
    if (integer)
        return integer;
    c->condition = before;
    bool is_small = number->facts.low >= INT32_MIN && number->facts.high <= INT32_MAX;
    return number->type == IR_I64 && is_uniform(number) && (is_small || guess(c->tests))
               ? if_within(c, ir_narrow(b, number), (Range){number, number, true}, INT32_MIN,
                           INT32_MAX)
               : NULL;
}

Value *as_int(Tests *tests, Value *number, Value **condition)
{
    Conversion c = {tests, *condition};
    Value *integer = convert(&c, number, MAX_DEPTH);
    if (integer)
        *condition = c.condition;
    return integer;
}

Value *as_int_bound(Tests *tests, Value *bound, bool rounds_up, Value **condition)
{
    Builder *b = tests->b;
    Value *whole = as_int(tests, bound, condition);
    if (whole || !is_float(bound->type) || !is_uniform(bound))
        return whole;
    also(b, condition, ir_eq(b, bound, bound));
    return ir_convert(b, OP_FTOI, IR_I32, ir_unary(b, rounds_up ? OP_CEIL : OP_FLOOR, bound));
}

static Value *convert_comparison(Tests *tests, Opcode code, Value *const x[2])
{
    Value *condition = ir_bool(tests->b, true), *sides[2];
    for (int i = 0; i < 2; i++) {
        sides[i] = code == OP_LT || code == OP_LE
                       ? as_int_bound(tests, x[i], (code == OP_LT) == i, &condition)
                       : as_int(tests, x[i], &condition);
        if (!sides[i])
            return NULL;
    }
    return assume(tests, condition) ? ir_binary(tests->b, code, sides[0], sides[1]) : NULL;
}

/* An order or an extreme of two values that move together, as a window's two ends do. */
static Value *compare_by_difference(Tests *tests, Opcode code, Value *const x[2])
{
    Builder *b = tests->b;
    if (is_uniform(x[0]) || is_uniform(x[1]))
        return NULL;
    Affine first = affine_of(x[0]), second = affine_of(x[1]), apart = second;
    if (!add_affine(&apart, &first, -1) || has_variables(&apart))
        return NULL;
    Value *condition = never_wraps(&tests->bounder, &first);
    also(b, &condition, never_wraps(&tests->bounder, &second));
    also(b, &condition, never_wraps(&tests->bounder, &apart));
    if (!assume(tests, condition))
        return NULL;
    Value *outcome = ir_binary(b, code, ir_i32(b, 0), emit_affine(b, &apart));
    return code == OP_MIN || code == OP_MAX ? ir_add(b, x[0], outcome) : outcome;
}

/* Sums of natural numbers have the same order, signed or not. An unsigned subscript is held below
 * 2^31 in this way, and so is a loop with two exits. */
static Value *signed_minimum(Tests *tests, Value *const x[2])
{
    Conversion c = {tests, ir_bool(tests->b, true)};
    for (int i = 0; i < 2; i++) {
        Affine form = affine_of(x[i]);
        bool only_adds = form.constant >= 0;
        LIST_EACH (term, form)
            only_adds &= term->scale > 0 && (term->variable || x[!i]->facts.low == INT32_MAX);
        if (x[i]->facts.low < 0 && !(only_adds && if_natural(&c, x[i])))
            return NULL;
    }
    return assume(tests, c.condition) ? ir_min(tests->b, x[0], x[1]) : NULL;
}

static Value *simpler_form(Tests *tests, const Op *op, Value *const x[2], bool has_float_subscripts)
{
    Builder *b = tests->b;
    Value *condition = ir_bool(b, true), *integer;
    Affine form;
    switch (op->code) {
    case OP_NARROW:
    case OP_NEAREST_INDEX:
    case OP_FTOI:
        integer = op->results[0]->type == IR_I32 ? as_int(tests, x[0], &condition) : NULL;
        return integer && assume(tests, condition) ? integer : NULL;
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
    case OP_ULT:
    case OP_ULE:
        if (x[0]->type == IR_I64 || (is_float(x[0]->type) && has_float_subscripts))
            return convert_comparison(tests, op->code, x);
        return x[0]->type == IR_I32 && op->code != OP_ULT && op->code != OP_ULE
                   ? compare_by_difference(tests, op->code, x)
                   : NULL;
    case OP_MIN:
    case OP_MAX: return x[0]->type == IR_I32 ? compare_by_difference(tests, op->code, x) : NULL;
    case OP_UMIN: return x[0]->type == IR_I32 ? signed_minimum(tests, x) : NULL;
    case OP_ADD:
    case OP_SUB:
        if (x[0]->type != IR_I32 || is_uniform(x[0]) || is_uniform(x[1]))
            return NULL;
        form = affine_of(ir_binary(b, op->code, x[0], x[1]));
        return form.has_cancelled ? emit_affine(b, &form) : NULL;
    default:
        if (!op_has(op, EDGE_RULE))
            return NULL;
        form = affine_of(x[0]);
        integer = has_factors(&form) ? emit_affine(b, &form) : x[0];
        return integer == x[0] ? NULL : ir_binary(b, op->code, integer, x[1]);
    }
}

bool simplify_integer_op(Rewriter *r, Tests *tests, const Op *op, bool has_float_subscripts)
{
    if (!op_has(op, PURE) || op->result_count != 1 || op->operand_count < 1 ||
        op->operand_count > 2)
        return false;
    Value *x[2] = {rewritten(r, op->operands[0])};
    x[1] = rewritten(r, op->operands[op->operand_count - 1]);
    Value *simpler = is_uniform(x[0]) && is_uniform(x[1])
                         ? NULL
                         : simpler_form(tests, op, x, has_float_subscripts);
    if (simpler)
        replace(r, op->results[0], simpler);
    return simpler != NULL;
}
