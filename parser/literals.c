/* Numbers, characters, strings and the predefined constants. */
#include "parser/checker.h"
#include "support/text.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    Scalar scalar;
    int64_t value;
} INTEGERS[] = {
    {"true", SCALAR_BOOL, 1},
    {"false", SCALAR_BOOL, 0},
    {"CHAR_BIT", SCALAR_INT, 8},
    {"CHAR_MIN", SCALAR_INT, INT8_MIN},
    {"CHAR_MAX", SCALAR_INT, INT8_MAX},
    {"SCHAR_MIN", SCALAR_INT, INT8_MIN},
    {"SCHAR_MAX", SCALAR_INT, INT8_MAX},
    {"UCHAR_MAX", SCALAR_INT, UINT8_MAX},
    {"SHRT_MIN", SCALAR_INT, INT16_MIN},
    {"SHRT_MAX", SCALAR_INT, INT16_MAX},
    {"USHRT_MAX", SCALAR_INT, UINT16_MAX},
    {"INT_MIN", SCALAR_INT, INT32_MIN},
    {"INT_MAX", SCALAR_INT, INT32_MAX},
    {"UINT_MAX", SCALAR_UINT, UINT32_MAX},
    {"LONG_MIN", SCALAR_LONG, INT64_MIN},
    {"LONG_MAX", SCALAR_LONG, INT64_MAX},
    {"ULONG_MAX", SCALAR_ULONG, -1},
    {"LLONG_MIN", SCALAR_LONG, INT64_MIN},
    {"LLONG_MAX", SCALAR_LONG, INT64_MAX},
    {"ULLONG_MAX", SCALAR_ULONG, -1},
    {"INT32_MIN", SCALAR_INT, INT32_MIN},
    {"INT32_MAX", SCALAR_INT, INT32_MAX},
    {"UINT32_MAX", SCALAR_UINT, UINT32_MAX},
    {"INT64_MIN", SCALAR_LONG, INT64_MIN},
    {"INT64_MAX", SCALAR_LONG, INT64_MAX},
    {"UINT64_MAX", SCALAR_ULONG, -1},
};

typedef enum { REAL_FLEXIBLE, REAL_FLOAT, REAL_DOUBLE } RealKind;

static const struct {
    const char *name;
    RealKind kind;
    double value;
} REALS[] = {
    {"INFINITY", REAL_FLEXIBLE, INFINITY},
    {"NAN", REAL_FLEXIBLE, NAN},
    {"HUGE_VAL", REAL_FLEXIBLE, INFINITY},
    {"HUGE_VALF", REAL_FLOAT, INFINITY},
    {"M_PI", REAL_FLEXIBLE, M_PI},
    {"M_PI_2", REAL_FLEXIBLE, M_PI_2},
    {"M_PI_4", REAL_FLEXIBLE, M_PI_4},
    {"M_1_PI", REAL_FLEXIBLE, M_1_PI},
    {"M_2_PI", REAL_FLEXIBLE, M_2_PI},
    {"M_E", REAL_FLEXIBLE, M_E},
    {"M_LN2", REAL_FLEXIBLE, M_LN2},
    {"M_LN10", REAL_FLEXIBLE, M_LN10},
    {"M_LOG2E", REAL_FLEXIBLE, M_LOG2E},
    {"M_LOG10E", REAL_FLEXIBLE, M_LOG10E},
    {"M_SQRT2", REAL_FLEXIBLE, M_SQRT2},
    {"M_SQRT1_2", REAL_FLEXIBLE, M_SQRT1_2},
    {"FLT_MIN", REAL_FLOAT, FLT_MIN},
    {"FLT_MAX", REAL_FLOAT, FLT_MAX},
    {"FLT_EPSILON", REAL_FLOAT, FLT_EPSILON},
    {"FLT_TRUE_MIN", REAL_FLOAT, FLT_TRUE_MIN},
    {"DBL_MIN", REAL_DOUBLE, DBL_MIN},
    {"DBL_MAX", REAL_DOUBLE, DBL_MAX},
    {"DBL_EPSILON", REAL_DOUBLE, DBL_EPSILON},
    {"DBL_TRUE_MIN", REAL_DOUBLE, DBL_TRUE_MIN},
};

Expr *integer_constant(Checker *c, Location at, Scalar scalar, int64_t value)
{
    Expr *expr = new_expr(c->arena, EXPR_CONSTANT, at);
    expr->integer = wrap_to_scalar(scalar, value);
    return typed(expr, number_type(c->types, scalar, 1));
}

/* Both roundings are kept, since rounding twice can differ from rounding once. */
static Expr *real_constant(Checker *c, Location at, RealKind kind, double as_double, float as_float)
{
    Expr *expr = new_expr(c->arena, EXPR_CONSTANT, at);
    expr->real.as_double = as_double;
    expr->real.as_float = as_float;
    expr->is_flexible = kind == REAL_FLEXIBLE;
    return typed(expr,
                 number_type(c->types, kind == REAL_DOUBLE ? SCALAR_DOUBLE : SCALAR_FLOAT, 1));
}

