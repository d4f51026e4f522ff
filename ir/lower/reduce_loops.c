/* A `reduce for`, for one element. A turn runs with its accumulators empty, which for a sum is -0
 * and for a product 1, since those change no bit; other accumulators get a flag. What the turn
 * leaves in them goes to a COMBINE. */
#include "ir/lower/lowering.h"
#include "ir/transform/trees.h"

/* A partial result is the scalars of each accumulator, each followed by its flag if it has one. */
typedef struct Tree {
    struct Tree *outer;
    const Stmt *loop;
    Values empty;
    Value **flags; /* for each accumulator, a variable that says if this turn has a term, or NULL */
    Turns turns;
    const Expr *plain_update; /* the one that is being lowered as written */
} Tree;

static const Update *first_update(const Accumulator *accumulator)
{
    return &accumulator->updates.items[0];
}

/* The variable that says whether the place that `expr` updates has a term, or NULL. */
static Value *find_flag(const Tree *tree, const Expr *expr, const Update **found)
{
    for (; tree; tree = tree->outer)
        for (int i = 0; i < tree->loop->reduce->accumulators.count; i++)
            LIST_EACH (update, tree->loop->reduce->accumulators.items[i].updates)
                if (update->whole == expr) {
                    *found = update;
                    return tree->flags[i];
                }
    return NULL;
}

bool lower_flagged_update(Lowering *l, const Expr *expr)
{
    Builder *b = l->b;
    Tree *tree = l->frame->tree;
    const Update *update = NULL;
    bool may_update = expr->kind == EXPR_ASSIGN || expr->kind == EXPR_CALL;
    Value *flag = may_update && expr != tree->plain_update ? find_flag(tree, expr, &update) : NULL;
    if (!flag)
        return false;
    const Expr *outer = tree->plain_update;
    ir_begin_if(b, ir_get_variable(b, flag));
    tree->plain_update = expr;
    lower_expression(l, expr);
    tree->plain_update = outer;
    ir_next_region(b, NO_VALUES);
    Scalars term = convert_value(l, lower_expression(l, update->operand), update->operand->type,
                                 update->place->type);
    store_value(l, lower_reference(l, update->place), term);
    ir_end(b, NO_VALUES);
    ir_set_variable(b, flag, ir_bool(b, true));
    return true;
}

static void append(Lowering *l, Values *list, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        LIST_PUSH(l->scratch, *list, values[i]);
}

static Scalars combine_terms(Lowering *l, const Update *update, Scalars left, Scalars right)
{
    static const Opcode CODES[][2] = {
        [COMBINE_SUM] = {OP_ADD, OP_ADD},  [COMBINE_PRODUCT] = {OP_MUL, OP_MUL},
        [COMBINE_AND] = {OP_AND, OP_AND},  [COMBINE_OR] = {OP_OR, OP_OR},
        [COMBINE_XOR] = {OP_XOR, OP_XOR},  [COMBINE_MIN] = {OP_MIN, OP_UMIN},
        [COMBINE_MAX] = {OP_MAX, OP_UMAX},
    };
    if (update->combination == COMBINE_FUNCTION)
        return call_reduction(l, update->whole, left, right);
    const DataType *type = update->place->type;
    Opcode code = CODES[update->combination][is_unsigned_scalar(type->scalar)];
    if (type->scalar == SCALAR_BOOL && update->combination != COMBINE_XOR)
        code = update->combination == COMBINE_OR || update->combination == COMBINE_MAX ? OP_OR
                                                                                       : OP_AND;
    Scalars result = new_scalars(l, type->scalar_count);
    for (int i = 0; i < type->scalar_count; i++)
        result[i] = ir_binary(l->b, code, left[i], right[i]);
    return result;
}

/* A term whose partner is empty passes up unchanged. */
static Scalars combine_flagged(Lowering *l, const Update *update, Scalars left, Scalars right)
{
    Builder *b = l->b;
    const DataType *type = update->place->type;
    int flag = type->scalar_count;
    Scalars alone = new_scalars(l, flag);
    ir_begin_if(b, ir_and(b, left[flag], right[flag]));
    ir_next_region(b, as_values(combine_terms(l, update, left, right), type));
    for (int i = 0; i < flag; i++)
        alone[i] = ir_select(b, left[flag], left[i], right[i]);
    return ir_end(b, as_values(alone, type));
}

static int scalars_in(const Accumulator *accumulator)
{
    return first_update(accumulator)->place->type->scalar_count + accumulator->lacks_identity;
}

static Values combine_one(Lowering *l, const Accumulator *accumulator, Scalars left, Scalars right)
{
    const Update *update = first_update(accumulator);
    int count = update->place->type->scalar_count;
    Values result = {new_scalars(l, count + 1), 0, count + 1};
    append(l, &result,
           (accumulator->lacks_identity ? combine_flagged : combine_terms)(l, update, left, right),
           count);
    if (accumulator->lacks_identity)
        append(l, &result, (Value *[]){ir_or(l->b, left[count], right[count])}, 1);
    return result;
}

/* As a step of a loop's tree, or else at once. */
static Values combine(Lowering *l, const Tree *tree, Values left, Values right, bool is_step)
{
    Values result = {new_scalars(l, left.count), 0, left.count};
    LIST_EACH (accumulator, tree->loop->reduce->accumulators) {
        int count = scalars_in(accumulator);
        Scalars x = left.items + result.count, y = right.items + result.count;
        if (is_step) {
            x = ir_begin_combine(l->b, (Values){x, count, 0}, (Values){y, count, 0});
            y = x + count;
        }
        Values combined = combine_one(l, accumulator, x, y);
        append(l, &result, is_step ? ir_end(l->b, combined) : combined.items, count);
    }
    return result;
}

