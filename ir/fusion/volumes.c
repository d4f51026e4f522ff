#include "ir/fusion/volumes.h"
#include "ir/analysis/variance.h"
#include "ir/fusion/fusion.h"
#include "ir/streams.h"
#include "ir/transform/normalise.h"
#include "ir/transform/partition.h"
#include "ir/transform/specialise.h"

enum {
    MAX_MAPS = 16,
    MAX_OPS = 1200,
    MAX_VISITS = 3,
    MAX_DEPTH = 8,
    FARTHEST = 24,
    ASSUMED_RADIUS = 6, /* the most that the call may give: wider loops share too few loads */
};

static bool only_sets_outputs(Arena *arena, const Op *map)
{
    if (map->code != OP_MAP || map->result_count || map->as.operation.is_minor ||
        region_size(map->regions[0]) > MAX_OPS)
        return false;
    Values outputs = overwritten_streams(arena, map);
    REGION_WALK (op, map->regions[0]) {
        bool is_plain = op_has(op, PURE) || op->code == OP_IF || is_loop(op) || is_table_use(op);
        if (op->code == OP_STORE)
            is_plain = contains_value(outputs, op->operands[ACCESS_STREAM]);
        else if (op->code == OP_LOAD)
            is_plain =
                op->as.access.role != ROLE_OUTPUT && is_constant(op->operands[ACCESS_OFFSET]);
        if (!is_plain)
            return false;
    }
    return outputs.count > 0;
}

bool is_in_volume_chain(const Op *op, const VolumeChain *chain)
{
    LIST_EACH (map, chain->maps)
        if (ancestor_in((*map)->parent, op) == *map)
            return true;
    return false;
}

static bool loops_over(const Op *map, Values volumes)
{
    REGION_WALK (op, map->regions[0])
        if (takes_planes(op) && contains_value(volumes, op->operands[ACCESS_STREAM]))
            return true;
    return false;
}

static bool die_with_chain(const Map *all_uses, const VolumeChain *chain)
{
    LIST_EACH (volume, chain->volumes) {
        const Uses *uses = map_get(all_uses, *volume);
        if (!defined_by(*volume, OP_TEMPORARY) || is_declared_stored(*volume) ||
            uses->has_other_names || !is_in_volume_chain(uses->first, chain) ||
            !is_in_volume_chain(uses->last, chain))
            return false;
    }
    return true;
}

static bool can_go_ahead(Arena *arena, const Op *map, Values volumes, Values inputs)
{
    Values written = written_streams(arena, map);
    LIST_EACH (output, written)
        LIST_EACH (input, inputs)
            if (may_overlap(*output, *input))
                return false;
    return !any_alias(used_streams(arena, map), volumes);
}

VolumeChain find_volume_chain(Arena *arena, const Map *uses, Op *first)
{
    VolumeChain chain = {0};
    Values inputs = {0};
    int seen = 0;
    if (first->code != OP_MAP || first->operands[2]->facts.high <= 1)
        return chain;
    for (Op *op = first; op; op = op->next) {
        if (op->code == OP_RELEASE || describes_streams(op))
            continue;
        if (op->code != OP_MAP || ++seen > MAX_MAPS)
            break;
        bool is_consumer = loops_over(op, chain.volumes);
        bool is_member = is_consumer || op->operands[2] == first->operands[2];
        if (!is_member && can_go_ahead(arena, op, chain.volumes, inputs))
            continue;
        if (!is_member || !only_sets_outputs(arena, op))
            break;
        LIST_PUSH(arena, chain.maps, op);
        Values loaded = loaded_streams(arena, op), written = written_streams(arena, op);
        LIST_EACH (stream, loaded)
            if (!contains_value(chain.volumes, *stream))
                LIST_PUSH(arena, inputs, *stream);
        if (any_alias(written, inputs) || any_alias(written, loaded))
            break;
        if (is_consumer)
            return !any_alias(written, chain.volumes) && die_with_chain(uses, &chain)
                       ? chain
                       : (VolumeChain){0};
        LIST_EACH (stream, written)
            if (!contains_value(chain.volumes, *stream))
                LIST_PUSH(arena, chain.volumes, *stream);
    }
    return (VolumeChain){0};
}

typedef struct {
    Volumes volumes;
    Tests tests;
    Value *extents[AXES]; /* of every volume */
    const Op *rules[2];   /* one that wraps, else the first that is stated */
    bool has_failed;
} Drafter;

static void insist(Drafter *d, Value *condition)
{
    d->has_failed |= !assume(&d->tests, condition);
}

