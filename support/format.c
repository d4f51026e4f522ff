/* Formats that hold anything but %s, %d and %% go to the C library. */
#include "support/format.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool is_plain(const char *format)
{
    for (; *format; format++)
        if (*format == '%' && *++format != 's' && *format != 'd' && *format != '%')
            return false;
    return true;
}

/* Writes backwards from `end`, and returns the start. */
static const char *decimal(char *end, int number)
{
    unsigned rest = number < 0 ? -(unsigned)number : (unsigned)number;
    do
        *--end = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--end = '-';
    return end;
}

size_t format_into(char *bytes, size_t room, const char *format, va_list arguments)
{
    if (!is_plain(format))
        return (size_t)vsnprintf(bytes, room, format, arguments);
    size_t length = 0;
    char digits[16] = {0};
    for (; *format; format++) {
        if (*format != '%' || *++format == '%') {
            if (++length < room)
                bytes[length - 1] = *format;
            continue;
        }
        const char *piece = *format == 's' ? va_arg(arguments, const char *)
                                           : decimal(digits + 15, va_arg(arguments, int));
        size_t size = strlen(piece);
        if (length + size < room)
            memcpy(bytes + length, piece, size + 1);
        length += size;
    }
    if (length < room)
        bytes[length] = '\0';
    return length;
}
