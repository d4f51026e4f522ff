/* The totals of a window's weights. As one reduction, each term would load its whole window, and
 * every sum would go through the tree at every element.
 *
 * So a map first gives each element a strip, a run of rows in one column. It adds their terms in
 * order, a few rows to a turn so that they share loads, and only the strips' sums go through the
 * tree. A strip's height follows from the extents alone, so all devices give the same bits.
 *
 * Where loops walk the window, a strip takes a block of a few turns of each. The last block
 * overlaps the one before, so that it has no turns past the end. */
#include "ir/gradient/taps.h"
#include "ir/plan/variants.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

enum {
    FEWEST_SUMS = 5,
    MOST_SUMS = 128, /* which stay in registers */
    MOST_LOOPS = 2,
    BLOCK_TURNS = 3,
    LONG_BLOCK_TURNS = 5, /* of a lone loop */
    SUMS_FOR_A_ROW = 8,   /* of a strip, which bounds the memory that its sums take */
    ROWS_IN_TURN = 16,    /* it divides LOWEST_STRIP */
    MOST_TURN_OPS = 8000,
    LOWEST_STRIP = 16,
    HIGHEST_STRIP = 512,
    MOST_TOTALS = SUMS_FOR_A_ROW * HIGHEST_STRIP,
    STRIP_BITS = 16, /* about as many strips fill a GPU */
};

typedef struct {
    const Transposition *t;
    Builder *b;
    Taps taps;
    Values turns;                /* the loops' indices, the innermost first */
    int sites, side, block_size; /* a block has `side` turns of each loop */
    Value *blocks[MOST_LOOPS], *block_count;
    /* The strip in hand. */
    Values sums;
    Value *position[AXES], *first_turns[MOST_LOOPS];
} Strip;

static Strip plan_strip(const Transposition *t, Taps taps)
{
    Strip s = {t, t->v->b, taps, .block_size = 1, .block_count = ir_i32(t->v->b, 1)};
    Builder *b = s.b;
    LIST_EACH (tap, taps)
        s.sites += (*tap)->sites.count;
    Values indices = indices_around(b->arena, taps.items[0]->sites.items[0]->parent);
    s.side = indices.count == 1 && s.sites < FEWEST_SUMS ? LONG_BLOCK_TURNS : BLOCK_TURNS;
    for (int k = 0; k < indices.count && k < MOST_LOOPS; k++) {
        LIST_PUSH(b->arena, s.turns, indices.items[indices.count - 1 - k]);
        Value *bound = ir_with(b, OP_UMIN, bound_of(t, s.turns.items[k]), MOST_TOTALS);
        s.blocks[k] = ir_with(b, OP_MAX, ir_divide_up(b, bound, ir_i32(b, s.side)), 1);
        s.block_count = ir_mul(b, s.block_count, s.blocks[k]);
        s.block_size *= s.side;
    }
    return s;
}

static Value *first_turn(const Strip *s, int loop, Value *block)
{
    Builder *b = s->b;
    Value *last = ir_with(b, OP_SUB, bound_of(s->t, s->turns.items[loop]), s->side);
    return ir_assume(b, ir_min(b, ir_with(b, OP_MUL, block, s->side), last), 0, MOST_TOTALS);
}

static bool is_shifted(const Affine *form)
{
    return has_variables(form) && (form->constant || form->count > 1);
}

/* Other totals are better left as one reduction, which can fuse with what it reads. */
static bool reads_window(const Transposition *t)
{
    REGION_WALK (op, t->draft->regions[0]) {
        if (op->code != OP_LOAD)
            continue;
        Affine column = course_of(op->operands[ACCESS_X]), row = course_of(op->operands[ACCESS_Y]);
        if (term_of(&row, position_in(t, 1)) && (is_shifted(&column) || is_shifted(&row)))
            return true;
    }
    return false;
}

bool gains_from_strips(const Transposition *t, Taps taps)
{
    const Op *first = taps.items[0]->sites.items[0];
    Values indices = indices_around(t->v->arena, first->parent);
    if (indices.count > MOST_LOOPS || indices.count != taps.items[0]->variables.count)
        return false;
    LIST_EACH (variable, taps.items[0]->variables)
        if (!contains_value(indices, *variable))
            return false;
    LIST_EACH (tap, taps)
        LIST_EACH (site, (*tap)->sites)
            if ((*site)->results[0]->type != first->results[0]->type)
                return false;
    Strip s = plan_strip(t, taps);
    int sums = s.sites * s.block_size;
    return sums >= FEWEST_SUMS && sums <= MOST_SUMS && reads_window(t);
}

