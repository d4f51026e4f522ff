#include "ir/gpu/spread.h"
#include "ir/folds/grid.h"
#include "ir/gpu/turns.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

typedef struct {
    Value *lane;
    RewriteHook *hook;
    void *context;
} Warp;

static Value *meets_no_other_turn(const Turns *t, Rewriter *first, const Op *store)
{
    Value *holds = ir_bool(first->b, true), *stream = store->operands[ACCESS_STREAM];
    REGION_WALK (op, t->body) {
        if (!is_access(op) || op->code == OP_LOAD ||
            !may_alias(op->operands[ACCESS_STREAM], stream))
            continue;
        if (op->operands[ACCESS_STREAM] != stream)
            return ir_bool(first->b, false);
        also(first->b, &holds, are_apart(t, first, op, store, true));
    }
    return holds;
}

/* Gives the test before the loop, or NULL if it could never hold. */
static Value *are_turns_independent(Rewriter *r, const Op *loop)
{
    if (loop->code != OP_FOR || loop->result_count)
        return NULL;
    Turns t = {r, loop, loop->regions[0]};
    Value *holds;
    Rewriter first = test_turns(&t, &holds);
    REGION_WALK (op, t.body) {
        if (op->code == OP_STORE)
            also(r->b, &holds, meets_no_other_turn(&t, &first, op));
        else if (op_has(op, EFFECT))
            return NULL;
    }
    return is_integer_constant(holds, 0) ? NULL : holds;
}

/* How deep in loops the deepest stores lie, of those that are shared out and of the rest. */
typedef struct {
    int shared, lone, loops;
    bool is_in_shared;
} Depths;

static bool note_depth(Rewriter *r, Op *op)
{
    Depths *d = r->context;
    int *deepest = d->is_in_shared ? &d->shared : &d->lone;
    if (op->code == OP_STORE && d->loops > *deepest)
        *deepest = d->loops;
    if (!is_loop(op))
        return false;
    bool was_in_shared = d->is_in_shared;
    d->is_in_shared = was_in_shared || are_turns_independent(r, op);
    d->loops++;
    copy_op(r, op);
    d->loops--;
    d->is_in_shared = was_in_shared;
    return true;
}

bool is_worth_spreading(Builder *b, const Op *map)
{
    REGION_WALK (op, map->regions[0])
        if (op_has(op, EFFECT) && op->code != OP_STORE && op->code != OP_SET)
            return false;
    Depths depths = {0};
    redraft(b, map, note_depth, &depths);
    return depths.shared > depths.lone;
}

static void share_turns(const Rewriter *outer, const Op *loop)
{
    const Warp *w = outer->context;
    Builder *b = outer->b;
    Rewriter plain = {b, w->hook, w->context, .outer = outer};
    Value *count = ir_assume(b, rewritten(outer, loop->operands[0]), 0, MOST_TESTED_TURNS);
    Value *rounds = ir_with(b, OP_ADD, ir_sub(b, count, w->lane), WARP_SIZE - 1);
    warp_barrier(b);
    Op *own = ir_begin_for(b, ir_with(b, OP_UDIV, rounds, WARP_SIZE), NO_VALUES);
    own->as.unroll = 1;
    Turns t = {&plain, loop, loop->regions[0]};
    Rewriter turn = enter_tested_turn(&t, scale_add(b, loop_index(own), WARP_SIZE, w->lane), NULL);
    REGION_EACH (op, t.body)
        if (!is_trusted_rule(&t, op))
            rewrite_op(&turn, op);
    ir_end(b, NO_VALUES);
    warp_barrier(b);
}

/* Lanes need not keep in step, so they meet before a store and after it. */
static void store_once(const Rewriter *outer, Op *store)
{
    const Warp *w = outer->context;
    Builder *b = outer->b;
    warp_barrier(b);
    ir_begin_if(b, ir_with(b, OP_EQ, w->lane, 0));
    rewrite_op(&(Rewriter){b, w->hook, w->context, .outer = outer}, store);
    ir_end(b, NO_VALUES);
    warp_barrier(b);
}

static bool run_together(Rewriter *r, Op *op)
{
    const Warp *w = r->context;
    Value *are_independent = are_turns_independent(r, op);
    if (are_independent) {
        ir_begin_if(r->b, are_independent);
        share_turns(r, op);
        ir_next_region(r->b, NO_VALUES);
        Op rolled = *op;
        rolled.as.unroll = 1;
        copy_op(r, &rolled);
        ir_end(r->b, NO_VALUES);
    } else if (op->code == OP_STORE) {
        store_once(r, op);
    } else if (is_access(op)) {
        Rewriter plain = {r->b, w->hook, w->context, .outer = r};
        rewrite_op(&plain, op);
        replace(r, op->results[0], rewritten(&plain, op->results[0]));
    } else {
        return false;
    }
    return true;
}

void run_spread(Builder *b, const Op *map, Value *const position[AXES], Value *lane,
                RewriteHook *hook, void *context)
{
    inline_region(&(Rewriter){b, run_together, .context = &(Warp){lane, hook, context}},
                  map->regions[0], position);
}
