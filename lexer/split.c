/* Deals file-scope declarations out to the device, the host or both. The host does not get
 * constants that only device code uses, nor what it does not use of the standard library: such
 * things need not be valid C, and must not clash when several files are linked. */
#include "lexer/outline.h"
#include "lexer/preprocessor.h"

typedef struct {
    Preprocessor *pp;
    Arena *arena;
    Unit *unit;
    HostText *host;
    LIST(Outline) outlines; /* parallel to the host's spans */
    Map shared_names;
} Splitter;

static void mention(Arena *arena, Map *map, const Token *first, const Token *end)
{
    for (const Token *token = first; token < end; token++)
        if (token->kind == TOKEN_IDENTIFIER)
            map_set(arena, map, token->text, (void *)token);
}

/* Marks that word processors put in place of ASCII ones, in UTF-8 and in Windows-1252, and
 * the colours of text that was saved from a terminal. */
static bool report_pasted_mark(Diagnostics *diagnostics, const Token *token)
{
    static const struct {
        const char *spellings, *name;
        char meant;
    } marks[] = {
        {" \xe2\x80\x9c \xe2\x80\x9d \xe2\x80\x9e \x93 \x94 ", "a curly quote", '"'},
        {" \xe2\x80\x98 \xe2\x80\x99 \x91 \x92 ", "a curly quote", '\''},
        {" \xe2\x80\x90 \xe2\x80\x91 \xe2\x80\x93 \xe2\x80\x94 \x96 \x97 ", "a dash", '-'},
        {" \xe2\x88\x92 ", "a typographic minus sign", '-'},
        {" \xef\xbc\x9b ", "a full-width semicolon", ';'},
        {" \xef\xbc\x8c ", "a full-width comma", ','},
    };
    if (token->text[0] == '\033') {
        report_error(diagnostics, token->location, "this is a terminal's escape code; remove it");
        return true;
    }
    for (int i = 0; i < COUNT_OF(marks); i++)
        if (token_is_among(token, marks[i].spellings)) {
            report_error(diagnostics, token->location, "this is %s; type %c instead", marks[i].name,
                         marks[i].meant);
            return true;
        }
    return false;
}

/* Reports what the parser should not see, and says whether to keep the token. */
static bool check_device_token(Diagnostics *diagnostics, const Token *token)
{
    for (const char *c = token->text; token->kind == TOKEN_IDENTIFIER && *c; c++)
        if (*c == '$' || (unsigned char)*c > '~') {
            report_error(diagnostics, token->location,
                         "names in device code take only ASCII letters, digits and '_'");
            break;
        }
    if (token->kind != TOKEN_STRAY)
        return true;
    if (token->text[0] == '"' || token->text[0] == '\'')
        report_error(diagnostics, token->location, "missing closing %c", token->text[0]);
    else if (!report_pasted_mark(diagnostics, token))
        report_error(diagnostics, token->location, "unexpected character '%s'", token->text);
    return false;
}

static const Macro *predefined_macro(const Splitter *s, const Token *token)
{
    const Macro *macro =
        token->kind == TOKEN_IDENTIFIER ? map_get(&s->pp->predefined, token->text) : NULL;
    return macro && !map_get(&s->shared_names, token->text) ? macro : NULL;
}

static bool needs_copy(const Splitter *s, const Outline *outline)
{
    for (const Token *token = outline->first; token < outline->end; token++)
        if (token->kind == TOKEN_STRAY || token_is(token, "_Pragma") || predefined_macro(s, token))
            return true;
    return false;
}

/* Predefined macros are replaced only here, so that host code keeps the C library's. */
static void copy_device_tokens(Splitter *s, const Outline *outline, Declaration *declaration)
{
    LIST(Token) tokens = {0};
    for (const Token *token = outline->first; token < outline->end; token++) {
        const Macro *macro = predefined_macro(s, token);
        if (token_is(token, "_Pragma") && token_is(token + 1, "(")) {
            token = skip_brackets(token + 1) - 1;
        } else if (macro) {
            LIST_EACH (part, macro->body)
                LIST_PUSH_RELEASING(s->arena, tokens,
                                    (Token){.text = part->text,
                                            .location = token->location,
                                            .kind = part->kind,
                                            .follows_space = true,
                                            .from_macro = true});
        } else if (token->kind != TOKEN_STRAY || outline->kind != OUTLINE_DEVICE) {
            LIST_PUSH_RELEASING(s->arena, tokens, *token);
        }
    }
    declaration->tokens = tokens.items;
    declaration->token_count = tokens.count;
}

static void add_declaration(Splitter *s, const Outline *outline)
{
    const Token *first = outline->first;
    Declaration declaration = {
        .kind = outline->kind == OUTLINE_DEVICE ? DECLARATION_DEVICE : DECLARATION_SHARED,
        .tokens = first,
        .token_count = (int)(outline->end - first),
        .is_included = first->location.file != s->unit->file,
        .comment = first->starts_line ? comment_above(s->arena, first->location) : NULL,
    };
    if (needs_copy(s, outline))
        copy_device_tokens(s, outline, &declaration);
    LIST_EACH (name, outline->names)
        LIST_PUSH(s->arena, declaration.names, *name);
    LIST_PUSH_RELEASING(s->arena, s->unit->declarations, declaration);
}

