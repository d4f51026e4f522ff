/* NVIDIA GPUs through the driver API, in the primary context that other libraries share. That is
 * current only during a call. */
#include "runtime/context.h"
#include "runtime/cuda_api.h"
#include "runtime/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 50, FETCH_WORDS = FETCH_LIMIT / 4, SPINS_BETWEEN_QUERIES = 1 << 14 };

#define DECLARE_POINTER(name, ...) CUresult (*name)(__VA_ARGS__);
typedef struct {
    CUDA_FUNCTIONS(DECLARE_POINTER)
} Driver;

typedef struct {
    CUcontext primary;
    bool is_pushed;
    CUstream stream;
    CUevent handover, timer_marks[TIMER_COUNT][2];
    CUfunction fetcher;
    uint64_t *mailbox; /* in host memory: FETCH_WORDS words, each beside its fetch's number */
    uint32_t fetches;
} CudaState;

static Driver driver;

static sk_status fail_in_driver(CUresult result, const char *function)
{
    const char *text = NULL;
    if (driver.cuGetErrorString(result, &text) != CUDA_SUCCESS || !text)
        text = "unknown error";
    return fail(result == CUDA_ERROR_OUT_OF_MEMORY ? SK_ERROR_MEMORY : SK_ERROR_DEVICE,
                "%s failed with CUDA error %d: %s%s", function, result, text,
                result == CUDA_ERROR_ILLEGAL_ADDRESS ? "; this process can no longer use CUDA"
                                                     : "");
}

static sk_status check(CUresult result, const char *function)
{
    return result == CUDA_SUCCESS ? SK_OK : fail_in_driver(result, function);
}

#define CUDA(function, ...) check(driver.function(__VA_ARGS__), #function)

static sk_status start_driver(void)
{
#define LIST_SYMBOL(name, ...) {#name, offsetof(Driver, name)},
    static const Symbol symbols[] = {CUDA_FUNCTIONS(LIST_SYMBOL)};
    static bool is_started;
    if (is_started)
        return SK_OK;
    TRY(load_library("libcuda.so.1", symbols, sizeof symbols / sizeof *symbols, &driver));
    CUresult result = driver.cuInit(0);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return fail(SK_ERROR_NO_DEVICE, "libcuda.so.1 is the toolkit's stub, not a driver");
    is_started = check(result, "cuInit") == SK_OK;
    return is_started ? SK_OK : SK_ERROR_NO_DEVICE;
}

static sk_status cuda_count_devices(int *count)
{
    TRY(start_driver());
    TRY(CUDA(cuDeviceGetCount, count));
    return *count > 0 ? SK_OK : fail(SK_ERROR_NO_DEVICE, "the driver finds no GPU");
}

