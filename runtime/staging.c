/* A driver moves ordinary memory at the speed of one thread's memcpy. Here all threads copy one
 * chunk to or from a ring of pinned buffers while the device transfers the others. */
#include "runtime/context.h"
#include "runtime/interrupt.h"
#include "runtime/threads.h"

/* Tests build with a small one, to go round the ring many times. */
#ifndef CHUNK_SIZE
#define CHUNK_SIZE ((size_t)8 << 20)
#endif

static size_t chunk_size(size_t size, size_t chunk)
{
    size_t left = size - chunk * CHUNK_SIZE;
    return left < CHUNK_SIZE ? left : CHUNK_SIZE;
}

static Position chunk_position(Position start, size_t chunk)
{
    return (Position){start.memory, start.offset + (int64_t)(chunk * CHUNK_SIZE)};
}

static sk_status settle(sk_context *context, Pinned *slot)
{
    if (slot->is_busy)
        TRY(context->backend->wait_for(context, slot));
    slot->is_busy = false;
    return SK_OK;
}

/* Pins every slot that a transfer will use before it moves anything. */
static sk_status pin_slots(sk_context *context, size_t first, size_t chunks)
{
    for (size_t i = 0; i < chunks && i < STAGING_SLOTS; i++) {
        Pinned *slot = &context->staging.slots[(first + i) % STAGING_SLOTS];
        if (!slot->bytes)
            TRY(context->backend->pin(context, slot, CHUNK_SIZE));
    }
    return SK_OK;
}

sk_status upload(sk_context *context, Position target, const void *source, size_t size)
{
    if (context->capture)
        return capture_upload(context, target, source, size);
    Staging *staging = &context->staging;
    size_t chunks = (size + CHUNK_SIZE - 1) / CHUNK_SIZE;
    TRY(pin_slots(context, staging->turn, chunks));
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        Pinned *slot = &staging->slots[staging->turn++ % STAGING_SLOTS];
        size_t bytes = chunk_size(size, chunk);
        TRY(settle(context, slot));
        copy_in_parallel(slot->bytes, (const char *)source + chunk * CHUNK_SIZE, bytes);
        slot->is_busy = true;
        TRY(context->backend->upload(context, chunk_position(target, chunk), slot, bytes));
    }
    return SK_OK;
}

/* The queue orders a download behind any upload still reading its slot. Given `is_spoiled`, it runs
 * interrupt checks while earlier work finishes, and stops if that let other calls use the slots. */
static sk_status download_chunks(sk_context *context, void *target, Position source, size_t size,
                                 bool *is_spoiled)
{
    const Backend *backend = context->backend;
    Pinned *slots = context->staging.slots;
    size_t chunks = (size + CHUNK_SIZE - 1) / CHUNK_SIZE, queued = 0;
    TRY(pin_slots(context, 0, chunks));
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        for (; queued < chunks && queued < chunk + STAGING_SLOTS; queued++) {
            Pinned *ahead = &slots[queued % STAGING_SLOTS];
            ahead->is_busy = true;
            TRY(backend->download(context, ahead, chunk_position(source, queued),
                                  chunk_size(size, queued)));
        }
        Pinned *slot = &slots[chunk % STAGING_SLOTS];
        if (is_spoiled && chunk == 0)
            TRY(check_until_passed(context, &slot->event, is_spoiled));
        if (is_spoiled && *is_spoiled)
            return SK_OK;
        TRY(settle(context, slot));
        copy_in_parallel((char *)target + chunk * CHUNK_SIZE, slot->bytes, chunk_size(size, chunk));
    }
    return SK_OK;
}

sk_status download(sk_context *context, void *target, Position source, size_t size)
{
    const Backend *backend = context->backend;
    TRY(refuse_if_capturing(context,
                            "a value that the host must read back, such as a reduced variable,"));
    if (backend->fetch && size <= FETCH_LIMIT && (source.memory | source.offset | size) % 4 == 0) {
        sk_status status = backend->fetch(context, target, source, size);
        if (status != SK_ERROR_INTERRUPTED)
            return status;
    }
    bool is_spoiled = false;
    TRY(download_chunks(context, target, source, size, &is_spoiled));
    return is_spoiled ? download_chunks(context, target, source, size, NULL) : SK_OK;
}
