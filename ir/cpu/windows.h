/* Integer sums over windows. A window's sum at one row is that at the row above, plus the row that
 * enters and less the row that leaves; since integers wrap, that is exact. */
#ifndef IR_CPU_WINDOWS_H
#define IR_CPU_WINDOWS_H

#include "ir/analysis/variance.h"
#include "ir/builder.h"

/* Whether all that a counted loop carries are i32 sums, on which nothing else in it depends. */
bool only_adds(Arena *arena, const Op *loop);

/* A draft whose inner sums start from 0, and whose windows are short enough for a row of bytes to
 * sum in 16 bits. The test of that joins `holds`. */
Op *bound_windows(Builder *b, const Op *map, Value **holds);

/* Whether a turn of `loop`, which is the outermost loop `nest` or lies in it, does just what the
 * turn before does for the next element along `axis`. */
bool slides_along(Arena *arena, const Op *map, const Op *nest, const Op *loop, int axis);

/* An outermost loop of such sums in which each turn is the one before, a row further down; or NULL.
 */
const Op *find_window(Arena *arena, const Op *map);

/* A loop that stands for a window's. It carries totals, which start as the row above's; each turn
 * negates them where `flip` is -1, and adds what the window's `turn` adds. */
typedef struct {
    Op *loop;
    Value *turn, *flip;
} Slide;

/* In the first row, the totals must start as 0. */
Slide begin_slide(Builder *b, const Op *window, Value *is_first_row, Values totals);

/* Emits a map's body for one element. `totals` is an array, whose places from `slot` on belong to
 * this column. */
void slide_element(Builder *b, const Op *map, const Op *window, Value *const position[AXES],
                   Value *is_first_row, Value *totals, Value *slot);

#endif
