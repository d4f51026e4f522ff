/* A counter moves by the same step in every turn that is followed by another, so its value in turn
 * i is a line in i. Lines are i32s; a counter of another type follows its line while it stays in
 * the range where that type is exact, which is tested once the count is known. */
#include "ir/transform/loops.h"
#include "ir/analysis/conditions.h"
#include "ir/analysis/variance.h"
#include "ir/transform/integers.h"

#include <math.h>

enum { MAX_DEPTH = 6, MAX_TRIED_TURNS = 32 };

typedef struct {
    Value *first, *slope;
} Line;

typedef struct {
    Line line;
    int64_t low, high;
} Limit;

typedef struct {
    Rewriter *r;
    Tests *tests;
    const Op *loop;
    Literals goes_on; /* what holds in a turn that is not the last */
    Value *condition;
    LIST(Limit) limits;
} Counting;

static bool is_invariant(const Counting *c, const Value *value)
{
    return !is_defined_in(value, c->loop->regions[0]);
}

/* What `value` is before it is cut to a byte or a short, whose range this gives. */
static Value *before_cutting(Value *value, int64_t *low, int64_t *high)
{
    const Op *op = value->op, *left = op && op->code == OP_SHR ? op->operands[0]->op : NULL;
    if (value->type != IR_I32 || !op || op->operand_count != 2 || !is_constant(op->operands[1]))
        return NULL;
    int64_t second = op->operands[1]->facts.low;
    if (op->code == OP_AND && (second == UINT8_MAX || second == UINT16_MAX)) {
        *low = 0;
        *high = second;
        return op->operands[0];
    }
    if (!left || left->code != OP_SHL || left->operands[1] != op->operands[1] ||
        (second != 16 && second != 24))
        return NULL;
    *high = INT32_MAX >> second;
    *low = -*high - 1;
    return left->operands[0];
}

/* What a turn adds to `carried` to give `next`, in their own type; or NULL. */
static Value *step_between(const Counting *c, const Value *carried, Value *next, int depth)
{
    Builder *b = c->r->b;
    next = value_given(c->goes_on, next);
    const Op *op = next->op;
    if (next == carried)
        return ir_zero(b, next->type);
    if (!op || depth == 0 || (op->code != OP_ADD && op->code != OP_SUB) || is_invariant(c, next))
        return NULL;
    int side = op->code == OP_ADD && is_invariant(c, op->operands[0]);
    Value *earlier = is_invariant(c, op->operands[!side])
                         ? step_between(c, carried, op->operands[side], depth - 1)
                         : NULL;
    if (!earlier)
        return NULL;
    Value *added = rewritten(c->r, op->operands[!side]);
    if (!is_float(next->type))
        return ir_binary(b, op->code, earlier, added);
    return op->code == OP_ADD ? added : ir_unary(b, OP_NEG, added);
}

static bool may_be_negative_zero(const Value *value)
{
    const Op *op = value->op;
    if (is_constant(value))
        return value->number == 0 && signbit(value->number);
    if (op && (op->code == OP_ADD || op->code == OP_SUB))
        return may_be_negative_zero(op->operands[0]) &&
               (op->code == OP_SUB || may_be_negative_zero(op->operands[1]));
    return !op || (op->code != OP_ITOF && op->code != OP_UTOF);
}

static bool has_float_subscript(const Op *loop)
{
    REGION_WALK (op, loop->regions[0])
        if (op->code == OP_NEAREST_INDEX)
            return true;
    return false;
}

/* Converting the i32 back gives the very bits. A float that the host holds is tested for that. */
static Value *as_whole(Counting *c, Value *number, bool keeps_sign)
{
    Builder *b = c->r->b;
    Value *whole = as_int(c->tests, number, &c->condition);
    if (!is_float(number->type) || (whole && !(keeps_sign && may_be_negative_zero(number))))
        return whole;
    if (!is_uniform(number) || is_constant(number) || !has_float_subscript(c->loop) ||
        !guess(c->tests))
        return NULL;
    IrType bits = number->type == IR_F32 ? IR_I32 : IR_I64;
    whole = whole ? whole : ir_convert(b, OP_FTOI, IR_I32, number);
    Value *back = ir_convert(b, OP_BITCAST, bits, ir_convert(b, OP_ITOF, number->type, whole));
    also(b, &c->condition, ir_eq(b, back, ir_convert(b, OP_BITCAST, bits, number)));
    int64_t limit = exact_limit(number->type);
    also(b, &c->condition, lies_within(b, range_between(b, whole, whole), -limit, limit));
    return whole;
}

