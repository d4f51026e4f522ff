/* Calls of recursive pipelines, and their levels (ir/recursion.h). A level's parameters are the
 * depth, the pipeline's streams and the scalars of its constants, then what it gives back: the
 * scalars of its reduced values, and for each vout the stream and whether that is a new one. */
#include "ir/recursion.h"
#include "ir/lower/lowering.h"

/* A scalar travels as it is once loaded, since a call rounds nothing. */
static Scalar passed_scalar(Scalar scalar)
{
    static const Scalar BY_TYPE[] = {[IR_BOOL] = SCALAR_INT,
                                     [IR_I32] = SCALAR_INT,
                                     [IR_I64] = SCALAR_LONG,
                                     [IR_F32] = SCALAR_FLOAT,
                                     [IR_F64] = SCALAR_DOUBLE};
    return BY_TYPE[value_type(scalar)];
}

static Value *to_passed(Lowering *l, Value *value, Scalar scalar)
{
    return is_float(value->type) ? value
                                 : convert_scalar(l->b, value, scalar, passed_scalar(scalar));
}

static Value *from_passed(Lowering *l, Value *value, Scalar scalar)
{
    return is_float(value->type) ? value
                                 : convert_scalar(l->b, value, passed_scalar(scalar), scalar);
}

static void add_parameter(Lowering *l, Entry *level, const char *name, ParameterKind kind,
                          const DataType *type)
{
    LIST_PUSH(l->module->arena, level->parameters,
              (Parameter){.name = name, .declaration = name, .kind = kind, .type = type});
}

static void add_scalars(Lowering *l, Entry *level, const Symbol *symbol)
{
    const Leaf *leaves = leaves_of(l, symbol->type);
    for (int i = 0; i < symbol->type->scalar_count; i++)
        add_parameter(l, level, symbol->name, symbol->role,
                      number_type(l->types, passed_scalar(leaves[i].scalar), 1));
}

static Entry *level_of(Lowering *l, const Routine *routine)
{
    Entry *level = map_get(&l->levels, routine);
    if (level)
        return level;
    const DataType *integer = number_type(l->types, SCALAR_INT, 1);
    level = level_create(l->module, routine->name, routine->location);
    map_set(l->module->arena, &l->levels, routine, level);
    map_set(l->module->arena, &l->levels, level, (void *)routine);
    LIST_PUSH(l->module->arena, l->wanted_levels, routine);
    add_parameter(l, level, "depth", PARAMETER_CONSTANT, integer);
    LIST_EACH (item, routine->parameters)
        if ((*item)->role == PARAMETER_CONSTANT)
            add_scalars(l, level, *item);
        else if ((*item)->role != PARAMETER_RESULT)
            add_parameter(l, level, (*item)->name, (*item)->role, (*item)->type);
    LIST_EACH (item, routine->parameters) {
        if ((*item)->role == PARAMETER_RESULT)
            add_scalars(l, level, *item);
        if ((*item)->role != PARAMETER_VOUT)
            continue;
        add_parameter(l, level, (*item)->name, PARAMETER_RESULT, NULL);
        add_parameter(l, level, "is_new", PARAMETER_RESULT, integer);
    }
    return level;
}

/* Counts the calls within a cycle since it was entered. */
static Value *depth_of_call(Lowering *l, const Routine *callee)
{
    if (!l->level_depth || l->frame->routine->cycle != callee->cycle)
        return ir_i32(l->b, 0);
    require_that(l, ir_with(l->b, OP_LT, l->level_depth, RECURSION_DEPTH_LIMIT), NO_VALUES,
                 "this call of '%s' is past the limit of %d on the depth of recursion",
                 callee->name, RECURSION_DEPTH_LIMIT);
    return ir_with(l->b, OP_ADD, l->level_depth, 1);
}

