/* Checks statements, and records for each how control can leave it. */
#include "parser/checker.h"

#include <string.h>

static void check_statement(Checker *c, Stmt *stmt);

static void check_item(Checker *c, Stmt *block, Stmt *item)
{
    check_statement(c, item);
    block->exits |= item->exits;
    block->always_exits |= item->always_exits;
}

/* An instance leaves out what it cannot reach, which need not be valid for its arguments. */
void check_items(Checker *c, Stmt *block)
{
    for (int i = 0; i < block->items.count; i++) {
        check_item(c, block, block->items.items[i]);
        if (block->always_exits && c->context->cause)
            block->items.count = i + 1;
    }
}

static void check_nested(Checker *c, Stmt *stmt)
{
    if (c->context->statement_depth >= NESTING_LIMIT) {
        if (!c->is_too_deep)
            report_error(c->diagnostics, stmt->location,
                         "statements nest deeper than the limit of %d", NESTING_LIMIT);
        c->is_too_deep = true;
        return;
    }
    c->context->statement_depth++;
    enter_scope(c);
    if (stmt->kind == STMT_BLOCK)
        check_items(c, stmt);
    else
        check_statement(c, stmt);
    leave_scope(c);
    c->context->statement_depth--;
}

static bool keep_only_live_branch(Checker *c, Stmt *stmt)
{
    int64_t truth;
    if (!c->context->cause || !evaluate_integer(stmt->value, &truth))
        return false;
    Stmt *live = truth ? stmt->body : stmt->otherwise;
    *stmt = (Stmt){.kind = STMT_BLOCK, .location = stmt->location};
    if (live)
        LIST_PUSH(c->arena, stmt->items, live);
    return true;
}

/* An else-if chain is not nesting, so it is walked without recursion. */
static void check_if(Checker *c, Stmt *stmt)
{
    Stmts chain = {0};
    int dead_depth = c->context->dead_depth;
    for (; stmt && stmt->kind == STMT_IF; stmt = stmt->otherwise) {
        stmt->value = check_condition(c, stmt->value);
        if (keep_only_live_branch(c, stmt))
            break;
        LIST_PUSH(c->arena, chain, stmt);
        bool is_dead = is_known_to_be(stmt->value, false);
        c->context->dead_depth += is_dead;
        check_nested(c, stmt->body);
        c->context->dead_depth += is_known_to_be(stmt->value, true) - is_dead;
    }
    if (stmt)
        check_nested(c, stmt);
    c->context->dead_depth = dead_depth;
    while (chain.count) {
        Stmt *link = chain.items[--chain.count];
        link->exits = link->body->exits | (stmt ? stmt->exits : 0);
        link->always_exits = link->body->always_exits && stmt && stmt->always_exits;
        stmt = link;
    }
}

static void check_loop(Checker *c, Stmt *loop)
{
    int earlier_errors = c->diagnostics->error_count;
    enter_scope(c);
    if (loop->start)
        check_statement(c, loop->start);
    if (loop->value && loop->kind == STMT_FOR)
        loop->value = check_condition(c, loop->value);
    if (loop->step) {
        loop->step = check_expression(c, loop->step);
        note_unused_value(loop->step);
    }
    if (loop->step && loop->step->category > CATEGORY_VOID)
        require_value(c, loop->step);
    c->context->loop_depth++;
    check_nested(c, loop->body);
    c->context->loop_depth--;
    if (loop->kind == STMT_DO)
        loop->value = check_condition(c, loop->value);
    if (c->diagnostics->error_count == earlier_errors)
        check_loop_order(c, loop);
    leave_scope(c);
    int64_t truth = 1;
    bool is_endless = !loop->value || (evaluate_integer(loop->value, &truth) && truth);
    bool always_returns =
        loop->kind == STMT_DO && loop->body->always_exits && !(loop->body->exits & EXIT_CONTINUE);
    loop->exits = loop->body->exits & EXIT_RETURN;
    loop->always_exits = (is_endless || always_returns) && !(loop->body->exits & EXIT_BREAK);
}

/* The labels of one switch. */
typedef struct {
    Map values;
    Stmt *zero, *fallback;
} Labels;

static void check_label(Checker *c, Stmt *label, Scalar scalar, Labels *labels)
{
    int64_t value = 0;
    if (label->value && !check_integer_constant(c, label->value, "a case label", &value))
        return;
    value = wrap_to_scalar(scalar, value);
    Stmt **unkeyed = !label->value ? &labels->fallback : value == 0 ? &labels->zero : NULL;
    const Stmt *earlier = unkeyed ? *unkeyed : map_get(&labels->values, integer_key(value));
    if (earlier) {
        report_error(c->diagnostics, label->location, "duplicate %s label",
                     label->value ? "case" : "default");
        report_note(c->diagnostics, earlier->location, "the earlier one is here");
    }
    if (unkeyed)
        *unkeyed = label;
    else
        map_set(c->arena, &labels->values, integer_key(value), label);
    if (label->value)
        label->value = integer_constant(c, label->location, scalar, value);
}

static void refuse_streams(Checker *c, const Stmt *item)
{
    LIST_EACH (declarator, item->declarators)
        if ((*declarator)->is_stream)
            report_error(c->diagnostics, (*declarator)->location,
                         "a case label could jump into this stream's scope; put it in braces");
}

static bool holds_label(const Stmt *stmt, int depth)
{
    if (stmt->kind == STMT_BLOCK && depth < NESTING_LIMIT)
        LIST_EACH (item, stmt->items)
            if (holds_label(*item, depth + 1))
                return true;
    return stmt->kind == STMT_CASE;
}

