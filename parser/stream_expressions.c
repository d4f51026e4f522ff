/* Stream expressions. An operator sees a stream as one of its elements, so it is typed by the usual
 * rules. Where the whole expression is used it becomes a kernel: its streams are the inputs, and
 * the pipeline's values that it reads are the constants. */
#include "parser/checker.h"

Expr *as_element(Checker *c, Expr *expr)
{
    if (expr->category != CATEGORY_STREAM)
        return expr;
    if (expr->kind == EXPR_COMPUTED)
        return expr->left;
    Expr *element = typed(new_expr(c->arena, EXPR_ELEMENT, expr->location), expr->type);
    element->left = expr;
    element->is_per_element = true;
    return element;
}

Expr *as_stream(Checker *c, Expr *expr)
{
    if (!expr->is_per_element || !is_valid(expr))
        return expr;
    if (expr->category != CATEGORY_VALUE || expr->type->kind == DATA_ARRAY)
        return refuse(c, expr, "an expression of streams must give a scalar, vector or struct");
    Expr *stream = typed(new_expr(c->arena, EXPR_COMPUTED, expr->location), expr->type);
    stream->left = expr;
    stream->category = CATEGORY_STREAM;
    return stream;
}

Expr *check_operand(Checker *c, Expr *expr)
{
    return require_value(c, as_element(c, check_expression(c, expr)));
}

/* A kernel, and the call that runs it. */
typedef struct {
    Checker *c;
    Routine *kernel;
    Exprs arguments;
    Map parameter_of; /* a symbol of the pipeline, or a parameter itself */
} Extraction;

static Symbol *new_parameter_symbol(Extraction *x, const char *name, const Expr *argument,
                                    ParameterKind role)
{
    Symbol *parameter = NEW(x->c->arena, Symbol);
    *parameter = (Symbol){.kind = SYMBOL_VARIABLE,
                          .name = name,
                          .location = argument->location,
                          .declaration = argument->location,
                          .type = argument->type,
                          .index = x->kernel->symbol_count++,
                          .role = role,
                          .is_parameter = true,
                          .is_assigned = role == PARAMETER_OUTPUT};
    map_set(x->c->arena, &x->parameter_of, parameter, parameter);
    return parameter;
}

static Expr name_of(Symbol *parameter, Location at)
{
    Expr name = {.kind = EXPR_NAME, .location = at, .text = parameter->name, .symbol = parameter};
    return *typed(&name, parameter->type);
}

/* Makes `place` read a parameter, for which the call passes `argument`. */
static void pass_in(Extraction *x, Expr *place, const Expr *argument, ParameterKind role)
{
    Arena *arena = x->c->arena;
    const Symbol *root = root_symbol(argument);
    Symbol *parameter = argument->kind == EXPR_NAME ? map_get(&x->parameter_of, root) : NULL;
    if (!parameter) {
        parameter = new_parameter_symbol(x, root ? root->name : "extents", argument, role);
        LIST_PUSH(arena, x->kernel->parameters, parameter);
        LIST_PUSH(arena, x->arguments, arena_copy(arena, argument, sizeof *argument));
    }
    if (argument->kind == EXPR_NAME)
        map_set(arena, &x->parameter_of, root, parameter);
    *place = name_of(parameter, place->location);
}

static bool asks_for_extents(const Expr *expr)
{
    return expr->kind == EXPR_BUILTIN &&
           (expr->builtin->code == BUILTIN_EXTENT || expr->builtin->code == BUILTIN_STREAM_SIZE);
}

/* Goes left to right, and along a long sum without recursion. */
static void pass_operands_in(Extraction *x, Expr *expr)
{
    Exprs chain = {0};
    for (; expr->kind == EXPR_BINARY; expr = expr->left)
        LIST_PUSH(x->c->arena, chain, expr);
    if (expr->kind == EXPR_ELEMENT) {
        bool is_iterator = root_symbol(expr->left)->role == PARAMETER_ITERATOR;
        pass_in(x, expr, expr->left, is_iterator ? PARAMETER_ITERATOR : PARAMETER_INPUT);
    } else if (asks_for_extents(expr) ||
               (expr->kind == EXPR_NAME && expr->symbol->kind == SYMBOL_VARIABLE)) {
        pass_in(x, expr, expr, PARAMETER_CONSTANT);
    } else {
        Expr *operands[] = {expr->kind == EXPR_CONDITIONAL ? expr->condition : NULL, expr->left,
                            expr->kind == EXPR_DESIGNATED ? NULL : expr->right};
        for (int i = 0; i < COUNT_OF(operands); i++)
            if (operands[i])
                pass_operands_in(x, operands[i]);
        LIST_EACH (argument, expr->arguments)
            pass_operands_in(x, *argument);
    }
    while (chain.count)
        pass_operands_in(x, chain.items[--chain.count]->right);
}

/* Makes `call` run `assignment` for each element. `output` is the root of its left side, and
 * becomes the kernel's last parameter, for which the call has no argument yet. */
static Expr *make_kernel(Checker *c, Expr *call, Expr *assignment, Expr *output, const char *name)
{
    const Routine *pipeline = c->context->routine;
    Routine *kernel = NEW(c->arena, Routine);
    *kernel = (Routine){.name = "expression",
                        .location = call->location,
                        .declaration = pipeline->declaration,
                        .kind = ROUTINE_KERNEL,
                        .is_library = pipeline->is_library,
                        .cause = pipeline->cause,
                        .progress = BODY_CHECKED};
    Extraction x = {.c = c, .kernel = kernel};
    pass_operands_in(&x, assignment->right);
    if (has_effect(assignment->right))
        return refuse(c, call, "an expression of streams cannot also change a variable");
    Symbol *target = new_parameter_symbol(&x, name, output, PARAMETER_OUTPUT);
    LIST_PUSH(c->arena, kernel->parameters, target);
    *output = name_of(target, output->location);
    kernel->body = new_stmt(
        c->arena, (Stmt){.kind = STMT_EXPRESSION, .location = call->location, .value = assignment});
    call->routine = kernel;
    call->arguments = x.arguments;
    call->left = call->right = NULL;
    return call;
}

Expr *compute_stream(Checker *c, Expr *stream, const DataType *type)
{
    Location at = stream->location;
    Expr *value = convert_to(c, as_element(c, stream), type);
    if (!is_valid(value))
        return value;
    Expr *output = typed(new_expr(c->arena, EXPR_NAME, at), type);
    Expr *assignment = new_operation(c->arena, EXPR_ASSIGN, at, OPERATOR_NONE, output, value);
    Expr *call = typed(new_expr(c->arena, EXPR_COMPUTED, at), type);
    call->category = CATEGORY_STREAM;
    if (is_valid(make_kernel(c, call, typed(assignment, type), output, "result")))
        warn_about_repeated_rows(c, call);
    return call;
}

Expr *assign_to_stream(Checker *c, Expr *assignment)
{
    Expr *output = assignment->left;
    while (output->kind == EXPR_MEMBER || output->kind == EXPR_SWIZZLE)
        output = output->left;
    if (output->kind != EXPR_ELEMENT)
        return refuse(c, assignment->left, "this expression cannot be assigned");
    Expr *target = output->left, *call = new_expr(c->arena, EXPR_LAUNCH, assignment->location);
    if (!require_stream(c, target, NULL, true) ||
        !is_valid(make_kernel(c, typed(call, NULL), assignment, output, root_symbol(target)->name)))
        return invalid(call);
    LIST_PUSH(c->arena, call->arguments, target);
    warn_about_repeated_rows(c, call);
    return call;
}
