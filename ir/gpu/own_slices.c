/* Elements that each work at length on their own small matrix, or row, of a scatter. A group copies
 * some neighbouring ones to shared memory with coalesced loads, gives each to a thread or a warp,
 * and copies them back. Gathers that are used in the same way come too. */
#include "ir/analysis/variance.h"
#include "ir/folds/grid.h"
#include "ir/gpu/gpu.h"
#include "ir/gpu/read_ahead.h"
#include "ir/gpu/spread.h"
#include "ir/gpu/stager.h"
#include "ir/gpu/tiling.h"
#include "ir/plan/options.h"
#include "ir/streams.h"
#include "ir/transform/orders.h"

enum {
    SHARED_BYTES = 34 << 10, /* 32 matrices of 16 x 16 floats, with their gaps */
    RESIDENT_GROUPS = 6,
    TURNS_AHEAD = 8,
    FEWEST_OWNERS = 4,
    FEWEST_SCALARS = 8,
    FEWEST_SPREAD_SCALARS = 64,
    MOST_SPREAD_OWNERS = 16, /* where more fit, a thread for each is quicker than a warp */
    WARPS = STAGER_THREADS / WARP_SIZE,
    FEWEST_ELEMENTS = 256,
    OFTEN = 16, /* accesses, where loops have been unrolled */
    ENOUGH_GROUPS = 2048,
    MOST_STREAMS = 4,
    MOST_OPS = 12000,
    LARGEST_ORDER = 20,
    ORDER_STEP = 4,
    MOST_UNROLLED_OPS = 4000, /* longer code misses the instruction cache, and loops then win */
};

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

static Slice *slice_of(const Stager *s, const Op *access)
{
    LIST_EACH (slice, s->slices)
        if (slice->first->operands[ACCESS_STREAM] == access->operands[ACCESS_STREAM])
            return slice;
    return NULL;
}

/* `stream` may be NULL, for all of them. */
static bool is_often_read_back(const Op *map, const Value *stream)
{
    int count = 0;
    REGION_WALK (op, map->regions[0])
        if (op->code == OP_READ && (!stream || op->operands[ACCESS_STREAM] == stream))
            count += is_in_nested_loops(op) ? OFTEN : 1;
    return count >= OFTEN;
}

static bool is_often_used(const Op *map, const Value *stream)
{
    int count = 0;
    REGION_WALK (op, map->regions[0])
        if (is_access(op) && op->operands[ACCESS_STREAM] == stream)
            count += is_in_loop(op) ? OFTEN : 1;
    return count >= OFTEN;
}

/* Scatters that are often read back, then whatever else is often used. */
static void find_slices(Stager *s)
{
    for (int round = 0; round < 2 && (!round || s->slices.count); round++) {
        Map seen = {0};
        REGION_WALK (op, s->map->regions[0]) {
            if (!(round ? is_access(op) : op->code == OP_READ) || slice_of(s, op) ||
                map_get(&seen, op->operands[ACCESS_STREAM]))
                continue;
            map_set(s->b->arena, &seen, op->operands[ACCESS_STREAM], op);
            Slice slice = {.first = op};
            if (s->slices.count == MOST_STREAMS ||
                !(round ? is_often_used : is_often_read_back)(s->map,
                                                              op->operands[ACCESS_STREAM]) ||
                !describe_slice(s->map, &slice))
                continue;
            IrType type = memory_value_type(op->as.access.type);
            s->type = !s->slices.count || type_size(type) > type_size(s->type) ? type : s->type;
            LIST_PUSH(s->b->arena, s->slices, slice);
        }
    }
}

/* As many as fit, but not a few more than whole warps, nor more than the threads if groups would
 * then be few. */
static Value *choose_owners(const Stager *s, int capacity)
{
    Builder *b = s->b;
    Value *owners = ir_binary(b, OP_UDIV, ir_i32(b, capacity), s->pitch);
    Value *rounds =
        ir_with(b, OP_UDIV, s->map->operands[0], (int64_t)ENOUGH_GROUPS * STAGER_THREADS);
    owners = ir_min(b, owners, ir_with(b, OP_MUL, ir_with(b, OP_MAX, rounds, 1), STAGER_THREADS));
    Value *whole = ir_with(b, OP_AND, owners, -WARP_SIZE);
    Value *are_few = ir_le(b, ir_with(b, OP_MUL, ir_sub(b, owners, whole), 4), whole);
    return ir_select(b, are_few, whole, owners);
}

