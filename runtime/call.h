/* One call into the library, with the temporaries that end with it. */
#ifndef RUNTIME_CALL_H
#define RUNTIME_CALL_H

#include "runtime/stream.h"

typedef struct {
    sk_call base;
    sk_context *context;
    Storage *temporaries;
    bool names_its_place; /* the message of its failure says where it happened */
    sk_view *adopted;     /* by parameter; a rank of 0 until a vout one has its result */

    /* A small stream's bytes, kept until the next work: a result's scalars come in one trip. */
    const Storage *fetched;
    unsigned char fetched_bytes[FETCH_LIMIT];
} Call;

/* Enters `context`, or the default if it is NULL. End the call only after success. */
sk_status call_begin(Call *call, sk_context *context);
sk_status call_end(Call *call);

/* Issues the work that the back end has held back, even if the call has failed since. */
void call_flush(Call *call);

static inline bool has_failed(const Call *call)
{
    return call->base.status != SK_OK;
}

/* The stream's view, having written it out if it is a reshaped iterator. */
sk_view call_view_of(Call *call, const sk_stream *stream);

/* Dense zeros of the same shape, which last until the call ends. */
sk_view call_lasting_temporary(Call *call, const sk_view *like);

/* Such a temporary with the same elements. */
sk_view call_duplicate(Call *call, const sk_view *view);

/* The same, but copied at its first use, and not at all if that overwrites it. Neither `view` nor
 * its elements may change before then. */
sk_view call_duplicate_lazily(Call *call, const sk_view *view);

#endif
