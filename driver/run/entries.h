/* The routines that `skc run` can be asked for. */
#ifndef DRIVER_RUN_ENTRIES_H
#define DRIVER_RUN_ENTRIES_H

#include "driver/compile.h"
#include "parser/catalogue.h"

/* The entry's name as it was given, perhaps with a template's arguments; or NULL. */
const char *entry_word(const Command *command);

/* The routine that the command names, or the only one. NULL after a message. */
const ListedRoutine *choose_routine(Compilation *compilation);

void print_signature(FILE *output, Arena *arena, const ListedRoutine *routine);

/* `skc run FILE [ENTRY] --help`. False after a message. */
bool describe_routines(Compilation *compilation);

#endif
