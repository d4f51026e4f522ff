/* Warns where a kernel reads a scatter and writes it at places that other elements may write too,
 * which loses updates. A place is taken as the element's own if a subscript follows its position.
 */
#include "parser/checker.h"

enum { STEP_LIMIT = 100000 };

/* How much of the position a value keeps. A quotient and a remainder together keep it all. */
enum { KEEPS_QUOTIENT = 1, KEEPS_REMAINDER = 2, KEEPS_ALL = 3 };

typedef struct {
    int kept;
    const Symbol *scatter; /* the kernel's parameter that this one stands for, if that is read */
} Variable;

typedef struct {
    Checker *c;
    Variable *variables; /* of the routine being searched, by Symbol.index */
    bool is_alone;       /* a test of the position has singled out one element */
    int steps;
} Search;

static int search_expression(Search *s, const Expr *expr);
static void search_statement(Search *s, const Stmt *stmt);

static int kept_by_operator(Operator op, int left, int right)
{
    switch (op) {
    case OPERATOR_NONE:
    case OPERATOR_COMMA: return right;
    case OPERATOR_DIVIDE:
    case OPERATOR_SHIFT_RIGHT: return left ? KEEPS_QUOTIENT : 0;
    case OPERATOR_REMAINDER:
    case OPERATOR_BIT_AND: return left || right ? KEEPS_REMAINDER : 0;
    default: return op < OPERATOR_EQUAL ? left | right : 0;
    }
}

static int search_arguments(Search *s, const Expr *expr)
{
    int kept = 0;
    LIST_EACH (argument, expr->arguments)
        kept |= search_expression(s, *argument);
    return kept;
}

static void search_scatter_write(Search *s, const Expr *write, const Expr *target, bool is_atomic)
{
    while (target->kind != EXPR_GATHER)
        target = target->left;
    const Symbol *scatter = s->variables[target->symbol->index].scatter;
    if (search_arguments(s, target) == KEEPS_ALL || !scatter || s->is_alone || is_atomic)
        return;
    report_warning(s->c->diagnostics, WARNING_SCATTER_COLLISION, write->location,
                   "'%s' is also read, so where elements collide here all but one of their updates "
                   "are lost; use an atomic update such as '+=', or a place for each element",
                   scatter->name);
    s->steps = STEP_LIMIT;
}

static int search_assignment(Search *s, const Expr *assignment)
{
    const Symbol *root = root_symbol(assignment->left);
    int kept = search_expression(s, assignment->right);
    if (root->kind == SYMBOL_GATHER) {
        search_scatter_write(s, assignment, assignment->left,
                             assignment->op == OPERATOR_ADD && !assignment->is_step);
        return kept;
    }
    Variable *variable = &s->variables[root->index];
    variable->kept |= kept_by_operator(assignment->op, variable->kept, kept);
    return variable->kept;
}

/* A helper is searched only if it is given the scatter. Otherwise its results are taken to follow
 * whatever its arguments do. */
static int search_call(Search *s, const Expr *call)
{
    const Routine *helper = call->routine;
    Variable *caller = s->variables,
             *inner = NEW_ARRAY(s->c->arena, Variable, helper->symbol_count);
    bool has_scatter = false;
    int kept = call->arguments.count ? 0 : KEEPS_ALL;
    s->steps += helper->symbol_count;
    for (int i = 0; i < call->arguments.count; i++) {
        const Expr *argument = call->arguments.items[i];
        const Symbol *parameter = helper->parameters.items[i], *root = root_symbol(argument);
        Variable *given = &inner[parameter->index];
        given->kept = argument->category == CATEGORY_GATHER
                          ? search_arguments(s, argument) | caller[root->index].kept
                          : search_expression(s, argument);
        kept |= given->kept;
        if (argument->category == CATEGORY_GATHER && given->kept != KEEPS_ALL)
            given->scatter = caller[root->index].scatter;
        else if (is_written_role(parameter->role) && argument->category == CATEGORY_VALUE &&
                 root->kind == SYMBOL_GATHER)
            search_scatter_write(s, argument, argument, false);
        has_scatter |= given->scatter != NULL;
    }
    if (has_scatter) {
        bool was_alone = s->is_alone;
        s->variables = inner;
        search_statement(s, helper->body);
        s->variables = caller;
        s->is_alone = was_alone;
    }
    return kept;
}

