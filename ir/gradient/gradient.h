/* Reverse-mode differentiation of a whole function, before anything is scheduled. The result is
 * ordinary host code with maps and reductions. docs/gradients.md outlines the method.
 *
 * The function to differentiate, the *primal*, has `keeps_slopes` set while it is built. It takes
 * formal number n by ARGUMENT n. A RESULT n gives a value whose derivative will be formal n. */
#ifndef IR_GRADIENT_GRADIENT_H
#define IR_GRADIENT_GRADIENT_H

#include "ir/builder.h"

/* A floating scalar within an element, and within the element of its derivative. */
typedef struct {
    int offset, derivative_offset;
    IrType type;
} Real;

typedef struct ElementLayout {
    LIST(Real) reals;
    int size, derivative_size;
    bool is_all_real; /* so a map that stores every real leaves nothing of the derivative unset */
} ElementLayout;

typedef struct {
    IrType type;
    const char *name;
    const ElementLayout *layout; /* of a stream */
    int derivative; /* the formal that receives its derivative, by RESULT if a scalar; or 0 */
} Formal;

typedef LIST(Formal) Formals;

/* The primal of a recursive pipeline's level (ir/recursion.h), with a formal for each parameter.
 * Its ARGUMENTs and RESULTs are numbered as the level's own are. */
typedef struct {
    Entry *level;
    Function *body;
    Formals formals;
    bool *keeps_old; /* to be found: whether the old elements of each output matter */
} PrimalLevel;

typedef LIST(PrimalLevel) PrimalLevels;

/* `value`, with `slope` as its derivative by `source`, and none by anything else. `source` and
 * `value` may be the integers that storage types are kept as. */
Value *ir_with_slope(Builder *b, Value *value, Value *source, Value *slope);

/* OP_MIN or OP_MAX, whose tie goes to `first` even though the builder may swap the two. */
Value *ir_extreme(Builder *b, Opcode code, Value *first, Value *second);

Value *ir_formal(Builder *b, const Formal *formal, int number);
void ir_formal_result(Builder *b, int number, Value *value);

/* Emits the gradient of `primal` into `b`. `levels` are all that it reaches. `actuals` has a value
 * for each formal, and gets those that are results. False after an error. */
bool emit_gradient(Builder *b, Function *primal, Formals formals, PrimalLevels levels,
                   Value **actuals);

#endif
