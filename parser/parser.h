/* Parses one file-scope declaration. */
#ifndef PARSER_PARSER_H
#define PARSER_PARSER_H

#include "parser/ast.h"

/* A question about a name at file scope. */
typedef bool NameTest(void *context, const char *name);

typedef struct {
    /* Set by the caller. */
    Arena *arena;
    Diagnostics *diagnostics;
    const Declaration *input;
    NameTest *is_type, *is_routine;
    void *context;

    /* The result: at most one of the first three. */
    Routine *routine;
    Stmt *declaration;
    Declarator *alias; /* using name = initialiser; */
    bool has_errors;

    int *symbols; /* the grammar's symbol for each token */
    int next;
} Parser;

void parse_declaration(Parser *parser);

/* For the grammar. `expected` is NULL if nothing in particular was. */
void report_syntax_error(Parser *parser, const char *expected);

#endif
