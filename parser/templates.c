/* Templates and `using`. Checking changes a tree, so an instance is the template's tokens parsed
 * again, with its parameters bound as a type or an integer. From there on it is a plain routine. */
#include "parser/checker.h"

#include <string.h>

enum { INSTANCE_DEPTH_LIMIT = 64, INSTANCE_TOKEN_LIMIT = 1000000 };

/* What a call has settled about one parameter of a template. */
typedef struct {
    ClueStrength strength;
    const DataType *type; /* NULL for an integer */
    int64_t integer;
} Argument;

static const Declarator *declarator_at(Stmts parameters, int index)
{
    return parameters.items[index]->declarators.items[0];
}

static bool is_type_parameter(const Routine *pattern, int index)
{
    return !pattern->template_syntax.items[index]->specifiers;
}

static int parameter_index(const Routine *pattern, const char *name, bool is_type)
{
    for (int i = 0; i < pattern->template_syntax.count; i++)
        if (declarator_at(pattern->template_syntax, i)->name == name &&
            is_type_parameter(pattern, i) == is_type)
            return i;
    return -1;
}

int deduced_parameter(const Routine *pattern, int parameter)
{
    int index = -1;
    LIST_EACH (word, pattern->parameter_syntax.items[parameter]->specifiers->words)
        if (index < 0)
            index = parameter_index(pattern, (*word)->text, true);
    return index;
}

static void note_template(Checker *c, const Routine *pattern)
{
    report_note(c->diagnostics, pattern->location, "'%s' is declared here", pattern->name);
}

/* False after an error. */
static bool check_argument(Checker *c, const Routine *pattern, int index, Expr *given, Argument *to)
{
    const char *name = declarator_at(pattern->template_syntax, index)->name;
    to->strength = CLUE_EXACT;
    if (is_type_parameter(pattern, index) && given->kind == EXPR_TYPE)
        return (to->type = check_type(c, given)) != NULL;
    if (!is_type_parameter(pattern, index) && given->kind != EXPR_TYPE)
        return check_integer_constant(c, given, "a template's argument", &to->integer);
    if (given->kind == EXPR_NAME && !look_up(c, given->text))
        report_unknown_name(c, given->location, given->text, WANT_TYPE);
    else
        refuse(c, given, "'%s' needs %s as its '%s'", pattern->name,
               given->kind == EXPR_TYPE ? "an integer" : "a type", name);
    note_template(c, pattern);
    return false;
}

/* Values meet in their common type, as the operands of `+` do. NULL if there is none. */
static const DataType *meet(Checker *c, const DataType *x, const DataType *y, ClueStrength strength)
{
    if (x == y)
        return x;
    if (strength == CLUE_EXACT || x->kind != DATA_NUMBER || y->kind != DATA_NUMBER ||
        (x->count != y->count && x->count > 1 && y->count > 1))
        return NULL;
    return number_type(c->types, common_scalar(x->scalar, y->scalar),
                       x->count > y->count ? x->count : y->count);
}

/* The strongest clues decide; the other arguments are then converted as in any call. */
static bool deduce_type(Checker *c, const Routine *pattern, Request request, int index,
                        Argument *to)
{
    for (int i = 0; i < pattern->parameters.count; i++)
        if (deduced_parameter(pattern, i) == index && request.clues[i].strength > to->strength)
            to->strength = request.clues[i].strength;
    const char *first = NULL;
    for (int i = 0; i < pattern->parameters.count && to->strength; i++) {
        const Clue *clue = &request.clues[i];
        if (deduced_parameter(pattern, i) != index || clue->strength != to->strength)
            continue;
        const char *name = pattern->parameters.items[i]->name;
        const DataType *met = first ? meet(c, to->type, clue->type, to->strength) : clue->type;
        if (!met && !request.is_quiet) {
            report_error(c->diagnostics, (clue->argument ? clue->argument : request.name)->location,
                         "'%s' of '%s' would be '%s' for '%s', but '%s' for '%s'",
                         declarator_at(pattern->template_syntax, index)->name, pattern->name,
                         type_text(c->types, to->type), first, type_text(c->types, clue->type),
                         name);
            note_template(c, pattern);
        }
        if (!met)
            return false;
        to->type = met;
        first = first ? first : name;
    }
    return true;
}

