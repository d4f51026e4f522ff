/* Statements. `break`, `continue` and `return` set flags; what follows a statement that may have
 * set one is put under an `if`, and loops test the flags with their conditions. */
#include "ir/lower/lowering.h"

#include <string.h>

/* Past these, ifs follow each other instead of nesting, since the devices' compilers limit depth.
 */
enum { NESTED_GUARDS = 8, NESTED_ALTERNATIVES = 16, NESTING_DEPTH = 48 };

static Value *new_flag(Lowering *l, const char *name)
{
    return ir_name(ir_variable(l->b, ir_bool(l->b, false)), name);
}

/* Whether none of `exits` has been taken. */
static Value *is_running(Lowering *l, int exits)
{
    Builder *b = l->b;
    Value *flags[] = {l->frame->broke, l->frame->continued, l->frame->returned};
    Value *has_left = ir_bool(b, false);
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (exits & (1 << i))
            has_left = ir_or(b, has_left, ir_get_variable(b, flags[i]));
    return ir_not(b, has_left);
}

static void lower_under(Lowering *l, Value *condition, const Stmt *stmt)
{
    if (is_integer_constant(condition, 1)) {
        lower_statement(l, stmt);
    } else if (!is_constant(condition)) {
        ir_begin_if(l->b, condition);
        lower_statement(l, stmt);
        ir_end(l->b, NO_VALUES);
    }
}

static void hoist_declarations(Lowering *l, Stmt *const *items, int count)
{
    for (int i = 0; i < count; i++)
        if (items[i]->kind == STMT_DECLARATION)
            hoist_declaration(l, items[i]);
}

/* One guard for each run of statements up to the next that may exit. */
static void lower_in_turn(Lowering *l, Stmt *const *items, int count, int exits)
{
    hoist_declarations(l, items, count);
    for (int i = 0; i < count;) {
        ir_begin_if(l->b, is_running(l, exits));
        do
            lower_statement(l, items[i++]);
        while (i < count && !items[i - 1]->exits);
        ir_end(l->b, NO_VALUES);
        exits |= items[i - 1]->exits;
    }
}

/* What a block has open, innermost last: a stream to release, or NULL for a guard. */
typedef LIST(const Binding *) Openings;

static void note_streams(Lowering *l, Openings *open, const Stmt *stmt)
{
    LIST_EACH (declarator, stmt->declarators) {
        const Symbol *symbol = (*declarator)->symbol;
        if (symbol && symbol->kind == SYMBOL_STREAM && symbol->role != PARAMETER_ITERATOR &&
            !l->has_failed)
            LIST_PUSH(l->scratch, *open, binding_of(l, symbol));
    }
}

/* `if (c) return;`: the rest of the block is its `else`. False if that is never reached. */
static bool open_alternative(Lowering *l, Openings *open, const Stmt *stmt)
{
    set_location(l, stmt->location);
    Value *condition = lower_scalar(l, stmt->value);
    if (is_constant(condition)) {
        lower_under(l, condition, stmt->body);
        return is_integer_constant(condition, 0);
    }
    ir_begin_if(l->b, condition);
    lower_statement(l, stmt->body);
    ir_next_region(l->b, NO_VALUES);
    LIST_PUSH(l->scratch, *open, NULL);
    return true;
}

static void lower_items(Lowering *l, Stmt *const *items, int count)
{
    Openings open = {0};
    bool has_streams = l->frame->routine->kind == ROUTINE_PIPELINE;
    for (int i = 0; i < count && !l->has_failed; i++) {
        const Stmt *stmt = items[i];
        bool may_nest =
            has_streams || (open.count < NESTED_GUARDS && l->b->region->depth < NESTING_DEPTH);
        if (may_nest && i + 1 < count && stmt->kind == STMT_IF && !stmt->otherwise &&
            stmt->body->always_exits) {
            if (!open_alternative(l, &open, stmt))
                break;
            continue;
        }
        lower_statement(l, stmt);
        note_streams(l, &open, stmt);
        if (stmt->always_exits || i + 1 == count)
            break;
        if (stmt->exits && !may_nest) {
            lower_in_turn(l, items + i + 1, count - i - 1, stmt->exits);
            break;
        }
        if (stmt->exits) {
            ir_begin_if(l->b, is_running(l, stmt->exits));
            LIST_PUSH(l->scratch, open, NULL);
        }
    }
    while (open.count) {
        const Binding *stream = open.items[--open.count];
        if (stream)
            release_stream(l, stream);
        else
            ir_end(l->b, NO_VALUES);
    }
}

