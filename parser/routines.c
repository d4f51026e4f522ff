/* Kernels, reductions and pipelines: the roles of their parameters. */
#include "parser/checker.h"

#include <string.h>

static bool refuse_parameter(Checker *c, const Symbol *parameter, const char *fault)
{
    report_error(c->diagnostics, parameter->declaration, "%s", fault);
    return false;
}

static ParameterKind role_of(const Routine *routine, int words, const Declarator *declarator)
{
    if (declarator->dimensions.count)
        return words & WORD_OUT ? PARAMETER_SCATTER : PARAMETER_GATHER;
    if (words & WORD_REDUCE)
        return routine->kind == ROUTINE_PIPELINE && declarator->is_stream ? PARAMETER_OUTPUT
                                                                          : PARAMETER_RESULT;
    if (words & (WORD_VOUT | WORD_OUT))
        return words & WORD_VOUT ? PARAMETER_VOUT : PARAMETER_OUTPUT;
    if (!declarator->is_stream)
        return PARAMETER_CONSTANT;
    return words & WORD_ITER ? PARAMETER_ITERATOR : PARAMETER_INPUT;
}

static bool check_edge(Checker *c, Symbol *parameter, const Token *edge)
{
    static const char *const RULES[] = {"", "clamp", "wrap", "mirror", "zero", "resize"};
    bool is_input = parameter->role == PARAMETER_INPUT || parameter->role == PARAMETER_ITERATOR;
    if (is_input && c->context->is_brook)
        parameter->edge = EDGE_RESIZE;
    if (!edge)
        return true;
    if (strcmp(edge->text, "stored") == 0)
        return refuse_parameter(c, parameter,
                                "': stored' applies only to a stream that a pipeline declares");
    Suggestion suggestion = {.written = edge->text, .best = edge_rule_meant_by(edge->text)};
    for (Edge rule = EDGE_CLAMP; rule <= EDGE_RESIZE; rule++) {
        suggestion_offer(&suggestion, RULES[rule]);
        if (strcmp(RULES[rule], edge->text) != 0)
            continue;
        parameter->edge = rule;
        if (rule == EDGE_RESIZE ? is_input : parameter->brackets > 0)
            return true;
        report_error(c->diagnostics, edge->location, "'%s' applies only to %s", edge->text,
                     rule == EDGE_RESIZE ? "an input, such as 'float v<>'"
                                         : "a gather, such as 'float g[]'");
        return false;
    }
    report_error(c->diagnostics, edge->location, "unknown edge rule '%s'%s", edge->text,
                 suggestion.best ? suggestion_text(c, &suggestion)
                                 : "; the rules are clamp, wrap, mirror, zero and resize");
    return false;
}

static bool check_vout_bound(Checker *c, Symbol *parameter, Expr *bound)
{
    int64_t count;
    if (!bound)
        return true;
    if (!check_integer_constant(c, bound, "the bound of a vout", &count))
        return false;
    if (count < 1 || count > INT32_MAX)
        return refuse_parameter(c, parameter, "the bound of a vout must be a positive int");
    parameter->vout_bound = (int)count;
    return true;
}

static const char *form_fault(const Routine *routine, const Symbol *parameter, int words,
                              const Declarator *declarator)
{
    int roles = words & ~WORD_CONST;
    const DataType *type = parameter->type;
    if (roles & (roles - 1))
        return "a parameter takes only one of 'out', 'vout', 'iter' and 'reduce'";
    if (declarator->is_stream && parameter->brackets)
        return "a parameter takes <> or [], not both";
    if (parameter->brackets && roles & ~WORD_OUT)
        return "a parameter with [] is a gather, or with 'out' a scatter";
    if (parameter->brackets > RANK_LIMIT)
        return "a gather has at most four axes";
    if (roles == WORD_ITER && (type->kind != DATA_NUMBER || type->scalar != SCALAR_FLOAT))
        return "an iterator holds float, float2, float3 or float4";
    if (roles == WORD_ITER && !declarator->is_stream)
        return "an iterator is a stream, so it needs <>";
    if (type->kind == DATA_ARRAY && (declarator->is_stream || parameter->brackets))
        return "a stream's element cannot be an array; put the array in a struct";
    if (routine->kind == ROUTINE_PIPELINE && parameter->is_plain_output)
        return "a pipeline's 'out' parameter is a stream and needs <>; 'reduce' returns a value";
    if (!parameter->brackets && type->size > LOCAL_BYTES_LIMIT)
        return "this parameter is past the limit of 64 KiB per element";
    return NULL;
}

