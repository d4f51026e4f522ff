/* Making, describing and releasing handles. Several handles may hold one storage. */
#include "runtime/stream.h"

#include "runtime/types.h"

#include <stdlib.h>

#define LARGEST_SPAN ((int64_t)1 << 56)

_Static_assert(sizeof(sk_stream) <= sizeof(sk_view_space), "a handle must fit the caller's space");

static Storage unwritten_iterator;

sk_status check_stream(const sk_stream *stream)
{
    if (!stream)
        return fail(SK_ERROR_ARGUMENT, "is NULL");
    const Storage *storage = stream->is.view.storage;
    if (storage && storage->generation != stream->is.generation)
        return fail(SK_ERROR_ARGUMENT, "is a view of a stream that a vout call has since replaced");
    return SK_OK;
}

sk_status check_writable(const sk_stream *stream)
{
    if (is_iterator(stream))
        return fail(SK_ERROR_ARGUMENT, "is an iterator, which cannot be written");
    if (stream->is.view.storage->is_foreign && view_repeats_elements(&stream->is.view))
        return fail(SK_ERROR_ARGUMENT, "has strides that repeat elements, so cannot be written");
    return SK_OK;
}

static sk_status read_extents(int rank, const int64_t *extents, int32_t extent[AXES])
{
    if (rank < 1 || rank > AXES)
        return fail(SK_ERROR_ARGUMENT, "the rank is %d, but must be from 1 to 4", rank);
    if (!extents)
        return fail(SK_ERROR_ARGUMENT, "the extents are NULL");
    for (int axis = 0; axis < AXES; axis++) {
        int64_t given = axis < rank ? extents[rank - 1 - axis] : 1;
        if (given < 0 || given > INT32_MAX)
            return fail(SK_ERROR_ARGUMENT, "an extent is %lld, but must be from 0 to 2147483647",
                        (long long)given);
        extent[axis] = (int32_t)given;
    }
    return SK_OK;
}

/* A dense stream with no storage yet. */
static sk_status describe_stream(Stream *stream, sk_type type, int rank, const int64_t *extents,
                                 size_t *size)
{
    int32_t extent[AXES], element_size = (int32_t)sk_type_size(type);
    if (element_size == 0)
        return fail(SK_ERROR_ARGUMENT, "%llu is not an element type", (unsigned long long)type);
    TRY(read_extents(rank, extents, extent));
    TRY(measure_shape(extent, element_size, size));
    *stream = (Stream){.view = dense_view(NULL, rank, extent, element_size), .type = type};
    return SK_OK;
}

static sk_status new_handle(sk_stream **handle, const Stream *stream)
{
    *handle = malloc(sizeof **handle);
    if (!*handle)
        return fail_for_host_memory();
    (*handle)->is = *stream;
    atomic_init(&(*handle)->references, 1);
    if (!is_iterator(*handle))
        stream->view.storage->handles++;
    return SK_OK;
}

static sk_status new_handle_and_storage(sk_stream **handle, Stream *stream, const Storage *storage)
{
    Storage *copy = malloc(sizeof *copy);
    if (!copy)
        return fail_for_host_memory();
    *copy = *storage;
    stream->view.storage = copy;
    update_alignment(&stream->view);
    sk_status status = new_handle(handle, stream);
    if (status != SK_OK)
        free(copy);
    return status;
}

static sk_status create(sk_stream **handle, sk_context *context, Stream *stream, size_t size)
{
    Storage storage;
    storage_init(&storage, context, size);
    stream->is_whole = true;
    TRY(context_enter(context));
    sk_status status = storage_allocate(&storage, FOR_A_STREAM);
    if (status == SK_OK)
        status = new_handle_and_storage(handle, stream, &storage);
    if (status != SK_OK)
        storage_give_back(&storage);
    context_leave(context);
    return status;
}

sk_status sk_stream_create(sk_stream **handle, sk_context *context, sk_type type, int rank,
                           const int64_t *extents)
{
    Stream stream;
    size_t size;
    *handle = NULL;
    TRY(report(describe_stream(&stream, type, rank, extents, &size), "cannot create a stream"));
    TRY(report(resolve_context(&context), NULL));
    sk_status status = create(handle, context, &stream, size);
    if (status == SK_OK)
        return SK_OK;
    return report(status,
                  phrase("cannot create the stream %s", shape_phrase(&stream.view).text).text);
}

