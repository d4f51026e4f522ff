/* vsnprintf, several times as fast for the plain %s and %d that printers mostly use. */
#ifndef SUPPORT_FORMAT_H
#define SUPPORT_FORMAT_H

#include <stdarg.h>
#include <stddef.h>

/* Returns the whole length. `bytes` holds the terminated text only if that is below `room`. */
size_t format_into(char *bytes, size_t room, const char *format, va_list arguments);

#endif
