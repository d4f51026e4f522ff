/* Each thread has its own message; the handler belongs to the process. */
#include "runtime/errors.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    sk_error_handler *function;
    void *data;
} Handler;

static _Thread_local char message[MESSAGE_SIZE];
static Handler handler;
static pthread_mutex_t handler_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_handler(void)
{
    pthread_mutex_lock(&handler_lock);
}

static void unlock_handler(void)
{
    pthread_mutex_unlock(&handler_lock);
}

/* Registered first, so that a fork takes this lock after the contexts' locks, as calls do. */
__attribute__((constructor(101))) static void guard_handler_at_fork(void)
{
    pthread_atfork(lock_handler, unlock_handler, unlock_handler);
}

static Handler current_handler(void)
{
    lock_handler();
    Handler current = handler;
    unlock_handler();
    return current;
}

void sk_set_error_handler(sk_error_handler *function, void *data)
{
    lock_handler();
    handler = (Handler){function, data};
    unlock_handler();
}

void sk_return_errors(sk_status status, const char *text, void *data)
{
    (void)status, (void)text, (void)data;
}

const char *sk_last_error(void)
{
    return message;
}

static void format_message(const char *format, va_list arguments)
{
    char text[MESSAGE_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    memcpy(message, text, strlen(text) + 1);
}

void set_message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_message(format, arguments);
    va_end(arguments);
}

static void print_and_exit(void)
{
    /* exit may run only once, but several threads may fail, and so may an exit handler. */
    static atomic_flag is_exiting = ATOMIC_FLAG_INIT;
    fflush(stdout);
    fprintf(stderr, "sk: error: %s\n", message);
    if (atomic_flag_test_and_set(&is_exiting))
        _Exit(1);
    exit(1);
}

void call_handler(sk_status status, const char *where)
{
    if (where)
        set_message("%s: %s", where, message);
    Handler current = current_handler();
    if (current.function)
        current.function(status, message, current.data);
    else
        print_and_exit();
}

sk_status sk_report_error(sk_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_message(format, arguments);
    va_end(arguments);
    return report(status, NULL);
}

void notify(const char *format, ...)
{
    if (current_handler().function)
        return;
    char text[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "sk: %s\n", text);
}

Phrase phrase(const char *format, ...)
{
    Phrase result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

Phrase bytes_phrase(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; unit < 4 && bytes >= 10240; unit++)
        bytes = bytes / 1024 + (bytes % 1024 >= 512);
    return phrase("%llu %s", (unsigned long long)bytes, units[unit]);
}
