/* A libOpenCL.so.1 whose first platform has a CPU and whose second has a GPU. Kernels run only in
 * groups smaller than the device's limit. With FAKE_INEXACT, neither has subnormals or double; with
 * FAKE_NO_EXTENSIONS, neither has 64-bit atomics. */
#include "fake_device.h"
#include "runtime/opencl_api.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECLARE(result, name, ...) result name(__VA_ARGS__);
OPENCL_FUNCTIONS(DECLARE)

enum { KERNEL_THREADS = 32, DEVICE_TYPE_CPU = 2 };

#define EVENTS cl_uint wait_count, const cl_event *waits, cl_event *event
#define MAY_FAIL()                                                                                 \
    if (fake_fails())                                                                              \
    return CL_OUT_OF_RESOURCES
#define MAY_FAIL_TO_CREATE()                                                                       \
    if ((*result = fake_fails() ? CL_OUT_OF_HOST_MEMORY : CL_SUCCESS) != CL_SUCCESS)               \
    return NULL

struct OpenclBuffer {
    uint64_t address;
    void *host_bytes;
};
struct OpenclKernel {
    char name[16];
    uint64_t buffers[2], block[32];
    size_t block_size;
};
struct OpenclEvent {
    long work;
};

static void *new_object(size_t size)
{
    void *object = calloc(1, size);
    REQUIRE(object);
    return object;
}

cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count)
{
    MAY_FAIL();
    platforms[0] = (cl_platform_id)DEVICE_TYPE_CPU;
    platforms[1] = (cl_platform_id)CL_DEVICE_TYPE_GPU;
    *count = 2;
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_ulong type, cl_uint capacity,
                      cl_device_id *devices, cl_uint *count)
{
    MAY_FAIL();
    devices[0] = (cl_device_id)platform;
    *count = 1;
    return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_uint name, size_t size, void *value, size_t *used)
{
    MAY_FAIL();
    uint64_t number = 1;
    switch (name) {
    case CL_DEVICE_NAME: snprintf(value, size, "Fake device"); return CL_SUCCESS;
    case CL_DEVICE_VERSION: snprintf(value, size, "OpenCL 1.2 fake"); return CL_SUCCESS;
    case CL_DEVICE_EXTENSIONS: {
        int length = snprintf(value, size, "%s",
                              getenv("FAKE_NO_EXTENSIONS") ? "" : "cl_khr_int64_base_atomics");
        if (used)
            *used = (size_t)length + 1;
        return CL_SUCCESS;
    }
    case CL_DEVICE_TYPE: number = (uintptr_t)device; break;
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: number = 128; break;
    case CL_DEVICE_LOCAL_MEM_SIZE: number = 32768; break;
    case CL_DEVICE_GLOBAL_MEM_SIZE: number = FAKE_MEMORY; break;
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: number = FAKE_MEMORY / 4; break;
    case CL_DEVICE_SINGLE_FP_CONFIG:
    case CL_DEVICE_DOUBLE_FP_CONFIG: number = getenv("FAKE_INEXACT") ? 0 : 255; break;
    }
    REQUIRE(size <= sizeof number);
    memcpy(value, &number, size);
    return CL_SUCCESS;
}

cl_context clCreateContext(const intptr_t *properties, cl_uint count, const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *result)
{
    MAY_FAIL_TO_CREATE();
    return new_object(1);
}

cl_int clReleaseContext(cl_context context)
{
    free(context);
    return CL_SUCCESS;
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_ulong properties,
                                      cl_int *result)
{
    MAY_FAIL_TO_CREATE();
    return new_object(1);
}

cl_mem clCreateBuffer(cl_context context, cl_ulong flags, size_t size, void *host, cl_int *result)
{
    MAY_FAIL_TO_CREATE();
    if (size > FAKE_MEMORY / 4) {
        *result = CL_INVALID_BUFFER_SIZE;
        return NULL;
    }
    cl_mem buffer = new_object(sizeof *buffer);
    if (flags & CL_MEM_ALLOC_HOST_PTR)
        buffer->host_bytes = new_object(size);
    else
        buffer->address = fake_allocate(size);
    REQUIRE(buffer->address || buffer->host_bytes);
    return buffer;
}

