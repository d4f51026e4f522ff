/* Lets a thread that has set an interrupt check stop a long call. The check runs with the context
 * unlocked, so whatever the context shares between calls may have changed after one. */
#ifndef RUNTIME_INTERRUPT_H
#define RUNTIME_INTERRUPT_H

#include "runtime/errors.h"

/* When a call that starts now is first checked, or 0 if this thread has no check. */
int64_t first_check_time(void);

/* The rest need the context to have been entered. Workers may ask this too. */
bool is_check_due(const sk_context *context);

/* Runs the check if it is due. */
sk_status check_for_interrupt(sk_context *context);

/* Checks now and then until the device has passed `*event`, which another call may replace or
 * clear meanwhile. Returns at once if this thread has no check. `has_checked` may be NULL. */
sk_status check_until_passed(sk_context *context, void *const *event, bool *has_checked);

#endif
