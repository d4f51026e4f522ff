/* Finds the elements and turns at which a tap has given subscripts. Each axis is an equation. It is
 * solved for a few of its variables, its *pivots*, and all other variables are looped over: in
 * `x + k` the pivot is x, and in the flat `y * width + x + k` they are y and then x. */
#include "ir/analysis/variance.h"
#include "ir/gradient/taps.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

#include <stdlib.h>

enum { SHORTEST_ROW = 16 }; /* a smaller constant factor is a stride, not the length of a row */

typedef struct {
    const Coordinate *coordinate;
    Value *wanted;
    Values pivots; /* the most significant first */
    bool is_solved;
} Equation;

typedef struct {
    Slice slice;
    Builder *b;
    Value *pending;   /* conditions that are yet to be tested */
    Value *is_filled; /* the host's test that no spare axis is empty, until a bound takes it in */
    bool is_fast;     /* the tap is in a `fast for`, whose gradient has the same freedom */
    Equation equations[AXES];
    Values taken; /* the variables that an equation, or the caller, gives a value */
} Solver;

static bool is_unknown(Values known, const Term *term)
{
    return term->variable && !contains_value(known, term->variable);
}

static int count_unknowns(Values known, const Affine *form)
{
    int count = 0;
    LIST_EACH (term, *form)
        count += is_unknown(known, term);
    return count;
}

static int64_t significance(const Term *term)
{
    int64_t factors = 0;
    while (factors < MAX_FACTORS && term->factors[factors])
        factors++;
    return factors ? factors << 32 : llabs(term->scale) >= SHORTEST_ROW ? llabs(term->scale) : 0;
}

/* Of variables that step alike, the one with the longest range is the best to solve for. */
static bool is_better_pivot(const Value *variable, const Value *than)
{
    int axis = position_axis(variable), other = position_axis(than);
    return axis >= 0 ? other < 0 || axis < other : other < 0 && variable->id > than->id;
}

static Values choose_pivots(Arena *arena, Values known, const Affine *form)
{
    Values pivots = {0};
    for (int64_t above = INT64_MAX;;) {
        const Term *best = NULL;
        LIST_EACH (term, *form) {
            int64_t own = significance(term);
            if (!is_unknown(known, term) || own >= above || contains_value(pivots, term->variable))
                continue;
            if (!best || own > significance(best) ||
                (own == significance(best) && is_better_pivot(term->variable, best->variable)))
                best = term;
        }
        if (!best)
            return pivots;
        LIST_PUSH(arena, pivots, best->variable);
        above = significance(best);
    }
}

/* The equations with the fewest unknowns go first, and may settle those of the others. */
static void order_equations(Solver *s, const Tap *tap, Value *const at[AXES])
{
    Values known = {0};
    LIST_EACH (variable, s->taken)
        LIST_PUSH(s->b->arena, known, *variable);
    for (int i = 0, done = 0; i < AXES; i++) {
        int best = -1;
        for (int axis = 0; axis < AXES; axis++)
            if (!(done >> axis & 1) && (best < 0 || count_unknowns(known, &tap->at[axis].form) <
                                                        count_unknowns(known, &tap->at[best].form)))
                best = axis;
        done |= 1 << best;
        const Affine *form = &tap->at[best].form;
        s->equations[i] =
            (Equation){&tap->at[best], at[best], choose_pivots(s->b->arena, known, form), false};
        LIST_EACH (term, *form)
            if (is_unknown(known, term))
                LIST_PUSH(s->b->arena, known, term->variable);
        LIST_EACH (pivot, s->equations[i].pivots)
            LIST_PUSH(s->b->arena, s->taken, *pivot);
    }
}

/* With no variable, the part of the form that the host knows. */
static Value *coefficient_of(Builder *b, const Affine *form, const Value *variable)
{
    Value *sum = ir_i32(b, variable ? 0 : form->constant);
    LIST_EACH (term, *form) {
        if (term->variable != variable)
            continue;
        Value *product = ir_i32(b, term->scale);
        for (int i = 0; i < MAX_FACTORS && term->factors[i]; i++)
            product = ir_mul(b, product, term->factors[i]);
        sum = ir_add(b, sum, product);
    }
    return sum;
}

