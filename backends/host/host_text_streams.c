/* Stream declarations. Types may come from headers that skc never reads, but none need be
 * known: neither `word word <` nor `<>` occurs in C. Extents and bounds stay where they were
 * written, with the call that makes the stream built around them:
 *
 *     float a<h, w>;    sk_stream *const a SK_HOST_SCOPED =
 *                           sk_host_stream(SK_HOST_TYPE(float), SK_HOST_EXTENTS(2, h, w));
 */
#include "backends/host/host_text_rewriter.h"

enum { MOST_SPECIFIERS = 16 };

static const char qualifiers[] =
    " const volatile static extern register auto typedef restrict _Thread_local __thread iter out ";
static const char statement_words[] =
    " return else case do goto sizeof if while for switch break continue default _Alignof ";
static const char cpp_qualifiers[] = " inline virtual constexpr mutable explicit friend typename "
                                     "class public private protected thread_local ";
static const char cpp_statement_words[] =
    " new delete throw template using namespace operator typeid and or not ";

typedef struct {
    int first, end; /* of the specifiers */
    ScopeKind scope;
    bool is_iterator, is_static, is_extern, is_typedef;
    bool is_certain; /* it cannot be an expression */
} Specifiers;

typedef struct {
    int first;
    int name;             /* or -1 */
    int opening, closing; /* the angle brackets, or 0 */
    int rank;
    int value; /* the first token after `=`, or 0 */
    int end;
} Declarator;

static bool is_word_at(const Rewriter *r, int at)
{
    return token_at(r, at)->kind == TOKEN_IDENTIFIER;
}

static bool read_specifiers(const Rewriter *r, Specifiers *s)
{
    int at = s->first, type_words = 0;
    for (; is_word_at(r, at); at++) {
        if (at - s->first > MOST_SPECIFIERS || is_among_at(r, at, statement_words) ||
            (r->is_cpp && is_among_at(r, at, cpp_statement_words)))
            return false;
        bool is_last = !is_word_at(r, at + 1);
        if (is_last && type_words && token_is_name(token_at(r, at)) &&
            !is_among_at(r, at - 1, " struct union enum ") &&
            !(vector_width(token_at(r, at)) && is_among_at(r, at - 1, " unsigned signed "))) {
            s->is_certain = true;
            break;
        }
        s->is_certain |= !token_is_name(token_at(r, at));
        s->is_iterator |= is_at(r, at, "iter") && !is_last;
        s->is_static |= is_at(r, at, "static");
        s->is_extern |= is_at(r, at, "extern");
        s->is_typedef |= is_at(r, at, "typedef");
        type_words +=
            !is_among_at(r, at, qualifiers) && !(r->is_cpp && is_among_at(r, at, cpp_qualifiers));
    }
    s->end = at;
    return type_words > 0;
}

/* Finds the `>` that closes the extents, and counts them. */
static bool read_extents(const Rewriter *r, Declarator *d)
{
    int at = d->opening + 1;
    d->rank = !is_among_at(r, at, " > >= ");
    for (; !is_among_at(r, at, " > >= "); at = step_over(r, at)) {
        d->rank += is_at(r, at, ",");
        if (at >= r->run.count || bracket_step(token_at(r, at)) < 0 ||
            is_among_at(r, at, " ; { ") || d->rank > 2 * MOST_AXES)
            return false;
    }
    d->closing = at;
    return true;
}

static Declarator read_declarator(Rewriter *r, const Specifiers *s, int at)
{
    Declarator d = {.first = at, .name = -1};
    while (is_among_at(r, at, " * const restrict volatile "))
        at++;
    if (is_at(r, at, "(") && is_at(r, at + 1, "*")) {
        int name = at + 2;
        while (is_among_at(r, name, " * const "))
            name++;
        d.name = is_word_at(r, name) ? name : -1;
        at = step_over(r, at);
    } else if (is_word_at(r, at)) {
        d.name = at++;
    }
    while (is_at(r, at, "["))
        at = step_over(r, at);
    if (is_at(r, at, "<") && (s->is_certain || is_at(r, at + 1, ">"))) {
        d.opening = at;
        if (read_extents(r, &d))
            at = d.closing + 1;
    }
    if (is_at(r, at, "=") || (d.closing && is_at(r, d.closing, ">=")))
        d.value = at + is_at(r, at, "=");
    while (at < r->run.count && bracket_step(token_at(r, at)) >= 0 &&
           !is_among_at(r, at, " , ; ") && (d.value || !is_at(r, at, "{")))
        at = step_over(r, at);
    d.end = at;
    return d;
}

