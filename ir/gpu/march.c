#include "ir/gpu/march.h"
#include "ir/folds/grid.h"
#include "ir/streams.h"

enum {
    CELLS = MARCH_CELLS,
    STRIP = CELLS * WARP_SIZE,
    WARPS_FOR_A_UNIT = 16,
    FEWEST_ROWS = 16,
    FEWEST_RESIDENT = 8, /* so that the assembler takes more registers rather than spill */
};

typedef struct {
    Builder *b;
    const March *march;
    const Leg *leg;
    Value *lane, *x, *top, *height, *batch[2];
    Value *owns; /* its cells are not in the strip's halo */
    bool is_interior;
    Value **rings;  /* by turn and field: private arrays, the latest row first */
    Value **coming; /* by source: the rows that have been asked for */
    /* The cell in hand. */
    const MarchStage *stage;
    int turn, cell;
} Warp;

static int pitch_of(const RingField *field)
{
    return CELLS + 2 * field->reach;
}

static Value *ring_of(const Warp *w, const RingField *field, int turn)
{
    return w->rings[turn * w->march->fields.count + field->number];
}

static void locate(const Warp *w, int cell, Value *y, Value *position[AXES])
{
    Value *x = ir_with(w->b, OP_ADD, w->x, cell);
    position[0] = w->is_interior ? x : position_in_cell(w->b, w->march, x, 0);
    position[1] = w->is_interior ? y : position_in_cell(w->b, w->march, y, 1);
    position[2] = w->batch[0];
    position[3] = w->batch[1];
}

static void push_row(const Warp *w, const RingField *field, int turn, Value *const row[CELLS])
{
    Builder *b = w->b;
    Value *ring = ring_of(w, field, turn);
    int pitch = pitch_of(field);
    for (int i = field->depth * pitch - 1; i >= pitch; i--)
        ir_set(b, ring, ir_i32(b, i), ir_get(b, ring, ir_i32(b, i - pitch)));
    Value *cells[3 * CELLS], *lanes[2];
    for (int side = 0; side < 2; side++)
        lanes[side] = ir_with(b, OP_AND, ir_with(b, OP_ADD, w->lane, 2 * side - 1), WARP_SIZE - 1);
    for (int i = 0; i < pitch; i++) {
        int cell = i - field->reach, side = (cell >= CELLS) - (cell < 0);
        Value *value = row[cell - side * CELLS];
        cells[i] = side ? shuffle_all(b, VALUES(value), lanes[side > 0]).items[0] : value;
    }
    for (int i = 0; i < pitch; i++)
        ir_set(b, ring, ir_i32(b, i), cells[i]);
}

/* Registers have no subscripts, so an edge rule is a choice among those that it may reach. */
static Value *read_ring(void *context, const RingField *field, Distance x, Distance y)
{
    const Warp *w = context;
    Builder *b = w->b;
    Value *value = NULL;
    for (int dy = y.low; dy <= y.high; dy++) {
        int centre = (w->stage->lag - field->lag - dy) * pitch_of(field) + field->reach + w->cell;
        Value *in_row = NULL;
        for (int dx = x.low; dx <= x.high; dx++) {
            Value *each = ir_get(b, ring_of(w, field, w->turn), ir_i32(b, centre + dx));
            in_row = in_row ? ir_select(b, ir_with(b, OP_EQ, x.value, dx), each, in_row) : each;
        }
        value = value ? ir_select(b, ir_with(b, OP_EQ, y.value, dy), in_row, value) : in_row;
    }
    return value;
}

static void ask_for_row(const Warp *w, int slot, Value *y)
{
    Builder *b = w->b;
    for (int i = 0; i < w->march->sources.count; i++) {
        for (int cell = 0; cell < CELLS; cell++) {
            Value *position[AXES];
            locate(w, cell, y, position);
            ir_set(b, w->coming[i], ir_i32(b, slot * CELLS + cell),
                   ir_load(b, place_in(w->leg->from, &w->march->sources.items[i], position)));
        }
    }
}

