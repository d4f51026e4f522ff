/* Reductions and scans: one operation whose regions load an element, combine two values with the
 * function's body, and store a result. A reduction to a variable goes through a temporary. */
#include "ir/lower/lowering.h"

static Scalars add_value_arguments(Lowering *l, const DataType *type)
{
    const Leaf *leaves = leaves_of(l, type);
    Scalars value = new_scalars(l, type->scalar_count);
    for (int i = 0; i < type->scalar_count; i++)
        value[i] = ir_add_argument(l->b, value_type(leaves[i].scalar), 0);
    return value;
}

static Scalars lower_combination(Lowering *l, Frame *frame)
{
    const Routine *routine = frame->routine;
    Binding *accumulator = &frame->bindings[routine->accumulator->index];
    Reference result = accumulator->variable;
    Scalars left = add_value_arguments(l, routine->source->type);
    Scalars right = add_value_arguments(l, routine->source->type);
    LIST_EACH (item, routine->parameters) {
        Binding *binding = &frame->bindings[(*item)->index];
        if (*item == routine->source || *item == routine->accumulator)
            bind_variable(l, binding, *item, *item == routine->source ? right : left);
        else
            bind_on_device(l, binding, *item);
    }
    lower_body(l, frame);
    Scalars combined = load_value(l, accumulator->variable);
    accumulator->variable = result;
    return combined;
}

/* The target's axes begin at axis `shift` of the grid of results. */
typedef struct {
    Stream source, grid;
    Value *target, *shift;
} Fold;

static void lower_finish(Lowering *l, const Fold *fold, const DataType *type)
{
    Builder *b = l->b;
    Value *position[AXES], *at[AXES];
    ir_add_position(b, fold->grid.extent, position);
    Scalars value = add_value_arguments(l, type);
    for (int axis = 0; axis < AXES; axis++) {
        at[axis] = ir_i32(b, 0);
        for (int from = axis; from < AXES; from++)
            at[axis] =
                ir_select(b, ir_with(b, OP_EQ, fold->shift, from - axis), position[from], at[axis]);
    }
    store_value(l, refer_to_stream(l, fold->target, at, type, ROLE_OUTPUT), value);
}

static void emit_fold(Lowering *l, Frame *frame, const Fold *fold, Opcode code)
{
    Builder *b = l->b;
    const Symbol *source = frame->routine->source;
    Value *extents[2 * AXES], *position[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        extents[axis] = fold->source.extent[axis];
        extents[AXES + axis] = fold->grid.extent[axis];
    }
    Attributes as = {0};
    as.operation.name = frame->routine->name;
    int array_bytes = l->array_bytes;
    ir_begin(b, code, (Values){extents, code == OP_SCAN ? AXES : 2 * AXES, 0}, &as);
    l->on_device = true;
    l->array_bytes = 0;
    ir_add_position(b, fold->source.extent, position);
    Scalars element = load_value(
        l, refer_to_stream(l, fold->source.handle, position, source->type, input_role(source)));
    ir_next_region(b, as_values(element, source->type));
    ir_next_region(b, as_values(lower_combination(l, frame), source->type));
    lower_finish(l, fold, source->type);
    l->on_device = false;
    l->array_bytes = array_bytes;
    ir_end(b, NO_VALUES);
}

/* A target of lower rank gains trailing extents of 1. */
static void fit_target(Lowering *l, Fold *fold, const Stream *target, const Routine *routine)
{
    Builder *b = l->b;
    Value *divides = ir_bool(b, true);
    fold->shift = ir_with(b, OP_MAX, ir_sub(b, fold->source.rank, target->rank), 0);
    for (int axis = 0; axis < AXES; axis++) {
        Value *extent = extent_from_below(b, target->extent, axis, fold->shift, ir_i32(b, 1));
        Value *is_multiple =
            ir_with(b, OP_EQ, ir_binary(b, OP_REM, fold->source.extent[axis], extent), 0);
        Value *has_elements = ir_with(b, OP_NE, extent, 0);
        divides = ir_and(b, divides, ir_and(b, has_elements, is_multiple));
        fold->grid.extent[axis] = extent;
    }
    require_that(l, divides, VALUES(fold->source.handle, target->handle),
                 "%s: cannot reduce '%s' of shape %%S to '%s' of shape %%S: each extent must be a "
                 "multiple of the target's",
                 routine->name, routine->source->name, routine->accumulator->name);
}

static void reduce_to_variable(Lowering *l, Frame *frame, Fold *fold)
{
    Builder *b = l->b;
    const DataType *type = frame->routine->source->type;
    Reference variable = frame->bindings[frame->routine->accumulator->index].variable;
    Value *one = ir_i32(b, 1);
    fold->grid = (Stream){.rank = one, .extent = {one, one, one, one}};
    fold->target = ir_name(new_temporary(l, &fold->grid, type), frame->routine->accumulator->name);
    emit_fold(l, frame, fold, OP_REDUCE);
    Scalars total = load_value(l, refer_to_stream(l, fold->target, NULL, type, ROLE_MEMORY));
    ir_effect(b, OP_RELEASE, VALUES(fold->target), NULL);
    store_value(l, variable, convert_value(l, total, type, referred_type(l, &variable)));
}

void launch_reduction(Lowering *l, Frame *frame, bool is_scan)
{
    Builder *b = l->b;
    const Routine *routine = frame->routine;
    const char *source_name = routine->source->name, *target_name = routine->accumulator->name;
    check_arguments(l, frame);
    Stream target = frame->bindings[routine->accumulator->index].stream;
    Fold fold = {.source = frame->bindings[routine->source->index].stream,
                 .target = target.handle,
                 .shift = ir_i32(b, 0)};
    check_gathers_not_empty(l, frame, &fold.source);
    Value *has_elements = ir_not(b, is_empty_shape(b, &fold.source));
    if (is_scan) {
        require_that(l, are_equal_shapes(b, &fold.source, &target),
                     VALUES(fold.source.handle, target.handle),
                     "streamScan with %s: the source has shape %%S, but the target has %%S",
                     routine->name);
        fold.grid = fold.source;
        emit_fold(l, frame, &fold, OP_SCAN);
    } else if (target.handle) {
        require_that(l, has_elements, VALUES(fold.source.handle, target.handle),
                     "%s: cannot reduce '%s' of the empty shape %%S to '%s' of shape %%S",
                     routine->name, source_name, target_name);
        fit_target(l, &fold, &target, routine);
        emit_fold(l, frame, &fold, OP_REDUCE);
    } else {
        require_that(l, has_elements, VALUES(fold.source.handle),
                     "%s: cannot reduce '%s' of the empty shape %%S to a variable", routine->name,
                     source_name);
        reduce_to_variable(l, frame, &fold);
    }
}
