/* Taps that many elements share become reductions: a constant's, a filter's weights, a bias.
 *
 * Every position and turn is a dimension of the reduction. Those in the subscripts are kept, and
 * the rest are summed. What comes out is small, and a map over the kept dimensions adds it to the
 * target, edge rules and all; that map is then transposed in its turn. */
#include "ir/analysis/variance.h"
#include "ir/gradient/taps.h"
#include "ir/plan/variants.h"
#include "ir/streams.h"

typedef struct {
    Transposition *t;
    Builder *b;
    Taps taps;
    Values summed[AXES], kept[AXES]; /* the variables that share an axis, the fastest first */
    ElementLayout layout;            /* a real for each site */
} Totals;

static void begin_sum(const Transposition *t, Value *const source[AXES], Value *const target[AXES],
                      Value *position[AXES])
{
    Builder *b = t->v->b;
    begin_reduction(b, variant_name(b, t->draft, "sum"), source, target, position);
}

void sum_repeats(Transposition *t, const Tap *tap, Value *full, Value *target)
{
    Builder *b = t->v->b;
    const ElementLayout *layout = tap->target->layout;
    Value *extents[AXES], *position[AXES];
    extents_of(b, target, extents);
    begin_sum(t, t->draft->operands, extents, position);
    Values terms = full ? NO_VALUES : share_at(t, tap, position);
    for (int i = 0; full && i < layout->reals.count; i++)
        LIST_PUSH(
            b->arena, terms,
            ir_load(b, real_place(full, position, layout, &layout->reals.items[i], ROLE_INPUT)));
    end_sum(b, terms, target, layout);
}

static Value *product_of_bounds(const Totals *s, Values variables, Value *product)
{
    Builder *b = s->b;
    LIST_EACH (variable, variables) {
        Value *bound = bound_of(s->t, *variable);
        if (is_integer_constant(product, 1)) {
            product = ir_assume(b, bound, 0, INT32_MAX);
            continue;
        }
        Value *wide = ir_extend(b, product);
        wide = ir_mul(b, wide, ir_convert(b, OP_UEXTEND, IR_I64, bound));
        ir_effect(b, OP_REQUIRE, VALUES(ir_with(b, OP_LE, wide, INT32_MAX)),
                  &(Attributes){.text = "this gradient needs loops of below 2^31 turns in all"});
        product = ir_assume(b, ir_mul(b, product, bound), 0, INT32_MAX);
    }
    return product;
}

static void take_apart(const Totals *s, Rewriter *r, int axis, Value *index)
{
    Builder *b = s->b;
    Values summed = s->summed[axis], kept = s->kept[axis];
    for (int i = 0; i < summed.count + kept.count; i++) {
        const Value *variable = i < summed.count ? summed.items[i] : kept.items[i - summed.count];
        Value *bound = bound_of(s->t, variable);
        Value *above = i + 1 == summed.count + kept.count
                           ? ir_i32(b, 0)
                           : ir_divide_by_uniform(b, index, ir_with(b, OP_MAX, bound, 1));
        replace(r, variable, ir_sub(b, index, ir_mul(b, above, bound)));
        index = above;
    }
}

static void reduce_taps(Totals *s, Value **partial)
{
    Builder *b = s->b;
    Value *source[AXES], *target[AXES], *position[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        target[axis] = product_of_bounds(s, s->kept[axis], ir_i32(b, 1));
        source[axis] = product_of_bounds(s, s->summed[axis], target[axis]);
    }
    if (!*partial)
        *partial =
            ir_name(ir_temporary(b, ir_i32(b, AXES), target, s->layout.derivative_size), "totals");
    bool has_strips = !s->kept[0].count && gains_from_strips(s->t, s->taps);
    if (has_strips) {
        ir_begin_if(b, has_room_for_strips(s->t, s->taps));
        sum_in_strips(s->t, s->taps, *partial, &s->layout);
        ir_next_region(b, NO_VALUES);
    }
    begin_sum(s->t, source, target, position);
    Values sums = new_sums(b, &s->layout);
    Value **next = sums.items;
    LIST_EACH (tap, s->taps) {
        Slice slice = begin_slice(s->t);
        for (int axis = 0; axis < AXES; axis++)
            take_apart(s, &slice.r, axis, position[axis]);
        finish_slice(&slice, *tap, next);
        next += (*tap)->sites.count;
    }
    end_sum(b, values_of_sums(b, sums), *partial, &s->layout);
    if (has_strips)
        ir_end(b, NO_VALUES);
}

/* The totals are 0 where the tap's own guard failed, but the subscripts may be out of range. */
static Place place_in_target(const Totals *s, const Tap *tap, const Rewriter *r)
{
    Builder *b = s->b;
    Place place = {.stream = tap->target->stream, .guard = ir_bool(b, true)};
    for (int axis = 0; axis < AXES; axis++) {
        const Coordinate *at = &tap->at[axis];
        Affine form = at->form;
        LIST_EACH (term, form)
            term->variable = term->variable ? rewritten(r, term->variable) : NULL;
        for (int i = 0; i < form.count; i++)
            if (form.items[i].variable && is_constant(form.items[i].variable))
                form.items[i--] = form.items[--form.count];
        Value *index = emit_affine(b, &form), *extent = ir_extent(b, place.stream, axis);
        place.at[axis] = at->rule == NO_RULE ? index : ir_binary(b, at->rule, index, extent);
        place.guard =
            ir_and(b, place.guard,
                   ir_binary(b, OP_IN_RANGE, at->rule == NO_RULE ? index : ir_i32(b, 0), extent));
    }
    return place;
}

