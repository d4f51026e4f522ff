/* A sweep on matrix units, double-buffered as in sweeps.c. The last stage is padded with terms that
 * change nothing.
 *
 * A float is the sum of a high and a low TF32 part, and three of the four products of parts are
 * kept. Infinities, NaN and floats too large or small to split all end in a sum that is not finite,
 * and a thread that has one runs the loop again as it is written. */
#include "ir/gpu/matrix_stages.h"

typedef struct {
    const Tiler *t;
    Builder *b;
    Jam *jam;
    Staging sides[2];
    Value *count;
} Sweeper;

static void plan_sides(const Nest *nest, Tiles tiles, Staging sides[2])
{
    Factor factors[2];
    if (find_factors(nest, factors))
        internal_error("tiles have a matrix unit, but their nest has no factors");
    for (int side = 0; side < 2; side++)
        sides[side] = plan_staging(factors[side], tiles);
}

int matrix_shared_bytes(const Nest *nest, Tiles tiles)
{
    Staging sides[2];
    plan_sides(nest, tiles, sides);
    return 2 * type_size(sides[0].format.word) *
           (sides[0].lines * sides[0].pitch + sides[1].lines * sides[1].pitch);
}

int matrix_run(const Nest *nest, Tiles tiles, const Operand *operand)
{
    Staging sides[2];
    plan_sides(nest, tiles, sides);
    for (const Staging *s = sides; s < sides + 2; s++)
        if (s->factor.operand.value == operand->value)
            return s->neighbours;
    return 1;
}

static Values fetch_stage(const Sweeper *s, Value *stage, Values state)
{
    state.capacity = 0;
    for (int side = 0; side < 2; side++)
        fetch_words(s->t, s->jam, &s->sides[side], stage, s->count, &state);
    return state;
}

static void publish_stage(const Sweeper *s, Value *stage, Value *end, Value *const *words)
{
    for (int side = 0; side < 2; side++) {
        publish_words(s->t, &s->sides[side], stage, end, words);
        words += (ptrdiff_t)s->sides[side].fetches * s->sides[side].run;
    }
}

/* Rounds the words to their high parts, and gives what that leaves. */
static Value **split_words(Builder *b, Value **words, int count)
{
    Value **low = NEW_ARRAY(b->arena, Value *, count);
    for (int i = 0; i < count; i++) {
        Value *whole = ir_convert(b, OP_BITCAST, IR_F32, words[i]);
        words[i] = ir_with(b, OP_AND, ir_with(b, OP_ADD, words[i], 1 << (TF32_IGNORED_BITS - 1)),
                           -(1 << TF32_IGNORED_BITS));
        Value *rest = ir_sub(b, whole, ir_convert(b, OP_BITCAST, IR_F32, words[i]));
        low[i] = ir_convert(b, OP_BITCAST, IR_I32, rest);
    }
    return low;
}

static Value **add_low_products(const Sweeper *s, MatrixProduct high)
{
    MatrixProduct by_rows = high, by_columns = high;
    if (s->sides[ROWS].factor.is_split)
        by_rows.rows = split_words(s->b, high.rows, high.height * STEP_BLOCKS);
    if (s->sides[COLUMNS].factor.is_split)
        by_columns.columns = split_words(s->b, high.columns, high.width * STEP_BLOCKS);
    if (s->sides[ROWS].factor.is_split)
        by_columns.sums = ir_matrix_product(s->b, by_rows);
    return s->sides[COLUMNS].factor.is_split ? ir_matrix_product(s->b, by_columns)
                                             : by_columns.sums;
}

static bool has_floats(const Sweeper *s)
{
    return s->t->tiles.unit->rows == FORMAT_TF32;
}

/* A unit truncates as it adds, so floats are summed in short runs that are totalled outside it. */
static Value **run_steps(const Sweeper *s, Value *stage, Value *first, int steps, Value **sums)
{
    Builder *b = s->b;
    Tiles tiles = s->t->tiles;
    MatrixProduct p = {tiles.unit, tiles.height, tiles.width / LANE_SUMS, .sums = sums};
    if (has_floats(s)) {
        p.sums = NEW_ARRAY(b->arena, Value *, s->jam->count);
        for (int i = 0; i < s->jam->count; i++)
            p.sums[i] = ir_zero(b, IR_F32);
    }
    for (int i = 0; i < steps; i++) {
        Value *step = ir_with(b, OP_ADD, first, i);
        p.rows = read_blocks(s->t, &s->sides[ROWS], stage, step);
        p.columns = read_blocks(s->t, &s->sides[COLUMNS], stage, step);
        p.sums = add_low_products(s, p);
        p.sums = ir_matrix_product(b, p);
    }
    Value **totals = NEW_ARRAY(b->arena, Value *, s->jam->count);
    for (int i = 0; i < s->jam->count; i++)
        totals[i] = has_floats(s) ? ir_add(b, sums[i], p.sums[i]) : p.sums[i];
    return totals;
}

