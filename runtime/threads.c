/* Each thread has its own share of a job, so that repeated calls find their data in its cache. It
 * takes that in small batches, then helps with the other shares. The caller works too, and never
 * waits for a worker that has not woken yet. Idle workers spin briefly, then sleep. */
#include "runtime/threads.h"

#include "runtime/float_mode.h"
#include "runtime/processors.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_THREADS = 1024,
    WORK_PER_THREAD = 1 << 16, /* operations that repay handing work to another thread */
    BATCHES_PER_SHARE = 64,
    STACK_SIZE = 16 << 20, /* a kernel's local arrays exist once for each lane */
    COPY_UNIT = 1 << 16,
};
#define SPIN_SECONDS 200e-6

/* The gate holds the job's number, whether workers may still join, and how many are inside. */
#define GATE_JOB(gate) ((gate) >> 32)
#define GATE_OPEN ((uint64_t)1 << 31)
#define GATE_INSIDE(gate) ((gate) & (GATE_OPEN - 1))

typedef struct {
    _Alignas(128) _Atomic int64_t next;
    int64_t end;
} Share;

static struct {
    _Alignas(128) _Atomic uint64_t gate;
    atomic_int threads; /* of the job */
    Task *task;
    void *data;
    int64_t batch;
    _Alignas(128) atomic_int sleepers;
    int limit, workers;
    Share shares[MOST_THREADS];
} pool;

static pthread_mutex_t job_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_posted = PTHREAD_COND_INITIALIZER;

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

sk_status read_number_setting(const char *name, int least, int most, int *number)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return SK_OK;
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < least || value > most)
        return fail(SK_ERROR_ARGUMENT, "%s is '%s', but must be a whole number from %d to %d", name,
                    text, least, most);
    *number = (int)value;
    return SK_OK;
}

static int usable_processors(void)
{
    cpu_set_t allowed;
    long count = find_processors(&allowed) ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    long quota = processor_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    if (quota > 0 && quota < count)
        count = quota;
    if (count > MOST_THREADS)
        count = MOST_THREADS;
    return count < 1 ? 1 : (int)count;
}

sk_status configure_threads(void)
{
    if (!pool.limit)
        TRY(read_number_setting("SK_THREADS", 1, MOST_THREADS, &pool.limit));
    if (!pool.limit)
        pool.limit = usable_processors();
    return SK_OK;
}

int thread_count(void)
{
    return pool.limit;
}

int threads_for(int64_t count, int64_t work)
{
    int64_t threads = work / WORK_PER_THREAD < count ? work / WORK_PER_THREAD : count;
    if (threads > pool.limit)
        threads = pool.limit;
    return threads < 1 ? 1 : (int)threads;
}

static void take_part(int thread)
{
    int threads = pool.threads;
    int64_t batch = pool.batch;
    for (int i = 0; i < threads && thread < threads; i++) {
        Share *share = &pool.shares[(thread + i) % threads];
        int64_t first;
        while ((first = atomic_load_explicit(&share->next, memory_order_relaxed)) < share->end) {
            /* The owner takes large batches while much is left, since each claim stalls it. */
            int64_t size =
                i == 0 && (share->end - first) / 8 > batch ? (share->end - first) / 8 : batch;
            int64_t end = first + size < share->end ? first + size : share->end;
            if (atomic_compare_exchange_weak_explicit(&share->next, &first, end,
                                                      memory_order_relaxed, memory_order_relaxed))
                pool.task(pool.data, first, end, thread);
        }
    }
}

/* Spins for a moment. Yielding lets another thread have a processor that both are on. */
static void pause_briefly(unsigned turn)
{
    if (turn % 64 == 63)
        sched_yield();
    else
        relax();
}

