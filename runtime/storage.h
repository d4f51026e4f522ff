/* The memory behind a stream and its views. Allocation and zero-filling are put off until a use
 * needs them. Functions here need the context to have been entered. */
#ifndef RUNTIME_STORAGE_H
#define RUNTIME_STORAGE_H

#include "runtime/context.h"

#include <stdatomic.h>

typedef struct sk_storage {
    sk_context *context;
    Block *block; /* NULL for the caller's memory, and before the first use */
    Memory memory;
    size_t size;
    bool is_unfilled;       /* it has yet to be given its first elements */
    const sk_view *initial; /* what they are, or NULL for zeros */
    bool is_foreign;        /* the caller's memory */
    bool is_on_host;        /* whatever the context's device */

    atomic_int handles;
    uint32_t generation; /* counts the vout calls that replaced the memory */

    /* Of a call's temporary. */
    int holds;       /* releases to come before it ends; 0 if the body cannot release it */
    bool is_adopted; /* its memory will pass to a vout argument */
    struct sk_storage *next, **link;
} Storage;

/* Of `size` bytes that read as zeros, with no memory yet. */
void storage_init(Storage *storage, sk_context *context, size_t size);

/* For host memory at `bytes`, which may be unaligned. */
void storage_init_on_host(Storage *storage, sk_context *context, const void *bytes);

sk_status storage_allocate(Storage *storage, Lifetime lifetime);
void storage_give_back(Storage *storage);

/* Readies the memory of `view` for an `access` of SK_READS and so on. Once the work that writes it
 * has been queued, follow with note_written. */
sk_status prepare_view(const sk_view *view, int access);
void note_written(const sk_view *view);

static inline Position position_of(const sk_view *view)
{
    return (Position){view->storage->memory, view->offset};
}

static inline char *host_address(const sk_view *view)
{
    return (char *)view->storage->memory + view->offset;
}

#endif
