/* File-scope declarations, told apart by their brackets and a few words, without parsing them. */
#ifndef LEXER_OUTLINE_H
#define LEXER_OUTLINE_H

#include "lexer/host_source.h"

typedef enum {
    OUTLINE_DEVICE,
    OUTLINE_TYPE,     /* a typedef, or the definition of a struct, union or enum */
    OUTLINE_CONSTANT, /* a const variable with its value */
    OUTLINE_SUPPLIED, /* a Brook program's own typedef of a vector */
    OUTLINE_HOST,
    OUTLINE_EMPTY, /* lone semicolons */
} OutlineKind;

typedef struct {
    OutlineKind kind;
    const Token *first, *end;
    LIST(const char *) names;     /* types, tags, enumerators and constants */
    LIST(const char *) variables; /* and functions */
    bool has_body;
} Outline;

/* The declaration that starts at `first`, which is not the TOKEN_END. */
Outline read_outline(Arena *arena, Diagnostics *diagnostics, const Token *first);

/* The comment that ends on the line above `at`, without its marks, or NULL. */
const char *comment_above(Arena *arena, Location at);

#endif
