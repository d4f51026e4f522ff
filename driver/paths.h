/* Parts of file names. */
#ifndef DRIVER_PATHS_H
#define DRIVER_PATHS_H

#include "support/arena.h"

#include <stdbool.h>
#include <sys/types.h>

const char *path_base(const char *path);
const char *path_folder(Arena *arena, const char *path);
const char *path_stem(Arena *arena, const char *path); /* the base without its extension */

/* `extension` has its dot, and case does not count. */
bool has_extension(const char *path, const char *extension);
bool is_stream_source(const char *path);

/* Whether both exist and are one file. */
bool is_same_file(const char *a, const char *b);

/* The one absolute name of a file, with links followed. It and its folders need not exist yet. */
const char *resolve_path(Arena *arena, const char *path);

/* Makes `path` and its parents. Returns NULL, or the folder that could not be made, with errno. */
const char *create_folders(Arena *arena, const char *path, mode_t mode);

#endif
