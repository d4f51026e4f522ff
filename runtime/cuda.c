/* NVIDIA GPUs through the driver API, in the primary context that other libraries share. That is
 * current only during a call. */
#include "runtime/context.h"
#include "runtime/cuda_batch.h"
#include "runtime/cuda_queue.h"
#include "runtime/cuda_stack.h"
#include "runtime/interrupt.h"
#include "runtime/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 75, FETCH_WORDS = FETCH_LIMIT / 4, SPINS_BETWEEN_QUERIES = 1 << 14 };
enum { SMALL_WORK = 1 << 27, STEPS_BETWEEN_MARKERS = 512 };

typedef struct {
    CUcontext primary;
    int architecture, resident_threads;
    bool is_pushed;
    CudaStack stack;
    CudaQueues queues;
    CudaBatches batches;
    bool is_holding; /* small steps go into `batches` */
    void *marker;    /* an event behind earlier replays, or NULL */
    CUstream beside_captures;
    CUevent timer_marks[TIMER_COUNT][2];
    CUfunction fetcher;
    uint64_t *mailbox; /* in host memory: FETCH_WORDS words, each beside its fetch's number */
    uint32_t fetches;
} CudaState;

static sk_status cuda_count_devices(int *count)
{
    TRY(start_cuda_driver());
    TRY(CUDA(cuDeviceGetCount, count));
    return *count > 0 ? SK_OK : fail(SK_ERROR_NO_DEVICE, "the driver finds no GPU");
}

