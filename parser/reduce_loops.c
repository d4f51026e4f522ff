/* The checks of a `reduce for` or `fast for`, which make sure that no turn can see another. */
#include "parser/checker.h"

#include <string.h>

typedef struct {
    Checker *c;
    LoopOrder order;
    ReduceLoop *loop;
    LIST(Accumulator) accumulators;
    LIST(const Expr *) reads; /* of variables from outside */
    const char *steady;       /* names what is being searched, if that may not vary */
    bool has_failed;
} Search;

static void search_expression(Search *s, const Expr *expr, bool is_used);

static bool fail(Search *s, Location at, const char *format, ...) PRINTF_LIKE(3);

/* Only the first fault is reported, since others follow from it, and none of a plain loop. Gives
 * whether this one is. The messages speak of a 'reduce for', for which the loop's own kind is put.
 */
static bool fail(Search *s, Location at, const char *format, ...)
{
    bool is_reported = !s->has_failed && s->order != ORDER_WRITTEN;
    s->has_failed = true;
    if (!is_reported)
        return false;
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(s->c->arena, format, arguments);
    va_end(arguments);
    const char *kind = s->order == ORDER_FAST ? strstr(text, "'reduce for'") : NULL;
    if (kind)
        text =
            arena_format(s->c->arena, "%.*s'fast%s", (int)(kind - text), text, strchr(kind, ' '));
    report_error(s->c->diagnostics, at, "%s", text);
    return true;
}

static const char *text_of(const Search *s, const Expr *expr)
{
    return source_on_one_line(s->c->arena, expr->location);
}

static bool is_from_outside(const Search *s, const Symbol *symbol)
{
    return symbol->is_parameter || symbol->scope_depth < s->loop->counter->scope_depth;
}

static bool is_part(const Expr *expr)
{
    return expr->kind == EXPR_MEMBER || expr->kind == EXPR_INDEX || expr->kind == EXPR_SWIZZLE;
}

static void search_subscripts(Search *s, const Expr *place)
{
    for (; is_part(place); place = place->left)
        if (place->kind == EXPR_INDEX)
            search_expression(s, place->right, true);
}

/* A change that is not an accumulator's update. */
static void search_write(Search *s, const Expr *write, const Expr *place)
{
    const Symbol *root = root_symbol(place);
    if (s->steady)
        fail(s, write->location, "%s cannot change '%s'", s->steady, root->name);
    else if (root == s->loop->counter)
        fail(s, write->location, "the body of a 'reduce for' cannot assign its counter '%s'",
             root->name);
    else if (root->kind == SYMBOL_GATHER)
        fail(s, write->location,
             "a 'reduce for' cannot scatter to '%s', since its turns have no order", root->name);
    else if (root->role == PARAMETER_VOUT)
        fail(s, write->location,
             "a 'reduce for' cannot push to '%s', since its turns have no order", root->name);
    else if (is_from_outside(s, root) && read_update(write).whole)
        fail(s, write->location,
             "the value of this update reads the accumulator '%s', which has none until the "
             "'reduce for' ends",
             text_of(s, place));
    else if (is_from_outside(s, root))
        fail(s, write->location,
             "'%s' is from outside the 'reduce for', which may change it only by +=, -=, *=, &=, "
             "|=, ^=, min, max or a 'reduce' function; declare it inside if each turn has its own",
             text_of(s, place));
}

static void search_steady(Search *s, const Expr *expr, const char *what)
{
    const char *outer = s->steady;
    s->steady = what;
    search_expression(s, expr, true);
    s->steady = outer;
}

static bool is_extra_argument(Update update, int index)
{
    const Expr *argument = update.whole->arguments.items[index];
    return argument != update.place && argument != update.operand;
}

static bool combine_alike(Update x, Update y)
{
    if (x.combination != y.combination)
        return false;
    if (x.combination != COMBINE_FUNCTION)
        return true;
    bool are_alike = x.whole->routine == y.whole->routine;
    for (int i = 0; i < x.whole->arguments.count && are_alike; i++)
        are_alike = !is_extra_argument(x, i) ||
                    are_same(x.whole->arguments.items[i], y.whole->arguments.items[i]);
    return are_alike;
}

