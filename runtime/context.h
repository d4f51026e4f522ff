/* A device in use. One lock covers a whole call, and with it the pool and the streams' state. */
#ifndef RUNTIME_CONTEXT_H
#define RUNTIME_CONTEXT_H

#include "runtime/capture.h"
#include "runtime/float_mode.h"
#include "runtime/pool.h"
#include "runtime/staging.h"

#include <pthread.h>

struct sk_context {
    const Backend *backend;
    void *state; /* the back end's */
    sk_device_info info;
    sk_device_facts facts;
    sk_context *next;
    bool is_lost; /* this process is a fork of the one that opened it */

    pthread_mutex_t lock;
    FloatMode callers_float_mode;
    void *cuda_stream;  /* for threads that have none of their own */
    Capture *capture;   /* that this call's work goes into, or NULL */
    int64_t check_time; /* of this call's next interrupt check, or 0 */
    Pool pool;
    Staging staging;
    struct sk_storage *spare_temporaries;
    double timer_starts[TIMER_COUNT];
    bool is_transferring; /* so a launch is part of a span that the profile has begun */
};

/* Replaces NULL by the default context. */
sk_status resolve_context(sk_context **context);

/* Locks the context and sets this thread up to work on it. Leave only after success. */
sk_status context_enter(sk_context *context);
void context_leave(sk_context *context);

/* Enters in the middle of a call, which must leave even if this fails. */
sk_status context_resume(sk_context *context);

static inline sk_status context_flush(sk_context *context)
{
    return context->backend->flush ? context->backend->flush(context) : SK_OK;
}

Phrase context_phrase(const sk_context *context);

#endif
