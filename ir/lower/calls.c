/* Calls of helpers. Arguments are copied in and `out` ones copied back; a local array is shared
 * instead wherever nobody could tell. */
#include "ir/lower/lowering.h"

#include <string.h>

static bool needs_own_copy(const Expr *call, int index)
{
    Symbol *const *parameters = call->routine->parameters.items;
    const Symbol *root = root_symbol(call->arguments.items[index]);
    bool is_written = is_written_role(parameters[index]->role);
    for (int i = 0; i < call->arguments.count; i++)
        if (i != index && root_symbol(call->arguments.items[i]) == root &&
            (is_written_role(parameters[i]->role) || (is_written && parameters[i]->brackets)))
            return true;
    return !is_written && parameters[index]->is_assigned;
}

/* Gives the array to copy back to, if a copy was made. */
static Reference bind_local_array(Lowering *l, Binding *binding, const Expr *call, int index)
{
    Reference array = lower_reference(l, call->arguments.items[index]);
    const DataType *type = array.type;
    binding->variable = array;
    binding->stream.rank = ir_i32(l->b, binding->brackets);
    for (int axis = AXES - 1; axis >= 0; axis--) {
        binding->stream.extent[axis] = ir_i32(l->b, axis < binding->brackets ? type->count : 1);
        type = axis < binding->brackets ? type->element : type;
    }
    if (!needs_own_copy(call, index))
        return (Reference){0};
    binding->variable = new_variable(l, array.type, binding->name);
    store_value(l, binding->variable, load_value(l, array));
    return array;
}

static Reference bind_array(Lowering *l, Binding *binding, const Expr *call, int index)
{
    const Expr *argument = call->arguments.items[index];
    const Symbol *parameter = call->routine->parameters.items[index];
    const Binding *given =
        argument->category == CATEGORY_GATHER ? binding_of(l, argument->symbol) : NULL;
    if (given && given->stream.handle)
        *binding = *given;
    binding->name = parameter->name;
    binding->edge = parameter->edge || !given ? parameter->edge : given->edge;
    binding->is_writable &= parameter->role == PARAMETER_SCATTER;

    binding->brackets = parameter->brackets;
    if (!given || !given->stream.handle)
        return bind_local_array(l, binding, call, index);
    if (argument->arguments.count)
        bind_row(l, binding, argument);
    return (Reference){0};
}

/* An element keeps its stream and position, for indexof and extent in the helper. */
static void inherit_position(const Lowering *l, Binding *binding, const Expr *argument)
{
    while (argument->kind == EXPR_CONVERT || argument->kind == EXPR_SWIZZLE ||
           argument->kind == EXPR_MEMBER)
        argument = argument->left;
    if (argument->kind != EXPR_NAME || argument->symbol->kind != SYMBOL_VARIABLE)
        return;
    const Binding *given = binding_of(l, argument->symbol);
    binding->stream = given->stream;
    memcpy((void *)binding->position, (const void *)given->position, sizeof binding->position);
}

/* Gives the place to copy back to, or one with no type. */
static Reference bind_argument(Lowering *l, Frame *frame, const Expr *call, int index)
{
    const Expr *argument = call->arguments.items[index];
    const Symbol *parameter = call->routine->parameters.items[index];
    Binding *binding = &frame->bindings[parameter->index];
    if (parameter->brackets)
        return bind_array(l, binding, call, index);
    if (parameter->role == PARAMETER_VOUT) {
        *binding = *binding_of(l, argument->symbol);
        return (Reference){0};
    }
    Reference source = lower_reference(l, argument);
    inherit_position(l, binding, argument);
    bind_variable(l, binding, parameter,
                  convert_value(l, load_value(l, source), argument->type, parameter->type));
    return source;
}

Scalars lower_helper_call(Lowering *l, const Expr *call)
{
    const Routine *routine = call->routine;
    Frame *frame = new_frame(l, routine);
    Reference *sources = NEW_ARRAY(l->scratch, Reference, routine->parameters.count);
    for (int i = 0; i < routine->parameters.count; i++)
        sources[i] = bind_argument(l, frame, call, i);
    Scalars result = lower_call(l, frame, call->location);
    for (int i = 0; i < routine->parameters.count && !l->has_failed; i++) {
        const Symbol *parameter = routine->parameters.items[i];
        Reference copy = frame->bindings[parameter->index].variable;
        if (sources[i].type && is_written_role(parameter->role))
            store_value(
                l, sources[i],
                convert_value(l, load_value(l, copy), copy.type, referred_type(l, &sources[i])));
    }
    return result;
}

Scalars call_reduction(Lowering *l, const Expr *call, Scalars left, Scalars right)
{
    const Routine *routine = call->routine;
    Frame *frame = new_frame(l, routine);
    for (int i = 0; i < routine->parameters.count; i++) {
        const Symbol *parameter = routine->parameters.items[i];
        if (parameter == routine->source || parameter == routine->accumulator)
            bind_variable(l, &frame->bindings[parameter->index], parameter,
                          parameter == routine->source ? right : left);
        else
            bind_argument(l, frame, call, i);
    }
    lower_call(l, frame, call->location);
    return load_value(l, frame->bindings[routine->accumulator->index].variable);
}

const Routine *find_math_routine(Lowering *l, const char *name, bool is_double)
{
    const char *precision = is_double ? "double" : "float";
    Checker **library = &l->math[is_double];
    int earlier_errors = l->diagnostics->error_count;
    if (!*library) {
        const char *path = is_double ? "math/double.sk" : "math/float.sk";
        const Unit *unit = read_library_unit(l->names, l->diagnostics, path);
        if (!unit)
            internal_error("the standard library has no %s", path);
        *library = checker_create(l->names, l->diagnostics, l->types, unit);
    }
    name = arena_format(l->scratch, "sk_%s_%s", name, precision);
    const Routine *routine = check_routine_named(*library, intern(l->names, name, strlen(name)));
    if (!routine || l->diagnostics->error_count != earlier_errors)
        internal_error("the standard library has no usable %s", name);
    return routine;
}

Value *call_math(Lowering *l, const char *name, Value **arguments)
{
    const Routine *routine = find_math_routine(l, name, arguments[0]->type == IR_F64);
    Frame *frame = new_frame(l, routine);
    bool was_in_math = l->in_math;
    int array_bytes = l->array_bytes;
    l->in_math = true;
    l->array_bytes = 0;
    for (int i = 0; i < routine->parameters.count; i++) {
        const Symbol *parameter = routine->parameters.items[i];
        Scalars value = zero_value(l, parameter->type);
        if (!is_written_role(parameter->role))
            value[0] = arguments[i];
        bind_variable(l, &frame->bindings[parameter->index], parameter, value);
    }
    Value *result = lower_call(l, frame, l->b->location)[0];
    int inputs = routine->parameters.count;
    if (is_written_role(routine->parameters.items[inputs - 1]->role)) {
        const Binding *last = &frame->bindings[routine->parameters.items[--inputs]->index];
        arguments[inputs] = load_value(l, last->variable)[0];
        arguments[inputs] =
            ir_op(l->b, OP_SLOPES, arguments[inputs]->type, VALUES(arguments[inputs]), NULL);
    }
    if (l->b->function->keeps_slopes && !was_in_math)
        result = with_math_slopes(l, name, arguments, inputs, result);
    l->in_math = was_in_math;
    l->array_bytes = array_bytes;
    return result;
}
