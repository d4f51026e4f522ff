/* The streams that a pipeline's expressions name: whole ones, and views of them. */
#include "ir/lower/lowering.h"

static Stream lower_domain(Lowering *l, const Expr *view)
{
    Builder *b = l->b;
    Stream stream = lower_stream(l, view->left);
    Scalars lo = lower_expression(l, view->arguments.items[0]);
    Scalars hi = lower_expression(l, view->arguments.items[1]);
    Value *operands[1 + 2 * AXES] = {stream.handle};
    const char *outer = speak_of(l, view->location);
    for (int axis = 0; axis < AXES; axis++) {
        Value *first = ir_i32(b, 0), *end = stream.extent[axis];
        if (axis < view->arguments.items[0]->type->count) {
            Value *is_used = axis ? ir_lt(b, ir_i32(b, axis), stream.rank) : ir_bool(b, true);
            first = ir_select(b, is_used, lo[axis], first);
            end = ir_select(b, is_used, hi[axis], end);
            Value *is_ordered = ir_binary(b, OP_ULE, first, end);
            Value *is_inside = ir_binary(b, OP_ULE, end, stream.extent[axis]);
            require_that(l, ir_and(b, is_ordered, is_inside), VALUES(first, end, stream.handle),
                         "domain: the corners %%d and %%d along %c are reversed or outside '%s' of "
                         "shape %%S",
                         "xyzw"[axis], root_symbol(view) -> name);
        }
        operands[1 + axis] = first;
        operands[1 + AXES + axis] = end;
    }
    l->where = outer;
    Stream part = stream_of(
        l, ir_op(b, OP_DOMAIN, IR_STREAM, (Values){operands, COUNT_OF(operands), 0}, NULL));
    part.rank = stream.rank;
    return part;
}

static Stream reshaped(Lowering *l, Value *handle, Stream shape)
{
    Location at = l->b->location;
    Attributes as = {0};
    as.text =
        at.file ? arena_format(l->module->arena, "%s:%d", at.file->path, location_line(at)) : "";
    Values operands = VALUES(handle, shape.rank, shape.extent[0], shape.extent[1], shape.extent[2],
                             shape.extent[3]);
    shape.handle = ir_emit(l->b, OP_RESHAPE, operands, &as, 1, IR_STREAM, 0)->results[0];
    return shape;
}

static Stream lower_reshape(Lowering *l, const Expr *view)
{
    Value *handle = lower_stream(l, view->left).handle;
    const char *outer = speak_of(l, view->location);
    Stream shape = lower_shape(l, view->arguments, true);
    l->where = outer;
    return reshaped(l, handle, shape);
}

/* A domain that is one position thick, without that axis. */
static Stream lower_slice(Lowering *l, const Expr *view)
{
    Builder *b = l->b;
    Stream stream = lower_stream(l, view->left), shape = stream;
    Value *wide = lower_scalar(l, view->right), *position = ir_narrow(b, wide);
    Value *operands[1 + 2 * AXES] = {stream.handle}, *count = stream.extent[0];
    for (int axis = 0; axis < AXES; axis++) {
        Value *is_slowest = ir_with(b, OP_EQ, stream.rank, axis + 1);
        Value *next = ir_with(b, OP_ADD, position, 1);
        count = ir_select(b, is_slowest, stream.extent[axis], count);
        operands[1 + axis] = ir_select(b, is_slowest, position, ir_i32(b, 0));
        operands[1 + AXES + axis] = ir_select(b, is_slowest, next, stream.extent[axis]);
        shape.extent[axis] = ir_select(b, is_slowest, ir_i32(b, 1), stream.extent[axis]);
    }
    shape.rank = ir_with(b, OP_MAX, ir_with(b, OP_SUB, stream.rank, 1), 1);
    const char *outer = speak_of(l, view->location);
    require_that(l, ir_binary(b, OP_ULT, wide, ir_extend(b, count)), VALUES(wide, stream.handle),
                 "slice %%lld is outside '%s' of shape %%S", root_symbol(view)->name);
    l->where = outer;
    return reshaped(
        l, ir_op(b, OP_DOMAIN, IR_STREAM, (Values){operands, COUNT_OF(operands), 0}, NULL), shape);
}

