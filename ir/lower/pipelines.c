/* A pipeline's body is host code: streams and calls, one after another. */
#include "ir/lower/lowering.h"

const char *speak_of(Lowering *l, Location at)
{
    const char *outer = l->where;
    set_location(l, at);
    at = l->b->location;
    if (at.file && !l->library_pipeline)
        l->where =
            arena_format(l->module->arena, "%s:%d: ", literal_format(l->scratch, at.file->path),
                         location_line(at));
    return outer;
}

Value *new_iterator(Lowering *l, const Stream *shape, const DataType *type, const Expr *range)
{
    Value *operands[1 + 3 * AXES] = {shape->rank};
    for (int axis = 0; axis < AXES; axis++)
        operands[1 + axis] = shape->extent[axis];
    for (int end = 0; end < 2; end++) {
        Scalars value =
            range ? lower_expression(l, range->arguments.items[end]) : zero_value(l, type);
        for (int i = 0; i < AXES; i++)
            operands[1 + (1 + end) * AXES + i] = i < type->count ? value[i] : ir_zero(l->b, IR_F32);
    }
    Attributes as = {0};
    as.stream.element_size = type->size;
    return ir_op(l->b, OP_ITERATOR, IR_STREAM, (Values){operands, COUNT_OF(operands), 0}, &as);
}

static Stream compute_stream(Lowering *l, const Expr *expr);

static Stream new_stream(Lowering *l, const Declarator *declarator)
{
    const Symbol *symbol = declarator->symbol;
    const char *outer = speak_of(l, declarator->location);
    Stream stream = lower_shape(l, symbol->extents, true);
    l->where = outer;
    if (symbol->role == PARAMETER_ITERATOR)
        stream.handle = new_iterator(l, &stream, symbol->type, declarator->initialiser);
    else
        stream.handle = new_temporary(l, &stream, symbol->type);
    return stream;
}

void declare_stream(Lowering *l, const Declarator *declarator)
{
    const Symbol *symbol = declarator->symbol;
    Stream stream =
        symbol->initialiser ? compute_stream(l, symbol->initialiser) : new_stream(l, declarator);
    Binding *binding = binding_of(l, symbol);
    binding->stream = stream;
    ir_name(stream.handle, symbol->name);
    if (declarator->mark)
        stream.handle->op->as.stream.is_stored = true;
    if (symbol->is_assigned)
        binding->holder = ir_name(ir_variable(l->b, stream.handle), symbol->name);
}

void release_stream(Lowering *l, const Binding *binding)
{
    Value *handle =
        binding->holder ? ir_get_variable(l->b, binding->holder) : binding->stream.handle;
    ir_effect(l->b, OP_RELEASE, VALUES(handle), NULL);
}

/* A pipeline called with an input that is also an output reads the input as it was. */
static Values snapshot_inputs(Lowering *l, Frame *frame)
{
    Values snapshots = {0};
    LIST_EACH (input, frame->routine->parameters) {
        Binding *read = &frame->bindings[(*input)->index];
        if (is_written_role((*input)->role) || !read->origin)
            continue;
        Values operands = {0};
        LIST_PUSH(l->scratch, operands, read->stream.handle);
        LIST_EACH (output, frame->routine->parameters) {
            const Binding *written = &frame->bindings[(*output)->index];
            if (is_written_role((*output)->role) && written->origin == read->origin)
                LIST_PUSH(l->scratch, operands, written->stream.handle);
        }
        if (operands.count == 1)
            continue;
        read->stream.handle = ir_op(l->b, OP_SNAPSHOT, IR_STREAM, operands, NULL);
        LIST_PUSH(l->scratch, snapshots, read->stream.handle);
    }
    return snapshots;
}

