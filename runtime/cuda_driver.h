/* The CUDA driver's functions, and its failures in words. */
#ifndef RUNTIME_CUDA_DRIVER_H
#define RUNTIME_CUDA_DRIVER_H

#include "runtime/cuda_api.h"
#include "runtime/errors.h"

#define DECLARE_CUDA_POINTER(name, ...) CUresult (*name)(__VA_ARGS__);
typedef struct {
    CUDA_FUNCTIONS(DECLARE_CUDA_POINTER)
    CUDA_BOX_FUNCTIONS(DECLARE_CUDA_POINTER)
    CUDA_GRAPH_FUNCTIONS(DECLARE_CUDA_POINTER)
    CUDA_REPLAY_FUNCTIONS(DECLARE_CUDA_POINTER)
    bool has_graph_functions, has_replay_functions;
} CudaDriver;

extern CudaDriver cuda_driver;

sk_status start_cuda_driver(void);
sk_status fail_in_cuda(CUresult result, const char *function);

static inline sk_status check_cuda(CUresult result, const char *function)
{
    return result == CUDA_SUCCESS ? SK_OK : fail_in_cuda(result, function);
}

#define CUDA(function, ...) check_cuda(cuda_driver.function(__VA_ARGS__), #function)

/* While any thread captures a graph, the driver forbids allocating and waiting, in case the graph
 * depends on them. These calls tell it that none does. */
void begin_uncaptured(void);
CUresult end_uncaptured(CUresult result);

#define UNCAPTURED(function, ...)                                                                  \
    (begin_uncaptured(), end_uncaptured(cuda_driver.function(__VA_ARGS__)))
#define CUDA_UNCAPTURED(function, ...) check_cuda(UNCAPTURED(function, __VA_ARGS__), #function)

#endif
