/* Parses and type-checks a unit, as far as it is used. */
#ifndef PARSER_CHECK_H
#define PARSER_CHECK_H

#include "parser/ast.h"
#include "parser/types.h"

typedef struct Checker Checker;

/* Only indexes the unit's declarations by name. */
Checker *checker_create(Names *names, Diagnostics *diagnostics, Types *types, const Unit *unit);

/* Checks the file's own routines, the included ones that host code names, and all that they use.
 * Gives those of the first two kinds, in source order. */
Routines check_unit(Checker *c);

/* Checks one routine and all that it uses. NULL if there is none. `name` is interned. */
Routine *check_routine_named(Checker *c, const char *name);

/* The variable, gather or stream of which a checked expression is a part or view, or NULL. */
Symbol *root_symbol(const Expr *expr);

/* Whether this is `c ? a : b` on whole streams. Its root symbol, that of `a`, serves for messages.
 */
bool is_stream_choice(const Expr *expr);

const Expr *without_conversion(const Expr *expr); /* looks through one, if it is one */

bool is_written_role(ParameterKind role);

/* A printf format that prints just `text`. */
const char *literal_format(Arena *arena, const char *text);

/* The source at a location, with each run of white space as one space. */
const char *source_on_one_line(Arena *arena, Location at);

#endif
