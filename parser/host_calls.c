/* Finds where host code calls a template. Host code is never parsed, so the types of a call's
 * arguments come from the declarations that its tokens show: `word word` starts one. A stream
 * whose declaration is not found gives no clue, and the runtime checks every type again. */
#include "lexer/host_source.h"
#include "parser/checker.h"

enum { MOST_WORDS = 16, LONGEST_NAME = 256 };

/* A variable or typedef of host code. */
typedef struct HostName {
    const Token *words, *words_end; /* its specifiers */
    const struct HostName *base;    /* the typedef among them */
    bool is_stream, is_pointer;
    int level; /* of braces */
    const char *name;
    struct HostName *hidden;
} HostName;

typedef struct {
    Checker *c;
    Callables *callables;
    Map names;
    LIST(HostName *) visible;
    int braces, parentheses;
    HostName open; /* the specifiers of the declaration being read, if it has `words` */
    int open_depth;
    bool is_skipped; /* by skc's preprocessor, so this may not be code at all */
} Scan;

static bool is_word(const Token *token)
{
    return token->kind == TOKEN_IDENTIFIER;
}

static void leave_level(Scan *s)
{
    while (s->visible.count && s->visible.items[s->visible.count - 1]->level > s->braces) {
        HostName *name = s->visible.items[--s->visible.count];
        map_set(s->c->arena, &s->names, name->name, name->hidden);
    }
}

/* Gives the declarator's last token that cannot hold a call, or its extents' `>`. */
static const Token *read_declarator(Scan *s, const Token *token)
{
    HostName *name = arena_copy(s->c->arena, &s->open, sizeof s->open);
    for (; token_is(token, "*") || token_is(token, "const"); token++)
        name->is_pointer = true;
    if (!is_word(token) || token_is(token + 1, "("))
        return token - 1;
    name->name = token->text;
    name->level = s->braces + (s->parentheses > 0);
    name->hidden = map_get(&s->names, name->name);
    name->is_stream = token_is(token + 1, "<") || (name->base && name->base->is_stream);
    map_set(s->c->arena, &s->names, name->name, name);
    LIST_PUSH(s->c->arena, s->visible, name);
    if (token_is(token + 1, "<"))
        while (token[1].kind != TOKEN_END && !token_is_among(token, " > >= ") &&
               !token_is_among(token + 1, " ; { } "))
            token++;
    return token;
}

/* Gives the first declarator, or NULL if no declaration starts here. */
static const Token *read_specifiers(Scan *s, const Token *first)
{
    const Token *end = first;
    while (is_word(end) && end - first < MOST_WORDS)
        end++;
    bool is_pointer = token_is(end, "*") && (end - first > 1 || token_is(first, "sk_stream"));
    end -= !is_pointer;
    if (end <= first || token_is_among(first, " return else case do goto sizeof "))
        return NULL;
    s->open =
        (HostName){.words = first, .words_end = end, .base = map_get(&s->names, end[-1].text)};
    s->open_depth = s->braces + s->parentheses;
    return end;
}

/* NULL unless device code knows the type. */
static const DataType *type_of(Checker *c, const HostName *name)
{
    while (name->base && !name->is_pointer)
        name = name->base;
    Specifiers *specifiers = NULL;
    const Token *last = name->words_end - 1;
    if (name->is_pointer ||
        (token_is_name(last) && !predefined_type(c->types, last->text) &&
         !map_get(&c->user.names, last->text) && !map_get(&c->library.names, last->text)))
        return NULL;
    for (const Token *word = name->words; word <= last; word++) {
        bool is_record = token_is_among(word, " struct enum ") && word < last;
        Record *record =
            is_record ? new_record(c->arena, (Record){.keyword = word, .tag = word + 1}) : NULL;
        if (word == last || is_record || token_is_among(word, " signed unsigned short long "))
            specifiers = add_specifier(c->arena, specifiers, word->location, word, record, NULL);
        word += is_record;
    }
    Specified specified = check_specifiers(c, specifiers, WORD_CONST);
    return specified.is_valid ? specified.type : NULL;
}

