/* Views in host code: `s.domain(lo, hi)`, `s.reshape(...)`, `s.transpose(...)` and `s[k]`. The last
 * two could be plain C, so they count only after what is known to be a stream. */
#include "backends/host/host_text_rewriter.h"

enum { LONGEST_POSTFIX = 256 };

/* The first token of the postfix expression that ends at `at`, or -1. */
static int postfix_start(const Rewriter *r, int at)
{
    for (int length = 0; length < LONGEST_POSTFIX; length++) {
        bool is_bracket = is_among_at(r, at, " ) ] ");
        if (is_bracket)
            at = r->run.partners[at];
        if (at >= r->run.count || !(is_bracket || token_is_name(token_at(r, at))))
            return -1;
        if (!is_bracket && is_among_at(r, at - 1, " . -> "))
            at -= 2;
        else if (is_bracket && (is_at(r, at, "[") || token_is_name(token_at(r, at - 1))))
            at--;
        else
            return at;
    }
    return -1;
}

/* As in Variable, for the postfix expression that ends at `at`. */
static int stream_depth(const Rewriter *r, int at, int length)
{
    if (!is_among_at(r, at, " ) ] "))
        return is_among_at(r, at - 1, " . -> :: ") ? 0 : stream_depth_of(r, at);
    int opening = r->run.partners[at], stars = 0;
    if (opening >= r->run.count || length > LONGEST_POSTFIX)
        return 0;
    if (is_at(r, at, "]")) {
        int depth = stream_depth(r, opening - 1, length + 1);
        return depth > 1 ? depth - 1 : depth;
    }
    if (token_is_name(token_at(r, opening - 1)))
        return is_at(r, opening - 2, ".") && r->run.replacements[opening - 2];
    while (is_at(r, opening + 1 + stars, "*"))
        stars++;
    int depth = stream_depth(r, at - 1, length + 1) - stars;
    return depth > 0 && postfix_start(r, at - 1) == opening + 1 + stars ? depth : 0;
}

/* A view lasts until the end of its block, which in C++ no temporary does. */
static const char *view_space(Rewriter *r, int dot)
{
    if (!r->is_cpp || r->place.block < 0)
        return "SK_HOST_SPACE";
    insert_after(r, r->place.block, " sk_view_space sk_space_%d;", dot);
    return arena_format(r->arena, "&sk_space_%d", dot);
}

void rewrite_view(Rewriter *r, int dot)
{
    const Token *method = token_at(r, dot + 1);
    Arguments arguments;
    int start = postfix_start(r, dot - 1);
    if (start < 0 || !split_arguments(r, dot + 2, &arguments))
        return;
    bool is_transpose = token_is(method, "transpose"), is_stream = stream_depth(r, dot - 1, 0) == 1;
    if (is_transpose && !is_stream)
        return;
    /* A struct may hold a function pointer of the same name, and a class a method. */
    if (!is_stream && (r->is_cpp || map_get(&r->variables, method->text)) &&
        !map_get(&r->streams, token_at(r, start)->text) &&
        !(is_at(r, start, "(") && map_get(&r->streams, token_at(r, start + 2)->text)))
        return;
    bool is_domain = token_is(method, "domain");
    if (is_domain ? arguments.count != 2
                  : arguments.count < !is_transpose || arguments.count > MOST_AXES) {
        report_error(r->diagnostics, method->location, "'%s' takes %s", method->text,
                     is_domain      ? "two corners"
                     : is_transpose ? "at most 4 axes"
                                    : "1 to 4 extents");
        return;
    }
    replace_token(r, start, "sk_host_%s(%s, %s", method->text, view_space(r, dot),
                  printed_text(r, start));
    replace_token(r, dot, ", ");
    replace_token(r, dot + 1, is_domain ? "SK_HOST_VALUE" : "SK_HOST_EXTENTS");
    if (is_domain)
        replace_token(r, arguments.marks[1], "), SK_HOST_VALUE(");
    else
        replace_token(r, dot + 2, "(%d%s", arguments.count, arguments.count ? ", " : "");
    replace_token(r, r->run.partners[dot + 2], "))");
}

void rewrite_slice(Rewriter *r, int bracket)
{
    int start = stream_depth(r, bracket - 1, 0) == 1 ? postfix_start(r, bracket - 1) : -1;
    if (start < 0)
        return;
    insert_before(r, start, "sk_slice(%s, ", view_space(r, bracket));
    replace_token(r, bracket, ", (");
    replace_token(r, r->run.partners[bracket], "))");
}
