/* Evaluates #if by precedence climbing, in C's widest integers. */
#include "lexer/preprocessor.h"

#include <ctype.h>
#include <stdlib.h>

typedef struct {
    uint64_t bits;
    bool is_unsigned;
} Number;

typedef struct {
    Preprocessor *pp;
    const Token *next;
    int depth;
    int unevaluated; /* within the operand that `&&`, `||` or `?:` passes over */
    bool has_failed;
} Evaluator;

static Number conditional_expression(Evaluator *e);

bool is_macro_defined(Preprocessor *pp, const char *name)
{
    map_set(pp->arena, &pp->unit->host->tested_macros, name, pp);
    if (map_get(&pp->macros, name))
        return true;
    bool is_reserved = name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1]));
    pp->is_uncertain |= is_reserved || pp->has_unseen_include;
    return !strcmp(name, "__FILE__") || !strcmp(name, "__LINE__") || !strcmp(name, "__has_include");
}

static Number fail(Evaluator *e, const Token *at, const char *message)
{
    if (!e->has_failed)
        report_error(e->pp->diagnostics, at->location, "%s in this condition", message);
    e->has_failed = true;
    return (Number){0};
}

static bool accept(Evaluator *e, const char *text)
{
    bool matches = !e->has_failed && token_is(e->next, text);
    e->next += matches;
    return matches;
}

static Number truth(bool value)
{
    return (Number){value, false};
}

static Number integer(Evaluator *e, const Token *token)
{
    bool is_binary = token->text[0] == '0' && tolower((unsigned char)token->text[1]) == 'b';
    char *suffix = NULL;
    uint64_t bits = strtoull(token->text + (is_binary ? 2 : 0), &suffix, is_binary ? 2 : 0);
    if (suffix[strspn(suffix, "uUlL")])
        return fail(e, token, "expected an integer");
    return (Number){bits, bits > INT64_MAX || strpbrk(suffix, "uU")};
}

static Number character(const Token *token)
{
    static const char letters[] = "abfnrtv", codes[] = "\a\b\f\n\r\t\v";
    const char *text = strchr(token->text, '\'') + 1;
    const char *letter = strchr(letters, text[1]);
    long value = (unsigned char)text[0];
    if (text[0] == '\\' && text[1] == 'x')
        value = strtol(text + 2, NULL, 16);
    else if (text[0] == '\\' && isdigit((unsigned char)text[1]))
        value = strtol(text + 1, NULL, 8);
    else if (text[0] == '\\')
        value = (unsigned char)(letter ? codes[letter - letters] : text[1]);
    return (Number){(uint64_t)(token->text[0] == '\'' ? (signed char)value : value), false};
}

static Number identifier(Evaluator *e, const Token *token)
{
    if (!token_is(token, "defined")) {
        (void)is_macro_defined(e->pp, token->text);
        const Token *opening = e->next;
        /* A test such as __has_builtin(...), which only the C compiler can answer. */
        if (token_is(opening, "(") && e->pp->is_uncertain)
            e->next = skip_brackets(opening);
        if (token_is(token, "__has_include") && e->next - opening > 2)
            return truth(has_include(e->pp, opening + 1, (int)(e->next - opening) - 2));
        return truth(token_is(token, "true"));
    }
    bool is_parenthesised = accept(e, "(");
    if (e->next->kind != TOKEN_IDENTIFIER)
        return fail(e, e->next, "expected a macro name after 'defined'");
    bool is_defined = is_macro_defined(e->pp, e->next++->text);
    return is_parenthesised && !accept(e, ")") ? fail(e, e->next, "expected ')'")
                                               : truth(is_defined);
}

static Number nested(Evaluator *e, Number (*parse)(Evaluator *))
{
    if (e->depth >= DEEPEST_NESTING)
        return fail(e, e->next, "nesting is past the limit of 256");
    e->depth++;
    Number value = parse(e);
    e->depth--;
    return value;
}

static Number unary(Evaluator *e)
{
    const Token *token = e->next;
    if (token->kind == TOKEN_END || e->has_failed)
        return fail(e, token, "expected a value");
    e->next++;
    if (token->kind == TOKEN_NUMBER)
        return integer(e, token);
    if (token->kind == TOKEN_CHARACTER)
        return character(token);
    if (token->kind == TOKEN_IDENTIFIER)
        return identifier(e, token);
    if (token_is(token, "(")) {
        Number value = nested(e, conditional_expression);
        return accept(e, ")") ? value : fail(e, e->next, "expected ')'");
    }
    if (!token_is_among(token, " + - ~ ! "))
        return fail(e, token, "expected a value");
    Number value = nested(e, unary);
    if (token_is(token, "!"))
        return truth(!value.bits);
    if (!token_is(token, "+"))
        value.bits = ~value.bits + token_is(token, "-");
    return value;
}

