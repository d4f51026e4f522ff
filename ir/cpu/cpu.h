/* Schedules for the CPU: one element in each SIMD lane, for each instruction set. */
#ifndef IR_CPU_CPU_H
#define IR_CPU_CPU_H

#include "ir/builder.h"

/* Emits the vectorised launches of a draft map with the host tests that choose among them. Returns
 * a bool: whether one of them ran. If not, the caller must run the map some other way. */
Value *expand_map_for_cpu(Builder *b, const Op *map);

/* A draft that works out its resized inputs' subscripts; NULL if it has no such inputs. */
Op *with_resizes_as_gathers(Builder *b, const Op *map);

/* Promises that no turn of a counted loop in a CPU launch reads or writes what another writes. */
void mark_independent(Op *loop);

/* The same for a loop that is seldom short. It gets a copy without masks, for all but its end. */
void mark_long_and_independent(Op *loop);

/* The pass that vectorises such loops, where their accesses are specialised. */
void widen_loops(Function *function);

#endif
