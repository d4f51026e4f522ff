/* The CUDA functions with which a program captures a graph and launches it. */
#ifndef TESTS_RUNTIME_GRAPH_API_H
#define TESTS_RUNTIME_GRAPH_API_H

#include "runtime/cuda_api.h"

typedef struct CUgraphExec_st *CUgraphExec;

#define CAPTURING_FUNCTIONS(X)                                                                     \
    X(cuStreamBeginCapture_v2, CUstream, CUstreamCaptureMode)                                      \
    X(cuStreamEndCapture, CUstream, CUgraph *)                                                     \
    X(cuGraphInstantiateWithFlags, CUgraphExec *, CUgraph, unsigned long long)                     \
    X(cuGraphLaunch, CUgraphExec, CUstream)                                                        \
    X(cuGraphDestroy, CUgraph)                                                                     \
    X(cuGraphExecDestroy, CUgraphExec)                                                             \
    X(cuLaunchHostFunc, CUstream, void (*)(void *), void *)

#endif
