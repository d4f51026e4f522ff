/* Shapes, and the tests that every call makes of its arguments. Once a stated extent has been
 * tested, the stating expression is used in its place, so the optimiser sees the two as one. */
#include "ir/lower/lowering.h"

void require_that(Lowering *l, Value *condition, Values arguments, const char *format, ...)
{
    if (is_integer_constant(condition, 1))
        return;
    Values operands = {0};
    LIST_PUSH(l->scratch, operands, condition);
    LIST_EACH (argument, arguments)
        LIST_PUSH(l->scratch, operands, shape_to_show(l, *argument));
    va_list parts;
    va_start(parts, format);
    Attributes as = {0};
    as.text =
        arena_format(l->module->arena, "%s%s", l->where, arena_vformat(l->scratch, format, parts));
    va_end(parts);
    ir_effect(l->b, OP_REQUIRE, operands, &as);
}

Stream stream_of(Lowering *l, Value *handle)
{
    Stream stream = {.handle = handle, .rank = ir_query(l->b, handle, STREAM_RANK, 0)};
    for (int axis = 0; axis < AXES; axis++)
        stream.extent[axis] = ir_extent(l->b, handle, axis);
    return stream;
}

Stream bound_stream(Lowering *l, const Binding *binding)
{
    return binding->holder ? stream_of(l, ir_get_variable(l->b, binding->holder)) : binding->stream;
}

Value *is_empty_shape(Builder *b, const Stream *stream)
{
    Value *is_empty = ir_bool(b, false);
    for (int axis = 0; axis < AXES; axis++)
        is_empty = ir_or(b, is_empty, ir_with(b, OP_EQ, stream->extent[axis], 0));
    return is_empty;
}

Value *are_equal_shapes(Builder *b, const Stream *first, const Stream *second)
{
    Value *are_equal = ir_bool(b, true);
    for (int axis = 0; axis < AXES; axis++)
        are_equal = ir_and(b, are_equal, ir_eq(b, first->extent[axis], second->extent[axis]));
    return are_equal;
}

Value *extent_from_below(Builder *b, Value *const extents[AXES], int axis, Value *shift,
                         Value *otherwise)
{
    for (int from = 0; from <= axis; from++)
        otherwise = ir_select(b, ir_with(b, OP_EQ, shift, axis - from), extents[from], otherwise);
    return otherwise;
}

static Value *lower_extent(Lowering *l, const Expr *expr, bool is_checked)
{
    Builder *b = l->b;
    Value *value = lower_scalar(l, expr);
    if (is_checked) {
        Value *wide = convert_scalar(b, value, expr->type->scalar, SCALAR_LONG);
        require_that(l, ir_with(b, OP_ULE, value, INT32_MAX), VALUES(wide),
                     "the extent '%s' is %%lld, but must be from 0 to 2^31 - 1",
                     literal_format(l->scratch, source_on_one_line(l->scratch, expr->location)));
    }
    return convert_scalar(b, value, expr->type->scalar, SCALAR_INT);
}

static Stream lower_shape_part(Lowering *l, const Expr *expr, bool is_checked)
{
    Value *one = ir_i32(l->b, 1);
    if (expr->kind == EXPR_SHAPEOF)
        return lower_stream(l, expr->left);
    if (expr->kind == EXPR_BATCHOF) {
        Stream whole = lower_stream(l, expr->left);
        return (Stream){.rank = ir_with(l->b, OP_SUB, whole.rank, 1),
                        .extent = {whole.extent[1], whole.extent[2], whole.extent[3], one}};
    }
    return (Stream){.rank = one, .extent = {lower_extent(l, expr, is_checked), one, one, one}};
}

Stream lower_shape(Lowering *l, Exprs extents, bool is_checked)
{
    Builder *b = l->b;
    Stream shape = lower_shape_part(l, extents.items[0], is_checked);
    for (int i = 1; i < extents.count; i++) {
        Stream faster = lower_shape_part(l, extents.items[i], is_checked);
        for (int axis = 0; axis < AXES; axis++)
            faster.extent[axis] =
                extent_from_below(b, shape.extent, axis, faster.rank, faster.extent[axis]);
        faster.rank = ir_add(b, faster.rank, shape.rank);
        shape = faster;
    }
    if (is_checked && extents.count > 1)
        require_that(l, ir_with(b, OP_LE, shape.rank, AXES), VALUES(shape.rank),
                     "a stream has at most 4 axes, not %%d");
    if (extents.items[0]->kind == EXPR_BATCHOF)
        shape.rank = ir_max(b, shape.rank, ir_i32(b, 1));
    shape.handle = NULL;
    return shape;
}

static const char *declared_text(Lowering *l, const Symbol *parameter)
{
    return literal_format(l->scratch, parameter_text(l->scratch, l->frame->routine, parameter));
}

/* The library's private routines go by the name of the one that the user called. */
static const char *called_name(const Lowering *l, const Routine *routine)
{
    return (l->library_pipeline ? l->library_pipeline : routine)->name;
}

