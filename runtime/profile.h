/* Stopwatches, and SK_PROFILE. Functions that take a context need it to have been entered. */
#ifndef RUNTIME_PROFILE_H
#define RUNTIME_PROFILE_H

#include "runtime/errors.h"

sk_status start_timer(sk_context *context, int timer);
sk_status stop_timer(sk_context *context, int timer, double *seconds);

/* Reads SK_PROFILE, once, before the first context opens. */
sk_status configure_profile(void);
extern bool is_profiling;

/* Time the work queued between them, and wait for it. */
sk_status begin_span(sk_context *context);
sk_status end_span(sk_context *context, const char *name, uint64_t bytes);

/* In the child of a fork, which leaves the profile to its parent. */
void forget_profile(void);

#endif