cl_int clReleaseMemObject(cl_mem buffer)
{
    if (buffer->address)
        fake_free(buffer->address);
    free(buffer->host_bytes);
    free(buffer);
    return CL_SUCCESS;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *result)
{
    MAY_FAIL_TO_CREATE();
    return new_object(1);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *data)
{
    REQUIRE(!(getenv("FAKE_INEXACT") && strstr(options, "correctly-rounded")));
    return fake_fails() ? CL_BUILD_PROGRAM_FAILURE : CL_SUCCESS;
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_uint name, size_t size,
                             void *value, size_t *used)
{
    int length = snprintf(value, size, "a planned failure");
    if (used)
        *used = (size_t)length + 1;
    return CL_SUCCESS;
}

cl_int clReleaseProgram(cl_program program)
{
    free(program);
    return CL_SUCCESS;
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *result)
{
    MAY_FAIL_TO_CREATE();
    cl_kernel kernel = new_object(sizeof *kernel);
    snprintf(kernel->name, sizeof kernel->name, "%s", name);
    fake_state.programs++;
    return kernel;
}

cl_int clReleaseKernel(cl_kernel kernel)
{
    free(kernel);
    fake_state.programs--;
    return CL_SUCCESS;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_uint name, size_t size,
                                void *value, size_t *used)
{
    MAY_FAIL();
    *(size_t *)value = KERNEL_THREADS;
    return CL_SUCCESS;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    MAY_FAIL();
    if (index < 2) {
        kernel->buffers[index] = (*(const cl_mem *)value)->address;
    } else {
        memcpy(kernel->block, value, size);
        kernel->block_size = size;
    }
    return CL_SUCCESS;
}

static cl_int mark(long work, cl_event *event)
{
    if (event) {
        *event = new_object(sizeof **event);
        (*event)->work = work;
    }
    return CL_SUCCESS;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *origin, const size_t *total, const size_t *group,
                              EVENTS)
{
    REQUIRE(*total % *group == 0);
    if (*group > KERNEL_THREADS)
        return CL_INVALID_WORK_GROUP_SIZE;
    MAY_FAIL();
    struct OpenclKernel call = *kernel;
    call.block[0] += call.buffers[0];
    call.block[1] += call.buffers[1];
    return mark(fake_queue_kernel(call.name, call.block, call.block_size, (long)*total), event);
}

static cl_int queue_copy(void *target, const void *source, size_t size, cl_event *event)
{
    MAY_FAIL();
    return mark(fake_queue_copy(target, source, size), event);
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, EVENTS)
{
    MAY_FAIL();
    return mark(fake_last_queued(), event);
}

cl_int clGetEventInfo(cl_event event, cl_uint name, size_t size, void *value, size_t *used)
{
    *(cl_int *)value = fake_has_passed(event->work) ? CL_COMPLETE : CL_RUNNING;
    return CL_SUCCESS;
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t unit,
                           size_t offset, size_t size, EVENTS)
{
    REQUIRE(offset % unit == 0 && size % unit == 0);
    return queue_copy(fake_bytes(buffer->address + offset, size), NULL, size, event);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem source, cl_mem target, size_t from,
                           size_t to, size_t size, EVENTS)
{
    REQUIRE(source != target || from + size <= to || to + size <= from);
    return queue_copy(fake_bytes(target->address + to, size),
                      fake_bytes(source->address + from, size), size, event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_uint blocks, size_t offset,
                            size_t size, const void *bytes, EVENTS)
{
    REQUIRE(!blocks);
    return queue_copy(fake_bytes(buffer->address + offset, size), bytes, size, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_uint blocks, size_t offset,
                           size_t size, void *bytes, EVENTS)
{
    REQUIRE(!blocks);
    return queue_copy(bytes, fake_bytes(buffer->address + offset, size), size, event);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_uint blocks, cl_ulong flags,
                         size_t offset, size_t size, EVENTS, cl_int *result)
{
    MAY_FAIL_TO_CREATE();
    return buffer->host_bytes;
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events)
{
    MAY_FAIL();
    fake_run_through(events[0]->work);
    fake_state.waits++;
    return CL_SUCCESS;
}

cl_int clReleaseEvent(cl_event event)
{
    free(event);
    return CL_SUCCESS;
}

cl_int clFlush(cl_command_queue queue)
{
    MAY_FAIL();
    return CL_SUCCESS;
}

cl_int clFinish(cl_command_queue queue)
{
    return clWaitForEvents(1, (cl_event[]){&(struct OpenclEvent){fake_last_queued()}});
}
