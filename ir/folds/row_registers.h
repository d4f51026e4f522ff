/* A GPU thread's share of a row or column. Its elements are copies of the code, so what they keep
 * between stages is in registers. */
#ifndef IR_FOLDS_ROW_REGISTERS_H
#define IR_FOLDS_ROW_REGISTERS_H

#include "ir/folds/row_stages.h"
#include "ir/rewrite.h"

/* Set the first three fields. */
typedef struct {
    Builder *b;
    int width, rounds; /* it has a vector of `width` elements for each round */
    Value **exists;    /* for each round */
    Rewriter *row, *elements;
    Map is_done; /* ops that went ahead of their stage */
} Held;

/* `at` is in range. The thread that `leads` stores what the row has once. */
void hold_row(Held *h, const Stages *stages, Value *const at[AXES], Value *leads);

/* Takes vectors `step` apart, of the `live` ones from `first` on. */
void hold_elements(Held *h, const Stages *stages, Value *first, Value *step, Value *live);

/* Runs what the row has once. */
void begin_held_stage(Held *h, const Stage *stage);

/* Puts all the elements' loads in flight, but for those that follow from a branch. */
void start_stage_loads(Held *h, const Stage *stage);

/* The same for later stages, as far as the registers that those need anyway can hold them. */
void start_later_loads(Held *h, const Stages *stages);

/* Gives a scan's terms, or a reduction's for each vector. */
Values *run_held_elements(Held *h, const Stage *stage);

#endif
