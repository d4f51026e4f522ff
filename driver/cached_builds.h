/* Each kind of product that is kept in the cache. These compile only if they must, and return NULL
 * or false after a message. */
#ifndef DRIVER_CACHED_BUILDS_H
#define DRIVER_CACHED_BUILDS_H

#include "driver/compile.h"
#include "sk_abi.h"

/* Loads one entry of a lowered file into skc. */
const sk_entry *load_cached_entry(Compilation *compilation, const Entry *entry);

/* Takes the first source, lowered. The executable may be a scratch file. */
const char *find_cached_program(Compilation *first);

/* `skc build --shared --cached`, which is how Python loads a file: -o becomes a link to the library
 * in the cache, or a copy if it cannot be kept there. */
bool link_to_cached_library(const Command *command);

#endif
