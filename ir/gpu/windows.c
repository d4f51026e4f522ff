/* Sizes a strip's shared memory and its groups, and takes a group down its strip. */
#include "ir/analysis/nest.h"
#include "ir/gpu/tiling.h"
#include "ir/gpu/window_parts.h"
#include "ir/streams.h"

enum {
    PORTABLE_BYTES = 47 * 1024, /* all that OpenCL gets */
    RESERVED_BYTES = 1024,      /* that CUDA takes for each group */
    MOST_WAVES = 4,
    FURTHEST_ROW = 1 << 29, /* from the ring's origin */
};

static Value *ring_slot(const Strip *s, Value *row)
{
    Builder *b = s->b;
    Value *laps = ir_divide_by_uniform(b, ir_assume(b, row, 0, INT32_MAX), s->ring_rows);
    return ir_sub(b, row, ir_mul(b, laps, s->ring_rows));
}

static Cover cover_windows(Builder *b, const Taps *taps, int axis, Value *first, int count,
                           Value *room)
{
    Value *start = window_start(b, taps, axis, first);
    if (taps->along[axis].slides)
        return (Cover){start, ir_i32(b, count - 1)};
    Value *last = at_most_last(b, ir_with(b, OP_ADD, first, count - 1), taps->map->operands[axis]);
    Value *end = window_start(b, taps, axis, last);
    Cover cover = {.start = ir_min(b, start, end)};
    Value *spread = ir_sub(b, ir_max(b, start, end), cover.start);
    cover.slack = ir_binary(b, OP_UMIN, spread, ir_sub(b, room, taps->along[axis].reach));
    cover.slack = ir_assume(b, cover.slack, 0, 2 * LONGEST_REACH);
    return cover;
}

/* The ring holds the last of the `made` rows from `origin` on. It starts again when a block needs
 * rows that it has dropped, or skips some. */
static void go_down(const Strip *s, Cover columns, Value *height)
{
    Builder *b = s->b;
    const Taps *down = s->windows.down;
    Value *zero = ir_i32(b, 0);
    height = ir_min(b, height, ir_sub(b, s->last->operands[1], s->corner[1]));
    Op *blocks = ir_begin_for(b, divide_up_by(b, height, s->block_rows), VALUES(zero, zero));
    Value *origin = loop_carried(blocks, 0), *made = loop_carried(blocks, 1);
    Value *first = ir_with(b, OP_MUL, loop_index(blocks), s->block_rows);
    Value *top = ir_add(b, s->corner[1], first);
    Cover rows = cover_windows(b, down, 1, top, s->block_rows,
                               ir_with(b, OP_SUB, s->ring_rows, CHUNK_ROWS - 1));
    if (!down->along[1].slides) {
        first = ir_sub(b, rows.start, origin);
        Value *goes_on = ir_binary(b, OP_ULE, first, ir_with(b, OP_MIN, made, FURTHEST_ROW));
        goes_on = ir_and(b, goes_on, ir_le(b, ir_sub(b, made, first), s->ring_rows));
        first = ir_select(b, goes_on, first, zero);
        made = ir_select(b, goes_on, made, zero);
    }
    origin = ir_sub(b, rows.start, first);
    Value *end = ir_add(b, ir_add(b, first, rows.slack), down->along[1].reach);
    Value *chunks = divide_up_by(b, ir_max(b, ir_sub(b, end, made), zero), CHUNK_ROWS);
    Value *row = scale_add(b, loop_index(ir_begin_for(b, chunks, NO_VALUES)), CHUNK_ROWS, made);
    Value *slot = ring_slot(s, row);
    make_chunk(s, columns, ir_add(b, origin, row), slot);
    ir_end(b, NO_VALUES);
    run_pass_down(s, top, rows, ring_slot(s, first));
    ir_end(b, VALUES(origin, scale_add(b, chunks, CHUNK_ROWS, made)));
}

/* What the windows of `count` neighbours should span, if together all cover their stream. */
static Value *expected_span(Builder *b, const Taps *taps, int axis, int count)
{
    const Reach *along = &taps->along[axis];
    if (along->slides)
        return ir_with(b, OP_ADD, along->reach, count - 1);
    Value *extent = ir_extent(b, taps->channels.items->load->operands[ACCESS_STREAM], axis);
    Value *spread = ir_with(b, OP_MUL, ir_extend(b, extent), count - 1);
    spread = ir_binary(b, OP_UDIV, spread, ir_extend(b, taps->map->operands[axis]));
    spread = ir_narrow(b, ir_with(b, OP_UMIN, spread, LONGEST_REACH));
    return ir_with(b, OP_ADD, ir_add(b, along->reach, spread), 2);
}

