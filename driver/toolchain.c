/* Everything is built in a scratch folder. The C compiler is started without a shell, so file names
 * stay text whatever they hold. */
#include "driver/toolchain.h"

#include "driver/messages.h"
#include "driver/paths.h"
#include "driver/scratch.h"

#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* In a checkout include/ and lib/ are beside skc; once installed, beside its folder. */
static const char *find_home(Arena *arena)
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self)) {
        fail("cannot tell where skc is installed: /proc/self/exe: %s", strerror(errno));
        return NULL;
    }
    const char *home = self;
    for (int level = 0; level < 2; level++) {
        home = path_folder(arena, home);
        if (access(arena_format(arena, "%s/include/sk_abi.h", home), R_OK) == 0)
            return home;
    }
    fail("cannot find include/sk_abi.h beside '%s' or its folder; install skc with 'make install'",
         self);
    return NULL;
}

bool toolchain_start(Toolchain *toolchain, const Command *command, Product product)
{
    *toolchain = (Toolchain){.command = command, .product = product};
    toolchain->home = find_home(command->arena);
    toolchain->folder = toolchain->home ? scratch_folder(command->arena) : NULL;
    return toolchain->folder != NULL;
}

static const char *write_generated(Toolchain *toolchain, const Compilation *compilation, Emit what)
{
    Arena *arena = toolchain->command->arena;
    const char *name =
        arena_format(arena, "%s.%c", path_base(compilation->path), what == EMIT_C ? 'c' : 'h');
    const char *path = scratch_file(arena, toolchain->folder, name);
    Outputs outputs = {.arena = arena};
    Text text = {0};
    compilation_print(&text, compilation, what);
    bool is_written = !compilation->diagnostics.error_count && output_text(&outputs, path, &text) &&
                      outputs_commit(&outputs);
    text_free(&text);
    return is_written ? path : NULL;
}

bool toolchain_add(Toolchain *toolchain, const Compilation *compilation)
{
    Arena *arena = toolchain->command->arena;
    LIST_EACH (other, toolchain->sources)
        if (strcmp(path_base(*other), path_base(compilation->path)) == 0)
            return fail("'%s' and '%s' have the same name, so their C names would clash", *other,
                        compilation->path);
    const char *code = write_generated(toolchain, compilation, EMIT_C);
    LIST_PUSH(arena, toolchain->sources, compilation->path);
    LIST_PUSH(arena, toolchain->generated, code);
    return code && write_generated(toolchain, compilation, EMIT_HEADER);
}

typedef struct {
    Arena *arena;
    Strings words;
} Invocation;

static void add(Invocation *cc, const char *word)
{
    LIST_PUSH(cc->arena, cc->words, word);
}

/* `path` as something that a C compiler cannot take for an option or a response file. */
static const char *plain_path(Arena *arena, const char *path)
{
    return strchr("-@=$", *path) ? arena_format(arena, "./%s", path) : path;
}

static void add_folder(Invocation *cc, const char *option, const char *folder)
{
    add(cc, option);
    add(cc, plain_path(cc->arena, folder));
}

/* $CC may hold options, unless the whole of it names a program. */
static Invocation c_compiler(Arena *arena)
{
    Invocation cc = {.arena = arena};
    const char *text = getenv("CC");
    if (text && strchr(text, '/') && access(text, X_OK) == 0)
        add(&cc, text);
    for (const char *at = cc.words.count || !text ? "" : text; *(at += strspn(at, " \t"));) {
        size_t length = strcspn(at, " \t");
        add(&cc, arena_string(arena, at, length));
        at += length;
    }
    if (!cc.words.count)
        add(&cc, "cc");
    return cc;
}

