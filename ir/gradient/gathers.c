/* A target's gather is two maps. The first takes each element's own subscripts, as if every edge
 * rule were `zero`, and so is as plain a stencil or product as the primal. The second adds what the
 * edge rules fold back, and visits only the border. It also covers the spare axes. A small stencil
 * needs no second map. */
#include "ir/gradient/taps.h"
#include "ir/plan/variants.h"

enum { SHARES = 16, MOST_SHARED_BORDER = 1 << 18 };

typedef struct {
    Transposition *t;
    Builder *b;
    Taps taps;
    Value *result, *extents[AXES];
    const ElementLayout *layout;
    Value *first[AXES], *last[AXES]; /* of the subscripts that have an edge rule, or NULL */
    Value *low[AXES], *band[AXES]; /* the border's width at the start, and at both ends together */
} Gather;

static void gather_all(const Gather *g, bool is_stencil)
{
    Builder *b = g->b;
    Value *position[AXES], *zero = ir_i32(b, 0);
    begin_map_over(b, g->t->draft->as.operation.name, g->extents, position);
    b->region->owner->as.operation.is_minor = g->t->draft->as.operation.is_minor;
    Values sums = new_sums(b, g->layout);
    if (is_stencil)
        gather_stencil(g->t, g->taps, position, sums);
    for (int i = 0; i < g->taps.count && !is_stencil; i++)
        gather_tap(g->t, g->taps.items[i], position, (Value *[]){zero, zero, zero, zero}, sums);
    for (int i = 0; i < sums.count; i++)
        ir_store(
            b, real_place(g->result, position, g->layout, &g->layout->reals.items[i], ROLE_OUTPUT),
            ir_get_variable(b, sums.items[i]));
    emit_gather(g->t, g->taps, ir_end_draft(b, NO_VALUES));
}

/* How many elements at one end take subscripts that go `here` past it, or `there` past the other.
 */
static Value *folded_width(Builder *b, Opcode rule, Value *here, Value *there)
{
    if (rule == OP_WRAP_INDEX)
        return there;
    Value *one_if_any = ir_with(b, OP_MIN, here, 1);
    return rule == OP_CLAMP_INDEX ? one_if_any : ir_add(b, here, one_if_any);
}

static void measure_axis(Gather *g, int axis)
{
    Builder *b = g->b;
    Value *zero = ir_i32(b, 0), *extent = g->extents[axis];
    Range all = {0};
    LIST_EACH (tap, g->taps) {
        if ((*tap)->at[axis].rule == NO_RULE)
            continue;
        Range own = range_of_form(&g->t->bounder, &(*tap)->at[axis].form);
        all.low = all.low ? ir_min(b, all.low, own.low) : own.low;
        all.high = all.high ? ir_max(b, all.high, own.high) : own.high;
    }
    g->low[axis] = g->band[axis] = zero;
    if (!all.low)
        return;
    ir_effect(b, OP_REQUIRE, VALUES(lies_within(b, all, -(1 << 30), INT32_MAX - 1)),
              &(Attributes){.text = "a gradient needs subscripts from -2^30 to 2^31 - 2"});
    g->first[axis] = ir_narrow(b, all.low);
    g->last[axis] = ir_narrow(b, all.high);
    Value *under = ir_max(b, ir_unary(b, OP_NEG, g->first[axis]), zero);
    Value *over = ir_sub(b, ir_max(b, ir_with(b, OP_ADD, g->last[axis], 1), extent), extent);
    Value *low = zero, *high = zero;
    LIST_EACH (tap, g->taps) {
        Opcode rule = (*tap)->at[axis].rule;
        low = rule == NO_RULE ? low : ir_max(b, low, folded_width(b, rule, under, over));
        high = rule == NO_RULE ? high : ir_max(b, high, folded_width(b, rule, over, under));
    }
    g->low[axis] = ir_min(b, low, extent);
    high = ir_min(b, high, ir_sub(b, extent, g->low[axis]));
    g->band[axis] = ir_add(b, g->low[axis], high);
}

