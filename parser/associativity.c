/* Warns about reduce functions that visibly are not associative. It judges only assignments that
 * combine the untouched accumulator with the element, so what it cannot understand passes. */
#include "parser/checker.h"

enum { TERM_DEPTH_LIMIT = 64, TERM_LIMIT = 4096 };

/* What a value is computed from, or a statement's condition. */
enum { FROM_ELEMENT = 1, FROM_ACCUMULATOR = 2 };

/* A bit for each member or component of the accumulator. */
typedef uint64_t Parts;
#define ALL_PARTS UINT64_MAX

typedef struct {
    Checker *c;
    const Routine *reduction;
    int *sources; /* of each variable, by Symbol.index */
    int visited_terms, assignments;
    bool is_element_transformed;
    Parts combined; /* somewhere with the element's value */
    Parts prepared; /* changed without it, perhaps to be combined next */
    Exprs counts;   /* steps by a fixed amount */
    const Expr *filtered, *faulty;
    const char *fault;
} Review;

static const char PARTIAL_RESULT[] =
    "the element may itself be a partial result, so transform it in a kernel first";

static int sources_of(const Review *r, const Expr *expr)
{
    int sources = 0;
    for (; expr; expr = expr->left) {
        if (expr->kind == EXPR_NAME && expr->symbol->kind == SYMBOL_VARIABLE)
            sources |= r->sources[expr->symbol->index];
        if (expr->kind == EXPR_CONDITIONAL)
            sources |= sources_of(r, expr->condition);
        sources |= sources_of(r, expr->right);
        LIST_EACH (argument, expr->arguments)
            sources |= sources_of(r, *argument);
    }
    return sources;
}

/* Looks through conversions, and variables that only name a value. */
static const Expr *plain_value(const Expr *expr)
{
    for (int step = 0; step < TERM_DEPTH_LIMIT; step++)
        if (expr->kind == EXPR_CONVERT)
            expr = expr->left;
        else if (expr->kind == EXPR_NAME && expr->symbol->kind == SYMBOL_VARIABLE &&
                 expr->symbol->initialiser && !expr->symbol->is_assigned)
            expr = expr->symbol->initialiser;
        else
            break;
    return expr;
}

/* Only the outermost member or component is told apart. */
static Parts parts_of(const Expr *place)
{
    while (place->kind != EXPR_NAME && place->left->kind != EXPR_NAME)
        place = place->left;
    Parts parts = 0;
    for (int i = 0; place->kind == EXPR_SWIZZLE && i < place->type->count; i++)
        parts |= (Parts)1 << place->components[i];
    if (place->kind == EXPR_MEMBER)
        parts = (Parts)1 << place->integer % 64;
    return parts ? parts : ALL_PARTS;
}

/* The terms that one operator joins. */
typedef struct {
    Operator op;
    const Builtin *builtin;
    int accumulators, elements; /* terms that are just that, or a part of it */
    int transformed;            /* terms computed from the element alone */
    int unclear;
} Terms;

static void count_terms(Review *r, Terms *terms, const Expr *expr, int depth)
{
    expr = plain_value(expr);
    const Symbol *root = root_symbol(expr);
    if (depth > TERM_DEPTH_LIMIT || ++r->visited_terms > TERM_LIMIT) {
        terms->unclear++;
    } else if (expr->kind == EXPR_BINARY && expr->op == terms->op) {
        count_terms(r, terms, expr->left, depth + 1);
        count_terms(r, terms, expr->right, depth + 1);
    } else if (expr->kind == EXPR_BUILTIN && expr->builtin == terms->builtin) {
        LIST_EACH (argument, expr->arguments)
            count_terms(r, terms, *argument, depth + 1);
    } else if (root == r->reduction->accumulator) {
        terms->accumulators++;
    } else if (root == r->reduction->source) {
        terms->elements += !r->is_element_transformed;
        terms->transformed += r->is_element_transformed;
    } else if (sources_of(r, expr) & FROM_ACCUMULATOR ||
               (root && !root->is_parameter && root->kind != SYMBOL_CONSTANT)) {
        terms->unclear++;
    } else if (sources_of(r, expr)) {
        bool is_offset = expr->kind == EXPR_BINARY && expr->op == OPERATOR_SUBTRACT &&
                         terms->op == OPERATOR_ADD && root_symbol(plain_value(expr->left)) &&
                         !sources_of(r, expr->right);
        terms->elements += is_offset;
        terms->transformed += !is_offset;
    } else if (!expr->is_cheap) {
        terms->unclear++;
    }
}

