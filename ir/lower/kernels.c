/* A kernel call is the tests of its shapes and then one map. The map loads every input and old
 * output, runs the body on those copies, and stores every output. */
#include "ir/lower/lowering.h"

#include <math.h>

static bool is_input(const Symbol *parameter)
{
    return parameter->role == PARAMETER_INPUT || parameter->role == PARAMETER_ITERATOR;
}

Role input_role(const Symbol *parameter)
{
    if (parameter->role == PARAMETER_ITERATOR)
        return ROLE_ITERATOR;
    bool is_float = parameter->type->kind == DATA_NUMBER && parameter->type->scalar == SCALAR_FLOAT;
    return is_float ? ROLE_FLOAT_INPUT : ROLE_INPUT;
}

Reference refer_to_stream(Lowering *l, Value *handle, Value *const at[AXES], const DataType *type,
                          Role role)
{
    Place place = {.stream = handle};
    for (int axis = 0; axis < AXES && at; axis++)
        place.at[axis] = at[axis];
    place.access.role = role;
    place.access.element_size = type->size;
    return refer_to_place(l, place, type);
}

/* The parameter whose elements the kernel runs over. */
static const Symbol *leading_parameter(const Routine *routine)
{
    const Symbol *input = NULL, *scatter = NULL;
    LIST_EACH (item, routine->parameters) {
        if ((*item)->role == PARAMETER_OUTPUT)
            return *item;
        if (!input && is_input(*item))
            input = *item;
        if (!scatter && (*item)->role == PARAMETER_SCATTER)
            scatter = *item;
    }
    return input ? input : scatter;
}

static Value *input_fits(Builder *b, const Stream *input, const Stream *domain, Edge edge)
{
    if (edge == EDGE_RESIZE) {
        Value *has_elements = ir_not(b, is_empty_shape(b, input));
        return ir_or(b, has_elements, is_empty_shape(b, domain));
    }
    Value *fits = ir_bool(b, true);
    for (int axis = 0; axis < AXES; axis++) {
        Value *repeats = ir_with(b, OP_EQ, input->extent[axis], 1);
        Value *agrees = ir_eq(b, input->extent[axis], domain->extent[axis]);
        fits = ir_and(b, fits, ir_or(b, repeats, agrees));
    }
    return fits;
}

static Stream implied_domain(Lowering *l, const Frame *frame)
{
    const Symbol *leader = leading_parameter(frame->routine);
    const Stream *domain = &frame->bindings[leader->index].stream;
    const char *name = frame->routine->name;
    LIST_EACH (item, frame->routine->parameters) {
        const Symbol *parameter = *item;
        const Stream *stream = &frame->bindings[parameter->index].stream;
        if (parameter == leader)
            continue;
        if (parameter->role == PARAMETER_OUTPUT)
            require_that(l, are_equal_shapes(l->b, stream, domain),
                         VALUES(stream->handle, domain->handle),
                         "%s: the output '%s' has shape %%S, but the output '%s' has %%S", name,
                         parameter->name, leader->name);
        else if (is_input(parameter))
            require_that(l, input_fits(l->b, stream, domain, parameter->edge),
                         VALUES(stream->handle, domain->handle),
                         "%s: the input '%s' has shape %%S, but '%s' has %%S; %s", name,
                         parameter->name, leader->name,
                         parameter->edge == EDGE_RESIZE ? "an empty stream cannot be resized"
                                                        : "each extent must be the same, or 1");
    }
    return *domain;
}

