/* The part of a launch that every back end shares. A kernel's cache word heads a list of its
 * programs, one for each context, which only ever grows. */
#include "runtime/launch.h"

#include "runtime/profile.h"
#include "runtime/storage.h"
#include "runtime/view.h"

#include <stdlib.h>
#include <string.h>

static sk_status find_program(sk_context *context, const sk_kernel *kernel, Program **result)
{
    void *head = __atomic_load_n(kernel->cache, __ATOMIC_ACQUIRE);
    for (*result = head; *result; *result = (*result)->next)
        if ((*result)->context == context)
            return SK_OK;
    Program *program = calloc(1, sizeof *program);
    if (!program)
        return fail_for_host_memory();
    program->context = context;
    program->threads = kernel->threads;
    sk_status status = context->backend->compile(context, kernel, program);
    if (status != SK_OK) {
        free(program);
        return status;
    }
    do
        program->next = head;
    while (!__atomic_compare_exchange_n(kernel->cache, &head, (void *)program, true,
                                        __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));
    *result = program;
    return SK_OK;
}

static sk_status bind_streams(const sk_context *context, const Launch *launch)
{
    bool has_addresses = context->backend->id != SK_BACKEND_OPENCL;
    for (int i = 0; i < launch->kernel->stream_count; i++) {
        const sk_view *view = launch->streams[i];
        TRY(prepare_view(view, launch->kernel->access[i]));
        uint64_t slot = (uint64_t)view->offset;
        if (has_addresses && view->storage)
            slot += view->storage->memory;
        memcpy((char *)launch->block + i * sizeof slot, &slot, sizeof slot);
    }
    return SK_OK;
}

static bool block_is_indirect(const sk_context *context, const sk_kernel *kernel)
{
    if (context->facts.is_cuda)
        return SK_CUDA_BLOCK_IS_INDIRECT(kernel->block_size);
    return !context->facts.is_cpu &&
           SK_OPENCL_BLOCK_IS_INDIRECT(kernel->block_size, kernel->stream_count);
}

static sk_status launch_indirectly(sk_context *context, Launch *launch)
{
    size_t size = (size_t)launch->kernel->block_size;
    Block *copy;
    TRY(pool_take(context, size, FOR_A_CALL, &copy));
    launch->block_memory = copy->memory;
    sk_status status = upload(context, (Position){copy->memory, 0}, launch->block, size);
    if (status == SK_OK)
        status = context->backend->launch(context, launch);
    pool_give_back(&context->pool, copy);
    return status;
}

/* As if each stream were read or written once, whole. */
static uint64_t traffic_of(const Launch *launch)
{
    uint64_t bytes = 0;
    for (int i = 0; i < launch->kernel->stream_count; i++) {
        int access = launch->kernel->access[i];
        uint64_t passes = !!(access & SK_READS) + !!(access & (SK_WRITES | SK_OVERWRITES));
        if (launch->streams[i]->storage)
            bytes += passes * view_bytes(launch->streams[i]);
    }
    return bytes;
}

static bool can_run(const Launch *launch)
{
    return !launch->program || launch->program->handle;
}

static sk_status queue(sk_context *context, Launch *launch)
{
    TRY(bind_streams(context, launch));
    bool is_timed = is_profiling && !context->is_transferring && !context->capture;
    if (is_timed)
        TRY(begin_span(context));
    if (block_is_indirect(context, launch->kernel))
        TRY(launch_indirectly(context, launch));
    else
        TRY(context->backend->launch(context, launch));
    if (!can_run(launch))
        return SK_OK;
    for (int i = 0; i < launch->kernel->stream_count; i++)
        note_written(launch->streams[i]);
    return is_timed ? end_span(context, launch->kernel->name, traffic_of(launch)) : SK_OK;
}

sk_status launch_kernel(sk_context *context, Launch *launch, bool *has_run)
{
    const sk_kernel *kernel = launch->kernel;
    *has_run = true;
    if (launch->groups <= 0)
        return SK_OK;
    if (context->backend->compile)
        TRY(find_program(context, kernel, &launch->program));
    if (can_run(launch))
        TRY(queue(context, launch));
    *has_run = can_run(launch);
    if (*has_run || kernel->is_optional)
        return SK_OK;
    return fail(SK_ERROR_NO_DEVICE,
                "%s (%s) cannot hold kernel %s, with groups of %d threads and %d shared bytes",
                context_phrase(context).text, context->info.name, kernel->name, kernel->threads,
                kernel->shared_bytes);
}
