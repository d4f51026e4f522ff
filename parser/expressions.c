/* Types the operators. Afterwards both operands of one have the type that it computes in, except
 * that a shift's count is an int. */
#include "parser/checker.h"

Expr *require_value(Checker *c, Expr *expr)
{
    switch (expr->category) {
    case CATEGORY_VOID: return refuse(c, expr, "this expression has no value");
    case CATEGORY_GATHER:
        return refuse(c, expr, "'%s' needs %d subscript%s to give an element", expr->symbol->name,
                      expr->symbol->brackets, expr->symbol->brackets == 1 ? "" : "s, or a vector,");
    case CATEGORY_STREAM:
        return refuse(c, expr,
                      "'%s' is a whole stream, not one value; assign it to a stream, reduce it, or "
                      "pass it to a kernel",
                      source_on_one_line(c->arena, expr->location));
    default: return expr;
    }
}

Expr *check_value(Checker *c, Expr *expr)
{
    return require_value(c, check_expression(c, expr));
}

Expr *require_number(Checker *c, Expr *expr)
{
    expr = require_value(c, expr);
    if (is_valid(expr) && !is_number(expr))
        return refuse(c, expr, "a scalar or vector is needed here, not '%s'",
                      type_name_of(c, expr));
    return expr;
}

Expr *check_number(Checker *c, Expr *expr)
{
    return require_number(c, check_expression(c, expr));
}

Expr *check_condition(Checker *c, Expr *expr)
{
    warn_if_assigned_condition(c, expr);
    expr = convert_scalars(c, check_number(c, expr), SCALAR_BOOL);
    if (!is_valid(expr) || expr->type->count == 1)
        return expr;
    if (!c->context->is_brook)
        return refuse(c, expr, "a condition must be a scalar, not a vector; use any() or all()");
    return apply_builtin(c, "any", expr, number_type(c->types, SCALAR_BOOL, 1));
}

static Expr *check_unary(Checker *c, Expr *expr)
{
    if (expr->op >= OPERATOR_ADDRESS)
        return refuse(c, expr, "pointers are not supported in device code");
    Expr *operand = expr->left = check_operand(c, expr->left);
    if (is_matrix(operand) && expr->op <= OPERATOR_PLUS)
        return typed(expr, operand->type);
    operand = require_number(c, operand);
    if (!is_valid(operand))
        return invalid(expr);
    Scalar scalar = expr->op == OPERATOR_NOT ? SCALAR_BOOL : promoted_scalar(operand->type->scalar);
    if (expr->op == OPERATOR_COMPLEMENT && is_real_scalar(scalar))
        return refuse(c, expr, "'~' needs an integer, not '%s'", type_name_of(c, operand));
    expr->left = convert_scalars(c, operand, scalar);
    expr->is_flexible = expr->left->is_flexible;
    return typed(expr, number_type(c->types, scalar, operand->type->count));
}

static bool is_shift(Operator op)
{
    return op == OPERATOR_SHIFT_LEFT || op == OPERATOR_SHIFT_RIGHT;
}

/* The type that `expr`'s operator computes in, or NULL after an error. Converts the right operand.
 */
static const DataType *computed_type(Checker *c, Expr *expr, int width)
{
    Scalar left = expr->left->type->scalar, right = expr->right->type->scalar;
    Scalar scalar = common_scalar(left, right);
    if (expr->op >= OPERATOR_SHIFT_LEFT && expr->op <= OPERATOR_BIT_XOR && is_real_scalar(scalar)) {
        refuse(c, expr, "'%s' needs integers, not '%s' and '%s'", operator_text(expr->op),
               type_name_of(c, expr->left), type_name_of(c, expr->right));
        return NULL;
    }
    if (is_shift(expr->op))
        scalar = promoted_scalar(left);
    else if (expr->op == OPERATOR_AND || expr->op == OPERATOR_OR)
        scalar = SCALAR_BOOL;
    expr->right = convert_to(
        c, expr->right, number_type(c->types, is_shift(expr->op) ? SCALAR_INT : scalar, width));
    return is_valid(expr->right) ? number_type(c->types, scalar, width) : NULL;
}

