/* A partial evaluation for all orders at once. An integer that follows from the order has a table
 * of its values, and is a constant wherever the orders that reach it agree. */
#include "ir/transform/orders.h"
#include "ir/analysis/nest.h"
#include "ir/analysis/variance.h"
#include "ir/simplifier.h"
#include "ir/streams.h"

enum { MOST_TURNS = 64, MOST_RECENT = 32, MOST_OPERANDS = 3 };

typedef uint32_t Orders; /* bit n stands for order n */

typedef struct {
    Place place;
    Value *value;
} Recent;

typedef struct Truth {
    const Value *condition;
    bool holds;
    const struct Truth *outer;
} Truth;

/* What is known at one point of the code. */
typedef struct {
    Orders orders;
    const Truth *truths;
    Recent recent[MOST_RECENT]; /* oldest first */
    int recent_count;
} Knowledge;

/* An extent that does not follow from the order, and the least that each order needs it to be. */
typedef struct {
    Value *extent;
    int64_t *least;
} Need;

typedef struct {
    Builder *b;
    Values streams, names; /* the latter stand for the order */
    int bound, last_op;
    Orders served;
    LIST(Need) needs;
    Map tables, visited;
    Knowledge known;
    bool has_failed;
} Unroller;

static bool is_exact(const Value *value)
{
    return (is_integer(value->type) || value->type == IR_BOOL) && value->op &&
           op_has(value->op, ARITHMETIC);
}

static void find_names(Unroller *u, Value *value)
{
    if (is_constant(value) || map_get(&u->visited, value))
        return;
    map_set(u->b->arena, &u->visited, value, value);
    int count = !is_exact(value) ? 0 : op_has(value->op, EDGE_RULE) ? 1 : value->op->operand_count;
    for (int i = 0; i < count; i++)
        find_names(u, value->op->operands[i]);
    if (!is_exact(value) && is_uniform(value) && value->type == IR_I32)
        LIST_PUSH(u->b->arena, u->names, value);
}

static bool is_followed(const Unroller *u, const Op *op)
{
    return is_access(op) && contains_value(u->streams, op->operands[ACCESS_STREAM]);
}

static void survey(Unroller *u, const Op *op)
{
    if (is_loop(op))
        find_names(u, op->operands[0]);
    if (op->code == OP_WHILE)
        find_names(u, op->regions[0]->yields.items[0]);
    for (int axis = 0; is_followed(u, op) && position_axis(op->operands[ACCESS_X + axis]); axis++)
        find_names(u, op->operands[ACCESS_X + axis]);
}

static Value *fold_at(Builder *b, const Op *op, Value **const *tables, int order)
{
    Value *operands[MOST_OPERANDS] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = tables[i][order];
    if (op->code == OP_SELECT)
        return ir_select(b, operands[0], operands[1], operands[2]);
    return fold_constants(b, (Candidate){op->code, op->results[0]->type, operands, &op->as});
}

/* The constant that `value` is for each order, or NULL. */
static Value **table_of(Unroller *u, Value *value)
{
    static Value *none[1];
    bool is_name = contains_value(u->names, value);
    if (!is_name && !is_constant(value) && !is_exact(value))
        return NULL;
    Value **table = map_get(&u->tables, value), **parts[MOST_OPERANDS];
    if (table)
        return table == none ? NULL : table;
    map_set(u->b->arena, &u->tables, value, none);
    const Op *op = is_name ? NULL : value->op;
    for (int i = 0; op && i < op->operand_count; i++) {
        parts[i] = table_of(u, op->operands[i]);
        if (!parts[i])
            return NULL;
    }
    table = NEW_ARRAY(u->b->arena, Value *, u->bound + 1);
    for (int n = 0; n <= u->bound; n++) {
        table[n] = op ? fold_at(u->b, op, parts, n) : is_name ? ir_i32(u->b, n) : value;
        if (!table[n])
            return NULL;
    }
    map_set(u->b->arena, &u->tables, value, table);
    return table;
}

static Orders possible(const Unroller *u)
{
    return u->known.orders & u->served;
}

/* Those of the possible orders for which two tables agree. */
static Orders where_equal(const Unroller *u, Value *const *x, Value *const *y)
{
    Orders orders = 0;
    for (int n = 0; n <= u->bound; n++)
        orders |= (Orders)(x[n] == y[n]) << n;
    return orders & possible(u);
}

/* The simplest value that is equal here. */
static Value *settle(Unroller *u, Value *value)
{
    if (is_constant(value))
        return value;
    for (const Truth *truth = u->known.truths; truth && value->type == IR_BOOL;
         truth = truth->outer)
        if (truth->condition == value)
            return ir_bool(u->b, truth->holds);
    const Op *choice = defined_by(value, OP_SELECT);
    const Value *condition = choice ? settle(u, choice->operands[0]) : NULL;
    if (condition && is_constant(condition))
        return settle(u, choice->operands[condition->facts.low ? 1 : 2]);
    Value **table = table_of(u, value);
    Value *first = table ? table[__builtin_ctz(possible(u) | 1U << u->bound)] : NULL;
    return table && where_equal(u, table, table_of(u, first)) == possible(u) ? first : value;
}

