/* The public functions that move a stream's elements. The caller's array is treated as one more
 * stream, in host memory, so that all of them are one transfer. */
#include "runtime/call.h"
#include "runtime/transfer.h"
#include "runtime/types.h"

#include <stdlib.h>

static sk_status check_argument(const sk_stream *stream, const char *role, bool is_written)
{
    if (check_stream(stream) != SK_OK || (is_written && check_writable(stream) != SK_OK))
        return fail(SK_ERROR_ARGUMENT, "the %s %s", role, sk_last_error());
    return SK_OK;
}

static sk_status exchange(const sk_stream *stream, const void *data, bool into_stream)
{
    TRY(check_argument(stream, "stream", into_stream));
    if (view_is_empty(&stream->is.view))
        return SK_OK;
    if (!data)
        return fail(SK_ERROR_ARGUMENT, "the data is NULL");
    Call call;
    Storage memory;
    TRY(call_begin(&call, context_of(stream)));
    call.base.status = refuse_if_capturing(call.context, "a copy to or from the host");
    storage_init_on_host(&memory, call.context, data);
    sk_view view = call_view_of(&call, stream);
    sk_view array = dense_view(&memory, view.rank, view.extent, view.element_size);
    sk_call_copy(&call.base, into_stream ? &view : &array, into_stream ? &array : &view);
    return call_end(&call);
}

sk_status sk_stream_read(sk_stream *stream, const void *data)
{
    return report(exchange(stream, data, true), "streamRead");
}

sk_status sk_stream_write(const sk_stream *stream, void *data)
{
    return report(exchange(stream, data, false), "streamWrite");
}

static sk_status copy_between_contexts(const sk_stream *target, const sk_stream *source)
{
    void *data = malloc(view_bytes(&source->is.view));
    if (!data)
        return fail_for_host_memory();
    sk_status status = exchange(source, data, false);
    if (status == SK_OK)
        status = exchange(target, data, true);
    free(data);
    return status;
}

static sk_status copy(const sk_stream *target, const sk_stream *source)
{
    TRY(check_argument(target, "target", true));
    TRY(check_argument(source, "source", false));
    if (!types_agree(target->is.type, source->is.type))
        return fail(SK_ERROR_ARGUMENT, "the target's element type is %s, but the source's is %s",
                    type_phrase(target->is.type).text, type_phrase(source->is.type).text);
    if (!have_same_shape(&target->is.view, &source->is.view))
        return fail(SK_ERROR_ARGUMENT, "the target's shape is %s, but the source's is %s",
                    shape_phrase(&target->is.view).text, shape_phrase(&source->is.view).text);
    if (view_is_empty(&target->is.view))
        return SK_OK;
    if (!is_iterator(source) && context_of(source) != context_of(target))
        return copy_between_contexts(target, source);
    Call call;
    TRY(call_begin(&call, context_of(target)));
    if (is_wrapped_host_memory(target) || is_wrapped_host_memory(source))
        call.base.status = refuse_if_capturing(call.context, "a copy to or from the host");
    sk_view view = call_view_of(&call, source);
    sk_call_copy(&call.base, &target->is.view, &view);
    return call_end(&call);
}

sk_status sk_stream_copy(sk_stream *target, const sk_stream *source)
{
    return report(copy(target, source), "streamCopy");
}

static sk_status find_address(const sk_stream *stream, void **address)
{
    TRY(check_argument(stream, "stream", false));
    const sk_view *view = &stream->is.view;
    sk_context *context = context_of(stream);
    if (!context || (context->backend->id == SK_BACKEND_OPENCL && !view->storage->is_on_host))
        return fail(SK_ERROR_ARGUMENT, "iterators and OpenCL streams have no address");
    TRY(context_enter(context));
    sk_status status = prepare_view(view, SK_READS | SK_WRITES);
    if (status == SK_OK)
        *address = (void *)(view->storage->memory + (Memory)view->offset);
    context_leave(context);
    return status;
}

sk_status sk_stream_address(sk_stream *stream, void **address)
{
    *address = NULL;
    return report(find_address(stream, address), __func__);
}
