/* Two maps, or two reductions, over the same elements become one pass. The first moves down to the
 * second, which takes the first's results from registers. Where only the host can tell that the
 * shapes agree, it chooses between the joint and the separate launches. */
#include "ir/fusion/fusion.h"
#include "ir/streams.h"

enum { MAX_JOINT_OPS = 400, MAX_JOINT_STREAMS = 16, MAX_DISTANCE = 4 };

typedef struct {
    Op *first, *second;
    bool moves_up; /* the second goes to the first instead */
    StoredValues stored;
} Pair;

static bool is_plain(const Op *operation)
{
    if ((operation->code != OP_MAP && operation->code != OP_REDUCE) || operation->result_count)
        return false;
    /* The separate launches that an earlier pair left as its fallback. */
    const Op *owner = operation->parent->owner;
    if (owner && owner->code == OP_IF && operation->parent == owner->regions[1] &&
        owner->regions[0]->first && is_stream_operation(owner->regions[0]->first) &&
        !owner->regions[0]->first->next)
        return false;
    for (int i = 0; i < operation->region_count; i++)
        REGION_WALK (op, operation->regions[i])
            if (is_loop(op) || op->code == OP_READ || op->code == OP_ATOMIC ||
                (op->code == OP_STORE && op->as.access.role != ROLE_OUTPUT))
                return false;
    return true;
}

static bool has_same_extents(const Pair *pair)
{
    for (int i = 0; i < pair->first->operand_count; i++)
        if (pair->first->operands[i] != pair->second->operands[i])
            return false;
    return true;
}

/* As a pyramid's extents are, which seldom equal those that they come from. */
static bool is_quotient(Value *extent)
{
    extent = without_promises(extent);
    return defined_by(extent, OP_DIV) || defined_by(extent, OP_UDIV) ||
           defined_by(extent, OP_SHR) || defined_by(extent, OP_USHR);
}

static bool are_apart(Facts a, Facts b)
{
    return a.high < b.low || b.high < a.low;
}

static bool can_join(Arena *arena, const Pair *pair)
{
    const Op *first = pair->first, *second = pair->second;
    Values first_reads = loaded_streams(arena, first), second_reads = loaded_streams(arena, second);
    Values first_writes = written_streams(arena, first),
           second_writes = written_streams(arena, second);
    bool is_map = first->code == OP_MAP, shares = false;
    if (second->code != first->code || !is_plain(second) ||
        any_alias(first_writes, second_writes) || (!is_map && !has_same_extents(pair)) ||
        region_size(first->regions[0]) + region_size(second->regions[0]) > MAX_JOINT_OPS ||
        first_reads.count + second_reads.count + first_writes.count + second_writes.count >
            MAX_JOINT_STREAMS)
        return false;
    for (int axis = 0; axis < AXES; axis++)
        if (are_apart(first->operands[axis]->facts, second->operands[axis]->facts) ||
            is_quotient(first->operands[axis]) != is_quotient(second->operands[axis]))
            return false;
    LIST_EACH (stream, first_writes) {
        if (!any_alias(VALUES(*stream), second_reads))
            continue;
        if (!is_map || is_declared_stored(*stream) || !loads_only_in_place(second, *stream) ||
            !contains_value(overwritten_streams(arena, first), *stream))
            return false;
        shares = true;
    }
    LIST_EACH (stream, second_writes)
        if (any_alias(VALUES(*stream), first_reads) &&
            !(is_map && loads_only_in_place(first, *stream)))
            return false;
    LIST_EACH (stream, first_reads)
        shares |= contains_value(second_reads, *stream);
    return shares;
}

static bool can_move_past(Arena *arena, const Op *operation, const Op *other)
{
    if (other->code == OP_RELEASE || other->code == OP_CLOSE_LOG)
        return other->code == OP_RELEASE && defined_by(other->operands[0], OP_TEMPORARY);
    if (op_has(other, VIEW))
        return true;
    return !may_release(other, used_streams(arena, operation)) &&
           !any_alias(written_streams(arena, operation), used_streams(arena, other)) &&
           !any_alias(loaded_streams(arena, operation), written_streams(arena, other));
}

/* Ids grow through a function, so a lower one than the operation's position is defined before it.
 */
static bool are_defined_before(Values values, const Op *second, const Op *first)
{
    LIST_EACH (value, values) {
        bool is_outside = !is_constant(*value) && (*value)->region->depth <= second->parent->depth;
        if (is_outside && (*value)->id > first->regions[0]->arguments.items[0]->id)
            return false;
    }
    return true;
}

/* The host's read of a reduced value often lies between two reductions. */
static bool can_move_up(Arena *arena, const Pair *pair)
{
    const Op *second = pair->second;
    bool can_move = second->code == OP_REDUCE;
    for (const Op *op = pair->first->next; op != second; op = op->next)
        can_move &= op->code != OP_REQUIRE && !op->region_count && can_move_past(arena, second, op);
    for (int i = 0; i < second->region_count && can_move; i++) {
        can_move &= are_defined_before(second->regions[i]->yields, second, pair->first);
        REGION_WALK (op, second->regions[i]) {
            can_move &= are_defined_before((Values){op->operands, op->operand_count, 0}, second,
                                           pair->first);
            for (int k = 0; k < op->region_count; k++)
                can_move &= are_defined_before(op->regions[k]->yields, second, pair->first);
        }
    }
    return can_move;
}

