/* What all passes of a reduction share, and the one that suits any shape. */
#include "ir/folds/reduction.h"

#include "ir/folds/tree.h"
#include "ir/gpu/tiling.h"

enum {
    LEAST_PART_BITS = 6,
    MOST_PART_BITS = 8,
    BULKY_PART_BITS = 4,  /* a thread keeps a tuple for each bit */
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
    Values filled = one_value(r->fold.b, parts.row);
    LIST_EACH (output, r->outputs)
        LIST_PUSH(r->fold.b->arena, filled, *output);
    return (Job){r->fold.name, suffix, targets, work, .filled = filled};
}

Parts new_parts(const Reduction *r, Value *const extents[AXES])
{
    Builder *b = r->fold.b;
    Value *count = product_of(b, extents, AXES);
    Value *all = ir_mul(b, count, product_of(b, r->target, AXES));
    Value *kept = ir_select(b, is_above(b, count, 1), all, ir_i64(b, 0));
    Value *length = checked_count(b, kept, r->fold.name, "partial results");
    Value *row = new_row(b, length, r->fold.size);
    return (Parts){row, ir_narrow(b, count), {extents[0], extents[1], extents[2], extents[3]}};
}

Parts new_row_parts(const Reduction *r, Value *pieces)
{
    return new_parts(r, (Value *[]){pieces, r->block[1], r->block[2], r->block[3]});
}

