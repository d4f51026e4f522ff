// Kernels written by hand. Each computes what the SK program of the same name does.
#include "peer.h"

__global__ void touch_kernel(float *dst)
{
    *dst = 1;
}

// The loop is here, so that the caller's overhead stays out of the launches' time.
PEER(touch)
{
    for (int64_t i = 0; i < size[0]; i++)
        touch_kernel<<<1, 1>>>(FLOATS(0));
    return cudaGetLastError();
}

// Bodies pass through shared memory, and each thread works for two.
__global__ void nbody_kernel(const float4 *__restrict__ bodies, float3 *pull, int n)
{
    __shared__ float4 tile[256];
    int first = blockIdx.x * 512 + threadIdx.x;
    float4 me[2] = {bodies[min(first, n - 1)], bodies[min(first + 256, n - 1)]};
    float3 sum[2] = {};
    for (int j = 0; j < n; j += 256) {
        tile[threadIdx.x] = j + threadIdx.x < n ? bodies[j + threadIdx.x] : float4{};
        __syncthreads();
#pragma unroll 16
        for (int k = 0; k < 256; k++) {
            for (int i = 0; i < 2; i++) {
                float4 other = tile[k];
                float dx = other.x - me[i].x, dy = other.y - me[i].y, dz = other.z - me[i].z;
                float r = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f), s = other.w * r * r * r;
                sum[i] = {sum[i].x + dx * s, sum[i].y + dy * s, sum[i].z + dz * s};
            }
        }
        __syncthreads();
    }
    for (int i = 0; i < 2; i++)
        if (first + i * 256 < n)
            pull[first + i * 256] = sum[i];
}

PEER(nbody)
{
    nbody_kernel<<<(size[0] + 511) / 512, 256>>>((float4 *)data[0], (float3 *)data[1], size[0]);
    return cudaGetLastError();
}