/* Lanes that each take a row use different banks if rows are an odd distance apart. */
static void space_rows(Builder *b, Slice *slice, int capacity)
{
    slice->row = ir_narrow(b, clamp_between(b, product_of(b, slice->extents, 2), 1, capacity));
    slice->row_gap = ir_sub(b, ir_with(b, OP_OR, slice->row, 1), slice->row);
    Value *rows = ir_binary(b, OP_UDIV, slice->size, slice->row);
    slice->room = ir_add(b, slice->size, ir_mul(b, rows, slice->row_gap));
}

/* Few threads would be at work if each had a slice to itself. */
static Value *suits_warps(const Stager *s, Value *used, int capacity)
{
    Builder *b = s->b;
    Value *warps = ir_with(b, OP_MUL, ir_device(b, DEVICE_UNITS), (int64_t)RESIDENT_GROUPS * WARPS);
    Value *are_few = ir_and(b, ir_le(b, s->map->operands[0], warps),
                            is_above(b, used, FEWEST_SPREAD_SCALARS - 1));
    Value *are_large = is_above(b, used, capacity / MOST_SPREAD_OWNERS);
    return ir_and(b, is_above(b, s->owners, 0), ir_or(b, are_few, are_large));
}

/* Gives the host's test. An odd pitch keeps the owners in different banks, and a gap before each
 * takes what is read ahead. */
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
        if (slice->source)
            also(b, &holds, ir_not(b, ir_query(b, slice->source, STREAM_IS_ITERATOR, 0)));
        slice->room = slice->size = ir_narrow(b, clamp_between(b, size, 1, capacity));
        slice->row = NULL;
        if (s->is_spread && slice->axis > 1)
            space_rows(b, slice, capacity);
        slice->start = ir_with(b, OP_ADD, used, TURNS_AHEAD - 1);
        used = ir_add(b, used, slice->room);
    }
    int64_t worthwhile = 0; /* scalars */
    REGION_WALK (op, s->map->regions[0]) {
        if (!is_access(op) || !slice_of(s, op))
            continue;
        worthwhile += is_in_nested_loops(op) ? capacity : is_in_loop(op) ? OFTEN : 2;
        if (is_uniform(op->operands[ACCESS_GUARD]))
            also(b, &holds, op->operands[ACCESS_GUARD]);
    }
    also(b, &holds, ir_with(b, OP_LE, used, worthwhile));
    s->pitch = ir_with(b, OP_OR, ir_with(b, OP_ADD, used, TURNS_AHEAD - 1), 1);
    if (s->is_spread) {
        s->owners = ir_with(b, OP_MIN, ir_binary(b, OP_UDIV, ir_i32(b, capacity), s->pitch), WARPS);
        return ir_and(b, holds, suits_warps(s, used, capacity));
    }
    s->owners = choose_owners(s, capacity);
    also(b, &holds, is_above(b, s->owners, FEWEST_OWNERS - 1));
    if (schedule_option(b, "eager", 0))
        return holds;
    also(b, &holds, is_above(b, used, FEWEST_SCALARS - 1));
    return ir_and(b, holds, is_above(b, s->map->operands[0], FEWEST_ELEMENTS - 1));
}

static Value *first_slot(const Stager *s)
{
    return ir_mul(s->b, s->owner, s->pitch);
}

static Value *slot_of(Rewriter *r, const Op *access)
{
    const Stager *s = r->context;
    const Slice *slice = slice_of(s, access);
    Builder *b = r->b;
    Place place = rewritten_place(r, access);
    Value *offset = ir_with(b, OP_ADD, place.offset, place.access.offset);
    Value *slot = ir_add(b, first_slot(s), slice->start), *step = slice->extents[0];
    slot = ir_add(b, slot, ir_with(b, OP_USHR, offset, log2_of(memory_size(place.access.type))));
    Value *steps[AXES] = {0};
    for (int axis = 0; axis < slice->axis; axis++) {
        steps[axis] = step;
        step = ir_mul(b, step, slice->extents[1 + axis]);
        step = slice->row && !axis ? ir_add(b, step, slice->row_gap) : step;
    }
    for (int axis = slice->axis - 1; axis >= 0; axis--)
        slot = ir_add(b, slot, ir_mul(b, place.at[axis], steps[axis]));
    return slot;
}