void source_position(const Reduction *r, Value *const target[AXES], Value *const inner[AXES],
                     int width, Value *position[AXES])
{
    Builder *b = r->fold.b;
    if (r->earlier) {
        Value *size = ir_narrow(b, product_of(b, r->block, AXES));
        Value *first = ir_mul(b, join_index(b, target, r->target, AXES), size);
        position[0] = as_subscript(b, ir_add(b, first, join_index(b, inner, r->block, AXES)), 1);
        position[1] = position[2] = position[3] = ir_i32(b, 0);
        return;
    }
    for (int axis = 0; axis < AXES; axis++) {
        Value *block = r->block[axis], *index = target[axis];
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

/* A part is a box whose sides are powers of two, cut off at the block's edges. A term's number is
 * its coordinates' bits side by side, so the tree of the numbers is that of each axis in turn. */
typedef struct {
    const Reduction *reduction;
    int last_axis;                       /* the blocks are known not to extend along later ones */
    Value *bits[AXES], *shift[AXES + 1]; /* of each coordinate in a number */
    Value *target[AXES], *corner[AXES], *sides[AXES];
} Walk;

static Value *coordinate_of(const Walk *walk, Value *number, int axis)
{
    Builder *b = walk->reduction->fold.b;
    if (axis > walk->last_axis)
        return ir_i32(b, 0);
    Value *rest = ir_binary(b, OP_USHR, number, walk->shift[axis]);
    return axis == walk->last_axis ? rest : low_bits(b, rest, walk->bits[axis]);
}

static Values take_batch(const Walk *walk, Value *first, int batch)
{
    const Fold *f = &walk->reduction->fold;
    Builder *b = f->b;
    Values *tuples = NEW_ARRAY(b->arena, Values, batch);
    Value **exists = new_values(b, batch).items;
    for (int i = 0; i < batch; i++) {
        Value *inner[AXES], *position[AXES];
        exists[i] = ir_bool(b, true);
        for (int axis = 0; axis < AXES; axis++) {
            Value *at = coordinate_of(walk, ir_with(b, OP_ADD, first, i), axis);
            if (i && !is_constant(at)) {
                exists[i] = ir_and(b, exists[i], ir_lt(b, at, walk->sides[axis]));
                at = ir_min(b, at, ir_with(b, OP_SUB, walk->sides[axis], 1));
            }
            inner[axis] = ir_add(b, walk->corner[axis], at);
        }
        source_position(walk->reduction, walk->target, inner, 1, position);
        tuples[i] = source_element(walk->reduction, exists[i], position);
    }
    return combine_tree(f, tuples, exists, batch);
}

/* The first number from `number` on that is within the part, or 0. */
static Value *skip_gaps(const Walk *walk, Value *number)
{
    Builder *b = walk->reduction->fold.b;
    for (int axis = 0;; axis++) {
        Value *at = coordinate_of(walk, number, axis);
        Value *is_within = is_constant(at) ? ir_bool(b, true) : ir_lt(b, at, walk->sides[axis]);
        if (axis == walk->last_axis)
            return ir_select(b, is_within, number, ir_i32(b, 0));
        Value *last = ir_or(b, number, low_bits(b, ir_i32(b, -1), walk->shift[axis + 1]));
        number = ir_select(b, is_within, number, ir_with(b, OP_ADD, last, 1));
    }
}

static Values walk_part(const Walk *walk, int most_bits, int batch)
{
    const Fold *f = &walk->reduction->fold;
    Builder *b = f->b;
    int batch_bits = log2_of(batch);
    Tree tree = new_tree(f, most_bits - batch_bits);
    Op *loop = ir_begin_while(b, VALUES(ir_bool(b, true), ir_i32(b, 0)));
    Value *step = ir_assume(b, loop_carried(loop, 1), 0, (1 << (most_bits - batch_bits)) - 1);
    Value *first = ir_with(b, OP_MUL, step, batch);
    Values tuple = take_batch(walk, first, batch);
    Value *next =
        ir_with(b, OP_USHR, skip_gaps(walk, ir_with(b, OP_ADD, first, batch)), batch_bits);
    add_to_tree(f, tree, step, next, tuple);
    ir_end(b, VALUES(is_above(b, next, 0), next));
    return tree_total(f, tree);
}

/* Shares `part_bits` among the axes, the fastest first, and counts the parts along each. */
static Walk plan_walk(const Reduction *r, Value *part_bits, Value *pieces[AXES])
{
    Builder *b = r->fold.b;
    Walk walk = {.reduction = r, .shift = {ir_i32(b, 0)}};
    for (int axis = 0; axis < AXES; axis++) {
        walk.bits[axis] = ir_i32(b, 0);
        pieces[axis] = r->block[axis];
        if (!is_integer_constant(r->block[axis], 1)) {
            Value *spare = ir_sub(b, part_bits, walk.shift[axis]);
            walk.bits[axis] = ir_min(b, ceil_log2(b, r->block[axis]), spare);
            Value *last = ir_with(b, OP_SUB, r->block[axis], 1);
            pieces[axis] = ir_with(b, OP_ADD, ir_binary(b, OP_USHR, last, walk.bits[axis]), 1);
            walk.last_axis = axis;
        }
        walk.shift[axis + 1] = ir_add(b, walk.shift[axis], walk.bits[axis]);
    }
    return walk;
}

Parts walk_blocks(const Reduction *r, const char *suffix, int targets, int batch)
{
    Builder *b = r->fold.b;
    /* On the CPU a line is short, or SIMD lanes would have taken it. */
    bool is_short =
        targets == TARGET_CPU && is_integer_constant(product_of(b, r->block + 1, AXES - 1), 1);
    int most_bits = !is_compact(&r->fold) ? BULKY_PART_BITS
                    : is_short            ? LEAST_PART_BITS
                                          : MOST_PART_BITS;
    Value *part_bits = ir_i32(b, most_bits);
    if (targets != TARGET_CPU && is_compact(&r->fold)) {
        Value *share = ir_binary(b, OP_SHR, source_size(r), ir_i32(b, GPU_THREAD_BITS));
        share = clamp_between(b, share, 1 << LEAST_PART_BITS, 1 << MOST_PART_BITS);
        part_bits = ceil_log2(b, ir_narrow(b, share));
    }
    Value *pieces[AXES], *piece[AXES], *digits[AXES + 1];
    Walk walk = plan_walk(r, part_bits, pieces);
    Parts parts = new_parts(r, pieces);
    Value *extents[] = {r->target[0], r->target[1], r->target[2], r->target[3], parts.count};
    Value *count = product_of(b, extents, AXES + 1);
    Value *item = begin_items(b, reduction_job(r, suffix, targets, parts), count);

    split_index(b, item, extents, AXES + 1, digits);
    split_index(b, digits[AXES], pieces, AXES, piece);
    for (int axis = 0; axis < AXES; axis++) {
        walk.target[axis] = digits[axis];
        walk.corner[axis] = ir_binary(b, OP_SHL, piece[axis], walk.bits[axis]);
        Value *rest = ir_sub(b, r->block[axis], walk.corner[axis]);
        walk.sides[axis] = ir_min(b, rest, power_of_two(b, walk.bits[axis]));
    }
    deliver_part(r, parts, walk.target, digits[AXES], walk_part(&walk, most_bits, batch));
    end_items(b);
    return parts;
}
