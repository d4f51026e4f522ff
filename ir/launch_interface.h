/* What a launch takes from the host, laid out as the argument block of sk_abi.h. */
#ifndef IR_LAUNCH_INTERFACE_H
#define IR_LAUNCH_INTERFACE_H

#include "ir/subroutine.h"

typedef struct {
    Value *value;
    int offset; /* in the block; a stream takes 8 bytes and a bool 4 */
    bool is_read, is_written, is_overwritten; /* of a stream */
} LaunchArgument;

typedef struct {
    LIST(LaunchArgument) arguments; /* streams, then 8-byte scalars, then 4-byte ones */
    int stream_count;
    int block_size; /* a multiple of 8, and at least 8 */
    int shared_bytes;
    LIST(const Op *) boxes; /* a COPY_BOX for each stream and box, described at the block's end */
    const Op *sizing;       /* its SIZE_GROUP, or NULL */
    bool uses_double, uses_long_atomics;
    bool is_cooperative;     /* has shared memory, barriers or warp operations */
    LIST(const Op *) tables; /* one ARRAY op for each distinct table */
    Subroutines callees;     /* each after those that it calls */
} LaunchInterface;

/* The launch must have been flattened. */
LaunchInterface launch_interface(Arena *arena, const Op *launch);

/* Where in the block the description for a COPY_BOX is. */
int box_offset(const LaunchInterface *interface, const Op *copy);

#endif
