/* A group holds a strip of columns. Neighbouring threads take neighbouring columns, and each has a
 * run of its column, which is a subtree. The host gives a column as many threads as it needs, so
 * the strip is wide where columns are short. */
#include "ir/folds/row_registers.h"
#include "ir/gpu/tiling.h"

enum { MOST_LEVEL_BITS = 4 }; /* of the subtrees that a thread combines between two barriers */

typedef struct {
    Held held;
    Strip strip;
    Value *length, *team_bits, *column_bits;
    Value *column, *rank; /* in the strip; among the column's threads */
} Team;

/* Every thread has the subtree of its 2^done neighbours, and gets that of 2^(done + bits). */
static Values climb_level(const Team *t, const Fold *f, Values own, int done, int bits)
{
    Builder *b = f->b;
    int slots = t->strip.threads >> done;
    Values shared = tuple_array(f, SPACE_SHARED, slots), subtrees[1 << MOST_LEVEL_BITS];
    Value *columns = power_of_two(b, t->column_bits), *exists[1 << MOST_LEVEL_BITS];
    Value *number = ir_with(b, OP_USHR, t->rank, done);
    ir_begin_if(b, ir_with(b, OP_EQ, ir_with(b, OP_AND, t->rank, (1 << done) - 1), 0));
    set_tuple(f, shared, ir_add(b, ir_mul(b, number, columns), t->column), own);
    ir_end(b, NO_VALUES);
    group_barrier(b);
    number = ir_with(b, OP_AND, number, -(1 << bits));
    Value *first = ir_add(b, ir_mul(b, number, columns), t->column);
    Value *live = scale_add(b, number, -(t->held.rounds << done), t->length);
    for (int i = 0; i < 1 << bits; i++) {
        exists[i] = is_above(b, live, i * t->held.rounds << done);
        Value *slot = ir_with(b, OP_AND, scale_add(b, columns, i, first), slots - 1);
        subtrees[i] = get_tuple(f, shared, slot);
    }
    return combine_tree(f, subtrees, exists, 1 << bits);
}

/* Gives the column's total to all its threads. */
static Values reduce_column(const Team *t, const Fold *f, Values *terms)
{
    Builder *b = f->b;
    Values total = combine_tree(f, terms, t->held.exists, t->held.rounds);
    int most = log2_of(t->strip.threads / t->strip.least_width);
    int step = most > MOST_LEVEL_BITS ? (most + 1) / 2 : most;
    for (int done = 0; done < most; done += step) {
        ir_begin_if(b, is_above(b, t->team_bits, done));
        ir_next_region(b, climb_level(t, f, total, done, step < most - done ? step : most - done));
        total = results_of(f, ir_end(b, total));
    }
    return total;
}

int strip_shared_bytes(const Stages *stages, Strip strip)
{
    int bytes = 0;
    LIST_EACH (stage, stages->stages)
        bytes += stage->fold.size * (strip.threads + strip.threads / 8);
    return bytes;
}

Value *hold_columns(Builder *b, const Stages *stages, Strip strip)
{
    Team t = {{b, 1, .rounds = strip.each}, strip, .length = stages->map->operands[stages->along]};
    t.team_bits = ceil_log2(b, divide_up_by(b, t.length, strip.each));
    t.team_bits = clamp_between(b, t.team_bits, 0, log2_of(strip.threads / strip.least_width));
    t.column_bits = ir_sub(b, ir_i32(b, log2_of(strip.threads)), t.team_bits);
    Value *extents[AXES], *at[AXES];
    Value *columns = as_subscript(b, ir_narrow(b, count_rows(b, stages, extents)), 2);
    Job job = row_job(b, stages, strip.name, TARGET_GPU);
    Launch launch = {.name =
                         arena_format(b->function->module->arena, "%s_%s", job.name, job.suffix),
                     .targets = job.targets,
                     .threads = strip.threads,
                     .resident_groups = strip.resident_groups,
                     .is_optional = true};
    Value *groups = ir_divide_up(b, columns, power_of_two(b, t.column_bits));
    const Op *op = ir_begin_launch(b, launch, groups, job.work, job.filled);
    t.column = low_bits(b, launch_thread(op), t.column_bits);
    t.rank = ir_binary(b, OP_USHR, launch_thread(op), t.column_bits);
    Value *column = ir_add(b, ir_binary(b, OP_SHL, launch_group(op), t.column_bits), t.column);
    Value *has_column = ir_lt(b, column, columns);
    column = as_subscript(b, ir_min(b, column, ir_with(b, OP_SUB, columns, 1)), 1);
    split_index(b, column, extents, AXES, at);
    hold_row(&t.held, stages, at, ir_and(b, has_column, ir_with(b, OP_EQ, t.rank, 0)));
    Value *first = ir_with(b, OP_MUL, t.rank, strip.each);
    Value *live = ir_select(b, has_column, ir_sub(b, t.length, first), ir_i32(b, 0));
    hold_elements(&t.held, stages, first, ir_i32(b, 1), live);
    LIST_EACH (stage, stages->stages) {
        begin_held_stage(&t.held, stage);
        if (stage == stages->stages.items)
            start_stage_loads(&t.held, stage);
        Values *terms = run_held_elements(&t.held, stage), results = stage->results;
        if (results.count)
            replace_all(t.held.row, results.items, reduce_column(&t, &stage->fold, terms).items,
                        results.count);
    }
    return ir_end(b, NO_VALUES)[0];
}
