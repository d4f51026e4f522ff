/* A batch is known by its kernels and their sizes. Its parameters may differ each time, since
 * changing a node costs far less than a launch.
 *
 * Graphs are built node by node, as a capture would make other threads' waits for the device fail.
 * If one cannot be built, the steps are issued singly. */
#include "runtime/cuda_batch.h"

#include <stdlib.h>
#include <string.h>

enum { SIGHTINGS_BEFORE_GRAPH = 4 };
enum { MOVER_THREADS = 256, MOVER_GROUP_BYTES = 16 * MOVER_THREADS, LARGEST_MOVE = 8 << 20 };

typedef struct Replay {
    CUgraph graph;
    CUgraphExec runnable;
    CUgraphNode nodes[MOST_STEPS];
    Batch batch;
} Replay;

/* As a kernel, a move keeps the graph a plain chain of kernels, and ties it to no allocation. */
#define FOR_EACH_WORD(X) X(0, 0) X(1, 1024) X(2, 2048) X(3, 3072)
#define LOAD_WORD(i, offset)                                                                       \
    "    setp.gt.s64 %inside" #i ", %left, " #offset ";\n"                                         \
    "    and.pred %reads, %inside" #i ", %copies;\n"                                               \
    "    mov.b32 %word" #i ", 0;\n"                                                                \
    "    @%reads ld.global.u32 %word" #i ", [%source+" #offset "];\n"
#define STORE_WORD(i, offset)                                                                      \
    "    @%inside" #i " st.global.u32 [%target+" #offset "], %word" #i ";\n"
static const char MOVE_PTX[] = ".version 6.3\n"
                               ".target sm_50\n"
                               ".address_size 64\n"
                               ".visible .entry sk_move(.param .align 8 .b8 block[24])\n"
                               "{\n"
                               "    .reg .pred %copies, %reads, %inside<4>;\n"
                               "    .reg .b32 %group, %thread, %word<4>;\n"
                               "    .reg .b64 %target, %source, %left, %start;\n"
                               "    ld.param.u64 %target, [block];\n"
                               "    ld.param.u64 %source, [block+8];\n"
                               "    ld.param.u64 %left, [block+16];\n"
                               "    setp.ne.u64 %copies, %source, 0;\n"
                               "    mov.u32 %group, %ctaid.x;\n"
                               "    mov.u32 %thread, %tid.x;\n"
                               "    mad.lo.u32 %thread, %group, 1024, %thread;\n"
                               "    mul.wide.u32 %start, %thread, 4;\n"
                               "    add.u64 %target, %target, %start;\n"
                               "    add.u64 %source, %source, %start;\n"
                               "    sub.u64 %left, %left, %start;\n" //
    FOR_EACH_WORD(LOAD_WORD) FOR_EACH_WORD(STORE_WORD) "}\n";

bool is_small_move(const Move *move)
{
    return (move->target | move->source | move->size) % 4 == 0 && move->size > 0 &&
           move->size <= LARGEST_MOVE;
}

static Move as_move(const void *parameters)
{
    Move move;
    memcpy(&move, parameters, sizeof move);
    return move;
}

