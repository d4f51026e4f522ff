/* Source files and places in them. */
#ifndef SUPPORT_SOURCE_H
#define SUPPORT_SOURCE_H

#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *path; /* as the user would write it */
    const char *text; /* terminated, with \n line ends */
    uint32_t length;
    bool is_library; /* part of the standard library */
    LIST(uint32_t) line_starts;
} SourceFile;

/* A range of bytes. `file` is NULL for code that the compiler made up. */
typedef struct {
    const SourceFile *file;
    uint32_t offset, length;
} Location;

/* Keeps `path` and `text`, which must live as long as `arena`. */
SourceFile *source_create(Arena *arena, const char *path, const char *text, size_t length);

/* Both count from 1, and are 0 without a file. */
int location_line(Location location);
int location_column(Location location);

/* The line on which `location` starts, without its line end. */
const char *location_line_text(Location location, size_t *length);

/* From the start of `first` to the end of `last`, or `first` if they are not in order in a file. */
Location location_span(Location first, Location last);

#endif
