/* Interval arithmetic in 64 bits over affine forms. Coefficients are held small enough that no sum
 * overflows; past that a range becomes far wider than any i32, and so fails every test. */
#include "ir/analysis/bounds.h"
#include "ir/analysis/variance.h"

enum { MAX_COEFFICIENT = 1 << 28, MAX_KNOWN_SPREAD = 16, MAX_DEPTH = 8 };
#define UNBOUNDED ((int64_t)1 << 60)

Range range_between(Builder *b, Value *low, Value *high)
{
    Range range = {.low = ir_extend(b, low), .is_known = true};
    range.high = ir_extend(b, high);
    return range;
}

Value *lies_within(Builder *b, Range range, int64_t low, int64_t high)
{
    Value *is_above = ir_le(b, ir_i64(b, low), range.low);
    return ir_and(b, is_above, ir_with(b, OP_LE, range.high, high));
}

static Range range_of_facts(Builder *b, const Value *value)
{
    Facts facts = value->facts;
    return (Range){ir_i64(b, facts.low), ir_i64(b, facts.high),
                   facts.high - facts.low <= MAX_KNOWN_SPREAD};
}

static Range choose_range(Builder *b, Value *condition, Range taken, Range other)
{
    Range range = {.low = ir_select(b, condition, taken.low, other.low),
                   .is_known = is_integer_constant(condition, 0) ? other.is_known : taken.is_known};
    range.high = ir_select(b, condition, taken.high, other.high);
    return range;
}

static Range combine(Builder *b, Opcode lows, Opcode highs, Range x, Range y)
{
    Range range = {.low = ir_binary(b, lows, x.low, y.low), .is_known = x.is_known && y.is_known};
    range.high = ir_binary(b, highs, x.high, y.high);
    return range;
}

/* From 0 up to just below `count`, or 0 alone. */
static Range range_below(Builder *b, Range count)
{
    Value *last = ir_with(b, OP_MAX, ir_with(b, OP_SUB, count.high, 1), 0);
    return (Range){ir_i64(b, 0), last, count.is_known};
}

static Range range_of_quotient(Bounder *bounder, Value *value)
{
    Builder *b = bounder->b;
    const Op *op = value->op;
    Range x = range_of(bounder, op->operands[0]);
    bool shifts = op->code == OP_SHR || op->code == OP_USHR;
    Value *divisor = shifts ? ir_binary(b, OP_SHL, ir_i32(b, 1), op->operands[1]) : op->operands[1];
    Value *wide = ir_extend(b, divisor), *is_natural = ir_le(b, ir_i64(b, 0), x.low);
    is_natural = ir_and(b, is_natural, ir_lt(b, ir_i32(b, 0), divisor));
    Range range = op->code == OP_REM || op->code == OP_UREM
                      ? range_below(b, (Range){wide, wide, true})
                      : combine(b, OP_UDIV, OP_UDIV, x, (Range){wide, wide, true});
    return choose_range(b, is_natural, range, range_of_facts(b, value));
}

static Range range_of_result(Bounder *bounder, Value *value)
{
    Builder *b = bounder->b;
    const Op *op = value->op;
    switch (op->code) {
    case OP_MIN:
    case OP_MAX:
    case OP_SELECT: {
        int first = op->code == OP_SELECT;
        Range x = range_of(bounder, op->operands[first]);
        Range y = range_of(bounder, op->operands[first + 1]);
        return combine(b, first ? OP_MIN : op->code, first ? OP_MAX : op->code, x, y);
    }
    case OP_CLAMP_INDEX:
    case OP_WRAP_INDEX:
    case OP_MIRROR_INDEX: {
        Range range = range_below(b, range_of(bounder, op->operands[1]));
        range.is_known = range_of(bounder, op->operands[0]).is_known;
        return range;
    }
    case OP_DIV:
    case OP_UDIV:
    case OP_REM:
    case OP_UREM:
    case OP_SHR:
    case OP_USHR:
        return is_uniform(op->operands[1]) ? range_of_quotient(bounder, value)
                                           : range_of_facts(b, value);
    default: return range_of_facts(b, value);
    }
}

static bool is_in_scope(const Value *value)
{
    return is_constant(value) || value->region->is_open;
}

static Range range_of_variable(Bounder *bounder, Value *variable)
{
    Builder *b = bounder->b;
    const Range *known = map_get(&bounder->ranges, variable);
    if (known && is_in_scope(known->low) && is_in_scope(known->high))
        return *known;
    Range range = range_of_facts(b, variable);
    const Op *loop = loop_counted_by(variable);
    if (bounder->narrow && bounder->narrow(bounder, variable, &range)) {
        /* The caller's. */
    } else if (position_axis(variable) >= 0) {
        const Op *owner = variable->region->owner;
        bool is_target = owner->code == OP_REDUCE && variable->region != owner->regions[0];
        Value *extent = owner->operands[variable->index + (is_target ? AXES : 0)];
        range = range_below(b, range_between(b, extent, extent));
    } else if (loop) {
        Range count = range_of(bounder, loop->operands[0]);
        Value *is_signed = ir_le(b, ir_i64(b, 0), count.low);
        range = choose_range(b, is_signed, range_below(b, count), range);
    } else if (variable->op && bounder->depth < MAX_DEPTH) {
        bounder->depth++;
        range = range_of_result(bounder, variable);
        bounder->depth--;
    }
    map_set(b->arena, &bounder->ranges, variable, arena_copy(b->arena, &range, sizeof range));
    return range;
}

