/* The builder knows nothing of what a loop carries. Here its turns are played through on ranges,
 * until those stop growing or the turns run out. */
#include "ir/cpu/narrow.h"
#include "ir/simplifier.h"

enum { MAX_TURNS = 300, SETTLING_TURNS = 3, MAX_STEPS = 200000 };

static void bound_region(const Region *region, int *steps);

/* Returns whether any range grew. With `gives_up`, one that does may be anything. */
static bool take_in(const Op *loop, bool gives_up)
{
    bool has_grown = false;
    for (int i = 0; i < loop->result_count; i++) {
        Value *carried = loop_carried(loop, i);
        Facts next = loop->regions[0]->yields.items[i]->facts;
        if (carried->type != IR_I32)
            continue;
        if (next.low < carried->facts.low || next.high > carried->facts.high) {
            carried->facts = gives_up ? unknown_facts(IR_I32) : either_facts(carried->facts, next);
            has_grown = true;
        }
        loop->results[i]->facts = carried->facts;
    }
    return has_grown;
}

static void bound_loop(const Op *loop, int *steps)
{
    const Region *body = loop->regions[0];
    Facts count = loop->operands[0]->facts;
    bool is_short = count.low >= 0 && count.high <= MAX_TURNS;
    for (int i = 0; i < loop->result_count; i++)
        if (loop->results[i]->type == IR_I32)
            loop_carried(loop, i)->facts =
                (Facts){loop->operands[1 + i]->facts.low, loop->operands[1 + i]->facts.high, 0};
    for (int turn = 1;; turn++) {
        bound_region(body, steps);
        is_short &= *steps <= MAX_STEPS;
        if (!take_in(loop, !is_short && (turn >= SETTLING_TURNS || *steps > MAX_STEPS)) ||
            (is_short && turn >= count.high))
            return;
    }
}

static void bound_region(const Region *region, int *steps)
{
    REGION_EACH (op, region) {
        ++*steps;
        if (op->code == OP_FOR)
            bound_loop(op, steps);
        else if (op_has(op, ARITHMETIC) && op->results[0]->type == IR_I32)
            op->results[0]->facts =
                infer_facts((Candidate){op->code, IR_I32, op->operands, &op->as});
    }
}

void bound_loops(Op *draft)
{
    bound_region(draft->regions[0], &(int){0});
}
