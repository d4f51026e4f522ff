/* Each slice has a team of threads. A map or a copy is a loop that the team shares, and then a
 * barrier. Small groups overlap one another's moves best, so on CUDA a group is no larger than its
 * slices need. */
#include "ir/gpu/slices.h"
#include "ir/folds/grid.h"
#include "ir/gpu/tiling.h"
#include "ir/plan/options.h"
#include "ir/streams.h"

enum {
    PORTABLE_BYTES = 47 * 1024, /* all that OpenCL gets */
    BYTES_FOR_A_THREAD = 300,   /* an H100's unit then runs 768 threads */
    PAD_BITS = 4, /* an element of padding after each 16 spreads strides of 2^n over the banks */
    GROUPS_FOR_A_UNIT = 4,
    SMALLEST_GROUP = 64,
    SMALLEST_TEAM = 4,
    RUN_BYTES = 16,
    BYTES_IN_FLIGHT = 128, /* for each thread of a copy */
};

/* A thread's part in its group's slices. */
typedef struct {
    Value *lane;    /* within the team */
    Value *is_live; /* the last group may have too few */
    Value *start;   /* of the slice in a slot */
} Share;

/* Its memory is a spare element for each thread, then the slots. */
typedef struct {
    Slicer slicer;
    Value *pitch;                  /* the elements that a slice takes in a slot */
    Value *taken_bits, *team_bits; /* log2 of the slices in a group, and of the threads for each */
    Value *group, *thread;
    Share share;
} Teams;

int longest_gpu_slice(const Span *span)
{
    int each = (PORTABLE_BYTES / span->element_size - GROUP_THREADS) / span->slots.count;
    return (each - RUN_BYTES - 1) * (1 << PAD_BITS) / ((1 << PAD_BITS) + 1);
}

static Value *padded(Builder *b, Value *at)
{
    return ir_add(b, at, ir_with(b, OP_USHR, at, PAD_BITS));
}

/* An odd pitch lets neighbouring threads take the same element of neighbouring slices. */
static Value *pitch_of(Builder *b, const Slicing *slicing)
{
    return ir_with(b, OP_OR, padded(b, slicing->length), 1);
}

/* How many slices the device has room for in a group. */
static Value *room_for_slices(Builder *b, const Slicing *slicing)
{
    Value *bytes = ir_device(b, DEVICE_SHARED_BYTES);
    bytes = ir_select(b, ir_device(b, DEVICE_IS_CUDA), bytes, ir_i32(b, PORTABLE_BYTES));
    Value *elements = ir_with(b, OP_DIV, bytes, slicing->span->element_size);
    Value *each =
        ir_with(b, OP_DIV, ir_with(b, OP_SUB, elements, GROUP_THREADS), slicing->span->slots.count);
    each = ir_with(b, OP_SUB, each, RUN_BYTES);
    return ir_binary(b, OP_DIV, each, pitch_of(b, slicing));
}

Value *gpu_holds_slice(Builder *b, const Slicing *slicing)
{
    return is_above(b, room_for_slices(b, slicing), 0);
}

/* Whether one slice is nearer to the next than its own elements are to each other, like columns. */
static Value *lies_across(Builder *b, const Span *span, Value *stream)
{
    Value *step = ir_i64(b, INT64_MAX);
    for (int axis = AXES - 1; axis >= span->axes; axis--) {
        Value *stride = ir_query(b, stream, STREAM_STRIDE, axis);
        step = ir_select(b, is_above(b, stride, 0), stride, step);
    }
    return ir_lt(b, step, ir_query(b, stream, STREAM_STRIDE, 0));
}

static Value *floor_log2(Builder *b, Value *x)
{
    return ir_sub(b, ir_i32(b, 31), ir_unary(b, OP_CLZ, ir_with(b, OP_MAX, x, 1)));
}

