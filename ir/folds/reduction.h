/* One pass of a reduction. It cuts each target's block into parts and combines each part. With one
 * part to a block it finishes; otherwise it leaves the parts for another pass. A part is a
 * subtree of the block's tree (see tree.h), unless the operator is exact. */
#ifndef IR_FOLDS_REDUCTION_H
#define IR_FOLDS_REDUCTION_H

#include "ir/folds/fold.h"

typedef struct {
    Value *row;   /* the parts of each target in turn; empty once the reduction has finished */
    Value *count; /* i32, for each target */
    Value *extents[AXES]; /* of a target's parts, which are the next pass's block */
} Parts;

typedef struct {
    Fold fold;
    Value *block[AXES], *target[AXES]; /* extents */
    Value *earlier;                    /* the row of an earlier pass, or NULL in the first */
    Values outputs; /* that the last pass sets entirely, so that none needs their old values */
} Reduction;

Value *source_size(const Reduction *r);
Job reduction_job(const Reduction *r, const char *suffix, int targets, Parts parts);

Parts new_parts(const Reduction *r, Value *const extents[AXES]);

/* Parts that are the pieces of each row. */
Parts new_row_parts(const Reduction *r, Value *pieces);

/* The source position of what is `inner` within the block of `target`. On x, `inner` and the result
 * count vectors of `width` elements. */
void source_position(const Reduction *r, Value *const target[AXES], Value *const inner[AXES],
                     int width, Value *position[AXES]);

/* See element_if. */
Values source_element(const Reduction *r, Value *exists, Value *const position[AXES]);

void deliver_part(const Reduction *r, Parts parts, Value *const target[AXES], Value *part,
                  Values tuple);

/* For passes whose parts are pieces of rows, and fewer than 2^31. Gives the part's number. */
Value *locate_piece(const Reduction *r, Value *index, Value *pieces, Value *target[AXES],
                    Value *inner[AXES]);

/* A thread walks each part in row-major order, `batch` elements at a time.
 * Any shape works, and neighbouring threads take neighbouring targets. */
Parts walk_blocks(const Reduction *r, const char *suffix, int targets, int batch);

/* GPU: a team of threads shares each part, a piece of one row. At each step a thread takes `batch`
 * elements, in vectors of `width`. Unless there is one block to a row, `width` divides a block. */
Parts share_rows(const Reduction *r, const char *suffix, int width, int batch);

/* CPU: SIMD lanes share each part, a piece of one row. */
Parts sweep_rows(const Reduction *r);

/* The same for the first row of a fold, within an open launch. It takes each element once. */
Values reduce_in_lanes(const Fold *f, Value *length, int longest);

/* CPU, for blocks that extend only along y: each SIMD lane takes a target, `batch` rows at a time.
 */
Parts sweep_columns(const Reduction *r, int batch);

/* The same within an open launch, for `used` of at most `width` columns, whose totals it leaves at
 * the start of an array. `longest` is a power of two. */
Values build_column_trees(const Fold *f, Value *const start[AXES], Value *used, int width,
                          Value *height, int longest, int batch);

#endif
