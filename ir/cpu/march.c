#include "ir/cpu/march.h"
#include "ir/cpu/cpu.h"
#include "ir/folds/grid.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

enum {
    ROWS = 2,           /* to a step; they share what they read */
    STRETCH = 32,       /* cells in a loop that needs no masks */
    LINE = 16,          /* cells that start on a cache line */
    ROWS_FOR_A_LAG = 8, /* a shorter strip would spend too long filling its rings */
    GROUPS_FOR_A_UNIT = 4,
};

typedef struct {
    Builder *b;
    const March *march;
    const Leg *leg;
    Value **rings; /* by field; each has `depth` rows for each turn */
    int depth, pitch, margin;
    Value *left, *right, *batch[2];
    /* The row in hand. */
    Value *turn, *x, *y, *position[AXES];
    const MarchStage *stage;
    Map known; /* an index to the last read there, while the rows of a step are being done */
} Strip;

static Value *ring_of(const Strip *s, const RingField *field)
{
    return s->rings[(field->feeds ? field->feeds : field)->number];
}

static Value *index_of(const Strip *s, const RingField *field, Value *x, Value *y)
{
    Builder *b = s->b;
    Value *ring = ir_with(b, OP_ADD, s->turn, field->feeds != NULL);
    Value *row = scale_add(b, ring, s->depth, ir_with(b, OP_AND, y, s->depth - 1));
    Value *origin = ir_sub(b, ir_i32(b, s->margin), s->left);
    return ir_add(b, scale_add(b, row, s->pitch, origin), x);
}

static Value *read_ring(void *context, const RingField *field, const Distance distances[3])
{
    Strip *s = context;
    Value *index = index_of(s, field, s->x, ir_add(s->b, s->y, distances[1].value));
    index = ir_add(s->b, index, distances[0].value);
    Value *value = map_get(&s->known, index);
    if (!value || !value->region->is_open || value->op->operands[0] != ring_of(s, field))
        value = ir_get(s->b, ring_of(s, field), index);
    map_set(s->b->arena, &s->known, index, value);
    return value;
}

static void write_ring(const Strip *s, const RingField *field, Value *value)
{
    ir_set(s->b, ring_of(s, field), index_of(s, field, s->x, s->y), value);
}

typedef void CellWork(Strip *s, bool is_interior);

static void load_cell(Strip *s, bool is_interior)
{
    (void)is_interior;
    LIST_EACH (source, s->march->sources)
        write_ring(s, source->field, ir_load(s->b, place_in(s->leg->from, source, s->position)));
}

static void compute_cell(Strip *s, bool is_interior)
{
    Values values = run_march_stage(s->b, s->stage, is_interior, s->position,
                                    (RingReader){read_ring, .context = s});
    for (int i = 0; i < values.count; i++)
        write_ring(s, s->stage->writes.items[i].field, values.items[i]);
}

static void store_cell(Strip *s, bool is_interior)
{
    (void)is_interior;
    Distance none = {ir_i32(s->b, 0), 0, 0}, here[3] = {none, none, none};
    Values values = {0};
    LIST_EACH (sink, s->march->sinks)
        LIST_PUSH(s->b->arena, values, read_ring(s, sink->field, here));
    for (int i = 0; i < values.count; i++)
        ir_store(s->b, place_in(s->leg->to, &s->march->sinks.items[i], s->position),
                 values.items[i]);
}

/* A stretch of some rows, and the box in which they may take lanes. */
typedef struct {
    CellWork *work;
    Value *y, *halo; /* the cells on each side of the strip */
    Value *const *lo, *const *hi;
} Rows;

static void go_to_row(Strip *s, Value *y, bool is_inside)
{
    s->y = y;
    s->position[1] = s->march->wraps && !is_inside ? position_in_cell(s->b, s->march, y, 1)
                                                   : as_subscript(s->b, y, 1);
}

