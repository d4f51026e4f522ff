/* First passes for the CPU. Both keep a row of independent totals and add a stretch of the source
 * to it at each step, so the innermost loop is a plain map that SIMD units can run. */
#include "ir/cpu/cpu.h"
#include "ir/folds/element.h"
#include "ir/folds/reduction.h"

enum { STEPS = 128, ROW_TOTALS_BYTES = 256, COLUMN_TOTALS_BYTES = 8192 };

static Value *begin_lanes(Builder *b, Value *count)
{
    Op *loop = ir_begin_for(b, count, NO_VALUES);
    mark_independent(loop);
    return loop_index(loop);
}

/* Starts or extends the first `count` totals with the elements from `start` along x. */
static void add_stretch(const Reduction *r, Values totals, Value *const start[AXES], Value *count,
                        bool is_first)
{
    const Fold *f = &r->fold;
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

Parts interleave_rows(const Reduction *r)
{
    const Fold *f = &r->fold;
    Builder *b = f->b;
    int width = batch_of(f->size, ROW_TOTALS_BYTES, 1, ROW_TOTALS_BYTES);
    int piece_length = width * STEPS;
    Value *pieces = divide_up_by(b, r->block[0], piece_length);
    Value *rows = product_of(b, r->block + 1, AXES - 1);
    Value *part_count = ir_mul(b, rows, ir_extend(b, pieces));
    Parts parts = new_parts(r, part_count);
    Value *items = ir_mul(b, part_count, product_of(b, r->target, AXES));
    Value *item = begin_items(b, reduction_job(r, "rows", TARGET_CPU, parts), items);

    Value *target[AXES], *inner[AXES], *start[AXES];
    Value *part = locate_piece(r, item, pieces, target, inner);
    inner[0] = ir_with(b, OP_MUL, inner[0], piece_length);
    Value *length = ir_with(b, OP_MIN, ir_sub(b, r->block[0], inner[0]), piece_length);
    source_position(r, target, inner, 1, start);
    Values totals = tuple_array(f, SPACE_SHARED, width);
    Value *used = ir_with(b, OP_MIN, length, width), *first = start[0];
    add_stretch(r, totals, start, used, true);

    Value *rest = ir_sub(b, length, used);
    Value *steps = ir_with(b, OP_UDIV, rest, width);
    first = ir_with(b, OP_ADD, first, width);
    start[0] = scale_add(b, loop_index(ir_begin_for(b, steps, NO_VALUES)), width, first);
    add_stretch(r, totals, start, ir_i32(b, width), false);
    ir_end(b, NO_VALUES);
    start[0] = scale_add(b, steps, width, first);
    add_stretch(r, totals, start, ir_with(b, OP_UREM, rest, width), false);
    deliver_part(r, parts, target, part, combine_totals(f, totals, used));
    end_items(b);
    return parts;
}

Parts sweep_columns(const Reduction *r)
{
    const Fold *f = &r->fold;
    Builder *b = f->b;
    int width = COLUMN_TOTALS_BYTES / f->size;
    Parts parts = new_parts(r, ir_extend(b, divide_up_by(b, r->block[1], STEPS)));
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
    Values totals = tuple_array(f, SPACE_SHARED, width);
    add_stretch(r, totals, start, used, true);

    Value *height = ir_with(b, OP_MIN, ir_sub(b, r->block[1], skipped), STEPS);
    Value *second = ir_with(b, OP_ADD, start[1], 1);
    Op *loop = ir_begin_for(b, ir_with(b, OP_SUB, height, 1), NO_VALUES);
    start[1] = as_subscript(b, ir_add(b, second, loop_index(loop)), 1);
    add_stretch(r, totals, start, used, false);
    ir_end(b, NO_VALUES);

    Value *lane = loop_index(ir_begin_for(b, used, NO_VALUES));
    target[0] = as_subscript(b, ir_add(b, target[0], lane), 1);
    deliver_part(r, parts, target, part, get_tuple(f, totals, lane));
    ir_end(b, NO_VALUES);
    end_items(b);
    return parts;
}
