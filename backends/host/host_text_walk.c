/* One pass over a declaration's tokens that follows its brackets, hands each construct to the part
 * that rewrites it, and checks that no jump enters the scope of a stream. */
#include "backends/host/host_text_rewriter.h"
#include "support/warnings.h"

/* The tokens over which a stream lives; `name` is -1 for none. */
typedef struct {
    int name, end;
} Lifetime;

typedef struct {
    Place place;
    bool is_values; /* the braces of an initialiser or enum */
    bool is_in_function;
    int switch_start;   /* of the innermost switch */
    Lifetime innermost; /* of the streams in scope */
} Scope;

typedef struct {
    Rewriter *r;
    LIST(Scope) scopes;
    LIST(int) jumps;
    Map labels;     /* name -> Lifetime */
    int static_end; /* of the static local declaration being read */
    bool is_in_void_main;
} Walk;

static Scope *current(Walk *w)
{
    return &w->scopes.items[w->scopes.count - 1];
}

static bool follows_group_after(const Rewriter *r, int at, const char *words)
{
    return is_at(r, at - 1, ")") && is_among_at(r, r->run.partners[at - 1] - 1, words);
}

/* Whether a brace follows a type in parentheses, and not the head of a function or statement. */
static bool opens_compound_literal(const Rewriter *r, int at)
{
    int before = r->run.partners[at - 1 < 0 ? 0 : at - 1] - 1;
    if (!is_at(r, at - 1, ")") || token_at(r, before)->kind != TOKEN_PUNCTUATOR ||
        is_at(r, before, ")"))
        return false;
    return !r->is_cpp || !(is_among_at(r, before, " ] > ") || is_at(r, before - 1, "operator"));
}

/* In C++, template arguments and base classes may stand between the first word and the brace. */
static bool opens_members(const Rewriter *r, int at)
{
    if (!r->is_cpp)
        return is_among_at(r, at - 1 - token_is_name(token_at(r, at - 1)), " struct union ");
    while (--at >= 0 && !is_among_at(r, at, " ; { } ( ) ] = "))
        if (is_among_at(r, at, " struct union class "))
            return !is_at(r, at - 1, "enum");
    return false;
}

static bool opens_lambda(const Rewriter *r, int at)
{
    at -= is_among_at(r, at - 1, " mutable noexcept ");
    return r->is_cpp && (is_at(r, at - 1, "]") || follows_group_after(r, at, " ] "));
}

/* C++ has initialisers in braces that nothing else tells from a block. */
static bool surely_opens_block(const Rewriter *r, int at)
{
    return is_among_at(r, at - 1, " ) ; { } : else do try const noexcept override mutable ");
}

static void classify_brace(const Rewriter *r, int at, Scope *scope)
{
    int tag_word = at - 1 - token_is_name(token_at(r, at - 1));
    bool is_lambda = opens_lambda(r, at);
    if (opens_members(r, at)) {
        scope->place = (Place){SCOPE_MEMBERS, scope->place.end, -1, -1};
    } else if (r->is_cpp && (is_at(r, tag_word, "namespace") || is_at(r, at - 1, "namespace") ||
                             token_at(r, at - 1)->kind == TOKEN_STRING)) {
        scope->place.kind = SCOPE_FILE;
    } else if (!(is_lambda && is_at(r, at - 1, ")")) &&
               (scope->is_values || opens_compound_literal(r, at) || is_at(r, tag_word, "enum") ||
                is_at(r, at - 1, "="))) {
        scope->is_values = true;
        scope->place.kind = SCOPE_BLOCK;
    } else {
        bool is_body = !scope->is_in_function || is_lambda || scope->place.kind == SCOPE_MEMBERS;
        scope->place.function = is_body ? at : scope->place.function;
        scope->place.block = surely_opens_block(r, at) ? at : is_body ? -1 : scope->place.block;
        scope->place.kind = SCOPE_BLOCK;
        scope->is_values = false;
        scope->is_in_function = true;
    }
    if (follows_group_after(r, at, " switch "))
        scope->switch_start = at;
}

static void open_scope(Walk *w, int at)
{
    const Rewriter *r = w->r;
    Scope scope = *current(w);
    scope.place.end = r->run.partners[at];
    if (is_at(r, at, "{")) {
        classify_brace(r, at, &scope);
    } else {
        scope.place.kind = is_at(r, at - 1, "for") ? SCOPE_FOR : SCOPE_PARAMETERS;
        scope.is_values = false;
    }
    LIST_PUSH(r->arena, w->scopes, scope);
}

