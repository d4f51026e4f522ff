/* What a counted loop does to the values that it carries, if no turn depends on another. */
#ifndef IR_ANALYSIS_ACCUMULATIONS_H
#define IR_ANALYSIS_ACCUMULATIONS_H

#include "ir/builder.h"

typedef struct {
    Opcode
        combine; /* all that the turns do is combine terms into it with this; COMBINE for a tree */
    Value *step; /* unless it is a counter, to which each turn adds this */
} Accumulation;

/* One for each carried value; NULL if one is anything else, or the turns share an array. */
const Accumulation *find_accumulations(Arena *arena, const Op *loop);

/* What changes no bit of the value that it is combined with. */
Value *identity_of(Builder *b, Opcode combine, IrType type);

#endif