static Value *is_modest(Builder *b, Value *coefficient)
{
    return lies_within(b, (Range){coefficient, coefficient, true}, -MAX_COEFFICIENT,
                       MAX_COEFFICIENT);
}

static Range range_of_term(Bounder *bounder, const Term *term, Value **is_exact)
{
    Builder *b = bounder->b;
    Value *coefficient = ir_i64(b, term->scale);
    for (int i = 0; i < MAX_FACTORS && term->factors[i]; i++) {
        *is_exact = ir_and(b, *is_exact, is_modest(b, coefficient));
        coefficient = ir_mul(b, coefficient, ir_extend(b, term->factors[i]));
    }
    if (!term->variable)
        return (Range){coefficient, coefficient, true};
    *is_exact = ir_and(b, *is_exact, is_modest(b, coefficient));
    Range ends = combine(b, OP_MUL, OP_MUL, range_of_variable(bounder, term->variable),
                         (Range){coefficient, coefficient, true});
    Value *rises = ir_le(b, ir_i64(b, 0), coefficient);
    return choose_range(b, rises, ends, (Range){ends.high, ends.low, ends.is_known});
}

/* max(end, start) - start is not negative, which the ranges of its two terms do not show. */
static Value *raise_by_maximum(Bounder *bounder, const Affine *form, Value *low)
{
    Builder *b = bounder->b;
    LIST_EACH (term, *form) {
        const Op *op = term->variable && term->scale == 1 && !term->factors[0] && form->count > 1
                           ? defined_by(term->variable, OP_MAX)
                           : NULL;
        for (int i = 0; op && i < 2 && bounder->depth < MAX_DEPTH; i++) {
            Affine rest = without_variable(form, term->variable), side = affine_of(op->operands[i]);
            if (!add_affine(&rest, &side, 1) || rest.count)
                continue;
            bounder->depth++;
            Value *is_exact = never_wraps(bounder, &side);
            bounder->depth--;
            low = ir_select(b, is_exact, ir_with(b, OP_MAX, low, rest.constant), low);
        }
    }
    return low;
}

Range range_of_form(Bounder *bounder, const Affine *form)
{
    Builder *b = bounder->b;
    Value *constant = ir_i64(b, form->constant), *is_exact = ir_bool(b, true);
    Range sum = {constant, constant, true};
    LIST_EACH (term, *form)
        sum = combine(b, OP_ADD, OP_ADD, sum, range_of_term(bounder, term, &is_exact));
    sum.low = raise_by_maximum(bounder, form, sum.low);
    return choose_range(b, is_exact, sum,
                        (Range){ir_i64(b, -UNBOUNDED), ir_i64(b, UNBOUNDED), false});
}

Range range_of(Bounder *bounder, Value *value)
{
    Builder *b = bounder->b;
    if (is_uniform(value))
        return range_between(b, value, value);
    Affine form = affine_of(value);
    Range range = range_of_form(bounder, &form);
    return choose_range(b, lies_within(b, range, INT32_MIN, INT32_MAX), range,
                        range_of_facts(b, value));
}

Value *never_wraps(Bounder *bounder, const Affine *form)
{
    Builder *b = bounder->b;
    Range range = range_of_form(bounder, form);
    Value *fits = lies_within(b, range, INT32_MIN, INT32_MAX);
    return range.is_known || is_constant(fits) ? fits : ir_bool(b, false);
}

static const Term *find_extreme(const Affine *form)
{
    LIST_EACH (term, *form)
        if (term->variable && term->scale == 1 && !term->factors[0] &&
            (defined_by(term->variable, OP_MIN) || defined_by(term->variable, OP_MAX)))
            return term;
    return NULL;
}

static bool is_zero(const Affine *form)
{
    return !form->count && !form->constant;
}

static bool add_limits(Bounder *bounder, CountLimits *limits, const Affine *form, bool is_clamped)
{
    Builder *b = bounder->b;
    const Term *extreme = find_extreme(form);
    limits->holds = ir_and(b, limits->holds, never_wraps(bounder, form));
    if (!extreme) {
        Value *is_natural = ir_le(b, ir_i64(b, 0), range_of_form(bounder, form).low);
        limits->holds = is_clamped ? limits->holds : ir_and(b, limits->holds, is_natural);
        if (limits->count == COUNT_OF(limits->items))
            return false;
        limits->items[limits->count++] = *form;
        return true;
    }
    const Op *op = extreme->variable->op;
    Affine sides[2];
    for (int i = 0; i < 2; i++) {
        Affine operand = affine_of(op->operands[i]);
        limits->holds = ir_and(b, limits->holds, never_wraps(bounder, &operand));
        sides[i] = without_variable(form, extreme->variable);
        if (is_integer_constant(limits->holds, 0) || !add_affine(&sides[i], &operand, 1))
            return false;
    }
    if (op->code == OP_MIN)
        return add_limits(bounder, limits, &sides[0], is_clamped) &&
               add_limits(bounder, limits, &sides[1], is_clamped);
    return (is_zero(&sides[0]) || is_zero(&sides[1])) &&
           add_limits(bounder, limits, &sides[is_zero(&sides[0])], true);
}

CountLimits find_count_limits(Bounder *bounder, Value *count)
{
    CountLimits limits = {.holds = ir_bool(bounder->b, true)};
    Affine form = affine_of(count);
    if (!add_limits(bounder, &limits, &form, false))
        limits.holds = ir_bool(bounder->b, false);
    return limits;
}
