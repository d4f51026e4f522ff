/* A file with main becomes a program. Otherwise the one entry that was asked for is built into a
 * plugin, which skc loads and calls through its descriptor. */
#include "driver/run.h"

#include "driver/build.h"
#include "driver/call.h"
#include "driver/scratch.h"
#include "driver/toolchain.h"

#include <dlfcn.h>

/* Whatever an entry calls has been inlined, so the others need not be compiled. */
static void keep_only(Module *module, const Entry *entry)
{
    int kept = 0;
    LIST_EACH (function, module->functions)
        if ((*function)->entry == entry)
            module->functions.items[kept++] = *function;
        else if ((*function)->arena)
            arena_destroy((*function)->arena);
    module->functions.count = kept;
    module->entries.items[0] = (Entry *)entry;
    module->entries.count = 1;
}

static const sk_entry *load_entry(Compilation *compilation)
{
    Toolchain toolchain;
    if (!compilation_optimise(compilation, stderr))
        return NULL;
    fputs(text_string(&compilation->listing), stderr);
    if (!toolchain_start(&toolchain, compilation->command, PRODUCT_PLUGIN) ||
        !toolchain_add(&toolchain, compilation))
        return NULL;
    const char *path = toolchain_link(&toolchain);
    if (!path)
        return NULL;
    const char *symbol =
        arena_format(compilation->command->arena, "sk_module_%s", compilation->options.prefix);
    void *plugin = dlopen(path, RTLD_NOW);
    const sk_module *const *module = plugin ? dlsym(plugin, symbol) : NULL;
    if (!module) {
        fail("cannot load the compiled entry: %s", dlerror());
        return NULL;
    }
    if (!compilation->options.debug)
        scratch_remove_all();
    return (*module)->entries[0];
}

static ExitStatus run_entry(const Command *command, Compilation *compilation)
{
    Request request;
    if (command->sources.count > 1 || command->c_inputs.count || command->program_args.count) {
        fail("an entry is run from one file, with name=value arguments only");
        return STATUS_WRONG_USAGE;
    }
    if (!parse_request(command, compilation->module, &request))
        return STATUS_WRONG_USAGE;
    keep_only(compilation->module, request.entry);
    Command entries_only = *command;
    entries_only.omits_host_code = true;
    compilation->command = &entries_only;
    const sk_entry *entry = load_entry(compilation);
    compilation->command = command;
    return entry && call_entry(command, &request, entry) ? STATUS_OK : STATUS_FAILED;
}

ExitStatus run_command(const Command *command)
{
    Compilation *compilation = compilation_start(command, command->sources.items[0]);
    if (!compilation)
        return STATUS_FAILED;
    bool may_have_main =
        compilation->unit->has_main || command->sources.count > 1 || command->c_inputs.count;
    ExitStatus status = STATUS_FAILED;
    if (!may_have_main || command->words.count) {
        status = run_entry(command, compilation);
        if (status == STATUS_WRONG_USAGE && compilation->unit->has_main)
            notice("arguments for main go after --");
    } else if (command->is_timed || command->shapes.count) {
        fail("--time and --shape need an entry; to time a program, set SK_PROFILE=1");
        status = STATUS_WRONG_USAGE;
    } else {
        run_program(command, compilation);
    }
    compilation_end(compilation);
    return status;
}
