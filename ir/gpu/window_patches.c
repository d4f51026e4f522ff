/* A thread's elements of each pass, whose taps read shared memory. */
#include "ir/analysis/nest.h"
#include "ir/gpu/tiling.h"
#include "ir/gpu/window_parts.h"
#include "ir/transform/jam.h"

enum { SHORT_ROUND = 4 }; /* turns, after the long rounds of a loop */

/* One thread's elements of a pass. */
typedef struct {
    const Strip *strip;
    const Taps *taps;
    int axis;
    Jam jam;
    Map by_op;      /* the op that gives a tap's value, to the tap */
    Map fetched;    /* an index of shared memory to what was read there */
    Value **starts; /* of each element's window along the axis, in the stage or the ring */
    Value *across;  /* the index of the thread's row of the stage, or its column of the ring */
    Value *results; /* the pass across: the index in the ring of the first element */

    Value *inside; /* the pass down: how many of the elements are in the domain */
} Patch;

/* The remainder of an `x` below twice `length`. */
static Value *wrap_once(Builder *b, Value *x, Value *length)
{
    Value *is_past = ir_le(b, length, x);
    return ir_select(b, is_past, ir_sub(b, x, length), x);
}

const Op *store_of_channel(const Op *across, const Channel *channel)
{
    const Op *load = channel->load, *found = NULL;
    REGION_EACH (op, across->regions[0])
        if (op->code == OP_STORE && op->operands[ACCESS_STREAM] == load->operands[ACCESS_STREAM] &&
            op->as.access.offset == load->as.access.offset &&
            op->as.access.type == load->as.access.type)
            found = op;
    return found;
}

static int ring_channel(const Strip *s, const Op *store)
{
    int channel = 0;
    while (s->stores.items[channel] != store)
        channel++;
    return channel;
}

/* What a load would give after the store. */
static Value *stored_value(Rewriter *r, const Op *store)
{
    MemoryType type = store->as.access.type;
    Value *value = rewritten(r, store->operands[ACCESS_VALUE]);
    int spare = 32 - 8 * memory_size(type);
    if (type == MEMORY_I8 || type == MEMORY_I16)
        return ir_with(r->b, OP_SHR, ir_with(r->b, OP_SHL, value, spare), spare);
    return spare ? ir_with(r->b, OP_AND, value, UINT32_MAX >> spare) : value;
}

/* `index` is that of the element's pixel. */
static void put_in_ring(Rewriter *r, const Strip *s, const Op *store, Value *index)
{
    Value *word = ir_convert(r->b, OP_BITCAST, IR_I32, stored_value(r, store));
    ir_set(r->b, s->memory, ir_with(r->b, OP_ADD, index, ring_channel(s, store)), word);
}

static Value *result_index(const Patch *p, Value *element)
{
    return ir_add(p->strip->b, ir_mul(p->strip->b, element, p->strip->ring_pitch), p->results);
}

static void fill_spare_rows(const Patch *p, Value *slot)
{
    const Strip *s = p->strip;
    Builder *b = s->b;
    int channels = s->stores.count;
    ir_begin_if(b, ir_with(b, OP_LT, slot, s->spare_rows));
    Values words = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < s->windows.width * channels; i++) {
            Value *index = result_index(p, ir_i32(b, i / channels));
            index = ir_with(b, OP_ADD, scale_add(b, s->ring_rows, pass * channels, index),
                            i % channels);
            if (pass)
                ir_set(b, s->memory, index, words.items[i]);
            else
                LIST_PUSH(b->arena, words, ir_get(b, s->memory, index));
        }
    }
    ir_end(b, NO_VALUES);
}