static sk_status lay_out(Stream *stream, const int64_t *strides, const void *memory)
{
    sk_view *view = &stream->view;
    if (view_is_empty(view))
        return SK_OK;
    if (!memory)
        return fail(SK_ERROR_ARGUMENT, "the memory is NULL");
    uint64_t bits = (uintptr_t)memory;
    for (int axis = 0; strides && axis < view->rank; axis++) {
        int64_t stride = view->extent[axis] == 1 ? 0 : strides[view->rank - 1 - axis];
        if (stride > LARGEST_SPAN / view->extent[axis] ||
            stride < -LARGEST_SPAN / view->extent[axis])
            return fail(SK_ERROR_ARGUMENT, "a stride of %lld bytes is too large",
                        (long long)stride);
        view->stride[axis] = stride;
        bits |= (uint64_t)stride;
    }
    if (bits % type_alignment(stream->type))
        return fail(SK_ERROR_ARGUMENT, "the address and strides of %s must be multiples of %zu",
                    type_phrase(stream->type).text, type_alignment(stream->type));
    return SK_OK;
}

static sk_status wrap(sk_stream **handle, sk_context *context, sk_type type, int rank,
                      const int64_t *extents, const int64_t *strides, void *memory, bool on_host)
{
    Stream stream;
    Storage storage;
    size_t size;
    *handle = NULL;
    TRY(describe_stream(&stream, type, rank, extents, &size));
    TRY(lay_out(&stream, strides, memory));
    TRY(resolve_context(&context));
    if (!on_host && context->backend->id == SK_BACKEND_OPENCL)
        return fail(SK_ERROR_ARGUMENT, "OpenCL memory has no address to wrap");
    storage_init_on_host(&storage, context, memory);
    storage.is_on_host = on_host || context->facts.is_cpu;
    return new_handle_and_storage(handle, &stream, &storage);
}

sk_status sk_stream_wrap_host(sk_stream **handle, sk_context *context, sk_type type, int rank,
                              const int64_t *extents, const int64_t *strides, void *memory)
{
    return report(wrap(handle, context, type, rank, extents, strides, memory, true), __func__);
}

sk_status sk_stream_wrap_device(sk_stream **handle, sk_context *context, sk_type type, int rank,
                                const int64_t *extents, const int64_t *strides, void *memory)
{
    return report(wrap(handle, context, type, rank, extents, strides, memory, false), __func__);
}

void sk_stream_assume_zeros(sk_stream *stream)
{
    Storage *storage = stream->is.view.storage;
    storage->size = view_bytes(&stream->is.view);
    storage->is_unfilled = storage->size > 0;
}

bool sk_streams_overlap(const sk_stream *a, const sk_stream *b)
{
    return sk_views_overlap(&a->is.view, &b->is.view);
}

static sk_status make_iterator(sk_stream **handle, sk_type type, int rank, const int64_t *extents,
                               const float lo[AXES], const float hi[AXES])
{
    Stream stream = {.type = type};
    int32_t extent[AXES];
    if (type != SK_FLOAT && type != SK_FLOAT2 && type != SK_FLOAT3 && type != SK_FLOAT4)
        return fail(SK_ERROR_ARGUMENT, "the elements must be float, float2, float3 or float4");
    TRY(read_extents(rank, extents, extent));
    FloatMode mode = use_default_float_mode();
    stream.view = iterator_view(rank, extent, (int)sk_type_size(type), lo, hi);
    restore_float_mode(mode);
    return new_handle(handle, &stream);
}

sk_status sk_stream_iterator(sk_stream **handle, sk_type type, int rank, const int64_t *extents,
                             sk_float4 lo, sk_float4 hi)
{
    const float from[AXES] = {lo.x, lo.y, lo.z, lo.w}, to[AXES] = {hi.x, hi.y, hi.z, hi.w};
    *handle = NULL;
    return report(make_iterator(handle, type, rank, extents, from, to), "iter");
}

static sk_status start_view(Stream *view, const sk_stream *stream)
{
    if (check_stream(stream) != SK_OK)
        return fail(SK_ERROR_ARGUMENT, "the stream %s", sk_last_error());
    *view = stream->is;
    view->is_whole = false;
    return SK_OK;
}

