#include "ir/gpu/turns.h"
#include "ir/folds/grid.h"
#include "ir/transform/assumptions.h"
#include "ir/transform/recompute.h"

enum { LARGEST_STEP = 1 << 10, DEEPEST = 8 };

static int step_within(const Turns *t, const Value *value, int depth)
{
    const Op *op = value->op;
    if (!is_defined_in(value, t->body) || value == loop_index(t->loop))
        return value == loop_index(t->loop);
    if (!op || op->parent != t->body || !depth || value->type != IR_I32)
        return UNEVEN;
    if (op_has(op, EDGE_RULE))
        return is_defined_in(op->operands[1], t->body) ? UNEVEN
                                                       : step_within(t, op->operands[0], depth - 1);
    bool scales = op->code == OP_MUL && is_constant(op->operands[1]);
    if (op->code != OP_ADD && op->code != OP_SUB && !scales)
        return UNEVEN;
    int64_t x = step_within(t, op->operands[0], depth - 1);
    int64_t y = step_within(t, op->operands[1], depth - 1);
    int64_t step = scales ? x * op->operands[1]->facts.low : op->code == OP_ADD ? x + y : x - y;
    bool is_even = x != UNEVEN && y != UNEVEN && step >= -LARGEST_STEP && step <= LARGEST_STEP;
    return is_even ? (int)step : UNEVEN;
}

int turn_step(const Turns *t, const Value *value)
{
    return step_within(t, value, DEEPEST);
}

bool is_trusted_rule(const Turns *t, const Op *op)
{
    return op_has(op, EDGE_RULE) && op->parent == t->body &&
           !is_defined_in(op->operands[1], t->body) && turn_step(t, op->operands[0]) != UNEVEN;
}

Rewriter enter_tested_turn(const Turns *t, Value *turn, Value **holds)
{
    Builder *b = t->outer->b;
    Rewriter r = {b, t->outer->hook, t->outer->context, .outer = t->outer};
    replace(&r, loop_index(t->loop), turn);
    REGION_EACH (op, t->body) {
        if (!is_trusted_rule(t, op))
            continue;
        Value *index = recompute(&r, t->body, op->operands[0]);
        if (holds)
            also(b, holds, ir_binary(b, OP_IN_RANGE, index, rewritten(&r, op->operands[1])));
        replace(&r, op->results[0], op->code == OP_IN_RANGE ? ir_bool(b, true) : index);
    }
    return r;
}

Rewriter test_turns(const Turns *t, Value **holds)
{
    Builder *b = t->outer->b;
    Value *count = rewritten(t->outer, t->loop->operands[0]);
    *holds = ir_with(b, OP_ULE, count, MOST_TESTED_TURNS);
    Rewriter first = enter_tested_turn(t, ir_i32(b, 0), holds);
    enter_tested_turn(t, ir_with(b, OP_SUB, count, 1), holds);
    return first;
}

Value *are_apart(const Turns *t, Rewriter *first, const Op *access, const Op *store,
                 bool may_share_turn)
{
    Builder *b = first->b;
    Value *holds = ir_bool(b, false), *count = rewritten(first, t->loop->operands[0]);
    for (int i = ACCESS_X; i <= ACCESS_W; i++) {
        int step = turn_step(t, access->operands[i]), store_step = turn_step(t, store->operands[i]);
        if (step == UNEVEN || store_step == UNEVEN)
            continue;
        Value *from = recompute(first, t->body, access->operands[i]);
        Value *to = recompute(first, t->body, store->operands[i]);
        int closing = store_step - step;
        if (!closing && !step)
            holds = ir_or(b, holds, ir_not(b, ir_eq(b, from, to)));
        else if (!closing && may_share_turn && from == to)
            return ir_bool(b, true);
        else if ((!step || !store_step) && (closing == 1 || closing == -1))
            holds = ir_or(b, holds,
                          ir_binary(b, OP_ULE, count,
                                    closing > 0 ? ir_sub(b, from, to) : ir_sub(b, to, from)));
    }
    return holds;
}
