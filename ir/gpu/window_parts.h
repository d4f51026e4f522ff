/* What the files of the schedule in windows.h share. */
#ifndef IR_GPU_WINDOW_PARTS_H
#define IR_GPU_WINDOW_PARTS_H

#include "ir/folds/grid.h"
#include "ir/gpu/windows.h"

enum { WORD = 4, RUN = 4 /* words in the widest access */ };

/* Shared memory holds the ring's columns, then the stage's rows. Channels lie together. */
typedef struct {
    Builder *b;
    Windows windows;
    const Op *last;          /* the map whose domain is covered */
    LIST(const Op *) stores; /* of the pass across: the ring's channels */
    int strip_width, block_rows;
    int spare_rows; /* past the ring's end, which repeat its first ones */
    Value *ring_rows, *ring_pitch;
    Value *stage_width, *stage_rows, *stage_pitch, *stage_start;
    Value *memory, *thread, *warp, *lane;
    Value *corner[AXES];
} Strip;

/* The windows of some neighbouring elements. Bases that do not slide are taken to rise or
 * fall steadily, and each element tests that its own window is covered. */
typedef struct {
    Value *start, *slack; /* the first window's, and how much later the last may start */
} Cover;

Value *at_most_last(Builder *b, Value *index, Value *count);

Value *evaluate_at(Builder *b, const Taps *taps, Value *const position[AXES], Value *value);

/* Where the window of the element at `at` starts, before edge rules. */
Value *window_start(Builder *b, const Taps *taps, int axis, Value *at);

/* The position of the pass across for `row`, which is the index of a tap of the pass down. */
void position_of_row(const Strip *s, Value *row, Value *position[AXES]);

/* Fills the stage with what the rows from `first_row` on read. */
void stage_chunk(const Strip *s, Cover columns, Value *first_row);

/* The host's test for the wide loads of a pass's weights. */
Value *has_aligned_weights(Builder *b, const Taps *taps);

/* Makes the rows from `first_row` on, in the ring from `slot` on. */
void make_chunk(const Strip *s, Cover columns, Value *first_row, Value *slot);

/* Computes and stores the block of rows from `top` on, whose cover starts at `slot` of the ring. */
void run_pass_down(const Strip *s, Value *top, Cover rows, Value *slot);

/* Stores the ring as it is, where there is no pass down. */
void store_chunk(const Strip *s);

#endif