static sk_status query_device(sk_device_info *info)
{
    CUdevice device;
    size_t memory;
    int major, minor;
    TRY(CUDA(cuDeviceGet, &device, info->index));
    TRY(CUDA(cuDeviceGetName, info->name, (int)sizeof info->name - 1, device));
    TRY(CUDA(cuDeviceTotalMem_v2, &memory, device));
    TRY(CUDA(cuDeviceGetAttribute, &info->units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    TRY(CUDA(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    TRY(CUDA(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    info->memory = memory;
    int architecture = 10 * major + minor;
    if (architecture < OLDEST_ARCHITECTURE)
        return fail(SK_ERROR_NO_DEVICE, "sm_%d is too old", architecture);
    if (architecture < 75)
        snprintf(info->note, sizeof info->note, "runs only code compiled with --arch=sm_%d",
                 architecture);
    return SK_OK;
}

static void cuda_describe(sk_device_info *info)
{
    info->is_gpu = true;
    info->is_usable = query_device(info) == SK_OK;
    if (!info->is_usable)
        snprintf(info->note, sizeof info->note, "%.255s", sk_last_error());
}

static sk_status cuda_open(sk_context *context)
{
    CUdevice device;
    TRY(CUDA(cuDeviceGet, &device, context->info.index));
    CudaState *state = calloc(1, sizeof *state);
    if (!state)
        return fail_for_host_memory();
    sk_status status = CUDA(cuDevicePrimaryCtxRetain, &state->primary, device);
    if (status != SK_OK) {
        free(state);
        return status;
    }
    context->state = state;
    context->facts.is_cuda = true;
    context->facts.max_threads = 1024;
    context->facts.shared_bytes = 48 << 10;
    return SK_OK;
}

static sk_status cuda_enter(sk_context *context)
{
    CudaState *state = context->state;
    CUcontext current;
    TRY(CUDA(cuCtxGetCurrent, &current));
    state->is_pushed = current != state->primary;
    return state->is_pushed ? CUDA(cuCtxPushCurrent_v2, state->primary) : SK_OK;
}

static void cuda_leave(sk_context *context)
{
    const CudaState *state = context->state;
    CUcontext popped;
    if (state->is_pushed)
        driver.cuCtxPopCurrent_v2(&popped);
}

static CUstream stream_of(const sk_context *context)
{
    return ((const CudaState *)context->state)->stream;
}

static CUdeviceptr address_of(Position position)
{
    return position.memory + (CUdeviceptr)position.offset;
}

/* Records `event` behind the queued work, creating it the first time. */
static sk_status mark(const sk_context *context, CUevent *event, unsigned flags)
{
    CUevent created = *event;
    if (!created)
        TRY(CUDA(cuEventCreate, &created, flags));
    *event = created;
    return CUDA(cuEventRecord, created, stream_of(context));
}

sk_status cuda_set_stream(sk_context *context, void *stream)
{
    CudaState *state = context->state;
    if (stream == state->stream)
        return SK_OK;
    TRY(mark(context, &state->handover, CU_EVENT_DISABLE_TIMING));
    TRY(CUDA(cuStreamWaitEvent, stream, state->handover, 0));
    state->stream = stream;
    return SK_OK;
}

static sk_status cuda_allocate(sk_context *context, size_t size, Memory *memory, bool *is_zeroed)
{
    (void)context;
    CUdeviceptr address;
    TRY(CUDA(cuMemAlloc_v2, &address, size));
    *memory = address;
    *is_zeroed = false;
    return SK_OK;
}

static void cuda_free(sk_context *context, Memory memory, size_t size)
{
    (void)context, (void)size;
    driver.cuMemFree_v2(memory);
}

static sk_status cuda_zero(sk_context *context, Position target, size_t size)
{
    return CUDA(cuMemsetD8Async, address_of(target), 0, size, stream_of(context));
}

static sk_status load_function(const char *ptx, const char *name, CUfunction *function,
                               int *thread_cap)
{
    char log[1024] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                              CU_JIT_GENERATE_LINE_INFO};
    void *values[] = {log, (void *)(sizeof log - 1), (void *)1};
    unsigned option_count = strstr(ptx, ".loc ") ? 3 : 2;
    CUmodule module;
    sk_status status = CUDA(cuModuleLoadDataEx, &module, ptx, option_count, options, values);
    if (status != SK_OK)
        return fail(status, "cannot load kernel %s: %s%s%s", name, sk_last_error(),
                    *log ? "\n" : "", log);
    status = CUDA(cuModuleGetFunction, function, module, name);
    if (status == SK_OK)
        status = CUDA(cuFuncGetAttribute, thread_cap, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                      *function);
    if (status != SK_OK)
        driver.cuModuleUnload(module);
    return status;
}

static sk_status cuda_compile(sk_context *context, const sk_kernel *kernel, Program *program)
{
    if (!kernel->ptx || kernel->shared_bytes > context->facts.shared_bytes)
        return SK_OK;
    char *ptx = join_pieces(kernel->ptx);
    if (!ptx)
        return fail_for_host_memory();
    CUfunction function;
    sk_status status = load_function(ptx, kernel->name, &function, &program->thread_cap);
    free(ptx);
    if (status == SK_OK && kernel->threads <= program->thread_cap)
        program->handle = function;
    return status;
}

static sk_status start_kernel(const sk_context *context, CUfunction function, int groups,
                              int threads, void *parameters, size_t size)
{
    void *extra[] = {(void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, parameters,
                     (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &size, NULL};
    return CUDA(cuLaunchKernel, function, (unsigned)groups, 1, 1, (unsigned)threads, 1, 1, 0,
                stream_of(context), NULL, extra);
}

static sk_status cuda_launch(sk_context *context, const Launch *launch)
{
    CUdeviceptr pointer = launch->block_memory;
    return start_kernel(context, launch->program->handle, launch->groups, launch->kernel->threads,
                        pointer ? &pointer : launch->block,
                        pointer ? sizeof pointer : (size_t)launch->kernel->block_size);
}

static sk_status cuda_wait(sk_context *context)
{
    return CUDA(cuStreamSynchronize, stream_of(context));
}

static sk_status cuda_copy(sk_context *context, Position target, Position source, size_t size)
{
    return CUDA(cuMemcpyDtoDAsync_v2, address_of(target), address_of(source), size,
                stream_of(context));
}

static sk_status cuda_pin(sk_context *context, Pinned *pinned, size_t size)
{
    (void)context;
    CUevent event = pinned->event;
    if (!event)
        TRY(CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
    pinned->event = event;
    void *bytes;
    TRY(CUDA(cuMemHostAlloc, &bytes, size, 0));
    pinned->bytes = bytes;
    return SK_OK;
}

/* With no mark to wait for later, the slot has to be free now. */
static sk_status mark_transfer(sk_context *context, const Pinned *pinned)
{
    sk_status status = CUDA(cuEventRecord, pinned->event, stream_of(context));
    if (status != SK_OK)
        driver.cuStreamSynchronize(stream_of(context));
    return status;
}

static sk_status cuda_upload(sk_context *context, Position target, Pinned *source, size_t size)
{
    TRY(CUDA(cuMemcpyHtoDAsync_v2, address_of(target), source->bytes, size, stream_of(context)));
    return mark_transfer(context, source);
}

static sk_status cuda_download(sk_context *context, Pinned *target, Position source, size_t size)
{
    TRY(CUDA(cuMemcpyDtoHAsync_v2, target->bytes, address_of(source), size, stream_of(context)));
    return mark_transfer(context, target);
}

static sk_status cuda_wait_for(sk_context *context, Pinned *pinned)
{
    (void)context;
    return CUDA(cuEventSynchronize, pinned->event);
}

/* A kernel follows a kernel sooner than a copy engine does, and the host sees its stores sooner
 * than the driver sees it end. Each thread posts one word and the fetch's number in one store. */
static const char FETCH_PTX[] = ".version 6.3\n"
                                ".target sm_50\n"
                                ".address_size 64\n"
                                ".visible .entry sk_fetch(.param .align 8 .b8 block[24])\n"
                                "{\n"
                                "    .reg .b32 %thread, %word, %number;\n"
                                "    .reg .b64 %mailbox, %source, %letter;\n"
                                "    ld.param.u64 %mailbox, [block];\n"
                                "    ld.param.u64 %source, [block+8];\n"
                                "    ld.param.u32 %number, [block+16];\n"
                                "    mov.u32 %thread, %tid.x;\n"
                                "    mad.wide.u32 %source, %thread, 4, %source;\n"
                                "    mad.wide.u32 %mailbox, %thread, 8, %mailbox;\n"
                                "    ld.global.u32 %word, [%source];\n"
                                "    mov.b64 %letter, {%word, %number};\n"
                                "    st.volatile.global.u64 [%mailbox], %letter;\n"
                                "    ret;\n"
                                "}\n";

static sk_status prepare_fetcher(CudaState *state)
{
    if (!state->mailbox) {
        void *bytes;
        size_t size = FETCH_WORDS * sizeof *state->mailbox;
        TRY(CUDA(cuMemHostAlloc, &bytes, size, CU_MEMHOSTALLOC_DEVICEMAP));
        state->mailbox = memset(bytes, 0, size);
    }
    CUfunction function = state->fetcher;
    int thread_cap;
    if (!function)
        TRY(load_function(FETCH_PTX, "sk_fetch", &function, &thread_cap));
    state->fetcher = function;
    return SK_OK;
}

/* Asks the driver now and then, since a kernel that has faulted posts nothing. */
static sk_status receive_word(const CudaState *state, size_t index, uint32_t *word)
{
    bool is_idle = false;
    for (unsigned turn = 1;; turn++) {
        uint64_t letter = __atomic_load_n(&state->mailbox[index], __ATOMIC_ACQUIRE);
        *word = (uint32_t)letter;
        if (letter >> 32 == state->fetches)
            return SK_OK;
        if (is_idle)
            return fail(SK_ERROR_DEVICE, "the GPU finished without returning a result");
        if (turn % SPINS_BETWEEN_QUERIES == 0) {
            CUresult result = driver.cuStreamQuery(state->stream);
            if (result != CUDA_ERROR_NOT_READY)
                TRY(check(result, "cuStreamQuery"));
            is_idle = result == CUDA_SUCCESS;
        }
        relax();
    }
}

static sk_status cuda_fetch(sk_context *context, void *target, Position source, size_t size)
{
    CudaState *state = context->state;
    uint32_t words[FETCH_WORDS];
    TRY(prepare_fetcher(state));
    if (++state->fetches == 0) {
        TRY(cuda_wait(context));
        memset(state->mailbox, 0, FETCH_WORDS * sizeof *state->mailbox);
        state->fetches = 1;
    }
    uint64_t block[] = {(uintptr_t)state->mailbox, address_of(source), state->fetches};
    TRY(start_kernel(context, state->fetcher, 1, (int)(size / 4), block, sizeof block));
    for (size_t i = 0; i < size / 4; i++)
        TRY(receive_word(state, i, &words[i]));
    memcpy(target, words, size);
    return SK_OK;
}

static sk_status cuda_start_timer(sk_context *context, int timer)
{
    CudaState *state = context->state;
    return mark(context, &state->timer_marks[timer][0], CU_EVENT_DEFAULT);
}

static sk_status cuda_stop_timer(sk_context *context, int timer, double *seconds)
{
    CUevent *marks = ((CudaState *)context->state)->timer_marks[timer];
    float milliseconds;
    TRY(mark(context, &marks[1], CU_EVENT_DEFAULT));
    TRY(CUDA(cuEventSynchronize, marks[1]));
    TRY(CUDA(cuEventElapsedTime, &milliseconds, marks[0], marks[1]));
    *seconds = milliseconds * 1e-3;
    return SK_OK;
}

const Backend CUDA_BACKEND = {
    .id = SK_BACKEND_CUDA,
    .name = "cuda",
    .count_devices = cuda_count_devices,
    .describe = cuda_describe,
    .open = cuda_open,
    .enter = cuda_enter,
    .leave = cuda_leave,
    .allocate = cuda_allocate,
    .free = cuda_free,
    .zero = cuda_zero,
    .compile = cuda_compile,
    .launch = cuda_launch,
    .wait = cuda_wait,
    .copy = cuda_copy,
    .pin = cuda_pin,
    .upload = cuda_upload,
    .download = cuda_download,
    .wait_for = cuda_wait_for,
    .fetch = cuda_fetch,
    .start_timer = cuda_start_timer,
    .stop_timer = cuda_stop_timer,
};
