#include "ir/gpu/march.h"
#include "ir/folds/grid.h"
#include "ir/streams.h"

#include <string.h>

enum {
    MOST_CELLS = MARCH_CELLS * MARCH_CELLS,
    VOLUME_LANES = 8, /* along x */
    FEWEST_ROWS = 16,
    RESIDENT = 8, /* warps on a unit, even if each has all the registers that it may */
    SECTOR = 8,   /* cells that memory moves together */
};

/* How a strip lies on x or y. It is one cell thick on y, unless the march is along z. */
typedef struct {
    int lanes, cells;    /* to a warp, and to a thread */
    int margin, width;   /* the halo, and the cells that are stored */
    Value *lane, *start; /* the thread's place in the warp, and the warp's first cell */
} Side;

typedef struct {
    Builder *b;
    const March *march;
    const Leg *leg;
    Marching schedule;
    Side sides[2];
    int cells, run; /* of a row, to a thread; and those of them that lie along x */
    Value *lane, *top, *height;
    Value *end;          /* of the rows that it reads */
    Value *origin[AXES]; /* the thread's first cell */
    bool is_interior;
    Value **rings;  /* by turn and field: private arrays, the latest row first */
    Value **coming; /* by source: the rows that have been asked for */
    Value **staged; /* by sink: a row in shared memory; NULL if threads store their own cells */
    /* The cell in hand. */
    const MarchStage *stage;
    int turn, cell;
} Warp;

static int pitch_of(const Warp *w, const RingField *field, int axis)
{
    return w->sides[axis].cells + 2 * field->reach[axis];
}

static int area_of(const Warp *w, const RingField *field)
{
    return pitch_of(w, field, 0) * pitch_of(w, field, 1);
}

static Value *slot_of(const Warp *w, const RingField *field, int age, int x, int y)
{
    return ir_i32(w->b, age * area_of(w, field) + (y + field->reach[1]) * pitch_of(w, field, 0) +
                            x + field->reach[0]);
}

static Value *ring_of(const Warp *w, const RingField *field, int turn)
{
    return w->rings[turn * w->march->fields.count + field->number];
}

static void find_cell(const Warp *w, int cell, Value *row, Value *at[AXES])
{
    memcpy(at, w->origin, sizeof w->origin);
    at[w->march->along] = row;
    at[0] = ir_with(w->b, OP_ADD, at[0], cell % w->run);
    at[1] = ir_with(w->b, OP_ADD, at[1], cell / w->run);
}

/* In aligned rows a thread's cells stay side by side, for one wide load. */
static void locate(const Warp *w, int cell, Value *row, Value *position[AXES])
{
    Builder *b = w->b;
    const March *m = w->march;
    find_cell(w, cell, row, position);
    if (w->is_interior)
        return;
    for (int axis = 0; axis <= m->along; axis++)
        position[axis] = position_in_cell(b, m, position[axis], axis);
    if (m->x_multiple > 1) {
        Value *first = ir_with(b, OP_AND, position_in_cell(b, m, w->origin[0], 0), -w->run);
        position[0] = ir_with(b, OP_ADD, first, cell % w->run);
    }
}

/* A row gets its neighbours' cells as late as it can, since they take registers from then on. */
static void share_row(const Warp *w, const RingField *field, Value *ring)
{
    Builder *b = w->b;
    int rows = w->sides[1].cells, age = field->unshared;
    for (int y = -field->reach[1]; y < rows + field->reach[1]; y++) {
        for (int x = -field->reach[0]; x < w->run + field->reach[0]; x++) {
            int dx = x < 0 ? (x + 1) / w->run - 1 : x / w->run, dy = (y >= rows) - (y < 0);
            if ((!dx && !dy) || (dx && dy && !field->has_corners))
                continue;
            Value *lane = ir_with(b, OP_ADD, w->lane, dx + dy * w->sides[0].lanes);
            lane = ir_with(b, OP_AND, lane, WARP_SIZE - 1);
            Value *own = ir_get(b, ring, slot_of(w, field, age, x - dx * w->run, y - dy * rows));
            ir_set(b, ring, slot_of(w, field, age, x, y),
                   shuffle_all(b, VALUES(own), lane).items[0]);
        }
    }
}

