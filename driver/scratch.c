/* A list that is emptied at exit and by a signal handler, which is why it is global. */
#include "driver/scratch.h"

#include "driver/messages.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct Scratch {
    struct Scratch *earlier;
    char path[];
} Scratch;

static const int INTERRUPTS[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};

static Scratch *latest;
static volatile sig_atomic_t children[MOST_CHILDREN];

/* A thread takes this only with interrupts blocked, so a handler may wait for it. */
static atomic_flag is_held = ATOMIC_FLAG_INIT;
static _Thread_local int hold_depth;

static void take_list(void)
{
    while (atomic_flag_test_and_set(&is_held))
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}

static sigset_t all_interrupts(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (int i = 0; i < COUNT_OF(INTERRUPTS); i++)
        sigaddset(&set, INTERRUPTS[i]);
    return set;
}

static void remove_file(const Scratch *scratch)
{
    if (unlink(scratch->path) != 0)
        rmdir(scratch->path);
}

/* The list is never given back, so no other thread makes another file. */
static void remove_for_good(void)
{
    if (!hold_depth)
        take_list();
    for (const Scratch *scratch = latest; scratch; scratch = scratch->earlier)
        remove_file(scratch);
}

static void on_interrupt(int number)
{
    for (int i = 0; i < MOST_CHILDREN; i++)
        if (children[i] && kill(children[i], number) == 0)
            waitpid(children[i], NULL, 0);
    remove_for_good();
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

static void on_file_too_large(int number)
{
    (void)number; /* the write then fails with EFBIG, and is reported like a full disk */
}

static void install_handlers(void)
{
    atexit(scratch_remove_all);
    signal(SIGXFSZ, on_file_too_large);
    struct sigaction action = {.sa_handler = on_interrupt, .sa_mask = all_interrupts()}, before;
    for (int i = 0; i < COUNT_OF(INTERRUPTS); i++)
        if (sigaction(INTERRUPTS[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(INTERRUPTS[i], &action, NULL);
}

void scratch_add(const char *path)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    size_t size = strlen(path) + 1;
    Scratch *scratch = checked_realloc(NULL, sizeof *scratch + size);
    memcpy(scratch->path, path, size);
    sigset_t mask = hold_interrupts();
    scratch->earlier = latest;
    latest = scratch;
    restore_interrupts(&mask);
}

static bool is_within(const char *path, const char *whole)
{
    size_t length = strlen(whole);
    return !length || (strncmp(path, whole, length) == 0 && (!path[length] || path[length] == '/'));
}

void scratch_remove(const char *path)
{
    sigset_t mask = hold_interrupts();
    for (Scratch **link = &latest; *link;) {
        Scratch *scratch = *link;
        if (!is_within(scratch->path, path)) {
            link = &scratch->earlier;
            continue;
        }
        remove_file(scratch);
        *link = scratch->earlier;
        free(scratch);
    }
    restore_interrupts(&mask);
}

void scratch_remove_all(void)
{
    scratch_remove("");
}

void scratch_exit_now(int status)
{
    hold_interrupts();
    remove_for_good();
    _exit(status);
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

void scratch_replace_child(pid_t old, pid_t child)
{
    for (int i = 0; i < MOST_CHILDREN; i++) {
        if (children[i] == old) {
            children[i] = child;
            return;
        }
    }
}

sigset_t hold_interrupts(void)
{
    sigset_t held = all_interrupts(), before;
    pthread_sigmask(SIG_BLOCK, &held, &before);
    if (hold_depth++ == 0)
        take_list();
    return before;
}

void restore_interrupts(const sigset_t *mask)
{
    if (--hold_depth == 0)
        atomic_flag_clear(&is_held);
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}
