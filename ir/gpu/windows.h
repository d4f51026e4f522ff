/* Windows in shared memory. A group goes down a strip of columns, a chunk of rows at a time. It
 * stages the chunk's pixels, edge rules and conversions applied, runs the pass *across* on them
 * with a row to each lane, and puts the results in a ring of rows. From there they are stored, or a
 * pass *down* reads them with a column to each lane. A warp thus shares its bases and weights, and
 * meets no bank conflicts at any scale or alignment. */
#ifndef IR_GPU_WINDOWS_H
#define IR_GPU_WINDOWS_H

#include "ir/analysis/taps.h"
#include "ir/plan/variants.h"

enum { CHUNK_ROWS = WARP_SIZE };

typedef struct {
    const char *name; /* of the launch */
    const Taps *across;
    const Taps *down; /* or NULL; its taps read what `across` stores at the same x */
    int threads;
    int width, height; /* of a thread's patch in the pass across, and in the pass down */
    int unroll[2];     /* turns that are emitted together in each */
    int resident_groups;
    Value *work;
    Values overwritten;
} Windows;

/* The store of `across` that a channel of the pass down reads, or NULL. */
const Op *store_of_channel(const Op *across, const Channel *channel);

/* Adds the variant, under `holds` and the test that shared memory has room. */
void schedule_windows(Variants *variants, const Windows *windows, Value *holds);

#endif
