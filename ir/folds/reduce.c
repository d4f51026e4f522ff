/* Chooses the first pass of a reduction from the shape of its blocks, then repeats a pass over the
 * partial results until each target has one. Every choice builds the same tree, so none
 * affects the rounding. */
#include "ir/folds/element.h"
#include "ir/folds/folds.h"
#include "ir/folds/reduction.h"
#include "ir/plan/options.h"
#include "ir/streams.h"
#include "ir/transform/specialise.h"

enum {
    BATCH_BYTES = 64, /* in flight for each GPU thread */
    LONGEST_BATCH = 16,
    CPU_BATCH = 4,
    SHORTEST_GPU_ROW = 16, /* in a block of several rows */
    SHORTEST_CPU_ROW = 64,
    MOST_ROWS = 1 << 30,
    FEW_PARTS = 8, /* which one thread combines sooner than a team */
};

static Reduction reduction_of(Builder *b, const Op *draft)
{
    Reduction r = {.fold = fold_of(b, draft), .outputs = overwritten_streams(b->arena, draft)};
    for (int axis = 0; axis < AXES; axis++) {
        Value *source = draft->operands[axis], *target = draft->operands[AXES + axis];
        r.target[axis] = target = is_integer_constant(source, 1) ? source : target;
        r.block[axis] = source == target ? ir_i32(b, 1) : ir_binary(b, OP_DIV, source, target);
    }
    return r;
}

static Values values_of(Builder *b, Parts parts)
{
    Values values = one_value(b, parts.row);
    for (int axis = 0; axis < AXES; axis++)
        LIST_PUSH(b->arena, values, parts.extents[axis]);
    return values;
}

static Specialised specialise_reduction(Builder *b, const Op *draft, Assumptions assumptions)
{
    assumptions.collapses = true;
    assumptions.keeps_trees = !fold_of(b, draft).is_exact;
    return normalise_and_specialise(b, draft, assumptions);
}

static int batch_for(const Fold *f, int limit)
{
    int cost = region_size(f->element) + region_size(f->combine) + f->count;
    return batch_size(f->element, schedule_option(f->b, "fold_bytes", BATCH_BYTES), cost, limit);
}

/* Whether blocks have rows of at least `length`, or are single rows of at least `alone`. */
static Value *has_rows(const Reduction *r, int length, int alone)
{
    Builder *b = r->fold.b;
    Value *rows = product_of(b, r->block + 1, AXES - 1);
    Value *is_alone = ir_with(b, OP_EQ, rows, 1);
    Value *shortest = ir_select(b, is_alone, ir_i32(b, alone), ir_i32(b, length));
    Value *all_rows = ir_mul(b, rows, product_of(b, r->target, AXES));
    Value *are_few = ir_with(b, OP_LE, all_rows, MOST_ROWS);
    return ir_and(b, are_few, ir_le(b, shortest, r->block[0]));
}

/* Gives the test that blocks extend along one axis alone, and assumes it of `r`. */
static Value *assume_lines(Reduction *r, int along)
{
    Builder *b = r->fold.b;
    Value *holds = ir_bool(b, true);
    for (int axis = 0; axis < AXES; axis++) {
        if (axis == along)
            continue;
        holds = ir_and(b, holds, ir_with(b, OP_EQ, r->block[axis], 1));
        r->block[axis] = ir_i32(b, 1);
    }
    return holds;
}

static Value *assume_columns(Reduction *r)
{
    Value *holds = assume_lines(r, 1);
    return ir_and(r->fold.b, holds, is_above(r->fold.b, r->target[0], 1));
}

static void try_packed_rows(Cases *cases, const Op *draft)
{
    Builder *b = cases->b;
    int width = packing_width(draft->regions[0]);
    if (!width)
        return;
    Specialised packed =
        specialise_reduction(b, draft, (Assumptions){.rank = 3, .x_multiple = width});
    Reduction r = reduction_of(b, packed.draft);
    int batch = batch_for(&r.fold, 4 * LONGEST_BATCH);
    Value *divides = ir_with(b, OP_EQ, ir_with(b, OP_AND, r.block[0], width - 1), 0);
    Value *holds = ir_and(b, packed.holds, ir_or(b, divides, ir_with(b, OP_EQ, r.target[0], 1)));
    holds = ir_and(b, holds, has_rows(&r, SHORTEST_GPU_ROW, width > 4 ? width : 4));
    if (begin_case(cases, holds))
        end_case(cases,
                 values_of(b, share_rows(&r, "packed", width, batch > width ? batch : width)));
}

/* Streams that are unaligned, or repeat along x, but are at least in memory and not resized. */
static void try_dense(Cases *cases, const Op *draft)
{
    Builder *b = cases->b;
    Specialised dense =
        specialise_reduction(b, draft, (Assumptions){.rank = 3, .allows_x_repeat = true});
    Reduction r = reduction_of(b, dense.draft), columns = r;
    int batch = batch_for(&r.fold, LONGEST_BATCH);
    Value *is_long = has_rows(&r, SHORTEST_GPU_ROW, SHORTEST_GPU_ROW / 2);
    if (packing_width(r.fold.element) && begin_case(cases, ir_and(b, dense.holds, is_long)))
        end_case(cases, values_of(b, share_rows(&r, "dense", 1, batch)));
    if (begin_case(cases, ir_and(b, dense.holds, assume_columns(&columns))))
        end_case(cases, values_of(b, walk_blocks(&columns, "columns", TARGET_GPU, batch)));
}