static Expr *check_comma(Checker *c, Expr *expr)
{
    expr->left = as_stream(c, expr->left);
    note_unused_value(expr->left);
    if (expr->left->category > CATEGORY_VOID)
        expr->left = require_value(c, expr->left);
    if (expr->right->category > CATEGORY_VOID)
        expr->right = require_value(c, expr->right);
    return is_valid(expr->left) && is_valid(expr->right) ? typed(expr, expr->right->type)
                                                         : invalid(expr);
}

static Expr *check_arm(Checker *c, Expr *arm, bool is_dead)
{
    c->context->dead_depth += is_dead;
    arm = check_expression(c, arm);
    c->context->dead_depth -= is_dead;
    return arm;
}

static Expr *require_arithmetic(Checker *c, Expr *expr)
{
    return is_matrix(expr) ? expr : require_number(c, expr);
}

static Expr *finish_matrix_binary(Checker *c, Expr *expr)
{
    const DataType *type = matrix_operation_type(c, expr);
    if (!type)
        return invalid(expr);
    expr->left = widen_to_matrix(c, expr->left, type);
    return typed(expr, type);
}

/* The left operand has been checked. */
static Expr *finish_binary(Checker *c, Expr *expr)
{
    bool is_decided = (expr->op == OPERATOR_AND || expr->op == OPERATOR_OR) &&
                      is_known_to_be(expr->left, expr->op == OPERATOR_OR);
    expr->right = check_arm(c, expr->right, is_decided);
    if (expr->op == OPERATOR_COMMA)
        return check_comma(c, expr);
    expr->left = require_arithmetic(c, as_element(c, expr->left));
    expr->right = require_arithmetic(c, as_element(c, expr->right));
    if (!is_valid(expr->left) || !is_valid(expr->right))
        return invalid(expr);
    if (is_matrix(expr->left) || is_matrix(expr->right))
        return finish_matrix_binary(c, expr);
    int width = common_width(c, expr->location, (Expr *[]){expr->left, expr->right}, 2);
    const DataType *type = width ? computed_type(c, expr, width) : NULL;
    if (!type)
        return invalid(expr);
    expr->left = convert_to(c, expr->left, type);
    if (is_decided && c->context->cause)
        expr->right = expr->left;
    if (is_comparison(expr->op))
        return typed(expr, number_type(c->types, SCALAR_BOOL, width));
    expr->is_flexible = expr->left->is_flexible && expr->right->is_flexible;
    typed(expr, type);
    expr->is_cheap &= expr->op != OPERATOR_REMAINDER || !is_real_scalar(type->scalar);
    return expr;
}

/* A long sum leans left, and is not nesting: it is walked without recursion. */
static Expr *check_binary(Checker *c, Expr *expr)
{
    Exprs chain = {0};
    for (; expr->left->kind == EXPR_BINARY && !is_comparison(expr->left->op) &&
           (expr->left->op != OPERATOR_COMMA || expr->op == OPERATOR_COMMA);
         expr = expr->left)
        LIST_PUSH(c->arena, chain, expr);
    warn_if_chained_comparison(c, expr);
    expr->left = check_expression(c, expr->left);
    expr = finish_binary(c, expr);
    while (chain.count)
        expr = finish_binary(c, chain.items[--chain.count]);
    return expr;
}

static Expr *check_assignment(Checker *c, Expr *expr)
{
    expr->left = check_target(c, expr->left, expr->op > OPERATOR_SUBTRACT);
    bool is_of_streams = expr->left->is_per_element || !is_valid(expr->left);
    expr->right = is_of_streams ? check_operand(c, expr->right) : check_value(c, expr->right);
    if (expr->op) {
        expr->right = require_arithmetic(c, expr->right);
        expr->left = require_arithmetic(c, expr->left);
    }
    if (!is_valid(expr->left) || !is_valid(expr->right))
        return invalid(expr);
    const DataType *type = expr->left->type;
    if (type->kind == DATA_ARRAY)
        return refuse(c, expr, "an array cannot be assigned as a whole");
    /* In Brook, an operator on unequal widths gives the narrower. */
    int given = expr->right->type->count;
    bool is_narrowed = c->context->is_brook && given > 1 && given < type->count;
    if (expr->op && (type->is_matrix || is_matrix(expr->right)))
        expr->computed = matrix_operation_type(c, expr);
    else if (expr->op)
        expr->computed = computed_type(c, expr, is_narrowed ? given : type->count);
    else
        expr->right = convert_to(c, expr->right, type);
    if (expr->op ? !expr->computed : !is_valid(expr->right))
        return invalid(expr);
    typed(expr, type)->is_cheap = false;
    return is_of_streams ? assign_to_stream(c, expr) : expr;
}