/* Otherwise a misspelt `kernel` would make host code, and a puzzling error from the C compiler. */
static void check_first_word(Splitter *s, const Outline *outline)
{
    const Token *first = outline->first;
    if (!s->unit->is_brook && token_is(first, "template") && token_is(first + 1, "<"))
        report_error(s->pp->diagnostics, first->location,
                     "only a 'kernel', 'reduce' or 'pipeline' function can be a template");
    if (outline->end - first < 4 || !token_is_name(first) || !token_is(first + 1, "void") ||
        !token_is(first + 3, "("))
        return;
    Suggestion suggestion = {.written = first->text};
    suggestion_offer(&suggestion, "kernel");
    suggestion_offer(&suggestion, "reduce");
    suggestion_offer(&suggestion, "pipeline");
    if (suggestion.best)
        report_error(s->pp->diagnostics, first->location, "unknown word '%s'; did you mean '%s'?",
                     first->text, suggestion.best);
}

/* Headers that Brook programs share with plain C spell out `typedef struct float4 {...} float4;`.
 */
static bool redeclares_vector(const Outline *outline)
{
    const Token *first = outline->first;
    return outline->end - first >= 5 && token_is(first, "typedef") &&
           token_is(first + 1, "struct") && vector_width(outline->end - 2) &&
           !is_bfloat16_name(outline->end - 2) && !token_is(outline->end - 3, ",");
}

static void deal(Splitter *s, const Outline *outline)
{
    for (const Token *token = outline->first; token < outline->end; token++)
        if (outline->kind == OUTLINE_DEVICE)
            (void)check_device_token(s->pp->diagnostics, token);
        else if (token->kind == TOKEN_STRAY)
            (void)report_pasted_mark(s->pp->diagnostics, token);
    LIST_EACH (name, outline->names)
        map_set(s->arena, &s->shared_names, *name, s);
    if (outline->kind == OUTLINE_DEVICE)
        mention(s->arena, &s->host->device_mentions, outline->first, outline->end);
    if (outline->kind == OUTLINE_HOST)
        check_first_word(s, outline);
    else if (outline->kind != OUTLINE_EMPTY && outline->kind != OUTLINE_SUPPLIED)
        add_declaration(s, outline);
    s->host->has_code |= outline->kind == OUTLINE_HOST || outline->variables.count;
    LIST_EACH (name, outline->variables)
        s->unit->has_main |= !strcmp(*name, "main");
    LIST_PUSH_RELEASING(s->arena, s->outlines, *outline);
    LIST_PUSH_RELEASING(s->arena, s->host->spans,
                        (Span){.first = (int)(outline->first - s->host->tokens),
                               .end = (int)(outline->end - s->host->tokens)});
}

static bool has_any(const Map *map, const Outline *outline)
{
    LIST_EACH (name, outline->names)
        if (map_get(map, *name))
            return true;
    return false;
}

static bool is_from_library(const Outline *outline)
{
    return outline->first->location.file && outline->first->location.file->is_library;
}

/* `using` may be a type of the program's own, and in a Brook file it may be C++. */
static bool is_alias(const Splitter *s, const Outline *outline)
{
    const Token *first = outline->first;
    if (outline->end - first < 4 || !token_is(first, "using") || !token_is(first + 2, "=") ||
        map_get(&s->shared_names, first->text))
        return false;
    return !s->unit->is_brook || is_from_library(outline) ||
           (token_is(first + 4, "<") && map_get(&s->host->device_mentions, first[3].text));
}

static bool is_for_host(const Splitter *s, const Outline *outline)
{
    if (outline->kind == OUTLINE_DEVICE || outline->kind == OUTLINE_SUPPLIED)
        return false;
    if (is_from_library(outline))
        return has_any(&s->host->mentioned, outline) && !has_any(&s->host->declared, outline);
    return outline->kind != OUTLINE_CONSTANT || has_any(&s->host->mentioned, outline) ||
           !has_any(&s->host->device_mentions, outline);
}

/* Brook programs redeclare supplied functions as `extern void f();`, which claims no name. */
static bool is_old_style_declaration(const Splitter *s, const Outline *outline)
{
    const Token *end = outline->end;
    return s->unit->is_brook && end - outline->first > 3 && token_is(end - 1, ";") &&
           token_is(end - 2, ")") && token_is(end - 3, "(");
}