/* A tap's distance from its window's start, less `*constant`. Taps that meet get equal parts. */
static Value *tap_offset(Rewriter *r, const Patch *p, const Tap *tap, int axis, int64_t *constant)
{
    Affine form = tap->offsets[axis];
    Value *low = split_constant(p->taps->along[axis].low, constant);
    *constant = form.constant - *constant;
    form.constant = form.count = 0;
    LIST_EACH (term, tap->offsets[axis]) {
        Term varying = *term;
        int64_t part = 0;
        varying.variable = term->variable ? rewritten(r, term->variable) : NULL;
        if (!term->factors[0])
            varying.variable = split_constant(varying.variable, &part);
        *constant += part * term->scale;
        if (varying.variable || term->factors[0])
            form.items[form.count++] = varying;
    }
    Value *offset = emit_affine(r->b, &form);
    return low ? ir_sub(r->b, offset, low) : offset;
}

static Value *index_in_stage(Rewriter *r, const Patch *p, const Tap *tap, int element)
{
    Builder *b = r->b;
    bool slides = p->taps->along[0].slides;
    int channels = p->taps->channels.count;
    int64_t right, down;
    Value *column = tap_offset(r, p, tap, 0, &right), *row = tap_offset(r, p, tap, 1, &down);
    Value *index = scale_add(b, p->starts[slides ? 0 : element], channels, p->across);
    index = ir_add(b, index, ir_mul(b, ir_with(b, OP_ADD, row, down), p->strip->stage_pitch));
    return ir_with(b, OP_ADD, scale_add(b, column, channels, index),
                   (right + (slides ? element : 0)) * channels + tap->channel);
}

static Value *index_in_ring(Rewriter *r, const Patch *p, const Tap *tap, int element)
{
    Builder *b = r->b;
    const Strip *s = p->strip;
    bool slides = p->taps->along[1].slides;
    int64_t down;
    Value *offset = tap_offset(r, p, tap, 1, &down);
    down += slides ? element : 0;
    /* A run of rows needs no wrapping within it if it is aligned, or fits the spare rows. */
    int run = slides ? p->jam.count : s->spare_rows + 1;
    while (slides && !is_integer_constant(offset, 0) && log2_of(run) > offset->facts.zero_bits)
        run /= 2;
    Value *row = ir_add(b, p->starts[slides ? 0 : element], offset);
    row = wrap_once(b, ir_with(b, OP_ADD, row, down & -run), s->ring_rows);
    const Op *store =
        store_of_channel(s->windows.across->map, &p->taps->channels.items[tap->channel]);
    return ir_with(b, OP_ADD, scale_add(b, row, s->stores.count, p->across),
                   (down & (run - 1)) * s->stores.count + ring_channel(s, store));
}

static void fetch_tap(Rewriter *r, Patch *p, const Op *op, const Tap *tap, int element)
{
    Builder *b = r->b;
    Value *index = (p->axis ? index_in_ring : index_in_stage)(r, p, tap, element);
    Value *word = map_get(&p->fetched, index);
    if (!word || !word->region->is_open) {
        word = ir_get(b, p->strip->memory, index);
        map_set(b->arena, &p->fetched, index, word);
    }
    IrType type = op->results[0]->type;
    Value *value = ir_convert(b, OP_BITCAST, type, word);
    Value *guard = rewritten(r, tap->load->operands[ACCESS_GUARD]);
    replace(r, op->results[0], ir_select(b, guard, value, ir_zero(b, type)));
}

/* A round of turns reads whole aligned runs of these. Where the count is constant, the last turns
 * would be merged too, and read past the end. */
static bool is_weight_of_turn(const Op *op)
{
    if (op->code != OP_LOAD || op->as.access.element_size != WORD)
        return false;
    for (int i = ACCESS_Y; i <= ACCESS_W; i++)
        if (!is_integer_constant(op->operands[i], 0))
            return false;
    const Op *loop = loop_counted_by(op->operands[ACCESS_X]);
    return loop && is_uniform(loop->operands[0]) && !is_constant(loop->operands[0]) &&
           op->parent == loop->regions[0] && is_integer_constant(op->operands[ACCESS_GUARD], 1);
}

Value *has_aligned_weights(Builder *b, const Taps *taps)
{
    Value *holds = ir_bool(b, true);
    REGION_WALK (op, taps->map->regions[0])
        if (is_weight_of_turn(op))
            holds =
                ir_and(b, holds,
                       is_above(b, ir_query(b, op->operands[ACCESS_STREAM], STREAM_ALIGNMENT, 0),
                                RUN * WORD - 1));
    return holds;
}

