/* Messages that have no place in a source file, and the exit statuses. */
#ifndef DRIVER_MESSAGES_H
#define DRIVER_MESSAGES_H

#include "support/arena.h"

#include <stdbool.h>

typedef enum { STATUS_OK, STATUS_FAILED, STATUS_WRONG_USAGE } ExitStatus;

/* Prints an error and returns false. */
bool fail(const char *format, ...) PRINTF_LIKE(1);
void notice(const char *format, ...) PRINTF_LIKE(1);

/* For a terminal: a line that the next one, or a message, replaces. "" clears it. */
void show_status(const char *text);

/* "; did you mean 'best'?", or "" for NULL. */
const char *did_you_mean(Arena *arena, const char *best);

#endif
