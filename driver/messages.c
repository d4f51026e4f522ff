/* Messages go to standard error, after the program's name. */
#include "driver/messages.h"

#include <stdio.h>

static bool shows_status; /* under standard error's lock */

void show_status(const char *text)
{
    flockfile(stderr);
    if (shows_status || *text)
        fprintf(stderr, "\r%s\033[K", text);
    shows_status = *text;
    funlockfile(stderr);
}

static void print_message(const char *kind, const char *format, va_list arguments)
{
    flockfile(stderr);
    show_status("");
    fprintf(stderr, "skc: %s: ", kind);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
}

bool fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message("error", format, arguments);
    va_end(arguments);
    return false;
}

void notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message("note", format, arguments);
    va_end(arguments);
}

const char *did_you_mean(Arena *arena, const char *best)
{
    return best ? arena_format(arena, "; did you mean '%s'?", best) : "";
}
