/* Decides which routines become entries, and gives each its host function. */
#include "ir/lower/lower.h"

#include "ir/lower/lowering.h"

/* Inlining may multiply the work that the source's length accounts for, but not without bound. */
enum {
    WORK_FOR_AN_ENTRY = 400000,
    WORK_FOR_A_TOKEN = 64,
    WORK_FOR_A_UNIT = 2000000,
    UNIT_WORK_FOR_A_TOKEN = 256,
    RECURSION_LIMIT = 8 * NESTING_LIMIT,
    REGION_DEPTH_LIMIT = 2 * NESTING_LIMIT + 64,
};

void lowering_error(Lowering *l, Location at, const char *format, ...)
{
    if (l->has_failed)
        return;
    l->has_failed = true;
    va_list arguments;
    va_start(arguments, format);
    l->diagnostics->cause = l->frame ? l->frame->routine->cause : NULL;
    report_error(l->diagnostics, at, "%s", arena_vformat(l->scratch, format, arguments));
    l->diagnostics->cause = NULL;
    va_end(arguments);
    const Entry *entry = l->b->function->entry;
    if (l->frame && l->frame->routine->name != entry->name && !l->frame->routine->cause)
        report_note(l->diagnostics, entry->location, "reached from '%s'", entry->name);
}

void refuse_size(Lowering *l, Location at)
{
    if (l->outermost_call.file)
        at = l->outermost_call;
    else if (at.file && at.file->is_library)
        at = l->b->location;
    lowering_error(l, at, "the code is past the limit on size once its calls are inlined");
}

bool within_limits(Lowering *l, Location at)
{
    if (++l->work + l->b->op_count > l->work_limit)
        refuse_size(l, at);
    else if (l->depth > RECURSION_LIMIT || l->b->region->depth > REGION_DEPTH_LIMIT)
        lowering_error(l, at,
                       "the code nests deeper than the limit of %d once its calls are inlined",
                       NESTING_LIMIT);
    return !l->has_failed;
}

/* Library code keeps the place of the user's call. */
void set_location(Lowering *l, Location at)
{
    const SourceFile *current = l->b->location.file;
    if (at.file && !l->in_math && (!at.file->is_library || !current || current->is_library))
        l->b->location = at;
}

Scalars new_scalars(Lowering *l, int count)
{
    l->work += count / 4;
    return NEW_ARRAY(l->scratch, Value *, count);
}

Values as_values(Scalars scalars, const DataType *type)
{
    return (Values){scalars, type ? type->scalar_count : 0, 0};
}

Frame *new_frame(Lowering *l, const Routine *routine)
{
    Frame *frame = NEW(l->scratch, Frame);
    frame->routine = routine;
    frame->bindings = NEW_ARRAY(l->scratch, Binding, routine->symbol_count);
    l->work += 2 * (int64_t)routine->symbol_count;
    return frame;
}

Binding *binding_of(const Lowering *l, const Symbol *symbol)
{
    return &l->frame->bindings[symbol->index];
}

static Attributes argument_attributes(int parameter, Leaf leaf)
{
    Attributes as = {0};
    as.argument.parameter = parameter;
    as.argument.offset = leaf.offset;
    as.argument.type = stored_type(leaf.scalar);
    return as;
}

void set_result(Lowering *l, int parameter, Value *value, Leaf leaf)
{
    Attributes as = argument_attributes(parameter, leaf);
    ir_effect(l->b, OP_RESULT, VALUES(value), &as);
}

static const char *parameter_name(const Lowering *l, int parameter)
{
    return l->b->function->entry->parameters.items[parameter].name;
}

Value *scalar_argument(Lowering *l, int parameter, Leaf leaf)
{
    Attributes as = argument_attributes(parameter, leaf);
    Value *stored = ir_op(l->b, OP_ARGUMENT, memory_value_type(as.argument.type), NO_VALUES, &as);
    return from_stored(l->b, ir_name(stored, parameter_name(l, parameter)), leaf.scalar);
}

Stream stream_argument(Lowering *l, int parameter)
{
    Attributes as = argument_attributes(parameter, WHOLE_STREAM);
    Value *handle = ir_op(l->b, OP_ARGUMENT, IR_STREAM, NO_VALUES, &as);
    return stream_of(l, ir_name(handle, parameter_name(l, parameter)));
}

static Scalars constant_argument(Lowering *l, int index, const Parameter *parameter)
{
    const Leaf *leaves = leaves_of(l, parameter->type);
    Scalars value = new_scalars(l, parameter->type->scalar_count);
    for (int i = 0; i < parameter->type->scalar_count; i++)
        value[i] = scalar_argument(l, index, leaves[i]);
    return value;
}