/* The handle is that of any stream parameter, and only marks the domain as a stream's. */
static Stream stated_domain(Lowering *l, Frame *frame)
{
    const Routine *routine = frame->routine;
    Frame *caller = l->frame;
    l->frame = frame;
    Stream domain = lower_shape(l, routine->over->arguments, true);
    l->frame = caller;
    const char *stated =
        literal_format(l->scratch, source_on_one_line(l->scratch, routine->over->location));
    LIST_EACH (item, routine->parameters) {
        const Symbol *parameter = *item;
        Stream stream = bound_stream(l, &frame->bindings[parameter->index]);
        domain.handle = domain.handle ? domain.handle : stream.handle;
        if (!is_input(parameter) && parameter->role != PARAMETER_OUTPUT)
            continue;
        Values shown = {0};
        LIST_PUSH(l->scratch, shown, stream.handle);
        const char *extents = is_constant(domain.rank) ? show_extents(l, &domain, &shown) : "";
        Value *fits = is_input(parameter) ? input_fits(l->b, &stream, &domain, parameter->edge)
                                          : are_equal_shapes(l->b, &stream, &domain);
        require_that(l, fits, shown, "%s: the %s '%s' has shape %%S, but the kernel runs '%s'%s",
                     routine->name, is_input(parameter) ? "input" : "output", parameter->name,
                     stated, extents);
    }
    return domain;
}

void bind_on_device(Lowering *l, Binding *binding, const Symbol *parameter)
{
    if (parameter->role == PARAMETER_CONSTANT) {
        bind_variable(l, binding, parameter, binding->variable.values);
        return;
    }
    binding->name = parameter->name;
    binding->element = parameter->type;
    binding->brackets = parameter->brackets;
    binding->edge = parameter->edge;
    binding->is_read = parameter->read_count > 0;
    binding->is_writable = parameter->role == PARAMETER_SCATTER;
    binding->may_be_empty = binding->is_writable || parameter->edge == EDGE_ZERO;
    binding->scatter = binding->is_writable ? NEW(l->scratch, ScatterUse) : NULL;
}

static Reference refer_to_own_element(Lowering *l, const Binding *binding, const Symbol *parameter)
{
    Reference element =
        refer_to_stream(l, binding->stream.handle, binding->position, parameter->type,
                        is_input(parameter) ? input_role(parameter) : ROLE_OUTPUT);
    return l->kernel->turn ? refer_to_place(l, untransposed(*element.place), parameter->type)
                           : element;
}

static void bind_element(Lowering *l, Binding *binding, const Symbol *parameter)
{
    const Kernel *kernel = l->kernel;
    for (int axis = 0; axis < AXES; axis++) {
        Value *position = kernel->position[axis], *extent = kernel->domain.extent[axis];
        if (is_input(parameter) && binding->stream.extent[axis] != extent)
            position =
                ir_ternary(l->b, parameter->edge == EDGE_RESIZE ? OP_RESIZE_INDEX : OP_REPEAT_INDEX,
                           position, binding->stream.extent[axis], extent);
        binding->position[axis] = position;
    }
    if (!is_input(parameter))
        binding->stream = (Stream){binding->stream.handle,
                                   binding->stream.rank,
                                   {kernel->domain.extent[0], kernel->domain.extent[1],
                                    kernel->domain.extent[2], kernel->domain.extent[3]}};
    Scalars value = parameter->role == PARAMETER_VOUT
                        ? zero_value(l, parameter->type)
                        : load_value(l, refer_to_own_element(l, binding, parameter));
    bind_variable(l, binding, parameter, value);
}

static void store_outputs(Lowering *l, const Frame *frame)
{
    Builder *b = l->b;
    Value *discarded = l->kernel->discarded;
    Location body = frame->routine->body->location;
    set_location(l, (Location){body.file, body.offset + body.length - 1, 1});
    LIST_EACH (item, frame->routine->parameters) {
        const Symbol *parameter = *item;
        const Binding *binding = &frame->bindings[parameter->index];
        if (parameter->role != PARAMETER_OUTPUT)
            continue;
        Reference element = refer_to_own_element(l, binding, parameter);
        Scalars value = load_value(l, binding->variable);
        if (discarded) {
            Place place = *element.place;
            place.guard = ir_not(b, ir_get_variable(b, discarded));
            element = refer_to_place(l, place, parameter->type);
        }
        store_value(l, element, value);
    }
}

