/* Integer constant expressions, for array sizes, enumerators and case labels. Their arithmetic is
 * that of kernels. */
#include "parser/checker.h"

enum { EVALUATION_DEPTH_LIMIT = 4096 };

static bool evaluate(const Expr *expr, int depth, int64_t *value);

static int64_t divide(Operator op, Scalar scalar, int64_t x, int64_t y)
{
    if (y == 0)
        return 0;
    if (scalar == SCALAR_ULONG)
        return (int64_t)(op == OPERATOR_DIVIDE ? (uint64_t)x / (uint64_t)y
                                               : (uint64_t)x % (uint64_t)y);
    if (y == -1)
        return op == OPERATOR_DIVIDE ? (int64_t)(0 - (uint64_t)x) : 0;
    return op == OPERATOR_DIVIDE ? x / y : x % y;
}

/* `scalar` is the left operand's type. */
static int64_t apply(Operator op, Scalar scalar, int64_t x, int64_t y)
{
    uint64_t a = (uint64_t)x, b = (uint64_t)y;
    int count = (int)(b & (scalar_bytes(scalar) == 8 ? 63 : 31));
    bool is_less = scalar == SCALAR_ULONG ? a < b : x < y;
    switch (op) {
    case OPERATOR_ADD: return (int64_t)(a + b);
    case OPERATOR_SUBTRACT: return (int64_t)(a - b);
    case OPERATOR_MULTIPLY: return (int64_t)(a * b);
    case OPERATOR_DIVIDE:
    case OPERATOR_REMAINDER: return divide(op, scalar, x, y);
    case OPERATOR_SHIFT_LEFT: return (int64_t)(a << count);
    case OPERATOR_SHIFT_RIGHT: return scalar == SCALAR_ULONG ? (int64_t)(a >> count) : x >> count;
    case OPERATOR_AND:
    case OPERATOR_BIT_AND: return x & y;
    case OPERATOR_OR:
    case OPERATOR_BIT_OR: return x | y;
    case OPERATOR_BIT_XOR: return x ^ y;
    case OPERATOR_EQUAL: return x == y;
    case OPERATOR_NOT_EQUAL: return x != y;
    case OPERATOR_LESS: return is_less;
    case OPERATOR_LESS_EQUAL: return is_less || x == y;
    case OPERATOR_GREATER: return !is_less && x != y;
    case OPERATOR_GREATER_EQUAL: return !is_less;
    case OPERATOR_NEGATE: return (int64_t)(0 - a);
    case OPERATOR_PLUS: return x;
    case OPERATOR_NOT: return !x;
    case OPERATOR_COMPLEMENT: return ~x;
    default: return y;
    }
}

static bool evaluate_conversion(const Expr *expr, int depth, int64_t *value)
{
    const Expr *operand = expr->left;
    if (operand->kind != EXPR_CONSTANT || !is_real_scalar(operand->type->scalar))
        return evaluate(operand, depth, value);
    double real =
        operand->type->scalar == SCALAR_DOUBLE ? operand->real.as_double : operand->real.as_float;
    if (expr->type->scalar < SCALAR_INT || !(real >= 0 && real <= INT32_MAX))
        return false;
    *value = (int64_t)real;
    return true;
}

static bool evaluate_unwrapped(const Expr *expr, int depth, int64_t *value)
{
    int64_t x = 0, y = 0;
    switch (expr->kind) {
    case EXPR_CONSTANT: *value = expr->integer; return true;
    case EXPR_NAME: *value = expr->symbol->integer; return expr->symbol->has_integer;
    case EXPR_CONVERT: return evaluate_conversion(expr, depth, value);
    case EXPR_CONDITIONAL:
        return evaluate(expr->condition, depth, &x) &&
               evaluate(x ? expr->left : expr->right, depth, value);
    case EXPR_UNARY:
    case EXPR_BINARY:
        if (!evaluate(expr->left, depth, &x) || (expr->right && !evaluate(expr->right, depth, &y)))
            return false;
        *value = apply(expr->op, expr->left->type->scalar, x, y);
        return true;
    case EXPR_BUILTIN:
        if ((expr->builtin->code != BUILTIN_MIN && expr->builtin->code != BUILTIN_MAX) ||
            !evaluate(expr->arguments.items[0], depth, &x) ||
            !evaluate(expr->arguments.items[1], depth, &y))
            return false;
        *value =
            apply(OPERATOR_LESS, expr->type->scalar, x, y) == (expr->builtin->code == BUILTIN_MIN)
                ? x
                : y;
        return true;
    default: return false;
    }
}

static bool evaluate(const Expr *expr, int depth, int64_t *value)
{
    if (depth > EVALUATION_DEPTH_LIMIT || !is_number(expr) || expr->type->count != 1 ||
        is_real_scalar(expr->type->scalar) || !evaluate_unwrapped(expr, depth + 1, value))
        return false;
    *value = wrap_to_scalar(expr->type->scalar, *value);
    return true;
}

bool evaluate_integer(const Expr *checked, int64_t *value)
{
    return evaluate(checked, 0, value);
}

bool is_known_to_be(const Expr *checked, bool truth)
{
    int64_t value;
    return evaluate_integer(checked, &value) && (value != 0) == truth;
}

bool check_integer_constant(Checker *c, Expr *expr, const char *what, int64_t *value)
{
    expr = check_value(c, expr);
    if (evaluate_integer(expr, value))
        return true;
    if (is_valid(expr))
        refuse(c, expr, "%s must be an integer constant", what);
    return false;
}
