/* A map's reverse is a map over the same positions: it loads adjoints where the primal stored, and
 * adds to them where the primal loaded. taps.h then does away with the atomics. */
#include "ir/analysis/variance.h"
#include "ir/gradient/taps.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

typedef struct MapReversal {
    Map seeds;   /* a stream that the primal writes, to its adjoint */
    Map targets; /* one that it loads from, to its Target */
    Value *holds;
} MapReversal;

/* Only the forward sweep in host code has effects. What an atomic gave cannot be had again, so it
 * becomes a READ, which is refused if anything turns out to need it. */
static bool skip_effect(Rewriter *r, Op *op)
{
    if (op->code == OP_ATOMIC)
        replace(r, op->results[0], ir_read(r->b, rewritten_place(r, op)));
    return op->code == OP_ATOMIC || op->code == OP_STORE || op->code == OP_PUSH;
}

static Place adjoint_place(Reversal *v, const Rewriter *r, const Op *access, Value *adjoint,
                           const Real *real)
{
    const ElementLayout *layout = stream_layout(v, access->operands[ACCESS_STREAM]);
    Place own = rewritten_place(r, access);
    Place place = real_place(adjoint, own.at, layout, real, ROLE_MEMORY);
    int scale = layout->derivative_size / layout->size;
    place.guard = own.guard;
    place.offset = ir_with(v->b, OP_MUL, own.offset, scale);
    LIST_EACH (other, layout->reals)
        if (!is_constant(own.offset) && other->derivative_offset != other->offset * scale)
            refuse_gradient(v, access->location,
                            "a gradient cannot flow through a varying subscript into a struct that "
                            "mixes storage types with others");
    return place;
}

void reverse_access(Reversal *v, const Rewriter *r, const Op *access)
{
    Builder *b = v->b;
    Value *stream = access->operands[ACCESS_STREAM];
    const Real *real =
        is_active(v, stream) ? real_at(stream_layout(v, stream), access->as.access.offset) : NULL;
    if (real && access->code != OP_LOAD) {
        Value *seed = map_get(&v->map->seeds, stream);
        if (seed)
            contribute(v, r, access->operands[ACCESS_VALUE],
                       (Adjoint){ir_load(b, adjoint_place(v, r, access, seed, real)),
                                 .is_masked = !is_constant(access->operands[ACCESS_GUARD])});
    } else if (real && adjoint_of(v, access->results[0])->value) {
        const Target *target = map_get(&v->map->targets, stream);
        Place place = adjoint_place(v, r, access, target->stream, real);
        place.access.role = access->as.access.role;
        for (int axis = 0; axis < AXES; axis++)
            place.at[axis] = integer_subscript(b, place.at[axis], &v->map->holds);
        ir_atomic_add(b, place, adjoint_of(v, access->results[0])->value);
    }
}

static bool take_seeds(Reversal *v, const Rewriter *r, const Op *map, Map *seeds)
{
    Values taken = {0};
    bool has_seed = false;
    REGION_WALK (op, map->regions[0]) {
        Value *stream = op->code == OP_STORE || op->code == OP_ATOMIC ? op->operands[0] : NULL;
        if (!stream || contains_value(taken, stream))
            continue;
        LIST_PUSH(v->arena, taken, stream);
        Value *seed = take_adjoint(v, r, stream, op->code == OP_STORE);
        map_set(v->arena, seeds, stream, seed);
        has_seed |= seed != NULL;
    }
    return has_seed;
}

/* The call has checked that a gather has no more axes than brackets. */
static Target *new_target(Reversal *v, const Rewriter *r, const Op *map, Value *stream)
{
    Builder *b = v->b;
    Target *target = NEW(v->arena, Target);
    Value *extents[AXES], *rank = ir_query(b, rewritten(r, stream), STREAM_RANK, 0);
    extents_of(b, rewritten(r, stream), extents);
    UsualShape usual = v->shapes && defined_by(stream, OP_ARGUMENT)
                           ? v->shapes[stream->op->as.argument.parameter]
                           : (UsualShape){0};
    for (int axis = usual.rank; usual.model && axis < AXES; axis++)
        extents[axis] = ir_i32(b, 1);
    REGION_WALK (op, map->regions[0])
        if (op->code == OP_LOAD && op->operands[ACCESS_STREAM] == stream)
            for (int axis = op->as.access.brackets; axis && axis < AXES; axis++)
                extents[axis] = ir_i32(b, 1);
    target->layout = stream_layout(v, stream);
    target->stream =
        ir_name(ir_temporary(b, rank, extents, target->layout->derivative_size), "adjoint");
    map_set(v->arena, &v->zeroed, target->stream, target);
    return target;
}

static Target *target_for_scalars(Reversal *v, Values scalars)
{
    Builder *b = v->b;
    ElementLayout *layout = NEW(v->arena, ElementLayout);
    Value *one = ir_i32(b, 1);
    int size = type_size(IR_F32);
    LIST_EACH (scalar, scalars)
        size = (*scalar)->type == IR_F64 ? type_size(IR_F64) : size;
    for (int i = 0; i < scalars.count; i++)
        LIST_PUSH(v->arena, layout->reals,
                  (Real){i * size, i * size, scalars.items[i]->type == IR_F64 ? IR_F64 : IR_F32});
    layout->derivative_size = scalars.count * size;
    Value *stream = ir_temporary(b, one, (Value *[]){one, one, one, one}, layout->derivative_size);
    Target target = {ir_name(stream, "totals"), layout, .holds_scalars = true};
    return arena_copy(v->arena, &target, sizeof target);
}

