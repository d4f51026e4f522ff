#include "support/text.h"

#include "support/format.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void reserve(Text *text, size_t extra)
{
    if (text->length + extra < text->capacity)
        return;
    text->capacity = 2 * (text->length + extra) + 64;
    text->bytes = checked_realloc(text->bytes, text->capacity);
}

void text_append(Text *text, const char *bytes, size_t length)
{
    reserve(text, length);
    if (length)
        memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_put(Text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_vformat(Text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    reserve(text, 1);
    size_t room = text->capacity - text->length;
    size_t length = format_into(text->bytes + text->length, room, format, arguments);
    if (length >= room) {
        reserve(text, length);
        format_into(text->bytes + text->length, length + 1, format, again);
    }
    text->length += length;
    va_end(again);
}

void text_format(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, format, arguments);
    va_end(arguments);
}

static bool needs_escape(const char *bytes, size_t at)
{
    unsigned char c = (unsigned char)bytes[at];
    return c < ' ' || c > '~' || c == '"' || c == '\\' || (c == '?' && at && bytes[at - 1] == '?');
}

void text_put_c_string(Text *text, const char *bytes, size_t length)
{
    text_put(text, "\"");
    size_t printed = 0;
    for (size_t i = 0; i < length; i++) {
        if (!needs_escape(bytes, i))
            continue;
        text_append(text, bytes + printed, i - printed);
        printed = i + 1;
        unsigned char c = (unsigned char)bytes[i];
        if (c == '\n')
            text_put(text, "\\n");
        else
            text_format(text, c < ' ' || c > '~' ? "\\%03o" : "\\%c", c);
    }
    text_append(text, bytes + printed, length - printed);
    text_put(text, "\"");
}

void text_put_comment(Text *text, const char *bytes, size_t length)
{
    char previous = ' ';
    for (size_t i = 0; i < length; i++) {
        char c = bytes[i];
        if (c == '\t' || c == '\r' || c == '\\')
            c = ' ';
        else if ((unsigned char)c < ' ' || (unsigned char)c > '~')
            c = '?';
        if ((previous == '*' && c == '/') || (previous == '/' && c == '*') ||
            (previous == '?' && c == '/'))
            text_put(text, " ");
        if (previous != '?' || c != '?')
            text_append(text, &c, 1);
        previous = c;
    }
}

const char *text_string(const Text *text)
{
    return text->bytes ? text->bytes : "";
}

void text_free(Text *text)
{
    free(text->bytes);
    *text = (Text){0};
}
