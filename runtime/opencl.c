/* OpenCL 1.2 through the ICD loader. Devices are numbered across all platforms, GPUs first. The
 * context's lock is what makes setting a kernel's arguments safe. */
#include "runtime/interrupt.h"
#include "runtime/opencl_api.h"
#include "runtime/storage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64, STEPS_BETWEEN_MARKERS = 128 };

#define LONG_ATOMICS "cl_khr_int64_base_atomics"

#define DECLARE_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct {
    OPENCL_FUNCTIONS(DECLARE_POINTER)
} Loader;

typedef struct {
    cl_device_id id;
    cl_ulong float_features, double_features, largest_buffer, local_bytes;
    bool has_long_atomics;
    size_t max_threads;
    cl_context context;
    cl_command_queue queue;
    uint64_t allocated;
    void *marker;
    int steps_since_marker;
} Device;

static Loader loader;
static Device devices[MOST_DEVICES];
static int device_count;
static pid_t owner;

static sk_status check(cl_int result, const char *function)
{
    if (result == CL_SUCCESS)
        return SK_OK;
    bool is_memory = result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY;
    return fail(is_memory ? SK_ERROR_MEMORY : SK_ERROR_DEVICE, "%s failed with OpenCL error %d%s",
                function, result, is_memory ? ": out of memory" : "");
}

#define OPENCL(function, ...) check(loader.function(__VA_ARGS__), #function)
#define QUERY(device, name, variable)                                                              \
    OPENCL(clGetDeviceInfo, (device)->id, name, sizeof(variable), &(variable), NULL)

static bool is_gpu(cl_device_id id)
{
    cl_ulong type = 0;
    loader.clGetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    return type & CL_DEVICE_TYPE_GPU;
}

static void add_device(cl_device_id id)
{
    int at = device_count++;
    for (; at > 0 && is_gpu(id) && !is_gpu(devices[at - 1].id); at--)
        devices[at] = devices[at - 1];
    devices[at].id = id;
}

static void add_devices_of(cl_platform_id platform)
{
    cl_device_id ids[MOST_DEVICES];
    cl_uint count = 0;
    if (loader.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids, &count) !=
        CL_SUCCESS)
        return;
    for (cl_uint i = 0; i < count && device_count < MOST_DEVICES; i++)
        add_device(ids[i]);
}

static sk_status find_devices(void)
{
#define LIST_SYMBOL(result, name, ...) {#name, offsetof(Loader, name)},
    static const Symbol symbols[] = {OPENCL_FUNCTIONS(LIST_SYMBOL)};
    TRY(load_library("libOpenCL.so.1", symbols, sizeof symbols / sizeof *symbols, &loader));
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0;
    if (loader.clGetPlatformIDs(MOST_PLATFORMS, platforms, &count) != CL_SUCCESS || count == 0)
        return fail(SK_ERROR_NO_DEVICE, "no OpenCL platform is installed");
    for (cl_uint i = 0; i < count && i < MOST_PLATFORMS; i++)
        add_devices_of(platforms[i]);
    return device_count > 0 ? SK_OK : fail(SK_ERROR_NO_DEVICE, "no OpenCL platform has a device");
}

static sk_status opencl_count_devices(int *count)
{
    if (device_count == 0)
        TRY(find_devices());
    *count = device_count;
    return SK_OK;
}

/* What keeps the device from giving the same bits as the others, or NULL. */
static const char *arithmetic_gap(cl_ulong features)
{
    if (!(features & CL_FP_DENORM))
        return "lacks float subnormals";
    if (!(features & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT))
        return "lacks correctly rounded float division and square root";
    return NULL;
}

static sk_status query_atomics(Device *device)
{
    size_t size = 0;
    TRY(OPENCL(clGetDeviceInfo, device->id, CL_DEVICE_EXTENSIONS, 0, NULL, &size));
    char *extensions = calloc(size + 1, 1);
    if (!extensions)
        return fail_for_host_memory();
    sk_status status =
        OPENCL(clGetDeviceInfo, device->id, CL_DEVICE_EXTENSIONS, size, extensions, NULL);
    device->has_long_atomics = strstr(extensions, LONG_ATOMICS) != NULL;
    free(extensions);
    return status;
}

