/* Parses and type-checks a unit, as far as it is used. */
#ifndef PARSER_CHECK_H
#define PARSER_CHECK_H

#include "parser/ast.h"
#include "parser/types.h"

typedef struct Checker Checker;

/* Only indexes the unit's declarations by name. */
Checker *checker_create(Names *names, Diagnostics *diagnostics, Types *types, const Unit *unit);

/* A routine under a name by which host code may call it. */
typedef struct {
    const char *name, *comment;
    Location location;
    Routine *routine;
    bool is_exported;
    bool is_scanned; /* host code gives it to streamScan */
} Callable;

typedef LIST(Callable) Callables;

/* From now on, a plain loop that would pass as a `fast for` gets ORDER_FREED. */
void free_plain_loops(Checker *c);

/* Checks the file's own routines, the included ones that host code names, and all that they use.
 * Gives those that become entries. */
Callables check_unit(Checker *c);

/* The same for just the routine that `request` names, as in Options.instance. */
Callables check_request(Checker *c, const char *request);

/* Checks one routine and all that it uses. NULL if there is none. `name` is interned. */
Routine *check_routine_named(Checker *c, const char *name);

/* The variable, gather or stream of which a checked expression is a part or view, or NULL. */
Symbol *root_symbol(const Expr *expr);

/* Whether this is `c ? a : b` on whole streams. Its root symbol, that of `a`, serves for messages.
 */
bool is_stream_choice(const Expr *expr);

const Expr *without_conversion(const Expr *expr); /* looks through one, if it is one */

bool is_written_role(ParameterKind role);

/* The type itself, with `float` for each storage type in it. */
const DataType *derivative_type(Types *types, const DataType *type);

/* A printf format that prints just `text`. */
const char *literal_format(Arena *arena, const char *text);

/* The source at a location, with each run of white space as one space. */
const char *source_on_one_line(Arena *arena, Location at);

#endif
