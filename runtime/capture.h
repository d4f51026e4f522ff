/* While a call's CUDA stream is being captured, its work goes into a graph, to run at any later
 * time and on any stream. The graph therefore holds every block of the pool that the work uses, and
 * nothing can be read back. All of this needs the context's lock. */
#ifndef RUNTIME_CAPTURE_H
#define RUNTIME_CAPTURE_H

#include "runtime/pool.h"

typedef struct Capture {
    struct Hold *holds;
} Capture;

/* Nothing in a scratch block outlasts a call, so the graph's later calls may take it again. */
sk_status capture_hold(Capture *capture, Block *block, bool is_scratch);

/* A scratch block of `size` to `size` + `slack` bytes that only the graph holds, or NULL. */
Block *capture_find_scratch(const Capture *capture, size_t size, size_t slack);

/* Once the graph is gone. */
void capture_end(Capture *capture, Pool *pool);

/* Adds work to the graph that writes these bytes, as they are now. */
sk_status capture_upload(sk_context *context, Position target, const void *source, size_t size);

/* Fails, if the context is capturing, with the words that `what` cannot be captured. */
sk_status refuse_if_capturing(const sk_context *context, const char *what);

#endif
