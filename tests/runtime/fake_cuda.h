/* What the two files of the fake CUDA driver share. */
#ifndef TESTS_RUNTIME_FAKE_CUDA_H
#define TESTS_RUNTIME_FAKE_CUDA_H

#include "fake_device.h"
#include "graph_api.h"

#define DECLARE(name, ...) CUresult name(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)
CUDA_GRAPH_FUNCTIONS(DECLARE)
CAPTURING_FUNCTIONS(DECLARE)

enum { UNKNOWN_ERROR = 999 };

#define MAY_FAIL(result)                                                                           \
    if (fake_fails())                                                                              \
    return result
#define IN_CONTEXT(result)                                                                         \
    REQUIRE(is_in_context());                                                                      \
    MAY_FAIL(result)

bool is_in_context(void);

/* For allocating and waiting, which a capture forbids unless the thread has relaxed its mode. */
void require_no_capture(void);

/* Surround the queueing of one piece of work, which must be ordered behind all unfinished work. */
void begin_work(CUstream stream);
CUresult end_work(CUstream stream, long work);
CUresult finish_work(CUstream stream); /* waits, and cannot be made to fail */

CUresult start_kernel(CUfunction function, long threads, const void *block, CUstream stream);

#endif
