/* One table says how each option is spelt, which commands take it and what it does; the parser and
 * --help both read it. */
#include "driver/command_line.h"

#include "driver/messages.h"
#include "driver/paths.h"
#include "ir/passes/passes.h"
#include "stdlib/embedded.h"
#include "support/warnings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    COMPILING = 1 << ACTION_COMPILE,
    BUILDING = 1 << ACTION_BUILD,
    RUNNING = 1 << ACTION_RUN,
    ALWAYS = COMPILING | BUILDING | RUNNING,
    OLDEST_ARCH = 75,
};

typedef enum { SETS_FLAG, SETS_STRING, ADDS_STRING, CALLS } Effect;

typedef struct {
    const char *name;
    const char *value; /* its name in --help, or NULL if there is none */
    int actions;
    Effect effect;
    size_t field;
    bool (*handle)(Command *command, const char *value);
    const char *help; /* NULL for one that is not meant for users, or is accepted because C
                         compilers have it */
} Option;

static const char *const ACTION_NAMES[] = {
    [ACTION_BUILD] = "build", [ACTION_RUN] = "run", [ACTION_DEVICES] = "devices"};

static bool is_identifier(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (text[i] != '_' && !isalnum((unsigned char)text[i]))
            return false;
    return !isdigit((unsigned char)text[0]);
}

static bool set_emit(Command *command, const char *value)
{
    static const char *const NAMES[] = {
        [EMIT_HEADER] = "header",     [EMIT_C] = "c",        [EMIT_PTX] = "ptx",
        [EMIT_OPENCL] = "opencl",     [EMIT_CPP] = "c++",    [EMIT_IR] = "ir",
        [EMIT_ROUTINES] = "routines", [EMIT_INDEX] = "index"};
    for (int i = EMIT_HEADER; i < COUNT_OF(NAMES); i++) {
        if (strcmp(value, NAMES[i]) == 0) {
            command->emit = (Emit)i;
            return true;
        }
    }
    return fail("--emit takes ptx, opencl, c, c++, header, ir, routines or index, not '%s'", value);
}

static bool set_print_after(Command *command, const char *value)
{
    const char *known = "lower";
    bool is_known = strcmp(value, known) == 0;
    for (int i = 0; pass_name(i); i++) {
        is_known |= strcmp(value, pass_name(i)) == 0;
        if (!strstr(known, pass_name(i)))
            known = arena_format(command->arena, "%s, %s", known, pass_name(i));
    }
    command->options.print_after = value;
    return is_known || fail("there is no pass '%s'; the passes are %s", value, known);
}

static bool set_arch(Command *command, const char *value)
{
    size_t digits = strncmp(value, "sm_", 3) == 0 ? strspn(value + 3, "0123456789") : 0;
    if (digits < 2 || digits > 3 || value[3 + digits])
        return fail("--arch takes a name such as sm_80, not '%s'", value);
    command->options.arch = (int)strtol(value + 3, NULL, 10);
    return command->options.arch >= OLDEST_ARCH ||
           fail("%s is too old: skc supports sm_%d and later", value, OLDEST_ARCH);
}

static bool set_host(Command *command, const char *value)
{
    command->options.host = strcmp(value, "c++") == 0 ? HOST_CPP : HOST_C;
    return command->options.host == HOST_CPP || strcmp(value, "c") == 0 ||
           fail("--host takes c or c++, not '%s'", value);
}

static bool set_prefix(Command *command, const char *value)
{
    command->options.prefix = value;
    return is_identifier(value, strlen(value)) ||
           fail("--prefix '%s' cannot begin a C identifier", value);
}

static bool set_schedule(Command *command, const char *value)
{
    for (const char *at = value;; at++) {
        size_t key = strcspn(at, "=,");
        size_t digits = at[key] == '=' ? strspn(at + key + 1, "0123456789") : 0;
        if (!key || !is_identifier(at, key) || !digits || digits > 9)
            break;
        at += key + 1 + digits;
        if (!*at) {
            const char *earlier = command->options.schedule;
            command->options.schedule =
                earlier ? arena_format(command->arena, "%s,%s", earlier, value) : value;
            return true;
        }
        if (*at != ',')
            break;
    }
    return fail("--schedule takes key=number,..., not '%s'", value);
}