static Value *less_multiple(Builder *b, Value *rest, Value *coefficient, Value *value)
{
    return is_integer_constant(coefficient, -1) ? ir_add(b, rest, value)
                                                : ir_sub(b, rest, ir_mul(b, value, coefficient));
}

static void demand(Solver *s, Value *condition)
{
    s->pending = ir_and(s->b, s->pending, condition);
}

static void test_pending(Solver *s)
{
    narrow_slice(&s->slice, s->pending);
    s->pending = ir_bool(s->b, true);
}

static Value *divide_exactly(Solver *s, Value *rest, int64_t divisor, Value *bound)
{
    Builder *b = s->b;
    rest = divisor < 0 ? ir_unary(b, OP_NEG, rest) : rest;
    Value *quotient = ir_with(b, OP_UDIV, rest, llabs(divisor));
    if (llabs(divisor) > 1) {
        demand(s, ir_le(b, ir_i32(b, 0), rest));
        demand(s, ir_with(b, OP_EQ, ir_with(b, OP_UREM, rest, llabs(divisor)), 0));
    }
    /* As a branch of its own it would stay in the interior, and keep taps from sharing loads. */
    bound = ir_select(b, s->is_filled, bound, ir_i32(b, 0));
    s->is_filled = ir_bool(b, true);
    demand(s, ir_binary(b, OP_IN_RANGE, quotient, bound));
    return quotient;
}

/* Loops over each v below `bound` with `coefficient` * v from `least` to `most`. */
static Value *loop_between(Solver *s, Value *coefficient, Value *least, Value *most, Value *bound)
{
    Builder *b = s->b;
    Value *zero = ir_i32(b, 0), *falls = ir_lt(b, coefficient, zero);
    Value *low = ir_select(b, falls, ir_unary(b, OP_NEG, most), least);
    Value *high = ir_select(b, falls, ir_unary(b, OP_NEG, least), most);
    Value *is_flat = ir_eq(b, coefficient, zero);
    Value *step = ir_with(b, OP_MAX, ir_unary(b, OP_ABS, coefficient), 1);
    Value *before =
        ir_divide_by_uniform(b, ir_with(b, OP_SUB, ir_with(b, OP_MAX, low, 1), 1), step);
    Value *past = ir_select(b, is_flat, bound, ir_with(b, OP_ADD, before, 1));
    Value *first = ir_select(b, ir_lt(b, zero, low), past, zero);
    Value *last = ir_divide_by_uniform(b, ir_max(b, high, zero), step);
    Value *end = ir_select(b, is_flat, bound, ir_min(b, bound, ir_with(b, OP_ADD, last, 1)));
    Value *count = ir_max(b, ir_sub(b, end, first), zero);
    count = ir_select(b, ir_lt(b, high, zero), zero, count);
    test_pending(s);
    return ir_add(b, first, loop_index(ir_begin_for(b, count, NO_VALUES)));
}

static Value *solve_for_pivot(Solver *s, const Equation *equation, int index, Value *rest)
{
    Builder *b = s->b;
    const Affine *form = &equation->coordinate->form;
    const Value *pivot = equation->pivots.items[index];
    Value *coefficient = coefficient_of(b, form, pivot), *bound = bound_of(s->slice.t, pivot);
    if (index + 1 == equation->pivots.count && is_constant(coefficient) && coefficient->facts.low)
        return divide_exactly(s, rest, coefficient->facts.low, bound);
    Value *least = rest, *most = rest;
    for (int i = index + 1; i < equation->pivots.count; i++) {
        const Value *later = equation->pivots.items[i];
        Value *last = ir_with(b, OP_SUB, bound_of(s->slice.t, later), 1);
        Value *reach = ir_mul(b, last, coefficient_of(b, form, later));
        least = ir_sub(b, least, ir_with(b, OP_MAX, reach, 0));
        most = ir_sub(b, most, ir_with(b, OP_MIN, reach, 0));
    }
    return loop_between(s, coefficient, least, most, bound);
}

