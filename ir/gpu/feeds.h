/* The operands of a product as matrices that the copy engine can read. One that is a plain load is
 * read where it lies. Any other is first computed into a temporary, a float as three bfloat parts.
 *
 * An operand that depends on a position and a turn only through their sum *slides*, as a
 * convolution's image does. Its side is then padded by the reach of those turns, the *taps*, so it
 * is stored once and each tap reads it from a later line. The sums in the padding are dropped. */
#ifndef IR_GPU_FEEDS_H
#define IR_GPU_FEEDS_H

#include "ir/gpu/factors.h"
#include "ir/group_units.h"

typedef struct {
    Factor factor;
    int parts, bytes;   /* for each number; of each part */
    bool is_transposed; /* a line is one turn */
    const Op *load;     /* that it is, if the copy engine may read that; else NULL */
    Value *is_direct;   /* the host's test that it can */
    Value *stream;
} Feed;

typedef struct {
    const Nest *nest;
    const GroupUnit *unit;
    Feed feeds[2];
    Axis sides[2];        /* padded */
    Axis depth, taps;     /* the turns, in two sets; there may be no taps */
    int sliding_side;     /* or NEITHER_SIDE */
    int tap_digits[AXES]; /* for each index of the taps, the one of that side that it adds to */
    Value *batch[AXES];   /* the extents of the axes of neither side; 1 on the others */
    Value *lengths[2], *depth_length, *tap_count, *batch_count;
    Value *holds;  /* the host's test that those counts are in range */
    int store_run; /* neighbouring columns that a lane stores together, where they are aligned */
} Feeds;

enum { TRADED_RUN = 2 * LANE_SUMS }; /* for which two lanes trade sums */

bool has_parts(const Feeds *f);

/* Returns false if no unit takes the nest, which is that of a specialised draft. */
bool plan_feeds(Builder *b, const Nest *nest, Feeds *feeds);

/* An i64: the numbers that a side's temporary would have, or 0 if it needs none. */
Value *packed_count(Builder *b, const Feeds *feeds, int side);

/* Emits the launches that make the temporaries, and gives those to release. */
Values pack_feeds(Builder *b, Feeds *feeds, const Op *map);

/* The digits of `number`, one for each index of the axis. */
void split_along(Builder *b, const Axis *axis, Value *number, Value *digits[AXES]);

/* Where a side's box starts in its stream, for a slot, a turn within the depth, a tap and a part.
 */
typedef struct {
    Value *slot, *turn, *tap, *batch;
    int part;
} Corner;

void locate_box(Builder *b, const Feeds *feeds, int side, Corner corner, Value *at[AXES]);

#endif
