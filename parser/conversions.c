/* Conversions between scalar types and between widths, each written out as a node. */
#include "parser/checker.h"

bool is_valid(const Expr *expr)
{
    return expr->category != CATEGORY_INVALID;
}

bool is_number(const Expr *expr)
{
    return expr->category == CATEGORY_VALUE && expr->type->kind == DATA_NUMBER;
}

Expr *invalid(Expr *expr)
{
    expr->category = CATEGORY_INVALID;
    return expr;
}

Expr *refuse(Checker *c, Expr *expr, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report_error(c->diagnostics, expr->location, "%s", arena_vformat(c->arena, format, arguments));
    va_end(arguments);
    return invalid(expr);
}

Expr *typed(Expr *expr, const DataType *type)
{
    expr->type = type;
    expr->category = type ? CATEGORY_VALUE : CATEGORY_VOID;
    expr->is_cheap =
        type && (!expr->left || expr->left->is_cheap) && (!expr->right || expr->right->is_cheap);
    expr->is_per_element = (expr->left && expr->left->is_per_element) ||
                           (expr->right && expr->right->is_per_element) ||
                           (expr->kind == EXPR_CONDITIONAL && expr->condition->is_per_element);
    LIST_EACH (argument, expr->arguments) {
        expr->is_cheap &= (*argument)->is_cheap;
        expr->is_per_element |= (*argument)->is_per_element;
    }
    return expr;
}

const char *type_name_of(Checker *c, const Expr *expr)
{
    return expr->type ? type_text(c->types, expr->type) : "void";
}

/* Retypes the float parts of a flexible expression. Its integer parts end in conversions. */
static void compute_as_double(Checker *c, Expr *expr)
{
    for (; expr && expr->is_flexible; expr = expr->left) {
        expr->is_flexible = false;
        expr->type = number_type(c->types, SCALAR_DOUBLE, expr->type->count);
        compute_as_double(c, expr->right);
        LIST_EACH (argument, expr->arguments)
            compute_as_double(c, *argument);
    }
}

static Expr *new_conversion(Checker *c, Expr *expr, const DataType *type, bool is_explicit)
{
    if (type->scalar == SCALAR_DOUBLE)
        compute_as_double(c, expr);
    if (!is_explicit && loads_alike(expr->type, type))
        return expr;
    Expr *node = new_operation(c->arena, EXPR_CONVERT, expr->location, OPERATOR_NONE, expr, NULL);
    node->is_explicit = is_explicit;
    node->is_flexible = !is_explicit && type->scalar == SCALAR_FLOAT &&
                        (expr->is_flexible || !is_real_scalar(expr->type->scalar));
    return typed(node, type);
}

bool narrows_silently(const Checker *c, const Expr *expr)
{
    if (c->context->is_brook)
        return true;
    return expr->kind == EXPR_BUILTIN && expr->builtin->code >= BUILTIN_INSTANCE &&
           expr->builtin->code <= BUILTIN_STREAM_SIZE;
}

static Expr *convert(Checker *c, Expr *expr, const DataType *type, bool is_explicit)
{
    if (!is_valid(expr))
        return expr;
    if (type->kind != DATA_NUMBER && loads_alike(expr->type, type))
        return expr;
    if (are_same_size(expr->type, type))
        return new_conversion(c, expr, type, true);
    int from = expr->type->count, to = type->count;
    if (type->kind != DATA_NUMBER || !is_number(expr) ||
        (from > 1 && from < to && !c->context->is_brook))
        return refuse(c, expr, "cannot convert '%s' to '%s'", type_name_of(c, expr),
                      type_text(c->types, type));
    if (from > to && !is_explicit && !narrows_silently(c, expr))
        report_warning(
            c->diagnostics, WARNING_NARROWING, expr->location,
            "'%s' narrows to '%s' and loses components; write '.%.*s' to keep just those",
            type_name_of(c, expr), type->name, to, "xyz");
    return new_conversion(c, expr, type, is_explicit);
}

Expr *convert_to(Checker *c, Expr *expr, const DataType *type)
{
    return convert(c, expr, type, false);
}

Expr *cast_to(Checker *c, Expr *expr, const DataType *type, Location at)
{
    expr = convert(c, expr, type, true);
    expr->location = at;
    return expr;
}

Expr *convert_scalars(Checker *c, Expr *expr, Scalar scalar)
{
    return is_valid(expr) ? convert_to(c, expr, number_type(c->types, scalar, expr->type->count))
                          : expr;
}

Expr *apply_builtin(Checker *c, const char *name, Expr *argument, const DataType *type)
{
    Expr *call = new_expr(c->arena, EXPR_BUILTIN, argument->location);
    call->builtin = find_builtin(name);
    LIST_PUSH(c->arena, call->arguments, argument);
    return typed(call, type);
}

int common_width(Checker *c, Location at, Expr *const *operands, int count)
{
    const Expr *narrowest = NULL;
    for (int i = 0; i < count; i++) {
        int width = operands[i]->type->count;
        if (width > 1 && (!narrowest || width < narrowest->type->count))
            narrowest = operands[i];
    }
    if (!narrowest)
        return 1;
    for (int i = 0; i < count; i++)
        if (operands[i]->type->count > narrowest->type->count &&
            !narrows_silently(c, operands[i])) {
            bool is_first = operands[0] == narrowest;
            report_error(c->diagnostics, at, "operands have different widths ('%s' and '%s')",
                         type_name_of(c, is_first ? narrowest : operands[i]),
                         type_name_of(c, is_first ? operands[i] : narrowest));
            return 0;
        }
    return narrowest->type->count;
}
