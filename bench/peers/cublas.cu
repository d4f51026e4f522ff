// cuBLAS in full FP32. It is column-major, so a row-major product is asked for as its transpose.
#include "peer.h"

#include <cublas_v2.h>

static const float ONE = 1, ZERO = 0;

static cublasHandle_t handle()
{
    static cublasHandle_t shared;
    if (!shared)
        cublasCreate(&shared);
    return shared;
}

PEER(saxpy)
{
    return cublasSaxpy(handle(), size[0], &ONE, FLOATS(0), 1, FLOATS(2), 1);
}

// The result goes to the host, as ours does.
PEER(dot)
{
    float result;
    return cublasSdot(handle(), size[0], FLOATS(0), 1, FLOATS(1), 1, &result);
}

PEER(matvec)
{
    return cublasSgemv(handle(), CUBLAS_OP_T, size[1], size[0], &ONE, FLOATS(0), size[1], FLOATS(1),
                       1, &ZERO, FLOATS(2), 1);
}

PEER(sgemm)
{
    int m = size[0], k = size[1], n = size[2];
    return cublasSgemm(handle(), CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &ONE, FLOATS(1), n, FLOATS(0),
                       k, &ZERO, FLOATS(2), n);
}

PEER(sgemm_transposed)
{
    int m = size[0], k = size[1], n = size[2];
    return cublasSgemm(handle(), CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &ONE, FLOATS(1), k, FLOATS(0),
                       k, &ZERO, FLOATS(2), n);
}

PEER(dgemm)
{
    int m = size[0], k = size[1], n = size[2];
    const double one = 1, zero = 0;
    return cublasDgemm(handle(), CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, (double *)data[1], n,
                       (double *)data[0], k, &zero, (double *)data[2], n);
}

PEER(batched)
{
    int count = size[0], n = size[1];
    return cublasSgemmStridedBatched(handle(), CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &ONE, FLOATS(1),
                                     n, n * n, FLOATS(0), n, n * n, &ZERO, FLOATS(2), n, n * n,
                                     count);
}