/* `unsigned int4` is `uint4`. */
static const char *spell_specifiers(const Rewriter *r, const Specifiers *s, bool is_type_only)
{
    Text text = {0};
    for (int at = s->first; at < s->end; at++) {
        bool is_prefix = is_at(r, at, "unsigned") && vector_width(token_at(r, at + 1));
        if (is_prefix)
            text_format(&text, " sk_u%s", token_at(r, ++at)->text);
        else if (!is_among_at(r, at, is_type_only ? qualifiers : " iter out "))
            text_format(&text, " %s", token_at(r, at)->text);
    }
    const char *spelling = arena_format(r->arena, "%s", text_string(&text) + (text.length > 0));
    text_free(&text);
    return spelling;
}

/* In C a half or bfloat16 is an unsigned short and an enum may be unsigned, so those go by name. */
static const char *known_type_code(const Rewriter *r, const Specifiers *s)
{
    for (int at = s->first; at < s->end; at++) {
        const char *word = token_at(r, at)->text;
        if (is_at(r, at, "enum"))
            return "SK_INT";
        if (is_at(r, at, "sk_half") ||
            (is_at(r, at, "half") && !map_get(&r->unit->host->declared, word)))
            return "SK_HALF";
        if (is_at(r, at, "sk_bfloat16") ||
            (is_at(r, at, "bfloat16") && !map_get(&r->unit->host->declared, word)))
            return "SK_BFLOAT16";
        if (map_get(&r->type_codes, word))
            return map_get(&r->type_codes, word);
    }
    return NULL;
}

static const char *type_code(const Rewriter *r, const Specifiers *s)
{
    const char *known = known_type_code(r, s);
    return known ? known : arena_format(r->arena, "SK_HOST_TYPE(%s)", spell_specifiers(r, s, true));
}

static bool owns_stream(const Specifiers *s, const Declarator *d)
{
    return d->rank && !s->is_extern && s->scope != SCOPE_PARAMETERS;
}

static bool has_bounds(const Rewriter *r, const Declarator *d, Arguments *bounds)
{
    return d->value && is_at(r, d->value, "iter") && split_arguments(r, d->value + 1, bounds) &&
           bounds->count == 2 && bounds->marks[2] + 1 == d->end;
}

static const char *find_fault(const Rewriter *r, const Specifiers *s, const Declarator *d)
{
    Arguments bounds;
    if (!d->closing)
        return "expected '>' after the extents";
    if (s->scope == SCOPE_MEMBERS)
        return "a stream cannot be a member of a struct";
    if (s->is_static && s->scope > SCOPE_BLOCK)
        return "a stream cannot be 'static' here";
    if (d->rank > MOST_AXES)
        return "a stream has at most 4 extents";
    if (!owns_stream(s, d))
        return NULL;
    if (s->is_typedef)
        return "a typedef cannot give a stream's extents";
    if (d->name != d->first || d->opening != d->name + 1 || is_at(r, d->closing + 1, "["))
        return "only a single named stream can have extents; write '<>' for a pointer or an array "
               "of handles";
    if (is_at(r, d->closing + 1, ":") && is_at(r, d->closing + 2, "stored"))
        return "': stored' is for a pipeline's streams; those of host code always are";
    if (s->is_iterator && !has_bounds(r, d, &bounds))
        return "an iterator needs '= iter(first, end)'";
    if (d->value && !has_bounds(r, d, &bounds))
        return "a stream cannot have an initialiser; fill it with streamRead";
    return NULL;
}

