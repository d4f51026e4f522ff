/* The schedules of a map. Each takes a draft; those with Variants add theirs to the chain. */
#ifndef IR_SCHEDULE_MAPS_H
#define IR_SCHEDULE_MAPS_H

#include "ir/schedule/specialise.h"

/* The plain translation, for any shape, view or resize, on every device. */
void expand_plainly(Builder *b, const Op *map);

/* Chooses and emits the fast GPU variants. */
void schedule_for_gpu(Variants *variants, const Op *map);

/* An i64 estimate of the operations in the whole map. */
Value *estimate_work(Builder *b, const Op *map);

#endif
