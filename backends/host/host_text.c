/* Host code is C or C++ with streams, and may use any header, so it is rewritten rather than
 * compiled: each declaration that the host needs is searched for stream syntax, and then the files
 * are printed with those tokens replaced. sk_host.h has what the replacements call. */
#include "backends/host/host_text_rewriter.h"

void print_default_macro(Text *out, const char *definition)
{
    text_format(out, "#ifndef %.*s\n#define %s\n#endif\n", (int)strcspn(definition, " ("),
                definition, definition);
}

static bool is_feature_test(const char *definition)
{
    return definition[0] == '_';
}

void print_host_prologue(Text *out, const Unit *unit)
{
    if (!unit->host->has_code)
        return;
    LIST_EACH (definition, unit->host->given_macros)
        if (is_feature_test(*definition))
            print_default_macro(out, *definition);
    LIST_EACH (definition, unit->host->feature_tests)
        print_default_macro(out, *definition);
}

/* The C compiler may take a branch that skc skipped. Its faults are not skc's to report. */
static void rewrite_skipped_text(Rewriter *r, Map *runs)
{
    const HostText *host = r->unit->host;
    Run whole = r->run;
    Diagnostics *diagnostics = r->diagnostics, silence = {0};
    r->diagnostics = &silence;
    int span = 0;
    LIST_EACH (piece, host->pieces) {
        if (piece->kind != PIECE_SKIPPED || piece->tokens->location.file->is_library)
            continue;
        while (span < host->spans.count && host->spans.items[span].end <= piece->position)
            span++;
        bool is_inside =
            span < host->spans.count && host->spans.items[span].first < piece->position;
        if (is_inside && !host->spans.items[span].is_for_host)
            continue;
        r->run = make_run(r->arena, piece->tokens, piece->token_count);
        r->visible = (Map){0};
        rewrite_tokens(r, 0, piece->token_count, is_inside ? SCOPE_BLOCK : SCOPE_FILE);
        map_set(r->arena, runs, piece, arena_copy(r->arena, &r->run, sizeof(Run)));
    }
    r->run = whole;
    r->diagnostics = diagnostics;
}

void print_host_text(Text *out, Diagnostics *diagnostics, const Unit *unit, const Module *module)
{
    const HostText *host = unit->host;
    if (!host->has_code)
        return;
    Arena *arena = arena_create();
    Rewriter r = {.arena = arena, .diagnostics = diagnostics, .unit = unit, .module = module};
    r.is_cpp = module->options->host == HOST_CPP;
    r.run = make_run(arena, host->tokens, host->token_count);
    find_callees(&r);
    LIST_EACH (span, host->spans)
        if (span->is_for_host)
            rewrite_tokens(&r, span->first, span->end, SCOPE_FILE);
    text_put(out, "\n/* The host code. */\n\n#include <sk_host.h>\n\n");
    hold_assigned_streams(out, &r);
    Map skipped = {0};
    rewrite_skipped_text(&r, &skipped);

    print_callees(out, &r);
    print_short_names(out, &r);
    LIST_EACH (definition, host->given_macros)
        print_default_macro(out, *definition);
    /* They have done their work, and the C library may have changed their values. */
    LIST_EACH (definition, host->feature_tests)
        text_format(out, "#undef %.*s\n", (int)strcspn(*definition, " ("), *definition);
    print_rewritten(out, &r, &skipped);
    arena_destroy(arena);
}
