/* Warnings about code that is valid, but seldom means what it seems to. */
#include "parser/checker.h"

static bool writes_an_argument(const Routine *routine)
{
    LIST_EACH (parameter, routine->parameters)
        if (is_written_role((*parameter)->role))
            return true;
    return false;
}

bool has_effect(const Expr *expr)
{
    for (; expr; expr = expr->left) {
        if (expr->kind == EXPR_ASSIGN || expr->category == CATEGORY_VOID ||
            (expr->kind == EXPR_CALL && writes_an_argument(expr->routine)) ||
            (expr->kind == EXPR_BUILTIN &&
             (expr->builtin->code == BUILTIN_FREXP || expr->builtin->code == BUILTIN_MODF)) ||
            (expr->kind == EXPR_CONDITIONAL && has_effect(expr->condition)) ||
            has_effect(expr->right))
            return true;
        LIST_EACH (argument, expr->arguments)
            if (has_effect(*argument))
                return true;
    }
    return false;
}

void warn_if_assigned_condition(Checker *c, const Expr *condition)
{
    if (condition->kind == EXPR_ASSIGN && !condition->op && !condition->is_parenthesised)
        report_warning(c->diagnostics, WARNING_ASSIGNED_CONDITION, condition->location,
                       "this condition assigns; write '==' to compare, or add parentheses");
}

static bool is_equality(Operator op)
{
    return op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL;
}

static bool is_bare_comparison(const Expr *expr)
{
    return expr->kind == EXPR_BINARY && is_comparison(expr->op) && !expr->is_parenthesised;
}

/* `a < b == c < d` compares two truths on purpose. */
void warn_if_chained_comparison(Checker *c, const Expr *binary)
{
    const Expr *left = binary->left;
    if (is_comparison(binary->op) && is_bare_comparison(left) &&
        is_equality(binary->op) == is_equality(left->op))
        report_warning(c->diagnostics, WARNING_CHAINED_COMPARISON, binary->location,
                       "this compares the 0 or 1 of the first comparison; write 'a %s b && b %s c'",
                       operator_text(left->op), operator_text(binary->op));
}

void warn_if_comma_discards(Checker *c, const Expr *expr)
{
    const Expr *part = expr;
    while (is_valid(expr) && part->kind == EXPR_BINARY && part->op == OPERATOR_COMMA) {
        part = part->left;
        if (has_effect(part->kind == EXPR_BINARY && part->op == OPERATOR_COMMA ? part->right
                                                                               : part))
            continue;
        report_warning(c->diagnostics, WARNING_COMMA, expr->location,
                       "',' keeps only the last value; a vector is written 'float3(a, b, c)', and "
                       "subscripts 'g[y][x]'");
        return;
    }
}

void warn_if_out_of_bounds(Checker *c, const Expr *subscript, int64_t count)
{
    int64_t index;
    if (c->context->dead_depth || !evaluate_integer(subscript, &index))
        return;
    if (index < 0)
        report_warning(c->diagnostics, WARNING_ARRAY_BOUNDS, subscript->location,
                       "subscript %lld is before the first element", (long long)index);
    else if (count && index >= count)
        report_warning(c->diagnostics, WARNING_ARRAY_BOUNDS, subscript->location,
                       "subscript %lld is past the last element, which is number %lld",
                       (long long)index, (long long)count - 1);
}

void warn_about_unwritten_outputs(Checker *c, const Routine *routine)
{
    LIST_EACH (item, routine->parameters) {
        const Symbol *parameter = *item;
        bool is_pushed = parameter->role == PARAMETER_VOUT && routine->kind == ROUTINE_KERNEL;
        /* A reduction that keeps its first element leaves the accumulator alone. */
        if (!is_written_role(parameter->role) || parameter == routine->accumulator ||
            parameter->is_written || (parameter->is_assigned && !is_pushed))
            continue;
        report_warning(c->diagnostics, WARNING_UNWRITTEN_OUTPUT, parameter->declaration,
                       "the output '%s' is never %s", parameter->name,
                       is_pushed ? "pushed" : "written");
    }
}
