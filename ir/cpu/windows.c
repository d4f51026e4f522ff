#include "ir/cpu/windows.h"
#include "ir/analysis/accesses.h"
#include "ir/transform/assumptions.h"

enum { LONGEST_WINDOW = UINT16_MAX / UINT8_MAX, SHORTEST_WINDOW = 3 };

/* `sums` maps each partial sum to the carried value that it goes on from. */
static bool passes_sums_on(Arena *arena, Map *sums, const Region *region);

static bool control_passes_sums_on(Arena *arena, Map *sums, const Op *op)
{
    if (op->code == OP_WHILE || map_get(sums, op->operands[0]))
        return false;
    for (int i = 0; i < op->result_count && op->code == OP_FOR; i++)
        map_set(arena, sums, loop_carried(op, i), map_get(sums, op->operands[1 + i]));
    for (int i = 0; i < op->region_count; i++)
        if (!passes_sums_on(arena, sums, op->regions[i]))
            return false;
    for (int i = 0; i < op->result_count; i++) {
        void *sum = map_get(sums, op->regions[0]->yields.items[i]);
        const Value *other =
            op->code == OP_FOR ? loop_carried(op, i) : op->regions[1]->yields.items[i];
        if (sum != map_get(sums, other))
            return false;
        map_set(arena, sums, op->results[i], sum);
    }
    return true;
}

static bool op_passes_sum_on(Arena *arena, Map *sums, const Op *op)
{
    int count = 0;
    void *sum = NULL;
    for (int i = 0; i < op->operand_count; i++) {
        void *own = map_get(sums, op->operands[i]);
        count += own != NULL;
        sum = own ? own : sum;
    }
    if (!count)
        return !op_has(op, EFFECT);
    bool is_sum = op->code == OP_SELECT
                      ? map_get(sums, op->operands[1]) == map_get(sums, op->operands[2])
                  : op->code == OP_SUB ? !map_get(sums, op->operands[1])
                                       : op->code == OP_ADD && count == 1;
    if (is_sum)
        map_set(arena, sums, op->results[0], sum);
    return is_sum;
}

static bool passes_sums_on(Arena *arena, Map *sums, const Region *region)
{
    REGION_EACH (op, region)
        if (!(op->region_count ? control_passes_sums_on : op_passes_sum_on)(arena, sums, op))
            return false;
    return true;
}

bool only_adds(Arena *arena, const Op *loop)
{
    Map sums = {0};
    if (loop->code != OP_FOR)
        return false;
    for (int i = 0; i < loop->result_count; i++) {
        if (loop->results[i]->type != IR_I32)
            return false;
        map_set(arena, &sums, loop_carried(loop, i), loop_carried(loop, i));
    }
    bool adds = loop->result_count && passes_sums_on(arena, &sums, loop->regions[0]);
    for (int i = 0; i < loop->result_count && adds; i++)
        adds = map_get(&sums, loop->regions[0]->yields.items[i]) == loop_carried(loop, i);
    return adds;
}

typedef struct {
    Variance variance;
    Value **holds;
} Bounding;

static bool reads_window(const Variance *variance, const Op *loop)
{
    REGION_WALK (op, loop->regions[0])
        for (int i = ACCESS_X; i <= ACCESS_Y && op->code == OP_LOAD; i++)
            if ((varies(variance, op->operands[i]) & loop_bit(loop)) &&
                (varies(variance, op->operands[i]) & VARIES_POSITION) &&
                movement_of(variance, op).is_window)
                return true;
    return false;
}

static bool bound_window(Rewriter *r, Op *op)
{
    const Bounding *bounding = r->context;
    Builder *b = r->b;
    if (!only_adds(b->arena, op))
        return false;
    Value *count = rewritten(r, op->operands[0]);
    if (is_uniform(count) && !is_constant(count) && reads_window(&bounding->variance, op)) {
        also(b, bounding->holds, ir_with(b, OP_ULE, count, LONGEST_WINDOW));
        count = ir_assume(b, count, 0, LONGEST_WINDOW);
    }
    Values zeros = {0};
    for (int i = 0; i < op->result_count; i++)
        LIST_PUSH(b->arena, zeros, ir_i32(b, 0));
    const Op *loop = ir_begin_for(b, count, zeros);
    Value **sums = ir_end(b, inline_region(r, op->regions[0], loop->regions[0]->arguments.items));
    for (int i = 0; i < op->result_count; i++)
        replace(r, op->results[i], ir_add(b, rewritten(r, op->operands[1 + i]), sums[i]));
    return true;
}

Op *bound_windows(Builder *b, const Op *map, Value **holds)
{
    return redraft(b, map, bound_window, &(Bounding){find_variance(b->arena, map), holds});
}

typedef struct {
    Arena *arena;
    const Op *nest, *loop; /* the outermost loop, and the one that slides */
    int axis;
    Variance variance;
    Map steady;
} Shift;

/* Whether `value` stays the same when the position grows by 1 and the turn falls by 1. What the
 * loop's inner control yields or carries is taken to, as every op in the loop is checked. */
