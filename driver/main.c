/* skc: parses the command line and hands over to the command. */
#include "driver/build.h"
#include "driver/cached_builds.h"
#include "driver/devices.h"
#include "driver/messages.h"
#include "driver/run/run.h"
#include "sk.h"

static ExitStatus perform(const Command *command)
{
    bool is_done = true;
    switch (command->syntax_only && command->action <= ACTION_RUN ? ACTION_COMPILE
                                                                  : command->action) {
    case ACTION_COMPILE: is_done = compile_command(command); break;
    case ACTION_BUILD:
        is_done = command->is_cached ? link_to_cached_library(command) : build_command(command);
        break;
    case ACTION_RUN: return run_command(command);
    case ACTION_DEVICES: is_done = devices_command(command->arena); break;
    case ACTION_HELP: print_help(); break;
    case ACTION_VERSION: puts("skc " SK_VERSION); break;
    }
    return is_done && output_close(stdout, "standard output") ? STATUS_OK : STATUS_FAILED;
}

int main(int count, char **words)
{
    Arena *arena = arena_create();
    Command command;
    ExitStatus status =
        parse_command_line(arena, count, words, &command) ? perform(&command) : STATUS_WRONG_USAGE;
    arena_destroy(arena);
    return (int)status;
}
