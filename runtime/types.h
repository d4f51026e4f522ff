/* Element types as callers state them, and whether they are what a parameter wants. */
#ifndef RUNTIME_TYPES_H
#define RUNTIME_TYPES_H

#include "runtime/errors.h"

/* What the address of an element must be a multiple of, as far as the type tells. */
size_t type_alignment(sk_type type);

Phrase type_phrase(sk_type type);
Phrase data_type_phrase(const sk_data_type *type);

/* Whether a stream of `given` may be passed for a parameter of `wanted` in `module`. */
bool type_fits(sk_type given, const sk_data_type *wanted, const sk_module *module);

/* Whether elements of one type may be copied to a stream of the other. */
bool types_agree(sk_type a, sk_type b);

#endif
