/* Finds the updates of a scatter that can be atomic: `|=`, `&=`, `^=`, and `g[i] = min(g[i], v)`
 * and the same with max, where their value is unused. They do not count as reading the scatter. */
#include "parser/checker.h"

static bool are_same_leaves(const Expr *x, const Expr *y)
{
    switch (x->kind) {
    case EXPR_CONSTANT:
        return is_real_scalar(x->type->scalar) ? x->real.as_double == y->real.as_double
                                               : x->integer == y->integer;
    case EXPR_MEMBER:
    case EXPR_DESIGNATED: return x->integer == y->integer;
    case EXPR_NAME:
    case EXPR_GATHER: return x->symbol == y->symbol;
    case EXPR_CALL: return x->routine == y->routine;
    case EXPR_BUILTIN: return x->builtin == y->builtin;
    case EXPR_SWIZZLE:
        for (int i = 0; i < x->type->count; i++)
            if (x->components[i] != y->components[i])
                return false;
        return true;
    default: return true;
    }
}

int side_count(const Expr *expr)
{
    return expr->arguments.count + 2;
}

const Expr *side(const Expr *expr, int index)
{
    if (index < expr->arguments.count)
        return expr->arguments.items[index];
    if (index == expr->arguments.count)
        return expr->right;
    return expr->kind == EXPR_CONDITIONAL ? expr->condition : NULL;
}

const Expr *left_operand(const Expr *expr)
{
    return expr->kind == EXPR_CALL ? NULL : expr->left;
}

bool are_same(const Expr *x, const Expr *y)
{
    for (; x && y; x = left_operand(x), y = left_operand(y)) {
        if (x->kind != y->kind || x->op != y->op || x->type != y->type ||
            x->arguments.count != y->arguments.count || !are_same_leaves(x, y))
            return false;
        for (int i = 0; i < side_count(x); i++)
            if (!are_same(side(x, i), side(y, i)))
                return false;
    }
    return x == y;
}

static bool mentions(const Expr *expr, const Symbol *symbol)
{
    for (; expr; expr = left_operand(expr)) {
        if ((expr->kind == EXPR_NAME || expr->kind == EXPR_GATHER) && expr->symbol == symbol)
            return true;
        for (int i = 0; i < side_count(expr); i++)
            if (mentions(side(expr, i), symbol))
                return true;
    }
    return false;
}

bool writes_argument(const Expr *call, int index)
{
    if (call->kind == EXPR_CALL)
        return is_written_role(call->routine->parameters.items[index]->role);
    return call->kind == EXPR_BUILTIN && index == 1 &&
           (call->builtin->code == BUILTIN_FREXP || call->builtin->code == BUILTIN_MODF);
}

/* Whether `expr` may assign to something that `place` mentions. */
static bool may_move(const Expr *expr, const Expr *place)
{
    for (; expr; expr = left_operand(expr)) {
        if (expr->kind == EXPR_ASSIGN && mentions(place, root_symbol(expr->left)))
            return true;
        for (int i = 0; i < expr->arguments.count; i++)
            if (writes_argument(expr, i) && mentions(place, root_symbol(expr->arguments.items[i])))
                return true;
        for (int i = 0; i < side_count(expr); i++)
            if (may_move(side(expr, i), place))
                return true;
    }
    return false;
}

const Expr *without_conversion(const Expr *expr)
{
    return expr->kind == EXPR_CONVERT ? expr->left : expr;
}

/* The argument of min or max that is the assignment's own target, or -1. */
static int own_argument(const Expr *assignment)
{
    const Expr *call = without_conversion(assignment->right), *target = assignment->left;
    if (call->kind != EXPR_BUILTIN || call->type->count != target->type->count ||
        (call->builtin->code != BUILTIN_MIN && call->builtin->code != BUILTIN_MAX) ||
        common_scalar(call->type->scalar, target->type->scalar) != call->type->scalar)
        return -1;
    for (int i = 0; i < 2; i++)
        if (are_same(without_conversion(call->arguments.items[i]), target))
            return may_move(call, target) ? -1 : i;
    return -1;
}

static void note_update(Expr *assignment)
{
    Symbol *root = root_symbol(assignment->left);
    const DataType *type = assignment->type;
    if (root->kind != SYMBOL_GATHER || type->kind != DATA_NUMBER || type->scalar == SCALAR_BOOL ||
        type->scalar > SCALAR_DOUBLE)
        return;
    if (assignment->op) {
        assignment->is_update = assignment->op >= OPERATOR_BIT_AND &&
                                assignment->op <= OPERATOR_BIT_XOR &&
                                assignment->computed->count == type->count;
    } else {
        assignment->integer = own_argument(assignment);
        assignment->is_update = assignment->integer >= 0;
    }
    root->read_count -= assignment->is_update;
}

void note_unused_value(Expr *expr)
{
    if (!is_valid(expr))
        return;
    if (expr->kind == EXPR_ASSIGN && !expr->is_update)
        note_update(expr);
    if (expr->kind == EXPR_CONVERT || expr->kind == EXPR_CONDITIONAL)
        note_unused_value(expr->left);
    if (expr->kind == EXPR_CONDITIONAL ||
        (expr->kind == EXPR_BINARY &&
         (expr->op == OPERATOR_COMMA || expr->op == OPERATOR_AND || expr->op == OPERATOR_OR)))
        note_unused_value(expr->right);
}