static void measure_border(Gather *g)
{
    Builder *b = g->b;
    Value *has_spare = ir_bool(b, false);
    for (int axis = 0; axis < AXES; axis++) {
        measure_axis(g, axis);
        if (g->t->spare.unsure >> axis & 1)
            has_spare = ir_or(b, has_spare, ir_lt(b, ir_i32(b, 1), g->t->draft->operands[axis]));
    }
    g->low[0] = ir_select(b, has_spare, g->extents[0], g->low[0]);
    g->band[0] = ir_select(b, has_spare, g->extents[0], g->band[0]);
}

/* Strip `strip` has the band of that axis, all of the faster axes, and the interior of the rest. */
static Value *strip_extent(const Gather *g, int strip, int axis)
{
    return axis < strip    ? g->extents[axis]
           : axis == strip ? g->band[axis]
                           : ir_sub(g->b, g->extents[axis], g->band[axis]);
}

static Value *strip_size(const Gather *g, int strip)
{
    Value *size = ir_i64(g->b, 1);
    for (int axis = 0; axis < AXES; axis++)
        size = ir_mul(g->b, size, ir_extend(g->b, strip_extent(g, strip, axis)));
    return size;
}

static void find_border_element(const Gather *g, Value *number, Value *position[AXES])
{
    Builder *b = g->b;
    Value *strip = ir_i32(b, 0), *within = number, *start = strip;
    for (int next = 1; next < AXES; next++) {
        if (is_integer_constant(g->band[next], 0))
            continue;
        for (int earlier = next - 1; earlier >= 0; earlier--) {
            start = ir_add(b, start, ir_narrow(b, strip_size(g, earlier)));
            if (!is_integer_constant(g->band[earlier], 0))
                break;
        }
        Value *is_past = ir_le(b, start, number);
        strip = ir_select(b, is_past, ir_i32(b, next), strip);
        within = ir_select(b, is_past, ir_sub(b, number, start), within);
    }
    for (int axis = 0; axis < AXES; axis++) {
        Value *is_faster = ir_lt(b, ir_i32(b, axis), strip),
              *is_own = ir_with(b, OP_EQ, strip, axis);
        Value *inside = ir_sub(b, g->extents[axis], g->band[axis]);
        Value *extent = ir_select(b, is_own, g->band[axis], inside);
        extent = ir_select(b, is_faster, g->extents[axis], extent);
        Value *index = ir_binary(b, OP_UREM, within, extent);
        within = ir_binary(b, OP_UDIV, within, extent);
        Value *skipped = ir_select(b, ir_lt(b, index, g->low[axis]), ir_i32(b, 0), inside);
        skipped =
            ir_select(b, is_faster, ir_i32(b, 0), ir_select(b, is_own, skipped, g->low[axis]));
        position[axis] =
            is_integer_constant(g->extents[axis], 1) ? ir_i32(b, 0) : ir_add(b, index, skipped);
    }
}

static Value *divide_down(Builder *b, Value *x, Value *y)
{
    Value *is_negative = ir_with(b, OP_LT, x, 0);
    Value *quotient = ir_binary(b, OP_UDIV, ir_select(b, is_negative, ir_not(b, x), x), y);
    return ir_select(b, is_negative, ir_not(b, quotient), quotient);
}

static Value *loop_from_to(Builder *b, Value *first, Value *last)
{
    Value *end = ir_max(b, ir_with(b, OP_ADD, last, 1), first);
    return ir_add(b, first, loop_index(ir_begin_for(b, ir_sub(b, end, first), NO_VALUES)));
}

