/* What the files that emit tiles share. */
#ifndef IR_GPU_TILER_H
#define IR_GPU_TILER_H

#include "ir/gpu/gpu.h"
#include "ir/transform/jam.h"

enum { RUN = 4 }; /* words in a wide access */

/* Where one operand lies in shared memory: `depth` turns of `span` slots in each of two buffers. */
typedef struct {
    Operand operand;
    IrType type;
    int span, slot_step, turn_step, size;
    int run, fetches; /* each thread fetches `fetches` runs of `run` values */
} Layout;

Layout lay_out(const Nest *nest, const Sweep *sweep, const Operand *operand, Tiles tiles);

typedef struct {
    Builder *b;
    Tiles tiles;
    const Nest *nest;
    Value *const *lengths; /* of the sides */
    Value *thread;
    Value *computes;       /* whether this thread has a patch */
    Value *position[AXES]; /* on the axes of neither side */
    Value *origin[2];      /* of the tile, on each side */
    Value *first_slot[2];  /* of the thread's patch within it */
} Tiler;

int tile_span(Tiles tiles, int side);

/* The place within the tile of that copy of the body. Copies go row by row. */
Value *copy_slot(const Tiler *t, int side, int copy);

/* The number of positions or turns that an axis counts through, as an i64. */
Value *axis_length(Builder *b, const Axis *axis);

/* The start of a run, moved back inside `length` if it lies past it. */
Value *clamp_run(Builder *b, Value *start, Value *length, int run);

/* Replaces the axis's indices by those numbered `start` + `offset`, in a run that `start` begins.
 */
void bind_axis(Rewriter *r, const Axis *axis, Value *start, int offset, int run);

/* Copies `first` onwards. With a `run` they are all inside the domain, in runs of that length. */
Jam start_copies(const Tiler *t, int first, int count, int run);

/* Emits a sweep for every copy, with its operands staged. */
void run_sweep(const Tiler *t, Jam *jam, const Sweep *sweep);

/* The same for tiles with a matrix unit, whose nest has one sweep. */
void run_matrix_sweep(const Tiler *t, Jam *jam, Op *loop);
int matrix_shared_bytes(const Nest *nest, Tiles tiles);
bool can_copy_ahead(const Nest *nest, Tiles tiles); /* as more than two buffers need */
int matrix_run(const Nest *nest, Tiles tiles, const Operand *operand); /* as Layout.run */

#endif