/* `condition`, evaluated only if `gate` holds, after `step`. Either may be NULL. */
static Value *test_under(Lowering *l, Value *gate, const Expr *step, const Expr *condition)
{
    Builder *b = l->b;
    bool is_gated = !is_integer_constant(gate, 1);
    if (is_gated)
        ir_begin_if(b, gate);
    if (step) {
        set_location(l, step->location);
        lower_expression(l, step);
    }
    if (condition)
        set_location(l, condition->location);
    Value *holds = condition ? lower_scalar(l, condition) : ir_bool(b, true);
    if (!is_gated)
        return holds;
    ir_next_region(b, VALUES(holds));
    return ir_end(b, VALUES(ir_bool(b, false)))[0];
}

static bool is_long_chain(const Stmt *stmt)
{
    int length = 0;
    for (; stmt && stmt->kind == STMT_IF && length <= NESTED_ALTERNATIVES; stmt = stmt->otherwise)
        length++;
    return length > NESTED_ALTERNATIVES;
}

static void lower_chain(Lowering *l, const Stmt *stmt)
{
    Builder *b = l->b;
    Value *is_pending = ir_bool(b, true);
    for (; stmt && stmt->kind == STMT_IF; stmt = stmt->otherwise) {
        Value *is_taken = stmt->value->is_cheap
                              ? ir_and(b, is_pending, lower_scalar(l, stmt->value))
                              : test_under(l, is_pending, NULL, stmt->value);
        lower_under(l, is_taken, stmt->body);
        is_pending = ir_and(b, is_pending, ir_not(b, is_taken));
    }
    if (stmt)
        lower_under(l, is_pending, stmt);
}

static void lower_if(Lowering *l, const Stmt *stmt)
{
    if (is_long_chain(stmt)) {
        lower_chain(l, stmt);
        return;
    }
    Value *condition = lower_scalar(l, stmt->value);
    if (!stmt->otherwise) {
        lower_under(l, condition, stmt->body);
    } else if (is_constant(condition)) {
        lower_statement(l, is_integer_constant(condition, 1) ? stmt->body : stmt->otherwise);
    } else {
        ir_begin_if(l->b, condition);
        lower_statement(l, stmt->body);
        ir_next_region(l->b, NO_VALUES);
        lower_statement(l, stmt->otherwise);
        ir_end(l->b, NO_VALUES);
    }
}

static void lower_loop(Lowering *l, const Stmt *loop)
{
    Builder *b = l->b;
    Frame *frame = l->frame;
    Value *outer_broke = frame->broke, *outer_continued = frame->continued;
    int exits = loop->body->exits;
    Openings open = {0};
    if (loop->start) {
        lower_statement(l, loop->start);
        note_streams(l, &open, loop->start);
    }
    Value *enters =
        test_under(l, ir_bool(b, true), NULL, loop->kind == STMT_FOR ? loop->value : NULL);
    if (!is_integer_constant(enters, 0)) {
        ir_begin_while(b, VALUES(enters))->as.is_fast = loop->order >= ORDER_FAST;
        frame->broke = exits & EXIT_BREAK ? new_flag(l, "broke") : NULL;
        frame->continued = exits & EXIT_CONTINUE ? new_flag(l, "continued") : NULL;
        lower_statement(l, loop->body);
        Value *repeats =
            test_under(l, is_running(l, exits & ~EXIT_CONTINUE), loop->step, loop->value);
        ir_end(b, VALUES(repeats));
    }
    LIST_EACH (stream, open)
        release_stream(l, *stream);
    frame->broke = outer_broke;
    frame->continued = outer_continued;
}

void lower_turn(Lowering *l, const Stmt *loop)
{
    Frame *frame = l->frame;
    Value *outer_continued = frame->continued;
    size_t size = sizeof(Binding) * (size_t)frame->routine->symbol_count;
    const Binding *before = arena_copy(l->scratch, frame->bindings, size);
    l->work += frame->routine->symbol_count;
    frame->continued = loop->body->exits & EXIT_CONTINUE ? new_flag(l, "continued") : NULL;
    lower_statement(l, loop->body);
    frame->continued = outer_continued;
    memcpy(frame->bindings, before, size); /* forgets what was hoisted */
}

static void lower_any_loop(Lowering *l, const Stmt *loop)
{
    const char *outer = l->unordered_loop;
    if (loop->order == ORDER_TREE || loop->order == ORDER_FAST)
        l->unordered_loop = loop->order == ORDER_TREE ? "reduce for" : "fast for";
    /* The grouping changes no derivative. */
    bool is_tree =
        loop->reduce && loop->reduce->accumulators.count && !l->b->function->keeps_slopes;
    (is_tree ? lower_tree_loop : lower_loop)(l, loop);
    l->unordered_loop = outer;
}

