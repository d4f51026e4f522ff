/* Alternatives that the host tries in order until one runs. */
#ifndef IR_PLAN_VARIANTS_H
#define IR_PLAN_VARIANTS_H

#include "ir/builder.h"

/* Set `b`, and zero `done`. */
typedef struct {
    Builder *b;
    Value *done; /* a bool; NULL stands for false */
} Variants;

void begin_variant(Variants *variants, Value *condition);
void end_variant(Variants *variants, Value *ran); /* a launch's result */

/* Begins a variant that is itself a chain of them. End it with the chain's `done`. */
Variants begin_variants(Variants *variants, Value *condition);

/* The launch's name: the operation's, then the variant's. */
const char *variant_name(const Builder *b, const Op *operation, const char *variant);

#endif
