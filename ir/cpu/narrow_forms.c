/* Respells integer code so that its ranges show, and so that narrow lanes have instructions for it.
 */
#include "ir/analysis/affine.h"
#include "ir/cpu/narrow.h"
#include "ir/simplifier.h"
#include "ir/transform/assumptions.h"

enum { MAX_MERGED_OPS = 200, MAX_DEPTH = 8, MODEST_BITS = 28, FLOAT_QUOTIENT_BITS = 23 };

typedef struct {
    Variance variance;
    int is_early; /* while copying a side that may not have run */
} Respeller;

/* A subscript is in range wherever its load stands, but under a branch that is its edge rule. */
static bool is_edge_test(const Value *condition, int depth)
{
    const Op *op = condition->op;
    if (!op || op_has(op, COMPARES) || !op_has(op, PURE))
        return op && op->code == OP_IN_RANGE;
    for (int i = 0; i < op->operand_count; i++)
        if (depth == 0 || is_edge_test(op->operands[i], depth - 1))
            return true;
    return false;
}

static bool can_run_both_sides(const Op *branch)
{
    for (int side = 0; side < 2; side++) {
        REGION_EACH (op, branch->regions[side]) {
            bool is_harmless = op->code == OP_IF ? can_run_both_sides(op)
                                                 : op_has(op, PURE | STABLE) || is_table_use(op);
            if (!is_harmless)
                return false;
        }
    }
    return !is_edge_test(branch->operands[0], MAX_DEPTH) &&
           region_size(branch->regions[0]) + region_size(branch->regions[1]) <= MAX_MERGED_OPS;
}

static bool is_modest(const Value *value)
{
    return fits_bits(value->facts, MODEST_BITS, true);
}

/* Whether `x` - `y` is `times` * (`more` - `less`) plus a constant, which it gives. */
static bool differ_alike(Value *const arms[2], Value *more, Value *less, int times, int64_t *rest)
{
    Value *const values[] = {arms[0], arms[1], more, less};
    const int scales[] = {1, -1, -times, times};
    Affine sum = {0};
    for (int i = 0; i < COUNT_OF(values); i++) {
        Affine form = affine_of(values[i]);
        if (!is_modest(values[i]) || !add_affine(&sum, &form, scales[i]))
            return false;
    }
    *rest = sum.constant;
    return !sum.count;
}

/* less < more ? arms[0] : arms[1] as a minimum, a maximum or a magnitude, or NULL. `slack` is 1 if
 * the test also holds for equals. */
static Value *as_extreme(Builder *b, Value *less, Value *more, int slack, Value *const arms[2])
{
    int64_t rest;
    if (differ_alike(arms, more, less, 2, &rest) && !rest) {
        Affine half = affine_of(arms[0]), other = affine_of(arms[1]);
        if (add_affine(&half, &other, 1) && !half.count && !half.constant)
            return ir_unary(b, OP_ABS, defined_by(arms[0], OP_NEG) ? arms[1] : arms[0]);
    }
    for (int sign = 1; sign >= -1; sign -= 2) {
        bool is_plain = arms[sign < 0] == more && arms[sign > 0] == less;
        if (is_plain || (differ_alike(arms, more, less, sign, &rest) &&
                         (sign * rest == slack || sign * rest == slack - 1)))
            return ir_binary(b, sign > 0 ? OP_MAX : OP_MIN, arms[0], arms[1]);
    }
    return NULL;
}

/* v < low ? low : min(v, high) is min(max(v, low), high), and likewise the other way round. */
static Value *as_clamp(Builder *b, Value *less, Value *more, int slack, Value *const arms[2])
{
    for (int side = 0; side < 2; side++) {
        const Op *inner = arms[side]->op;
        if (!inner || (inner->code != OP_MIN && inner->code != OP_MAX))
            continue;
        Facts bound = inner->operands[1]->facts, other = arms[!side]->facts;
        if (inner->code == OP_MIN ? other.high > bound.low : other.low < bound.high)
            continue;
        Value *bare[2] = {arms[0], arms[1]};
        bare[side] = inner->operands[0];
        Value *extreme = as_extreme(b, less, more, slack, bare);
        if (extreme)
            return ir_binary(b, inner->code, extreme, inner->operands[1]);
    }
    return NULL;
}