static bool set_instance(Command *command, const char *value)
{
    command->options.instance = value;
    command->omits_host_code = true;
    return true;
}

static bool add_define(Command *command, const char *value)
{
    size_t length = strcspn(value, "=(");
    LIST_PUSH(command->arena, command->options.defines, value);
    return (length && is_identifier(value, length)) ||
           fail("-D takes NAME or NAME=TEXT, not '%s'", value);
}

static bool add_include_folder(Command *command, const char *value)
{
    LIST_PUSH(command->arena, command->options.include_folders, value);
    return true;
}

static bool set_optimised(Command *command, const char *value)
{
    (void)value;
    command->options.plain = false;
    return true;
}

static bool set_colour(Command *command, const char *value)
{
    command->colour = strcmp(value, "auto") == 0 ? NULL : value;
    return !command->colour || strcmp(value, "always") == 0 || strcmp(value, "never") == 0 ||
           fail("--color takes always, never or auto, not '%s'", value);
}

/* NAME or no-NAME. `all` and `extra` are accepted because C compilers have them. */
static bool set_warning(Command *command, const char *value)
{
    bool is_off = strncmp(value, "no-", 3) == 0;
    Suggestion suggestion = {.written = is_off ? value + 3 : value};
    const char *known = "";
    for (Warning warning = 0; warning < WARNING_COUNT; warning++) {
        uint64_t bit = (uint64_t)1 << warning, others = command->silenced_warnings & ~bit;
        if (strcmp(suggestion.written, warning_name(warning)) == 0) {
            command->silenced_warnings = is_off ? others | bit : others;
            return true;
        }
        suggestion_offer(&suggestion, warning_name(warning));
        known = arena_format(command->arena, "%s%s%s", known, *known ? ", " : "; the names are ",
                             warning_name(warning));
    }
    return strcmp(value, "all") == 0 || strcmp(value, "extra") == 0 ||
           fail("unknown warning in '-W%s'%s", value,
                suggestion.best ? did_you_mean(command->arena, suggestion.best) : known);
}

static bool set_library(Command *command, const char *value)
{
    size_t length = 0;
    command->library = path_stem(command->arena, value);
    const char *path = arena_format(command->arena, "%s.sk", command->library);
    LIST_PUSH(command->arena, command->sources, path);
    return library_file_text(path, &length) ||
           fail("--library takes a name such as image, blas or fft, not '%s'", value);
}

static bool set_depth(Command *command, const char *value)
{
    command->depth = strcmp(value, "8") == 0 ? 8 : strcmp(value, "16") == 0 ? 16 : 0;
    return command->depth || fail("--depth takes 8 or 16, not '%s'", value);
}

static bool add_library(Command *command, const char *value)
{
    LIST_PUSH(command->arena, command->c_inputs, arena_format(command->arena, "-l%s", value));
    return true;
}

static bool add_library_folder(Command *command, const char *value)
{
    LIST_PUSH(command->arena, command->c_inputs, arena_format(command->arena, "-L%s", value));
    return true;
}

#define FLAG(member) SETS_FLAG, offsetof(Command, member), NULL
#define STRING(member) SETS_STRING, offsetof(Command, member), NULL
#define STRINGS(member) ADDS_STRING, offsetof(Command, member), NULL
#define CALL(function) CALLS, 0, function

