/* Prints host code as it was written, with the replacements made. Every line keeps its number, so
 * #line is needed only where the file changes. A macro call stays as it is unless something in its
 * expansion is replaced; then the expansion is printed. An #include stays too, unless the file has
 * replacements or lies beside the source, where the C compiler might not look. */
#include "backends/host/host_text_rewriter.h"

typedef struct {
    const SourceFile *file;
    uint32_t offset; /* of the first byte that is not yet printed */
} Cursor;

typedef struct {
    Text *out;
    const Rewriter *r;
    const HostText *host;
    const Map *skipped;
    LIST(Cursor) cursors;
    Map inlined; /* files */
    int position;
    int added_line_position; /* of the last line that was added inside a conditional, or -1 */
    const Span *span;        /* that holds the token at `position`, or is just past the last */
} Printer;

static Cursor *cursor(Printer *p)
{
    return &p->cursors.items[p->cursors.count - 1];
}

static void seek(Printer *p, int position)
{
    p->position = position;
    while (p->span < p->host->spans.items + p->host->spans.count && p->span->end <= position)
        p->span++;
}

static bool is_dropped(const Printer *p)
{
    return p->position < p->host->token_count && !p->span->is_for_host;
}

static bool is_within_dropped(const Printer *p)
{
    return is_dropped(p) && p->position > p->span->first;
}

/* Moves on to `offset`, printing the text or else only its line ends. */
static void advance(Printer *p, uint32_t offset, bool keeps_text)
{
    Cursor *at = cursor(p);
    if (offset <= at->offset)
        return;
    const char *text = at->file->text + at->offset;
    if (keeps_text)
        text_append(p->out, text, offset - at->offset);
    for (uint32_t i = 0; !keeps_text && i < offset - at->offset; i++)
        if (text[i] == '\n' && !(at->file->is_library && p->out->bytes[p->out->length - 1] == '\n'))
            text_put(p->out, "\n");
    at->offset = offset;
}

static void advance_over_gap(Printer *p, uint32_t offset)
{
    advance(p, offset, !is_dropped(p) && !cursor(p)->file->is_library);
    if (cursor(p)->file->is_library && !is_dropped(p))
        text_put(p->out, " ");
}

static void print_line_directive(Printer *p, uint32_t offset)
{
    const SourceFile *file = cursor(p)->file;
    text_format(p->out, "\n#line %d ", location_line((Location){file, offset, 0}));
    text_put_c_string(p->out, file->path, strlen(file->path));
    text_put(p->out, "\n");
}

static void print_replacement(Printer *p, const char *replacement)
{
    char last = p->out->bytes[p->out->length - 1];
    if (*replacement && !strchr(" \t\n(", last) && !strchr(" ),;(", *replacement))
        text_put(p->out, " ");
    text_put(p->out, replacement);
}

static void print_token(Printer *p, const Token *token, const char *replacement)
{
    if (replacement)
        print_replacement(p, replacement);
    advance(p, token->location.offset + token->location.length, !replacement);
}

/* The last token before `end` up to which the text stays as it is, or else the one before this. */
static int last_unchanged(Printer *p, int end)
{
    int next = p->position;
    if (!is_dropped(p) && !cursor(p)->file->is_library)
        while (next < end && next < p->span->end && !p->r->run.replacements[next])
            next++;
    return next - 1;
}

static void print_tokens_up_to(Printer *p, int end)
{
    for (; p->position < end; seek(p, p->position + 1)) {
        int last = last_unchanged(p, end);
        p->position = last > p->position ? last : p->position;
        const Token *token = &p->host->tokens[p->position];
        advance_over_gap(p, token->location.offset);
        print_token(p, token, is_dropped(p) ? "" : p->r->run.replacements[p->position]);
    }
}

static bool has_changes(const Printer *p, int end)
{
    for (Printer ahead = *p; ahead.position < end; seek(&ahead, ahead.position + 1))
        if (is_dropped(&ahead) || p->r->run.replacements[ahead.position])
            return true;
    return false;
}

/* The C compiler must not expand a second time a macro that names itself. */
static void print_unexpandable(Printer *p, const Token *token, uint32_t offset)
{
    const char *name = token->text;
    if (token_is(token + 1, "(") && !is_among_at(p->r, p->position - 1, " . -> ")) {
        text_format(p->out, " (%s) ", name);
        return;
    }
    text_format(p->out, "\n#pragma push_macro(\"%s\")\n#undef %s\n%s\n#pragma pop_macro(\"%s\")",
                name, name, name, name);
    print_line_directive(p, offset);
}

static void print_expansion(Printer *p, const Piece *piece)
{
    int end = piece->position + piece->token_count;
    bool is_as_written = !has_changes(p, end) && !is_within_dropped(p);
    for (; !is_as_written && p->position < end; seek(p, p->position + 1)) {
        const Token *token = &p->host->tokens[p->position];
        if (is_dropped(p))
            continue;
        if (token->never_expands && !p->r->run.replacements[p->position])
            print_unexpandable(p, token, piece->offset);
        else if (token_is(token, ":")) /* the scanner reads C++'s :: as two */
            text_format(p->out, "%s%s", token->follows_space ? " " : "",
                        printed_text(p->r, p->position));
        else
            text_format(p->out, " %s ", printed_text(p->r, p->position));
    }
    seek(p, end);
    advance(p, piece->offset + piece->length, is_as_written);
}

