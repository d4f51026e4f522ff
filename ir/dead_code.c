/* Marks what effects depend on, then unlinks the rest. A carried value lives only if something but
 * its own update reads it; a store to an array, or a release, only if its target is otherwise used.
 */
#include "ir/rewrite.h"

typedef struct Dependent {
    Op *op;
    struct Dependent *next;
} Dependent;

typedef struct {
    Arena *arena;
    bool *is_live;          /* by value id, from first_id */
    Dependent **dependents; /* likewise: ops that live if it does */
    Values pending;
    int first_id;
    int depth; /* whatever is shallower is left alone */
} Liveness;

static void need(Liveness *live, Value *value)
{
    if (is_constant(value) || value->region->depth < live->depth ||
        live->is_live[value->id - live->first_id])
        return;
    live->is_live[value->id - live->first_id] = true;
    LIST_PUSH(live->arena, live->pending, value);
}

static void keep(Liveness *live, Op *op)
{
    for (; op && op->parent->depth >= live->depth && !op->is_live; op = op->parent->owner) {
        op->is_live = true;
        if (op->code == OP_WHILE) {
            need(live, op->results[0]);
            continue;
        }
        for (int i = 0; i < (op->code == OP_FOR ? 1 : op->operand_count); i++)
            need(live, op->operands[i]);
        for (int i = 0; i < op->region_count && op->code != OP_IF && !is_loop(op); i++)
            LIST_EACH (yield, op->regions[i]->yields)
                need(live, *yield);
    }
}

static void follow(Liveness *live, const Value *value)
{
    Op *op = value->op ? value->op : value->region->owner;
    int first = op->code == OP_FOR, index = value->op ? value->index : value->index - first;
    keep(live, op);
    for (Dependent *d = live->dependents[value->id - live->first_id]; d; d = d->next)
        keep(live, d->op);
    if (op->code == OP_IF) {
        need(live, op->regions[0]->yields.items[index]);
        need(live, op->regions[1]->yields.items[index]);
    } else if (is_loop(op) && index >= 0) {
        need(live, op->results[index]);
        need(live, op->operands[first + index]);
        need(live, op->regions[0]->yields.items[index]);
    }
}

/* Keeps the entries of `values`, after the first `fixed`, whose result of `op` lives. */
static int compact(const Liveness *live, const Op *op, Value **values, int fixed)
{
    int count = fixed;
    for (int i = 0; i < op->result_count; i++)
        if (live->is_live[op->results[i]->id - live->first_id])
            values[count++] = values[fixed + i];
    return count;
}

static void renumber(Value **values, int count)
{
    for (int i = 0; i < count; i++)
        values[i]->index = i;
}

static void remove_dead_results(const Liveness *live, Op *op)
{
    for (int i = 0; i < op->region_count; i++)
        op->regions[i]->yields.count = compact(live, op, op->regions[i]->yields.items, 0);
    if (is_loop(op)) {
        Values *arguments = &op->regions[0]->arguments;
        op->operand_count = compact(live, op, op->operands, op->code == OP_FOR);
        arguments->count = compact(live, op, arguments->items, op->code == OP_FOR);
        renumber(arguments->items, arguments->count);
    }
    op->result_count = compact(live, op, op->results, 0);
    renumber(op->results, op->result_count);
}

static void sweep(const Liveness *live, Region *region)
{
    Op **link = &region->first;
    region->last = NULL;
    for (Op *op = region->first; op; op = op->next) {
        if (!op->is_live)
            continue;
        op->is_live = false;
        *link = region->last = op;
        link = &op->next;
        if (op->code == OP_IF || is_loop(op))
            remove_dead_results(live, op);
        for (int i = 0; i < op->region_count; i++)
            sweep(live, op->regions[i]);
    }
    *link = NULL;
}

static void mark_effects(Liveness *live, const Region *region)
{
    REGION_WALK (op, region) {
        if (op->code == OP_SET ||
            (op->code == OP_RELEASE && defined_by(op->operands[0], OP_TEMPORARY))) {
            if (op->operands[0]->region->depth < live->depth)
                continue;
            Dependent **list = &live->dependents[op->operands[0]->id - live->first_id];
            *list = arena_copy(live->arena, &(Dependent){op, *list}, sizeof(Dependent));
        } else if (op_has(op, EFFECT)) {
            keep(live, op);
        }
    }
}

static void prune(Region *const *regions, int count, IdRange ids)
{
    Arena *arena = arena_create();
    Liveness live = {.arena = arena,
                     .first_id = ids.first,
                     .depth = regions[0]->depth,
                     .is_live = NEW_ARRAY(arena, bool, ids.count),
                     .dependents = NEW_ARRAY(arena, Dependent *, ids.count)};
    for (int i = 0; i < count; i++) {
        mark_effects(&live, regions[i]);
        LIST_EACH (yield, regions[i]->yields)
            need(&live, *yield);
    }
    while (live.pending.count)
        follow(&live, live.pending.items[--live.pending.count]);
    for (int i = 0; i < count; i++)
        sweep(&live, regions[i]);
    arena_destroy(arena);
}

void remove_dead_code(Function *function)
{
    prune(&function->body, 1, (IdRange){0, function->value_count});
}

void prune_draft(Op *draft)
{
    prune(draft->regions, draft->region_count, ids_defined_in(draft->regions, draft->region_count));
}
