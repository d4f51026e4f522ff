/* Decides which calls stay calls. Inlining is faster, so a kernel of modest size inlines
 * everything. In a larger one, each pure helper that outweighs a call is lowered once, as a callee,
 * and the same rule then applies within it. */
#include "ir/lower/lowering.h"
#include "ir/passes/passes.h"
#include "ir/plan/options.h"
#include "ir/rewrite.h"
#include "ir/subroutine.h"

enum {
    MODEST_KERNEL = 4000,     /* ops with every call inlined; a callee gets a quarter */
    LARGEST_HELPER = 1 << 30, /* the same; past this, calls multiply without end */
    CALL_OPS = 20,
    OPS_FOR_A_SCALAR = 4, /* that is passed or returned */
    MOST_SCALARS = 64,
    MOST_ARRAY_ELEMENTS = 256, /* the CPU gives each lane a copy */
    MOST_TABLE_BYTES =
        12 << 10, /* of all callees: OpenCL's constant memory always has this spare */
    LARGEST_TRIAL = 2000,
};

typedef struct {
    Subroutine *callee; /* NULL if the helper is always inlined */
    int *sources;       /* for each of its parameters, which of the helper's scalars it takes */
    int size;
} Helper;

static int modest_size(const Lowering *l)
{
    return schedule_option(l->b, "inline", MODEST_KERNEL) / (l->b->function->callee ? 4 : 1);
}

/* The size up to which a body is inlined even in a large kernel. */
static int call_size(const Lowering *l, int scalars)
{
    return modest_size(l) ? CALL_OPS + OPS_FOR_A_SCALAR * scalars : 0;
}

static bool is_given_back(const Symbol *parameter)
{
    return is_written_role(parameter->role) && parameter->is_assigned;
}

static bool may_be_callee(Lowering *l, const Routine *routine)
{
    int64_t scalars = routine->result ? routine->result->scalar_count : 0;
    LIST_EACH (parameter, routine->parameters) {
        if ((*parameter)->brackets || (*parameter)->role == PARAMETER_VOUT)
            return false;
        scalars += (*parameter)->type->scalar_count;
    }
    InlinedSize size = inlined_size(l, routine);
    return scalars <= MOST_SCALARS && !size.needs_kernel && size.ops > call_size(l, 0);
}

static void return_scalars(Builder *b, Scalars value, const DataType *type)
{
    for (int i = 0; type && i < type->scalar_count; i++)
        ir_return(b, value[i]);
}

static Subroutine *lower_callee(Lowering *l, const Routine *routine)
{
    Lowering caller = *l;
    Subroutine *callee = subroutine_create(l->module, l->b->function->entry, routine->name);
    Frame *frame = new_frame(l, routine);
    callee->function->keeps_slopes = l->b->function->keeps_slopes && !l->in_math;
    Builder *b = l->b = builder_start(callee->function);
    b->location = routine->location;
    l->kernel = NULL;
    l->keeps_calls = inlined_size(l, routine).ops > modest_size(l);
    LIST_EACH (item, routine->parameters) {
        Scalars value = zero_value(l, (*item)->type);
        for (int i = 0; i < (*item)->type->scalar_count; i++)
            value[i] = ir_parameter(b, value[i]->type);
        bind_variable(l, &frame->bindings[(*item)->index], *item, value);
    }
    return_scalars(b, lower_body(l, frame), routine->result);
    LIST_EACH (item, routine->parameters)
        if (is_given_back(*item))
            return_scalars(b, load_value(l, frame->bindings[(*item)->index].variable),
                           (*item)->type);
    builder_finish(b);
    l->work += b->op_count;
    l->b = caller.b;
    l->kernel = caller.kernel;
    l->keeps_calls = caller.keeps_calls;
    return callee;
}

/* Whether the body is all arithmetic, with arrays that every device can give a function. */
static bool is_self_contained(Lowering *l, const Region *body)
{
    int64_t elements = 0;
    REGION_WALK (op, body) {
        const Array *array = op->code == OP_ARRAY ? &op->as.array : NULL;
        if (array && array->space == SPACE_PRIVATE) {
            elements += array->count;
        } else if (array && !map_get(&l->callee_tables, array->bits)) {
            int64_t bytes = l->callee_table_bytes + (int64_t)array->count * type_size(array->type);
            if (bytes > MOST_TABLE_BYTES)
                return false;
            l->callee_table_bytes = (int)bytes;
            map_set(l->module->arena, &l->callee_tables, array->bits, l);
        } else if (!array && !op_has(op, PURE) && !is_call(op) && !is_loop(op) &&
                   op->code != OP_IF && op->code != OP_GET && op->code != OP_SET &&
                   op->code != OP_RESULT) {
            return false;
        }
    }
    return elements <= MOST_ARRAY_ELEMENTS;
}

