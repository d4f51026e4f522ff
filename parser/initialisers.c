/* Braces, by C's rules: inner braces may be left out, items may be designated, the rest is zero. */
#include "parser/checker.h"

#include <assert.h>

/* The items of one pair of braces that are still to be placed. */
typedef struct {
    Expr **next, **end;
    const Expr *checked; /* the item that was checked last */
} Items;

static Expr *fill(Checker *c, Items *items, const DataType *type, Location at, bool owns_braces);

static Expr *peek_value(Checker *c, Items *items)
{
    if (items->checked != *items->next)
        items->checked = *items->next = check_value(c, *items->next);
    return *items->next;
}

static bool has_plain_item(const Items *items)
{
    return items->next < items->end && (*items->next)->kind != EXPR_DESIGNATED;
}

/* Takes as many items as one object of `type` needs. */
static Expr *take(Checker *c, Items *items, const DataType *type)
{
    assert(*items->next);
    if ((*items->next)->kind == EXPR_BRACES)
        return check_initialiser(c, *items->next++, type);
    Expr *value = peek_value(c, items);
    bool is_whole = !is_valid(value) || loads_alike(value->type, type) ||
                    (type->kind == DATA_NUMBER &&
                     (type->count == 1 || !is_number(value) || value->type->count >= type->count));
    if (!is_whole)
        return fill(c, items, type, value->location, false);
    items->next++;
    return convert_to(c, value, type);
}

static Expr *fill_vector(Checker *c, Items *items, const DataType *type, Location at)
{
    Expr *vector = new_expr(c->arena, EXPR_CONSTRUCT, at);
    for (int filled = 0; filled < type->count && has_plain_item(items);) {
        bool is_braced = (*items->next)->kind == EXPR_BRACES;
        Expr *part = is_braced ? NULL : peek_value(c, items);
        int width = part && is_number(part) ? part->type->count : 1;
        if (width > type->count - filled)
            width = type->count - filled;
        part = take(c, items, number_type(c->types, type->scalar, width));
        if (!is_valid(part))
            return invalid(vector);
        LIST_PUSH(c->arena, vector->arguments, part);
        filled += width;
    }
    return typed(vector, type);
}

/* The index that `item` designates, or -1 after an error. */
static int64_t designated_index(Checker *c, Expr *item, const DataType *type)
{
    int64_t index = -1;
    if (item->text) {
        for (int i = 0; i < type->fields.count; i++)
            if (type->fields.items[i].name == item->text)
                return i;
        refuse(c, item, "no member named '%s' in '%s'", item->text, type_text(c->types, type));
    } else if (check_integer_constant(c, item->right, "a designator", &index)) {
        if (type->kind == DATA_ARRAY && index >= 0 &&
            index < (type->count ? type->count : INT32_MAX))
            return index;
        refuse(c, item, "no such element in '%s'", type_text(c->types, type));
    }
    return -1;
}

static Expr *fill(Checker *c, Items *items, const DataType *type, Location at, bool owns_braces)
{
    if (type->kind == DATA_NUMBER)
        return fill_vector(c, items, type, at);
    bool is_array = type->kind == DATA_ARRAY, is_sound = true;
    int64_t limit = !is_array ? type->fields.count : type->count ? type->count : INT32_MAX;
    int64_t index = 0, following = 0, count = 0;
    Expr *whole = new_expr(c->arena, EXPR_INITIALISER, at);
    while (has_plain_item(items) ? index < limit : owns_braces && items->next < items->end) {
        if (!has_plain_item(items)) {
            index = designated_index(c, *items->next, type);
            if (index < 0)
                return invalid(whole);
            *items->next = (*items->next)->left;
        }
        Location part_at = (*items->next)->location;
        const DataType *part_type = is_array ? type->element : type->fields.items[index].type;
        Expr *part = take(c, items, part_type);
        is_sound &= is_valid(part);
        if (index != following) {
            part = new_operation(c->arena, EXPR_DESIGNATED, part_at, OPERATOR_NONE, part, NULL);
            typed(part, part_type)->integer = index;
        }
        following = ++index;
        count = index > count ? index : count;
        LIST_PUSH_RELEASING(c->arena, whole->arguments, part);
    }
    if (is_sound && !type->size)
        type = checked_array(c, type->element, count, at);
    return is_sound && type ? typed(whole, type) : invalid(whole);
}

Expr *check_initialiser(Checker *c, Expr *expr, const DataType *type)
{
    if (expr->kind != EXPR_BRACES)
        return convert_to(c, check_value(c, expr), type);
    Expr **first = expr->arguments.count ? expr->arguments.items : &expr;
    Items items = {first, first + expr->arguments.count, NULL};
    Expr *value = fill(c, &items, type, expr->location, true);
    if (is_valid(value) && items.next < items.end)
        return refuse(c, *items.next, "%s for '%s'",
                      has_plain_item(&items) ? "too many initialisers"
                                             : "designators are not supported",
                      type_text(c->types, type));
    if (is_valid(value) && type->kind == DATA_NUMBER && type->count == 1 && value->arguments.count)
        return value->arguments.items[0];
    return value;
}
