/* Types calls of built-in functions. Most take the common type of their arguments. */
#include "parser/checker.h"

#include <string.h>

static bool check_number_arguments(Checker *c, Expr *call, int count)
{
    bool is_sound = true;
    for (int i = 0; i < count; i++) {
        call->arguments.items[i] = require_number(c, check_operand(c, call->arguments.items[i]));
        is_sound &= is_valid(call->arguments.items[i]);
    }
    return is_sound;
}

static Scalar argument_scalar(const Expr *call, int count, BuiltinForm form)
{
    Scalar scalar = form == FORM_NUMBER || form == FORM_INTEGER || form == FORM_COUNT
                        ? SCALAR_INT
                        : SCALAR_FLOAT;
    for (int i = 0; i < count && form != FORM_SINGLE; i++)
        scalar = common_scalar(scalar, call->arguments.items[i]->type->scalar);
    return scalar;
}

static Expr *check_by_form(Checker *c, Expr *call, BuiltinForm form)
{
    const Builtin *builtin = call->builtin;
    Exprs *arguments = &call->arguments;
    if (!check_number_arguments(c, call, arguments->count))
        return invalid(call);
    Scalar scalar = argument_scalar(call, arguments->count, form);
    int width = common_width(c, call->location, arguments->items, arguments->count);
    if (!width)
        return invalid(call);
    if ((form == FORM_INTEGER || form == FORM_COUNT) && is_real_scalar(scalar))
        return refuse(c, call, "'%s' needs integers", builtin->name);
    if (builtin->code == BUILTIN_CROSS && width == 4 && c->context->is_brook)
        width = 3;
    if (builtin->code == BUILTIN_CROSS && width != 3)
        return refuse(c, call, "'cross' needs vectors of 3 components");
    bool is_flexible = form != FORM_SINGLE && form != FORM_TEST;
    LIST_EACH (argument, *arguments) {
        *argument = convert_to(c, *argument, number_type(c->types, scalar, width));
        is_flexible &= (*argument)->is_flexible;
    }
    call->is_flexible = is_flexible;
    scalar = form == FORM_COUNT ? SCALAR_INT : form == FORM_TEST ? SCALAR_BOOL : scalar;
    typed(call, number_type(c->types, scalar,
                            form == FORM_MEASURE || builtin->code == BUILTIN_DOT ? 1 : width));
    call->is_cheap &= builtin->code != BUILTIN_LIBRARY;
    return call;
}

/* ldexp, frexp and modf: the second argument has a type of its own. */
static Expr *check_mixed(Checker *c, Expr *call, bool is_single)
{
    Expr **arguments = call->arguments.items;
    bool is_ldexp = call->builtin->code == BUILTIN_LDEXP;
    if (!is_ldexp && arguments[1]->kind == EXPR_UNARY && arguments[1]->op == OPERATOR_ADDRESS)
        arguments[1] = arguments[1]->left;
    if (!check_number_arguments(c, call, 2) || (!is_ldexp && !require_writable(c, arguments[1])))
        return invalid(call);
    int width = common_width(c, call->location, arguments, 2);
    if (!width)
        return invalid(call);
    if (!is_ldexp && arguments[1]->type->count != width)
        return refuse(c, arguments[1], "this variable needs %d components", width);
    bool meets_double = call->builtin->code == BUILTIN_MODF && arguments[0]->is_flexible;
    Scalar scalar =
        argument_scalar(call, meets_double ? 2 : 1, is_single ? FORM_SINGLE : FORM_REAL);
    const DataType *type = number_type(c->types, scalar, width);
    arguments[0] = convert_to(c, arguments[0], type);
    if (is_ldexp)
        arguments[1] = convert_to(c, arguments[1], number_type(c->types, SCALAR_INT, width));
    call->is_flexible = !is_single && arguments[0]->is_flexible;
    typed(call, type)->is_cheap = false;
    return call;
}

static Expr *check_reinterpretation(Checker *c, Expr *call)
{
    Scalar target = predefined_type(c->types, call->builtin->name + strlen("as_"))->scalar;
    if (!check_number_arguments(c, call, 1))
        return invalid(call);
    Expr **argument = call->arguments.items;
    Scalar scalar = promoted_scalar((*argument)->type->scalar);
    if (scalar_bytes(target) == 8 && (*argument)->is_flexible)
        scalar = SCALAR_DOUBLE;
    else if (scalar_bytes(target) == 8 && (*argument)->kind == EXPR_CONSTANT &&
             !is_real_scalar(scalar))
        scalar = SCALAR_LONG;
    if (scalar_bytes(scalar) != scalar_bytes(target))
        return refuse(c, *argument, "'%s' needs %d bits, not '%s'", call->builtin->name,
                      8 * scalar_bytes(target), type_name_of(c, *argument));
    *argument = convert_scalars(c, *argument, scalar);
    return typed(call, number_type(c->types, target, (*argument)->type->count));
}

