/* Idle blocks wait in a list for each size class, and a request takes the tightest fit. Before the
 * pool grows it drops idle memory beyond the most that was ever in use; when the device is full it
 * drops all of it. */
#include "runtime/context.h"

#include <stdlib.h>

enum { SMALLEST_BLOCK = 256, LARGE_BLOCK = 1 << 20, IDLE_ALLOWANCE = 64 << 20 };

void pool_configure(Pool *pool)
{
    /* Lets memory checkers see an access just past a stream's end. */
    pool->is_exact = getenv("SK_EXACT_MEMORY") != NULL;
}

static int size_class(size_t size)
{
    return 64 - __builtin_clzll(size);
}

static size_t block_size(size_t size)
{
    if (size <= SMALLEST_BLOCK)
        return SMALLEST_BLOCK;
    if (size <= LARGE_BLOCK)
        return (size_t)1 << size_class(size - 1);
    return (size + LARGE_BLOCK - 1) / LARGE_BLOCK * LARGE_BLOCK;
}

static Block *take_idle(Pool *pool, size_t size, size_t slack)
{
    Block **best = NULL;
    for (int group = size_class(size); !best && group <= size_class(size + slack); group++) {
        for (Block **link = &pool->idle_blocks[group]; *link; link = &(*link)->next) {
            size_t found = (*link)->size;
            if (found >= size && found <= size + slack && (!best || found < (*best)->size))
                best = link;
            if (found == size)
                break;
        }
    }
    if (!best)
        return NULL;
    Block *block = *best;
    *best = block->next;
    pool->idle -= block->size;
    return block;
}

sk_status pool_trim(sk_context *context, size_t allowance)
{
    Pool *pool = &context->pool;
    if (pool->idle <= allowance)
        return SK_OK;
    if (!context->capture) /* which began by waiting */
        TRY(context->backend->wait(context));
    for (int group = SIZE_CLASSES - 1; group >= 0; group--) {
        while (pool->idle_blocks[group] && pool->idle > allowance) {
            Block *block = pool->idle_blocks[group];
            pool->idle_blocks[group] = block->next;
            pool->idle -= block->size;
            context->backend->free(context, block->memory, block->size);
            free(block);
        }
    }
    return SK_OK;
}

static sk_status allocate(sk_context *context, Block *block)
{
    const Backend *backend = context->backend;
    sk_status status = backend->allocate(context, block->size, &block->memory, &block->is_zeroed);
    if (status == SK_ERROR_MEMORY && context->pool.idle > 0) {
        TRY(pool_trim(context, 0));
        status = backend->allocate(context, block->size, &block->memory, &block->is_zeroed);
    }
    if (status != SK_ERROR_MEMORY)
        return status;
    return fail(status,
                "out of memory on %s (%s): %s more are needed, and streams hold %s of %s (%s)",
                context_phrase(context).text, context->info.name, bytes_phrase(block->size).text,
                bytes_phrase(context->pool.used).text, bytes_phrase(context->info.memory).text,
                sk_last_error());
}

static sk_status grow(sk_context *context, size_t size, Lifetime lifetime, Block **result)
{
    /* The host's memory is the program's too, and the system does not say when it is full. */
    bool is_thrifty = context->facts.is_cpu && lifetime == FOR_A_STREAM && size > LARGE_BLOCK;
    size_t peak = context->pool.peak;
    if (!context->capture)
        TRY(pool_trim(context, is_thrifty || peak < IDLE_ALLOWANCE ? IDLE_ALLOWANCE : peak));
    Block *block = calloc(1, sizeof *block);
    if (!block)
        return fail_for_host_memory();
    block->size = size;
    sk_status status = allocate(context, block);
    if (status == SK_OK)
        *result = block;
    else
        free(block);
    return status;
}

static sk_status take(sk_context *context, size_t size, size_t slack, Lifetime lifetime,
                      Block **block)
{
    Pool *pool = &context->pool;
    *block = take_idle(pool, size, slack);
    if (!*block)
        TRY(grow(context, size, lifetime, block));
    (*block)->holders = 1;
    pool->used += (*block)->size;
    if (pool->used > pool->peak)
        pool->peak = pool->used;
    if (pool->used > pool->recent_peak)
        pool->recent_peak = pool->used;
    return SK_OK;
}

static sk_status take_for_graph(sk_context *context, size_t size, size_t slack, Block **result)
{
    Block *block = capture_find_scratch(context->capture, size, slack);
    if (block)
        block->holders++;
    else
        TRY(take(context, size, slack, FOR_A_CALL, &block));
    sk_status status = capture_hold(context->capture, block, true);
    if (status == SK_OK)
        *result = block;
    else
        pool_give_back(&context->pool, block);
    return status;
}

sk_status pool_take(sk_context *context, size_t size, Lifetime lifetime, Block **block)
{
    size_t slack = 0;
    if (!context->pool.is_exact) {
        size = block_size(size);
        slack = lifetime == FOR_A_CALL ? size : size / 8;
    }
    if (context->capture && lifetime == FOR_A_CALL)
        return take_for_graph(context, size, slack, block);
    return take(context, size, slack, lifetime, block);
}

void pool_give_back(Pool *pool, Block *block)
{
    if (!block || --block->holders > 0)
        return;
    Block **list = &pool->idle_blocks[size_class(block->size)];
    block->is_zeroed = false;
    block->next = *list;
    *list = block;
    pool->used -= block->size;
    pool->idle += block->size;
}
