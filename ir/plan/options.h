/* --schedule=key=N,..., which replaces the planner's choices for tuning and tests. */
#ifndef IR_PLAN_OPTIONS_H
#define IR_PLAN_OPTIONS_H

#include "ir/builder.h"

/* The value of `key`, else `otherwise`. */
int schedule_option(const Builder *b, const char *key, int otherwise);

/* Takes VARIANT_FIELD=N, if N is in range, and a power of two unless `most` is odd. */
void override_size(const Builder *b, const char *variant, const char *field, int *size, int least,
                   int most);

/* Warns of keys that nothing reads. */
void check_schedule_keys(const Module *module);

#endif