/* Columns come in long runs only if a group takes many, and few slices need every thread. */
static void size_teams(Builder *b, Teams *t)
{
    const Slicing *slicing = t->slicer.slicing;
    const Span *span = slicing->span;
    Value *groups = ir_with(b, OP_MUL, ir_device(b, DEVICE_UNITS), GROUPS_FOR_A_UNIT);
    groups = schedule_option(b, "eager", 0) ? ir_i32(b, 2) : groups;
    Value *is_whole = ir_not(b, ir_device(b, DEVICE_IS_CUDA));
    is_whole = ir_or(b, is_whole, ir_lt(b, slicing->count, groups));
    for (int side = 0; side < 2; side++) {
        Values streams = side ? filled_streams(slicing) : copied_streams(slicing);
        LIST_EACH (stream, streams)
            is_whole = ir_or(b, is_whole, lies_across(b, span, *stream));
    }
    Value *bytes = ir_with(b, OP_MUL, t->pitch, (int64_t)span->element_size * span->slots.count);
    Value *team = divide_up_by(b, bytes, schedule_option(b, "sliced_bytes", BYTES_FOR_A_THREAD));
    Value *team_bits = ceil_log2(b, clamp_between(b, team, SMALLEST_TEAM, GROUP_THREADS));
    Value *bits = ir_with(b, OP_MAX, team_bits, log2_of(SMALLEST_GROUP));
    bits = ir_select(b, is_whole, ir_i32(b, GROUP_BITS), bits);
    Value *most = room_for_slices(b, slicing);
    most = floor_log2(b, ir_min(b, most, ir_divide_up(b, slicing->count, groups)));
    t->taken_bits = ir_assume(b, ir_min(b, most, ir_sub(b, bits, team_bits)), 0, GROUP_BITS);
    t->team_bits = ir_assume(b, ir_sub(b, bits, t->taken_bits), 0, GROUP_BITS);
}

/* A team is neighbouring threads, or if it `goes_across`, threads at steps of the slices taken. */
static void join_team(Teams *t, Value *goes_across)
{
    Builder *b = t->slicer.b;
    const Slicing *slicing = t->slicer.slicing;
    int axes = slicing->span->axes;
    Value *bits = ir_select(b, goes_across, t->taken_bits, t->team_bits);
    Value *low = low_bits(b, t->thread, bits), *high = ir_binary(b, OP_USHR, t->thread, bits);
    Value *slice = ir_assume(b, ir_select(b, goes_across, low, high), 0, GROUP_THREADS - 1);
    t->share.lane = ir_assume(b, ir_select(b, goes_across, high, low), 0, GROUP_THREADS - 1);
    t->share.start = ir_mul(b, slice, t->pitch);
    slice = ir_add(b, ir_binary(b, OP_SHL, t->group, t->taken_bits), slice);
    t->share.is_live = ir_lt(b, slice, slicing->count);
    slice = as_subscript(b, ir_min(b, slice, ir_with(b, OP_SUB, slicing->count, 1)), 1);
    split_index(b, slice, slicing->extents + axes, AXES - axes, t->slicer.position + axes);
}

/* Gives the first item of a batch, whose others follow at steps of the team. */
static Value *begin_batches(const Teams *t, Value *count, int batch)
{
    Builder *b = t->slicer.b;
    Value *bits = ir_with(b, OP_ADD, t->team_bits, log2_of(batch));
    Value *last = ir_sub(b, ir_with(b, OP_SUB, count, 1), t->share.lane);
    Value *turns = ir_with(b, OP_ADD, ir_binary(b, OP_SHR, last, bits), 1);
    Op *loop = ir_begin_for(b, ir_select(b, t->share.is_live, turns, ir_i32(b, 0)), NO_VALUES);
    loop->as.unroll = 1;
    return ir_add(b, ir_binary(b, OP_SHL, loop_index(loop), bits), t->share.lane);
}

static Value *begin_team_items(Slicer *s, Value *count)
{
    return begin_batches((Teams *)s, count, 1);
}

static void end_team_items(Slicer *s)
{
    ir_end(s->b, NO_VALUES);
    group_barrier(s->b);
}

static Value *slot_index(Slicer *s, const Place *place)
{
    Builder *b = s->b;
    const Teams *t = (Teams *)s;
    const Span *span = s->slicing->span;
    Value *at = padded(b, element_number(s, place));
    at = ir_add(b, ir_add(b, place->stream, t->share.start), at);
    if (place->guard)
        at = ir_select(b, place->guard, at, t->thread);
    int scalars = span->element_size / memory_size(span->type);
    at = ir_with(b, OP_MUL, as_subscript(b, at, scalars), scalars);
    return ir_add(b, at, scalar_number(s, place));
}

