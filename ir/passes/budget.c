#include "ir/passes/budget.h"
#include "ir/plan/options.h"

enum {
    DEFAULT_BUDGET = 256000,
    /* Calling a pipeline from many places gives one copy for each; only nesting gives more. Stages
     * of layers of blocks are ordinary, and keep their speed. Growing exponentially takes depth. */
    ORDINARY_NESTING = 4,
    ORDINARY_COPIES_FOR_A_CALL = 16,
    DEEP_COPIES_FOR_A_CALL = 2,
    PLAIN_COPIES_OF_A_BODY = 3,
};

struct Budget {
    Diagnostics *diagnostics;
    Map multiplied; /* the launches that it covers */
    int limit;
    int64_t left; /* in ops, once the plain translation of each is paid for */
    bool has_run_out;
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

static void cover_multiplied(Budget *budget, const Function *function)
{
    Names places = {.arena = arena_create()};
    Map counts = {0};
    int most_copies = function->written_calls * (function->pipeline_nesting <= ORDINARY_NESTING
                                                     ? ORDINARY_COPIES_FOR_A_CALL
                                                     : DEEP_COPIES_FOR_A_CALL);
    REGION_WALK (op, function->body)
        if (fixed_cost(op))
            ++*copies_at(&places, &counts, op->location);
    REGION_WALK (op, function->body) {
        if (!fixed_cost(op) || *copies_at(&places, &counts, op->location) <= most_copies)
            continue;
        map_set(function->module->arena, &budget->multiplied, op, op);
        budget->left -= plain_cost(op);
    }
    arena_destroy(places.arena);
}

Budget *module_budget(Module *module)
{
    if (module->budget)
        return module->budget;
    Builder asker = {.function = module->functions.items[0]};
    int limit = schedule_option(&asker, "budget", DEFAULT_BUDGET);
    Budget *budget = NEW(module->arena, Budget);
    *budget = (Budget){.diagnostics = module->diagnostics, .limit = limit, .left = limit};
    LIST_EACH (function, module->functions) {
        const Entry *entry = (*function)->entry;
        if (entry->kind == ENTRY_PIPELINE)
            cover_multiplied(budget, *function);
        /* Between having no variants and being refused lies another half of the budget. */
        if (budget->left < -limit / 2) {
            report_error(module->diagnostics, entry->location,
                         "'%s' is past the limit on launches once its calls are inlined; use a "
                         "loop, or raise --schedule=budget=%d",
                         entry->name, limit);
            return NULL;
        }
    }
    return module->budget = budget;
}

bool affords_variants(Budget *budget, const Op *launch)
{
    if (budget->left > 0 || !map_get(&budget->multiplied, launch))
        return true;
    if (!budget->has_run_out)
        report_note(budget->diagnostics, launch->location,
                    "inlining makes so many copies of this call that some get the slow, plain "
                    "schedule; use a loop, or raise --schedule=budget=%d",
                    budget->limit);
    budget->has_run_out = true;
    return false;
}

void charge_launch(Budget *budget, const Op *launch, int64_t ops)
{
    ops *= launch->code == OP_REDUCE ? 2 : 1; /* `widen` has yet to copy its loops */
    if (map_get(&budget->multiplied, launch) && ops > plain_cost(launch))
        budget->left -= ops - plain_cost(launch);
}
