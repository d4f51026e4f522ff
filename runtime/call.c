/* What generated host code calls. The first failure sticks, so that code need not test each step.
 */
#include "runtime/call.h"

#include "runtime/cuda_boxes.h"
#include "runtime/interrupt.h"
#include "runtime/launch.h"
#include "runtime/transfer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

sk_status call_begin(Call *call, sk_context *context)
{
    TRY(resolve_context(&context));
    TRY(context_enter(context));
    call->base = (sk_call){SK_OK, context->facts};
    call->context = context;
    call->temporaries = NULL;
    call->names_its_place = false;
    call->adopted = NULL;
    call->fetched = NULL;
    return SK_OK;
}

static void end_temporary(Call *call, Storage *storage)
{
    *storage->link = storage->next;
    if (storage->next)
        storage->next->link = storage->link;
    if (call->fetched == storage)
        call->fetched = NULL;
    storage_give_back(storage);
    storage->holds = 0;
    storage->next = call->context->spare_temporaries;
    call->context->spare_temporaries = storage;
}

void call_flush(Call *call)
{
    sk_status status = context_flush(call->context);
    if (status != SK_OK)
        call->base.status = status;
}

sk_status call_end(Call *call)
{
    call_flush(call);
    while (call->temporaries)
        end_temporary(call, call->temporaries);
    context_leave(call->context);
    return call->base.status;
}

static sk_status new_temporary(Call *call, size_t size, Storage **result)
{
    Storage *storage = call->context->spare_temporaries;
    if (storage)
        call->context->spare_temporaries = storage->next;
    else
        storage = malloc(sizeof *storage);
    if (!storage)
        return fail_for_host_memory();
    storage_init(storage, call->context, size);
    storage->holds = 1;
    storage->next = call->temporaries;
    storage->link = &call->temporaries;
    if (storage->next)
        storage->next->link = &storage->next;
    *result = call->temporaries = storage;
    return SK_OK;
}

sk_view sk_call_temporary(sk_call *call, int32_t rank, const int32_t extent[4],
                          int32_t element_size)
{
    Storage *storage = NULL;
    size_t size = 0;
    if (call->status == SK_OK)
        call->status = measure_shape(extent, element_size, &size);
    if (call->status == SK_OK)
        call->status = new_temporary((Call *)call, size, &storage);
    return storage ? dense_view(storage, rank, extent, element_size) : EMPTY_VIEW;
}

static bool is_releasable(const sk_view *view)
{
    return view->storage && view->storage->holds > 0;
}

void sk_call_release(sk_call *call, const sk_view *view)
{
    if (call->status == SK_OK && is_releasable(view) && --view->storage->holds == 0)
        end_temporary((Call *)call, view->storage);
}

sk_view sk_call_iterator(sk_call *call, int32_t rank, const int32_t extent[4], int32_t element_size,
                         const float lo[4], const float hi[4])
{
    return call->status == SK_OK ? iterator_view(rank, extent, element_size, lo, hi) : EMPTY_VIEW;
}

sk_view sk_call_domain(sk_call *call, const sk_view *view, const int32_t lo[4], const int32_t hi[4])
{
    return call->status == SK_OK ? view_domain(view, lo, hi) : EMPTY_VIEW;
}

sk_view sk_call_transpose(sk_call *call, const sk_view *view, int32_t rank, const int32_t from[4])
{
    sk_view memory = view->storage ? *view : call_duplicate((Call *)call, view);
    return call->status == SK_OK ? view_transpose(&memory, rank, from) : EMPTY_VIEW;
}

sk_view sk_call_reshape(sk_call *call, const sk_view *view, int32_t rank, const int32_t extent[4],
                        const char *where)
{
    sk_view memory = view->storage ? *view : call_duplicate((Call *)call, view), result;
    if (call->status != SK_OK)
        return EMPTY_VIEW;
    if (view_reshape(&memory, rank, extent, &result) == SK_OK)
        return result;
    size_t length = strlen(where);
    const char *colon = length == 0 || where[length - 1] == ' ' ? "" : ": ";
    call->status = fail(SK_ERROR_ARGUMENT, "%s%s%s", where, colon, sk_last_error());
    ((Call *)call)->names_its_place = length > 0;
    return EMPTY_VIEW;
}

/* A pipeline may loop for ever, so each launch and copy begins here. */
static void begin_step(Call *call)
{
    sk_context *context = call->context;
    call->fetched = NULL;
    if (!has_failed(call) && context->backend->pace)
        call->base.status = context->backend->pace(context);
    if (!has_failed(call))
        call->base.status = check_for_interrupt(context);
}

void sk_call_copy(sk_call *base, const sk_view *target, const sk_view *source)
{
    Call *call = (Call *)base;
    begin_step(call);
    if (!has_failed(call))
        base->status = transfer(call->context, target, source);
}

static sk_view temporary_copy(sk_call *call, const sk_view *view)
{
    sk_view copy = sk_call_temporary(call, view->rank, view->extent, view->element_size);
    sk_call_copy(call, &copy, view);
    return call->status == SK_OK ? copy : EMPTY_VIEW;
}

sk_view sk_call_upload(sk_call *call, const void *elements, int32_t count, int32_t element_size)
{
    Storage host;
    storage_init_on_host(&host, ((Call *)call)->context, elements);
    sk_view source = dense_view(&host, 1, (const int32_t[AXES]){count, 1, 1, 1}, element_size);
    return temporary_copy(call, &source);
}

sk_view call_duplicate(Call *call, const sk_view *view)
{
    sk_view copy = temporary_copy(&call->base, view);
    if (copy.storage)
        copy.storage->holds = 0;
    return copy;
}