static Value *matches_label(Lowering *l, const Stmt *body, const Stmt *label, Value *value)
{
    Builder *b = l->b;
    if (label->value)
        return ir_with(b, OP_EQ, value, label->value->integer);
    Value *matches_any = ir_bool(b, false);
    LIST_EACH (item, body->items)
        if ((*item)->kind == STMT_CASE && (*item)->value)
            matches_any = ir_or(b, matches_any, ir_with(b, OP_EQ, value, (*item)->value->integer));
    return ir_not(b, matches_any);
}

/* Each run of statements is an `if`, entered by its labels or by falling out of the run before. */
static void lower_switch(Lowering *l, const Stmt *stmt)
{
    Builder *b = l->b;
    Stmt *const *items = stmt->body->items.items;
    int count = stmt->body->items.count;
    Value *value = lower_scalar(l, stmt->value), *outer_broke = l->frame->broke;
    l->frame->broke = new_flag(l, "broke");
    hoist_declarations(l, items, count);
    Value *enters = ir_bool(b, false);
    for (int first = 0, end = 0; first < count; first = end) {
        for (; first < count && items[first]->kind == STMT_CASE; first++)
            enters = ir_or(b, enters, matches_label(l, stmt->body, items[first], value));
        int exits = 0;
        bool always_exits = false;
        for (end = first; end < count && items[end]->kind != STMT_CASE; end++) {
            exits |= items[end]->exits;
            always_exits |= items[end]->always_exits;
        }
        if (is_integer_constant(enters, 0))
            continue;
        ir_begin_if(b, enters);
        lower_items(l, items + first, end - first);
        ir_end(b, NO_VALUES);
        enters = always_exits ? ir_bool(b, false) : ir_and(b, enters, is_running(l, exits));
    }
    l->frame->broke = outer_broke;
}

static void set_flag(Lowering *l, Value *flag)
{
    if (flag)
        ir_set_variable(l->b, flag, ir_bool(l->b, true));
}

static void lower_return(Lowering *l, const Stmt *stmt)
{
    Frame *frame = l->frame;
    Scalars value = stmt->value ? lower_expression(l, stmt->value) : NULL;
    if (frame->routine->result && frame->returned)
        store_value(l, frame->result, value);
    else if (frame->routine->result)
        frame->result.values = value;
    set_flag(l, frame->returned);
}

static void lower_discard(Lowering *l, const Stmt *stmt)
{
    if (l->kernel)
        set_flag(l, l->kernel->discarded);
    else
        lowering_error(l, stmt->location, "'discard' has a meaning only in a kernel");
    set_flag(l, l->frame->returned);
}

void lower_statement(Lowering *l, const Stmt *stmt)
{
    if (!within_limits(l, stmt->location))
        return;
    int array_bytes = l->array_bytes;
    l->depth++;
    if (stmt->kind != STMT_BLOCK)
        set_location(l, stmt->location);
    switch (stmt->kind) {
    case STMT_DECLARATION: lower_declaration(l, stmt); break;
    case STMT_BLOCK: lower_items(l, stmt->items.items, stmt->items.count); break;
    case STMT_IF: lower_if(l, stmt); break;
    case STMT_FOR:
    case STMT_DO: lower_any_loop(l, stmt); break;
    case STMT_SWITCH: lower_switch(l, stmt); break;
    case STMT_BREAK: set_flag(l, l->frame->broke); break;
    case STMT_CONTINUE: set_flag(l, l->frame->continued); break;
    case STMT_RETURN: lower_return(l, stmt); break;
    case STMT_DISCARD: lower_discard(l, stmt); break;
    default:
        if (stmt->value)
            lower_expression(l, stmt->value);
    }
    l->depth--;
    if (stmt->kind != STMT_DECLARATION)
        l->array_bytes = array_bytes;
}

Scalars lower_body(Lowering *l, Frame *frame)
{
    const Routine *routine = frame->routine;
    Frame *caller = l->frame;
    Location call = l->b->location;
    l->frame = frame;
    if (routine->has_early_return)
        frame->returned = new_flag(l, "returned");
    if (routine->result)
        frame->result = frame->returned
                            ? new_variable(l, routine->result, NULL)
                            : refer_to_values(zero_value(l, routine->result), routine->result);
    lower_statement(l, routine->body);
    l->frame = caller;
    l->b->location = call;
    return routine->result ? load_value(l, frame->result) : NULL;
}
