/* Every name that a unit's device code can see, for editors. It is found in the syntax alone, so it
 * covers templates, what is never used, and as much of a faulty source as can be parsed. */
#ifndef PARSER_DEFINITIONS_H
#define PARSER_DEFINITIONS_H

#include "lexer/token.h"

typedef struct {
    const char *name;
    const char *kind; /* routine, parameter, variable, constant, type, field, macro or builtin */
    const char *declaration; /* as written, on one line */
    const char *comment;     /* or NULL */
    const char *type;    /* the name of its type, or for a struct its fields' `owner`; or NULL */
    const char *owner;   /* of a field */
    const char *deduced; /* its type, if `auto` or `typeof` stands for that; else NULL */
    Location location;   /* no file for what is built in */
    Location scope;      /* what a local is visible to the end of; else no file */
} Definition;

typedef LIST(Definition) Definitions;

/* Reports no faults. Locals are listed only for the unit's own file. */
Definitions list_definitions(Names *names, const Unit *unit);

#endif