/* Loops over the subscripts that `rule` takes to `index`. */
static Value *loop_over_sources(const Gather *g, int axis, Opcode rule, Value *index)
{
    Builder *b = g->b;
    Value *end = ir_with(b, OP_SUB, g->extents[axis], 1);
    Value *first = g->first[axis], *last = g->last[axis];
    if (rule == OP_CLAMP_INDEX) {
        Value *raised = ir_max(b, index, first), *lowered = ir_min(b, index, last);
        first = ir_select(b, ir_with(b, OP_EQ, index, 0), first, raised);
        return loop_from_to(b, first, ir_select(b, ir_eq(b, index, end), last, lowered));
    }
    Value *period = ir_with(b, OP_MAX, rule == OP_WRAP_INDEX ? g->extents[axis] : end, 1);
    first = divide_down(b, first, period);
    Value *copy = loop_from_to(b, first, divide_down(b, last, period));
    if (rule == OP_MIRROR_INDEX) {
        Value *is_reflected = ir_with(b, OP_NE, ir_with(b, OP_AND, copy, 1), 0);
        index = ir_select(b, is_reflected, ir_sub(b, end, index), index);
        ir_begin_if(b, ir_lt(b, index, period));
    }
    return ir_add(b, ir_mul(b, copy, period), index);
}

static bool have_same_rules(const Tap *first, const Tap *second)
{
    for (int axis = 0; axis < AXES; axis++)
        if (first->at[axis].rule != second->at[axis].rule)
            return false;
    return true;
}

/* The subscripts that fold onto an element are dealt out to `count` shares in turn. */
typedef struct {
    Value *own, *count; /* a power of two */
    Value *dealt;       /* a variable */
} Share;

/* For all the taps with the rules of `model`. */
static void gather_folded(const Gather *g, const Tap *model, Value *const position[AXES],
                          Share share, Values sums)
{
    Builder *b = g->b;
    const Region *start = b->region;
    Value *at[AXES], *spare[AXES], *is_new = ir_bool(b, false);
    for (int axis = AXES - 1; axis >= 0; axis--) {
        Opcode rule = model->at[axis].rule;
        spare[axis] = g->t->spare.unsure >> axis & 1
                          ? loop_index(ir_begin_for(b, g->t->draft->operands[axis], NO_VALUES))
                          : ir_i32(b, 0);
        at[axis] =
            rule == NO_RULE ? position[axis] : loop_over_sources(g, axis, rule, position[axis]);
        is_new = ir_or(b, is_new, ir_with(b, OP_NE, spare[axis], 0));
        is_new = ir_or(b, is_new, ir_binary(b, OP_NE, at[axis], position[axis]));
    }
    if (!is_integer_constant(share.count, 1)) {
        Value *dealt = ir_get_variable(b, share.dealt), *mask = ir_with(b, OP_SUB, share.count, 1);
        ir_set_variable(b, share.dealt, ir_with(b, OP_ADD, dealt, 1));
        is_new = ir_and(b, is_new, ir_eq(b, ir_and(b, dealt, mask), share.own));
    }
    ir_begin_if(b, is_new);
    LIST_EACH (tap, g->taps)
        if (have_same_rules(*tap, model))
            gather_tap(g->t, *tap, at, spare, sums);
    while (b->region != start)
        ir_end(b, NO_VALUES);
}

static Values gather_share(const Gather *g, Value *const position[AXES], Share share)
{
    Values sums = new_sums(g->b, g->layout);
    share.dealt = ir_variable(g->b, ir_i32(g->b, 0));
    LIST_EACH (tap, g->taps) {
        Tap **earliest = g->taps.items;
        while (!have_same_rules(*earliest, *tap))
            earliest++;
        if (earliest == tap)
            gather_folded(g, *tap, position, share, sums);
    }
    return values_of_sums(g->b, sums);
}

static void begin_border_map(const Gather *g, const char *role, Value *count, Value *shares,
                             Value *number[AXES])
{
    Builder *b = g->b;
    begin_map_over(b, variant_name(b, g->t->draft, role),
                   (Value *[]){count, shares, ir_i32(b, 1), ir_i32(b, 1)}, number);
    b->region->owner->as.operation.is_minor = true;
}

static bool has_open_window(const Transposition *t, const Coordinate *at)
{
    int variables = 0;
    bool is_open = false;
    LIST_EACH (term, at->form) {
        variables += term->variable != NULL;
        is_open |= term->variable && position_axis(term->variable) < 0 &&
                   !is_constant(bound_of(t, term->variable));
    }
    return at->rule != NO_RULE && variables > 1 && is_open;
}

