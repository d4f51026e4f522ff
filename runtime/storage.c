/* A new stream is only marked as unfilled. If its first use writes all of it, it is never filled.
 */
#include "runtime/storage.h"

#include "runtime/transfer.h"

void storage_init(Storage *storage, sk_context *context, size_t size)
{
    *storage = (Storage){.context = context,
                         .size = size,
                         .is_unfilled = size > 0,
                         .is_on_host = context->facts.is_cpu};
}

void storage_init_on_host(Storage *storage, sk_context *context, const void *bytes)
{
    *storage = (Storage){
        .context = context, .memory = (Memory)bytes, .is_foreign = true, .is_on_host = true};
}

sk_status storage_allocate(Storage *storage, Lifetime lifetime)
{
    if (storage->block || storage->is_foreign || storage->size == 0)
        return SK_OK;
    TRY(pool_take(storage->context, storage->size, lifetime, &storage->block));
    storage->memory = storage->block->memory;
    storage->is_unfilled = storage->initial || !storage->block->is_zeroed;
    return SK_OK;
}

void storage_give_back(Storage *storage)
{
    pool_give_back(&storage->context->pool, storage->block);
    storage->block = NULL;
    storage->memory = 0;
}

static sk_status fill(Storage *storage)
{
    sk_context *context = storage->context;
    const sk_view *initial = storage->initial;
    if (!initial)
        return context->backend->zero(context, (Position){storage->memory, 0}, storage->size);
    sk_view whole = dense_view(storage, initial->rank, initial->extent, initial->element_size);
    return transfer(context, &whole, initial);
}

/* A stream's first zeros are no part of the graph, which may run many times or never. */
static sk_status lend_to_graph(Storage *storage)
{
    sk_context *context = storage->context;
    if (storage->is_unfilled)
        TRY(context->backend->write_at_once(context, (Position){storage->memory, 0}, NULL,
                                            storage->size));
    storage->is_unfilled = false;
    return capture_hold(context->capture, storage->block, false);
}

sk_status prepare_view(const sk_view *view, int access)
{
    Storage *storage = view->storage;
    if (!storage)
        return SK_OK;
    if (storage->context->capture && storage->block && storage->handles > 0)
        return lend_to_graph(storage);
    if (!storage->is_unfilled)
        return SK_OK;
    if (storage->handles > 0) /* it outlives a failure, so must not count as filled too early */
        TRY(context_flush(storage->context));
    TRY(storage_allocate(storage, FOR_A_CALL));
    if (!storage->is_unfilled || ((access & SK_OVERWRITES) && view_bytes(view) == storage->size))
        return SK_OK;
    TRY(fill(storage));
    storage->is_unfilled = false;
    return SK_OK;
}

void note_written(const sk_view *view)
{
    if (view->storage && view->storage->is_unfilled)
        view->storage->is_unfilled = false;
}