static Place scalar_place(const Target *totals, int index)
{
    return real_place(totals->stream, (Value *[AXES]){0}, totals->layout,
                      &totals->layout->reals.items[index], ROLE_MEMORY);
}

/* An output may have more axes than any gather follows, and seldom does. But a lone `w[x]` beside
 * an input is likely a row that repeats. */
static int find_spare_axes(const Op *map)
{
    int followed = 0;
    bool has_input = false, is_shifted = false;
    REGION_WALK (op, map->regions[0]) {
        if (op->code != OP_LOAD)
            continue;
        has_input |= op->as.access.role != ROLE_MEMORY;
        for (int axis = 0; axis < AXES && op->as.access.role == ROLE_MEMORY; axis++) {
            Affine form = course_of(op->operands[ACCESS_X + axis]);
            LIST_EACH (term, form) {
                if (!term->variable || position_axis(term->variable) < 0)
                    continue;
                followed |= 1 << position_axis(term->variable);
                is_shifted |= form.count > 1 || form.constant;
            }
        }
    }
    if (!followed || (followed == VARIES_X && has_input && !is_shifted))
        return 0;
    return VARIES_POSITION & (VARIES_POSITION << (32 - __builtin_clz((unsigned)followed)));
}

/* The axes on which the map has the extent of a gather that lacks a bracket for it. */
static int find_unit_axes(const Rewriter *r, const Op *map)
{
    int axes = 0;
    REGION_WALK (op, map->regions[0])
        for (int axis = op->code == OP_LOAD ? op->as.access.brackets : 0; axis && axis < AXES;
             axis++)
            if (ir_extent(r->b, rewritten(r, op->operands[ACCESS_STREAM]), axis) ==
                rewritten(r, map->operands[axis]))
                axes |= 1 << axis;
    return axes;
}

static Op *draft_reverse(Reversal *v, const Rewriter *r, const Op *map, Values scalars,
                         const Target *totals)
{
    Builder *b = v->b;
    Value *position[AXES];
    Adjoint *earlier = NEW_ARRAY(v->arena, Adjoint, scalars.count);
    for (int i = 0; i < scalars.count; i++) {
        earlier[i] = *adjoint_of(v, scalars.items[i]);
        *adjoint_of(v, scalars.items[i]) = (Adjoint){0};
    }
    begin_map_over(b, arena_format(b->function->module->arena, "d_%s", map->as.operation.name),
                   rewritten_all(r, map->operands, AXES).items, position);
    Rewriter inner = {.b = b, .hook = skip_effect, .outer = r};
    replace_all(&inner, map->regions[0]->arguments.items, position, AXES);
    reverse_region(v, &inner, map->regions[0], NULL);
    for (int i = 0; i < scalars.count; i++) {
        ir_atomic_add(b, scalar_place(totals, i), adjoint_or_zero(v, r, scalars.items[i]));
        *adjoint_of(v, scalars.items[i]) = earlier[i];
    }
    Op *draft = ir_end_draft(b, NO_VALUES);
    prune_draft(draft);
    draft = redraft(b, draft, NULL, NULL);
    REGION_WALK (op, draft->regions[0])
        if (op->code == OP_READ)
            refuse_gradient(
                v, op->location,
                "the gradient depends on this read of a scatter, which it cannot repeat");
    return draft;
}

void reverse_map(Reversal *v, const Rewriter *r, const Op *map)
{
    Builder *b = v->b;
    MapReversal reversal = {.holds = ir_bool(b, true)};
    if (!take_seeds(v, r, map, &reversal.seeds))
        return;
    Values inputs = active_inputs(v, map), scalars = {0}, streams = {0};
    Targets targets = {0};
    LIST_EACH (input, inputs)
        if ((*input)->type != IR_STREAM)
            LIST_PUSH(v->arena, scalars, *input);
    REGION_WALK (op, map->regions[0]) {
        Value *stream = op->code == OP_LOAD ? op->operands[ACCESS_STREAM] : NULL;
        if (!stream || !is_active(v, stream) || contains_value(streams, stream))
            continue;
        Target *target = new_target(v, r, map, stream);
        map_set(v->arena, &reversal.targets, stream, target);
        LIST_PUSH(v->arena, streams, stream);
        LIST_PUSH(v->arena, targets, target);
    }
    Target *totals = scalars.count ? target_for_scalars(v, scalars) : NULL;
    if (totals)
        LIST_PUSH(v->arena, targets, totals);
    v->map = &reversal;
    const Op *draft = draft_reverse(v, r, map, scalars, totals);
    v->map = NULL;
    if (v->derivation->has_failed)
        return;
    ir_effect(
        b, OP_REQUIRE, VALUES(reversal.holds),
        &(Attributes){.text = "a gradient needs float subscripts that are exact, below 2^24"});
    int spare = find_spare_axes(map);
    transpose_map(v, draft, targets, (SpareAxes){spare, spare & ~find_unit_axes(r, map)});
    for (int i = 0; i < streams.count; i++)
        LIST_EACH (part, targets.items[i]->parts)
            contribute_stream(v, r, streams.items[i], *part);
    if (totals && !totals->scalars.count)
        totals->scalars = read_scalars(b, totals);
    for (int i = 0; i < scalars.count; i++)
        contribute(v, r, scalars.items[i], (Adjoint){totals->scalars.items[i], .is_masked = true});
}