/* An `out` parameter's old value, above all, must not seem to be needed. */
static int *drop_unused_parameters(Arena *arena, Subroutine *callee)
{
    int *sources = NEW_ARRAY(arena, int, callee->parameters.count);
    callee->parameters.count = 0;
    REGION_EACH (op, callee->function->body) {
        if (op->code != OP_ARGUMENT)
            continue;
        sources[callee->parameters.count] = op->as.argument.parameter;
        op->as.argument.parameter = callee->parameters.count;
        callee->parameters.items[callee->parameters.count++] = op->results[0]->type;
    }
    return sources;
}

static const Helper *helper_of(Lowering *l, const Routine *routine)
{
    Helper *helper = map_get(&l->helpers, routine);
    if (helper)
        return helper;
    helper = NEW(l->module->arena, Helper);
    map_set(l->module->arena, &l->helpers, routine, helper);
    Subroutine *callee = may_be_callee(l, routine) ? lower_callee(l, routine) : NULL;
    if (!callee || l->has_failed)
        return helper;
    simplify(callee->function);
    lower_trees(callee->function);
    helper->sources = drop_unused_parameters(l->module->arena, callee);
    int scalars = callee->parameters.count + callee->results.count;
    helper->size = region_size(callee->function->body) - scalars;
    if (helper->size > call_size(l, scalars) && is_self_contained(l, callee->function->body)) {
        measure_subroutine(callee);
        helper->callee = callee;
    }
    return helper;
}

/* Whether constant arguments fold most of the helper away, as 2 does `pow`. */
static bool folds_away(Lowering *l, const Helper *helper, Values arguments)
{
    bool has_constant = false;
    LIST_EACH (argument, arguments)
        has_constant |= is_constant(*argument);
    if (!has_constant || helper->size > LARGEST_TRIAL)
        return false;
    Function trial = {.module = l->module, .entry = l->b->function->entry};
    Builder *b = builder_start(&trial);
    Value **values = NEW_ARRAY(b->arena, Value *, arguments.count);
    for (int i = 0; i < arguments.count; i++) {
        const Value *given = arguments.items[i];
        values[i] = is_constant(given)
                        ? ir_from_bits(b, given->type, constant_bits(given))
                        : ir_emit(b, OP_ARGUMENT, NO_VALUES, NULL, 1, given->type, 0)->results[0];
    }
    Values results = inline_callee(b, helper->callee, values);
    LIST_EACH (result, results)
        ir_effect(b, OP_RESULT, VALUES(*result), NULL);
    remove_dead_code(&trial);
    int size = region_size(trial.body) - results.count;
    arena_destroy(trial.arena);
    return size <= helper->size / 4;
}

static Values pick_arguments(Lowering *l, const Frame *frame, const Helper *helper)
{
    Values scalars = {0}, picked = {0};
    LIST_EACH (item, frame->routine->parameters) {
        Scalars value = load_value(l, frame->bindings[(*item)->index].variable);
        for (int i = 0; i < (*item)->type->scalar_count; i++)
            LIST_PUSH(l->scratch, scalars, value[i]);
    }
    for (int i = 0; i < helper->callee->parameters.count && scalars.count; i++)
        LIST_PUSH(l->scratch, picked, scalars.items[helper->sources[i]]);
    return picked;
}

static Scalars call_or_inline(Lowering *l, Frame *frame)
{
    const Routine *routine = frame->routine;
    const Helper *helper = l->keeps_calls && l->on_device ? helper_of(l, routine) : NULL;
    if (!helper || !helper->callee)
        return lower_body(l, frame);
    Values arguments = pick_arguments(l, frame, helper);
    if (folds_away(l, helper, arguments))
        return lower_body(l, frame);
    /* One call of its derivative then serves all the results. */
    Scalars results = helper->callee->function->keeps_slopes
                          ? ir_call(l->b, helper->callee, arguments, 0)->results
                          : ir_use_callee(l->b, helper->callee, arguments);
    Scalars next = results + (routine->result ? routine->result->scalar_count : 0);
    LIST_EACH (item, routine->parameters) {
        if (!is_given_back(*item))
            continue;
        store_value(l, frame->bindings[(*item)->index].variable, next);
        next += (*item)->type->scalar_count;
    }
    return routine->result ? results : NULL;
}

Scalars lower_call(Lowering *l, Frame *frame, Location at)
{
    bool is_outermost = !l->outermost_call.file;
    if (is_outermost) {
        l->outermost_call = at.file && !at.file->is_library ? at : l->b->location;
        l->keeps_calls = l->on_device && inlined_size(l, l->frame->routine).ops > modest_size(l);
    }
    if (l->keeps_calls && inlined_size(l, frame->routine).ops > LARGEST_HELPER)
        refuse_size(l, at);
    Scalars result = call_or_inline(l, frame);
    if (is_outermost)
        l->outermost_call = (Location){0};
    return result;
}
