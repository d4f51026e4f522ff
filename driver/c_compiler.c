/* The C compiler is started without a shell, so file names stay text whatever they hold. */
#include "driver/c_compiler.h"

#include "driver/messages.h"
#include "driver/paths.h"
#include "driver/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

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

static Run start(Invocation *cc, const char *log)
{
    Run run = {.program = cc->words.items[0]};
    add(cc, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (log)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log,
                                         O_WRONLY | O_CREAT | O_APPEND, 0600);
    run.error = posix_spawnp(&run.child, run.program, &actions, NULL,
                             (char *const *)cc->words.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (!run.error)
        scratch_replace_child(0, run.child);
    return run;
}

bool finish_run(Run run, bool is_quiet)
{
    const char *name = run.program;
    if (run.error)
        return !is_quiet &&
               fail("cannot run the C compiler '%s': %s; set CC to one", name, strerror(run.error));
    int status = 0;
    while (waitpid(run.child, &status, 0) < 0 && errno == EINTR)
        continue;
    scratch_replace_child(run.child, 0);
    if (is_quiet)
        return status == 0;
    if (WIFSIGNALED(status))
        return fail("the C compiler '%s' was stopped: %s", name, strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == 0 || fail("the C compiler '%s' failed", name);
}

static bool execute(Invocation *cc, const char *log)
{
    return finish_run(start(cc, log), log != NULL);
}

/* Ends the command line, and returns the object file. */
static const char *add_compilation(Toolchain *toolchain, Invocation *cc, const char *code)
{
    const Options *options = &toolchain->command->options;
    add(cc, options->debug && options->plain ? "-O0" : "-O2");
    if (options->debug)
        add(cc, "-g");
    if (toolchain->product != PRODUCT_EXECUTABLE)
        add(cc, "-fPIC");
    add_folder(cc, "-I", arena_format(cc->arena, "%s/include", toolchain->home));
    add(cc, "-c");
    add(cc, plain_path(cc->arena, code));
    add(cc, "-o");
    const char *name = arena_format(cc->arena, "%d.o", toolchain->object_count++);
    const char *object = scratch_file(cc->arena, toolchain->folder, name);
    add(cc, object);
    return object;
}

Run start_compiling_kernels(Toolchain *toolchain, const char *code, const char **object)
{
    Invocation cc = c_compiler(toolchain->command->arena);
    *object = add_compilation(toolchain, &cc, code);
    return start(&cc, NULL);
}

const char *compile_object(Toolchain *toolchain, const char *code, const char *source,
                           const char *log)
{
    const Command *command = toolchain->command;
    const Options *options = &command->options;
    Invocation cc = c_compiler(command->arena);
    LIST_EACH (define, options->defines)
        add(&cc, arena_format(cc.arena, "-D%s", *define));
    add_folder(&cc, "-I", toolchain->folder);
    add_folder(&cc, "-iquote", path_folder(cc.arena, source));
    LIST_EACH (folder, options->include_folders)
        add_folder(&cc, "-I", *folder);
    /* Last of all, so that a user's math.h does not stand in for the system's. */
    LIST_EACH (other, command->sources)
        add_folder(&cc, "-idirafter", path_folder(cc.arena, *other));
    LIST_EACH (other, command->c_inputs)
        if (**other != '-')
            add_folder(&cc, "-idirafter", path_folder(cc.arena, *other));
    const char *object = add_compilation(toolchain, &cc, code);
    if (command->lists_headers) {
        add(&cc, "-MD");
        add(&cc, "-MF");
        add(&cc, scratch_file(cc.arena, toolchain->folder,
                              arena_format(cc.arena, "%s.d", path_base(object))));
    }
    return execute(&cc, log) ? object : NULL;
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

const char *link_objects(const Toolchain *toolchain, Strings inputs, const char *log)
{
    Invocation linker = c_compiler(toolchain->command->arena);
    LIST_EACH (input, inputs)
        add(&linker, **input == '-' ? *input : plain_path(linker.arena, *input));
    add_runtime(toolchain, &linker);
    add(&linker, "-o");
    add(&linker, toolchain->linked);
    return execute(&linker, log) ? toolchain->linked : NULL;
}
