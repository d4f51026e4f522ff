/* Only dense data crosses between host and device. A strided side is packed or unpacked in its own
 * memory, a bounded piece at a time. */
#include "runtime/transfer.h"

#include "runtime/profile.h"

#include <stdlib.h>

enum { LARGEST_PIECE = 32 << 20 };

/* Dense memory on the host or the device, for elements on their way. */
typedef struct {
    Storage storage;
    void *host_bytes;
} Buffer;

static bool is_on_host(const sk_view *view)
{
    return !view->storage || view->storage->is_on_host;
}

static bool is_dense_memory(const sk_view *view)
{
    return view->storage && view_is_dense(view);
}

static sk_status open_buffer(Buffer *buffer, sk_context *context, size_t size, bool on_host)
{
    buffer->host_bytes = NULL;
    if (on_host) {
        void *bytes = malloc(size);
        if (!bytes)
            return fail_for_host_memory();
        storage_init_on_host(&buffer->storage, context, bytes);
        buffer->host_bytes = bytes;
        return SK_OK;
    }
    storage_init(&buffer->storage, context, size);
    sk_status status = storage_allocate(&buffer->storage, FOR_A_CALL);
    buffer->storage.is_unfilled = false;
    return status;
}

static void close_buffer(Buffer *buffer)
{
    free(buffer->host_bytes);
    storage_give_back(&buffer->storage);
}

static CopyPlan plan_copy(const sk_view *target, const sk_view *source)
{
    CopyPlan plan = {.run = target->element_size, .extent = {1, 1, 1, 1}};
    int last = -1;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t extent = target->extent[axis], to = target->stride[axis];
        int64_t from = source->stride[axis];
        if (extent == 1)
            continue;
        if (last < 0 && to == plan.run && from == plan.run) {
            plan.run *= extent;
        } else if (last >= 0 && to == plan.target_stride[last] * plan.extent[last] &&
                   from == plan.source_stride[last] * plan.extent[last]) {
            plan.extent[last] *= extent;
        } else {
            plan.extent[++last] = extent;
            plan.target_stride[last] = to;
            plan.source_stride[last] = from;
        }
    }
    return plan;
}

static sk_status move(sk_context *context, const sk_view *target, const sk_view *source);

static sk_status move_through(Buffer *buffer, const sk_view *target, const sk_view *source)
{
    sk_view middle =
        dense_view(&buffer->storage, target->rank, target->extent, target->element_size);
    TRY(move(buffer->storage.context, &middle, source));
    return move(buffer->storage.context, target, &middle);
}

/* Halves the slowest axis until a piece fits the buffer. */
static sk_status move_in_pieces(Buffer *buffer, const sk_view *target, const sk_view *source)
{
    if (view_bytes(target) <= LARGEST_PIECE)
        return move_through(buffer, target, source);
    int axis = AXES - 1;
    while (axis > 0 && target->extent[axis] == 1)
        axis--;
    for (int half = 0; half < 2; half++) {
        const int32_t *whole = target->extent;
        int32_t lo[AXES] = {0}, hi[AXES] = {whole[0], whole[1], whole[2], whole[3]};
        (half ? lo : hi)[axis] = whole[axis] / 2;
        sk_view to = view_domain(target, lo, hi), from = view_domain(source, lo, hi);
        TRY(move_in_pieces(buffer, &to, &from));
    }
    return SK_OK;
}

static sk_status move_across(sk_context *context, const sk_view *target, const sk_view *source)
{
    size_t size = view_bytes(target);
    bool is_upload = is_on_host(source);
    if (is_dense_memory(target) && is_dense_memory(source))
        return is_upload ? upload(context, position_of(target), host_address(source), size)
                         : download(context, host_address(target), position_of(source), size);
    Buffer buffer;
    bool packs_on_host = !is_dense_memory(is_upload ? source : target);
    TRY(open_buffer(&buffer, context, size < LARGEST_PIECE ? size : LARGEST_PIECE, packs_on_host));
    sk_status status = move_in_pieces(&buffer, target, source);
    close_buffer(&buffer);
    return status;
}

static sk_status move(sk_context *context, const sk_view *target, const sk_view *source)
{
    if (is_on_host(target) != is_on_host(source))
        return move_across(context, target, source);
    CopyPlan plan = plan_copy(target, source);
    if (!is_on_host(target))
        return copy_on_device(context, target, source, &plan);
    copy_on_host(target, source, &plan);
    return SK_OK;
}

static sk_status move_overlapping(sk_context *context, const sk_view *target, const sk_view *source)
{
    Buffer buffer;
    TRY(open_buffer(&buffer, context, view_bytes(target), is_on_host(target)));
    sk_status status = move_through(&buffer, target, source);
    close_buffer(&buffer);
    return status;
}

static const char *span_name(const sk_context *context, const sk_view *target,
                             const sk_view *source)
{
    bool is_cpu = context->facts.is_cpu;
    bool to_caller = is_on_host(target) && (!is_cpu || target->storage->is_foreign);
    bool from_caller =
        source->storage && is_on_host(source) && (!is_cpu || source->storage->is_foreign);
    if (to_caller == from_caller)
        return "streamCopy";
    return to_caller ? "streamWrite" : "streamRead";
}

sk_status transfer(sk_context *context, const sk_view *target, const sk_view *source)
{
    if (view_is_empty(target) || are_same_view(target, source))
        return SK_OK;
    TRY(prepare_view(source, SK_READS));
    TRY(prepare_view(target, SK_OVERWRITES));
    bool is_timed = is_profiling && !context->capture;
    if (is_timed)
        TRY(begin_span(context));
    context->is_transferring = true;
    sk_status status = sk_views_overlap(target, source) ? move_overlapping(context, target, source)
                                                        : move(context, target, source);
    context->is_transferring = false;
    TRY(status);
    note_written(target);
    if (is_timed)
        TRY(end_span(context, span_name(context, target, source), view_bytes(target)));
    return SK_OK;
}
