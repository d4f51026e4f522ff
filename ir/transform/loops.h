/* Loops in one form: `for` from 0 in steps of 1, with every other counter computed from the index.
 * Each function either emits what stands for the loop and returns true, or returns false. */
#ifndef IR_TRANSFORM_LOOPS_H
#define IR_TRANSFORM_LOOPS_H

#include "ir/transform/assumptions.h"

/* A while loop whose exits all compare counters with values that it does not change. */
bool count_loop(Rewriter *r, Tests *tests, const Op *loop);

/* A counted loop that carries further counters. */
bool derive_counters(Rewriter *r, Tests *tests, const Op *loop);

/* A counted loop whose last turns a guard turns off. */
bool trim_loop(Rewriter *r, Tests *tests, const Op *loop);

/* A loop over strips around a loop within one. Only in a draft. */
bool merge_strips(Rewriter *r, Tests *tests, const Op *loop);

#endif