static bool is_staged(Rewriter *r, const Op *access)
{
    return slice_of(r->context, access);
}

static Value *read_early(Rewriter *r, const Op *access, Value *exists, bool is_adjacent)
{
    const Stager *s = r->context;
    Value *slot = slot_of(r, access);
    if (!is_adjacent)
        slot = ir_select(r->b, exists, slot, ir_add(r->b, first_slot(s), s->slices.items->start));
    return get_staged(s, slice_of(s, access), slot);
}

static bool use_copy(Rewriter *r, Op *op)
{
    const Stager *s = r->context;
    Builder *b = r->b;
    if (op->result_count == 1 && replacement_of(r, op->results[0]))
        return true; /* read_ahead has seen to it */
    if (op->code == OP_FOR)
        return read_ahead(r, op, (ReadAhead){TURNS_AHEAD, is_staged, read_early});
    if (!is_access(op) || !slice_of(s, op))
        return false;
    Value *guard = rewritten(r, op->operands[ACCESS_GUARD]);
    if (op->code == OP_STORE) {
        set_staged_if(s, guard, slot_of(r, op), rewritten(r, op->operands[ACCESS_VALUE]));
        return true;
    }
    Value *value = read_early(r, op, guard, false);
    replace(r, op->results[0], ir_select(b, guard, value, ir_zero(b, value->type)));
    return true;
}

static void run_owners(Stager *s, const Op *draft, Value *present)
{
    Builder *b = s->b;
    if (s->is_spread) {
        s->owner = ir_with(b, OP_UDIV, s->thread, WARP_SIZE);
        ir_begin_if(b, ir_lt(b, s->owner, present));
    } else {
        Value *rounds = ir_with(b, OP_ADD, ir_sub(b, present, s->thread), STAGER_THREADS - 1);
        Op *loop = ir_begin_for(b, ir_with(b, OP_UDIV, rounds, STAGER_THREADS), NO_VALUES);
        s->owner = scale_add(b, loop_index(loop), STAGER_THREADS, s->thread);
    }
    Value *zero = ir_i32(b, 0), *x = as_subscript(b, ir_add(b, s->first, s->owner), 1);
    Value *position[AXES] = {x, zero, zero, zero};
    if (s->is_spread)
        run_spread(b, draft, position, ir_with(b, OP_UREM, s->thread, WARP_SIZE), use_copy, s);
    else
        inline_region(&(Rewriter){.b = b, .hook = use_copy, .context = s}, draft->regions[0],
                      position);
    ir_end(b, NO_VALUES);
}

bool may_have_own_slices(const Op *map, const Value *stream)
{
    return is_often_read_back(map, stream) && region_size(map->regions[0]) <= MOST_OPS;
}

/* Returns whether the copy's target is among the slices that the map works on. */
static bool adopt_copy(Stager *s, StreamCopy copy)
{
    LIST_EACH (slice, s->slices) {
        if (slice->first->operands[ACCESS_STREAM] == copy.target && slice->is_written) {
            slice->source = copy.source;
            return true;
        }
    }
    return false;
}

/* What the elements' slices leave out of a copy is rare, so all of it is then done beforehand. */
static void copy_rest(const Stager *s, const Slice *slice)
{
    Builder *b = s->b;
    Value *is_covered = ir_bool(b, true);
    for (int axis = slice->axis; axis < AXES; axis++)
        also(b, &is_covered,
             ir_eq(b, ir_extent(b, slice->source, axis), s->map->operands[axis - slice->axis]));
    ir_begin_if(b, ir_not(b, is_covered));
    ir_effect(b, OP_COPY, VALUES(slice->first->operands[ACCESS_STREAM], slice->source), NULL);
    ir_end(b, NO_VALUES);
}

/* The host tests the guards that it can. */
static bool drop_uniform_guard(Rewriter *r, Op *op)
{
    if (!is_access(op) || !slice_of(r->context, op) || !is_uniform(op->operands[ACCESS_GUARD]))
        return false;
    copy_under_guard(r, op, ir_bool(r->b, true));
    return true;
}

