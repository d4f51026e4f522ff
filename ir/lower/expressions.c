/* Expressions, left to right, except that an assignment evaluates its right side first. This is
 * where a product and a sum become one fused multiply-add; nothing later fuses or splits one. */
#include "ir/lower/lowering.h"

Value *lower_scalar(Lowering *l, const Expr *expr)
{
    return lower_expression(l, expr)[0];
}

Reference lower_reference(Lowering *l, const Expr *expr)
{
    switch (expr->kind) {
    case EXPR_NAME:
        return expr->symbol->kind == SYMBOL_CONSTANT ? refer_to_constant(l, expr->symbol)
                                                     : binding_of(l, expr->symbol)->variable;
    case EXPR_MEMBER: return refer_to_member(lower_reference(l, expr->left), (int)expr->integer);
    case EXPR_SWIZZLE:
        return refer_to_components(l, lower_reference(l, expr->left), expr->components,
                                   expr->type->count);
    case EXPR_INDEX: return lower_index(l, expr);
    case EXPR_GATHER: return lower_gather(l, expr);
    default: return refer_to_values(lower_expression(l, expr), expr->type);
    }
}

static Scalars apply_to_each(Lowering *l, Opcode code, Scalars x, int width)
{
    Scalars result = new_scalars(l, width);
    for (int i = 0; i < width; i++)
        result[i] = ir_unary(l->b, code, x[i]);
    return result;
}

static bool is_widening(const Expr *expr)
{
    return expr->kind == EXPR_CONVERT && !expr->is_explicit && expr->left->type->count == 1 &&
           loaded_scalar(expr->left->type->scalar) == expr->type->scalar;
}

static bool is_product(const Expr *expr)
{
    while (is_widening(expr) || (expr->kind == EXPR_UNARY && expr->op != OPERATOR_NOT))
        expr = expr->left;
    return expr->kind == EXPR_BINARY && expr->op == OPERATOR_MULTIPLY &&
           is_real_scalar(expr->type->scalar);
}

static bool is_sum(Operator op)
{
    return op == OPERATOR_ADD || op == OPERATOR_SUBTRACT;
}

/* An operand. If it has a factor, it is a product that is still to be fused. */
typedef struct {
    Scalars value, factor;
} Term;

static Term lower_product(Lowering *l, const Expr *expr)
{
    if (expr->kind == EXPR_BINARY) {
        Scalars value = lower_expression(l, expr->left);
        return (Term){value, lower_expression(l, expr->right)};
    }
    Term term = lower_product(l, expr->left);
    if (expr->kind == EXPR_CONVERT) {
        term.value = convert_value(l, term.value, expr->left->type, expr->type);
        term.factor = convert_value(l, term.factor, expr->left->type, expr->type);
    } else if (expr->op == OPERATOR_NEGATE) {
        term.value = apply_to_each(l, OP_NEG, term.value, expr->type->scalar_count);
    }
    return term;
}

static Term lower_right_operand(Lowering *l, const Expr *expr)
{
    if (is_sum(expr->op) && is_product(expr->right))
        return lower_product(l, expr->right);
    return (Term){lower_expression(l, expr->right), NULL};
}

static Scalars combine(Lowering *l, Operator op, const DataType *type, Term left, Term right)
{
    Builder *b = l->b;
    Scalars result = new_scalars(l, type->scalar_count);
    for (int i = 0; i < type->scalar_count; i++) {
        Value *x = left.value[i], *y = right.value[i];
        if (!left.factor && !right.factor) {
            result[i] = apply_operator(l, op, type->scalar, x, y);
            continue;
        }
        if (op == OPERATOR_SUBTRACT)
            y = ir_unary(b, OP_NEG, y);
        result[i] = right.factor ? ir_ternary(b, OP_FMA, y, right.factor[i], x)
                                 : ir_ternary(b, OP_FMA, x, left.factor[i], y);
    }
    return result;
}

/* `left` && or || a right operand that must run only if it is needed. */
static Scalars short_circuit(Lowering *l, const Expr *expr, Scalars left)
{
    Builder *b = l->b;
    bool is_and = expr->op == OPERATOR_AND;
    if (is_constant(left[0]))
        return is_integer_constant(left[0], is_and) ? lower_expression(l, expr->right) : left;
    ir_begin_if(b, is_and ? left[0] : ir_not(b, left[0]));
    Value *right = lower_scalar(l, expr->right);
    ir_next_region(b, VALUES(right));
    return ir_end(b, VALUES(ir_bool(b, !is_and)));
}

static Scalars finish_binary(Lowering *l, const Expr *expr, Term left)
{
    if (expr->op == OPERATOR_COMMA)
        return lower_expression(l, expr->right);
    if ((expr->op == OPERATOR_AND || expr->op == OPERATOR_OR) && expr->type->count == 1 &&
        !expr->right->is_cheap)
        return short_circuit(l, expr, left.value);
    Term right = lower_right_operand(l, expr);
    return combine(l, expr->op, expr->left->type, left, right);
}

static bool fuses_left(const Expr *expr)
{
    return is_sum(expr->op) && is_product(expr->left) && !is_product(expr->right);
}