/* Where every output is transposed alike, the map can run in the order of their memory; unless the
 * order shows, in a filter or a report. */
static const Op *common_turn(Lowering *l, const Frame *frame)
{
    const Op *turn = NULL;
    LIST_EACH (item, frame->routine->parameters) {
        if ((*item)->role == PARAMETER_VOUT)
            return NULL;
        if ((*item)->role != PARAMETER_OUTPUT)
            continue;
        const Op *own = defined_by(frame->bindings[(*item)->index].stream.handle, OP_TRANSPOSE);
        for (int axis = 0; axis < AXES; axis++)
            if (!own || (turn && source_axis(turn, axis) != source_axis(own, axis)))
                return NULL;
        turn = own;
    }
    return turn && !l->options->check && !inlined_size(l, frame->routine).reports ? turn : NULL;
}

static int map_axis(const Kernel *kernel, int axis)
{
    return kernel->turn ? source_axis(kernel->turn, axis) : axis;
}

static Stream map_shape(const Kernel *kernel)
{
    Stream shape = kernel->domain;
    for (int axis = 0; axis < AXES; axis++)
        shape.extent[map_axis(kernel, axis)] = kernel->domain.extent[axis];
    return shape;
}

static void lower_element(Lowering *l, Frame *frame, Kernel *kernel)
{
    int array_bytes = l->array_bytes, vout_count = 0;
    l->kernel = kernel;
    l->on_device = true;
    l->array_bytes = 0;
    set_location(l, frame->routine->location);
    Stream shape = map_shape(kernel);
    Value *position[AXES];
    ir_add_position(l->b, shape.extent, position);
    for (int axis = 0; axis < AXES; axis++)
        kernel->position[axis] = position[map_axis(kernel, axis)];
    if (frame->routine->may_discard)
        kernel->discarded = ir_variable(l->b, ir_bool(l->b, false));
    LIST_EACH (item, frame->routine->parameters) {
        Binding *binding = &frame->bindings[(*item)->index];
        if ((*item)->role == PARAMETER_VOUT)
            *binding = (Binding){.stream = kernel->domain, .number = vout_count++};
        if ((*item)->role == PARAMETER_CONSTANT || (*item)->brackets)
            bind_on_device(l, binding, *item);
        else
            bind_element(l, binding, *item);
    }
    lower_body(l, frame);
    store_outputs(l, frame);
    l->kernel = NULL;
    l->on_device = false;
    l->array_bytes = array_bytes;
}

static Op *begin_map(Lowering *l, const Stream *domain, const char *name, const Vout *vouts,
                     int vout_count)
{
    Attributes as = {0};
    as.operation.name = name;
    as.operation.vouts = vouts;
    as.operation.vout_count = vout_count;
    Value *const *extent = domain->extent;
    return ir_begin(l->b, OP_MAP, VALUES(extent[0], extent[1], extent[2], extent[3]), &as);
}

static Vout describe_vout(Lowering *l, const Symbol *parameter)
{
    const Leaf *leaves = leaves_of(l, parameter->type);
    Vout vout = {.bound = parameter->vout_bound};
    vout.fields.count = vout.fields.capacity = parameter->type->scalar_count;
    vout.fields.items = NEW_ARRAY(l->module->arena, Access, vout.fields.count);
    for (int i = 0; i < vout.fields.count; i++) {
        vout.fields.items[i].type = stored_type(leaves[i].scalar);
        vout.fields.items[i].element_size = parameter->type->size;
        vout.fields.items[i].offset = leaves[i].offset;
    }
    return vout;
}

static void deliver_vout(Lowering *l, const Binding *target, Value *stream)
{
    Builder *b = l->b;
    if (!target->holder) {
        set_result(l, target->number, stream, (Leaf){0});
        return;
    }
    release_stream(l, target);
    ir_set_variable(b, target->holder, stream);
    if (target->was_replaced)
        ir_set_variable(b, target->was_replaced, ir_bool(b, true));
}

