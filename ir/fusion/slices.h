/* A pipeline's loop whose maps use only their own row, or their own plane, of what they write. A
 * group can then run the whole loop for a few such slices, which stay in its shared memory. */
#ifndef IR_FUSION_SLICES_H
#define IR_FUSION_SLICES_H

#include "ir/builder.h"

typedef struct {
    Value *stream;
    bool is_fresh;       /* it is all zeros when the span begins */
    bool is_overwritten; /* by the first member that uses it */
    bool is_needed;      /* afterwards, by this name */
} Slot;

/* The loop, with the neighbouring maps and copies that use its streams. */
typedef struct {
    Op *first, *loop, *last;
    int axes;         /* of a slice: 1 or 2 */
    LIST(Slot) slots; /* the streams from outside that are kept on the chip */
    Map is_slotted;   /* those, and every other name that they go by */
    Map goes_ahead;   /* ops among the members that only describe streams, and need none of them */
    Values written, read; /* the other streams */
    Values results;       /* the slots' names from within the span that are used afterwards */
    MemoryType type;      /* of every scalar in the slots */
    int element_size;
    bool has_inner_loops, has_scatters; /* in its maps */
    bool leaves_slots;                  /* a map uses some other stream */
} Span;

/* Maps the first op of each span to it. See find_uses. */
Map find_spans(Arena *arena, const Function *function, const Map *uses);

/* The stream that a snapshot is of, or `stream` itself. */
Value *without_snapshot(Value *stream);

#define SPAN_EACH(op, span) for (Op *op = (span)->first; op != (span)->last->next; op = op->next)

#endif
