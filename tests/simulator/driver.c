/* The driver's functions. All work is done before the call returns. */
#include "runtime/cuda_api.h"
#include "simulator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECLARE(name, ...) CUresult name(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)

/* A function that succeeds once it has done `work`. */
#define DEFINE(name, parameters, work)                                                             \
    CUresult name parameters                                                                       \
    {                                                                                              \
        (void)(work);                                                                              \
        return CUDA_SUCCESS;                                                                       \
    }

static char handle;

static void *checked(CUdeviceptr address, size_t size)
{
    if (size && !is_allocated(address, size))
        fault(&(Program){.name = "a copy"}, NULL, "an address out of bounds");
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static int attribute_of(CUdevice_attribute attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return 0;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 132;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return MOST_SHARED_BYTES;
    default: return 2048;
    }
}

DEFINE(cuInit, (unsigned flags), 0)
DEFINE(cuDriverGetVersion, (int *version), *version = 12040)
DEFINE(cuGetErrorString, (CUresult result, const char **text), *text = "out of memory")
DEFINE(cuDeviceGetCount, (int *count), *count = 1)
DEFINE(cuDeviceGet, (CUdevice * device, int index), *device = index)
DEFINE(cuDeviceGetName, (char *name, int size, CUdevice d), snprintf(name, size, "Simulated GPU"))
DEFINE(cuDeviceGetAttribute, (int *value, CUdevice_attribute a, CUdevice d),
       *value = attribute_of(a))
DEFINE(cuDeviceTotalMem_v2, (size_t * bytes, CUdevice device), *bytes = (size_t)8 << 30)
DEFINE(cuDevicePrimaryCtxRetain, (CUcontext * context, CUdevice d), *context = (void *)&handle)
DEFINE(cuCtxGetCurrent, (CUcontext * context), *context = (void *)&handle)
DEFINE(cuCtxPushCurrent_v2, (CUcontext context), 0)
DEFINE(cuCtxPopCurrent_v2, (CUcontext * context), *context = (void *)&handle)
DEFINE(cuCtxGetLimit, (size_t * size, CUlimit limit), *size = 1024)
DEFINE(cuCtxSetLimit, (CUlimit limit, size_t size), 0)
DEFINE(cuMemFree_v2, (CUdeviceptr address), (free_global(checked(address, 1)), 0))
DEFINE(cuMemHostAlloc, (void **bytes, size_t size, unsigned flags), *bytes = allocate_global(size))
DEFINE(cuMemsetD8Async, (CUdeviceptr to, unsigned char byte, size_t size, CUstream stream),
       memset(checked(to, size), byte, size))
DEFINE(cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t size, CUstream stream),
       memcpy(checked(to, size), from, size))
DEFINE(cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t size, CUstream stream),
       memcpy(to, checked(from, size), size))
DEFINE(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream),
       memcpy(checked(to, size), checked(from, size), size))
DEFINE(cuModuleLoadDataEx,
       (CUmodule * module, const void *ptx, unsigned n, CUjit_option *o, void **v),
       *module = (void *)read_program(ptx))
DEFINE(cuModuleUnload, (CUmodule module), (free_program((void *)module), 0))
DEFINE(cuModuleGetFunction, (CUfunction * function, CUmodule module, const char *name),
       *function = (void *)module)
DEFINE(cuFuncGetAttribute, (int *value, CUfunction_attribute attribute, CUfunction function),
       *value = attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
                    ? 0
                    : ((Program *)function)->most_threads)
DEFINE(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute attribute, int value),
       ((Program *)function)->shared_cap = (size_t)value)
DEFINE(cuStreamCreate, (CUstream * stream, unsigned flags), *stream = (void *)&handle)
DEFINE(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status),
       *status = CU_STREAM_CAPTURE_STATUS_NONE)
DEFINE(cuStreamSynchronize, (CUstream stream), 0)
DEFINE(cuStreamQuery, (CUstream stream), 0)
DEFINE(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), 0)
DEFINE(cuEventCreate, (CUevent * event, unsigned flags), *event = (void *)&handle)
DEFINE(cuEventDestroy_v2, (CUevent event), 0)
DEFINE(cuEventQuery, (CUevent event), 0)
DEFINE(cuEventRecord, (CUevent event, CUstream stream), 0)
DEFINE(cuEventSynchronize, (CUevent event), 0)
DEFINE(cuEventElapsedTime, (float *time, CUevent start, CUevent end), *time = 0)

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    *address = (uintptr_t)allocate_global(size);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                void *start, const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)
{
    Boxes boxes = {(uintptr_t)start, .strides = {type + 1}, .lines = box[1]};
    memcpy(boxes.extents, extents, sizeof boxes.extents);
    memcpy(boxes.strides + 1, strides, 3 * sizeof *strides);
    if ((uintptr_t)map % 64 || (boxes.start | strides[0] | strides[1] | strides[2]) % 16 ||
        box[0] * boxes.strides[0] != 128 || box[1] > 256)
        fault(&(Program){.name = "a description"}, NULL, "boxes that the copy engine cannot read");
    memcpy(map, &boxes, sizeof boxes);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned groups_y, unsigned groups_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void **parameters, void **extra)
{
    Program *program = (void *)function;
    size_shared_memory(program, shared);
    if (extra && *(size_t *)extra[3] != program->block_bytes)
        fault(program, NULL, "parameters of the wrong size");
    run_program(program, groups, threads, extra ? extra[1] : parameters ? parameters[0] : NULL);
    return CUDA_SUCCESS;
}
