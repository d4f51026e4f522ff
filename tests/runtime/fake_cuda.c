/* A libcuda.so.1 with one GPU. The environment alters it:
 *   FAKE_STUB          it is the toolkit's stub
 *   FAKE_PTX_FOLDER    it saves the PTX that it is given there
 *   FAKE_SM            its architecture, in place of 90
 *   FAKE_STACK         the bytes of local memory that each kernel needs
 *   FAKE_LOAD_ERROR, FAKE_LAUNCH_ERROR    what loading or launching any kernel answers */
#include "fake_cuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PINNED = 16, LARGE_NUMBER = 1024 };

struct CUctx_st {
    int unused;
};
struct CUfunc_st {
    char name[16];
    size_t block_size;
};
struct CUmod_st {
    struct CUfunc_st function;
};

static struct CUctx_st primary;
static _Thread_local CUcontext stack[8];
static _Thread_local int depth;
static void *pinned[MOST_PINNED];
static int pinned_count;

static int setting(const char *name, int usual)
{
    return getenv(name) ? (int)strtol(getenv(name), NULL, 10) : usual;
}

bool is_in_context(void)
{
    return depth > 0 && stack[depth - 1] == &primary;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = 11040;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    REQUIRE(flags == 0);
    MAY_FAIL(UNKNOWN_ERROR);
    return getenv("FAKE_STUB") ? CUDA_ERROR_STUB_LIBRARY : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char **text)
{
    *text = result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "a planned failure";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    MAY_FAIL(UNKNOWN_ERROR);
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int index)
{
    MAY_FAIL(UNKNOWN_ERROR);
    *device = index;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    MAY_FAIL(UNKNOWN_ERROR);
    snprintf(name, (size_t)size, "Fake GPU %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    MAY_FAIL(UNKNOWN_ERROR);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = setting("FAKE_SM", 90) / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = setting("FAKE_SM", 90) % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 100; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 227 << 10; break;
    default: *value = LARGE_NUMBER;
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    MAY_FAIL(UNKNOWN_ERROR);
    *bytes = FAKE_MEMORY;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    MAY_FAIL(CUDA_ERROR_OUT_OF_MEMORY);
    *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    REQUIRE(depth < 2);
    MAY_FAIL(UNKNOWN_ERROR);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    REQUIRE(depth > 0);
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *size, CUlimit limit)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    *size = fake_state.stack_size;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t size)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    fake_run_through(fake_last_queued());
    fake_state.stack_size = size;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    IN_CONTEXT(CUDA_ERROR_OUT_OF_MEMORY);
    require_no_capture();
    *address = fake_allocate(size);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    require_no_capture();
    fake_free(address);
    IN_CONTEXT(UNKNOWN_ERROR);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **bytes, size_t size, unsigned flags)
{
    IN_CONTEXT(CUDA_ERROR_OUT_OF_MEMORY);
    require_no_capture();
    REQUIRE(pinned_count < MOST_PINNED);
    *bytes = pinned[pinned_count++] = malloc(size);
    return CUDA_SUCCESS;
}

static bool is_pinned(const void *bytes)
{
    for (int i = 0; i < pinned_count; i++)
        if (pinned[i] == bytes)
            return true;
    return false;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char byte, size_t size, CUstream stream)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    REQUIRE(byte == 0);
    begin_work(stream);
    return end_work(stream, fake_queue_copy(fake_bytes(target, size), NULL, size));
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr target, const void *source, size_t size, CUstream stream)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    begin_work(stream);
    end_work(stream, fake_queue_copy(fake_bytes(target, size), source, size));
    /* Ordinary memory is read at once. */
    return is_pinned(source) ? CUDA_SUCCESS : finish_work(stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *target, CUdeviceptr source, size_t size, CUstream stream)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    REQUIRE(is_pinned(target));
    begin_work(stream);
    return end_work(stream, fake_queue_copy(target, fake_bytes(source, size), size));
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    REQUIRE(target + size <= source || source + size <= target);
    begin_work(stream);
    return end_work(stream,
                    fake_queue_copy(fake_bytes(target, size), fake_bytes(source, size), size));
}

static void save_ptx(const char *name, const char *ptx)
{
    char path[4096];
    if (!getenv("FAKE_PTX_FOLDER"))
        return;
    snprintf(path, sizeof path, "%s/%s.ptx", getenv("FAKE_PTX_FOLDER"), name);
    FILE *file = fopen(path, "w");
    REQUIRE(file && fputs(ptx, file) >= 0 && fclose(file) == 0);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *ptx, unsigned count,
                            CUjit_option *options, void **values)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    require_no_capture();
    if (getenv("FAKE_LOAD_ERROR"))
        return setting("FAKE_LOAD_ERROR", 0);
    const char *entry = strstr(ptx, ".entry ");
    *module = calloc(1, sizeof **module);
    REQUIRE(entry && *module);
    CUfunction function = &(*module)->function;
    if (fake_is_idle()) {
        save_ptx("last", ptx);
        return CUDA_SUCCESS;
    }
    REQUIRE(sscanf(entry, ".entry %15[^(](.param .align 8 .b8 block[%zu])", function->name,
                   &function->block_size) == 2);
    save_ptx(function->name, ptx);
    fake_state.programs++;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    free(module);
    fake_state.programs--;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    REQUIRE(fake_is_idle() || strcmp(name, module->function.name) == 0);
    *function = &module->function;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    *value =
        attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES ? setting("FAKE_STACK", 0) : LARGE_NUMBER;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    return CUDA_SUCCESS;
}

CUresult start_kernel(CUfunction function, long threads, const void *block, CUstream stream)
{
    fake_state.last_stream = stream;
    begin_work(stream);
    return end_work(stream,
                    fake_queue_kernel(function->name, block, function->block_size, threads));
}

CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned groups_y, unsigned groups_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void **parameters, void **extra)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    REQUIRE(!parameters && extra[0] == (void *)1 && extra[2] == (void *)2 && !extra[4]);
    REQUIRE(fake_is_idle() || *(size_t *)extra[3] == function->block_size);
    if (getenv("FAKE_LAUNCH_ERROR"))
        return setting("FAKE_LAUNCH_ERROR", 0);
    if ((size_t)setting("FAKE_STACK", 0) > fake_state.stack_size)
        fake_state.stack_size = (size_t)setting("FAKE_STACK", 0);
    fake_state.launches++;
    return start_kernel(function, (long)groups * threads, extra[1], stream);
}