int source_axis(const Op *transpose, int axis)
{
    return (int)transpose->operands[2 + axis]->facts.low;
}

static Stream lower_transpose(Lowering *l, const Expr *view)
{
    Builder *b = l->b;
    Stream stream = lower_stream(l, view->left), turned = stream;
    int count = view->arguments.count, from[AXES] = {!count, count > 0, 2, 3};
    for (int axis = 0; axis < count; axis++)
        from[axis] = count - 1 - (int)view->arguments.items[count - 1 - axis]->integer;
    const char *outer = speak_of(l, view->location);
    if (count)
        require_that(l, ir_with(b, OP_EQ, stream.rank, count), VALUES(stream.handle),
                     "transpose: %d axes are listed, but '%s' has shape %%S", count,
                     root_symbol(view)->name);
    l->where = outer;
    turned.rank = count ? ir_i32(b, count) : ir_with(b, OP_MAX, stream.rank, 2);
    const Op *earlier = defined_by(stream.handle, OP_TRANSPOSE);
    Value *operands[2 + AXES] = {earlier ? earlier->operands[0] : stream.handle, turned.rank};
    for (int axis = 0; axis < AXES; axis++) {
        operands[2 + axis] = ir_i32(b, earlier ? source_axis(earlier, from[axis]) : from[axis]);
        turned.extent[axis] = stream.extent[from[axis]];
    }
    turned.handle =
        ir_op(b, OP_TRANSPOSE, IR_STREAM, (Values){operands, COUNT_OF(operands), 0}, NULL);
    return turned;
}

/* A schedule assumes that x is contiguous, so it must see which subscript really walks a row. */
Place untransposed(Place place)
{
    const Op *view = defined_by(place.stream, OP_TRANSPOSE);
    Place plain = place;
    for (int axis = 0; view && axis < AXES; axis++)
        plain.at[source_axis(view, axis)] = place.at[axis];
    plain.stream = view ? view->operands[0] : place.stream;
    return plain;
}

/* A stream that is viewed must be stored. So that a mere message does not keep a transposed view
 * alive, it shows an iterator of that shape. */
Value *shape_to_show(Lowering *l, Value *stream)
{
    if (!defined_by(stream, OP_TRANSPOSE))
        return stream;
    Stream shape = stream_of(l, stream);
    return new_iterator(l, &shape, number_type(l->types, SCALAR_FLOAT, 1), NULL);
}

static Stream lower_chosen(Lowering *l, const Expr *choice)
{
    Value **parts = NULL;
    ir_begin_if(l->b, lower_scalar(l, choice->condition));
    for (int side = 0; side < 2; side++) {
        Stream arm = lower_stream(l, side ? choice->right : choice->left);
        if (side)
            parts = ir_end(l->b, VALUES(arm.handle, arm.rank));
        else
            ir_next_region(l->b, VALUES(arm.handle, arm.rank));
    }
    Stream chosen = stream_of(l, parts[0]);
    chosen.rank = parts[1];
    return chosen;
}

Stream lower_stream(Lowering *l, const Expr *expr)
{
    switch (expr->kind) {
    case EXPR_DOMAIN: return lower_domain(l, expr);
    case EXPR_RESHAPE: return lower_reshape(l, expr);
    case EXPR_SLICE: return lower_slice(l, expr);
    case EXPR_TRANSPOSE: return lower_transpose(l, expr);
    case EXPR_CONDITIONAL: return lower_chosen(l, expr);
    default: return bound_stream(l, binding_of(l, expr->symbol));
    }
}
