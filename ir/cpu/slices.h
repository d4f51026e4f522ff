/* A span's slices in a thread's scratch memory. */
#ifndef IR_CPU_SLICES_H
#define IR_CPU_SLICES_H

#include "ir/transform/slicer.h"

/* 0 if the span does not suit the CPU. */
int longest_cpu_slice(const Span *span);

/* The host's test that they fit, and that this is worth it. */
Value *cpu_wants_slices(Builder *b, const Slicing *slicing);

/* Gives the launch's bool. */
Value *launch_cpu_slices(Builder *b, const Slicing *slicing);

#endif
