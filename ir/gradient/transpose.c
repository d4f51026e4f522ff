/* Emits a reversed map: first the map itself, which keeps the additions that must stay atomic and
 * stores what the others need; then the gathers and reductions that stand for those others. */
#include "ir/gradient/taps.h"
#include "ir/streams.h"

/* An input's adjoint. */
typedef struct {
    const Tap *tap;
    Value *turned;  /* the adjoint, with the map's axes */
    Value *is_same; /* whether it has the map's extents too */
    Value *full;    /* what the map stores to: `turned` if so, else a stream to reduce from */
} Input;

typedef struct {
    const Transposition *t;
    Map taps, inputs; /* a site to its tap; a tap to its Input */
} Stage;

static Input start_input(Transposition *t, Tap *tap)
{
    Builder *b = t->v->b;
    Target *target = tap->target;
    Value *adjoint = new_adjoint(t->v, target->stream, target->layout, tap->kind == TAP_REPEATED);
    LIST_PUSH(t->v->arena, target->parts, adjoint);
    Input input = {tap, turned_to_frame(b, adjoint, tap->frame), ir_bool(b, true), NULL};
    for (int axis = 0; axis < AXES && tap->kind == TAP_OWN; axis++) {
        const Value *subscript = tap->sites.items[0]->operands[ACCESS_X + axis];
        Value *own = ir_extent(b, adjoint, axis);
        if (subscript != position_in(t, tap->frame[axis]))
            input.is_same =
                ir_and(b, input.is_same, ir_eq(b, own, t->draft->operands[tap->frame[axis]]));
    }
    input.full = tap->kind == TAP_OWN ? input.turned : NULL;
    if (is_integer_constant(input.is_same, 1))
        return input;
    LIST_EACH (other, t->taps)
        if ((*other)->kind == TAP_REPEATED)
            tap->kind = TAP_EITHER;
    if (tap->kind == TAP_EITHER)
        return (Input){tap, input.turned, input.is_same, NULL};
    ir_begin_if(b, input.is_same);
    ir_next_region(b, VALUES(input.turned));
    Value *apart =
        ir_temporary(b, ir_i32(b, AXES), t->draft->operands, target->layout->derivative_size);
    input.full = ir_end(b, VALUES(apart))[0];
    return input;
}

static void compute_input(const Transposition *t, const Input *input)
{
    Builder *b = t->v->b;
    const ElementLayout *layout = input->tap->target->layout;
    Value *position[AXES];
    begin_map_over(b, t->draft->as.operation.name, t->draft->operands, position);
    Values shares = share_at(t, input->tap, position);
    for (int i = 0; i < shares.count; i++)
        ir_store(b,
                 real_place(input->turned, position, layout, &layout->reals.items[i], ROLE_OUTPUT),
                 shares.items[i]);
    ir_end(b, NO_VALUES);
}

static void finish_input(Transposition *t, const Input *input)
{
    Builder *b = t->v->b;
    if (input->tap->kind == TAP_REPEATED)
        sum_repeats(t, input->tap, NULL, input->turned);
    if (is_integer_constant(input->is_same, 1))
        return;
    ir_begin_if(b, input->is_same);
    if (input->tap->kind == TAP_EITHER)
        compute_input(t, input);
    ir_next_region(b, NO_VALUES);
    /* An empty reduction stores nothing. */
    ir_begin_if(b, ir_with(b, OP_EQ, element_count(b, t->draft->operands), 0));
    Value *zeros = new_adjoint(t->v, input->turned, input->tap->target->layout, true);
    ir_effect(b, OP_COPY, VALUES(input->turned, zeros), NULL);
    ir_end(b, NO_VALUES);
    sum_repeats(t, input->tap, input->full, input->turned);
    ir_end(b, NO_VALUES);
}

