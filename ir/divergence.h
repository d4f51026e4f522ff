/* Barriers and warp operations hang or give garbage unless every thread reaches them. */
#ifndef IR_DIVERGENCE_H
#define IR_DIVERGENCE_H

#include "ir/ir.h"

/* Such an op that is under control which may differ between the threads of a group, or NULL.
 * OpenCL emulates warps with barriers, so only CUDA's own launches may let their warps part. */
const Op *find_divergent_meeting(const Op *launch);

#endif
