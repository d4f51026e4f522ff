#include "ir/fusion/march.h"
#include "ir/analysis/variance.h"
#include "ir/fusion/fusion.h"
#include "ir/streams.h"
#include "ir/transform/specialise.h"

#include <string.h>

enum { WIDEST_ACCESS = 16 };

/* A subscript is within these of the position, modulo the extent if it wraps. */
typedef struct {
    int64_t low, high;
    bool is_known, wraps;
    bool is_wrapped; /* just now, so that it is in range */
} Reach;

static int most(int64_t a, int64_t b)
{
    return (int)(a > b ? a : b);
}

/* The host's test that `op` leaves alone what is inside the domain; NULL if it is no such rule. */
static Value *spares_domain(Builder *b, const Op *op, Value *limit, Value *extent)
{
    switch (op->code) {
    case OP_WRAP_INDEX: return ir_eq(b, limit, extent);
    case OP_CLAMP_INDEX:
    case OP_MIRROR_INDEX: return ir_le(b, extent, limit);
    case OP_MIN: return ir_le(b, ir_with(b, OP_SUB, extent, 1), limit);
    case OP_MAX: return ir_with(b, OP_LE, limit, 0);
    default: return NULL;
    }
}

static Reach reach_of(Tests *tests, const Op *map, Value *subscript, int axis)
{
    Builder *b = tests->b;
    Value *extent = map->operands[axis];
    const Op *op = subscript->op;
    if (subscript == map->regions[0]->arguments.items[axis])
        return (Reach){.is_known = true};
    if (is_uniform(subscript)) {
        Value *is_only = ir_with(b, OP_EQ, extent, 1);
        also(b, &is_only, ir_with(b, OP_EQ, subscript, 0));
        assume(tests, is_only);
        return (Reach){.is_known = !is_integer_constant(is_only, 0)};
    }
    if (op && op->code == OP_ASSUME)
        return reach_of(tests, map, op->operands[0], axis);
    int64_t shift;
    if (op && is_periodic(subscript, axis, &shift)) {
        Value *fits = ir_with(b, OP_ULT, ir_with(b, OP_SUB, extent, MARCH_RADIUS), 1 << 29);
        also(b, &fits, ir_eq(b, op->operands[1], extent));
        return (Reach){shift, shift, !tests->holds || assume(tests, fits), true, true};
    }
    if (!op || op->operand_count != 2)
        return (Reach){0};
    int side = op_has(op, COMMUTES) && is_uniform(op->operands[0]);
    Value *other = op->operands[!side];
    Reach reach = is_uniform(other) ? reach_of(tests, map, op->operands[side], axis) : (Reach){0};
    if (!reach.is_known)
        return reach;
    if (op->code == OP_ADD && is_constant(other)) {
        reach.is_wrapped = false;
        reach.low += other->facts.low;
        reach.high += other->facts.low;
        reach.is_known = -reach.low <= MARCH_RADIUS && reach.high <= MARCH_RADIUS;
        return reach;
    }
    Value *test = spares_domain(b, op, other, extent);
    if (!test || (reach.wraps && !reach.is_wrapped && op->code != OP_WRAP_INDEX) ||
        (tests->holds && !assume(tests, test)))
        return (Reach){0};
    int radius = most(-reach.low, reach.high);
    if (op->code == OP_WRAP_INDEX || reach.is_wrapped)
        return (Reach){reach.low, reach.high, true, true, true};
    if (op->code == OP_MIRROR_INDEX)
        return (Reach){-radius, radius, .is_known = true};
    return (Reach){-most(-reach.low, 0), most(reach.high, 0), .is_known = true};
}

/* What a stream holds at some point of the chain. */
typedef struct {
    LIST(RingField *) fields;
    int source; /* or -1 */
} Version;

typedef struct {
    March march;
    Tests tests;
    Map versions; /* by stream */
    Values streams, loaded;
    bool has_failed;
} Drafter;

static void insist(Drafter *d, Value *condition)
{
    d->has_failed |= !assume(&d->tests, condition);
}

static RingField *field_at(const Version *version, int offset)
{
    LIST_EACH (field, version->fields)
        if ((*field)->access.offset == offset)
            return *field;
    return NULL;
}

