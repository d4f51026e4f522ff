/* What a file offers to callers, templates included, found without checking any body. */
#ifndef PARSER_CATALOGUE_H
#define PARSER_CATALOGUE_H

#include "parser/ast.h"

typedef struct {
    const char *name;
    bool is_type;         /* or else an integer */
    const char *fallback; /* its default as written, or NULL */
} TemplateParameter;

typedef struct {
    const char *name, *declaration;
    ParameterKind kind;
    int brackets;
    const char *deduces; /* the template parameter that is its type, or NULL */
} ListedParameter;

typedef struct {
    const char *name, *comment;
    RoutineKind kind;
    Location location;
    bool is_included;
    LIST(TemplateParameter) template_parameters;
    LIST(ListedParameter) parameters;
} ListedRoutine;

typedef LIST(ListedRoutine) Catalogue;

/* Every routine and `using` name that is not static and can be an entry, in source order. Faults
 * in their signatures are reported. */
Catalogue list_routines(Names *names, Diagnostics *diagnostics, const Unit *unit);

#endif
