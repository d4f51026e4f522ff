/* `using g = gradient(f, names...)` declares a pipeline whose parameters follow from those of `f`.
 * Its body is empty: lowering derives it. */
#include "parser/checker.h"

#include <string.h>

bool is_gradient_call(const Expr *expr)
{
    return expr->kind == EXPR_CALL && expr->left->kind == EXPR_NAME &&
           strcmp(expr->left->text, "gradient") == 0;
}

static bool has_reals(const DataType *type)
{
    LIST_EACH (field, type->fields)
        if (has_reals(field->type))
            return true;
    return type->kind == DATA_ARRAY ? has_reals(type->element)
                                    : type->kind == DATA_NUMBER && is_real_scalar(type->scalar);
}

const DataType *derivative_type(Types *types, const DataType *type)
{
    if (type->kind == DATA_NUMBER)
        return loaded_type(types, type);
    if (type->kind == DATA_ARRAY)
        return array_type(types, derivative_type(types, type->element), type->count);
    DataType *derived = map_get(&types->derivatives, type);
    if (derived)
        return derived;
    const char *name = type->name ? type->name : type->tag ? type->tag : "struct";
    derived = NEW(types->arena, DataType);
    *derived = (DataType){.kind = DATA_STRUCT, .name = arena_format(types->arena, "d_%s", name)};
    bool differs = false;
    LIST_EACH (field, type->fields) {
        const DataType *member = derivative_type(types, field->type);
        differs |= member != field->type;
        add_field(types, derived, field->name, member);
    }
    finish_struct(derived);
    map_set(types->arena, &types->derivatives, type, differs ? derived : (DataType *)type);
    return differs ? derived : type;
}

static Symbol *parameter_named(const Routine *routine, const char *name)
{
    LIST_EACH (parameter, routine->parameters)
        if ((*parameter)->name == name)
            return *parameter;
    return NULL;
}

/* The original's own checks cover the extents that it states. */
static Symbol *add_parameter(Checker *c, Routine *routine, const Symbol *model)
{
    Symbol *parameter = arena_copy(c->arena, model, sizeof *model);
    bool is_value = model->role == PARAMETER_CONSTANT || model->role == PARAMETER_RESULT;
    parameter->kind = is_value ? SYMBOL_VARIABLE : SYMBOL_STREAM;
    parameter->index = routine->symbol_count++;
    parameter->extents = (Exprs){0};
    parameter->is_assigned = false;
    parameter->text = parameter_text(c->arena, routine->primal, model);
    parameter->original = model;
    LIST_PUSH(c->arena, routine->parameters, parameter);
    return parameter;
}

/* `form` is the declaration, with the type and the name left out. NULL after an error. */
static Symbol *add_derivative(Checker *c, Routine *routine, Symbol *of, ParameterKind role,
                              const char *form)
{
    const char *name = arena_format(c->arena, "d_%s", of->name);
    Symbol model = {.name = intern(c->names, name, strlen(name)),
                    .location = of->location,
                    .declaration = of->declaration,
                    .type = derivative_type(c->types, of->type),
                    .role = role,
                    .is_parameter = true};
    const Symbol *clash = parameter_named(routine, model.name);
    if (clash) {
        report_error(c->diagnostics, routine->location,
                     "'%s' would have two parameters called '%s'; rename this one of '%s'",
                     routine->name, name, routine->primal->name);
        report_note(c->diagnostics, clash->location, "it is declared here");
        return NULL;
    }
    const char *before = role == PARAMETER_OUTPUT   ? "out "
                         : role == PARAMETER_RESULT ? "reduce "
                                                    : "";
    model.text =
        arena_format(c->arena, "%s%s %s%s", before, type_text(c->types, model.type), name, form);
    Symbol *parameter = add_parameter(c, routine, &model);
    parameter->original = of;
    parameter->is_derivative = true;
    return parameter;
}

static bool add_seed(Checker *c, Routine *routine, Symbol *output)
{
    if (output->role == PARAMETER_RESULT)
        return add_derivative(c, routine, output, PARAMETER_CONSTANT, "");
    if (!output->brackets)
        return add_derivative(c, routine, output, PARAMETER_INPUT, "<>");
    Symbol *seed = add_derivative(c, routine, output, PARAMETER_GATHER,
                                  arena_string(c->arena, "[][][][]", 2 * (size_t)output->brackets));
    if (seed)
        seed->brackets = output->brackets;
    return seed;
}

