/* One launch for a span (see ir/fusion/slices.h). */
#ifndef IR_GPU_SLICES_H
#define IR_GPU_SLICES_H

#include "ir/fusion/slices.h"
#include "ir/rewrite.h"

typedef struct {
    const Span *span;
    const char *name;
    Value *extents[AXES];  /* of every slot */
    Value *length, *count; /* the elements in a slice; the slices */
    Value *taken;          /* slices for each group, or 0 if not even one fits */
} Slicing;

/* `r` knows the values from before the span. */
Slicing plan_slicing(Rewriter *r, const Span *span, const char *name);

/* The most elements that a slice may have. */
int longest_slice(const Span *span);

/* The host's test that a stream can be moved to or from a slot. */
Value *fits_slot(Builder *b, const Slicing *slicing, Value *stream);

/* `results` are the streams that the span's own results turn out to be. Gives the launch's bool. */
Value *launch_slices(Rewriter *r, const Slicing *slicing, Values results);

#endif
