/* Copies the pixels that a chunk reads to shared memory, with a column to each lane. */
#include "ir/gpu/window_parts.h"
#include "ir/transform/recompute.h"

enum { LOADS_IN_FLIGHT = 36 }; /* for each thread */

Value *at_most_last(Builder *b, Value *index, Value *count)
{
    return ir_min(b, index, ir_with(b, OP_SUB, count, 1));
}

Value *evaluate_at(Builder *b, const Taps *taps, Value *const position[AXES], Value *value)
{
    const Region *body = taps->map->regions[0];
    Rewriter r = {.b = b};
    replace_all(&r, body->arguments.items, position, AXES);
    return recompute(&r, body, value);
}

Value *window_start(Builder *b, const Taps *taps, int axis, Value *at)
{
    const Reach *along = &taps->along[axis];
    Value *position[AXES] = {at, at, at, at};
    Affine base = along->base;
    LIST_EACH (term, base)
        if (term->variable)
            term->variable = evaluate_at(b, taps, position, term->variable);
    return ir_add(b, emit_affine(b, &base), along->low);
}

/* In range whatever the index, since a group stages some that no element reads. */
static Value *apply_rule(Builder *b, const Taps *taps, const Channel *channel, int axis,
                         Value *index)
{
    EdgeRule rule = channel->rules[axis];
    Rewriter r = {.b = b};
    replace(&r, rule.index, index);
    Value *subscript = recompute(&r, taps->map->regions[0], rule.subscript);
    Value *extent = ir_extent(b, channel->load->operands[ACCESS_STREAM], axis);
    const Op *op = subscript->op;
    bool is_safe = op && op_has(op, EDGE_RULE) && op->operands[1] == extent;
    return is_safe ? subscript : ir_binary(b, OP_CLAMP_INDEX, subscript, extent);
}

void position_of_row(const Strip *s, Value *row, Value *position[AXES])
{
    const Taps *down = s->windows.down;
    for (int axis = 0; axis < AXES; axis++)
        position[axis] = s->corner[axis];
    position[1] = down ? apply_rule(s->b, down, down->channels.items, 1, row) : row;
    for (int axis = 2; axis < AXES && down; axis++) {
        const Op *load = down->channels.items->load;
        Value *subscript = evaluate_at(s->b, down, s->corner, load->operands[ACCESS_X + axis]);
        position[axis] =
            ir_binary(s->b, OP_CLAMP_INDEX, subscript, s->windows.across->map->operands[axis]);
    }
}

static Value *load_pixel(const Strip *s, const Channel *channel, Value *x, Value *row, Value *guard)
{
    Builder *b = s->b;
    const Taps *taps = s->windows.across;
    Value *position[AXES];
    position_of_row(s, row, position);
    Place place = place_of(channel->load);
    place.guard = guard;
    place.at[0] = x;
    place.at[1] = apply_rule(b, taps, channel, 1, window_start(b, taps, 1, position[1]));
    for (int axis = 2; axis < AXES; axis++) {
        place.at[axis] = evaluate_at(b, taps, position, place.at[axis]);
        if (!is_integer_constant(place.at[axis], 0))
            place.at[axis] =
                ir_binary(b, OP_CLAMP_INDEX, place.at[axis], ir_extent(b, place.stream, axis));
    }
    Rewriter r = {.b = b};
    replace(&r, channel->load->results[0], ir_load(b, place));
    return ir_convert(b, OP_BITCAST, IR_I32, recompute(&r, taps->map->regions[0], channel->value));
}

static int runs_in(const Value *length, int run, int usual, int most)
{
    int runs = is_constant(length) ? (int)(length->facts.low + run - 1) / run : usual;
    return runs > most ? most : runs;
}

/* A thread past the stage's last row repeats it, which costs less than a branch. */
static void stage_pixels(const Strip *s, Value *start, Value *width, Value *first_row,
                         bool applies_rules)
{
    Builder *b = s->b;
    const Taps *taps = s->windows.across;
    int warps = s->windows.threads / WARP_SIZE, channels = taps->channels.count;
    int rows = runs_in(s->stage_rows, warps, 4, channels > 1 ? 4 : 6);
    int usual = taps->along[0].slides ? s->strip_width / WARP_SIZE + (channels > 1 ? 1 : 2) : 3;
    int runs = runs_in(width, WARP_SIZE, usual, LOADS_IN_FLIGHT / (rows * channels));
    Value *top =
        loop_index(ir_begin_for(b, divide_up_by(b, s->stage_rows, rows * warps), NO_VALUES));
    Value *left = loop_index(ir_begin_for(b, divide_up_by(b, width, runs * WARP_SIZE), NO_VALUES));
    left->region->owner->as.unroll = top->region->owner->as.unroll = 1;
    top = scale_add(b, top, rows * warps, s->warp);
    left = scale_add(b, left, runs * WARP_SIZE, s->lane);
    Value *corner = scale_add(b, left, channels, s->stage_start), *x = ir_add(b, start, left);
    x = applies_rules ? x : ir_assume(b, x, 0, INT32_MAX);
    Value *columns_left = ir_sub(b, width, left);
    int each = rows * channels;
    Values indices = new_values(b, runs * each), values = new_values(b, runs * each);
    Values guards = new_values(b, runs);
    for (int run = 0; run < runs; run++) {
        guards.items[run] = is_above(b, columns_left, run * WARP_SIZE);
        for (int i = 0; i < each; i++) {
            const Channel *channel = &taps->channels.items[i % channels];
            Value *row =
                at_most_last(b, ir_with(b, OP_ADD, top, i / channels * warps), s->stage_rows);
            Value *index = ir_add(b, ir_mul(b, row, s->stage_pitch), corner);
            Value *column = ir_with(b, OP_ADD, x, run * WARP_SIZE);
            column = applies_rules ? apply_rule(b, taps, channel, 0, column) : column;
            values.items[run * each + i] =
                load_pixel(s, channel, column, ir_add(b, first_row, row), guards.items[run]);
            indices.items[run * each + i] =
                ir_with(b, OP_ADD, index, run * WARP_SIZE * channels + i % channels);
        }
    }
    for (int run = 0, i = 0; run < runs; run++) {
        ir_begin_if(b, guards.items[run]);
        for (; i < (run + 1) * each; i++)
            ir_set(b, s->memory, indices.items[i], values.items[i]);
        ir_end(b, NO_VALUES);
    }
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

void stage_chunk(const Strip *s, Cover columns, Value *first_row)
{
    Builder *b = s->b;
    const Taps *taps = s->windows.across;
    Value *width = ir_add(b, columns.slack, taps->along[0].reach);
    Value *is_interior = ir_le(b, ir_i32(b, 0), columns.start);
    LIST_EACH (channel, taps->channels) {
        Value *last = ir_sub(b, ir_extent(b, channel->load->operands[ACCESS_STREAM], 0), width);
        is_interior = ir_and(b, is_interior, ir_le(b, columns.start, last));
        is_interior = ir_and(b, is_interior, ir_bool(b, is_trivial_in_range(b, channel, 0)));
    }
    ir_begin_if(b, is_interior);
    stage_pixels(s, columns.start, width, first_row, false);
    ir_next_region(b, NO_VALUES);
    stage_pixels(s, columns.start, width, first_row, true);
    ir_end(b, NO_VALUES);
}
