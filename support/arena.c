#include "support/arena.h"

#include "support/format.h"

#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Under AddressSanitizer, a gap that may not be touched follows each allocation. */
#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#if __has_feature(address_sanitizer)
#define HAS_ADDRESS_SANITIZER
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(HAS_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
enum { GAP = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(memory, size) ((void)0)
enum { GAP = 0 };
#endif

enum {
    ALIGNMENT = 8,
    FIRST_BLOCK = 4096,
    LARGE_BLOCK = 256 * 1024, /* an allocation of more has a block to itself */
    HUGE_BLOCK = 2 << 20,
    HUGE_ARENA = 8 << 20,
};

typedef struct Block {
    struct Block *previous;
    char bytes[];
} Block;

struct Arena {
    Block *blocks;
    char *free;
    size_t left, block_size, total;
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

static void *checked(void *memory)
{
    if (!memory) {
        fputs("skc: error: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

/* A large compilation would otherwise spend a third of its time on page faults. The advice covers
 * every page of the block: realloc would have to copy a mapping that was split in two. */
static void prefer_huge_pages(void *memory)
{
#ifdef MADV_HUGEPAGE
    size_t lead = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    (void)madvise((char *)memory - lead, lead + malloc_usable_size(memory), MADV_HUGEPAGE);
#endif
}

void *checked_realloc(void *memory, size_t size)
{
    memory = checked(realloc(memory, size ? size : 1));
    if (size >= HUGE_BLOCK)
        prefer_huge_pages(memory);
    return memory;
}

void *checked_calloc(size_t count, size_t size)
{
    void *memory = checked(calloc(count ? count : 1, size));
    if (count * size >= HUGE_BLOCK)
        prefer_huge_pages(memory);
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

static char *add_block(Arena *arena, Block *block)
{
    block->previous = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

static void *take_zeroed(Arena *arena, size_t size)
{
    /* The pages of such a block take no memory until they are written. */
    if (size > LARGE_BLOCK || (size > arena->left && size > arena->block_size / 4))
        return add_block(arena, checked_calloc(1, sizeof(Block) + size));
    if (size > arena->left) {
        arena->free = add_block(arena, checked_realloc(NULL, sizeof(Block) + arena->block_size));
        arena->left = arena->block_size;
        arena->total += arena->block_size;
        if (arena->block_size < (arena->total < HUGE_ARENA ? LARGE_BLOCK : HUGE_BLOCK))
            arena->block_size *= 2;
    }
    char *memory = arena->free;
    arena->free += size;
    arena->left -= size;
    return memset(memory, 0, size);
}

void *arena_allocate(Arena *arena, size_t size)
{
    size_t taken = GAP + (size ? (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT);
    char *memory = take_zeroed(arena, taken);
    ASAN_POISON_MEMORY_REGION(memory + size, taken - size);
    return memory;
}

/* The link to the block that an allocation has to itself, or NULL. */
static Block **find_large_block(Arena *arena, const void *memory, size_t size)
{
    for (Block **link = &arena->blocks; size > LARGE_BLOCK && *link; link = &(*link)->previous)
        if ((*link)->bytes == memory)
            return link;
    return NULL;
}

void arena_release(Arena *arena, void *memory, size_t size)
{
    Block **link = find_large_block(arena, memory, size);
    if (!link)
        return;
    Block *block = *link;
    *link = block->previous;
    free(block);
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

void *arena_grow_releasing(Arena *arena, void *items, int count, int *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    Block **link = find_large_block(arena, items, (size_t)count * item_size);
    if (!link)
        return arena_grow(arena, items, count, capacity, item_size);
    *capacity = 2 * count;
    *link = checked_realloc(*link, sizeof(Block) + (size_t)*capacity * item_size);
    return (*link)->bytes;
}