static Values run_stages(const Sweeper *s, Values sums)
{
    Builder *b = s->b;
    int depth = s->t->tiles.depth, step_turns = STEP_WORDS * s->sides[0].format.per_word;
    Value *zero = ir_i32(b, 0), *full = ir_with(b, OP_UDIV, s->count, depth);
    Op *stages = ir_begin_for(b, full, fetch_stage(s, zero, sums));
    stages->as.unroll = 1;
    Value *stage = ir_name(loop_index(stages), "stage");
    sums.items = stages->regions[0]->arguments.items + 1;
    publish_stage(s, stage, NULL, sums.items + sums.count);
    Values next = fetch_stage(s, ir_with(b, OP_ADD, stage, 1), sums);
    ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
    sums.items = run_steps(s, stage, zero, depth / step_turns, sums.items);
    for (int i = 0; i < sums.count; i++)
        next.items[i] = sums.items[i];
    sums.items = ir_end(b, next);

    Value *left = ir_with(b, OP_UREM, s->count, depth);
    publish_stage(s, full, left, sums.items + sums.count);
    ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
    Op *steps = ir_begin_for(b, ir_divide_up(b, left, ir_i32(b, step_turns)), sums);
    steps->as.unroll = 1;
    sums.items = run_steps(s, full, loop_index(steps), 1, steps->regions[0]->arguments.items + 1);
    sums.items = ir_end(b, sums);
    return sums;
}

/* Copies of the body up to the sweep, at places that only look different since `zero` is not known.
 * So the sums' first values are loaded again, rather than held in registers throughout. */
static Jam start_again(const Sweeper *s, const Op *loop, Value *zero)
{
    Tiler again = *s->t;
    for (int side = 0; side < 2; side++)
        again.origin[side] = ir_add(s->b, again.origin[side], zero);
    Jam jam = start_copies(&again, 0, s->jam->count, 0);
    jam.interleave = jam.count;
    jam_ops(&jam, loop->parent->first, loop);
    return jam;
}

static Values redo_unless_finite(const Sweeper *s, Op *loop, Values sums)
{
    Builder *b = s->b;
    Value *zero = ir_zero(b, IR_F32), *probe = zero;
    LIST_EACH (sum, sums)
        probe = ir_ternary(b, OP_FMA, *sum, zero, probe);
    ir_begin_if(b, ir_binary(b, OP_NE, probe, probe));
    Jam plain = {b, s->jam->copies, s->jam->count, .interleave = s->jam->count};
    if (loop->parent == s->t->nest->map->regions[0])
        plain =
            start_again(s, loop, ir_select(b, ir_eq(b, probe, probe), ir_i32(b, 1), ir_i32(b, 0)));
    jam_ops(&plain, loop, loop->next);
    ir_next_region(b, jam_gather(&plain, loop->results, 1));
    sums.items = ir_end(b, sums);
    return sums;
}

void run_matrix_sweep(const Tiler *t, Jam *jam, Op *loop)
{
    Builder *b = t->b;
    Value *count = ir_narrow(b, axis_length(b, &t->nest->sweeps.items[0].turns));
    Sweeper s = {t, b, jam, .count = ir_assume(b, count, 0, MAX_LIMITED_TURNS)};
    plan_sides(t->nest, t->tiles, s.sides);
    for (Staging *side = s.sides; side < s.sides + 2; side++) {
        Array array = {side->format.word, SPACE_SHARED, .count = 2 * side->lines * side->pitch};
        side->array = ir_name(ir_array(b, array), "tile");
    }
    Values sums = run_stages(&s, jam_gather(jam, loop->operands + 1, 1));
    sums = has_floats(&s) ? redo_unless_finite(&s, loop, sums) : sums;
    jam_spread(jam, loop->results, 1, sums.items);
    /* The next time round writes over the buffers. */
    if (loop->parent != t->nest->map->regions[0])
        ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
}