static void push_row(const Warp *w, const RingField *field, int turn, Value *const *row)
{
    Builder *b = w->b;
    Value *ring = ring_of(w, field, turn);
    int area = area_of(w, field);
    for (int i = field->depth * area - 1; i >= area; i--)
        ir_set(b, ring, ir_i32(b, i), ir_get(b, ring, ir_i32(b, i - area)));
    for (int cell = 0; cell < w->cells; cell++)
        ir_set(b, ring, slot_of(w, field, 0, cell % w->run, cell / w->run), row[cell]);
    share_row(w, field, ring);
}

/* Registers have no subscripts, so an edge rule is a choice among those that it may reach. */
static Value *choose_cell(const Warp *w, const RingField *field, const Distance *distances,
                          int axis, int shifts[3])
{
    Builder *b = w->b;
    if (axis < 0) {
        int along = w->march->along, age = w->stage->lag - field->lag - shifts[along];
        int x = w->cell % w->run + shifts[0], y = along == 1 ? 0 : w->cell / w->run + shifts[1];
        return ir_get(b, ring_of(w, field, w->turn), slot_of(w, field, age, x, y));
    }
    Value *value = NULL;
    for (shifts[axis] = distances[axis].low; shifts[axis] <= distances[axis].high; shifts[axis]++) {
        Value *each = choose_cell(w, field, distances, axis - 1, shifts);
        value = value ? ir_select(b, ir_with(b, OP_EQ, distances[axis].value, shifts[axis]), each,
                                  value)
                      : each;
    }
    return value;
}

static Value *read_ring(void *context, const RingField *field, const Distance distances[3])
{
    const Warp *w = context;
    return choose_cell(w, field, distances, w->march->along, (int[3]){0});
}

static void ask_for_row(const Warp *w, int slot, Value *row)
{
    Builder *b = w->b;
    for (int i = 0; i < w->march->sources.count; i++) {
        for (int cell = 0; cell < w->cells; cell++) {
            Value *position[AXES];
            locate(w, cell, row, position);
            Place place = place_in(w->leg->from, &w->march->sources.items[i], position);
            /* Unlike a gather's read-only load, this keeps its place among the stores. */
            place.access.role = ROLE_INPUT;
            ir_set(b, w->coming[i], ir_i32(b, slot * w->cells + cell), ir_load(b, place));
        }
    }
}

static void run_stage(Warp *w, Value *at)
{
    Values values[MOST_CELLS];
    bool is_aligned = w->march->x_multiple > 1;
    for (w->cell = 0; w->cell < w->cells; w->cell++) {
        int x = w->cell % w->run;
        RingReader reader = {
            read_ring,
            w,
            {is_aligned || !w->march->wraps ? x : 0, is_aligned ? w->run - 1 - x : 0}};
        Value *position[AXES];
        locate(w, w->cell, at, position);
        values[w->cell] = run_march_stage(w->b, w->stage, w->is_interior, position, reader);
    }
    for (int i = 0; i < w->stage->writes.count; i++) {
        const RingField *field = w->stage->writes.items[i].field;
        Value *row[MOST_CELLS];
        for (int cell = 0; cell < w->cells; cell++)
            row[cell] = values[cell].items[i];
        push_row(w, field, w->turn, row);
        if (field->feeds && w->turn + 1 < w->leg->most_turns)
            push_row(w, field->feeds, w->turn + 1, row);
    }
}

/* Deals each row out again, so that neighbouring lanes store neighbouring cells. */
static void interleave(const Warp *w, Value **results)
{
    Builder *b = w->b;
    const Side *x = &w->sides[0];
    Value *own = ir_with(b, OP_MUL, w->lane, w->run);
    Value *dealt = scale_add(b, w->sides[1].lane, w->run * x->lanes, x->lane);
    for (int is_read = 0; is_read < 2; is_read++) {
        warp_barrier(b);
        for (int i = 0; i < w->march->sinks.count * w->cells; i++) {
            int cell = i % w->run, row = (i % w->cells - cell) * WARP_SIZE;
            Value *array = w->staged[i / w->cells];
            if (is_read)
                results[i] = ir_get(b, array, ir_with(b, OP_ADD, dealt, row + cell * x->lanes));
            else
                ir_set(b, array, ir_with(b, OP_ADD, own, row + cell), results[i]);
        }
    }
}