/* A patch that slides may hang over the domain's edge. */
static void load_for_patch(Rewriter *r, const Patch *p, const Op *load)
{
    Place place = rewritten_place(r, load);
    if (is_weight_of_turn(load))
        place.access.row_alignment = RUN * WORD;
    for (int axis = 0; axis < AXES && p->taps->along[p->axis].slides; axis++) {
        const Value *subscript = load->operands[ACCESS_X + axis];
        if ((varies(&p->taps->variance, subscript) & (1 << p->axis | VARIES_STATE)) &&
            !(subscript->op && op_has(subscript->op, EDGE_RULE)))
            place.at[axis] = ir_binary(r->b, OP_CLAMP_INDEX, place.at[axis],
                                       ir_extent(r->b, place.stream, axis));
    }
    replace(r, load->results[0], ir_load(r->b, place));
}

static bool run_op(Rewriter *r, Op *op)
{
    Patch *p = r->context;
    int element = (int)(r - p->jam.copies);
    const Tap *tap = map_get(&p->by_op, op);
    if (tap) {
        fetch_tap(r, p, op, tap, element);
    } else if (op == p->taps->table_rule) {
        replace(r, op->results[0], rewritten(r, op->operands[0]));
    } else if (op->code == OP_LOAD) {
        load_for_patch(r, p, op);
    } else if (op->code == OP_STORE && !p->axis) {
        put_in_ring(r, p->strip, op, result_index(p, ir_i32(r->b, element)));
    } else if (op->code == OP_STORE) {
        Place place = rewritten_place(r, op);
        place.guard = ir_and(r->b, place.guard, is_above(r->b, p->inside, element));
        ir_store(r->b, place, rewritten(r, op->operands[ACCESS_VALUE]));
    } else {
        return false;
    }
    return true;
}

/* Each turn left over lies within the branch of the one before, and so shares what that read. */
static Values run_last_turns(Jam *jam, const Op *loop, Value *first, Value *count, int turn,
                             int most, Values carried)
{
    Builder *b = jam->b;
    if (turn == most || turn >= count->facts.high)
        return carried;
    ir_begin_if(b, ir_lt(b, ir_i32(b, turn), count));
    Values next = jam_turn(jam, loop, ir_with(b, OP_ADD, first, turn), carried.items);
    ir_next_region(b, run_last_turns(jam, loop, first, count, turn + 1, most, next));
    carried.items = ir_end(b, carried);
    return carried;
}

static bool run_innermost_loop(Jam *jam, Op *loop)
{
    Builder *b = jam->b;
    const Patch *p = jam->context;
    if (loop->code != OP_FOR || has_loops(loop->regions[0]))
        return false;

    if (loop == p->taps->uneven_loop && jam->count > 1) {
        Jam one = *jam;
        for (one.count = 1; one.copies < jam->copies + jam->count; one.copies++)
            run_innermost_loop(&one, loop);
        return true;
    }
    int turns = p->strip->windows.unroll[p->axis];
    Value *count = rewritten(jam->copies, loop->operands[0]), *done = ir_i32(b, 0);
    Values carried = jam_gather(jam, loop->operands + 1, loop->result_count);
    for (;; turns = SHORT_ROUND) {
        Value *rounds = ir_with(b, OP_UDIV, count, turns);
        carried = jam_rounds(jam, loop, done, rounds, turns, carried);
        done = scale_add(b, rounds, turns, done);
        count = ir_with(b, OP_UREM, count, turns);
        if (turns <= SHORT_ROUND)
            break;
    }
    carried = run_last_turns(jam, loop, done, count, 0, turns - 1, carried);
    jam_spread(jam, loop->results, loop->result_count, carried.items);
    return true;
}

typedef struct {
    const Strip *strip;
    Value *index;     /* in the ring, for the pass across */
    const Op *wanted; /* or else the one store whose value is asked for */
    Value *value;
} LoneElement;

