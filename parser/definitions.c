#include "parser/definitions.h"

#include "lexer/host_source.h"
#include "parser/checker.h"

#include <ctype.h>

typedef struct {
    Checker *checker;
    Arena *arena;
    Definitions found;
    Map deduced; /* types, by the offset of a name in the unit's own file */
} Lister;

static const void *place_key(Location at)
{
    return integer_key((int64_t)at.offset + 1);
}

static bool is_own(const Lister *l, Location at)
{
    return at.file == l->checker->unit->file;
}

static bool has_word(const Specifiers *specifiers, const char *text)
{
    LIST_EACH (word, specifiers->words)
        if (token_is(*word, text))
            return true;
    return false;
}

static bool hides_its_type(const Specifiers *specifiers)
{
    return specifiers->type_of || has_word(specifiers, "auto");
}

static void note_deduced_types(Lister *l, const Stmt *stmt)
{
    if (!stmt)
        return;
    LIST_EACH (each, stmt->declarators) {
        const Symbol *symbol = (*each)->symbol;
        if (symbol && symbol->type && is_own(l, symbol->location) &&
            hides_its_type(stmt->specifiers))
            map_set(l->arena, &l->deduced, place_key(symbol->location),
                    (void *)type_text(l->checker->types, symbol->type));
    }
    LIST_EACH (item, stmt->items)
        note_deduced_types(l, *item);
    note_deduced_types(l, stmt->start);
    note_deduced_types(l, stmt->body);
    note_deduced_types(l, stmt->otherwise);
}

/* The // comment that ends a line. */
static const char *comment_after(Arena *arena, Location at)
{
    const char *text = at.file->text + at.offset;
    const char *line = arena_string(arena, text, strcspn(text, "\n")), *mark = strstr(line, "//");
    return mark ? mark + 2 + strspn(mark + 2, "/ ") : NULL;
}

static void add(Lister *l, Definition definition)
{
    enum { LONGEST_DECLARATION = 300 };
    Location at = definition.location;
    if (!definition.name || !at.file)
        return;
    if (strlen(definition.declaration) > LONGEST_DECLARATION)
        definition.declaration =
            arena_format(l->arena, "%.*s ...", LONGEST_DECLARATION, definition.declaration);
    if (!definition.comment && strcmp(definition.kind, "parameter") != 0)
        definition.comment = comment_after(l->arena, at);
    if (is_own(l, at))
        definition.deduced = map_get(&l->deduced, place_key(at));
    LIST_PUSH(l->arena, l->found, definition);
}

static void add_declaration(Lister *l, const Stmt *stmt, Definition common);

/* Lists what a struct or enum declares, and returns the name of the specified type. */
static const char *add_specifiers(Lister *l, const Specifiers *specifiers, Definition common)
{
    const Record *record = specifiers->record;
    const char *name = NULL;
    LIST_EACH (word, specifiers->words)
        if (!token_is_among(*word, " const static typedef extern out vout iter reduce "))
            name = (*word)->text;
    if (!record || !record->has_body)
        return record ? record->tag->text : name;
    Location at = record->keyword->location;
    const char *identity = arena_format(l->arena, "%s:%u", at.file ? at.file->path : "", at.offset);
    const char *text = source_on_one_line(l->arena, specifiers->location);
    if (record->tag)
        add(l, (Definition){record->tag->text, "type", text, common.comment, identity,
                            .location = record->tag->location, .scope = common.scope});
    LIST_EACH (member, record->members)
        add_declaration(l, *member, (Definition){.kind = "field", .owner = identity});
    LIST_EACH (each, record->enumerators)
        add(l, (Definition){(*each)->name, "constant", text, .location = (*each)->location,
                            .scope = common.scope});
    return identity;
}

/* A template's type parameter has no specifiers. */
static void add_declaration(Lister *l, const Stmt *stmt, Definition common)
{
    const Specifiers *specifiers = stmt->specifiers;
    common.type = specifiers ? add_specifiers(l, specifiers, common) : NULL;
    common.declaration = source_on_one_line(l->arena, stmt->location);
    if (!specifiers || has_word(specifiers, "typedef"))
        common.kind = "type";
    LIST_EACH (declarator, stmt->declarators) {
        common.name = (*declarator)->name;
        common.location = (*declarator)->location;
        add(l, common);
    }
}

/* A compound statement's own location is only that of its keyword. */
static Location last_part(const Stmt *stmt)
{
    return stmt->otherwise ? last_part(stmt->otherwise)
           : stmt->body    ? last_part(stmt->body)
                           : stmt->location;
}

