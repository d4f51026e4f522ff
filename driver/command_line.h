/* What the user asked for. */
#ifndef DRIVER_COMMAND_LINE_H
#define DRIVER_COMMAND_LINE_H

#include "support/options.h"

#include <stdint.h>

typedef LIST(const char *) Strings;

typedef enum {
    ACTION_COMPILE,
    ACTION_BUILD,
    ACTION_RUN,
    ACTION_DEVICES,
    ACTION_HELP,
    ACTION_VERSION,
} Action;

typedef enum {
    EMIT_ALL,
    EMIT_HEADER,
    EMIT_C,
    EMIT_PTX,
    EMIT_OPENCL,
    EMIT_CPP,
    EMIT_IR,
    EMIT_ROUTINES,
    EMIT_INDEX
} Emit;

typedef struct {
    Arena *arena;
    Action action;
    Emit emit;
    Options options; /* `prefix` is NULL unless it was given */
    Strings sources;
    Strings c_inputs;     /* C sources, objects and libraries, and options for the linker */
    Strings words;        /* run: the entry and its name=value arguments */
    Strings program_args; /* run: what follows -- */
    Strings shapes;       /* run: each --shape */
    Strings build_words;  /* the options that bear on what is built, and their values */
    bool lists_headers;   /* the C compiler leaves a .d file beside each object */
    const char *library;  /* run: the part of the standard library that is the source, or NULL */
    const char *output, *output_folder, *dependency_file;
    const char *colour; /* "always", "never", or NULL to ask the terminal */
    bool writes_dependencies, warnings_are_errors, syntax_only, omits_host_code;
    uint64_t silenced_warnings; /* as in Diagnostics */
    bool is_shared, is_timed, is_cached, reads_stdin, describes_entries;
    int depth; /* run: the bits of an image's samples, or 0 */
} Command;

/* False, after a message, for a wrong command line. */
bool parse_command_line(Arena *arena, int count, char **words, Command *command);

void print_help(void);

#endif