static bool check_parameter(Checker *c, Routine *routine, const Stmt *syntax)
{
    const Declarator *declarator = syntax->declarators.items[0];
    Specified base = check_specifiers(c, syntax->specifiers,
                                      WORD_CONST | WORD_OUT | WORD_VOUT | WORD_ITER | WORD_REDUCE);
    if (base.is_valid && !base.type && !declarator->name && routine->parameter_syntax.count == 1)
        return true;
    Symbol *parameter = declare_symbol(c, SYMBOL_INVALID, declarator->name, declarator->location);
    LIST_PUSH(c->arena, routine->parameters, parameter);
    parameter->is_parameter = true;
    parameter->declaration = syntax->location;
    if (!base.is_valid || !require_complete(c, base.type, declarator))
        return false;
    parameter->type = base.type;
    parameter->role = role_of(routine, base.words, declarator);
    parameter->is_const = base.words & WORD_CONST;
    parameter->is_plain_output = parameter->role == PARAMETER_OUTPUT && !declarator->is_stream;
    parameter->brackets = declarator->dimensions.count;
    if (!c->context->is_brook)
        parameter->extents = parameter->brackets ? declarator->dimensions : declarator->extents;
    const char *fault = form_fault(routine, parameter, base.words, declarator);
    if (!fault && !declarator->name && routine->body)
        fault = "this parameter needs a name";
    if (fault)
        return refuse_parameter(c, parameter, fault);
    if (!check_edge(c, parameter, declarator->edge) ||
        !check_vout_bound(c, parameter, syntax->specifiers->vout_bound))
        return false;
    bool is_value = parameter->role == PARAMETER_CONSTANT || parameter->role == PARAMETER_RESULT;
    if (routine->kind == ROUTINE_PIPELINE && !is_value)
        parameter->kind = SYMBOL_STREAM;
    else
        parameter->kind = parameter->brackets ? SYMBOL_GATHER : SYMBOL_VARIABLE;
    return true;
}

static bool check_reduction_parameters(Checker *c, Routine *routine)
{
    routine->kind = ROUTINE_REDUCTION;
    LIST_EACH (item, routine->parameters) {
        Symbol *parameter = *item;
        if (parameter->role == PARAMETER_CONSTANT || parameter->role == PARAMETER_GATHER)
            continue;
        bool is_input = parameter->role == PARAMETER_INPUT || parameter->role == PARAMETER_ITERATOR;
        Symbol **slot = is_input ? &routine->source : &routine->accumulator;
        if (*slot || (!is_input && parameter->role != PARAMETER_RESULT))
            return refuse_parameter(c, parameter,
                                    "a reduction takes one input and one 'reduce' "
                                    "parameter, then only constants and gathers");
        *slot = parameter;
    }
    const Symbol *source = routine->source, *accumulator = routine->accumulator;
    if (!source || !accumulator)
        report_error(
            c->diagnostics, routine->location,
            "a reduction needs an input and an accumulator, as in (float v<>, reduce float acc<>)");
    else if (source->type != accumulator->type)
        report_error(c->diagnostics, accumulator->declaration,
                     "the accumulator starts as the first element, so it must be '%s' like '%s'",
                     type_text(c->types, source->type), source->name ? source->name : "the input");
    else
        return true;
    return false;
}

static bool has_role(const Routine *routine, ParameterKind role)
{
    LIST_EACH (parameter, routine->parameters)
        if ((*parameter)->role == role)
            return true;
    return false;
}

static bool is_only_helper(const Routine *routine)
{
    LIST_EACH (parameter, routine->parameters)
        if ((*parameter)->is_plain_output ||
            ((*parameter)->type && (*parameter)->type->kind == DATA_ARRAY))
            return true;
    bool has_domain = routine->over || has_role(routine, PARAMETER_OUTPUT) ||
                      has_role(routine, PARAMETER_INPUT) || has_role(routine, PARAMETER_ITERATOR) ||
                      (routine->is_brook && has_role(routine, PARAMETER_SCATTER));
    return routine->result || routine->has_auto_result ||
           (routine->kind == ROUTINE_KERNEL && !has_domain);
}