static bool divert_store(Rewriter *r, Op *op)
{
    LoneElement *e = r->context;
    if (op->code == OP_STORE && e->index)
        put_in_ring(r, e->strip, op, e->index);
    else if (op == e->wanted)
        e->value = stored_value(r, op);
    return op->code == OP_STORE;
}

static Value *run_across_alone(LoneElement element, Value *const position[AXES])
{
    Rewriter r = {element.strip->b, divert_store, .context = &element};
    inline_region(&r, element.strip->windows.across->map->regions[0], position);
    return element.value;
}

static bool recompute_tap(Rewriter *r, Op *op)
{
    const Patch *p = r->context;
    const Op *across = p->strip->windows.across->map;
    const Tap *tap = map_get(&p->by_op, op);
    if (!tap)
        return false;
    Place place = rewritten_place(r, op);
    for (int axis = 0; axis < AXES; axis++)
        place.at[axis] = ir_binary(r->b, OP_CLAMP_INDEX, place.at[axis], across->operands[axis]);
    const Op *store = store_of_channel(across, &p->taps->channels.items[tap->channel]);
    Value *value = run_across_alone((LoneElement){p->strip, .wanted = store}, place.at);
    replace(r, op->results[0], ir_select(r->b, place.guard, value, ir_zero(r->b, value->type)));
    return true;
}