/* A long sum leans left, so it is walked without recursion. */
static Scalars lower_binary(Lowering *l, const Expr *expr)
{
    LIST(const Expr *) chain = {0};
    for (; expr->left->kind == EXPR_BINARY && !fuses_left(expr); expr = expr->left)
        LIST_PUSH(l->scratch, chain, expr);
    Term first = fuses_left(expr) ? lower_product(l, expr->left)
                                  : (Term){lower_expression(l, expr->left), NULL};
    Scalars value = finish_binary(l, expr, first);
    while (chain.count)
        value = finish_binary(l, chain.items[--chain.count], (Term){value, NULL});
    return value;
}

static Scalars lower_assignment(Lowering *l, const Expr *expr)
{
    if (is_atomic(l, expr))
        return lower_atomic(l, expr);
    Term right = lower_right_operand(l, expr);
    Reference target = lower_reference(l, expr->left);
    Scalars old = NULL, value = right.value;
    if (expr->op) {
        old = load_value(l, target);
        Term left = {convert_value(l, old, expr->type, expr->computed), NULL};
        value = convert_value(l, combine(l, expr->op, expr->computed, left, right), expr->computed,
                              expr->type);
    }
    store_value(l, target, value);
    return expr->is_postfix ? old : value;
}

static Scalars lower_conditional(Lowering *l, const Expr *expr)
{
    Builder *b = l->b;
    Scalars condition = lower_expression(l, expr->condition);
    bool is_vector = expr->condition->type->count > 1;
    if (!is_vector && is_constant(condition[0]))
        return lower_expression(l, is_integer_constant(condition[0], 1) ? expr->left : expr->right);
    if (!is_vector && !(expr->left->is_cheap && expr->right->is_cheap)) {
        ir_begin_if(b, condition[0]);
        ir_next_region(b, as_values(lower_expression(l, expr->left), expr->type));
        return ir_end(b, as_values(lower_expression(l, expr->right), expr->type));
    }
    Scalars left = lower_expression(l, expr->left);
    Scalars right = lower_expression(l, expr->right);
    Scalars result = new_scalars(l, expr->type->scalar_count);
    for (int i = 0; i < expr->type->scalar_count; i++)
        result[i] = ir_select(b, condition[is_vector ? i : 0], left[i], right[i]);
    return result;
}

static Scalars lower_constant(Lowering *l, const Expr *expr)
{
    IrType type = value_type(expr->type->scalar);
    Scalars value = new_scalars(l, 1);
    if (is_float(type))
        value[0] =
            ir_float(l->b, type, type == IR_F64 ? expr->real.as_double : expr->real.as_float);
    else
        value[0] =
            type == IR_BOOL ? ir_bool(l->b, expr->integer) : ir_integer(l->b, type, expr->integer);
    return value;
}

/* A vector, array or struct from its parts. */
static Scalars lower_aggregate(Lowering *l, const Expr *expr)
{
    const DataType *type = expr->type;
    Scalars value = zero_value(l, type);
    int64_t at = 0;
    LIST_EACH (item, expr->arguments) {
        const Expr *part = *item;
        if (part->kind == EXPR_DESIGNATED) {
            at = type->kind == DATA_ARRAY ? part->integer * type->element->scalar_count
                                          : type->fields.items[part->integer].first_scalar;
            part = part->left;
        }
        Scalars scalars = lower_expression(l, part);
        for (int i = 0; i < part->type->scalar_count; i++)
            value[at++] = scalars[i];
    }
    return value;
}

static Scalars lower_by_kind(Lowering *l, const Expr *expr)
{
    if (l->frame->tree && lower_flagged_update(l, expr))
        return zero_value(l, expr->type);
    switch (expr->kind) {
    case EXPR_CONSTANT: return lower_constant(l, expr);
    case EXPR_UNARY: {
        Scalars operand = lower_expression(l, expr->left);
        if (expr->op == OPERATOR_PLUS)
            return operand;
        return apply_to_each(l, expr->op == OPERATOR_NEGATE ? OP_NEG : OP_NOT, operand,
                             expr->type->scalar_count);
    }
    case EXPR_BINARY: return lower_binary(l, expr);
    case EXPR_ASSIGN: return lower_assignment(l, expr);
    case EXPR_CONDITIONAL: return lower_conditional(l, expr);
    case EXPR_CONVERT: {
        Scalars operand = lower_expression(l, expr->left);
        return expr->type ? convert_value(l, operand, expr->left->type, expr->type) : NULL;
    }
    case EXPR_CONSTRUCT:
    case EXPR_INITIALISER: return lower_aggregate(l, expr);
    case EXPR_CALL: return lower_helper_call(l, expr);
    case EXPR_BUILTIN: return lower_builtin(l, expr);
    case EXPR_LAUNCH:
    case EXPR_SCAN: lower_launch(l, expr); return NULL;
    default: return load_value(l, lower_reference(l, expr));
    }
}

Scalars lower_expression(Lowering *l, const Expr *expr)
{
    if (!within_limits(l, expr->location))
        return zero_value(l, expr->type);
    l->depth++;
    Scalars value = lower_by_kind(l, expr);
    l->depth--;
    return value;
}
