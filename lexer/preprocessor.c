/* The preprocessor's main loop, its directives and its limits. Tokens are pulled from the files one
 * at a time. Whatever is not a token of the result is noted as a piece, so that host code can be
 * printed again as it was written. */
#include "lexer/preprocessor.h"

#include "support/text.h"

#include <stdlib.h>

/* Expansion can take time or memory without giving any output, so those have limits too. */
enum { MOST_WORK = 2 * LARGEST_SOURCE, MOST_BUFFERED_TOKENS = 3 << 20 };

/* A macro call's own text pays for this much of its work, so only what multiplies counts. */
enum { WORK_FOR_A_PIECE = 8, FREE_WORK_FOR_A_BYTE = 4 };

static const char too_large[] = "the source is past the limit of 16 MiB after expansion";

void stop_at_limit(Preprocessor *pp, Location at, const char *message)
{
    if (!pp->has_stopped)
        report_error(pp->diagnostics, at, "%s", message);
    pp->has_stopped = true;
}

void spend_work(Preprocessor *pp, int64_t amount)
{
    pp->work += amount;
    if (pp->work > MOST_WORK)
        stop_at_limit(pp, pp->last_read,
                      "macros and includes pass through more text than the limit of 16 MiB allows");
}

static inline void append(TokenBuffer *buffer, Token token)
{
    if (buffer->count == buffer->capacity) {
        buffer->capacity += buffer->capacity / 4 + 16;
        buffer->items = checked_realloc(buffer->items, sizeof token * (size_t)buffer->capacity);
    }
    buffer->items[buffer->count++] = token;
}

void buffer_push(Preprocessor *pp, TokenBuffer *buffer, Token token)
{
    append(buffer, token);
    spend_work(pp, 1);
    if (++pp->buffered_tokens > MOST_BUFFERED_TOKENS)
        stop_at_limit(pp, pp->last_read, too_large);
}

void buffer_free(Preprocessor *pp, TokenBuffer *buffer)
{
    pp->buffered_tokens -= buffer->count;
    free(buffer->items);
    *buffer = (TokenBuffer){0};
}

static OpenFile *current_file(Preprocessor *pp)
{
    return &pp->open_files.items[pp->open_files.count - 1];
}

Scanner *current_scanner(Preprocessor *pp)
{
    return &current_file(pp)->scanner;
}

bool is_in_uncertain_branch(const Preprocessor *pp)
{
    return pp->conditionals.count &&
           pp->conditionals.items[pp->conditionals.count - 1].is_uncertain;
}

void add_piece(Preprocessor *pp, Piece piece)
{
    piece.position = pp->output.count - (piece.kind == PIECE_EXPANSION ? piece.token_count : 0);
    piece.is_uncertain = is_in_uncertain_branch(pp);
    LIST_PUSH_RELEASING(pp->arena, pp->unit->host->pieces, piece);
    spend_work(pp, WORK_FOR_A_PIECE);
}

static Piece piece_at(PieceKind kind, Location first, Location last)
{
    Location span = location_span(first, last);
    return (Piece){.kind = kind, .offset = span.offset, .length = span.length};
}

static Conditional *innermost_conditional(Preprocessor *pp)
{
    return pp->conditionals.count ? &pp->conditionals.items[pp->conditionals.count - 1] : NULL;
}

static bool is_skipping(Preprocessor *pp)
{
    return pp->conditionals.count && !innermost_conditional(pp)->is_active;
}

static void end_skipped_text(Preprocessor *pp)
{
    TokenBuffer *skipped = &pp->skipped;
    if (!skipped->count)
        return;
    Piece piece = piece_at(PIECE_SKIPPED, skipped->items[0].location,
                           skipped->items[skipped->count - 1].location);
    piece.token_count = skipped->count;
    append(skipped, (Token){.text = ""});
    piece.tokens = arena_copy(pp->arena, skipped->items, sizeof(Token) * (size_t)skipped->count);
    skipped->count = 0;
    add_piece(pp, piece);
}

static bool expect_macro_name(Preprocessor *pp, const Token *line)
{
    if (line[1].kind != TOKEN_IDENTIFIER)
        report_error(pp->diagnostics, line[1].location, "expected a macro name after '#%s'",
                     line->text);
    return line[1].kind == TOKEN_IDENTIFIER;
}

static void test_branch(Preprocessor *pp, Conditional *conditional, const TokenBuffer *line)
{
    const Token *directive = line->items;
    conditional->is_active = false;
    if (conditional->was_taken)
        return;
    pp->is_uncertain = false;
    if (token_is(directive, "else"))
        conditional->is_active = true;
    else if (token_is_among(directive, " if elif "))
        conditional->is_active = evaluate_condition(pp, line);
    else if (expect_macro_name(pp, directive))
        conditional->is_active =
            is_macro_defined(pp, directive[1].text) != (strstr(directive->text, "ndef") != NULL);
    conditional->was_taken = conditional->is_active;
    conditional->is_uncertain |= pp->is_uncertain;
}