/* A stream may be followed by a view. Of other arguments, only a lone name or number counts. */
static Clue clue_from(const Scan *s, const Token *first, const Token *end, bool wants_stream)
{
    Checker *c = s->c;
    first += token_is(first, "-") || token_is(first, "&");
    if (!wants_stream && end - first == 1 && first->kind == TOKEN_NUMBER) {
        const char *text = first->text;
        bool is_real = strchr(text, '.') || (!strpbrk(text, "xX") && strpbrk(text, "eE"));
        return (Clue){CLUE_VALUE, number_type(c->types, is_real ? SCALAR_FLOAT : SCALAR_INT, 1),
                      NULL};
    }
    const HostName *name = map_get(&s->names, first->text);
    if (!name || name->is_stream != wants_stream ||
        !(end - first == 1 || (wants_stream && token_is_among(first + 1, " . [ "))))
        return (Clue){0};
    const DataType *type = type_of(c, name);
    return (Clue){!type ? CLUE_NONE : wants_stream ? CLUE_EXACT : CLUE_VALUE, type, NULL};
}

static int scanned_parameter(const Routine *pattern, int argument)
{
    int parameter = 0;
    while (parameter < pattern->parameters.count &&
           scan_argument_index(pattern, parameter) != argument)
        parameter++;
    return parameter;
}

/* `mark` is the parenthesis or comma before the first argument. */
static Clue *read_clues(const Scan *s, const Routine *pattern, const Token *mark, bool is_scan)
{
    Clue *clues = NEW_ARRAY(s->c->arena, Clue, pattern->parameters.count + 1);
    for (int i = 0; i < pattern->parameters.count && (!i || token_is(mark, ",")); i++) {
        const Token *first = ++mark;
        while (mark->kind != TOKEN_END && !token_is(mark, ",") && bracket_step(mark) >= 0)
            mark = bracket_step(mark) > 0 ? skip_brackets(mark) : mark + 1;
        int index = is_scan ? scanned_parameter(pattern, i) : i;
        if (index == pattern->parameters.count || deduced_parameter(pattern, index) < 0)
            continue;
        ParameterKind role = pattern->parameters.items[index]->role;
        if (role != PARAMETER_CONSTANT)
            clues[index] = clue_from(s, first, mark, true);
        if (role == PARAMETER_CONSTANT || (role == PARAMETER_RESULT && !clues[index].strength))
            clues[index] = clue_from(s, first, mark, false);
    }
    return clues;
}

static bool is_taken(const Scan *s, const char *name)
{
    LIST_EACH (callable, *s->callables)
        if (callable->name == name)
            return true;
    return unit_host_mentions(s->c->unit, name);
}

/* Such as blend_fixed3. It shows in profiles and messages. */
static const char *entry_name(const Scan *s, const Routine *instance)
{
    Checker *c = s->c;
    const char *name = instance->name;
    LIST_EACH (item, instance->template_arguments)
        if ((*item)->has_integer)
            name = arena_format(c->arena, "%s_%u", name, (unsigned)(*item)->integer);
        else if ((*item)->type->name)
            name = arena_format(c->arena, "%s_%s", name, (*item)->type->name);
    while (name == instance->name || is_taken(s, intern(c->names, name, strlen(name))))
        name = arena_format(c->arena, "%s_", name);
    return intern(c->names, name, strlen(name));
}

static Callable *callable_for(Scan *s, Routine *instance)
{
    LIST_EACH (callable, *s->callables)
        if (callable->routine == instance)
            return callable;
    const char *name = entry_name(s, instance);
    LIST_PUSH(s->c->arena, *s->callables,
              (Callable){name, instance->declaration->comment, instance->location, instance, false,
                         false});
    return &s->callables->items[s->callables->count - 1];
}

/* The tokens of `f` or `f<...>`. */
static int name_length(const Token *name)
{
    if (!token_is(name + 1, "<"))
        return 1;
    const Token *token = name + 2;
    while (token->kind != TOKEN_END && token - name < LONGEST_NAME &&
           !token_is_among(token, " > ; "))
        token = bracket_step(token) > 0 ? skip_brackets(token) : token + 1;
    return token_is(token, ">") ? (int)(token - name) + 1 : 1;
}

static Routine *template_named(const Scan *s, const Token *token)
{
    Checker *c = s->c;
    const FileName *entry = map_get(&c->user.names, token->text);
    entry = entry ? entry : map_get(&c->library.names, token->text);
    if (!entry || !token_is(entry->declarations.items[0]->tokens, "template") ||
        map_get(&c->unit->host->declared, token->text))
        return NULL;
    const Symbol *symbol = look_up(c, token->text);
    return symbol && symbol->kind == SYMBOL_ROUTINE && is_template(symbol->routine)
               ? symbol->routine
               : NULL;
}

