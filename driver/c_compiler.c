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

static bool execute(Invocation *cc, const char *log)
{
    const char *name = cc->words.items[0];
    add(cc, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (log)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log,
                                         O_WRONLY | O_CREAT | O_APPEND, 0600);
    pid_t child = 0;
    int error = posix_spawnp(&child, name, &actions, NULL, (char *const *)cc->words.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    int status = 0;
    scratch_set_child(error ? 0 : child);
    while (!error && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    scratch_set_child(0);
    if (log)
        return !error && status == 0;
    if (error)
        return fail("cannot run the C compiler '%s': %s; set CC to one", name, strerror(error));
    if (WIFSIGNALED(status))
        return fail("the C compiler '%s' was stopped: %s", name, strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == 0 || fail("the C compiler '%s' failed", name);
}

const char *compile_object(Toolchain *toolchain, const char *code, const char *source,
                           const char *log)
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
    const char *name = arena_format(cc.arena, "%d.o", toolchain->object_count++);
    const char *object = scratch_file(cc.arena, toolchain->folder, name);
    add(&cc, object);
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
