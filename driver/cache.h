/* Builds that are kept for the next time, by `skc run` and for Python. */
#ifndef DRIVER_CACHE_H
#define DRIVER_CACHE_H

#include "driver/command_line.h"
#include "driver/digest.h"

typedef struct {
    Arena *arena;
    const char *path; /* NULL if this build is not to be kept */
    int lock;
} CacheSlot;

/* The start of a key: skc itself, the C compiler and the command's options. */
Digest cache_key(const Command *command);

/* The file that was built for `key`. If there is none, returns NULL; the caller builds it and then
 * calls cache_keep, while other processes that want it wait. */
const char *cache_find(CacheSlot *slot, const Command *command, Digest key);

/* `product` is NULL if the build failed. The build stays valid while the files in `read` are as
 * they were. Returns the kept copy, else `product`. */
const char *cache_keep(CacheSlot *slot, const char *product, Strings read);

#endif
