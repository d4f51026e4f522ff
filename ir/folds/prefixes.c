/* The pyramid of tile totals. In a live one, every 32 bits of an entry share an indivisible 64-bit
 * word with a flag that says they have arrived, so no fence is needed. */
#include "ir/folds/prefixes.h"

enum { FLAGGED_WORD = 8 };

static int entry_size(const Fold *f, bool is_live)
{
    return is_live ? 2 * f->size : f->size;
}

Pyramid new_pyramid(const Fold *f, Value *rows, Value *tiles, bool is_live)
{
    Builder *b = f->b;
    Value *all = ir_mul(b, rows, ir_with(b, OP_MUL, ir_extend(b, tiles), 2));
    Value *length = checked_count(b, all, f->name, "partial results");
    Value *entries = new_row(b, length, entry_size(f, is_live));
    Value *levels = divide_up_by(b, ceil_log2(b, ir_with(b, OP_ADD, tiles, 1)), WARP_BITS);
    return (Pyramid){f, entries, rows, tiles, levels, is_live};
}

/* Each level takes half of the room that the ones below have left. */
static Value *entry_index(const Pyramid *p, Value *row, Value *level, Value *index)
{
    Builder *b = p->fold->b;
    Value *room = ir_with(b, OP_MUL, p->tiles, 2);
    Value *start = ir_sub(b, room, ir_binary(b, OP_USHR, room, level));
    start = ir_add(b, start, ir_mul(b, row, room));
    return as_subscript(b, ir_add(b, start, index), 1);
}

/* The number of the entry above `tile` on `level`. */
static Value *ancestor(Builder *b, Value *tile, Value *level)
{
    Value *shift = ir_with(b, OP_MIN, ir_with(b, OP_MUL, level, WARP_BITS), 31);
    return ir_binary(b, OP_USHR, tile, shift);
}

static Value *digit_of(Builder *b, Value *number)
{
    return ir_with(b, OP_AND, number, WARP_SIZE - 1);
}

static Place word_place(const Pyramid *p, Value *index, int scalar, int half)
{
    const Fold *f = p->fold;
    int offset = 2 * f->offsets[scalar] + half * FLAGGED_WORD;
    Place place = row_place(p->entries, index, entry_size(f, true), MEMORY_I64, offset);
    place.access.is_volatile = true;
    return place;
}

static void publish(const Pyramid *p, Value *index, Values tuple)
{
    const Fold *f = p->fold;
    Builder *b = f->b;
    for (int i = 0; i < f->count; i++) {
        bool is_wide = type_size(f->types[i]) == 8;
        Value *bits = tuple.items[i];
        if (is_float(bits->type))
            bits = ir_convert(b, OP_BITCAST, is_wide ? IR_I64 : IR_I32, bits);
        for (int half = 0; half <= is_wide; half++) {
            Value *piece = is_wide
                               ? ir_narrow(b, ir_binary(b, OP_USHR, bits, ir_i32(b, half ? 32 : 0)))
                               : bits;
            Value *word = ir_with(b, OP_OR, ir_convert(b, OP_UEXTEND, IR_I64, piece), 1LL << 32);
            ir_store(b, word_place(p, index, i, half), word);
        }
    }
}

/* Clears `has_arrived` unless the scalar has. */
static Value *poll_scalar(const Pyramid *p, Value *index, int scalar, Value **has_arrived)
{
    Builder *b = p->fold->b;
    IrType type = p->fold->types[scalar];
    Value *bits = NULL;
    for (int half = 0; half < type_size(type) / 4; half++) {
        Value *word = ir_read(b, word_place(p, index, scalar, half));
        Value *flag = ir_narrow(b, ir_binary(b, OP_USHR, word, ir_i32(b, 32)));
        *has_arrived = ir_and(b, *has_arrived, ir_with(b, OP_NE, flag, 0));
        if (half) {
            Value *low = ir_convert(b, OP_UEXTEND, IR_I64, bits);
            bits = ir_or(b, low, ir_binary(b, OP_SHL, word, ir_i32(b, 32)));
        } else {
            bits = ir_narrow(b, word);
        }
    }
    return is_float(type) ? ir_convert(b, OP_BITCAST, type, bits) : bits;
}

static Values await_entry(const Pyramid *p, Value *index)
{
    const Fold *f = p->fold;
    Builder *b = f->b;
    Total entry = new_total(f);
    ir_begin_while(b, VALUES(ir_bool(b, true)));
    Value *has_arrived = ir_bool(b, true);
    Values tuple = new_values(b, f->count);
    for (int i = 0; i < f->count; i++)
        tuple.items[i] = poll_scalar(p, index, i, &has_arrived);
    set_total(f, entry, tuple);
    Value *is_missing = ir_not(b, has_arrived);
    ir_end(b, VALUES(is_missing));
    return total_value(f, entry);
}

