/* A file with main becomes a program. Otherwise the one entry that was asked for is built into a
 * plugin, which skc loads and calls through its descriptor. */
#include "driver/run/run.h"

#include "driver/cached_builds.h"
#include "driver/paths.h"
#include "driver/run/entries.h"
#include "driver/run/workers.h"
#include "driver/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static ExitStatus run_entry(const Command *command, Compilation *compilation)
{
    Program program;
    Series series;
    if (command->sources.count > 1 || command->c_inputs.count || command->program_args.count) {
        fail("an entry is run from one file, with name=value arguments only");
        return STATUS_WRONG_USAGE;
    }
    if (!program_start(&program, compilation))
        return STATUS_WRONG_USAGE;
    ExitStatus status = plan_series(command, &program.request, &series);
    if (status != STATUS_OK)
        return status;
    return program_load(&program) && run_series(command, &program, &series) ? STATUS_OK
                                                                            : STATUS_FAILED;
}

/* Returns only on failure. */
static void become_program(const Command *command, Compilation *first)
{
    const char *product = find_cached_program(first);
    if (!product)
        return;
    Strings words = {0};
    LIST_PUSH(command->arena, words, path_stem(command->arena, first->path));
    LIST_EACH (word, command->program_args)
        LIST_PUSH(command->arena, words, *word);
    LIST_PUSH(command->arena, words, NULL);
    /* Running from a descriptor leaves nothing to clean up, so signals and the exit status are the
     * program's own. */
    int program = open(product, O_RDONLY | O_CLOEXEC);
    scratch_remove_all();
    if (program >= 0)
        fexecve(program, (char *const *)words.items, environ);
    fail("cannot run the program: %s; set TMPDIR to a folder that allows programs",
         strerror(errno));
}

ExitStatus run_command(const Command *command)
{
    Compilation *compilation = compilation_start(command, command->sources.items[0]);
    if (!compilation)
        return STATUS_FAILED;
    bool may_have_main =
        compilation->unit->has_main || command->sources.count > 1 || command->c_inputs.count;
    ExitStatus status = STATUS_FAILED;
    if (command->describes_entries) {
        status = describe_routines(compilation) ? STATUS_OK : STATUS_WRONG_USAGE;
    } else if (!may_have_main || command->words.count) {
        status = run_entry(command, compilation);
        if (status == STATUS_WRONG_USAGE && compilation->unit->has_main)
            notice("arguments for main go after --");
    } else if (command->is_timed || command->shapes.count) {
        fail("--time and --shape need an entry; to time a program, set SK_PROFILE=1");
        status = STATUS_WRONG_USAGE;
    } else {
        become_program(command, compilation);
    }
    compilation_end(compilation);
    return status;
}
