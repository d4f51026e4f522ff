/* How a map's body uses memory and control flow: all that choosing its schedule depends on. */
#ifndef IR_SCHEDULE_SURVEY_H
#define IR_SCHEDULE_SURVEY_H

#include "ir/analysis/variance.h"
#include "ir/transform/specialise.h"

typedef struct {
    int size;                              /* ops */
    int rank;                              /* 1 + the last axis that a gather or arithmetic uses */
    int smallest_element, largest_element; /* bytes, of the streams walked along x */
    int rows;                              /* that a stencil reads, if the count is constant */
    bool has_unknown_offset;               /* along x, so that its alignment is unknown too */
    bool is_pointwise, is_stencil, has_counted_loop;
    const Op *divergent_loop;  /* its turns differ between elements */
    const Op *array_in_memory; /* a local array with subscripts that are not constant */
    const Op *irregular_load;  /* its subscripts are not a position plus an offset */
    const Op *transposing_load;
} Survey;

/* `map` is a specialised draft. */
Survey survey_map(Builder *b, const Op *map, const Variance *variance);

/* Whether each subscript is a position plus an offset, through any edge rule. */
bool is_regular_access(const Variance *variance, const Op *access);

/* Whether `op` is a load that walks its rows with y, and down them with x. */
bool is_transposing(const Variance *variance, const Op *op);

/* What the subscripts of `access` but x vary with. */
int row_variance(const Variance *variance, const Op *access);

#endif
