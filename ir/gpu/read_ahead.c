#include "ir/gpu/read_ahead.h"
#include "ir/analysis/variance.h"
#include "ir/folds/grid.h"
#include "ir/plan/plan.h"
#include "ir/transform/assumptions.h"
#include "ir/transform/recompute.h"

enum {
    UNEVEN = INT32_MIN,
    LARGEST_STEP = 1 << 10,
    MOST_TURNS = 1 << 16, /* with such steps, a subscript cannot wrap around and come back */
    DEEPEST = 8,
    MOST_OPS = 200,
};

typedef struct {
    Rewriter *outer;
    const Op *loop;
    const Region *body;
    ReadAhead how;
    LIST(Op *) reads;
    Values guards; /* that are the same in every turn, and taken to hold */
} Batcher;

static int step_within(const Batcher *a, const Value *value, int depth)
{
    const Op *op = value->op;
    if (!is_defined_in(value, a->body) || value == loop_index(a->loop))
        return value == loop_index(a->loop);
    if (!op || op->parent != a->body || !depth || value->type != IR_I32)
        return UNEVEN;
    if (op_has(op, EDGE_RULE))
        return is_defined_in(op->operands[1], a->body) ? UNEVEN
                                                       : step_within(a, op->operands[0], depth - 1);
    bool scales = op->code == OP_MUL && is_constant(op->operands[1]);
    if (op->code != OP_ADD && op->code != OP_SUB && !scales)
        return UNEVEN;
    int64_t x = step_within(a, op->operands[0], depth - 1);
    int64_t y = step_within(a, op->operands[1], depth - 1);
    int64_t step = scales ? x * op->operands[1]->facts.low : op->code == OP_ADD ? x + y : x - y;
    bool is_even = x != UNEVEN && y != UNEVEN && step >= -LARGEST_STEP && step <= LARGEST_STEP;
    return is_even ? (int)step : UNEVEN;
}

/* What each turn adds to `value` while edge rules do nothing, or UNEVEN. */
static int step_of(const Batcher *a, const Value *value)
{
    return step_within(a, value, DEEPEST);
}

/* An edge rule that does nothing in any turn if it does nothing in the first and the last. */
static bool is_trusted(const Batcher *a, const Op *op)
{
    return op_has(op, EDGE_RULE) && op->parent == a->body &&
           !is_defined_in(op->operands[1], a->body) && step_of(a, op->operands[0]) != UNEVEN;
}

/* Returns whether the test before the loop will imply `guard`. */
static bool trust_guard(Batcher *a, Value *guard)
{
    if (!is_defined_in(guard, a->body)) {
        LIST_PUSH(a->outer->b->arena, a->guards, guard);
        return true;
    }
    if (defined_by(guard, OP_AND))
        return trust_guard(a, guard->op->operands[0]) && trust_guard(a, guard->op->operands[1]);
    return guard->op && is_trusted(a, guard->op);
}

static bool moves_evenly(const Batcher *a, const Op *access)
{
    for (int i = ACCESS_X; i <= ACCESS_OFFSET; i++)
        if (step_of(a, access->operands[i]) == UNEVEN)
            return false;
    return true;
}

static bool is_adjacent(const Batcher *a, const Op *access)
{
    for (int i = ACCESS_Y; i <= ACCESS_OFFSET; i++)
        if (step_of(a, access->operands[i]))
            return false;
    int bytes = step_of(a, access->operands[ACCESS_X]) * access->as.access.element_size;
    return (bytes < 0 ? -bytes : bytes) <= memory_size(access->as.access.type);
}

/* A rewriter for one turn, without the trusted edge rules and guards. Each subscript that had such
 * a rule is tested into `holds`, unless that is NULL. */
static Rewriter enter_turn(const Batcher *a, Value *turn, Value **holds)
{
    Builder *b = a->outer->b;
    Rewriter r = {b, a->outer->hook, a->outer->context, .outer = a->outer};
    replace(&r, loop_index(a->loop), turn);
    LIST_EACH (guard, a->guards)
        if (!is_constant(*guard))
            replace(&r, *guard, ir_bool(b, true));
    REGION_EACH (op, a->body) {
        if (!is_trusted(a, op))
            continue;
        Value *index = recompute(&r, a->body, op->operands[0]);
        if (holds)
            also(b, holds, ir_binary(b, OP_IN_RANGE, index, rewritten(&r, op->operands[1])));
        replace(&r, op->results[0], op->code == OP_IN_RANGE ? ir_bool(b, true) : index);
    }
    return r;
}

