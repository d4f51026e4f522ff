/* The body of a gradient. The original routine is lowered as a function of its own, with an
 * ARGUMENT for each stream and scalar of the gradient's parameters, and ir/gradient/ does the rest.
 */
#include "ir/gradient/gradient.h"
#include "ir/lower/lowering.h"

const ElementLayout *element_layout(Lowering *l, const DataType *type)
{
    Arena *arena = l->module->arena;
    ElementLayout *layout = map_get(&l->layouts, type);
    if (layout)
        return layout;
    const DataType *derived = derivative_type(l->types, type);
    const Leaf *leaves = leaves_of(l, type), *derived_leaves = leaves_of(l, derived);
    layout = NEW(arena, ElementLayout);
    *layout = (ElementLayout){.size = type->size, .derivative_size = derived->size};
    for (int i = 0; i < type->scalar_count; i++)
        if (is_real_scalar(leaves[i].scalar))
            LIST_PUSH(
                arena, layout->reals,
                (Real){leaves[i].offset, derived_leaves[i].offset, value_type(leaves[i].scalar)});
    layout->is_all_real = layout->reals.count == type->scalar_count;
    map_set(arena, &l->layouts, type, layout);
    return layout;
}

Value *new_temporary(Lowering *l, const Stream *shape, const DataType *type)
{
    Value *handle = ir_temporary(l->b, shape->rank, shape->extent, type->size);
    if (l->b->function->keeps_slopes)
        handle->op->as.stream.layout = element_layout(l, type);
    return handle;
}

Value *with_math_slopes(Lowering *l, const char *name, Value *const *arguments, int count,
                        Value *result)
{
    Values operands = {0};
    LIST_PUSH(l->scratch, operands, result);
    Value *given[] = {arguments[0], count > 1 ? arguments[1] : result, result};
    for (int i = 0; i < count; i++) {
        if (is_constant(arguments[i]) || !is_float(arguments[i]->type))
            continue;
        const char *routine = arena_format(l->scratch, "%s_%sslope", name, i ? "second_" : "");
        Value *slope = call_math(l, routine, given);
        LIST_PUSH(l->scratch, operands, arguments[i]);
        LIST_PUSH(l->scratch, operands, slope);
    }
    return ir_op(l->b, OP_SLOPES, result->type, operands, NULL);
}

/* The gradient's parameters, taken apart. Formal 0 is unused, so that it can stand for none. */
typedef struct {
    Frame *frame;
    Formals formals;
    Values actuals;
    int *first; /* formal of each parameter */
} Interface;

static bool is_value(const Symbol *parameter)
{
    return parameter->role == PARAMETER_CONSTANT || parameter->role == PARAMETER_RESULT;
}

static void add_formal(Lowering *l, Interface *in, Formal formal, Value *actual)
{
    LIST_PUSH(l->scratch, in->formals, formal);
    LIST_PUSH(l->scratch, in->actuals, actual);
}

static Interface take_apart(Lowering *l, Frame *frame)
{
    Symbols parameters = frame->routine->parameters;
    Interface in = {frame, .first = NEW_ARRAY(l->scratch, int, parameters.count)};
    add_formal(l, &in, (Formal){0}, NULL);
    LIST_EACH (item, parameters) {
        const Symbol *parameter = *item;
        const Binding *binding = &frame->bindings[parameter->index];
        int first = in.first[parameter->index] = in.formals.count;
        Scalars value = is_value(parameter) ? load_value(l, binding->variable) : NULL;
        for (int i = 0; value && i < parameter->type->scalar_count; i++)
            add_formal(l, &in, (Formal){.type = value[i]->type, .name = parameter->name}, value[i]);
        if (!value)
            add_formal(l, &in,
                       (Formal){IR_STREAM, parameter->name, element_layout(l, parameter->type), 0},
                       binding->stream.handle);
        for (int k = 0; k < parameter->index && is_written_role(parameter->role); k++) {
            Formal *of = &in.formals.items[in.first[k]];
            for (int i = 0; i < in.formals.count - first; i++)
                if (parameters.items[k]->original == parameter->original &&
                    (!value || is_float(value[i]->type)))
                    of[i].derivative = first + i;
        }
    }
    return in;
}

/* The first formal that stands for a parameter of the original, or for an output's derivative. */
static int formal_for(const Interface *in, const Symbol *original)
{
    LIST_EACH (parameter, in->frame->routine->parameters)
        if ((*parameter)->original == original)
            return in->first[(*parameter)->index];
    return 0;
}