/* The accumulators as a partial result. One whose entry in `flags` is NULL has a value. */
static Values read_accumulators(Lowering *l, const Tree *tree, Value *const *flags)
{
    Values partial = {new_scalars(l, tree->empty.count), 0, tree->empty.count};
    LIST_EACH (accumulator, tree->loop->reduce->accumulators) {
        const Expr *place = first_update(accumulator)->place;
        Value *flag = *flags++;
        append(l, &partial, lower_expression(l, place), place->type->scalar_count);
        if (accumulator->lacks_identity)
            append(l, &partial,
                   (Value *[]){flag ? ir_get_variable(l->b, flag) : ir_bool(l->b, true)}, 1);
    }
    return partial;
}

static void write_accumulators(Lowering *l, const ReduceLoop *loop, Value *const *flags,
                               Values partial)
{
    Scalars next = partial.items;
    LIST_EACH (accumulator, loop->accumulators) {
        const Expr *place = first_update(accumulator)->place;
        Value *flag = *flags++;
        store_value(l, lower_reference(l, place), next);
        next += place->type->scalar_count;
        if (flag)
            ir_set_variable(l->b, flag, *next);
        next += accumulator->lacks_identity;
    }
}

static Values empty_partial(Lowering *l, const ReduceLoop *loop)
{
    Values empty = {new_scalars(l, loop->accumulators.count), 0, loop->accumulators.count};
    LIST_EACH (accumulator, loop->accumulators) {
        const Update *update = first_update(accumulator);
        int count = update->place->type->scalar_count;
        Scalars value = zero_value(l, update->place->type);
        for (int i = 0; i < count && !accumulator->lacks_identity; i++)
            value[i] =
                ir_float(l->b, value[i]->type, update->combination == COMBINE_SUM ? -0.0 : 1);
        append(l, &empty, value, count);
        append(l, &empty, (Value *[]){ir_bool(l->b, false)}, accumulator->lacks_identity);
    }
    return empty;
}

/* Ends a loop that carries a partial result, with this turn's terms. */
static Values end_tree(Lowering *l, const Tree *tree, const Op *loop, Values terms)
{
    Values carried = {loop->regions[0]->arguments.items + 1, tree->empty.count, 0};
    return (Values){ir_end(l->b, combine(l, tree, carried, terms, true)), carried.count, 0};
}

/* `first` is an i64. */
static Values run_turns(Lowering *l, Tree *tree, Value *first, Value *count)
{
    Builder *b = l->b;
    const ReduceLoop *loop = tree->loop->reduce;
    Scalar scalar = loop->counter->type->scalar, wide = promoted_scalar(scalar);
    const Op *turns = ir_begin_for(b, count, tree->empty);
    Value *turn = convert_scalar(b, loop_index(turns), SCALAR_UINT, wide);
    turn = ir_add(b, turn, convert_scalar(b, first, SCALAR_ULONG, wide));
    Value *counter = convert_scalar(
        b, ir_add(b, tree->turns.start, ir_mul(b, turn, tree->turns.step)), wide, scalar);
    store_value(l, binding_of(l, loop->counter)->variable, &counter);
    write_accumulators(l, loop, tree->flags, tree->empty);
    l->frame->tree = tree;
    lower_turn(l, tree->loop);
    l->frame->tree = tree->outer;
    set_location(l, tree->loop->location);
    return end_tree(l, tree, turns, read_accumulators(l, tree, tree->flags));
}

/* A loop's count has 32 bits. The tree of blocks of a power of two is the same tree. */
static Values run_blocks(Lowering *l, Tree *tree)
{
    enum { BLOCK_BITS = 31 };
    Builder *b = l->b;
    Value *count = tree->turns.count, *size = ir_i64(b, (int64_t)1 << BLOCK_BITS);
    Value *blocks = ir_with(b, OP_UMIN, ir_divide_up(b, count, size), INT32_MAX);
    const Op *loop = ir_begin_for(b, ir_narrow(b, blocks), tree->empty);
    Value *first = ir_mul(b, ir_extend(b, loop_index(loop)), size);
    Value *length = ir_narrow(b, ir_binary(b, OP_UMIN, ir_sub(b, count, first), size));
    return end_tree(l, tree, loop, run_turns(l, tree, first, length));
}

void lower_tree_loop(Lowering *l, const Stmt *stmt)
{
    Builder *b = l->b;
    const ReduceLoop *loop = stmt->reduce;
    Tree tree = {.outer = l->frame->tree, .loop = stmt, .empty = empty_partial(l, loop)};
    tree.turns = count_turns(l, stmt);
    if (l->has_failed)
        return;
    tree.flags = new_scalars(l, loop->accumulators.count);
    Value **outer_flags = new_scalars(l, loop->accumulators.count);
    for (int i = 0; i < loop->accumulators.count; i++) {
        const Update *update = first_update(&loop->accumulators.items[i]);
        if (!loop->accumulators.items[i].lacks_identity)
            continue;
        tree.flags[i] = ir_name(ir_variable(b, ir_bool(b, false)), "has_term");
        outer_flags[i] = find_flag(tree.outer, update->whole, &update);
    }
    Values earlier = read_accumulators(l, &tree, outer_flags);
    Values total = tree.turns.count->type == IR_I64
                       ? run_blocks(l, &tree)
                       : run_turns(l, &tree, ir_i64(b, 0), tree.turns.count);
    write_accumulators(l, loop, outer_flags, combine(l, &tree, earlier, total, false));
}
