/* One element for a whole warp. Every lane runs the element's code, but where no two turns of a
 * loop meet in memory, the lanes share the turns out. For CUDA, whose warps have barriers of their
 * own. */
#ifndef IR_GPU_SPREAD_H
#define IR_GPU_SPREAD_H

#include "ir/rewrite.h"

/* Whether the most deeply nested stores of `map` all lie in loops that may be shared out. */
bool is_worth_spreading(Builder *b, const Op *map);

/* Emits the element at `position`, with every op but the shared loops going through `hook`. */
void run_spread(Builder *b, const Op *map, Value *const position[AXES], Value *lane,
                RewriteHook *hook, void *context);

#endif