static bool opens_file(Preprocessor *pp, const Token *hash)
{
    Scanner start = {.names = pp->names, .source = current_scanner(pp)->source};
    return scan_token(&start).location.offset == hash->location.offset;
}

static void begin_conditional(Preprocessor *pp, const Token *hash, const TokenBuffer *line)
{
    const Conditional *outer = innermost_conditional(pp);
    Conditional conditional = {.location = line->items->location, .was_taken = is_skipping(pp)};
    test_branch(pp, &conditional, line);
    if (!current_file(pp)->has_conditional && token_is(line->items, "ifndef") &&
        line->items[1].kind == TOKEN_IDENTIFIER && opens_file(pp, hash)) {
        conditional.guard = line->items[1].text;
        conditional.is_uncertain = false;
    }
    current_file(pp)->has_conditional = true;
    conditional.is_uncertain |= outer && outer->is_uncertain;
    LIST_PUSH(pp->arena, pp->conditionals, conditional);
    if (pp->conditionals.count - current_file(pp)->outer_conditionals > DEEPEST_NESTING)
        stop_at_limit(pp, conditional.location, "'#if' is nested past the limit of 256");
}

static void continue_conditional(Preprocessor *pp, const TokenBuffer *line)
{
    const Token *directive = line->items;
    if (pp->conditionals.count == current_file(pp)->outer_conditionals) {
        report_error(pp->diagnostics, directive->location, "'#%s' without '#if'", directive->text);
        return;
    }
    Conditional *conditional = innermost_conditional(pp);
    if (token_is(directive, "endif")) {
        Scanner ahead = *current_scanner(pp);
        if (conditional->guard && scan_token(&ahead).kind == TOKEN_END)
            current_file(pp)->file->guard = conditional->guard;
        pp->conditionals.count--;
        return;
    }
    if (conditional->has_else)
        report_error(pp->diagnostics, directive->location, "'#%s' after '#else'", directive->text);
    conditional->has_else |= token_is(directive, "else");
    conditional->guard = NULL;
    test_branch(pp, conditional, line);
}

static const char *spell_line(Preprocessor *pp, const Token *tokens)
{
    Text text = {0};
    for (const Token *token = tokens; token->kind != TOKEN_END; token++)
        text_format(&text, "%s%s", token > tokens && token->follows_space ? " " : "", token->text);
    const char *line = arena_string(pp->arena, text_string(&text), text.length);
    text_free(&text);
    return line;
}

static bool is_feature_test(const Token *name)
{
    return (name->text[0] == '_' && strstr(name->text, "_SOURCE")) ||
           !strncmp(name->text, "__STDC_WANT_", strlen("__STDC_WANT_")) ||
           token_is_among(name, " _FILE_OFFSET_BITS _TIME_BITS _REENTRANT ");
}

static void run_error_directive(Preprocessor *pp, const Token *line)
{
    ErrorDirective error = {line->location, spell_line(pp, line + 1)};
    if (!*error.message)
        error.message = "#error";
    if (is_in_uncertain_branch(pp))
        LIST_PUSH(pp->arena, pp->uncertain_errors, error);
    else
        report_error(pp->diagnostics, error.location, "%s", error.message);
}

static void run_plain_directive(Preprocessor *pp, const Token *line)
{
    if (token_is(line, "define")) {
        map_set(pp->arena, &pp->unit->host->macros, line[1].text, pp);
        if (expect_macro_name(pp, line) && define_macro(pp, line + 1) &&
            is_feature_test(line + 1) && !pp->has_unseen_include)
            LIST_PUSH(pp->arena, pp->unit->host->feature_tests, spell_line(pp, line + 1));
    } else if (token_is(line, "undef")) {
        if (expect_macro_name(pp, line))
            map_set(pp->arena, &pp->macros, line[1].text, NULL);
    } else if (token_is(line, "error")) {
        run_error_directive(pp, line);
    } else if (token_is(line, "warning")) {
        report_warning(pp->diagnostics, WARNING_DIRECTIVE, line->location, "%s",
                       spell_line(pp, line + 1));
    } else if (line->kind != TOKEN_END && line->kind != TOKEN_NUMBER &&
               !token_is_among(line, " line pragma ident include_next ")) {
        report_error(pp->diagnostics, line->location, "unknown directive '#%s'", line->text);
    }
}

static void check_comment(Preprocessor *pp, const Token *token)
{
    if (token->kind == TOKEN_STRAY && token->text[0] == '/')
        stop_at_limit(pp, (Location){token->location.file, token->location.offset, 2},
                      "this comment is never closed");
}

/* The rest of the line, and a TOKEN_END. */
static TokenBuffer read_line(Preprocessor *pp)
{
    TokenBuffer line = {0};
    Token token;
    do {
        token = pp->has_stopped ? (Token){.text = ""} : scan_token_on_line(current_scanner(pp));
        check_comment(pp, &token);
        buffer_push(pp, &line, token);
    } while (token.kind != TOKEN_END);
    return line;
}

