/* Loops that read back a scatter as they write it. */
#ifndef IR_TRANSFORM_RECURRENCES_H
#define IR_TRANSFORM_RECURRENCES_H

#include "ir/transform/assumptions.h"

/* Assumes that such a loop stays inside the scatter, and carries what one turn stores for the next
 * to read. `map` is a draft whose loops are counted, and are not inside anything. */
Specialised carry_recurrences(Builder *b, const Op *map);

/* Whether every turn of the loop around `access` has an element of that stream to itself, and reads
 * its scalars only before it sets them, once each. Turns may then do so in any order. */
bool has_own_elements(const Op *access);

#endif
