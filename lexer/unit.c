/* The lexer's entry points: decode, preprocess, split. */
#include "lexer/preprocessor.h"

#include <errno.h>
#include <strings.h>

static bool is_brook_path(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && (!strcasecmp(dot, ".br") || !strcasecmp(dot, ".bri"));
}

static Unit *read_source(Names *names, Diagnostics *diagnostics, const Options *options,
                         const SourceText *source)
{
    if (!source)
        return NULL;
    Arena *arena = names->arena;
    Unit *unit = NEW(arena, Unit);
    unit->file = source->file;
    unit->is_brook = is_brook_path(source->file->path);
    unit->host = NEW(arena, HostText);
    unit->host->names = names;
    if (!source->file->is_library)
        LIST_PUSH(arena, unit->dependencies, source->file->path);
    Preprocessor pp = {.arena = arena,
                       .names = names,
                       .diagnostics = diagnostics,
                       .options = options,
                       .unit = unit};
    preprocess(&pp, source);
    split_unit(&pp);
    LIST_EACH (error, pp.uncertain_errors)
        if (!unit->host->has_code)
            report_error(diagnostics, error->location, "%s", error->message);
    return unit;
}

Unit *read_unit(Names *names, Diagnostics *diagnostics, const Options *options, const char *path)
{
    const SourceText *source = load_source(names->arena, diagnostics, path);
    if (!source && errno)
        report_error(diagnostics, (Location){0}, "cannot read '%s': %s", path, strerror(errno));
    return read_source(names, diagnostics, options, source);
}

Unit *read_unit_from_memory(Names *names, Diagnostics *diagnostics, const Options *options,
                            const char *path, const char *bytes, size_t length)
{
    return read_source(names, diagnostics, options,
                       decode_source(names->arena, diagnostics, path, bytes, length));
}

Unit *read_library_unit(Names *names, Diagnostics *diagnostics, const char *name)
{
    return read_source(names, diagnostics, &(Options){0},
                       load_library_source(names->arena, diagnostics, name));
}

bool unit_host_mentions(const Unit *unit, const char *name)
{
    return map_get(&unit->host->mentioned, name);
}