static Values settle_all(Unroller *u, Values values)
{
    LIST_EACH (value, values)
        *value = settle(u, *value);
    return values;
}

static void learn(Unroller *u, Value *condition, bool holds)
{
    Value **table = table_of(u, condition);
    if (table) {
        u->known.orders = where_equal(u, table, table_of(u, ir_bool(u->b, holds)));
        return;
    }
    Truth truth = {condition, holds, u->known.truths};
    u->known.truths = arena_copy(u->b->arena, &truth, sizeof truth);
    if (defined_by(condition, OP_NOT))
        learn(u, condition->op->operands[0], !holds);
    for (int i = 0; i < 2 && defined_by(condition, holds ? OP_AND : OP_OR); i++)
        learn(u, condition->op->operands[i], holds);
}

static bool is_same_place(const Place *x, const Place *y)
{
    bool is_same = x->stream == y->stream && x->offset == y->offset;
    for (int axis = 0; axis < AXES; axis++)
        is_same &= x->at[axis] == y->at[axis];
    return is_same && x->access.offset == y->access.offset;
}

static bool are_apart(Unroller *u, const Place *x, const Place *y)
{
    if (x->stream != y->stream || (x->offset == y->offset && x->access.offset != y->access.offset))
        return true;
    for (int axis = 0; axis < AXES; axis++) {
        if (is_constant(x->at[axis]) && is_constant(y->at[axis])) {
            if (x->at[axis] != y->at[axis])
                return true;
            continue;
        }
        Value **p = table_of(u, x->at[axis]), **q = table_of(u, y->at[axis]);
        if (p && q && !where_equal(u, p, q))
            return true;
    }
    return false;
}

static Value *recall(const Knowledge *known, const Place *place)
{
    for (int i = 0; i < known->recent_count; i++)
        if (is_same_place(&known->recent[i].place, place))
            return known->recent[i].value;
    return NULL;
}

static void follow_access(Rewriter *r, const Op *op)
{
    Unroller *u = r->context;
    Knowledge *known = &u->known;
    Place place = place_of(op);
    bool is_store = op->code == OP_STORE, is_certain = is_integer_constant(place.guard, 1);
    Value *value = is_store     ? op->operands[ACCESS_VALUE]
                   : is_certain ? recall(known, &place)
                                : NULL;
    if (is_store) {
        ir_store(u->b, place, value);
    } else {
        /* The builder would share loads over any distance, for which registers are too few. */
        value = value ? value : ir_read(u->b, place);
        replace(r, op->results[0], value);
    }
    int count = 0;
    for (int i = is_certain && known->recent_count == MOST_RECENT; i < known->recent_count; i++) {
        const Place *other = &known->recent[i].place;
        if (is_store ? are_apart(u, other, &place) : !is_same_place(other, &place))
            known->recent[count++] = known->recent[i];
    }
    if (is_certain)
        known->recent[count++] = (Recent){place, value};
    known->recent_count = count;
}

typedef struct {
    Value *condition;
    Knowledge other; /* at the start of the second side, then at the end of the first */
    Values taken;
    Orders orders;
    const Truth *truths;
} Fork;

static Fork *begin_fork(Unroller *u, Value *condition)
{
    Fork fork = {condition, u->known, .orders = u->known.orders, .truths = u->known.truths};
    ir_begin_if(u->b, condition);
    learn(u, condition, true);
    return arena_copy(u->b->arena, &fork, sizeof fork);
}

static void turn_fork(Unroller *u, Fork *fork, Values taken)
{
    fork->taken = settle_all(u, taken);
    ir_next_region(u->b, taken);
    Knowledge first = u->known;
    u->known = fork->other;
    fork->other = first;
    learn(u, fork->condition, false);
}

static Values end_fork(Unroller *u, Fork *fork, Values other)
{
    Value **results = ir_end(u->b, settle_all(u, other));
    for (int i = 0; i < other.count; i++) {
        Value *x = fork->taken.items[i], *y = other.items[i];
        bool needs_no_branch = x == y || (is_constant(x) && is_constant(y));
        other.items[i] = needs_no_branch ? ir_select(u->b, fork->condition, x, y) : results[i];
    }
    Knowledge *known = &u->known;
    int count = 0;
    for (int i = 0; i < known->recent_count; i++)
        if (recall(&fork->other, &known->recent[i].place) == known->recent[i].value)
            known->recent[count++] = known->recent[i];
    known->recent_count = count;
    known->orders = fork->orders;
    known->truths = fork->truths;
    arena_release(u->b->arena, fork, sizeof *fork);
    return other;
}

static Values run_branch(Rewriter *r, const Op *branch)
{
    Unroller *u = r->context;
    Value *condition = branch->operands[0];
    if (is_constant(condition))
        return inline_region(r, branch->regions[!condition->facts.low], NULL);
    Fork *fork = begin_fork(u, condition);
    turn_fork(u, fork, inline_region(r, branch->regions[0], NULL));
    return end_fork(u, fork, inline_region(r, branch->regions[1], NULL));
}