/* Extent `index` of `rank`, slowest first, if it is a constant. */
static bool known_extent(const Expr *argument, int index, int rank, int64_t *extent)
{
    if (argument->category == CATEGORY_VALUE) {
        const DataType *type = argument->type;
        for (int i = 0; i < index && type->kind == DATA_ARRAY; i++)
            type = type->element;
        *extent = type->count;
        return type->kind == DATA_ARRAY;
    }
    if (argument->kind != EXPR_NAME && argument->kind != EXPR_GATHER)
        return false;
    const Exprs *stated = &argument->symbol->extents;
    int at = stated->count - rank + index;
    return at >= 0 && stated->items[at] && evaluate_integer(stated->items[at], extent);
}

/* From a parameter such as `float weights[N]`. If two differ, the call's own checks say so. */
static void deduce_integer(const Routine *pattern, const Clue *clues, int index, Argument *to)
{
    for (int i = 0; i < pattern->parameters.count; i++) {
        const Declarator *declarator = declarator_at(pattern->parameter_syntax, i);
        Exprs stated = declarator->is_stream ? declarator->extents : declarator->dimensions;
        for (int j = 0; j < stated.count && clues[i].argument && !to->strength; j++)
            if (stated.items[j] && stated.items[j]->kind == EXPR_NAME &&
                parameter_index(pattern, stated.items[j]->text, false) == index &&
                known_extent(clues[i].argument, j, stated.count, &to->integer))
                to->strength = CLUE_EXACT;
    }
}

/* Leaves open only the parameters that have a default. False after an error. */
static bool settle_arguments(Checker *c, const Routine *pattern, Request request, Argument *all)
{
    Exprs given = request.name->arguments;
    int count = pattern->template_syntax.count;
    if (given.count > count) {
        refuse(c, given.items[count], "too many template arguments: '%s' takes %d", pattern->name,
               count);
        note_template(c, pattern);
        return false;
    }
    for (int i = 0; i < count; i++) {
        const Declarator *parameter = declarator_at(pattern->template_syntax, i);
        if (i < given.count) {
            if (!check_argument(c, pattern, i, given.items[i], &all[i]))
                return false;
        } else if (request.clues && !is_type_parameter(pattern, i)) {
            deduce_integer(pattern, request.clues, i, &all[i]);
        } else if (request.clues && !deduce_type(c, pattern, request, i, &all[i])) {
            return false;
        }
        if (all[i].strength || parameter->initialiser)
            continue;
        if (!request.is_quiet) {
            refuse(c, request.name, "nothing here says what '%s' is; write it in '%s<...>'",
                   parameter->name, pattern->name);
            note_template(c, pattern);
        }
        return false;
    }
    return true;
}

static const char *instance_key(Checker *c, const Routine *pattern, const Argument *all)
{
    const char *key = arena_format(c->arena, "%p", (const void *)pattern);
    for (int i = 0; i < pattern->template_syntax.count; i++)
        key = arena_format(c->arena, "%s %d %p %lld", key, all[i].strength > CLUE_NONE,
                           (const void *)all[i].type, (long long)all[i].integer);
    return intern(c->names, key, strlen(key));
}

static bool within_limits(Checker *c, const Routine *pattern, Expr *name)
{
    const Routine *caller = c->context->routine;
    c->instance_tokens += pattern->declaration->token_count;
    if (c->is_too_deep)
        return false;
    if (caller && caller->instance_depth >= INSTANCE_DEPTH_LIMIT)
        refuse(c, name,
               "instances nest deeper than the limit of %d; does '%s' ask for itself "
               "without end?",
               INSTANCE_DEPTH_LIMIT, pattern->name);
    else if (c->instance_tokens > INSTANCE_TOKEN_LIMIT)
        refuse(c, name, "instances are past the limit of a million tokens in all");
    else
        return true;
    c->is_too_deep = true;
    return false;
}

