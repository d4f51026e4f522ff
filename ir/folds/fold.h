/* The operator of a reduction or scan, and the tuples of scalars that it works on. Most have no
 * identity element, so every combination says whether its operands exist. */
#ifndef IR_FOLDS_FOLD_H
#define IR_FOLDS_FOLD_H

#include "ir/folds/grid.h"

typedef struct {
    Builder *b;
    const char *name;
    const Region *element, *combine, *finish;
    int count;        /* of scalars in a tuple */
    IrType *types;    /* never bool: such a scalar is an i32 outside the regions */
    int *offsets;     /* in memory */
    int size;         /* in memory */
    bool is_exact;    /* it does not round, so the grouping does not matter */
    bool commutes;    /* visibly */
    bool any_order;   /* it is exact and commutes */
    bool is_cheap;    /* combining is plain arithmetic, harmless on operands that do not exist */
    bool has_effects; /* the element region does, so it must run exactly once for each element */
    Values identity;  /* a tuple that changes no bit of another, if one is known */
    /* If set, it stands for the element region. */
    Values (*take)(void *context, Value *const position[AXES]);
    void *context;
} Fold;

/* Of a REDUCE or SCAN draft. */
Fold fold_of(Builder *b, const Op *draft);

/* The sums of `count` integers. It has no element or finish region. */
Fold fold_of_sums(Builder *b, const char *name, IrType type, int count);

/* Whether a tuple is small enough for schedules that keep many in registers and shared memory. */
bool is_compact(const Fold *f);

/* Roughly the operations spent on the i64 number `elements`. */
Value *fold_work(const Fold *f, Value *elements);

Values fold_element(const Fold *f, Value *const position[AXES]);
void fold_finish(const Fold *f, Value *const position[AXES], Values tuple);

/* `position` must be in range, though the result is not used unless `exists`. */
Values element_if(const Fold *f, Value *exists, Value *const position[AXES]);

Values combine(const Fold *f, Values left, Values right);

/* `otherwise`, unless `both` exist. */
Values combine_or(const Fold *f, Value *both, Values left, Values right, Values otherwise);

/* `left` alone, unless `right_exists`. */
Values append_if(const Fold *f, Values left, Value *right_exists, Values right);

/* `right` alone, unless `left_exists`. */
Values prepend_if(const Fold *f, Value *left_exists, Values left, Values right);

/* Combines as a tree, overwriting `tuples`. Those that exist come first; NULL means all. */
Values combine_tree(const Fold *f, Values *tuples, Value *const *exists, int count);

/* Combines, in order, the tuples of the first `live` lanes of each team of 2^bits lanes. The team's
 * first lane gets the result. `bits` is uniform. */
Values combine_lanes(const Fold *f, Values tuple, Value *lane, Value *bits, Value *live);

Values zero_tuple(const Fold *f);
Values select_tuple(const Fold *f, Value *condition, Values x, Values y);
Values results_of(const Fold *f, Value **results);

/* Tuples in arrays, one for each scalar. A private one of length 1 is a variable. */
Values tuple_array(const Fold *f, Space space, int length);
Values get_tuple(const Fold *f, Values arrays, Value *index);
void set_tuple(const Fold *f, Values arrays, Value *index, Values tuple);

/* A running total, which starts with the first tuple that is added. */
typedef struct {
    Values variables;
} Total;

Total new_total(const Fold *f);
Values total_value(const Fold *f, Total total);
void set_total(const Fold *f, Total total, Values tuple);
void add_to_total(const Fold *f, Total total, Value *is_first, Value *exists, Values tuple);

/* Tuples in a row (see new_row) of elements of `size` bytes. */
Values load_tuple(const Fold *f, Value *row, Value *index);
void store_tuple(const Fold *f, Value *row, Value *index, Values tuple);

#endif
