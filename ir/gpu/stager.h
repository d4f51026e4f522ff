/* How a group keeps its elements' own slices in shared memory, for own_slices.c. */
#ifndef IR_GPU_STAGER_H
#define IR_GPU_STAGER_H

#include "ir/builder.h"

enum { STAGER_THREADS = 128 };

typedef struct {
    const Op *first; /* of its accesses */
    int axis;        /* that the position picks a slice along */
    bool is_written;
    Value *source;            /* what the stream is to be a copy of, or NULL */
    Value *extents[1 + AXES]; /* the scalars of an element, then the axes of a slice */
    Value *start, *size;      /* in scalars, within what one owner has */
    Value *row, *row_gap;     /* scalars in a row of a matrix, and after it; NULL without gaps */
    Value *room;              /* the size with those gaps */
} Slice;

typedef struct {
    Builder *b;
    const Op *map;
    LIST(Slice) slices;
    IrType type; /* of the array: the widest of the slices' */
    Value *array, *pitch, *thread, *first, *owners;
    Value *owner;   /* the one in hand, within the group */
    bool is_spread; /* an owner is a warp, not a thread */
} Stager;

Value *get_staged(const Stager *s, const Slice *slice, Value *slot);
void set_staged_if(const Stager *s, Value *condition, Value *slot, Value *value);

/* All the threads move the slices of the first `present` owners to the array, or back. */
void move_slices(const Stager *s, const Slice *slice, Value *present, bool is_back);

#endif
