/* The builder knows nothing of what a loop carries. Here its turns are played through on ranges,
 * until those stop growing or the turns run out. */
#include "ir/cpu/narrow.h"
#include "ir/simplifier.h"

enum { MAX_TURNS = 300, SETTLING_TURNS = 3, MAX_STEPS = 200000 };

typedef struct {
    Arena *arena;
    int steps;
} Bounding;

static void bound_region(const Region *region, Bounding *work);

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

/* One turn from 0 shows what each can add. */
static void bound_sums(const Op *loop, Bounding *work)
{
    const Region *body = loop->regions[0];
    int64_t turns = loop->operands[0]->facts.low < 0 ? UINT32_MAX : loop->operands[0]->facts.high;
    for (int i = 0; i < loop->result_count; i++)
        loop_carried(loop, i)->facts = (Facts){0};
    bound_region(body, work);
    for (int i = 0; i < loop->result_count; i++) {
        Facts step = either_facts(body->yields.items[i]->facts, (Facts){0});
        Facts start = loop->operands[1 + i]->facts;
        Facts all = {start.low + turns * step.low, start.high + turns * step.high, 0};
        loop->results[i]->facts = fits_bits(all, 32, true) ? all : unknown_facts(IR_I32);
    }
    for (int i = 0; i < loop->result_count; i++)
        loop_carried(loop, i)->facts = loop->results[i]->facts;
    bound_region(body, work);
}

static void bound_loop(const Op *loop, Bounding *work)
{
    const Region *body = loop->regions[0];
    Facts count = loop->operands[0]->facts;
    bool is_short = count.low >= 0 && count.high <= MAX_TURNS;
    for (int i = 0; i < loop->result_count; i++)
        if (loop->results[i]->type == IR_I32)
            loop_carried(loop, i)->facts =
                (Facts){loop->operands[1 + i]->facts.low, loop->operands[1 + i]->facts.high, 0};
    for (int turn = 1;; turn++) {
        bound_region(body, work);
        is_short &= work->steps <= MAX_STEPS;
        if (!take_in(loop, !is_short && (turn >= SETTLING_TURNS || work->steps > MAX_STEPS)) ||
            (is_short && turn >= count.high))
            return;
    }
}

static void bound_region(const Region *region, Bounding *work)
{
    REGION_EACH (op, region) {
        work->steps++;
        if (work->steps <= MAX_STEPS && only_adds(work->arena, op))
            bound_sums(op, work);
        else if (op->code == OP_FOR)
            bound_loop(op, work);
        else if (op_has(op, ARITHMETIC) && op->results[0]->type == IR_I32)
            op->results[0]->facts =
                infer_facts((Candidate){op->code, IR_I32, op->operands, &op->as});
    }
}

void bound_loops(Arena *arena, Op *draft)
{
    bound_region(draft->regions[0], &(Bounding){arena, 0});
}
