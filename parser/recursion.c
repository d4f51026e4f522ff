/* Walks the graph of calls. A cycle of kernels is an error; pipelines learn which one they are on.
 */
#include "parser/checker.h"

enum { UNVISITED, VISITING, VISITED };

typedef struct {
    Checker *c;
    Routine *path[NESTING_LIMIT + 1];
} Walk;

static void inherit_from_callee(Routine *caller, const Expr *call)
{
    const Symbols *parameters = &call->routine->parameters;
    caller->may_discard |= call->routine->may_discard;
    for (int i = 0; i < call->arguments.count && i < parameters->count; i++)
        if (call->arguments.items[i]->category == CATEGORY_GATHER)
            call->arguments.items[i]->symbol->read_count += parameters->items[i]->read_count > 0;
}

/* Until a cycle is complete, each member points at one that was higher on the path. */
static Routine *head_of_cycle(Routine *member)
{
    while (member->visit == VISITED && member->cycle && member->cycle != member)
        member = member->cycle;
    return member;
}

/* The routine at `depth` reaches `head`, which is on the path and so reaches it. */
static void join_cycle(const Walk *walk, int depth, Routine *head)
{
    Routine *routine = walk->path[depth];
    int highest = 0;
    while (walk->path[highest] != head && walk->path[highest] != routine->cycle)
        highest++;
    routine->cycle = walk->path[highest];
}

static void visit_calls(Walk *walk, Routine *routine, int depth)
{
    Checker *c = walk->c;
    routine->visit = VISITING;
    walk->path[depth] = routine;
    LIST_EACH (item, routine->calls) {
        const Expr *call = *item;
        Routine *callee = call->routine;
        if (callee->visit == UNVISITED && depth < NESTING_LIMIT)
            visit_calls(walk, callee, depth + 1);
        c->diagnostics->cause = routine->cause;
        if (callee->kind == ROUTINE_PIPELINE && head_of_cycle(callee)->visit == VISITING)
            join_cycle(walk, depth, head_of_cycle(callee));
        else if (callee->visit == VISITING)
            report_error(c->diagnostics, call->location,
                         "this call to '%s' is recursive, which only a pipeline may be",
                         callee->name);
        if (callee->visit == VISITING)
            continue;
        if (depth + callee->call_height >= NESTING_LIMIT && !c->is_too_deep) {
            report_error(c->diagnostics, call->location, "calls nest deeper than the limit of %d",
                         NESTING_LIMIT);
            c->is_too_deep = true;
        }
        inherit_from_callee(routine, call);
        if (callee->call_height >= routine->call_height)
            routine->call_height = callee->call_height + 1;
    }
    routine->visit = VISITED;
}

void check_for_recursion(Checker *c, Routine *routine)
{
    if (routine->visit == UNVISITED)
        visit_calls(&(Walk){.c = c}, routine, 0);
    if (routine->cycle)
        routine->cycle = head_of_cycle(routine);
}