void record_total(const Pyramid *p, Value *row, Value *tile, Values total)
{
    store_tuple(p->fold, p->entries, entry_index(p, row, ir_i32(p->fold->b, 0), tile), total);
}

/* The tree of 2^bits entries from `first`. */
static Values combine_entries(const Pyramid *p, Value *first, Value *bits)
{
    const Fold *f = p->fold;
    Builder *b = f->b;
    Tree tree = new_tree(f, WARP_BITS);
    Value *count = power_of_two(b, bits), *turn = loop_index(ir_begin_for(b, count, NO_VALUES));
    Values entry = load_tuple(f, p->entries, as_subscript(b, ir_add(b, first, turn), 1));
    add_to_tree(f, tree, turn, next_term(b, turn, count), entry);
    ir_end(b, NO_VALUES);
    return tree_total(f, tree);
}

void complete_pyramid(const Pyramid *p, int targets)
{
    const Fold *f = p->fold;
    Builder *b = f->b;
    Value *upper_levels = ir_with(b, OP_MAX, ir_with(b, OP_SUB, p->levels, 1), 0);
    Value *below = loop_index(ir_begin_for(b, upper_levels, NO_VALUES));
    Value *level = ir_with(b, OP_ADD, below, 1);
    Value *extents[] = {ancestor(b, p->tiles, level), NULL}, *at[2];
    extents[1] = ir_narrow(b, p->rows);
    Value *count = product_of(b, extents, 2);
    Job job = {f->name, "levels", targets, .work = ir_with(b, OP_MUL, count, WARP_SIZE)};
    split_index(b, ir_narrow(b, begin_items(b, job, count)), extents, 2, at);
    Value *first = entry_index(p, at[1], below, ir_with(b, OP_MUL, at[0], WARP_SIZE));
    Values total = combine_entries(p, first, ir_i32(b, WARP_BITS));
    store_tuple(f, p->entries, entry_index(p, at[1], level, at[0]), total);
    end_items(b);
    ir_end(b, NO_VALUES);
}

/* Opens a loop over the set bits of `tile`, from the top. Gives the bit's place, and the tile with
 * that bit and the lower ones cleared. */
static Value *begin_bits(Builder *b, Value *tile, Value **start)
{
    Op *loop = ir_begin_for(b, ir_unary(b, OP_POPCOUNT, tile), VALUES(tile));
    loop->as.unroll = 1; /* a tile's terms fill the registers */
    Value *rest = loop_carried(loop, 0);
    *start = ir_binary(b, OP_XOR, tile, rest);
    return ir_assume(b, ir_sub(b, ir_i32(b, 31), ir_unary(b, OP_CLZ, rest)), 0, 30);
}

/* Ends it, adding that bit's subtree to `prefix`. */
static Values end_bits(const Fold *f, Total prefix, Value *bit, Values subtree)
{
    Builder *b = f->b;
    const Op *loop = b->region->owner;
    add_to_total(f, prefix, ir_with(b, OP_EQ, loop_index(loop), 0), ir_bool(b, true), subtree);
    ir_end(b, VALUES(low_bits(b, loop_carried(loop, 0), bit)));
    return total_value(f, prefix);
}

Values prefix_of_tile(const Pyramid *p, Value *row, Value *tile)
{
    Builder *b = p->fold->b;
    Total prefix = new_total(p->fold);
    Value *start, *bit = begin_bits(b, tile, &start);
    Value *level = ir_with(b, OP_UDIV, bit, WARP_BITS);
    Value *first = entry_index(p, row, level, ancestor(b, start, level));
    Values subtree = combine_entries(p, first, ir_with(b, OP_UREM, bit, WARP_BITS));
    return end_bits(p->fold, prefix, bit, subtree);
}

/* The last tile under an entry publishes it. Level 1 has been seen to already, as every tile needs
 * it promptly; the higher ones can wait until all of `subtrees` are there. */