static const Option OPTIONS[] = {
    {"-o", "FILE", COMPILING | BUILDING, STRING(output), "where --emit or build writes"},
    {"--out-dir", "DIR", COMPILING, STRING(output_folder), "where the four files go"},
    {"--emit", "WHAT", COMPILING, CALL(set_emit),
     "ptx, opencl, c, c++, header, ir, routines or index"},
    {"--instance", "NAME<...>", ALWAYS, CALL(set_instance), "compile only this routine"},
    {"--prefix", "TEXT", ALWAYS, CALL(set_prefix), "begins C names, in place of the file's name"},
    {"-D", "NAME[=TEXT]", ALWAYS, CALL(add_define), "define a macro"},
    {"-I", "DIR", ALWAYS, CALL(add_include_folder), "search DIR for included files"},
    {"-O0", NULL, ALWAYS, FLAG(options.plain), "the plain translation: no fusion, no tiling"},
    {"-g", NULL, ALWAYS, FLAG(options.debug), "source lines and variables for a debugger"},
    {"--line-info", NULL, ALWAYS, FLAG(options.line_info), "source lines in PTX, for profilers"},
    {"--check", NULL, ALWAYS, FLAG(options.check), "fail on a subscript that is out of range"},
    {"--fast-math", NULL, ALWAYS, FLAG(options.fast_math),
     "approximate float /, exp and such; reorder sums"},
    {"--arch", "sm_NN", ALWAYS, CALL(set_arch), "the oldest NVIDIA GPU to support (sm_75)"},
    {"--explain", NULL, ALWAYS, FLAG(options.explain), "say what was fused, tiled, vectorised"},
    {"--print-after", "PASS", ALWAYS, CALL(set_print_after), "print the IR after a pass"},
    {"--schedule", "KEY=N,...", ALWAYS, CALL(set_schedule), "override the scheduler's choices"},
    {"--host", "c|c++", ALWAYS, CALL(set_host), "the language of the file's own host code"},
    {"--no-host-code", NULL, COMPILING | BUILDING, FLAG(omits_host_code),
     "leave out the file's own host code"},
    {"-MD", NULL, COMPILING | BUILDING, FLAG(writes_dependencies), "write dependencies for make"},
    {"-MF", "FILE", COMPILING | BUILDING, STRING(dependency_file), "write them to FILE"},
    {"-Werror", NULL, ALWAYS, FLAG(warnings_are_errors), "make warnings errors"},
    {"-W", "no-NAME", ALWAYS, CALL(set_warning), "turn off the warning that ends in [-WNAME]"},
    {"-fsyntax-only", NULL, ALWAYS, FLAG(syntax_only), "check the source and write nothing"},
    {"--stdin", NULL, COMPILING, FLAG(reads_stdin), "the source's text is on standard input"},
    {"--color", "WHEN", ALWAYS, CALL(set_colour), "colour diagnostics: always, never or auto"},
    {"--shared", NULL, BUILDING, FLAG(is_shared), "build: make a shared library"},
    {"-l", "NAME", BUILDING | RUNNING, CALL(add_library), "build, run: link a library"},
    {"-L", "DIR", BUILDING | RUNNING, CALL(add_library_folder), "build, run: search DIR for it"},
    {"--library", "NAME", RUNNING, CALL(set_library),
     "run: image, blas and so on, in place of a file"},
    {"--shape", "[NAME=]H,W", RUNNING, STRINGS(shapes), "run: the extents of outputs"},
    {"--depth", "8|16", RUNNING, CALL(set_depth), "run: the bits of an output image's samples"},
    {"--time", NULL, RUNNING, FLAG(is_timed), "run: print the median time of the call"},
    {"--cached", NULL, BUILDING, FLAG(is_cached), NULL}, /* for Python; see cached_builds.h */
    {"-O", NULL, ALWAYS, CALL(set_optimised), NULL},
    {"-O1", NULL, ALWAYS, CALL(set_optimised), NULL},
    {"-O2", NULL, ALWAYS, CALL(set_optimised), NULL},
    {"-O3", NULL, ALWAYS, CALL(set_optimised), NULL},
};

static bool is_long(const Option *option)
{
    return option->name[1] == '-';
}

