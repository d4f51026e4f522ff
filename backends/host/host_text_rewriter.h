/* What the parts of the host-text rewriter share. It works on preprocessed tokens, and only says
 * what to print in place of some of them. */
#ifndef BACKENDS_HOST_HOST_TEXT_REWRITER_H
#define BACKENDS_HOST_HOST_TEXT_REWRITER_H

#include "backends/host/host_text.h"
#include "lexer/host_source.h"

/* The file's tokens, or those of one stretch of skipped text. Past the last is a TOKEN_END. */
typedef struct {
    const Token *tokens;
    int count;
    int *partners;             /* of each bracket: the other one, or `count`; else 0 */
    const char **replacements; /* of each token, or NULL to keep it */
} Run;

/* The entries that one name stands for, as indices in the module, or -1. */
typedef struct {
    int call, to_stream, scan;
    bool is_called, is_scanned;
} Callee;

typedef enum { SCOPE_FILE, SCOPE_BLOCK, SCOPE_FOR, SCOPE_PARAMETERS, SCOPE_MEMBERS } ScopeKind;

/* What surrounds the token being read. Braces are -1 if there is none in this run. */
typedef struct {
    ScopeKind kind;
    int end;      /* of the scope */
    int block;    /* the innermost brace that holds statements */
    int function; /* the brace that opens the function's body */
} Place;

typedef enum {
    VARIABLE_OTHER,    /* not one stream: it only hides an outer name */
    VARIABLE_OWNER,    /* declared with extents */
    VARIABLE_HANDLE,   /* declared with <> */
    VARIABLE_FUNCTION, /* a local prototype or function pointer */
} VariableKind;

typedef struct Variable {
    VariableKind kind;
    int name, value, end; /* of the declarator, as token numbers; `value` is 0 if there is none */
    Place place;
    bool is_static, is_assigned;
    int stream_depth; /* 1 for a stream or its typedef, plus 1 for each `*` or `[]`; else 0 */
    struct Variable *hidden;
} Variable;

typedef struct {
    int equals;
    const Variable *target;
} Assignment;

typedef struct {
    Arena *arena;
    Diagnostics *diagnostics;
    const Unit *unit;
    const Module *module;
    Run run;
    Map callees;   /* name -> Callee */
    Map variables; /* names that something other than a stream has been declared by */
    Map streams;
    Map type_codes;   /* typedef name -> "SK_HALF" or "SK_INT", where C's type does not tell */
    int dynamic_end;  /* up to here, a file-scope initialiser has been moved into a function */
    int global_count; /* of global streams */
    bool is_cpp, has_bfloat16_stream;
    Place place;
    Map visible; /* name -> the latest Variable of the run */
    LIST(Variable *) stream_variables;
    LIST(Assignment) assignments;
} Rewriter;

enum { MOST_ARGUMENTS = 257, MOST_AXES = 4 };

/* Argument i lies between the tokens marks[i] and marks[i + 1]. */
typedef struct {
    int count;
    int marks[MOST_ARGUMENTS + 2];
} Arguments;

/* A TOKEN_END on either side of the run. */
static inline const Token *token_at(const Rewriter *r, int at)
{
    return &r->run.tokens[at >= 0 && at < r->run.count ? at : r->run.count];
}

static inline bool is_at(const Rewriter *r, int at, const char *text)
{
    return token_is(token_at(r, at), text);
}

/* host_text.c; `definition` is a name, perhaps with parameters, then a space and the text. */
void print_default_macro(Text *out, const char *definition);

/* host_text_tokens.c */
Run make_run(Arena *arena, const Token *tokens, int count);
bool is_among_at(const Rewriter *r, int at, const char *words);
int step_over(const Rewriter *r, int at); /* the next token outside any bracket that opens here */
bool split_arguments(const Rewriter *r, int opening, Arguments *arguments);
void replace_token(Rewriter *r, int at, const char *format, ...) PRINTF_LIKE(3);
void erase_tokens(Rewriter *r, int first, int end);
void insert_before(Rewriter *r, int at, const char *format, ...) PRINTF_LIKE(3);
void insert_after(Rewriter *r, int at, const char *format, ...) PRINTF_LIKE(3);
const char *printed_text(const Rewriter *r, int at);

/* host_text_walk.c */
void rewrite_tokens(Rewriter *r, int first, int end, ScopeKind scope);

/* host_text_streams.c; returns the first stream that the declaration at `at` owns, or -1. */
int rewrite_declaration(Rewriter *r, int at);

/* host_text_views.c */
void rewrite_view(Rewriter *r, int dot);
void rewrite_slice(Rewriter *r, int bracket);

/* host_text_variables.c */
void declare_variable(Rewriter *r, Variable variable); /* sets its place */
bool names_stream(const Rewriter *r, int at);
bool names_local_function(const Rewriter *r, int at);
int stream_depth_of(const Rewriter *r, int name); /* as in Variable; 0 where it is declared */
void follow_stream_name(Rewriter *r, int at);
void hold_assigned_streams(Text *globals, Rewriter *r); /* after all other rewriting */

/* host_text_calls.c */
void find_callees(Rewriter *r);
void rewrite_call(Rewriter *r, int at);
void print_callees(Text *out, const Rewriter *r);

/* host_text_vectors.c */
void rewrite_constructor(Rewriter *r, int at, bool is_constant);
void rewrite_constructed_variable(Rewriter *r, int type, int name); /* C++'s `float2 v(1, 2)` */

/* host_text_names.c */
void print_short_names(Text *out, const Rewriter *r);
bool is_supplied_function(const Token *token);

/* host_text_print.c; `skipped` has a Run for each Piece of skipped text. */
void print_rewritten(Text *out, const Rewriter *r, const Map *skipped);

#endif
