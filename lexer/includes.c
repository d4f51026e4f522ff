/* Finds included files: beside the including one, on -I, then in the standard library. One that is
 * in none of those is the C compiler's to find. */
#include "lexer/preprocessor.h"

#include "stdlib/embedded.h"
#include "support/text.h"

#include <errno.h>
#include <sys/stat.h>

enum { COST_OF_A_SEARCH = 256 };

void open_file(Preprocessor *pp, IncludedFile *file)
{
    LIST_PUSH(pp->arena, pp->open_files,
              (OpenFile){.scanner = {.names = pp->names, .source = file->source},
                         .file = file,
                         .outer_conditionals = pp->conditionals.count});
}

SourceText *load_library_source(Arena *arena, Diagnostics *diagnostics, const char *name)
{
    size_t length = 0;
    const char *text = library_file_text(name, &length);
    SourceText *source = text ? decode_source(arena, diagnostics, name, text, length) : NULL;
    if (source)
        source->file->is_library = true;
    return source;
}

/* The one record for all paths that lead to the file that `identity` describes. */
static IncludedFile *file_record(Preprocessor *pp, const char *identity)
{
    const char *key = intern(pp->names, identity, strlen(identity));
    IncludedFile *file = map_get(&pp->files, key);
    if (!file) {
        file = NEW(pp->arena, IncludedFile);
        map_set(pp->arena, &pp->files, key, file);
    }
    return file;
}

static IncludedFile *find_in_library(Preprocessor *pp, const char *name)
{
    size_t length = 0;
    if (!library_file_text(name, &length))
        return NULL;
    IncludedFile *file = file_record(pp, arena_format(pp->arena, "<%s>", name));
    if (!file->source)
        file->source = load_library_source(pp->arena, pp->diagnostics, name);
    return file;
}

static IncludedFile *find_on_disk(Preprocessor *pp, const char *path, Location at)
{
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return NULL;
    IncludedFile *file = file_record(
        pp, arena_format(pp->arena, "%jx:%jx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino));
    if (file->source)
        return file;
    file->source = load_source(pp->arena, pp->diagnostics, path);
    if (file->source)
        LIST_PUSH(pp->arena, pp->unit->dependencies, file->source->file->path);
    else if (errno)
        report_error(pp->diagnostics, at, "cannot read '%s': %s", path, strerror(errno));
    pp->has_stopped |= !file->source;
    return file;
}

static IncludedFile *find_file(Preprocessor *pp, const char *name, bool is_quoted, Location at)
{
    if (name[0] == '/')
        return find_on_disk(pp, name, at);
    const SourceFile *including = current_scanner(pp)->source->file;
    const char *slash = strrchr(including->path, '/');
    const char *beside = arena_format(
        pp->arena, "%.*s%s", slash ? (int)(slash + 1 - including->path) : 0, including->path, name);
    IncludedFile *file = NULL;
    if (is_quoted)
        file = including->is_library ? find_in_library(pp, beside) : find_on_disk(pp, beside, at);
    LIST_EACH (folder, pp->options->include_folders)
        if (!file && !including->is_library)
            file = find_on_disk(pp, arena_format(pp->arena, "%s/%s", *folder, name), at);
    return file ? file : find_in_library(pp, name);
}

/* The name that `tokens` spell between quotes or angle brackets, or NULL. */
static char *file_name(Preprocessor *pp, const Token *tokens, int count)
{
    if (count && tokens->kind == TOKEN_STRING && tokens->text[0] == '"')
        return arena_string(pp->arena, tokens->text + 1, strlen(tokens->text) - 2);
    if (!count || !token_is(tokens, "<"))
        return NULL;
    Text text = {0};
    int i = 1;
    for (; i < count && !token_is(&tokens[i], ">"); i++)
        text_format(&text, "%s%s", i > 1 && tokens[i].follows_space ? " " : "", tokens[i].text);
    char *name = i < count ? arena_string(pp->arena, text_string(&text), text.length) : NULL;
    text_free(&text);
    return name;
}

/* Programs written on Windows part folders with backslashes. */
static IncludedFile *find_written_file(Preprocessor *pp, char *name, const Token *first,
                                       Location at)
{
    for (char *backslash = name; (backslash = strchr(backslash, '\\'));)
        *backslash = '/';
    return find_file(pp, name, first->kind == TOKEN_STRING, at);
}

bool has_include(Preprocessor *pp, const Token *written, int count)
{
    char *name = file_name(pp, written, count);
    spend_work(pp, COST_OF_A_SEARCH);
    return name && find_written_file(pp, name, written, written->location);
}

static void leave_to_c_compiler(Preprocessor *pp, const char *name, Location at)
{
    const char *dot = strrchr(name, '.');
    if (dot && token_is_among(&(Token){.text = dot}, " .sk .br .bri "))
        report_warning(pp->diagnostics, WARNING_MISSING_INCLUDE, at,
                       "'%s' is not beside this file, on -I or in the standard library", name);
    pp->has_unseen_include = true;
}

static IncludedFile *resolve(Preprocessor *pp, const Token *written, int count, Location at)
{
    bool is_computed = written->kind == TOKEN_IDENTIFIER;
    TokenBuffer expanded = is_computed ? expand_tokens(pp, written, count) : (TokenBuffer){0};
    const Token *tokens = is_computed ? expanded.items : written;
    char *name = file_name(pp, tokens, is_computed ? expanded.count : count);
    IncludedFile *file = NULL;
    if (name && *name) {
        file = find_written_file(pp, name, tokens, at);
        if (!file)
            leave_to_c_compiler(pp, name, at);
    } else if (!is_computed || !pp->has_unseen_include) {
        report_error(pp->diagnostics, at, "expected \"file\" or <file> after '#include'");
    }
    buffer_free(pp, &expanded);
    return file;
}

void include_file(Preprocessor *pp, const TokenBuffer *line, Piece directive)
{
    const Token *written = line->items + 1;
    Location at = location_span(written->location, line->items[line->count - 2].location);
    if (pp->open_calls) {
        stop_at_limit(pp, at, "'#include' cannot stand among a macro's arguments");
        return;
    }
    spend_work(pp, COST_OF_A_SEARCH);
    IncludedFile *file = resolve(pp, written, line->count - 2, at);
    if (file && file->source) {
        bool is_repeat = (file->is_read_once && file->was_read) ||
                         (file->guard && map_get(&pp->macros, file->guard));
        directive.kind = is_repeat ? PIECE_REPEAT_INCLUDE : PIECE_INCLUDE;
        directive.file = file->source->file;
        file->was_read = true;
    }
    add_piece(pp, directive);
    if (directive.kind != PIECE_INCLUDE)
        return;
    if (pp->open_files.count > DEEPEST_NESTING)
        stop_at_limit(pp, at,
                      "'#include' is nested past the limit of 256; does a file include itself?");
    spend_work(pp, directive.file->length);
    open_file(pp, file);
}