/* Without shared memory, for windows that the group has not covered. */
static void run_singly(Patch *p, Value *const first[AXES], int count)
{
    Builder *b = p->strip->b;
    Value *element = loop_index(ir_begin_for(b, ir_i32(b, count), NO_VALUES));
    element->region->owner->as.unroll = 1;
    Value *position[AXES] = {first[0], first[1], first[2], first[3]};
    position[p->axis] = ir_add(b, first[p->axis], element);
    Value *is_inside = ir_lt(b, position[p->axis], p->taps->map->operands[p->axis]);
    ir_begin_if(b, p->axis ? ir_and(b, is_inside, is_above(b, p->inside, 0)) : is_inside);
    Rewriter r = {b, recompute_tap, .context = p};
    if (p->axis)
        inline_region(&r, p->taps->map->regions[0], position);
    else
        run_across_alone((LoneElement){p->strip, .index = result_index(p, element)}, position);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

/* `first` is the position of the patch, and `number` its first element's within the cover. In the
 * ring, the cover starts at `slot`. */
static void run_patch(Patch *p, Value *const first[AXES], Value *number, Cover cover, Value *slot)
{
    const Strip *s = p->strip;
    Builder *b = s->b;
    const Op *map = p->taps->map;
    int axis = p->axis, count = axis ? s->windows.height : s->windows.width;
    bool slides = p->taps->along[axis].slides;
    Value *(*positions)[AXES] = arena_allocate(b->arena, sizeof *positions * (size_t)count);
    Value *is_covered = ir_bool(b, true);
    p->starts = NEW_ARRAY(b->arena, Value *, count);
    for (int i = 0; i < count; i++) {
        for (int k = 0; k < AXES; k++)
            positions[i][k] = ir_with(b, OP_ADD, first[k], k == axis ? i : 0);
        Value *start = number;
        if (!slides) {
            positions[i][axis] = at_most_last(b, positions[i][axis], map->operands[axis]);
            start = ir_sub(b, window_start(b, p->taps, axis, positions[i][axis]), cover.start);
            is_covered = ir_and(b, is_covered, ir_binary(b, OP_ULE, start, cover.slack));
        }
        if (p->taps->uneven_loop) {
            Value *turns = evaluate_at(b, p->taps, positions[i], p->taps->uneven_loop->operands[0]);
            turns = ir_binary(b, OP_ULE, turns, p->taps->table_rule->operands[1]);
            is_covered = ir_and(b, is_covered, turns);
        }
        p->starts[i] = slot ? wrap_once(b, ir_add(b, slot, start), s->ring_rows) : start;
    }
    LIST_EACH (tap, p->taps->taps) {
        const Channel *channel = &p->taps->channels.items[tap->channel];
        map_set(b->arena, &p->by_op, channel->tap_count == 1 ? channel->value->op : tap->load, tap);
    }
    p->jam = jam_create(b, map->regions[0], positions, count);
    p->jam.interleave = count;
    p->jam.unroll = s->windows.unroll[axis];
    p->jam.hook = run_innermost_loop;
    p->jam.context = p;
    for (int i = 0; i < count; i++) {
        p->jam.copies[i].hook = run_op;
        p->jam.copies[i].context = p;
    }
    ir_begin_if(b, is_covered);
    jam_region(&p->jam, map->regions[0]);
    ir_next_region(b, NO_VALUES);
    if (!slides)
        run_singly(p, first, count);
    ir_end(b, NO_VALUES);
}

void make_chunk(const Strip *s, Cover columns, Value *first_row, Value *slot)
{
    Builder *b = s->b;
    const Taps *taps = s->windows.across;
    stage_chunk(s, columns, first_row);
    group_barrier(b);
    Value *position[AXES], *column = ir_with(b, OP_MUL, s->warp, s->windows.width);
    position_of_row(s, ir_add(b, first_row, s->lane), position);
    position[0] = ir_add(b, s->corner[0], column);
    position[1] = at_most_last(b, position[1], taps->map->operands[1]);
    Patch patch = {s, taps, .axis = 0};
    patch.across = ir_add(b, ir_mul(b, s->lane, s->stage_pitch), s->stage_start);
    slot = wrap_once(b, ir_add(b, slot, s->lane), s->ring_rows);
    patch.results = scale_add(b, slot, s->stores.count, ir_mul(b, column, s->ring_pitch));
    run_patch(&patch, position, column, columns, NULL);
    if (s->spare_rows)
        fill_spare_rows(&patch, slot);
    group_barrier(b);
}

/* A thread's column of the rows from `top` on. */
typedef struct {
    Value *column, *row; /* within the block */
    Value *position[AXES];
    Value *inside; /* how many of its elements are in the domain */
} ColumnPatch;

static ColumnPatch column_patch(const Strip *s, Value *top)
{
    Builder *b = s->b;
    int count = s->windows.height;
    ColumnPatch c = {ir_with(b, OP_UREM, s->thread, s->strip_width),
                     .position = {NULL, NULL, s->corner[2], s->corner[3]}};
    c.row = ir_with(b, OP_MUL, ir_with(b, OP_UDIV, s->thread, s->strip_width), count);
    Value *x = ir_add(b, s->corner[0], c.column);
    c.position[0] = at_most_last(b, x, s->last->operands[0]);
    c.position[1] = ir_add(b, top, c.row);
    Value *rows = ir_sub(b, s->last->operands[1], c.position[1]);
    c.inside = ir_select(b, ir_lt(b, x, s->last->operands[0]), rows, ir_i32(b, 0));
    return c;
}

void store_chunk(const Strip *s)
{
    Builder *b = s->b;
    ColumnPatch c = column_patch(s, s->corner[1]);
    int channels = s->stores.count;
    Value *first = scale_add(b, c.row, channels, ir_mul(b, c.column, s->ring_pitch));
    Values words = {0};
    for (int i = 0; i < s->windows.height * channels; i++)
        LIST_PUSH(b->arena, words, ir_get(b, s->memory, ir_with(b, OP_ADD, first, i)));
    for (int i = 0; i < words.count; i++) {
        Place place = place_of(s->stores.items[i % channels]);
        place.guard = is_above(b, c.inside, i / channels);
        for (int axis = 0; axis < AXES; axis++)
            place.at[axis] = ir_with(b, OP_ADD, c.position[axis], axis == 1 ? i / channels : 0);
        IrType type = memory_value_type(place.access.type);
        ir_store(b, place, ir_convert(b, OP_BITCAST, type, words.items[i]));
    }
}

void run_pass_down(const Strip *s, Value *top, Cover rows, Value *slot)
{
    ColumnPatch c = column_patch(s, top);
    Patch patch = {s, s->windows.down, .axis = 1, .inside = c.inside};
    patch.across = ir_mul(s->b, c.column, s->ring_pitch);
    run_patch(&patch, c.position, c.row, rows, slot);
}
