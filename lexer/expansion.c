/* Macro expansion. A replacement is pushed on a stack and read again; its macro is switched off
 * until it has been read, and a name met while its macro is off is marked never to expand. */
#include "lexer/preprocessor.h"

#include "support/text.h"

#include <stdlib.h>

typedef struct {
    int first, count; /* within the call's tokens */
    TokenBuffer expanded;
    bool is_expanded;
} Argument;

typedef struct {
    const Macro *macro;
    Token name;
    TokenBuffer tokens;
    Argument *arguments;
} Call;

static Replacement *top(Preprocessor *pp)
{
    return &pp->replacements.items[pp->replacements.count - 1];
}

/* Drops the replacements that have been read, and says whether any are left. */
bool is_expanding(Preprocessor *pp)
{
    while (pp->replacements.count && top(pp)->macro &&
           (top(pp)->next == top(pp)->tokens.count || pp->has_stopped)) {
        top(pp)->macro->is_active = false;
        buffer_free(pp, &top(pp)->tokens);
        pp->replacements.count--;
    }
    return pp->replacements.count > 0;
}

Token read_unexpanded(Preprocessor *pp)
{
    if (!is_expanding(pp))
        return read_from_file(pp);
    Replacement *replacement = top(pp);
    if (replacement->next == replacement->tokens.count || pp->has_stopped)
        return (Token){.text = ""};
    Token token = replacement->tokens.items[replacement->next++];
    const Macro *macro = token.kind == TOKEN_IDENTIFIER ? map_get(&pp->macros, token.text) : NULL;
    token.never_expands |= macro && macro->is_active;
    return token;
}

static bool is_before_parenthesis(Preprocessor *pp)
{
    if (is_expanding(pp))
        return top(pp)->next < top(pp)->tokens.count &&
               token_is(&top(pp)->tokens.items[top(pp)->next], "(");
    Scanner ahead = *current_scanner(pp);
    Token next = scan_token(&ahead);
    return token_is(&next, "(");
}

static bool check_argument_count(Preprocessor *pp, const Call *call, int count)
{
    const Macro *macro = call->macro;
    int least = macro->parameter_count - macro->is_variadic;
    if (!macro->parameter_count && count == 1 && !call->tokens.count)
        return true;
    if (count >= least && count <= macro->parameter_count)
        return true;
    report_error(pp->diagnostics, call->name.location,
                 "macro '%s' takes %s%d argument%s, but is given %d", macro->name.text,
                 macro->is_variadic ? "at least " : "", least, least == 1 ? "" : "s", count);
    report_note(pp->diagnostics, macro->name.location, "it is defined here");
    return false;
}

static bool read_arguments(Preprocessor *pp, Call *call)
{
    const Macro *macro = call->macro;
    int index = 0, depth = 0;
    (void)read_unexpanded(pp);
    for (;;) {
        Token token = read_unexpanded(pp);
        if (token.kind == TOKEN_END) {
            stop_at_limit(pp, call->name.location, "this macro's arguments have no closing ')'");
            return false;
        }
        depth += token_is(&token, "(") - token_is(&token, ")");
        if (depth < 0)
            return check_argument_count(pp, call, index + 1);
        bool takes_the_rest = macro->is_variadic && index == macro->parameter_count - 1;
        if (!depth && token_is(&token, ",") && !takes_the_rest) {
            if (++index < macro->parameter_count)
                call->arguments[index].first = call->tokens.count;
            continue;
        }
        buffer_push(pp, &call->tokens, token);
        if (index < macro->parameter_count)
            call->arguments[index].count++;
    }
}

static Token make_token(Preprocessor *pp, Token place, TokenKind kind, const Text *text)
{
    spend_work(pp, (int64_t)text->length);
    place.kind = kind;
    place.text = intern(pp->names, text_string(text), text->length);
    place.from_macro = true;
    place.never_expands = false;
    return place;
}