static void limit_line(Counting *c, Line line, int64_t low, int64_t high)
{
    LIST_PUSH(c->r->b->arena, c->limits, (Limit){line, low, high});
}

static bool find_counter(Counting *c, int index, Line *line)
{
    Builder *b = c->r->b;
    Value *carried = loop_carried(c->loop, index);
    Value *next = value_given(c->goes_on, c->loop->regions[0]->yields.items[index]);
    if (carried->lanes || (!is_integer(carried->type) && !is_float(carried->type)))
        return false;
    int64_t high = exact_limit(carried->type), low = -high;
    Value *uncut = before_cutting(next, &low, &high);
    Value *step =
        step_between(c, carried, uncut ? uncut : next, is_float(carried->type) ? 1 : MAX_DEPTH);
    Value *start = rewritten(c->r, c->loop->operands[index + (c->loop->code == OP_FOR)]);
    if (!step || !(line->slope = as_whole(c, step, false)) ||
        !(line->first = as_whole(c, start, true)))
        return false;
    if (uncut || carried->type != IR_I32) {
        /* The value that the last turn leaves counts too. */
        Value *second = ir_add(b, line->first, line->slope);
        limit_line(c, *line, low, high);
        limit_line(c, (Line){second, line->slope}, low, high);
        also(b, &c->condition,
             lies_within(b, range_of(&c->tests->bounder, line->slope), -(1 << 24), 1 << 24));
        if (carried->type == IR_I64)
            also(b, &c->condition,
                 lies_within(b, range_of(&c->tests->bounder, line->first), -(1 << 30), 1 << 30));
    }
    return true;
}

static bool find_line(Counting *c, Value *value, Line *line, int depth)
{
    Builder *b = c->r->b;
    value = value_given(c->goes_on, value);
    const Op *op = value->op;
    int64_t high = exact_limit(value->type), low = -high;
    if (is_invariant(c, value)) {
        *line = (Line){as_whole(c, rewritten(c->r, value), false), ir_i32(b, 0)};
        return line->first != NULL;
    }
    if (!op)
        return value->region == c->loop->regions[0] && find_counter(c, value->index, line);
    Value *uncut = before_cutting(value, &low, &high);
    Line other;
    if (depth == 0 || !op->operand_count ||
        !find_line(c, uncut ? uncut : op->operands[0], line, depth - 1))
        return false;
    if (op->code == OP_ADD || op->code == OP_SUB || op->code == OP_MUL) {
        if (!find_line(c, op->operands[1], &other, depth - 1) ||
            (op->code == OP_MUL && (value->type != IR_I32 || !is_invariant(c, op->operands[1]))))
            return false;
        if (value->type == IR_I64) { /* so that the sum of the two cannot wrap */
            limit_line(c, *line, -(1 << 30), INT32_MAX - (1 << 30));
            limit_line(c, other, 1 - (1 << 30), INT32_MAX - (1 << 30));
        }
        line->slope =
            ir_binary(b, op->code, line->slope, op->code == OP_MUL ? other.first : other.slope);
        line->first = ir_binary(b, op->code, line->first, other.first);
    } else if (!uncut && op->code != OP_EXTEND && op->code != OP_ITOF && op->code != OP_UEXTEND) {
        return false;
    }
    if (uncut || value->type != IR_I32)
        limit_line(c, *line, op->code == OP_UEXTEND ? 0 : low, high);
    return true;
}

static void test_limits(Counting *c, Value *count)
{
    Builder *b = c->r->b;
    Bounder *bounder = &c->tests->bounder;
    LIST_EACH (limit, c->limits) {
        Range turns = range_of(bounder, count), first = range_of(bounder, limit->line.first),
              slope = range_of(bounder, limit->line.slope);
        Value *last = ir_with(b, OP_MAX, ir_with(b, OP_SUB, turns.high, 1), 0);
        Range all = {.low =
                         ir_add(b, first.low, ir_with(b, OP_MIN, ir_mul(b, slope.low, last), 0))};
        all.high = ir_add(b, first.high, ir_with(b, OP_MAX, ir_mul(b, slope.high, last), 0));
        Value *fits = lies_within(b, all, limit->low, limit->high);
        also(b, &fits, ir_le(b, ir_i64(b, 0), turns.low));
        bool is_known = turns.is_known && first.is_known && slope.is_known;
        also(b, &c->condition, is_known || is_constant(fits) ? fits : ir_bool(b, false));
    }
    c->limits.count = 0;
}

