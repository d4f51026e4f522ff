/* Views of a pipeline's streams. */
#include "parser/checker.h"

#include <string.h>

/* `c ? a : b` on streams stands for two calls, and an expression has no memory. */
Expr *require_stored(Checker *c, Expr *stream)
{
    if (is_stream_choice(stream))
        return refuse(
            c, stream,
            "'?:' can choose a stream only as a whole argument of a kernel, a pipeline or "
            "a stream operation, or as an operand");
    if (stream->kind == EXPR_COMPUTED && is_valid(stream))
        return refuse(c, stream, "give this expression a name first, as in 'auto t = ...'");
    return stream;
}

static bool check_corners(Checker *c, Expr *call)
{
    bool is_sound = has_argument_count(c, call, "domain", 2);
    LIST_EACH (corner, call->arguments) {
        *corner = check_number(c, *corner);
        if (is_valid(*corner) && is_real_scalar((*corner)->type->scalar))
            refuse(c, *corner, "a corner must be int or intN, not '%s'", type_name_of(c, *corner));
        is_sound &= is_valid(*corner);
    }
    int width = is_sound ? common_width(c, call->location, call->arguments.items, 2) : 0;
    for (int i = 0; width && i < 2; i++)
        call->arguments.items[i] =
            convert_to(c, call->arguments.items[i], number_type(c->types, SCALAR_INT, width));
    return width > 0;
}

static bool check_axes(Checker *c, Expr *call)
{
    int listed = 0;
    LIST_EACH (argument, call->arguments) {
        int64_t axis;
        if (!check_integer_constant(c, *argument, "an axis", &axis))
            return false;
        if (axis < 0 || axis >= call->arguments.count || axis >= RANK_LIMIT || listed >> axis & 1)
            return is_valid(refuse(c, *argument,
                                   "'transpose' lists each of a stream's axes once, counting the "
                                   "slowest as 0"));
        listed |= 1 << axis;
        *argument = integer_constant(c, (*argument)->location, SCALAR_INT, axis);
    }
    return true;
}

static Expr *finish_view(Expr *view, ExprKind kind, Expr *stream)
{
    view->kind = kind;
    view->left = stream;
    typed(view, stream->type)->category = CATEGORY_STREAM;
    return view;
}

Expr *check_view(Checker *c, Expr *call)
{
    const char *name = call->left->text;
    Expr *stream = check_expression(c, call->left->left);
    if (is_valid(stream) && stream->category != CATEGORY_STREAM)
        return refuse(c, call->left, "only a whole stream, in a pipeline or host code, has '.%s()'",
                      name);
    if (!is_valid(require_stored(c, stream)))
        return invalid(call);
    if (strcmp(name, "domain") == 0)
        return check_corners(c, call) ? finish_view(call, EXPR_DOMAIN, stream) : invalid(call);
    if (strcmp(name, "transpose") == 0)
        return check_axes(c, call) ? finish_view(call, EXPR_TRANSPOSE, stream) : invalid(call);
    if (strcmp(name, "reshape") != 0)
        return refuse(c, call->left,
                      "a stream has '.domain()', '.reshape()' and '.transpose()', but no '.%s()'",
                      name);
    if (!call->arguments.count)
        return refuse(c, call, "'reshape' needs one to four extents");
    return check_extents(c, &call->arguments, call->location)
               ? finish_view(call, EXPR_RESHAPE, stream)
               : invalid(call);
}

Expr *check_slice(Checker *c, Expr *index, Expr *stream)
{
    Expr *position = check_expression(c, index->right);
    if (position->category == CATEGORY_STREAM)
        return refuse(c, index,
                      "a stream cannot be a subscript; pass both to a kernel with a gather");
    position = require_number(c, position);
    if (!is_valid(position) || !is_valid(require_stored(c, stream)))
        return invalid(index);
    if (position->type->count > 1 || is_real_scalar(position->type->scalar))
        return refuse(c, position, "a slice's position must be an integer, not '%s'",
                      type_name_of(c, position));
    index->right = convert_scalars(c, position, SCALAR_LONG);
    return finish_view(index, EXPR_SLICE, stream);
}
