/* With SK_PROFILE, each kernel and transfer is timed alone, by the device's clock if it has one.
 * Totals are printed at exit; a trace is written as it happens, so it takes no memory. Numbers are
 * printed as integers, which no locale changes. */
#include "runtime/profile.h"

#include "runtime/context.h"
#include "runtime/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Total {
    struct Total *next;
    const sk_context *context;
    uint64_t calls, bytes;
    double seconds;
    char name[];
} Total;

bool is_profiling;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Total *totals;
static double start_time;
static int trace = -1; /* a descriptor rather than a FILE, whose buffer a fork would write twice */
static int trace_error;

sk_status start_timer(sk_context *context, int timer)
{
    if (context->backend->start_timer)
        TRY(context->backend->start_timer(context, timer));
    else
        TRY(context->backend->wait(context));
    context->timer_starts[timer] = seconds_now();
    return SK_OK;
}

sk_status stop_timer(sk_context *context, int timer, double *seconds)
{
    if (context->timer_starts[timer] == 0)
        return fail(SK_ERROR_ARGUMENT, "the timer has not been started");
    if (context->backend->stop_timer)
        return context->backend->stop_timer(context, timer, seconds);
    TRY(context->backend->wait(context));
    *seconds = seconds_now() - context->timer_starts[timer];
    return SK_OK;
}

static Phrase decimal(double number)
{
    unsigned long long thousandths = (unsigned long long)(number * 1000 + 0.5);
    return phrase("%llu.%03llu", thousandths / 1000, thousandths % 1000);
}

static void print_total(const Total *total)
{
    double rate = total->seconds > 0 ? (double)total->bytes / total->seconds : 0;
    fprintf(stderr, "%-32s %6s:%d %9llu %12s %12s %10s\n", total->name,
            total->context->backend->name, total->context->info.index,
            (unsigned long long)total->calls, decimal(total->seconds * 1e3).text,
            decimal(total->seconds * 1e6 / (double)total->calls).text, decimal(rate * 1e-9).text);
}

static void sort_totals_by_time(void)
{
    Total *unsorted = totals;
    totals = NULL;
    while (unsorted) {
        Total *total = unsorted, **link = &totals;
        unsorted = total->next;
        while (*link && (*link)->seconds >= total->seconds)
            link = &(*link)->next;
        total->next = *link;
        *link = total;
    }
}

static void finish_profile(void)
{
    if (!is_profiling)
        return;
    pthread_mutex_lock(&lock);
    if (trace < 0) {
        sort_totals_by_time();
        fprintf(stderr, "%-32s %8s %9s %12s %12s %10s\n", "kernel or transfer", "device", "calls",
                "total ms", "mean us", "GB/s");
        for (const Total *total = totals; total; total = total->next)
            print_total(total);
    } else if (dprintf(trace, "\n]}\n") < 0 || trace_error) {
        fprintf(stderr, "sk: the trace named by SK_PROFILE is incomplete: %s\n",
                strerror(trace_error ? trace_error : errno));
    }
    pthread_mutex_unlock(&lock);
}

static sk_status open_trace(const char *path)
{
    trace = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (trace < 0)
        return fail(SK_ERROR_ARGUMENT, "SK_PROFILE: cannot write '%s': %s", path, strerror(errno));
    dprintf(trace, "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n"
                   "{\"name\": \"process_name\", \"ph\": \"M\", \"pid\": 1, "
                   "\"args\": {\"name\": \"sk\"}}");
    return SK_OK;
}

sk_status configure_profile(void)
{
    static bool is_configured;
    const char *setting = getenv("SK_PROFILE");
    if (!is_configured && setting && *setting && strcmp(setting, "0") != 0) {
        if (strcmp(setting, "1") != 0)
            TRY(open_trace(setting));
        start_time = seconds_now();
        is_profiling = true;
        atexit(finish_profile);
    }
    is_configured = true;
    return SK_OK;
}

void forget_profile(void)
{
    is_profiling = false;
}

sk_status begin_span(sk_context *context)
{
    return start_timer(context, PROFILE_TIMER);
}

/* Each device is one track. Kernels' names are identifiers, so they need no escapes. */
static void write_span(const sk_context *context, const char *name, double seconds, uint64_t bytes,
                       bool is_first)
{
    int track = 100 * (int)context->backend->id + context->info.index;
    if (is_first)
        dprintf(trace,
                ",\n{\"name\": \"thread_name\", \"ph\": \"M\", \"pid\": 1, \"tid\": %d, "
                "\"args\": {\"name\": \"%s\"}}",
                track, context_phrase(context).text);
    double start = context->timer_starts[PROFILE_TIMER] - start_time;
    if (dprintf(trace,
                ",\n{\"name\": \"%s\", \"ph\": \"X\", \"pid\": 1, \"tid\": %d, \"ts\": %s, "
                "\"dur\": %s, \"args\": {\"bytes\": %llu}}",
                name, track, decimal(start * 1e6).text, decimal(seconds * 1e6).text,
                (unsigned long long)bytes) < 0)
        trace_error = errno;
}

static Total *find_total(const sk_context *context, const char *name, bool *is_first_on_device)
{
    *is_first_on_device = true;
    for (Total *total = totals; total; total = total->next) {
        if (total->context != context)
            continue;
        *is_first_on_device = false;
        if (strcmp(total->name, name) == 0)
            return total;
    }
    Total *total = calloc(1, sizeof *total + strlen(name) + 1);
    if (total) {
        memcpy(total->name, name, strlen(name) + 1);
        total->context = context;
        total->next = totals;
        totals = total;
    }
    return total;
}

sk_status end_span(sk_context *context, const char *name, uint64_t bytes)
{
    double seconds;
    bool is_first;
    TRY(stop_timer(context, PROFILE_TIMER, &seconds));
    pthread_mutex_lock(&lock);
    Total *total = find_total(context, name, &is_first);
    if (total) {
        total->calls++;
        total->bytes += bytes;
        total->seconds += seconds;
    }
    if (trace >= 0)
        write_span(context, name, seconds, bytes, is_first);
    pthread_mutex_unlock(&lock);
    return total ? SK_OK : fail_for_host_memory();
}
