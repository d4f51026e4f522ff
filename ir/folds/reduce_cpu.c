/* First passes for the CPU. Their innermost loops are plain maps, which SIMD units can run. */
#include "ir/cpu/cpu.h"
#include "ir/folds/element.h"
#include "ir/folds/reduction.h"
#include "ir/folds/tree.h"
#include "ir/gpu/tiling.h"

enum { STEPS = 128, ROW_TOTALS_BYTES = 256, COLUMN_TOTALS_BYTES = 8192 };

/* A row's tree is built from runs of nodes, whose fours fill the widest SIMD unit. */
enum { RUN = 64, TREE_STRETCH = 4 * RUN };

static Value *begin_lanes(Builder *b, Value *count)
{
    Op *loop = ir_begin_for(b, count, NO_VALUES);
    mark_independent(loop);
    return loop_index(loop);
}

/* Starts or extends the first `count` totals with the elements from `start` along x. */
static void add_stretch(const Fold *f, Values totals, Value *const start[AXES], Value *count,
                        bool is_first)
{
    Builder *b = f->b;
    Value *lane = begin_lanes(b, count);
    Value *x = as_subscript(b, ir_add(b, start[0], lane), 1);
    Values tuple = fold_element(f, (Value *[]){x, start[1], start[2], start[3]});
    if (!is_first)
        tuple = combine(f, get_tuple(f, totals, lane), tuple);
    set_tuple(f, totals, lane, tuple);
    ir_end(b, NO_VALUES);
}

/* Folds the upper half of the totals onto the lower until one is left. */
static Values combine_totals(const Fold *f, Values totals, Value *count)
{
    Builder *b = f->b;
    Value *goes_on = is_above(b, count, 1);
    count = loop_carried(ir_begin_while(b, VALUES(goes_on, count)), 1);
    Value *half = ir_with(b, OP_USHR, count, 1);
    count = ir_sub(b, count, half);
    Value *lane = begin_lanes(b, half);
    Values left = get_tuple(f, totals, lane);
    Values right = get_tuple(f, totals, ir_add(b, count, lane));
    set_tuple(f, totals, lane, combine(f, left, right));
    ir_end(b, NO_VALUES);
    goes_on = is_above(b, count, 1);
    ir_end(b, VALUES(goes_on, count));
    return get_tuple(f, totals, ir_i32(b, 0));
}

/* For an operator that allows any order: each lane keeps a total. */
static Values interleave_piece(const Fold *f, Value *start[AXES], Value *length, int width)
{
    Builder *b = f->b;
    Values totals = tuple_array(f, SPACE_SHARED, width);
    Value *used = ir_with(b, OP_MIN, length, width), *first = start[0];
    add_stretch(f, totals, start, used, true);

    Value *rest = ir_sub(b, length, used);
    Value *steps = ir_with(b, OP_UDIV, rest, width);
    first = ir_with(b, OP_ADD, first, width);
    start[0] = scale_add(b, loop_index(ir_begin_for(b, steps, NO_VALUES)), width, first);
    add_stretch(f, totals, start, ir_i32(b, width), false);
    ir_end(b, NO_VALUES);
    start[0] = scale_add(b, steps, width, first);
    add_stretch(f, totals, start, ir_with(b, OP_UREM, rest, width), false);
    return combine_totals(f, totals, used);
}

/* Climbs two levels of the tree, from the first `count` nodes of a run at 4 * `from` to a quarter
 * as many at `to`. Every lane runs, as masks are slow, so both arrays need room for a whole run. */
static void climb_run(const Fold *f, Values lower, Value *from, Value *count, Values upper,
                      Value *to)
{
    Builder *b = f->b;
    Value *lane = begin_lanes(b, ir_i32(b, RUN / 4));
    Value *first = ir_with(b, OP_MUL, ir_add(b, from, lane), 4), *exists[4];
    Values nodes[4];
    for (int i = 0; i < 4; i++) {
        nodes[i] = get_tuple(f, lower, ir_with(b, OP_ADD, first, i));
        exists[i] = ir_lt(b, scale_add(b, lane, 4, ir_i32(b, i)), count);
    }
    set_tuple(f, upper, ir_add(b, to, lane), combine_tree(f, nodes, exists, 4));
    ir_end(b, NO_VALUES);
}