static bool check_stated_extents(Checker *c, Symbol *parameter)
{
    if (parameter->kind == SYMBOL_INVALID ||
        !check_extents(c, &parameter->extents, parameter->declaration))
        return false;
    LIST_EACH (extent, parameter->extents)
        if (parameter->brackets && *extent &&
            ((*extent)->kind == EXPR_SHAPEOF || (*extent)->kind == EXPR_BATCHOF))
            return is_valid(refuse(c, *extent, "a bracket holds one extent; use extent() here"));
    return true;
}

static bool check_over(Checker *c, Expr *over)
{
    if (strcmp(over->left->text, "over") != 0)
        return is_valid(refuse(c, over->left, "expected 'over' after the parameters, not '%s'",
                               over->left->text));
    if (!over->arguments.count)
        return is_valid(refuse(c, over, "'over' needs one to four extents"));
    return check_extents(c, &over->arguments, over->location);
}

static bool check_parameters(Checker *c, Routine *routine)
{
    bool is_sound = true;
    if (routine->parameter_syntax.count > PARAMETER_LIMIT) {
        report_error(c->diagnostics, routine->parameter_syntax.items[PARAMETER_LIMIT]->location,
                     "'%s' has more than the limit of %d parameters", routine->name,
                     PARAMETER_LIMIT);
        routine->has_syntax_error = true;
        return false;
    }
    LIST_EACH (syntax, routine->parameter_syntax)
        is_sound &= check_parameter(c, routine, *syntax);
    c->context->in_signature = true;
    LIST_EACH (parameter, routine->parameters)
        is_sound &= check_stated_extents(c, *parameter);
    if (routine->over)
        is_sound &= check_over(c, routine->over);
    c->context->in_signature = false;
    return is_sound;
}

static bool check_kind(Checker *c, Routine *routine, int words)
{
    bool is_reduction = routine->kind == ROUTINE_KERNEL && has_role(routine, PARAMETER_RESULT);
    if ((routine->result || routine->has_auto_result) &&
        (is_reduction || words & (WORD_REDUCE | WORD_PIPELINE)))
        report_error(c->diagnostics, routine->specifiers->location, "a %s must return void",
                     words & WORD_PIPELINE ? "pipeline" : "reduction");
    else if (routine->result &&
             !require_complete(c, routine->result,
                               &(Declarator){.name = routine->name, .location = routine->location}))
        return false;
    else if (routine->result && routine->result->size > LOCAL_BYTES_LIMIT)
        report_error(c->diagnostics, routine->location,
                     "the result is past the limit of 64 KiB per element");
    else
        return !(is_reduction || words & WORD_REDUCE) || check_reduction_parameters(c, routine);
    return false;
}

static Specified check_result(Checker *c, Routine *routine)
{
    Specified base = check_specifiers(c, routine->specifiers,
                                      WORD_KERNEL | WORD_REDUCE | WORD_PIPELINE | WORD_STATIC |
                                          WORD_EXTERN | WORD_CONST | WORD_AUTO);
    routine->result = base.type;
    routine->has_auto_result = base.words & WORD_AUTO;
    routine->has_syntax_error |= !base.is_valid;
    return base;
}

static void read_kind(Checker *c, Routine *routine)
{
    int words = specified_words(c, routine->specifiers);
    routine->kind = words & WORD_PIPELINE ? ROUTINE_PIPELINE : ROUTINE_KERNEL;
    routine->is_static = words & WORD_STATIC;
}

static bool mentions_void(const Specifiers *specifiers)
{
    LIST_EACH (word, specifiers->words)
        if (token_is(*word, "void"))
            return true;
    return false;
}

void sketch_signature(Checker *c, Routine *pattern)
{
    read_kind(c, pattern);
    LIST_EACH (item, pattern->parameter_syntax) {
        const Declarator *declarator = (*item)->declarators.items[0];
        if (!declarator->name && mentions_void((*item)->specifiers))
            break;
        Symbol *parameter = NEW(c->arena, Symbol);
        parameter->name = declarator->name;
        parameter->declaration = (*item)->location;
        parameter->role = role_of(pattern, specified_words(c, (*item)->specifiers), declarator);
        parameter->is_plain_output = parameter->role == PARAMETER_OUTPUT && !declarator->is_stream;
        parameter->brackets = declarator->dimensions.count;
        LIST_PUSH(c->arena, pattern->parameters, parameter);
    }
    if (pattern->kind == ROUTINE_KERNEL && has_role(pattern, PARAMETER_RESULT))
        pattern->kind = ROUTINE_REDUCTION;
    pattern->is_helper = !mentions_void(pattern->specifiers) || is_only_helper(pattern);
}

