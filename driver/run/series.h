/* What one `skc run` works through: one set of files, the files that a pattern matches, or the
 * frames of a video. */
#ifndef DRIVER_RUN_SERIES_H
#define DRIVER_RUN_SERIES_H

#include "driver/messages.h"
#include "driver/run/arguments.h"

typedef enum { SERIES_ONE, SERIES_FILES, SERIES_FRAMES } SeriesKind;

typedef struct {
    SeriesKind kind;
    int lead;      /* the argument that gives the files or frames; -1 for SERIES_ONE */
    Strings paths; /* of SERIES_FILES */
    bool prints_text, prints_images;
} Series;

/* Finds the files, and refuses names that would lose data. Writes nothing. */
ExitStatus plan_series(const Command *command, const Request *request, Series *series);

bool has_placeholder(const char *name);

/* The file that an argument's `name`, its source or its target, stands for in one item. */
const char *series_path(Arena *arena, const Series *series, const char *name, size_t item);

#endif