/* Where an operand is cut down to the accumulator's type, setting a term is not like updating one.
 */
static bool lacks_identity(Update update)
{
    Scalar own = update.place->type->scalar;
    if (update.combination == COMBINE_FUNCTION)
        return true;
    if (is_real_scalar(own) || (own != SCALAR_BOOL && update.combination < COMBINE_MIN))
        return false;
    return update.operand->type->scalar != own && as_written(update.operand)->type->scalar != own;
}

static void check_update_types(Search *s, Update update)
{
    const DataType *type = update.place->type;
    const char *name = text_of(s, update.place);
    Location at = update.whole->location;
    if (update.combination == COMBINE_FUNCTION) {
        if (!loads_alike(type, update.operand->type))
            fail(s, at, "the accumulator '%s' must be '%s', as in '%s'", name,
                 type_name_of(s->c, update.operand), update.whole->routine->name);
    } else if (!is_real_scalar(type->scalar) && is_real_scalar(update.operand->type->scalar)) {
        fail(s, at,
             "the integer accumulator '%s' cannot take a floating update, which would round at "
             "each turn; cast the term",
             name);
    } else if (type->scalar == SCALAR_BOOL && update.combination == COMBINE_SUM) {
        fail(s, at, "the 'bool' accumulator '%s' cannot hold a sum; use '|=', or an 'int'", name);
    }
}

static void add_update(Search *s, Update update)
{
    Part part = part_named_by(update.place);
    if (part.is_varying)
        fail(s, update.place->location, "the accumulator '%s' needs constant subscripts",
             text_of(s, update.place));
    check_update_types(s, update);
    Accumulator *own = NULL;
    LIST_EACH (accumulator, s->accumulators) {
        Update first = accumulator->updates.items[0];
        Part other = part_named_by(first.place);
        if (!parts_overlap(part, other))
            continue;
        bool is_same = are_same_parts(part, other);
        bool is_whole = accumulator->lacks_identity || lacks_identity(update);
        if ((!combine_alike(first, update) || (is_whole && !is_same)) &&
            fail(s, update.whole->location,
                 "the accumulator '%s' is updated in two ways, but a 'reduce for' combines its "
                 "terms in one",
                 text_of(s, update.place)))
            report_note(s->c->diagnostics, first.whole->location, "the other is here");
        own = is_same ? accumulator : own;
    }
    if (!own) {
        LIST_PUSH(s->c->arena, s->accumulators, (Accumulator){0});
        own = &s->accumulators.items[s->accumulators.count - 1];
    }
    LIST_PUSH(s->c->arena, own->updates, update);
    own->lacks_identity |= lacks_identity(update);
}

static bool search_update(Search *s, const Expr *expr)
{
    Update update = read_update(expr);
    const Symbol *root = update.whole ? root_symbol(update.place) : NULL;
    if (!root || s->steady || root->kind != SYMBOL_VARIABLE || root->role == PARAMETER_VOUT ||
        !is_from_outside(s, root))
        return false;
    add_update(s, update);
    search_expression(s, update.operand, true);
    for (int i = 0; i < expr->arguments.count; i++)
        if (is_extra_argument(update, i))
            search_steady(s, expr->arguments.items[i],
                          "a further argument of an accumulator's 'reduce' function");
    return true;
}

static void search_builtin(Search *s, const Expr *call)
{
    BuiltinCode code = call->builtin->code;
    if (code == BUILTIN_PUSH || code == BUILTIN_PRINTF || code >= BUILTIN_STREAM_COPY)
        fail(s, call->location, "a 'reduce for' cannot call '%s', since its turns have no order",
             call->builtin->name);
}

/* These look at a parameter's stream, not at its value. */
static bool asks_for_shape(const Expr *expr)
{
    return expr->kind == EXPR_BUILTIN && expr->builtin->code >= BUILTIN_INDEXOF &&
           expr->builtin->code <= BUILTIN_STREAM_SIZE;
}