static void add_locals(Lister *l, const Stmt *stmt, Location scope)
{
    if (!stmt)
        return;
    if (stmt->kind == STMT_DECLARATION)
        add_declaration(l, stmt, (Definition){.kind = "variable", .scope = scope});
    LIST_EACH (item, stmt->items)
        add_locals(l, *item, stmt->location);
    if (stmt->start)
        add_locals(l, stmt->start, last_part(stmt));
    add_locals(l, stmt->body, scope);
    add_locals(l, stmt->otherwise, scope);
}

static void add_routine(Lister *l, const Declaration *declaration, const Routine *routine)
{
    const Token *first = declaration->tokens, *last = first + declaration->token_count - 1;
    const Token *end = first + 1;
    while (end < last && !token_is(end, "{"))
        end++;
    Location head = location_span(first->location, end[-1].location);
    add(l, (Definition){routine->name, "routine", source_on_one_line(l->arena, head),
                        declaration->comment, .location = routine->location});
    if (!is_own(l, routine->location))
        return;
    Definition parameter = {.kind = "parameter", .scope = last->location};
    LIST_EACH (stmt, routine->template_syntax)
        add_declaration(l, *stmt, parameter);
    LIST_EACH (stmt, routine->parameter_syntax)
        add_declaration(l, *stmt, parameter);
    add_locals(l, routine->body, last->location);
}

static void add_file_declaration(Lister *l, const Declaration *declaration)
{
    CheckContext context = context_of(l->checker, declaration);
    CheckContext *outer = enter_context(l->checker, &context);
    Parser parsed = parse_in_context(l->checker, declaration);
    enter_context(l->checker, outer);
    Location whole = location_span(declaration->tokens[0].location,
                                   declaration->tokens[declaration->token_count - 1].location);
    if (parsed.routine)
        add_routine(l, declaration, parsed.routine);
    else if (parsed.declaration)
        add_declaration(l, parsed.declaration,
                        (Definition){.kind = "constant", .comment = declaration->comment});
    else if (parsed.alias)
        add(l, (Definition){parsed.alias->name, "routine", source_on_one_line(l->arena, whole),
                            declaration->comment, .location = parsed.alias->location});
}

static void add_macro(Lister *l, Location directive)
{
    const char *text = directive.file->text + directive.offset;
    const char *name = text + strspn(text, "# \t");
    if (strncmp(name, "define", strlen("define")) != 0)
        return;
    name += strlen("define");
    name += strspn(name, " \t");
    Location at = {directive.file, (uint32_t)(name - directive.file->text), 0};
    while (name[at.length] == '_' || isalnum((unsigned char)name[at.length]))
        at.length++;
    add(l, (Definition){arena_string(l->arena, name, at.length), "macro",
                        source_on_one_line(l->arena, directive), .location = at});
}

static void add_macros(Lister *l, const Unit *unit)
{
    LIST(const SourceFile *) open = {0};
    LIST_PUSH(l->arena, open, unit->file);
    LIST_EACH (piece, unit->host->pieces) {
        if (piece->kind == PIECE_INCLUDE)
            LIST_PUSH(l->arena, open, piece->file);
        else if (piece->kind == PIECE_END_OF_FILE && open.count > 1)
            open.count--;
        else if (piece->kind == PIECE_DIRECTIVE)
            add_macro(l, (Location){open.items[open.count - 1], piece->offset, piece->length});
    }
}

static void add_built_in_names(Lister *l)
{
    static const char *const ARGUMENTS[] = {"", "a", "a, b", "a, b, c"};
    const Builtin *builtin = NULL;
    for (int i = 0; (builtin = builtin_at(i)); i++) {
        int count = builtin->argument_count;
        const char *arguments =
            count >= 0 && count < COUNT_OF(ARGUMENTS) ? ARGUMENTS[count] : "...";
        LIST_PUSH(l->arena, l->found,
                  (Definition){builtin->name, "builtin",
                               .declaration =
                                   arena_format(l->arena, "%s(%s)", builtin->name, arguments)});
    }
    for (int i = 0; i < SCALAR_KINDS * WIDTH_LIMIT; i++) {
        const char *name = l->checker->types->numbers[i / WIDTH_LIMIT][i % WIDTH_LIMIT].name;
        LIST_PUSH(l->arena, l->found, (Definition){name, "type", .declaration = name});
    }
}

Definitions list_definitions(Names *names, const Unit *unit)
{
    Arena *arena = names->arena;
    Checker *checker = checker_create(names, NEW(arena, Diagnostics), types_create(arena), unit);
    Lister l = {checker, .arena = arena};
    check_unit(checker);
    LIST_EACH (routine, checker->queue)
        if (!(*routine)->cause)
            note_deduced_types(&l, (*routine)->body);
    add_built_in_names(&l);
    add_macros(&l, unit);
    LIST_EACH (declaration, unit->declarations)
        add_file_declaration(&l, declaration);
    return l.found;
}