static void publish_upper_levels(const Pyramid *p, Value *row, Value *tile, Values tile_total,
                                 Values subtrees)
{
    const Fold *f = p->fold;
    Builder *b = f->b;
    Value *ones = ir_and(b, tile, ir_not(b, ir_with(b, OP_ADD, tile, 1)));
    Value *closed = ir_with(b, OP_UDIV, ir_unary(b, OP_POPCOUNT, ones), WARP_BITS);
    Total total = new_total(f);
    set_total(f, total, tile_total);
    Value *below = loop_index(ir_begin_for(b, closed, NO_VALUES));
    Value *bit = loop_index(ir_begin_for(b, ir_i32(b, WARP_BITS), NO_VALUES));
    Values before = get_tuple(f, subtrees, scale_add(b, below, WARP_BITS, bit));
    set_total(f, total, combine(f, before, total_value(f, total)));
    ir_end(b, NO_VALUES);
    Value *level = ir_with(b, OP_ADD, below, 1);
    ir_begin_if(b, is_above(b, level, 1));
    Value *index = entry_index(p, row, level, ancestor(b, tile, level));
    publish(p, index, total_value(f, total));
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

/* Each warp takes a level, and leaves in `subtrees` those of the five bits of the tile's digit.
 * Gives the tree of the level's entries, with `total` for those that do not come before the tile.
 */
static Values climb_level(const Pyramid *p, Group group, Value *row, Value *tile, Values total,
                          Values subtrees)
{
    const Fold *f = p->fold;
    Builder *b = f->b;
    Value *above = ancestor(b, tile, group.warp);
    Value *digit = digit_of(b, above);
    ir_begin_if(b, ir_lt(b, group.lane, digit));
    Value *sibling = ir_add(b, ir_sub(b, above, digit), group.lane);
    Value *index = entry_index(p, row, group.warp, sibling);
    ir_next_region(b, p->is_live ? await_entry(p, index) : load_tuple(f, p->entries, index));
    Values entry = results_of(f, ir_end(b, total)), siblings[WARP_BITS];
    Values tree = climb_lanes(f, entry, group.lane, ir_i32(b, WARP_BITS), siblings);
    ir_begin_if(b, ir_eq(b, group.lane, digit));
    for (int bit = 0; bit < WARP_BITS; bit++)
        set_tuple(f, subtrees, scale_add(b, group.warp, WARP_BITS, ir_i32(b, bit)), siblings[bit]);
    ir_end(b, NO_VALUES);
    return tree;
}

Values look_back(const Pyramid *p, Group group, Value *row, Value *tile, Values total)
{
    const Fold *f = p->fold;
    Builder *b = f->b;
    Values subtrees = tuple_array(f, SPACE_SHARED, GROUP_WARPS * WARP_BITS);
    Value *leads = ir_with(b, OP_EQ, group.thread, 0);
    if (p->is_live) {
        ir_begin_if(b, leads);
        publish(p, entry_index(p, row, ir_i32(b, 0), tile), total);
        ir_end(b, NO_VALUES);
    }
    Values tree = climb_level(p, group, row, tile, total, subtrees);
    Value *closes = ir_and(b, leads, ir_with(b, OP_EQ, digit_of(b, tile), WARP_SIZE - 1));
    if (p->is_live) {
        ir_begin_if(b, closes);
        publish(p, entry_index(p, row, ir_i32(b, 1), ancestor(b, tile, ir_i32(b, 1))), tree);
        ir_end(b, NO_VALUES);
    }
    group_barrier(b);
    if (p->is_live) {
        ir_begin_if(b, closes);
        publish_upper_levels(p, row, tile, total, subtrees);
        ir_end(b, NO_VALUES);
    }
    Total prefix = new_total(f);
    Value *start, *bit = begin_bits(b, tile, &start);
    return end_bits(f, prefix, bit, get_tuple(f, subtrees, bit));
}

void scan_lanes(const Fold *f, Values *tuples, int count, Value *lane, Value *bits)
{
    Builder *b = f->b;
    Values all = new_values(b, count * f->count);
    for (int i = 0; i < all.count; i++)
        all.items[i] = tuples[i / f->count].items[i % f->count];
    Value *rank = low_bits(b, lane, bits);
    Op *loop = ir_begin_for(b, bits, all);
    Value *gap = power_of_two(b, loop_index(loop));
    Value *has_left = ir_le(b, gap, rank);
    Value *left_lane = ir_with(b, OP_AND, ir_sub(b, lane, gap), WARP_SIZE - 1);
    for (int i = 0; i < all.count; i++)
        all.items[i] = loop_carried(loop, i);
    Values left = shuffle_all(b, all, left_lane);
    for (int start = 0; start < all.count; start += f->count) {
        Values mine = results_of(f, all.items + start);
        Values sum = prepend_if(f, has_left, results_of(f, left.items + start), mine);
        for (int i = 0; i < f->count; i++)
            mine.items[i] = sum.items[i];
    }
    Value **results = ir_end(b, all);
    for (int i = 0; i < count; i++, results += f->count)
        tuples[i] = results_of(f, results);
}

Values scan_warps(const Fold *f, Group group, Values warp_total, Values *total)
{
    Builder *b = f->b;
    Values shared = tuple_array(f, SPACE_SHARED, GROUP_WARPS);
    ir_begin_if(b, ir_with(b, OP_EQ, group.lane, WARP_SIZE - 1));
    set_tuple(f, shared, group.warp, warp_total);
    ir_end(b, NO_VALUES);
    group_barrier(b);
    Values before = zero_tuple(f);
    *total = get_tuple(f, shared, ir_i32(b, 0));
    for (int warp = 1; warp < GROUP_WARPS; warp++) {
        before = select_tuple(f, ir_with(b, OP_EQ, group.warp, warp), *total, before);
        *total = combine(f, *total, get_tuple(f, shared, ir_i32(b, warp)));
    }
    return before;
}
