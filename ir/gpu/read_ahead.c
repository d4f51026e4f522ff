#include "ir/gpu/read_ahead.h"
#include "ir/analysis/variance.h"
#include "ir/folds/grid.h"
#include "ir/gpu/turns.h"
#include "ir/plan/plan.h"
#include "ir/transform/assumptions.h"
#include "ir/transform/recompute.h"

enum { MOST_OPS = 200 };

typedef struct {
    Turns turns;
    ReadAhead how;
    LIST(Op *) reads;
    Values guards; /* that are the same in every turn, and taken to hold */
} Batcher;

/* Returns whether the test before the loop will imply `guard`. */
static bool trust_guard(Batcher *a, Value *guard)
{
    if (!is_defined_in(guard, a->turns.body)) {
        LIST_PUSH(a->turns.outer->b->arena, a->guards, guard);
        return true;
    }
    if (defined_by(guard, OP_AND))
        return trust_guard(a, guard->op->operands[0]) && trust_guard(a, guard->op->operands[1]);
    return guard->op && is_trusted_rule(&a->turns, guard->op);
}

static bool moves_evenly(const Batcher *a, const Op *access)
{
    for (int i = ACCESS_X; i <= ACCESS_OFFSET; i++)
        if (turn_step(&a->turns, access->operands[i]) == UNEVEN)
            return false;
    return true;
}

static bool is_adjacent(const Batcher *a, const Op *access)
{
    for (int i = ACCESS_Y; i <= ACCESS_OFFSET; i++)
        if (turn_step(&a->turns, access->operands[i]))
            return false;
    int bytes = turn_step(&a->turns, access->operands[ACCESS_X]) * access->as.access.element_size;
    return (bytes < 0 ? -bytes : bytes) <= memory_size(access->as.access.type);
}

static Rewriter enter_sure_turn(const Batcher *a, Value *turn)
{
    Rewriter r = enter_tested_turn(&a->turns, turn, NULL);
    LIST_EACH (guard, a->guards)
        if (!is_constant(*guard))
            replace(&r, *guard, ir_bool(r.b, true));
    return r;
}

static Value *can_come_early(const Batcher *a, Rewriter *first, const Op *read)
{
    Value *holds = ir_bool(first->b, true);
    bool is_past = false;
    REGION_WALK (op, a->turns.body) {
        is_past |= op == read;
        if (op->code == OP_STORE && op->operands[ACCESS_STREAM] == read->operands[ACCESS_STREAM])
            also(first->b, &holds, are_apart(&a->turns, first, read, op, is_past));
    }
    return holds;
}

/* Gives the test before the loop. */
static Value *choose_reads(Batcher *a)
{
    Builder *b = a->turns.outer->b;
    Value *holds;
    Rewriter first = test_turns(&a->turns, &holds);
    REGION_EACH (op, a->turns.body) {
        if (!is_access(op) || !a->how.is_wanted(a->turns.outer, op) ||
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
        also(b, &holds, rewritten(a->turns.outer, *guard));
    return holds;
}

static Values run_batches(const Batcher *a, int turns)
{
    Builder *b = a->turns.outer->b;
    Value *count =
        ir_assume(b, rewritten(a->turns.outer, a->turns.loop->operands[0]), 0, MOST_TESTED_TURNS);
    Values carried =
        rewritten_all(a->turns.outer, a->turns.loop->operands + 1, a->turns.loop->result_count);
    Op *batches = ir_begin_for(b, divide_up_by(b, count, turns), carried);
    batches->as.unroll = 1;
    carried.items = batches->regions[0]->arguments.items + 1;
    Value *start = ir_with(b, OP_MUL, loop_index(batches), turns), *left = ir_sub(b, count, start);
    Rewriter *each = NEW_ARRAY(b->arena, Rewriter, turns);
    Values exist = new_values(b, turns);
    for (int i = 0; i < turns; i++) {
        exist.items[i] = i ? is_above(b, left, i) : ir_bool(b, true);
        each[i] = enter_sure_turn(a, ir_with(b, OP_ADD, start, i));
        LIST_EACH (read, a->reads) {
            for (int k = ACCESS_X; k <= ACCESS_OFFSET; k++)
                recompute(&each[i], a->turns.body, (*read)->operands[k]);
            replace(&each[i], (*read)->results[0],
                    a->how.read(&each[i], *read, exist.items[i], is_adjacent(a, *read)));
        }
    }
    for (int i = 0; i < turns; i++) {
        replace_all(&each[i], a->turns.body->arguments.items + 1, carried.items, carried.count);
        ir_begin_if(b, exist.items[i]);
        ir_next_region(b, inline_region(&each[i], a->turns.body, NULL));
        carried.items = ir_end(b, carried);
    }
    carried.items = ir_end(b, carried);
    return carried;
}

bool read_ahead(Rewriter *r, Op *loop, ReadAhead how)
{
    Builder *b = r->b;
    Batcher a = {{r, loop, loop->regions[0]}, .how = how};
    int turns = affordable(how.turns, region_size(a.turns.body), MOST_OPS);
    REGION_WALK (op, a.turns.body)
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