/* Builds the lowest four levels over `count` elements, the stretch numbered `step`. */
static void climb_stretch(const Fold *f, Value *const start[AXES], Value *step, Value *count,
                          Values nodes)
{
    Builder *b = f->b;
    Values leaves = tuple_array(f, SPACE_SHARED, RUN), fours = tuple_array(f, SPACE_SHARED, RUN);
    Value *zero = ir_i32(b, 0), *first = scale_add(b, step, TREE_STRETCH, start[0]);
    Value *run = loop_index(ir_begin_for(b, divide_up_by(b, count, RUN), NO_VALUES));
    Value *x = scale_add(b, run, RUN, first);
    Value *length = is_constant(count) ? ir_i32(b, RUN)
                                       : ir_with(b, OP_MIN, scale_add(b, run, -RUN, count), RUN);
    add_stretch(f, leaves, (Value *[]){x, start[1], start[2], start[3]}, length, true);
    climb_run(f, leaves, zero, length, fours, ir_with(b, OP_MUL, run, RUN / 4));
    ir_end(b, NO_VALUES);
    count = divide_up_by(b, count, 4);
    climb_run(f, fours, zero, count, nodes, ir_with(b, OP_MUL, step, RUN / 4));
}

/* The lowest levels are built as the elements arrive. Each later one follows the last in `nodes`.
 */
static Values build_piece_tree(const Fold *f, Value *const start[AXES], Value *length, int longest)
{
    Builder *b = f->b;
    Values nodes = tuple_array(f, SPACE_SHARED, longest / 8 + 2 * RUN);
    Value *steps = ir_with(b, OP_UDIV, length, TREE_STRETCH);
    Value *step = loop_index(ir_begin_for(b, steps, NO_VALUES));
    climb_stretch(f, start, step, ir_i32(b, TREE_STRETCH), nodes);
    ir_end(b, NO_VALUES);
    climb_stretch(f, start, steps, ir_with(b, OP_UREM, length, TREE_STRETCH), nodes);

    Value *count = divide_up_by(b, length, 16);
    Op *loop = ir_begin_while(b, VALUES(is_above(b, count, 1), count, ir_i32(b, 0)));
    count = loop_carried(loop, 1);
    Value *from = loop_carried(loop, 2), *fours = divide_up_by(b, count, 4);
    Value *next = ir_add(b, from, fours), *to = ir_with(b, OP_MUL, next, 4);
    Value *run = loop_index(ir_begin_for(b, divide_up_by(b, count, RUN), NO_VALUES));
    Value *done = ir_with(b, OP_MUL, run, RUN / 4), *rest = scale_add(b, run, -RUN, count);
    to = ir_add(b, to, done);
    climb_run(f, nodes, ir_add(b, from, done), rest, nodes, to);
    ir_end(b, NO_VALUES);
    Value *root = ir_end(b, VALUES(is_above(b, fours, 1), fours, next))[2];
    return get_tuple(f, nodes, ir_with(b, OP_MUL, root, 4));
}

static int lanes_for(const Fold *f)
{
    return batch_of(f->size, ROW_TOTALS_BYTES, 1, ROW_TOTALS_BYTES);
}

static Values reduce_piece(const Fold *f, Value *start[AXES], Value *length, int longest)
{
    return f->any_order ? interleave_piece(f, start, length, lanes_for(f))
                        : build_piece_tree(f, start, length, longest);
}

Values reduce_in_lanes(const Fold *f, Value *length, int longest)
{
    Value *zero = ir_i32(f->b, 0);
    return reduce_piece(f, (Value *[]){zero, zero, zero, zero}, length, longest);
}

Parts sweep_rows(const Reduction *r)
{
    const Fold *f = &r->fold;
    Builder *b = f->b;
    int piece_length = lanes_for(f) * STEPS;
    Value *pieces = divide_up_by(b, r->block[0], piece_length);
    Parts parts = new_row_parts(r, pieces);
    Value *part_count = product_of(b, parts.extents, AXES);
    Value *items = ir_mul(b, part_count, product_of(b, r->target, AXES));
    Value *item = begin_items(b, reduction_job(r, "rows", TARGET_CPU, parts), items);

    Value *target[AXES], *inner[AXES], *start[AXES];
    Value *part = locate_piece(r, item, pieces, target, inner);
    inner[0] = ir_with(b, OP_MUL, inner[0], piece_length);
    Value *length = ir_with(b, OP_MIN, ir_sub(b, r->block[0], inner[0]), piece_length);
    source_position(r, target, inner, 1, start);
    deliver_part(r, parts, target, part, reduce_piece(f, start, length, piece_length));
    end_items(b);
    return parts;
}