/* One exit: the loop goes on after turn i while line(i) has not reached `bound`. */
typedef struct {
    Line line;
    Value *bound, *stride;
    int side; /* the line's place among the comparison's operands */
    bool rises, is_exact, is_inclusive, is_unsigned;
} Exit;

static bool find_exit(Counting *c, Literal literal, Exit *exit)
{
    Builder *b = c->r->b;
    const Op *test = literal.value->op;
    Order order = {.is_strict = true};
    *exit = (Exit){.is_exact = test && test->code == (literal.truth ? OP_NE : OP_EQ)};
    if (!test || (!exit->is_exact && !as_order(literal, &order)))
        return false;
    exit->side = is_invariant(c, test->operands[0]);
    Value *moving = test->operands[exit->side], *bound = test->operands[!exit->side];
    if (!is_invariant(c, bound) || !find_line(c, moving, &exit->line, MAX_DEPTH))
        return false;
    bound = rewritten(c->r, bound);
    exit->rises = exit->is_exact ? exit->line.slope->facts.high > 0 : order.less == moving;
    exit->is_inclusive = !order.is_strict;
    exit->is_unsigned = order.is_unsigned;
    exit->bound = exit->is_exact ? as_whole(c, bound, false)
                                 : as_int_bound(c->tests, bound, exit->rises == order.is_strict,
                                                &c->condition);
    exit->stride = exit->rises ? exit->line.slope : ir_unary(b, OP_NEG, exit->line.slope);
    also(b, &c->condition, ir_lt(b, ir_i32(b, 0), exit->stride));
    return exit->bound != NULL;
}

/* That the line passes its bound before it wraps. With no other exit and a stride that divides
 * 2^32, only a loop that would never end fails to. */
static void test_overshoot(Counting *c, const Exit *exit, bool is_alone)
{
    Builder *b = c->r->b;
    int64_t stride = is_constant(exit->stride) ? exit->stride->facts.low : 3;
    if ((stride == 1 && !exit->is_inclusive) || (is_alone && !(stride & (stride - 1))))
        return;
    Range bound = range_of(&c->tests->bounder, exit->bound);
    Value *past =
        ir_with(b, OP_SUB, range_of(&c->tests->bounder, exit->stride).high, !exit->is_inclusive);
    if (exit->rises)
        bound.high = ir_add(b, bound.high, past);
    else
        bound.low = ir_sub(b, bound.low, past);
    Value *fits = lies_within(b, bound, exit->is_unsigned ? 0 : INT32_MIN, INT32_MAX);
    also(b, &c->condition, bound.is_known || is_constant(fits) ? fits : ir_bool(b, false));
}

/* How many of start, start + slope, ... come before the bound. */
static Value *count_from(Counting *c, const Exit *exit, Value *start)
{
    Builder *b = c->r->b;
    Value *end = ir_with(b, exit->rises ? OP_ADD : OP_SUB, exit->bound, exit->is_inclusive);
    Value *low = exit->rises ? start : end, *high = exit->rises ? end : start;
    if (!exit->is_exact && !(exit->is_unsigned && is_integer_constant(low, 0)))
        high = ir_binary(b, exit->is_unsigned ? OP_UMAX : OP_MAX, high, low);
    Value *span = ir_sub(b, high, low);
    if (exit->is_exact)
        also(b, &c->condition, ir_with(b, OP_EQ, ir_binary(b, OP_UREM, span, exit->stride), 0));
    else
        span = ir_add(b, span, ir_with(b, OP_SUB, exit->stride, 1));
    return ir_binary(b, OP_UDIV, span, exit->stride);
}

/* A `for` makes the same test before its first turn, which gives the count a simpler form. */
static bool take_entry_test(Builder *b, Literals *entry, Literal literal, const Exit *exit,
                            Value *start)
{
    Value *sides[2] = {exit->bound, exit->bound};
    sides[exit->side] = start;
    Value *test = ir_binary(b, literal.value->op->code, sides[0], sides[1]);
    LIST_EACH (each, *entry) {
        if (each->value == test && each->truth == literal.truth) {
            *each = entry->items[--entry->count];
            return true;
        }
    }
    return is_integer_constant(test, literal.truth);
}

