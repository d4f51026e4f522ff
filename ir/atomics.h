/* What a schedule needs to gather atomic updates in a private table, and apply each total once. */
#ifndef IR_ATOMICS_H
#define IR_ATOMICS_H

#include "ir/builder.h"

/* Whether two ATOMICs may share a table: they have the same stream, type and update. */
bool are_like_updates(const Op *first, const Op *second);

/* Whether constants keep two accesses to a stream from ever meeting. */
bool are_always_apart(const Op *first, const Op *second);

/* A table of 32-bit updates combines its entries with Access.update, starting from the empty one.
 * Hardware has no atomic min or max of floats, so their entries are integers in the same order. */
Value *empty_entry(Builder *b, Access access);
Value *entry_of_value(Builder *b, Access access, Value *value);
Value *value_of_entry(Builder *b, Access access, Value *entry);

#endif
