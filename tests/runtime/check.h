/* What the runtime's test programs share. */
#ifndef TESTS_RUNTIME_CHECK_H
#define TESTS_RUNTIME_CHECK_H

#include "sk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, \
                    sk_last_error());                                                              \
            _Exit(1);                                                                              \
        }                                                                                          \
    } while (0)

#define OK(call) CHECK((call) == SK_OK)
#define REFUSED(call, words) CHECK((call) != SK_OK && strstr(sk_last_error(), words))

/* Flush to zero, and round up. */
#ifdef __x86_64__
#define HOSTILE_FLOAT_MODE (DEFAULT_FLOAT_MODE | 0x8040 | 0x4000)
#else
#define HOSTILE_FLOAT_MODE (1 << 24 | 1 << 22)
#endif

/* A rank and extents, as two arguments. */
#define SHAPE(...)                                                                                 \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[])                         \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

#define BOX(stream, x0, y0, x1, y1)                                                                \
    sk_domain(&(sk_view_space){0}, stream, sk_make_int4(x0, y0, 0, 0), sk_make_int4(x1, y1, 0, 0))

typedef struct {
    const char *name;
    void (*run)(void);
} NamedTest;

/* Runs the test that the program's argument names, of a list that ends with {0}. */
static inline int run_named_test(const NamedTest *tests, int count, char **arguments)
{
    sk_set_error_handler(sk_return_errors, NULL);
    for (; count == 2 && tests->name; tests++) {
        if (strcmp(arguments[1], tests->name) == 0) {
            tests->run();
            return 0;
        }
    }
    return 2;
}

#endif