Expr *predefined_constant(Checker *c, const Expr *name)
{
    for (int i = 0; i < COUNT_OF(INTEGERS); i++)
        if (strcmp(INTEGERS[i].name, name->text) == 0)
            return integer_constant(c, name->location, INTEGERS[i].scalar, INTEGERS[i].value);
    for (int i = 0; i < COUNT_OF(REALS); i++)
        if (strcmp(REALS[i].name, name->text) == 0)
            return real_constant(c, name->location, REALS[i].kind, REALS[i].value,
                                 REALS[i].kind == REAL_DOUBLE ? 0 : (float)REALS[i].value);
    return NULL;
}

static Expr *check_real(Checker *c, Expr *expr)
{
    char *suffix;
    double as_double = strtod(expr->text, &suffix);
    int letter = tolower((unsigned char)suffix[0]);
    if (letter && (suffix[1] || (letter != 'f' && letter != 'l')))
        return refuse(c, expr, "invalid suffix '%s' on a floating constant", suffix);
    RealKind kind = letter == 'f' ? REAL_FLOAT : letter == 'l' ? REAL_DOUBLE : REAL_FLEXIBLE;
    return real_constant(c, expr->location, kind, as_double, strtof(expr->text, NULL));
}

/* The first type that holds the value, of those that C allows for its base and suffix. */
static Scalar integer_scalar(uint64_t value, bool is_decimal, bool is_unsigned, bool is_long)
{
    if (!is_long && !is_unsigned && value <= INT32_MAX)
        return SCALAR_INT;
    if (!is_long && (is_unsigned || !is_decimal) && value <= UINT32_MAX)
        return SCALAR_UINT;
    return !is_unsigned && value <= INT64_MAX ? SCALAR_LONG : SCALAR_ULONG;
}

static Expr *check_integer(Checker *c, Expr *expr)
{
    static const char *const SUFFIXES[] = {"", "u", "l", "ll", "ul", "lu", "ull", "llu"};
    const char *text = expr->text;
    bool is_binary =
        text[0] == '0' && tolower((unsigned char)text[1]) == 'b' && isdigit((unsigned char)text[2]);
    char *suffix;
    errno = 0;
    uint64_t value = is_binary ? strtoull(text + 2, &suffix, 2) : strtoull(text, &suffix, 0);
    if (errno == ERANGE)
        return refuse(c, expr, "integer constant does not fit 64 bits");
    if (!is_binary && isdigit((unsigned char)suffix[0])) {
        if (!c->context->is_brook)
            return refuse(c, expr, "invalid digit '%c' in an octal constant", suffix[0]);
        report_warning(c->diagnostics, WARNING_OCTAL, expr->location,
                       "octal constant ends before the digit '%c'", suffix[0]);
        suffix += strspn(suffix, "0123456789");
    }
    for (int i = 0; i < COUNT_OF(SUFFIXES); i++)
        if (strcasecmp(suffix, SUFFIXES[i]) == 0) {
            Scalar scalar = integer_scalar(value, text[0] != '0', strchr(SUFFIXES[i], 'u'),
                                           strchr(SUFFIXES[i], 'l'));
            return integer_constant(c, expr->location, scalar, (int64_t)value);
        }
    if (c->context->is_brook && strcasecmp(suffix, "f") == 0)
        return check_real(c, expr);
    return refuse(c, expr, "invalid suffix '%s' on an integer constant", suffix);
}

/* Reads one character or escape sequence. */
static char decode_character(const char **cursor)
{
    static const char LETTERS[] = "abefnrtv", CODES[] = "\a\b\033\f\n\r\t\v";
    const char *at = *cursor;
    unsigned code = (unsigned char)*at++;
    if (code == '\\' && *at >= '0' && *at <= '7') {
        code = 0;
        for (int i = 0; i < 3 && *at >= '0' && *at <= '7'; i++)
            code = code * 8 + (unsigned)(*at++ - '0');
    } else if (code == '\\' && *at == 'x') {
        code = 0;
        for (at++; isxdigit((unsigned char)*at); at++)
            code = code * 16 +
                   (unsigned)(isdigit((unsigned char)*at) ? *at - '0' : (*at | 32) - 'a' + 10);
    } else if (code == '\\' && *at) {
        const char *letter = strchr(LETTERS, *at);
        code = (unsigned char)(letter ? CODES[letter - LETTERS] : *at);
        at++;
    }
    *cursor = at;
    return (char)code;
}

const char *decode_string(Checker *c, const Expr *string)
{
    Text text = {0};
    LIST_EACH (piece, string->arguments) {
        const char *at = strchr((*piece)->text, '"');
        for (at = at ? at + 1 : ""; *at && *at != '"';) {
            char byte = decode_character(&at);
            text_append(&text, &byte, 1);
        }
    }
    const char *decoded = arena_string(c->arena, text_string(&text), text.length);
    text_free(&text);
    return decoded;
}

Expr *check_literal(Checker *c, Expr *expr)
{
    const char *text = expr->text;
    if (expr->kind == EXPR_NUMBER) {
        bool is_hexadecimal = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
        return strpbrk(text, is_hexadecimal ? ".pP" : ".eE") ? check_real(c, expr)
                                                             : check_integer(c, expr);
    }
    if (text[0] == '\'' && text[1] && text[1] != '\'') {
        text++;
        int64_t code = wrap_to_scalar(SCALAR_CHAR, (unsigned char)decode_character(&text));
        if (text[0] == '\'')
            return integer_constant(c, expr->location, SCALAR_INT, code);
    }
    return refuse(c, expr, "a character constant must hold exactly one byte");
}
