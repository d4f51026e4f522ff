/* Host code may use any macro and type from headers that skc never reads, so it cannot be parsed.
 * Brackets alone give the end of a declaration, and the tokens next to a name say whether it is
 * being declared. */
#include "lexer/outline.h"

#include "support/text.h"

static bool is_word(const Token *token)
{
    return token->kind == TOKEN_IDENTIFIER;
}

/* Plain C headers may use these words as names, so they count only among a function's specifiers.
 */
static bool is_device_word(const Token *token, const Token *first)
{
    if (!is_word(token) || !is_word(token + 1) || token_is(token + 1, "__attribute__"))
        return false;
    if (token_is(token, "kernel") || token_is(token, "reduce"))
        return token == first || !token_is_among(token - 1, " struct union enum ");
    if (!token_is(token, "pipeline"))
        return false;
    const Token *next = token + 1 + token_is(token + 1, "static");
    return (token > first && token_is(token - 1, "void")) ||
           (is_word(next) && !token_is_name(next) && !token_is_among(next, " const inline "));
}

/* Whether a device function starts here although brackets are still open. */
static bool interrupts(const Token *token)
{
    return token->starts_line && is_device_word(token, token) && token_is_name(token + 2) &&
           token_is(token + 3, "(");
}

static const Token *end_of_device_declaration(const Token *word)
{
    int depth = 0;
    const Token *token = word + 1;
    for (; token->kind != TOKEN_END && !interrupts(token); token++) {
        depth += token_is(token, "{") - token_is(token, "}");
        if (depth <= 0 && (token_is(token, "}") || token_is(token, ";")))
            return token + 1;
    }
    return token;
}

/* What comes before the specifiers is a macro that skc does not know, or lacks its semicolon. */
static const Token *start_of_specifiers(const Token *first, const Token *word)
{
    if (token_is(first, "Attribute") || (token_is(first, "template") && token_is(first + 1, "<")) ||
        (token_is(first, "[") && token_is(word - 1, "]")))
        return first;
    while (word > first && is_word(word - 1) && (!word->starts_line || !token_is_name(word - 1)))
        word--;
    return word;
}

/* Parentheses before a brace are a function's, unless they follow `struct __attribute__`. */
static bool opens_function_body(const Token *first, const Token *brace, bool has_tag_word)
{
    return brace == first || (token_is(brace - 1, ")") && !has_tag_word);
}

static void find_end(Outline *outline, Diagnostics *diagnostics)
{
    const Token *token = outline->first, *opening = NULL;
    bool has_value = false, has_tag_word = false;
    for (int depth = 0; token->kind != TOKEN_END; token++) {
        if (depth > 0 && interrupts(token)) {
            report_error(diagnostics, token->location, "'%s' can stand only at file scope",
                         token->text);
            report_note(diagnostics, opening->location, "this '%s' is still open", opening->text);
            break;
        }
        if (!depth && is_device_word(token, outline->first)) {
            outline->end = start_of_specifiers(outline->first, token);
            if (outline->end == outline->first) {
                outline->kind = OUTLINE_DEVICE;
                outline->end = end_of_device_declaration(token);
            }
            return;
        }
        if (!depth) {
            opening = token;
            has_value |= token_is(token, "=");
            if (token_is(token, "{") && !has_value)
                outline->has_body = opens_function_body(outline->first, token, has_tag_word);
            if (is_word(token) && !token_is(token, "__attribute__"))
                has_tag_word = token_is_among(token, " struct union enum ");
        }
        depth += bracket_step(token);
        if (depth < 0 || (!depth && (outline->has_body || token_is(token, ";")))) {
            token++;
            break;
        }
    }
    outline->end = token;
}

/* C++'s `extern "C" {` and `namespace n {` enclose file-scope declarations. */
static const Token *skip_enclosure(const Token *first)
{
    bool is_linkage = token_is(first, "extern") && first[1].kind == TOKEN_STRING;
    bool is_namespace = token_is(first, "namespace") && is_word(first + 1);
    return (is_linkage || is_namespace) && token_is(first + 2, "{") ? first + 3 : NULL;
}

static const Token *add_enumerators(Arena *arena, Outline *outline, const Token *brace)
{
    const Token *token = brace + 1;
    while (token < outline->end && !token_is(token, "}")) {
        if (is_word(token) && (token - 1 == brace || token_is(token - 1, ",")))
            LIST_PUSH(arena, outline->names, token->text);
        token = bracket_step(token) > 0 ? skip_brackets(token) : token + 1;
    }
    return token;
}