static sk_status query_architecture(int index, int *architecture)
{
    CUdevice device;
    int major, minor;
    TRY(CUDA(cuDeviceGet, &device, index));
    TRY(CUDA(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    TRY(CUDA(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    *architecture = 10 * major + minor;
    return SK_OK;
}

static sk_status query_device(sk_device_info *info)
{
    CUdevice device;
    size_t memory;
    int architecture;
    TRY(CUDA(cuDeviceGet, &device, info->index));
    TRY(CUDA(cuDeviceGetName, info->name, (int)sizeof info->name - 1, device));
    TRY(CUDA(cuDeviceTotalMem_v2, &memory, device));
    TRY(CUDA(cuDeviceGetAttribute, &info->units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    TRY(query_architecture(info->index, &architecture));
    info->memory = memory;
    if (architecture < OLDEST_ARCHITECTURE)
        return fail(SK_ERROR_NO_DEVICE, "it is sm_%d, and skc needs sm_%d", architecture,
                    OLDEST_ARCHITECTURE);
    return SK_OK;
}

static void cuda_describe(sk_device_info *info)
{
    info->is_gpu = true;
    info->is_usable = query_device(info) == SK_OK;
    if (!info->is_usable)
        snprintf(info->note, sizeof info->note, "%.255s", sk_last_error());
}

static bool cuda_meets(int index, Needs needs)
{
    int architecture;
    return query_architecture(index, &architecture) == SK_OK && architecture >= needs.architecture;
}

static sk_status cuda_open(sk_context *context)
{
    CUdevice device;
    int architecture, unit_threads, shared_bytes, release;
    TRY(CUDA(cuDeviceGet, &device, context->info.index));
    TRY(query_architecture(context->info.index, &architecture));
    TRY(CUDA(cuDeviceGetAttribute, &unit_threads,
             CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device));
    TRY(CUDA(cuDeviceGetAttribute, &shared_bytes,
             CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device));
    CudaState *state = calloc(1, sizeof *state);
    if (!state)
        return fail_for_host_memory();
    sk_status status = CUDA(cuDevicePrimaryCtxRetain, &state->primary, device);
    if (status != SK_OK) {
        free(state);
        return status;
    }
    state->architecture = architecture;
    state->resident_threads = unit_threads * context->info.units;
    context->state = state;
    context->facts.is_cuda = true;
    context->facts.has_group_units = architecture == 90 && cuda_driver.cuTensorMapEncodeTiled &&
                                     cuda_driver.cuDriverGetVersion(&release) == CUDA_SUCCESS &&
                                     release >= 12040;
    context->facts.max_threads = 1024;
    context->facts.shared_bytes = shared_bytes;
    return SK_OK;
}

static sk_status cuda_enter(sk_context *context)
{
    CudaState *state = context->state;
    CUcontext current;
    TRY(CUDA(cuCtxGetCurrent, &current));
    if (current != state->primary)
        TRY(CUDA(cuCtxPushCurrent_v2, state->primary));
    state->is_pushed = current != state->primary;
    return enter_cuda_queue(&state->queues, context);
}

static void cuda_leave(sk_context *context)
{
    CudaState *state = context->state;
    CUcontext popped;
    bool is_entered = state->queues.current != NULL;
    leave_cuda_queue(&state->queues);
    if (is_entered && !context->capture)
        settle_stack(&state->stack);
    if (state->is_pushed)
        cuda_driver.cuCtxPopCurrent_v2(&popped);
    state->is_pushed = false;
}

static CudaQueue *queue_of(const sk_context *context)
{
    return ((const CudaState *)context->state)->queues.current;
}

static CUstream stream_for_work(const sk_context *context)
{
    CudaQueue *queue = queue_of(context);
    queue->is_unmarked = true;
    return queue->stream;
}

static sk_status cuda_flush(sk_context *context)
{
    CudaState *state = context->state;
    state->is_holding = false;
    return state->batches.held.count ? issue_held_steps(&state->batches, stream_for_work(context))
                                     : SK_OK;
}

static sk_status take_step(sk_context *context, const Step *step, const void *parameters,
                           bool is_small)
{
    CudaState *state = context->state;
    if (state->is_holding && is_small)
        return hold_step(&state->batches, step, parameters, stream_for_work(context));
    TRY(cuda_flush(context));
    return issue_step(step, parameters, stream_for_work(context));
}

static sk_status take_move(sk_context *context, Move move)
{
    return take_step(context, &(Step){.size = sizeof move}, &move, is_small_move(&move));
}

static CUdeviceptr address_of(Position position)
{
    return position.memory + (CUdeviceptr)position.offset;
}

static sk_status cuda_allocate(sk_context *context, size_t size, Memory *memory, bool *is_zeroed)
{
    (void)context;
    CUdeviceptr address;
    TRY(CUDA_UNCAPTURED(cuMemAlloc_v2, &address, size));
    *memory = address;
    *is_zeroed = false;
    return SK_OK;
}

static void cuda_free(sk_context *context, Memory memory, size_t size)
{
    (void)context, (void)size;
    UNCAPTURED(cuMemFree_v2, memory);
}

static sk_status cuda_zero(sk_context *context, Position target, size_t size)
{
    return take_move(context, (Move){address_of(target), 0, size});
}

static int number_after(const char *text, const char *words)
{
    const char *found = strstr(text, words);
    return found ? (int)strtol(found + strlen(words), NULL, 10) : 0;
}

static sk_status fail_to_load(const CudaState *state, const char *ptx, const char *name,
                              CUresult result, const char *log)
{
    const char *version = strstr(ptx, ".version ");
    int target = number_after(ptx, ".target sm_"), release = 0;
    if (target > state->architecture)
        return fail(SK_ERROR_NO_DEVICE,
                    "cannot load kernel %s: it is for sm_%d, but this GPU is sm_%d; "
                    "compile it with --arch=sm_%d",
                    name, target, state->architecture, state->architecture);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION && version &&
        cuda_driver.cuDriverGetVersion(&release) == CUDA_SUCCESS) {
        version += strlen(".version ");
        return fail(SK_ERROR_NO_DEVICE,
                    "cannot load kernel %s: it is PTX %.*s, which is too new for this driver, of "
                    "CUDA %d.%d; update the driver, or compile with a lower --arch",
                    name, (int)strcspn(version, "\n"), version, release / 1000,
                    release % 1000 / 10);
    }
    sk_status status = fail_in_cuda(result, "cuModuleLoadDataEx");
    return fail(status, "cannot load kernel %s: %s%s%s", name, sk_last_error(), *log ? "\n" : "",
                log);
}

static sk_status find_function(const CudaState *state, CUmodule module, const char *name,
                               Program *program)
{
    CUfunction function;
    int stack;
    TRY(CUDA_UNCAPTURED(cuModuleGetFunction, &function, module, name));
    TRY(CUDA(cuFuncGetAttribute, &program->thread_cap, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
             function));
    TRY(CUDA(cuFuncGetAttribute, &stack, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function));
    program->has_large_stack = (int64_t)stack * state->resident_threads > LARGE_STACKS;
    program->handle = function;
    return SK_OK;
}

static sk_status load_function(const CudaState *state, const char *ptx, const char *name,
                               Program *program)
{
    char log[1024] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                              CU_JIT_GENERATE_LINE_INFO};
    void *values[] = {log, (void *)(sizeof log - 1), (void *)1};
    unsigned option_count = strstr(ptx, ".loc ") ? 3 : 2;
    CUmodule module;
    CUresult result = UNCAPTURED(cuModuleLoadDataEx, &module, ptx, option_count, options, values);
    if (result != CUDA_SUCCESS)
        return fail_to_load(state, ptx, name, result, log);
    sk_status status = find_function(state, module, name, program);
    if (status != SK_OK)
        UNCAPTURED(cuModuleUnload, module);
    return status;
}

static sk_status cuda_compile(sk_context *context, const sk_kernel *kernel, Program *program)
{
    if (!kernel->ptx || kernel->shared_bytes > context->facts.shared_bytes)
        return SK_OK;
    char *ptx = join_pieces(kernel->ptx);
    if (!ptx)
        return fail_for_host_memory();
    const CudaState *state = context->state;
    /* An optional kernel may use instructions of a later GPU than the rest of its file. */
    bool is_declined =
        kernel->is_optional && number_after(ptx, ".target sm_") > state->architecture;
    sk_status status = is_declined ? SK_OK : load_function(state, ptx, kernel->name, program);
    program->has_aligned_block = strstr(ptx, ".param .align 64 ") != NULL;
    free(ptx);
    if (kernel->threads > program->thread_cap)
        program->handle = NULL;
    return status;
}

static sk_status cuda_launch(sk_context *context, const Launch *launch)
{
    CudaState *state = context->state;
    CUdeviceptr pointer = launch->block_memory;
    if (launch->program->has_large_stack && !context->capture)
        TRY(grow_stack(&state->stack));
    if (launch->shared_bytes > launch->program->shared_cap) {
        TRY(CUDA_UNCAPTURED(cuFuncSetAttribute, launch->program->handle,
                            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, launch->shared_bytes));
        launch->program->shared_cap = launch->shared_bytes;
    }
    if (launch->program->has_aligned_block) {
        TRY(cuda_flush(context));
        return CUDA(cuLaunchKernel, launch->program->handle, (unsigned)launch->groups, 1, 1,
                    (unsigned)launch->threads, 1, 1, (unsigned)launch->shared_bytes,
                    stream_for_work(context), (void *[]){launch->block}, NULL);
    }
    Step step = {.function = launch->program->handle,
                 .groups = launch->groups,
                 .threads = launch->threads ? launch->threads : launch->kernel->threads,
                 .shared_bytes = launch->shared_bytes,
                 .size = pointer ? (int)sizeof pointer : launch->kernel->block_size};
    bool is_small = launch->work <= SMALL_WORK && !launch->program->has_large_stack;
    TRY(take_step(context, &step, pointer ? &pointer : launch->block, is_small));
    if (launch->is_of_a_call && !context->capture)
        state->is_holding = cuda_driver.has_replay_functions;
    return SK_OK;
}

/* The driver bounds its queue, but counts a whole graph as one launch. An interrupted call should
 * not leave more work behind for that. */
static sk_status cuda_pace(sk_context *context)
{
    CudaState *state = context->state;
    if (state->batches.replayed_steps < STEPS_BETWEEN_MARKERS)
        return SK_OK;
    TRY(check_until_passed(context, &state->marker, NULL));
    if (context->capture)
        return SK_OK;
    CUevent marker = state->marker;
    if (marker)
        TRY(CUDA_UNCAPTURED(cuEventSynchronize, marker));
    sk_status status = record_event(&marker, CU_EVENT_DISABLE_TIMING, queue_of(context)->stream);
    state->marker = marker;
    state->batches.replayed_steps = 0;
    return status;
}

static void cuda_trim(sk_context *context)
{
    CudaState *state = context->state;
    state->stack.keep_until = 0;
    forget_batches(&state->batches);
}

static sk_status cuda_wait(sk_context *context)
{
    TRY(refuse_if_capturing(context, "waiting for the device"));
    TRY(cuda_flush(context));
    TRY(CUDA_UNCAPTURED(cuStreamSynchronize, queue_of(context)->stream));
    set_mark(queue_of(context), NULL);
    return SK_OK;
}

static sk_status cuda_write_at_once(sk_context *context, Position target, const void *source,
                                    size_t size)
{
    CudaState *state = context->state;
    CUstream stream = state->beside_captures;
    if (!stream)
        TRY(CUDA_UNCAPTURED(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    state->beside_captures = stream;
    if (source)
        TRY(CUDA_UNCAPTURED(cuMemcpyHtoDAsync_v2, address_of(target), source, size, stream));
    else
        TRY(CUDA_UNCAPTURED(cuMemsetD8Async, address_of(target), 0, size, stream));
    return CUDA_UNCAPTURED(cuStreamSynchronize, stream);
}

static sk_status cuda_copy(sk_context *context, Position target, Position source, size_t size)
{
    return take_move(context, (Move){address_of(target), address_of(source), size});
}

static sk_status cuda_pin(sk_context *context, Pinned *pinned, size_t size)
{
    (void)context;
    CUevent event = pinned->event;
    if (!event)
        TRY(CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
    pinned->event = event;
    void *bytes;
    TRY(CUDA_UNCAPTURED(cuMemHostAlloc, &bytes, size, 0));
    pinned->bytes = bytes;
    return SK_OK;
}

/* With no mark to wait for later, the slot has to be free now. */
static sk_status mark_transfer(sk_context *context, const Pinned *pinned)
{
    CudaQueue *queue = queue_of(context);
    sk_status status = CUDA(cuEventRecord, pinned->event, queue->stream);
    if (status == SK_OK)
        set_mark(queue, pinned->event);
    else
        UNCAPTURED(cuStreamSynchronize, queue->stream);
    return status;
}

static sk_status cuda_upload(sk_context *context, Position target, Pinned *source, size_t size)
{
    TRY(cuda_flush(context));
    TRY(CUDA(cuMemcpyHtoDAsync_v2, address_of(target), source->bytes, size,
             stream_for_work(context)));
    return mark_transfer(context, source);
}

static sk_status cuda_download(sk_context *context, Pinned *target, Position source, size_t size)
{
    TRY(cuda_flush(context));
    TRY(CUDA(cuMemcpyDtoHAsync_v2, target->bytes, address_of(source), size,
             stream_for_work(context)));
    return mark_transfer(context, target);
}

static sk_status cuda_wait_for(sk_context *context, Pinned *pinned)
{
    CudaQueue *queue = queue_of(context);
    TRY(CUDA_UNCAPTURED(cuEventSynchronize, pinned->event));
    if (queue->mark == pinned->event)
        queue->mark = NULL;
    return SK_OK;
}

static bool cuda_has_passed(void *event)
{
    return UNCAPTURED(cuEventQuery, event) != CUDA_ERROR_NOT_READY;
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
        TRY(CUDA_UNCAPTURED(cuMemHostAlloc, &bytes, size, CU_MEMHOSTALLOC_DEVICEMAP));
        state->mailbox = memset(bytes, 0, size);
    }
    Program program = {.handle = state->fetcher};
    if (!program.handle)
        TRY(load_function(state, FETCH_PTX, "sk_fetch", &program));
    state->fetcher = program.handle;
    return SK_OK;
}

/* Asks the driver now and then, since a kernel that has faulted posts nothing. */
static sk_status receive_word(const sk_context *context, size_t index, uint32_t *word)
{
    const CudaState *state = context->state;
    bool is_idle = false;
    for (unsigned turn = 1;; turn++) {
        uint64_t letter = __atomic_load_n(&state->mailbox[index], __ATOMIC_ACQUIRE);
        *word = (uint32_t)letter;
        if (letter >> 32 == state->fetches)
            return SK_OK;
        if (is_idle)
            return fail(SK_ERROR_DEVICE, "the GPU finished without returning a result");
        if (turn % SPINS_BETWEEN_QUERIES == 0) {
            if (is_check_due(context))
                return SK_ERROR_INTERRUPTED;
            CUresult result = UNCAPTURED(cuStreamQuery, queue_of(context)->stream);
            if (result != CUDA_ERROR_NOT_READY)
                TRY(check_cuda(result, "cuStreamQuery"));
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
    Step step = {state->fetcher, .groups = 1, .threads = (int)(size / 4), .size = sizeof block};
    TRY(take_step(context, &step, block, false));
    for (size_t i = 0; i < size / 4; i++)
        TRY(receive_word(context, i, &words[i]));
    memcpy(target, words, size);
    set_mark(queue_of(context), NULL);
    return SK_OK;
}

static sk_status cuda_start_timer(sk_context *context, int timer)
{
    CudaState *state = context->state;
    TRY(refuse_if_capturing(context, "a timer"));
    TRY(cuda_flush(context));
    return record_event(&state->timer_marks[timer][0], CU_EVENT_DEFAULT, queue_of(context)->stream);
}

static sk_status cuda_stop_timer(sk_context *context, int timer, double *seconds)
{
    CUevent *marks = ((CudaState *)context->state)->timer_marks[timer];
    float milliseconds;
    TRY(refuse_if_capturing(context, "a timer"));
    TRY(cuda_flush(context));
    TRY(record_event(&marks[1], CU_EVENT_DEFAULT, queue_of(context)->stream));
    TRY(CUDA_UNCAPTURED(cuEventSynchronize, marks[1]));
    TRY(CUDA_UNCAPTURED(cuEventElapsedTime, &milliseconds, marks[0], marks[1]));
    *seconds = milliseconds * 1e-3;
    return SK_OK;
}

const Backend CUDA_BACKEND = {
    .id = SK_BACKEND_CUDA,
    .name = "cuda",
    .count_devices = cuda_count_devices,
    .describe = cuda_describe,
    .meets = cuda_meets,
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
    .has_passed = cuda_has_passed,
    .write_at_once = cuda_write_at_once,
    .flush = cuda_flush,
    .pace = cuda_pace,
    .trim = cuda_trim,
    .fetch = cuda_fetch,
    .start_timer = cuda_start_timer,
    .stop_timer = cuda_stop_timer,
};
