/* Partial results are kept like the digits of a binary counter: level L holds the tree of 2^L turns
 * while bit L of the number of turns so far is set. The lowest levels are variables, which vanish
 * when a block of turns is unrolled. The others are a stack, touched once for each block. */
#include "ir/transform/trees.h"
#include "ir/rewrite.h"

enum { BLOCK_LEVELS = 3, BLOCK = 1 << BLOCK_LEVELS };

/* A partial result is the scalars of each of the loop's COMBINEs in turn. */
typedef struct {
    Rewriter *r;
    const Op *loop;
    Values carried; /* a variable for each of the loop's values, though a tree's stays empty */
    Values empty, terms;
    Values levels[BLOCK_LEVELS + 1], stack; /* arrays; the last level takes a whole block */
} Tree;

bool has_tree(const Op *loop)
{
    if (loop->code == OP_FOR)
        REGION_EACH (op, loop->regions[0])
            if (op->code == OP_COMBINE)
                return true;
    return false;
}

static void append(Builder *b, Values *list, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        LIST_PUSH(b->arena, *list, values[i]);
}

Value **ir_begin_combine(Builder *b, Values carried, Values terms)
{
    Values operands = {0};
    append(b, &operands, carried.items, carried.count);
    append(b, &operands, terms.items, terms.count);
    ir_begin(b, OP_COMBINE, operands, NULL);
    LIST_EACH (operand, operands)
        ir_add_argument(b, (*operand)->type, 0);
    return b->region->arguments.items;
}

static Values combine(const Tree *tree, Values left, Values right)
{
    Builder *b = tree->r->b;
    Values result = {0};
    REGION_EACH (op, tree->loop->regions[0]) {
        if (op->code != OP_COMBINE)
            continue;
        Values arguments = {0};
        append(b, &arguments, left.items + result.count, op->result_count);
        append(b, &arguments, right.items + result.count, op->result_count);
        Values yields = inline_region(tree->r, op->regions[0], arguments.items);
        append(b, &result, yields.items, yields.count);
    }
    return result;
}

/* Arrays for `count` partial results. */
static Values new_partials(const Tree *tree, int count)
{
    Builder *b = tree->r->b;
    Values arrays = {0};
    LIST_EACH (scalar, tree->empty) {
        Array array = {.type = (*scalar)->type, .count = count, .is_zeroed = count == 1};
        LIST_PUSH(b->arena, arrays, ir_name(ir_array(b, array), "partial"));
    }
    return arrays;
}

static Values get_all(Builder *b, Values arrays, Value *index)
{
    Values values = {0};
    LIST_EACH (array, arrays)
        LIST_PUSH(b->arena, values, ir_get(b, *array, index));
    return values;
}

static void set_all(Builder *b, Values arrays, Value *index, Values values)
{
    for (int i = 0; i < arrays.count; i++)
        ir_set(b, arrays.items[i], index, values.items[i]);
}

static Value *has_bit(Builder *b, Value *number, Value *bit)
{
    return ir_with(b, OP_NE, ir_with(b, OP_AND, ir_binary(b, OP_USHR, number, bit), 1), 0);
}

static Value *bit_length(Builder *b, Value *number)
{
    return ir_sub(b, ir_i32(b, 32), ir_unary(b, OP_CLZ, number));
}

/* Adds the tree of 2^level turns that ends with turn `index` of its block. */
static void carry(const Tree *tree, Value *index, int level, Values partial)
{
    Builder *b = tree->r->b;
    Value *zero = ir_i32(b, 0);
    if (level == BLOCK_LEVELS) {
        set_all(b, tree->levels[level], zero, partial);
        return;
    }
    ir_begin_if(b, has_bit(b, index, ir_i32(b, level)));
    carry(tree, index, level + 1, combine(tree, get_all(b, tree->levels[level], zero), partial));
    ir_next_region(b, NO_VALUES);
    set_all(b, tree->levels[level], zero, partial);
    ir_end(b, NO_VALUES);
}

/* Runs `count` turns from number `first`, a multiple of BLOCK, into the lowest levels. */
static void run_block(Tree *tree, Value *first, Value *count)
{
    Rewriter *r = tree->r;
    Builder *b = r->b;
    const Region *body = tree->loop->regions[0];
    Value *zero = ir_i32(b, 0);
    for (int level = 0; level < BLOCK_LEVELS; level++)
        tree->levels[level] = new_partials(tree, 1);
    Value *index = loop_index(ir_begin_for(b, count, NO_VALUES)), *turn = ir_add(b, first, index);
    Facts range = loop_index(tree->loop)->facts;
    replace(r, loop_index(tree->loop), ir_assume(b, turn, range.low, range.high));
    replace_all(r, body->arguments.items + 1, get_all(b, tree->carried, zero).items,
                tree->carried.count);
    tree->terms = NO_VALUES;
    set_all(b, tree->carried, zero, inline_region(r, body, NULL));
    b->location = tree->loop->location;
    carry(tree, index, 0, tree->terms);
    ir_end(b, NO_VALUES);
}

