/* Whole streams: extents, and a pipeline's declarations, launches and stream operations. */
#include "parser/checker.h"

#include <string.h>

bool in_pipeline(const Checker *c)
{
    const Routine *routine = c->context->routine;
    return routine && routine->kind == ROUTINE_PIPELINE && !c->context->in_signature;
}

static bool is_call_of(const Expr *expr, const char *name)
{
    return expr->kind == EXPR_CALL && expr->left->kind == EXPR_NAME &&
           strcmp(expr->left->text, name) == 0;
}

Expr *check_stream_parameter(Checker *c, Expr *expr, const char *function)
{
    Symbol *symbol = expr->kind == EXPR_NAME ? look_up(c, expr->text) : NULL;
    bool is_value =
        symbol &&
        (symbol->role == PARAMETER_CONSTANT ||
         (symbol->role == PARAMETER_RESULT && c->context->routine->kind == ROUTINE_PIPELINE));
    /* A helper's plain parameter may have been given a stream's element, whose position it keeps.
     */
    bool may_be_element = symbol && symbol->is_parameter && c->context->is_brook && !in_pipeline(c);
    if (symbol && symbol->kind != SYMBOL_INVALID && (!is_value || may_be_element)) {
        expr->symbol = symbol;
        return typed(expr, symbol->type);
    }
    expr = check_expression(c, expr);
    if (is_valid(expr) && expr->category != CATEGORY_STREAM)
        return refuse(c, expr, "'%s' needs the name of a stream", function);
    return require_stored(c, expr);
}

static Expr *check_extent(Checker *c, Expr *expr)
{
    bool is_batch = is_call_of(expr, "batchof") && !look_up(c, expr->left->text);
    if (is_batch || is_call_of(expr, "shapeof")) {
        const char *name = expr->left->text;
        if (!has_argument_count(c, expr, name, 1))
            return invalid(expr);
        expr->kind = is_batch ? EXPR_BATCHOF : EXPR_SHAPEOF;
        expr->left = check_stream_parameter(c, expr->arguments.items[0], name);
        expr->arguments = (Exprs){0};
        return is_valid(expr->left) ? typed(expr, NULL) : invalid(expr);
    }
    expr = check_number(c, expr);
    if (!is_valid(expr))
        return expr;
    if (expr->type->count > 1 || is_real_scalar(expr->type->scalar))
        return refuse(c, expr, "an extent must be an integer, not '%s'", type_name_of(c, expr));
    int64_t value;
    if (evaluate_integer(expr, &value) && (value < 0 || value > INT32_MAX))
        return refuse(c, expr, "an extent must be from 0 to the limit of 2^31 - 1");
    return convert_scalars(c, expr, promoted_scalar(expr->type->scalar));
}

bool check_extents(Checker *c, Exprs *extents, Location at)
{
    bool is_sound = true;
    LIST_EACH (extent, *extents)
        if (*extent) {
            *extent = check_extent(c, *extent);
            is_sound &= is_valid(*extent);
        }
    if (is_sound && extents->count > RANK_LIMIT) {
        report_error(c->diagnostics, at, "a stream has at most four axes");
        is_sound = false;
    }
    if (!is_sound)
        *extents = (Exprs){0};
    return is_sound;
}

static bool check_iterator(Checker *c, const Declarator *declarator, const DataType *type)
{
    Expr *range = declarator->initialiser;
    if (!type || type->kind != DATA_NUMBER || type->scalar != SCALAR_FLOAT) {
        report_error(c->diagnostics, declarator->location,
                     "an iterator holds float, float2, float3 or float4");
        return false;
    }
    if (!range || !is_call_of(range, "iter")) {
        report_error(c->diagnostics, declarator->location, "an iterator needs '= iter(lo, hi)'");
        return false;
    }
    bool is_sound = has_argument_count(c, range, "iter", 2);
    LIST_EACH (end, range->arguments) {
        *end = convert_to(c, check_number(c, *end), type);
        is_sound &= is_valid(*end);
    }
    return is_sound;
}

static bool check_mark(Checker *c, Expr *mark, bool is_iterator)
{
    if (!mark)
        return true;
    if (!is_stored_mark(mark))
        return is_valid(refuse(c, mark,
                               "a pipeline's stream can only be marked ': stored'; an edge rule "
                               "goes on the parameter that reads it"));
    return !is_iterator || is_valid(refuse(c, mark, "an iterator has no memory to be stored in"));
}

