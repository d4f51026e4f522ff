/* Files that appear whole and together, or not at all. */
#ifndef DRIVER_OUTPUTS_H
#define DRIVER_OUTPUTS_H

#include "support/text.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    const char *path;   /* as the user knows it */
    const char *target; /* with links followed */
    const char *staged; /* NULL for a device or pipe, which is written directly */
} Output;

/* Zero it and set `arena`. Nothing need be done to abandon it. */
typedef struct {
    Arena *arena;
    LIST(Output) files;
} Outputs;

/* Every function here reports its own failure. */

/* Opens what will become `path`. */
FILE *output_open(Outputs *outputs, const char *path, bool is_executable);
bool output_flush(FILE *file, const char *path);
bool output_close(FILE *file, const char *path);

/* "-" is standard output. */
bool output_text(Outputs *outputs, const char *path, const Text *text);

/* The same for a name that the user did not choose: only skc's own files are replaced. */
bool output_generated_text(Outputs *outputs, const char *path, const Text *text);

bool outputs_commit(Outputs *outputs);

/* Removes what was not committed now, rather than at exit. */
void outputs_end(Outputs *outputs);

/* Makes `path` and its parents. */
bool make_folders(Arena *arena, const char *path);

#endif