void print_help(void)
{
    puts("usage: skc [options] FILE.sk...\n"
         "           write FILE.sk.h, FILE.sk.c, FILE.ptx and FILE.cl\n"
         "       skc build [options] FILE.sk... [FILE.c...] [-o PROGRAM]\n"
         "           make an executable or a shared library, through $CC\n"
         "       skc run [options] FILE.sk [-- ARGUMENT...]\n"
         "           run a file that has main\n"
         "       skc run [options] FILE.sk [ENTRY] NAME=VALUE...\n"
         "           call one entry on numbers, .npy arrays and PNG, JPEG, TIFF or PNM images\n"
         "           many files: src='photos/*.jpg' dst='out/{}.png'; video: src=- dst=ppm:-\n"
         "       skc run FILE.sk [ENTRY] --help, skc run --library image [ENTRY] --help\n"
         "           describe the entries\n"
         "       skc devices\n"
         "           list the devices, and the one that will be chosen\n\n"
         "options:");
    for (const Option *option = OPTIONS; option->help; option++) {
        bool is_joined = !option->value || option->handle == set_warning;
        const char *joint = is_joined ? "" : is_long(option) ? "=" : " ";
        int width = printf("  %s%s%s", option->name, joint, option->value ? option->value : "");
        printf("%*s%s\n", 26 - width, "", option->help);
    }
    puts("  --help, --version\n\n"
         "environment: SK_BACKEND=cuda|opencl|cpu, SK_DEVICE=N, SK_THREADS=N, SK_PROFILE=1, CC,\n"
         "             SK_CACHE_DIR=DIR, SK_CACHE_MIB=N");
}

/* Sets `attached` to a value written in the same word, as in -DX and --emit=c. */
static const Option *find_option(const char *word, const char **attached)
{
    for (int i = 0; i < COUNT_OF(OPTIONS); i++) {
        const Option *option = &OPTIONS[i];
        size_t length = strlen(option->name);
        if (strncmp(word, option->name, length) != 0)
            continue;
        if (!word[length])
            return option;
        if (option->value && (!is_long(option) || word[length] == '=')) {
            *attached = word + length + is_long(option);
            return option;
        }
    }
    return NULL;
}

static bool refuse_option(Command *command, const char *word)
{
    Suggestion suggestion = {.written = arena_string(command->arena, word, strcspn(word, "="))};
    for (int i = 0; i < COUNT_OF(OPTIONS); i++) {
        if (strcmp(suggestion.written, OPTIONS[i].name) == 0)
            return fail("%s takes no value", OPTIONS[i].name);
        suggestion_offer(&suggestion, OPTIONS[i].name);
    }
    suggestion_offer(&suggestion, "--help");
    suggestion_offer(&suggestion, "--version");
    return fail("unknown option '%s'%s", word, did_you_mean(command->arena, suggestion.best));
}

static bool apply_option(Command *command, const Option *option, const char *value)
{
    if (!(option->actions & (1 << command->action))) {
        if (command->action == ACTION_COMPILE)
            return fail("%s is an option of 'skc %s'", option->name,
                        option->actions & BUILDING ? "build" : "run");
        return fail("'skc %s' does not take %s", ACTION_NAMES[command->action], option->name);
    }
    if (option->value && (!value || (!*value && option->handle != set_prefix)))
        return fail("%s needs a value: %s", option->name, option->value);
    if (option->actions == ALWAYS && option->handle != set_colour) {
        LIST_PUSH(command->arena, command->build_words, option->name);
        LIST_PUSH(command->arena, command->build_words, value);
    }
    void *field = (char *)command + option->field;
    switch (option->effect) {
    case SETS_FLAG: *(bool *)field = true; break;
    case SETS_STRING: *(const char **)field = value; break;
    case ADDS_STRING: LIST_PUSH(command->arena, *(Strings *)field, value); break;
    case CALLS: return option->handle(command, value);
    }
    return true;
}

static bool is_c_input(const char *path)
{
    static const char *const EXTENSIONS[] = {".c", ".cc", ".cpp", ".cxx", ".o", ".a", ".so"};
    for (int i = 0; i < COUNT_OF(EXTENSIONS); i++)
        if (has_extension(path, EXTENSIONS[i]))
            return true;
    return false;
}

