/* One launch for a span (see ir/fusion/slices.h). Every thread runs the pipeline's own code, in
 * which a slotted stream is the place of its slot, so a swap is an exchange of two numbers. */
#ifndef IR_TRANSFORM_SLICER_H
#define IR_TRANSFORM_SLICER_H

#include "ir/fusion/slices.h"
#include "ir/rewrite.h"

enum { LONGEST_SLICE = 1 << 20 }; /* more than any device holds, or any map has of items */

typedef struct {
    const Span *span;
    const char *name;
    const Rewriter *host;  /* knows the values from before the span */
    Value *extents[AXES];  /* of every slot */
    Value *length, *count; /* the elements in a slice; the slices */
    Value *is_usable;      /* whether those two are in range */
    Values results;        /* the streams that the span's own results turn out to be */
} Slicing;

Slicing find_slicing(const Rewriter *host, const Span *span, const char *name);

/* The host's test that a stream can be moved to or from a slot. */
Value *fits_slot(Builder *b, const Slicing *slicing, Value *stream);

/* The streams from outside that the launch fills, or copies into slots. */
Values filled_streams(const Slicing *slicing);
Values copied_streams(const Slicing *slicing);

/* What a device supplies. A slot's place counts elements. */
typedef struct Slicer Slicer;
struct Slicer {
    Builder *b;
    const Slicing *slicing;
    Value *memory, *first_slot, *slot_size;
    Value *position[AXES]; /* of this thread's slice, on the axes across the slices */
    /* Opens a loop over this thread's items among `count`, and gives the item. */
    Value *(*begin_items)(Slicer *s, Value *count);
    void (*end_items)(Slicer *s);
    /* Where in `memory` a place in a slot is; somewhere spare if its guard fails. */
    Value *(*index)(Slicer *s, const Place *place);
    void (*copy)(Slicer *s, Value *target, Value *source); /* each a stream or a slot */
    void (*clear)(Slicer *s, Value *slot);
};

/* Emits the span, with the moves to and from its slots. */
void run_span(Slicer *s);

/* For the devices' copies: element `item` of this thread's slice, and a scalar there. */
Place slice_place(const Slicer *s, Value *item);
Value *get_scalar(Slicer *s, Place place);
void set_scalar(Slicer *s, Place place, Value *value);

/* The number of a place's element within its slice, and of its scalar within the element. */
Value *element_number(const Slicer *s, const Place *place);
Value *scalar_number(const Slicer *s, const Place *place);

#endif
