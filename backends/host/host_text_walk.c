/* One pass over a declaration's tokens that follows its brackets, hands each construct to the part
 * that rewrites it, and checks that no jump enters the scope of a stream. */
#include "backends/host/host_text_rewriter.h"
#include "support/warnings.h"

/* The tokens over which a stream lives; `name` is -1 for none. */
typedef struct {
    int name, end;
} Lifetime;

typedef struct {
    ScopeKind kind;
    bool is_values; /* the braces of an initialiser or enum */
    bool is_in_function;
    int end;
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

static void classify_brace(const Rewriter *r, int at, Scope *scope)
{
    int tag_word = at - 1 - token_is_name(token_at(r, at - 1));
    bool is_literal = is_at(r, at - 1, ")") &&
                      token_at(r, r->run.partners[at - 1] - 1)->kind == TOKEN_PUNCTUATOR &&
                      !follows_group_after(r, at, " ) ");
    if (is_among_at(r, tag_word, " struct union ")) {
        scope->kind = SCOPE_MEMBERS;
    } else if (scope->is_values || is_literal || is_at(r, tag_word, "enum") ||
               is_at(r, at - 1, "=")) {
        scope->is_values = true;
        scope->kind = SCOPE_BLOCK;
    } else {
        scope->kind = SCOPE_BLOCK;
        scope->is_in_function = true;
    }
    if (follows_group_after(r, at, " switch "))
        scope->switch_start = at;
}

static void open_scope(Walk *w, int at)
{
    const Rewriter *r = w->r;
    Scope scope = *current(w);
    scope.end = r->run.partners[at];
    if (is_at(r, at, "{")) {
        classify_brace(r, at, &scope);
    } else {
        scope.kind = is_at(r, at - 1, "for") ? SCOPE_FOR : SCOPE_PARAMETERS;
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
    switch (current(w)->kind) {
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
    if (scope->kind != SCOPE_BLOCK || scope->is_values)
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
    if (w->scopes.count > 1 || current(w)->kind != SCOPE_FILE || !is_at(r, at, "main") ||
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
    if (r->unit->is_brook && scope->kind <= SCOPE_BLOCK && drop_stray_declaration(r, at))
        return;
    int owner = rewrite_declaration(r, at, scope->kind);
    if (owner >= 0)
        scope->innermost = (Lifetime){owner, scope->end};
}

static void rewrite_word(Walk *w, int at)
{
    Rewriter *r = w->r;
    if (is_at(r, at, "static") && at >= w->static_end && current(w)->is_in_function)
        for (w->static_end = at; w->static_end < current(w)->end && !is_at(r, w->static_end, ";");)
            w->static_end = step_over(r, w->static_end);
    if (is_at(r, at - 1, ".") && is_among_at(r, at, " domain reshape "))
        rewrite_view(r, at - 1);
    if (r->run.replacements[at] || is_among_at(r, at - 1, " . -> "))
        return;
    if (!vector_width(token_at(r, at))) {
        rewrite_call(r, at);
    } else if (is_at(r, at - 1, "unsigned") && !is_among_at(r, at + 1, " = ; , ")) {
        erase_tokens(r, at - 1, at);
        replace_token(r, at, "sk_u%s", token_at(r, at)->text);
    } else {
        bool is_constant = current(w)->is_in_function ? at < w->static_end : at >= r->dynamic_end;
        rewrite_constructor(r, at, is_constant, current(w)->kind == SCOPE_PARAMETERS);
    }
}

void rewrite_tokens(Rewriter *r, int first, int end, ScopeKind scope)
{
    Walk w = {.r = r};
    r->dynamic_end = 0;
    LIST_PUSH(r->arena, w.scopes,
              (Scope){.kind = scope,
                      .is_in_function = scope == SCOPE_BLOCK,
                      .end = end,
                      .switch_start = -1,
                      .innermost.name = -1});
    for (int at = first; at < end; at++) {
        const Token *token = token_at(r, at);
        if (bracket_step(token) > 0) {
            open_scope(&w, at);
        } else if (bracket_step(token) < 0) {
            w.scopes.count -= w.scopes.count > 1;
        } else if (token->kind == TOKEN_NUMBER && r->unit->is_brook) {
            shorten_octal(r, at);
        } else if (token->kind == TOKEN_IDENTIFIER) {
            follow_jumps(&w, at);
            if (at == first || may_start_declaration(&w, at))
                begin_declaration(&w, at);
            modernise_main(&w, at, first);
            rewrite_word(&w, at);
        }
    }
    check_jumps(&w);
}
