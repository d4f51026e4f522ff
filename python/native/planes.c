/* Kernels need a vector's components side by side. An array whose last axis has another stride,
 * such as a planar or reversed image, is packed into a stream on its own device, a component at a
 * time, and an output is unpacked again. */
#include "python/native/native.h"
#include "runtime/errors.h"

sk_status planes_pack(Tensor *tensor, const sk_data_type *type, sk_context *context)
{
    Planes *planes = tensor->planes;
    StreamWrapper *wrap = wrapper_for(tensor);
    sk_context *home = context;
    void *packed;
    if (tensor->device == HOST)
        TRY(sk_context_get(&home, SK_BACKEND_CPU, 0));
    TRY(sk_stream_create(&planes->packed, home, sk_type_of(type), tensor->rank, tensor->extents));
    TRY(sk_stream_address(planes->packed, &packed));
    int64_t dense[MOST_AXES];
    for (int axis = 0; axis < tensor->rank; axis++)
        dense[axis] = sk_stream_stride(planes->packed, axis);
    for (int c = 0; c < type->count; c++) {
        TRY(wrap(&planes->given[c], home, (sk_type)type->scalar, tensor->rank, tensor->extents,
                 tensor->strides, (char *)tensor->memory + c * planes->stride));
        TRY(wrap(&planes->copies[c], home, (sk_type)type->scalar, tensor->rank, tensor->extents,
                 dense, (char *)packed + (ptrdiff_t)c * format_of(type).size));
        TRY(sk_stream_copy(planes->copies[c], planes->given[c]));
    }
    return wrap(&tensor->stream, context, sk_type_of(type), tensor->rank, tensor->extents, NULL,
                packed);
}

sk_status planes_unpack(const Planes *planes)
{
    for (int c = 0; c < MOST_COMPONENTS && planes->given[c]; c++)
        TRY(sk_stream_copy(planes->given[c], planes->copies[c]));
    return SK_OK;
}

bool planes_overlap(const Planes *planes, const Tensor *other)
{
    sk_stream *const *others = other->planes ? other->planes->given : &other->stream;
    int count = other->planes ? MOST_COMPONENTS : 1;
    for (int c = 0; c < MOST_COMPONENTS && planes->given[c]; c++)
        for (int k = 0; k < count && others[k]; k++)
            if (others[k] != planes->given[c] && sk_streams_overlap(planes->given[c], others[k]))
                return true;
    return false;
}

void planes_free(Planes *planes)
{
    for (int c = 0; c < MOST_COMPONENTS; c++) {
        sk_stream_release(planes->given[c]);
        sk_stream_release(planes->copies[c]);
    }
    sk_stream_release(planes->packed);
    PyMem_Free(planes);
}