/* A name is declared before it is used, so one pass from the end finds all that each side needs. */
static void choose_host_spans(Splitter *s)
{
    for (int i = s->outlines.count - 1; i >= 0; i--) {
        const Outline *outline = &s->outlines.items[i];
        if (has_any(&s->host->device_mentions, outline))
            mention(s->arena, &s->host->device_mentions, outline->first, outline->end);
        /* The semicolon may end a macro that skc does not know. */
        bool is_kept = outline->kind == OUTLINE_EMPTY ? !i || outline[-1].kind != OUTLINE_DEVICE
                                                      : is_for_host(s, outline);
        s->host->spans.items[i].is_for_host = is_kept;
        if (!is_kept)
            continue;
        mention(s->arena, &s->host->mentioned, outline->first, outline->end);
        LIST_EACH (name, outline->names)
            map_set(s->arena, &s->host->declared, *name, (void *)outline->first);
        LIST_EACH (name, outline->variables)
            if (!is_old_style_declaration(s, outline))
                map_set(s->arena, &s->host->declared, *name, (void *)outline->first);
    }
}

static void find_operators(Splitter *s, const Token *first, const Token *end)
{
    for (const Token *token = first; token < end; token++) {
        if (token->text[0] != 's' || !token_is(token + 1, "("))
            continue;
        if (token_is(token, "streamScan") && token_is_name(token + 2))
            LIST_PUSH(s->arena, s->unit->scan_operators, token[2].text);
        if (token_is(token, "streamGatherOp") || token_is(token, "streamScatterOp")) {
            token = skip_brackets(token + 1) - 1;
            if (token_is_name(token - 1))
                LIST_PUSH(s->arena, s->unit->serial_operators, token[-1].text);
        }
    }
}

/* The C compiler may take a branch that skc skipped, so its text counts as host code. */
static void read_skipped_text(Splitter *s, const Piece *piece)
{
    const Token *end = piece->tokens + piece->token_count;
    mention(s->arena, &s->host->mentioned, piece->tokens, end);
    if (!piece->is_uncertain)
        return;
    find_operators(s, piece->tokens, end);
    for (const Token *token = piece->tokens; token < end; token++)
        if (token_is(token, "main") && token_is(token + 1, "("))
            s->unit->has_main = s->host->has_code = true;
}

static void find_device_macros(Splitter *s)
{
    int i = 0;
    LIST_EACH (use, s->pp->uncertain_uses) {
        while (i < s->outlines.count && s->host->spans.items[i].end <= use->position)
            i++;
        if (i < s->outlines.count && (s->outlines.items[i].kind == OUTLINE_DEVICE ||
                                      has_any(&s->host->device_mentions, &s->outlines.items[i])))
            map_set(s->arena, &s->host->device_macros, use->name, s);
    }
}

static const char *name_used_on_device(const Splitter *s, const Outline *outline)
{
    LIST_EACH (name, outline->names)
        if (map_get(&s->host->device_mentions, *name))
            return *name;
    return NULL;
}

static const char *device_name_among(const Splitter *s, const Token *token)
{
    const char *name = NULL;
    while (!name && token->kind != TOKEN_END) {
        Outline outline = read_outline(s->arena, &(Diagnostics){0}, token);
        name = name_used_on_device(s, &outline);
        token = outline.end;
    }
    return name;
}

/* Finds the skipped text that would give the host another constant or type than the device has. */
static void find_device_names(Splitter *s)
{
    int i = 0;
    LIST_EACH (piece, s->host->pieces) {
        if (piece->kind != PIECE_SKIPPED || !piece->is_uncertain)
            continue;
        while (i < s->outlines.count && s->host->spans.items[i].end <= piece->position)
            i++;
        bool is_inside = i < s->outlines.count && s->host->spans.items[i].first < piece->position;
        const char *name = is_inside ? name_used_on_device(s, &s->outlines.items[i])
                                     : device_name_among(s, piece->tokens);
        if (name)
            map_set(s->arena, &s->host->device_names, piece, (void *)name);
    }
}

void split_unit(Preprocessor *pp)
{
    HostText *host = pp->unit->host;
    Splitter s = {.pp = pp, .arena = pp->arena, .unit = pp->unit, .host = host};
    for (const Token *token = host->tokens; token->kind != TOKEN_END;) {
        Outline outline = read_outline(s.arena, pp->diagnostics, token);
        if (pp->unit->is_brook && redeclares_vector(&outline))
            outline =
                (Outline){.kind = OUTLINE_SUPPLIED, .first = outline.first, .end = outline.end};
        if (is_alias(&s, &outline))
            outline = (Outline){.kind = OUTLINE_DEVICE, .first = outline.first, .end = outline.end};
        deal(&s, &outline);
        token = outline.end;
    }
    LIST_EACH (piece, host->pieces)
        if (piece->kind == PIECE_SKIPPED && !piece->tokens->location.file->is_library)
            read_skipped_text(&s, piece);
    choose_host_spans(&s);
    find_device_macros(&s);
    find_device_names(&s);
    LIST_EACH (span, host->spans)
        if (span->is_for_host)
            find_operators(&s, host->tokens + span->first, host->tokens + span->end);
    arena_release(s.arena, s.outlines.items, sizeof(Outline) * (size_t)s.outlines.capacity);
}
