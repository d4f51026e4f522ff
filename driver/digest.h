/* A 128-bit hash that names builds. It guards against accidents, not against an adversary. */
#ifndef DRIVER_DIGEST_H
#define DRIVER_DIGEST_H

#include "lexer/token.h"

typedef struct {
    unsigned __int128 value;
} Digest;

enum { DIGEST_DIGITS = 32 };

Digest digest_start(void);
void digest_add(Digest *digest, const void *bytes, size_t size);
void digest_add_string(Digest *digest, const char *string); /* accepts NULL */

/* Which file a path leads to and when it last changed, or that there is none. */
void digest_add_stamp(Digest *digest, const char *path);

/* All that the preprocessor read, and all that it made of it. */
void digest_add_unit(Digest *digest, const Unit *unit);

const char *digest_text(Arena *arena, Digest digest);

#endif
