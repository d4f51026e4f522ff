/* Schedules for the CPU: one element in each SIMD lane, for each instruction set. */
#ifndef IR_CPU_CPU_H
#define IR_CPU_CPU_H

#include "ir/builder.h"

/* Emits the vectorised launches of a draft map with the host tests that choose among them. Returns
 * a bool: whether one of them ran. If not, the caller must run the map some other way. */
Value *expand_map_for_cpu(Builder *b, const Op *map);

#endif
