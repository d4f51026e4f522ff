/* The fake driver's streams, events and graphs. The device has one queue, so a place in a stream is
 * the number of the last work that it is behind: in that queue, or in the graph being captured. */
#include "fake_cuda.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_STREAMS = 32, MOST_EVENTS = 64 };

typedef struct {
    CUgraph graph;
    long work;
    void (*host_function)(void *); /* that it is behind, and that has not run */
    void *host_data;
} Place;

struct CUstream_st {
    bool is_non_blocking;
    Place place, before_capture;
};
struct CUevent_st {
    bool is_alive;
    Place place;
};
struct CUuserObject_st {
    void (*destroy)(void *);
    void *data;
    unsigned references;
};
struct CUgraphNode_st {
    CUgraphNode next;
    CUfunction function;
    long threads;
    char block[4096];
};
struct CUgraph_st {
    cuuint64_t id;
    FakeRecording *recording;
    long last_work;
    CUuserObject object;
    int references;
    CUgraphNode first, last; /* in place of a recording, if it was built node by node */
};

static struct CUstream_st streams[MOST_STREAMS]; /* the first is the default one */
static struct CUevent_st events[MOST_EVENTS];
static int stream_count = 1;
static long last_work; /* bar replays, which their program orders */
static CUstream capture_origin;
static _Thread_local CUstreamCaptureMode capture_mode;

static bool is_shut_off(CUstream stream)
{
    return !stream && capture_origin && !capture_origin->is_non_blocking;
}

static Place *place_of(CUstream stream)
{
    REQUIRE(!is_shut_off(stream));
    return stream ? &stream->place : &streams[0].place;
}

void require_no_capture(void)
{
    REQUIRE(!capture_origin || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED);
}

void begin_work(CUstream stream)
{
    const Place *place = place_of(stream);
    if (place->graph)
        REQUIRE(place->work == place->graph->last_work);
    else
        REQUIRE(place->work >= last_work || fake_last_finished() >= last_work);
    fake_record_into(place->graph ? place->graph->recording : NULL);
}

CUresult end_work(CUstream stream, long work)
{
    Place *place = place_of(stream);
    *(place->graph ? &place->graph->last_work : &last_work) = place->work = work;
    fake_record_into(NULL);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    IN_CONTEXT(CUDA_ERROR_OUT_OF_MEMORY);
    REQUIRE(stream_count < MOST_STREAMS);
    *stream = &streams[stream_count++];
    (*stream)->is_non_blocking = flags & CU_STREAM_NON_BLOCKING;
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, void (*function)(void *), void *data)
{
    place_of(stream)->host_function = function;
    place_of(stream)->host_data = data;
    return CUDA_SUCCESS;
}

static CUresult run_through(Place *place)
{
    REQUIRE(!place->graph);
    require_no_capture();
    fake_run_through(place->work);
    if (place->host_function)
        place->host_function(place->host_data);
    place->host_function = NULL;
    fake_state.waits++;
    return CUDA_SUCCESS;
}

static CUresult wait_through(Place *place)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    return run_through(place);
}

CUresult finish_work(CUstream stream)
{
    return run_through(place_of(stream));
}

static CUresult query(Place *place)
{
    return fake_has_passed(place->work) ? wait_through(place) : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    return wait_through(place_of(stream));
}

CUresult cuStreamQuery(CUstream stream)
{
    return query(place_of(stream));
}

CUresult cuEventSynchronize(CUevent event)
{
    return wait_through(&event->place);
}

CUresult cuEventQuery(CUevent event)
{
    return query(&event->place);
}

