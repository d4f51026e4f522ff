#ifndef RUNTIME_CUDA_BOXES_H
#define RUNTIME_CUDA_BOXES_H

#include "sk_abi.h"

/* As sk_call_describe_boxes, for a view that has its memory. */
sk_status cuda_describe_boxes(const sk_view *view, int number_bytes, int lines, void *description);

#endif
