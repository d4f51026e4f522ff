/* A list that is emptied at exit and by a signal handler, which is why it is global. */
#include "driver/scratch.h"

#include "driver/messages.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct Scratch {
    struct Scratch *earlier;
    char path[];
} Scratch;

static const int INTERRUPTS[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};

static Scratch *volatile latest;
static volatile sig_atomic_t running_child;

static void remove_files(void)
{
    for (const Scratch *scratch = latest; scratch; scratch = scratch->earlier)
        if (unlink(scratch->path) != 0)
            rmdir(scratch->path);
}

static void on_interrupt(int number)
{
    if (running_child && kill(running_child, number) == 0)
        waitpid(running_child, NULL, 0);
    remove_files();
    signal(number, SIG_DFL);
    raise(number);
}

static void on_file_too_large(int number)
{
    (void)number; /* the write then fails with EFBIG, and is reported like a full disk */
}

static void install_handlers(void)
{
    atexit(scratch_remove_all);
    signal(SIGXFSZ, on_file_too_large);
    for (int i = 0; i < COUNT_OF(INTERRUPTS); i++)
        if (signal(INTERRUPTS[i], on_interrupt) == SIG_IGN)
            signal(INTERRUPTS[i], SIG_IGN);
}

void scratch_add(const char *path)
{
    if (!latest)
        install_handlers();
    size_t size = strlen(path) + 1;
    Scratch *scratch = checked_realloc(NULL, sizeof *scratch + size);
    memcpy(scratch->path, path, size);
    sigset_t mask = hold_interrupts();
    scratch->earlier = latest;
    latest = scratch;
    restore_interrupts(&mask);
}

void scratch_remove_all(void)
{
    sigset_t mask = hold_interrupts();
    remove_files();
    while (latest) {
        Scratch *removed = latest;
        latest = removed->earlier;
        free(removed);
    }
    restore_interrupts(&mask);
}

const char *scratch_folder(Arena *arena)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    char *folder = arena_format(arena, "%s%s/skc-XXXXXX", *parent == '/' ? "" : "./", parent);
    sigset_t mask = hold_interrupts();
    if (mkdtemp(folder)) {
        scratch_add(folder);
    } else {
        fail("cannot make a temporary folder in '%s': %s", parent, strerror(errno));
        folder = NULL;
    }
    restore_interrupts(&mask);
    return folder;
}

const char *scratch_file(Arena *arena, const char *folder, const char *name)
{
    const char *path = arena_format(arena, "%s/%s", folder, name);
    scratch_add(path);
    return path;
}

void scratch_set_child(pid_t child)
{
    running_child = child;
}

sigset_t hold_interrupts(void)
{
    sigset_t held, before;
    sigemptyset(&held);
    for (int i = 0; i < COUNT_OF(INTERRUPTS); i++)
        sigaddset(&held, INTERRUPTS[i]);
    pthread_sigmask(SIG_BLOCK, &held, &before);
    return before;
}

void restore_interrupts(const sigset_t *mask)
{
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}