static bool is_one_sided(Operator op)
{
    return op == OPERATOR_SUBTRACT || (op >= OPERATOR_DIVIDE && op <= OPERATOR_SHIFT_RIGHT);
}

/* (acc + v) / 2 */
static bool is_scaled_sum(Review *r, const Expr *value)
{
    if (value->kind != EXPR_BINARY ||
        (value->op != OPERATOR_MULTIPLY && value->op != OPERATOR_DIVIDE))
        return false;
    bool is_left = plain_value(value->right)->kind == EXPR_CONSTANT;
    if (!is_left && plain_value(value->left)->kind != EXPR_CONSTANT)
        return false;
    Terms sum = {.op = OPERATOR_ADD};
    count_terms(r, &sum, is_left ? value->left : value->right, 0);
    return sum.accumulators == 1 && sum.elements == 1 && !sum.unclear;
}

static const char *fault_of(const Terms *terms)
{
    if (terms->transformed && terms->op != OPERATOR_AND && terms->op != OPERATOR_OR)
        return PARTIAL_RESULT;
    if (is_one_sided(terms->op) && terms->elements)
        return "the result depends on how the elements are grouped";
    return terms->op == OPERATOR_MULTIPLY && terms->elements > 1 ? PARTIAL_RESULT : NULL;
}

/* `value` is the assignment's right side, or an arm of it; `guard` is what chose it. */
static void review_update(Review *r, const Expr *assignment, const Expr *value, int guard)
{
    value = plain_value(value);
    if (!assignment->op && value->kind == EXPR_CONDITIONAL &&
        ++r->visited_terms < TERM_DEPTH_LIMIT) {
        guard |= sources_of(r, value->condition);
        review_update(r, assignment, value->left, guard);
        review_update(r, assignment, value->right, guard);
        return;
    }
    Terms terms = {.op = assignment->op, .accumulators = assignment->op != OPERATOR_NONE};
    if (!assignment->op && value->kind == EXPR_BINARY)
        terms.op = value->op;
    else if (!assignment->op && value->kind == EXPR_BUILTIN &&
             (value->builtin->code == BUILTIN_MIN || value->builtin->code == BUILTIN_MAX))
        terms.builtin = value->builtin;
    count_terms(r, &terms, value, 0);
    Parts parts = parts_of(assignment->left);
    int sources = sources_of(r, value) | (assignment->op ? FROM_ACCUMULATOR : 0);
    bool is_clear = terms.accumulators == 1 && !terms.unclear && !(r->prepared & parts);
    bool is_arithmetic = terms.op >= OPERATOR_ADD && terms.op <= OPERATOR_SHIFT_RIGHT;
    r->assignments += sources != FROM_ACCUMULATOR || terms.op;
    if (sources == (FROM_ELEMENT | FROM_ACCUMULATOR))
        r->combined |= parts;
    else if (sources == FROM_ACCUMULATOR && is_clear && is_arithmetic)
        LIST_PUSH(r->c->arena, r->counts, (Expr *)assignment);
    if (sources == FROM_ACCUMULATOR && !guard)
        r->prepared |= parts;
    if (guard == FROM_ELEMENT && is_clear && is_arithmetic && terms.elements)
        r->filtered = assignment;
    if (r->fault || guard & FROM_ACCUMULATOR)
        return;
    r->faulty = assignment;
    if (!assignment->op && is_scaled_sum(r, value))
        r->fault = "each step scales the earlier ones again";
    else if (is_clear)
        r->fault = fault_of(&terms);
}