void check_stream_declaration(Checker *c, Declarator *declarator, Specified specified)
{
    bool is_iterator = specified.words & WORD_ITER;
    const char *fault = NULL;
    if (!c->context->routine)
        fault = "device code cannot use a global stream; pass it as a parameter";
    else if (!in_pipeline(c))
        fault = "only pipelines and host code can declare streams";
    else if (specified.words & WORD_STATIC)
        fault = "a stream cannot be static";
    else if (declarator->dimensions.count || (specified.type && specified.type->kind == DATA_ARRAY))
        fault = "a stream cannot be an array, or have arrays as elements";
    else if (!declarator->extents.count)
        fault = "this stream needs extents, such as <n> or <shapeof(s)>";
    else if (declarator->initialiser && !is_iterator)
        fault =
            "a stream with extents starts as zeros; assign to it afterwards, or declare it 'auto'";
    if (fault)
        report_error(c->diagnostics, declarator->location, "%s", fault);
    bool is_sound = !fault && require_complete(c, specified.type, declarator) &&
                    check_extents(c, &declarator->extents, declarator->location) &&
                    check_mark(c, declarator->mark, is_iterator) &&
                    (!is_iterator || check_iterator(c, declarator, specified.type));
    Symbol *symbol = declare_symbol(c, is_sound ? SYMBOL_STREAM : SYMBOL_INVALID, declarator->name,
                                    declarator->location);
    symbol->type = specified.type;
    symbol->role = is_iterator ? PARAMETER_ITERATOR : PARAMETER_OUTPUT;
    symbol->extents = declarator->extents;
    symbol->declaration = declarator->location;
    declarator->symbol = symbol;
}

void declare_computed_stream(Checker *c, Declarator *declarator, Specified specified)
{
    Expr *value = declarator->initialiser;
    if (specified.words & (WORD_STATIC | WORD_ITER))
        refuse(c, value, "a stream that is computed cannot be static, or an iterator");
    else
        value = compute_stream(c, value, specified.type);
    check_mark(c, declarator->mark, false);
    Symbol *symbol = declare_symbol(c, is_valid(value) ? SYMBOL_STREAM : SYMBOL_INVALID,
                                    declarator->name, declarator->location);
    symbol->type = specified.type;
    symbol->role = PARAMETER_OUTPUT;
    symbol->initialiser = value;
    symbol->declaration = declarator->location;
    declarator->symbol = symbol;
    declarator->is_stream = true;
}

/* `type` is NULL if any element will do. An expression is converted to it. */
bool require_stream(Checker *c, Expr *argument, const DataType *type, bool is_written)
{
    if (!is_valid(argument))
        return false;
    if (argument->kind == EXPR_COMPUTED) {
        if (is_written)
            refuse(c, argument, "an expression of streams can only be read");
        else
            *argument = *compute_stream(c, arena_copy(c->arena, argument, sizeof *argument),
                                        type ? type : argument->type);
        return is_valid(argument);
    }
    if (is_stream_choice(argument))
        return require_stream(c, argument->left, type, is_written) &&
               require_stream(c, argument->right, type, is_written);
    Symbol *symbol = root_symbol(argument);
    if (argument->category != CATEGORY_STREAM)
        refuse(c, argument, "a stream is needed here, not '%s'", type_name_of(c, argument));
    else if (type && argument->type != type)
        refuse(c, argument, "'%s' is a stream of '%s', but '%s' is needed", symbol->name,
               type_name_of(c, argument), type_text(c->types, type));
    else if (is_written && !is_written_role(symbol->role))
        refuse(c, argument, "cannot write to '%s': %s are read-only", symbol->name,
               symbol->role == PARAMETER_ITERATOR ? "iterators" : "a pipeline's inputs");
    else
        symbol->is_written |= is_written;
    return is_valid(argument);
}

/* A stream whose handle the pipeline may replace. */
static bool require_own_stream(Checker *c, Expr *argument, const char *purpose, bool may_be_vout)
{
    if (is_stream_choice(argument))
        return require_own_stream(c, argument->left, purpose, may_be_vout) &&
               require_own_stream(c, argument->right, purpose, may_be_vout);
    Symbol *symbol = root_symbol(argument);
    if (argument->kind == EXPR_NAME &&
        (!symbol->is_parameter || (may_be_vout && symbol->role == PARAMETER_VOUT))) {
        symbol->is_assigned = true;
        return true;
    }
    refuse(c, argument, "%s needs a whole stream that this pipeline declared%s", purpose,
           may_be_vout ? ", or its vout parameter" : "");
    return false;
}

