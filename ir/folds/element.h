/* What the code for one element does, and so how many elements a thread should take at once. */
#ifndef IR_FOLDS_ELEMENT_H
#define IR_FOLDS_ELEMENT_H

#include "ir/builder.h"

/* Anything but setting its own arrays. Pushes do not count. */
bool has_effects(const Region *region);

/* The consecutive elements that fill whole 16-byte accesses of every stream that the region reads
 * or writes at its position; 0 if there is no such stream. */
int packing_width(const Region *region);

/* A power of two, at most `limit`: the elements that make up `bytes` of the widest such stream,
 * or fewer if that many copies of `cost` ops would be too much code. */
int batch_size(const Region *region, int bytes, int cost, int limit);

/* The same for elements of a known size. */
int batch_of(int element_size, int bytes, int cost, int limit);

/* Emits the loads that `region` always makes at `position`. When it is inlined there later it finds
 * them done, so the loads of a whole batch are in flight before its first branch or store. */
void start_loads(Builder *b, const Region *region, Value *const position[AXES]);

/* A draft that computes and pushes the same values, but changes no stream. A scatter that it uses
 * as working storage is replaced by a copy, which is added to `copies`. */
Op *rehearsal_of(Builder *b, const Op *draft, Values *copies);

#endif
