#ifndef RUNTIME_LAUNCH_H
#define RUNTIME_LAUNCH_H

#include "runtime/device.h"

/* Compiles the kernel if need be, readies its streams and queues it. Set all but `program` and
 * `block_memory`. `has_run` is false if the kernel is optional and the device cannot hold it. */
sk_status launch_kernel(sk_context *context, Launch *launch, bool *has_run);

#endif