static Symbol *find_named(Checker *c, const Routine *routine, Expr *name)
{
    const Routine *primal = routine->primal;
    Symbol *named = name->kind == EXPR_NAME ? parameter_named(primal, name->text) : NULL;
    Suggestion suggestion = {.written = name->kind == EXPR_NAME ? name->text : ""};
    LIST_EACH (parameter, primal->parameters)
        suggestion_offer(&suggestion, (*parameter)->name);
    LIST_EACH (parameter, routine->parameters)
        if ((*parameter)->is_derivative && (*parameter)->original == named &&
            !is_written_role(named->role)) {
            refuse(c, name, "'%s' is named twice", name->text);
            return NULL;
        }
    if (name->kind != EXPR_NAME)
        refuse(c, name, "the name of a parameter of '%s' is needed here", primal->name);
    else if (!named)
        refuse(c, name, "'%s' has no parameter '%s'%s", primal->name, name->text,
               suggestion_text(c, &suggestion));
    else if (is_written_role(named->role))
        refuse(c, name, "'%s' is an output of '%s'; name its inputs, gathers or constants",
               name->text, primal->name);
    else if (!has_reals(named->type))
        refuse(c, name, "'%s' is of type '%s', which has no gradient since it is not floating",
               name->text, type_text(c->types, named->type));
    else
        return named;
    return NULL;
}

static bool add_wanted(Checker *c, Routine *routine, Expr *name)
{
    Symbol *named = find_named(c, routine, name);
    if (!named)
        return false;
    if (named->role == PARAMETER_CONSTANT)
        return add_derivative(c, routine, named, PARAMETER_RESULT, "");
    Symbol *wanted = add_derivative(c, routine, named, PARAMETER_OUTPUT,
                                    arena_format(c->arena, "<shapeof(%s)>", named->name));
    if (!wanted)
        return false;
    Expr *stream = new_expr(c->arena, EXPR_NAME, name->location);
    stream->symbol = parameter_named(routine, named->name);
    stream->text = named->name;
    LIST_PUSH(c->arena, wanted->extents,
              new_operation(c->arena, EXPR_SHAPEOF, name->location, OPERATOR_NONE,
                            typed(stream, named->type), NULL));
    return true;
}

/* The original's declaration, with a comment for the header and for help(). */
static const Declaration *described(Checker *c, const Routine *primal, const Expr *call)
{
    Declaration *declaration = arena_copy(c->arena, primal->declaration, sizeof *declaration);
    const char *names = "";
    for (int i = 1; i < call->arguments.count; i++)
        if (call->arguments.items[i]->kind == EXPR_NAME)
            names = arena_format(c->arena, "%s%s%s", names, i > 1 ? ", " : "",
                                 call->arguments.items[i]->text);
    declaration->comment =
        arena_format(c->arena, "The gradient of %s, by %s.", primal->name, names);
    return declaration;
}

Routine *derive_gradient(Checker *c, Routine *primal, Expr *call, const Declarator *alias)
{
    Expr *name = call->arguments.items[0];
    if (primal->primal)
        refuse(c, name, "'%s' is a gradient, and second derivatives are not supported", name->text);
    else if (!primal->body)
        refuse(c, name, "'%s' has no body in this file", name->text);
    else if (primal->is_helper)
        refuse(c, name, "'%s' is only a helper; take the gradient of a kernel that calls it",
               name->text);
    if (primal->primal || !primal->body || primal->is_helper)
        return NULL;
    Routine *routine = NEW(c->arena, Routine);
    *routine = (Routine){
        .name = alias->name,
        .location = alias->location,
        .body = new_stmt(c->arena, (Stmt){.kind = STMT_BLOCK, .location = alias->location}),
        .declaration = described(c, primal, call),
        .kind = ROUTINE_PIPELINE,
        .progress = BODY_CHECKED,
        .primal = primal};
    queue_body(c, primal);
    bool is_sound = true, has_seed = false;
    LIST_EACH (parameter, primal->parameters)
        if (!is_written_role((*parameter)->role))
            add_parameter(c, routine, *parameter);
    LIST_EACH (parameter, primal->parameters)
        if (is_written_role((*parameter)->role) && has_reals((*parameter)->type)) {
            is_sound &= add_seed(c, routine, *parameter);
            has_seed = true;
        }
    if (!has_seed)
        refuse(c, name, "'%s' has no floating output to differentiate", name->text);
    for (int i = 1; i < call->arguments.count; i++)
        is_sound &= add_wanted(c, routine, call->arguments.items[i]);
    return is_sound && has_seed ? routine : NULL;
}

Routine *check_gradient(Checker *c, Expr *call, const Declarator *alias)
{
    if (call->arguments.count < 2) {
        refuse(c, call,
               "'gradient' takes a kernel or pipeline, then at least one of its parameters");
        return NULL;
    }
    Expr *name = call->arguments.items[0];
    Routine *primal = find_routine(c, name);
    primal = primal ? instantiate(c, primal, (Request){.name = name}) : NULL;
    return primal ? derive_gradient(c, primal, call, alias) : NULL;
}