static void copy_slices(Slicer *whole, Value *target, Value *source)
{
    Builder *b = whole->b;
    const Span *span = whole->slicing->span;
    int size = memory_size(span->type), count = span->element_size / size, batch = 1;
    while (batch < (source->type == IR_STREAM ? 16 : 4) &&
           2 * batch * span->element_size <= BYTES_IN_FLIGHT)
        batch *= 2;
    Teams t = *(Teams *)whole;
    Value *stream = source->type == IR_STREAM ? source : target;
    if (stream->type == IR_STREAM)
        join_team(&t, lies_across(b, span, stream));
    Value *first = begin_batches(&t, whole->slicing->length, batch);
    Value **scalars = new_values(b, batch * count).items;
    for (int stores = 0; stores < 2; stores++) {
        for (int i = 0; i < batch * count; i++) {
            Value *item = ir_add(b, first, ir_binary(b, OP_SHL, ir_i32(b, i / count), t.team_bits));
            Place place = slice_place(&t.slicer, item);
            place.stream = stores ? target : source;
            place.guard = i < count ? NULL : ir_lt(b, item, whole->slicing->length);
            place.access.offset = i % count * size;
            if (stores)
                set_scalar(&t.slicer, place, scalars[i]);
            else
                scalars[i] = get_scalar(&t.slicer, place);
        }
    }
    end_team_items(whole);
}

static void clear_slot(Slicer *s, Value *slot)
{
    Builder *b = s->b;
    const Span *span = s->slicing->span;
    Teams all = *(Teams *)s;
    all.team_bits = ir_add(b, all.team_bits, all.taken_bits);
    all.share = (Share){all.thread, .is_live = ir_bool(b, true)};
    Value *runs =
        ir_with(b, OP_MUL, ir_with(b, OP_UDIV, s->slot_size, RUN_BYTES), span->element_size);
    Value *start = ir_with(b, OP_MUL, ir_with(b, OP_UDIV, slot, RUN_BYTES), span->element_size);
    int run = RUN_BYTES / memory_size(span->type);
    Value *first = as_subscript(b, ir_add(b, start, begin_batches(&all, runs, 1)), run);
    Value *zero = ir_zero(b, memory_value_type(span->type));
    for (int i = 0; i < run; i++)
        ir_set(b, s->memory, scale_add(b, first, run, ir_i32(b, i)), zero);
    end_team_items(s);
}

Value *launch_gpu_slices(Builder *b, const Slicing *slicing)
{
    const Span *span = slicing->span;
    Teams t = {{b, slicing, .first_slot = ir_i32(b, GROUP_THREADS), .begin_items = begin_team_items,
                .end_items = end_team_items, .index = slot_index, .copy = copy_slices,
                .clear = clear_slot},
               .pitch = pitch_of(b, slicing)};
    size_teams(b, &t);
    Value *size = ir_binary(b, OP_SHL, t.pitch, t.taken_bits);
    t.slicer.slot_size = ir_with(b, OP_MUL, divide_up_by(b, size, RUN_BYTES), RUN_BYTES);
    size = scale_add(b, t.slicer.slot_size, span->slots.count, t.slicer.first_slot);
    size = ir_with(b, OP_MUL, size, span->element_size);
    Value *threads = power_of_two(b, ir_add(b, t.team_bits, t.taken_bits));
    Value *groups = ir_divide_up(b, slicing->count, power_of_two(b, t.taken_bits));
    Value *work = element_count(b, slicing->extents);
    Launch launch = {slicing->name, TARGET_GPU, GROUP_THREADS, .is_optional = true};
    const Op *op = ir_begin_launch(b, launch, groups, work, filled_streams(slicing));
    ir_effect(b, OP_SIZE_GROUP, VALUES(threads, size), NULL);
    t.group = launch_group(op);
    t.thread = launch_thread(op);
    t.slicer.memory =
        shared_array(b, memory_value_type(span->type), PORTABLE_BYTES / memory_size(span->type));
    join_team(&t, ir_bool(b, false));
    run_span(&t.slicer);
    return ir_end(b, NO_VALUES)[0];
}
