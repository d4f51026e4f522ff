/* Streams of random bytes that end at a page that cannot be touched, or start at one. Define
 * _DEFAULT_SOURCE first. */
#include "digest.h"

#include <sk.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    sk_stream *stream;
    void *data;
    size_t size;
    char *pages;
    size_t mapped;
} Guarded;

static Guarded made[32];
static int made_count, starts_at_guard;

static Guarded *guarded(sk_type type, int height, int width)
{
    static uint32_t state = 1;
    Guarded *g = &made[made_count++];
    size_t page = sysconf(_SC_PAGESIZE);
    g->size = sk_type_size(type) * height * width;
    g->mapped = (g->size / page + 3) * page;
    g->pages = mmap(NULL, g->mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(!mprotect(g->pages + page, g->mapped - 2 * page, PROT_READ | PROT_WRITE));
    g->data = g->pages + (starts_at_guard ? page : g->mapped - page - g->size);
    for (size_t i = 0; i < g->size; i++)
        ((unsigned char *)g->data)[i] = (state = state * 1664525 + 1013904223) >> 24;
    int64_t extents[] = {height, width};
    sk_stream_wrap_host(&g->stream, NULL, type, 2, extents, NULL, g->data);
    return g;
}

static void finish(void)
{
    for (; made_count; made_count--) {
        Guarded *g = &made[made_count - 1];
        digest(g->data, g->size);
        sk_stream_release(g->stream);
        munmap(g->pages, g->mapped);
    }
}