/* Whether each tap's offset is a constant that is not negative, plus perhaps the turn of a loop
 * that is run in rounds. */
static bool steps_forwards(const Taps *taps, int axis)
{
    if (!is_constant(taps->along[axis].low))
        return false;
    LIST_EACH (tap, taps->taps) {
        LIST_EACH (term, tap->offsets[axis]) {
            const Op *loop = term->variable ? loop_counted_by(term->variable) : NULL;
            if (!loop || term->scale != 1 || term->factors[0] || has_loops(loop->regions[0]))
                return false;
        }
        for (const Op *op = tap->load; op != taps->map; op = op->parent->owner)
            if (op->code == OP_IF)
                return false;
    }
    return true;
}

/* Whether a thread's reads come in aligned runs of 16 bytes. */
static bool reads_runs(const Strip *s, const Taps *taps, int axis, int channels)
{
    bool has_turns = false;
    LIST_EACH (tap, taps->taps)
        has_turns |= has_variables(&tap->offsets[axis]);
    return channels % RUN == 0 ||
           (taps->along[axis].slides && steps_forwards(taps, axis) && s->windows.width >= RUN &&
            (!has_turns || s->windows.unroll[axis] >= RUN));
}

/* An odd number of accesses, so that lanes which are that far apart use different banks. */
static Value *pitch_for(Builder *b, Value *pixels, int channels, bool has_runs)
{
    int access = has_runs ? RUN : 1;
    Value *accesses = divide_up_by(b, ir_with(b, OP_MUL, pixels, channels), access);
    return ir_with(b, OP_MUL, ir_with(b, OP_OR, accesses, 1), access);
}

/* Returns the i64 bytes of shared memory. */
static Value *lay_out(Strip *s)
{
    Builder *b = s->b;
    const Taps *across = s->windows.across, *down = s->windows.down;
    REGION_EACH (op, across->map->regions[0])
        if (op->code == OP_STORE)
            LIST_PUSH(b->arena, s->stores, op);
    s->strip_width = s->windows.threads / WARP_SIZE * s->windows.width;
    s->block_rows = s->windows.threads / s->strip_width * s->windows.height;

    s->ring_rows = ir_i32(b, CHUNK_ROWS);
    if (down) {
        Value *rows = ir_with(b, OP_ADD, expected_span(b, down, 1, s->block_rows), CHUNK_ROWS - 1);
        s->ring_rows = down->along[1].slides ? ir_with(b, OP_AND, rows, -CHUNK_ROWS) : rows;
        if (!down->along[1].slides && steps_forwards(down, 1))
            s->spare_rows = s->windows.unroll[1] - 1;
    }
    int results = s->stores.count, channels = across->channels.count;
    s->ring_pitch = pitch_for(b, ir_with(b, OP_ADD, s->ring_rows, s->spare_rows), results,
                              !down || reads_runs(s, down, 1, results));
    s->stage_start = ir_with(b, OP_MUL, s->ring_pitch, s->strip_width);
    s->stage_width = expected_span(b, across, 0, s->strip_width);
    s->stage_rows = expected_span(b, across, 1, CHUNK_ROWS);
    s->stage_pitch = pitch_for(b, s->stage_width, channels, reads_runs(s, across, 0, channels));
    Value *words = ir_extend(b, s->stage_rows);
    words = ir_mul(b, words, ir_extend(b, s->stage_pitch));
    return ir_with(b, OP_MUL, ir_add(b, words, ir_extend(b, s->stage_start)), WORD);
}

/* The rows for each group. Tall groups repeat fewer rows, but may leave the last wave half empty.
 */
