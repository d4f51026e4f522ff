/* Compiles only if the runtime's own declarations agree with the vendor's header, which the
 * command line includes first. */
#define SAME_CONSTANT(name, value) _Static_assert((name) == (value), #name);
#define SAME_TYPE(name, type) _Static_assert(_Generic(&name, type : 1, default : 0), #name);

#ifdef CUDA_VERSION
/* cuda.h renames this to a _v2 that old drivers lack, with the same parameters. */
#include "runtime/cuda_api.h"
#define TEXT(name) #name
#define EXPANDED_TEXT(name) TEXT(name)
#define SAME_FUNCTION(name, ...)                                                                   \
    SAME_TYPE(name, CUresult (*)(__VA_ARGS__))                                                     \
    _Static_assert(sizeof #name == sizeof EXPANDED_TEXT(name) ||                                   \
                       __builtin_strcmp(#name, "cuEventElapsedTime") == 0,                         \
                   #name " is renamed");
CUDA_CONSTANTS(SAME_CONSTANT)
CUDA_FUNCTIONS(SAME_FUNCTION)
CUDA_BOX_FUNCTIONS(SAME_FUNCTION)
/* Newer headers declare only its _v3, which drivers before CUDA 12.3 lack. */
CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *,
                                   const CUgraphNode **, size_t *);
CUDA_GRAPH_FUNCTIONS(SAME_FUNCTION)
/* Newer headers declare only their _v2, which drivers before CUDA 12.0 lack. */
#undef cuGraphAddKernelNode
#undef cuGraphExecKernelNodeSetParams
CUresult cuGraphAddKernelNode(CUgraphNode *, CUgraph, const CUgraphNode *, size_t,
                              const CUDA_KERNEL_NODE_PARAMS_v1 *);
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *);
CUDA_REPLAY_FUNCTIONS(SAME_FUNCTION)
#elif defined(CL_VERSION_1_2)
#include "runtime/opencl_api.h"
#define SAME_FUNCTION(result, name, ...) SAME_TYPE(name, result (*)(__VA_ARGS__))
OPENCL_CONSTANTS(SAME_CONSTANT)
OPENCL_FUNCTIONS(SAME_FUNCTION)
#endif