/* Stretches start on cache lines, but for the first and last, which overlap their neighbours. */
static void run_interior(Strip *s, const Rows *rows, Value *start, Value *count)
{
    Builder *b = s->b;
    Value *skew = ir_with(b, OP_AND, ir_sub(b, start, s->left), LINE - 1);
    Value *stretches =
        ir_with(b, OP_UDIV, ir_with(b, OP_ADD, ir_add(b, count, skew), STRETCH - 1), STRETCH);
    stretches = ir_select(b, is_above(b, count, 0), stretches, ir_i32(b, 0));
    Value *last = ir_with(b, OP_SUB, ir_add(b, start, count), STRETCH);
    Value *base = ir_sub(b, start, skew);
    Value *first = scale_add(b, loop_index(ir_begin_for(b, stretches, NO_VALUES)), STRETCH, base);
    first = as_subscript(b, ir_min(b, ir_max(b, first, start), last), 2);
    Op *lanes = ir_begin_for(b, ir_i32(b, STRETCH), NO_VALUES);
    mark_independent(lanes);
    s->x = s->position[0] = ir_add(b, first, loop_index(lanes));
    for (int row = 0; row < ROWS; row++) {
        go_to_row(s, ir_with(b, OP_ADD, rows->y, row), true);
        rows->work(s, true);
    }
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

/* Leaves out cells beyond the domain, unless they stand for those on its other side, and rows from
 * `end` on, if that is given. */
static void run_rows(Strip *s, Rows rows, Value *end)
{
    Builder *b = s->b;
    const March *m = s->march;
    Value *from = ir_sub(b, s->left, rows.halo), *to = ir_add(b, s->right, rows.halo);
    if (!m->wraps) {
        from = ir_with(b, OP_MAX, from, 0);
        to = ir_min(b, to, m->extents[0]);
        end = end ? end : m->extents[1];
    }
    Value *start = ir_max(b, from, rows.lo[0]);
    Value *count = ir_sub(b, ir_min(b, to, rows.hi[0]), start);
    Value *has_lanes = is_above(b, count, STRETCH - 1);
    for (int axis = 1; axis < AXES; axis++) {
        Value *first = axis == 1 ? rows.y : s->position[axis];
        Value *last = ir_with(b, OP_ADD, first, axis == 1 ? ROWS - 1 : 0);
        also(b, &has_lanes, ir_le(b, rows.lo[axis], first));
        also(b, &has_lanes, ir_lt(b, last, rows.hi[axis]));
        if (axis == 1 && end)
            also(b, &has_lanes, ir_lt(b, last, end));
    }
    count = ir_select(b, has_lanes, count, ir_i32(b, 0));
    run_interior(s, &rows, start, count);

    Value *others = ir_sub(b, ir_sub(b, to, from), count);
    ir_begin_if(b, is_above(b, others, 0));
    Value *y = ir_add(b, rows.y, loop_index(ir_begin_for(b, ir_i32(b, ROWS), NO_VALUES)));
    ir_begin_if(b, end ? ir_binary(b, OP_ULT, y, end) : ir_bool(b, true));
    go_to_row(s, y, false);
    Value *x = ir_add(b, from, loop_index(ir_begin_for(b, others, NO_VALUES)));
    s->x = ir_add(b, x, ir_select(b, ir_lt(b, x, start), ir_i32(b, 0), count));
    s->position[0] = m->wraps ? position_in_cell(b, m, s->x, 0) : as_subscript(b, s->x, 1);
    rows.work(s, false);
    for (int depth = 0; depth < 4; depth++)
        ir_end(b, NO_VALUES);
}

/* A stage that is `lag` behind is first needed once 2 * lag rows have gone by. */
static void take_step(Strip *s, Value *step, Value *top, Value *bottom)
{
    Builder *b = s->b;
    const March *m = s->march;
    Value *zero = ir_i32(b, 0), *origin[AXES] = {zero, zero, zero, zero};
    Value *all_lag = ir_with(b, OP_MUL, s->leg->turns, m->lag);
    Value *all_halo = ir_with(b, OP_MUL, s->leg->turns, m->halo[0]);
    Value *front = ir_add(b, ir_sub(b, top, all_lag), step);
    s->turn = zero;
    if (m->sources.count)
        run_rows(s, (Rows){load_cell, front, all_halo, origin, m->extents}, NULL);
    s->turn = loop_index(ir_begin_for(b, s->leg->turns, NO_VALUES));
    LIST_EACH (stage, m->stages) {
        Value *lag = scale_add(b, s->turn, m->lag, ir_i32(b, stage->lag));
        Value *halo =
            ir_sub(b, all_halo, scale_add(b, s->turn, m->halo[0], ir_i32(b, stage->halo[0])));
        s->stage = stage;
        ir_begin_if(b, ir_le(b, ir_with(b, OP_MUL, lag, 2), step));
        run_rows(s,
                 (Rows){compute_cell, ir_sub(b, front, lag), halo, stage->interior.lo,
                        stage->interior.hi},
                 NULL);
        ir_end(b, NO_VALUES);
    }
    ir_end(b, NO_VALUES);
    s->turn = ir_with(b, OP_SUB, s->leg->turns, 1);
    ir_begin_if(b, ir_le(b, ir_with(b, OP_MUL, all_lag, 2), step));
    run_rows(s, (Rows){store_cell, ir_sub(b, front, all_lag), zero, origin, m->extents}, bottom);
    ir_end(b, NO_VALUES);
}

static void declare_rings(Strip *s, int width)
{
    const March *m = s->march;
    s->margin = (s->leg->most_turns * m->halo[0] + LINE - 1) / LINE * LINE;
    s->pitch = width + 2 * s->margin;
    s->rings = NEW_ARRAY(s->b->arena, Value *, m->fields.count);
    s->depth = 1;
    LIST_EACH (field, m->fields)
        while (s->depth < (*field)->depth + ROWS - 1)
            s->depth *= 2;
    int rings = s->leg->most_turns + (s->leg->most_turns > 1);
    LIST_EACH (field, m->fields)
        if (!(*field)->feeds)
            s->rings[(*field)->number] = shared_array(
                s->b, memory_value_type((*field)->access.type), rings * s->depth * s->pitch);
}

/* Enough for every thread to have several groups; a lone thread takes whole columns. */
static Value *rows_of_strip(Builder *b, const March *m, const Leg *leg, Value *columns)
{
    Value *units = ir_device(b, DEVICE_UNITS);
    Value *wanted =
        ir_select(b, is_above(b, units, 1), ir_with(b, OP_MUL, units, GROUPS_FOR_A_UNIT), units);
    Value *others = ir_mul(b, ir_extend(b, columns), product_of(b, m->extents + 2, 2));
    Value *bands = ir_narrow(b, ir_divide_up(b, ir_extend(b, wanted), others));
    return ir_with(b, OP_MAX, ir_divide_up(b, m->extents[1], bands),
                   1 + ROWS_FOR_A_LAG * leg->most_turns * m->lag);
}

void march_on_cpu(Builder *b, const March *m, const Leg *leg, int width)
{
    Value *counts[AXES] = {divide_up_by(b, m->extents[0], width), NULL, m->extents[2],
                           m->extents[3]};
    Value *even = ir_divide_up(b, m->extents[0], counts[0]), *cell[AXES];
    Value *columns = ir_with(b, OP_MUL, divide_up_by(b, even, LINE), LINE);
    Value *rows = rows_of_strip(b, m, leg, counts[0]);
    counts[0] = ir_divide_up(b, m->extents[0], columns);
    counts[1] = ir_divide_up(b, m->extents[1], rows);
    Value *work = ir_with(b, OP_MUL, element_count(b, m->extents), m->ops * leg->most_turns);
    Job job = {m->name, "marched", TARGET_CPU, work, .filled = leg->to};
    split_index(b, ir_narrow(b, begin_items(b, job, product_of(b, counts, AXES))), counts, AXES,
                cell);
    Strip s = {b, m, leg, .position = {NULL, NULL, cell[2], cell[3]}};
    declare_rings(&s, width);
    s.left = ir_mul(b, cell[0], columns);
    s.right = ir_min(b, ir_add(b, s.left, columns), m->extents[0]);
    Value *top = ir_mul(b, cell[1], rows);
    Value *height = ir_min(b, rows, ir_sub(b, m->extents[1], top));
    Value *steps = divide_up_by(b, scale_add(b, leg->turns, 2 * (int64_t)m->lag, height), ROWS);
    Value *step = ir_with(b, OP_MUL, loop_index(ir_begin_for(b, steps, NO_VALUES)), ROWS);
    take_step(&s, step, top, ir_add(b, top, height));
    ir_end(b, NO_VALUES);
    end_items(b);
}
