/* Builds the pairwise tree within a thread and across lanes. An operator that is not cheap runs
 * exactly once for each node. */
#include "ir/folds/tree.h"

enum { MOST_REGISTER_LEVELS = 6, MOST_REGISTERS = 24 };

Tree new_tree(const Fold *f, int levels)
{
    Tree tree = {.levels = levels};
    if (!f->is_cheap || levels > MOST_REGISTER_LEVELS || levels * f->count > MOST_REGISTERS) {
        tree.stack = tuple_array(f, SPACE_PRIVATE, levels > 1 ? levels : 1);
        set_tuple(f, tree.stack, ir_i32(f->b, 0), zero_tuple(f));
        return tree;
    }
    tree.waiting = NEW_ARRAY(f->b->arena, Total, levels + 1);
    for (int level = 0; level <= levels; level++)
        tree.waiting[level] = new_total(f);
    return tree;
}

/* Takes every term to the root. A level keeps the last that came from the left, which is whole. */
static void add_in_registers(const Fold *f, Tree tree, Value *number, Values term)
{
    for (int level = 0; level < tree.levels; level++) {
        Value *is_right = is_above(f->b, ir_with(f->b, OP_AND, number, 1 << level), 0);
        Values left = total_value(f, tree.waiting[level]);
        set_total(f, tree.waiting[level], select_tuple(f, is_right, left, term));
        term = prepend_if(f, is_right, left, term);
    }
    set_total(f, tree.waiting[tree.levels], term);
}

void add_to_tree(const Fold *f, Tree tree, Value *number, Value *next, Values term)
{
    Builder *b = f->b;
    if (tree.waiting) {
        add_in_registers(f, tree, number, term);
        return;
    }
    Value *depth = ir_unary(b, OP_POPCOUNT, number);
    Value *kept = subtrees_kept(b, next);
    Value *top = ir_with(b, OP_SUB, depth, 1);
    Op *loop = ir_begin_for(b, ir_sub(b, depth, kept), term);
    Values left = get_tuple(f, tree.stack, ir_sub(b, top, loop_index(loop)));
    Values right = new_values(b, f->count);
    for (int i = 0; i < f->count; i++)
        right.items[i] = loop_carried(loop, i);
    set_tuple(f, tree.stack, kept, results_of(f, ir_end(b, combine(f, left, right))));
}

Values tree_total(const Fold *f, Tree tree)
{
    return tree.waiting ? total_value(f, tree.waiting[tree.levels])
                        : get_tuple(f, tree.stack, ir_i32(f->b, 0));
}

Value *next_term(Builder *b, Value *number, Value *count)
{
    Value *next = ir_with(b, OP_ADD, number, 1);
    return ir_select(b, ir_lt(b, next, count), next, ir_i32(b, 0));
}

Value *subtrees_kept(Builder *b, Value *next)
{
    return ir_unary(b, OP_POPCOUNT, ir_and(b, next, ir_with(b, OP_SUB, next, 1)));
}

/* The lane bit after `gap`, going round the team. It is 0 for a team of one. */
static Value *next_gap(Builder *b, Value *gap, Value *lanes)
{
    Value *doubled = ir_with(b, OP_MUL, gap, 2);
    return ir_select(b, ir_lt(b, doubled, lanes), doubled, ir_i32(b, 1));
}

/* Whether the term that lies `distance` after number `first` exists. */
static Value *is_live(Builder *b, Value *distance, Value *first, Value *live)
{
    return live ? ir_lt(b, distance, ir_sub(b, live, first)) : ir_bool(b, true);
}

/* At each level two lanes swap half of their subtrees and combine the half that they keep, so a
 * shuffle serves two nodes. That frees the lane bit between them to tell the halves apart. */
static Values exchange_subtrees(const Fold *f, Values *terms, int count, Value *lane, Value *bits,
                                Value *live)
{
    Builder *b = f->b;
    Value *lanes = power_of_two(b, bits), *gap = low_bits(b, ir_i32(b, 1), bits);
    Value *first = low_bits(b, lane, bits); /* the first term under terms[0] */
    for (int i = 0; i < count && f->identity.count; i++) {
        Value *exists = is_live(b, ir_with(b, OP_MUL, lanes, i), first, live);
        terms[i] = select_tuple(f, exists, terms[i], f->identity);
    }
    live = f->identity.count ? NULL : live;
    for (int span = 1; span < count; span *= 2) {
        int pairs = count / span / 2;
        Value *is_upper = ir_with(b, OP_NE, ir_and(b, lane, gap), 0);
        Value *apart = ir_with(b, OP_MUL, lanes, span), *moved = ir_with(b, OP_SUB, apart, span);
        first = ir_add(b, first, ir_select(b, is_upper, moved, ir_i32(b, 0)));
        Values sent = {0};
        for (int i = 0; i < 2 * pairs; i += 2) {
            Values given = select_tuple(f, is_upper, terms[i], terms[i + 1]);
            LIST_EACH (scalar, given)
                LIST_PUSH(b->arena, sent, *scalar);
        }
        Value **received = shuffle_all(b, sent, ir_binary(b, OP_XOR, lane, gap)).items;
        for (int i = 0; i < 2 * pairs; i += 2, received += f->count) {
            Value *both = is_live(b, scale_add(b, apart, i, ir_i32(b, span)), first, live);
            Values left = select_tuple(f, is_upper, results_of(f, received), terms[i]);
            Values right = select_tuple(f, is_upper, terms[i + 1], results_of(f, received));
            if (f->commutes && !live) {
                left = select_tuple(f, is_upper, terms[i + 1], terms[i]);
                right = results_of(f, received);
            }
            terms[i / 2] = append_if(f, left, both, right);
        }
        gap = next_gap(b, gap, lanes);
    }

    Total total = new_total(f);
    set_total(f, total, terms[0]);
    Op *loop = ir_begin_for(b, bits, VALUES(gap));
    gap = loop_carried(loop, 0);
    Value *span = ir_binary(b, OP_SHL, ir_i32(b, count), loop_index(loop));
    Values mine = total_value(f, total);
    Values theirs = shuffle_all(b, mine, ir_binary(b, OP_XOR, lane, gap));
    Value *both = is_live(b, span, first, live);
    if (!f->is_cheap) {
        Value *offset = ir_and(b, first, scale_add(b, span, 2, ir_i32(b, -1)));
        both = ir_and(b, both, ir_with(b, OP_EQ, offset, 0));
    }
    set_total(f, total, append_if(f, mine, both, theirs));
    ir_end(b, VALUES(next_gap(b, gap, lanes)));
    return total_value(f, total);
}

/* The branch also keeps NVIDIA's assembler from putting off loads until after the first shuffles.
 */
Values combine_across_lanes(const Fold *f, Values *terms, int count, Value *lane, Value *bits,
                            Value *live)
{
    Builder *b = f->b;
    if (is_constant(bits))
        return exchange_subtrees(f, terms, count, lane, bits, live);
    Value **exists = new_values(b, count).items;
    ir_begin_if(b, ir_with(b, OP_EQ, bits, 0));
    for (int i = 0; i < count; i++)
        exists[i] = is_live(b, ir_i32(b, i), ir_i32(b, 0), live);
    Values *own = arena_copy(b->arena, terms, sizeof *terms * (size_t)count);
    ir_next_region(b, combine_tree(f, own, exists, count));
    return results_of(f, ir_end(b, exchange_subtrees(f, terms, count, lane, bits, live)));
}
