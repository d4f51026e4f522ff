/* Groups, and the instances within one. */
#include "ir/cpu/grid.h"
#include "ir/plan/options.h"
#include "ir/plan/variants.h"
#include "ir/streams.h"

/* A larger output will be gone from the cache before it is read. */
enum { CACHED_BYTES = 24 << 20 };

Widener *begin_cells(Builder *b, const LaneJob *job, const char *variant, Value *const counts[AXES],
                     Value *cell[AXES])
{
    Value *plane = ir_extend(b, counts[0]);
    Value *fits = ir_bool(b, true);
    for (int axis = 1; axis < AXES; axis++) {
        plane = ir_mul(b, plane, ir_extend(b, counts[axis]));
        fits = ir_and(b, fits, ir_with(b, OP_ULE, plane, INT32_MAX));
    }
    Value *groups = ir_assume(b, ir_narrow(b, plane), 0, INT32_MAX);
    Widener *w = begin_lane_launch(b, variant_name(b, job->map, variant), job->set, job->lanes,
                                   groups, job->work, job->overwritten);
    w->condition = fits;
    w->reaches_far = job->reaches_far;
    Value *rest = launch_group(w->launch);
    for (int axis = 0; axis < AXES; axis++) {
        Value *at = axis < AXES - 1 ? ir_binary(b, OP_UREM, rest, counts[axis]) : rest;
        cell[axis] = ir_assume(b, at, 0, counts[axis]->facts.high - 1);
        rest = ir_binary(b, OP_UDIV, rest, counts[axis]);
    }
    return w;
}

Instance *patch_instances(Widener *w, Value *const position[AXES], int rows, int vectors, int extra)
{
    Builder *b = w->b;
    Instance *instances = NEW_ARRAY(b->arena, Instance, rows * vectors);
    for (int i = 0; i < rows * vectors; i++) {
        Lanes *at = instances[i].arguments = NEW_ARRAY(b->arena, Lanes, AXES + extra);
        at[0] =
            (Lanes){ir_with(b, OP_ADD, position[0], (int64_t)(i % vectors) * w->lanes), 1, NULL};
        at[1].value = ir_with(b, OP_ADD, position[1], i / vectors);
        at[2].value = position[2];
        at[3].value = position[3];
    }
    return instances;
}

Value *has_dense_rows(Builder *b, const Op *map)
{
    Value *repeats = ir_bool(b, false);
    REGION_WALK (op, map->regions[0])
        if (is_access(op))
            repeats = ir_or(b, repeats, repeats_along_x(b, op));
    return ir_not(b, repeats);
}

Value *outputs_are_apart(Builder *b, const Op *map)
{
    Values written = written_streams(b->arena, map);
    Value *is_apart = ir_bool(b, true);
    Map seen = {0};
    REGION_WALK (op, map->regions[0]) {
        if (!is_access(op) || op->code == OP_STORE || map_get(&seen, op->operands[ACCESS_STREAM]))
            continue;
        map_set(b->arena, &seen, op->operands[ACCESS_STREAM], op);
        LIST_EACH (output, written) {
            Value *overlaps = ir_binary(b, OP_OVERLAPS, op->operands[ACCESS_STREAM], *output);
            is_apart = ir_and(b, is_apart, ir_not(b, overlaps));
        }
    }
    return is_apart;
}

/* The scatter to which a walk down columns adds a row at each turn, if it writes no other. */
static const Op *store_of_walk(const Op *map)
{
    const Op *store = NULL;
    REGION_WALK (op, map->regions[0]) {
        if (!is_access(op) || op->code == OP_LOAD || op->as.access.role == ROLE_OUTPUT)
            continue;
        if (op->code != OP_STORE || !is_loop(op->parent->owner) ||
            !is_defined_in(op->operands[ACCESS_Y], op->parent) ||
            (store && store->operands[ACCESS_STREAM] != op->operands[ACCESS_STREAM]))
            return NULL;
        store = op;
    }
    return store;
}

static Value *should_stream_walk(Builder *b, const Op *map, const Op *store, int64_t cached)
{
    Value *stream = store->operands[ACCESS_STREAM], *extents[AXES];
    for (int axis = 0; axis < AXES; axis++)
        extents[axis] = ir_extent(b, stream, axis);
    Value *least = ir_i64(b, cached / store->as.access.element_size);
    Value *holds = ir_lt(b, least, element_count(b, extents));
    REGION_WALK (op, map->regions[0]) {
        if (op->code != OP_LOAD || op->as.access.role != ROLE_MEMORY)
            continue;
        Value *overlaps = ir_binary(b, OP_OVERLAPS, op->operands[ACCESS_STREAM], stream);
        holds = ir_and(b, holds, ir_not(b, overlaps));
    }
    return holds;
}

/* Writing past the cache saves reading what is about to be replaced. */
Value *should_stream(Builder *b, const LaneJob *job)
{
    int64_t cached = schedule_option(b, "cpu_cached_bytes", CACHED_BYTES);
    const Op *walked = job->columns ? store_of_walk(job->map) : NULL;
    if (walked)
        return should_stream_walk(b, job->map, walked, cached);
    int bytes = 0;
    REGION_WALK (op, job->map->regions[0]) {
        if (!is_access(op) || op->code == OP_LOAD)
            continue;
        if (!contains_value(job->overwritten, op->operands[ACCESS_STREAM]))
            return NULL;
        bytes = op->as.access.element_size;
    }
    if (!bytes || job->overwritten.count > 1)
        return NULL;
    Value *is_apart = outputs_are_apart(b, job->map);
    Value *least = ir_i64(b, cached / bytes);
    Value *const *extents = job->map->operands, *height = extents[1];
    const Op *view = defined_by(job->overwritten.items[0], OP_DOMAIN);
    if (view && view->as.is_band)
        height = ir_extent(b, view->operands[0], 1);
    Value *count = element_count(b, (Value *[]){extents[0], height, extents[2], extents[3]});
    return ir_and(b, is_apart, ir_lt(b, least, count));
}

void end_streaming(Builder *b, Value *streams_past_cache)
{
    if (!streams_past_cache)
        return;
    ir_begin_if(b, streams_past_cache);
    ir_effect(b, OP_FENCE, NO_VALUES, NULL);
    ir_end(b, NO_VALUES);
}
