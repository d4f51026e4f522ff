/* The least and greatest that an i32 can be over a box of positions, as code that computes them.
 * Over a whole domain that code is the host's, so a variant can test it. */
#ifndef IR_ANALYSIS_BOUNDS_H
#define IR_ANALYSIS_BOUNDS_H

#include "ir/analysis/affine.h"

typedef struct {
    Value *low, *high; /* i64s, both included */
    bool is_known;     /* it follows from positions, turns and the host's values, not from data */
} Range;

typedef struct Bounder Bounder;

/* Zero it and set `b`. */
struct Bounder {
    Builder *b;
    /* Or NULL. May give a variable's range, in place of the one that it has in the whole domain. */
    bool (*narrow)(Bounder *bounder, Value *variable, Range *range);
    void *context;
    Map ranges;
    int depth;
};

/* Of the form's exact sum, which need not fit an i32. */
Range range_of_form(Bounder *bounder, const Affine *form);

/* Of the value as it is computed, wrapping included. */
Range range_of(Bounder *bounder, Value *value);

Range range_between(Builder *b, Value *low, Value *high); /* i32s */
Value *lies_within(Builder *b, Range range, int64_t low, int64_t high);

/* Whether the form's sum fits an i32; false outright if that depends on data. */
Value *never_wraps(Bounder *bounder, const Affine *form);

/* A loop's count as the least of some forms, or 0 if that is negative. */
typedef struct {
    Affine items[4];
    int count;
    Value *holds; /* the test that they are exact; false if the count has no such form */
} CountLimits;

CountLimits find_count_limits(Bounder *bounder, Value *count);

#endif
