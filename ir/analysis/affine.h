/* An i32 as a sum of variables, whose coefficients the host knows. The form equals the value
 * modulo 2^32, so it is the value itself wherever it fits an i32. */
#ifndef IR_ANALYSIS_AFFINE_H
#define IR_ANALYSIS_AFFINE_H

#include "ir/builder.h"

enum { MAX_TERMS = 12, MAX_FACTORS = 3 };

/* scale * factors * variable */
typedef struct {
    int64_t scale;
    Value *variable; /* a position, a loop's index or anything else on the device; or NULL */
    Value *factors[MAX_FACTORS]; /* the host's, in order of definition, then NULLs */
} Term;

typedef struct {
    Term items[MAX_TERMS];
    int count;
    int64_t constant;
    bool has_cancelled; /* a variable that the value mentions is not in the form */
} Affine;

Affine affine_of(Value *value);

/* What a subscript follows away from the edges: looks through edge rules, clamps and conversions,
 * and so describes the value without being equal to it. */
Affine course_of(Value *subscript);

/* Adds `scale` times `other`. Returns false, leaving nonsense, if the sum has too many terms. */
bool add_affine(Affine *form, const Affine *other, int64_t scale);

/* The first term with this variable, or NULL. */
const Term *term_of(const Affine *form, const Value *variable);

/* Of the term that is `variable` with no factor; 0 if there is none. */
int64_t scale_of(const Affine *form, const Value *variable);

Affine without_variable(const Affine *form, const Value *variable);
bool has_variables(const Affine *form);
bool has_factors(const Affine *form); /* on a variable */
bool same_factors(const Term *a, const Term *b);
bool same_terms(const Affine *a, const Affine *b); /* they differ by a constant */

/* Terms with the same factors are summed first, so that the rows of a flat image are shared as a
 * subscript of their own would be. */
Value *emit_affine(Builder *b, const Affine *form);

#endif
