#include "ir/transform/jam.h"

Jam jam_create(Builder *b, const Region *body, Value *(*positions)[AXES], int count)
{
    Jam jam = {.b = b, .copies = NEW_ARRAY(b->arena, Rewriter, count), .count = count};
    for (int i = 0; i < count; i++) {
        jam.copies[i].b = b;
        replace_all(&jam.copies[i], body->arguments.items, positions[i], AXES);
    }
    return jam;
}

Values jam_gather(Jam *jam, Value *const *values, int count)
{
    Values all = {NEW_ARRAY(jam->b->arena, Value *, jam->count * count), 0, jam->count * count};
    for (int i = 0; i < jam->count; i++)
        for (int k = 0; k < count; k++)
            all.items[all.count++] = rewritten(&jam->copies[i], values[k]);
    return all;
}

void jam_spread(Jam *jam, Value *const *old, int count, Value *const *with)
{
    for (int i = 0; i < jam->count; i++, with += count)
        replace_all(&jam->copies[i], old, with, count);
}

static Value *shared_value(const Jam *jam, Value *value)
{
    Value *first = rewritten(&jam->copies[0], value);
    for (int i = 1; i < jam->count; i++)
        if (rewritten(&jam->copies[i], value) != first)
            return NULL;
    return first;
}

static Values jam_yields(Jam *jam, const Region *region)
{
    jam_region(jam, region);
    return jam_gather(jam, region->yields.items, region->yields.count);
}

Values jam_turn(Jam *jam, const Op *loop, Value *index, Value *const *carried)
{
    for (int i = 0; i < jam->count; i++)
        replace(&jam->copies[i], loop_index(loop), index);
    jam_spread(jam, loop->regions[0]->arguments.items + 1, loop->result_count, carried);
    return jam_yields(jam, loop->regions[0]);
}

static bool has_loops(const Region *region)
{
    REGION_WALK (op, region)
        if (is_loop(op))
            return true;
    return false;
}

Values jam_rounds(Jam *jam, const Op *loop, Value *first, Value *count, int turns, Values carried)
{
    Builder *b = jam->b;
    /* The index of a lone round is 0, so its loads would leave a loop that may not run. */
    bool is_guarded = count->facts.low == 0 && count->facts.high == 1;
    Values initial = carried;
    Op *rounds =
        is_guarded ? ir_begin_if(b, ir_with(b, OP_NE, count, 0)) : ir_begin_for(b, count, carried);
    Value *start = first;
    if (!is_guarded) {
        rounds->as.unroll = jam->unroll > 1;
        start = ir_add(b, first, ir_with(b, OP_MUL, loop_index(rounds), turns));
        carried.items = rounds->regions[0]->arguments.items + 1;
    }
    for (int turn = 0; turn < turns; turn++)
        carried = jam_turn(jam, loop, ir_with(b, OP_ADD, start, turn), carried.items);
    if (is_guarded)
        ir_next_region(b, carried);
    carried.items = ir_end(b, is_guarded ? initial : carried);
    return carried;
}

static void jam_for(Jam *jam, const Op *loop, Value *count)
{
    Builder *b = jam->b;
    int turns = jam->unroll > 1 && !has_loops(loop->regions[0]) ? jam->unroll : 1;
    Values carried = jam_gather(jam, loop->operands + 1, loop->result_count);
    Value *rounds = ir_with(b, OP_UDIV, count, turns);
    rounds = turns == 1 ? count : rounds;
    carried = jam_rounds(jam, loop, ir_i32(b, 0), rounds, turns, carried);
    if (turns > 1) {
        Value *done = ir_with(b, OP_MUL, rounds, turns);
        carried = jam_rounds(jam, loop, done, ir_with(b, OP_UREM, count, turns), 1, carried);
    }
    jam_spread(jam, loop->results, loop->result_count, carried.items);
}

static void jam_if(Jam *jam, const Op *branch, Value *condition)
{
    ir_begin_if(jam->b, condition);
    ir_next_region(jam->b, jam_yields(jam, branch->regions[0]));
    jam_spread(jam, branch->results, branch->result_count,
               ir_end(jam->b, jam_yields(jam, branch->regions[1])));
}

static void jam_construct(Jam *jam, Op *op)
{
    jam->b->location = op->location;
    if (jam->hook && jam->hook(jam, op))
        return;
    Value *control = op->code == OP_WHILE ? NULL : shared_value(jam, op->operands[0]);
    if (control && op->code == OP_FOR)
        jam_for(jam, op, control);
    else if (control && !is_constant(control))
        jam_if(jam, op, control);
    else
        for (int i = 0; i < jam->count; i++)
            rewrite_op(&jam->copies[i], op);
}

static void jam_straight(Jam *jam, Op *first, const Op *end)
{
    int together = jam->interleave > 1 ? jam->interleave : 1;
    for (int start = 0; start < jam->count; start += together)
        for (Op *op = first; op != end; op = op->next)
            for (int i = start; i < start + together && i < jam->count; i++)
                rewrite_op(&jam->copies[i], op);
}

void jam_ops(Jam *jam, Op *first, const Op *end)
{
    while (first != end) {
        if (first->region_count) {
            jam_construct(jam, first);
            first = first->next;
            continue;
        }
        /* Stores wait for every copy's loads, which the device could not move above them. */
        Op *last = first->next;
        while (last != end && !last->region_count &&
               (last->code != OP_STORE || first->code == OP_STORE))
            last = last->next;
        jam_straight(jam, first, last);
        first = last;
    }
}

void jam_region(Jam *jam, const Region *region)
{
    jam_ops(jam, region->first, NULL);
}