static sk_status query_arithmetic(Device *device)
{
    /* A device without double may refuse the question. */
    if (QUERY(device, CL_DEVICE_DOUBLE_FP_CONFIG, device->double_features) != SK_OK)
        device->double_features = 0;
    return QUERY(device, CL_DEVICE_SINGLE_FP_CONFIG, device->float_features);
}

static sk_status query_device(sk_device_info *info)
{
    Device device = {.id = devices[info->index].id};
    char name[512] = "", version[512] = "";
    cl_uint is_available, has_compiler;
    TRY(QUERY(&device, CL_DEVICE_NAME, name));
    snprintf(info->name, sizeof info->name, "%.127s", name);
    info->is_gpu = is_gpu(device.id);
    TRY(QUERY(&device, CL_DEVICE_MAX_COMPUTE_UNITS, info->units));
    TRY(QUERY(&device, CL_DEVICE_GLOBAL_MEM_SIZE, info->memory));
    TRY(QUERY(&device, CL_DEVICE_VERSION, version));
    TRY(QUERY(&device, CL_DEVICE_AVAILABLE, is_available));
    TRY(QUERY(&device, CL_DEVICE_COMPILER_AVAILABLE, has_compiler));
    TRY(query_arithmetic(&device));
    if (strncmp(version, "OpenCL 1.2", 10) < 0)
        return fail(SK_ERROR_NO_DEVICE, "it is older than OpenCL 1.2");
    if (!is_available || !has_compiler)
        return fail(SK_ERROR_NO_DEVICE, is_available ? "it has no compiler" : "it is unavailable");
    const char *gap = arithmetic_gap(device.float_features);
    if (gap || !device.double_features)
        snprintf(info->note, sizeof info->note, "%s%s", gap ? gap : "lacks double",
                 gap && !device.double_features ? ", and double" : "");
    return SK_OK;
}

static void opencl_describe(sk_device_info *info)
{
    info->is_usable = query_device(info) == SK_OK;
    if (!info->is_usable)
        snprintf(info->note, sizeof info->note, "%.255s", sk_last_error());
}

static bool opencl_meets(int index, Needs needs)
{
    Device device = {.id = devices[index].id};
    return query_arithmetic(&device) == SK_OK && query_atomics(&device) == SK_OK &&
           (device.double_features || !(needs.features & SK_NEEDS_DOUBLE)) &&
           (device.has_long_atomics || !(needs.features & SK_NEEDS_LONG_ATOMICS));
}

/* A driver that runs kernels on its own threads may crash if it is unloaded under them. */
static void finish_at_exit(void)
{
    for (int i = 0; i < device_count && getpid() == owner; i++)
        if (devices[i].queue)
            loader.clFinish(devices[i].queue);
}

static sk_status create_queue(Device *device)
{
    cl_int result;
    device->context = loader.clCreateContext(NULL, 1, &device->id, NULL, NULL, &result);
    TRY(check(result, "clCreateContext"));
    device->queue = loader.clCreateCommandQueue(device->context, device->id, 0, &result);
    if (result != CL_SUCCESS)
        loader.clReleaseContext(device->context);
    return check(result, "clCreateCommandQueue");
}

static sk_status opencl_open(sk_context *context)
{
    Device *device = context->state = &devices[context->info.index];
    TRY(query_arithmetic(device));
    TRY(query_atomics(device));
    TRY(QUERY(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, device->largest_buffer));
    TRY(QUERY(device, CL_DEVICE_LOCAL_MEM_SIZE, device->local_bytes));
    TRY(QUERY(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, device->max_threads));
    TRY(create_queue(device));
    context->facts.max_threads = device->max_threads < 1024 ? (int)device->max_threads : 1024;
    context->facts.shared_bytes = device->local_bytes < 65536 ? (int)device->local_bytes : 65536;
    if (!owner)
        atexit(finish_at_exit);
    owner = getpid();
    const char *gap = arithmetic_gap(device->float_features);
    if (gap)
        notify("warning: %s %s, so its results may differ from other devices' in the last bits",
               context->info.name, gap);
    return SK_OK;
}

