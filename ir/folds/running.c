#include "ir/folds/running.h"
#include "ir/gpu/tiling.h"

Prefix no_prefix(const Fold *f)
{
    return (Prefix){ir_bool(f->b, false), zero_tuple(f)};
}

Prefix extend_prefix(const Fold *f, Prefix prefix, Value *is_passed, Values subtree)
{
    Builder *b = f->b;
    Values alone = select_tuple(f, prefix.exists, prefix.tuple, subtree);
    Values tuple = combine_or(f, ir_and(b, prefix.exists, is_passed), prefix.tuple, subtree, alone);
    return (Prefix){ir_or(b, prefix.exists, is_passed), tuple};
}

static Value *has_bit(Builder *b, Value *number, int bit)
{
    return ir_with(b, OP_NE, ir_with(b, OP_AND, number, 1 << bit), 0);
}

Prefix prefix_in_tree(const Fold *f, Tree tree, Value *number, Prefix first)
{
    Builder *b = f->b;
    if (tree.waiting) {
        for (int level = tree.levels - 1; level >= 0; level--) {
            Value *is_passed = has_bit(b, number, level);
            first = extend_prefix(f, first, is_passed, total_value(f, tree.waiting[level]));
        }
        return first;
    }
    Total total = new_total(f);
    set_total(f, total, first.tuple);
    Value *depth = loop_index(ir_begin_for(b, ir_unary(b, OP_POPCOUNT, number), NO_VALUES));
    Value *is_empty = ir_not(b, first.exists);
    is_empty = ir_and(b, is_empty, ir_with(b, OP_EQ, depth, 0));
    add_to_total(f, total, is_empty, ir_bool(b, true), get_tuple(f, tree.stack, depth));
    ir_end(b, NO_VALUES);
    Value *exists = ir_or(b, first.exists, ir_with(b, OP_NE, number, 0));
    return (Prefix){exists, total_value(f, total)};
}

Prefix prefix_in_array(const Fold *f, Values terms, Value *start, Value *number, int bits,
                       Prefix first)
{
    Builder *b = f->b;
    Values *leaves = NEW_ARRAY(b->arena, Values, 1 << bits);
    for (int level = bits - 1; level >= 0; level--) {
        Value *from = ir_add(b, start, ir_with(b, OP_AND, number, -(2 << level)));
        Value *is_passed = has_bit(b, number, level);
        from = ir_select(b, is_passed, from, ir_i32(b, 0));
        for (int i = 0; i < 1 << level; i++)
            leaves[i] = get_tuple(f, terms, ir_with(b, OP_ADD, from, i));
        first = extend_prefix(f, first, is_passed, combine_tree(f, leaves, NULL, 1 << level));
    }
    return first;
}

Values scan_run(const Fold *f, Values *terms, Value *const *exists, int count, Prefix first)
{
    Builder *b = f->b;
    if (count == 1) {
        Values term = terms[0];
        Value *both = exists ? ir_and(b, first.exists, exists[0]) : first.exists;
        terms[0] = prepend_if(f, both, first.tuple, term);
        return term;
    }
    int half = count / 2;
    Value *has_right = exists ? exists[half] : ir_bool(b, true);
    Values left = scan_run(f, terms, exists, half, first);
    Values middle =
        half == 1 ? terms[0] : prepend_if(f, ir_and(b, first.exists, has_right), first.tuple, left);
    Values right = scan_run(f, terms + half, exists ? exists + half : NULL, half,
                            (Prefix){ir_bool(b, true), middle});
    return append_if(f, left, has_right, right);
}

Values climb_lanes(const Fold *f, Values term, Value *lane, Value *bits, Values siblings[WARP_BITS])
{
    Builder *b = f->b;
    for (int level = 0; level < WARP_BITS; level++) {
        Values other = siblings[level] = shuffle_all(b, term, ir_with(b, OP_XOR, lane, 1 << level));
        Value *is_upper = f->commutes ? ir_bool(b, false) : has_bit(b, lane, level);
        Values left = select_tuple(f, is_upper, other, term);
        Values right = select_tuple(f, is_upper, term, other);
        term = combine_or(f, is_above(b, bits, level), left, right, term);
    }
    return term;
}

static Values total_of_vector(const Fold *f, const LaneRun *run, int round)
{
    Values *terms = run->terms + (size_t)round * run->width;
    terms = arena_copy(f->b->arena, terms, sizeof *terms * (size_t)run->width);
    return combine_tree(f, terms, NULL, run->width);
}

Values total_of_lane_run(const Fold *f, const LaneRun *run)
{
    Values *totals = NEW_ARRAY(f->b->arena, Values, run->rounds);
    for (int round = 0; round < run->rounds; round++)
        totals[round] = total_of_vector(f, run, round);
    return combine_across_lanes(f, totals, run->rounds, run->lane, run->lane_bits, NULL);
}

