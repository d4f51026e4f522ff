/* For passes that give OpenCL a form of a launch that CUDA does not need. */
#ifndef IR_PASSES_OPENCL_COPIES_H
#define IR_PASSES_OPENCL_COPIES_H

#include "ir/rewrite.h"

/* Opens a launch like `old`, for `target` alone. */
Op *begin_launch_copy(const Rewriter *outer, const Op *old, int target);

/* Emits OpenCL's form of `launch`, and gives its result. */
typedef Value *OpenclForm(const Rewriter *outer, const Op *launch);

/* Each launch for OpenCL that `differs` gets its own form there, and CUDA keeps the old one. */
void give_opencl_copies(Function *function, bool (*differs)(const Op *launch), OpenclForm *form);

#endif
