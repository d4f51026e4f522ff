/* Runs one body for several positions in one thread. The builder shares whatever does not differ
 * between them, which is what gives stencils and products their reuse. */
#ifndef IR_TRANSFORM_JAM_H
#define IR_TRANSFORM_JAM_H

#include "ir/rewrite.h"

typedef struct Jam Jam;

/* Either emits what stands for `op` in every copy and returns true, or returns false. */
typedef bool JamHook(Jam *jam, Op *op);

struct Jam {
    Builder *b;
    Rewriter *copies; /* one for each position */
    int count;
    int interleave; /* how many copies advance together through straight code; 0 means 1 */
    int unroll;     /* turns of a shared counted loop that are emitted together; 0 means 1 */
    JamHook *hook;  /* asked about ops with regions; or NULL */
    void *context;
};

/* Copies with the body's arguments replaced by each of `positions`. */
Jam jam_create(Builder *b, const Region *body, Value *(*positions)[AXES], int count);

/* Emits `region` for every copy. Loops and ifs that all copies take alike are shared. */
void jam_region(Jam *jam, const Region *region);

/* The same for ops from `first` up to, but not including, `end`. */
void jam_ops(Jam *jam, Op *first, const Op *end);

/* `values` as each copy sees them, one copy after another. */
Values jam_gather(Jam *jam, Value *const *values, int count);

/* The reverse: replaces `old` in each copy by its share of `with`. */
void jam_spread(Jam *jam, Value *const *old, int count, Value *const *with);

/* One turn of the counted `loop` for every copy; returns the next carried values. */
Values jam_turn(Jam *jam, const Op *loop, Value *index, Value *const *carried);

/* Runs `count` rounds of `turns` turns each, starting at turn `first`. */
Values jam_rounds(Jam *jam, const Op *loop, Value *first, Value *count, int turns, Values carried);

#endif
