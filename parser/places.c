/* Names and their parts: members, swizzles, subscripts and gathers, and which can be assigned. */
#include "parser/checker.h"

#include <string.h>

bool is_written_role(ParameterKind role)
{
    return role >= PARAMETER_OUTPUT;
}

bool is_stream_choice(const Expr *expr)
{
    return expr->kind == EXPR_CONDITIONAL && expr->category == CATEGORY_STREAM;
}

Symbol *root_symbol(const Expr *expr)
{
    while (expr->kind == EXPR_MEMBER || expr->kind == EXPR_INDEX || expr->kind == EXPR_SWIZZLE ||
           expr->kind == EXPR_DOMAIN || expr->kind == EXPR_RESHAPE ||
           expr->kind == EXPR_TRANSPOSE || expr->kind == EXPR_SLICE || is_stream_choice(expr))
        expr = expr->left;
    return expr->kind == EXPR_NAME || expr->kind == EXPR_GATHER ? expr->symbol : NULL;
}

static Expr *check_unknown_name(Checker *c, Expr *expr)
{
    Expr *constant = predefined_constant(c, expr);
    if (constant)
        return constant;
    if (predefined_type(c->types, expr->text))
        return refuse(c, expr, "'%s' is a type, not a value", expr->text);
    if (find_builtin(expr->text))
        return refuse(c, expr, "'%s' is a function; did you mean to call it?", expr->text);
    if (strcmp(expr->text, "discard") == 0)
        return refuse(c, expr,
                      "'discard' is a statement of .br kernels only; 'return' before "
                      "writing an output leaves it as it was");
    report_unknown_name(c, expr->location, expr->text, WANT_VALUE);
    return invalid(expr);
}

Expr *check_name(Checker *c, Expr *expr)
{
    Symbol *symbol = look_up(c, expr->text);
    if (!symbol)
        return check_unknown_name(c, expr);
    expr->symbol = symbol;
    switch (symbol->kind) {
    case SYMBOL_INVALID: return invalid(expr);
    case SYMBOL_TYPE: return refuse(c, expr, "'%s' is a type, not a value", expr->text);
    case SYMBOL_ROUTINE:
        return refuse(c, expr, "'%s' is a function; did you mean to call it?", expr->text);
    case SYMBOL_ENUMERATOR:
        return integer_constant(c, expr->location, symbol->type->scalar, symbol->integer);
    default: break;
    }
    if (symbol->has_integer)
        return integer_constant(c, expr->location, symbol->type->scalar, symbol->integer);
    if (c->context->in_signature && symbol->is_parameter && symbol->role != PARAMETER_CONSTANT)
        return refuse(c, expr, "a stated extent can use '%s' only through extent() or shapeof()",
                      expr->text);
    typed(expr, symbol->type);
    if (symbol->kind == SYMBOL_STREAM) {
        expr->category = CATEGORY_STREAM;
    } else if (symbol->kind == SYMBOL_GATHER) {
        expr->kind = EXPR_GATHER;
        expr->category = CATEGORY_GATHER;
        expr->is_cheap = false;
        symbol->read_count++; /* until it proves to be a target or an argument */
    }
    return expr;
}

static Expr *check_swizzle(Checker *c, Expr *expr)
{
    const char *letters = strchr("xyzw", expr->text[0]) ? "xyzw" : "rgba";
    size_t width = strlen(expr->text);
    if (width > WIDTH_LIMIT || strspn(expr->text, letters) != width)
        return refuse(c, expr,
                      "'%s' is not a swizzle of '%s': use up to four of 'xyzw', or of 'rgba'",
                      expr->text, type_name_of(c, expr->left));
    for (size_t i = 0; i < width; i++) {
        expr->components[i] = (int)(strchr(letters, expr->text[i]) - letters);
        if (expr->components[i] >= expr->left->type->count)
            return refuse(c, expr, "'%s' has no component '%c'", type_name_of(c, expr->left),
                          expr->text[i]);
    }
    expr->kind = EXPR_SWIZZLE;
    return typed(expr, number_type(c->types, expr->left->type->scalar, (int)width));
}

Expr *check_member(Checker *c, Expr *expr)
{
    expr->left = check_operand(c, expr->left);
    if (!is_valid(expr->left))
        return invalid(expr);
    if (is_number(expr->left))
        return check_swizzle(c, expr);
    const DataType *type = expr->left->type;
    if (type->is_matrix)
        return refuse(c, expr, "a matrix has no members; write 'm[row]' or 'm[row][column]'");
    for (int i = 0; i < type->fields.count; i++)
        if (type->fields.items[i].name == expr->text) {
            expr->integer = i;
            return typed(expr, type->fields.items[i].type);
        }
    Suggestion suggestion = {.written = expr->text};
    LIST_EACH (field, type->fields)
        suggestion_offer(&suggestion, field->name);
    return refuse(c, expr, "no member named '%s' in '%s'%s", expr->text,
                  type_name_of(c, expr->left), suggestion_text(c, &suggestion));
}

static Expr *scalar_subscript(Checker *c, Expr *subscript)
{
    return convert_to(c, subscript,
                      number_type(c->types, promoted_scalar(subscript->type->scalar), 1));
}

/* The extent that the next bracket states, or 0. */
static int64_t next_extent(const Expr *gather)
{
    const Exprs *stated = &gather->symbol->extents;
    int next = gather->arguments.count;
    int64_t extent;
    return next < stated->count && stated->items[next] &&
                   evaluate_integer(stated->items[next], &extent)
               ? extent
               : 0;
}

