/* What all passes of a reduction share, and the one that suits any shape. No chain of
 * combinations is longer than about a hundred, so rounding errors grow as in a tree. */
#include "ir/folds/reduction.h"

enum {
    LOOP_BATCH = 64,
    CPU_PART = LOOP_BATCH * 64,
    SHORTEST_GPU_PART = 64,
    LONGEST_GPU_PART = 256,
    GPU_THREAD_BITS = 18, /* about as many threads fill a GPU */
};

Value *source_size(const Reduction *r)
{
    Builder *b = r->fold.b;
    Value *block = product_of(b, r->block, AXES);
    return ir_mul(b, block, product_of(b, r->target, AXES));
}

Job reduction_job(const Reduction *r, const char *suffix, int targets, Parts parts)
{
    Value *work = fold_work(&r->fold, source_size(r));
    return (Job){r->fold.name, suffix, targets, work, one_value(r->fold.b, parts.row), 0};
}

Parts new_parts(const Reduction *r, Value *count)
{
    Builder *b = r->fold.b;
    Value *all = ir_mul(b, count, product_of(b, r->target, AXES));
    Value *kept = ir_select(b, is_above(b, count, 1), all, ir_i64(b, 0));
    Value *length = checked_count(b, kept, r->fold.name, "partial results");
    Value *row = new_row(b, length, r->fold.size);
    return (Parts){row, ir_narrow(b, count)};
}

void source_position(const Reduction *r, Value *const target[AXES], Value *const inner[AXES],
                     int width, Value *position[AXES])
{
    Builder *b = r->fold.b;
    for (int axis = 0; axis < AXES; axis++) {
        Value *block = r->block[axis], *index = target[axis];
        if (r->earlier)
            index = axis ? ir_i32(b, 0) : join_index(b, target, r->target, AXES);
        if (axis == 0)
            block = ir_with(b, OP_DIV, block, width);
        position[axis] = as_subscript(b, ir_add(b, ir_mul(b, index, block), inner[axis]), 1);
    }
}

Values source_element(const Reduction *r, Value *exists, Value *const position[AXES])
{
    if (r->earlier)
        return load_tuple(&r->fold, r->earlier, position[0]);
    return element_if(&r->fold, exists, position);
}

void deliver_part(const Reduction *r, Parts parts, Value *const target[AXES], Value *part,
                  Values tuple)
{
    Builder *b = r->fold.b;
    ir_begin_if(b, ir_with(b, OP_EQ, parts.count, 1));
    fold_finish(&r->fold, target, tuple);
    ir_next_region(b, NO_VALUES);
    Value *first = ir_mul(b, join_index(b, target, r->target, AXES), parts.count);
    store_tuple(&r->fold, parts.row, as_subscript(b, ir_add(b, first, part), 1), tuple);
    ir_end(b, NO_VALUES);
}

Value *locate_piece(const Reduction *r, Value *index, Value *pieces, Value *target[AXES],
                    Value *inner[AXES])
{
    Value *extents[2 * AXES], *digits[2 * AXES];
    for (int axis = 0; axis < AXES; axis++) {
        extents[axis] = axis ? r->block[axis] : pieces;
        extents[AXES + axis] = r->target[axis];
    }
    split_index(r->fold.b, ir_narrow(r->fold.b, index), extents, 2 * AXES, digits);
    for (int axis = 0; axis < AXES; axis++) {
        inner[axis] = digits[axis];
        target[axis] = digits[AXES + axis];
    }
    return join_index(r->fold.b, inner, extents, AXES);
}

typedef struct {
    const Reduction *reduction;
    Value *target[AXES];
    Cursor cursor; /* within the block */
} Walk;

static Values take_element(const Walk *walk, Value *exists, Value *has_next)
{
    Value *inner[AXES], *position[AXES];
    read_cursor(walk->reduction->fold.b, &walk->cursor, has_next, inner);
    source_position(walk->reduction, walk->target, inner, 1, position);
    return source_element(walk->reduction, exists, position);
}

static Values take_unrolled(const Walk *walk, Value *left, int batch)
{
    const Fold *f = &walk->reduction->fold;
    Values *tuples = NEW_ARRAY(f->b->arena, Values, batch);
    Value **exists = new_values(f->b, batch + 1).items;
    exists[0] = ir_bool(f->b, true);
    for (int i = 0; i < batch; i++) {
        exists[i + 1] = is_above(f->b, left, i + 1);
        tuples[i] = take_element(walk, exists[i], exists[i + 1]);
    }
    return combine_tree(f, tuples, exists, batch);
}

static Values take_in_loop(const Walk *walk, Value *left)
{
    const Fold *f = &walk->reduction->fold;
    Builder *b = f->b;
    Value *yes = ir_bool(b, true);
    Total total = new_total(f);
    Op *loop = ir_begin_for(b, ir_with(b, OP_MIN, left, LOOP_BATCH), NO_VALUES);
    Values tuple = take_element(walk, yes, yes);
    add_to_total(f, total, ir_with(b, OP_EQ, loop_index(loop), 0), yes, tuple);
    ir_end(b, NO_VALUES);
    return total_value(f, total);
}

static Values walk_part(Walk *walk, Value *first, Value *length, int batch)
{
    const Fold *f = &walk->reduction->fold;
    Builder *b = f->b;
    walk->cursor = new_cursor(b, first, walk->reduction->block);
    int stride = batch ? batch : LOOP_BATCH;
    Total total = new_total(f);
    Value *step = loop_index(ir_begin_for(b, divide_up_by(b, length, stride), NO_VALUES));
    Value *left = scale_add(b, step, -stride, length);
    Values tuple = batch ? take_unrolled(walk, left, batch) : take_in_loop(walk, left);
    add_to_total(f, total, ir_with(b, OP_EQ, step, 0), ir_bool(b, true), tuple);
    ir_end(b, NO_VALUES);
    return total_value(f, total);
}

Parts walk_blocks(const Reduction *r, const char *suffix, int targets, int batch)
{
    Builder *b = r->fold.b;
    Value *block_size = product_of(b, r->block, AXES);
    Value *part_size = ir_i64(b, CPU_PART);
    if (targets != TARGET_CPU) {
        Value *share = ir_binary(b, OP_SHR, source_size(r), ir_i32(b, GPU_THREAD_BITS));
        part_size = clamp_between(b, share, SHORTEST_GPU_PART, LONGEST_GPU_PART);
    }
    Parts parts = new_parts(r, ir_divide_up(b, block_size, part_size));
    Value *extents[] = {r->target[0], r->target[1], r->target[2], r->target[3], parts.count};
    Value *count = product_of(b, extents, AXES + 1);
    Value *item = begin_items(b, reduction_job(r, suffix, targets, parts), count);

    Value *digits[AXES + 1];
    split_index(b, item, extents, AXES + 1, digits);
    Walk walk = {.reduction = r, .target = {digits[0], digits[1], digits[2], digits[3]}};
    Value *first = ir_mul(b, ir_extend(b, digits[AXES]), part_size);
    Value *length = ir_narrow(b, ir_min(b, part_size, ir_sub(b, block_size, first)));
    Values tuple = walk_part(&walk, first, as_subscript(b, length, 1), batch);
    deliver_part(r, parts, walk.target, digits[AXES], tuple);
    end_items(b);
    return parts;
}
