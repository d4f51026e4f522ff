/* Vector constructors. The vectors are plain structs in C++ too, so both languages need these. */
#include "backends/host/host_text_rewriter.h"

/* `float4 (*p)<>` and `float4 (*rows)[3]` declare pointers. */
static bool is_declarator(const Rewriter *r, int at, const Arguments *arguments)
{
    if (token_at(r, at - 1)->kind == TOKEN_IDENTIFIER &&
        !is_among_at(r, at - 1, " return else case do sizeof "))
        return true;
    return arguments->count == 1 && is_at(r, at + 2, "*") &&
           (is_among_at(r, arguments->marks[1] + 1, " ( [ < = ") || is_at(r, at + 3, ")") ||
            (is_at(r, arguments->marks[1] + 1, ";") && is_among_at(r, at - 1, " ; { } ")));
}

/* Static initialisers cannot call a function, so they get braces. */
static void rewrite_constant(Rewriter *r, int at, const Arguments *arguments, bool is_whole_value)
{
    int width = vector_width(token_at(r, at)), closing = r->run.partners[at + 1];
    if (is_whole_value)
        erase_tokens(r, at, at + 1);
    else
        replace_token(r, at, "((sk_%s)", token_at(r, at)->text);
    if (arguments->count == 1)
        replace_token(r, at + 1, "{SK_HOST_REPEAT%d(", width);
    else
        replace_token(r, at + 1, arguments->count ? "{" : "{0");
    replace_token(r, closing, "%s}%s", arguments->count == 1 ? ")" : "", is_whole_value ? "" : ")");
}

static bool fits(Rewriter *r, const Token *type, const Arguments *arguments)
{
    int width = vector_width(type);
    if (arguments->count > width)
        report_error(r->diagnostics, type->location, "'%s' has %d components, but is given %d",
                     type->text, width, arguments->count);
    return arguments->count <= width;
}

/* Returns what the arguments are to follow. */
static const char *construct(Rewriter *r, const Token *type, const Arguments *arguments)
{
    if (arguments->count == vector_width(type) && type->text[0] != 'h' && !is_bfloat16_name(type))
        return arena_format(r->arena, "sk_make_%s", type->text);
    replace_token(r, arguments->marks[0], "(sk_%s, SK_HOST_VALUE(", type->text);
    for (int i = 1; i < arguments->count; i++)
        replace_token(r, arguments->marks[i], "), SK_HOST_VALUE(");
    replace_token(r, arguments->marks[arguments->count], "))");
    return "SK_HOST_CONSTRUCT";
}

void rewrite_constructor(Rewriter *r, int at, bool is_constant)
{
    const Token *type = token_at(r, at);
    Arguments arguments;
    bool is_new = r->is_cpp && is_at(r, at - 1, "new");
    if (!split_arguments(r, at + 1, &arguments) || (!is_new && is_declarator(r, at, &arguments)) ||
        map_get(&r->unit->host->declared, type->text) || (r->is_cpp && !arguments.count) ||
        !fits(r, type, &arguments))
        return;
    int closing = r->run.partners[at + 1];
    if (is_new) {
        replace_token(r, at, "sk_%s(%s", type->text, construct(r, type, &arguments));
        insert_after(r, closing, ")");
    } else if (!r->is_cpp && (is_constant || !arguments.count)) {
        rewrite_constant(r, at, &arguments,
                         is_constant && r->place.kind != SCOPE_PARAMETERS &&
                             is_among_at(r, at - 1, " = { , ") &&
                             is_among_at(r, closing + 1, " , ; } "));
    } else {
        replace_token(r, at, "%s", construct(r, type, &arguments));
    }
}

/* Outside a block, a name in the parentheses is more likely a parameter's type. */
static bool starts_value(const Rewriter *r, int at)
{
    const Token *token = token_at(r, at);
    if (token->kind != TOKEN_IDENTIFIER)
        return !is_at(r, at, ")");
    if (vector_width(token))
        return is_at(r, at + 1, "(");
    return r->place.kind == SCOPE_BLOCK && token_is_name(token) &&
           token_at(r, at + 1)->kind != TOKEN_IDENTIFIER;
}

void rewrite_constructed_variable(Rewriter *r, int type, int name)
{
    Arguments arguments;
    if (split_arguments(r, name + 1, &arguments) && starts_value(r, name + 2) &&
        !map_get(&r->unit->host->declared, token_at(r, type)->text) &&
        fits(r, token_at(r, type), &arguments))
        insert_after(r, name, " = %s", construct(r, token_at(r, type), &arguments));
}
