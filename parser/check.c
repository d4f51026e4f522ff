/* Names and the order of checking. A file-scope declaration is parsed when one of its names is
 * first looked up, so host-only C is never diagnosed and an include costs nothing until used.
 * Signatures are checked then too; bodies wait in a queue, which keeps the recursion shallow. */
#include "lexer/host_source.h"
#include "parser/checker.h"

#include <string.h>

/* Each level of brackets may hold several levels of operators. */
enum { DEPTH_LIMIT = 4 * NESTING_LIMIT + 16 };

bool descend(Checker *c, Location at)
{
    if (c->depth < DEPTH_LIMIT) {
        c->depth++;
        return true;
    }
    if (!c->is_too_deep)
        report_error(c->diagnostics, at, "code nests deeper than the limit of %d", NESTING_LIMIT);
    c->is_too_deep = true;
    return false;
}

static const SourceFile *file_of(const Declaration *declaration)
{
    return declaration->tokens[0].location.file;
}

static FileScope *scope_of(Checker *c, const Declaration *declaration)
{
    const SourceFile *file = file_of(declaration);
    return file && file->is_library ? &c->library : &c->user;
}

CheckContext context_of(Checker *c, const Declaration *declaration)
{
    const SourceFile *file = file_of(declaration);
    const char *extension = file ? strrchr(file->path, '.') : NULL;
    bool is_sk = extension && strcmp(extension, ".sk") == 0;
    return (CheckContext){.file_scope = scope_of(c, declaration),
                          .is_brook = c->unit->is_brook && !is_sk};
}

CheckContext context_inside(Checker *c, const Routine *routine)
{
    CheckContext context = context_of(c, routine->declaration);
    context.cause = routine->cause;
    LIST_EACH (argument, routine->template_arguments)
        map_set(c->arena, &context.locals, (*argument)->name, *argument);
    return context;
}

CheckContext *enter_context(Checker *c, CheckContext *context)
{
    CheckContext *outer = c->context;
    c->context = context;
    c->diagnostics->cause = context->cause;
    return outer;
}

/* The word before the parameters' parenthesis, which is the first that is not inside other brackets
 * or part of the result's type. */
const char *routine_name(const Declaration *declaration)
{
    const Token *token = declaration->tokens, *end = token + declaration->token_count;
    if (is_alias_declaration(declaration))
        return token[1].text;
    if (token_is(token, "template"))
        while (token < end && !token_is_among(token, " kernel reduce pipeline "))
            token++;
    for (int depth = 0; ++token < end; depth += bracket_step(token)) {
        if (depth || !token_is(token, "("))
            continue;
        const Token *after = token + 1;
        for (int open = 1; open && after < end && is_typeof(token - 1); after++)
            open += bracket_step(after);
        if (!is_typeof(token - 1) || after == end || after->kind != TOKEN_IDENTIFIER)
            return token[-1].kind == TOKEN_IDENTIFIER ? token[-1].text : NULL;
    }
    return NULL;
}

static void index_name(Checker *c, const Declaration *declaration, const char *name)
{
    FileScope *scope = scope_of(c, declaration);
    FileName *entry = map_get(&scope->names, name);
    if (!entry) {
        entry = NEW(c->arena, FileName);
        entry->name = name;
        map_set(c->arena, &scope->names, name, entry);
        LIST_PUSH(c->arena, c->file_names, name);
    }
    LIST_PUSH(c->arena, entry->declarations, declaration);
}

Checker *checker_create(Names *names, Diagnostics *diagnostics, Types *types, const Unit *unit)
{
    Checker *c = NEW(names->arena, Checker);
    *c = (Checker){.arena = names->arena,
                   .names = names,
                   .diagnostics = diagnostics,
                   .types = types,
                   .unit = unit};
    c->context = NEW(c->arena, CheckContext);
    c->context->file_scope = &c->user;
    LIST_EACH (declaration, unit->declarations) {
        if (declaration->kind == DECLARATION_DEVICE) {
            const char *name = routine_name(declaration);
            if (name)
                index_name(c, declaration, name);
            continue;
        }
        /* Brook's host code declares the vector types as structs. */
        LIST_EACH (name, declaration->names)
            if (!unit->is_brook || !predefined_type(types, *name) ||
                predefined_type(types, *name)->is_matrix)
                index_name(c, declaration, *name);
    }
    return c;
}