static uint64_t await_job_after(uint64_t job, double spin_until)
{
    uint64_t gate;
    for (unsigned turn = 0; turn % 64 || seconds_now() < spin_until; turn++) {
        gate = pool.gate;
        if (GATE_JOB(gate) != job)
            return gate;
        pause_briefly(turn);
    }
    pthread_mutex_lock(&sleep_lock);
    pool.sleepers++;
    while (GATE_JOB(gate = pool.gate) == job)
        pthread_cond_wait(&job_posted, &sleep_lock);
    pool.sleepers--;
    pthread_mutex_unlock(&sleep_lock);
    return gate;
}

static void *serve(void *share)
{
    int thread = (int)((Share *)share - pool.shares);
    use_default_float_mode();
    for (uint64_t job = 0;;) {
        uint64_t gate = await_job_after(job, seconds_now() + SPIN_SECONDS);
        bool has_joined = false;
        while (!has_joined && (gate & GATE_OPEN) && thread < pool.threads)
            has_joined = atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1);
        job = GATE_JOB(gate);
        if (has_joined) {
            take_part(thread);
            pool.gate--;
        }
    }
    return NULL;
}

/* If the system refuses a thread, the others do its share. */
static void start_workers(int wanted)
{
    pthread_attr_t attributes;
    sigset_t blocked, callers;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    pthread_t worker;
    cpu_set_t allowed; /* this thread's own, which they inherit, may be a single processor */
    bool is_known = find_processors(&allowed);
    while (pool.workers < wanted &&
           pthread_create(&worker, &attributes, serve, &pool.shares[pool.workers + 1]) == 0) {
        if (is_known)
            pthread_setaffinity_np(worker, sizeof allowed, &allowed);
        pool.workers++;
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&attributes);
}

static void post_job(Task *task, void *data, int64_t count, int threads)
{
    pool.task = task;
    pool.data = data;
    atomic_store_explicit(&pool.threads, threads, memory_order_relaxed);
    pool.batch = count / threads / BATCHES_PER_SHARE + 1;
    for (int i = 0; i < threads; i++) {
        atomic_store_explicit(&pool.shares[i].next, count * i / threads, memory_order_relaxed);
        pool.shares[i].end = count * (i + 1) / threads;
    }
    pool.gate = (GATE_JOB(pool.gate) + 1) << 32 | GATE_OPEN;
    if (pool.sleepers > 0) {
        pthread_mutex_lock(&sleep_lock);
        pthread_cond_broadcast(&job_posted);
        pthread_mutex_unlock(&sleep_lock);
    }
}

void run_in_parallel(Task *task, void *data, int64_t count, int threads)
{
    if (threads == 1) {
        task(data, 0, count, 0);
        return;
    }
    pthread_mutex_lock(&job_lock);
    if (pool.workers < threads - 1)
        start_workers(threads - 1);
    post_job(task, data, count, threads);
    take_part(0);
    pool.gate &= ~GATE_OPEN;
    for (unsigned turn = 0; GATE_INSIDE(pool.gate) > 0; turn++)
        pause_briefly(turn);
    pthread_mutex_unlock(&job_lock);
}

void forget_threads(void)
{
    pool.workers = 0;
    pool.sleepers = 0;
    pthread_mutex_init(&sleep_lock, NULL);
    pthread_cond_init(&job_posted, NULL);
}

typedef struct {
    char *target;
    const char *source;
    size_t size;
} Copy;

static void copy_units(void *data, int64_t first, int64_t end, int thread)
{
    (void)thread;
    const Copy *copy = data;
    size_t start = (size_t)first * COPY_UNIT, stop = (size_t)end * COPY_UNIT;
    size_t size = (stop < copy->size ? stop : copy->size) - start;
    if (copy->source)
        memcpy(copy->target + start, copy->source + start, size);
    else
        memset(copy->target + start, 0, size);
}

void copy_in_parallel(void *target, const void *source, size_t size)
{
    Copy copy = {target, source, size};
    int64_t units = (int64_t)((size + COPY_UNIT - 1) / COPY_UNIT);
    run_in_parallel(copy_units, &copy, units, threads_for(units, (int64_t)size / 4));
}