static Value *count_by_lines(Counting *c)
{
    Builder *b = c->r->b;
    Literals entry = {0};
    Value *enters = rewritten(c->r, c->loop->operands[0]), *count = NULL;
    add_conjuncts(b->arena, &entry, enters, true);
    LIST_EACH (literal, c->goes_on) {
        Exit exit;
        if (!find_exit(c, *literal, &exit))
            return NULL;
        if (!exit.is_exact)
            test_overshoot(c, &exit, c->goes_on.count == 1 && !c->limits.count);
        Value *before = ir_sub(b, exit.line.first, exit.line.slope);
        Affine form = affine_of(before);
        before = is_constant(exit.line.slope) ? before : emit_affine(b, &form);
        bool is_tested = literal->value->op->operands[0]->type == IR_I32 &&
                         take_entry_test(b, &entry, *literal, &exit, before);
        Value *turns = count_from(c, &exit, is_tested ? before : exit.line.first);
        turns = ir_with(b, OP_ADD, turns, !is_tested);
        count = count ? ir_binary(b, OP_UMIN, count, turns) : turns;
    }
    return count && entry.count ? ir_select(b, enters, count, ir_i32(b, 0)) : count;
}

/* For a counter with constant ends that follows no line, such as one with steps of 0.1. */
static Value *count_by_trial(const Counting *c)
{
    Builder *b = c->r->b;
    const Region *body = c->loop->regions[0];
    const Op *test = body->yields.items[0]->op;
    if (!test || !op_has(test, COMPARES) ||
        !is_integer_constant(rewritten(c->r, c->loop->operands[0]), 1))
        return NULL;
    int side = is_invariant(c, test->operands[0]);
    const Op *step = test->operands[side]->op;
    if (!step || (step->code != OP_ADD && step->code != OP_SUB) || step->operands[0]->op ||
        step->operands[0]->region != body ||
        body->yields.items[step->operands[0]->index] != step->results[0] ||
        !is_invariant(c, step->operands[1]) || !is_invariant(c, test->operands[!side]))
        return NULL;
    Value *sides[2], *by = rewritten(c->r, step->operands[1]);
    sides[side] = rewritten(c->r, c->loop->operands[step->operands[0]->index]);
    sides[!side] = rewritten(c->r, test->operands[!side]);
    bool is_decided = is_constant(sides[0]) && is_constant(sides[1]) && is_constant(by);
    for (int turns = 1; turns <= MAX_TRIED_TURNS && is_decided; turns++) {
        sides[side] = ir_binary(b, step->code, sides[side], by);
        if (is_integer_constant(ir_binary(b, test->code, sides[0], sides[1]), 0))
            return ir_i32(b, turns);
    }
    return NULL;
}

/* Others are as cheap to carry as to compute. */
static bool steers_anything(const Op *loop, const Value *carried)
{
    REGION_WALK (op, loop->regions[0]) {
        bool steers = op_has(op, EDGE_RULE) || op_has(op, COMPARES) || is_loop(op) ||
                      op->code == OP_GET || op->code == OP_SET || op->code == OP_LOAD;
        for (int i = 0; i < op->operand_count && steers; i++)
            if (follows_from(op->operands[i], carried))
                return true;
    }
    return false;
}

static Value *point_on(Builder *b, Line line, Value *turn, IrType type)
{
    Value *at = ir_add(b, line.first, ir_mul(b, turn, line.slope));
    return is_float(type) ? ir_convert(b, OP_ITOF, type, at) : ir_convert(b, OP_EXTEND, type, at);
}

/* A line for each carried value that is a counter. NULL if none is. */
static Line *find_counters(Counting *c, Value *count)
{
    Line *lines = NULL;
    for (int i = 0; i < c->loop->result_count; i++) {
        Line line;
        c->condition = ir_bool(c->r->b, true);
        c->limits.count = 0;
        if (!find_counter(c, i, &line) || !steers_anything(c->loop, loop_carried(c->loop, i)))
            continue;
        test_limits(c, count);
        if (!assume(c->tests, c->condition))
            continue;
        lines = lines ? lines : NEW_ARRAY(c->r->b->arena, Line, c->loop->result_count);
        lines[i] = line;
    }
    return lines;
}

