/* The driver reserves a kernel's local arrays for every thread that the GPU can hold, and keeps
 * the most that it has ever reserved. Large reservations are given back. */
#ifndef RUNTIME_CUDA_STACK_H
#define RUNTIME_CUDA_STACK_H

#include "runtime/errors.h"

#define LARGE_STACKS ((int64_t)1 << 30) /* bytes, for all threads together */

typedef struct {
    bool has_grown, is_in_use;
    size_t former_size;
    int calls_in_run;
    double run_ends, keep_until;
} CudaStack;

/* Before a launch that needs large stacks. */
sk_status grow_stack(CudaStack *stack);

/* As each call ends. */
void settle_stack(CudaStack *stack);

#endif
