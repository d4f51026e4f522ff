#include "runtime/interrupt.h"

#include "runtime/context.h"
#include "runtime/threads.h"

#include <sched.h>
#include <time.h>
#include <unistd.h>

enum { CHECK_NANOSECONDS = 100000000, LONGEST_NAP_MICROSECONDS = 5000 };

static _Thread_local struct {
    sk_interrupt_check *function;
    void *data;
} check;

void sk_thread_set_interrupt_check(sk_interrupt_check *function, void *data)
{
    check.function = function;
    check.data = data;
}

/* Cheap enough to read between a kernel's groups. */
static int64_t coarse_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t first_check_time(void)
{
    return check.function ? coarse_time() + CHECK_NANOSECONDS : 0;
}

bool is_check_due(const sk_context *context)
{
    return context->check_time && coarse_time() > context->check_time;
}

static sk_status run_check(sk_context *context)
{
    TRY(context_flush(context));
    context_leave(context);
    bool is_interrupted = check.function(check.data);
    sk_status status = context_resume(context);
    return is_interrupted ? fail(SK_ERROR_INTERRUPTED, "the call was interrupted") : status;
}

sk_status check_for_interrupt(sk_context *context)
{
    return is_check_due(context) ? run_check(context) : SK_OK;
}

/* A GPU's driver would spin too, but an OpenCL device that is the CPU needs this processor. */
static void rest(const sk_context *context, double waited)
{
    double nap = waited * 1e6 / 64;
    if (context->info.is_gpu && waited < 0.1)
        relax();
    else if (waited < 0.001)
        sched_yield();
    else
        usleep(nap < LONGEST_NAP_MICROSECONDS ? (unsigned)nap : LONGEST_NAP_MICROSECONDS);
}

sk_status check_until_passed(sk_context *context, void *const *event, bool *has_checked)
{
    if (!context->check_time)
        return SK_OK;
    for (double start = seconds_now(); *event && !context->backend->has_passed(*event);) {
        rest(context, seconds_now() - start);
        if (!is_check_due(context))
            continue;
        if (has_checked)
            *has_checked = true;
        TRY(run_check(context));
    }
    return SK_OK;
}
