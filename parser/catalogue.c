#include "parser/catalogue.h"

#include "parser/checker.h"

static ListedRoutine describe(Arena *arena, const Symbol *symbol, const Declaration *declaration)
{
    const Routine *routine = symbol->routine;
    ListedRoutine listed = {.name = symbol->name,
                            .comment = declaration->comment ? declaration->comment
                                                            : routine->declaration->comment,
                            .kind = routine->kind,
                            .location = symbol->location,
                            .is_included = declaration->is_included};
    for (int i = 0; is_template(routine) && i < routine->template_syntax.count; i++) {
        const Stmt *syntax = routine->template_syntax.items[i];
        const Declarator *parameter = syntax->declarators.items[0];
        const Expr *fallback = parameter->initialiser;
        LIST_PUSH(
            arena, listed.template_parameters,
            (TemplateParameter){parameter->name, !syntax->specifiers,
                                fallback ? source_on_one_line(arena, fallback->location) : NULL});
    }
    for (int i = 0; i < routine->parameters.count; i++) {
        const Symbol *parameter = routine->parameters.items[i];
        int deduced = is_template(routine) ? deduced_parameter(routine, i) : -1;
        LIST_PUSH(
            arena, listed.parameters,
            (ListedParameter){parameter->name, parameter_text(arena, routine, parameter),
                              parameter->role, parameter->brackets,
                              deduced < 0 ? NULL : listed.template_parameters.items[deduced].name});
    }
    return listed;
}

Catalogue list_routines(Names *names, Diagnostics *diagnostics, const Unit *unit)
{
    Checker *c = checker_create(names, diagnostics, types_create(names->arena), unit);
    Catalogue catalogue = {0};
    LIST_EACH (declaration, unit->declarations) {
        const char *name =
            declaration->kind == DECLARATION_DEVICE ? routine_name(declaration) : NULL;
        const Symbol *symbol = name ? look_up(c, name) : NULL;
        if (!symbol || symbol->kind != SYMBOL_ROUTINE)
            continue;
        const Routine *routine = symbol->routine;
        bool is_offered = symbol->alias
                              ? symbol->alias == declaration
                              : routine->declaration == declaration && !routine->is_static;
        if (is_offered && routine->body && !routine->is_helper)
            LIST_PUSH(c->arena, catalogue, describe(c->arena, symbol, declaration));
    }
    return catalogue;
}