/* NULL after an error. */
static const DataType *integer_parameter_type(Checker *c, const Stmt *syntax, int64_t value)
{
    Specified specified = check_specifiers(c, syntax->specifiers, WORD_CONST);
    const DataType *type = specified.type;
    if (!specified.is_valid)
        return NULL;
    if (!type || type->kind != DATA_NUMBER || type->count > 1 || is_real_scalar(type->scalar))
        report_error(c->diagnostics, syntax->location,
                     "a template's parameter is a 'typename' or an integer");
    else if (wrap_to_scalar(type->scalar, value) != value)
        report_error(c->diagnostics, syntax->location, "%lld does not fit '%s'", (long long)value,
                     type->name);
    else
        return type;
    return NULL;
}

/* Declares each parameter in turn, so that a default can use the earlier ones. */
static bool bind_arguments(Checker *c, Routine *instance, Argument *all)
{
    for (int i = 0; i < instance->template_syntax.count; i++) {
        const Declarator *parameter = declarator_at(instance->template_syntax, i);
        if (!all[i].strength && !check_argument(c, instance, i, parameter->initialiser, &all[i]))
            return false;
        const DataType *type =
            all[i].type
                ? all[i].type
                : integer_parameter_type(c, instance->template_syntax.items[i], all[i].integer);
        if (!type)
            return false;
        Symbol *symbol = declare_symbol(c, all[i].type ? SYMBOL_TYPE : SYMBOL_ENUMERATOR,
                                        parameter->name, parameter->location);
        symbol->type = type;
        symbol->has_integer = !all[i].type;
        symbol->integer = all[i].integer;
        LIST_PUSH(c->arena, instance->template_arguments, symbol);
    }
    return true;
}

static const char *instance_text(Checker *c, const Routine *instance)
{
    const char *list = "";
    LIST_EACH (item, instance->template_arguments)
        list = arena_format(c->arena, "%s%s%s", list, *list ? ", " : "",
                            (*item)->has_integer
                                ? arena_format(c->arena, "%lld", (long long)(*item)->integer)
                                : type_text(c->types, (*item)->type));
    return arena_format(c->arena, "%s<%s>", instance->name, list);
}

static Routine *new_instance(Checker *c, const Routine *pattern, Argument *all, Location at)
{
    const Routine *caller = c->context->routine;
    Cause *cause = NEW(c->arena, Cause);
    *cause =
        (Cause){at, arena_format(c->arena, "in an instance of '%s', asked for here", pattern->name),
                c->context->cause};
    CheckContext context = context_of(c, pattern->declaration);
    context.cause = cause;
    CheckContext *outer = enter_context(c, &context);
    Routine *instance = parse_in_context(c, pattern->declaration).routine, *result = NULL;
    instance->cause = cause;
    instance->instance_depth = caller ? caller->instance_depth + 1 : 1;
    context.routine = instance;
    enter_scope(c);
    if (bind_arguments(c, instance, all)) {
        const char *key = instance_key(c, pattern, all);
        cause->text = arena_format(c->arena, "in '%s', asked for here", instance_text(c, instance));
        LIST_EACH (argument, instance->template_arguments)
            (*argument)->scope_depth = 0;
        context = context_inside(c, instance);
        result = map_get(&c->instances, key);
        if (!result && check_signature(c, instance))
            result = instance;
        map_set(c->arena, &c->instances, key, result);
    }
    enter_context(c, outer);
    return result;
}

Routine *instantiate(Checker *c, Routine *routine, Request request)
{
    if (!is_template(routine))
        return routine;
    Argument *all = NEW_ARRAY(c->arena, Argument, routine->template_syntax.count);
    if (!settle_arguments(c, routine, request, all))
        return NULL;
    const char *key = instance_key(c, routine, all);
    Routine *instance = map_get(&c->instances, key);
    if (!instance && within_limits(c, routine, request.name)) {
        instance = new_instance(c, routine, all, request.name->location);
        map_set(c->arena, &c->instances, key, instance);
    }
    return instance;
}