static cl_command_queue queue_of(const sk_context *context)
{
    return ((const Device *)context->state)->queue;
}

static sk_status opencl_zero(sk_context *context, Position target, size_t size)
{
    static const char zeros[16];
    size_t offset = (size_t)target.offset, unit = sizeof zeros;
    while ((offset | size) % unit)
        unit /= 2;
    return OPENCL(clEnqueueFillBuffer, queue_of(context), (cl_mem)target.memory, zeros, unit,
                  offset, size, 0, NULL, NULL);
}

/* Drivers put off allocating until a buffer is used, so this counts, and uses each at once. */
static sk_status opencl_allocate(sk_context *context, size_t size, Memory *memory, bool *is_zeroed)
{
    Device *device = context->state;
    if (device->allocated + size > context->info.memory)
        return fail(SK_ERROR_MEMORY, "more than the device has");
    cl_int result;
    cl_mem buffer = loader.clCreateBuffer(device->context, CL_MEM_READ_WRITE, size, NULL, &result);
    if (result == CL_INVALID_BUFFER_SIZE)
        return fail(SK_ERROR_MEMORY, "the device allows one stream at most %s",
                    bytes_phrase(device->largest_buffer).text);
    TRY(check(result, "clCreateBuffer"));
    *memory = (Memory)buffer;
    *is_zeroed = false;
    sk_status status = opencl_zero(context, (Position){*memory, 0}, 1);
    if (status == SK_OK)
        device->allocated += size;
    else
        loader.clReleaseMemObject(buffer);
    return status;
}

static void opencl_free(sk_context *context, Memory memory, size_t size)
{
    ((Device *)context->state)->allocated -= size;
    loader.clReleaseMemObject((cl_mem)memory);
}