static void review_assignment(Review *r, const Expr *assignment, int guard)
{
    const Symbol *target = root_symbol(assignment->left);
    int sources = sources_of(r, assignment->right) | guard;
    if (target == r->reduction->accumulator) {
        review_update(r, assignment, assignment->right, guard);
    } else if (target->kind == SYMBOL_VARIABLE) {
        r->is_element_transformed |=
            target == r->reduction->source && !(sources & FROM_ACCUMULATOR);
        r->sources[target->index] |= sources;
    }
}

static void review_expression(Review *r, const Expr *expr, int guard)
{
    for (; expr->kind == EXPR_BINARY && expr->op == OPERATOR_COMMA; expr = expr->left)
        review_expression(r, expr->right, guard);
    if (expr->kind == EXPR_ASSIGN)
        review_assignment(r, expr, guard);
    else if (sources_of(r, expr) & FROM_ACCUMULATOR)
        r->combined = r->prepared = ALL_PARTS; /* a helper may do anything to it */
}

/* Leaving zeros out of a sum changes nothing. */
static bool skips_only_zeros(const Review *r, const Expr *condition)
{
    condition = plain_value(condition);
    if (condition->kind == EXPR_BINARY && is_known_to_be(plain_value(condition->right), false) &&
        (condition->op == OPERATOR_NOT_EQUAL ||
         (condition->op == OPERATOR_GREATER && is_unsigned_scalar(condition->left->type->scalar))))
        condition = plain_value(condition->left);
    return condition->kind == EXPR_NAME && condition->symbol == r->reduction->source;
}

/* Gives what decides whether the statements after it run. */
static int review_statement(Review *r, const Stmt *stmt, int guard)
{
    int after = guard;
    for (; stmt; stmt = stmt->otherwise) {
        if (stmt->start)
            review_statement(r, stmt->start, guard);
        if (stmt->kind == STMT_EXPRESSION && stmt->value)
            review_expression(r, stmt->value, guard);
        else if (stmt->value && !skips_only_zeros(r, stmt->value))
            guard |= sources_of(r, stmt->value);
        LIST_EACH (declarator, stmt->declarators)
            if ((*declarator)->symbol)
                r->sources[(*declarator)->symbol->index] =
                    sources_of(r, (*declarator)->symbol->initialiser);
        LIST_EACH (item, stmt->items)
            guard = review_statement(r, *item, guard);
        if (stmt->body)
            review_statement(r, stmt->body, guard);
        after = stmt->exits ? guard : after;
    }
    return after;
}

void warn_if_not_associative(Checker *c, const Routine *reduction)
{
    Review r = {.c = c,
                .reduction = reduction,
                .sources = NEW_ARRAY(c->arena, int, reduction->symbol_count)};
    r.sources[reduction->source->index] = FROM_ELEMENT;
    r.sources[reduction->accumulator->index] = FROM_ACCUMULATOR;
    review_statement(&r, reduction->body, 0);
    LIST_EACH (count, r.counts)
        if (!r.fault && !(r.combined & parts_of((*count)->left))) {
            r.faulty = *count;
            r.fault = "the element may itself be a partial count, so make each element 0 or 1 in a "
                      "kernel and add those";
        }
    /* With other updates or members, the condition may be reading a flag of the partial result. */
    if (!r.fault && r.filtered && r.assignments == 1 &&
        reduction->source->type->scalar_count == 1) {
        r.faulty = r.filtered;
        r.fault = PARTIAL_RESULT;
    }
    if (r.fault)
        report_warning(c->diagnostics, WARNING_NOT_ASSOCIATIVE, r.faulty->location,
                       "'%s' is not associative: %s", reduction->name, r.fault);
}