static bool search_read(Search *s, const Expr *expr)
{
    const Symbol *root = expr->category == CATEGORY_VALUE ? root_symbol(expr) : NULL;
    if (!root || root->kind != SYMBOL_VARIABLE)
        return false;
    if (is_from_outside(s, root))
        LIST_PUSH(s->c->arena, s->reads, expr);
    else if (s->steady)
        fail(s, expr->location, "%s cannot use '%s', which changes from turn to turn", s->steady,
             root->name);
    search_subscripts(s, expr);
    return true;
}

static void search_expression(Search *s, const Expr *expr, bool is_used)
{
    for (; expr && !s->has_failed && !asks_for_shape(expr); expr = left_operand(expr)) {
        if ((!is_used && search_update(s, expr)) || search_read(s, expr))
            return;
        if (expr->kind == EXPR_LAUNCH || expr->kind == EXPR_SCAN) {
            fail(s, expr->location,
                 "a 'reduce for' cannot write streams, since its turns have no order");
            return;
        }
        if (expr->kind == EXPR_BUILTIN)
            search_builtin(s, expr);
        if (expr->kind == EXPR_ASSIGN)
            search_write(s, expr, expr->left);
        for (int i = 0; i < expr->arguments.count; i++)
            if (writes_argument(expr, i))
                search_write(s, expr, expr->arguments.items[i]);
        bool is_comma = expr->kind == EXPR_BINARY && expr->op == OPERATOR_COMMA;
        bool is_logical =
            expr->kind == EXPR_BINARY && (expr->op == OPERATOR_AND || expr->op == OPERATOR_OR);
        bool passes_on = expr->kind == EXPR_CONDITIONAL || expr->kind == EXPR_CONVERT;
        for (int i = 0; i < side_count(expr); i++)
            search_expression(s, side(expr, i),
                              is_used || side(expr, i) != expr->right ||
                                  !(is_comma || is_logical || passes_on));
        is_used = !is_comma && (is_used || !passes_on);
    }
}

static void search_statement(Search *s, const Stmt *stmt, bool may_break)
{
    for (; stmt && !s->has_failed; stmt = stmt->otherwise) {
        if (stmt->kind == STMT_RETURN || stmt->kind == STMT_DISCARD ||
            (stmt->kind == STMT_BREAK && !may_break))
            fail(s, stmt->location,
                 "a 'reduce for' cannot be left early, since its turns have no order; 'continue' "
                 "skips one");
        search_statement(s, stmt->start, may_break);
        search_expression(s, stmt->value, stmt->kind != STMT_EXPRESSION);
        search_expression(s, stmt->step, false);
        LIST_EACH (declarator, stmt->declarators)
            if ((*declarator)->symbol && (*declarator)->symbol->kind == SYMBOL_VARIABLE)
                search_expression(s, (*declarator)->symbol->initialiser, true);
        LIST_EACH (item, stmt->items)
            search_statement(s, *item, may_break);
        search_statement(s, stmt->body, may_break || stmt->kind != STMT_IF);
    }
}

/* The first `head_reads` are those of the bound and the step. */
static void refuse_reading_accumulators(Search *s, int head_reads)
{
    for (int i = 0; i < s->reads.count; i++) {
        const Expr *read = s->reads.items[i];
        LIST_EACH (accumulator, s->accumulators) {
            Update update = accumulator->updates.items[0];
            if (!parts_overlap(part_named_by(read), part_named_by(update.place)))
                continue;
            if (i < head_reads)
                fail(s, read->location,
                     "the bound and step of a 'reduce for' cannot use '%s', which its body changes",
                     text_of(s, update.place));
            else
                fail(s, read->location,
                     "cannot read the accumulator '%s', which has no value until the 'reduce for' "
                     "ends",
                     text_of(s, update.place));
            if (s->order != ORDER_WRITTEN)
                report_note(s->c->diagnostics, update.whole->location, "it is updated here");
            return;
        }
    }
}