static void store_row(const Warp *w, Value *row, Value **results)
{
    Builder *b = w->b;
    const March *m = w->march;
    const Side *x = &w->sides[0];
    if (w->staged)
        interleave(w, results);
    Value *is_due = ir_binary(b, OP_ULT, ir_sub(b, row, w->top), w->height);
    for (int cell = 0; cell < w->cells; cell++) {
        Value *position[AXES], *owns = ir_bool(b, true);
        find_cell(w, cell, row, position);
        if (w->staged)
            position[0] =
                ir_with(b, OP_ADD, ir_add(b, x->start, x->lane), cell % w->run * x->lanes);
        for (int axis = 0; axis < m->along; axis++) {
            const Side *side = &w->sides[axis];
            Value *at = axis == 0 && m->x_multiple > 1 ? w->origin[0] : position[axis];
            Value *within = ir_with(b, OP_SUB, ir_sub(b, at, side->start), side->margin);
            owns = ir_and(b, owns, ir_with(b, OP_ULT, within, side->width));
            owns = ir_and(b, owns, ir_binary(b, OP_ULT, at, m->extents[axis]));
        }
        for (int i = 0; i < m->sinks.count; i++) {
            Place place = place_in(w->leg->to, &m->sinks.items[i], position);
            place.guard = ir_and(b, is_due, owns);
            ir_store(b, place, results[i * w->cells + cell]);
        }
    }
}

/* Every turn runs, and the last that was asked for is stored: a branch would cost moves. */
static void choose_results(const Warp *w, Value **results)
{
    Builder *b = w->b;
    Value *is_last = ir_with(b, OP_EQ, w->leg->turns, w->turn + 1);
    for (int i = 0; i < w->march->sinks.count * w->cells; i++) {
        const RingField *field = w->march->sinks.items[i / w->cells].field;
        Value *slot = slot_of(w, field, 0, i % w->run, i % w->cells / w->run);
        Value *value = ir_get(b, ring_of(w, field, w->turn), slot);
        results[i] = results[i] ? ir_select(b, is_last, value, results[i]) : value;
    }
}