static const FileName *file_name(const Checker *c, const char *name)
{
    const FileName *entry = map_get(&c->context->file_scope->names, name);
    return entry ? entry : map_get(&c->library.names, name);
}

static bool looks_like_routine(void *checker, const char *name)
{
    const FileName *entry = file_name(checker, name);
    return entry && entry->declarations.items[0]->kind == DECLARATION_DEVICE;
}

static bool looks_like_type(void *checker, const char *name)
{
    Checker *c = checker;
    if (looks_like_routine(c, name))
        return false;
    const Symbol *symbol = file_name(c, name) ? look_up(c, name) : NULL;
    return symbol ? symbol->kind == SYMBOL_TYPE : predefined_type(c->types, name) != NULL;
}

Parser parse_in_context(Checker *c, const Declaration *declaration)
{
    Parser parser = {.arena = c->arena,
                     .diagnostics = c->diagnostics,
                     .input = declaration,
                     .is_type = looks_like_type,
                     .is_routine = looks_like_routine,
                     .context = c};
    parse_declaration(&parser);
    if (parser.routine) {
        parser.routine->declaration = declaration;
        parser.routine->has_syntax_error = parser.has_errors;
        parser.routine->is_brook = c->context->is_brook;
        parser.routine->is_library = c->context->file_scope == &c->library;
    }
    return parser;
}

void queue_body(Checker *c, Routine *routine)
{
    if (routine->progress != BODY_UNWANTED || !routine->body || routine->has_syntax_error)
        return;
    routine->progress = BODY_QUEUED;
    LIST_PUSH(c->arena, c->queue, routine);
    if (routine->cause)
        LIST_PUSH(c->arena, c->urgent, routine);
}

static void declare_routine(Checker *c, Routine *routine)
{
    bool is_sound = !routine->has_syntax_error;
    if (is_template(routine))
        sketch_signature(c, routine);
    else
        is_sound = check_signature(c, routine);
    Symbol *symbol = map_get(&c->context->file_scope->symbols, routine->name);
    if (!symbol || symbol->kind != SYMBOL_ROUTINE || (routine->body && symbol->routine->body)) {
        symbol = declare_symbol(c, is_sound ? SYMBOL_ROUTINE : SYMBOL_INVALID, routine->name,
                                routine->location);
        symbol->routine = routine;
    } else if (!is_sound) {
        symbol->kind = SYMBOL_INVALID;
    } else {
        if (!same_signature(symbol->routine, routine)) {
            report_error(c->diagnostics, routine->location, "conflicting declarations of '%s'",
                         routine->name);
            report_note(c->diagnostics, symbol->location, "the earlier declaration is here");
        }
        routine->is_static |= symbol->routine->is_static;
        if (routine->body) {
            symbol->routine = routine;
            symbol->location = routine->location;
        }
    }
    if (!is_template(routine))
        queue_body(c, routine);
}

static void declare_as_invalid(Checker *c, const char *name)
{
    Map *symbols = &c->context->file_scope->symbols;
    if (name && !map_get(symbols, name))
        map_set(c->arena, symbols, name, NEW(c->arena, Symbol));
}

void check_file_declaration(Checker *c, const Declaration *declaration)
{
    if (map_get(&c->parsed, declaration) || !descend(c, declaration->tokens[0].location))
        return;
    map_set(c->arena, &c->parsed, declaration, c);
    CheckContext context = context_of(c, declaration), *outer = enter_context(c, &context);
    Parser parser = parse_in_context(c, declaration);
    if (parser.routine && declaration->kind == DECLARATION_DEVICE) {
        declare_routine(c, parser.routine);
    } else if (parser.alias) {
        check_alias(c, declaration, parser.alias);
    } else if (parser.declaration && !parser.has_errors) {
        check_declaration(c, parser.declaration);
    } else if (parser.has_errors) {
        LIST_EACH (name, declaration->names)
            declare_as_invalid(c, *name);
        if (declaration->kind == DECLARATION_DEVICE)
            declare_as_invalid(c, routine_name(declaration));
    }
    enter_context(c, outer);
    c->depth--;
}

