/* A growing string, for generated files. A zeroed Text is empty. */
#ifndef SUPPORT_TEXT_H
#define SUPPORT_TEXT_H

#include "support/arena.h"

typedef struct {
    char *bytes;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *bytes, size_t length);
void text_put(Text *text, const char *string);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_vformat(Text *text, const char *format, va_list arguments);

/* Any bytes as one quoted C string literal in plain ASCII, safe from trigraphs. */
void text_put_c_string(Text *text, const char *bytes, size_t length);

/* Any bytes as printable ASCII that cannot end, nest or continue a comment of C or PTX. */
void text_put_comment(Text *text, const char *bytes, size_t length);

/* Terminated, and never NULL. Valid until the next change. */
const char *text_string(const Text *text);
void text_free(Text *text);

#endif