static Value *formal_value(Lowering *l, const Interface *in, int number)
{
    return ir_formal(l->b, &in->formals.items[number], number);
}

/* An output that is not floating has no derivative to give its shape. A kernel's has that of its
 * other outputs; any other is shaped as `skc run` would. */
static Stream implied_shape(Lowering *l, const Interface *in, const Symbol *output)
{
    const Routine *routine = l->frame->routine;
    bool follows_outputs = routine->kind == ROUTINE_KERNEL && output->role == PARAMETER_OUTPUT;
    int model = 0;
    LIST_EACH (other, routine->parameters) {
        int formal = is_value(*other) ? 0 : formal_for(in, *other);
        if (formal && (!model || (follows_outputs && (*other)->role == PARAMETER_OUTPUT)))
            model = formal;
    }
    Value *one = ir_i32(l->b, 1);
    return model ? stream_of(l, formal_value(l, in, model))
                 : (Stream){.rank = one, .extent = {one, one, one, one}};
}

static void bind_output(Lowering *l, const Symbol *output, Stream shape)
{
    l->b->location = output->location;
    shape.handle = ir_name(new_temporary(l, &shape, output->type), output->name);
    shape.handle->op->as.stream.is_unknown = true;
    binding_of(l, output)->stream = shape;
}

static void bind_stated_output(Lowering *l, const Interface *in, const Symbol *output,
                               Stream stated)
{
    int formal = formal_for(in, output);
    if (formal) {
        Stream seed = stream_of(l, formal_value(l, in, formal));
        Values shown = {0};
        LIST_PUSH(l->scratch, shown, seed.handle);
        const char *wanted = is_constant(stated.rank) ? show_extents(l, &stated, &shown) : "";
        const char *declared = parameter_text(l->scratch, l->frame->routine, output);
        require_that(l, are_equal_shapes(l->b, &seed, &stated), shown,
                     "%s: 'd_%s' has shape %%S, but must have that of '%s'%s",
                     in->frame->routine->name, output->name, literal_format(l->scratch, declared),
                     wanted);
    }
    bind_output(l, output, stated);
}

static void bind_primal(Lowering *l, const Interface *in)
{
    const Routine *routine = l->frame->routine;
    LIST_EACH (item, routine->parameters) {
        const Symbol *parameter = *item;
        Binding *binding = binding_of(l, parameter);
        int formal = formal_for(in, parameter);
        if (parameter->role == PARAMETER_RESULT) {
            binding->variable = new_variable(l, parameter->type, parameter->name);
        } else if (parameter->role == PARAMETER_CONSTANT) {
            Scalars value = new_scalars(l, parameter->type->scalar_count);
            for (int i = 0; i < parameter->type->scalar_count; i++)
                value[i] = formal_value(l, in, formal + i);
            binding->variable = refer_to_values(value, parameter->type);
        } else if (!is_written_role(parameter->role)) {
            binding->stream = stream_of(l, formal_value(l, in, formal));
        } else {
            bind_output(l, parameter,
                        formal ? stream_of(l, formal_value(l, in, formal))
                               : implied_shape(l, in, parameter));
        }
    }
    LIST_EACH (item, routine->parameters) {
        Exprs stated = stated_extents(routine, *item);
        if (((*item)->role == PARAMETER_OUTPUT || (*item)->role == PARAMETER_SCATTER) &&
            stated.count)
            bind_stated_output(l, in, *item, lower_shape(l, stated, true));
    }
    hold_vouts(l, routine);
    l->b->location = routine->location;
}

static void lower_primal(Lowering *l, const Interface *in, const Routine *routine)
{
    Frame *frame = l->frame = new_frame(l, routine);
    l->b->location = routine->location;
    bind_primal(l, in);
    /* A kernel's launch takes over its bindings. */
    Binding *outputs =
        arena_copy(l->scratch, frame->bindings, sizeof(Binding) * (size_t)routine->symbol_count);
    if (routine->kind == ROUTINE_KERNEL)
        launch_kernel(l, frame);
    else if (routine->kind == ROUTINE_PIPELINE)
        (routine->cycle ? invoke_pipeline : run_pipeline)(l, frame);
    else
        launch_reduction(l, frame, false);
    LIST_EACH (item, routine->parameters) {
        const Binding *binding = &outputs[(*item)->index];
        int seed = is_written_role((*item)->role) ? formal_for(in, *item) : 0;
        if (seed && !is_value(*item))
            ir_formal_result(l->b, seed, bound_stream(l, binding).handle);
        Scalars value = seed && is_value(*item) ? load_value(l, binding->variable) : NULL;
        for (int i = 0; value && i < (*item)->type->scalar_count; i++)
            if (is_float(value[i]->type))
                ir_formal_result(l->b, seed + i, value[i]);
    }
}

