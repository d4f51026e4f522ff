/* A peer is a function that queues one call on CUDA's default stream and returns 0. It works on the
 * very memory that our program was checked on. */
#ifndef BENCH_PEERS_PEER_H
#define BENCH_PEERS_PEER_H

#include <cuda_runtime.h>
#include <stdint.h>

#define PEER(name) extern "C" int name(void *const *data, const int64_t *size)
#define FLOATS(i) ((float *)data[i])

#endif
