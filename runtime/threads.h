/* The process's pool of threads, for CPU kernels and large copies. */
#ifndef RUNTIME_THREADS_H
#define RUNTIME_THREADS_H

#include "runtime/errors.h"

/* Leaves `number` alone if the environment variable is unset or empty. */
sk_status read_number_setting(const char *name, int least, int most, int *number);

/* Reads SK_THREADS, once. The functions below need that to have succeeded. */
sk_status configure_threads(void);
int thread_count(void);

/* Does items `first` to `end` - 1. No two running tasks have the same `thread`. */
typedef void Task(void *data, int64_t first, int64_t end, int thread);

/* How many threads are worth waking for `count` items of `work` operations in all. */
int threads_for(int64_t count, int64_t work);

/* Runs items 0 to `count` - 1 on up to `threads` threads, this one being thread 0. The caller holds
 * a context's lock, so a fork finds the pool idle. */
void run_in_parallel(Task *task, void *data, int64_t count, int threads);

/* memcpy, or with a NULL source, a fill with zeros. */
void copy_in_parallel(void *target, const void *source, size_t size);

/* In the child of a fork, where the threads are gone. */
void forget_threads(void);

double seconds_now(void);

/* One turn of a busy wait. */
static inline void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
