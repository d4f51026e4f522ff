/* Names and the order of checking. A file-scope declaration is parsed when one of its names is
 * first looked up, so host-only C is never diagnosed and an include costs nothing until used.
 * Signatures are checked then too; bodies wait in a queue, which keeps the recursion shallow. */
#include "parser/checker.h"
#include "parser/parser.h"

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

static CheckContext context_of(Checker *c, const Declaration *declaration)
{
    const SourceFile *file = file_of(declaration);
    const char *extension = file ? strrchr(file->path, '.') : NULL;
    bool is_sk = extension && strcmp(extension, ".sk") == 0;
    return (CheckContext){.file_scope = scope_of(c, declaration),
                          .is_brook = c->unit->is_brook && !is_sk};
}

/* The word before the first parenthesis outside square brackets, or NULL. */
const char *routine_name(const Declaration *declaration)
{
    int brackets = 0;
    for (int i = 1; i < declaration->token_count; i++) {
        const Token *token = &declaration->tokens[i];
        brackets += (token->text[0] == '[') - (token->text[0] == ']');
        if (token->text[0] == '(' && brackets == 0)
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
            if (!unit->is_brook || !predefined_type(types, *name))
                index_name(c, declaration, *name);
    }
    return c;
}

/* Tells a type from other names without parsing anything. */
static bool looks_like_type(void *checker, const char *name)
{
    Checker *c = checker;
    const FileName *entry = map_get(&c->context->file_scope->names, name);
    if (!entry)
        entry = map_get(&c->library.names, name);
    if (!entry)
        return predefined_type(c->types, name) != NULL;
    const Symbol *symbol = look_up(c, name);
    return symbol ? symbol->kind == SYMBOL_TYPE : predefined_type(c->types, name) != NULL;
}

static void declare_routine(Checker *c, Routine *routine)
{
    bool is_sound = check_signature(c, routine);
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
    if (routine->body && !routine->has_syntax_error)
        LIST_PUSH(c->arena, c->queue, routine);
}

static void declare_as_invalid(Checker *c, const char *name)
{
    Map *symbols = &c->context->file_scope->symbols;
    if (name && !map_get(symbols, name))
        map_set(c->arena, symbols, name, NEW(c->arena, Symbol));
}

static void check_file_declaration(Checker *c, const Declaration *declaration)
{
    if (map_get(&c->parsed, declaration) || !descend(c, declaration->tokens[0].location))
        return;
    map_set(c->arena, &c->parsed, declaration, c);
    CheckContext *outer = c->context, context = context_of(c, declaration);
    c->context = &context;
    Parser parser = {.arena = c->arena,
                     .diagnostics = c->diagnostics,
                     .input = declaration,
                     .is_type = looks_like_type,
                     .context = c};
    parse_declaration(&parser);
    if (parser.routine && declaration->kind == DECLARATION_DEVICE) {
        parser.routine->declaration = declaration;
        parser.routine->has_syntax_error = parser.has_errors;
        parser.routine->is_brook = context.is_brook;
        parser.routine->is_library = context.file_scope == &c->library;
        declare_routine(c, parser.routine);
    } else if (parser.declaration && !parser.has_errors) {
        check_declaration(c, parser.declaration);
    } else if (parser.has_errors) {
        LIST_EACH (name, declaration->names)
            declare_as_invalid(c, *name);
        if (declaration->kind == DECLARATION_DEVICE)
            declare_as_invalid(c, routine_name(declaration));
    }
    c->context = outer;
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

static void check_queued_bodies(Checker *c)
{
    CheckContext *outer = c->context;
    int first = c->bodies_done;
    while (c->bodies_done < c->queue.count) {
        Routine *routine = c->queue.items[c->bodies_done++];
        CheckContext context = context_of(c, routine->declaration);
        c->context = &context;
        check_body(c, routine);
        c->context = outer;
    }
    for (int i = first; i < c->queue.count; i++)
        check_for_recursion(c, c->queue.items[i]);
    for (int i = first; i < c->queue.count && !c->diagnostics->error_count; i++)
        warn_about_collisions(c, c->queue.items[i]);
}

Routine *check_routine_named(Checker *c, const char *name)
{
    Symbol *symbol = look_up(c, name);
    check_queued_bodies(c);
    return symbol && symbol->kind == SYMBOL_ROUTINE ? symbol->routine : NULL;
}

Routines check_unit(Checker *c)
{
    Routines routines = {0};
    LIST_EACH (declaration, c->unit->declarations) {
        if (declaration->kind != DECLARATION_DEVICE)
            continue;
        const char *name = routine_name(declaration);
        if (declaration->is_included && (!name || !unit_host_mentions(c->unit, name)))
            continue;
        Routine *routine = name ? check_routine_named(c, name) : NULL;
        if (!name)
            check_file_declaration(c, declaration);
        if (routine && routine->declaration == declaration)
            LIST_PUSH(c->arena, routines, routine);
    }
    LIST_EACH (routine, routines)
        check_can_run(c, *routine);
    return routines;
}