#define PARAMETER_BUFFER(parameters, size)                                                         \
    (void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, (void *)(parameters),                           \
        (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &(size_t){(size_t)(size)}, NULL

sk_status issue_step(const Step *step, const void *parameters, CUstream stream)
{
    if (step->function) {
        void *extra[] = {PARAMETER_BUFFER(parameters, step->size)};
        return CUDA(cuLaunchKernel, step->function, (unsigned)step->groups, 1, 1,
                    (unsigned)step->threads, 1, 1, (unsigned)step->shared_bytes, stream, NULL,
                    extra);
    }
    Move move = as_move(parameters);
    return move.source ? CUDA(cuMemcpyDtoDAsync_v2, move.target, move.source, move.size, stream)
                       : CUDA(cuMemsetD8Async, move.target, 0, move.size, stream);
}

static sk_status issue_singly(const Batch *batch, CUstream stream)
{
    for (int i = 0, at = 0; i < batch->count; at += batch->steps[i++].size)
        TRY(issue_step(&batch->steps[i], batch->parameters + at, stream));
    return SK_OK;
}

static bool load_mover(CudaBatches *batches)
{
    CUmodule module;
    CUfunction function;
    if (batches->mover)
        return true;
    if (UNCAPTURED(cuModuleLoadDataEx, &module, MOVE_PTX, 0, NULL, NULL) != CUDA_SUCCESS)
        return false;
    if (UNCAPTURED(cuModuleGetFunction, &function, module, "sk_move") == CUDA_SUCCESS)
        batches->mover = function;
    else
        UNCAPTURED(cuModuleUnload, module);
    return batches->mover != NULL;
}

/* Makes node `i` do the held step whose parameters are at `at`. */
static bool set_node(CudaBatches *batches, Replay *replay, int i, int at)
{
    Step step = batches->held.steps[i];
    const char *parameters = batches->held.parameters + at;
    if (!step.function) {
        if (!load_mover(batches))
            return false;
        step.function = batches->mover;
        step.groups = (int)((as_move(parameters).size - 1) / MOVER_GROUP_BYTES + 1);
        step.threads = MOVER_THREADS;
    }
    void *extra[] = {PARAMETER_BUFFER(parameters, step.size)};
    CUDA_KERNEL_NODE_PARAMS_v1 node = {.func = step.function,
                                       .gridDimX = (unsigned)step.groups,
                                       .gridDimY = 1,
                                       .gridDimZ = 1,
                                       .blockDimX = (unsigned)step.threads,
                                       .blockDimY = 1,
                                       .blockDimZ = 1,
                                       .sharedMemBytes = (unsigned)step.shared_bytes,
                                       .extra = extra};
    CUgraphNode *place = &replay->nodes[i];
    CUresult result =
        replay->runnable
            ? cuda_driver.cuGraphExecKernelNodeSetParams(replay->runnable, *place, &node)
            : cuda_driver.cuGraphAddKernelNode(place, replay->graph, i ? place - 1 : NULL, i > 0,
                                               &node);
    return result == CUDA_SUCCESS;
}

/* The driver keeps a graph that is running until it ends. */
static void forget(Memo *memo)
{
    Replay *replay = memo->replay;
    if (replay && replay->runnable)
        UNCAPTURED(cuGraphExecDestroy, replay->runnable);
    if (replay && replay->graph)
        UNCAPTURED(cuGraphDestroy, replay->graph);
    free(replay);
    *memo = (Memo){0};
}

void forget_batches(CudaBatches *batches)
{
    for (int i = 0; i < REMEMBERED_BATCHES; i++)
        forget(&batches->memos[i]);
}

static bool build_replay(CudaBatches *batches, Memo *memo)
{
    const Batch *held = &batches->held;
    Replay *replay = memo->replay = calloc(1, sizeof *replay);
    CUgraph graph;
    CUgraphExec runnable;
    if (!replay || cuda_driver.cuGraphCreate(&graph, 0) != CUDA_SUCCESS)
        return false;
    replay->graph = graph;
    replay->batch = *held;
    for (int i = 0, at = 0; i < held->count; at += held->steps[i++].size)
        if (!set_node(batches, replay, i, at))
            return false;
    if (UNCAPTURED(cuGraphInstantiateWithFlags, &runnable, graph, 0) != CUDA_SUCCESS)
        return false;
    replay->runnable = runnable;
    return true;
}

/* Launches that are already queued keep their parameters. */
static bool update_replay(CudaBatches *batches, Replay *replay)
{
    const Batch *held = &batches->held;
    Batch *known = &replay->batch;
    if (known->count != held->count ||
        memcmp(known->steps, held->steps, (size_t)held->count * sizeof(Step)) != 0)
        return false;
    for (int i = 0, at = 0; i < held->count; at += held->steps[i++].size) {
        size_t size = (size_t)held->steps[i].size;
        if (memcmp(known->parameters + at, held->parameters + at, size) == 0)
            continue;
        if (!set_node(batches, replay, i, at))
            return false;
        memcpy(known->parameters + at, held->parameters + at, size);
    }
    return true;
}

static uint64_t hash_steps(const Batch *batch)
{
    uint64_t hash = 1, word;
    for (size_t at = 0; at < (size_t)batch->count * sizeof(Step); at += sizeof word) {
        memcpy(&word, (const char *)batch->steps + at, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
    }
    return hash;
}

static Memo *note_sighting(CudaBatches *batches, uint64_t key)
{
    Memo *memo = batches->memos, *end = memo + REMEMBERED_BATCHES, *stalest = memo;
    for (; memo < end && memo->key != key; memo++)
        if (memo->last_seen < stalest->last_seen)
            stalest = memo;
    if (memo == end)
        forget(memo = stalest);
    memo->key = key;
    memo->last_seen = ++batches->clock;
    memo->sightings += !memo->replay;
    return memo;
}

static Replay *find_replay(CudaBatches *batches)
{
    Memo *memo = note_sighting(batches, hash_steps(&batches->held));
    if (memo->sightings < SIGHTINGS_BEFORE_GRAPH)
        return NULL;
    if (!(memo->replay ? update_replay(batches, memo->replay) : build_replay(batches, memo)))
        forget(memo);
    return memo->replay;
}

static sk_status issue_batch(CudaBatches *batches, CUstream stream)
{
    const Replay *replay = batches->held.count > 1 ? find_replay(batches) : NULL;
    if (!replay)
        return issue_singly(&batches->held, stream);
    batches->replayed_steps += batches->held.count;
    return CUDA(cuGraphLaunch, replay->runnable, stream);
}

sk_status issue_held_steps(CudaBatches *batches, CUstream stream)
{
    sk_status status = issue_batch(batches, stream);
    batches->held.count = batches->held.size = 0;
    return status;
}

sk_status hold_step(CudaBatches *batches, const Step *step, const void *parameters, CUstream stream)
{
    Batch *held = &batches->held;
    if (held->count == MOST_STEPS || held->size + step->size > BATCH_BYTES)
        TRY(issue_held_steps(batches, stream));
    held->steps[held->count++] = *step;
    memcpy(held->parameters + held->size, parameters, (size_t)step->size);
    held->size += step->size;
    return SK_OK;
}
