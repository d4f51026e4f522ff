/* One source file's way through the compiler. */
#ifndef DRIVER_COMPILE_H
#define DRIVER_COMPILE_H

#include "driver/command_line.h"
#include "driver/outputs.h"
#include "ir/ir.h"
#include "lexer/token.h"

typedef struct {
    const Command *command;
    const char *path;
    Options options;
    Diagnostics diagnostics;
    Names names;
    Unit *unit;
    Module *module;
    Text listing; /* for --print-after */
} Compilation;

/* Reads, checks and lowers. NULL after errors. */
Compilation *compilation_start(const Command *command, const char *path);

/* The same in two steps. The first is NULL only if the file cannot be read. */
Compilation *compilation_read(const Command *command, const char *path);
bool compilation_lower(Compilation *compilation);

/* Runs the passes and prints --explain's report. False after errors. */
bool compilation_optimise(Compilation *compilation, FILE *report);

/* Appends one generated file. The header needs no passes. */
void compilation_print(Text *out, const Compilation *compilation, Emit what);

/* Accepts NULL. */
void compilation_end(Compilation *compilation);

/* Appends a rule for make, and an empty one for each included file, so that one can be removed. */
void print_dependencies(Text *out, Strings targets, const Unit *unit);
bool output_dependencies(Outputs *outputs, const Command *command, const char *default_path,
                         const Text *rules);

/* `skc FILE...` */
bool compile_command(const Command *command);

#endif