/* The type that both arms of a conditional take, or NULL after an error. */
static const DataType *arms_type(Checker *c, Expr *expr)
{
    Expr *left = expr->left, *right = expr->right;
    if (is_number(left) && is_number(right)) {
        int width = common_width(c, expr->location, (Expr *[]){expr->condition, left, right}, 3);
        bool are_bools = left->type->scalar == SCALAR_BOOL && right->type->scalar == SCALAR_BOOL;
        Scalar scalar =
            are_bools ? SCALAR_BOOL : common_scalar(left->type->scalar, right->type->scalar);
        return width ? number_type(c->types, scalar, width) : NULL;
    }
    if (left->type != right->type || left->type->kind != DATA_STRUCT)
        refuse(c, expr, "'?:' cannot choose between '%s' and '%s'", type_name_of(c, left),
               type_name_of(c, right));
    else if (expr->condition->type->count > 1)
        refuse(c, expr->condition, "a vector condition cannot choose between structs");
    else
        return left->type;
    return NULL;
}

static bool is_stored_stream(const Expr *expr)
{
    return expr->category == CATEGORY_STREAM && expr->kind != EXPR_COMPUTED;
}

static Expr *check_stream_choice(Checker *c, Expr *expr)
{
    if (!is_valid(expr->condition))
        return invalid(expr);
    if (expr->left->type != expr->right->type)
        return refuse(c, expr, "'?:' cannot choose between streams of '%s' and '%s'",
                      type_name_of(c, expr->left), type_name_of(c, expr->right));
    if (expr->condition->type->count > 1)
        return refuse(c, expr, "a vector condition cannot choose between streams");
    expr->condition = convert_to(c, expr->condition, number_type(c->types, SCALAR_BOOL, 1));
    typed(expr, expr->left->type)->category = CATEGORY_STREAM;
    return expr;
}

static Expr *check_conditional(Checker *c, Expr *expr)
{
    /* Here an assignment needs its parentheses, so they do not show that it was meant. */
    if (expr->condition->kind == EXPR_ASSIGN && expr->condition->right->kind == EXPR_NUMBER)
        expr->condition->is_parenthesised = false;
    warn_if_assigned_condition(c, expr->condition);
    expr->condition = require_number(c, check_operand(c, expr->condition));
    expr->left = check_arm(c, expr->left, is_known_to_be(expr->condition, false));
    expr->right = check_arm(c, expr->right, is_known_to_be(expr->condition, true));
    if (expr->left->category == CATEGORY_VOID && expr->right->category == CATEGORY_VOID) {
        expr->condition = convert_to(c, expr->condition, number_type(c->types, SCALAR_BOOL, 1));
        return is_valid(expr->condition) ? typed(expr, NULL) : invalid(expr);
    }
    if (is_stored_stream(expr->left) && is_stored_stream(expr->right) &&
        !expr->condition->is_per_element)
        return check_stream_choice(c, expr);
    expr->left = require_value(c, as_element(c, expr->left));
    expr->right = require_value(c, as_element(c, expr->right));
    if (!is_valid(expr->condition) || !is_valid(expr->left) || !is_valid(expr->right))
        return invalid(expr);
    const DataType *type = arms_type(c, expr);
    if (!type)
        return invalid(expr);
    int width = expr->condition->type->count > 1 ? type->count : 1;
    expr->condition = convert_to(c, expr->condition, number_type(c->types, SCALAR_BOOL, width));
    expr->left = convert_to(c, expr->left, type);
    expr->right = convert_to(c, expr->right, type);
    expr->is_flexible = expr->left->is_flexible && expr->right->is_flexible;
    /* The dead arm may call an instance whose body is never checked. */
    if (c->context->cause && is_known_to_be(expr->condition, true))
        expr->right = expr->left;
    if (c->context->cause && is_known_to_be(expr->condition, false))
        expr->left = expr->right;
    typed(expr, type)->is_cheap &= expr->condition->is_cheap;
    return expr;
}

static bool is_comma(const Expr *expr)
{
    return expr->kind == EXPR_BINARY && expr->op == OPERATOR_COMMA;
}