/* Lays `list` out in rows of `width`, the last padded with infinity. */
static Value *fold_into_rows(Lowering *l, const char *name, Value *list, const DataType *type,
                             Value *width)
{
    Builder *b = l->b;
    Value *one = ir_i32(b, 1), *count = ir_extent(b, list, 0);
    Stream rows = {.extent = {width, ir_divide_up(b, count, width), one, one}};
    rows.handle = ir_temporary(b, ir_i32(b, 2), rows.extent, type->size);
    Value *position[AXES];
    begin_map(l, &rows, arena_format(l->module->arena, "%s_rows", name), NULL, 0);
    l->on_device = true;
    ir_add_position(b, rows.extent, position);
    Place source = {.stream = list, .at = {ir_add(b, ir_mul(b, position[1], width), position[0])}};
    source.guard = ir_binary(b, OP_IN_RANGE, source.at[0], count);
    source.access.element_size = type->size;
    const Leaf *leaves = leaves_of(l, type);
    Scalars value = load_value(l, refer_to_place(l, source, type));
    for (int i = 0; i < type->scalar_count; i++) {
        Value *padding =
            convert_scalar(b, ir_float(b, IR_F32, INFINITY), SCALAR_FLOAT, leaves[i].scalar);
        value[i] = ir_select(b, source.guard, value[i], padding);
    }
    store_value(l, refer_to_stream(l, rows.handle, position, type, ROLE_OUTPUT), value);
    l->on_device = false;
    ir_end(b, NO_VALUES);
    ir_effect(b, OP_RELEASE, VALUES(list), NULL);
    return rows.handle;
}

/* In Brook, the result for a rank-2 input keeps its width. */
static void deliver_brook_vout(Lowering *l, const char *name, const Binding *target, Value *list,
                               const Stream *domain)
{
    Builder *b = l->b;
    Value *has_rows = ir_with(b, OP_EQ, domain->rank, 2);
    ir_begin_if(b, ir_and(b, has_rows, ir_with(b, OP_NE, domain->extent[0], 0)));
    deliver_vout(l, target, fold_into_rows(l, name, list, target->element, domain->extent[0]));
    ir_next_region(b, NO_VALUES);
    deliver_vout(l, target, list);
    ir_end(b, NO_VALUES);
}

void launch_kernel(Lowering *l, Frame *frame)
{
    const Routine *routine = frame->routine;
    check_arguments(l, frame);
    Kernel kernel = {.domain = routine->over ? stated_domain(l, frame) : implied_domain(l, frame)};
    check_gathers_not_empty(l, frame, &kernel.domain);
    LIST(Vout) vouts = {0};
    LIST(Binding) targets = {0};
    Values placeholders = {0};
    LIST_EACH (item, routine->parameters) {
        Binding target = frame->bindings[(*item)->index];
        if ((*item)->role != PARAMETER_VOUT)
            continue;
        target.element = (*item)->type;
        LIST_PUSH(l->module->arena, vouts, describe_vout(l, *item));
        LIST_PUSH(l->scratch, targets, target);
        LIST_PUSH(l->scratch, placeholders, kernel.domain.handle);
    }
    Location call = l->b->location;
    kernel.turn = common_turn(l, frame);
    Stream shape = map_shape(&kernel);
    begin_map(l, &shape, routine->name, vouts.items, vouts.count);
    lower_element(l, frame, &kernel);
    l->b->location = call;
    Value **lists = ir_end(l->b, placeholders);
    for (int i = 0; i < targets.count; i++)
        if (routine->is_brook)
            deliver_brook_vout(l, routine->name, &targets.items[i], lists[i], &kernel.domain);
        else
            deliver_vout(l, &targets.items[i], lists[i]);
}