/* Does nothing while a variable other than its pivots has no value. */
static void solve_equation(Solver *s, Equation *equation)
{
    Builder *b = s->b;
    Rewriter *r = &s->slice.r;
    const Affine *form = &equation->coordinate->form;
    LIST_EACH (term, *form)
        if (is_unknown(equation->pivots, term) && !replacement_of(r, term->variable))
            return;
    Value *rest = ir_sub(b, equation->wanted, coefficient_of(b, form, NULL));
    LIST_EACH (term, *form)
        if (is_unknown(equation->pivots, term) && term == term_of(form, term->variable))
            rest = less_multiple(b, rest, coefficient_of(b, form, term->variable),
                                 rewritten(r, term->variable));
    for (int i = 0; i < equation->pivots.count; i++) {
        const Value *pivot = equation->pivots.items[i];
        replace(r, pivot, solve_for_pivot(s, equation, i, rest));
        rest = less_multiple(b, rest, coefficient_of(b, form, pivot), replacement_of(r, pivot));
    }
    if (!equation->pivots.count)
        demand(s, ir_with(b, OP_EQ, rest, 0));
    Value *subscript = equation->coordinate->value;
    if (subscript->op && !is_uniform(subscript))
        replace(r, subscript, equation->wanted);
    equation->is_solved = true;
}

static void solve_what_is_ready(Solver *s)
{
    for (int i = 0; i < AXES; i++)
        if (!s->equations[i].is_solved)
            solve_equation(s, &s->equations[i]);
}

/* The axes that the remaining equations find, if each is one position that steps by 1; else 0. */
static int sliding_axes(const Solver *s)
{
    int axes = 0;
    for (const Equation *e = s->equations; e < s->equations + AXES; e++) {
        if (e->is_solved)
            continue;
        const Value *pivot = e->pivots.count == 1 ? e->pivots.items[0] : NULL;
        if (!pivot || position_axis(pivot) < 0 || scale_of(&e->coordinate->form, pivot) != 1)
            return 0;
        axes |= 1 << position_axis(pivot);
    }
    return axes;
}

static void loop_over(Solver *s, const Value *variable)
{
    if (contains_value(s->taken, variable))
        return;
    Op *loop = ir_begin_for(s->b, bound_of(s->slice.t, variable), NO_VALUES);
    loop->as.is_fast = s->is_fast;
    replace(&s->slice.r, variable, loop_index(loop));
}

void gather_tap(const Transposition *t, const Tap *tap, Value *const at[AXES],
                Value *const spare[AXES], Values sums)
{
    Builder *b = t->v->b;
    Solver s = {begin_slice(t), b, .pending = ir_bool(b, true), .is_filled = ir_bool(b, true)};
    for (int axis = 0; axis < AXES; axis++) {
        Value *position = position_in(t, axis), *extent = bound_of(t, position);
        if (!(t->spare.all >> axis & 1) && extent->facts.high > 1)
            continue;
        replace(&s.slice.r, position, spare[axis]);
        /* The caller's position is 0, or within the extent. */
        if (!((t->spare.all & ~t->spare.unsure) >> axis & 1))
            also(b, &s.is_filled, ir_lt(b, ir_i32(b, 0), extent));
        LIST_PUSH(b->arena, s.taken, position);
    }
    LIST_EACH (op, tap->path)
        s.is_fast |= is_loop(*op) && (*op)->as.is_fast;
    order_equations(&s, tap, at);
    solve_what_is_ready(&s);
    test_pending(&s);
    for (int axis = AXES - 1; axis >= 0; axis--)
        loop_over(&s, position_in(t, axis));
    Values indices = indices_around(b->arena, tap->sites.items[0]->parent);
    LIST_EACH (index, indices)
        loop_over(&s, *index);
    int sliding = sliding_axes(&s);
    solve_what_is_ready(&s);
    if (!sliding || !pad_with_zeros(&s.slice, tap, sliding, s.pending))
        test_pending(&s);
    narrow_slice(&s.slice, s.is_filled);
    finish_slice(&s.slice, tap, sums_for_sites(b, tap, sums).items);
}
