/* Two nested loops that total integers over a rectangle which moves with the element. Where the
 * order does not matter, a temporary can hold what neighbouring rows of the output would share. */
#ifndef IR_PASSES_RECTANGLES_H
#define IR_PASSES_RECTANGLES_H

#include "ir/rewrite.h"

typedef struct {
    const Op *map, *outer, *inner;
    const Op *across, *down; /* the same two loops */
    Value *rows;             /* the temporary */
} Rectangle;

/* A quick test, before the normal form. */
bool may_have_rectangle(const Op *map);

/* The first that `suits`, in a map in normal form. If there is none, its `map` is NULL. */
Rectangle find_rectangle(Arena *arena, const Op *map, bool (*suits)(Arena *, const Rectangle *));

/* A host bool: whether it has at least so many columns and rows, and no more than the output. */
Value *has_fair_size(Builder *b, const Rectangle *w, Value *fewest_columns, Value *fewest_rows);

/* The output's, with `more_columns` and the rows that the rectangle adds. */
void extents_of_rows(Builder *b, const Rectangle *w, Value *more_columns, Value *extents[AXES]);

/* Stands for the outer loop: begins one down the rows alone, which carries the same totals. `at`
 * gets the position in the temporary. */
const Op *begin_down_rows(Rewriter *r, const Rectangle *w, Value *at[AXES]);

/* The totals of the outer loop as `r` rewrites it, for any position in those extents. */
Values totals_at(Rewriter *r, const Rectangle *w, Value *const position[AXES]);

#endif