static Values scan_rounds(const Fold *f, LaneRun *run, int round, int count, Prefix first)
{
    Builder *b = f->b;
    if (count > 1) {
        Values left = scan_rounds(f, run, round, count / 2, first);
        Prefix middle = extend_prefix(f, first, ir_bool(b, true), left);
        return combine(f, left, scan_rounds(f, run, round + count / 2, count / 2, middle));
    }
    Values siblings[WARP_BITS];
    Values total =
        climb_lanes(f, total_of_vector(f, run, round), run->lane, run->lane_bits, siblings);
    Value *rank = low_bits(b, run->lane, run->lane_bits);
    for (int level = WARP_BITS - 1; level >= 0; level--)
        first = extend_prefix(f, first, has_bit(b, rank, level), siblings[level]);
    scan_run(f, run->terms + (size_t)round * run->width, NULL, run->width, first);
    if (run->finish)
        run->finish(run->context, round, first);
    return total;
}

Values scan_lane_run(const Fold *f, LaneRun *run, Prefix first)
{
    return scan_rounds(f, run, 0, run->rounds, first);
}

typedef struct {
    const Fold *fold;
    Value *const *at;
} Row;

static Values take_element(void *context, Value *x, Value *exists)
{
    const Row *row = context;
    return element_if(row->fold, exists, (Value *[]){x, row->at[1], row->at[2], row->at[3]});
}

static void finish_element(void *context, Value *x, Values result)
{
    const Row *row = context;
    fold_finish(row->fold, (Value *[]){x, row->at[1], row->at[2], row->at[3]}, result);
}

Walker row_walker(const Fold *f, Value *const row[AXES], bool finishes, int batch)
{
    Row *context = arena_copy(f->b->arena, &(Row){f, row}, sizeof *context);
    return (Walker){take_element, finish_element, context, batch, finishes, NULL};
}

static Values walk_batch(const Fold *f, const Walker *walker, Value *x, Value *left, Prefix first)
{
    Builder *b = f->b;
    if (walker->scan_batch)
        return walker->scan_batch(walker->context, x, left, first);
    Values *terms = NEW_ARRAY(b->arena, Values, walker->batch);
    Value **exists = new_values(b, walker->batch).items, **at = new_values(b, walker->batch).items;
    for (int i = 0; i < walker->batch; i++) {
        exists[i] = i && left ? is_above(b, left, i) : ir_bool(b, true);
        at[i] = as_subscript(b, ir_select(b, exists[i], ir_with(b, OP_ADD, x, i), x), 1);
        terms[i] = walker->take(walker->context, at[i], exists[i]);
    }
    if (!walker->finishes)
        return combine_tree(f, terms, exists, walker->batch);
    Values total = scan_run(f, terms, exists, walker->batch, first);
    for (int i = 0; i < walker->batch; i++) {
        ir_begin_if(b, exists[i]);
        walker->give(walker->context, at[i], terms[i]);
        ir_end(b, NO_VALUES);
    }
    return total;
}

/* The step from `x`, of which `left` terms exist; there may be too few if `may_be_cut`. */
static Values walk_step(const Fold *f, const Walker *walker, Value *x, Value *left, bool may_be_cut,
                        Prefix prefix)
{
    if (!may_be_cut)
        return walk_batch(f, walker, x, NULL, prefix);
    ir_begin_if(f->b, ir_with(f->b, OP_LT, left, walker->batch));
    ir_next_region(f->b, walk_batch(f, walker, x, left, prefix));
    return results_of(f, ir_end(f->b, walk_batch(f, walker, x, NULL, prefix)));
}

Values scan_by_walking(const Fold *f, const Walker *walker, Value *start, Value *length, int bits,
                       Prefix first)
{
    Builder *b = f->b;
    /* Sums of integers need no tree, and no test for the first term. */
    bool needs_tree = !f->is_exact || !f->identity.count;
    Walker own = *walker;
    own.batch = needs_tree || own.scan_batch ? own.batch : 1;
    Tree tree = needs_tree ? new_tree(f, bits - log2_of(own.batch)) : (Tree){0};
    if (!needs_tree)
        first = (Prefix){ir_bool(b, true), select_tuple(f, first.exists, first.tuple, f->identity)};
    Value *steps = divide_up_by(b, length, own.batch);
    Op *loop = ir_begin_for(b, steps, needs_tree ? NO_VALUES : f->identity);
    loop->as.unroll = needs_tree;
    Value *step = loop_index(loop);
    Values sum = results_of(f, loop->regions[0]->arguments.items + 1);
    if (own.finishes)
        first = needs_tree ? prefix_in_tree(f, tree, step, first)
                           : extend_prefix(f, first, first.exists, sum);
    Value *x = scale_add(b, step, own.batch, start), *left = scale_add(b, step, -own.batch, length);
    Values total = walk_step(f, &own, x, left, length->facts.zero_bits < log2_of(own.batch), first);
    if (!needs_tree)
        return results_of(f, ir_end(b, combine(f, sum, total)));
    add_to_tree(f, tree, step, next_term(b, step, steps), total);
    ir_end(b, NO_VALUES);
    return tree_total(f, tree);
}
