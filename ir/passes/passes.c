/* The pipeline, from the lowered IR to what the printers read. */
#include "ir/passes/passes.h"
#include "ir/cpu/cpu.h"
#include "ir/plan/options.h"

#include <string.h>

typedef struct {
    const char *name;
    void (*run)(Function *function);
    bool only_optimises; /* left out at -O0 */
} Pass;

// clang-format off
static const Pass PASSES[] = {
    {"simplify", simplify_but_planes, false},
    {"checks", hoist_checks, false},
    {"reports", lower_reports, false},
    {"volumes", tile_volumes, true},
    {"hoist", hoist_loops, true},
    {"trees", lower_trees, false},
    {"march", march, true},
    {"fuse", fuse, true},
    {"windows", scan_windows, true},
    {"extremes", separate_extremes, true},
    {"defer", defer_reads, true},
    {"release", release_early, false},
    {"isolate", isolate, false},
    {"expand", expand, false},
    {"warps", emulate_warps, false},
    {"tables", upload_tables, false},
    {"promote", promote, false},
    {"widen", widen_loops, true},
    {"pack", pack, true},
    {"flatten", flatten, false},
    {"matrices", lower_matrices, false},
    {"legalise", legalise, false},
    {"shield", shield, false},
    {"link", link_calls, false},
};
// clang-format on

const char *pass_name(int index)
{
    return index < COUNT_OF(PASSES) ? PASSES[index].name : NULL;
}

/* The prefix keeps users' names clear of every word of PTX, OpenCL C and C. */
static void name_launches(Module *module)
{
    Names names = {.arena = module->arena};
    Map uses = {0};
    LIST_EACH (function, module->functions) {
        REGION_WALK (op, (*function)->body) {
            if (op->code != OP_LAUNCH)
                continue;
            Launch *launch = arena_copy(module->arena, op->as.launch, sizeof *launch);
            const char *base = intern(&names, launch->name, strnlen(launch->name, 96));
            int *count = map_get(&uses, base);
            if (!count) {
                count = NEW(module->arena, int);
                map_set(module->arena, &uses, base, count);
            }
            launch->name = ++*count == 1 ? arena_format(module->arena, "sk_k_%s", base)
                                         : arena_format(module->arena, "sk_k%d_%s", *count, base);
            op->as.launch = launch;
        }
    }
}

void run_passes(Module *module, Text *listing)
{
    const Options *options = module->options;
    check_schedule_keys(module);
    LIST_EACH (function, module->functions)
        verify_function(*function, "lower");
    for (const Pass *pass = PASSES; pass < PASSES + COUNT_OF(PASSES); pass++) {
        LIST_EACH (function, module->functions) {
            if (pass->only_optimises && options->plain)
                break;
            int rebuilds = (*function)->rebuilds;
            pass->run(*function);
            if (module->diagnostics->error_count)
                return;
            if ((*function)->rebuilds != rebuilds)
                verify_function(*function, pass->name);
        }
        if (options->print_after && !strcmp(options->print_after, pass->name))
            print_module(listing, module);
    }
    name_launches(module);
}
