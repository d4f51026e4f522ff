// Loads one of NVIDIA's libraries at run time, so that a benchmark builds without the CUDA toolkit.
#ifndef BENCH_APPLICATIONS_NVIDIA_H
#define BENCH_APPLICATIONS_NVIDIA_H

#include "../../examples/support.h"
#include <dlfcn.h>
#include <sk.h>

static void *library_function(void *library, const char *name)
{
    void *function = library ? dlsym(library, name) : NULL;
    if (!function)
        fail("cannot find %s: %s", name, dlerror());
    return function;
}

// Also makes the streams' CUDA context the current one, which is where the library works.
static void *load_nvidia_library(const char *name)
{
    sk_device_info device;
    sk_context_describe(NULL, &device);
    if (device.backend != SK_BACKEND_CUDA)
        fail("the comparison with %s needs the CUDA back end", name);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context;
    int (*retain)(void **, int) = library_function(driver, "cuDevicePrimaryCtxRetain");
    int (*make_current)(void *) = library_function(driver, "cuCtxSetCurrent");
    if (retain(&context, device.index) != 0 || make_current(context) != 0)
        fail("cannot use the CUDA context");
    void *library = dlopen(name, RTLD_NOW);
    if (!library)
        fail("%s", dlerror());
    return library;
}

static void *address_of(sk_stream *stream)
{
    void *address;
    sk_stream_address(stream, &address);
    return address;
}

static void require_success(int status)
{
    if (status != 0)
        fail("NVIDIA's library failed with status %d", status);
}

#endif
