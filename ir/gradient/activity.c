/* Which values a gradient flows through. A stream or an array is one node, whatever part is used.
 */
#include "ir/gradient/primal.h"
#include "ir/recursion.h"
#include "ir/streams.h"

enum { FORWARD, BACKWARD };

typedef struct Link {
    const Value *to;
    const struct Link *next;
} Link;

typedef struct {
    Arena *arena;
    const Link **links[2]; /* by direction and id */
    Values ends[2];        /* the named arguments; the results */
} Flow;

Value *past_unit_slopes(Value *value)
{
    const Op *op = defined_by(value, OP_SLOPES);
    bool is_unit = op && op->operand_count == 3 && is_constant(op->operands[2]) &&
                   op->operands[2]->number == 1;
    return is_unit ? past_unit_slopes(op->operands[1]) : value;
}

static void join(Flow *flow, Value *from, Value *to)
{
    const Value *ends[] = {stream_root(from), stream_root(to)};
    for (int way = FORWARD; way <= BACKWARD && !is_constant(from); way++) {
        const Link **list = &flow->links[way][ends[way]->id];
        *list = arena_copy(flow->arena, &(Link){ends[!way], *list}, sizeof(Link));
    }
}

/* The only integers that carry a gradient are storage types, on their way to or from memory. */
static void join_reals(Flow *flow, Value *from, Value *to)
{
    if (is_float(from->type) || from->type >= IR_STREAM || defined_by(from, OP_SLOPES))
        join(flow, from, to);
}

static void join_control(Flow *flow, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        for (int k = 0; k < op->region_count; k++)
            join_reals(flow, op->regions[k]->yields.items[i], op->results[i]);
        if (!is_loop(op))
            continue;
        join_reals(flow, op->operands[i + (op->code == OP_FOR)], op->results[i]);
        join_reals(flow, op->results[i], loop_carried(op, i));
        join_reals(flow, loop_carried(op, i), op->results[i]);
    }
}

static void join_fold(Flow *flow, const Op *op)
{
    int count = op->regions[0]->yields.count;
    Value *const *sides = op->regions[1]->arguments.items;
    for (int i = 0; i < count; i++) {
        Value *takers[] = {sides[i], sides[count + i], op->regions[2]->arguments.items[AXES + i]};
        for (int k = 0; k < 2 * COUNT_OF(takers); k++)
            join_reals(flow, op->regions[k % 2]->yields.items[i], takers[k / 2]);
    }
}

static void join_all(Flow *flow, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        for (int k = 0; k < op->result_count; k++)
            if (is_float(op->results[k]->type) || op->results[k]->type == IR_STREAM)
                join_reals(flow, op->operands[i], op->results[k]);
        for (int k = 0; k < op->operand_count; k++)
            if (invoke_writes(op, k))
                join_reals(flow, op->operands[i], op->operands[k]);
    }
}

static void join_op(Flow *flow, const Op *op)
{
    Value *const *x = op->operands;
    const Op *map = op;
    switch (op->code) {
    case OP_FLOOR:
    case OP_CEIL:
    case OP_TRUNC:
    case OP_RINT:
    case OP_QUERY:
    case OP_APPLY:
    case OP_MAP: break;
    case OP_SLOPES:
        for (int i = 1; i < op->operand_count; i += 2)
            join(flow, x[i], op->results[0]);
        break;
    case OP_ATOMIC:
    case OP_STORE: join_reals(flow, x[ACCESS_VALUE], x[ACCESS_STREAM]); /* fall through */
    case OP_LOAD:
    case OP_READ:
        if (op->result_count)
            join(flow, x[ACCESS_STREAM], op->results[0]);
        break;
    case OP_SET: join_reals(flow, x[2], x[0]); break;
    case OP_COPY: join(flow, x[1], x[0]); break;
    case OP_PUSH:
        while (map->code != OP_MAP)
            map = map->parent->owner;
        for (int i = 0; i < op->operand_count; i++)
            join_reals(flow, x[i], map->results[op->as.number]);
        break;
    case OP_IF:
    case OP_FOR:
    case OP_WHILE: join_control(flow, op); break;
    case OP_REDUCE:
    case OP_SCAN: join_fold(flow, op); break;
    default:
        if (!op_has(op, VIEW))
            join_all(flow, op);
    }
}