static sk_status fail_to_build(const Device *device, cl_program source, const char *name,
                               cl_int result)
{
    size_t size = 0;
    loader.clGetProgramBuildInfo(source, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log)
        loader.clGetProgramBuildInfo(source, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    sk_status status = check(result, "clBuildProgram");
    set_message("cannot build kernel %s: %s\n%s", name, sk_last_error(), log ? log : "");
    free(log);
    return status;
}

static sk_status build_kernel(const Device *device, cl_program source, const char *name,
                              Program *program)
{
    bool rounds_correctly = device->float_features & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    const char *options = rounds_correctly ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    cl_int result = loader.clBuildProgram(source, 1, &device->id, options, NULL, NULL);
    if (result != CL_SUCCESS)
        return fail_to_build(device, source, name, result);
    cl_kernel kernel = loader.clCreateKernel(source, name, &result);
    TRY(check(result, "clCreateKernel"));
    size_t cap = 0;
    sk_status status = OPENCL(clGetKernelWorkGroupInfo, kernel, device->id,
                              CL_KERNEL_WORK_GROUP_SIZE, sizeof cap, &cap, NULL);
    program->thread_cap = (int)cap;
    if (status == SK_OK)
        program->handle = kernel;
    else
        loader.clReleaseKernel(kernel);
    return status;
}

static int largest_divisor(int number, int limit)
{
    int divisor = number < limit ? number : limit;
    while (divisor > 1 && number % divisor)
        divisor--;
    return divisor > 1 ? divisor : 1;
}

static sk_status opencl_compile(sk_context *context, const sk_kernel *kernel, Program *program)
{
    const Device *device = context->state;
    bool lacks_double = kernel->uses_double && !device->double_features;
    bool lacks_atomics = kernel->uses_long_atomics && !device->has_long_atomics;
    if (kernel->is_optional && (lacks_double || lacks_atomics))
        return SK_OK;
    if (lacks_double)
        return fail(SK_ERROR_NO_DEVICE, "kernel %s uses double, which %s lacks", kernel->name,
                    context->info.name);
    if (lacks_atomics)
        return fail(SK_ERROR_NO_DEVICE,
                    "kernel %s updates 64-bit elements atomically, but %s lacks " LONG_ATOMICS,
                    kernel->name, context->info.name);
    program->threads = largest_divisor(kernel->threads, context->facts.max_threads);
    if (!kernel->opencl || (cl_ulong)kernel->shared_bytes > device->local_bytes ||
        (kernel->is_cooperative && program->threads != kernel->threads))
        return SK_OK;
    char *text = join_pieces(kernel->opencl);
    if (!text)
        return fail_for_host_memory();
    cl_int result;
    cl_program source =
        loader.clCreateProgramWithSource(device->context, 1, (const char *[]){text}, NULL, &result);
    free(text);
    TRY(check(result, "clCreateProgramWithSource"));
    sk_status status = build_kernel(device, source, kernel->name, program);
    loader.clReleaseProgram(source);
    return status;
}

static sk_status set_arguments(const Launch *launch)
{
    cl_kernel kernel = launch->program->handle;
    cl_uint count = (cl_uint)launch->kernel->stream_count;
    for (cl_uint i = 0; i < count; i++) {
        const Storage *storage = launch->streams[i]->storage;
        Memory buffer = storage ? storage->memory : 0;
        TRY(OPENCL(clSetKernelArg, kernel, i, sizeof buffer, &buffer));
    }
    if (launch->block_memory)
        return OPENCL(clSetKernelArg, kernel, count, sizeof(Memory), &launch->block_memory);
    return OPENCL(clSetKernelArg, kernel, count, (size_t)launch->kernel->block_size, launch->block);
}

static cl_int enqueue(const sk_context *context, const Launch *launch, cl_event *event)
{
    size_t total = (size_t)launch->groups * (size_t)launch->kernel->threads;
    size_t group = (size_t)launch->program->threads;
    return loader.clEnqueueNDRangeKernel(queue_of(context), launch->program->handle, 1, NULL,
                                         &total, &group, 0, NULL, event);
}

static sk_status opencl_wait(sk_context *context)
{
    return OPENCL(clFinish, queue_of(context));
}

static bool has_reached(cl_event event, cl_int stage)
{
    cl_int reached = CL_COMPLETE;
    loader.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof reached, &reached, NULL);
    return reached <= stage;
}

static bool opencl_has_passed(void *event)
{
    return has_reached(event, CL_COMPLETE);
}

static void replace_event(void **place, cl_event event)
{
    if (*place)
        loader.clReleaseEvent(*place);
    *place = event;
}

/* Waits for the event, if there is one, and releases it. */
static sk_status finish_event(void **place)
{
    cl_event event = *place;
    sk_status status = event ? OPENCL(clWaitForEvents, 1, &event) : SK_OK;
    replace_event(place, NULL);
    return status;
}

/* A driver may queue without limit, at kilobytes a command. Waiting for the marker before the last
 * leaves the device enough to do. */
static sk_status opencl_pace(sk_context *context)
{
    Device *device = context->state;
    if (++device->steps_since_marker < STEPS_BETWEEN_MARKERS)
        return SK_OK;
    TRY(OPENCL(clFlush, device->queue));
    TRY(check_until_passed(context, &device->marker, NULL));
    TRY(finish_event(&device->marker));
    cl_event marker;
    TRY(OPENCL(clEnqueueMarkerWithWaitList, device->queue, 0, NULL, &marker));
    device->marker = marker;
    device->steps_since_marker = 0;
    return SK_OK;
}

/* PoCL ends its compiling on another thread, at the first launch, and exit would break that. So not
 * even an interrupt returns before the kernel has started. */
static sk_status await_first_run(sk_context *context, void *event)
{
    sk_status status = OPENCL(clFlush, queue_of(context));
    while (status == SK_OK && context->check_time && !has_reached(event, CL_RUNNING))
        usleep(1000);
    if (status == SK_OK)
        status = check_until_passed(context, &event, NULL);
    if (status == SK_OK)
        return finish_event(&event);
    replace_event(&event, NULL);
    return status;
}