/* A multiple of LOWEST_STRIP. */
static Value *strip_height(const Strip *s)
{
    Builder *b = s->b;
    Value *count = element_count(b, s->t->draft->operands);
    Value *share = ir_binary(b, OP_SHR, count, ir_i32(b, STRIP_BITS));
    share = ir_mul(b, ir_with(b, OP_MIN, share, HIGHEST_STRIP), ir_extend(b, s->block_count));
    share = ir_narrow(b, ir_with(b, OP_MIN, share, HIGHEST_STRIP));
    share = ir_min(b, share, s->t->draft->operands[1]);
    share = ir_with(b, OP_MAX, ir_with(b, OP_AND, share, -LOWEST_STRIP), LOWEST_STRIP);
    return ir_assume(b, share, LOWEST_STRIP, HIGHEST_STRIP);
}

Value *has_room_for_strips(const Transposition *t, Taps taps)
{
    Strip s = plan_strip(t, taps);
    Builder *b = s.b;
    Value *const *extents = t->draft->operands;
    Value *planes = ir_extend(b, extents[2]);
    planes = ir_mul(b, planes, ir_extend(b, extents[3]));
    Value *holds = ir_with(b, OP_LE, planes, INT32_MAX);
    also(b, &holds, ir_le(b, ir_i32(b, LOWEST_STRIP), extents[1]));
    LIST_EACH (turn, s.turns)
        also(b, &holds, ir_le(b, ir_i32(b, s.side), bound_of(t, *turn)));
    if (!s.turns.count)
        return holds;
    also(b, &holds, ir_with(b, OP_LE, extents[1], INT32_MAX / HIGHEST_STRIP));
    Value *sums = ir_with(b, OP_MUL, ir_extend(b, s.block_count), (int64_t)s.sites * s.block_size);
    Value *most = ir_with(b, OP_MUL, strip_height(&s), SUMS_FOR_A_ROW);
    return ir_and(b, holds, ir_le(b, sums, ir_extend(b, most)));
}

static void add_row(const Strip *s, Value *y)
{
    Value *position[] = {s->position[0], y, s->position[2], s->position[3]};
    Value **next = s->sums.items;
    for (int turn = 0; turn < s->block_size; turn++) {
        LIST_EACH (tap, s->taps) {
            Slice slice = begin_slice(s->t);
            replace_all(&slice.r, s->t->draft->regions[0]->arguments.items, position, AXES);
            for (int k = 0, rest = turn; k < s->turns.count; k++, rest /= s->side)
                replace(&slice.r, s->turns.items[k],
                        ir_with(s->b, OP_ADD, s->first_turns[k], rest % s->side));
            finish_slice(&slice, *tap, next);
            next += (*tap)->sites.count;
        }
    }
}

static void add_rows(const Strip *s, Value *height)
{
    Builder *b = s->b;
    int rows = ROWS_IN_TURN;
    while (rows > 1 && rows * s->block_size * region_size(s->t->draft->regions[0]) > MOST_TURN_OPS)
        rows /= 2;
    Value *top = ir_mul(b, s->position[1], height), *all = s->t->draft->operands[1];
    Value *turn = loop_index(ir_begin_for(b, ir_with(b, OP_DIV, height, rows), NO_VALUES));
    Value *first = ir_add(b, top, ir_with(b, OP_MUL, turn, rows));
    ir_begin_if(b, ir_le(b, first, ir_with(b, OP_SUB, all, rows)));
    for (int i = 0; i < rows; i++)
        add_row(s, ir_with(b, OP_ADD, first, i));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);

    /* The last strip takes the rows that make no whole turn. */
    Value *whole = ir_with(b, OP_AND, all, -rows);
    ir_begin_if(b, ir_binary(b, OP_ULT, ir_sub(b, whole, top), height));
    turn = loop_index(ir_begin_for(b, ir_with(b, OP_AND, all, rows - 1), NO_VALUES));
    add_row(s, ir_add(b, whole, turn));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