static bool follows_label(const Rewriter *r, int at)
{
    return is_at(r, at - 1, ":") && token_at(r, at + 1)->kind == TOKEN_IDENTIFIER;
}

static bool may_start_declaration(Walk *w, int at)
{
    const Rewriter *r = w->r;
    switch (current(w)->place.kind) {
    case SCOPE_PARAMETERS: return is_among_at(r, at - 1, " ( , ");
    case SCOPE_FOR: return is_at(r, at - 1, "(");
    default:
        /* The last case is a macro that skc does not know, or an attribute. */
        return !current(w)->is_values &&
               (is_among_at(r, at - 1, " ; { } ") || follows_label(r, at) ||
                (is_at(r, at - 1, ")") && token_at(r, at)->starts_line &&
                 token_at(r, at + 1)->kind == TOKEN_IDENTIFIER));
    }
}

static void report_jump(const Rewriter *r, int at, int stream)
{
    report_error(r->diagnostics, token_at(r, at)->location,
                 "this jumps into the scope of stream '%s'", token_at(r, stream)->text);
    report_note(r->diagnostics, token_at(r, stream)->location,
                "it is declared here; braces around it and its uses would end its scope sooner");
}

static void follow_jumps(Walk *w, int at)
{
    const Rewriter *r = w->r;
    const Scope *scope = current(w);
    if (scope->place.kind != SCOPE_BLOCK || scope->is_values)
        return;
    if (is_at(r, at, "goto"))
        LIST_PUSH(r->arena, w->jumps, at + 1);
    if (scope->innermost.name < 0)
        return;
    if (is_at(r, at, "case") || is_at(r, at, "default")) {
        if (scope->switch_start >= 0 && scope->innermost.name > scope->switch_start)
            report_jump(r, at, scope->innermost.name);
    } else if (is_at(r, at + 1, ":") && is_among_at(r, at - 1, " ; { } : ")) {
        map_set(r->arena, &w->labels, token_at(r, at)->text,
                arena_copy(r->arena, &scope->innermost, sizeof(Lifetime)));
    }
}

static void check_jumps(const Walk *w)
{
    LIST_EACH (jump, w->jumps) {
        const Lifetime *target = map_get(&w->labels, token_at(w->r, *jump)->text);
        if (target && (*jump < target->name || *jump > target->end))
            report_jump(w->r, *jump, target->name);
    }
}

/* Brook programs declare functions that they never define in the old style, with any type. */
static bool drop_stray_declaration(Rewriter *r, int at)
{
    enum { LONGEST = 8 };
    int name = at;
    while (name < at + LONGEST && !is_at(r, name + 1, "(") &&
           (token_at(r, name)->kind == TOKEN_IDENTIFIER || is_at(r, name, "*")))
        name++;
    const Token *token = token_at(r, name);
    if (name == at || !is_at(r, name + 1, "(") || !is_at(r, name + 2, ")") ||
        !is_at(r, name + 3, ";") || is_among_at(r, at, " return else do ") ||
        map_get(&r->unit->host->declared, token->text) ||
        !(is_supplied_function(token) || map_get(&r->callees, token->text)))
        return false;
    erase_tokens(r, at, name + 4);
    return true;
}

static void shorten_octal(Rewriter *r, int at)
{
    const Token *token = token_at(r, at);
    size_t digits = strspn(token->text, "0123456789"), valid = strspn(token->text, "01234567");
    const char *suffix = token->text + digits;
    if (token->text[0] != '0' || valid == digits || suffix[strspn(suffix, "uUlL")])
        return;
    replace_token(r, at, "%.*s", (int)valid, token->text);
    report_warning(r->diagnostics, WARNING_OCTAL, token->location,
                   "'%c' is not an octal digit, so this is read as %s", token->text[valid],
                   printed_text(r, at));
}

