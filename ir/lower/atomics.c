/* The updates of a scatter that are atomic. */
#include "ir/lower/lowering.h"

static bool is_sum(Operator op)
{
    return op == OPERATOR_ADD || op == OPERATOR_SUBTRACT;
}

/* `+=` always is. The others are unless the body reads the scatter. */
bool is_atomic(const Lowering *l, const Expr *assignment)
{
    const Symbol *root = root_symbol(assignment->left);
    const Binding *binding = binding_of(l, root);
    if (root->kind != SYMBOL_GATHER || !binding->scatter ||
        !(is_sum(assignment->op) || assignment->is_update))
        return false;
    return (assignment->op == OPERATOR_ADD && !assignment->is_step) || !binding->is_read;
}

static Scalars lower_sum(Lowering *l, const Expr *expr)
{
    Builder *b = l->b;
    const DataType *type = expr->type;
    if (type->scalar == SCALAR_BOOL || type->scalar > SCALAR_DOUBLE || type->is_matrix) {
        lowering_error(l, expr->location, "a scatter of '%s' has no atomic addition", type->name);
        return zero_value(l, type);
    }
    Scalars amount = convert_value(l, lower_expression(l, expr->right), expr->computed, type);
    Reference target = lower_reference(l, expr->left);
    target.element->binding->scatter->added = expr->location;
    Place *places = places_to_update(l, target);
    Scalars result = new_scalars(l, type->count);
    for (int i = 0; i < type->count; i++) {
        Value *addend = expr->op == OPERATOR_ADD ? amount[i] : ir_unary(b, OP_NEG, amount[i]);
        result[i] = ir_atomic(b, OP_ADD, places[i], addend);
        if (!expr->is_postfix)
            result[i] = convert_scalar(b, ir_add(b, result[i], addend),
                                       promoted_scalar(type->scalar), type->scalar);
    }
    return result;
}

static void lower_bitwise(Lowering *l, const Expr *expr)
{
    Opcode update = expr->op == OPERATOR_BIT_AND  ? OP_AND
                    : expr->op == OPERATOR_BIT_OR ? OP_OR
                                                  : OP_XOR;
    Scalars bits = convert_value(l, lower_expression(l, expr->right), expr->computed, expr->type);
    Place *places = places_to_update(l, lower_reference(l, expr->left));
    for (int i = 0; i < expr->type->count; i++)
        ir_atomic(l->b, update, places[i], bits[i]);
}

static Place only_if(Builder *b, Place place, Value *condition)
{
    place.guard = ir_and(b, place.guard, condition);
    return place;
}

/* `value` has the type that min or max `compares` in, which need not be the element's. */
static void update_extreme(Lowering *l, Place place, Scalar element, bool is_least, Value *value,
                           Scalar compares)
{
    Builder *b = l->b;
    bool is_unsigned =
        is_unsigned_scalar(compares) || (element >= SCALAR_INT && is_unsigned_scalar(element) &&
                                         value->type != value_type(element));
    Opcode update = is_least ? (is_unsigned ? OP_UMIN : OP_MIN) : (is_unsigned ? OP_UMAX : OP_MAX);
    if (value->type == value_type(element)) {
        ir_atomic(b, update, place, value);
        return;
    }
    /* A conversion from a real keeps the order, bar NaN's. */
    Value *stored = convert_scalar(b, value, compares, element);
    if (is_float(value->type)) {
        ir_atomic(b, update, only_if(b, place, ir_eq(b, value, value)), stored);
        return;
    }
    /* A long that the element cannot hold wins against every element, or against none. */
    Value *fits = ir_eq(b, convert_scalar(b, stored, element, compares), value);
    Value *wins = apply_operator(l, is_least ? OPERATOR_LESS : OPERATOR_GREATER, compares, value,
                                 ir_i64(b, 0));
    ir_atomic(b, update, only_if(b, place, fits), stored);
    ir_store(b, only_if(b, place, ir_and(b, ir_not(b, fits), wins)), stored);
}

static void lower_extreme(Lowering *l, const Expr *expr)
{
    const Expr *call = without_conversion(expr->right);
    Scalars value = NULL;
    for (int i = 0; i < 2; i++) {
        if (i == expr->integer) /* for what its subscripts print */
            lower_reference(l, without_conversion(call->arguments.items[i]));
        else
            value = lower_expression(l, call->arguments.items[i]);
    }
    Place *places = places_to_update(l, lower_reference(l, expr->left));
    for (int i = 0; i < expr->type->count; i++)
        update_extreme(l, places[i], expr->type->scalar, call->builtin->code == BUILTIN_MIN,
                       value[i], call->type->scalar);
}

Scalars lower_atomic(Lowering *l, const Expr *assignment)
{
    if (!assignment->is_update)
        return lower_sum(l, assignment);
    (assignment->op ? lower_bitwise : lower_extreme)(l, assignment);
    return zero_value(l, assignment->type);
}
