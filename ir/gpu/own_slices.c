/* Elements that each work at length on their own small matrix, or row, of a scatter. A group copies
 * some neighbouring ones to shared memory with coalesced loads, gives each to a thread, and copies
 * them back. Gathers that are used in the same way come too. */
#include "ir/analysis/variance.h"
#include "ir/folds/grid.h"
#include "ir/gpu/gpu.h"
#include "ir/gpu/tiling.h"
#include "ir/plan/options.h"
#include "ir/streams.h"

enum {
    THREADS = 128,
    SHARED_BYTES = 33 << 10, /* 32 matrices of 16 x 16 floats, and six groups to a unit */
    FEWEST_OWNERS = 4,
    FEWEST_SCALARS = 8,
    FEWEST_ELEMENTS = 256,
    IN_FLIGHT = 8,
    MOST_STREAMS = 4,
    MOST_OPS = 3000,
};

typedef struct {
    const Op *first; /* of its accesses */
    int axis;        /* that the position picks a slice along */
    bool is_written;
    Value *extents[1 + AXES]; /* the scalars of an element, then the axes of a slice */
    Value *start, *size;      /* in scalars, within what one owner has */
} Slice;

typedef struct {
    Builder *b;
    const Op *map;
    LIST(Slice) slices;
    Value *array, *pitch, *thread, *first, *owners;
} Stager;

/* The last axis that is used, if its subscript is the position; else 0. */
static int axis_of_slice(const Op *access)
{
    int axis = AXES - 1;
    while (axis > 0 && is_integer_constant(access->operands[ACCESS_X + axis], 0))
        axis--;
    return position_axis(access->operands[ACCESS_X + axis]) == 0 ? axis : 0;
}

static bool is_in_nested_loops(const Op *op)
{
    while (op && !is_loop(op) && !is_stream_operation(op))
        op = op->parent->owner;
    return op && is_loop(op) && is_in_loop(op);
}

/* Returns whether every access to the stream is to the element's own slice. */
static bool describe_slice(const Op *map, Slice *slice)
{
    const Access *like = &slice->first->as.access;
    Value *stream = slice->first->operands[ACCESS_STREAM];
    int size = memory_size(like->type);
    slice->axis = axis_of_slice(slice->first);
    REGION_WALK (op, map->regions[0]) {
        if (!is_access(op) || !may_alias(op->operands[ACCESS_STREAM], stream))
            continue;
        if (op->operands[ACCESS_STREAM] != stream || op->code == OP_ATOMIC ||
            axis_of_slice(op) != slice->axis || op->as.access.type != like->type ||
            (op->code == OP_LOAD) != (slice->first->code == OP_LOAD) || op->as.access.offset % size)
            return false;
        slice->is_written |= op->code == OP_STORE;
    }
    return slice->axis > 0 && size >= 4 && like->element_size % size == 0;
}

static const Slice *slice_of(const Stager *s, const Op *access)
{
    LIST_EACH (slice, s->slices)
        if (slice->first->operands[ACCESS_STREAM] == access->operands[ACCESS_STREAM])
            return slice;
    return NULL;
}

/* Scatters that are read back in nested loops, then whatever else has their type. */
static void find_slices(Stager *s)
{
    for (int round = 0; round < 2 && (!round || s->slices.count); round++) {
        REGION_WALK (op, s->map->regions[0]) {
            Slice slice = {.first = op};
            bool is_wanted = round ? is_access(op) && is_in_loop(op)
                                   : op->code == OP_READ && is_in_nested_loops(op);
            if (is_wanted && s->slices.count < MOST_STREAMS && !slice_of(s, op) &&
                (!s->slices.count ||
                 op->as.access.type == s->slices.items->first->as.access.type) &&
                describe_slice(s->map, &slice))
                LIST_PUSH(s->b->arena, s->slices, slice);
        }
    }
}

