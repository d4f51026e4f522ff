/* Every conversion goes through Number, which holds any scalar exactly, so each rounds once. */
#include "driver/data/numbers.h"

#include "sk.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "integers are cut to their low bytes");

NumberFormat format_of(Scalar scalar)
{
    static const NumberFormat FORMATS[] = {
        [SCALAR_BOOL] = {NUMBER_BOOL, .size = 1},
        [SCALAR_CHAR] = {NUMBER_SIGNED, .size = 1},
        [SCALAR_UCHAR] = {NUMBER_UNSIGNED, .size = 1},
        [SCALAR_SHORT] = {NUMBER_SIGNED, .size = 2},
        [SCALAR_USHORT] = {NUMBER_UNSIGNED, .size = 2},
        [SCALAR_INT] = {NUMBER_SIGNED, .size = 4},
        [SCALAR_UINT] = {NUMBER_UNSIGNED, .size = 4},
        [SCALAR_LONG] = {NUMBER_SIGNED, .size = 8},
        [SCALAR_ULONG] = {NUMBER_UNSIGNED, .size = 8},
        [SCALAR_FLOAT] = {NUMBER_FLOAT, .size = 4},
        [SCALAR_DOUBLE] = {NUMBER_FLOAT, .size = 8},
        [SCALAR_HALF] = {NUMBER_FLOAT, .size = 2},
        [SCALAR_BFLOAT16] = {NUMBER_FLOAT, .size = 2, .is_bfloat = true},
        [SCALAR_FIXED] = {NUMBER_UNSIGNED, .size = 1},
        [SCALAR_SHORTFIXED] = {NUMBER_UNSIGNED, .size = 2},
    };
    return FORMATS[scalar];
}

bool find_scalar(NumberFormat format, Scalar *scalar)
{
    for (*scalar = SCALAR_BOOL; *scalar <= SCALAR_HALF; ++*scalar)
        if (format_of(*scalar).kind == format.kind && format_of(*scalar).size == format.size)
            return true;
    return false;
}

bool is_fixed(Scalar scalar)
{
    return scalar == SCALAR_FIXED || scalar == SCALAR_SHORTFIXED;
}

typedef union {
    uint64_t bits;
    sk_half half;
    float single;
    double real;
} Bits;

Number real_number(double real)
{
    return (Number){.kind = NUMBER_FLOAT, .real = real};
}

Number load_number(NumberFormat format, const unsigned char *bytes)
{
    Bits raw = {0};
    for (int i = 0; i < format.size; i++)
        raw.bits |= (uint64_t)bytes[format.is_swapped ? format.size - 1 - i : i] << (8 * i);
    if (format.kind == NUMBER_FLOAT && format.size == 2)
        return real_number((format.is_bfloat ? sk_bfloat16_to_float : sk_half_to_float)(raw.half));
    if (format.kind == NUMBER_FLOAT)
        return real_number(format.size == 4 ? raw.single : raw.real);
    if (format.kind == NUMBER_BOOL)
        raw.bits = raw.bits != 0;
    if (format.kind == NUMBER_SIGNED && format.size < 8 && raw.bits >> (8 * format.size - 1))
        raw.bits |= UINT64_MAX << (8 * format.size);
    return (Number){.kind = format.kind, .natural = raw.bits};
}

double number_as_double(Number number)
{
    if (number.kind == NUMBER_FLOAT)
        return number.real;
    return number.kind == NUMBER_SIGNED ? (double)number.integer : (double)number.natural;
}

static float number_as_float(Number number)
{
    if (number.kind == NUMBER_FLOAT)
        return (float)number.real;
    return number.kind == NUMBER_SIGNED ? (float)number.integer : (float)number.natural;
}

/* Rounding to an odd float first keeps a second rounding honest. */
static float round_to_odd(double real)
{
    Bits near = {0};
    near.single = (float)real;
    if (near.single != real && isfinite(near.single) && !(near.bits & 1))
        near.single = nextafterf(near.single, real > near.single ? INFINITY : -INFINITY);
    return near.single;
}

