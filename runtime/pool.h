/* Device memory kept for reuse, so that a warm call never asks the driver for any. All of this
 * needs the context's lock. */
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include "runtime/device.h"

typedef struct Block {
    struct Block *next;
    Memory memory;
    size_t size;
    bool is_zeroed;
    int holders; /* whoever took it, and graphs */
    const struct Capture *latest_capture;
} Block;

enum { SIZE_CLASSES = 65 };

typedef struct {
    Block *idle_blocks[SIZE_CLASSES]; /* by the size's bit length */
    size_t used, idle, peak, recent_peak;
    bool is_exact;
} Pool;

typedef enum { FOR_A_STREAM, FOR_A_CALL } Lifetime;

void pool_configure(Pool *pool);
sk_status pool_take(sk_context *context, size_t size, Lifetime lifetime, Block **block);

/* The block is idle once each holder has. This never calls the driver, so it is safe at exit and
 * after a fork. Accepts NULL. */
void pool_give_back(Pool *pool, Block *block);

/* Frees idle blocks until at most `allowance` bytes of them are left. */
sk_status pool_trim(sk_context *context, size_t allowance);

#endif