/* Appends `items` to `body`. A block that holds a label is dissolved, once its names are bound. */
static void check_cases(Checker *c, Stmt *body, Stmts items, Scalar scalar, Labels *labels)
{
    c->context->statement_depth++;
    enter_scope(c);
    LIST_EACH (item, items) {
        if ((*item)->kind == STMT_CASE) {
            check_label(c, *item, scalar, labels);
            body->always_exits = false;
        } else if (holds_label(*item, c->context->statement_depth)) {
            check_cases(c, body, (*item)->items, scalar, labels);
            continue;
        } else {
            check_item(c, body, *item);
            refuse_streams(c, *item);
        }
        LIST_PUSH(c->arena, body->items, *item);
    }
    leave_scope(c);
    c->context->statement_depth--;
}

static void check_switch(Checker *c, Stmt *stmt)
{
    Expr *value = check_number(c, stmt->value);
    if (is_valid(value) && (value->type->count > 1 || is_real_scalar(value->type->scalar)))
        refuse(c, value, "'switch' needs an integer, not '%s'", type_name_of(c, value));
    Scalar scalar = is_valid(value) ? promoted_scalar(value->type->scalar) : SCALAR_LONG;
    stmt->value = convert_scalars(c, value, scalar);
    Labels labels = {0};
    Stmt *body = stmt->body;
    Stmts items = body->items;
    body->items = (Stmts){0};
    c->context->switch_depth++;
    check_cases(c, body, items, scalar, &labels);
    c->context->switch_depth--;
    stmt->exits = body->exits & ~EXIT_BREAK;
    stmt->always_exits = labels.fallback && body->always_exits && !(body->exits & EXIT_BREAK);
}

/* The first return gives the type, and a later one must agree, lest `return 0` truncate it. */
static Expr *check_auto_result(Checker *c, Routine *routine, Expr *value)
{
    if (is_valid(value) && !routine->result)
        routine->result = loaded_type(c->types, value->type);
    if (is_valid(value) && !loads_alike(value->type, routine->result))
        return refuse(c, value, "this returns '%s', but an earlier return made 'auto' mean '%s'",
                      type_name_of(c, value), type_text(c->types, routine->result));
    return value;
}

static void check_return(Checker *c, Stmt *stmt)
{
    Routine *routine = c->context->routine;
    const Stmts *top = &routine->body->items;
    routine->has_early_return |= stmt != top->items[top->count - 1];
    if (stmt->value && routine->has_auto_result) {
        stmt->value = check_auto_result(c, routine, check_value(c, stmt->value));
    } else if (stmt->value && routine->result) {
        stmt->value = convert_to(c, check_value(c, stmt->value), routine->result);
    } else if (stmt->value) {
        stmt->value = check_expression(c, stmt->value);
        if (is_valid(stmt->value) && stmt->value->category != CATEGORY_VOID)
            refuse(c, stmt->value, "'%s' is void, so it cannot return a value", routine->name);
    } else if (routine->result || routine->has_auto_result) {
        report_error(c->diagnostics, stmt->location, "'%s' must return a value", routine->name);
    }
}

static void set_exit(Stmt *stmt, int exit)
{
    stmt->exits = exit;
    stmt->always_exits = true;
}

static void check_expression_statement(Checker *c, Stmt *stmt)
{
    Expr *value = stmt->value;
    if (value->kind == EXPR_NAME && c->context->is_brook && strcmp(value->text, "discard") == 0 &&
        c->context->routine->kind == ROUTINE_KERNEL && !look_up(c, value->text)) {
        stmt->kind = STMT_DISCARD;
        stmt->value = NULL;
        c->context->routine->has_early_return = c->context->routine->may_discard = true;
        set_exit(stmt, EXIT_RETURN);
        return;
    }
    stmt->value = value = check_expression(c, value);
    note_unused_value(value);
    if (value->category > CATEGORY_VOID)
        require_value(c, value);
    else if (value->category == CATEGORY_VALUE && value->is_cheap && !c->context->is_brook)
        report_warning(c->diagnostics, WARNING_UNUSED_VALUE, value->location,
                       "this value is not used%s",
                       value->op == OPERATOR_EQUAL ? "; did you mean '='?" : "");
}

static void check_statement(Checker *c, Stmt *stmt)
{
    const CheckContext *context = c->context;
    switch (stmt->kind) {
    case STMT_EXPRESSION:
        if (stmt->value)
            check_expression_statement(c, stmt);
        break;
    case STMT_DECLARATION: check_declaration(c, stmt); break;
    case STMT_BLOCK: check_nested(c, stmt); break;
    case STMT_IF: check_if(c, stmt); break;
    case STMT_FOR:
    case STMT_DO: check_loop(c, stmt); break;
    case STMT_SWITCH: check_switch(c, stmt); break;
    case STMT_CASE:
        report_error(c->diagnostics, stmt->location,
                     "this label must be in a switch, and not inside its loops or ifs");
        break;
    case STMT_BREAK:
        if (!context->loop_depth && !context->switch_depth)
            report_error(c->diagnostics, stmt->location, "'break' is not in a loop or switch");
        set_exit(stmt, EXIT_BREAK);
        break;
    case STMT_CONTINUE:
        if (!context->loop_depth)
            report_error(c->diagnostics, stmt->location, "'continue' is not in a loop");
        set_exit(stmt, EXIT_CONTINUE);
        break;
    case STMT_RETURN:
        check_return(c, stmt);
        set_exit(stmt, EXIT_RETURN);
        break;
    default:
        report_error(c->diagnostics, stmt->location,
                     "'goto' and labels are not supported in device code");
    }
}