static uint64_t largest_of(NumberFormat format)
{
    return UINT64_MAX >> (64 - 8 * format.size + (format.kind == NUMBER_SIGNED));
}

static uint64_t truncate_and_saturate(double real, NumberFormat format)
{
    uint64_t largest = largest_of(format);
    if (real >= (double)largest)
        return largest;
    if (real > 0)
        return (uint64_t)real;
    if (isnan(real) || format.kind != NUMBER_SIGNED)
        return 0;
    return real <= -(double)largest - 1 ? ~largest : (uint64_t)(int64_t)real;
}

static bool integer_fits(Number number, NumberFormat format)
{
    if (number.kind == NUMBER_SIGNED && number.integer < 0)
        return format.kind == NUMBER_SIGNED && ~number.natural <= largest_of(format);
    return number.natural <= largest_of(format);
}

bool store_number(Scalar scalar, Number number, unsigned char *bytes)
{
    NumberFormat format = format_of(scalar);
    Bits raw = {0};
    if (scalar == SCALAR_BOOL) {
        raw.bits = number_as_double(number) != 0;
    } else if (scalar == SCALAR_HALF) {
        raw.half = sk_half_from_float(round_to_odd(number_as_double(number)));
    } else if (scalar == SCALAR_BFLOAT16) {
        raw.half = sk_bfloat16_from_float(round_to_odd(number_as_double(number)));
    } else if (scalar == SCALAR_FLOAT) {
        raw.single = number_as_float(number);
    } else if (scalar == SCALAR_DOUBLE) {
        raw.real = number_as_double(number);
    } else if (is_fixed(scalar) && (number.kind == NUMBER_FLOAT || number.kind == NUMBER_BOOL)) {
        float scaled = number_as_float(number) * (float)largest_of(format);
        raw.bits = truncate_and_saturate(rintf(scaled), format);
    } else if (number.kind == NUMBER_FLOAT) {
        raw.bits = truncate_and_saturate(number.real, format);
    } else if (integer_fits(number, format)) {
        raw.bits = number.natural;
    } else {
        return false;
    }
    memcpy(bytes, &raw, (size_t)format.size);
    return true;
}

static void print_real(Text *out, double real, bool is_double)
{
    char digits[40];
    if (isnan(real) || (fabs(real) < 1e15 && real == floor(real))) {
        text_format(out, "%.0f", isnan(real) ? NAN : real);
        return;
    }
    for (int precision = is_double ? 15 : 6; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, real);
        if ((is_double ? strtod(digits, NULL) : strtof(digits, NULL)) == real)
            break;
    }
    text_put(out, digits);
}

void print_number(Text *out, Number number)
{
    if (number.kind == NUMBER_FLOAT)
        print_real(out, number.real, true);
    else if (number.kind == NUMBER_SIGNED)
        text_format(out, "%lld", (long long)number.integer);
    else
        text_format(out, "%llu", (unsigned long long)number.natural);
}

static void print_scalar(Text *out, Scalar scalar, const unsigned char *bytes)
{
    NumberFormat format = format_of(scalar);
    Number number = load_number(format, bytes);
    if (is_fixed(scalar))
        print_real(out, (float)number.natural / (float)largest_of(format), false);
    else if (number.kind == NUMBER_FLOAT)
        print_real(out, number.real, scalar == SCALAR_DOUBLE);
    else
        print_number(out, number);
}

void print_value(Text *out, const DataType *type, const unsigned char *bytes)
{
    int count = type->kind == DATA_STRUCT ? type->fields.count : type->count;
    for (int i = 0; i < count; i++) {
        text_put(out, i ? "," : "");
        if (type->kind == DATA_STRUCT)
            print_value(out, type->fields.items[i].type, bytes + type->fields.items[i].offset);
        else if (type->kind == DATA_ARRAY)
            print_value(out, type->element, bytes + (ptrdiff_t)i * type->element->size);
        else
            print_scalar(out, type->scalar, bytes + (ptrdiff_t)i * (type->size / count));
    }
}