static void take_results(Lowering *l, const Frame *frame, Value *const *next)
{
    Builder *b = l->b;
    LIST_EACH (item, frame->routine->parameters) {
        const DataType *type = (*item)->type;
        const Binding *binding = &frame->bindings[(*item)->index];
        if ((*item)->role == PARAMETER_RESULT) {
            const Leaf *leaves = leaves_of(l, type);
            Scalars value = new_scalars(l, type->scalar_count);
            for (int i = 0; i < type->scalar_count; i++)
                value[i] = from_passed(l, *next++, leaves[i].scalar);
            store_value(l, binding->variable,
                        convert_value(l, value, loaded_type(l->types, type),
                                      referred_type(l, &binding->variable)));
        } else if ((*item)->role == PARAMETER_VOUT) {
            ir_set_variable(b, binding->holder, *next++);
            Value *is_new = from_passed(l, *next++, SCALAR_BOOL);
            if (binding->was_replaced)
                ir_set_variable(b, binding->was_replaced,
                                ir_or(b, is_new, ir_get_variable(b, binding->was_replaced)));
        }
    }
}

void invoke_pipeline(Lowering *l, Frame *frame)
{
    const Routine *routine = frame->routine;
    Values arguments = {0};
    LIST_PUSH(l->scratch, arguments, depth_of_call(l, routine));
    check_arguments(l, frame);
    LIST_EACH (item, routine->parameters) {
        const Binding *binding = &frame->bindings[(*item)->index];
        if ((*item)->role == PARAMETER_CONSTANT) {
            const Leaf *leaves = leaves_of(l, (*item)->type);
            for (int i = 0; i < (*item)->type->scalar_count; i++)
                LIST_PUSH(l->scratch, arguments,
                          to_passed(l, binding->variable.values[i], leaves[i].scalar));
        } else if ((*item)->role != PARAMETER_RESULT) {
            LIST_PUSH(l->scratch, arguments, binding->stream.handle);
        }
    }
    take_results(l, frame, ir_invoke(l->b, level_of(l, routine), arguments)->results);
}

static Value *take_scalar(Lowering *l, int index, Scalar scalar)
{
    return from_passed(l, scalar_argument(l, index, (Leaf){passed_scalar(scalar), 0}), scalar);
}

static void give_scalar(Lowering *l, int index, Value *value, Scalar scalar)
{
    set_result(l, index, to_passed(l, value, scalar), (Leaf){passed_scalar(scalar), 0});
}

/* Gives the number of the first result. */
static int bind_level(Lowering *l, const Routine *routine)
{
    int next = 0;
    l->level_depth = take_scalar(l, next++, SCALAR_INT);
    LIST_EACH (item, routine->parameters) {
        const DataType *type = (*item)->type;
        Binding *binding = binding_of(l, *item);
        if ((*item)->role == PARAMETER_CONSTANT) {
            const Leaf *leaves = leaves_of(l, type);
            Scalars value = new_scalars(l, type->scalar_count);
            for (int i = 0; i < type->scalar_count; i++)
                value[i] = take_scalar(l, next++, leaves[i].scalar);
            binding->variable = refer_to_values(value, type);
        } else if ((*item)->role == PARAMETER_RESULT) {
            binding->variable = new_variable(l, type, (*item)->name);
        } else {
            binding->stream = stream_argument(l, next++);
        }
    }
    hold_vouts(l, routine);
    return next;
}

void lower_level(Lowering *l, const Routine *routine, Function *body)
{
    Frame *frame = start_function(l, routine, body);
    int next = bind_level(l, routine);
    run_pipeline(l, frame);
    LIST_EACH (item, routine->parameters) {
        const Binding *binding = binding_of(l, *item);
        if ((*item)->role == PARAMETER_RESULT) {
            const Leaf *leaves = leaves_of(l, (*item)->type);
            Scalars value = load_value(l, binding->variable);
            for (int i = 0; i < (*item)->type->scalar_count; i++)
                give_scalar(l, next++, value[i], leaves[i].scalar);
        } else if ((*item)->role == PARAMETER_VOUT) {
            set_result(l, next++, ir_get_variable(l->b, binding->holder), WHOLE_STREAM);
            give_scalar(l, next++, ir_get_variable(l->b, binding->was_replaced), SCALAR_BOOL);
        }
    }
    l->level_depth = NULL;
    finish_function(l);
}

void lower_wanted_levels(Lowering *l)
{
    while (l->wanted_levels.count && !l->has_failed) {
        const Routine *routine = l->wanted_levels.items[--l->wanted_levels.count];
        Entry *level = level_of(l, routine);
        level->body = function_create(l->module, level);
        lower_level(l, routine, level->body);
    }
}
