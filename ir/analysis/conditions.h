/* Conditions taken apart, and the turns of a loop that they let through. */
#ifndef IR_ANALYSIS_CONDITIONS_H
#define IR_ANALYSIS_CONDITIONS_H

#include "ir/builder.h"

typedef struct {
    Value *value;
    bool truth;
} Literal;

typedef LIST(Literal) Literals;

/* Adds the literals that all hold exactly when `condition` is `truth`. */
void add_conjuncts(Arena *arena, Literals *literals, Value *condition, bool truth);
const Literal *find_literal(Literals literals, const Value *value);

/* What `value` is, past every select and if that `literals` decide. */
Value *value_given(Literals literals, Value *value);

/* A literal that orders two numbers: `less` is below `more`, or at most it. */
typedef struct {
    Value *less, *more;
    bool is_strict, is_unsigned;
} Order;

/* A negated order of floats also holds for a NaN; the caller must mind that. */
bool as_order(Literal literal, Order *order);

/* A loop's index is at least, or below, `bound` + `offset`. */
typedef struct {
    Literal literal;
    bool is_end;
    Value *bound; /* from outside the loop */
    int64_t offset;
} TurnLimit;

typedef LIST(TurnLimit) TurnLimits;

/* Limits outside which a turn of the counted loop does nothing. They hold while the count is at
 * most MAX_LIMITED_TURNS. */
TurnLimits find_turn_limits(Arena *arena, const Op *loop);

enum { MAX_LIMITED_TURNS = 1 << 30 };

#endif