static void spread_totals(const Totals *s, Value *partial)
{
    Builder *b = s->b;
    Values variables = s->taps.items[0]->variables;
    Value *extents[AXES], *position[AXES], *at[AXES];
    for (int i = 0; i < AXES; i++)
        extents[i] = i < variables.count
                         ? ir_assume(b, bound_of(s->t, variables.items[i]), 0, INT32_MAX)
                         : ir_i32(b, 1);
    begin_map_over(b, s->t->draft->as.operation.name, extents, position);
    b->region->owner->as.operation.is_minor = true;
    Rewriter r = {.b = b};
    replace_all(&r, variables.items, position, variables.count);
    for (int axis = 0; axis < AXES; axis++) {
        at[axis] = ir_i32(b, 0);
        for (int i = s->kept[axis].count - 1; i >= 0; i--) {
            Value *variable = s->kept[axis].items[i];
            at[axis] =
                ir_add(b, ir_mul(b, at[axis], bound_of(s->t, variable)), rewritten(&r, variable));
        }
    }
    const Real *real = s->layout.reals.items;
    LIST_EACH (tap, s->taps) {
        Place place = place_in_target(s, *tap, &r);
        LIST_EACH (site, (*tap)->sites) {
            place.access = (*site)->as.access;
            ir_atomic_add(b, place,
                          ir_load(b, real_place(partial, at, &s->layout, real++, ROLE_MEMORY)));
        }
    }
    Target *target = s->taps.items[0]->target;
    transpose_map(s->t->v, ir_end_draft(b, NO_VALUES), (Targets){&target, 1, 0}, (SpareAxes){0});
}

static void place_variable(Totals *s, Value *variable, int axis)
{
    Values *list = contains_value(s->taps.items[0]->variables, variable) ? s->kept : s->summed;
    LIST_PUSH(s->b->arena, list[axis], variable);
}

/* Whether a loop reads along the row of a stream, and each element has a row of its own. */
static bool walks_along_rows(const Value *index)
{
    REGION_WALK (op, index->region) {
        if (op->code != OP_LOAD)
            continue;
        Affine along = course_of(op->operands[ACCESS_X]),
               across = course_of(op->operands[ACCESS_Y]);
        if (term_of(&along, index) && across.count == 1 && across.items[0].variable &&
            position_axis(across.items[0].variable) == 0)
            return true;
    }
    return false;
}

static void sum_alike(Transposition *t, Taps taps)
{
    Totals s = {t, t->v->b, .taps = taps};
    Target *target = taps.items[0]->target;
    Values indices = indices_around(s.b->arena, taps.items[0]->sites.items[0]->parent);
    bool turns_lead = indices.count && walks_along_rows(indices.items[indices.count - 1]);
    while (indices.count)
        place_variable(&s, indices.items[--indices.count], turns_lead ? 0 : TURN_AXIS);
    for (int axis = 0; axis < AXES; axis++)
        place_variable(&s, position_in(t, axis), axis + (turns_lead && axis + 1 < AXES));
    LIST_EACH (tap, taps) {
        LIST_EACH (site, (*tap)->sites) {
            int offset = target->holds_scalars ? (*site)->as.access.offset
                                               : s.layout.reals.count * type_size(IR_F64);
            LIST_PUSH(s.b->arena, s.layout.reals,
                      (Real){offset, offset, (*site)->results[0]->type});
        }
    }
    s.layout.derivative_size = target->holds_scalars ? target->layout->derivative_size
                                                     : s.layout.reals.count * type_size(IR_F64);
    Value *partial = target->holds_scalars ? target->stream : NULL;
    reduce_taps(&s, &partial);
    if (!target->holds_scalars)
        spread_totals(&s, partial);
}

static const Value *innermost_index(Arena *arena, const Tap *tap)
{
    Values indices = indices_around(arena, tap->sites.items[0]->parent);
    return indices.count ? indices.items[indices.count - 1] : NULL;
}

static bool are_alike(Arena *arena, const Tap *first, const Tap *second)
{
    LIST_EACH (variable, first->variables)
        if (!contains_value(second->variables, *variable))
            return false;
    return first->variables.count == second->variables.count &&
           innermost_index(arena, first) == innermost_index(arena, second);
}

void sum_taps(Transposition *t, Taps taps)
{
    Arena *arena = t->v->arena;
    while (taps.count) {
        Taps alike = {0}, others = {0};
        LIST_PUSH(arena, alike, taps.items[0]);
        for (int i = 1; i < taps.count; i++) {
            Taps *list = are_alike(arena, taps.items[0], taps.items[i]) ? &alike : &others;
            LIST_PUSH(arena, *list, taps.items[i]);
        }
        sum_alike(t, alike);
        taps = others;
    }
}

Values read_scalars(Builder *b, const Target *target)
{
    Values scalars = {0};
    LIST_EACH (real, target->layout->reals) {
        Place place =
            real_place(target->stream, (Value *[AXES]){0}, target->layout, real, ROLE_MEMORY);
        LIST_PUSH(b->arena, scalars, ir_read(b, place));
    }
    return scalars;
}

void sum_scalars_ahead(Transposition *t)
{
    Taps taps = {0};
    bool has_atomics = false;
    LIST_EACH (tap, t->taps) {
        has_atomics |= (*tap)->kind == TAP_ATOMIC;
        if ((*tap)->target->holds_scalars && (*tap)->kind != TAP_SUM)
            return;
        if ((*tap)->target->holds_scalars)
            LIST_PUSH(t->v->arena, taps, *tap);
    }
    if (!has_atomics || !taps.count || t->spills.count)
        return;
    sum_taps(t, taps);
    taps.items[0]->target->scalars = read_scalars(t->v->b, taps.items[0]->target);
}