static bool check_result_argument(Checker *c, Expr *argument, const Symbol *parameter)
{
    if (!is_valid(require_value(c, argument)) || !require_writable(c, argument))
        return false;
    bool is_convertible = is_number(argument) && parameter->type->kind == DATA_NUMBER &&
                          argument->type->count == parameter->type->count;
    if (!is_convertible && argument->type != parameter->type)
        refuse(c, argument, "a result of '%s' cannot go to '%s'",
               type_text(c->types, parameter->type), type_name_of(c, argument));
    return is_valid(argument);
}

static bool check_launch_argument(Checker *c, Expr **argument, const Routine *routine,
                                  const Symbol *parameter)
{
    if (parameter->role == PARAMETER_CONSTANT) {
        *argument = convert_to(c, require_value(c, *argument), parameter->type);
        return is_valid(*argument);
    }
    if (parameter->role == PARAMETER_RESULT &&
        (routine->kind == ROUTINE_PIPELINE || (*argument)->category != CATEGORY_STREAM))
        return check_result_argument(c, *argument, parameter);
    return require_stream(c, *argument, parameter->type, is_written_role(parameter->role)) &&
           (parameter->role != PARAMETER_VOUT || require_own_stream(c, *argument, "a vout", true));
}

/* The stream whose shape this one was declared to have, or itself. */
static const Symbol *shape_origin(const Symbol *stream)
{
    for (int step = 0; step < NESTING_LIMIT && stream->extents.count == 1; step++) {
        const Expr *extent = stream->extents.items[0];
        if (!extent || extent->kind != EXPR_SHAPEOF || extent->left->kind != EXPR_NAME ||
            !extent->left->symbol)
            break;
        stream = extent->left->symbol;
    }
    return stream;
}

/* 0 if it is not known. */
static int stated_rank(const Symbol *stream)
{
    stream = shape_origin(stream);
    LIST_EACH (extent, stream->extents)
        if (*extent && ((*extent)->kind == EXPR_SHAPEOF || (*extent)->kind == EXPR_BATCHOF))
            return 0;
    return stream->extents.count;
}

static Symbol *named_stream(const Expr *argument)
{
    return argument->kind == EXPR_NAME && argument->category == CATEGORY_STREAM ? argument->symbol
                                                                                : NULL;
}

static bool runs_over_rows_of(const Expr *call, const Symbol *source)
{
    for (int i = 0; i < call->arguments.count; i++) {
        const Symbol *stream = named_stream(call->arguments.items[i]);
        if (stream && !call->routine->parameters.items[i]->brackets && stream != source &&
            (stated_rank(stream) > 1 || shape_origin(stream) == shape_origin(source)))
            return true;
        if (stream == source && !call->routine->parameters.items[i]->brackets)
            return true;
    }
    return false;
}

/* <r> as a target holds one value for each row, but as an input one for each column. */
void warn_about_repeated_rows(Checker *c, const Expr *call)
{
    const Routine *routine = call->routine;
    Symbol *source = NULL;
    for (int i = 0; i < call->arguments.count; i++) {
        const Symbol *parameter = routine->parameters.items[i],
                     *stream = named_stream(call->arguments.items[i]);
        if (parameter == routine->source)
            source = named_stream(call->arguments.items[i]);
        if (routine->kind == ROUTINE_KERNEL && parameter->role == PARAMETER_INPUT && stream &&
            stream->reduced_from && runs_over_rows_of(call, stream->reduced_from))
            report_warning(
                c->diagnostics, WARNING_REPEATED_ROWS, call->arguments.items[i]->location,
                "'%s' holds one value for each row of '%s', but here it repeats down the "
                "rows; declare it <rows, 1> to repeat it along them",
                stream->name, stream->reduced_from->name);
    }
    for (int i = 0; i < call->arguments.count; i++) {
        Symbol *stream = named_stream(call->arguments.items[i]);
        const Symbol *parameter = routine->parameters.items[i];
        if (!stream || !is_written_role(parameter->role))
            continue;
        int64_t extent = 0;
        bool is_column =
            stated_rank(stream) == 1 && shape_origin(stream)->extents.items[0] &&
            !(evaluate_integer(shape_origin(stream)->extents.items[0], &extent) && extent == 1);
        stream->reduced_from = source && is_column && stated_rank(source) != 1 ? source : NULL;
    }
}

