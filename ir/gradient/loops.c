/* A loop's reverse is a counted loop. It carries the sums for the values that the loop takes from
 * outside, and then either the adjoints of the carried values, going backwards; or, if the loop
 * only accumulates, the carried values themselves, going forwards. */
#include "ir/analysis/conditions.h"
#include "ir/analysis/variance.h"
#include "ir/gradient/reversal.h"

typedef struct {
    Reversal *v;
    const Op *loop;
    Rewriter r;
    Value *count;
    Values initial; /* the loop's own */
    Values inputs;
    Adjoint *earlier; /* of those */
} LoopReversal;

static Value *initial_of(const Op *loop, int carried)
{
    return loop->operands[carried + (loop->code == OP_FOR)];
}

/* What every turn of a `while` that is not its last adds to an int, or NULL. */
static Value *step_of_counter(Arena *arena, const Op *loop, int carried)
{
    const Region *body = loop->regions[0];
    Literals goes_on = {0};
    add_conjuncts(arena, &goes_on, body->yields.items[0], true);
    const Op *sum = defined_by(value_given(goes_on, body->yields.items[carried]), OP_ADD);
    if (!sum || sum->results[0]->type != IR_I32)
        return NULL;
    int side = sum->operands[0] != loop_carried(loop, carried);
    Value *step = sum->operands[!side];
    return sum->operands[side] == loop_carried(loop, carried) && !is_defined_in(step, body) ? step
                                                                                            : NULL;
}

void enter_turn(Rewriter *r, const Op *loop, Value *index, Value *const *state)
{
    Builder *b = r->b;
    for (int i = 0; i < loop->result_count; i++) {
        Value *step = index && loop->code == OP_WHILE ? step_of_counter(b->arena, loop, i) : NULL;
        Value *travelled = step ? ir_mul(b, index, rewritten(r, step)) : NULL;
        replace(r, loop_carried(loop, i),
                step ? ir_add(b, rewritten(r, initial_of(loop, i)), travelled) : state[i]);
    }
    replace(r, loop_index(loop), loop->code == OP_FOR ? index : ir_bool(b, true));
}

/* Gives the index, then the carried values that start as `others`. */
static Value **begin_turns(LoopReversal *l, Values others)
{
    Reversal *v = l->v;
    Values carried = others;
    for (int i = 0; i < l->inputs.count; i++) {
        Adjoint *adjoint = adjoint_of(v, l->inputs.items[i]);
        l->earlier[i] = *adjoint;
        *adjoint = (Adjoint){0};
        Value *zero = adjoint_or_zero(v, &l->r, l->inputs.items[i]);
        LIST_PUSH(v->arena, carried, zero);
    }
    Value **arguments = ir_begin_for(v->b, l->count, carried)->regions[0]->arguments.items;
    for (int i = 0; i < l->inputs.count; i++)
        *adjoint_of(v, l->inputs.items[i]) =
            (Adjoint){arguments[1 + others.count + i], .is_private = true};
    return arguments;
}

static Value **end_turns(LoopReversal *l, Values others)
{
    Reversal *v = l->v;
    Values next = others;
    LIST_EACH (input, l->inputs)
        LIST_PUSH(v->arena, next, adjoint_of(v, *input)->value);
    const Op *loop = v->b->region->owner;
    v->b->location = l->loop->location;
    Value **results = ir_end(v->b, next);
    for (int i = 0; i < l->inputs.count; i++) {
        int at = others.count + i;
        *adjoint_of(v, l->inputs.items[i]) = l->earlier[i];
        if (loop->regions[0]->yields.items[at] != loop_carried(loop, at) ||
            results[at]->type == IR_STREAM)
            contribute(v, &l->r, l->inputs.items[i], (Adjoint){results[at], .is_masked = true});
    }
    return results;
}

static bool takes_new_if_true(const Op *loop, int carried)
{
    return choice_in_loop(loop, carried)->operands[2] == loop_carried(loop, carried);
}

/* The last turn in which a choice replaces the carried value, or -1. */
static Value *find_winner(const LoopReversal *l, int carried)
{
    Builder *b = l->v->b;
    int count = l->loop->result_count;
    Values state = rewritten_all(&l->r, l->loop->operands + (l->loop->code == OP_FOR), count);
    LIST_PUSH(b->arena, state, ir_i32(b, -1));
    Value **arguments = ir_begin_for(b, l->count, state)->regions[0]->arguments.items;
    Rewriter inner = rewriter_inside(&l->r);
    enter_turn(&inner, l->loop, arguments[0], arguments + 1);
    Values next = inline_region(&inner, l->loop->regions[0], NULL);
    Value *wins = rewritten(&inner, choice_in_loop(l->loop, carried)->operands[0]);
    wins = takes_new_if_true(l->loop, carried) ? wins : ir_not(b, wins);
    Value *winner = ir_select(b, wins, arguments[0], arguments[1 + count]);
    LIST_PUSH(b->arena, next, winner);
    return ir_end(b, next)[count];
}