static Formals formals_of_level(Lowering *l, const Entry *level, Location call)
{
    Formals formals = {0};
    LIST_EACH (parameter, level->parameters) {
        if (parameter->kind == PARAMETER_VOUT) {
            lowering_error(l, call,
                           "a gradient cannot go through a recursive pipeline that filters");
            break;
        }
        Formal formal = {value_type(parameter->type->scalar), .name = parameter->name};
        if (parameter->kind != PARAMETER_CONSTANT && parameter->kind != PARAMETER_RESULT)
            formal = (Formal){IR_STREAM, parameter->name, element_layout(l, parameter->type), 0};
        LIST_PUSH(l->scratch, formals, formal);
    }
    return formals;
}

/* Adds the primals of the levels that `caller` reaches. */
static void lower_primal_levels(Lowering *l, const Function *caller, PrimalLevels *levels)
{
    REGION_WALK (op, caller->body) {
        bool is_new = op->code == OP_INVOKE && !l->has_failed;
        LIST_EACH (known, *levels)
            is_new &= known->level != op->as.level;
        if (!is_new)
            continue;
        Function *body = NEW(l->scratch, Function);
        *body = (Function){.module = l->module, .entry = op->as.level, .keeps_slopes = true};
        LIST_PUSH(l->scratch, *levels,
                  (PrimalLevel){op->as.level, body, formals_of_level(l, op->as.level, op->location),
                                NULL});
        Lowering outer = *l;
        lower_level(l, map_get(&l->levels, op->as.level), body);
        l->b = outer.b;
        l->scratch = outer.scratch;
        l->call_places = outer.call_places;
        l->frame = outer.frame;
        lower_primal_levels(l, body, levels);
    }
}

/* The order of a gradient's sums follows from how its loops were simplified. So that it has the
 * same bits at -O0, it is always derived as if optimising. */
static const Options *options_for_primal(Lowering *l)
{
    Options *options = arena_copy(l->scratch, l->options, sizeof *options);
    options->plain = options->debug = options->check = false;
    return options;
}

void lower_gradient(Lowering *l, Frame *frame)
{
    const Routine *routine = frame->routine;
    if (l->b->function->keeps_slopes) {
        lowering_error(l, l->b->location,
                       "'%s' is a gradient, and second derivatives are not supported",
                       routine->name);
        return;
    }
    Interface in = take_apart(l, frame);
    Lowering caller = *l;
    Function primal = {.module = l->module, .entry = l->b->function->entry, .keeps_slopes = true};
    intern(&l->call_places, (const char *)&routine->location, sizeof routine->location);
    l->options = l->module->options = options_for_primal(l);
    l->b = builder_start(&primal);
    l->helpers = (Map){0};
    l->level_depth = NULL;
    lower_primal(l, &in, routine->primal);
    builder_finish(l->b);
    l->work += l->b->op_count;
    l->b = caller.b;
    l->frame = caller.frame;
    PrimalLevels levels = {0};
    lower_primal_levels(l, &primal, &levels);
    l->helpers = caller.helpers;
    l->where = caller.where;
    l->level_depth = caller.level_depth;
    l->array_bytes = caller.array_bytes;
    if (!l->has_failed && !emit_gradient(l->b, &primal, in.formals, levels, in.actuals.items)) {
        report_note(l->diagnostics, routine->location, "in the gradient '%s'", routine->name);
        l->has_failed = true;
    }
    arena_destroy(primal.arena);
    LIST_EACH (level, levels)
        arena_destroy(level->body->arena);
    l->options = l->module->options = caller.options;
    LIST_EACH (item, routine->parameters)
        if ((*item)->role == PARAMETER_RESULT)
            store_value(l, frame->bindings[(*item)->index].variable,
                        in.actuals.items + in.first[(*item)->index]);
}
