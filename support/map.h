/* Hash maps from pointers to pointers, and interned strings to serve as their keys. There is no
 * iteration: its order would follow addresses, and output must be the same from run to run. */
#ifndef SUPPORT_MAP_H
#define SUPPORT_MAP_H

#include "support/arena.h"

/* A zeroed Map is empty. Setting a key makes any copy of the Map invalid. */
typedef struct {
    struct MapSlot *slots;
    unsigned count, capacity;
} Map;

/* NULL if `key` is absent. */
void *map_get(const Map *map, const void *key);
void map_set(Arena *arena, Map *map, const void *key, void *value);

/* Zero it and set `arena`. */
typedef struct {
    Arena *arena;
    struct NameSlot *slots;
    unsigned count, capacity;
} Names;

/* Equal texts give the same terminated string, so names compare with ==. */
const char *intern(Names *names, const char *text, size_t length);

#endif