void run_pipeline(Lowering *l, Frame *frame)
{
    const Symbols *parameters = &frame->routine->parameters;
    Reference *results = NEW_ARRAY(l->scratch, Reference, parameters->count);
    check_arguments(l, frame);
    Values snapshots = snapshot_inputs(l, frame);
    for (int i = 0; i < parameters->count; i++) {
        const Symbol *parameter = parameters->items[i];
        Binding *binding = &frame->bindings[parameter->index];
        results[i] = binding->variable;
        if (parameter->role == PARAMETER_CONSTANT)
            bind_variable(l, binding, parameter, binding->variable.values);
        else if (parameter->role == PARAMETER_RESULT)
            binding->variable = new_variable(l, parameter->type, parameter->name);
    }
    const Routine *outer = l->library_pipeline;
    if (!outer && frame->routine->is_library)
        l->library_pipeline = frame->routine;
    if (frame->routine->primal)
        lower_gradient(l, frame);
    else
        lower_body(l, frame);
    l->library_pipeline = outer;
    for (int i = 0; i < parameters->count; i++) {
        Binding *binding = &frame->bindings[parameters->items[i]->index];
        if (parameters->items[i]->role != PARAMETER_RESULT)
            continue;
        Scalars value = load_value(l, binding->variable);
        store_value(l, results[i],
                    convert_value(l, value, binding->variable.type, referred_type(l, &results[i])));
        binding->variable = results[i];
    }
    LIST_EACH (snapshot, snapshots)
        ir_effect(l->b, OP_RELEASE, VALUES(*snapshot), NULL);
}

static Stream lower_stream_argument(Lowering *l, const Expr *argument)
{
    return argument->kind == EXPR_COMPUTED ? compute_stream(l, argument)
                                           : lower_stream(l, argument);
}

static void release_if_computed(Lowering *l, const Expr *argument, Value *handle)
{
    if (argument->kind == EXPR_COMPUTED)
        ir_effect(l->b, OP_RELEASE, VALUES(handle), NULL);
}

static void bind_launch_argument(Lowering *l, Binding *binding, const Symbol *parameter,
                                 const Expr *argument)
{
    if (parameter->role == PARAMETER_CONSTANT) {
        binding->variable = refer_to_values(lower_expression(l, argument), parameter->type);
    } else if (argument->category == CATEGORY_VALUE) {
        binding->variable = lower_reference(l, argument);
    } else {
        binding->stream = lower_stream_argument(l, argument);
        binding->origin = root_symbol(argument);
    }
    if (parameter->role == PARAMETER_VOUT) {
        binding->holder = binding_of(l, argument->symbol)->holder;
        binding->was_replaced = binding_of(l, argument->symbol)->was_replaced;
    }
}

typedef void LowerCall(Lowering *l, const Expr *call);

static void lower_with_argument(Lowering *l, const Expr *call, int index, Expr *argument,
                                LowerCall *lower)
{
    Expr variant = *call;
    variant.arguments = (Exprs){0};
    for (int i = 0; i < call->arguments.count; i++)
        LIST_PUSH(l->scratch, variant.arguments, i == index ? argument : call->arguments.items[i]);
    if (!within_limits(l, call->location))
        return;
    l->depth++;
    lower(l, &variant);
    l->depth--;
}

/* Makes `f(c ? a : b)` into `if (c) f(a); else f(b);`, so that each call knows which of its streams
 * can overlap. False if no argument is such a choice. */
static bool lower_choice(Lowering *l, const Expr *call, LowerCall *lower)
{
    for (int i = 0; i < call->arguments.count; i++) {
        const Expr *choice = call->arguments.items[i];
        if (!is_stream_choice(choice))
            continue;
        ir_begin_if(l->b, lower_scalar(l, choice->condition));
        lower_with_argument(l, call, i, choice->left, lower);
        ir_next_region(l->b, NO_VALUES);
        lower_with_argument(l, call, i, choice->right, lower);
        ir_end(l->b, NO_VALUES);
        return true;
    }
    return false;
}

static void note_call(Lowering *l, const Expr *call)
{
    intern(&l->call_places, (const char *)&call->location, sizeof call->location);
}

static void run_nested_pipeline(Lowering *l, Frame *frame)
{
    Function *function = l->b->function;
    if (++l->open_pipelines > function->pipeline_nesting)
        function->pipeline_nesting = l->open_pipelines;
    run_pipeline(l, frame);
    l->open_pipelines--;
}

static Frame *bind_launch(Lowering *l, const Expr *call)
{
    Frame *frame = new_frame(l, call->routine);
    for (int i = 0; i < call->arguments.count; i++) {
        const Symbol *parameter = call->routine->parameters.items[i];
        bind_launch_argument(l, &frame->bindings[parameter->index], parameter,
                             call->arguments.items[i]);
    }
    return frame;
}

/* Runs a stream expression into a new temporary. Each extent is the first that is not 1; the
 * launch then checks the others. */