const char *data_type_name(const DataType *type)
{
    if (type->kind == DATA_ARRAY)
        return "an array";
    if (type->name)
        return type->name;
    return type->tag ? type->tag : "a struct";
}

static bool parse_integer(const char *text, Number *number)
{
    char *end = NULL;
    int base = strpbrk(text, "xX") ? 16 : 10;
    errno = 0;
    if (*text == '-')
        *number = (Number){.kind = NUMBER_SIGNED, .integer = strtoll(text, &end, base)};
    else
        *number = (Number){.kind = NUMBER_UNSIGNED, .natural = strtoull(text, &end, base)};
    return end != text && !*end && !errno;
}

static const char *parse_scalar(const char *text, Scalar scalar, unsigned char *bytes)
{
    Number number;
    bool is_real = is_fixed(scalar) || format_of(scalar).kind == NUMBER_FLOAT;
    if (scalar == SCALAR_BOOL && (strcmp(text, "true") == 0 || strcmp(text, "false") == 0))
        text = *text == 't' ? "1" : "0";
    if (is_real || !parse_integer(text, &number)) {
        char *end = NULL;
        errno = 0;
        number = real_number(scalar == SCALAR_FLOAT ? strtof(text, &end) : strtod(text, &end));
        if (end == text || (*end && strcmp(end, "f") != 0))
            return "is not a number";
        if (errno && isinf(number.real))
            return "is out of range";
    }
    if (!is_real && number.kind == NUMBER_FLOAT) {
        if (number.real != floor(number.real))
            return "is not a whole number";
        if (fabs(number.real) > 0x1p53)
            return "is out of range";
        number = (Number){.kind = NUMBER_SIGNED, .integer = (int64_t)number.real};
    }
    return store_number(scalar, number, bytes) ? NULL : "is out of range";
}

static int scalar_count(const DataType *type)
{
    if (type->kind != DATA_STRUCT)
        return type->count * (type->kind == DATA_ARRAY ? scalar_count(type->element) : 1);
    int count = 0;
    LIST_EACH (field, type->fields)
        count += scalar_count(field->type);
    return count;
}

/* Moves `*text` past each number that a comma follows, so that a last one repeats. */
static const char *parse_parts(Arena *arena, const char **text, const DataType *type,
                               unsigned char *bytes)
{
    int count = type->kind == DATA_STRUCT ? type->fields.count : type->count;
    const char *fault = NULL;
    for (int i = 0; i < count && !fault; i++) {
        if (type->kind == DATA_STRUCT) {
            const Field *field = &type->fields.items[i];
            fault = parse_parts(arena, text, field->type, bytes + field->offset);
            continue;
        }
        unsigned char *part = bytes + (ptrdiff_t)i * (type->size / count);
        if (type->kind == DATA_ARRAY) {
            fault = parse_parts(arena, text, type->element, part);
            continue;
        }
        *text += strspn(*text, " \t");
        size_t length = strcspn(*text, ",");
        const char *word = arena_string(arena, *text, length);
        fault = parse_scalar(word, type->scalar, part);
        if (fault)
            return arena_format(arena, "'%s' %s", word, fault);
        *text += (*text)[length] ? length + 1 : 0;
    }
    return fault;
}

const char *parse_value(Arena *arena, const char *text, const DataType *type, unsigned char *bytes)
{
    int given = 1, needed = scalar_count(type);
    for (const char *c = text; *c; c++)
        given += *c == ',';
    if (given != needed && (given != 1 || type->kind != DATA_NUMBER))
        return arena_format(arena, "%s takes %d number%s, not %d", data_type_name(type), needed,
                            needed == 1 ? "" : "s", given);
    return parse_parts(arena, &text, type, bytes);
}