/* A stream joins a capture by waiting for one of its events. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    Place *place = place_of(stream);
    REQUIRE(event->is_alive && (!place->graph || place->graph == event->place.graph));
    if (event->place.graph && !place->graph) {
        stream->before_capture = *place;
        *place = event->place;
    }
    if (event->place.work > place->work)
        place->work = event->place.work;
    if (event->place.host_function)
        cuLaunchHostFunc(stream, event->place.host_function, event->place.host_data);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    IN_CONTEXT(CUDA_ERROR_OUT_OF_MEMORY);
    for (*event = events; (*event)->is_alive; ++*event)
        REQUIRE(*event < events + MOST_EVENTS - 1);
    **event = (struct CUevent_st){.is_alive = true};
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    REQUIRE(is_in_context() && event->is_alive);
    event->is_alive = false;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    event->place = *place_of(stream);
    fake_state.marks++;
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    *milliseconds = (float)(end->place.work - start->place.work);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode former = capture_mode;
    capture_mode = *mode;
    *mode = former;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    if (is_shut_off(stream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    IN_CONTEXT(UNKNOWN_ERROR);
    *status =
        place_of(stream)->graph ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **nodes, size_t *node_count)
{
    *graph = stream->place.graph;
    *id = (*graph)->id;
    return cuStreamIsCapturing(stream, status);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    static cuuint64_t captures;
    CUgraph graph = malloc(sizeof *graph);
    REQUIRE(graph && stream && !capture_origin);
    *graph = (struct CUgraph_st){++captures, fake_new_recording(), .references = 1};
    stream->before_capture = stream->place;
    stream->place = (Place){graph};
    capture_origin = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    *graph = stream->place.graph;
    REQUIRE(stream == capture_origin && stream->place.work == (*graph)->last_work);
    for (int i = 0; i < stream_count; i++)
        if (streams[i].place.graph)
            streams[i].place = streams[i].before_capture;
    capture_origin = NULL;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *data, void (*destroy)(void *),
                            unsigned references, unsigned flags)
{
    IN_CONTEXT(CUDA_ERROR_OUT_OF_MEMORY);
    *object = malloc(sizeof **object);
    REQUIRE(*object && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    **object = (struct CUuserObject_st){destroy, data, references};
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    object->references -= count;
    if (object->references == 0) {
        object->destroy(object->data);
        free(object);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    REQUIRE(!graph->object && count == 1 && flags == 0);
    graph->object = object;
    object->references++;
    return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    IN_CONTEXT(CUDA_ERROR_OUT_OF_MEMORY);
    *graph = calloc(1, sizeof **graph);
    REQUIRE(*graph);
    (*graph)->references = 1;
    fake_state.graphs++;
    return CUDA_SUCCESS;
}

static CUresult set_node(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1 *kernel)
{
    IN_CONTEXT(UNKNOWN_ERROR);
    node->function = kernel->func;
    node->threads = (long)kernel->gridDimX * kernel->blockDimX;
    memcpy(node->block, kernel->extra[1], *(size_t *)kernel->extra[3]);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *earlier,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS_v1 *kernel)
{
    *node = calloc(1, sizeof **node);
    REQUIRE(*node && (graph->last ? count == 1 && *earlier == graph->last : count == 0));
    *(graph->last ? &graph->last->next : &graph->first) = *node;
    graph->last = *node;
    return set_node(*node, kernel);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec runnable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *kernel)
{
    REQUIRE(node->function == kernel->func);
    return set_node(node, kernel);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *runnable, CUgraph graph, unsigned long long flags)
{
    IN_CONTEXT(CUDA_ERROR_OUT_OF_MEMORY);
    require_no_capture();
    *runnable = (CUgraphExec)graph;
    graph->references++;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream)
{
    CUgraph graph = (CUgraph)runnable;
    if (graph->recording) {
        place_of(stream)->work = fake_replay(graph->recording);
        return CUDA_SUCCESS;
    }
    IN_CONTEXT(UNKNOWN_ERROR);
    REQUIRE(!place_of(stream)->graph);
    fake_state.launches++;
    for (CUgraphNode node = graph->first; node; node = node->next)
        start_kernel(node->function, node->threads, node->block, stream);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    if (--graph->references > 0)
        return CUDA_SUCCESS;
    fake_run_through(fake_last_queued());
    if (graph->object)
        cuUserObjectRelease(graph->object, 1);
    for (CUgraphNode node; (node = graph->first); free(node))
        graph->first = node->next;
    fake_state.graphs -= !graph->recording;
    free(graph->recording);
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec runnable)
{
    return cuGraphDestroy((CUgraph)runnable);
}
