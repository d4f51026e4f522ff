/* What the lexer keeps so that host code can be printed as written. Host code is analysed as
 * preprocessed tokens; the pieces say what else stood in the files between those tokens. */
#ifndef LEXER_HOST_SOURCE_H
#define LEXER_HOST_SOURCE_H

#include "lexer/token.h"

typedef enum {
    PIECE_EXPANSION, /* a macro with its arguments, which became `token_count` tokens */
    PIECE_DIRECTIVE,
    PIECE_PRAGMA,
    PIECE_ONCE,           /* #pragma once */
    PIECE_SKIPPED,        /* text in a false conditional, which the C compiler may find true */
    PIECE_INCLUDE,        /* the directive; the pieces of `file` follow */
    PIECE_END_OF_FILE,    /* of the innermost include, and last of the main file */
    PIECE_REPEAT_INCLUDE, /* of a `file` that is read only once */
} PieceKind;

typedef struct {
    PieceKind kind;
    bool is_uncertain;       /* skipped by a test of a macro that the C compiler may know */
    uint32_t offset, length; /* in the file being read at that point */
    int position;            /* how many tokens came before it */
    int token_count;
    union {
        const SourceFile *file;
        const Token *tokens; /* of skipped text, unexpanded and followed by a TOKEN_END */
        const char *defined; /* the macro that a directive in skipped text would define, or NULL */
    };
} Piece;

/* One file-scope declaration: tokens `first` to `end` - 1. */
typedef struct {
    int first, end;
    bool is_for_host; /* false for device declarations and the constants that only they use */
} Span;

/* Where host code calls a template. */
typedef struct {
    const char *entry; /* the instance's name */
    int token_count;   /* of the template's name and arguments */
} InstanceUse;

typedef struct HostText {
    Names *names;
    const Token *tokens; /* followed by a TOKEN_END */
    int token_count;
    LIST(Piece) pieces;
    LIST(Span) spans;
    const char *predefined; /* a line such as "M_PI 3.14" for each macro that device code gets */
    LIST(const char *) given_macros;  /* "N 5", from -D */
    LIST(const char *) feature_tests; /* "_GNU_SOURCE 1": definitions that must precede headers */
    Map mentioned;                    /* identifiers in host code */
    Map device_mentions;              /* and in device code, or in what that uses */
    Map declared;                     /* the names that host code declares at file scope */
    Map macros;                       /* the names that the source gives to #define */
    Map tested_macros;                /* and those that it asks about in conditions */
    Map device_macros; /* used by device code, and defined where the C compiler may know better */
    Map device_names;  /* a Piece of skipped text to the name it declares, which device code uses */
    Map instance_uses; /* by the Token of the name; the checker fills it */
    bool has_code;     /* more than device and shared declarations */
} HostText;

/* 1 for an opening bracket of any shape, -1 for a closing one, otherwise 0. */
static inline int bracket_step(const Token *token)
{
    static const signed char STEPS[256] = {
        ['('] = 1, ['['] = 1, ['{'] = 1, [')'] = -1, [']'] = -1, ['}'] = -1};
    return STEPS[(unsigned char)token->text[0]];
}

/* The token after the bracket that closes `opening`, or the TOKEN_END. */
const Token *skip_brackets(const Token *opening);

/* An identifier that is not one of C's keywords, or GCC's. */
bool token_is_name(const Token *token);

/* 0 unless it names a vector type. */
int vector_width(const Token *token);
bool is_bfloat16_name(const Token *token); /* of the scalar or a vector */

#endif
