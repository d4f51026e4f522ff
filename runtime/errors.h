/* A failure is recorded where it happens and reported once, by the public function that is
 * returning, after it has dropped its locks. */
#ifndef RUNTIME_ERRORS_H
#define RUNTIME_ERRORS_H

#include "sk_abi.h"

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

enum { MESSAGE_SIZE = 2048 };

/* Sets this thread's message. The arguments may include the old one. */
void set_message(const char *format, ...) PRINTF_LIKE(1);

/* Records a failure and gives its status. */
#define fail(status, ...) (set_message(__VA_ARGS__), (sk_status)(status))
#define fail_for_host_memory() fail(SK_ERROR_MEMORY, "out of host memory")

void call_handler(sk_status status, const char *where);

/* Hands a failure to the handler, its message beginning with `where` unless that is NULL. */
static inline sk_status report(sk_status status, const char *where)
{
    if (status != SK_OK)
        call_handler(status, where);
    return status;
}

/* Prints a line to standard error, unless a handler is installed. */
void notify(const char *format, ...) PRINTF_LIKE(1);

#define TRY(expression)                                                                            \
    do {                                                                                           \
        sk_status tried = (expression);                                                            \
        if (tried != SK_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

/* A short text returned by value, for use as an argument of a message. */
typedef struct {
    char text[96];
} Phrase;

Phrase phrase(const char *format, ...) PRINTF_LIKE(1);
Phrase bytes_phrase(uint64_t bytes);

#endif
