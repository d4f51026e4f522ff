/* The CUDA functions with which a program captures a graph and launches it. */
#ifndef TESTS_RUNTIME_GRAPH_API_H
#define TESTS_RUNTIME_GRAPH_API_H

#include "runtime/cuda_api.h"

#define CAPTURING_FUNCTIONS(X)                                                                     \
    CUDA_REPLAY_FUNCTIONS(X)                                                                       \
    X(cuStreamBeginCapture_v2, CUstream, CUstreamCaptureMode)                                      \
    X(cuStreamEndCapture, CUstream, CUgraph *)                                                     \
    X(cuLaunchHostFunc, CUstream, void (*)(void *), void *)

#endif