static void emit_counted(const Counting *c, Value *count, const Line *lines)
{
    Rewriter *r = c->r;
    const Op *loop = c->loop;
    const Region *body = loop->regions[0];
    int first = loop->code == OP_FOR;
    Op *counted =
        ir_begin_for(r->b, count, rewritten_all(r, loop->operands + first, loop->result_count));
    counted->as = loop->as;
    replace_all(r, body->arguments.items, counted->regions[0]->arguments.items + !first,
                body->arguments.count);
    if (!first)
        replace(r, loop_carried(loop, 0), ir_bool(r->b, true));
    for (int i = 0; i < loop->result_count && lines; i++)
        if (lines[i].first)
            replace(r, loop_carried(loop, i),
                    point_on(r->b, lines[i], loop_index(counted), loop->results[i]->type));
    replace_all(r, loop->results, ir_end(r->b, inline_region(r, body, NULL)), loop->result_count);
    if (!first)
        replace(r, loop->results[0], ir_bool(r->b, false));
    for (int i = 0; i < loop->result_count && lines; i++) {
        Value *next = body->yields.items[i];
        /* A turn that is broken off leaves the counter short of its line. */
        bool always_steps = step_between(&(Counting){r, .loop = loop}, loop_carried(loop, i), next,
                                         MAX_DEPTH) != NULL;
        if (lines[i].first && always_steps)
            replace(r, loop->results[i], point_on(r->b, lines[i], count, next->type));
    }
}

bool count_loop(Rewriter *r, Tests *tests, const Op *loop)
{
    Counting c = {r, tests, loop, .condition = ir_bool(r->b, true)};
    add_conjuncts(r->b->arena, &c.goes_on, loop->regions[0]->yields.items[0], true);
    Value *count = loop_carried(loop, 0)->lanes ? NULL : count_by_lines(&c);
    if (count)
        test_limits(&c, count);
    if (!count || !assume(tests, c.condition))
        count = count_by_trial(&c);
    if (count)
        emit_counted(&c, count, find_counters(&c, count));
    return count != NULL;
}

bool derive_counters(Rewriter *r, Tests *tests, const Op *loop)
{
    Counting c = {r, tests, .loop = loop};
    Value *count = rewritten(r, loop->operands[0]);
    const Line *lines = find_counters(&c, count);
    if (lines)
        emit_counted(&c, count, lines);
    return lines != NULL;
}

static bool skip_decided(Rewriter *r, Op *op)
{
    const Literal *literal = r->context;
    if (op == literal->value->op)
        replace(r, literal->value, ir_bool(r->b, literal->truth));
    return op == literal->value->op;
}

bool trim_loop(Rewriter *r, Tests *tests, const Op *loop)
{
    Builder *b = r->b;
    TurnLimits limits = find_turn_limits(b->arena, loop);
    LIST_EACH (limit, limits) {
        Value *count = rewritten(r, loop->operands[0]), *bound = rewritten(r, limit->bound);
        /* Elements that go through a loop together should stay together. */
        if (!limit->is_end || (is_uniform(count) && !is_uniform(bound)))
            continue;
        Affine end = affine_of(bound);
        end.constant += limit->offset;
        Value *fits = never_wraps(&tests->bounder, &end);
        Range turns = range_of(&tests->bounder, count);
        Affine unshifted = affine_of(bound);
        also(b, &fits, never_wraps(&tests->bounder, &unshifted));
        also(b, &fits, lies_within(b, turns, 0, MAX_LIMITED_TURNS));
        if (!turns.is_known || !assume(tests, fits))
            continue;
        Value *last = ir_with(b, OP_MAX, ir_with(b, OP_ADD, bound, limit->offset), 0);
        Op shorter = *loop;
        shorter.operands =
            arena_copy(b->arena, loop->operands, sizeof(Value *) * (size_t)loop->operand_count);
        Rewriter inner = {.b = b, .hook = skip_decided, .context = &limit->literal, .outer = r};
        shorter.operands[0] = ir_assume(b, ir_min(b, count, last), 0, MAX_LIMITED_TURNS);
        copy_op(&inner, &shorter);
        replace_all(r, loop->results,
                    rewritten_all(&inner, loop->results, loop->result_count).items,
                    loop->result_count);
        return true;
    }
    return false;
}