static bool find_pair(Arena *arena, const Function *function, Pair *pair)
{
    REGION_WALK (first, function->body) {
        int distance = 0;
        bool is_blocked = false;
        if (!is_plain(first))
            continue;
        for (Op *second = first->next; second && distance < MAX_DISTANCE; second = second->next) {
            *pair = (Pair){.first = first, .second = second, .moves_up = is_blocked};
            if (can_join(arena, pair) && (!is_blocked || can_move_up(arena, pair)))
                return true;
            is_blocked = is_blocked || !can_move_past(arena, first, second);
            distance += is_stream_operation(second);
        }
    }
    return false;
}

/* Holds the first map's stores back, so that they cannot change what the second one loads. */
static bool hold_store(Rewriter *r, Op *op)
{
    Pair *pair = r->context;
    bool is_held = op->code == OP_STORE && op->parent == pair->first->regions[0];
    if (is_held)
        note_store(r, op, &pair->stored);
    return is_held;
}

static bool forward_load(Rewriter *r, Op *op)
{
    const Pair *pair = r->context;
    Value *value = op->code == OP_LOAD ? find_stored(pair->stored, op->operands[ACCESS_STREAM],
                                                     op->as.access.offset)
                                       : NULL;
    if (value)
        replace(r, op->results[0],
                ir_select(r->b, rewritten(r, op->operands[ACCESS_GUARD]), value,
                          ir_zero(r->b, value->type)));
    return value != NULL;
}

static Op *begin_joint(Rewriter *host, const Pair *pair, Value *position[AXES])
{
    Attributes as = {0};
    as.operation.name = joined_name(host->b->function, pair->first, pair->second);
    Values extents = rewritten_all(host, pair->first->operands, pair->first->operand_count);
    Op *joint = ir_begin(host->b, pair->first->code, extents, &as);
    ir_add_position(host->b, extents.items, position);
    return joint;
}

static void join_maps(Rewriter *host, Pair *pair)
{
    Builder *b = host->b;
    Value *position[AXES];
    begin_joint(host, pair, position);
    Rewriter first = {.b = b, .hook = hold_store, .context = pair, .outer = host};
    Rewriter second = {.b = b, .hook = forward_load, .context = pair, .outer = host};
    inline_region(&first, pair->first->regions[0], position);
    inline_region(&second, pair->second->regions[0], position);
    REGION_EACH (op, pair->first->regions[0])
        if (op->code == OP_STORE)
            copy_op(&first, op);
    ir_end(b, NO_VALUES);
}

static Values add_arguments(Builder *b, Values like)
{
    Values arguments = {0};
    LIST_EACH (value, like)
        LIST_PUSH(b->arena, arguments, ir_add_argument(b, (*value)->type, 0));
    return arguments;
}

/* Inlines region `index` of both, each with its share of `values` after its share of `lefts`, or
 * after the position. */
static Values inline_both(Rewriter *host, const Pair *pair, int index, Value *const *position,
                          Value *const *lefts, Value *const *values)
{
    Builder *b = host->b;
    Values yields = {0};
    int start = 0;
    for (int side = 0; side < 2; side++) {
        const Op *op = side ? pair->second : pair->first;
        int count = op->regions[0]->yields.count;
        Values arguments = {0};
        for (int i = 0; i < (position ? AXES : count); i++)
            LIST_PUSH(b->arena, arguments, position ? position[i] : lefts[start + i]);
        for (int i = 0; i < count && values; i++)
            LIST_PUSH(b->arena, arguments, values[start + i]);
        Rewriter r = {.b = b, .outer = host};
        Values own = inline_region(&r, op->regions[index], arguments.items);
        LIST_EACH (yield, own)
            LIST_PUSH(b->arena, yields, *yield);
        start += count;
    }
    return yields;
}

static void join_reductions(Rewriter *host, const Pair *pair)
{
    Builder *b = host->b;
    Value *position[AXES];
    const Op *joint = begin_joint(host, pair, position);
    Values elements = inline_both(host, pair, 0, position, NULL, NULL);
    ir_next_region(b, elements);
    Values lefts = add_arguments(b, elements), rights = add_arguments(b, elements);
    ir_next_region(b, inline_both(host, pair, 1, NULL, lefts.items, rights.items));
    ir_add_position(b, joint->operands + AXES, position);
    inline_both(host, pair, 2, position, NULL, add_arguments(b, elements).items);
    ir_end(b, NO_VALUES);
}

static bool apply_pair(Rewriter *r, Op *op)
{
    Pair *pair = r->context;
    Builder *b = r->b;
    if (op->code == OP_RELEASE)
        return defined_by(op->operands[0], OP_TEMPORARY);
    if (op != (pair->moves_up ? pair->first : pair->second))
        return op == pair->first || op == pair->second;
    Value *agree = ir_bool(b, true);
    for (int axis = 0; axis < AXES; axis++)
        agree = ir_and(
            b, agree,
            ir_eq(b, rewritten(r, pair->first->operands[axis]), rewritten(r, op->operands[axis])));
    bool is_certain = is_integer_constant(agree, 1);
    if (!is_certain)
        ir_begin_if(b, agree);
    if (op->code == OP_MAP)
        join_maps(r, pair);
    else
        join_reductions(r, pair);
    if (!is_certain) {
        ir_next_region(b, NO_VALUES);
        copy_op(r, pair->first);
        copy_op(r, op);
        ir_end(b, NO_VALUES);
    }
    return true;
}

bool fuse_siblings(Function *function)
{
    Arena *arena = arena_create();
    Pair pair;
    bool found = find_pair(arena, function, &pair);
    arena_destroy(arena);
    if (!found)
        return false;
    explain(function, pair.second->location,
            "'%s' and '%s' are one launch when their shapes agree: they share a stream",
            pair.first->as.operation.name, pair.second->as.operation.name);
    rewrite_function(function, apply_pair, &pair);
    return true;
}