/* If the C compiler takes a branch that skc skipped, the two sides may disagree about a name. */
static void warn_of_disagreement(Printer *p, const Piece *piece, const char *name)
{
    print_line_directive(p, piece->offset);
    text_format(p->out,
                "#warning \"device code did not see this definition of %s; "
                "give skc the macro that chooses it, with -D, or the folder, with -I\"",
                name);
    print_line_directive(p, piece->offset);
    p->added_line_position = p->position;
}

static void print_skipped(Printer *p, const Piece *piece)
{
    const Run *run = is_within_dropped(p) ? NULL : map_get(p->skipped, piece);
    const char *shared_name = map_get(&p->host->device_names, piece);
    if (run && shared_name)
        warn_of_disagreement(p, piece, shared_name);
    for (int i = 0; run && i < run->count; i++) {
        advance(p, run->tokens[i].location.offset, true);
        print_token(p, &run->tokens[i], run->replacements[i]);
    }
    advance(p, piece->offset + piece->length, false);
}

static const Piece *end_of_include(const Piece *piece)
{
    for (int depth = 1; depth > 0;) {
        piece++;
        depth += (piece->kind == PIECE_INCLUDE) - (piece->kind == PIECE_END_OF_FILE);
    }
    return piece;
}

static bool is_beside(const SourceFile *a, const SourceFile *b)
{
    const char *a_slash = strrchr(a->path, '/'), *b_slash = strrchr(b->path, '/');
    if (!a_slash || !b_slash)
        return a_slash == b_slash;
    return a_slash - a->path == b_slash - b->path &&
           !strncmp(a->path, b->path, (size_t)(a_slash - a->path));
}

/* An included file's own includes are relative to it, so they go where it goes. */
static bool is_inlined(const Printer *p, const Piece *include)
{
    if (p->cursors.count > 1 || is_beside(include->file, p->r->unit->file))
        return true;
    const Piece *end = end_of_include(include);
    for (const Piece *piece = include; piece < end; piece++)
        if ((piece->kind == PIECE_INCLUDE || piece->kind == PIECE_REPEAT_INCLUDE) &&
            (piece->file->is_library || map_get(&p->inlined, piece->file)))
            return true;
    return has_changes(p, end->position);
}

/* Returns the last piece that it has dealt with. */
static const Piece *print_include(Printer *p, const Piece *piece)
{
    bool is_opened = is_inlined(p, piece);
    advance(p, piece->offset + piece->length, !is_opened);
    if (!is_opened) {
        piece = end_of_include(piece);
        seek(p, piece->position);
        return piece;
    }
    map_set(p->r->arena, &p->inlined, piece->file, p);
    LIST_PUSH(p->r->arena, p->cursors, (Cursor){piece->file, 0});
    print_line_directive(p, 0);
    return piece;
}

static void print_directive(Printer *p, const Piece *piece)
{
    if (piece->is_uncertain && piece->defined && map_get(&p->host->device_macros, piece->defined))
        warn_of_disagreement(p, piece, piece->defined);
    advance(p, piece->offset + piece->length, true);
    /* A #line is skipped with its branch, so it is repeated until some text is not. */
    if (p->added_line_position == p->position)
        print_line_directive(p, piece->offset + piece->length);
}

static const Piece *print_piece(Printer *p, const Piece *piece)
{
    uint32_t end = piece->offset + piece->length;
    switch (piece->kind) {
    case PIECE_EXPANSION: print_expansion(p, piece); break;
    case PIECE_SKIPPED: print_skipped(p, piece); break;
    case PIECE_INCLUDE: return print_include(p, piece);
    case PIECE_PRAGMA: advance(p, end, !is_within_dropped(p)); break;
    case PIECE_ONCE: advance(p, end, false); break;
    case PIECE_REPEAT_INCLUDE:
        advance(p, end, p->cursors.count == 1 && !map_get(&p->inlined, piece->file));
        break;
    case PIECE_DIRECTIVE: print_directive(p, piece); break;
    case PIECE_END_OF_FILE:
        /* The second line end is for a file whose last line is continued. */
        text_put(p->out, "\n");
        if (--p->cursors.count)
            print_line_directive(p, cursor(p)->offset);
        break;
    }
    return piece;
}

void print_rewritten(Text *out, const Rewriter *r, const Map *skipped)
{
    const HostText *host = r->unit->host;
    Printer p = {.out = out,
                 .r = r,
                 .host = host,
                 .skipped = skipped,
                 .span = host->spans.items,
                 .added_line_position = -1};
    LIST_PUSH(r->arena, p.cursors, (Cursor){r->unit->file, 0});
    print_line_directive(&p, 0);
    for (int i = 0; i < host->pieces.count; i++) {
        const Piece *piece = &host->pieces.items[i];
        print_tokens_up_to(&p, piece->position);
        advance_over_gap(&p, piece->offset);
        i = (int)(print_piece(&p, piece) - host->pieces.items);
    }
}
