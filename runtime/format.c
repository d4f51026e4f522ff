/* Hands one conversion at a time to the C library, with the argument converted to what it takes.
 * So no format can make it read what is not there. */
#include "runtime/format.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { WIDEST = 1 << 16 };

typedef struct {
    Span types;
    const uint64_t *words;
    int next;
} Arguments;

typedef struct {
    int64_t integer;
    double number;
    int bits; /* of the integer */
} Argument;

typedef struct {
    char flags[8];
    int width, precision; /* -1 for no precision */
    int shorts;           /* how many h modifiers */
    char letter;
} Conversion;

static Argument next_argument(Arguments *arguments)
{
    if (arguments->next == arguments->types.length)
        return (Argument){.bits = 32};
    union {
        uint64_t word;
        int32_t i;
        int64_t l;
        float f;
        double d;
    } value = {arguments->words[arguments->next]};
    char type = arguments->types.bytes[arguments->next++];
    if (type == 'i')
        return (Argument){value.i, value.i, 32};
    if (type == 'l')
        return (Argument){value.l, (double)value.l, 64};
    double number = type == 'f' ? value.f : value.d;
    /* Devices disagree on a NaN's sign. */
    return (Argument){fabs(number) < 0x1p63 ? (int64_t)number : 0, isnan(number) ? NAN : number,
                      64};
}

static bool is_at(const char *at, const char *end, const char *choices)
{
    return at < end && strchr(choices, *at);
}

static int read_amount(const char **at, const char *end, Arguments *arguments)
{
    int64_t amount = 0;
    if (is_at(*at, end, "*")) {
        amount = next_argument(arguments).integer;
        ++*at;
    }
    for (; is_at(*at, end, "0123456789"); ++*at)
        amount = amount < WIDEST && amount >= 0 ? amount * 10 + (**at - '0') : WIDEST;
    if (amount < -WIDEST || amount > WIDEST)
        return amount < 0 ? -WIDEST : WIDEST;
    return (int)amount;
}

/* Reads from just after the %. */
static Conversion read_conversion(const char **at, const char *end, Arguments *arguments)
{
    Conversion conversion = {.precision = -1};
    for (; is_at(*at, end, "-+ #0"); ++*at)
        if (!strchr(conversion.flags, **at))
            conversion.flags[strlen(conversion.flags)] = **at;
    conversion.width = read_amount(at, end, arguments);
    if (is_at(*at, end, ".")) {
        ++*at;
        conversion.precision = read_amount(at, end, arguments);
    }
    for (; is_at(*at, end, "hlLjzt"); ++*at)
        conversion.shorts += **at == 'h';
    if (*at < end)
        conversion.letter = *(*at)++;
    return conversion;
}

static void print_integer(FILE *out, const Conversion *conversion, Argument argument)
{
    char format[24];
    snprintf(format, sizeof format, "%%%s*.*ll%c", conversion->flags, conversion->letter);
    int unused_bits =
        64 - (conversion->shorts ? 32 >> (conversion->shorts > 1 ? 2 : 1) : argument.bits);
    uint64_t raised = (uint64_t)argument.integer << unused_bits;
    bool is_signed = conversion->letter == 'd' || conversion->letter == 'i';
    long long integer =
        is_signed ? (long long)raised >> unused_bits : (long long)(raised >> unused_bits);
    fprintf(out, format, conversion->width, conversion->precision, integer);
}

/* False if it is not one that kernels have. */
static bool print_conversion(FILE *out, const Conversion *conversion, Arguments *arguments)
{
    const char *letter = &conversion->letter;
    char format[24];
    if (*letter == '\0' || !strchr("%cdiuoxXfFeEgGaA", *letter))
        return false;
    if (*letter == '%') {
        fputc('%', out);
    } else if (*letter == 'c') {
        int width = strchr(conversion->flags, '-') ? -abs(conversion->width) : conversion->width;
        fprintf(out, "%*c", width, (int)next_argument(arguments).integer);
    } else if (strchr("diuoxX", *letter)) {
        print_integer(out, conversion, next_argument(arguments));
    } else {
        snprintf(format, sizeof format, "%%%s*.*%c", conversion->flags, *letter);
        fprintf(out, format, conversion->width, conversion->precision,
                next_argument(arguments).number);
    }
    return true;
}

void print_logged(FILE *out, Span format, Span types, const uint64_t *words)
{
    Arguments arguments = {types, words, 0};
    for (const char *at = format.bytes, *end = at + format.length; at < end;) {
        const char *start = at++;
        if (*start == '%') {
            Conversion conversion = read_conversion(&at, end, &arguments);
            if (print_conversion(out, &conversion, &arguments))
                continue;
        }
        fwrite(start, 1, (size_t)(at - start), out);
    }
}