static void take_step(Warp *w, Value *front, int slot)
{
    Builder *b = w->b;
    const March *m = w->march;
    Value **results = NEW_ARRAY(b->arena, Value *, m->sinks.count * w->cells);
    for (int i = 0; i < m->sources.count; i++) {
        Value *row[MOST_CELLS];
        for (int cell = 0; cell < w->cells; cell++)
            row[cell] = ir_get(b, w->coming[i], ir_i32(b, slot * w->cells + cell));
        push_row(w, m->sources.items[i].field, 0, row);
    }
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

/* Takes `count` times `unroll` steps, and gives the next front. */
static Value *take_steps(Warp *w, bool is_interior, Value *first, Value *count, int unroll)
{
    Builder *b = w->b;
    int ahead = w->schedule.unroll;
    w->is_interior = is_interior;
    Op *loop = ir_begin_for(b, count, NO_VALUES);
    loop->as.unroll = 1;
    Value *front = scale_add(b, loop_index(loop), unroll, first);
    for (int step = 0; step < unroll; step++)
        ask_for_row(w, ahead + step, ir_with(b, OP_ADD, front, ahead + step));
    /* This always holds. Without a branch the assembler sinks the loads, and waits for them. */
    ir_begin_if(b, ir_lt(b, front, w->end));
    for (int step = 0; step < unroll; step++)
        take_step(w, ir_with(b, OP_ADD, front, step), step);
    ir_end(b, NO_VALUES);
    for (int i = 0; i < w->march->sources.count; i++)
        for (int k = 0; k < ahead * w->cells; k++)
            ir_set(b, w->coming[i], ir_i32(b, k),
                   ir_get(b, w->coming[i], ir_i32(b, k + unroll * w->cells)));
    ir_end(b, NO_VALUES);
    return scale_add(b, count, unroll, first);
}

static Value *registers(Builder *b, const RingField *field, int count)
{
    return ir_array(b, (Array){.type = memory_value_type(field->access.type),
                               .space = SPACE_PRIVATE,
                               .count = count,
                               .is_zeroed = true});
}

static void declare_rows(Warp *w)
{
    Builder *b = w->b;
    const March *m = w->march;
    w->rings = NEW_ARRAY(b->arena, Value *, w->leg->most_turns * m->fields.count);
    w->coming = NEW_ARRAY(b->arena, Value *, m->sources.count);
    for (int i = 0; i < w->leg->most_turns * m->fields.count; i++) {
        const RingField *field = m->fields.items[i % m->fields.count];
        w->rings[i] = registers(b, field, field->depth * area_of(w, field));
    }
    for (int i = 0; i < m->sources.count; i++)
        w->coming[i] = registers(b, m->sources.items[i].field, 2 * w->schedule.unroll * w->cells);
    if (m->x_multiple > 1)
        return;
    w->staged = NEW_ARRAY(b->arena, Value *, m->sinks.count);
    for (int i = 0; i < m->sinks.count; i++)
        w->staged[i] = shared_array(b, memory_value_type(m->sinks.items[i].field->access.type),
                                    w->cells * WARP_SIZE);
}

/* Whether the strip is in the interior, its ends aside. */
static Value *is_inner(const Warp *w)
{
    Builder *b = w->b;
    const March *m = w->march;
    Value *holds = ir_bool(b, true);
    for (int axis = 0; axis < AXES; axis++) {
        if (axis == m->along)
            continue;
        const Side *side = axis < m->along ? &w->sides[axis] : NULL;
        Value *from = side ? side->start : w->origin[axis];
        Value *to = ir_with(b, OP_ADD, from, side ? side->lanes * side->cells : 1);
        holds = ir_and(b, holds, ir_le(b, m->lo[axis], from));
        holds = ir_and(b, holds, ir_le(b, to, m->hi[axis]));
    }
    return holds;
}

/* Steps with edge rules come before and after those in which every row, even one that is computed
 * or asked for in vain, is in the interior. One loop serves for both. */
static void run_strip(Warp *w)
{
    Builder *b = w->b;
    const March *m = w->march;
    int unroll = w->schedule.unroll;
    declare_rows(w);
    Value *lag = ir_with(b, OP_MUL, w->leg->turns, m->lag), *first = ir_sub(b, w->top, lag);
    Value *end = w->end = ir_add(b, ir_add(b, w->top, w->height), lag);
    for (int slot = 0; slot < unroll; slot++)
        ask_for_row(w, slot, ir_with(b, OP_ADD, first, slot));
    Value *inside =
        ir_min(b, ir_with(b, OP_ADD, m->lo[m->along], w->leg->most_turns * m->lag), end);
    Op *twice =
        ir_begin_for(b, ir_i32(b, 2), VALUES(first, ir_select(b, is_inner(w), inside, end)));
    twice->as.unroll = 1;
    Value *front = loop_carried(twice, 0);
    front = take_steps(w, false, front,
                       ir_with(b, OP_MAX, ir_sub(b, loop_carried(twice, 1), front), 0), 1);
    Value *stop = ir_with(b, OP_ADD, end, unroll - 1);
    stop = ir_min(b, stop, ir_with(b, OP_SUB, m->hi[m->along], unroll));
    Value *count = ir_with(b, OP_UDIV, ir_with(b, OP_MAX, ir_sub(b, stop, front), 0), unroll);
    ir_end(b, VALUES(take_steps(w, true, front, count, unroll), end));
}

static void shape_strip(Warp *w)
{
    const March *m = w->march;
    int lanes = m->along == 1 ? WARP_SIZE : VOLUME_LANES, turns = w->leg->most_turns;
    w->run = m->cells;
    w->sides[0] =
        (Side){lanes, w->run, .margin = (turns * m->halo[0] + w->run - 1) / w->run * w->run};
    w->sides[1] =
        (Side){WARP_SIZE / lanes, m->along == 1 ? 1 : w->run, .margin = turns * m->halo[1]};
    w->cells = w->run * w->sides[1].cells;
    for (Side *side = w->sides; side < w->sides + 2; side++)
        side->width = side->lanes * side->cells - 2 * side->margin;
}

bool fits_warp(const March *m, int turns)
{
    Warp w = {.march = m, .leg = &(Leg){.most_turns = turns}};
    shape_strip(&w);
    return w.sides[0].width > 0 && w.sides[1].width > 0;
}

/* Strips are as long as lets the warps fill the device a whole number of times. */
static Value *rows_of_strip(const Warp *w, Value *strips)
{
    Builder *b = w->b;
    Value *extent = ir_extend(b, w->march->extents[w->march->along]);
    Value *room = ir_extend(b, ir_with(b, OP_MUL, ir_device(b, DEVICE_UNITS), RESIDENT));
    Value *fewest = ir_mul(b, strips, divide_up_by(b, extent, w->schedule.height));
    Value *warps = ir_mul(b, ir_divide_up(b, fewest, room), room);
    Value *rows = ir_divide_up(b, extent, ir_binary(b, OP_UDIV, warps, strips));
    return ir_with(b, OP_MAX, ir_narrow(b, rows), FEWEST_ROWS);
}

/* The strips are centred on the domain, so that only the first and last meet its edges. Each of
 * those has several numbers, which share its rows. */
static void place_strip(Warp *w, int axis, Value *number, Value *strips)
{
    Builder *b = w->b;
    Side *side = &w->sides[axis];
    Value *shifted = ir_with(b, OP_SUB, number, w->schedule.parts - 1),
          *last = ir_with(b, OP_SUB, strips, 1);
    Value *strip = ir_min(b, ir_with(b, OP_MAX, shifted, 0), last);
    Value *slack = ir_sub(b, ir_with(b, OP_MUL, strips, side->width), w->march->extents[axis]);
    slack = ir_with(b, OP_AND, ir_with(b, OP_USHR, slack, 1), axis == 0 ? -SECTOR : -1);
    side->start =
        ir_sub(b, ir_with(b, OP_MUL, strip, side->width), ir_with(b, OP_ADD, slack, side->margin));
    w->origin[axis] = scale_add(b, side->lane, side->cells, side->start);
    Value *is_outer = ir_with(b, OP_EQ, strip, 0);
    is_outer = ir_or(b, is_outer, ir_eq(b, strip, last));
    Value *rows = ir_select(b, is_outer, divide_up_by(b, w->height, w->schedule.parts), w->height);
    Value *above =
        ir_min(b, ir_mul(b, ir_unary(b, OP_ABS, ir_sub(b, shifted, strip)), rows), w->height);
    w->top = ir_add(b, w->top, above);
    w->height = ir_min(b, rows, ir_sub(b, w->height, above));
}

void march_on_gpu(Builder *b, const March *m, const Leg *leg, Marching schedule)
{
    Warp w = {b, m, leg, .schedule = schedule};
    shape_strip(&w);
    Value *counts[AXES], *strips[2] = {0};
    memcpy(counts, m->extents, sizeof counts);
    for (int axis = 0; axis < m->along; axis++) {
        strips[axis] =
            ir_with(b, OP_MAX, divide_up_by(b, m->extents[axis], w.sides[axis].width), 2);
        counts[axis] = ir_with(b, OP_ADD, strips[axis], 2 * (schedule.parts - 1));
    }
    counts[m->along] = ir_i32(b, 1);
    Value *rows = rows_of_strip(&w, product_of(b, counts, AXES));
    counts[m->along] = ir_divide_up(b, m->extents[m->along], rows);
    Launch as = {.name =
                     arena_format(b->function->module->arena, "%s_%s", m->name, schedule.variant),
                 .targets = schedule.targets,
                 .threads = WARP_SIZE,
                 .resident_groups = RESIDENT};
    Value *groups = checked_count(b, product_of(b, counts, AXES), m->name, "groups");
    Value *work = ir_with(b, OP_MUL, element_count(b, m->extents), m->ops * leg->most_turns);
    Op *launch = ir_begin_launch(b, as, groups, work, leg->to);
    split_index(b, launch_group(launch), counts, AXES, w.origin);
    w.lane = launch_thread(launch);
    w.sides[0].lane = ir_with(b, OP_UREM, w.lane, w.sides[0].lanes);
    w.sides[1].lane = ir_with(b, OP_UDIV, w.lane, w.sides[0].lanes);
    w.top = ir_mul(b, w.origin[m->along], rows);
    w.height = ir_min(b, rows, ir_sub(b, m->extents[m->along], w.top));
    for (int axis = 0; axis < m->along; axis++)
        place_strip(&w, axis, w.origin[axis], strips[axis]);
    run_strip(&w);
    ir_end(b, NO_VALUES);
}