/* The array is a stack of rows of `width` subtrees, one row for each set bit of the step. */
Values build_column_trees(const Fold *f, Value *const start[AXES], Value *used, int width,
                          Value *height, int longest, int batch)
{
    Builder *b = f->b;
    Values stack = tuple_array(f, SPACE_SHARED, width * (log2_of(longest / batch) + 1));
    Value *steps = divide_up_by(b, height, batch);
    Value *step = loop_index(ir_begin_for(b, steps, NO_VALUES));
    Value *depth = ir_unary(b, OP_POPCOUNT, step), *top = ir_with(b, OP_MUL, depth, width);

    Value *lane = begin_lanes(b, used);
    Value *x = as_subscript(b, ir_add(b, start[0], lane), 1);
    Values *tuples = NEW_ARRAY(b->arena, Values, batch);
    Value **exists = new_values(b, batch).items;
    for (int i = 0; i < batch; i++) {
        Value *row = scale_add(b, step, batch, ir_i32(b, i));
        exists[i] = i ? ir_lt(b, row, height) : ir_bool(b, true);
        row = ir_min(b, row, ir_with(b, OP_SUB, height, 1));
        Value *y = as_subscript(b, ir_add(b, start[1], row), 1);
        tuples[i] = element_if(f, exists[i], (Value *[]){x, y, start[2], start[3]});
    }
    set_tuple(f, stack, ir_add(b, top, lane), combine_tree(f, tuples, exists, batch));
    ir_end(b, NO_VALUES);

    Value *merges = ir_sub(b, depth, subtrees_kept(b, next_term(b, step, steps)));
    Value *right = scale_add(b, loop_index(ir_begin_for(b, merges, NO_VALUES)), -width, top);
    right = ir_add(b, right, begin_lanes(b, used));
    Value *left = ir_with(b, OP_SUB, right, width);
    Values earlier = get_tuple(f, stack, left);
    set_tuple(f, stack, left, combine(f, earlier, get_tuple(f, stack, right)));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    return stack;
}

Parts sweep_columns(const Reduction *r, int batch)
{
    const Fold *f = &r->fold;
    Builder *b = f->b;
    int width = COLUMN_TOTALS_BYTES / f->size;
    Value *one = ir_i32(b, 1);
    Parts parts = new_parts(r, (Value *[]){one, divide_up_by(b, r->block[1], STEPS), one, one});
    Value *strips = divide_up_by(b, r->target[0], width);
    Value *extents[] = {strips, r->target[1], r->target[2], r->target[3], parts.count};
    Value *items = product_of(b, extents, AXES + 1);
    Value *item = begin_items(b, reduction_job(r, "columns", TARGET_CPU, parts), items);

    Value *target[AXES + 1], *start[AXES], *zero = ir_i32(b, 0);
    split_index(b, item, extents, AXES + 1, target);
    Value *part = target[AXES];
    target[0] = ir_with(b, OP_MUL, target[0], width);
    Value *used = ir_with(b, OP_MIN, ir_sub(b, r->target[0], target[0]), width);
    Value *skipped = ir_with(b, OP_MUL, part, STEPS);
    source_position(r, target, (Value *[]){zero, skipped, zero, zero}, 1, start);
    Value *height = ir_with(b, OP_MIN, ir_sub(b, r->block[1], skipped), STEPS);
    Values totals = build_column_trees(f, start, used, width, height, STEPS, batch);

    Value *lane = loop_index(ir_begin_for(b, used, NO_VALUES));
    target[0] = as_subscript(b, ir_add(b, target[0], lane), 1);
    deliver_part(r, parts, target, part, get_tuple(f, totals, lane));
    ir_end(b, NO_VALUES);
    end_items(b);
    return parts;
}
