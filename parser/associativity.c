/* Warns about reduce functions that visibly are not associative. It judges only assignments that
 * combine the untouched accumulator with the element, so what it cannot understand passes. */
#include "parser/checker.h"

enum { TERM_DEPTH_LIMIT = 64 };

static bool mentions(const Expr *expr, const Symbol *symbol)
{
    for (; expr; expr = expr->left) {
        if ((expr->kind == EXPR_NAME && expr->symbol == symbol) || mentions(expr->right, symbol) ||
            (expr->kind == EXPR_CONDITIONAL && mentions(expr->condition, symbol)))
            return true;
        LIST_EACH (argument, expr->arguments)
            if (mentions(*argument, symbol))
                return true;
    }
    return false;
}

static const Expr *without_conversions(const Expr *expr)
{
    while (expr->kind == EXPR_CONVERT)
        expr = expr->left;
    return expr;
}

/* The terms that one operator joins. */
typedef struct {
    const Routine *reduction;
    Operator op;
    const Builtin *builtin;
    int accumulators, elements; /* terms that are just that, or a part of it */
    int transformed;            /* terms computed from the element alone */
    int unclear;
} Terms;

static void count_terms(Terms *terms, const Expr *expr, int depth)
{
    expr = without_conversions(expr);
    const Symbol *root = root_symbol(expr);
    if (depth > TERM_DEPTH_LIMIT) {
        terms->unclear++;
    } else if (expr->kind == EXPR_BINARY && expr->op == terms->op) {
        count_terms(terms, expr->left, depth + 1);
        count_terms(terms, expr->right, depth + 1);
    } else if (expr->kind == EXPR_BUILTIN && expr->builtin == terms->builtin) {
        LIST_EACH (argument, expr->arguments)
            count_terms(terms, *argument, depth + 1);
    } else if (root == terms->reduction->accumulator) {
        terms->accumulators++;
    } else if (root == terms->reduction->source) {
        terms->elements++;
    } else if (mentions(expr, terms->reduction->accumulator)) {
        terms->unclear++;
    } else if (mentions(expr, terms->reduction->source)) {
        bool is_offset = expr->kind == EXPR_BINARY && expr->op == OPERATOR_SUBTRACT &&
                         terms->op == OPERATOR_ADD &&
                         root_symbol(without_conversions(expr->left)) &&
                         !mentions(expr->right, terms->reduction->source);
        terms->elements += is_offset;
        terms->transformed += !is_offset;
    } else if (!expr->is_cheap || (root && !root->is_parameter && root->kind != SYMBOL_CONSTANT)) {
        terms->unclear++;
    }
}

static bool is_one_sided(Operator op)
{
    return op == OPERATOR_SUBTRACT || (op >= OPERATOR_DIVIDE && op <= OPERATOR_SHIFT_RIGHT);
}

/* (acc + v) / 2 */
static bool is_scaled_sum(const Routine *reduction, const Expr *value)
{
    if (value->kind != EXPR_BINARY ||
        (value->op != OPERATOR_MULTIPLY && value->op != OPERATOR_DIVIDE))
        return false;
    bool is_left = without_conversions(value->right)->kind == EXPR_CONSTANT;
    if (!is_left && without_conversions(value->left)->kind != EXPR_CONSTANT)
        return false;
    Terms sum = {.reduction = reduction, .op = OPERATOR_ADD};
    count_terms(&sum, is_left ? value->left : value->right, 0);
    return sum.accumulators == 1 && sum.elements == 1 && !sum.unclear;
}

static const char *judge(const Routine *reduction, const Expr *assignment)
{
    const Expr *value = without_conversions(assignment->right);
    Terms terms = {.reduction = reduction, .op = assignment->op};
    if (assignment->op)
        terms.accumulators = 1;
    else if (is_scaled_sum(reduction, value))
        return "each step scales the earlier ones again";
    else if (value->kind == EXPR_BINARY)
        terms.op = value->op;
    else if (value->kind == EXPR_BUILTIN &&
             (value->builtin->code == BUILTIN_MIN || value->builtin->code == BUILTIN_MAX))
        terms.builtin = value->builtin;
    count_terms(&terms, value, 0);
    if (terms.accumulators != 1 || terms.unclear)
        return NULL;
    if (terms.transformed && terms.op != OPERATOR_AND && terms.op != OPERATOR_OR)
        return "the element may itself be a partial result, so transform it in a kernel first";
    if (is_one_sided(terms.op) && terms.elements)
        return "the result depends on how the elements are grouped";
    if (terms.op == OPERATOR_MULTIPLY && terms.elements > 1)
        return "the element may itself be a partial result, so transform it in a kernel first";
    return NULL;
}

void warn_if_not_associative(Checker *c, const Routine *reduction)
{
    LIST_EACH (item, reduction->body->items) {
        const Expr *value = (*item)->kind == STMT_EXPRESSION ? (*item)->value : NULL;
        if (!value || value->kind != EXPR_ASSIGN ||
            root_symbol(value->left) != reduction->accumulator)
            return;
    }
    LIST_EACH (item, reduction->body->items) {
        const char *reason = judge(reduction, (*item)->value);
        if (reason) {
            report_warning(c->diagnostics, (*item)->value->location, "'%s' is not associative: %s",
                           reduction->name, reason);
            return;
        }
    }
}