static Token stringify(Preprocessor *pp, const Call *call, const Argument *argument, Token place)
{
    Text text = {0};
    text_put(&text, "\"");
    for (int i = 0; i < argument->count && text.length <= LARGEST_SOURCE; i++) {
        const Token *token = &call->tokens.items[argument->first + i];
        bool is_literal = token->kind == TOKEN_STRING || token->kind == TOKEN_CHARACTER;
        if (i && token->follows_space)
            text_put(&text, " ");
        for (const char *c = token->text; *c; c++) {
            if (is_literal && (*c == '"' || *c == '\\'))
                text_put(&text, "\\");
            text_append(&text, c, 1);
        }
    }
    text_put(&text, "\"");
    Token string = make_token(pp, place, TOKEN_STRING, &text);
    text_free(&text);
    return string;
}

/* Joins `right` to the last token of `result`, or only appends it if the two make no token. */
static void paste(Preprocessor *pp, const Call *call, TokenBuffer *result, Token right)
{
    Token *left = &result->items[result->count - 1];
    Text text = {0};
    text_put(&text, left->text);
    text_put(&text, right.text);
    SourceText source = scratch_source(text.bytes);
    Scanner scanner = {.names = pp->names, .source = &source};
    Token joined = scan_token(&scanner);
    if (joined.location.length == text.length && joined.kind != TOKEN_STRAY) {
        *left = make_token(pp, *left, joined.kind, &text);
        left->location = call->name.location;
    } else {
        /* Older preprocessors let programs paste `a.` to a member's name. */
        if (!pp->unit->is_brook)
            report_error(pp->diagnostics, call->name.location,
                         "pasting '%s' and '%s' does not give one token", left->text, right.text);
        spend_work(pp, (int64_t)text.length);
        buffer_push(pp, result, right);
    }
    text_free(&text);
}

/* What token `*at` of the body stands for. `single` is room for a lone token. */
static TokenBuffer operand(Preprocessor *pp, Call *call, int *at, bool is_pasted, Token *single)
{
    const Macro *macro = call->macro;
    *single = macro->body.items[*at];
    single->location = call->name.location;
    single->from_macro = true;
    if (call->arguments && token_is(single, "#"))
        *single = stringify(pp, call, &call->arguments[macro->parameter_at.items[++*at]], *single);
    else if (call->arguments && macro->parameter_at.items[*at] >= 0) {
        Argument *argument = &call->arguments[macro->parameter_at.items[*at]];
        if (!argument->count)
            return (TokenBuffer){0};
        Token *written = call->tokens.items + argument->first;
        if (is_pasted ||
            (*at + 1 < macro->body.count && token_is(&macro->body.items[*at + 1], "##")))
            return (TokenBuffer){.items = written, .count = argument->count};
        if (!argument->is_expanded)
            argument->expanded = expand_tokens(pp, written, argument->count);
        argument->is_expanded = true;
        return argument->expanded;
    }
    return (TokenBuffer){.items = single, .count = 1};
}

static TokenBuffer substitute(Preprocessor *pp, Call *call)
{
    const Macro *macro = call->macro;
    TokenBuffer result = {0};
    int left_start = 0; /* of the left operand of a ##, which may be empty */
    for (int at = 0; at < macro->body.count && !pp->has_stopped; at++) {
        bool is_pasted = token_is(&macro->body.items[at], "##");
        at += is_pasted;
        if (!is_pasted)
            left_start = result.count;
        if (at == macro->body.count)
            break;
        bool follows_space = macro->body.items[at].follows_space;
        Token single;
        TokenBuffer tokens = operand(pp, call, &at, is_pasted, &single);
        is_pasted &= result.count > left_start;
        /* GCC's `, ## __VA_ARGS__` drops the comma when nothing follows it. */
        if (is_pasted && macro->is_variadic && token_is(&result.items[result.count - 1], ",") &&
            macro->parameter_at.items[at] == macro->parameter_count - 1) {
            result.count -= !tokens.count;
            pp->buffered_tokens -= !tokens.count;
            is_pasted = false;
        }
        for (int i = 0; i < tokens.count && !pp->has_stopped; i++) {
            Token token = tokens.items[i];
            token.follows_space = i ? token.follows_space : follows_space;
            if (is_pasted && !i)
                paste(pp, call, &result, token);
            else
                buffer_push(pp, &result, token);
        }
    }
    spend_work(pp, macro->body.count + 4);
    return result;
}