static void run_stage(Warp *w, Value *y)
{
    Values values[CELLS];
    for (w->cell = 0; w->cell < CELLS; w->cell++) {
        Value *position[AXES];
        locate(w, w->cell, y, position);
        values[w->cell] =
            run_march_stage(w->b, w->stage, w->is_interior, position, (RingReader){read_ring, w});
    }
    for (int i = 0; i < w->stage->writes.count; i++) {
        const RingField *field = w->stage->writes.items[i].field;
        Value *row[CELLS];
        for (int cell = 0; cell < CELLS; cell++)
            row[cell] = values[cell].items[i];
        push_row(w, field, w->turn, row);
        if (field->feeds && w->turn + 1 < w->leg->most_turns)
            push_row(w, field->feeds, w->turn + 1, row);
    }
}

/* Every turn runs, and the last that was asked for is stored: a branch would cost moves. */
static void store_row(const Warp *w, Value *y, Value *const *results)
{
    Builder *b = w->b;
    const March *m = w->march;
    Value *is_due = ir_binary(b, OP_ULT, ir_sub(b, y, w->top), w->height);
    is_due = ir_and(b, is_due, w->owns);
    for (int cell = 0; cell < CELLS; cell++) {
        Value *position[AXES] = {ir_with(b, OP_ADD, w->x, cell), y, w->batch[0], w->batch[1]};
        Value *guard =
            w->is_interior ? is_due : ir_and(b, is_due, ir_lt(b, position[0], m->extents[0]));
        for (int i = 0; i < m->sinks.count; i++) {
            Place place = place_in(w->leg->to, &m->sinks.items[i], position);
            place.guard = guard;
            ir_store(b, place, results[i * CELLS + cell]);
        }
    }
}

static void choose_results(const Warp *w, Value **results)
{
    Builder *b = w->b;
    Value *is_last = ir_with(b, OP_EQ, w->leg->turns, w->turn + 1);
    for (int i = 0; i < w->march->sinks.count * CELLS; i++) {
        const RingField *field = w->march->sinks.items[i / CELLS].field;
        Value *value = ir_get(b, ring_of(w, field, w->turn), ir_i32(b, field->reach + i % CELLS));
        results[i] = results[i] ? ir_select(b, is_last, value, results[i]) : value;
    }
}

static void take_step(Warp *w, Value *front, int slot, int ahead)
{
    Builder *b = w->b;
    const March *m = w->march;
    Value **results = NEW_ARRAY(b->arena, Value *, m->sinks.count * CELLS);
    for (int i = 0; i < m->sources.count; i++) {
        Value *row[CELLS];
        for (int cell = 0; cell < CELLS; cell++)
            row[cell] = ir_get(b, w->coming[i], ir_i32(b, slot * CELLS + cell));
        push_row(w, m->sources.items[i].field, 0, row);
    }
    ask_for_row(w, slot, ir_with(b, OP_ADD, front, ahead));
    for (w->turn = 0; w->turn < w->leg->most_turns; w->turn++) {
        LIST_EACH (stage, m->stages) {
            w->stage = stage;
            run_stage(w, ir_with(b, OP_SUB, front, w->turn * m->lag + stage->lag));
        }
        if (w->turn + 1 >= w->leg->fewest_turns)
            choose_results(w, results);
    }
    store_row(w, ir_sub(b, front, ir_with(b, OP_MUL, w->leg->turns, m->lag)), results);
}

static Value *registers(Builder *b, const RingField *field, int count)
{
    return ir_array(b, (Array){.type = memory_value_type(field->access.type),
                               .space = SPACE_PRIVATE,
                               .count = count,
                               .is_zeroed = true});
}

