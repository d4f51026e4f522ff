/* Decides which routines become entries: a file's own, or the one that --instance asks for. */
#include "lexer/host_source.h"
#include "parser/checker.h"

#include <string.h>

static bool is_scan_operator(const Unit *unit, const char *name)
{
    LIST_EACH (each, unit->scan_operators)
        if (*each == name)
            return true;
    return false;
}

/* Only a helper may write to an array parameter that is not `out`: its own copy. */
static bool writes_to_gather(const Routine *routine)
{
    LIST_EACH (parameter, routine->parameters)
        if ((*parameter)->role == PARAMETER_GATHER && (*parameter)->is_assigned)
            return true;
    return false;
}

static Callable callable_of(const Symbol *symbol, Routine *routine)
{
    const Declaration *declaration = symbol->alias ? symbol->alias : routine->declaration;
    return (Callable){
        .name = symbol->name,
        .comment = declaration->comment ? declaration->comment : routine->declaration->comment,
        .location = symbol->location,
        .routine = routine,
        .is_exported = (symbol->alias || !routine->is_static) && !declaration->is_included};
}

static bool is_entry(const Unit *unit, const Callable *callable)
{
    const Routine *routine = callable->routine;
    if (routine->is_helper || (routine->is_called && writes_to_gather(routine)))
        return false;
    return (routine->body && callable->is_exported) || unit_host_mentions(unit, callable->name);
}

Callables check_unit(Checker *c)
{
    Callables declared = {0}, entries = {0};
    LIST_EACH (declaration, c->unit->declarations) {
        if (declaration->kind != DECLARATION_DEVICE)
            continue;
        const char *name = routine_name(declaration);
        if (declaration->is_included && (!name || !unit_host_mentions(c->unit, name)))
            continue;
        Routine *routine = name ? check_routine_named(c, name) : NULL;
        if (!name)
            check_file_declaration(c, declaration);
        const Symbol *symbol = routine && !is_template(routine) ? look_up(c, name) : NULL;
        if (symbol && (symbol->alias ? symbol->alias : routine->declaration) == declaration)
            LIST_PUSH(c->arena, declared, callable_of(symbol, routine));
    }
    LIST_EACH (callable, declared) {
        callable->is_scanned = is_scan_operator(c->unit, callable->name);
        if (is_entry(c->unit, callable))
            LIST_PUSH(c->arena, entries, *callable);
    }
    add_host_instances(c, &entries);
    LIST_EACH (callable, declared)
        if (!callable->routine->cause)
            check_can_run(c, callable->routine);
    return entries;
}

static int parameter_named(const Routine *routine, const char *name)
{
    for (int i = 0; i < routine->parameters.count; i++)
        if (routine->parameters.items[i]->name == name)
            return i;
    return -1;
}

static int start_of_clues(const Token *tokens, int count)
{
    for (int i = count - 1; i > 0 && !token_is(&tokens[i], ">"); i--)
        if (token_is(&tokens[i], "("))
            return i;
    return count;
}

/* Reads `(name=type, ...)`, which ends the request. NULL after an error. */
static Clue *read_clues(Checker *c, const Routine *routine, const Token *token)
{
    Clue *clues = NEW_ARRAY(c->arena, Clue, routine->parameters.count + 1);
    if (token->kind == TOKEN_END || token_is(token + 1, ")"))
        return clues;
    for (; token_is(token, "(") || token_is(token, ","); token += 4) {
        if (token[1].kind != TOKEN_IDENTIFIER || !token_is(token + 2, "=") ||
            token[3].kind != TOKEN_IDENTIFIER)
            break;
        int index = parameter_named(routine, token[1].text);
        const DataType *type = look_up_type(c, token[3].text);
        if (index < 0)
            report_error(c->diagnostics, token[1].location, "'%s' has no parameter '%s'",
                         routine->name, token[1].text);
        else if (!type)
            report_unknown_name(c, token[3].location, token[3].text, WANT_TYPE);
        if (index < 0 || !type)
            return NULL;
        bool is_value = routine->parameters.items[index]->role == PARAMETER_CONSTANT;
        clues[index] = (Clue){is_value ? CLUE_VALUE : CLUE_EXACT, type, NULL};
    }
    if (token_is(token, ")") && token[1].kind == TOKEN_END)
        return clues;
    report_error(c->diagnostics, token->location, "expected a list such as (a=float, b=fixed3)");
    return NULL;
}

/* A copy of a checked reduction, whose result is a stream. */
static Routine *reducing_to_stream(Checker *c, const Routine *reduction)
{
    Routine *copy = arena_copy(c->arena, reduction, sizeof *reduction);
    copy->parameters = (Symbols){0};
    LIST_EACH (each, reduction->parameters) {
        Symbol *parameter = *each;
        if (parameter == reduction->accumulator) {
            parameter = copy->accumulator = arena_copy(c->arena, parameter, sizeof *parameter);
            parameter->role = PARAMETER_OUTPUT;
        }
        LIST_PUSH(c->arena, copy->parameters, parameter);
    }
    return copy;
}

/* A clue for a reduction's result says that it is given as a stream. */
static Callables request_gradient(Checker *c, Routine *primal, Expr *call, const Clue *clues)
{
    Callables entries = {0};
    if (primal->accumulator && clues[parameter_named(primal, primal->accumulator->name)].type)
        primal = reducing_to_stream(c, primal);
    const Expr *name = call->arguments.items[0];
    Declarator alias = {.name = arena_format(c->arena, "%s_gradient", name->text),
                        .location = primal->location};
    Routine *routine = derive_gradient(c, primal, call, &alias);
    if (routine)
        LIST_PUSH(c->arena, entries,
                  (Callable){alias.name, NULL, alias.location, routine, .is_exported = true});
    return entries;
}

Callables check_request(Checker *c, const char *request)
{
    Callables entries = {0};
    const Unit *unit = read_unit_from_memory(c->names, c->diagnostics, &(Options){0}, "<instance>",
                                             request, strlen(request));
    if (!unit)
        return entries;
    const Token *tokens = unit->host->tokens;
    int count = start_of_clues(tokens, unit->host->token_count);
    Expr *whole = parse_routine_name(c, tokens, count);
    bool is_gradient = whole && is_gradient_call(whole) && whole->arguments.count > 1;
    Expr *name = is_gradient ? whole->arguments.items[0] : whole;
    Routine *routine = name ? find_routine(c, name) : NULL;
    const Clue *clues = routine ? read_clues(c, routine, tokens + count) : NULL;
    routine = clues ? instantiate(c, routine, (Request){.name = name, .clues = clues}) : NULL;
    if (!routine)
        return entries;
    queue_body(c, routine);
    check_queued_bodies(c);
    if (is_gradient)
        return request_gradient(c, routine, whole, clues);
    if (routine->is_helper || !routine->body)
        refuse(c, name, "'%s' cannot be an entry: it %s", name->text,
               routine->body ? "is only a helper" : "has no body in this file");
    Callable entry = callable_of(look_up(c, name->text), routine);
    entry.is_exported = true;
    LIST_PUSH(c->arena, entries, entry);
    return entries;
}