static sk_status take_domain(Stream *view, const sk_stream *stream, sk_int4 lo, sk_int4 hi)
{
    const int32_t from[AXES] = {lo.x, lo.y, lo.z, lo.w}, to[AXES] = {hi.x, hi.y, hi.z, hi.w};
    TRY(start_view(view, stream));
    const sk_view *whole = &stream->is.view;
    for (int axis = 0; axis < whole->rank; axis++) {
        if (0 <= from[axis] && from[axis] <= to[axis] && to[axis] <= whole->extent[axis])
            continue;
        return fail(SK_ERROR_ARGUMENT, "the corners %d and %d on the %c axis are %s the stream %s",
                    from[axis], to[axis], "xyzw"[axis],
                    from[axis] > to[axis] ? "reversed in" : "out of range of",
                    shape_phrase(whole).text);
    }
    view->view = view_domain(whole, from, to);
    return SK_OK;
}

/* An iterator's components follow its axes, so a view that moves those is one of its elements as
 * they are when written out. */
static void view_as_written_out(Stream *stream)
{
    sk_view *view = &stream->view;
    if (view->storage)
        return;
    sk_view dense = dense_view(NULL, view->rank, view->extent, view->element_size);
    view->storage = &unwritten_iterator;
    stream->iterator_rank = view->rank;
    for (int axis = 0; axis < AXES; axis++) {
        stream->iterator_extent[axis] = view->extent[axis];
        view->stride[axis] = dense.stride[axis];
    }
}

static sk_status reshape_in_place(Stream *view, int rank, const int32_t extent[AXES])
{
    view_as_written_out(view);
    sk_view whole = view->view;
    return view_reshape(&whole, rank, extent, &view->view);
}

static sk_status take_reshape(Stream *view, const sk_stream *stream, int rank,
                              const int64_t *extents)
{
    int32_t extent[AXES];
    TRY(start_view(view, stream));
    TRY(read_extents(rank, extents, extent));
    return reshape_in_place(view, rank, extent);
}

static sk_status take_transpose(Stream *view, const sk_stream *stream, int count, const int *axes)
{
    int32_t from[AXES] = {!count, count > 0, 2, 3}, listed = 0;
    TRY(start_view(view, stream));
    int rank = view->view.rank;
    if (count && (count != rank || !axes))
        return fail(SK_ERROR_ARGUMENT, "%d axes are listed, but the stream has shape %s",
                    axes ? count : 0, shape_phrase(&view->view).text);
    for (int i = 0; i < count; i++) {
        if (axes[i] < 0 || axes[i] >= count || listed >> axes[i] & 1)
            return fail(SK_ERROR_ARGUMENT, "the list must have each axis from 0 to %d once",
                        count - 1);
        listed |= 1 << axes[i];
        from[count - 1 - i] = count - 1 - axes[i];
    }
    view_as_written_out(view);
    view->view = view_transpose(&view->view, count || rank > 2 ? rank : 2, from);
    return SK_OK;
}

static sk_status take_slice(Stream *view, const sk_stream *stream, int64_t position)
{
    TRY(start_view(view, stream));
    const sk_view *whole = &stream->is.view;
    int slowest = whole->rank - 1;
    if (position < 0 || position >= whole->extent[slowest])
        return fail(SK_ERROR_ARGUMENT, "position %lld is outside the stream %s",
                    (long long)position, shape_phrase(whole).text);
    int32_t lo[AXES] = {0},
            hi[AXES] = {whole->extent[0], whole->extent[1], whole->extent[2], whole->extent[3]};
    lo[slowest] = (int32_t)position;
    hi[slowest] = lo[slowest] + 1;
    view->view = view_domain(whole, lo, hi);
    hi[slowest] = 1;
    return reshape_in_place(view, slowest ? slowest : 1, hi);
}

sk_status sk_stream_domain(sk_stream **handle, const sk_stream *stream, sk_int4 lo, sk_int4 hi)
{
    Stream view;
    sk_status status = take_domain(&view, stream, lo, hi);
    *handle = NULL;
    return report(status == SK_OK ? new_handle(handle, &view) : status, "domain");
}

sk_status sk_stream_reshape(sk_stream **handle, const sk_stream *stream, int rank,
                            const int64_t *extents)
{
    Stream view;
    sk_status status = take_reshape(&view, stream, rank, extents);
    *handle = NULL;
    return report(status == SK_OK ? new_handle(handle, &view) : status, "reshape");
}

