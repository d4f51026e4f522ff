/* A view is an offset and a stride for each axis, so taking one is only arithmetic. */
#include "runtime/view.h"

#include "runtime/storage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_STREAM_BYTES ((int64_t)1 << 60)

const sk_view EMPTY_VIEW = {.extent = {0, 1, 1, 1}, .rank = 1, .element_size = 4, .alignment = 256};

static int64_t count_of(const int32_t extent[AXES])
{
    if (!extent[0] || !extent[1] || !extent[2] || !extent[3])
        return 0;
    int64_t count;
    bool overflows = __builtin_mul_overflow((int64_t)extent[0] * extent[1],
                                            (int64_t)extent[2] * extent[3], &count);
    return overflows ? -1 : count;
}

int64_t view_count(const sk_view *view)
{
    return count_of(view->extent);
}

size_t view_bytes(const sk_view *view)
{
    return (size_t)view_count(view) * (size_t)view->element_size;
}

sk_status measure_shape(const int32_t extent[AXES], int32_t element_size, size_t *bytes)
{
    int64_t count = count_of(extent), size;
    if ((extent[0] | extent[1] | extent[2] | extent[3]) < 0)
        return fail(SK_ERROR_ARGUMENT, "a stream's extent is negative");
    if (count < 0 || __builtin_mul_overflow(count, element_size, &size) ||
        size > LARGEST_STREAM_BYTES)
        return fail(SK_ERROR_MEMORY, "out of memory: the stream would take more than 2^60 bytes");
    *bytes = (size_t)size;
    return SK_OK;
}

void update_alignment(sk_view *view)
{
    uint64_t bits = (uint64_t)view->offset;
    if (view->storage && view->storage->is_foreign)
        bits += view->storage->memory;
    view->alignment = 1 << __builtin_ctzll(bits | 256);
}

static void set_dense_strides(sk_view *view)
{
    uint64_t stride = (uint64_t)view->element_size; /* may wrap only if the view is empty */
    for (int axis = 0; axis < AXES; axis++) {
        view->stride[axis] = view->extent[axis] == 1 ? 0 : (int64_t)stride;
        stride *= (uint64_t)view->extent[axis];
    }
}

sk_view dense_view(Storage *storage, int rank, const int32_t extent[AXES], int element_size)
{
    sk_view view = {.storage = storage, .rank = rank, .element_size = element_size};
    memcpy(view.extent, extent, sizeof view.extent);
    set_dense_strides(&view);
    update_alignment(&view);
    return view;
}

sk_view iterator_view(int rank, const int32_t extent[AXES], int element_size, const float lo[AXES],
                      const float hi[AXES])
{
    sk_view view = dense_view(NULL, rank, extent, element_size);
    for (int c = 0; c < element_size / (int)sizeof(float); c++) {
        view.lo[c] = lo[c];
        view.step[c] = (hi[c] - lo[c]) / (float)extent[rank == 1 ? 0 : c];
    }
    return view;
}

sk_view view_domain(const sk_view *view, const int32_t lo[AXES], const int32_t hi[AXES])
{
    sk_view part = *view;
    for (int axis = 0; axis < view->rank; axis++) {
        part.extent[axis] = hi[axis] - lo[axis];
        if (part.extent[axis] == 1)
            part.stride[axis] = 0;
        if (!view->storage)
            part.origin[axis] += lo[axis];
    }
    for (int axis = 0; axis < view->rank && view->storage && !view_is_empty(&part); axis++)
        part.offset += lo[axis] * view->stride[axis];
    update_alignment(&part);
    return part;
}

sk_view view_transpose(const sk_view *view, int rank, const int32_t from[AXES])
{
    sk_view turned = *view;
    turned.rank = rank;
    for (int axis = 0; axis < AXES; axis++) {
        turned.extent[axis] = view->extent[from[axis]];
        turned.stride[axis] = view->stride[from[axis]];
    }
    return turned;
}

bool view_is_dense(const sk_view *view)
{
    uint64_t stride = (uint64_t)view->element_size;
    for (int axis = 0; axis < AXES; axis++) {
        if (view->extent[axis] != 1 && (uint64_t)view->stride[axis] != stride)
            return view_is_empty(view);
        stride *= (uint64_t)view->extent[axis];
    }
    return true;
}

/* Gives `result`, of equal count, strides from those of `view` if it only splits its axes. */
static bool carry_strides(const sk_view *view, sk_view *result)
{
    int from = 0;
    int64_t taken = 1; /* of that axis */
    for (int axis = 0; axis < AXES; axis++) {
        if (result->extent[axis] == 1)
            continue;
        for (; from < AXES && view->extent[from] == taken; taken = 1)
            from++;
        if (from == AXES || view->extent[from] % (taken * result->extent[axis]))
            return false;
        result->stride[axis] = view->stride[from] * taken;
        taken *= result->extent[axis];
    }
    return true;
}

sk_status view_reshape(const sk_view *view, int rank, const int32_t extent[AXES], sk_view *result)
{
    *result = *view;
    result->rank = rank;
    memcpy(result->extent, extent, sizeof result->extent);
    set_dense_strides(result);
    if ((extent[0] | extent[1] | extent[2] | extent[3]) < 0 || count_of(extent) != view_count(view))
        return fail(SK_ERROR_ARGUMENT, "cannot reshape %s to %s: the counts of elements differ",
                    shape_phrase(view).text, shape_phrase(result).text);
    if (view->storage && !view_is_dense(view) && !carry_strides(view, result))
        return fail(SK_ERROR_ARGUMENT, "cannot reshape %s to %s: the view is not contiguous",
                    shape_phrase(view).text, shape_phrase(result).text);
    return SK_OK;
}

/* True unless each stride steps over all that the smaller ones reach. */
bool view_repeats_elements(const sk_view *view)
{
    for (int axis = 0; axis < AXES && !view_is_empty(view); axis++) {
        int64_t stride = llabs(view->stride[axis]), reach = view->element_size;
        for (int other = 0; other < AXES; other++)
            if (other != axis && llabs(view->stride[other]) <= stride)
                reach += llabs(view->stride[other]) * (view->extent[other] - 1);
        if (view->extent[axis] > 1 && stride < reach)
            return true;
    }
    return false;
}

bool have_same_shape(const sk_view *a, const sk_view *b)
{
    return memcmp(a->extent, b->extent, sizeof a->extent) == 0;
}

Phrase shape_phrase(const sk_view *view)
{
    Phrase shape = phrase("<%d", view->extent[view->rank - 1]);
    for (int axis = view->rank - 2; axis >= 0; axis--)
        shape = phrase("%s, %d", shape.text, view->extent[axis]);
    return phrase("%s>", shape.text);
}
