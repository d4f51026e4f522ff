/* Reads the forms in which a `reduce for` may update a variable, and finds the scalars that a place
 * stands for, so that one part of a variable can accumulate while another is read. */
#include "parser/checker.h"

static int scalar_of(const Part *part, int index)
{
    return part->first + (part->picked ? part->components[index] : index);
}

static Part pick_components(Part vector, const int *components, int count)
{
    Part part = vector;
    part.picked = count;
    for (int i = 0; i < count; i++)
        part.components[i] = scalar_of(&vector, components[i]) - vector.first;
    return part;
}

Part part_named_by(const Expr *place)
{
    if (place->kind == EXPR_NAME)
        return (Part){.root = place->symbol, .count = place->type->scalar_count};
    Part part = part_named_by(place->left);
    const DataType *whole = place->left->type;
    int64_t index = 0;
    part.is_varying |= place->kind == EXPR_INDEX && !evaluate_integer(place->right, &index);
    if (part.is_varying)
        return part;
    if (place->kind == EXPR_SWIZZLE)
        return pick_components(part, place->components, place->type->count);
    part.count = whole->kind == DATA_NUMBER ? part.count : place->type->scalar_count;
    if (place->kind == EXPR_MEMBER) {
        part.first += whole->fields.items[place->integer].first_scalar;
        return part;
    }
    bool is_below = index < 0 && !is_unsigned_scalar(place->right->type->scalar);
    int last = subscript_count(whole) - 1;
    int clamped = is_below ? 0 : (uint64_t)index > (uint64_t)last ? last : (int)index;
    if (whole->kind == DATA_NUMBER)
        return pick_components(part, &clamped, 1);
    part.first += clamped * part.count;
    return part;
}

bool parts_overlap(Part x, Part y)
{
    if (x.root != y.root || x.first >= y.first + y.count || y.first >= x.first + x.count)
        return false;
    for (int i = 0; i < x.picked; i++)
        for (int j = 0; j < y.picked; j++)
            if (scalar_of(&x, i) == scalar_of(&y, j))
                return true;
    return !x.picked || !y.picked;
}

bool are_same_parts(Part x, Part y)
{
    int count = x.picked ? x.picked : x.count;
    if (x.root != y.root || count != (y.picked ? y.picked : y.count))
        return false;
    for (int i = 0; i < count; i++)
        if (scalar_of(&x, i) != scalar_of(&y, i))
            return false;
    return true;
}

const Expr *as_written(const Expr *expr)
{
    while (expr->kind == EXPR_CONVERT && !expr->is_explicit)
        expr = expr->left;
    return expr;
}

static Update with_operator(Update update, Operator op)
{
    switch (op) {
    case OPERATOR_ADD:
    case OPERATOR_SUBTRACT: update.combination = COMBINE_SUM; break;
    case OPERATOR_MULTIPLY: update.combination = COMBINE_PRODUCT; break;
    case OPERATOR_BIT_AND: update.combination = COMBINE_AND; break;
    case OPERATOR_BIT_OR: update.combination = COMBINE_OR; break;
    case OPERATOR_BIT_XOR: update.combination = COMBINE_XOR; break;
    default: update.whole = NULL;
    }
    return update;
}

/* Of two operands, the one that is not `place`; NULL if neither is it. */
static const Expr *other_operand(const Expr *place, const Expr *x, const Expr *y, bool commutes)
{
    if (are_same(as_written(x), place))
        return y;
    return commutes && are_same(as_written(y), place) ? x : NULL;
}

static Update read_assignment(const Expr *assignment)
{
    Update update = {.whole = assignment, .place = assignment->left, .operand = assignment->right};
    if (assignment->op)
        return with_operator(update, assignment->op);
    const Expr *value = without_conversion(assignment->right);
    if (value->type->scalar_count != update.place->type->scalar_count)
        return (Update){0};
    if (value->kind == EXPR_BINARY) {
        update.operand =
            other_operand(update.place, value->left, value->right, value->op != OPERATOR_SUBTRACT);
        return update.operand ? with_operator(update, value->op) : (Update){0};
    }
    if (value->kind != EXPR_BUILTIN ||
        (value->builtin->code != BUILTIN_MIN && value->builtin->code != BUILTIN_MAX))
        return (Update){0};
    update.combination = value->builtin->code == BUILTIN_MIN ? COMBINE_MIN : COMBINE_MAX;
    update.operand =
        other_operand(update.place, value->arguments.items[0], value->arguments.items[1], true);
    return update.operand ? update : (Update){0};
}

Update read_update(const Expr *expr)
{
    if (expr->kind == EXPR_ASSIGN)
        return read_assignment(expr);
    if (expr->kind != EXPR_CALL || !expr->routine->accumulator)
        return (Update){0};
    Update update = {.whole = expr, .combination = COMBINE_FUNCTION};
    for (int i = 0; i < expr->arguments.count; i++) {
        const Symbol *parameter = expr->routine->parameters.items[i];
        if (parameter == expr->routine->accumulator)
            update.place = expr->arguments.items[i];
        else if (parameter == expr->routine->source)
            update.operand = expr->arguments.items[i];
    }
    return update;
}
