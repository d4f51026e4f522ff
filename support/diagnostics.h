/* Errors, warnings and notes about the user's program, in Clang's form. */
#ifndef SUPPORT_DIAGNOSTICS_H
#define SUPPORT_DIAGNOSTICS_H

#include "support/source.h"

#include <stdio.h>

typedef struct {
    FILE *output; /* NULL to count without printing */
    bool use_colour, warnings_are_errors;
    int error_count, warning_count;
    bool hides_notes; /* the last error or warning was past the cap on their number */
} Diagnostics;

void report_error(Diagnostics *diagnostics, Location at, const char *format, ...) PRINTF_LIKE(3);
void report_warning(Diagnostics *diagnostics, Location at, const char *format, ...) PRINTF_LIKE(3);
void report_note(Diagnostics *diagnostics, Location at, const char *format, ...) PRINTF_LIKE(3);

/* For "did you mean": offer every candidate, then read `best`, which is NULL if none is close. */
typedef struct {
    const char *written, *best;
    int distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);

#endif