bool check_signature(Checker *c, Routine *routine)
{
    /* A result's `typeof` may use the parameters, though they follow it. */
    bool is_result_last = routine->specifiers->type_of != NULL;
    read_kind(c, routine);
    Specified base = is_result_last ? (Specified){0} : check_result(c, routine);
    c->context->routine = routine;
    enter_scope(c);
    bool is_sound = check_parameters(c, routine);
    if (is_result_last)
        base = check_result(c, routine);
    is_sound = is_sound && base.is_valid && check_kind(c, routine, base.words);
    if (is_sound && routine->over && (routine->kind != ROUTINE_KERNEL || is_only_helper(routine)))
        is_sound = is_valid(refuse(
            c, routine->over, "'over' applies only to a kernel that runs over streams, not to a %s",
            routine->kind == ROUTINE_KERNEL     ? "helper"
            : routine->kind == ROUTINE_PIPELINE ? "pipeline"
                                                : "reduction"));
    leave_scope(c);
    c->context->routine = NULL;
    routine->is_helper = !is_sound || is_only_helper(routine);
    routine->has_syntax_error |= routine->result && !routine->result->alignment;
    return is_sound;
}

bool same_signature(const Routine *first, const Routine *second)
{
    if (first->kind != second->kind || first->result != second->result ||
        first->parameters.count != second->parameters.count ||
        first->template_syntax.count != second->template_syntax.count)
        return false;
    for (int i = 0; i < first->parameters.count; i++) {
        const Symbol *x = first->parameters.items[i], *y = second->parameters.items[i];
        if (x->type != y->type || x->role != y->role || x->brackets != y->brackets)
            return false;
    }
    return true;
}

void check_body(Checker *c, Routine *routine)
{
    int earlier_errors = c->diagnostics->error_count;
    CheckContext *context = c->context;
    context->routine = routine;
    enter_scope(c);
    LIST_EACH (parameter, routine->parameters)
        if ((*parameter)->name) {
            map_set(c->arena, &context->locals, (*parameter)->name, *parameter);
            LIST_PUSH(c->arena, context->visible, *parameter);
        }
    /* Brook lets a local take a parameter's name. */
    if (context->is_brook)
        enter_scope(c);
    check_items(c, routine->body);
    if (c->diagnostics->error_count != earlier_errors)
        return;
    if (routine->has_auto_result && !routine->result && !earlier_errors)
        report_error(c->diagnostics, routine->location,
                     "'%s' returns no value to take its 'auto' type from", routine->name);
    if (routine->result && !routine->body->always_exits)
        report_warning(c->diagnostics, WARNING_MISSING_RETURN, routine->location,
                       "'%s' can reach its end without a return, and then gives zero",
                       routine->name);
    if (!earlier_errors)
        warn_about_unwritten_outputs(c, routine);
    if (routine->kind == ROUTINE_REDUCTION && !routine->is_helper)
        warn_if_not_associative(c, routine);
}

/* A void kernel that has no elements to run over is a mistake, unless it looks like a helper. */
void check_can_run(Checker *c, const Routine *routine)
{
    if (!routine->is_helper || routine->result || routine->is_called || !routine->body ||
        routine->declaration->is_included)
        return;
    bool is_wanted = unit_host_mentions(c->unit, routine->name);
    LIST_EACH (item, routine->parameters) {
        const Symbol *parameter = *item;
        if (is_wanted && parameter->is_plain_output) {
            refuse_parameter(c, parameter,
                             "host code calls this kernel, so its 'out' parameter needs <>");
            return;
        }
        bool may_be_array =
            parameter->type->kind == DATA_ARRAY ||
            (parameter->brackets && parameter->extents.count && parameter->extents.items[0]);
        if (!is_wanted && (parameter->is_plain_output || may_be_array))
            return;
    }
    if (is_wanted || !routine->is_static)
        report_error(c->diagnostics, routine->location,
                     "'%s' has no elements to run over: it needs an output such as 'out float "
                     "v<>', an input, or ': over(...)'",
                     routine->name);
}
