/* Small steps of a call are held back and issued together. A batch that keeps coming back becomes a
 * CUDA graph, which costs the host one launch and runs with shorter gaps. */
#ifndef RUNTIME_CUDA_BATCH_H
#define RUNTIME_CUDA_BATCH_H

#include "runtime/cuda_driver.h"

/* A full batch holds whole turns of most loops. A longer one would keep the GPU waiting. */
enum { MOST_STEPS = 24, BATCH_BYTES = 16384, REMEMBERED_BATCHES = 64 };

typedef struct {
    CUfunction function; /* NULL for a Move */
    int groups, threads, shared_bytes;
    int size; /* of its parameters */
} Step;

typedef struct {
    CUdeviceptr target, source; /* a source of 0 gives zeros */
    uint64_t size;
} Move;

typedef struct {
    int count, size;
    Step steps[MOST_STEPS];
    char parameters[BATCH_BYTES]; /* of each step in turn */
} Batch;

typedef struct {
    uint64_t key, last_seen;
    int sightings;
    struct Replay *replay; /* or NULL */
} Memo;

typedef struct {
    Batch held;
    Memo memos[REMEMBERED_BATCHES];
    uint64_t clock;
    CUfunction mover;
    int replayed_steps; /* for the caller to reset */
} CudaBatches;

sk_status issue_step(const Step *step, const void *parameters, CUstream stream);

/* Whether a graph can do this as quickly as the driver. */
bool is_small_move(const Move *move);

/* Issues the steps before it if the batch is full. */
sk_status hold_step(CudaBatches *batches, const Step *step, const void *parameters,
                    CUstream stream);

/* Leaves none held, even if it fails. */
sk_status issue_held_steps(CudaBatches *batches, CUstream stream);

void forget_batches(CudaBatches *batches);

#endif
