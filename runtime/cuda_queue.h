/* Makes one queue of a context's work, whichever CUDA streams its calls come on. */
#ifndef RUNTIME_CUDA_QUEUE_H
#define RUNTIME_CUDA_QUEUE_H

#include "runtime/cuda_driver.h"

typedef struct {
    CUstream stream;
    CUevent mark;     /* behind its work, or NULL if that has finished */
    bool is_unmarked; /* there is work after the mark */
    CUevent own_event;
} CudaQueue;

typedef struct {
    CudaQueue *current; /* during a call: `direct`, or that of a graph */
    CudaQueue direct;
    struct CudaGraph *graphs;
    unsigned ended_graphs; /* in the process, when `graphs` was last swept */
    bool shares_streams;   /* with code that may queue work of its own behind ours */
} CudaQueues;

/* Sets `current`, and the context's capture, for the stream that this call is on. */
sk_status enter_cuda_queue(CudaQueues *queues, sk_context *context);
void leave_cuda_queue(CudaQueues *queues);

/* Records `event` behind the work on `stream`, creating it the first time. */
sk_status record_event(CUevent *event, unsigned flags, CUstream stream);

static inline void set_mark(CudaQueue *queue, CUevent mark)
{
    queue->mark = mark;
    queue->is_unmarked = false;
}

#endif
