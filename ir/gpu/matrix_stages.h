/* A factor's way from memory to a matrix unit: fetched to registers, published in one of two
 * buffers in shared memory, and read from there as blocks. */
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
    int run, fetches; /* each thread fetches `fetches` runs of `run` words */
    int neighbours;   /* of a run's numbers, how many are loaded together */
    Value *array;
} Staging;

Staging plan_staging(Factor factor, Tiles tiles);

/* Adds this thread's words for `stage` of `count` turns to `words`. */
void fetch_words(const Tiler *t, const Jam *jam, const Staging *s, Value *stage, Value *count,
                 Values *words);

/* Turns from `end` on, within the stage, get a term that changes no sum; NULL if there are none. */
void publish_words(const Tiler *t, const Staging *s, Value *stage, Value *end,
                   Value *const *fetched);

/* The warp's blocks for one step of a stage, as MatrixProduct has them. */
Value **read_blocks(const Tiler *t, const Staging *s, Value *stage, Value *step);

#endif
