#include "driver/threads.h"

#include <signal.h>

typedef struct {
    PartFunction *function;
    void *data;
    size_t first, end;
    pthread_t thread;
    bool is_started;
} Part;

bool start_thread(pthread_t *thread, void *(*function)(void *), void *data)
{
    static const int OWN_FAULTS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPIPE};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof OWN_FAULTS / sizeof *OWN_FAULTS; i++)
        sigdelset(&blocked, OWN_FAULTS[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool is_started = pthread_create(thread, NULL, function, data) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return is_started;
}

static void *run_part(void *data)
{
    const Part *part = data;
    part->function(part->data, part->first, part->end);
    return NULL;
}

void run_in_parts(PartFunction *function, void *data, size_t count, int threads)
{
    enum { MOST_PARTS = 16 };
    Part parts[MOST_PARTS];
    size_t used = threads < 1 ? 1 : threads > MOST_PARTS ? MOST_PARTS : (size_t)threads;
    for (size_t i = 0; i < used; i++) {
        parts[i] = (Part){function, data, .first = count * i / used, .end = count * (i + 1) / used};
        parts[i].is_started = i > 0 && start_thread(&parts[i].thread, run_part, &parts[i]);
    }
    for (size_t i = 0; i < used; i++)
        if (parts[i].is_started)
            pthread_join(parts[i].thread, NULL);
        else
            run_part(&parts[i]);
}