static void rewrite_owner(Rewriter *r, const Specifiers *s, const Declarator *d)
{
    const char *name = token_at(r, d->name)->text, *ending = "";
    if (s->scope == SCOPE_FILE) {
        replace_token(r, d->name, "*%s; SK_HOST_AT_START(sk_host_global_%d) { %s =", name,
                      r->global_count++, name);
        /* The declaration's own semicolon is left something to end. */
        ending = arena_format(r->arena, "; } extern sk_stream *%s", name);
        r->dynamic_end = d->end;
    } else if (s->is_static) {
        replace_token(r, d->name, "*%s; SK_HOST_ONCE(%s)(&%s,", name, name, name);
        ending = ")";
        r->dynamic_end = d->end;
    } else {
        replace_token(r, d->name, "*const %s SK_HOST_SCOPED =", name);
    }
    Arguments bounds;
    bool is_iterator = has_bounds(r, d, &bounds);
    replace_token(r, d->opening, " sk_host_%s(%s, SK_HOST_EXTENTS(%d, ",
                  is_iterator ? "iterator" : "stream", type_code(r, s), d->rank);
    if (!is_iterator) {
        replace_token(r, d->closing, "))%s", ending);
        return;
    }
    replace_token(r, d->closing, "),");
    erase_tokens(r, d->closing + 1, bounds.marks[0]);
    replace_token(r, bounds.marks[0], "SK_HOST_VALUE(");
    replace_token(r, bounds.marks[1], "), SK_HOST_VALUE(");
    replace_token(r, bounds.marks[2], "))%s", ending);
}

/* A pointer to a stream takes the address of one that is declared with extents, which is const. */
static void rewrite_handle(Rewriter *r, const Specifiers *s, const Declarator *d)
{
    bool is_pointer = is_at(r, d->first, "*") || is_at(r, d->first, "(");
    erase_tokens(r, d->opening, d->closing + 1);
    replace_token(r, d->first, "*%s%s", is_pointer ? "const " : "", printed_text(r, d->first));
    if (is_at(r, d->closing, ">="))
        replace_token(r, d->closing, "=");
    else if (!d->value && d->name == d->first && s->scope == SCOPE_BLOCK && !s->is_extern &&
             !s->is_typedef && d->end == d->closing + 1 && d->opening == d->name + 1)
        replace_token(r, d->closing, " = 0");
}

static const char *stream_specifiers(const Specifiers *s)
{
    if (s->is_typedef)
        return "typedef sk_stream ";
    return s->is_static ? "static sk_stream " : s->is_extern ? "extern sk_stream " : "sk_stream ";
}

/* Declarators share specifiers, so the declaration is ended and begun again where its kind changes.
 */
static void restate_specifiers(Rewriter *r, const Specifiers *s, const Declarator *d,
                               bool follows_stream)
{
    bool is_stream = d->closing > 0;
    if (d->first == s->end && is_stream) {
        erase_tokens(r, s->first, s->end);
        replace_token(r, s->first, "%s", stream_specifiers(s));
    } else if (is_stream != follows_stream ||
               (is_stream && (s->scope == SCOPE_FILE || s->is_static))) {
        replace_token(r, d->first - 1, "; %s ",
                      is_stream ? stream_specifiers(s) : spell_specifiers(r, s, false));
    }
}

static VariableKind variable_kind(const Rewriter *r, const Specifiers *s, const Declarator *d)
{
    if (!d->closing || s->is_typedef || d->name != d->first || d->opening != d->name + 1 ||
        is_at(r, d->closing + 1, "["))
        return VARIABLE_OTHER;
    return owns_stream(s, d) ? VARIABLE_OWNER : VARIABLE_HANDLE;
}

static int declared_stream_depth(const Rewriter *r, const Specifiers *s, const Declarator *d)
{
    int depth = d->closing ? 1 : stream_depth_of(r, s->end - 1);
    for (int at = d->first; depth && at < (d->value ? d->value : d->end);) {
        depth += is_at(r, at, "[") || (at < d->name && is_at(r, at, "*"));
        at = at == d->opening ? d->closing + 1 : at < d->name ? at + 1 : step_over(r, at);
    }
    return depth;
}