static Expr *check_position(Checker *c, Expr *call)
{
    const Builtin *builtin = call->builtin;
    const Routine *routine = c->context->routine;
    bool is_extent = builtin->code == BUILTIN_EXTENT || builtin->code == BUILTIN_STREAM_SIZE;
    if (!is_extent && (!routine || routine->kind != ROUTINE_KERNEL || c->context->in_signature))
        return refuse(c, call, "'%s' has a meaning only in the body of a kernel", builtin->name);
    LIST_EACH (argument, call->arguments) {
        *argument = check_stream_parameter(c, *argument, builtin->name);
        if (!is_valid(*argument))
            return invalid(call);
        if (!is_extent && (*argument)->symbol->brackets && !c->context->is_brook)
            return refuse(c, *argument,
                          "a gather has no position; 'indexof' needs an input or output");
    }
    bool is_float = builtin->code == BUILTIN_INDEXOF || builtin->code == BUILTIN_STREAM_SIZE;
    return typed(call, number_type(c->types, is_float ? SCALAR_FLOAT : SCALAR_INT, 4));
}

static Expr *check_sample(Checker *c, Expr *call)
{
    Expr **arguments = call->arguments.items;
    Expr *gather = arguments[0] = check_expression(c, arguments[0]);
    Expr *position = check_number(c, arguments[1]);
    if (!is_valid(gather) || !is_valid(position))
        return invalid(call);
    if (gather->category != CATEGORY_GATHER || gather->arguments.count ||
        gather->symbol->brackets > 3 || gather->type->kind != DATA_NUMBER)
        return refuse(c, gather, "'sample' needs a gather of scalars or vectors, with 1 to 3 axes");
    if (position->type->count < gather->symbol->brackets)
        return refuse(c, position, "'%s' has %d axes, but this position is '%s'",
                      gather->symbol->name, gather->symbol->brackets, type_name_of(c, position));
    Scalar scalar = common_scalar(gather->type->scalar, SCALAR_FLOAT);
    arguments[1] = convert_scalars(
        c, position,
        common_scalar(position->type->scalar, position->is_flexible ? scalar : SCALAR_FLOAT));
    return typed(call, number_type(c->types, scalar, gather->type->count));
}

static Expr *check_push(Checker *c, Expr *call)
{
    Expr *argument = call->arguments.items[0] = check_value(c, call->arguments.items[0]);
    if (!is_valid(argument))
        return invalid(call);
    if (argument->kind != EXPR_NAME || argument->symbol->role != PARAMETER_VOUT)
        return refuse(c, argument, "'push' needs the name of a vout parameter");
    argument->symbol->is_written = true;
    return typed(call, NULL);
}

/* The condition's source on one line, unless it came from a macro. */
static const char *condition_text(Checker *c, const Expr *call)
{
    static const char NAME[] = "assert";
    Location at = call->location;
    if (!at.file)
        return "";
    const char *source = at.file->text + at.offset;
    const char *open =
        strncmp(source, NAME, strlen(NAME)) == 0 ? memchr(source, '(', at.length) : NULL;
    Location inside = open ? (Location){at.file, (uint32_t)(open + 1 - at.file->text),
                                        (uint32_t)(source + at.length - open - 2)}
                           : at;
    return source_on_one_line(c->arena, inside.length <= at.length ? inside : at);
}

static Expr *check_assert(Checker *c, Expr *call)
{
    Expr **condition = call->arguments.items;
    call->text = condition_text(c, call);
    /* assert(x && "why") */
    if ((*condition)->kind == EXPR_BINARY && (*condition)->op == OPERATOR_AND &&
        (*condition)->right->kind == EXPR_STRING)
        *condition = (*condition)->left;
    *condition = check_condition(c, *condition);
    return is_valid(*condition) ? typed(call, NULL) : invalid(call);
}

static Expr *check_special(Checker *c, Expr *call, bool is_single)
{
    switch (call->builtin->code) {
    case BUILTIN_LDEXP:
    case BUILTIN_FREXP:
    case BUILTIN_MODF: return check_mixed(c, call, is_single);
    case BUILTIN_AS: return check_reinterpretation(c, call);
    case BUILTIN_DOT: return check_by_form(c, call, FORM_NUMBER);
    case BUILTIN_MUL:
    case BUILTIN_TRANSPOSE:
    case BUILTIN_DETERMINANT:
    case BUILTIN_INVERSE: return check_matrix_function(c, call);
    case BUILTIN_ANY:
    case BUILTIN_ALL:
        if (!check_number_arguments(c, call, 1))
            return invalid(call);
        call->arguments.items[0] = convert_scalars(c, call->arguments.items[0], SCALAR_BOOL);
        return typed(call, number_type(c->types, SCALAR_BOOL, 1));
    case BUILTIN_INSTANCE:
    case BUILTIN_INDEXOF:
    case BUILTIN_EXTENT:
    case BUILTIN_STREAM_SIZE: return check_position(c, call);
    case BUILTIN_SAMPLE: return check_sample(c, call);
    case BUILTIN_PUSH: return check_push(c, call);
    case BUILTIN_PRINTF: return check_printf(c, call);
    case BUILTIN_ASSERT: return check_assert(c, call);
    default: return check_stream_operation(c, call);
    }
}

Expr *check_builtin(Checker *c, Expr *call, const Builtin *builtin, bool is_single)
{
    if (builtin->argument_count != ANY_COUNT &&
        !has_argument_count(c, call, call->left->text, builtin->argument_count))
        return invalid(call);
    call->kind = EXPR_BUILTIN;
    call->builtin = builtin;
    call->left = NULL;
    if (builtin->form == FORM_SPECIAL)
        return check_special(c, call, is_single);
    return check_by_form(c, call, is_single ? FORM_SINGLE : builtin->form);
}
