/* The table that each back end fills in. Everything above it is shared.
 *
 * A context has one queue, so work runs in the order given and memory can be reused as soon as its
 * last use is queued. From `enter` on, these functions run with the context locked. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "runtime/errors.h"

/* An address, or on OpenCL a buffer. */
typedef uintptr_t Memory;

typedef struct {
    Memory memory;
    int64_t offset;
} Position;

/* Host memory that the device reaches by itself, and a mark in the queue behind its last use. */
typedef struct {
    void *bytes;
    void *buffer, *event; /* the back end's */
    bool is_busy;
} Pinned;

/* A kernel as compiled for one context. */
typedef struct Program {
    struct Program *next;
    const sk_context *context;
    void *handle;   /* NULL if the device cannot hold it */
    int threads;    /* of a group, as launched */
    int thread_cap; /* the most that the driver vouches for */
    int shared_cap; /* the most shared bytes that the driver has been told a launch may add */
    bool has_run;
    bool has_large_stack;
    bool has_aligned_block; /* which lies where the driver chooses among the parameters */
} Program;

typedef struct {
    const sk_kernel *kernel;
    Program *program;
    int32_t groups;
    int32_t threads, shared_bytes; /* of a group on CUDA; 0 if the kernel declares them */
    int64_t work;
    bool is_of_a_call; /* which will flush before it leaves */
    const sk_view *const *streams;
    void *block;
    Memory block_memory; /* a copy of a block that is too large to pass, or 0 */
} Launch;

/* What the program's files have announced. */
typedef struct {
    int architecture, features;
} Needs;

typedef struct {
    sk_backend id;
    const char *name;

    /* Loads the driver. Having no device is a failure. */
    sk_status (*count_devices)(int *count);
    void (*describe)(sk_device_info *device);
    bool (*meets)(int index, Needs needs); /* of a usable device; NULL if all do */
    sk_status (*open)(sk_context *context);

    /* Make the device current on this thread and undo that, even after a failure. They may be NULL.
     */
    sk_status (*enter)(sk_context *context);
    void (*leave)(sk_context *context);

    /* Aligned to 256. Exhaustion is SK_ERROR_MEMORY. Freed memory has no work queued on it. */
    sk_status (*allocate)(sk_context *context, size_t size, Memory *memory, bool *is_zeroed);
    void (*free)(sk_context *context, Memory memory, size_t size);
    sk_status (*zero)(sk_context *context, Position target, size_t size);

    /* Either may find that the device cannot hold the kernel, and leave the handle NULL. The CPU
     * has nothing to compile. */
    sk_status (*compile)(sk_context *context, const sk_kernel *kernel, Program *program);
    sk_status (*launch)(sk_context *context, const Launch *launch);
    sk_status (*wait)(sk_context *context);

    /* Only for devices with memory of their own. Transfers are queued, and leave a mark that
     * `wait_for` waits on. */
    sk_status (*copy)(sk_context *context, Position target, Position source, size_t size);
    sk_status (*pin)(sk_context *context, Pinned *pinned, size_t size);
    sk_status (*upload)(sk_context *context, Position target, Pinned *source, size_t size);
    sk_status (*download)(sk_context *context, Pinned *target, Position source, size_t size);
    sk_status (*wait_for)(sk_context *context, Pinned *pinned);
    bool (*has_passed)(void *event); /* or has failed */

    /* Optional: frees what the driver keeps for kernels, by the end of the call. */
    void (*trim)(sk_context *context);

    /* Optional: precedes each launch or copy of a call, and waits if too many are queued. */
    sk_status (*pace)(sk_context *context);

    /* Optional: once a call has launched, further work may be held back. This issues it, and work
     * is issued at once again up to and including the next launch. */
    sk_status (*flush)(sk_context *context);

    /* Only during a capture, and not part of it. A NULL source gives zeros. */
    sk_status (*write_at_once)(sk_context *context, Position target, const void *source,
                               size_t size);

    /* Optional: a quicker download of up to FETCH_LIMIT bytes, in aligned 4-byte words. It gives
     * up, with SK_ERROR_INTERRUPTED, when an interrupt check is due. */
    sk_status (*fetch)(sk_context *context, void *target, Position source, size_t size);

    /* Optional: the device's own stopwatches, by number. Stopping waits. */
    sk_status (*start_timer)(sk_context *context, int timer);
    sk_status (*stop_timer)(sk_context *context, int timer, double *seconds);
} Backend;

enum { FETCH_LIMIT = 128 };
enum { USER_TIMER, PROFILE_TIMER, TIMER_COUNT };

extern const Backend CUDA_BACKEND, OPENCL_BACKEND, CPU_BACKEND;

/* For back ends. */

/* The pieces of a kernel's text as one string to free, or NULL. */
char *join_pieces(const char *const *pieces);

typedef struct {
    const char *name;
    size_t offset; /* of its pointer in the table */
} Symbol;

/* Fills `table` with functions of the shared library `file`. */
sk_status load_library(const char *file, const Symbol *symbols, size_t count, void *table);

#endif
