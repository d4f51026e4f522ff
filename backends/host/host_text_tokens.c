/* Looking at, and replacing, the tokens of the current run. */
#include "backends/host/host_text_rewriter.h"

Run make_run(Arena *arena, const Token *tokens, int count)
{
    Run run = {.tokens = tokens, .count = count};
    run.partners = NEW_ARRAY(arena, int, count + 1);
    run.replacements = NEW_ARRAY(arena, const char *, count + 1);
    /* Until it closes, an opening bracket holds the one around it. */
    int open = -1;
    for (int at = 0; at < count; at++) {
        int step = bracket_step(&tokens[at]);
        if (step > 0) {
            run.partners[at] = open;
            open = at;
        } else if (step < 0 && open >= 0) {
            run.partners[at] = open;
            open = run.partners[open];
            run.partners[run.partners[at]] = at;
        } else if (step < 0) {
            run.partners[at] = count;
        }
    }
    for (int outer = 0; open >= 0; open = outer) {
        outer = run.partners[open];
        run.partners[open] = count;
    }
    return run;
}

bool is_among_at(const Rewriter *r, int at, const char *words)
{
    return token_is_among(token_at(r, at), words);
}

int step_over(const Rewriter *r, int at)
{
    return (bracket_step(token_at(r, at)) > 0 ? r->run.partners[at] : at) + 1;
}

/* False if the list is not closed. The count stops just past MOST_ARGUMENTS. */
bool split_arguments(const Rewriter *r, int opening, Arguments *arguments)
{
    int closing = is_at(r, opening, "(") ? r->run.partners[opening] : r->run.count;
    if (!is_at(r, closing, ")"))
        return false;
    arguments->count = 0;
    arguments->marks[0] = opening;
    for (int at = opening + 1; at < closing; at = step_over(r, at))
        if (is_at(r, at, ",") && arguments->count < MOST_ARGUMENTS)
            arguments->marks[++arguments->count] = at;
    if (closing > opening + 1)
        arguments->marks[++arguments->count] = closing;
    return true;
}

void replace_token(Rewriter *r, int at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (at < r->run.count)
        r->run.replacements[at] = arena_vformat(r->arena, format, arguments);
    va_end(arguments);
}

void insert_before(Rewriter *r, int at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    replace_token(r, at, "%s%s", arena_vformat(r->arena, format, arguments), printed_text(r, at));
    va_end(arguments);
}

void insert_after(Rewriter *r, int at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    replace_token(r, at, "%s%s", printed_text(r, at), arena_vformat(r->arena, format, arguments));
    va_end(arguments);
}

void erase_tokens(Rewriter *r, int first, int end)
{
    for (int at = first; at < end && at < r->run.count; at++)
        r->run.replacements[at] = "";
}

const char *printed_text(const Rewriter *r, int at)
{
    const char *replacement = at < r->run.count ? r->run.replacements[at] : NULL;
    return replacement ? replacement : token_at(r, at)->text;
}