static bool *reach(Flow *flow, int way, int value_count)
{
    bool *is_reached = NEW_ARRAY(flow->arena, bool, value_count);
    Values *pending = &flow->ends[way];
    while (pending->count) {
        const Value *value = stream_root(pending->items[--pending->count]);
        if (is_reached[value->id])
            continue;
        is_reached[value->id] = true;
        for (const Link *link = flow->links[way][value->id]; link; link = link->next)
            LIST_PUSH(flow->arena, *pending, (Value *)link->to);
    }
    return is_reached;
}

bool *find_activity(Arena *arena, const Function *primal, const bool *is_named)
{
    Flow flow = {.arena = arena};
    for (int way = FORWARD; way <= BACKWARD; way++)
        flow.links[way] = NEW_ARRAY(arena, const Link *, primal->value_count);
    REGION_WALK (op, primal->body) {
        if (op->code == OP_ARGUMENT && is_named[op->as.argument.parameter])
            LIST_PUSH(arena, flow.ends[FORWARD], op->results[0]);
        else if (op->code == OP_RESULT)
            LIST_PUSH(arena, flow.ends[BACKWARD], op->operands[0]);
        else
            join_op(&flow, op);
    }
    bool *is_active = reach(&flow, FORWARD, primal->value_count);
    const bool *is_useful = reach(&flow, BACKWARD, primal->value_count);
    for (int i = 0; i < primal->value_count; i++)
        is_active[i] &= is_useful[i];
    return is_active;
}

static const char *obstacle_in_write(const Op *op, const bool *is_active)
{
    if (!is_active[stream_root(op->operands[ACCESS_STREAM])->id])
        return NULL;
    if (op->code == OP_STORE && op->as.access.role == ROLE_SCATTER)
        return "a scatter that overwrites; add with '+=', or gather instead";
    if (op->code == OP_STORE)
        return is_constant(op->operands[ACCESS_GUARD]) ? NULL : "a kernel that may 'discard'";
    if (op->as.access.update != OP_ADD)
        return "a scatter's update other than '+=' and '-='";
    return is_active[op->results[0]->id] ? "the value of a scatter's '+='" : NULL;
}

static const char *obstacle_in(const Op *op, const bool *is_active)
{
    const Op *map = op;
    switch (op->code) {
    case OP_STORE:
    case OP_ATOMIC: return obstacle_in_write(op, is_active);
    case OP_SORT:
        for (int i = 0; i < op->operand_count; i++)
            if (is_active[stream_root(op->operands[i])->id])
                return "a sort; sort the positions instead, and gather with them";
        return NULL;
    case OP_PUSH:
        while (map->code != OP_MAP)
            map = map->parent->owner;
        return is_active[map->results[op->as.number]->id]
                   ? "a filter; push the positions instead, and gather with them"
                   : NULL;
    case OP_READ:
        while (map && map->code != OP_MAP)
            map = map->parent->owner;
        return map && is_active[op->results[0]->id] ? "a read of a scatter" : NULL;
    case OP_SCAN: return is_simple_fold(op, is_active) ? NULL : "a scan, unless it is a sum";
    case OP_ITERATOR:
        return is_active[op->results[0]->id]
                   ? "the range of an iterator; compute its values in a kernel instead"
                   : NULL;
    default: return NULL;
    }
}

bool check_differentiable(const Function *primal, const bool *is_active)
{
    REGION_WALK (op, primal->body) {
        const char *obstacle = obstacle_in(op, is_active);
        if (!obstacle)
            continue;
        report_error(primal->module->diagnostics, op->location, "a gradient cannot flow through %s",
                     obstacle);
        return false;
    }
    return true;
}
