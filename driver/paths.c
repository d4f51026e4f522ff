/* Paths are bytes in which only the slash and the last dot mean anything. */
#include "driver/paths.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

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

const char *resolve_path(Arena *arena, const char *path)
{
    char real[PATH_MAX];
    if (realpath(path, real))
        return arena_format(arena, "%s", real);
    if (errno != ENOENT || strcmp(path, ".") == 0)
        return path;
    const char *folder = resolve_path(arena, path_folder(arena, path)), *base = path_base(path);
    if (!*base || strcmp(base, ".") == 0)
        return folder;
    if (strcmp(base, "..") == 0)
        return path_folder(arena, folder);
    const char *joined = arena_format(arena, "%s/%s", strcmp(folder, "/") ? folder : "", base);
    return realpath(joined, real) ? arena_format(arena, "%s", real) : joined;
}

const char *create_folders(Arena *arena, const char *path, mode_t mode)
{
    char *partial = arena_format(arena, "%s/", path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(partial, F_OK) != 0 && mkdir(partial, mode) != 0 && errno != EEXIST)
            return partial;
        *slash = '/';
    }
    return NULL;
}