const char *show_extents(Lowering *l, const Stream *shape, Values *shown)
{
    const char *format = "";
    for (int axis = (int)shape->rank->facts.low - 1; axis >= 0 && axis < AXES; axis--) {
        format = arena_format(l->scratch, "%s%%d%s", *format ? format : ", that is <",
                              axis ? ", " : ">");
        LIST_PUSH(l->scratch, *shown, shape->extent[axis]);
    }
    return format;
}

static void check_stated_shape(Lowering *l, const Symbol *parameter, Stream *stream)
{
    Stream stated = lower_shape(l, parameter->extents, true);
    const Expr *first = parameter->extents.items[0];
    Values shown = {0};
    LIST_PUSH(l->scratch, shown, stream->handle);
    const char *wanted = "";
    if (is_constant(stated.rank)) {
        wanted = show_extents(l, &stated, &shown);
    } else if (parameter->extents.count == 1 && first->kind == EXPR_SHAPEOF) {
        wanted = ", that is %S";
        Stream model = lower_stream(l, first->left);
        LIST_PUSH(l->scratch, shown, model.handle);
    }
    require_that(l, are_equal_shapes(l->b, stream, &stated), shown,
                 "%s: '%s' has shape %%S, but is declared '%s'%s", l->frame->routine->name,
                 parameter->name, declared_text(l, parameter), wanted);
    stated.handle = stream->handle;
    *stream = stated;
}

static void check_brackets(Lowering *l, const Symbol *parameter, Stream *stream)
{
    Builder *b = l->b;
    const char *name = called_name(l, l->frame->routine);
    Value *fits = ir_with(b, OP_LE, stream->rank, parameter->brackets);
    if (l->library_pipeline)
        require_that(l, fits, VALUES(stream->handle),
                     "%s: '%s' has shape %%S, but may have only %d %s", name, parameter->name,
                     parameter->brackets, parameter->brackets == 1 ? "axis" : "axes");
    else
        require_that(l, fits, VALUES(stream->handle),
                     "%s: '%s' has shape %%S, with more axes than '%s' has brackets", name,
                     parameter->name, declared_text(l, parameter));
    for (int axis = parameter->brackets; axis < AXES; axis++)
        stream->extent[axis] = ir_i32(b, 1);
    for (int i = 0; i < parameter->extents.count; i++) {
        int axis = parameter->brackets - 1 - i;
        if (!parameter->extents.items[i])
            continue;
        Value *stated = lower_extent(l, parameter->extents.items[i], true);
        Value *agrees = ir_eq(b, stream->extent[axis], stated);
        require_that(l, agrees, VALUES(stream->handle, stated),
                     "%s: '%s' has shape %%S, but is declared '%s', with %%d along %c", name,
                     parameter->name, declared_text(l, parameter), "xyzw"[axis]);
        stream->extent[axis] = stated;
    }
}

static void check_outputs_apart(Lowering *l, const Routine *routine)
{
    Builder *b = l->b;
    for (int i = 0; i < routine->parameters.count; i++)
        for (int j = 0; j < i; j++) {
            const Symbol *first = routine->parameters.items[j],
                         *second = routine->parameters.items[i];
            const Binding *x = binding_of(l, first), *y = binding_of(l, second);
            if (!is_written_role(first->role) || !is_written_role(second->role) || !x->origin ||
                x->origin != y->origin)
                continue;
            Value *overlap =
                ir_op(b, OP_OVERLAPS, IR_BOOL, VALUES(x->stream.handle, y->stream.handle), NULL);
            require_that(l, ir_not(b, overlap), NO_VALUES,
                         "%s: the outputs '%s' and '%s' share elements", routine->name, first->name,
                         second->name);
        }
}

void check_arguments(Lowering *l, Frame *frame)
{
    Frame *caller = l->frame;
    l->frame = frame;
    LIST_EACH (item, frame->routine->parameters) {
        const Symbol *parameter = *item;
        Stream *stream = &binding_of(l, parameter)->stream;
        if (parameter->brackets)
            check_brackets(l, parameter, stream);
        else if (parameter->extents.count && stream->handle && parameter->role != PARAMETER_VOUT)
            check_stated_shape(l, parameter, stream);
    }
    check_outputs_apart(l, frame->routine);
    l->frame = caller;
}

void check_gathers_not_empty(Lowering *l, const Frame *frame, const Stream *domain)
{
    Builder *b = l->b;
    LIST_EACH (item, frame->routine->parameters) {
        const Symbol *parameter = *item;
        const Stream *gather = &frame->bindings[parameter->index].stream;
        if (parameter->role != PARAMETER_GATHER || parameter->edge == EDGE_ZERO)
            continue;
        Value *has_elements = ir_not(b, is_empty_shape(b, gather));
        require_that(l, ir_or(b, has_elements, is_empty_shape(b, domain)), VALUES(gather->handle),
                     "%s: the gather '%s' has the empty shape %%S, so there is nothing to read",
                     called_name(l, frame->routine), parameter->name);
    }
}