/* Blocks of one strip are neighbours, so that they find its rows in the cache. */
static void sum_strip(Strip *s, Value *height, Value *parts, const ElementLayout *single)
{
    Builder *b = s->b;
    Value *strip = ir_divide_by_uniform(b, s->position[1], s->block_count);
    Value *block = ir_sub(b, s->position[1], ir_mul(b, strip, s->block_count));
    Value *rest = block = ir_assume(b, block, 0, MOST_TOTALS);
    s->position[1] = strip;
    for (int k = 0; k < s->turns.count; k++) {
        Value *above =
            k + 1 < s->turns.count ? ir_divide_by_uniform(b, rest, s->blocks[k]) : ir_i32(b, 0);
        s->first_turns[k] = first_turn(s, k, ir_sub(b, rest, ir_mul(b, above, s->blocks[k])));
        rest = above;
    }
    while (s->sums.count < s->block_size * s->sites)
        LIST_PUSH(b->arena, s->sums, new_sums(b, single).items[0]);
    add_rows(s, height);
    Value *plane = ir_add(b, ir_mul(b, s->position[3], s->t->draft->operands[2]), s->position[2]);
    Value *first = ir_with(b, OP_MUL, block, s->sums.count);
    for (int i = 0; i < s->sums.count; i++) {
        Value *own[] = {s->position[0], strip, plane, ir_with(b, OP_ADD, first, i)};
        Value *sum = ir_get_variable(b, s->sums.items[i]);
        ir_store(b, real_place(parts, own, single, single->reals.items, ROLE_SCATTER), sum);
    }
}

/* Where the sums of a turn start among those of all blocks. `number` counts the loops' turns. */
static Value *first_sum(const Strip *s, Value *number)
{
    Builder *b = s->b;
    Value *first = ir_i32(b, 0), *block_step = ir_i32(b, (int64_t)s->sites * s->block_size);
    for (int k = 0, step = s->sites; k < s->turns.count; k++, step *= s->side) {
        Value *bound = ir_with(b, OP_MAX, bound_of(s->t, s->turns.items[k]), 1);
        Value *turn = ir_binary(b, OP_UREM, number, bound);
        Value *block = ir_with(b, OP_UDIV, turn, s->side);
        Value *within = ir_sub(b, turn, first_turn(s, k, block));
        first = ir_add(b, first, ir_mul(b, block, block_step));
        first = ir_add(b, first, ir_with(b, OP_MUL, within, step));
        block_step = ir_mul(b, block_step, s->blocks[k]);
        number = ir_binary(b, OP_UDIV, number, bound);
    }
    return first;
}

void sum_in_strips(const Transposition *t, Taps taps, Value *totals, const ElementLayout *layout)
{
    Strip s = plan_strip(t, taps);
    Builder *b = s.b;
    Value *const *all = t->draft->operands;
    Value *height = strip_height(&s), *zero = ir_i32(b, 0), *one = ir_i32(b, 1), *at[AXES];
    Value *strips =
        ir_with(b, OP_ADD, ir_binary(b, OP_DIV, ir_with(b, OP_SUB, all[1], 1), height), 1);
    strips = ir_assume(b, strips, 0, INT32_MAX);
    Value *count = ir_with(b, OP_MUL, s.block_count, (int64_t)s.sites * s.block_size);
    count = ir_assume(b, count, 0, INT32_MAX);
    Value *planes = ir_assume(b, ir_mul(b, all[2], all[3]), 0, INT32_MAX);
    Real real = {.type = layout->reals.items[0].type};
    ElementLayout single = {.derivative_size = type_size(real.type)};
    LIST_PUSH(b->arena, single.reals, real);

    /* Each sum has its own planes, so that neighbours store together and the reduction is small. */
    Value *source[] = {all[0], strips, planes, count}, *target[] = {one, one, one, count};
    Value *parts =
        ir_name(ir_temporary(b, ir_i32(b, AXES), source, single.derivative_size), "strips");
    Value *rows = ir_assume(b, ir_mul(b, strips, s.block_count), 0, INT32_MAX);
    begin_map_over(b, variant_name(b, t->draft, "strips"),
                   (Value *[]){all[0], rows, all[2], all[3]}, s.position);
    sum_strip(&s, height, parts, &single);
    ir_end(b, NO_VALUES);

    Value *sums = ir_name(ir_temporary(b, ir_i32(b, AXES), target, single.derivative_size), "sums");
    begin_reduction(b, variant_name(b, t->draft, "strips_sum"), source, target, at);
    end_sum(b, VALUES(ir_load(b, real_place(parts, at, &single, &real, ROLE_MEMORY))), sums,
            &single);

    Value *turns = ir_extent(b, totals, TURN_AXIS);
    begin_map_over(b, variant_name(b, t->draft, "totals"), (Value *[]){one, one, turns, one}, at);
    b->region->owner->as.operation.is_minor = s.turns.count > 0;
    Value *first = first_sum(&s, at[TURN_AXIS]);
    for (int i = 0; i < layout->reals.count; i++) {
        Value *own[] = {zero, zero, zero, ir_with(b, OP_ADD, first, i)};
        Value *sum = ir_load(b, real_place(sums, own, &single, &real, ROLE_MEMORY));
        ir_store(b, real_place(totals, at, layout, &layout->reals.items[i], ROLE_OUTPUT), sum);
    }
    ir_end(b, NO_VALUES);
}