/* Puts element `index` of `arrays` on the left of the partial result in the variables `total`. */
static void prepend(const Tree *tree, Values arrays, Value *index, Values total)
{
    Builder *b = tree->r->b;
    Value *zero = ir_i32(b, 0);
    Values left = get_all(b, arrays, index);
    set_all(b, total, zero, combine(tree, left, get_all(b, total, zero)));
}

static void run_whole_blocks(Tree *tree, Value *blocks)
{
    Builder *b = tree->r->b;
    Values total = tree->levels[BLOCK_LEVELS];
    Value *block = loop_index(ir_begin_for(b, blocks, NO_VALUES));
    run_block(tree, ir_with(b, OP_MUL, block, BLOCK), ir_i32(b, BLOCK));
    Value *changed_bits = ir_binary(b, OP_XOR, block, ir_with(b, OP_ADD, block, 1));
    Value *carries = ir_with(b, OP_SUB, bit_length(b, changed_bits), 1);
    prepend(tree, tree->stack, loop_index(ir_begin_for(b, carries, NO_VALUES)), total);
    ir_end(b, NO_VALUES);
    set_all(b, tree->stack, carries, get_all(b, total, ir_i32(b, 0)));
    ir_end(b, NO_VALUES);
}

static Values run_tree(Tree *tree, Value *count)
{
    Builder *b = tree->r->b;
    Value *zero = ir_i32(b, 0), *blocks = ir_with(b, OP_USHR, count, BLOCK_LEVELS);
    Value *rest = ir_with(b, OP_AND, count, BLOCK - 1);
    int height = 0;
    while (height < 32 - BLOCK_LEVELS && blocks->facts.high >> height)
        height++;
    Values total = tree->levels[BLOCK_LEVELS] = new_partials(tree, 1);
    if (height) {
        tree->stack = new_partials(tree, height);
        run_whole_blocks(tree, blocks);
    }
    bool has_rest = !is_integer_constant(rest, 0);
    if (has_rest)
        run_block(tree, ir_sub(b, count, rest), rest);
    set_all(b, total, zero, tree->empty);
    for (int level = 0; level < BLOCK_LEVELS && has_rest; level++) {
        ir_begin_if(b, has_bit(b, count, ir_i32(b, level)));
        prepend(tree, tree->levels[level], zero, total);
        ir_end(b, NO_VALUES);
    }
    if (height) {
        Value *level = loop_index(ir_begin_for(b, bit_length(b, blocks), NO_VALUES));
        ir_begin_if(b, has_bit(b, blocks, level));
        prepend(tree, tree->stack, level, total);
        ir_end(b, NO_VALUES);
        ir_end(b, NO_VALUES);
    }
    return get_all(b, total, zero);
}

/* The context is the innermost Tree. */
static bool spell_out(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    Tree *outer = r->context;
    if (op->code == OP_COMBINE) {
        Values operands = rewritten_all(r, op->operands, op->operand_count);
        append(b, &outer->terms, operands.items + op->result_count, op->result_count);
        replace_all(r, op->results, operands.items, op->result_count);
        return true;
    }
    if (!has_tree(op))
        return false;
    Tree tree = {r, .loop = op};
    Values results = {0}, initial = rewritten_all(r, op->operands + 1, op->result_count);
    LIST_EACH (value, initial)
        LIST_PUSH(b->arena, tree.carried, ir_variable(b, *value));
    REGION_EACH (inner, op->regions[0]) {
        for (int i = 0; i < inner->result_count && inner->code == OP_COMBINE; i++) {
            int index = inner->operands[i]->index - 1;
            LIST_PUSH(b->arena, tree.empty, initial.items[index]);
            LIST_PUSH(b->arena, results, op->results[index]);
        }
    }
    r->context = &tree;
    Values total = run_tree(&tree, rewritten(r, op->operands[0]));
    r->context = outer;
    replace_all(r, op->results, get_all(b, tree.carried, ir_i32(b, 0)).items, op->result_count);
    replace_all(r, results.items, total.items, total.count);
    return true;
}

static bool is_combine(const Op *op)
{
    return op->code == OP_COMBINE;
}

bool spell_out_trees(Function *function)
{
    return rewrite_if_any(function, is_combine, spell_out, NULL);
}
