// CUB's device-wide primitives. A result that ours returns to the host is fetched here too.
#include "peer.h"

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <string.h>

static const size_t SCRATCH_BYTES = 1 << 30, RESULT_BYTES = 256;

// Allocated once, outside the timed calls: a place for a result, then CUB's working memory.
struct Scratch {
    void *result, *memory;
    size_t bytes = SCRATCH_BYTES - RESULT_BYTES;

    Scratch()
    {
        static char *shared;
        if (!shared)
            cudaMalloc(&shared, SCRATCH_BYTES);
        result = shared;
        memory = shared + RESULT_BYTES;
    }

    int fetch(void *host)
    {
        static void *pinned;
        if (!pinned)
            cudaMallocHost(&pinned, 4);
        int status = cudaMemcpy(pinned, result, 4, cudaMemcpyDeviceToHost);
        memcpy(host, pinned, 4);
        return status;
    }
};

struct BelowHalf {
    __device__ bool operator()(float v) const
    {
        return v < 0.5f;
    }
};

PEER(sum)
{
    Scratch s;
    return cub::DeviceReduce::Sum(s.memory, s.bytes, FLOATS(0), (float *)s.result, (int)size[0]) ||
           s.fetch(data[1]);
}

PEER(largest)
{
    Scratch s;
    return cub::DeviceReduce::Max(s.memory, s.bytes, FLOATS(0), (float *)s.result, (int)size[0]) ||
           s.fetch(data[1]);
}

PEER(scan)
{
    Scratch s;
    return cub::DeviceScan::InclusiveSum(s.memory, s.bytes, FLOATS(0), FLOATS(1), (int)size[0]);
}

PEER(keep_half)
{
    Scratch s;
    return cub::DeviceSelect::If(s.memory, s.bytes, FLOATS(0), FLOATS(1), (int *)s.result,
                                 (int)size[0], BelowHalf()) ||
           s.fetch(data[2]);
}

PEER(histogram)
{
    Scratch s;
    return cub::DeviceHistogram::HistogramEven(s.memory, s.bytes, FLOATS(0), (int *)data[1], 257,
                                               0.f, 1.f, (int)size[0]);
}

PEER(sort)
{
    Scratch s;
    return cub::DeviceRadixSort::SortKeys(s.memory, s.bytes, FLOATS(0), FLOATS(1), (int)size[0]);
}
