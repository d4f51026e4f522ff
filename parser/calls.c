/* Sorts calls into constructors, built-ins, helpers and launches, and checks the first and third.
 */
#include "parser/checker.h"

#include <string.h>

bool has_argument_count(Checker *c, const Expr *call, const char *name, int count)
{
    int given = call->arguments.count;
    if (given == count)
        return true;
    report_error(c->diagnostics,
                 given > count ? call->arguments.items[count]->location : call->location,
                 "too %s arguments to '%s': expected %d, have %d", given > count ? "many" : "few",
                 name, count, given);
    return false;
}

void note_parameter(Checker *c, const Symbol *parameter)
{
    report_note(c->diagnostics, parameter->declaration, "the parameter is declared here");
}

Expr *construct_vector(Checker *c, Expr *call, const DataType *type)
{
    int width = 0;
    LIST_EACH (argument, call->arguments)
        width += (*argument)->type->count;
    Expr *only = call->arguments.count == 1 ? call->arguments.items[0] : NULL;
    if (only &&
        (width == 1 || width == type->count || (width > type->count && narrows_silently(c, only))))
        return cast_to(c, only, type, call->location);
    if (width != type->count)
        return refuse(c, call, "'%s' needs %d component%s, but is given %d", type->name,
                      type->count, type->count == 1 ? "" : "s", width);
    LIST_EACH (argument, call->arguments)
        *argument = convert_scalars(c, *argument, type->scalar);
    call->kind = EXPR_CONSTRUCT;
    call->left = NULL;
    return typed(call, type);
}

static Expr *check_constructor(Checker *c, Expr *call, const DataType *type)
{
    if (type->kind != DATA_NUMBER && !type->is_matrix)
        return refuse(c, call, "'%s' has no constructor; write (%s){...}",
                      type_text(c->types, type), type_text(c->types, type));
    bool is_sound = true;
    LIST_EACH (argument, call->arguments) {
        *argument = check_operand(c, *argument);
        if (!type->is_matrix)
            *argument = require_number(c, *argument);
        is_sound &= is_valid(*argument);
    }
    if (!is_sound)
        return invalid(call);
    return type->is_matrix ? construct_matrix(c, call, type) : construct_vector(c, call, type);
}

/* A gather parameter takes a gather, a scatter, a local array, or a row of one. */
static Expr *check_array_argument(Checker *c, Expr *argument, const Symbol *parameter)
{
    const DataType *element = argument->type;
    int rank = 0;
    if (argument->category == CATEGORY_GATHER) {
        rank = argument->symbol->brackets - argument->arguments.count;
        argument->symbol->read_count--;
    }
    for (; element && element->kind == DATA_ARRAY; element = element->element) {
        Expr *stated = rank < parameter->extents.count ? parameter->extents.items[rank] : NULL;
        int64_t count;
        if (stated && evaluate_integer(stated, &count) && count != element->count)
            return refuse(c, argument, "this array has %d elements where the parameter states %lld",
                          element->count, (long long)count);
        rank++;
    }
    if (!rank || !root_symbol(argument))
        return refuse(c, argument, "a gather or an array variable is needed here");
    if (rank != parameter->brackets || !loads_alike(element, parameter->type))
        return refuse(c, argument, "this has %d ax%cs of '%s', but the parameter has %d of '%s'",
                      rank, rank == 1 ? 'i' : 'e', type_text(c->types, element),
                      parameter->brackets, type_text(c->types, parameter->type));
    return parameter->role != PARAMETER_SCATTER || require_writable(c, argument)
               ? argument
               : invalid(argument);
}

static Expr *check_argument(Checker *c, Expr *argument, const Symbol *parameter)
{
    if (parameter->brackets && argument->category != CATEGORY_STREAM)
        return check_array_argument(c, argument, parameter);
    if (!is_valid(require_value(c, argument)))
        return argument;
    if (!is_written_role(parameter->role))
        return convert_to(c, argument, parameter->type);
    if (!require_writable(c, argument))
        return invalid(argument);
    if (parameter->role == PARAMETER_VOUT &&
        (argument->kind != EXPR_NAME || argument->symbol->role != PARAMETER_VOUT ||
         argument->type != parameter->type))
        return refuse(c, argument, "a vout parameter of '%s' is needed here",
                      type_text(c->types, parameter->type));
    if (parameter->role == PARAMETER_VOUT)
        argument->symbol->is_written = true;
    bool is_convertible = is_number(argument) && parameter->type->kind == DATA_NUMBER &&
                          (argument->type->count == parameter->type->count || c->context->is_brook);
    if (!is_convertible && !loads_alike(argument->type, parameter->type))
        return refuse(c, argument, "an 'out' parameter of '%s' cannot be copied back to '%s'",
                      type_text(c->types, parameter->type), type_name_of(c, argument));
    return argument;
}

static Expr *check_helper_call(Checker *c, Expr *call, const Routine *routine)
{
    bool is_sound = true;
    for (int i = 0; i < call->arguments.count; i++) {
        Expr **argument = &call->arguments.items[i];
        *argument = check_argument(c, *argument, routine->parameters.items[i]);
        if (!is_valid(*argument))
            note_parameter(c, routine->parameters.items[i]);
        is_sound &= is_valid(*argument);
    }
    typed(call, routine->result)->is_cheap = false;
    return is_sound ? call : invalid(call);
}