Expr *check_launch(Checker *c, Expr *call, Routine *routine)
{
    bool is_sound = true;
    for (int i = 0; i < call->arguments.count; i++)
        if (!check_launch_argument(c, &call->arguments.items[i], routine,
                                   routine->parameters.items[i])) {
            note_parameter(c, routine->parameters.items[i]);
            is_sound = false;
        }
    if (!is_sound)
        return invalid(call);
    if (call->kind != EXPR_SCAN) {
        call->kind = EXPR_LAUNCH;
        warn_about_repeated_rows(c, call);
    }
    return typed(call, NULL);
}

int scan_argument_index(const Routine *reduction, int parameter)
{
    int extras = 0;
    for (int i = 0; i <= parameter; i++) {
        ParameterKind role = reduction->parameters.items[i]->role;
        if (role == PARAMETER_CONSTANT || role == PARAMETER_GATHER)
            extras++;
        else if (i == parameter)
            return role == PARAMETER_RESULT;
    }
    return 1 + extras;
}

/* streamScan(op, src, dst, extras...) */
static Expr *check_scan(Checker *c, Expr *call)
{
    Exprs given = call->arguments;
    if (given.count < 3 && !has_argument_count(c, call, "streamScan", 3))
        return invalid(call);
    Expr *name = given.items[0];
    const Symbol *symbol = name->kind == EXPR_NAME || name->kind == EXPR_INSTANCE
                               ? look_up_function(c, name->text)
                               : NULL;
    if (symbol && symbol->kind == SYMBOL_INVALID)
        return invalid(call);
    Routine *routine = symbol && symbol->kind == SYMBOL_ROUTINE ? symbol->routine : NULL;
    if (!routine || routine->kind != ROUTINE_REDUCTION || !routine->body)
        return refuse(c, name, "'streamScan' needs the name of a reduce function");
    if (!find_routine(c, name) ||
        !has_argument_count(c, call, "streamScan", routine->parameters.count + 1))
        return invalid(call);
    call->kind = EXPR_SCAN;
    call->arguments = (Exprs){0};
    for (int i = 0; i < routine->parameters.count; i++) {
        int place = scan_argument_index(routine, i);
        if (place >= routine->parameters.count)
            return refuse(c, name, "'streamScan' needs the name of a reduce function");
        Expr *argument = check_expression(c, given.items[1 + place]);
        if (!is_valid(argument) || (place == 1 && !require_stream(c, argument, NULL, true)))
            return invalid(call);
        LIST_PUSH(c->arena, call->arguments, argument);
    }
    routine = instantiate_for_call(c, routine, name, call->arguments);
    return routine && note_call(c, call, routine) ? check_launch(c, call, routine) : invalid(call);
}

Expr *check_stream_operation(Checker *c, Expr *call)
{
    const Builtin *builtin = call->builtin;
    if (!in_pipeline(c))
        return refuse(c, call, "only host code and pipelines can call '%s'", builtin->name);
    if (builtin->code == BUILTIN_STREAM_SCAN)
        return check_scan(c, call);
    if (call->arguments.count != 1 && !has_argument_count(c, call, builtin->name, 2))
        return invalid(call);
    const DataType *type = NULL;
    LIST_EACH (argument, call->arguments) {
        *argument = check_expression(c, *argument);
        if (!require_stream(c, *argument, type, !type || builtin->code != BUILTIN_STREAM_COPY) ||
            (builtin->code == BUILTIN_STREAM_SWAP &&
             !require_own_stream(c, *argument, "'streamSwap'", false)))
            return invalid(call);
        type = builtin->code == BUILTIN_STREAM_SORT ? NULL : (*argument)->type;
    }
    Expr *keys = call->arguments.items[0];
    if (builtin->code == BUILTIN_STREAM_SORT &&
        (keys->type->kind != DATA_NUMBER || keys->type->count > 1))
        return refuse(c, keys, "the keys of 'streamSort' must be scalars, not '%s'",
                      type_name_of(c, keys));
    return typed(call, NULL);
}