static void read_call(Scan *s, const Token *token, bool is_scan)
{
    Checker *c = s->c;
    Routine *pattern = template_named(s, token);
    int length = pattern ? name_length(token) : 0;
    bool is_pointer = length > 1 && token_is_among(token + length, " ; , ) ") && !is_scan;
    if (!pattern || (!token_is(token + length, is_scan ? "," : "(") && !is_pointer) ||
        (length > 1 && map_get(&s->names, token->text)))
        return;
    Request request = {parse_routine_name(c, token, length),
                       is_pointer ? NULL : read_clues(s, pattern, token + length, is_scan),
                       s->is_skipped};
    Routine *instance = request.name ? instantiate(c, pattern, request) : NULL;
    if (!instance)
        return;
    if (instance->is_helper || !instance->body) {
        if (!s->is_skipped)
            refuse(c, request.name, "host code cannot call '%s', which %s", pattern->name,
                   instance->body ? "is only a helper" : "has no body in this file");
        return;
    }
    queue_body(c, instance);
    Callable *callable = callable_for(s, instance);
    callable->is_scanned |= is_scan;
    map_set(c->arena, &c->unit->host->instance_uses, token,
            arena_copy(c->arena, &(InstanceUse){callable->name, length}, sizeof(InstanceUse)));
}

static void follow_brackets(Scan *s, const Token *token)
{
    bool is_brace = token_is(token, "{") || token_is(token, "}");
    *(is_brace ? &s->braces : &s->parentheses) += bracket_step(token);
    if (token_is(token, ";") || s->braces + s->parentheses < s->open_depth)
        s->open.words = NULL;
    if (token_is(token, "}") || (token_is(token, ";") && s->parentheses <= 0))
        leave_level(s);
}

static void scan_tokens(Scan *s, const Token *first, const Token *end)
{
    for (const Token *token = first; token < end; token++) {
        const Token *before = token > first ? token - 1 : &(Token){.text = ";"}, *declarator = NULL;
        if (is_word(token) && token_is_among(before, " ; { } ( , "))
            declarator = read_specifiers(s, token);
        if (!declarator && token_is(before, ",") && s->open.words && !s->parentheses &&
            s->open_depth == s->braces)
            declarator = token;
        const Token *last = declarator ? read_declarator(s, declarator) : token - 1;
        if (last >= token) {
            token = last + (is_word(last + 1) && token_is(last + 2, "("));
        } else if (is_word(token) && !token_is_among(before, " . -> ")) {
            read_call(s, token,
                      token - first >= 2 && token_is(before, "(") &&
                          token_is(token - 2, "streamScan"));
        } else {
            follow_brackets(s, token);
        }
    }
}

static bool mentions_template(const Checker *c)
{
    LIST_EACH (declaration, c->unit->declarations)
        if (token_is(declaration->tokens, "template") && routine_name(declaration) &&
            unit_host_mentions(c->unit, routine_name(declaration)))
            return true;
    return false;
}

/* The C compiler may take a branch that skc skipped. It sees the names that are visible there. */
static void scan_skipped_text(Scan *s, const Piece *piece)
{
    Scan branch = *s;
    if (piece->kind != PIECE_SKIPPED || piece->tokens->location.file->is_library)
        return;
    branch.is_skipped = true;
    branch.visible.items = NULL;
    branch.visible.count = branch.visible.capacity = 0;
    scan_tokens(&branch, piece->tokens, piece->tokens + piece->token_count);
    branch.braces = INT32_MIN;
    leave_level(&branch);
    s->names = branch.names;
}

void add_host_instances(Checker *c, Callables *callables)
{
    const HostText *host = c->unit->host;
    if (!mentions_template(c))
        return;
    Scan s = {.c = c, .callables = callables};
    int piece = 0;
    LIST_EACH (span, host->spans)
        for (int at = span->first, end; span->is_for_host && at < span->end; at = end) {
            for (; piece < host->pieces.count && (host->pieces.items[piece].position <= at ||
                                                  host->pieces.items[piece].kind != PIECE_SKIPPED);
                 piece++)
                scan_skipped_text(&s, &host->pieces.items[piece]);
            end = piece < host->pieces.count && host->pieces.items[piece].position < span->end
                      ? host->pieces.items[piece].position
                      : span->end;
            scan_tokens(&s, host->tokens + at, host->tokens + end);
        }
    for (; piece < host->pieces.count; piece++)
        scan_skipped_text(&s, &host->pieces.items[piece]);
    check_queued_bodies(c);
}
