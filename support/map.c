/* Open addressing with linear probing, at most half full. */
#include "support/map.h"

#include <stdint.h>
#include <string.h>

typedef struct MapSlot {
    const void *key;
    void *value;
} MapSlot;

static MapSlot *find_slot(const Map *map, const void *key)
{
    unsigned at = (unsigned)(((uint64_t)(uintptr_t)key * 0x9e3779b97f4a7c15U) >> 32);
    for (;; at++) {
        MapSlot *slot = &map->slots[at & (map->capacity - 1)];
        if (slot->key == key || !slot->key)
            return slot;
    }
}

void *map_get(const Map *map, const void *key)
{
    return map->capacity ? find_slot(map, key)->value : NULL;
}

void map_set(Arena *arena, Map *map, const void *key, void *value)
{
    if (2 * map->count >= map->capacity) {
        Map old = *map;
        map->capacity = old.capacity ? 2 * old.capacity : 16;
        map->slots = NEW_ARRAY(arena, MapSlot, map->capacity);
        for (unsigned i = 0; i < old.capacity; i++)
            if (old.slots[i].key)
                *find_slot(map, old.slots[i].key) = old.slots[i];
        arena_release(arena, old.slots, sizeof(MapSlot) * old.capacity);
    }
    MapSlot *slot = find_slot(map, key);
    map->count += !slot->key;
    *slot = (MapSlot){key, value};
}

typedef struct NameSlot {
    const char *text;
    uint32_t hash, length;
} NameSlot;

static NameSlot *find_name(const Names *names, NameSlot name)
{
    for (uint32_t at = name.hash;; at++) {
        NameSlot *slot = &names->slots[at & (names->capacity - 1)];
        if (!slot->text || (slot->hash == name.hash && slot->length == name.length &&
                            (name.length == 1 || !memcmp(slot->text, name.text, name.length))))
            return slot;
    }
}

const char *intern(Names *names, const char *text, size_t length)
{
    if (2 * names->count >= names->capacity) {
        Names old = *names;
        names->capacity = old.capacity ? 2 * old.capacity : 256;
        names->slots = NEW_ARRAY(names->arena, NameSlot, names->capacity);
        for (unsigned i = 0; i < old.capacity; i++)
            if (old.slots[i].text)
                *find_name(names, old.slots[i]) = old.slots[i];
        arena_release(names->arena, old.slots, sizeof(NameSlot) * old.capacity);
    }
    /* No two single characters have the same hash. */
    NameSlot name = {text, 2166136261U, (uint32_t)length};
    for (size_t i = 0; i < length; i++)
        name.hash = (name.hash ^ (unsigned char)text[i]) * 16777619U;
    NameSlot *slot = find_name(names, name);
    if (!slot->text) {
        name.text = arena_string(names->arena, text, length);
        *slot = name;
        names->count++;
    }
    return slot->text;
}
