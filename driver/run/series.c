#include "driver/run/series.h"

#include "driver/paths.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file that an item reads or writes. */
typedef struct {
    const char *resolved, *path;
    int item;
    bool is_written;
} Use;

bool has_placeholder(const char *name)
{
    return name && strstr(name, "{}");
}

static bool is_standard_input(const char *name)
{
    return name && strcmp(name, "-") == 0;
}

/* A file's own name may hold these characters too. */
static bool is_pattern(const char *name)
{
    return name && !has_placeholder(name) && strpbrk(name, "*?[{") && access(name, F_OK) != 0;
}

const char *series_path(Arena *arena, const Series *series, const char *name, size_t item)
{
    if (!has_placeholder(name))
        return name;
    const char *stem = series->kind == SERIES_FRAMES ? arena_format(arena, "%06zu", item + 1)
                                                     : path_stem(arena, series->paths.items[item]);
    /* The quotes that such a name needs keep the shell from doing this. */
    bool is_in_home = strncmp(name, "~/", 2) == 0 && getenv("HOME");
    const char *path = is_in_home ? getenv("HOME") : "", *rest = name + is_in_home;
    for (const char *at; (at = strstr(rest, "{}")); rest = at + 2)
        path = arena_format(arena, "%s%.*s%s", path, (int)(at - rest), rest, stem);
    return arena_format(arena, "%s%s", path, rest);
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* In the order of the numbers in their names, and without folders. */
static bool find_matches(Arena *arena, const Argument *argument, Strings *paths)
{
    glob_t found = {0};
    if (glob(argument->source, GLOB_BRACE | GLOB_TILDE | GLOB_MARK | GLOB_NOSORT, NULL, &found) ==
        0)
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, compare_names);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (*path_base(path) && (i == 0 || strcmp(path, found.gl_pathv[i - 1]) != 0))
            LIST_PUSH(arena, *paths, arena_format(arena, "%s", path));
    }
    globfree(&found);
    return paths->count ||
           fail("%s: no file matches '%s'", argument->parameter->name, argument->source);
}

static int compare_uses(const void *a, const void *b)
{
    const Use *first = a, *second = b;
    int order = strcmp(first->resolved, second->resolved);
    if (order == 0)
        order = second->is_written - first->is_written;
    return order ? order : first->item - second->item;
}

static bool refuse_clash(const Series *series, const Use *written, const Use *other)
{
    const char *first = series->paths.items[written->item];
    const char *second = series->paths.items[other->item];
    if (!other->is_written)
        return fail("'%s' would be written to '%s', which is an input still to be read", first,
                    written->path);
    if (written->item == other->item)
        return fail("two outputs would both be written to '%s'", written->path);
    return fail("'%s' and '%s' would both be written to '%s'%s", first, second, written->path,
                strcmp(path_base(first), path_base(second)) ? "" : "; run one folder at a time");
}

/* Items run side by side, so one may replace its own input but no other's. */
static bool check_clashes(const Request *request, const Series *series)
{
    Arena *arena = arena_create();
    LIST(Use) uses = {0};
    for (int item = 0; item < series->paths.count; item++) {
        LIST_EACH (argument, request->arguments) {
            bool is_lead = argument == &request->arguments.items[series->lead];
            const char *names[] = {argument->source, argument->target};
            for (int side = 0; side < 2; side++) {
                if (!names[side] || is_standard_output(names[side]))
                    continue;
                const char *path = is_lead && !side
                                       ? series->paths.items[item]
                                       : series_path(arena, series, names[side], (size_t)item);
                LIST_PUSH_RELEASING(arena, uses,
                                    (Use){resolve_path(arena, path), path, item, side});
            }
        }
    }
    if (uses.count)
        qsort(uses.items, (size_t)uses.count, sizeof(Use), compare_uses);
    bool is_safe = true;
    const Use *written = NULL;
    LIST_EACH (use, uses) {
        if (!written || strcmp(written->resolved, use->resolved) != 0)
            written = use->is_written ? use : NULL;
        else if (is_safe && (use->is_written || use->item != written->item))
            is_safe = refuse_clash(series, written, use);
    }
    arena_destroy(arena);
    return is_safe;
}

