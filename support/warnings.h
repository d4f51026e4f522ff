/* Every warning has a name, which its message ends with and -Wno-NAME turns off. */
#ifndef SUPPORT_WARNINGS_H
#define SUPPORT_WARNINGS_H

#include "support/diagnostics.h"

typedef enum {
    WARNING_ARRAY_BOUNDS,
    WARNING_ASSIGNED_CONDITION,
    WARNING_CHAINED_COMPARISON,
    WARNING_COMMA,
    WARNING_DIRECTIVE,
    WARNING_FORMAT,
    WARNING_MACRO_REDEFINED,
    WARNING_MATRIX_PRODUCT,
    WARNING_MISSING_INCLUDE,
    WARNING_MISSING_RETURN,
    WARNING_NAME_CLASH,
    WARNING_NARROWING,
    WARNING_NOT_ASSOCIATIVE,
    WARNING_OCTAL,
    WARNING_REPEATED_ROWS,
    WARNING_SCATTER_COLLISION,
    WARNING_SCHEDULE,
    WARNING_UNUSED_VALUE,
    WARNING_UNWRITTEN_OUTPUT,
    WARNING_COUNT
} Warning;

const char *warning_name(Warning warning);

void report_warning(Diagnostics *diagnostics, Warning warning, Location at, const char *format, ...)
    PRINTF_LIKE(4);

#endif