static Value *choose(Builder *b, Value *condition, Value *x, Value *y)
{
    const Op *test = condition->op;
    if (test && test->code == OP_NOT)
        return choose(b, test->operands[0], y, x);
    if (!test || !op_has(test, COMPARES) || op_has(test, COMMUTES | EDGE_RULE) ||
        x->type != IR_I32 || test->operands[0]->type != IR_I32)
        return ir_select(b, condition, x, y);
    Value *less = test->operands[0], *more = test->operands[1], *arms[2] = {x, y}, *simpler = NULL;
    int slack = test->code == OP_LE || test->code == OP_ULE;
    if (test->code == OP_LT || test->code == OP_LE || (less->facts.low | more->facts.low) >= 0) {
        simpler = as_extreme(b, less, more, slack, arms);
        simpler = simpler ? simpler : as_clamp(b, less, more, slack, arms);
    }
    return simpler ? simpler : ir_select(b, condition, x, y);
}

static void run_both_sides(Rewriter *r, const Op *branch)
{
    Respeller *s = r->context;
    s->is_early++;
    Values taken = inline_region(r, branch->regions[0], NULL);
    Values other = inline_region(r, branch->regions[1], NULL);
    s->is_early--;
    for (int i = 0; i < branch->result_count; i++)
        replace(r, branch->results[i],
                choose(r->b, rewritten(r, branch->operands[0]), taken.items[i], other.items[i]));
}

/* A wide threshold is brought into the range of what it is compared with. */
static Value *compare_with_threshold(Builder *b, Opcode code, Value *x[2], int side)
{
    Value *narrow = x[!side], *threshold = x[side];
    Facts range = narrow->facts;
    if (!fits_bits(range, 17, true) ||
        (threshold->facts.low >= range.low && threshold->facts.high <= range.high))
        return NULL;
    x[side] = ir_with(b, OP_MAX, ir_with(b, OP_MIN, threshold, range.high), range.low);
    Value *is_inside = ir_eq(b, x[side], threshold);
    Value *outside = ir_binary(b, code, side ? x[side] : threshold, side ? threshold : x[side]);
    Value *inside = ir_binary(b, code, x[0], x[1]);
    return ir_or(b, ir_and(b, inside, is_inside), ir_and(b, outside, ir_not(b, is_inside)));
}

/* Only an unsigned division by a constant has a narrow form. Floats divide small integers exactly.
 */
static Value *divide(Builder *b, Value *x, Value *y)
{
    if (!fits_bits(x->facts, FLOAT_QUOTIENT_BITS, true))
        return NULL;
    if (is_constant(y) && y->facts.low > 0) {
        Value *magnitude = ir_binary(b, OP_UDIV, ir_unary(b, OP_ABS, x), y);
        Value *negated = ir_unary(b, OP_NEG, magnitude);
        return ir_select(b, ir_with(b, OP_LT, x, 0), negated, magnitude);
    }
    Value *dividend = ir_convert(b, OP_ITOF, IR_F32, x);
    Value *ratio = ir_binary(b, OP_DIV, dividend, ir_convert(b, OP_ITOF, IR_F32, y));
    Value *quotient = ir_convert(b, OP_FTOI, IR_I32, ratio);
    quotient = ir_select(b, ir_with(b, OP_NE, y, 0), quotient, ir_i32(b, 0));
    int64_t most = x->facts.high > -x->facts.low ? x->facts.high : -x->facts.low;
    return ir_assume(b, quotient, (x->facts.low | y->facts.low) >= 0 ? 0 : -most, most);
}

static Value *divide_or_remainder(Builder *b, Opcode code, Value *x, Value *y)
{
    bool is_unsigned = code == OP_UDIV || code == OP_UREM;
    Value *quotient = is_unsigned && (x->facts.low | y->facts.low) < 0 ? NULL : divide(b, x, y);
    if (!quotient || code == OP_DIV || code == OP_UDIV)
        return quotient;
    if (y->facts.low <= 0)
        return NULL;
    return ir_assume(b, ir_sub(b, x, ir_mul(b, quotient, y)),
                     x->facts.low < 0 ? 1 - y->facts.high : 0, y->facts.high - 1);
}

