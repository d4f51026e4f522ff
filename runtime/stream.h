/* What a handle holds. */
#ifndef RUNTIME_STREAM_H
#define RUNTIME_STREAM_H

#include "runtime/storage.h"
#include "runtime/view.h"

typedef struct {
    sk_view view;
    sk_type type;
    uint32_t generation; /* of the storage, when the view was taken */
    bool is_whole;       /* and its memory is the library's */
    /* A reshaped or turned iterator is a view of the elements that the iterator has when written
     * out. Its storage is a placeholder, and these are the iterator's own shape; otherwise the rank
     * is 0. */
    int32_t iterator_rank, iterator_extent[AXES];
} Stream;

struct sk_stream {
    Stream is;
    atomic_int references; /* 0 in an sk_view_space, where it does not hold the storage either */
};

/* Fails for NULL, and for a view that a vout call has ended. The message follows the argument's
 * name. */
sk_status check_stream(const sk_stream *stream);

static inline bool is_iterator(const sk_stream *stream)
{
    return !stream->is.view.storage || stream->is.iterator_rank > 0;
}

static inline sk_context *context_of(const sk_stream *stream)
{
    return is_iterator(stream) ? NULL : stream->is.view.storage->context;
}

static inline bool is_wrapped_host_memory(const sk_stream *stream)
{
    const Storage *storage = stream->is.view.storage;
    return storage && storage->is_foreign && storage->is_on_host;
}

/* Fails unless each element is a place of its own to write to. */
sk_status check_writable(const sk_stream *stream);

#endif