static RingField *add_field(Drafter *d, Version *version, Access access)
{
    Arena *arena = d->tests.b->arena;
    RingField *field = NEW(arena, RingField);
    int bytes = access.element_size * d->march.x_multiple, alignment = bytes & -bytes;
    access.row_alignment = alignment < WIDEST_ACCESS ? alignment : WIDEST_ACCESS;
    access.is_dense = access.small_strides = true;
    access.role = version->source < 0 ? ROLE_OUTPUT : ROLE_MEMORY;
    *field = (RingField){
        .number = d->march.fields.count, .access = access, .depth = 1, .unshared = INT32_MAX};
    LIST_PUSH(arena, d->march.fields, field);
    LIST_PUSH(arena, version->fields, field);
    return field;
}

static void bind_stream(Drafter *d, Value *stream, Version *version)
{
    Builder *b = d->tests.b;
    for (int axis = 0; axis < AXES; axis++)
        insist(d, ir_eq(b, ir_extent(b, stream, axis), d->march.extents[axis]));
    map_set(b->arena, &d->versions, stream, version);
    if (!contains_value(d->streams, stream))
        LIST_PUSH(b->arena, d->streams, stream);
}

static Version *new_version(Drafter *d, Value *stream, int source)
{
    Version *version = NEW(d->tests.b->arena, Version);
    version->source = source;
    bind_stream(d, stream, version);
    return version;
}

static RingField *bound_field(BoundFields bindings, const Op *access)
{
    LIST_EACH (binding, bindings)
        if (binding->stream == access->operands[ACCESS_STREAM] &&
            binding->field->access.offset == access->as.access.offset)
            return binding->field;
    return NULL;
}

static void note_load(Drafter *d, MarchStage *stage, const Op *load)
{
    Arena *arena = d->tests.b->arena;
    Value *stream = load->operands[ACCESS_STREAM];
    Version *version = map_get(&d->versions, stream);
    if (!version) {
        if (!contains_value(d->loaded, stream))
            LIST_PUSH(arena, d->loaded, stream);
        return;
    }
    RingField *field = field_at(version, load->as.access.offset);
    if (!field && version->source >= 0) {
        field = add_field(d, version, load->as.access);
        LIST_PUSH(arena, d->march.sources, (BoundField){stream, version->source, field});
    }
    d->has_failed |= !field || field->access.type != load->as.access.type ||
                     !is_integer_constant(load->operands[ACCESS_OFFSET], 0);
    if (d->has_failed)
        return;
    if (!bound_field(stage->reads, load))
        LIST_PUSH(arena, stage->reads, (BoundField){stream, 0, field});
    for (int axis = 0; axis < AXES; axis++) {
        Reach reach = reach_of(&d->tests, stage->map, load->operands[ACCESS_X + axis], axis);
        int radius = most(-reach.low, reach.high);
        d->has_failed |= !reach.is_known || (axis > d->march.along && radius);
        d->march.wraps |= reach.wraps && radius;
        if (axis < d->march.along) {
            stage->halo[axis] = most(stage->halo[axis], field->halo[axis] + radius);
            field->reach[axis] = most(field->reach[axis], radius);
        } else if (axis == d->march.along) {
            stage->lag = most(stage->lag, field->lag + radius);
        }
    }
}

static void deepen_rings(Drafter *d, const MarchStage *stage)
{
    REGION_WALK (op, stage->map->regions[0]) {
        RingField *field = op->code == OP_LOAD ? bound_field(stage->reads, op) : NULL;
        if (!field)
            continue;
        int sides = 0, age = stage->lag - field->lag, along = d->march.along;
        for (int axis = 0; axis < along; axis++) {
            Reach aside = reach_of(&d->tests, stage->map, op->operands[ACCESS_X + axis], axis);
            sides += aside.low || aside.high;
        }
        Reach reach = reach_of(&d->tests, stage->map, op->operands[ACCESS_X + along], along);
        field->depth = most(field->depth, age - reach.low + 1);
        field->has_corners |= sides > 1;
        if (sides && age - reach.high < field->unshared)
            field->unshared = (int)(age - reach.high);
    }
}