static bool execute(Invocation *cc)
{
    const char *name = cc->words.items[0];
    add(cc, NULL);
    pid_t child = 0;
    int error = posix_spawnp(&child, name, NULL, NULL, (char *const *)cc->words.items, environ);
    if (error)
        return fail("cannot run the C compiler '%s': %s; set CC to one", name, strerror(error));
    scratch_set_child(child);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    scratch_set_child(0);
    if (WIFSIGNALED(status))
        return fail("the C compiler '%s' was stopped: %s", name, strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == 0 || fail("the C compiler '%s' failed", name);
}

/* `source` is the file that the user wrote, whose folder is searched first. */
static bool compile_object(const Toolchain *toolchain, const char *code, const char *source,
                           const char *object)
{
    const Command *command = toolchain->command;
    const Options *options = &command->options;
    Invocation cc = c_compiler(command->arena);
    add(&cc, options->debug && options->plain ? "-O0" : "-O2");
    if (options->debug)
        add(&cc, "-g");
    if (toolchain->product != PRODUCT_EXECUTABLE)
        add(&cc, "-fPIC");
    LIST_EACH (define, options->defines)
        add(&cc, arena_format(cc.arena, "-D%s", *define));
    add_folder(&cc, "-I", toolchain->folder);
    add_folder(&cc, "-iquote", path_folder(cc.arena, source));
    LIST_EACH (folder, options->include_folders)
        add_folder(&cc, "-I", *folder);
    add_folder(&cc, "-I", arena_format(cc.arena, "%s/include", toolchain->home));
    /* Last of all, so that a user's math.h does not stand in for the system's. */
    LIST_EACH (other, command->sources)
        add_folder(&cc, "-idirafter", path_folder(cc.arena, *other));
    LIST_EACH (other, command->c_inputs)
        if (**other != '-')
            add_folder(&cc, "-idirafter", path_folder(cc.arena, *other));
    if (command->header_rule) {
        add(&cc, "-MD");
        add_folder(&cc, "-MF", command->header_rule);
    }
    add(&cc, "-c");
    add(&cc, plain_path(cc.arena, code));
    add(&cc, "-o");
    add(&cc, object);
    return execute(&cc);
}

static bool add_object(const Toolchain *toolchain, Invocation *linker, const char *code,
                       const char *source)
{
    const char *name = arena_format(linker->arena, "%d.o", linker->words.count);
    const char *object = scratch_file(linker->arena, toolchain->folder, name);
    add(linker, object);
    return compile_object(toolchain, code, source, object);
}

static bool add_c_inputs(const Toolchain *toolchain, Invocation *linker)
{
    bool has_cpp = false;
    LIST_EACH (each, toolchain->command->c_inputs) {
        const char *input = *each;
        bool is_cpp = has_extension(input, ".cc") || has_extension(input, ".cpp") ||
                      has_extension(input, ".cxx");
        has_cpp |= is_cpp;
        if (*input == '-')
            add(linker, input);
        else if (!is_cpp && !has_extension(input, ".c"))
            add(linker, plain_path(linker->arena, input));
        else if (!add_object(toolchain, linker, input, input))
            return false;
    }
    if (has_cpp)
        add(linker, "-lstdc++");
    return true;
}

/* A program takes its own copy of libsk and so runs anywhere; libraries must share one. */
static void add_runtime(const Toolchain *toolchain, Invocation *linker)
{
    const char *folder = arena_format(linker->arena, "%s/lib", toolchain->home);
    if (toolchain->product == PRODUCT_EXECUTABLE)
        add(linker, arena_format(linker->arena, "%s/libsk.a", folder));
    else
        add(linker, "-shared");
    if (toolchain->product == PRODUCT_LIBRARY) {
        add(linker, arena_format(linker->arena, "-L%s", folder));
        add(linker, "-l:libsk.so.1");
        add(linker, "-Xlinker");
        add(linker, arena_format(linker->arena, "-rpath=%s", folder));
    }
    add(linker, "-lm");
    add(linker, "-lpthread");
    add(linker, "-ldl");
}

const char *toolchain_link(Toolchain *toolchain)
{
    Invocation linker = c_compiler(toolchain->command->arena);
    for (int i = 0; i < toolchain->generated.count; i++)
        if (!add_object(toolchain, &linker, toolchain->generated.items[i],
                        toolchain->sources.items[i]))
            return NULL;
    if (!add_c_inputs(toolchain, &linker))
        return NULL;
    add_runtime(toolchain, &linker);
    const char *product = scratch_file(linker.arena, toolchain->folder, "product");
    add(&linker, "-o");
    add(&linker, product);
    return execute(&linker) ? product : NULL;
}