/* Whether a window's size is known only at run time. A corner takes a whole window for each of its
 * many subscripts, which would keep one thread busy long after the rest. A fixed window is
 * unrolled, and each share would load all its weights. */
static bool folds_open_window(const Gather *g)
{
    for (int i = 0; i < g->taps.count * AXES; i++)
        if (has_open_window(g->t, &g->taps.items[i / AXES]->at[i % AXES]))
            return true;
    return false;
}

static Value *store_shares(const Gather *g, Value *count, Value *shares)
{
    Builder *b = g->b;
    Value *one = ir_i32(b, 1), *number[AXES], *position[AXES];
    Value *stream = ir_temporary(b, ir_i32(b, 2), (Value *[]){count, shares, one, one},
                                 g->layout->derivative_size);
    begin_border_map(g, "shares", count, shares, number);
    find_border_element(g, number[0], position);
    Values sums = gather_share(g, position, (Share){number[1], shares, NULL});
    for (int i = 0; i < sums.count; i++)
        ir_store(b, real_place(stream, number, g->layout, &g->layout->reals.items[i], ROLE_OUTPUT),
                 sums.items[i]);
    ir_end(b, NO_VALUES);
    return ir_name(stream, "shares");
}

static Values add_shares(const Gather *g, Value *stream, Value *element, Value *shares)
{
    Builder *b = g->b;
    Values sums = new_sums(b, g->layout);
    Value *at[AXES] = {element, loop_index(ir_begin_for(b, shares, NO_VALUES))};
    for (int i = 0; i < sums.count; i++) {
        Value *share =
            ir_load(b, real_place(stream, at, g->layout, &g->layout->reals.items[i], ROLE_MEMORY));
        ir_set_variable(b, sums.items[i], ir_add(b, ir_get_variable(b, sums.items[i]), share));
    }
    ir_end(b, NO_VALUES);
    return values_of_sums(b, sums);
}

static void gather_border(const Gather *g)
{
    Builder *b = g->b;
    Value *count = ir_i64(b, 0), *one = ir_i32(b, 1), *number[AXES], *position[AXES];
    for (int strip = 0; strip < AXES; strip++)
        count = ir_add(b, count, strip_size(g, strip));
    if (is_integer_constant(count, 0))
        return;
    ir_effect(b, OP_REQUIRE, VALUES(ir_with(b, OP_LE, count, INT32_MAX)),
              &(Attributes){.text = "a gradient's edge rules must fold onto below 2^31 elements"});
    count = ir_assume(b, ir_narrow(b, count), 0, INT32_MAX);
    Value *shares =
        ir_select(b, ir_with(b, OP_LE, count, MOST_SHARED_BORDER), ir_i32(b, SHARES), one);
    Value *stored = folds_open_window(g) ? store_shares(g, count, shares) : NULL;
    begin_border_map(g, "border", count, one, number);
    find_border_element(g, number[0], position);
    Values sums = stored ? add_shares(g, stored, number[0], shares)
                         : gather_share(g, position, (Share){.count = one});
    for (int i = 0; i < sums.count; i++) {
        Place place =
            real_place(g->result, position, g->layout, &g->layout->reals.items[i], ROLE_SCATTER);
        Value *interior = ir_read(b, place);
        ir_store(b, place, ir_add(b, interior, sums.items[i]));
    }
    ir_end(b, NO_VALUES);
}

Value *gather_taps(Transposition *t, Taps taps)
{
    const Target *target = taps.items[0]->target;
    Gather g = {t, t->v->b, taps, new_adjoint(t->v, target->stream, target->layout, false),
                .layout = target->layout};
    extents_of(g.b, g.result, g.extents);
    if (is_small_stencil(t, taps)) {
        gather_all(&g, true);
        return g.result;
    }
    measure_border(&g);
    gather_all(&g, false);
    gather_border(&g);
    return g.result;
}