sk_view call_lasting_temporary(Call *call, const sk_view *like)
{
    sk_view view = sk_call_temporary(&call->base, like->rank, like->extent, like->element_size);
    if (view.storage)
        view.storage->holds = 0;
    return view;
}

sk_view call_duplicate_lazily(Call *call, const sk_view *view)
{
    sk_view copy = call_lasting_temporary(call, view);
    if (copy.storage)
        copy.storage->initial = view;
    return copy;
}

sk_view sk_call_snapshot(sk_call *call, const sk_view *view, int32_t count,
                         const sk_view *const *written)
{
    if (call->status != SK_OK)
        return EMPTY_VIEW;
    bool needs_copy = !view->storage;
    for (int i = 0; i < count && !needs_copy; i++)
        needs_copy = sk_views_overlap(view, written[i]);
    if (needs_copy)
        return temporary_copy(call, view);
    if (is_releasable(view))
        view->storage->holds++;
    return *view;
}

sk_view call_view_of(Call *call, const sk_stream *stream)
{
    sk_view view = stream->is.view;
    if (stream->is.iterator_rank == 0)
        return view;
    sk_view iterator = view;
    iterator.storage = NULL;
    iterator.rank = stream->is.iterator_rank;
    memcpy(iterator.extent, stream->is.iterator_extent, sizeof iterator.extent);
    view.storage = call_duplicate(call, &iterator).storage;
    return has_failed(call) ? EMPTY_VIEW : view;
}

void sk_call_describe_boxes(sk_call *base, const sk_view *view, int32_t number_bytes, int32_t lines,
                            void *description)
{
    if (!has_failed((Call *)base))
        base->status = prepare_view(view, SK_READS);
    if (!has_failed((Call *)base))
        base->status = cuda_describe_boxes(view, number_bytes, lines, description);
}

bool sk_call_launch(sk_call *base, const sk_kernel *kernel, int32_t groups, int64_t work,
                    const sk_view *const *streams, void *block)
{
    return sk_call_launch_sized(base, kernel, groups, work, streams, block, 0, 0);
}

bool sk_call_launch_sized(sk_call *base, const sk_kernel *kernel, int32_t groups, int64_t work,
                          const sk_view *const *streams, void *block, int32_t threads,
                          int32_t shared_bytes)
{
    Call *call = (Call *)base;
    Launch launch = {.kernel = kernel,
                     .groups = groups,
                     .threads = threads,
                     .shared_bytes = shared_bytes,
                     .work = work,
                     .is_of_a_call = true,
                     .streams = streams,
                     .block = block};
    bool has_run = false;
    begin_step(call);
    if (!has_failed(call))
        base->status = launch_kernel(call->context, &launch, &has_run);
    return has_run && !has_failed(call);
}

static sk_status fetch(Call *call, const sk_view *view, int64_t offset, size_t size, void *bytes)
{
    const Storage *storage = view->storage;
    if (storage->initial)
        TRY(prepare_view(view, SK_READS));
    Position start = {storage->memory, view->offset + offset};
    if (storage->is_unfilled) {
        memset(bytes, 0, size);
    } else if (storage->is_on_host) {
        memcpy(bytes, host_address(view) + offset, size);
    } else if (storage->is_foreign || storage->size > FETCH_LIMIT) {
        TRY(download(call->context, bytes, start, size));
    } else {
        if (call->fetched != storage)
            TRY(download(call->context, call->fetched_bytes, (Position){storage->memory, 0},
                         storage->size));
        call->fetched = storage;
        memcpy(bytes, call->fetched_bytes + start.offset, size);
    }
    return SK_OK;
}

void sk_call_fetch(sk_call *base, const sk_view *view, int64_t offset, size_t size, void *bytes)
{
    Call *call = (Call *)base;
    sk_view memory = view->storage ? *view : call_duplicate(call, view);
    if (!has_failed(call) && !view_is_empty(view))
        base->status = fetch(call, &memory, offset, size, bytes);
    if (has_failed(call) || view_is_empty(view))
        memset(bytes, 0, size);
}

void sk_call_adopt(sk_call *base, int32_t parameter, const sk_view *view)
{
    Call *call = (Call *)base;
    if (has_failed(call))
        return;
    sk_view result = *view;
    if (is_releasable(view) && !view->storage->is_adopted)
        result.storage->holds++;
    else
        result = temporary_copy(base, view);
    if (!has_failed(call))
        base->status = storage_allocate(result.storage, FOR_A_CALL);
    if (has_failed(call))
        return;
    sk_call_release(base, &call->adopted[parameter]);
    result.storage->is_adopted = true;
    call->adopted[parameter] = result;
}

void sk_call_refuse(sk_call *call, const char *format, ...)
{
    if (call->status != SK_OK)
        return;
    char text[MESSAGE_SIZE];
    size_t length = 0;
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format; *at && length + sizeof(Phrase) < sizeof text; at++) {
        Phrase piece = {{*at}};
        if (at[0] == '%' && at[1]) {
            at += strncmp(at, "%lld", 4) == 0 ? 3 : 1;
            if (*at == 'S')
                piece = shape_phrase(va_arg(arguments, const sk_view *));
            else if (*at == 'd' && at[-1] == 'l')
                piece = phrase("%lld", va_arg(arguments, long long));
            else if (*at == 'd')
                piece = phrase("%d", va_arg(arguments, int));
        }
        length = (size_t)(stpcpy(text + length, piece.text) - text);
    }
    va_end(arguments);
    call->status = fail(SK_ERROR_ARGUMENT, "%.*s", (int)length, text);
    ((Call *)call)->names_its_place = true;
}