/* An entry, and the routine's symbol for each of its parameters. */
typedef struct {
    Entry *entry;
    const Routine *routine;
    Symbols symbols;
} Plan;

Frame *start_function(Lowering *l, const Routine *routine, Function *function)
{
    l->b = builder_start(function);
    l->scratch = arena_create();
    l->call_places = (Names){.arena = l->scratch};
    l->b->location = routine->location;
    l->where = "";
    l->array_bytes = 0;
    return l->frame = new_frame(l, routine);
}

static Frame *start_entry_function(Lowering *l, const Plan *plan, Function *function)
{
    start_function(l, plan->routine, function);
    for (int i = 0; i < plan->symbols.count; i++) {
        const Parameter *parameter = &plan->entry->parameters.items[i];
        Binding *binding = binding_of(l, plan->symbols.items[i]);
        binding->number = i;
        if (parameter->kind == PARAMETER_CONSTANT) {
            binding->variable =
                refer_to_values(constant_argument(l, i, parameter), parameter->type);
        } else if (parameter->kind == PARAMETER_RESULT) {
            binding->variable = new_variable(l, parameter->type, parameter->name);
        } else {
            binding->stream = stream_argument(l, i);
        }
    }
    return l->frame;
}

void finish_function(Lowering *l)
{
    l->work += l->b->op_count;
    l->b->function->written_calls = (int)l->call_places.count;
    builder_finish(l->b);
    arena_destroy(l->scratch);
}

static void return_variable(Lowering *l, int parameter, Reference variable)
{
    const Leaf *leaves = leaves_of(l, variable.type);
    Scalars value = load_value(l, variable);
    for (int i = 0; i < variable.type->scalar_count; i++)
        set_result(l, parameter, to_stored(l->b, value[i], leaves[i].scalar), leaves[i]);
}

void hold_vouts(Lowering *l, const Routine *pipeline)
{
    LIST_EACH (symbol, pipeline->parameters) {
        Binding *binding = binding_of(l, *symbol);
        if ((*symbol)->role == PARAMETER_VOUT) {
            binding->holder = ir_variable(l->b, binding->stream.handle);
            binding->was_replaced = ir_variable(l->b, ir_bool(l->b, false));
        }
    }
}

static void lower_pipeline_entry(Lowering *l, const Plan *plan, Frame *frame)
{
    Builder *b = l->b;
    hold_vouts(l, plan->routine);
    (plan->routine->cycle ? invoke_pipeline : run_pipeline)(l, frame);
    for (int i = 0; i < plan->symbols.count; i++) {
        const Binding *binding = binding_of(l, plan->symbols.items[i]);
        if (plan->symbols.items[i]->role != PARAMETER_VOUT)
            continue;
        ir_begin_if(b, ir_get_variable(b, binding->was_replaced));
        set_result(l, i, ir_get_variable(b, binding->holder), WHOLE_STREAM);
        ir_end(b, NO_VALUES);
    }
}

static void lower_entry_body(Lowering *l, const Plan *plan)
{
    Entry *entry = plan->entry;
    entry->body = function_create(l->module, entry);
    Frame *frame = start_entry_function(l, plan, entry->body);
    if (entry->kind == ENTRY_KERNEL)
        launch_kernel(l, frame);
    else if (entry->kind == ENTRY_PIPELINE)
        lower_pipeline_entry(l, plan, frame);
    else
        launch_reduction(l, frame, entry->kind == ENTRY_SCAN);
    for (int i = 0; i < plan->symbols.count; i++)
        if (entry->parameters.items[i].kind == PARAMETER_RESULT)
            return_variable(l, i, binding_of(l, plan->symbols.items[i])->variable);
    finish_function(l);
}

Exprs stated_extents(const Routine *routine, const Symbol *parameter)
{
    LIST_EACH (extent, parameter->extents)
        if (!*extent)
            return (Exprs){0};
    bool is_implied = routine->over && !parameter->brackets && !parameter->extents.count;
    return is_implied ? routine->over->arguments : parameter->extents;
}

