/* Checks printf against its format. Afterwards the call's text is a format with one conversion for
 * each argument, of just the argument's size; strings have been written into it. */
#include "parser/checker.h"
#include "support/text.h"

#include <stdlib.h>
#include <string.h>

enum { FIELD_WIDTH_LIMIT = 4096 };

typedef struct {
    Checker *c;
    Expr *call;
    Text format;
    Exprs kept;
    int next; /* argument */
} Formatter;

static Expr *next_argument(Formatter *f)
{
    if (f->next < f->call->arguments.count)
        return f->call->arguments.items[f->next++];
    refuse(f->c, f->call, "the format has more conversions than printf has arguments");
    return NULL;
}

/* `flags` is the text between % and s. */
static bool put_string(Formatter *f, const char *flags)
{
    Expr *argument = next_argument(f);
    if (argument && (argument->kind != EXPR_STRING || strchr(flags, '*')))
        refuse(f->c, argument, "'%%s' needs a string literal and a fixed width in device code");
    if (!argument || argument->kind != EXPR_STRING || strchr(flags, '*'))
        return false;
    char *end;
    long width = strtol(flags + strspn(flags, "-+ #0"), &end, 10);
    long precision = *end == '.' ? strtol(end + 1, NULL, 10) : -1;
    width = width < FIELD_WIDTH_LIMIT ? width : FIELD_WIDTH_LIMIT;
    const char *text =
        arena_format(f->c->arena, "%*.*s", (int)(strchr(flags, '-') ? -width : width),
                     (int)precision, decode_string(f->c, argument));
    text_put(&f->format, literal_format(f->c->arena, text));
    return true;
}

/* The next argument as a scalar, or NULL. */
static Expr *next_scalar(Formatter *f)
{
    Expr *argument = next_argument(f);
    if (!argument)
        return NULL;
    argument = check_number(f->c, argument);
    if (is_valid(argument) && argument->type->count > 1)
        refuse(f->c, argument, "printf takes scalars; pass each component of this '%s'",
               type_name_of(f->c, argument));
    return is_valid(argument) ? argument : NULL;
}

static bool put_number(Formatter *f, const char *flags, const char *size, char letter)
{
    Checker *c = f->c;
    Expr *argument = next_scalar(f);
    if (!argument)
        return false;
    bool wants_real = strchr("fFeEgGaA", letter), is_signed = letter == 'd' || letter == 'i';
    Scalar scalar = promoted_scalar(argument->type->scalar);
    if (wants_real != is_real_scalar(scalar)) {
        report_warning(c->diagnostics, WARNING_FORMAT, argument->location,
                       "'%%%c' prints %s, so this '%s' is converted", letter,
                       wants_real ? "a float" : "an integer", type_name_of(c, argument));
        scalar = wants_real ? SCALAR_FLOAT : SCALAR_INT;
    }
    if (wants_real && argument->is_flexible && argument->kind == EXPR_CONSTANT && size[0] == 'l')
        scalar = SCALAR_DOUBLE;
    if (!wants_real && size[0] == 'h') {
        Scalar narrow = size[1] ? SCALAR_CHAR : SCALAR_SHORT;
        argument = convert_scalars(c, argument, (Scalar)(narrow + !is_signed));
    }
    if (!wants_real && (size[0] == 'h' || letter == 'c'))
        scalar = SCALAR_INT;
    else if (!wants_real && size[0])
        scalar = SCALAR_LONG;
    LIST_PUSH(c->arena, f->kept, convert_scalars(c, argument, scalar));
    text_format(&f->format, "%%%s%s%c", flags, !wants_real && scalar_bytes(scalar) == 8 ? "ll" : "",
                letter);
    return true;
}

/* Reads the conversion after a %, and returns its end, or NULL after an error. */
static const char *put_conversion(Formatter *f, const char *at)
{
    Checker *c = f->c;
    const char *end = at + strspn(at, "-+ #0");
    end += *end == '*' ? 1 : strspn(end, "0123456789");
    if (*end == '.')
        end += 1 + (end[1] == '*' ? 1 : strspn(end + 1, "0123456789"));
    const char *flags = arena_string(c->arena, at, (size_t)(end - at));
    const char *size = arena_string(c->arena, end, strspn(end, "hlLzjt"));
    char letter = end[strlen(size)];
    if (!letter || !strchr("diuoxXcsfFeEgGaA", letter)) {
        refuse(c, f->call->arguments.items[0],
               "printf in device code has no conversion '%%%s%s%.1s'", flags, size,
               end + strlen(size));
        return NULL;
    }
    for (const char *star = strchr(flags, '*'); star && letter != 's';
         star = strchr(star + 1, '*')) {
        Expr *width = next_scalar(f);
        if (!width)
            return NULL;
        LIST_PUSH(c->arena, f->kept, convert_scalars(c, width, SCALAR_INT));
    }
    bool is_sound = letter == 's' ? put_string(f, flags) : put_number(f, flags, size, letter);
    return is_sound ? end + strlen(size) + 1 : NULL;
}

Expr *check_printf(Checker *c, Expr *call)
{
    if (!call->arguments.count || call->arguments.items[0]->kind != EXPR_STRING)
        return refuse(c, call, "the format of printf must be a string literal");
    Formatter f = {.c = c, .call = call, .next = 1};
    const char *at = decode_string(c, call->arguments.items[0]);
    while (at && *at) {
        size_t plain = at[0] == '%' && at[1] == '%' ? 2 : strcspn(at, "%");
        text_append(&f.format, at, plain);
        at = plain ? at + plain : put_conversion(&f, at + 1);
    }
    call->text = arena_string(c->arena, text_string(&f.format), f.format.length);
    text_free(&f.format);
    if (!at)
        return invalid(call);
    if (f.next < call->arguments.count)
        return refuse(c, call->arguments.items[f.next],
                      "the format has no conversion for this argument");
    call->arguments = f.kept;
    return typed(call, NULL);
}

const char *literal_format(Arena *arena, const char *text)
{
    char *format = arena_allocate(arena, 2 * strlen(text) + 1), *end = format;
    for (; *text; text++) {
        *end++ = *text;
        if (*text == '%')
            *end++ = '%';
    }
    return format;
}

const char *source_on_one_line(Arena *arena, Location at)
{
    char *line = arena_allocate(arena, (size_t)at.length + 1), *end = line;
    for (uint32_t i = 0; at.file && i < at.length; i++) {
        char byte = at.file->text[at.offset + i];
        if ((unsigned char)byte > ' ')
            *end++ = byte;
        else if (end > line && end[-1] != ' ')
            *end++ = ' ';
    }
    return line;
}
