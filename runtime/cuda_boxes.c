/* Tells an H100's copy engine about a stream. */
#include "runtime/cuda_boxes.h"

#include "runtime/cuda_driver.h"
#include "runtime/storage.h"

#include <stdalign.h>
#include <string.h>

enum { LINE_BYTES = 128, PIECE_BYTES = 16 };

sk_status cuda_describe_boxes(const sk_view *view, int number_bytes, int lines, void *description)
{
    cuuint64_t extents[4], strides[3];
    for (int axis = 0; axis < 4; axis++)
        extents[axis] = (cuuint64_t)view->extent[axis];
    extents[0] = extents[0] * (cuuint64_t)view->element_size / (cuuint64_t)number_bytes;
    for (int axis = 1; axis < 4; axis++)
        strides[axis - 1] = view->stride[axis] ? (cuuint64_t)view->stride[axis] : PIECE_BYTES;
    cuuint32_t box[] = {LINE_BYTES / (cuuint32_t)number_bytes, (cuuint32_t)lines, 1, 1};
    cuuint32_t steps[] = {1, 1, 1, 1};
    alignas(64) char map[SK_BOXES_BYTES];
    void *start = (void *)(uintptr_t)(view->storage->memory + (uint64_t)view->offset);
    TRY(CUDA(cuTensorMapEncodeTiled, (CUtensorMap *)map,
             number_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16, 4,
             start, extents, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
             CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    memcpy(description, map, sizeof map);
    return SK_OK;
}
