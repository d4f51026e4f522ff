/* A subroutine is a helper that stays a function: the callee of a call. Its body has no effects and
 * touches no stream: it takes scalars by ARGUMENT and gives them by RESULT.
 *
 * A callee that always ends soon is used through APPLY, one for each result. That is an ordinary
 * pure op, so it is shared, hoisted to the host and widened like any other. The rest are used
 * through CALL, which stays where it is. The link pass leaves only CALLs, of forms ready to be
 * printed. */
#ifndef IR_SUBROUTINE_H
#define IR_SUBROUTINE_H

#include "ir/builder.h"

typedef LIST(IrType) IrTypes;
typedef LIST(Subroutine *) Subroutines;

struct Subroutine {
    const char *name; /* an identifier, unique in the module */
    const char *written_name;
    Function *function;
    IrTypes parameters, results;
    int cost;                      /* the ops that one call runs, roughly */
    int array_bytes;               /* see array_bytes_in */
    bool is_pure;                  /* it ends soon, whatever its arguments */
    bool has_64_bits, uses_double; /* in it, or in what it calls */
    Subroutines forms;             /* that linking has made of it */
    int simd, lanes; /* of a form: its sk_simd, and the lanes of its parameters and results */
};

/* Its function has no body yet. Messages about it name `entry`. */
Subroutine *subroutine_create(Module *module, Entry *entry, const char *name);

/* For the callee being built: these add its next parameter and its next result. */
Value *ir_parameter(Builder *b, IrType type);
void ir_return(Builder *b, Value *value);

/* Of the private arrays, as if every call were inlined; at most 2^30. */
int array_bytes_in(const Region *region);

/* Works out the cost and the flags, once the body is final. */
void measure_subroutine(Subroutine *callee);

/* Emits APPLYs or a CALL, whichever suits the callee, and gives the results. */
Value **ir_use_callee(Builder *b, Subroutine *callee, Values arguments);
Op *ir_call(Builder *b, Subroutine *callee, Values arguments, int lanes);

/* Emits the callee's body here, and gives the results. */
Values inline_callee(Builder *b, const Subroutine *callee, Value *const *arguments);

/* Those that the region reaches, each after the ones that it calls. */
Subroutines callees_in(Arena *arena, const Region *region);

#endif
