/* Runs the compiler's stages only as far as the requested output needs, and writes no file until
 * every source has compiled. */
#include "driver/compile.h"

#include "backends/backends.h"
#include "backends/host/host.h"
#include "backends/host/host_text.h"
#include "driver/index.h"
#include "driver/messages.h"
#include "driver/paths.h"
#include "driver/routines.h"
#include "ir/lower/lower.h"
#include "ir/passes/passes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The file's stem as an identifier. Bytes beyond ASCII keep their value, so that files named in
 * other scripts stay apart. */
static const char *default_prefix(Arena *arena, const char *path)
{
    const char *stem = path_stem(arena, path);
    const char *prefix = isdigit((unsigned char)*stem) ? "_" : "";
    for (const unsigned char *c = (const unsigned char *)stem; *c; c++)
        prefix = *c > 127 ? arena_format(arena, "%sx%02x", prefix, *c)
                          : arena_format(arena, "%s%c", prefix, isalnum(*c) ? *c : '_');
    /* The library's own names start with sk_. */
    return arena_format(arena, "%s%s_", strcmp(prefix, "sk") == 0 ? "_" : "", prefix);
}

static bool uses_colour(const Command *command)
{
    if (command->colour)
        return strcmp(command->colour, "always") == 0;
    const char *terminal = getenv("TERM"), *refusal = getenv("NO_COLOR");
    return isatty(STDERR_FILENO) && !(refusal && *refusal) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

/* An editor sends what is not yet saved. */
static Unit *read_standard_input(Compilation *c)
{
    char *text = NULL;
    size_t room = 0;
    ssize_t length = getdelim(&text, &room, '\0', stdin);
    arena_adopt(c->command->arena, text);
    return read_unit_from_memory(&c->names, &c->diagnostics, &c->options, c->path,
                                 length > 0 ? text : "", length > 0 ? (size_t)length : 0);
}

static Unit *read_source(Compilation *c)
{
    if (c->command->reads_stdin)
        return read_standard_input(c);
    if (!c->command->library)
        return read_unit(&c->names, &c->diagnostics, &c->options, c->path);
    const char *text = arena_format(c->command->arena, "#include <%s>\n", c->path);
    return read_unit_from_memory(&c->names, &c->diagnostics, &c->options, c->path, text,
                                 strlen(text));
}

Compilation *compilation_read(const Command *command, const char *path)
{
    Compilation *c = NEW(command->arena, Compilation);
    *c = (Compilation){.command = command, .path = path, .options = command->options};
    c->names.arena = command->arena;
    c->diagnostics.output = stderr;
    c->diagnostics.use_colour = uses_colour(command);
    c->diagnostics.warnings_are_errors = command->warnings_are_errors;
    c->diagnostics.silenced_warnings = command->silenced_warnings;
    if (!c->options.prefix)
        c->options.prefix = default_prefix(command->arena, path);
    c->unit = read_source(c);
    return c->unit ? c : NULL;
}

bool compilation_lower(Compilation *c)
{
    c->module = lower_unit(&c->names, &c->diagnostics, &c->options, c->unit);
    if (c->module)
        check_exported_names(c->module);
    if (!c->module || c->diagnostics.error_count)
        return false;
    if (c->options.print_after && strcmp(c->options.print_after, "lower") == 0)
        print_module(&c->listing, c->module);
    return true;
}

Compilation *compilation_start(const Command *command, const char *path)
{
    Compilation *compilation = compilation_read(command, path);
    if (compilation && compilation_lower(compilation))
        return compilation;
    compilation_end(compilation);
    return NULL;
}

void compilation_end(Compilation *compilation)
{
    if (!compilation)
        return;
    if (compilation->module)
        module_destroy(compilation->module);
    text_free(&compilation->listing);
}

static void print_explanation(FILE *report, const Explanation *explanation)
{
    Location at = explanation->location;
    if (at.file && at.file == explanation->entry->location.file)
        fprintf(report, "  line %d: %s\n", location_line(at), explanation->text);
    else if (at.file)
        fprintf(report, "  %s:%d: %s\n", at.file->path, location_line(at), explanation->text);
    else
        fprintf(report, "  %s\n", explanation->text);
}

/* Passes explain as they go; the reader wants one entry at a time. */
static void print_explanations(FILE *report, const Module *module)
{
    static const char *const KINDS[] = {"kernel", "pipeline", "reduction", "reduction to a stream",
                                        "scan"};
    typedef LIST(const Explanation *) Group;
    Map groups = {0};
    LIST(const Entry *) explained = {0};
    LIST_EACH (entry, module->entries)
        LIST_PUSH(module->arena, explained, *entry);
    LIST_EACH (level, module->levels)
        LIST_PUSH(module->arena, explained, *level);
    LIST_EACH (entry, explained)
        map_set(module->arena, &groups, *entry, NEW(module->arena, Group));
    LIST_EACH (explanation, module->explanations) {
        Group *group = map_get(&groups, explanation->entry);
        if (group)
            LIST_PUSH(module->arena, *group, explanation);
    }
    LIST_EACH (each, explained) {
        const Entry *entry = *each;
        const Group *group = map_get(&groups, entry);
        if (!group->count)
            continue;
        const SourceFile *file = entry->location.file ? entry->location.file : module->file;
        fprintf(report, "%s:%d: %s %s\n", file->path, location_line(entry->location),
                entry->is_level ? "each level of pipeline" : KINDS[entry->kind], entry->name);
        LIST_EACH (explanation, *group)
            print_explanation(report, *explanation);
    }
}

bool compilation_optimise(Compilation *compilation, FILE *report)
{
    run_passes(compilation->module, &compilation->listing);
    if (compilation->diagnostics.error_count)
        return false;
    if (compilation->options.explain)
        print_explanations(report, compilation->module);
    return true;
}

void compilation_print(Text *out, const Compilation *compilation, Emit what)
{
    const Module *module = compilation->module;
    if (what == EMIT_HEADER) {
        print_header(out, module);
    } else if (what == EMIT_C) {
        print_c_file(out, module, compilation->command->omits_host_code ? NULL : compilation->unit);
    } else if (what == EMIT_CPP) {
        print_cpp_file(out, module,
                       compilation->command->omits_host_code ? NULL : compilation->unit);
    } else if (what == EMIT_IR) {
        print_module(out, module);
    } else {
        print_banner(out, module);
        print_device_file(out, module, what == EMIT_PTX ? &PTX_PRINTER : &OPENCL_PRINTER);
    }
}

static void print_make_word(Text *out, const char *word)
{
    for (; *word; word++) {
        if (strchr(" \t#:", *word))
            text_put(out, "\\");
        else if (*word == '$')
            text_put(out, "$");
        text_append(out, word, 1);
    }
}

void print_dependencies(Text *out, Strings targets, const Unit *unit)
{
    LIST_EACH (target, targets) {
        text_put(out, target == targets.items ? "" : " ");
        print_make_word(out, *target);
    }
    text_put(out, ": ");
    print_make_word(out, unit->file->path);
    Text empty_rules = {0};
    LIST_EACH (path, unit->dependencies) {
        if (strcmp(*path, unit->file->path) == 0)
            continue;
        text_put(out, " \\\n  ");
        print_make_word(out, *path);
        print_make_word(&empty_rules, *path);
        text_put(&empty_rules, ":\n");
    }
    text_format(out, "\n%s", text_string(&empty_rules));
    text_free(&empty_rules);
}

/* CMake and Ninja take no comment in such a file, so one that -MF names has no mark. */
bool output_dependencies(Outputs *outputs, const Command *command, const char *default_path,
                         const Text *rules)
{
    if (command->dependency_file)
        return output_text(outputs, command->dependency_file, rules);
    Text marked = {0};
    text_format(&marked, "# " GENERATED_MARK ".\n%s", text_string(rules));
    bool is_written = output_generated_text(outputs, default_path, &marked);
    text_free(&marked);
    return is_written;
}

/* lens.sk.h and lens.sk.c keep the source's extension; lens.ptx and lens.cl replace it. */
static const char *generated_path(const Compilation *c, const char *extension, bool is_appended)
{
    Arena *arena = c->command->arena;
    const char *folder = c->command->output_folder;
    const char *name = is_appended ? path_base(c->path) : path_stem(arena, c->path);
    if (!folder)
        return arena_format(arena, "%s%s", name, extension);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    return arena_format(arena, "%s%s%s%s", folder, slash, name, extension);
}

static bool write_all_files(Outputs *outputs, const Compilation *c, Strings *targets)
{
    static const char *const EXTENSIONS[] = {[EMIT_HEADER] = ".h",
                                             [EMIT_C] = ".c",
                                             [EMIT_PTX] = ".ptx",
                                             [EMIT_OPENCL] = ".cl",
                                             [EMIT_CPP] = ".cpp"};
    int last = c->options.host == HOST_CPP ? EMIT_CPP : EMIT_OPENCL;
    bool is_written =
        !c->command->output_folder || make_folders(outputs->arena, c->command->output_folder);
    for (int what = EMIT_HEADER; is_written && what <= last; what++) {
        const char *path = generated_path(c, EXTENSIONS[what], what <= EMIT_C || what == EMIT_CPP);
        Text text = {0};
        compilation_print(&text, c, (Emit)what);
        is_written = !c->diagnostics.error_count && output_generated_text(outputs, path, &text);
        LIST_PUSH(outputs->arena, *targets, path);
        text_free(&text);
    }
    return is_written;
}

static bool write_one_file(Outputs *outputs, Compilation *c, Strings *targets)
{
    const char *path = c->command->output ? c->command->output : "-";
    if (is_same_file(path, c->path))
        return fail("-o names the source file '%s'", path);
    if (c->command->emit != EMIT_ALL && c->command->emit != EMIT_ROUTINES)
        compilation_print(&c->listing, c, c->command->emit);
    LIST_PUSH(outputs->arena, *targets, c->command->output ? path : generated_path(c, ".c", true));
    return !c->diagnostics.error_count && output_text(outputs, path, &c->listing);
}

static bool write_dependencies(Outputs *outputs, const Compilation *c, Strings targets)
{
    const Command *command = c->command;
    const char *beside_output = command->output && strcmp(command->output, "-") != 0
                                    ? arena_format(command->arena, "%s.d", command->output)
                                    : generated_path(c, ".d", true);
    Text text = {0};
    print_dependencies(&text, targets, c->unit);
    bool is_written = output_dependencies(outputs, command, beside_output, &text);
    text_free(&text);
    return is_written;
}

static bool needs_passes(const Command *command)
{
    const char *pass = command->options.print_after;
    if (command->options.explain || (pass && strcmp(pass, "lower") != 0))
        return true;
    if (command->syntax_only || command->emit == EMIT_HEADER)
        return false;
    return command->emit != EMIT_ALL || !pass;
}

/* Faults in the host code's stream syntax are found while it is printed. */
static bool check_host_code(Compilation *c)
{
    Text text = {0};
    if (!c->command->omits_host_code)
        print_host_text(&text, &c->diagnostics, c->unit, c->module);
    text_free(&text);
    return !c->diagnostics.error_count;
}

static bool compile_file(Outputs *outputs, Compilation *c)
{
    const Command *command = c->command;
    bool is_one_file = command->emit != EMIT_ALL || command->options.print_after;
    FILE *report = is_one_file && !command->output ? stderr : stdout;
    if (needs_passes(command) && !compilation_optimise(c, report))
        return false;
    if (command->syntax_only)
        return check_host_code(c) && output_text(outputs, "-", &c->listing);
    Strings targets = {0};
    if (is_one_file ? !write_one_file(outputs, c, &targets)
                    : !write_all_files(outputs, c, &targets))
        return false;
    return !command->writes_dependencies || write_dependencies(outputs, c, targets);
}

/* It checks no body, so it is quick even for a library. */
static bool list_command(const Command *command, Outputs *outputs)
{
    Compilation *c = compilation_read(command, command->sources.items[0]);
    Strings targets = {0};
    if (c)
        print_routines(&c->listing, list_routines(&c->names, &c->diagnostics, c->unit));
    bool is_listed = c && write_one_file(outputs, c, &targets) &&
                     (!command->writes_dependencies || write_dependencies(outputs, c, targets));
    compilation_end(c);
    return is_listed && outputs_commit(outputs);
}

/* An editor needs the index most while the source is faulty, so it is written all the same. */
static bool index_command(const Command *command, Outputs *outputs)
{
    if (command->output && is_same_file(command->output, command->sources.items[0]))
        return fail("-o names the source file '%s'", command->output);
    Compilation *c = compilation_read(command, command->sources.items[0]);
    if (!c)
        return false;
    bool is_sound = compilation_lower(c) && check_host_code(c);
    print_index(&c->listing, &c->names, c->unit);
    bool is_written = output_text(outputs, command->output ? command->output : "-", &c->listing) &&
                      outputs_commit(outputs);
    compilation_end(c);
    return is_written && is_sound;
}

bool compile_command(const Command *command)
{
    Outputs outputs = {.arena = command->arena};
    if (command->emit == EMIT_ROUTINES)
        return list_command(command, &outputs);
    if (command->emit == EMIT_INDEX)
        return index_command(command, &outputs);
    bool is_compiled = true;
    LIST_EACH (path, command->sources) {
        Compilation *compilation = compilation_start(command, *path);
        is_compiled = compilation && is_compiled && compile_file(&outputs, compilation);
        compilation_end(compilation);
    }
    return is_compiled && outputs_commit(&outputs);
}
