#include "driver/data/buffers.h"

#include "support/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20 };

typedef struct Buffer {
    void *memory;
    size_t size;
} Buffer;

static Buffer allocate(size_t size)
{
    Buffer buffer = {.size = size};
    size_t alignment = size < HUGE_PAGE ? ALIGNMENT : HUGE_PAGE;
    if (size > PTRDIFF_MAX / 2 || posix_memalign(&buffer.memory, alignment, size ? size : 1) != 0)
        return (Buffer){0};
    if (size >= HUGE_PAGE)
        (void)madvise(buffer.memory, size, MADV_HUGEPAGE);
    return buffer;
}

/* The tightest idle block that is large enough, else the largest. */
static Buffer *best_idle(const Buffers *buffers, size_t size)
{
    Buffer *best = buffers->items + buffers->used;
    for (Buffer *each = best; each < buffers->items + buffers->count; each++)
        if (best->size < size ? each->size > best->size
                              : each->size >= size && each->size < best->size)
            best = each;
    return best;
}

/* The blocks in use come first. */
void *buffers_take(Buffers *buffers, size_t size)
{
    if (buffers->used == buffers->count) {
        buffers->items =
            checked_realloc(buffers->items, (size_t)(buffers->count + 1) * sizeof(Buffer));
        buffers->items[buffers->count++] = (Buffer){0};
    }
    Buffer *best = best_idle(buffers, size), taken = *best;
    if (!taken.memory || taken.size < size) {
        free(taken.memory);
        taken = allocate(size);
    }
    *best = buffers->items[buffers->used];
    buffers->items[buffers->used++] = taken;
    return taken.memory;
}

size_t buffers_size(const Buffers *buffers)
{
    size_t size = 0;
    for (int i = 0; i < buffers->count; i++)
        size += buffers->items[i].size;
    return size;
}

void buffers_recycle(Buffers *buffers)
{
    buffers->used = 0;
}

void buffers_free(Buffers *buffers)
{
    for (int i = 0; i < buffers->count; i++)
        free(buffers->items[i].memory);
    free(buffers->items);
    *buffers = (Buffers){0};
}