/* The interior has fewer rules, but may spell what is left in another way. */
static bool is_interior_near(Builder *b, const MarchStage *stage)
{
    const Op *map = stage->interior.draft;
    Tests none = proofs_only(b);
    REGION_WALK (op, map->regions[0])
        for (int axis = 0; axis < 3 && op->code == OP_LOAD && bound_field(stage->reads, op); axis++)
            if (!reach_of(&none, map, op->operands[ACCESS_X + axis], axis).is_known)
                return false;
    return true;
}

static void add_stage(Drafter *d, const Op *draft)
{
    Builder *b = d->tests.b;
    Specialised special =
        normalise_and_specialise(b, draft, (Assumptions){.x_multiple = d->march.x_multiple});
    MarchStage stage = {.map = special.draft};
    insist(d, special.holds);
    for (int axis = 0; axis < AXES; axis++)
        insist(d, ir_eq(b, draft->operands[axis], d->march.extents[axis]));
    REGION_WALK (op, stage.map->regions[0]) {
        d->has_failed |= is_loop(op);
        if (op->code == OP_LOAD)
            note_load(d, &stage, op);
    }
    if (d->has_failed)
        return;
    deepen_rings(d, &stage);
    Values outputs = written_streams(b->arena, stage.map);
    LIST_EACH (output, outputs)
        new_version(d, *output, -1);
    REGION_EACH (op, stage.map->regions[0]) {
        if (op->code != OP_STORE)
            continue;
        Value *stream = op->operands[ACCESS_STREAM];
        RingField *field = add_field(d, map_get(&d->versions, stream), op->as.access);
        field->lag = stage.lag;
        memcpy(field->halo, stage.halo, sizeof stage.halo);
        LIST_PUSH(b->arena, stage.writes, (BoundField){stream, 0, field});
    }
    stage.interior = partition(b, stage.map, d->march.x_multiple, true);
    d->has_failed |= !is_interior_near(b, &stage);
    LIST_PUSH(b->arena, d->march.stages, stage);
}

static void assume_layout(Drafter *d, Value *stream, Access access)
{
    Builder *b = d->tests.b;
    Value *strides = ir_i64(b, 0);
    for (int axis = 1; axis < AXES; axis++)
        strides = ir_or(b, strides, ir_query(b, stream, STREAM_STRIDE, axis));
    strides = ir_with(b, OP_AND, strides, ~(int64_t)INT32_MAX | (access.row_alignment - 1));
    insist(d, ir_with(b, OP_EQ, strides, 0));
    insist(d, ir_not(b, ir_query(b, stream, STREAM_IS_ITERATOR, 0)));
    insist(d, ir_le(b, ir_i32(b, access.row_alignment), ir_query(b, stream, STREAM_ALIGNMENT, 0)));
    insist(d, ir_with(b, OP_EQ, ir_query(b, stream, STREAM_STRIDE, 0), access.element_size));
}

/* Different names must be different memory, even of parameters, which may be used in place. */
static void assume_apart(Drafter *d, Value *target, Values others)
{
    Builder *b = d->tests.b;
    LIST_EACH (other, others) {
        bool are_parameters = defined_by(stream_root(target), OP_ARGUMENT) &&
                              defined_by(stream_root(*other), OP_ARGUMENT);
        if (*other != target && (are_parameters || may_alias(target, *other)))
            insist(d, ir_not(b, ir_op(b, OP_OVERLAPS, IR_BOOL, VALUES(target, *other), NULL)));
    }
}

static void add_sinks(Drafter *d, Values sinks)
{
    March *m = &d->march;
    for (int i = 0; i < sinks.count; i++) {
        const Version *version = map_get(&d->versions, sinks.items[i]);
        d->has_failed |= version->source >= 0;
        LIST_EACH (field, version->fields) {
            d->has_failed |= m->sinks.count && (*field)->lag != m->lag;
            m->lag = (*field)->lag;
            for (int axis = 0; axis < 2; axis++)
                m->halo[axis] = most(m->halo[axis], (*field)->halo[axis]);
            LIST_PUSH(d->tests.b->arena, m->sinks, (BoundField){sinks.items[i], i, *field});
        }
    }
}

