/* Types the operations on small matrices. Otherwise one is just a struct of its rows. */
#include "parser/checker.h"

bool is_matrix(const Expr *expr)
{
    return expr->category == CATEGORY_VALUE && expr->type->is_matrix;
}

bool are_same_size(const DataType *x, const DataType *y)
{
    return x->is_matrix && y->is_matrix && row_count(x) == row_count(y) &&
           column_count(x) == column_count(y);
}

static const DataType *with_scalar(Checker *c, const DataType *type, Scalar scalar)
{
    return type->is_matrix ? matrix_type(c->types, scalar, row_count(type), column_count(type))
                           : number_type(c->types, scalar, type->count);
}

/* One scalar would mean every component in HLSL and the diagonal in GLSL, so it is refused. */
Expr *construct_matrix(Checker *c, Expr *call, const DataType *type)
{
    Exprs *parts = &call->arguments;
    int count = 0;
    if (parts->count == 1 && is_matrix(parts->items[0]))
        return cast_to(c, parts->items[0], type, call->location);
    LIST_EACH (part, *parts) {
        *part = convert_scalars(c, require_number(c, *part), type->scalar);
        if (!is_valid(*part))
            return invalid(call);
        count += (*part)->type->count;
    }
    if (count != type->scalar_count)
        return refuse(c, call, "'%s' needs %d components, row by row, but is given %d", type->name,
                      type->scalar_count, count);
    call->kind = EXPR_CONSTRUCT;
    call->left = NULL;
    return typed(call, type);
}

Expr *widen_to_matrix(Checker *c, Expr *operand, const DataType *type)
{
    if (is_matrix(operand))
        return convert_to(c, operand, type);
    operand = convert_scalars(c, operand, type->scalar);
    return typed(
        new_operation(c->arena, EXPR_CONVERT, operand->location, OPERATOR_NONE, operand, NULL),
        type);
}

static bool is_scalar(const Expr *expr)
{
    return is_number(expr) && expr->type->count == 1;
}

const DataType *matrix_operation_type(Checker *c, Expr *expr)
{
    const Expr *left = expr->left, *right = expr->right;
    bool are_matrices = are_same_size(left->type, right->type);
    bool fits = are_matrices || is_scalar(right) || (is_scalar(left) && expr->kind == EXPR_BINARY);
    if (!fits || expr->op > OPERATOR_DIVIDE) {
        refuse(c, expr, "'%s' cannot combine '%s' and '%s'%s", operator_text(expr->op),
               type_name_of(c, left), type_name_of(c, right),
               expr->op == OPERATOR_MULTIPLY ? "; the matrix product is 'mul(a, b)'" : "");
        return NULL;
    }
    if (are_matrices && expr->op == OPERATOR_MULTIPLY)
        report_warning(c->diagnostics, WARNING_MATRIX_PRODUCT, expr->location,
                       "'*' multiplies component by component; the matrix product is 'mul(a, b)'");
    const DataType *type = with_scalar(c, is_matrix(left) ? left->type : right->type,
                                       common_scalar(left->type->scalar, right->type->scalar));
    expr->right = widen_to_matrix(c, expr->right, type);
    return type;
}

/* A vector is a row on the left and a column on the right. */
static Expr *check_product(Checker *c, Expr *call)
{
    Expr **factors = call->arguments.items;
    const DataType *x = factors[0]->type, *y = factors[1]->type;
    int columns = x->is_matrix ? column_count(x) : x->kind == DATA_NUMBER ? x->count : 0;
    int rows = y->is_matrix ? row_count(y) : y->kind == DATA_NUMBER ? y->count : 0;
    if (!x->is_matrix && !y->is_matrix)
        return refuse(c, call, "'mul' needs a matrix; for other values use '*' or 'dot'");
    if (columns != rows)
        return refuse(c, call, "'mul' needs as many columns in '%s' as there are rows in '%s'",
                      type_name_of(c, factors[0]), type_name_of(c, factors[1]));
    Scalar scalar = common_scalar(x->scalar, y->scalar);
    for (int i = 0; i < 2; i++)
        factors[i] = convert_to(c, factors[i], with_scalar(c, factors[i]->type, scalar));
    if (x->is_matrix && y->is_matrix)
        return typed(call, matrix_type(c->types, scalar, row_count(x), column_count(y)));
    return typed(call,
                 number_type(c->types, scalar, x->is_matrix ? row_count(x) : column_count(y)));
}

Expr *check_matrix_function(Checker *c, Expr *call)
{
    BuiltinCode code = call->builtin->code;
    LIST_EACH (argument, call->arguments)
        if (!is_valid(*argument = check_operand(c, *argument)))
            return invalid(call);
    if (code == BUILTIN_MUL)
        return check_product(c, call);
    const Expr *argument = call->arguments.items[0];
    const DataType *type = argument->type;
    if (!type->is_matrix || (code != BUILTIN_TRANSPOSE && row_count(type) != column_count(type)))
        return refuse(c, call, "'%s' needs a %smatrix, not '%s'%s", call->builtin->name,
                      code == BUILTIN_TRANSPOSE ? "" : "square ", type_name_of(c, argument),
                      code == BUILTIN_TRANSPOSE && argument->is_per_element
                          ? "; for a stream write 's.transpose()'"
                          : "");
    return typed(call,
                 code == BUILTIN_DETERMINANT
                     ? number_type(c->types, type->scalar, 1)
                     : matrix_type(c->types, type->scalar, column_count(type), row_count(type)));
}
