/* A stream operation cut down to some of its rows. Elements keep their true positions and edge
 * rules, so no bit changes. */
#ifndef IR_TRANSFORM_BAND_H
#define IR_TRANSFORM_BAND_H

#include "ir/transform/assumptions.h"

typedef struct {
    Value *first, *count; /* i32s */
} Band;

/* A stream that holds only some rows of another. */
typedef struct {
    Value *stream;
    Band rows;
} Window;

/* Both take a draft. With a `walk`, a loop of it, rows are that loop's turns. */
Value *height_of(const Op *operation, const Op *walk);

/* The host's test that no input is resized along y. Unless it holds, a band must be all rows. */
Value *has_even_rows(Builder *b, const Op *operation);

/* Widens `range`, which starts as zeros, to cover the rows of `stream` that the band may load. */
void cover_loaded_rows(Builder *b, const Op *operation, const Op *walk, Band band, Value *stream,
                       Range *range);

/* Streams that keep what the walk carries from one band to the next. */
Values new_walk_state(Builder *b, const Op *map, const Op *walk);

/* Each gives a new draft. `windows` maps streams to the Windows that stand for them. */
Op *restrict_to_rows(Builder *b, const Op *operation, Band band, const Map *windows);
Op *restrict_to_turns(Builder *b, const Op *map, const Op *walk, Band band, const Map *windows,
                      Values state);

#endif