/* Tags and enumerators have file scope even inside a struct. */
static void add_tags(Arena *arena, Outline *outline)
{
    for (const Token *token = outline->first; token < outline->end; token++) {
        if (!is_word(token) || !token_is_among(token, " struct union enum "))
            continue;
        const Token *brace = token + 1 + is_word(token + 1);
        if (!token_is(brace, "{"))
            continue;
        outline->kind = OUTLINE_TYPE;
        if (is_word(token + 1))
            LIST_PUSH(arena, outline->names, token[1].text);
        if (token_is(token, "enum"))
            token = add_enumerators(arena, outline, brace);
    }
}

static const Token *skip_value(const Token *token, const Token *end)
{
    while (token < end && !token_is(token, ","))
        token = bracket_step(token) > 0 ? skip_brackets(token) : token + 1;
    return token;
}

static void add_declarators(Arena *arena, Outline *outline)
{
    bool is_typedef = false, is_const = false, has_value = false;
    for (const Token *token = outline->first; token < outline->end;) {
        bool is_pointer_group = token_is(token, "(") && token_is(token + 1, "*");
        is_typedef |= token_is(token, "typedef");
        is_const |= token_is(token, "const");
        bool is_operator =
            is_typeof(token) && token_is(token + 1, "(") && is_word(skip_brackets(token + 1));
        if (token_is_name(token) && token_is_among(token + 1, " , ; = [ ( ) < __attribute__ ") &&
            !is_operator && !(token_is(token + 1, "(") && token_is(token + 2, "*")) &&
            !(token > outline->first && token_is_among(token - 1, " struct union enum ")))
            LIST_PUSH(arena, outline->variables, token->text);
        if (token_is(token, "=")) {
            has_value = true;
            token = skip_value(token, outline->end);
        } else if (token_is(token, "<")) {
            while (token < outline->end && !token_is(token, ">"))
                token++;
        } else {
            token = bracket_step(token) > 0 && !is_pointer_group ? skip_brackets(token) : token + 1;
        }
    }
    if (!is_typedef && !(is_const && has_value))
        return;
    outline->kind = is_typedef || outline->kind == OUTLINE_TYPE ? OUTLINE_TYPE : OUTLINE_CONSTANT;
    LIST_EACH (name, outline->variables)
        LIST_PUSH(arena, outline->names, *name);
    outline->variables.count = 0;
}

Outline read_outline(Arena *arena, Diagnostics *diagnostics, const Token *first)
{
    Outline outline = {.kind = OUTLINE_HOST, .first = first, .end = skip_enclosure(first)};
    for (const Token *token = first; token_is(token, ";"); token++)
        outline = (Outline){.kind = OUTLINE_EMPTY, .first = first, .end = token + 1};
    if (outline.end)
        return outline;
    find_end(&outline, diagnostics);
    if (outline.kind == OUTLINE_DEVICE)
        return outline;
    if (!outline.has_body)
        add_tags(arena, &outline);
    add_declarators(arena, &outline);
    return outline;
}

static const char *trimmed_line(const SourceFile *file, int line, size_t *length)
{
    const char *text =
        location_line_text((Location){file, file->line_starts.items[line - 1], 0}, length);
    size_t indent = strspn(text, " \t");
    *length -= indent;
    while (*length && strchr(" \t", text[indent + *length - 1]))
        --*length;
    return text + indent;
}

/* The first line of the comment that fills the lines up to `last`, or `last` + 1. */
static int first_comment_line(const SourceFile *file, int last)
{
    size_t length = 0;
    const char *text = trimmed_line(file, last, &length);
    if (length >= 2 && !strncmp(text + length - 2, "*/", 2) && strncmp(text, "//", 2) != 0)
        for (int line = last; line >= 1; line--) {
            text = trimmed_line(file, line, &length);
            const char *opening = memmem(text, length, "/*", 2);
            if (opening)
                return opening == text ? line : last + 1;
        }
    while (last >= 1 && !strncmp(trimmed_line(file, last, &length), "//", 2))
        last--;
    return last + 1;
}

const char *comment_above(Arena *arena, Location at)
{
    int last = location_line(at) - 1;
    if (last < 1)
        return NULL;
    Text comment = {0};
    for (int line = first_comment_line(at.file, last); line <= last; line++) {
        size_t length = 0;
        const char *text = trimmed_line(at.file, line, &length), *end = text + length;
        if (length >= 2 && !strncmp(end - 2, "*/", 2))
            end -= 2;
        text += strspn(text, "/*");
        text += strspn(text, " \t");
        while (end > text && strchr(" \t*", end[-1]))
            end--;
        if (end > text)
            text_format(&comment, "%s%.*s", comment.length ? "\n" : "", (int)(end - text), text);
    }
    const char *result = comment.length ? arena_string(arena, comment.bytes, comment.length) : NULL;
    text_free(&comment);
    return result;
}
