#include "ir/passes/budget.h"
#include "ir/schedule/specialise.h"

enum {
    DEFAULT_BUDGET = 256000,
    /* Calling a pipeline from many places gives one copy for each; only nesting gives more. */
    COPIES_FOR_A_CALL = 2,
    PLAIN_COPIES_OF_A_BODY = 3,
};

/* Whatever the body, in ops that take as long to compile. 0 if `op` is no launch. */
static int fixed_cost(const Op *op)
{
    switch (op->code) {
    case OP_MAP: return op->result_count ? 1200 : 500;
    case OP_REDUCE: return 800;
    case OP_SCAN: return 1200;
    case OP_SORT: return 4000;
    default: return 0;
    }
}

static int plain_cost(const Op *launch)
{
    int cost = fixed_cost(launch);
    for (int i = 0; i < launch->region_count; i++)
        cost += PLAIN_COPIES_OF_A_BODY * region_size(launch->regions[i]);
    return cost;
}

static int *copies_at(Names *places, Map *counts, Location at)
{
    const char *place = intern(places, (const char *)&at, sizeof at);
    if (!map_get(counts, place))
        map_set(places->arena, counts, place, NEW(places->arena, int));
    return map_get(counts, place);
}

bool plan_budget(Budget *budget, Arena *arena, Function *function)
{
    int limit = schedule_option(&(Builder){.function = function}, "budget", DEFAULT_BUDGET);
    *budget = (Budget){.function = function, .limit = limit, .left = limit};
    if (function->entry->kind != ENTRY_PIPELINE)
        return true;
    Names places = {.arena = arena};
    Map counts = {0};
    REGION_WALK (op, function->body)
        if (fixed_cost(op))
            ++*copies_at(&places, &counts, op->location);
    REGION_WALK (op, function->body) {
        if (!fixed_cost(op) || *copies_at(&places, &counts, op->location) <=
                                   COPIES_FOR_A_CALL * function->written_calls)
            continue;
        map_set(arena, &budget->multiplied, op, op);
        budget->left -= plain_cost(op);
    }
    /* Between having no variants and being refused lies another half of the budget. */
    if (budget->left >= -budget->limit / 2)
        return true;
    report_error(function->module->diagnostics, function->entry->location,
                 "'%s' is past the limit on launches once its calls are inlined; use a loop, or "
                 "raise --schedule=budget=%d",
                 function->entry->name, limit);
    return false;
}

bool affords_variants(Budget *budget, const Op *launch)
{
    if (budget->left > 0 || !map_get(&budget->multiplied, launch))
        return true;
    if (!budget->has_run_out)
        report_note(budget->function->module->diagnostics, launch->location,
                    "'%s' makes so many copies of this call that some get the slow, plain schedule; "
                    "use a loop, or raise --schedule=budget=%d",
                    budget->function->entry->name, (int)budget->limit);
    budget->has_run_out = true;
    return false;
}

void charge_launch(Budget *budget, const Op *launch, int64_t ops)
{
    ops *= launch->code == OP_REDUCE ? 2 : 1; /* `widen` has yet to copy its loops */
    if (map_get(&budget->multiplied, launch) && ops > plain_cost(launch))
        budget->left -= ops - plain_cost(launch);
}