static Stream compute_stream(Lowering *l, const Expr *expr)
{
    Builder *b = l->b;
    note_call(l, expr);
    Frame *frame = bind_launch(l, expr);
    Value *one = ir_i32(b, 1);
    Stream result = {.rank = one, .extent = {one, one, one, one}};
    int output = expr->routine->symbol_count - 1;
    for (int i = 0; i < output; i++) {
        const Stream *input = &frame->bindings[i].stream;
        for (int axis = 0; input->handle && axis < AXES; axis++) {
            Value *so_far = result.extent[axis];
            if (input->extent[axis] != one)
                result.extent[axis] =
                    ir_select(b, ir_eq(b, so_far, one), input->extent[axis], so_far);
        }
        result.rank = input->handle ? ir_max(b, result.rank, input->rank) : result.rank;
    }
    const char *outer = speak_of(l, expr->location);
    result.handle = new_temporary(l, &result, expr->type);
    frame->bindings[output].stream = result;
    launch_kernel(l, frame);
    l->where = outer;
    return result;
}

void lower_launch(Lowering *l, const Expr *call)
{
    note_call(l, call);
    if (lower_choice(l, call, lower_launch))
        return;
    const Routine *routine = call->routine;
    Frame *frame = bind_launch(l, call);
    const char *outer = speak_of(l, call->location);
    if (routine->cycle)
        invoke_pipeline(l, frame);
    else if (routine->kind == ROUTINE_PIPELINE)
        run_nested_pipeline(l, frame);
    else if (routine->kind == ROUTINE_KERNEL)
        launch_kernel(l, frame);
    else
        launch_reduction(l, frame, call->kind == EXPR_SCAN);
    l->where = outer;
    for (int i = 0; i < call->arguments.count; i++)
        release_if_computed(l, call->arguments.items[i],
                            frame->bindings[routine->parameters.items[i]->index].stream.handle);
}

static void lower_sort(Lowering *l, const Expr *call, const Stream *streams)
{
    Builder *b = l->b;
    Expr *const *arguments = call->arguments.items;
    Attributes as = {0};
    as.sort.key = arguments[0]->type->scalar;
    for (int i = 0; i < call->arguments.count; i++)
        require_that(l, ir_with(b, OP_EQ, streams[i].rank, 1), VALUES(streams[i].handle),
                     "streamSort: the %s have shape %%S, but must have one axis",
                     i ? "values" : "keys");
    Values handles = VALUES(streams[0].handle, streams[1].handle);
    handles.count = call->arguments.count;
    if (handles.count == 2) {
        as.sort.value_size = arguments[1]->type->size;
        require_that(l, are_equal_shapes(b, &streams[0], &streams[1]), handles,
                     "streamSort: the keys have shape %%S, but the values have %%S");
    }
    if (handles.count == 2 && root_symbol(arguments[0]) == root_symbol(arguments[1]))
        require_that(l, ir_not(b, ir_op(b, OP_OVERLAPS, IR_BOOL, handles, NULL)), NO_VALUES,
                     "streamSort: the keys and the values share elements");
    ir_effect(b, OP_SORT, handles, &as);
}

void lower_stream_operation(Lowering *l, const Expr *call)
{
    note_call(l, call);
    if (lower_choice(l, call, lower_stream_operation))
        return;
    Builder *b = l->b;
    Stream streams[2] = {0};
    for (int i = 0; i < call->arguments.count; i++)
        streams[i] = lower_stream_argument(l, call->arguments.items[i]);
    const char *outer = speak_of(l, call->location);
    Values handles = VALUES(streams[0].handle, streams[1].handle);
    if (call->builtin->code == BUILTIN_STREAM_SORT) {
        lower_sort(l, call, streams);
    } else if (call->builtin->code == BUILTIN_STREAM_SWAP) {
        for (int i = 0; i < 2; i++)
            ir_set_variable(b, binding_of(l, call->arguments.items[i]->symbol)->holder,
                            streams[1 - i].handle);
    } else {
        require_that(l, are_equal_shapes(b, &streams[0], &streams[1]), handles,
                     "streamCopy: the target has shape %%S, but the source has %%S");
        ir_effect(b, OP_COPY, handles, NULL);
        release_if_computed(l, call->arguments.items[1], streams[1].handle);
    }
    l->where = outer;
}