/* Of the position, plus the host's values and the indices of loops. */
static Stray shift_of(Drafter *d, Value *subscript, int axis)
{
    Affine form = affine_of(subscript);
    Value *position = NULL;
    LIST_EACH (term, form) {
        if (term->variable && position_axis(term->variable) == axis && term->scale == 1 &&
            !term->factors[0])
            position = term->variable;
        else if (term->variable && !loop_counted_by(term->variable))
            return (Stray){0};
    }
    if (!position)
        return (Stray){0};
    form = without_variable(&form, position);
    Range range = range_of_form(&d->tests.bounder, &form);
    bool is_fixed = is_constant(range.low) && is_constant(range.high);
    int limit = is_fixed ? FARTHEST : ASSUMED_RADIUS;
    if (!range.is_known || !assume(&d->tests, lies_within(d->tests.b, range, -limit, limit)))
        return (Stray){0};
    return (Stray){is_fixed ? (int)range.low->facts.low : -limit,
                   is_fixed ? (int)range.high->facts.low : limit, subscript, .is_known = true};
}

static bool wraps(const Op *rule)
{
    return rule && rule->code == OP_WRAP_INDEX;
}

static Stray stray_of(Drafter *d, Value *subscript, int axis)
{
    Builder *b = d->tests.b;
    subscript = without_promises(subscript);
    const Op *op = subscript->op;
    Stray stray = shift_of(d, subscript, axis);
    if (stray.is_known || !op || !op_has(op, ARITHMETIC) || op->operand_count != 2)
        return stray;
    int side = op_has(op, COMMUTES) && is_uniform(op->operands[0]);
    Value *limit = op->operands[!side], *extent = d->extents[axis];
    stray = is_uniform(limit) ? stray_of(d, op->operands[side], axis) : stray;
    if (!stray.is_known || wraps(stray.rule))
        return (Stray){0};
    int low = stray.low < 0 ? stray.low : 0, high = stray.high > 0 ? stray.high : 0;
    int radius = -low > high ? -low : high;
    bool is_stated = op_has(op, EDGE_RULE) && stray.shifted && !stray.rule;
    Value *spares_domain = ir_bool(b, false);
    if (is_stated)
        spares_domain = ir_eq(b, extent, limit);
    else if (op->code == OP_CLAMP_INDEX || op->code == OP_MIRROR_INDEX)
        spares_domain = ir_le(b, extent, limit);
    else if (op->code == OP_MIN)
        spares_domain = ir_le(b, ir_with(b, OP_SUB, extent, 1), limit);
    else if (op->code == OP_MAX)
        spares_domain = ir_with(b, OP_LE, limit, 0);
    if (!assume(&d->tests, spares_domain))
        return (Stray){0};
    if (!radius)
        return stray;
    bool mirrors = op->code == OP_MIRROR_INDEX;
    return (Stray){mirrors ? -radius : low, mirrors ? radius : high,
                   is_stated ? stray.shifted : NULL, is_stated ? op : NULL, .is_known = true};
}

bool is_plain_shift(const Volumes *volumes, const VolumeRead *read, int axis)
{
    const Stray *stray = &read->strays[axis];
    const Op *padding = volumes->stages.items[read->source].padding[axis];
    return stray->shifted && (!stray->rule || (padding && padding->code == stray->rule->code));
}

int store_read_by(const VolumeStage *stage, const Op *load)
{
    for (int i = 0; i < stage->stores.count; i++) {
        const Op *store = stage->stores.items[i];
        if (store->operands[ACCESS_STREAM] == load->operands[ACCESS_STREAM] &&
            store->as.access.offset == load->as.access.offset &&
            store->as.access.type == load->as.access.type)
            return i;
    }
    return -1;
}

/* Whether a whole group agrees on `value`. `*region` becomes the innermost that it varies in. */
static bool is_of_turns(const Value *value, const Region **region, int depth)
{
    if (is_uniform(value))
        return true;
    if (loop_counted_by(value)) {
        *region = value->region->depth > (*region)->depth ? value->region : *region;
        return true;
    }
    if (!value->op || !op_has(value->op, ARITHMETIC) || depth == 0)
        return false;
    for (int i = 0; i < value->op->operand_count; i++)
        if (!is_of_turns(value->op->operands[i], region, depth - 1))
            return false;
    return true;
}

