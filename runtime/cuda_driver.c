#include "runtime/cuda_driver.h"

#include "runtime/device.h"

CudaDriver cuda_driver;

static _Thread_local CUstreamCaptureMode other_capture_mode;

/* After these, the driver answers every call with the same error. */
static bool is_sticky(CUresult result)
{
    enum { ECC = 214, NVLINK = 220, CONTAINED = 226, ADDRESS = 700, TIMEOUT = 702, ASSERT = 710 };
    enum { FIRST_FAULT = 714, LAST_FAULT = 719, LEAK = 721, MPS_ENDED = 810, EXTERNAL = 911 };
    static const int OTHERS[] = {ECC,    NVLINK, CONTAINED, ADDRESS, TIMEOUT,
                                 ASSERT, LEAK,   MPS_ENDED, EXTERNAL};
    for (size_t i = 0; i < sizeof OTHERS / sizeof *OTHERS; i++)
        if (result == OTHERS[i])
            return true;
    return result >= FIRST_FAULT && result <= LAST_FAULT;
}

sk_status fail_in_cuda(CUresult result, const char *function)
{
    const char *text = NULL;
    if (cuda_driver.cuGetErrorString(result, &text) != CUDA_SUCCESS || !text)
        text = "unknown error";
    return fail(result == CUDA_ERROR_OUT_OF_MEMORY ? SK_ERROR_MEMORY : SK_ERROR_DEVICE,
                "%s failed with CUDA error %d: %s%s", function, result, text,
                is_sticky(result) ? "; this process can no longer use CUDA" : "");
}

sk_status start_cuda_driver(void)
{
#define LIST_SYMBOL(name, ...) {#name, offsetof(CudaDriver, name)},
    static const Symbol needed[] = {CUDA_FUNCTIONS(LIST_SYMBOL)};
    static const Symbol for_boxes[] = {CUDA_BOX_FUNCTIONS(LIST_SYMBOL)};
    static const Symbol for_graphs[] = {CUDA_GRAPH_FUNCTIONS(LIST_SYMBOL)};
    static const Symbol for_replays[] = {CUDA_REPLAY_FUNCTIONS(LIST_SYMBOL)};
    static const char FILE_NAME[] = "libcuda.so.1";
    static bool is_started;
    if (is_started)
        return SK_OK;
    TRY(load_library(FILE_NAME, needed, sizeof needed / sizeof *needed, &cuda_driver));
    if (load_library(FILE_NAME, for_boxes, 1, &cuda_driver) != SK_OK)
        cuda_driver.cuTensorMapEncodeTiled = NULL;
    cuda_driver.has_graph_functions =
        load_library(FILE_NAME, for_graphs, sizeof for_graphs / sizeof *for_graphs, &cuda_driver) ==
        SK_OK;
    cuda_driver.has_replay_functions =
        load_library(FILE_NAME, for_replays, sizeof for_replays / sizeof *for_replays,
                     &cuda_driver) == SK_OK;
    CUresult result = cuda_driver.cuInit(0);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return fail(SK_ERROR_NO_DEVICE, "%s is the toolkit's stub, not a driver", FILE_NAME);
    is_started = check_cuda(result, "cuInit") == SK_OK;
    return is_started ? SK_OK : SK_ERROR_NO_DEVICE;
}

void begin_uncaptured(void)
{
    other_capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (cuda_driver.has_graph_functions)
        cuda_driver.cuThreadExchangeStreamCaptureMode(&other_capture_mode);
}

CUresult end_uncaptured(CUresult result)
{
    if (cuda_driver.has_graph_functions)
        cuda_driver.cuThreadExchangeStreamCaptureMode(&other_capture_mode);
    return result;
}