/* A test that no scalar which `store` sets is one that `read` gets later. `first` is in turn 0. */
static Value *are_apart(const Batcher *a, Rewriter *first, const Op *read, const Op *store,
                        bool read_comes_first)
{
    Builder *b = first->b;
    Value *holds = ir_bool(b, false), *count = rewritten(first, a->loop->operands[0]);
    for (int i = ACCESS_X; i <= ACCESS_W; i++) {
        int read_step = step_of(a, read->operands[i]), store_step = step_of(a, store->operands[i]);
        if (store_step == UNEVEN)
            continue;
        Value *from = recompute(first, a->body, read->operands[i]);
        Value *to = recompute(first, a->body, store->operands[i]);
        int closing = store_step - read_step;
        if (!closing && !read_step)
            holds = ir_or(b, holds, ir_not(b, ir_eq(b, from, to)));
        else if (!closing && read_comes_first && from == to)
            return ir_bool(b, true);
        else if ((!read_step || !store_step) && (closing == 1 || closing == -1))
            holds = ir_or(b, holds,
                          ir_binary(b, OP_ULE, count,
                                    closing > 0 ? ir_sub(b, from, to) : ir_sub(b, to, from)));
    }
    return holds;
}

static Value *can_come_early(const Batcher *a, Rewriter *first, const Op *read)
{
    Value *holds = ir_bool(first->b, true);
    bool is_past = false;
    REGION_WALK (op, a->body) {
        is_past |= op == read;
        if (op->code == OP_STORE && op->operands[ACCESS_STREAM] == read->operands[ACCESS_STREAM])
            also(first->b, &holds, are_apart(a, first, read, op, is_past));
    }
    return holds;
}

/* Gives the test before the loop. */
static Value *choose_reads(Batcher *a)
{
    Builder *b = a->outer->b;
    Value *count = rewritten(a->outer, a->loop->operands[0]);
    Value *holds = ir_with(b, OP_ULE, count, MOST_TURNS);
    Rewriter first = enter_turn(a, ir_i32(b, 0), &holds);
    enter_turn(a, ir_with(b, OP_SUB, count, 1), &holds);
    REGION_EACH (op, a->body) {
        if (!is_access(op) || !a->how.is_wanted(a->outer, op) ||
            !trust_guard(a, op->operands[ACCESS_GUARD]) || op->code == OP_STORE ||
            !moves_evenly(a, op))
            continue;
        Value *is_safe = can_come_early(a, &first, op);
        if (is_integer_constant(is_safe, 0))
            continue;
        also(b, &holds, is_safe);
        LIST_PUSH(b->arena, a->reads, op);
    }
    LIST_EACH (guard, a->guards)
        also(b, &holds, rewritten(a->outer, *guard));
    return holds;
}

static Values run_batches(const Batcher *a, int turns)
{
    Builder *b = a->outer->b;
    Value *count = ir_assume(b, rewritten(a->outer, a->loop->operands[0]), 0, MOST_TURNS);
    Values carried = rewritten_all(a->outer, a->loop->operands + 1, a->loop->result_count);
    Op *batches = ir_begin_for(b, divide_up_by(b, count, turns), carried);
    batches->as.unroll = 1;
    carried.items = batches->regions[0]->arguments.items + 1;
    Value *start = ir_with(b, OP_MUL, loop_index(batches), turns), *left = ir_sub(b, count, start);
    Rewriter *each = NEW_ARRAY(b->arena, Rewriter, turns);
    Values exist = new_values(b, turns);
    for (int i = 0; i < turns; i++) {
        exist.items[i] = i ? is_above(b, left, i) : ir_bool(b, true);
        each[i] = enter_turn(a, ir_with(b, OP_ADD, start, i), NULL);
        LIST_EACH (read, a->reads) {
            for (int k = ACCESS_X; k <= ACCESS_OFFSET; k++)
                recompute(&each[i], a->body, (*read)->operands[k]);
            replace(&each[i], (*read)->results[0],
                    a->how.read(&each[i], *read, exist.items[i], is_adjacent(a, *read)));
        }
    }
    for (int i = 0; i < turns; i++) {
        replace_all(&each[i], a->body->arguments.items + 1, carried.items, carried.count);
        ir_begin_if(b, exist.items[i]);
        ir_next_region(b, inline_region(&each[i], a->body, NULL));
        carried.items = ir_end(b, carried);
    }
    carried.items = ir_end(b, carried);
    return carried;
}

bool read_ahead(Rewriter *r, Op *loop, ReadAhead how)
{
    Builder *b = r->b;
    Batcher a = {r, loop, loop->regions[0], .how = how};
    int turns = affordable(how.turns, region_size(a.body), MOST_OPS);
    REGION_WALK (op, a.body)
        if (is_loop(op) || op->code == OP_ARRAY)
            return false;
    Value *holds = turns > 1 ? choose_reads(&a) : NULL;
    if (!a.reads.count)
        return false;
    ir_begin_if(b, holds);
    ir_next_region(b, run_batches(&a, turns));
    Op rolled = *loop;
    rolled.as.unroll = 1;
    copy_op(r, &rolled);
    Values otherwise = rewritten_all(r, loop->results, loop->result_count);
    replace_all(r, loop->results, ir_end(b, otherwise), loop->result_count);
    return true;
}