static Value *most_turns(Drafter *d, const Op *loop)
{
    Builder *b = d->tests.b;
    if (is_uniform(loop->operands[0]))
        return loop->operands[0];
    Range range = range_of(&d->tests.bounder, loop->operands[0]);
    d->has_failed |= !range.is_known;
    insist(d, lies_within(b, range, 0, INT32_MAX));
    d->volumes.has_extra_turns = true;
    return ir_narrow(b, ir_with(b, OP_MIN, range.high, loop->operands[0]->facts.high));
}

/* All threads must reach a visit, and a visit within another one overwrites its plane. */
static void note_visit(Drafter *d, const Op *map, const Op *load)
{
    Visit visit = {map->regions[0], .plane = load->operands[ACCESS_Z]};
    bool is_new = true;
    d->has_failed |= !is_of_turns(visit.plane, &visit.region, MAX_DEPTH);
    for (const Op *owner = visit.region->owner; owner != map; owner = owner->parent->owner)
        d->has_failed |= owner->code != OP_FOR;
    LIST_EACH (other, d->volumes.visits) {
        is_new &= other->region != visit.region;
        d->has_failed |= other->region == visit.region
                             ? other->plane != visit.plane
                             : region_contains(visit.region, other->region);
    }
    if (is_new && visit.region->owner != map)
        visit.turns = most_turns(d, visit.region->owner);
    if (is_new)
        LIST_PUSH(d->tests.b->arena, d->volumes.visits, visit);
    d->has_failed |= d->volumes.visits.count > MAX_VISITS;
}

/* An input whose depth is not plainly the volumes' is taken to be one image, so that a thread loads
 * it once for all planes. */
static bool flatten_input(Rewriter *r, Op *op)
{
    Drafter *d = r->context;
    if (!op_has(op, STRETCHES) || position_axis(op->operands[0]) != 2 ||
        without_promises(op->operands[1]) == without_promises(d->extents[2]))
        return false;
    insist(d, ir_with(r->b, OP_EQ, op->operands[1], 1));
    replace(r, op->results[0], ir_i32(r->b, 0));
    return true;
}

static int last_writer(const Volumes *volumes, const Value *stream)
{
    for (int i = volumes->stages.count - 1; i >= 0; i--)
        LIST_EACH (store, volumes->stages.items[i].stores)
            if ((*store)->operands[ACCESS_STREAM] == stream)
                return i;
    return -1;
}

static void note_load(Drafter *d, VolumeStage *stage, const Op *load, bool is_consumer)
{
    VolumeRead read = {load, .source = last_writer(&d->volumes, load->operands[ACCESS_STREAM])};
    if (read.source < 0)
        return;
    d->has_failed |= store_read_by(&d->volumes.stages.items[read.source], load) < 0;
    for (int axis = 0; axis < 2; axis++) {
        read.strays[axis] = stray_of(d, load->operands[ACCESS_X + axis], axis);
        d->has_failed |= !read.strays[axis].is_known;
        if (wraps(read.strays[axis].rule) || !d->rules[axis])
            d->rules[axis] = read.strays[axis].rule;
    }
    if (is_consumer)
        note_visit(d, stage->map, load);
    else
        d->has_failed |= position_axis(without_promises(load->operands[ACCESS_Z])) != 2;
    LIST_PUSH(d->tests.b->arena, stage->reads, read);
}

/* A cell outside the domain must not loop for as long as its position or data say. */
static bool has_common_count(const Volumes *volumes, const Op *loop)
{
    LIST_EACH (visit, volumes->visits)
        if (visit->region->owner == loop)
            return true;
    return loop->code == OP_FOR && is_uniform(loop->operands[0]);
}

static void add_stage(Drafter *d, VolumeStage stage, bool is_consumer)
{
    Builder *b = d->tests.b;
    d->has_failed |= !only_sets_outputs(b->arena, stage.map);
    REGION_WALK (op, stage.map->regions[0]) {
        if (op->code == OP_LOAD)
            note_load(d, &stage, op, is_consumer);
        else if (op->code == OP_STORE)
            LIST_PUSH(b->arena, stage.stores, op);
    }
    REGION_WALK (op, stage.map->regions[0])
        d->has_failed |= is_loop(op) && !has_common_count(&d->volumes, op);
    LIST_PUSH(b->arena, d->volumes.stages, stage);
}

