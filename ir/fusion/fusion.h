/* The parts of the fuse pass. Each step finds one thing to fuse and rebuilds the function. */
#ifndef IR_FUSION_FUSION_H
#define IR_FUSION_FUSION_H

#include "ir/rewrite.h"

/* Inlines one map into all that read its temporaries. Returns false, having explained why the
 * others are stored, if there is none. */
bool fuse_a_producer(Function *function);

/* Joins two operations over the same elements that share a stream. */
bool fuse_siblings(Function *function);

/* The distinct streams whose elements or memory `op`, or anything inside it, uses. */
Values used_streams(Arena *arena, const Op *op);
Values loaded_streams(Arena *arena, const Op *operation);
bool any_alias(Values a, Values b);

/* Whether `op`, or anything inside it, ends one of `streams` where the release pass cannot move it.
 */
bool may_release(const Op *op, Values streams);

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
Value *find_stored(StoredValues stored, const Op *load);

const char *joined_name(Function *function, const Op *first, const Op *second);

#endif