static void feed_back(Drafter *d)
{
    LIST_EACH (source, d->march.sources) {
        bool is_fed = false;
        LIST_EACH (sink, d->march.sinks) {
            Access given = sink->field->access, taken = source->field->access;
            if (sink->index != source->index || given.offset != taken.offset)
                continue;
            is_fed = !sink->field->feeds && given.type == taken.type;
            sink->field->feeds = source->field;
        }
        d->has_failed |= !is_fed;
    }
}

/* Drops the stages that no sink needs, and finds the interior of the rest. */
static void keep_needed_stages(Builder *b, March *m)
{
    bool *is_needed = NEW_ARRAY(b->arena, bool, m->fields.count);
    LIST_EACH (sink, m->sinks)
        is_needed[sink->field->number] = true;
    int first = m->stages.count;
    for (int i = first - 1; i >= 0; i--) {
        MarchStage stage = m->stages.items[i];
        bool has_reader = false;
        LIST_EACH (write, stage.writes)
            has_reader |= is_needed[write->field->number];
        if (!has_reader)
            continue;
        LIST_EACH (read, stage.reads)
            is_needed[read->field->number] = true;
        for (int axis = 0; axis < AXES; axis++) {
            m->lo[axis] = ir_max(b, m->lo[axis], stage.interior.lo[axis]);
            m->hi[axis] = ir_min(b, m->hi[axis], stage.interior.hi[axis]);
        }
        m->ops += region_size(stage.interior.draft->regions[0]);
        m->stages.items[--first] = stage;
    }
    m->stages.items += first;
    m->stages.count -= first;
}

static void add_steps(Drafter *d, Rewriter *r, const StencilChain *chain)
{
    for (int i = 0; i < chain->sources.count; i++)
        new_version(d, rewritten(r, chain->sources.items[i]), i);
    for (int i = 0; i < chain->steps.count && !d->has_failed; i++) {
        Op *step = chain->steps.items[i];
        if (step->code == OP_MAP)
            add_stage(d, draft_op(r, step));
        else
            bind_stream(d, rewritten(r, step->operands[0]),
                        map_get(&d->versions, rewritten(r, step->operands[1])));
    }
}

March draft_march(Rewriter *r, const StencilChain *chain, int x_multiple)
{
    Builder *b = r->b;
    Drafter d = {{.along = chain->along, .cells = chain->cells, .x_multiple = x_multiple},
                 .tests = start_tests(b)};
    March *m = &d.march;
    Op *const *first = chain->steps.items;
    while ((*first)->code != OP_MAP)
        first++;
    m->name = (*first)->as.operation.name;
    for (int axis = 0; axis < AXES; axis++) {
        m->extents[axis] = m->hi[axis] = rewritten(r, (*first)->operands[axis]);
        m->lo[axis] = ir_i32(b, 0);
    }
    insist(&d, ir_with(b, OP_EQ, ir_with(b, OP_AND, m->extents[0], x_multiple - 1), 0));
    add_steps(&d, r, chain);
    if (d.has_failed)
        return (March){.holds = ir_bool(b, false)};
    add_sinks(&d, rewritten_all(r, chain->sinks.items, chain->sinks.count));
    if (chain->spares.count)
        feed_back(&d);
    keep_needed_stages(b, m);
    LIST_EACH (source, m->sources)
        assume_layout(&d, rewritten(r, chain->sources.items[source->index]), source->field->access);
    LIST_EACH (sink, m->sinks) {
        Values targets = chain->spares.count ? chain->spares : chain->sinks;
        assume_layout(&d, rewritten(r, targets.items[sink->index]), sink->field->access);
        if (chain->spares.count)
            assume_layout(&d, rewritten(r, chain->sources.items[sink->index]), sink->field->access);
    }
    Values changing = chain->spares.count
                          ? d.streams
                          : rewritten_all(r, chain->written.items, chain->written.count);
    LIST_EACH (stream, changing) {
        assume_apart(&d, *stream, d.streams);
        assume_apart(&d, *stream, d.loaded);
    }
    m->loads_more = d.loaded.count > 0;
    m->holds = d.has_failed ? ir_bool(b, false) : d.tests.holds;
    return *m;
}