static void add_map(Drafter *d, const Op *draft, bool is_consumer)
{
    Builder *b = d->tests.b;
    int rank = is_consumer ? 2 : 3;
    draft = redraft(b, draft, flatten_input, d);
    Specialised normal = normalise(b, draft, UNROLL_PRODUCTS | (is_consumer ? KEEP_PLANES : 0));
    Specialised special =
        specialise(b, normal.draft, (Assumptions){.rank = rank, .edges = KEEP_TURN_EDGES});
    insist(d, ir_and(b, normal.holds, special.holds));
    for (int axis = 0; axis < rank; axis++)
        insist(d, ir_eq(b, draft->operands[axis], d->extents[axis]));
    add_stage(d, (VolumeStage){.map = special.draft}, is_consumer);
}

/* Whether neighbours along y load the same elements from memory. */
static bool shares_loads(const Volumes *volumes, const VolumeStage *stage)
{
    const Op *previous = NULL;
    REGION_WALK (op, stage->map->regions[0]) {
        if (op->code != OP_LOAD || last_writer(volumes, op->operands[ACCESS_STREAM]) >= 0)
            continue;
        if (previous && previous->operands[ACCESS_STREAM] == op->operands[ACCESS_STREAM]) {
            Affine one = course_of(previous->operands[ACCESS_Y]);
            Affine other = course_of(op->operands[ACCESS_Y]);
            if (same_terms(&one, &other) && one.constant != other.constant)
                return true;
        }
        previous = op;
    }
    return false;
}

/* Wrapping reaches the far side, so all stages must follow it. Another rule pads only the stages
 * that come before any window along the axis. */
static void choose_padding(Volumes *volumes, const Op *rule, int axis)
{
    for (int i = 0; i < volumes->stages.count; i++) {
        VolumeStage *stage = &volumes->stages.items[i];
        bool can_pad = i + 1 < volumes->stages.count && !(axis && shares_loads(volumes, stage));
        LIST_EACH (read, stage->reads)
            can_pad &= !read->strays[axis].low && !read->strays[axis].high &&
                       volumes->stages.items[read->source].padding[axis];
        stage->padding[axis] = can_pad || wraps(rule) ? rule : NULL;
    }
}

/* Other groups still read the inputs when one stores its results. */
static void keep_outputs_apart(Drafter *d, const VolumeStage *consumer)
{
    Builder *b = d->tests.b;
    Values outputs = written_streams(b->arena, consumer->map);
    LIST_EACH (stage, d->volumes.stages) {
        Values inputs = loaded_streams(b->arena, stage->map);
        LIST_EACH (output, outputs)
            LIST_EACH (input, inputs)
                if (may_overlap(*output, *input))
                    insist(d, ir_not(b, ir_binary(b, OP_OVERLAPS, *output, *input)));
    }
}

static Volumes finish(Drafter *d)
{
    bool is_void = d->has_failed || !d->volumes.visits.count;
    d->volumes.holds = is_void ? ir_bool(d->tests.b, false) : d->tests.holds;
    return d->volumes;
}

Volumes draft_volumes(Rewriter *r, const VolumeChain *chain)
{
    Builder *b = r->b;
    Drafter d = {.tests = start_tests(b)};
    for (int axis = 0; axis < AXES; axis++)
        d.extents[axis] = rewritten(r, chain->maps.items[0]->operands[axis]);
    for (int i = 0; i < chain->maps.count && !d.has_failed; i++)
        add_map(&d, draft_op(r, chain->maps.items[i]), i + 1 == chain->maps.count);
    for (int axis = 0; axis < 2; axis++)
        choose_padding(&d.volumes, d.rules[axis], axis);
    if (!d.has_failed)
        keep_outputs_apart(&d, &d.volumes.stages.items[chain->maps.count - 1]);
    return finish(&d);
}

Volumes interior_of_volumes(Builder *b, const Volumes *whole)
{
    Drafter d = {.volumes = {.is_interior = true}, .tests = start_tests(b)};
    for (int axis = 0; axis < AXES; axis++)
        d.extents[axis] = whole->stages.items[0].map->operands[axis];
    for (int i = 0; i < whole->stages.count && !d.has_failed; i++) {
        const Op *map = whole->stages.items[i].map;
        Interior box = partition_keeping_planes(b, map);
        for (int axis = 2; axis < AXES; axis++)
            insist(&d, ir_eq(b, ir_sub(b, box.hi[axis], box.lo[axis]), map->operands[axis]));
        VolumeStage stage = {box.draft, .lo = {box.lo[0], box.lo[1]}, .hi = {box.hi[0], box.hi[1]}};
        add_stage(&d, stage, i + 1 == whole->stages.count);
    }
    d.has_failed |= wraps(d.rules[0]) || wraps(d.rules[1]);
    return finish(&d);
}
