/* A sweep on matrix units. Plain loads are copied to shared memory some stages ahead, and other
 * factors are double-buffered as in sweeps.c. The last stage is padded with terms that change
 * nothing.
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
    return tiles.buffers * type_size(sides[0].format.word) *
           (sides[0].lines * sides[0].pitch + sides[1].lines * sides[1].pitch);
}

bool can_copy_ahead(const Nest *nest, Tiles tiles)
{
    Staging sides[2];
    plan_sides(nest, tiles, sides);
    return tiles.unit->architecture >= 80 && is_stored_as_staged(&sides[0]) &&
           is_stored_as_staged(&sides[1]);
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

static int step_turns(const Sweeper *s)
{
    return STEP_WORDS * s->sides[0].format.per_word;
}

/* The stage that is not full, whose `words` have been fetched. */
static Values run_last_stage(const Sweeper *s, Values sums, Value *const *words)
{
    Builder *b = s->b;
    Value *stage = ir_with(b, OP_UDIV, s->count, s->t->tiles.depth);
    Value *left = ir_with(b, OP_UREM, s->count, s->t->tiles.depth);
    publish_stage(s, stage, left, words);
    ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
    Op *steps = ir_begin_for(b, ir_divide_up(b, left, ir_i32(b, step_turns(s))), sums);
    steps->as.unroll = 1;
    sums.items = run_steps(s, stage, loop_index(steps), 1, steps->regions[0]->arguments.items + 1);
    sums.items = ir_end(b, sums);
    return sums;
}

static Values run_fetched_stages(const Sweeper *s, Values sums)
{
    Builder *b = s->b;
    int depth = s->t->tiles.depth;
    Value *zero = ir_i32(b, 0), *full = ir_with(b, OP_UDIV, s->count, depth);
    Op *stages = ir_begin_for(b, full, fetch_stage(s, zero, sums));
    stages->as.unroll = 1;
    Value *stage = ir_name(loop_index(stages), "stage");
    sums.items = stages->regions[0]->arguments.items + 1;
    publish_stage(s, stage, NULL, sums.items + sums.count);
    Values next = fetch_stage(s, ir_with(b, OP_ADD, stage, 1), sums);
    ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
    sums.items = run_steps(s, stage, zero, depth / step_turns(s), sums.items);
    for (int i = 0; i < sums.count; i++)
        next.items[i] = sums.items[i];
    sums.items = ir_end(b, next);
    return run_last_stage(s, sums, sums.items + sums.count);
}

static void copy_stage(const Sweeper *s, Value *stage)
{
    for (int side = 0; side < 2; side++)
        copy_words(s->t, s->jam, &s->sides[side], stage, s->count);
    ir_effect(s->b, OP_END_BATCH, NO_VALUES, NULL);
}

static void await_stages(const Sweeper *s, int left_in_flight)
{
    Attributes as = {0};
    as.number = left_in_flight;
    ir_effect(s->b, OP_AWAIT_BATCHES, NO_VALUES, &as);
    ir_effect(s->b, OP_BARRIER, NO_VALUES, NULL);
}

/* The sums, then the blocks of rows and of columns for one step. */
static Values with_blocks(const Sweeper *s, Values sums, Value *stage, int step)
{
    Tiles tiles = s->t->tiles;
    sums.capacity = 0;
    for (int side = ROWS, left = 2; left--; side = !side) {
        Value **words = read_blocks(s->t, &s->sides[side], stage, ir_i32(s->b, step));
        for (int i = 0; i < block_count(tiles, side) * STEP_BLOCKS; i++)
            LIST_PUSH(s->b->arena, sums, words[i]);
    }
    return sums;
}

/* Blocks are read a step ahead. So a stage's buffer is free, and the next one's is needed, before
 * its last step. */
static Values run_copied_stages(const Sweeper *s, Values sums)
{
    Builder *b = s->b;
    Tiles tiles = s->t->tiles;
    int ahead = tiles.buffers - 1, steps = tiles.depth / step_turns(s);
    Op *first_stages = ir_begin_for(b, ir_i32(b, ahead), NO_VALUES);
    first_stages->as.unroll = 1;
    copy_stage(s, loop_index(first_stages));
    ir_end(b, NO_VALUES);
    await_stages(s, ahead - 1);
    Value *full = ir_with(b, OP_UDIV, s->count, tiles.depth);
    Values state = with_blocks(s, sums, ir_i32(b, 0), 0);
    Op *stages = ir_begin_for(b, full, state);
    stages->as.unroll = 1;
    Value *stage = ir_name(loop_index(stages), "stage");
    state.items = stages->regions[0]->arguments.items + 1;
    for (int step = 0; step < steps; step++) {
        MatrixProduct p = {tiles.unit, tiles.height, tiles.width / LANE_SUMS,
                           .rows = state.items + sums.count, .sums = state.items};
        p.columns = p.rows + (ptrdiff_t)p.height * STEP_BLOCKS;
        if (step == 0)
            copy_stage(s, ir_with(b, OP_ADD, stage, ahead));
        if (step == steps - 1)
            await_stages(s, ahead - 1);
        state =
            with_blocks(s, sums, ir_with(b, OP_ADD, stage, (step + 1) / steps), (step + 1) % steps);
        Value **added = ir_matrix_product(b, p);
        for (int i = 0; i < sums.count; i++)
            state.items[i] = added[i];
    }
    sums.items = ir_end(b, state);
    await_stages(s, 0);
    ir_begin_if(b, ir_with(b, OP_NE, ir_with(b, OP_UREM, s->count, tiles.depth), 0));
    ir_next_region(b, run_last_stage(s, sums, fetch_stage(s, full, NO_VALUES).items));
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
    IrType word = s.sides[0].format.word;
    int bytes = matrix_shared_bytes(t->nest, t->tiles);
    Array array = {word, SPACE_SHARED, .count = bytes / type_size(word)};
    s.sides[0].array = s.sides[1].array = ir_name(ir_array(b, array), "tile");
    s.sides[1].start = t->tiles.buffers * s.sides[0].lines * s.sides[0].pitch;
    Values sums = jam_gather(jam, loop->operands + 1, 1);
    sums = t->tiles.buffers > 2 ? run_copied_stages(&s, sums) : run_fetched_stages(&s, sums);
    sums = has_floats(&s) ? redo_unless_finite(&s, loop, sums) : sums;
    jam_spread(jam, loop->results, 1, sums.items);
    /* The next time round writes over the buffers. */
    if (loop->parent != t->nest->map->regions[0])
        ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
}