/* `(float3)(a, b, c)` is OpenCL's way to write a vector. It stays a cast of C's comma where the
 * parts do not add up, or one is there only to assign. */
static Expr *check_cast_of_list(Checker *c, Expr *cast, const DataType *type)
{
    Expr *list = require_value(c, check_binary(c, cast->left));
    if (!is_valid(list))
        return list;
    Expr *parts[WIDTH_LIMIT], *rest = list;
    int count = 0, width = 0;
    while (rest && width < type->count) {
        Expr *part = is_comma(rest) ? rest->right : rest;
        if (!is_number(part) || (count && part->kind == EXPR_ASSIGN && !part->is_postfix))
            break;
        parts[count++] = part;
        width += part->type->count;
        rest = is_comma(rest) ? rest->left : NULL;
    }
    if (rest || width != type->count) {
        warn_if_comma_discards(c, list);
        return cast_to(c, list, type, cast->location);
    }
    while (count)
        LIST_PUSH(c->arena, cast->arguments, parts[--count]);
    return construct_vector(c, cast, type);
}

static Expr *check_cast(Checker *c, Expr *expr)
{
    Specified target = check_specifiers(c, expr->specifiers, WORD_CONST);
    if (!target.is_valid)
        return invalid(expr);
    bool is_braced = expr->left->kind == EXPR_BRACES;
    if (!target.type && !is_braced) {
        expr->kind = EXPR_CONVERT;
        expr->left = check_expression(c, expr->left);
        if (expr->left->category > CATEGORY_VOID)
            expr->left = integer_constant(c, expr->location, SCALAR_INT, 0);
        return is_valid(expr->left) ? typed(expr, NULL) : invalid(expr);
    }
    if (!require_complete(c, target.type,
                          &(Declarator){.name = "the value", .location = expr->location}))
        return invalid(expr);
    if (is_comma(expr->left) && target.type->kind == DATA_NUMBER)
        return check_cast_of_list(c, expr, target.type);
    Expr *operand =
        is_braced ? check_initialiser(c, expr->left, target.type) : check_operand(c, expr->left);
    return cast_to(c, operand, target.type, expr->location);
}

static Expr *check_sizeof(Checker *c, Expr *expr)
{
    const DataType *type = NULL;
    if (!expr->left) {
        Specified specified = check_specifiers(c, expr->specifiers, WORD_CONST);
        if (!specified.is_valid)
            return invalid(expr);
        type = specified.type;
    } else {
        type = expr->left->kind == EXPR_NAME ? look_up_type(c, expr->left->text) : NULL;
        const Expr *operand = type ? NULL : check_value(c, expr->left);
        if (operand && !is_valid(operand))
            return invalid(expr);
        type = operand ? operand->type : type;
    }
    if (!type)
        return refuse(c, expr, "'void' has no size");
    if (!require_complete(c, type,
                          &(Declarator){.name = "the operand", .location = expr->location}))
        return invalid(expr);
    return integer_constant(c, expr->location, SCALAR_ULONG, type->size);
}

static Expr *check_by_kind(Checker *c, Expr *expr)
{
    switch (expr->kind) {
    case EXPR_NUMBER:
    case EXPR_CHARACTER: return check_literal(c, expr);
    case EXPR_STRING: return refuse(c, expr, "device code has strings only as arguments of printf");
    case EXPR_NAME: return check_name(c, expr);
    case EXPR_UNARY: return check_unary(c, expr);
    case EXPR_BINARY: return check_binary(c, expr);
    case EXPR_ASSIGN: return check_assignment(c, expr);
    case EXPR_CONDITIONAL: return check_conditional(c, expr);
    case EXPR_CAST: return check_cast(c, expr);
    case EXPR_SIZEOF: return check_sizeof(c, expr);
    case EXPR_MEMBER: return check_member(c, expr);
    case EXPR_INDEX: return check_index(c, expr);
    case EXPR_CALL: return check_call(c, expr);
    case EXPR_INSTANCE:
        return refuse(c, expr, "'%s' is a function; did you mean to call it?", expr->text);
    default: return refuse(c, expr, "braces are not allowed here");
    }
}

Expr *check_expression(Checker *c, Expr *expr)
{
    if (!descend(c, expr->location))
        return invalid(expr);
    expr = as_stream(c, check_by_kind(c, expr));
    warn_if_comma_discards(c, expr);
    c->depth--;
    return expr;
}
