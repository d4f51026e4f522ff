/* Paths are bytes in which only the slash and the last dot mean anything. */
#include "driver/paths.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_folder(Arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    return slash == path ? "/" : arena_string(arena, path, (size_t)(slash - path));
}

const char *path_stem(Arena *arena, const char *path)
{
    const char *base = path_base(path), *dot = strrchr(base, '.');
    return dot && dot != base ? arena_string(arena, base, (size_t)(dot - base)) : base;
}

bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path_base(path), '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool is_stream_source(const char *path)
{
    return has_extension(path, ".sk") || has_extension(path, ".br") || has_extension(path, ".bri");
}

bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