/* Runs this turn and, within its test, all later ones. */
static Values run_turns(Rewriter *r, const Op *loop, int turn, Values carried)
{
    Unroller *u = r->context;
    Builder *b = u->b;
    bool is_counted = loop->code == OP_FOR;
    Value *index = ir_i32(b, turn);
    Value *goes_on = is_counted ? ir_binary(b, OP_ULT, index, loop->operands[0]) : carried.items[0];
    goes_on = settle(u, goes_on);
    if (is_integer_constant(goes_on, 0))
        return carried;
    u->has_failed |= turn == MOST_TURNS || b->op_count > u->last_op;
    if (u->has_failed)
        return carried;
    Fork *fork = is_constant(goes_on) ? NULL : begin_fork(u, goes_on);
    const Region *body = loop->regions[0];
    if (is_counted)
        replace(r, loop_index(loop), index);
    replace_all(r, body->arguments.items + is_counted, carried.items, carried.count);
    Values results = run_turns(r, loop, turn + 1, inline_region(r, body, NULL));
    if (!fork)
        return results;
    turn_fork(u, fork, results);
    return end_fork(u, fork, carried);
}

static Need *need_of(Unroller *u, Value *extent)
{
    LIST_EACH (need, u->needs)
        if (need->extent == extent)
            return need;
    LIST_PUSH(u->b->arena, u->needs, (Need){extent, NEW_ARRAY(u->b->arena, int64_t, u->bound + 1)});
    return &u->needs.items[u->needs.count - 1];
}

/* Returns whether the edge rule does nothing. Calls in which it would act are left to other code,
 * unless that is all of them. */
static bool trust_edge(Unroller *u, const Op *edge)
{
    Value **indices = table_of(u, edge->operands[0]), **extents = table_of(u, edge->operands[1]);
    if (!indices || !is_uniform(edge->operands[1]))
        return false;
    Orders inside = 0;
    for (int n = 0; n <= u->bound; n++) {
        int64_t index = indices[n]->facts.low;
        inside |= (Orders)(index >= 0 && index < (extents ? extents[n]->facts.low : INT32_MAX))
                  << n;
    }
    inside &= possible(u);
    if (!inside)
        return false;
    u->served &= inside | ~possible(u);
    int64_t *least = extents ? NULL : need_of(u, edge->operands[1])->least;
    for (int n = 0; least && n <= u->bound; n++)
        if (inside >> n & 1 && indices[n]->facts.low >= least[n])
            least[n] = indices[n]->facts.low + 1;
    return true;
}

static bool evaluate(Rewriter *r, Op *original)
{
    Unroller *u = r->context;
    Op op = *original;
    op.operands = NEW_ARRAY(u->b->arena, Value *, op.operand_count);
    for (int i = 0; i < op.operand_count; i++)
        op.operands[i] = settle(u, rewritten(r, original->operands[i]));
    if (op_has(&op, EDGE_RULE) && trust_edge(u, &op)) {
        replace(r, op.results[0], op.code == OP_IN_RANGE ? ir_bool(u->b, true) : op.operands[0]);
    } else if (is_followed(u, &op)) {
        follow_access(r, &op);
    } else if (op.code == OP_IF) {
        replace_all(r, op.results, run_branch(r, &op).items, op.result_count);
    } else if (is_loop(&op)) {
        int first = op.code == OP_FOR;
        u->has_failed |= first && !table_of(u, op.operands[0]);
        Values initial = {op.operands + first, op.result_count, 0};
        replace_all(r, op.results, run_turns(r, &op, 0, initial).items, op.result_count);
    } else {
        copy_op(r, &op);
    }
    return true;
}

Specialised unroll_orders(Builder *b, const Op *map, Values streams, int bound, int most_ops)
{
    Unroller u = {b, streams, .bound = bound, .last_op = b->op_count + most_ops};
    u.served = u.known.orders = (2U << bound) - 2;
    if (has_loops(map->regions[0]))
        REGION_WALK (op, map->regions[0])
            survey(&u, op);
    Op *draft = redraft(b, map, evaluate, &u);
    if (u.has_failed)
        return (Specialised){0};
    Value *order = u.names.count ? u.names.items[0] : ir_i32(b, 1);
    Value *holds = ir_with(b, OP_AND, ir_binary(b, OP_USHR, ir_i32(b, u.served), order), 1);
    holds = ir_with(b, OP_NE, holds, 0);
    also(b, &holds, ir_with(b, OP_ULE, order, bound));
    LIST_EACH (name, u.names)
        also(b, &holds, ir_eq(b, *name, order));
    LIST_EACH (need, u.needs) {
        Value *least = ir_i32(b, 0);
        for (int n = 1; n <= bound; n++)
            least = ir_select(b, ir_with(b, OP_EQ, order, n), ir_i32(b, need->least[n]), least);
        also(b, &holds, ir_le(b, least, need->extent));
    }
    return (Specialised){draft, holds, .is_guess = true};
}