static bool add_operand(Command *command, const char *word)
{
    Arena *arena = command->arena;
    bool follows_file = command->action == ACTION_RUN && command->sources.count > 0;
    if (follows_file && (strchr(word, '=') || !(is_stream_source(word) || is_c_input(word)))) {
        LIST_PUSH(arena, command->words, word);
    } else if (command->action != ACTION_COMPILE && is_c_input(word)) {
        LIST_PUSH(arena, command->c_inputs,
                  *word == '-' ? arena_format(arena, "./%s", word) : word);
    } else if (is_stream_source(word)) {
        LIST_PUSH(arena, command->sources, word);
    } else {
        Suggestion suggestion = {.written = word};
        for (int i = ACTION_BUILD; command->action == ACTION_COMPILE && i <= ACTION_DEVICES; i++)
            suggestion_offer(&suggestion, ACTION_NAMES[i]);
        return fail("'%s' is not a command or a .sk, .br or .bri file%s", word,
                    did_you_mean(arena, suggestion.best));
    }
    return true;
}

static bool check_combination(const Command *command)
{
    bool is_many = command->sources.count > 1;
    if (command->action == ACTION_DEVICES)
        return command->sources.count + command->c_inputs.count == 0 ||
               fail("'skc devices' takes no files");
    if (!command->sources.count)
        return fail("no .sk or .br file was given; see 'skc --help'");
    if (is_many && (command->library || command->reads_stdin))
        return fail("--library and --stdin stand for the only source");
    if (command->action != ACTION_COMPILE)
        return true;
    if (command->output && command->emit == EMIT_ALL && !command->options.print_after)
        return fail("-o names one file, so it needs --emit; use --out-dir for all four, or "
                    "'skc build' for a program");
    if (command->emit == EMIT_CPP && command->options.host != HOST_CPP)
        return fail("--emit=c++ needs --host=c++");
    if (command->output_folder && command->emit != EMIT_ALL)
        return fail("--emit writes to standard output or -o, not to --out-dir");
    if (is_many && (command->emit != EMIT_ALL || command->output || command->dependency_file))
        return fail("--emit, -o and -MF take one source file");
    return true;
}

/* A source whose name starts with a dash is a file unless it spells an option with its value. */
static bool is_operand(const char *word, const Option *option)
{
    return word[0] != '-' || (!option && is_stream_source(word) && !strchr(word, '='));
}

static bool parse_words(Command *command, char **word, char **end)
{
    bool options_ended = false;
    for (; word < end; word++) {
        const char *value = NULL;
        const Option *option = find_option(*word, &value);
        if (options_ended && command->action == ACTION_RUN && command->sources.count) {
            LIST_PUSH(command->arena, command->program_args, *word);
        } else if (!options_ended && strcmp(*word, "--") == 0) {
            options_ended = true;
        } else if (options_ended || is_operand(*word, option)) {
            if (!add_operand(command, *word))
                return false;
            options_ended &= command->action != ACTION_RUN;
        } else if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            command->describes_entries = command->action == ACTION_RUN;
            if (command->describes_entries)
                continue;
            command->action = ACTION_HELP;
            return true;
        } else if (strcmp(*word, "--version") == 0) {
            command->action = ACTION_VERSION;
            return true;
        } else if (!option) {
            return refuse_option(command, *word);
        } else {
            if (option->value && !value && word + 1 < end)
                value = *++word;
            if (!apply_option(command, option, value))
                return false;
        }
    }
    if (command->describes_entries && !command->sources.count)
        command->action = ACTION_HELP;
    return command->action == ACTION_HELP || check_combination(command);
}

bool parse_command_line(Arena *arena, int count, char **words, Command *command)
{
    *command = (Command){.arena = arena};
    for (int i = ACTION_BUILD; count > 1 && i <= ACTION_DEVICES; i++)
        if (strcmp(words[1], ACTION_NAMES[i]) == 0)
            command->action = (Action)i;
    if (!parse_words(command, words + 1 + (command->action != ACTION_COMPILE), words + count))
        return false;
    command->writes_dependencies |= command->dependency_file != NULL;
    return true;
}