sk_status sk_stream_transpose(sk_stream **handle, const sk_stream *stream, int count,
                              const int *axes)
{
    Stream view;
    sk_status status = take_transpose(&view, stream, count, axes);
    *handle = NULL;
    return report(status == SK_OK ? new_handle(handle, &view) : status, "transpose");
}

sk_status sk_stream_slice(sk_stream **handle, const sk_stream *stream, int64_t position)
{
    Stream view;
    sk_status status = take_slice(&view, stream, position);
    *handle = NULL;
    return report(status == SK_OK ? new_handle(handle, &view) : status, "slice");
}

static sk_stream *place_in(sk_view_space *space, const Stream *view)
{
    sk_stream *handle = (sk_stream *)space;
    handle->is = *view;
    atomic_init(&handle->references, 0);
    return handle;
}

sk_stream *sk_domain(sk_view_space *space, const sk_stream *stream, sk_int4 lo, sk_int4 hi)
{
    Stream view;
    sk_status status = report(take_domain(&view, stream, lo, hi), "domain");
    return status == SK_OK ? place_in(space, &view) : NULL;
}

sk_stream *sk_reshape(sk_view_space *space, const sk_stream *stream, int rank,
                      const int64_t *extents)
{
    Stream view;
    sk_status status = report(take_reshape(&view, stream, rank, extents), "reshape");
    return status == SK_OK ? place_in(space, &view) : NULL;
}

sk_stream *sk_transpose(sk_view_space *space, const sk_stream *stream, int count, const int *axes)
{
    Stream view;
    sk_status status = report(take_transpose(&view, stream, count, axes), "transpose");
    return status == SK_OK ? place_in(space, &view) : NULL;
}

sk_stream *sk_slice(sk_view_space *space, const sk_stream *stream, int64_t position)
{
    Stream view;
    sk_status status = report(take_slice(&view, stream, position), "slice");
    return status == SK_OK ? place_in(space, &view) : NULL;
}

sk_stream *sk_stream_retain(sk_stream *stream)
{
    if (stream && stream->references > 0)
        stream->references++;
    return stream;
}

void sk_stream_release(sk_stream *stream)
{
    if (!stream || stream->references == 0 || --stream->references > 0)
        return;
    Storage *storage = is_iterator(stream) ? NULL : stream->is.view.storage;
    free(stream);
    if (!storage || --storage->handles > 0)
        return;
    if (storage->block) {
        pthread_mutex_lock(&storage->context->lock);
        storage_give_back(storage);
        pthread_mutex_unlock(&storage->context->lock);
    }
    free(storage);
}

sk_status sk_stream_swap(sk_stream *a, sk_stream *b)
{
    if (!a || !b)
        return report(fail(SK_ERROR_ARGUMENT, "a stream is NULL"), "streamSwap");
    if (a->references == 0 || b->references == 0)
        return report(fail(SK_ERROR_ARGUMENT, "a view in an expression cannot be swapped"),
                      "streamSwap");
    Stream kept = a->is;
    a->is = b->is;
    b->is = kept;
    return SK_OK;
}

int sk_stream_rank(const sk_stream *stream)
{
    return stream ? stream->is.view.rank : 0;
}

int64_t sk_stream_extent(const sk_stream *stream, int axis)
{
    int rank = sk_stream_rank(stream);
    return axis >= 0 && axis < rank ? stream->is.view.extent[rank - 1 - axis] : 1;
}

int64_t sk_stream_stride(const sk_stream *stream, int axis)
{
    int rank = sk_stream_rank(stream);
    return axis >= 0 && axis < rank ? stream->is.view.stride[rank - 1 - axis] : 0;
}

int64_t sk_stream_count(const sk_stream *stream)
{
    return stream ? view_count(&stream->is.view) : 0;
}

sk_float4 sk_stream_size(const sk_stream *stream)
{
    float size[AXES] = {0};
    for (int axis = 0; axis < sk_stream_rank(stream); axis++)
        size[axis] = (float)stream->is.view.extent[axis];
    return sk_make_float4(size[0], size[1], size[2], size[3]);
}

sk_type sk_stream_type(const sk_stream *stream)
{
    return stream ? stream->is.type : SK_NO_TYPE;
}

sk_context *sk_stream_context(const sk_stream *stream)
{
    return stream ? context_of(stream) : NULL;
}