/* NVIDIA's driver understates a kernel's limit, so a larger group is tried before giving up. */
static sk_status opencl_launch(sk_context *context, const Launch *launch)
{
    Program *program = launch->program;
    TRY(set_arguments(launch));
    cl_event first_run = NULL;
    cl_event *event = program->has_run || context->info.is_gpu ? NULL : &first_run;
    cl_int result = enqueue(context, launch, event);
    if (!program->has_run && program->threads > program->thread_cap &&
        (result == CL_INVALID_WORK_GROUP_SIZE || result == CL_OUT_OF_RESOURCES)) {
        if (launch->kernel->is_cooperative) {
            loader.clReleaseKernel(program->handle);
            program->handle = NULL;
            return SK_OK;
        }
        program->threads = largest_divisor(launch->kernel->threads, program->thread_cap);
        result = enqueue(context, launch, event);
    }
    TRY(check(result, "clEnqueueNDRangeKernel"));
    program->has_run = true;
    return first_run ? await_first_run(context, first_run) : SK_OK;
}

static sk_status opencl_copy(sk_context *context, Position target, Position source, size_t size)
{
    return OPENCL(clEnqueueCopyBuffer, queue_of(context), (cl_mem)source.memory,
                  (cl_mem)target.memory, (size_t)source.offset, (size_t)target.offset, size, 0,
                  NULL, NULL);
}

/* A buffer in host memory that stays mapped is how drivers offer pinned memory. */
static sk_status opencl_pin(sk_context *context, Pinned *pinned, size_t size)
{
    const Device *device = context->state;
    cl_int result;
    cl_mem buffer = loader.clCreateBuffer(
        device->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size, NULL, &result);
    TRY(check(result, "clCreateBuffer"));
    void *bytes = loader.clEnqueueMapBuffer(device->queue, buffer, true, CL_MAP_READ | CL_MAP_WRITE,
                                            0, size, 0, NULL, NULL, &result);
    if (result == CL_SUCCESS)
        *pinned = (Pinned){.bytes = bytes, .buffer = buffer};
    else
        loader.clReleaseMemObject(buffer);
    return check(result, "clEnqueueMapBuffer");
}

static sk_status opencl_upload(sk_context *context, Position target, Pinned *source, size_t size)
{
    cl_event event;
    TRY(OPENCL(clEnqueueWriteBuffer, queue_of(context), (cl_mem)target.memory, false,
               (size_t)target.offset, size, source->bytes, 0, NULL, &event));
    replace_event(&source->event, event);
    return OPENCL(clFlush, queue_of(context));
}

static sk_status opencl_download(sk_context *context, Pinned *target, Position source, size_t size)
{
    cl_event event;
    TRY(OPENCL(clEnqueueReadBuffer, queue_of(context), (cl_mem)source.memory, false,
               (size_t)source.offset, size, target->bytes, 0, NULL, &event));
    replace_event(&target->event, event);
    return OPENCL(clFlush, queue_of(context));
}

static sk_status opencl_wait_for(sk_context *context, Pinned *pinned)
{
    return pinned->event ? finish_event(&pinned->event) : opencl_wait(context);
}

const Backend OPENCL_BACKEND = {
    .id = SK_BACKEND_OPENCL,
    .name = "opencl",
    .count_devices = opencl_count_devices,
    .describe = opencl_describe,
    .meets = opencl_meets,
    .open = opencl_open,
    .allocate = opencl_allocate,
    .free = opencl_free,
    .zero = opencl_zero,
    .compile = opencl_compile,
    .launch = opencl_launch,
    .wait = opencl_wait,
    .copy = opencl_copy,
    .pin = opencl_pin,
    .upload = opencl_upload,
    .download = opencl_download,
    .wait_for = opencl_wait_for,
    .has_passed = opencl_has_passed,
    .pace = opencl_pace,
};