static int search_builtin(Search *s, const Expr *call)
{
    BuiltinCode code = call->builtin->code;
    if (code == BUILTIN_INSTANCE || code == BUILTIN_INDEXOF)
        return KEEPS_ALL;
    int kept = search_arguments(s, call);
    return code >= BUILTIN_FLOOR && code <= BUILTIN_RINT ? kept : 0;
}

/* A long sum leans left, so it is walked without recursion. */
static int search_binary(Search *s, const Expr *expr)
{
    LIST(const Expr *) chain = {0};
    for (; expr->kind == EXPR_BINARY; expr = expr->left)
        LIST_PUSH(s->c->arena, chain, expr);
    int kept = search_expression(s, expr);
    while (chain.count) {
        expr = chain.items[--chain.count];
        int right = search_expression(s, expr->right);
        s->is_alone |= (expr->op == OPERATOR_EQUAL || expr->op == OPERATOR_NOT_EQUAL) &&
                       (kept == KEEPS_ALL) != (right == KEEPS_ALL);
        kept = kept_by_operator(expr->op, kept, right);
    }
    return kept;
}

static int search_expression(Search *s, const Expr *expr)
{
    if (!expr || ++s->steps > STEP_LIMIT)
        return 0;
    switch (expr->kind) {
    case EXPR_NAME:
        return expr->symbol->kind == SYMBOL_VARIABLE ? s->variables[expr->symbol->index].kept : 0;
    case EXPR_ASSIGN: return search_assignment(s, expr);
    case EXPR_BINARY: return search_binary(s, expr);
    case EXPR_CALL: return search_call(s, expr);
    case EXPR_BUILTIN: return search_builtin(s, expr);
    case EXPR_GATHER: search_arguments(s, expr); return 0;
    case EXPR_CONDITIONAL: {
        search_expression(s, expr->condition);
        int kept = search_expression(s, expr->left);
        return kept & search_expression(s, expr->right);
    }
    default: {
        int kept = search_expression(s, expr->left);
        search_expression(s, expr->right);
        return kept | search_arguments(s, expr);
    }
    }
}

static void search_statement(Search *s, const Stmt *stmt)
{
    bool stays_alone = s->is_alone;
    for (; stmt; stmt = stmt->otherwise) {
        search_statement(s, stmt->start);
        search_expression(s, stmt->value);
        LIST_EACH (declarator, stmt->declarators) {
            const Symbol *symbol = (*declarator)->symbol;
            if (symbol && symbol->kind == SYMBOL_VARIABLE)
                s->variables[symbol->index].kept = search_expression(s, symbol->initialiser);
        }
        LIST_EACH (item, stmt->items)
            search_statement(s, *item);
        search_statement(s, stmt->body);
        search_expression(s, stmt->step);
        stays_alone |= s->is_alone && stmt->exits;
    }
    s->is_alone = stays_alone;
}

static bool states_one_element(Exprs extents)
{
    int64_t extent = 0;
    LIST_EACH (stated, extents)
        if (!evaluate_integer(*stated, &extent) || extent != 1)
            return false;
    return extent == 1;
}

void warn_about_collisions(Checker *c, const Routine *kernel)
{
    if (kernel->kind != ROUTINE_KERNEL || kernel->is_helper ||
        (kernel->over && states_one_element(kernel->over->arguments)))
        return;
    Search s = {.c = c, .variables = NEW_ARRAY(c->arena, Variable, kernel->symbol_count)};
    bool reads_scatter = false;
    LIST_EACH (item, kernel->parameters) {
        const Symbol *parameter = *item;
        if (parameter->role == PARAMETER_ITERATOR)
            s.variables[parameter->index].kept = KEEPS_ALL;
        if (parameter->role == PARAMETER_OUTPUT && states_one_element(parameter->extents))
            return;
        if (parameter->role == PARAMETER_SCATTER && parameter->read_count > 0) {
            s.variables[parameter->index].scatter = parameter;
            reads_scatter = true;
        }
    }
    if (reads_scatter)
        search_statement(&s, kernel->body);
}