/* For the largest bound that keeps the code small enough. */
static Specialised unroll(const Stager *s, int *bound)
{
    Values streams = {0};
    Specialised unrolled = {0};
    LIST_EACH (slice, s->slices)
        LIST_PUSH(s->b->arena, streams, slice->first->operands[ACCESS_STREAM]);
    int wanted = schedule_option(s->b, "staged_order", LARGEST_ORDER);
    for (*bound = wanted < LARGEST_ORDER ? wanted : LARGEST_ORDER; *bound > 0;
         *bound -= ORDER_STEP) {
        unrolled = unroll_orders(s->b, s->map, streams, *bound, MOST_UNROLLED_OPS);
        if (unrolled.draft || *bound <= 2 * ORDER_STEP)
            break;
    }
    return unrolled;
}

/* Gives the bool "it ran". */
static Value *launch_staged(Stager *s, const Op *map, const Op *draft, const char *variant)
{
    Builder *b = s->b;
    Launch launch = {variant_name(b, map, variant), s->is_spread ? TARGET_CUDA : TARGET_GPU,
                     STAGER_THREADS, RESIDENT_GROUPS, .is_optional = true};
    Values filled = overwritten_streams(b->arena, map);
    LIST_EACH (slice, s->slices)
        if (slice->source)
            LIST_PUSH(b->arena, filled, slice->first->operands[ACCESS_STREAM]);
    b->location = map->location;
    Value *groups = ir_divide_up(b, s->map->operands[0], s->owners), *work = estimate_work(b, map);
    const Op *op = ir_begin_launch(b, launch, groups, work, filled);
    s->array = shared_array(b, s->type, SHARED_BYTES / type_size(s->type) + TURNS_AHEAD);
    s->thread = launch_thread(op);
    s->first = ir_mul(b, launch_group(op), s->owners);
    Value *present = ir_min(b, s->owners, ir_sub(b, s->map->operands[0], s->first));
    LIST_EACH (slice, s->slices)
        move_slices(s, slice, present, false);
    group_barrier(b);
    run_owners(s, draft, present);
    group_barrier(b);
    LIST_EACH (slice, s->slices)
        if (slice->is_written)
            move_slices(s, slice, present, true);
    return ir_end(b, NO_VALUES)[0];
}

static void begin_staging(Stager *s)
{
    LIST_EACH (slice, s->slices)
        if (slice->source)
            copy_rest(s, slice);
    s->map = redraft(s->b, s->map, drop_uniform_guard, s);
}

static void give_warps_slices(Variants *variants, Stager s, const Op *map, Value *holds)
{
    Builder *b = s.b;
    int capacity = SHARED_BYTES / type_size(s.type);
    s.is_spread = true;
    holds = ir_and(b, holds, ir_device(b, DEVICE_IS_CUDA));
    begin_variant(variants, ir_and(b, holds, lay_out(&s, capacity)));
    explain(
        b->function, map->location,
        "CUDA: a warp shares out an element's independent loops, where slices are few or large");
    begin_staging(&s);
    end_variant(variants, launch_staged(&s, map, s.map, "spread"));
}

bool schedule_own_slices(Variants *variants, const Op *map, StreamCopy copy)
{
    Builder *b = variants->b;
    if (!may_have_own_slices(map, NULL))
        return false;
    Specialised special = specialise(b, map, (Assumptions){.rank = 1});
    Stager s = {b, .map = special.draft};
    find_slices(&s);
    if (!s.slices.count || (copy.target && !adopt_copy(&s, copy)))
        return false;
    int capacity = SHARED_BYTES / type_size(s.type), bound;
    b->location = map->location;
    if (is_worth_spreading(b, s.map))
        give_warps_slices(variants, s, map, special.holds);
    Variants staged = begin_variants(variants, ir_and(b, special.holds, lay_out(&s, capacity)));
    explain(b->function, map->location,
            "GPU: each element keeps its own slice in shared memory, up to %d numbers%s",
            capacity / FEWEST_OWNERS - TURNS_AHEAD,
            copy.target ? "; the launch also does the copy before it" : "");
    begin_staging(&s);
    Specialised unrolled = unroll(&s, &bound);
    if (unrolled.draft && is_integer_constant(unrolled.holds, 1)) {
        s.map = unrolled.draft;
    } else if (unrolled.draft) {
        explain(b->function, map->location, "GPU: its loops are unrolled for orders up to %d",
                bound);
        begin_variant(&staged, unrolled.holds);
        end_variant(&staged, launch_staged(&s, map, unrolled.draft, "unrolled"));
    }
    begin_variant(&staged, ir_bool(b, true));
    end_variant(&staged, launch_staged(&s, map, s.map, "staged"));
    end_variant(variants, staged.done);
    return true;
}