static void note_name(Rewriter *r, const Specifiers *s, const Declarator *d)
{
    int after = d->name + 1 + is_at(r, d->name + 1, ")");
    bool is_function = d->name >= 0 && is_at(r, after, "(") && s->scope != SCOPE_MEMBERS;
    if (is_function && s->scope != SCOPE_FILE && s->is_certain)
        declare_variable(r, (Variable){.kind = VARIABLE_FUNCTION, .name = d->name});
    if (d->name < 0 || (is_at(r, d->name + 1, "(") && s->scope != SCOPE_PARAMETERS))
        return;
    const char *name = token_at(r, d->name)->text;
    map_set(r->arena, &r->variables, name, r);
    if (!is_function)
        declare_variable(
            r, (Variable){.kind = variable_kind(r, s, d),
                          .is_static = s->scope == SCOPE_FILE || s->is_static || s->is_extern,
                          .stream_depth = declared_stream_depth(r, s, d),
                          .name = d->name,
                          .value = d->value,
                          .end = d->end});
    if (d->closing)
        map_set(r->arena, &r->streams, name, r);
    if (s->is_typedef && d->end == d->first + 1)
        map_set(r->arena, &r->type_codes, name, (void *)known_type_code(r, s));
}

/* The names after the body of `struct {...}` or `enum {...}` are only noted. */
static void note_names_after_body(Rewriter *r, const Specifiers *s, int brace)
{
    for (int at = step_over(r, brace); is_word_at(r, at); at += 2) {
        note_name(r, s, &(Declarator){.first = at, .name = at, .end = at + 1});
        if (!is_at(r, at + 1, ","))
            break;
    }
}

/* A qualified name, a template, a reference or `auto x =`: none has streams among its declarators.
 */
static bool is_cpp_only(const Rewriter *r, const Specifiers *s)
{
    bool is_nameless_stream = s->scope == SCOPE_PARAMETERS && is_at(r, s->end + 1, ">") &&
                              is_among_at(r, s->end + 2, " , ) ");
    return is_among_at(r, s->end, " : & && = ") || (is_at(r, s->end, "<") && !is_nameless_stream);
}

int rewrite_declaration(Rewriter *r, int at)
{
    ScopeKind scope = r->place.kind;
    Specifiers s = {.first = at, .scope = scope};
    if (!read_specifiers(r, &s) || (!s.is_certain && !is_among_at(r, s.end, " * ( < ")) ||
        (r->is_cpp && is_cpp_only(r, &s)))
        return -1;
    if (is_at(r, s.end, "{"))
        note_names_after_body(r, &s, s.end);
    int owner = -1;
    bool follows_stream = false;
    for (at = s.end;; at++) {
        Declarator d = read_declarator(r, &s, at);
        const char *fault = d.opening ? find_fault(r, &s, &d) : NULL;
        if (fault) {
            report_error(r->diagnostics, token_at(r, d.name < 0 ? d.opening : d.name)->location,
                         "%s", fault);
            return owner;
        }
        s.is_certain |= d.closing > 0;
        r->has_bfloat16_stream |= d.closing > 0 && is_bfloat16_name(token_at(r, s.end - 1));
        note_name(r, &s, &d);
        restate_specifiers(r, &s, &d, follows_stream);
        follows_stream = d.closing > 0;
        if (follows_stream && owns_stream(&s, &d)) {
            rewrite_owner(r, &s, &d);
            owner = owner < 0 ? d.name : owner;
        } else if (follows_stream) {
            rewrite_handle(r, &s, &d);
        } else if (r->is_cpp && d.name == d.first && vector_width(token_at(r, s.end - 1))) {
            rewrite_constructed_variable(r, s.end - 1, d.name);
        }
        at = d.end;
        if (!is_at(r, at, ",") || scope == SCOPE_PARAMETERS)
            return owner;
    }
}
