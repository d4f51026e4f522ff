/* A factor's way from memory to a matrix unit: fetched to registers and published in one of a few
 * buffers in shared memory, or copied straight there, and then read as blocks. */
#ifndef IR_GPU_MATRIX_STAGES_H
#define IR_GPU_MATRIX_STAGES_H

#include "ir/gpu/factors.h"
#include "ir/gpu/tiler.h"

/* A buffer's lines run the way that the factor does in memory. */
typedef enum {
    LINES_OF_TURNS, /* one for each slot */
    LINES_OF_PAIRS, /* one for each turn, with two slots in a word */
    LINES_OF_SLOTS, /* one for each word of turns */
} Lines;

typedef struct {
    Factor factor;
    FormatInfo format;
    Lines kind;
    int lines, words; /* in a buffer, and in a line */
    int pitch;        /* words from one line to the next */
    bool is_swizzled; /* each line has its runs of 16 bytes in another order, and no padding */
    int run, fetches; /* each thread fetches `fetches` runs of `run` words */
    int neighbours;   /* of a run's numbers, how many are loaded together */
    Value *array;     /* of both factors */
    int start;        /* of this one's buffers in that */
} Staging;

Staging plan_staging(Factor factor, Tiles tiles);

/* Adds this thread's words for `stage` of `count` turns to `words`. */
void fetch_words(const Tiler *t, const Jam *jam, const Staging *s, Value *stage, Value *count,
                 Values *words);

/* Turns from `end` on, within the stage, get a term that changes no sum; NULL if there are none. */
void publish_words(const Tiler *t, const Staging *s, Value *stage, Value *end,
                   Value *const *fetched);

/* Whether memory holds the factor just as a buffer does, in runs of 16 bytes. */
bool is_stored_as_staged(const Staging *s);

/* Fetches and publishes such a factor with SET_LATER, if the stage is full. */
void copy_words(const Tiler *t, const Jam *jam, const Staging *s, Value *stage, Value *count);

int block_count(Tiles tiles, int side); /* of a warp */

/* The warp's blocks for one step of a stage, as MatrixProduct has them. */
Value **read_blocks(const Tiler *t, const Staging *s, Value *stage, Value *step);

#endif
