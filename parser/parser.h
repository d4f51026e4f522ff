/* Parses one file-scope declaration. */
#ifndef PARSER_PARSER_H
#define PARSER_PARSER_H

#include "parser/ast.h"

/* Whether `name` is a type at file scope. */
typedef bool TypeTest(void *context, const char *name);

typedef struct {
    /* Set by the caller. */
    Arena *arena;
    Diagnostics *diagnostics;
    const Declaration *input;
    TypeTest *is_type;
    void *context;

    /* The result: at most one of the first two. */
    Routine *routine;
    Stmt *declaration;
    bool has_errors;

    int *symbols; /* the grammar's symbol for each token */
    int next;
} Parser;

void parse_declaration(Parser *parser);

/* For the grammar. `expected` is NULL if nothing in particular was. */
void report_syntax_error(Parser *parser, const char *expected);

#endif
