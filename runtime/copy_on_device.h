#ifndef RUNTIME_COPY_ON_DEVICE_H
#define RUNTIME_COPY_ON_DEVICE_H

#include <stdint.h>

enum { COPY_AXES = 5 }; /* the units within a run, then a view's axes */

/* The arguments of the kernel sk_copy. */
typedef struct {
    int64_t target, source;
    int64_t count, unit;
    int64_t extent[COPY_AXES], target_stride[COPY_AXES], source_stride[COPY_AXES];
} CopyBlock;

#endif