static bool is_counter(const ReduceLoop *loop, const Expr *expr)
{
    expr = as_written(expr);
    return expr->kind == EXPR_NAME && expr->symbol == loop->counter;
}

static bool read_counter(ReduceLoop *loop, const Stmt *start)
{
    const Symbol *counter =
        start->declarators.count == 1 ? start->declarators.items[0]->symbol : NULL;
    loop->counter = counter;
    return counter && counter->kind == SYMBOL_VARIABLE && counter->type->kind == DATA_NUMBER &&
           counter->type->count == 1 && counter->type->scalar != SCALAR_BOOL &&
           !is_real_scalar(counter->type->scalar);
}

static bool read_test(ReduceLoop *loop, const Expr *test)
{
    static const Operator MIRRORED[] = {
        [OPERATOR_NOT_EQUAL] = OPERATOR_NOT_EQUAL,      [OPERATOR_LESS] = OPERATOR_GREATER,
        [OPERATOR_LESS_EQUAL] = OPERATOR_GREATER_EQUAL, [OPERATOR_GREATER] = OPERATOR_LESS,
        [OPERATOR_GREATER_EQUAL] = OPERATOR_LESS_EQUAL,
    };
    if (!test || test->kind != EXPR_BINARY || !is_comparison(test->op) ||
        test->op == OPERATOR_EQUAL)
        return false;
    bool is_first = is_counter(loop, test->left);
    loop->test = is_first ? test->op : MIRRORED[test->op];
    loop->bound = is_first ? test->right : test->left;
    return (is_first || is_counter(loop, test->right)) && loop->bound->type->count == 1;
}

static bool read_step(ReduceLoop *loop, const Expr *step)
{
    Update update = step ? read_update(step) : (Update){0};
    if (!update.whole || update.combination != COMBINE_SUM || !is_counter(loop, update.place))
        return false;
    loop->step = update.operand;
    loop->subtracts = (step->op ? step : without_conversion(step->right))->op == OPERATOR_SUBTRACT;
    return !is_real_scalar(loop->step->type->scalar);
}

void free_plain_loops(Checker *c)
{
    c->frees_loops = true;
}

void check_loop_order(Checker *c, Stmt *stmt)
{
    if (stmt->order == ORDER_WRITTEN && !(c->frees_loops && stmt->start))
        return;
    ReduceLoop *loop = NEW(c->arena, ReduceLoop);
    Search s = {.c = c, .order = stmt->order, .loop = loop};
    if (!read_counter(loop, stmt->start))
        fail(&s, stmt->location,
             "a 'reduce for' must declare one integer counter, as in 'int k = 0'");
    else if (!read_test(loop, stmt->value))
        fail(&s, stmt->value ? stmt->value->location : stmt->location,
             "a 'reduce for' must compare its counter with a bound, as in '%s < n'",
             loop->counter->name);
    else if (!read_step(loop, stmt->step))
        fail(&s, stmt->step ? stmt->step->location : stmt->location,
             "a 'reduce for' must add an integer step to its counter or subtract one, as in '%s++'",
             loop->counter->name);
    search_steady(&s, loop->bound, "the bound of a 'reduce for'");
    search_steady(&s, loop->step, "the step of a 'reduce for'");
    int head_reads = s.reads.count;
    search_statement(&s, stmt->body, false);
    if (!s.has_failed)
        refuse_reading_accumulators(&s, head_reads);
    if (stmt->order == ORDER_WRITTEN && !s.has_failed)
        stmt->order = ORDER_FREED;
    if (stmt->order != ORDER_TREE)
        return;
    stmt->reduce = loop;
    LIST_EACH (accumulator, s.accumulators) {
        Update first = accumulator->updates.items[0];
        if (accumulator->lacks_identity ||
            (is_real_scalar(first.place->type->scalar) && first.combination <= COMBINE_PRODUCT))
            LIST_PUSH(c->arena, loop->accumulators, *accumulator);
    }
}