static void run_strip(Warp *w, bool is_interior, int unroll)
{
    Builder *b = w->b;
    const March *m = w->march;
    w->is_interior = is_interior;
    w->rings = NEW_ARRAY(b->arena, Value *, w->leg->most_turns * m->fields.count);
    w->coming = NEW_ARRAY(b->arena, Value *, m->sources.count);
    for (int i = 0; i < w->leg->most_turns * m->fields.count; i++) {
        const RingField *field = m->fields.items[i % m->fields.count];
        w->rings[i] = registers(b, field, field->depth * pitch_of(field));
    }
    for (int i = 0; i < m->sources.count; i++)
        w->coming[i] = registers(b, m->sources.items[i].field, unroll * CELLS);
    Value *lag = ir_with(b, OP_MUL, w->leg->turns, m->lag), *first = ir_sub(b, w->top, lag);
    for (int slot = 0; slot < unroll; slot++)
        ask_for_row(w, slot, ir_with(b, OP_ADD, first, slot));
    Op *loop = ir_begin_for(b, divide_up_by(b, scale_add(b, lag, 2, w->height), unroll), NO_VALUES);
    loop->as.unroll = 1;
    Value *front = scale_add(b, loop_index(loop), unroll, first);
    for (int slot = 0; slot < unroll; slot++)
        take_step(w, ir_with(b, OP_ADD, front, slot), slot, unroll);
    ir_end(b, NO_VALUES);
}

/* Whether every cell that the warp touches is in the interior, those that fill the rings and those
 * that are asked for in vain included. */
static Value *stays_inside(const Warp *w, Value *left, int unroll)
{
    Builder *b = w->b;
    const March *m = w->march;
    int lag = w->leg->most_turns * m->lag;
    Value *from[AXES] = {left, ir_with(b, OP_SUB, w->top, 2 * (int64_t)lag), w->batch[0],
                         w->batch[1]};
    Value *sizes[AXES] = {ir_i32(b, STRIP), ir_with(b, OP_ADD, w->height, 3 * lag + 2 * unroll),
                          ir_i32(b, 1), ir_i32(b, 1)};
    Value *is_inside = ir_bool(b, true);
    for (int axis = 0; axis < AXES; axis++) {
        is_inside = ir_and(b, is_inside, ir_le(b, m->lo[axis], from[axis]));
        is_inside = ir_and(b, is_inside, ir_le(b, ir_add(b, from[axis], sizes[axis]), m->hi[axis]));
    }
    return is_inside;
}

void march_on_gpu(Builder *b, const March *m, const Leg *leg, Marching schedule)
{
    int margin = (leg->most_turns * m->halo + CELLS - 1) / CELLS * CELLS;
    int width = STRIP - 2 * margin;
    Value *counts[AXES] = {divide_up_by(b, m->extents[0], width), m->extents[1], m->extents[2],
                           m->extents[3]};
    Value *warps = ir_extend(b, ir_with(b, OP_MUL, ir_device(b, DEVICE_UNITS), WARPS_FOR_A_UNIT));
    Value *share =
        ir_with(b, OP_MAX, ir_divide_up(b, product_of(b, counts, AXES), warps), FEWEST_ROWS);
    Value *rows = ir_narrow(b, ir_with(b, OP_MIN, share, schedule.height)), *cell[AXES];
    counts[1] = ir_divide_up(b, m->extents[1], rows);
    Launch as = {.name =
                     arena_format(b->function->module->arena, "%s_%s", m->name, schedule.variant),
                 .targets = schedule.targets,
                 .threads = WARP_SIZE,
                 .resident_groups = FEWEST_RESIDENT};
    Value *groups = checked_count(b, product_of(b, counts, AXES), m->name, "groups");
    Value *work = ir_with(b, OP_MUL, element_count(b, m->extents), m->ops * leg->most_turns);
    Op *launch = ir_begin_launch(b, as, groups, work, leg->to);
    split_index(b, launch_group(launch), counts, AXES, cell);
    Warp w = {b, m, leg, launch_thread(launch), .batch = {cell[2], cell[3]}};
    Value *left = ir_with(b, OP_SUB, ir_with(b, OP_MUL, cell[0], width), margin);
    Value *column = ir_with(b, OP_MUL, w.lane, CELLS);
    w.x = ir_add(b, left, column);
    w.owns = ir_with(b, OP_ULT, ir_with(b, OP_SUB, column, margin), width);
    w.top = ir_mul(b, cell[1], rows);
    w.height = ir_min(b, rows, ir_sub(b, m->extents[1], w.top));
    ir_begin_if(b, stays_inside(&w, left, schedule.unroll));
    run_strip(&w, true, schedule.unroll);
    ir_next_region(b, NO_VALUES);
    run_strip(&w, false, 1);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}
