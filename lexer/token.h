/* Preprocessed tokens, and the split of a file into what the device and the host see. */
#ifndef LEXER_TOKEN_H
#define LEXER_TOKEN_H

#include "support/diagnostics.h"
#include "support/map.h"
#include "support/options.h"

#include <string.h>

/* Keywords are identifiers here: most of SK's words count only in their place. */
typedef enum {
    TOKEN_END,
    TOKEN_IDENTIFIER,
    TOKEN_NUMBER, /* a preprocessing number, still text */
    TOKEN_CHARACTER,
    TOKEN_STRING,
    TOKEN_PUNCTUATOR,
    TOKEN_STRAY, /* a character that belongs to no token */
} TokenKind;

/* Packed, as a source within the limit may have 16 million of them. */
typedef struct __attribute__((packed)) {
    const char *text;  /* interned; literals keep their quotes */
    Location location; /* for a token from a macro's body, where the macro is used */
    TokenKind kind : 4;
    bool follows_space : 1, starts_line : 1, from_macro : 1;
    bool never_expands : 1; /* named a macro during that macro's own expansion */
} Token;

static inline bool token_is(const Token *token, const char *text)
{
    return token->text[0] == text[0] && !strcmp(token->text, text);
}

/* `words` has a space before and after each word. */
bool token_is_among(const Token *token, const char *words);

static inline bool is_typeof(const Token *token)
{
    return token_is(token, "typeof") || token_is(token, "__typeof__");
}

typedef enum {
    DECLARATION_DEVICE, /* a kernel, reduction or pipeline; its prototype, template or `using` */
    DECLARATION_SHARED, /* a typedef, struct, enum or const: parsed only if device code uses it */
} DeclarationKind;

/* One file-scope declaration that device code can see, through its last `;` or `}`. */
typedef struct {
    DeclarationKind kind;
    const Token *tokens;
    int token_count;
    bool is_included;
    const char *comment;      /* the text of the comment just above it, or NULL */
    LIST(const char *) names; /* of a shared one: the identifiers and tags it may declare */
} Declaration;

/* `using name = ...;` */
static inline bool is_alias_declaration(const Declaration *declaration)
{
    return declaration->kind == DECLARATION_DEVICE && declaration->token_count > 2 &&
           token_is(declaration->tokens, "using") && token_is(declaration->tokens + 2, "=");
}

typedef struct {
    const SourceFile *file;
    bool is_brook;                       /* .br: the allowances for Brook programs apply */
    LIST(Declaration) declarations;      /* in source order */
    LIST(const char *) dependencies;     /* every file read from disk, for -MD */
    LIST(const char *) scan_operators;   /* first arguments of streamScan in host code */
    LIST(const char *) serial_operators; /* last arguments of streamGatherOp and streamScatterOp */
    bool has_main;
    struct HostText *host; /* what backends/host needs to reproduce the host code */
} Unit;

/* Reads, preprocesses and splits a file. NULL if it cannot be read; otherwise faults are only
 * reported, so that parsing can go on to find more. */
Unit *read_unit(Names *names, Diagnostics *diagnostics, const Options *options, const char *path);

/* The same for text in memory; `path` names it and places its includes. */
Unit *read_unit_from_memory(Names *names, Diagnostics *diagnostics, const Options *options,
                            const char *path, const char *bytes, size_t length);

/* The same for a file of the standard library, such as "math/float.sk". NULL if there is none. */
Unit *read_library_unit(Names *names, Diagnostics *diagnostics, const char *name);

/* Whether the interned identifier `name` occurs in host code. */
bool unit_host_mentions(const Unit *unit, const char *name);

#endif