static Clue clue_from(Checker *c, const Symbol *parameter, const Expr *argument)
{
    const DataType *type = argument->type;
    if (!type)
        return (Clue){0};
    for (int i = 0; i < parameter->brackets && type->kind == DATA_ARRAY; i++)
        type = type->element;
    if (argument->category == CATEGORY_STREAM)
        return (Clue){argument->kind == EXPR_COMPUTED ? CLUE_COMPUTED_STREAM : CLUE_EXACT,
                      argument->kind == EXPR_COMPUTED ? loaded_type(c->types, type) : type,
                      argument};
    /* Inside a kernel a storage type is just float, so all those share an instance. */
    bool is_exact = parameter->brackets || parameter->role == PARAMETER_OUTPUT ||
                    parameter->role == PARAMETER_VOUT;
    if (parameter->role != PARAMETER_VOUT)
        type = loaded_type(c->types, type);
    return (Clue){is_exact ? CLUE_EXACT : CLUE_VALUE, type, argument};
}

Routine *instantiate_for_call(Checker *c, Routine *routine, Expr *name, Exprs checked)
{
    if (!is_template(routine))
        return routine;
    Clue *clues = NEW_ARRAY(c->arena, Clue, checked.count + 1);
    for (int i = 0; i < checked.count; i++)
        clues[i] = clue_from(c, routine->parameters.items[i], checked.items[i]);
    return instantiate(c, routine, (Request){.name = name, .clues = clues});
}

Routine *find_routine(Checker *c, Expr *name)
{
    bool is_name = name->kind == EXPR_NAME || name->kind == EXPR_INSTANCE;
    const Symbol *symbol = is_name ? look_up_function(c, name->text) : NULL;
    bool is_predefined =
        is_name && (find_builtin(name->text) || predefined_type(c->types, name->text));
    if (symbol && symbol->kind == SYMBOL_INVALID)
        return NULL;
    if (!is_name)
        refuse(c, name, "the name of a kernel, reduction or pipeline is needed here%s",
               name->kind == EXPR_TYPE ? "; a type gets a name from 'typedef'" : "");
    else if (!symbol && !is_predefined)
        report_unknown_name(c, name->location, name->text, WANT_FUNCTION);
    else if (!symbol || symbol->kind != SYMBOL_ROUTINE)
        refuse(c, name, "'%s' is not %s", name->text,
               name->kind == EXPR_NAME ? "a kernel, reduction or pipeline" : "a template");
    else if (name->kind == EXPR_INSTANCE && !is_template(symbol->routine))
        refuse(c, name, "'%s' is not a template", name->text);
    else
        return symbol->routine;
    return NULL;
}

void check_alias(Checker *c, const Declaration *declaration, const Declarator *alias)
{
    Routine *routine = is_gradient_call(alias->initialiser)
                           ? check_gradient(c, alias->initialiser, alias)
                           : find_routine(c, alias->initialiser);
    const Routine *named = routine;
    if (routine)
        routine = instantiate(c, routine, (Request){.name = alias->initialiser});
    /* So that a failed call of saxpy says "saxpy". */
    if (routine && routine != named && routine->name == named->name)
        routine->name = alias->name;
    if (routine && !routine->body) {
        refuse(c, alias->initialiser, "'%s' has no body in this file", routine->name);
        routine = NULL;
    }
    Symbol *symbol =
        declare_symbol(c, routine ? SYMBOL_ROUTINE : SYMBOL_INVALID, alias->name, alias->location);
    symbol->routine = routine;
    symbol->alias = declaration;
}

/* The grammar reads a routine's name and arguments only as part of a `using`. */
Expr *parse_routine_name(Checker *c, const Token *tokens, int count)
{
    Token *all = NEW_ARRAY(c->arena, Token, count + 4);
    all[0] = all[1] =
        (Token){.text = "using", .kind = TOKEN_IDENTIFIER, .location = tokens->location};
    all[2] = (Token){.text = "=", .kind = TOKEN_PUNCTUATOR, .location = tokens->location};
    memcpy(all + 3, tokens, sizeof(Token) * (size_t)count);
    all[count + 3] =
        (Token){.text = ";", .kind = TOKEN_PUNCTUATOR, .location = tokens[count].location};
    Parser parser = parse_in_context(
        c, &(Declaration){.kind = DECLARATION_DEVICE, .tokens = all, .token_count = count + 4});
    return parser.alias && !parser.has_errors ? parser.alias->initialiser : NULL;
}
