#include "ir/cpu/march.h"
#include "ir/cpu/cpu.h"
#include "ir/folds/grid.h"
#include "ir/streams.h"

enum {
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

static Value *read_ring(void *context, const RingField *field, Distance x, Distance y)
{
    const Strip *s = context;
    Value *index = index_of(s, field, s->x, ir_add(s->b, s->y, y.value));
    return ir_get(s->b, ring_of(s, field), ir_add(s->b, index, x.value));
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
    Values values =
        run_march_stage(s->b, s->stage, is_interior, s->position, (RingReader){read_ring, s});
    for (int i = 0; i < values.count; i++)
        write_ring(s, s->stage->writes.items[i].field, values.items[i]);
}

static void store_cell(Strip *s, bool is_interior)
{
    (void)is_interior;
    Distance none = {ir_i32(s->b, 0), 0, 0};
    Values values = {0};
    LIST_EACH (sink, s->march->sinks)
        LIST_PUSH(s->b->arena, values, read_ring(s, sink->field, none, none));
    for (int i = 0; i < values.count; i++)
        ir_store(s->b, place_in(s->leg->to, &s->march->sinks.items[i], s->position),
                 values.items[i]);
}

/* Stretches start on cache lines, but for the first and last, which overlap their neighbours. */
static void run_interior(Strip *s, CellWork *work, Value *start, Value *count)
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
    work(s, true);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

/* Does row `y`, with `halo` more cells on each side of the strip. Those in the box get lanes. */
static void run_row(Strip *s, CellWork *work, Value *y, Value *halo, Value *const lo[AXES],
                    Value *const hi[AXES])
{
    Builder *b = s->b;
    const March *m = s->march;
    Value *from = ir_sub(b, s->left, halo), *to = ir_add(b, s->right, halo);
    if (!m->wraps) {
        from = ir_with(b, OP_MAX, from, 0);
        to = ir_min(b, to, m->extents[0]);
    }
    ir_begin_if(b, m->wraps ? ir_bool(b, true) : ir_binary(b, OP_ULT, y, m->extents[1]));
    s->y = y;
    s->position[1] = m->wraps ? position_in_cell(b, m, y, 1) : as_subscript(b, y, 1);
    Value *start = ir_max(b, from, lo[0]), *count = ir_sub(b, ir_min(b, to, hi[0]), start);
    Value *has_lanes = is_above(b, count, STRETCH - 1);
    for (int axis = 1; axis < AXES; axis++) {
        has_lanes = ir_and(b, has_lanes, ir_le(b, lo[axis], s->position[axis]));
        has_lanes = ir_and(b, has_lanes, ir_lt(b, s->position[axis], hi[axis]));
    }
    count = ir_select(b, has_lanes, count, ir_i32(b, 0));
    run_interior(s, work, start, count);

    Op *others = ir_begin_for(b, ir_sub(b, ir_sub(b, to, from), count), NO_VALUES);
    Value *x = ir_add(b, from, loop_index(others));
    s->x = ir_add(b, x, ir_select(b, ir_lt(b, x, start), ir_i32(b, 0), count));
    s->position[0] = m->wraps ? position_in_cell(b, m, s->x, 0) : as_subscript(b, s->x, 1);
    work(s, false);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

/* A stage that is `lag` behind is first needed at step 2 * lag. */
static void take_step(Strip *s, Value *step, Value *top)
{
    Builder *b = s->b;
    const March *m = s->march;
    Value *zero = ir_i32(b, 0), *origin[AXES] = {zero, zero, zero, zero};
    Value *all_lag = ir_with(b, OP_MUL, s->leg->turns, m->lag);
    Value *all_halo = ir_with(b, OP_MUL, s->leg->turns, m->halo);
    Value *front = ir_add(b, ir_sub(b, top, all_lag), step);
    s->turn = zero;
    if (m->sources.count)
        run_row(s, load_cell, front, all_halo, origin, m->extents);
    s->turn = loop_index(ir_begin_for(b, s->leg->turns, NO_VALUES));
    LIST_EACH (stage, m->stages) {
        Value *lag = scale_add(b, s->turn, m->lag, ir_i32(b, stage->lag));
        Value *halo = ir_sub(b, all_halo, scale_add(b, s->turn, m->halo, ir_i32(b, stage->halo)));
        s->stage = stage;
        ir_begin_if(b, ir_le(b, ir_with(b, OP_MUL, lag, 2), step));
        run_row(s, compute_cell, ir_sub(b, front, lag), halo, stage->interior.lo,
                stage->interior.hi);
        ir_end(b, NO_VALUES);
    }
    ir_end(b, NO_VALUES);
    s->turn = ir_with(b, OP_SUB, s->leg->turns, 1);
    ir_begin_if(b, ir_le(b, ir_with(b, OP_MUL, all_lag, 2), step));
    run_row(s, store_cell, ir_sub(b, front, all_lag), zero, origin, m->extents);
    ir_end(b, NO_VALUES);
}

static void declare_rings(Strip *s, int width)
{
    const March *m = s->march;
    s->margin = (s->leg->most_turns * m->halo + LINE - 1) / LINE * LINE;
    s->pitch = width + 2 * s->margin;
    s->rings = NEW_ARRAY(s->b->arena, Value *, m->fields.count);
    s->depth = 1;
    LIST_EACH (field, m->fields)
        while (s->depth < (*field)->depth)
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
    Job job = {m->name, "marched", TARGET_CPU, work, leg->to, 0};
    split_index(b, ir_narrow(b, begin_items(b, job, product_of(b, counts, AXES))), counts, AXES,
                cell);
    Strip s = {b, m, leg, .position = {NULL, NULL, cell[2], cell[3]}};
    declare_rings(&s, width);
    s.left = ir_mul(b, cell[0], columns);
    s.right = ir_min(b, ir_add(b, s.left, columns), m->extents[0]);
    Value *top = ir_mul(b, cell[1], rows);
    Value *height = ir_min(b, rows, ir_sub(b, m->extents[1], top));
    Op *steps = ir_begin_for(b, scale_add(b, leg->turns, 2 * (int64_t)m->lag, height), NO_VALUES);
    take_step(&s, loop_index(steps), top);
    ir_end(b, NO_VALUES);
    end_items(b);
}