static Symbol *look_up_in(Checker *c, FileScope *scope, const char *name, const char *key)
{
    FileName *entry = map_get(&scope->names, name);
    while (entry && entry->parsed_count < entry->declarations.count)
        check_file_declaration(c, entry->declarations.items[entry->parsed_count++]);
    return map_get(&scope->symbols, key);
}

Symbol *look_up_tag(Checker *c, const char *tag, const char *key)
{
    Symbol *symbol = map_get(&c->context->locals, key);
    if (!symbol)
        symbol = look_up_in(c, c->context->file_scope, tag, key);
    return symbol ? symbol : look_up_in(c, &c->library, tag, key);
}

Symbol *look_up(Checker *c, const char *name)
{
    return look_up_tag(c, name, name);
}

Symbol *look_up_function(Checker *c, const char *name)
{
    Symbol *symbol = look_up(c, name);
    if (!symbol || symbol->kind <= SYMBOL_TYPE || symbol->kind == SYMBOL_ROUTINE)
        return symbol;
    symbol = look_up_in(c, c->context->file_scope, name, name);
    return symbol ? symbol : look_up_in(c, &c->library, name, name);
}

Symbol *declare_symbol(Checker *c, SymbolKind kind, const char *name, Location at)
{
    CheckContext *context = c->context;
    Symbol *symbol = NEW(c->arena, Symbol);
    *symbol =
        (Symbol){.kind = kind, .name = name, .location = at, .scope_depth = context->scope_depth};
    if (context->routine)
        symbol->index = context->routine->symbol_count++;
    if (!name)
        return symbol;
    Map *scope = context->scope_depth ? &context->locals : &context->file_scope->symbols;
    Symbol *old = map_get(scope, name);
    if (old && old->scope_depth == symbol->scope_depth && old->kind != SYMBOL_INVALID) {
        report_error(c->diagnostics, at, "redefinition of '%s'", name);
        report_note(c->diagnostics, old->location, "the earlier definition is here");
    }
    symbol->shadowed = old;
    map_set(c->arena, scope, name, symbol);
    if (context->scope_depth)
        LIST_PUSH(c->arena, context->visible, symbol);
    return symbol;
}

void enter_scope(Checker *c)
{
    c->context->scope_depth++;
}

void leave_scope(Checker *c)
{
    CheckContext *context = c->context;
    Symbols *visible = &context->visible;
    while (visible->count &&
           visible->items[visible->count - 1]->scope_depth == context->scope_depth) {
        Symbol *symbol = visible->items[--visible->count];
        map_set(c->arena, &context->locals, symbol->name, symbol->shadowed);
    }
    context->scope_depth--;
}

void check_body_now(Checker *c, Routine *routine)
{
    if (routine->progress != BODY_QUEUED)
        return;
    CheckContext context = context_inside(c, routine), *outer = enter_context(c, &context);
    context.statement_depth = outer->statement_depth;
    routine->progress = BODY_BEGUN;
    check_body(c, routine);
    routine->progress = BODY_CHECKED;
    enter_context(c, outer);
}

void check_queued_bodies(Checker *c)
{
    int first = c->bodies_done;
    while (c->bodies_done < c->queue.count)
        check_body_now(c, c->urgent.count ? c->urgent.items[--c->urgent.count]
                                          : c->queue.items[c->bodies_done++]);
    for (int i = first; i < c->queue.count; i++)
        check_for_recursion(c, c->queue.items[i]);
    for (int i = first; i < c->queue.count && !c->diagnostics->error_count; i++) {
        c->diagnostics->cause = c->queue.items[i]->cause;
        warn_about_collisions(c, c->queue.items[i]);
    }
    c->diagnostics->cause = c->context->cause;
}

Routine *check_routine_named(Checker *c, const char *name)
{
    Symbol *symbol = look_up(c, name);
    Routine *routine = symbol && symbol->kind == SYMBOL_ROUTINE ? symbol->routine : NULL;
    if (routine && !is_template(routine))
        queue_body(c, routine);
    check_queued_bodies(c);
    return routine;
}
