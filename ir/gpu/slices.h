/* A span's slices in a GPU's shared memory. */
#ifndef IR_GPU_SLICES_H
#define IR_GPU_SLICES_H

#include "ir/transform/slicer.h"

/* The most elements that a slice may have on any GPU; some hold more. */
int longest_gpu_slice(const Span *span);

/* The host's test that this GPU holds one. */
Value *gpu_holds_slice(Builder *b, const Slicing *slicing);

/* Gives the launch's bool. */
Value *launch_gpu_slices(Builder *b, const Slicing *slicing);

#endif