Value *position_in_cell(Builder *b, const March *march, Value *cell, int axis)
{
    return ir_binary(b, march->wraps ? OP_WRAP_INDEX : OP_CLAMP_INDEX, cell, march->extents[axis]);
}

Place place_in(Values streams, const BoundField *binding, Value *const position[AXES])
{
    return (Place){streams.items[binding->index],
                   .at = {position[0], position[1], position[2], position[3]},
                   .access = binding->field->access};
}

typedef struct {
    const MarchStage *stage;
    const Op *map;
    Value *const *position;
    RingReader reader;
    StoredValues stored;
} Run;

/* Of a subscript that wraps: what it would be without that. */
static Value *unwrapped(Rewriter *r, Value *subscript, int axis)
{
    const Run *run = r->context;
    Tests none = proofs_only(r->b);
    if (!reach_of(&none, run->map, subscript, axis).wraps)
        return rewritten(r, subscript);
    const Op *op = subscript->op;
    Value *inner =
        unwrapped(r, op->operands[op_has(op, COMMUTES) && is_uniform(op->operands[0])], axis);
    return op->code == OP_ADD ? ir_add(r->b, inner, op->operands[1]) : inner;
}

/* Whether it is x + `shift`, and so near that it is in the domain. */
static bool is_in_room(const Run *run, Value *subscript, int64_t *shift)
{
    return split_constant(without_promises(subscript), shift) ==
               run->map->regions[0]->arguments.items[0] &&
           -*shift <= run->reader.room[0] && *shift <= run->reader.room[1];
}

/* Whether `op` tests that such a subscript is in the domain, or in a ring's stream. */
static bool is_sure_to_hold(Builder *b, const Run *run, const Op *op)
{
    int64_t shift;
    if (op->code != OP_IN_RANGE || !is_in_room(run, op->operands[0], &shift))
        return false;
    LIST_EACH (read, run->stage->reads)
        if (op->operands[1] == ir_extent(b, read->stream, 0))
            return true;
    return op->operands[1] == run->map->operands[0];
}

static Distance distance_of(Rewriter *r, Value *subscript, int axis)
{
    const Run *run = r->context;
    const Op *rule = subscript->op;
    int64_t shift;
    if (axis == 0 && rule &&
        (op_has(rule, EDGE_RULE) || rule->code == OP_MIN || rule->code == OP_MAX) &&
        is_in_room(run, rule->operands[0], &shift))
        return (Distance){ir_i32(r->b, shift), (int)shift, (int)shift};
    Tests none = proofs_only(r->b);
    Reach reach = reach_of(&none, run->map, subscript, axis);
    Value *value = reach.low == reach.high
                       ? ir_i32(r->b, reach.low)
                       : ir_sub(r->b, unwrapped(r, subscript, axis), run->position[axis]);
    return (Distance){value, (int)reach.low, (int)reach.high};
}

static bool use_rings(Rewriter *r, Op *op)
{
    Run *run = r->context;
    if (op->code == OP_STORE) {
        note_store(r, op, &run->stored);
        return true;
    }
    if (is_sure_to_hold(r->b, run, op)) {
        replace(r, op->results[0], ir_bool(r->b, true));
        return true;
    }
    const RingField *field = op->code == OP_LOAD ? bound_field(run->stage->reads, op) : NULL;
    if (!field)
        return false;
    Distance distances[3];
    for (int axis = 0; axis < 3; axis++)
        distances[axis] = distance_of(r, op->operands[ACCESS_X + axis], axis);
    Value *value = run->reader.read(run->reader.context, field, distances);
    Value *guard = rewritten(r, op->operands[ACCESS_GUARD]);
    replace(r, op->results[0], ir_select(r->b, guard, value, ir_zero(r->b, value->type)));
    return true;
}

Values run_march_stage(Builder *b, const MarchStage *stage, bool is_interior,
                       Value *const position[AXES], RingReader reader)
{
    Run run = {stage, is_interior ? stage->interior.draft : stage->map, position, reader, {0}};
    Rewriter r = {.b = b, .hook = use_rings, .context = &run};
    inline_region(&r, run.map->regions[0], position);
    Values values = {0};
    LIST_EACH (stored, run.stored)
        LIST_PUSH(b->arena, values, stored->value);
    return values;
}