static void lower_shape_functions(Lowering *l, const Plan *plan)
{
    for (int i = 0; i < plan->symbols.count; i++) {
        Parameter *parameter = &plan->entry->parameters.items[i];
        Exprs extents = stated_extents(plan->routine, plan->symbols.items[i]);
        if ((parameter->kind != PARAMETER_OUTPUT && parameter->kind != PARAMETER_SCATTER) ||
            !extents.count)
            continue;
        parameter->shape = function_create(l->module, plan->entry);
        start_entry_function(l, plan, parameter->shape);
        Stream shape = lower_shape(l, extents, false);
        ir_effect(
            l->b, OP_STATE_SHAPE,
            VALUES(shape.rank, shape.extent[0], shape.extent[1], shape.extent[2], shape.extent[3]),
            NULL);
        finish_function(l);
    }
}

static void add_parameter(Lowering *l, Plan *plan, Symbol *symbol)
{
    Arena *arena = l->module->arena;
    EntryKind kind = plan->entry->kind;
    bool is_target = symbol->role == PARAMETER_RESULT &&
                     (kind == ENTRY_REDUCTION_TO_STREAM || kind == ENTRY_SCAN);
    Parameter parameter = {
        .name = symbol->name ? symbol->name
                             : arena_format(arena, "argument%d", plan->symbols.count + 1),
        .declaration = parameter_text(arena, plan->routine, symbol),
        .kind = is_target ? PARAMETER_OUTPUT : symbol->role,
        .type = symbol->type,
        .brackets = symbol->brackets,
    };
    LIST_PUSH(arena, plan->entry->parameters, parameter);
    LIST_PUSH(arena, plan->symbols, symbol);
}

static void add_entry(Lowering *l, const Callable *callable, EntryKind kind, int64_t allowance)
{
    const Routine *routine = callable->routine;
    Entry *entry = NEW(l->module->arena, Entry);
    *entry = (Entry){
        .name = callable->name,
        .comment = callable->comment,
        .location = callable->location,
        .kind = kind,
        .is_exported = callable->is_exported,
    };
    Plan plan = {.entry = entry, .routine = routine};
    if (kind == ENTRY_SCAN) {
        add_parameter(l, &plan, routine->source);
        add_parameter(l, &plan, routine->accumulator);
    }
    LIST_EACH (symbol, routine->parameters)
        if (kind != ENTRY_SCAN || (*symbol != routine->source && *symbol != routine->accumulator))
            add_parameter(l, &plan, *symbol);
    LIST_PUSH(l->module->arena, l->module->entries, entry);
    if (kind == ENTRY_OTHER_FILE || l->has_failed)
        return;
    l->work_limit = l->work + allowance;
    lower_entry_body(l, &plan);
    lower_shape_functions(l, &plan);
    lower_wanted_levels(l);
}

static void add_entries(Lowering *l, const Callable *callable, int64_t allowance)
{
    const Routine *routine = callable->routine;
    if (!routine->body) {
        add_entry(l, callable, ENTRY_OTHER_FILE, allowance);
    } else if (routine->kind != ROUTINE_REDUCTION) {
        add_entry(l, callable, routine->kind == ROUTINE_KERNEL ? ENTRY_KERNEL : ENTRY_PIPELINE,
                  allowance);
    } else {
        add_entry(l, callable, ENTRY_REDUCTION, allowance);
        add_entry(l, callable, ENTRY_REDUCTION_TO_STREAM, allowance);
        if (callable->is_scanned)
            add_entry(l, callable, ENTRY_SCAN, allowance);
    }
}

Module *lower_unit(Names *names, Diagnostics *diagnostics, const Options *options, const Unit *unit)
{
    Types *types = types_create(names->arena);
    Checker *checker = checker_create(names, diagnostics, types, unit);
    if (options->fast_math)
        free_plain_loops(checker);
    Callables callables =
        options->instance ? check_request(checker, options->instance) : check_unit(checker);
    if (diagnostics->error_count)
        return NULL;
    Lowering l = {.names = names,
                  .diagnostics = diagnostics,
                  .options = options,
                  .types = types,
                  .module = module_create(names->arena, options, diagnostics, unit->file)};
    int64_t tokens = 0;
    LIST_EACH (declaration, unit->declarations) {
        const SourceFile *file = declaration->tokens[0].location.file;
        tokens += file && file->is_library ? 0 : declaration->token_count;
    }
    int64_t unit_limit = WORK_FOR_A_UNIT + UNIT_WORK_FOR_A_TOKEN * tokens;
    int64_t entry_limit = WORK_FOR_AN_ENTRY + WORK_FOR_A_TOKEN * tokens;
    LIST_EACH (callable, callables) {
        int64_t left = unit_limit - l.work;
        add_entries(&l, callable, left < entry_limit ? left : entry_limit);
    }
    if (!diagnostics->error_count)
        return l.module;
    module_destroy(l.module);
    return NULL;
}
