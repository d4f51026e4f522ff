#include "runtime/capture.h"

#include "runtime/context.h"

#include <stdlib.h>

typedef struct Hold {
    struct Hold *next;
    Block *block;
    bool is_scratch;
} Hold;

sk_status capture_hold(Capture *capture, Block *block, bool is_scratch)
{
    if (block->latest_capture == capture)
        return SK_OK;
    Hold *hold = malloc(sizeof *hold);
    if (!hold)
        return fail_for_host_memory();
    *hold = (Hold){capture->holds, block, is_scratch};
    capture->holds = hold;
    block->latest_capture = capture;
    block->holders++;
    return SK_OK;
}

Block *capture_find_scratch(const Capture *capture, size_t size, size_t slack)
{
    for (const Hold *hold = capture->holds; hold; hold = hold->next) {
        Block *block = hold->block;
        if (hold->is_scratch && block->holders == 1 && block->size >= size &&
            block->size <= size + slack)
            return block;
    }
    return NULL;
}

void capture_end(Capture *capture, Pool *pool)
{
    while (capture->holds) {
        Hold *hold = capture->holds;
        capture->holds = hold->next;
        if (hold->block->latest_capture == capture)
            hold->block->latest_capture = NULL;
        pool_give_back(pool, hold->block);
        free(hold);
    }
}

sk_status capture_upload(sk_context *context, Position target, const void *source, size_t size)
{
    Block *kept;
    TRY(pool_take(context, size, FOR_A_STREAM, &kept));
    sk_status status = capture_hold(context->capture, kept, false);
    Position start = {kept->memory, 0};
    pool_give_back(&context->pool, kept);
    TRY(status);
    TRY(context->backend->write_at_once(context, start, source, size));
    return context->backend->copy(context, target, start, size);
}

sk_status refuse_if_capturing(const sk_context *context, const char *what)
{
    if (!context->capture)
        return SK_OK;
    return fail(SK_ERROR_ARGUMENT, "%s cannot be captured in a CUDA graph", what);
}
