/* What the builder asks before it emits a pure op. */
#ifndef IR_SIMPLIFIER_H
#define IR_SIMPLIFIER_H

#include "ir/builder.h"

/* An op that may never be emitted. */
typedef struct {
    Opcode code;
    IrType type;
    Value **operands;
    const Attributes *as;
} Candidate;

/* The result, if every operand is a constant and all devices agree on it; else NULL. */
Value *fold_constants(Builder *b, Candidate op);

/* A simpler value with the same bits, or NULL. */
Value *apply_identities(Builder *b, Candidate op);

Facts unknown_facts(IrType type);
Facts loaded_facts(IrType type, MemoryType memory);
Facts infer_facts(Candidate op);
Facts either_facts(Facts a, Facts b);

#endif
