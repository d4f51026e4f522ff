/* The header is a Python literal: a dict of descr, fortran_order and shape. This descends through
 * just that grammar, with every size checked for overflow. */
#include "driver/data/npy_header.h"

#include <stdlib.h>
#include <string.h>

enum { DEEPEST_RECORD = 32, LARGEST_RECORD = 1 << 30 };

typedef struct {
    DataFile *file;
    const char *at; /* in a terminated copy */
} Reader;

static bool malformed(Reader *r)
{
    return data_fault(r->file, "its .npy header is malformed");
}

static char peek(Reader *r)
{
    r->at += strspn(r->at, " \t\r\n");
    return *r->at;
}

static bool accept(Reader *r, const char *word)
{
    peek(r);
    if (strncmp(r->at, word, strlen(word)) != 0)
        return false;
    r->at += strlen(word);
    return true;
}

static bool expect(Reader *r, const char *word)
{
    return accept(r, word) || malformed(r);
}

/* After an item of a list that `close` ends. */
static bool expect_separator(Reader *r, char close)
{
    return accept(r, ",") || peek(r) == close || malformed(r);
}

static bool read_string(Reader *r, const char **string)
{
    char quote = peek(r);
    const char *end = quote == '\'' || quote == '"' ? strchr(r->at + 1, quote) : NULL;
    if (!end) {
        malformed(r);
        return false;
    }
    char *copy = arena_string(r->file->arena, r->at + 1, (size_t)(end - r->at - 1));
    for (char *c = copy; *c; c++)
        if ((unsigned char)*c < ' ') /* names appear in messages */
            *c = '?';
    *string = copy;
    r->at = end + 1;
    return true;
}

/* Fills in the rank, extents and count; the count saturates. */
static bool read_extents(Reader *r, NpyHeader *shape)
{
    shape->rank = 0;
    shape->count = 1;
    if (!expect(r, "("))
        return false;
    while (!accept(r, ")")) {
        if (peek(r) < '0' || peek(r) > '9' || shape->rank == NPY_MOST_AXES)
            return malformed(r);
        char *end = NULL;
        int64_t extent = shape->extents[shape->rank++] = strtoll(r->at, &end, 10);
        r->at = end + (*end == 'L');
        if (__builtin_mul_overflow(shape->count, (size_t)extent, &shape->count))
            shape->count = SIZE_MAX;
        if (!expect_separator(r, ')'))
            return false;
    }
    return true;
}

static bool read_number_type(Reader *r, NpyType *type)
{
    const char *text = NULL;
    if (!read_string(r, &text))
        return false;
    const char *letter = text + (*text && strchr("<>|=", *text));
    char *end = NULL;
    long size = *letter ? strtol(letter + 1, &end, 10) : 0;
    type->size = (size_t)size;
    type->is_padding = *letter == 'V' && size > 0 && size <= LARGEST_RECORD;
    type->is_complex = *letter == 'c' && (size == 8 || size == 16);
    type->format.kind = type->is_complex ? NUMBER_FLOAT : (NumberKind)*letter;
    type->format.size = (int)(type->is_complex ? size / 2 : size);
    type->format.is_swapped = *text == '>';
    bool is_wide = size == 2 || size == 4 || size == 8;
    bool is_integer = (*letter == 'i' || *letter == 'u') && (size == 1 || is_wide);
    bool is_known = type->is_padding || type->is_complex || is_integer ||
                    (*letter == 'b' && size == 1) || (*letter == 'f' && is_wide);
    return (is_known && !*end) ||
           data_fault(r->file, "its dtype '%.32s' is not a bool, integer or float of up to 64 bits",
                      text);
}

static const NpyType *read_type(Reader *r, int depth);

/* (name, type) or (name, type, shape), where a name may be (title, name). */
static bool read_field(Reader *r, NpyType *record, int depth)
{
    NpyField field = {.offset = record->size};
    NpyHeader shape = {.count = 1};
    if (!expect(r, "("))
        return false;
    bool has_title = accept(r, "(");
    if (has_title && !(read_string(r, &field.name) && expect(r, ",")))
        return false;
    if (!read_string(r, &field.name) || (has_title && !expect(r, ")")) || !expect(r, ","))
        return false;
    field.type = read_type(r, depth + 1);
    if (!field.type || (accept(r, ",") && peek(r) == '(' && !read_extents(r, &shape)))
        return false;
    field.count = shape.count;
    if (field.count > LARGEST_RECORD ||
        (record->size += field.count * field.type->size) > LARGEST_RECORD)
        return data_fault(r->file, "its records are larger than 1 GiB");
    if (!field.type->is_padding)
        LIST_PUSH(r->file->arena, record->fields, field);
    return expect(r, ")");
}

static const NpyType *read_type(Reader *r, int depth)
{
    NpyType *type = NEW(r->file->arena, NpyType);
    type->is_record = depth < DEEPEST_RECORD && accept(r, "[");
    if (!type->is_record)
        return read_number_type(r, type) ? type : NULL;
    while (!accept(r, "]"))
        if (!read_field(r, type, depth) || !expect_separator(r, ']'))
            return NULL;
    return type;
}

static bool read_dictionary(Reader *r, NpyHeader *header)
{
    bool has_order = false, has_shape = false, is_read = expect(r, "{");
    while (is_read && !accept(r, "}")) {
        const char *key = NULL;
        if (!read_string(r, &key) || !expect(r, ":"))
            return false;
        if (strcmp(key, "descr") == 0) {
            header->type = read_type(r, 0);
            is_read = header->type != NULL;
        } else if (strcmp(key, "fortran_order") == 0) {
            header->is_fortran_order = accept(r, "True");
            is_read = has_order = header->is_fortran_order || expect(r, "False");
        } else {
            is_read = has_shape = strcmp(key, "shape") == 0 && read_extents(r, header);
        }
        is_read = is_read && expect_separator(r, '}');
    }
    if (is_read && header->type && has_order && has_shape)
        return true;
    malformed(r);
    return false;
}

bool read_npy_header(DataFile *file, NpyHeader *header)
{
    enum { VERSION_AT = 6, LENGTH_AT = 8 };
    if (file->size < LENGTH_AT + 4)
        return data_fault(file, "it is truncated inside its .npy header");
    int version = file->bytes[VERSION_AT];
    if (version < 1 || version > 3)
        return data_fault(file, "it has .npy version %d; skc reads versions 1 to 3", version);
    NumberFormat length_format = {NUMBER_UNSIGNED, .size = version == 1 ? 2 : 4};
    size_t start = LENGTH_AT + (size_t)length_format.size;
    size_t length = load_number(length_format, file->bytes + LENGTH_AT).natural;
    if (length > file->size - start)
        return data_fault(file, "it is truncated inside its .npy header");
    Reader r = {file, arena_string(file->arena, (const char *)file->bytes + start, length)};
    if (!read_dictionary(&r, header))
        return false;
    if (header->type->is_padding || !header->type->size)
        return data_fault(file, "its elements hold no numbers");
    header->data = file->bytes + start + length;
    size_t held = file->size - start - length;
    if (header->count > held / header->type->size)
        return data_fault(file,
                          "it is truncated: its header claims %.0f bytes of data, but it holds %zu",
                          (double)header->count * (double)header->type->size, held);
    return true;
}
