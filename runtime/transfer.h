/* Copies between views of any strides, wherever their elements are. The context must have been
 * entered, and each view is in its memory, in host memory or an iterator. */
#ifndef RUNTIME_TRANSFER_H
#define RUNTIME_TRANSFER_H

#include "runtime/storage.h"
#include "runtime/view.h"

/* The views have equal extents and element sizes, and may overlap. */
sk_status transfer(sk_context *context, const sk_view *target, const sk_view *source);

/* A copy as runs of bytes that are contiguous on both sides, over as few axes as serve. */
typedef struct {
    int64_t run;
    int64_t extent[AXES], target_stride[AXES], source_stride[AXES]; /* extent 1 on unused axes */
} CopyPlan;

/* For views that do not overlap. On the host, the source may be an iterator. */
void copy_on_host(const sk_view *target, const sk_view *source, const CopyPlan *plan);
sk_status copy_on_device(sk_context *context, const sk_view *target, const sk_view *source,
                         const CopyPlan *plan);

#endif