/* x * w + y * (total - w) is no more than `total` times the greater of x and y. */
static Value *bound_blend(Builder *b, Value *const terms[2])
{
    const Op *products[2] = {defined_by(terms[0], OP_MUL), defined_by(terms[1], OP_MUL)};
    for (int i = 0; i < 4 && products[0] && products[1]; i++) {
        Value *weight = products[0]->operands[i % 2], *other = products[1]->operands[i / 2];
        Facts blended = either_facts(products[0]->operands[!(i % 2)]->facts,
                                     products[1]->operands[!(i / 2)]->facts);
        Affine total = affine_of(weight), rest = affine_of(other);
        if (fits_bits(either_facts(blended, either_facts(weight->facts, other->facts)), 14,
                      false) &&
            add_affine(&total, &rest, 1) && !total.count && total.constant >= 0 &&
            total.constant <= INT16_MAX)
            return ir_assume(b, ir_add(b, terms[0], terms[1]), 0, total.constant * blended.high);
    }
    return NULL;
}

static Value *bound_entry(Builder *b, Value *table, Value *index)
{
    const Array *array = &table->op->as.array;
    Facts range = {INT32_MAX, INT32_MIN, 0};
    for (int i = 0; i < array->count; i++)
        range = either_facts(range, (Facts){(int32_t)array->bits[i], (int32_t)array->bits[i], 0});
    return ir_assume(b, ir_get(b, table, index), range.low, range.high);
}

static Value *respelt(Rewriter *r, const Op *op, Value *x[3])
{
    Builder *b = r->b;
    const Respeller *s = r->context;
    if (op->code == OP_SELECT)
        return choose(b, x[0], x[1], x[2]);
    if (op->code == OP_ASSUME && s->is_early)
        return x[0];
    if (op->code == OP_GET && is_table_use(op) && op->results[0]->type == IR_I32)
        return bound_entry(b, x[0], x[1]);
    if (op->operand_count != 2 || x[0]->type != IR_I32 || !moves(&s->variance, op->results[0]))
        return NULL;
    int side = moves(&s->variance, op->operands[0]);
    switch (op->code) {
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
        return moves(&s->variance, op->operands[side]) || is_constant(x[side])
                   ? NULL
                   : compare_with_threshold(b, op->code, x, side);
    case OP_DIV:
    case OP_UDIV:
    case OP_REM:
    case OP_UREM: return divide_or_remainder(b, op->code, x[0], x[1]);
    case OP_ADD: return bound_blend(b, x);
    case OP_CLAMP_INDEX:
        if (!is_constant(x[1]))
            return NULL;
        return ir_with(b, OP_MAX, ir_with(b, OP_MIN, x[0], x[1]->facts.low - 1), 0);
    default: return NULL;
    }
}

/* The builder does not know the range of a small argument, or of what the host makes of one. */
static Value *bound_host_value(Rewriter *r, Value *value, int depth)
{
    const Op *op = value->op;
    if (!op || value->type != IR_I32 || !is_uniform(value) || replacement_of(r, value))
        return rewritten(r, value);
    Value *bounded = value, *x[3];
    if (op->code == OP_ARGUMENT) {
        Facts range = loaded_facts(IR_I32, op->as.argument.type);
        bounded = ir_assume(r->b, value, range.low, range.high);
    } else if (op_has(op, ARITHMETIC) && !op_has(op, EDGE_RULE) && depth > 0) {
        for (int i = 0; i < op->operand_count; i++)
            x[i] = bound_host_value(r, op->operands[i], depth - 1);
        bounded = ir_op(r->b, op->code, IR_I32, (Values){x, op->operand_count, 0}, &op->as);
    }
    replace(r, value, bounded);
    return bounded;
}

static bool respell(Rewriter *r, Op *op)
{
    const Respeller *s = r->context;
    for (int i = 0; i < op->operand_count; i++)
        bound_host_value(r, op->operands[i], MAX_DEPTH);
    if (op->code == OP_IF && op->result_count && can_run_both_sides(op)) {
        bool any_moves = s->is_early;
        for (int i = 0; i < op->result_count; i++)
            any_moves |= moves(&s->variance, op->results[i]);
        if (any_moves)
            run_both_sides(r, op);
        return any_moves;
    }
    if (op->region_count || op->result_count != 1 || op->operand_count < 1 || op->operand_count > 3)
        return false;
    Value *x[3];
    for (int i = 0; i < 3; i++)
        x[i] = rewritten(r, op->operands[i < op->operand_count ? i : 0]);
    Value *simpler = respelt(r, op, x);
    if (simpler)
        replace(r, op->results[0], simpler);
    return simpler != NULL;
}

Op *use_narrow_forms(Builder *b, const Op *map)
{
    return redraft(b, map, respell, &(Respeller){.variance = find_variance(b->arena, map)});
}