static bool check_standard_streams(const Request *request, Series *series)
{
    int readers = 0, writers = 0;
    LIST_EACH (argument, request->arguments) {
        readers += is_standard_input(argument->source);
        if (!argument->target || !is_standard_output(argument->target))
            continue;
        bool is_text = format_named_by(argument->target) == FORMAT_TEXT;
        series->prints_text |= is_text;
        writers += !is_text;
    }
    series->prints_images = writers;
    if (readers > 1)
        return fail("only one argument can read standard input");
    if (writers > 1)
        return fail("only one argument can write a file to standard output");
    return !writers || !isatty(STDOUT_FILENO) ||
           fail("standard output is a terminal; send it to a pipe or a file");
}

/* The first target that every item would write under the same name, or NULL. */
static const Argument *fixed_target(const Request *request)
{
    LIST_EACH (argument, request->arguments)
        if (argument->target && !is_standard_output(argument->target) &&
            !has_placeholder(argument->target))
            return argument;
    return NULL;
}

static bool choose_pattern(const Request *request, Series *series)
{
    for (int i = 0; i < request->arguments.count; i++) {
        const Argument *argument = &request->arguments.items[i];
        if (!is_pattern(argument->source))
            continue;
        if (series->kind == SERIES_FILES)
            return fail("only one input may be a pattern; in '%s', write {} for the stem of '%s'",
                        argument->parameter->name,
                        request->arguments.items[series->lead].parameter->name);
        series->kind = SERIES_FILES;
        series->lead = i;
    }
    return true;
}

static void choose_frames(const Request *request, Series *series)
{
    for (int i = 0; i < request->arguments.count && !fixed_target(request); i++) {
        if (is_standard_input(request->arguments.items[i].source) &&
            format_of_input(stdin) == FORMAT_PNM) {
            series->kind = SERIES_FRAMES;
            series->lead = i;
        }
    }
}

/* With no pattern, {} stands for the stem of the first input that has a name. */
static bool choose_named_input(Arena *arena, const Request *request, Series *series)
{
    bool needs_stem = false;
    LIST_EACH (argument, request->arguments)
        needs_stem |= has_placeholder(argument->source) || has_placeholder(argument->target);
    for (int i = 0; needs_stem && i < request->arguments.count; i++) {
        const char *source = request->arguments.items[i].source;
        if (!source || has_placeholder(source) || is_standard_input(source))
            continue;
        series->kind = SERIES_FILES;
        series->lead = i;
        LIST_PUSH(arena, series->paths, source);
        return true;
    }
    return !needs_stem ||
           fail("{} stands for an input's name or a frame's number, and there is none");
}

static bool check_folders(const Request *request)
{
    struct stat facts;
    LIST_EACH (argument, request->arguments)
        if (argument->source && stat(argument->source, &facts) == 0 && S_ISDIR(facts.st_mode))
            return fail("%s: '%s' is a folder; for the files in it, write %s='%s%s*'",
                        argument->parameter->name, argument->source, argument->parameter->name,
                        argument->source, *path_base(argument->source) ? "/" : "");
    return true;
}

static bool check_many_files(const Command *command, const Request *request, const Series *series)
{
    const Argument *fixed = fixed_target(request);
    if (series->paths.count > 1 && fixed)
        return fail("'%s' and '%s' would both be written to '%s'; put {} in that name, for each "
                    "input's stem",
                    series->paths.items[0], series->paths.items[1], fixed->target);
    if (series->paths.count > 1 && command->is_timed)
        return fail("--time times one call, but the pattern matches %d files", series->paths.count);
    return check_clashes(request, series);
}

ExitStatus plan_series(const Command *command, const Request *request, Series *series)
{
    *series = (Series){.lead = -1};
    if (!check_standard_streams(request, series) || !choose_pattern(request, series))
        return STATUS_WRONG_USAGE;
    if (!check_folders(request) ||
        (series->kind == SERIES_FILES &&
         !find_matches(command->arena, &request->arguments.items[series->lead], &series->paths)))
        return STATUS_FAILED;
    if (series->kind == SERIES_ONE && !command->is_timed)
        choose_frames(request, series);
    if (series->kind == SERIES_ONE && !choose_named_input(command->arena, request, series))
        return STATUS_WRONG_USAGE;
    bool is_safe = series->kind != SERIES_FILES || check_many_files(command, request, series);
    return is_safe ? STATUS_OK : STATUS_WRONG_USAGE;
}
