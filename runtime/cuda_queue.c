/* A call on another stream than the last first waits for the mark behind that one's work. Marks are
 * made as calls end, so that they cover nothing that others queue later; a program that never names
 * a stream needs none.
 *
 * Each graph has a queue of its own, since it may neither wait for an outside event nor be waited
 * for. The driver says when the graph, and all that was made or launched from it, is gone. */
#include "runtime/cuda_queue.h"

#include "runtime/context.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct CudaGraph {
    struct CudaGraph *next;
    cuuint64_t id; /* of its capture */
    Capture capture;
    CudaQueue queue;
    atomic_bool has_ended;
} CudaGraph;

static atomic_uint ended_graphs;

static _Thread_local struct {
    bool is_set;
    CUstream stream;
} threads_choice;

void sk_thread_set_cuda_stream(void *cuda_stream)
{
    threads_choice.is_set = true;
    threads_choice.stream = cuda_stream;
}

void sk_thread_clear_cuda_stream(void)
{
    threads_choice.is_set = false;
}

sk_status record_event(CUevent *event, unsigned flags, CUstream stream)
{
    CUevent created = *event;
    if (!created)
        TRY(CUDA(cuEventCreate, &created, flags));
    *event = created;
    return CUDA(cuEventRecord, created, stream);
}

static sk_status mark_work(CudaQueue *queue)
{
    if (!queue->is_unmarked)
        return SK_OK;
    TRY(record_event(&queue->own_event, CU_EVENT_DISABLE_TIMING, queue->stream));
    set_mark(queue, queue->own_event);
    return SK_OK;
}

static sk_status move_queue(CudaQueue *queue, CUstream stream)
{
    /* This one handle stands for another stream in each thread. */
    if (stream == queue->stream && stream != CU_STREAM_PER_THREAD)
        return SK_OK;
    TRY(mark_work(queue));
    if (queue->mark)
        TRY(CUDA(cuStreamWaitEvent, stream, queue->mark, 0));
    queue->stream = stream;
    return SK_OK;
}

/* Runs on a thread of the driver's, which may neither block nor call it. */
static void note_ended(void *graph)
{
    ((CudaGraph *)graph)->has_ended = true;
    ended_graphs++;
}

static void sweep_graphs(CudaQueues *queues, Pool *pool)
{
    queues->ended_graphs = ended_graphs;
    for (CudaGraph **link = &queues->graphs, *graph; (graph = *link);) {
        if (!graph->has_ended) {
            link = &graph->next;
            continue;
        }
        *link = graph->next;
        capture_end(&graph->capture, pool);
        if (graph->queue.own_event)
            cuda_driver.cuEventDestroy_v2(graph->queue.own_event);
        free(graph);
    }
}

static sk_status add_graph(CudaQueues *queues, CUgraph handle, cuuint64_t id)
{
    CudaGraph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return fail_for_host_memory();
    CUuserObject witness;
    sk_status status =
        CUDA(cuUserObjectCreate, &witness, graph, note_ended, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (status != SK_OK) {
        free(graph);
        return status;
    }
    graph->next = queues->graphs;
    queues->graphs = graph;
    status = CUDA(cuGraphRetainUserObject, handle, witness, 1, 0);
    if (status == SK_OK)
        graph->id = id;
    cuda_driver.cuUserObjectRelease(witness, 1);
    return status;
}

static sk_status find_graph(CudaQueues *queues, CUstream stream, CudaGraph **graph)
{
    if (!cuda_driver.has_graph_functions)
        return fail(SK_ERROR_NO_DEVICE, "capturing a CUDA graph needs a driver for CUDA 11.3");
    CUstreamCaptureStatus capturing;
    cuuint64_t id;
    CUgraph handle;
    TRY(CUDA(cuStreamGetCaptureInfo_v2, stream, &capturing, &id, &handle, NULL, NULL));
    if (capturing != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return fail(SK_ERROR_DEVICE, "the capture of this CUDA stream has already failed");
    for (*graph = queues->graphs; *graph; *graph = (*graph)->next)
        if ((*graph)->id == id)
            return SK_OK;
    TRY(add_graph(queues, handle, id));
    *graph = queues->graphs;
    return SK_OK;
}

/* So that a graph can use any stream or idle block, wherever it is launched. */
static sk_status finish_direct_work(CudaQueue *queue)
{
    CUstreamCaptureStatus capturing;
    if (queue->is_unmarked && cuda_driver.cuStreamIsCapturing(queue->stream, &capturing) ==
                                  CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        return fail(SK_ERROR_ARGUMENT,
                    "this capture shuts off CUDA's default stream, which has earlier work: "
                    "choose the stream, or call sk_wait, before the capture begins");
    TRY(mark_work(queue));
    if (queue->mark)
        TRY(CUDA_UNCAPTURED(cuEventSynchronize, queue->mark));
    set_mark(queue, NULL);
    return SK_OK;
}

sk_status enter_cuda_queue(CudaQueues *queues, sk_context *context)
{
    CUstream stream = threads_choice.is_set ? threads_choice.stream : context->cuda_stream;
    CUstreamCaptureStatus capturing = CU_STREAM_CAPTURE_STATUS_NONE;
    CudaGraph *graph = NULL;
    if (queues->ended_graphs != ended_graphs)
        sweep_graphs(queues, &context->pool);
    if (stream) /* the default one cannot be captured */
        TRY(CUDA(cuStreamIsCapturing, stream, &capturing));
    if (capturing != CU_STREAM_CAPTURE_STATUS_NONE) {
        TRY(find_graph(queues, stream, &graph));
        TRY(finish_direct_work(&queues->direct));
    }
    CudaQueue *queue = graph ? &graph->queue : &queues->direct;
    TRY(move_queue(queue, stream));
    queues->current = queue;
    queues->shares_streams |= stream || threads_choice.is_set;
    context->capture = graph ? &graph->capture : NULL;
    return SK_OK;
}

/* If the mark cannot be made now, the next move tries again and reports it. */
void leave_cuda_queue(CudaQueues *queues)
{
    if (queues->current && queues->shares_streams)
        mark_work(queues->current);
    queues->current = NULL;
}
