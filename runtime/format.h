#ifndef RUNTIME_FORMAT_H
#define RUNTIME_FORMAT_H

#include <stdint.h>
#include <stdio.h>

typedef struct {
    const char *bytes;
    int length;
} Span;

/* printf for arguments that a kernel has logged: one word each, of the type that its letter in
 * `types` gives (i, l, f or d). */
void print_logged(FILE *out, Span format, Span types, const uint64_t *words);

#endif
