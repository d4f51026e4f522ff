/* Which streams an op touches, and whether two may share memory. */
#ifndef IR_STREAMS_H
#define IR_STREAMS_H

#include "ir/builder.h"

/* The stream that `stream` is a view of, or itself. */
Value *stream_root(Value *stream);

/* Distinct parameters count as apart: the runtime has separated them, but for in-place use. */
bool may_alias(Value *a, Value *b);

/* The same, but an input may be used in place. */
bool may_overlap(Value *a, Value *b);

/* Whether it is a temporary marked `: stored`. */
bool is_declared_stored(const Value *stream);

/* Whether a host op touches no elements, and so may run ahead of launches. */
bool describes_streams(const Op *op);

/* The distinct streams that `op`, or anything inside it, writes. */
Values written_streams(Arena *arena, const Op *op);

/* Whether `value` maps a position to an input that is repeated or resized. */
bool is_input_index(const Value *value);

/* Whether `subscript` is the position of `operation` on `axis`, or an input's repeat of it. */
bool is_own_position(const Op *operation, const Value *subscript, int axis);
bool is_own_element(const Op *operation, const Op *access);

/* The outputs that a stream operation sets entirely, without reading them. */
Values overwritten_streams(Arena *arena, const Op *operation);

bool contains_value(Values values, const Value *value);

/* The product of four extents, as an i64. */
Value *element_count(Builder *b, Value *const extents[AXES]);

/* The value of an iterator at a load's place. */
Value *iterator_element(Builder *b, Place place, bool is_one_dimensional);

#endif
