/* Errors, warnings and notes about the user's program, in Clang's form. */
#ifndef SUPPORT_DIAGNOSTICS_H
#define SUPPORT_DIAGNOSTICS_H

#include "support/source.h"

#include <stdio.h>

/* Why some code is being compiled: a call, which may itself be in such code. */
typedef struct Cause {
    Location location;
    const char *text;
    const struct Cause *outer;
} Cause;

typedef struct {
    FILE *output; /* NULL to count without printing */
    bool use_colour, warnings_are_errors;
    int error_count, warning_count;
    bool hides_notes;           /* the last error or warning was not shown */
    uint64_t silenced_warnings; /* a bit for each Warning */
    const Cause *cause;         /* noted after each error and warning */
} Diagnostics;

void report_error(Diagnostics *diagnostics, Location at, const char *format, ...) PRINTF_LIKE(3);
void report_note(Diagnostics *diagnostics, Location at, const char *format, ...) PRINTF_LIKE(3);

/* For "did you mean": offer every candidate, then read `best`, which is NULL if none is close. */
typedef struct {
    const char *written, *best;
    int distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);

#endif
