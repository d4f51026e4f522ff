/* A scan with one element in each SIMD lane, in the order of ir/folds/running.h. */
#ifndef IR_CPU_SCANS_H
#define IR_CPU_SCANS_H

#include "ir/cpu/widen.h"
#include "ir/folds/running.h"
#include "ir/transform/partition.h"

/* The bytes that a lane needs, or 0 if lanes cannot run this scan. */
int scan_lane_bytes(const Fold *f);

/* Like row_walker, in a launch with lanes. `f` and `interior` are of a specialised draft. */
Walker lane_walker(Widener *w, const Fold *f, const Interior *interior, Value *const row[AXES],
                   bool finishes);

#endif