static Value *group_height(const Strip *s, Value *strips, Value *resident)
{
    Builder *b = s->b;
    if (!s->windows.down)
        return ir_i32(b, CHUNK_ROWS);
    Value *rows = s->last->operands[1], *slots = ir_mul(b, ir_device(b, DEVICE_UNITS), resident);
    Value *repeated = ir_with(b, OP_UDIV, s->ring_rows, 4), *best = NULL, *least = NULL;
    for (int waves = 1; waves <= MOST_WAVES; waves++) {
        Value *cuts = ir_binary(b, OP_UDIV, ir_with(b, OP_MUL, slots, waves), strips);
        Value *height = ir_divide_up(b, rows, ir_with(b, OP_MAX, cuts, 1));
        height = ir_with(b, OP_MUL, divide_up_by(b, height, s->block_rows), s->block_rows);
        Value *groups = ir_mul(b, ir_divide_up(b, rows, height), strips);
        Value *cost = ir_divide_up(b, groups, slots);
        cost = ir_mul(b, cost, ir_add(b, height, repeated));
        best = best ? ir_select(b, ir_binary(b, OP_ULT, cost, least), height, best) : height;
        least = least ? ir_binary(b, OP_UMIN, least, cost) : cost;
    }
    return best;
}

void schedule_windows(Variants *variants, const Windows *windows, Value *holds)
{
    Builder *b = variants->b;
    Strip s = {b, *windows, .last = (windows->down ? windows->down : windows->across)->map};
    Value *bytes = lay_out(&s), *is_cuda = ir_device(b, DEVICE_IS_CUDA);
    /* A unit needs two groups, so that one computes while the other loads. */
    Value *unit = ir_with(b, OP_ADD, ir_device(b, DEVICE_SHARED_BYTES), RESERVED_BYTES);
    Value *room = ir_with(b, OP_SUB, ir_with(b, OP_UDIV, unit, 2), RESERVED_BYTES);
    room = ir_with(b, OP_MAX, ir_select(b, is_cuda, room, ir_i32(b, 0)), PORTABLE_BYTES);
    holds = ir_and(b, holds, ir_le(b, bytes, ir_extend(b, room)));
    holds = ir_and(b, holds, has_aligned_weights(b, windows->across));
    holds = windows->down ? ir_and(b, holds, has_aligned_weights(b, windows->down)) : holds;
    Value *counts[AXES] = {divide_up_by(b, s.last->operands[0], s.strip_width),
                           divide_up_by(b, s.last->operands[1], s.block_rows), s.last->operands[2],
                           s.last->operands[3]};
    begin_variant(variants,
                  ir_and(b, holds, ir_with(b, OP_ULE, element_count(b, counts), 1 << 30)));

    bytes = ir_narrow(b, bytes);
    Value *resident = ir_binary(b, OP_UDIV, unit, ir_with(b, OP_ADD, bytes, RESERVED_BYTES));
    resident = ir_select(b, is_cuda, resident, ir_i32(b, windows->resident_groups));
    resident = ir_with(b, OP_MAX, ir_with(b, OP_MIN, resident, windows->resident_groups), 1);
    counts[1] = ir_i32(b, 1);
    Value *height = group_height(&s, ir_narrow(b, element_count(b, counts)), resident);
    counts[1] = ir_divide_up(b, s.last->operands[1], height);
    Value *groups = ir_assume(b, ir_narrow(b, element_count(b, counts)), 1, 1 << 30);
    Launch launch = {windows->name, TARGET_GPU, windows->threads, windows->resident_groups,
                     .is_optional = true};
    const Op *op = ir_begin_launch(b, launch, groups, windows->work, windows->overwritten);
    ir_effect(b, OP_SIZE_GROUP, VALUES(ir_i32(b, windows->threads), bytes), NULL);
    s.memory = shared_array(b, IR_I32, PORTABLE_BYTES / WORD);
    s.thread = launch_thread(op);
    s.warp = ir_with(b, OP_UDIV, s.thread, WARP_SIZE);
    s.lane = ir_with(b, OP_UREM, s.thread, WARP_SIZE);
    unflatten_index(b, launch_group(op), counts, s.corner);
    s.corner[0] = ir_with(b, OP_MUL, s.corner[0], s.strip_width);
    s.corner[1] = ir_mul(b, s.corner[1], height);
    for (int axis = 0; axis < 2; axis++)
        s.corner[axis] = ir_assume(b, s.corner[axis], 0, s.last->operands[axis]->facts.high - 1);
    Cover columns = cover_windows(b, windows->across, 0, s.corner[0], s.strip_width, s.stage_width);
    if (windows->down) {
        go_down(&s, columns, height);
    } else {
        make_chunk(&s, columns, s.corner[1], ir_i32(b, 0));
        store_chunk(&s);
    }
    end_variant(variants, ir_end(b, NO_VALUES)[0]);
}