/* `void main` would exit with whatever status a register held. */
static void modernise_main(Walk *w, int at, int first)
{
    Rewriter *r = w->r;
    if (w->is_in_void_main && is_at(r, at, "return") && is_at(r, at + 1, ";"))
        replace_token(r, at, "return 0");
    if (w->scopes.count > 1 || current(w)->place.kind != SCOPE_FILE || !is_at(r, at, "main") ||
        !is_at(r, at + 1, "("))
        return;
    w->is_in_void_main = at == first || is_at(r, at - 1, "void");
    if (at == first)
        replace_token(r, at, "int main");
    else if (w->is_in_void_main)
        replace_token(r, at - 1, "int");
}

static void begin_declaration(Walk *w, int at)
{
    Rewriter *r = w->r;
    Scope *scope = current(w);
    if (r->unit->is_brook && scope->place.kind <= SCOPE_BLOCK && drop_stray_declaration(r, at))
        return;
    int owner = rewrite_declaration(r, at);
    if (owner >= 0)
        scope->innermost = (Lifetime){owner, scope->place.end};
}

static bool is_member_name(const Rewriter *r, int at)
{
    bool is_qualified = is_at(r, at - 1, ":") && is_at(r, at - 2, ":") &&
                        token_is_name(token_at(r, at - 3)) && !token_at(r, at - 2)->follows_space;
    return is_among_at(r, at - 1, " . -> ") || (r->is_cpp && is_qualified);
}

static bool is_cast_to_fixed(const Rewriter *r, int at)
{
    return is_among_at(r, at, " fixed shortfixed ") && is_at(r, at - 1, "(") &&
           is_at(r, at + 1, ")") && !map_get(&r->unit->host->declared, token_at(r, at)->text) &&
           (token_at(r, at - 2)->kind == TOKEN_PUNCTUATOR || is_at(r, at - 2, "return")) &&
           (token_at(r, at + 2)->kind != TOKEN_PUNCTUATOR || is_among_at(r, at + 2, " ( * "));
}

static void rewrite_word(Walk *w, int at)
{
    Rewriter *r = w->r;
    if (is_at(r, at, "static") && at >= w->static_end && current(w)->is_in_function)
        for (w->static_end = at;
             w->static_end < current(w)->place.end && !is_at(r, w->static_end, ";");)
            w->static_end = step_over(r, w->static_end);
    if (is_at(r, at - 1, ".") && is_among_at(r, at, " domain reshape transpose "))
        rewrite_view(r, at - 1);
    if (r->run.replacements[at] || is_member_name(r, at))
        return;
    follow_stream_name(r, at);
    if (r->is_cpp && is_cast_to_fixed(r, at)) {
        replace_token(r, at, "sk_%s)(sk_host_cast<sk_%s>", printed_text(r, at),
                      printed_text(r, at));
    } else if (!vector_width(token_at(r, at))) {
        if (r->place.kind != SCOPE_MEMBERS)
            rewrite_call(r, at);
    } else if (is_at(r, at - 1, "unsigned") && !is_among_at(r, at + 1, " = ; , ")) {
        erase_tokens(r, at - 1, at);
        replace_token(r, at, "sk_u%s", token_at(r, at)->text);
    } else {
        bool is_static = !current(w)->is_in_function || at < w->static_end;
        rewrite_constructor(r, at, is_static && at >= r->dynamic_end);
    }
}

void rewrite_tokens(Rewriter *r, int first, int end, ScopeKind scope)
{
    Walk w = {.r = r};
    r->dynamic_end = 0;
    LIST_PUSH(r->arena, w.scopes,
              (Scope){.place = {scope, end, -1, -1},
                      .is_in_function = scope == SCOPE_BLOCK,
                      .switch_start = -1,
                      .innermost.name = -1});
    for (int at = first; at < end; at++) {
        const Token *token = token_at(r, at);
        if (token_is(token, "["))
            rewrite_slice(r, at);
        if (bracket_step(token) > 0) {
            open_scope(&w, at);
        } else if (bracket_step(token) < 0) {
            w.scopes.count -= w.scopes.count > 1;
        } else if (token->kind == TOKEN_NUMBER && r->unit->is_brook) {
            shorten_octal(r, at);
        } else if (token->kind == TOKEN_IDENTIFIER) {
            r->place = current(&w)->place;
            follow_jumps(&w, at);
            if (at == first || may_start_declaration(&w, at))
                begin_declaration(&w, at);
            modernise_main(&w, at, first);
            rewrite_word(&w, at);
        }
    }
    check_jumps(&w);
}