static int precedence(const Token *token)
{
    static const char *const levels[] = {" || ",    " && ",        " | ",     " ^ ",   " & ",
                                         " == != ", " < > <= >= ", " << >> ", " + - ", " * / % "};
    for (int level = 0; level < COUNT_OF(levels); level++)
        if (token_is_among(token, levels[level]))
            return level + 1;
    return 0;
}

static uint64_t shift(Number value, uint64_t count, bool is_left)
{
    uint64_t sign = !is_left && !value.is_unsigned && value.bits > INT64_MAX ? UINT64_MAX : 0;
    if (count >= 64)
        return sign;
    return is_left ? value.bits << count : ((value.bits ^ sign) >> count) ^ sign;
}

static Number divide(Evaluator *e, const Token *op, uint64_t a, uint64_t b, bool is_unsigned)
{
    if (!b)
        return e->unevaluated || e->pp->is_uncertain ? truth(false)
                                                     : fail(e, op, "division by zero");
    uint64_t quotient = a / b;
    if (!is_unsigned)
        quotient = b == UINT64_MAX ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b);
    return (Number){token_is(op, "/") ? quotient : a - quotient * b, is_unsigned};
}

static Number apply(Evaluator *e, const Token *op, Number left, Number right)
{
    uint64_t a = left.bits, b = right.bits;
    bool is_unsigned = left.is_unsigned || right.is_unsigned;
    bool is_less = is_unsigned ? a < b : (int64_t)a < (int64_t)b;
    char first = op->text[0], second = op->text[1];
    switch (first) {
    case '|': return second ? truth(a || b) : (Number){a | b, is_unsigned};
    case '&': return second ? truth(a && b) : (Number){a & b, is_unsigned};
    case '^': return (Number){a ^ b, is_unsigned};
    case '+': return (Number){a + b, is_unsigned};
    case '-': return (Number){a - b, is_unsigned};
    case '*': return (Number){a * b, is_unsigned};
    case '=': return truth(a == b);
    case '!': return truth(a != b);
    case '<':
    case '>':
        if (second == first)
            return (Number){shift(left, b, first == '<'), left.is_unsigned};
        return truth(a == b ? second == '=' : is_less == (first == '<'));
    default: return divide(e, op, a, b, is_unsigned);
    }
}

static Number binary(Evaluator *e, int lowest)
{
    Number left = unary(e);
    while (!e->has_failed && precedence(e->next) >= lowest) {
        const Token *op = e->next++;
        bool is_decided = token_is(op, left.bits ? "||" : "&&");
        e->unevaluated += is_decided;
        Number right = binary(e, precedence(op) + 1);
        e->unevaluated -= is_decided;
        left = apply(e, op, left, right);
    }
    return left;
}

static Number branch(Evaluator *e, bool is_taken)
{
    e->unevaluated += !is_taken;
    Number value = nested(e, conditional_expression);
    e->unevaluated -= !is_taken;
    return value;
}

static Number conditional_expression(Evaluator *e)
{
    Number test = binary(e, 1);
    if (!accept(e, "?"))
        return test;
    Number yes = branch(e, test.bits);
    if (!accept(e, ":"))
        return fail(e, e->next, "expected ':'");
    Number no = branch(e, !test.bits);
    return (Number){test.bits ? yes.bits : no.bits, yes.is_unsigned || no.is_unsigned};
}

bool evaluate_condition(Preprocessor *pp, const TokenBuffer *line)
{
    pp->is_in_condition = true;
    TokenBuffer tokens = expand_tokens(pp, line->items + 1, line->count - 2);
    pp->is_in_condition = false;
    buffer_push(pp, &tokens, line->items[line->count - 1]);
    Evaluator e = {.pp = pp, .next = tokens.items, .has_failed = pp->has_stopped};
    Number value = conditional_expression(&e);
    if (e.next->kind != TOKEN_END)
        fail(&e, e.next, "expected an operator");
    buffer_free(pp, &tokens);
    return value.bits && !e.has_failed;
}
