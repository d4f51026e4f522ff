/* The parts of the fuse pass. Each step finds something to fuse and rebuilds the function. */
#ifndef IR_FUSION_FUSION_H
#define IR_FUSION_FUSION_H

#include "ir/rewrite.h"

/* In ops, for one element of a reader. */
enum { MAX_RECOMPUTED = 640 };

/* What the pass has spent on a function, in ops. */
typedef struct {
    int64_t copied, searched;
} Effort;

bool can_go_on(const Effort *effort);

/* Inlines a map, or in a long pipeline several, into all that read its temporaries. Returns false,
 * having explained why the others are stored, if there is none. */
bool fuse_producers(Function *function, Effort *effort);

/* Whether, once that finds nothing, it would for a GPU alone. */
bool gpu_fuses_more(Function *function, Effort *effort);

/* Joins two operations over the same elements that share a stream. */
bool fuse_siblings(Function *function);

typedef struct {
    const Op *first, *last; /* that use its elements or memory, at any depth */
    bool has_other_names;   /* a view of it, or a variable that was swapped */
} Uses;

/* Maps each stream to its Uses. */
Map find_uses(Arena *arena, const Function *function);

/* The distinct streams whose elements or memory `op`, or anything inside it, uses. */
Values used_streams(Arena *arena, const Op *op);
Values loaded_streams(Arena *arena, const Op *operation);
bool any_alias(Values a, Values b);

/* Whether `op`, or anything inside it, ends one of `streams` where the release pass cannot move it.
 */
bool may_release(const Op *op, Values streams);

/* Whether a place in the view is quickly turned into one in the stream that it is a view of. */
bool is_transparent(const Op *view);

/* Whether that takes a division, for a temporary or a transparent view of one. */
bool divides_rows(const Value *stream);

/* The same element in the stream at the root of the views, which are all transparent. */
Place place_in_root(Builder *b, Place place);

/* Whether every load from anything that may alias `stream` is of that stream's own element. */
bool loads_only_in_place(const Op *operation, Value *stream);

/* What one inlined body stored at its position. */
typedef struct {
    Value *stream; /* in the old function */
    int offset;
    Value *value; /* as a load would give it back */
} Stored;

typedef LIST(Stored) StoredValues;

void note_store(Rewriter *r, const Op *store, StoredValues *stored);
Value *find_stored(StoredValues stored, const Value *stream, int offset);

const char *joined_name(Function *function, const Op *first, const Op *second);

#endif