/* Gives the host's test. An odd pitch keeps the owners in different banks. */
static Value *lay_out(Stager *s, int capacity)
{
    Builder *b = s->b;
    Value *holds = ir_bool(b, true), *used = ir_i32(b, 0);
    LIST_EACH (slice, s->slices) {
        const Access *access = &slice->first->as.access;
        Value *stream = slice->first->operands[ACCESS_STREAM];
        slice->extents[0] = ir_i32(b, access->element_size / memory_size(access->type));
        for (int axis = 0; axis < slice->axis; axis++)
            slice->extents[1 + axis] = ir_extent(b, stream, axis);
        Value *size = product_of(b, slice->extents, 1 + slice->axis);
        also(b, &holds, is_above(b, size, 0));
        also(b, &holds, ir_le(b, s->map->operands[0], ir_extent(b, stream, slice->axis)));
        slice->size = ir_narrow(b, clamp_between(b, size, 1, capacity));
        slice->start = used;
        used = ir_add(b, used, slice->size);
    }
    REGION_WALK (op, s->map->regions[0])
        if (is_access(op) && slice_of(s, op) && is_uniform(op->operands[ACCESS_GUARD]))
            also(b, &holds, op->operands[ACCESS_GUARD]);
    s->pitch = ir_with(b, OP_OR, used, 1);
    s->owners = ir_with(b, OP_MIN, ir_binary(b, OP_UDIV, ir_i32(b, capacity), s->pitch), THREADS);
    also(b, &holds, is_above(b, s->owners, FEWEST_OWNERS - 1));
    if (schedule_option(b, "eager", 0))
        return holds;
    also(b, &holds, is_above(b, used, FEWEST_SCALARS - 1));
    return ir_and(b, holds, is_above(b, s->map->operands[0], FEWEST_ELEMENTS - 1));
}

/* Scalar `index` of the group's slices, laid end to end. */
static Place locate_scalar(const Stager *s, const Slice *slice, Value *index, Value **slot)
{
    Builder *b = s->b;
    Value *owner = ir_divide_by_uniform(b, index, slice->size), *digits[1 + AXES];
    Value *within = ir_sub(b, index, ir_mul(b, owner, slice->size));
    Value *row = ir_mul(b, owner, s->pitch);
    *slot = ir_add(b, row, ir_add(b, slice->start, within));
    split_index(b, as_subscript(b, within, 1), slice->extents, 1 + slice->axis, digits);
    Place place = {slice->first->operands[ACCESS_STREAM], .access = slice->first->as.access};
    place.access.offset = place.access.row_alignment = 0;
    place.offset = ir_with(b, OP_MUL, digits[0], memory_size(place.access.type));
    for (int axis = 0; axis < slice->axis; axis++)
        place.at[axis] = digits[1 + axis];
    place.at[slice->axis] = ir_add(b, s->first, owner);
    return place;
}

static void copy_slices(const Stager *s, const Slice *slice, Value *present, bool is_back)
{
    Builder *b = s->b;
    Value *count = ir_mul(b, present, slice->size), *slots[IN_FLIGHT], *values[IN_FLIGHT];
    Value *steps = divide_up_by(b, count, (int64_t)THREADS * IN_FLIGHT), *exists[IN_FLIGHT];
    Value *step = loop_index(ir_begin_for(b, steps, NO_VALUES));
    Value *first = scale_add(b, step, (int64_t)THREADS * IN_FLIGHT, s->thread);
    for (int i = 0; i < IN_FLIGHT; i++) {
        Value *index = as_subscript(b, ir_with(b, OP_ADD, first, (int64_t)i * THREADS), 1);
        Place place = locate_scalar(s, slice, index, &slots[i]);
        place.guard = exists[i] = ir_lt(b, index, count);
        if (is_back)
            ir_store(b, place,
                     ir_get(b, s->array, ir_select(b, exists[i], slots[i], ir_i32(b, 0))));
        else
            values[i] = (slice->first->code == OP_LOAD ? ir_load : ir_read)(b, place);
    }
    for (int i = 0; i < IN_FLIGHT && !is_back; i++) {
        ir_begin_if(b, exists[i]);
        ir_set(b, s->array, slots[i], values[i]);
        ir_end(b, NO_VALUES);
    }
    ir_end(b, NO_VALUES);
}