bool note_call(Checker *c, Expr *call, Routine *routine)
{
    CheckContext *context = c->context;
    /* An instance that is never run is not checked, which lets a recursive template end. */
    bool may_run = !context->typeof_depth && !(context->cause && context->dead_depth);
    call->routine = routine;
    if (may_run || routine->has_auto_result)
        queue_body(c, routine);
    if (routine->has_auto_result)
        check_body_now(c, routine);
    if (routine->has_auto_result && !routine->result) {
        if (routine->progress == BODY_BEGUN)
            refuse(c, call, "this call to '%s' is recursive, which only a pipeline may be",
                   routine->name);
        return false;
    }
    if (may_run)
        LIST_PUSH(c->arena, context->routine->calls, call);
    return true;
}

static Expr *check_routine_call(Checker *c, Expr *call, Routine *routine)
{
    bool is_sound = true, has_stream = false;
    LIST_EACH (argument, call->arguments) {
        *argument = check_expression(c, *argument);
        is_sound &= is_valid(*argument);
        has_stream |= (*argument)->category == CATEGORY_STREAM;
    }
    if (!c->context->routine)
        return refuse(c, call, "a constant's value cannot call '%s'", routine->name);
    if (routine->kind == ROUTINE_PIPELINE && !in_pipeline(c))
        return refuse(c, call, "only host code and pipelines can call the pipeline '%s'",
                      routine->name);
    if (!routine->body)
        return refuse(
            c, call,
            "device code can call '%s' only if its body is in this file or an included one",
            routine->name);
    routine->is_called = true;
    if (!has_argument_count(c, call, call->left->text, routine->parameters.count)) {
        report_note(c->diagnostics, routine->location, "'%s' is declared here", routine->name);
        return invalid(call);
    }
    for (int i = 0; routine->is_helper && i < call->arguments.count; i++) {
        const Symbol *parameter = routine->parameters.items[i];
        if (!parameter->brackets && !is_written_role(parameter->role))
            call->arguments.items[i] = as_element(c, call->arguments.items[i]);
    }
    routine = is_sound ? instantiate_for_call(c, routine, call->left, call->arguments) : NULL;
    call->left = NULL;
    if (!routine || !note_call(c, call, routine))
        return invalid(call);
    if (routine->kind == ROUTINE_PIPELINE || (has_stream && !routine->is_helper))
        return check_launch(c, call, routine);
    return check_helper_call(c, call, routine);
}

static Expr *check_undeclared_call(Checker *c, Expr *call, const char *name)
{
    const Builtin *builtin = find_builtin(name);
    if (!builtin && c->context->is_brook && (strcmp(name, "len") == 0 || strcmp(name, "frc") == 0))
        builtin = find_builtin(name[0] == 'l' ? "length" : "frac");
    if (builtin)
        return check_builtin(c, call, builtin, false);
    size_t length = strlen(name);
    builtin =
        name[length - 1] == 'f' ? find_builtin(arena_string(c->arena, name, length - 1)) : NULL;
    if (builtin && (builtin->form == FORM_REAL || builtin->code <= BUILTIN_MODF))
        return check_builtin(c, call, builtin, true);
    if (strcmp(name, "shapeof") == 0 || strcmp(name, "batchof") == 0)
        return refuse(
            c, call, "%s() stands only in a list of extents; extent() gives them as an int4", name);
    if (strcmp(name, "streamRead") == 0 || strcmp(name, "streamWrite") == 0 ||
        strcmp(name, "streamPrint") == 0)
        return refuse(c, call, "only host code can call '%s'", name);
    report_unknown_name(c, call->left->location, name, WANT_FUNCTION);
    return invalid(call);
}

Expr *check_call(Checker *c, Expr *call)
{
    if (call->left->kind == EXPR_MEMBER)
        return check_view(c, call);
    if (call->left->kind == EXPR_TYPE) {
        const DataType *type = check_type(c, call->left);
        return type ? check_constructor(c, call, type) : invalid(call);
    }
    if (call->left->kind == EXPR_INSTANCE) {
        Routine *pattern = find_routine(c, call->left);
        return pattern ? check_routine_call(c, call, pattern) : invalid(call);
    }
    if (call->left->kind != EXPR_NAME)
        return refuse(c, call->left, "only a function's name can be called");
    const char *name = call->left->text;
    const Symbol *value = look_up(c, name), *symbol = look_up_function(c, name);
    if (symbol && symbol->kind == SYMBOL_INVALID)
        return invalid(call);
    if (symbol && symbol->kind == SYMBOL_ROUTINE)
        return check_routine_call(c, call, symbol->routine);
    const DataType *type =
        symbol && symbol->kind == SYMBOL_TYPE ? symbol->type : predefined_type(c->types, name);
    if (type)
        return check_constructor(c, call, type);
    if (!value || find_builtin(name))
        return check_undeclared_call(c, call, name);
    refuse(c, call->left, "'%s' is not a function", name);
    report_note(c->diagnostics, value->location, "'%s' is declared here", name);
    return invalid(call);
}
