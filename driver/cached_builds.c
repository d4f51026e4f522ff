/* A key is made from the preprocessed source, so a change to an included file, or to which file is
 * included, needs no record of its own. Only host code can include what skc does not see. */
#include "driver/cached_builds.h"

#include "driver/build.h"
#include "driver/cache.h"
#include "driver/messages.h"
#include "driver/paths.h"
#include "driver/scratch.h"
#include "driver/toolchain.h"
#include "ir/recursion.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static Digest key_of(const Compilation *compilation)
{
    Digest key = cache_key(compilation->command);
    digest_add_string(&key, compilation->options.instance);
    digest_add_unit(&key, compilation->unit);
    return key;
}

static const char *link_plugin(Toolchain *toolchain, Compilation *compilation, const Entry *entry)
{
    keep_only_entry(compilation->module, entry);
    if (!compilation_optimise(compilation, stderr))
        return NULL;
    fputs(text_string(&compilation->listing), stderr);
    const Command *command = compilation->command;
    Command entries_only = *command;
    entries_only.omits_host_code = true;
    compilation->command = &entries_only;
    bool is_added = toolchain_start(toolchain, command, PRODUCT_PLUGIN) &&
                    toolchain_add(toolchain, compilation);
    compilation->command = command;
    return is_added ? toolchain_link(toolchain) : NULL;
}

const sk_entry *load_cached_entry(Compilation *compilation, const Entry *entry)
{
    const Command *command = compilation->command;
    Toolchain toolchain = {0};
    CacheSlot slot;
    Digest key = key_of(compilation);
    digest_add_string(&key, entry->name);
    digest_add(&key, &entry->kind, sizeof entry->kind);
    const char *path = cache_find(&slot, command, key);
    if (!path)
        path = cache_keep(&slot, link_plugin(&toolchain, compilation, entry), (Strings){0});
    if (!path)
        return NULL;
    const char *symbol = arena_format(command->arena, "sk_module_%s", compilation->options.prefix);
    void *plugin = dlopen(path, RTLD_NOW);
    const sk_module *const *module = plugin ? dlsym(plugin, symbol) : NULL;
    if (!module)
        fail("cannot load the compiled entry: %s", dlerror());
    if (toolchain.folder && !compilation->options.debug)
        scratch_remove(toolchain.folder);
    return module ? (*module)->entries[0] : NULL;
}

/* The next word of a rule for make, or NULL at its end. */
static const char *next_word(Arena *arena, FILE *rule)
{
    Text word = {0};
    for (int byte; (byte = getc(rule)) != EOF;) {
        int next = byte == '\\' || byte == '$' ? getc(rule) : EOF;
        bool is_escape = next != EOF && strchr(byte == '$' ? "$" : " \t#\n", next);
        if (is_escape)
            byte = next;
        else
            ungetc(next, rule);
        if (byte != '\n' && (byte != ' ' || is_escape))
            text_append(&word, &(char){(char)byte}, 1);
        else if (word.length)
            break;
    }
    const char *copy = word.length ? arena_format(arena, "%s", word.bytes) : NULL;
    text_free(&word);
    return copy;
}

static bool is_unchanged_since(const char *path, struct timespec start)
{
    struct stat facts;
    return stat(path, &facts) == 0 &&
           (facts.st_ctim.tv_sec != start.tv_sec ? facts.st_ctim.tv_sec < start.tv_sec
                                                 : facts.st_ctim.tv_nsec < start.tv_nsec);
}

/* Those that skc generated, beside the rule, are left out. */
static bool add_headers(Arena *arena, const char *path, Strings *headers)
{
    const char *generated = resolve_path(arena, path_folder(arena, path));
    FILE *rule = fopen(path, "re");
    if (!rule)
        return false;
    bool has_target = next_word(arena, rule);
    for (const char *header; (header = next_word(arena, rule));)
        if (strcmp(resolve_path(arena, path_folder(arena, header)), generated) != 0)
            LIST_PUSH(arena, *headers, header);
    fclose(rule);
    return has_target;
}

/* False if they are unknown, or one may not be what the product was made from. */
static bool list_headers(Arena *arena, const char *folder, struct timespec start, Strings *headers)
{
    DIR *listing = opendir(folder);
    bool is_certain = listing;
    for (struct dirent *entry; is_certain && (entry = readdir(listing));)
        if (has_extension(entry->d_name, ".d"))
            is_certain =
                add_headers(arena, arena_format(arena, "%s/%s", folder, entry->d_name), headers);
    if (listing)
        closedir(listing);
    LIST_EACH (header, *headers)
        is_certain = is_certain && is_unchanged_since(*header, start);
    return is_certain && headers->count;
}

const char *find_cached_program(Compilation *first)
{
    Command command = *first->command;
    if (command.sources.count > 1 || command.c_inputs.count)
        return link_product(&command, first);
    CacheSlot slot;
    const char *path = cache_find(&slot, &command, key_of(first));
    if (path)
        return path;
    command.lists_headers = slot.path;
    struct timespec start;
    clock_gettime(CLOCK_REALTIME, &start);
    Strings headers = {0};
    path = link_product(&command, first);
    bool is_certain =
        path && slot.path &&
        list_headers(command.arena, path_folder(command.arena, path), start, &headers);
    cache_keep(&slot, is_certain ? path : NULL, headers);
    return path;
}

bool link_to_cached_library(const Command *command)
{
    if (!command->is_shared || !command->omits_host_code || !command->output ||
        command->sources.count > 1)
        return fail("--cached needs --shared, --no-host-code, -o and one source");
    Compilation *compilation = compilation_read(command, command->sources.items[0]);
    if (!compilation)
        return false;
    CacheSlot slot = {0};
    bool may_keep = !command->c_inputs.count && !compilation->diagnostics.error_count;
    const char *path = may_keep ? cache_find(&slot, command, key_of(compilation)) : NULL;
    if (!path) {
        path = compilation_lower(compilation) ? link_product(command, compilation) : NULL;
        path = cache_keep(&slot, path, (Strings){0});
    }
    compilation_end(compilation);
    if (path && path == slot.path)
        return symlink(path, command->output) == 0 ||
               fail("cannot write '%s': %s", command->output, strerror(errno));
    Outputs outputs = {.arena = command->arena};
    return path && copy_product(&outputs, path, command->output) && outputs_commit(&outputs);
}
