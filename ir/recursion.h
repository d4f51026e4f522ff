/* A recursive pipeline cannot be inlined, so its body is a function of its own, a *level*, which
 * INVOKE calls. A level has a private Entry whose parameters are flat: one for each operand of the
 * INVOKE, then a PARAMETER_RESULT for each of its results. Passes treat it like any pipeline. */
#ifndef IR_RECURSION_H
#define IR_RECURSION_H

#include "ir/builder.h"

enum { RECURSION_DEPTH_LIMIT = 64 };

/* Its parameters and body are yet to be added. A constant or result is an int, long, float or
 * double; a result with no type is a stream. */
Entry *level_create(Module *module, const char *name, Location location);

Op *ir_invoke(Builder *b, Entry *level, Values arguments);

/* The kind of the parameter that takes an operand of an INVOKE. */
ParameterKind invoked_kind(const Op *invoke, int operand);

/* Whether `op` is an INVOKE that may write that operand, or replace it. */
bool invoke_writes(const Op *op, int operand);

/* Whether `op` is an INVOKE that takes over that operand, and gives a stream in its place. */
bool invoke_replaces(const Op *op, int operand);

/* Drops every function that `entry` does not need. */
void keep_only_entry(Module *module, const Entry *entry);

#endif
