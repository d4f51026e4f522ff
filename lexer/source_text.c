/* Reads files as editors save them. Everything later sees UTF-8 (or bytes that it passes on) with
 * \n line ends; the scanner sees a second copy with continued lines joined. */
#include "lexer/scanner.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>

static bool starts_with(const char *bytes, size_t length, const char *mark)
{
    return length >= strlen(mark) && !memcmp(bytes, mark, strlen(mark));
}

/* Source starts with ASCII, so a zero byte gives away UTF-16 that has no byte-order mark. */
static const char *wide_encoding(const char *bytes, size_t length)
{
    if (starts_with(bytes, length, "\xff\xfe") || starts_with(bytes, length, "\xfe\xff"))
        return length >= 4 && !bytes[2] && !bytes[3] ? "UTF-32" : "UTF-16";
    if (length >= 4 && bytes[0] && !bytes[1] && !bytes[3])
        return "UTF-16LE";
    return length >= 4 && !bytes[0] && bytes[1] && !bytes[2] ? "UTF-16BE" : NULL;
}

static char *convert_to_utf8(Arena *arena, const char *encoding, const char *bytes, size_t *length)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return NULL;
    size_t room = 2 * *length;
    char *text = arena_allocate(arena, room + 1), *end = text, *next = (char *)bytes;
    bool is_valid = iconv(converter, &next, length, &end, &room) != (size_t)-1;
    iconv_close(converter);
    *length = (size_t)(end - text);
    return is_valid ? text : NULL;
}

static size_t unify_line_ends(char *text, size_t length)
{
    size_t kept = 0, first = starts_with(text, length, "\xef\xbb\xbf") ? 3 : 0;
    if (!first && !memchr(text, '\r', length))
        return length;
    for (size_t i = first; i < length; i++) {
        if (text[i] != '\r')
            text[kept++] = text[i];
        else if (text[i + strspn(text + i, "\r")] == '\n')
            i += strspn(text + i, "\r") - 1;
        else
            for (text[kept++] = '\n'; text[i + 1] == '\r'; i++)
                text[kept++] = '\n';
    }
    text[kept] = '\0';
    return kept;
}

/* The next backslash that ends a line, or NULL. Like GCC and Clang, allows spaces after it. */
static const char *find_splice(const char *text)
{
    while ((text = strchr(text, '\\')) && text[1 + strspn(text + 1, " \t")] != '\n')
        text++;
    return text;
}

static void join_lines(Arena *arena, SourceText *source)
{
    const char *text = source->text, *rest = text;
    source->joined = source->text;
    source->joined_length = source->file->length;
    if (!find_splice(text))
        return;
    char *end = source->joined = arena_allocate(arena, source->file->length + 1);
    for (const char *splice; (splice = find_splice(rest));) {
        end = mempcpy(end, rest, (size_t)(splice - rest));
        rest = strchr(splice, '\n') + 1;
        uint32_t kept = (uint32_t)(end - source->joined);
        LIST_PUSH_RELEASING(arena, source->splices, (Splice){kept, (uint32_t)(rest - text) - kept});
    }
    source->joined_length = (uint32_t)(stpcpy(end, rest) - source->joined);
}

SourceText *decode_source(Arena *arena, Diagnostics *diagnostics, const char *path,
                          const char *bytes, size_t length)
{
    const char *encoding = wide_encoding(bytes, length);
    if (length > (size_t)LARGEST_SOURCE * (encoding ? 2 : 1)) {
        report_error(diagnostics, (Location){0}, "'%s' is past the limit of 16 MiB of source",
                     path);
        return NULL;
    }
    char *text = encoding ? convert_to_utf8(arena, encoding, bytes, &length)
                          : arena_string(arena, bytes, length);
    if (!text || memchr(text, 0, length)) {
        report_error(diagnostics, (Location){0}, "'%s' is not a text file", path);
        return NULL;
    }
    SourceText *source = NEW(arena, SourceText);
    source->text = text;
    source->file = source_create(arena, arena_string(arena, path, strlen(path)), text,
                                 unify_line_ends(text, length));
    join_lines(arena, source);
    return source;
}

SourceText *load_source(Arena *arena, Diagnostics *diagnostics, const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    /* Pages that a short file does not reach cost nothing, and an endless one is cut off. */
    size_t room = 2 * (size_t)LARGEST_SOURCE + 1;
    char *bytes = checked_realloc(NULL, room);
    size_t length = fread(bytes, 1, room, file);
    int fault = ferror(file) ? errno : 0;
    fclose(file);
    SourceText *source = fault ? NULL : decode_source(arena, diagnostics, path, bytes, length);
    free(bytes);
    errno = fault;
    return source;
}

SourceText scratch_source(char *text)
{
    return (SourceText){.text = text, .joined = text, .joined_length = (uint32_t)strlen(text)};
}