static void run_directive(Preprocessor *pp, const Token *hash)
{
    end_skipped_text(pp);
    pp->last_read = hash->location;
    TokenBuffer line = read_line(pp);
    const Token *name = line.items;
    Piece piece = piece_at(token_is(name, "pragma") ? PIECE_PRAGMA : PIECE_DIRECTIVE,
                           hash->location, line.items[line.count - 1].location);
    bool is_include = !is_skipping(pp) && token_is(name, "include");
    if (is_include) {
        include_file(pp, &line, piece);
    } else if (token_is_among(name, " if ifdef ifndef ")) {
        begin_conditional(pp, hash, &line);
    } else if (token_is_among(name, " elif elifdef elifndef else endif ")) {
        continue_conditional(pp, &line);
    } else if (is_skipping(pp)) {
        piece.defined = token_is(name, "define") ? name[1].text : NULL;
    } else if (piece.kind == PIECE_PRAGMA && token_is(name + 1, "once")) {
        current_file(pp)->file->is_read_once = true;
        piece.kind = PIECE_ONCE;
    } else {
        run_plain_directive(pp, name);
    }
    if (!is_include)
        add_piece(pp, piece);
    buffer_free(pp, &line);
}

static void count_output(Preprocessor *pp, const Token *token)
{
    /* Tokens from macros count as if spaces parted them. */
    size_t length = token->text[0] && !token->text[1] ? 1 : strlen(token->text);
    pp->output_size += (int64_t)length + (pp->replacements.count > 0);
    if (pp->output_size > LARGEST_SOURCE)
        stop_at_limit(pp, pp->last_read, too_large);
}

/* Gives TOKEN_END at the end of each file: a macro's arguments cannot run on into the next. */
Token read_from_file(Preprocessor *pp)
{
    while (!pp->has_stopped) {
        Token token = scan_token(current_scanner(pp));
        check_comment(pp, &token);
        if (token.starts_line && token_is(&token, "#")) {
            run_directive(pp, &token);
        } else if (token.kind == TOKEN_END) {
            return token;
        } else if (is_skipping(pp)) {
            count_output(pp, &token);
            append(&pp->skipped, token);
        } else {
            pp->last_read = token.location;
            return token;
        }
    }
    return (Token){.text = ""};
}

static void close_file(Preprocessor *pp)
{
    end_skipped_text(pp);
    for (; pp->conditionals.count > current_file(pp)->outer_conditionals; pp->conditionals.count--)
        report_error(pp->diagnostics, innermost_conditional(pp)->location,
                     "this conditional has no '#endif'");
    add_piece(pp, (Piece){.kind = PIECE_END_OF_FILE,
                          .offset = current_scanner(pp)->source->file->length});
    current_file(pp)->file->was_closed = true;
    pp->open_files.count--;
}

static void put_output(Preprocessor *pp, Token token)
{
    count_output(pp, &token);
    append(&pp->output, token);
}

/* Returns false if `name` does not call a macro. */
static bool expand_into_output(Preprocessor *pp, const Token *name)
{
    int first = pp->output.count, piece_count = pp->unit->host->pieces.count;
    int64_t earlier_work = pp->work;
    if (name->kind != TOKEN_IDENTIFIER || !begin_expansion(pp, name))
        return false;
    while (is_expanding(pp)) {
        Token token = read_unexpanded(pp);
        if (begin_expansion(pp, &token))
            continue;
        token.starts_line = name->starts_line && pp->output.count == first;
        put_output(pp, token);
    }
    Piece piece = piece_at(PIECE_EXPANSION, name->location, pp->last_read);
    piece.token_count = pp->output.count - first;
    pp->unit->host->pieces.count = piece_count; /* directives among the arguments are part of it */
    add_piece(pp, piece);
    if (!current_file(pp)->file->was_closed) {
        pp->work -= WORK_FOR_A_PIECE + FREE_WORK_FOR_A_BYTE * ((int64_t)piece.length + 1);
        pp->work = pp->work > earlier_work ? pp->work : earlier_work;
    }
    return true;
}

void preprocess(Preprocessor *pp, const SourceText *source)
{
    define_initial_macros(pp);
    IncludedFile *file = NEW(pp->arena, IncludedFile);
    file->source = source;
    open_file(pp, file);
    while (pp->open_files.count && !pp->has_stopped) {
        Token token = read_from_file(pp);
        if (token.kind == TOKEN_END && !pp->has_stopped)
            close_file(pp);
        else if (!expand_into_output(pp, &token))
            put_output(pp, token);
    }
    (void)is_expanding(pp); /* frees what a stop left unread */

    HostText *host = pp->unit->host;
    if (pp->has_stopped)
        pp->output.count = host->pieces.count = 0;
    host->token_count = pp->output.count;
    append(&pp->output, (Token){.text = "", .location = {source->file, source->file->length, 0}});
    host->tokens = pp->output.items;
    arena_adopt(pp->arena, pp->output.items);
    free(pp->skipped.items);
}