static Values first_pass_on_gpu(Builder *b, const Op *draft)
{
    Cases cases = {.b = b};
    try_packed_rows(&cases, draft);
    try_dense(&cases, draft);
    Reduction r = reduction_of(b, draft);
    int batch = batch_for(&r.fold, LONGEST_BATCH / 2);
    if (begin_case(&cases, has_rows(&r, SHORTEST_GPU_ROW, SHORTEST_GPU_ROW / 2)))
        end_case(&cases, values_of(b, share_rows(&r, "rows", 1, batch)));
    Parts parts = walk_blocks(&r, "blocks", TARGET_GPU, batch < 4 ? batch : 4);
    return end_cases(&cases, values_of(b, parts));
}

static Values first_pass_on_cpu(Builder *b, const Op *draft)
{
    Cases cases = {.b = b};
    Specialised dense = specialise_reduction(b, draft, (Assumptions){.allows_x_repeat = true});
    Reduction r = reduction_of(b, dense.draft), columns = r;
    int batch = batch_for(&r.fold, CPU_BATCH);
    Value *has_long_rows = has_rows(&r, SHORTEST_CPU_ROW, SHORTEST_CPU_ROW);
    if (begin_case(&cases, ir_and(b, dense.holds, has_long_rows)))
        end_case(&cases, values_of(b, sweep_rows(&r)));
    if (begin_case(&cases, ir_and(b, dense.holds, assume_columns(&columns))))
        end_case(&cases, values_of(b, sweep_columns(&columns, batch)));
    /* One short row is not worth a variant. */
    bool has_lines = !is_integer_constant(product_of(b, r.target, AXES), 1);
    if (has_lines && begin_case(&cases, ir_and(b, dense.holds, assume_lines(&r, 0))))
        end_case(&cases, values_of(b, walk_blocks(&r, "lines", TARGET_CPU,
                                                  batch_for(&r.fold, 2 * CPU_BATCH))));
    r = reduction_of(b, draft);
    return end_cases(&cases, values_of(b, walk_blocks(&r, "blocks", TARGET_CPU, batch)));
}

/* Whether to go on, and then the values of parts. */
static Values loop_state(Builder *b, Values parts)
{
    Values state = one_value(b, is_above(b, product_of(b, parts.items + 1, AXES), 1));
    LIST_EACH (value, parts)
        LIST_PUSH(b->arena, state, *value);
    return state;
}

/* Brings the first axis with anything left to combine to x, which moves no part in memory. */
static void drop_finished_axes(Builder *b, Value *block[AXES])
{
    for (int round = 1; round < AXES; round++) {
        Value *is_finished = ir_with(b, OP_EQ, block[0], 1);
        for (int axis = 0; axis < AXES; axis++) {
            Value *next = axis + 1 < AXES ? block[axis + 1] : ir_i32(b, 1);
            block[axis] = ir_select(b, is_finished, next, block[axis]);
        }
    }
}

static void reduce_parts(Reduction r, Values first, int targets, bool is_tuned)
{
    Builder *b = r.fold.b;
    Op *loop = ir_begin_while(b, loop_state(b, first));
    r.earlier = loop_carried(loop, 1);
    for (int axis = 0; axis < AXES; axis++)
        r.block[axis] = loop_carried(loop, 2 + axis);
    drop_finished_axes(b, r.block);
    int cost = region_size(r.fold.combine) + 2 * r.fold.count;
    Cases cases = {.b = b};
    bool has_teams = is_tuned && targets == TARGET_GPU;
    int batch = has_teams ? batch_of(r.fold.size, BATCH_BYTES, cost, LONGEST_BATCH) : 1;
    if (has_teams && begin_case(&cases, is_above(b, product_of(b, r.block, AXES), FEW_PARTS)))
        end_case(&cases, values_of(b, share_rows(&r, "parts", 1, batch)));
    Parts walked =
        walk_blocks(&r, has_teams ? "few_parts" : "parts", targets, batch < 4 ? batch : 4);
    Values parts = end_cases(&cases, values_of(b, walked));
    release(b, r.earlier);
    release(b, ir_end(b, loop_state(b, parts))[1]);
}

static void reduce_on(Builder *b, const Op *draft, int targets)
{
    Reduction r = reduction_of(b, draft);
    bool is_tuned = !b->schedules_plainly && is_compact(&r.fold);
    Values parts = !is_tuned               ? values_of(b, walk_blocks(&r, "blocks", targets, 1))
                   : targets == TARGET_CPU ? first_pass_on_cpu(b, draft)
                                           : first_pass_on_gpu(b, draft);
    reduce_parts(r, parts, targets, is_tuned);
}

static void explain_reduction(Builder *b, const Op *draft)
{
    Fold f = fold_of(b, draft);
    if (b->schedules_plainly || !is_compact(&f)) {
        explain(b->function, draft->location, "%s reduces in order, with a thread for each part%s",
                f.name, is_compact(&f) ? "" : ", as its element is too large for registers");
        return;
    }
    explain(b->function, draft->location,
            "%s reduces as a tree, %s; on a GPU, teams of threads share rows and single threads "
            "take columns and small blocks",
            f.name,
            f.any_order  ? "interleaving elements because the operator is exact and commutes"
            : f.is_exact ? "in order because the operator does not visibly commute"
                         : "pairwise because the operator may round");
}

void expand_reduce(Builder *b, const Op *draft)
{
    explain_reduction(b, draft);
    ir_begin_if(b, is_above(b, product_of(b, draft->operands, AXES), 0));
    ir_begin_if(b, ir_device(b, DEVICE_IS_CPU));
    reduce_on(b, draft, TARGET_CPU);
    ir_next_region(b, NO_VALUES);
    reduce_on(b, draft, TARGET_GPU);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}