static Expr *add_gather_subscript(Checker *c, Expr *gather, Expr *subscript, Location at)
{
    int brackets = gather->symbol->brackets, width = subscript->type->count;
    bool is_vector = width > 1 && !gather->arguments.count;
    gather->location = at;
    if (is_vector && width < brackets)
        return refuse(c, subscript, "'%s' has %d axes, but this subscript has %d components",
                      gather->symbol->name, brackets, width);
    /* A helper's parameter may have its caller's edge rule. */
    if (gather->symbol->edge == EDGE_UNSTATED &&
        (!c->context->routine->is_helper || next_extent(gather)))
        warn_if_out_of_bounds(c, subscript, next_extent(gather));
    subscript = is_vector ? convert_scalars(c, subscript, promoted_scalar(subscript->type->scalar))
                          : scalar_subscript(c, subscript);
    LIST_PUSH(c->arena, gather->arguments, subscript);
    if (is_vector || gather->arguments.count == brackets)
        gather->category = CATEGORY_VALUE;
    return gather;
}

Expr *check_index(Checker *c, Expr *expr)
{
    Expr *base = check_expression(c, expr->left);
    if (base->category == CATEGORY_STREAM)
        return check_slice(c, expr, base);
    Expr *subscript = require_number(c, check_operand(c, expr->right));
    if (base->category == CATEGORY_GATHER && is_valid(subscript))
        return add_gather_subscript(c, base, subscript, expr->location);
    if (!is_valid(subscript) || !is_valid(require_value(c, base)))
        return invalid(expr);
    const DataType *type = base->type;
    if ((type->kind == DATA_STRUCT && !type->is_matrix) ||
        (type->kind == DATA_NUMBER && type->count == 1)) {
        const Symbol *symbol = root_symbol(base);
        refuse(c, expr, "'%s' cannot be subscripted", type_name_of(c, base));
        if (base->kind == EXPR_GATHER)
            report_note(c->diagnostics, symbol->declaration, "'%s' has %d bracket%s", symbol->name,
                        symbol->brackets, symbol->brackets == 1 ? "" : "s");
        else if (base->kind == EXPR_NAME && symbol->role != PARAMETER_CONSTANT)
            report_note(c->diagnostics, symbol->declaration,
                        "'%s' is one element; declare it with [] to reach the others",
                        symbol->name);
        return expr;
    }
    int count = subscript_count(type);
    warn_if_out_of_bounds(c, subscript, count);
    expr->left = base;
    expr->right = scalar_subscript(c, subscript);
    typed(expr, type->kind == DATA_ARRAY ? type->element
                                         : number_type(c->types, type->scalar,
                                                       type->is_matrix ? column_count(type) : 1));
    expr->is_cheap &= subscript->kind == EXPR_CONSTANT &&
                      !is_real_scalar(subscript->type->scalar) && subscript->integer >= 0 &&
                      subscript->integer < count;
    return expr;
}

static bool repeats_component(const Expr *expr)
{
    for (; expr->kind == EXPR_SWIZZLE; expr = expr->left)
        for (int i = 0; i < expr->type->count; i++)
            for (int j = 0; j < i; j++)
                if (expr->components[i] == expr->components[j])
                    return true;
    return false;
}

bool require_writable(Checker *c, const Expr *expr)
{
    Symbol *symbol = root_symbol(expr);
    if (!symbol) {
        report_error(c->diagnostics, expr->location, "this expression cannot be assigned");
    } else if (symbol->is_const) {
        report_error(c->diagnostics, expr->location, "cannot assign to '%s', which is const",
                     symbol->name);
        report_note(c->diagnostics, symbol->location, "'%s' is declared here", symbol->name);
    } else if (repeats_component(expr)) {
        report_error(c->diagnostics, expr->location,
                     "cannot assign to a swizzle that repeats a component");
    } else if (symbol->role == PARAMETER_GATHER && !c->context->routine->is_helper &&
               !(symbol->extents.count && symbol->extents.items[0])) {
        report_error(c->diagnostics, expr->location, "cannot write to the gather '%s'",
                     symbol->name);
        report_note(c->diagnostics, symbol->declaration, "declare it 'out' to make it a scatter");
    } else {
        symbol->is_assigned = true;
        return true;
    }
    return false;
}

Expr *check_target(Checker *c, Expr *expr, bool is_also_read)
{
    const Expr *root = expr;
    while (root->kind == EXPR_MEMBER || root->kind == EXPR_INDEX)
        root = root->left;
    Symbol *symbol = root->kind == EXPR_NAME ? look_up(c, root->text) : NULL;

    if (symbol && symbol->has_integer)
        return refuse(c, expr, "cannot assign to '%s', which is const", symbol->name);
    expr = check_expression(c, expr);
    if (symbol && symbol->kind == SYMBOL_GATHER && !is_also_read)
        symbol->read_count--;
    if (expr->category == CATEGORY_STREAM && repeats_component(as_element(c, expr)))
        return refuse(c, expr, "cannot assign to a swizzle that repeats a component");
    if (expr->category == CATEGORY_STREAM)
        return as_element(c, expr);
    return is_valid(require_value(c, expr)) && require_writable(c, expr) ? expr : invalid(expr);
}
