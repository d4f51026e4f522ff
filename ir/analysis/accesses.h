/* How a stream operation uses memory and control flow: what every schedule is chosen from. */
#ifndef IR_ANALYSIS_ACCESSES_H
#define IR_ANALYSIS_ACCESSES_H

#include "ir/analysis/affine.h"
#include "ir/analysis/variance.h"

/* How one access moves through its stream. A flat subscript counts as the rows that it spells. */
typedef struct {
    int along, across; /* the variance that moves it within a row, and from row to row */
    bool is_regular;   /* each subscript is positions and turns plus an offset, by any edge rule */
    bool is_window;    /* some subscript adds a turn to a position */
    int64_t row;       /* the constant that is added to its row */
} Movement;

Movement movement_of(const Variance *variance, const Op *access);

/* The one axis of the position that moves it within a row, or -1. */
int fast_axis(Movement movement);

/* Whether an x subscript is in step with one position or loop, at a constant distance. */
bool walks_row(Value *subscript);

typedef struct {
    int size;                              /* ops, with those that calls run */
    int rank;                              /* 1 + the last axis that a gather or arithmetic uses */
    int smallest_element, largest_element; /* bytes, of the streams walked along x */
    int planes;              /* the streams, or planes of them, that are walked along x */
    int rows, row_span;      /* that a stencil reads of one plane, and from its first to its last */
    int stores;              /* in the body */
    int write_axis;          /* along which its stores are adjacent */
    int read_axis;           /* the same for `transposing_load` */
    bool has_unknown_offset; /* along x, so that its alignment is unknown too */
    bool is_stencil;
    bool slides_down; /* a loop moves a window from row to row */
    const Op *counted_loop;
    const Op *divergent_loop;  /* its turns differ between elements */
    const Op *array_in_memory; /* a local array with subscripts that are not constant */
    const Op *irregular_load;
    const Op *transposing_load;
} Survey;

Survey survey_operation(Arena *arena, const Op *operation, const Variance *variance);

/* Whether `op` is a load that runs across the rows that the operation writes. */
bool is_transposing(const Variance *variance, const Op *op, int write_axis);

/* Whether position matters only as the subscript of each stream's own element. */
bool is_pointwise(const Op *operation);

/* Whether no two stores of one element to the scatter can meet, so that their order is free. */
bool stores_are_apart(Arena *arena, const Op *operation, const Value *scatter);

#endif
