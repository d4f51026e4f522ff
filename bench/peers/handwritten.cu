// CUDA's own copies and launches, and kernels written by hand. "Plain" is one thread for each
// element, with clamped gathers. Each computes what the SK program of the same name does.
#include "peer.h"

static __device__ __forceinline__ int clamped(int i, int extent)
{
    return min(max(i, 0), extent - 1);
}

static const dim3 BLOCK(32, 8);

static dim3 grid_for(int64_t height, int64_t width)
{
    return dim3((width + BLOCK.x - 1) / BLOCK.x, (height + BLOCK.y - 1) / BLOCK.y);
}

PEER(upload)
{
    return cudaMemcpy(data[0], data[1], size[0], cudaMemcpyHostToDevice);
}

PEER(download)
{
    return cudaMemcpy(data[1], data[0], size[0], cudaMemcpyDeviceToHost);
}

PEER(copy)
{
    return cudaMemcpyAsync(data[1], data[0], size[0], cudaMemcpyDeviceToDevice);
}

__global__ void empty_kernel()
{
}

PEER(launch)
{
    empty_kernel<<<1, 32>>>();
    return 0;
}

static __device__ __forceinline__ float4 load_pixel(const uchar4 *src, int h, int w, int y, int x)
{
    uchar4 p = src[clamped(y, h) * w + clamped(x, w)];
    return {p.x / 255.f, p.y / 255.f, p.z / 255.f, p.w / 255.f};
}

static __device__ __forceinline__ float4 mix(float4 a, float4 b, float t)
{
    return {a.x + t * (b.x - a.x), a.y + t * (b.y - a.y), a.z + t * (b.z - a.z),
            a.w + t * (b.w - a.w)};
}

static __device__ __forceinline__ unsigned char to_byte(float v)
{
    return __float2int_rn(__saturatef(v) * 255);
}

__global__ void undistort_kernel(const uchar4 *__restrict__ src, uchar4 *dst, int h, int w,
                                 float2 k)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h)
        return;
    float cx = (w - 1) / 2.f, cy = (h - 1) / 2.f, radius = sqrtf(cx * cx + cy * cy);
    float dx = x - cx, dy = y - cy, r2 = (dx * dx + dy * dy) / (radius * radius);
    float scale = 1 + r2 * (k.x + r2 * k.y), px = cx + dx * scale, py = cy + dy * scale;
    int i = floorf(px), j = floorf(py);
    float4 top = mix(load_pixel(src, h, w, j, i), load_pixel(src, h, w, j, i + 1), px - i);
    float4 low = mix(load_pixel(src, h, w, j + 1, i), load_pixel(src, h, w, j + 1, i + 1), px - i);
    float4 v = mix(top, low, py - j);
    dst[y * w + x] = {to_byte(v.x), to_byte(v.y), to_byte(v.z), to_byte(v.w)};
}

PEER(undistort)
{
    undistort_kernel<<<grid_for(size[0], size[1]), BLOCK>>>((uchar4 *)data[0], (uchar4 *)data[1],
                                                            size[0], size[1], {-0.02f, 0.005f});
    return 0;
}

// Tuned: bodies pass through shared memory, and each thread works for two.
__global__ void nbody_kernel(const float4 *__restrict__ bodies, float3 *pull, int n)
{
    __shared__ float4 tile[256];
    int first = blockIdx.x * 512 + threadIdx.x;
    float4 me[2] = {bodies[clamped(first, n)], bodies[clamped(first + 256, n)]};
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
    nbody_kernel<<<(size[0] + 511) / 512, 256>>>((float4 *)data[0], (float3 *)data[2], size[0]);
    return 0;
}

__global__ void calibrate_kernel(const float *__restrict__ readings,
                                 const float *__restrict__ truth, float *fit, int sensors, int n)
{
    size_t sensor = blockIdx.x * 128ull + threadIdx.x;
    if (sensor >= sensors)
        return;
    float m[6][6] = {}, b[6] = {};
    for (int k = 0; k < n; k++) {
        float power[6] = {1}, reading = readings[sensor * n + k];
        for (int i = 1; i < 6; i++)
            power[i] = power[i - 1] * reading;
        for (int i = 0; i < 6; i++) {
            b[i] += power[i] * truth[k];
            for (int j = 0; j <= i; j++)
                m[i][j] += power[i] * power[j];
        }
    }
#pragma unroll
    for (int i = 0; i < 6; i++) {
#pragma unroll
        for (int j = 0; j <= i; j++) {
            for (int k = 0; k < j; k++)
                m[i][j] -= m[i][k] * m[j][k];
            m[i][j] = i == j ? sqrtf(m[i][j]) : m[i][j] / m[j][j];
        }
        for (int k = 0; k < i; k++)
            b[i] -= m[i][k] * b[k];
        b[i] /= m[i][i];
    }
#pragma unroll
    for (int i = 5; i >= 0; i--) {
        for (int k = i + 1; k < 6; k++)
            b[i] -= m[k][i] * b[k];
        fit[sensor * 6 + i] = b[i] /= m[i][i];
    }
}

PEER(calibrate)
{
    calibrate_kernel<<<(size[0] + 127) / 128, 128>>>(FLOATS(0), FLOATS(1), FLOATS(2), size[0],
                                                     size[1]);
    return 0;
}