static bool use_copy(Rewriter *r, Op *op)
{
    const Stager *s = r->context;
    Builder *b = r->b;
    const Slice *slice = is_access(op) ? slice_of(s, op) : NULL;
    if (!slice)
        return false;
    Place place = rewritten_place(r, op);
    if (is_uniform(op->operands[ACCESS_GUARD]))
        place.guard = ir_bool(b, true);
    Value *offset = ir_with(b, OP_ADD, place.offset, place.access.offset);
    Value *digits[] = {ir_with(b, OP_USHR, offset, log2_of(memory_size(place.access.type))),
                       place.at[0], place.at[1], place.at[2]};
    Value *base = ir_add(b, ir_mul(b, s->thread, s->pitch), slice->start);
    Value *slot = ir_add(b, base, join_index(b, digits, slice->extents, 1 + slice->axis));
    if (op->code == OP_STORE) {
        ir_begin_if(b, place.guard);
        ir_set(b, s->array, slot, rewritten(r, op->operands[ACCESS_VALUE]));
        ir_end(b, NO_VALUES);
        return true;
    }
    Value *value = ir_get(b, s->array, ir_select(b, place.guard, slot, base));
    replace(r, op->results[0], ir_select(b, place.guard, value, ir_zero(b, value->type)));
    return true;
}

static bool reads_back_in_nest(const Op *map)
{
    REGION_WALK (op, map->regions[0])
        if (op->code == OP_READ && is_in_nested_loops(op))
            return region_size(map->regions[0]) <= MOST_OPS;
    return false;
}

int schedule_own_slices(Variants *variants, const Op *map)
{
    Builder *b = variants->b;
    if (!reads_back_in_nest(map))
        return 0;
    Specialised special = specialise(b, map, (Assumptions){.rank = 1});
    Stager s = {b, .map = special.draft};
    find_slices(&s);
    if (!s.slices.count)
        return 0;
    IrType type = memory_value_type(s.slices.items->first->as.access.type);
    int capacity = SHARED_BYTES / type_size(type);
    b->location = map->location;
    begin_variant(variants, ir_and(b, special.holds, lay_out(&s, capacity)));
    Launch launch = {variant_name(b, map, "staged"), TARGET_GPU, THREADS, .is_optional = true};
    Value *groups = ir_divide_up(b, s.map->operands[0], s.owners), *work = estimate_work(b, map);
    const Op *op = ir_begin_launch(b, launch, groups, work, overwritten_streams(b->arena, map));
    s.array = shared_array(b, type, capacity);
    s.thread = launch_thread(op);
    s.first = ir_mul(b, launch_group(op), s.owners);
    Value *present = ir_min(b, s.owners, ir_sub(b, s.map->operands[0], s.first));
    LIST_EACH (slice, s.slices)
        copy_slices(&s, slice, present, false);
    group_barrier(b);
    ir_begin_if(b, ir_lt(b, s.thread, present));
    Value *zero = ir_i32(b, 0), *x = as_subscript(b, ir_add(b, s.first, s.thread), 1);
    inline_region(&(Rewriter){.b = b, .hook = use_copy, .context = &s}, s.map->regions[0],
                  (Value *[]){x, zero, zero, zero});
    ir_end(b, NO_VALUES);
    group_barrier(b);
    LIST_EACH (slice, s.slices)
        if (slice->is_written)
            copy_slices(&s, slice, present, true);
    end_variant(variants, ir_end(b, NO_VALUES)[0]);
    return capacity / FEWEST_OWNERS - 1;
}
