/* Transfers between ordinary host memory and a device's own. The context must have been entered. */
#ifndef RUNTIME_STAGING_H
#define RUNTIME_STAGING_H

#include "runtime/device.h"

enum { STAGING_SLOTS = 4 };

typedef struct {
    Pinned slots[STAGING_SLOTS];
    unsigned turn;
} Staging;

/* Both are done with the host memory when they return. */
sk_status upload(sk_context *context, Position target, const void *source, size_t size);
sk_status download(sk_context *context, void *target, Position source, size_t size);

#endif