static bool is_steady(Shift *s, Value *value)
{
    int bits = 1 << s->axis | loop_bit(s->loop);
    if (!(varies(&s->variance, value) & bits) || map_get(&s->steady, value))
        return true;
    const Op *op = value->op;
    if (!op || op->region_count)
        return value != loop_index(s->loop) && is_defined_in(value, s->nest->regions[0]);
    Affine form = value->type == IR_I32 ? affine_of(value) : (Affine){0};
    int64_t drift = 0;
    bool holds = op_has(op, PURE | STABLE) || is_table_use(op);
    if (form.count && !term_of(&form, value)) {
        LIST_EACH (term, form) {
            bool is_turn = term->variable == loop_index(s->loop);
            if (term->variable && (is_turn || position_axis(term->variable) == s->axis))
                drift += is_turn ? -term->scale : term->scale, holds &= !term->factors[0];
            else if (term->variable)
                holds &= is_steady(s, term->variable);
        }
    } else {
        for (int i = 0; i < op->operand_count; i++)
            holds &= is_steady(s, op->operands[i]);
    }
    if (holds && !drift)
        map_set(s->arena, &s->steady, value, value);
    return holds && !drift;
}

static bool are_steady(Shift *s, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (!is_steady(s, values[i]))
            return false;
    return true;
}

bool slides_along(Arena *arena, const Op *map, const Op *nest, const Op *loop, int axis)
{
    Shift *s = &(Shift){arena, nest, loop, axis, .variance = find_variance(arena, map)};
    const Region *body = nest->regions[0];
    if (!reads_window(&s->variance, loop))
        return false;
    REGION_WALK (op, body) {
        bool is_promise = op->code == OP_ASSUME || op->code == OP_LOAD;
        if ((op->region_count || is_promise) && !are_steady(s, op->operands, op->operand_count))
            return false;
        for (int i = 0; i < op->region_count; i++)
            if (!are_steady(s, op->regions[i]->yields.items, op->result_count))
                return false;
    }
    for (int i = 0; i < body->yields.count; i++)
        if (!(varies(&s->variance, nest->results[i]) & VARIES_X))
            return false;
    return are_steady(s, body->yields.items, body->yields.count);
}

const Op *find_window(Arena *arena, const Op *map)
{
    REGION_EACH (op, map->regions[0]) {
        if (op->code != OP_FOR || !is_uniform(op->operands[0]) ||
            op->operands[0]->facts.high < SHORTEST_WINDOW || !only_adds(arena, op))
            continue;
        if (slides_along(arena, map, op, op, 1))
            return op;
    }
    return NULL;
}

/* After the first row there are two turns: -total + leaving, then -that + entering. */
Slide begin_slide(Builder *b, const Op *window, Value *is_first_row, Values totals)
{
    Value *count = window->operands[0];
    Value *few = ir_select(b, ir_with(b, OP_EQ, count, 0), count, ir_i32(b, 2));
    Slide slide = {.flip = ir_select(b, is_first_row, ir_i32(b, 0), ir_i32(b, -1))};
    slide.loop = ir_begin_for(b, ir_select(b, is_first_row, count, few), totals);
    Value *edge = ir_with(b, OP_SUB, ir_mul(b, loop_index(slide.loop), count), 1);
    slide.turn = ir_select(b, is_first_row, loop_index(slide.loop), edge);
    return slide;
}

typedef struct {
    const Op *window;
    Value *is_first_row, *totals, *slot;
} Column;

static bool slide_column(Rewriter *r, Op *op)
{
    const Column *c = r->context;
    Builder *b = r->b;
    if (op != c->window)
        return false;
    Values totals = {0}, next = {0};
    for (int i = 0; i < op->result_count; i++) {
        Value *kept = ir_get(b, c->totals, ir_with(b, OP_ADD, c->slot, i));
        LIST_PUSH(b->arena, totals, ir_select(b, c->is_first_row, ir_i32(b, 0), kept));
        replace(r, loop_carried(op, i), ir_i32(b, 0));
    }
    Slide slide = begin_slide(b, op, c->is_first_row, totals);
    replace(r, loop_index(op), slide.turn);
    Values added = inline_region(r, op->regions[0], NULL);
    for (int i = 0; i < op->result_count; i++) {
        Value *flipped = ir_binary(b, OP_XOR, loop_carried(slide.loop, i), slide.flip);
        LIST_PUSH(b->arena, next, ir_add(b, ir_sub(b, flipped, slide.flip), added.items[i]));
    }
    Value **sums = ir_end(b, next);
    for (int i = 0; i < op->result_count; i++) {
        ir_set(b, c->totals, ir_with(b, OP_ADD, c->slot, i), sums[i]);
        replace(r, op->results[i], ir_add(b, rewritten(r, op->operands[1 + i]), sums[i]));
    }
    return true;
}

void slide_element(Builder *b, const Op *map, const Op *window, Value *const position[AXES],
                   Value *is_first_row, Value *totals, Value *slot)
{
    Location location = b->location;
    Column column = {window, is_first_row, totals, slot};
    inline_region(&(Rewriter){.b = b, .hook = slide_column, .context = &column}, map->regions[0],
                  position);
    b->location = location;
}
