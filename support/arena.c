#include "support/arena.h"

#include "support/format.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BLOCK = 4096, LARGEST_BLOCK = 256 * 1024, ALIGNMENT = 8 };

typedef struct Block {
    struct Block *previous;
    char bytes[];
} Block;

struct Arena {
    Block *blocks;
    char *free;
    size_t left, block_size;
    LIST(void *) adopted;
};

#ifdef M_TRIM_THRESHOLD
/* Each pass frees an arena and fills another. Handing those pages back to the system and faulting
 * them in again would take a tenth of a short compilation. */
__attribute__((constructor)) static void keep_freed_pages(void)
{
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
}
#endif

void *checked_realloc(void *memory, size_t size)
{
    memory = realloc(memory, size ? size : 1);
    if (!memory) {
        fputs("skc: error: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

void internal_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("skc: internal error (a bug in skc, not in your program): ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

Arena *arena_create(void)
{
    Arena *arena = checked_realloc(NULL, sizeof *arena);
    *arena = (Arena){.block_size = FIRST_BLOCK};
    return arena;
}

void arena_destroy(Arena *arena)
{
    if (!arena)
        return;
    LIST_EACH (memory, arena->adopted)
        free(*memory);
    while (arena->blocks) {
        Block *block = arena->blocks;
        arena->blocks = block->previous;
        free(block);
    }
    free(arena);
}

void arena_adopt(Arena *arena, void *memory)
{
    LIST_PUSH(arena, arena->adopted, memory);
}

static char *add_block(Arena *arena, size_t size)
{
    Block *block = checked_realloc(NULL, sizeof *block + size);
    block->previous = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *arena_allocate(Arena *arena, size_t size)
{
    size = size ? (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    if (size > arena->left) {
        if (size > arena->block_size / 4)
            return memset(add_block(arena, size), 0, size);
        arena->free = add_block(arena, arena->block_size);
        arena->left = arena->block_size;
        if (arena->block_size < LARGEST_BLOCK)
            arena->block_size *= 2;
    }
    char *memory = arena->free;
    arena->free += size;
    arena->left -= size;
    return memset(memory, 0, size);
}

void *arena_copy(Arena *arena, const void *data, size_t size)
{
    void *copy = arena_allocate(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length)
{
    char *copy = arena_allocate(arena, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_vformat(Arena *arena, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char short_text[256];
    size_t size = format_into(short_text, sizeof short_text, format, arguments) + 1;
    char *text = arena_allocate(arena, size);
    if (size <= sizeof short_text)
        memcpy(text, short_text, size);
    else
        format_into(text, size, format, again);
    va_end(again);
    return text;
}

char *arena_format(Arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 4;
    void *grown = arena_allocate(arena, (size_t)*capacity * item_size);
    return count ? memcpy(grown, items, (size_t)count * item_size) : grown;
}