static void push_replacement(Preprocessor *pp, Macro *macro, const Token *name, TokenBuffer tokens)
{
    if (tokens.count)
        tokens.items->follows_space = name->follows_space;
    macro->is_active = true;
    LIST_PUSH(pp->arena, pp->replacements, (Replacement){.tokens = tokens, .macro = macro});
}

static bool begin_built_in(Preprocessor *pp, const Token *name)
{
    Text text = {0};
    const SourceFile *file = name->location.file;
    if (token_is(name, "__FILE__") && file)
        text_put_c_string(&text, file->path, strlen(file->path));
    else if (token_is(name, "__LINE__"))
        text_format(&text, "%d", location_line(name->location));
    else if (token_is(name, "__COUNTER__"))
        text_format(&text, "%d", pp->counter++);
    else
        return false;
    TokenBuffer tokens = {0};
    TokenKind kind = text.bytes[0] == '"' ? TOKEN_STRING : TOKEN_NUMBER;
    buffer_push(pp, &tokens, make_token(pp, *name, kind, &text));
    push_replacement(pp, &pp->built_in, name, tokens);
    text_free(&text);
    return true;
}

/* If `name` calls a macro, reads its arguments, pushes its replacement and returns true. */
bool begin_expansion(Preprocessor *pp, const Token *name)
{
    if (name->kind != TOKEN_IDENTIFIER || name->never_expands)
        return false;
    Macro *macro = map_get(&pp->macros, name->text);
    if (!macro)
        return name->text[0] == '_' && begin_built_in(pp, name);
    if ((macro->is_predefined && !pp->is_in_condition) ||
        (macro->takes_arguments && !is_before_parenthesis(pp)))
        return false;
    if (macro->is_predefined)
        map_set(pp->arena, &pp->unit->host->tested_macros, name->text, pp);
    if (macro->is_uncertain && !pp->is_in_condition) {
        LIST_PUSH(pp->arena, pp->uncertain_uses, (MacroUse){name->text, pp->output.count});
        spend_work(pp, 8);
    }
    Call call = {.macro = macro, .name = *name};
    bool is_valid = true;
    if (macro->takes_arguments) {
        size_t size = sizeof(Argument) * (size_t)macro->parameter_count;
        call.arguments = memset(checked_realloc(NULL, size), 0, size);
        if (++pp->open_calls > DEEPEST_NESTING + 1)
            stop_at_limit(pp, name->location, "macro calls are nested past the limit of 256");
        is_valid = read_arguments(pp, &call);
    }
    if (is_valid)
        push_replacement(pp, macro, name, substitute(pp, &call));
    pp->open_calls -= macro->takes_arguments;
    for (int i = 0; call.arguments && i < macro->parameter_count; i++)
        buffer_free(pp, &call.arguments[i].expanded);
    free(call.arguments);
    buffer_free(pp, &call.tokens);
    return true;
}

TokenBuffer expand_tokens(Preprocessor *pp, const Token *tokens, int count)
{
    LIST_PUSH(pp->arena, pp->replacements,
              (Replacement){.tokens = {.items = (Token *)tokens, .count = count}});
    TokenBuffer result = {0};
    bool is_tested = false; /* the next name is the operand of `defined` */
    for (Token token = read_unexpanded(pp); token.kind != TOKEN_END; token = read_unexpanded(pp)) {
        if (!is_tested && begin_expansion(pp, &token))
            continue;
        buffer_push(pp, &result, token);
        is_tested = pp->is_in_condition &&
                    (token_is(&token, "defined") || (is_tested && token_is(&token, "(")));
    }
    pp->replacements.count--;
    return result;
}