static void reverse_in_order(LoopReversal *l)
{
    Reversal *v = l->v;
    Builder *b = v->b;
    const Op *loop = l->loop;
    const Region *body = loop->regions[0];
    Value **winners = NEW_ARRAY(v->arena, Value *, loop->result_count);
    for (int i = 0; i < loop->result_count; i++)
        if (adjoint_of(v, loop->results[i])->value && choice_in_loop(loop, i))
            winners[i] = find_winner(l, i);
    Value **arguments = begin_turns(l, l->initial);
    b->region->owner->as.is_fast = loop->as.is_fast;
    Rewriter inner = rewriter_inside(&l->r);
    enter_turn(&inner, loop, arguments[0], arguments + 1);
    replay_region(v, &inner, body);
    for (int i = 0; i < loop->result_count; i++) {
        Value *adjoint = adjoint_of(v, loop->results[i])->value;
        /* A sum has really run, so its products need no mask. */
        if (!winners[i])
            contribute(v, &inner, body->yields.items[i], (Adjoint){.value = adjoint});
        else
            contribute(v, &inner, choice_in_loop(loop, i)->operands[2 - takes_new_if_true(loop, i)],
                       only_if(b, ir_eq(b, arguments[0], winners[i]), adjoint));
    }
    unwind_region(v, &inner, body);
    end_turns(l, rewritten_all(&inner, body->yields.items, body->yields.count));
    for (int i = 0; i < loop->result_count; i++) {
        Adjoint adjoint = *adjoint_of(v, loop->results[i]);
        contribute(v, &l->r, initial_of(loop, i),
                   winners[i] ? only_if(b, ir_with(b, OP_EQ, winners[i], -1), adjoint.value)
                              : adjoint);
    }
}

static Value *from_the_end(Builder *b, const Op *loop)
{
    Value *index = loop_index(loop);
    Value *turn = ir_sub(b, ir_with(b, OP_SUB, loop->operands[0], 1), index);
    return ir_assume(b, turn, index->facts.low, index->facts.high);
}

static bool is_in_map(const Op *op)
{
    while (op && op->code != OP_MAP)
        op = op->parent->owner;
    return op != NULL;
}

static bool descends(const Op *op)
{
    return op->code == OP_FOR && op->as.descends;
}

static bool count_upwards(Rewriter *r, Op *op)
{
    if (!descends(op))
        return false;
    Builder *b = r->b;
    Value *count = rewritten(r, op->operands[0]);
    const Op *loop = ir_begin_for(b, count, rewritten_all(r, op->operands + 1, op->result_count));
    replace(r, loop_index(op), from_the_end(b, loop));
    for (int i = 0; i < op->result_count; i++)
        replace(r, loop_carried(op, i), loop_carried(loop, i));
    replace_all(r, op->results, ir_end(b, inline_region(r, op->regions[0], NULL)),
                op->result_count);
    return true;
}

void lower_descending_loops(Function *function)
{
    rewrite_if_any(function, descends, count_upwards, NULL);
}

static void reverse_backwards(LoopReversal *l)
{
    Reversal *v = l->v;
    Builder *b = v->b;
    const Op *loop = l->loop;
    LIST(int) active = {0};
    Values adjoints = {0};
    for (int i = 0; i < loop->result_count; i++) {
        if (!is_active(v, loop->results[i]))
            continue;
        Value *adjoint = adjoint_or_zero(v, &l->r, loop->results[i]);
        LIST_PUSH(v->arena, active, i);
        LIST_PUSH(v->arena, adjoints, adjoint);
    }
    Checkpoints checkpoints = start_checkpoints(v, &l->r, loop);
    Value **arguments = begin_turns(l, adjoints);
    /* Counting back from a number that differs between elements would make no subscript affine. */
    Op *reversed = b->region->owner;
    reversed->as.descends = is_in_map(reversed) && !is_uniform(l->count);
    Value *turn = reversed->as.descends ? arguments[0] : from_the_end(b, reversed);
    Rewriter inner = rewriter_inside(&l->r);
    enter_turn(&inner, loop, turn, restore_turn(&checkpoints, &l->r, turn));
    Adjoint *seeds = NEW_ARRAY(v->arena, Adjoint, loop->result_count);
    for (int i = 0; i < active.count; i++)
        seeds[active.items[i]] = (Adjoint){arguments[1 + i], .is_masked = true};
    reverse_region(v, &inner, loop->regions[0], seeds);
    for (int i = 0; i < active.count; i++)
        adjoints.items[i] = adjoint_or_zero(v, &inner, loop_carried(loop, active.items[i]));
    Value **results = end_turns(l, adjoints);
    for (int i = 0; i < active.count; i++)
        contribute(v, &l->r, initial_of(loop, active.items[i]),
                   (Adjoint){results[i], .is_masked = true});
}

void reverse_loop(Reversal *v, const Rewriter *r, const Op *loop)
{
    const Replay *replay = map_get(&v->replays, loop);
    LoopReversal l = {v, loop, rewriter_for_replay(v, r, loop), replay->count,
                      .inputs = active_inputs(v, loop)};
    l.initial = rewritten_all(r, loop->operands + (loop->code == OP_FOR), loop->result_count);
    l.earlier = NEW_ARRAY(v->arena, Adjoint, l.inputs.count);
    (only_accumulates(v, loop) ? reverse_in_order : reverse_backwards)(&l);
}