static void store_input(const Stage *stage, const Rewriter *r, const Input *input)
{
    Builder *b = r->b;
    const ElementLayout *layout = input->tap->target->layout;
    Values position = rewritten_all(r, stage->t->draft->regions[0]->arguments.items, AXES);
    LIST_EACH (real, layout->reals) {
        Value *sum = NULL;
        LIST_EACH (site, input->tap->sites) {
            Value *term = rewritten(r, (*site)->operands[ACCESS_VALUE]);
            if ((*site)->as.access.offset == real->derivative_offset)
                sum = sum ? ir_add(b, sum, term) : term;
        }
        ir_store(b, real_place(input->full, position.items, layout, real, ROLE_OUTPUT),
                 sum ? sum : ir_zero(b, real->type));
    }
}

static bool may_be_atomic(const Transposition *t, const Tap *tap)
{
    const Value *fits = room_for_spills(t, tap->sites.items[0]->parent);
    return tap->kind == TAP_ATOMIC || (fits && !is_integer_constant(fits, 1));
}

static bool stage_op(Rewriter *r, Op *op)
{
    const Stage *stage = r->context;
    const Tap *tap = map_get(&stage->taps, op);
    for (int i = 0; op == op->parent->first && i < op->parent->arguments.count; i++)
        store_spill(stage->t, r, op->parent->arguments.items[i]);
    if (!tap) {
        copy_op(r, op);
        for (int i = 0; i < op->result_count; i++)
            store_spill(stage->t, r, op->results[i]);
    } else if (may_be_atomic(stage->t, tap)) {
        Place place = rewritten_place(r, op);
        if (tap->kind != TAP_ATOMIC)
            place.guard =
                ir_and(r->b, place.guard, ir_not(r->b, room_for_spills(stage->t, op->parent)));
        place.access.role = ROLE_SCATTER;
        /* A sum from +0 is never -0, so adding 0 changes nothing. Masks give many, and a GPU
         * cannot add them without waiting for the element. */
        Value *term = rewritten(r, op->operands[ACCESS_VALUE]);
        Value *counts = ir_binary(r->b, OP_NE, term, ir_zero(r->b, term->type));
        place.guard = ir_and(r->b, place.guard, counts);
        ir_atomic_add(r->b, place, term);
    } else if (tap->kind == TAP_OWN && op == tap->sites.items[tap->sites.count - 1]) {
        store_input(stage, r, map_get(&stage->inputs, tap));
    }
    return true;
}

void transpose_map(Reversal *v, const Op *draft, Targets targets, SpareAxes spare)
{
    Transposition t = {v, draft, find_variance(v->arena, draft), .spare = spare};
    Stage stage = {.t = &t};
    find_taps(&t, targets);
    LIST_EACH (tap, t.taps) {
        LIST_EACH (site, (*tap)->sites)
            map_set(v->arena, &stage.taps, *site, *tap);
        if ((*tap)->kind != TAP_OWN && (*tap)->kind != TAP_REPEATED)
            continue;
        Input input = start_input(&t, *tap);
        map_set(v->arena, &stage.inputs, *tap, arena_copy(v->arena, &input, sizeof input));
    }
    choose_spills(&t);
    sum_scalars_ahead(&t);
    copy_op(&(Rewriter){.b = v->b, .hook = stage_op, .context = &stage}, (Op *)draft);
    v->b->location = draft->location;
    LIST_EACH (tap, t.taps)
        if (map_get(&stage.inputs, *tap))
            finish_input(&t, map_get(&stage.inputs, *tap));
    LIST_EACH (item, targets) {
        Target *target = *item;
        Taps gathered = taps_of_kind(&t, target, TAP_GATHER);
        Value *part = gathered.count ? gather_taps(&t, gathered) : NULL;
        if (part)
            LIST_PUSH(v->arena, target->parts, part);
        LIST_EACH (tap, t.taps)
            if ((*tap)->target == target && may_be_atomic(&t, *tap) &&
                !contains_value(target->parts, target->stream))
                LIST_PUSH(v->arena, target->parts, target->stream);
        if (!target->scalars.count)
            sum_taps(&t, taps_of_kind(&t, target, TAP_SUM));
    }
}
