/* A patch of narrow lanes. What its elements share is copied as scalar code, in order, and so are
 * its loops; all else waits until a loop or a store wants it. */
#include "ir/cpu/narrow.h"

static void run_region(Strip *s, const Region *region);

/* A scalar is its own one part. */
static int carried_parts(const Strip *s, const Value *carried)
{
    if (!moves(&s->plan->variance, carried))
        return 1;
    return s->plan->channels * s->plan->vectors * part_count(s, carried_bits(s, carried));
}

static Values pass_on(Strip *s, const Op *loop, Value *const *values)
{
    Values passed = {0};
    for (int i = 0; i < loop->result_count; i++) {
        const Value *carried = loop_carried(loop, i);
        for (int part = 0; part < carried_parts(s, carried); part++) {
            Value *value = rewritten(&s->scalars, values[i]);
            if (moves(&s->plan->variance, carried)) {
                value = part_of(s, values[i], carried_bits(s, carried), part);
                value = as_vector(s->w, (Lanes){.value = value});
            }
            LIST_PUSH(s->w->b->arena, passed, value);
        }
    }
    return passed;
}

static void receive(Strip *s, const Op *loop, Value *const *values, Value *const *passed)
{
    for (int i = 0; i < loop->result_count; i++) {
        const Value *carried = loop_carried(loop, i);
        if (!moves(&s->plan->variance, carried))
            replace(&s->scalars, values[i], *passed++);
        else
            for (int part = 0; part < carried_parts(s, carried); part++)
                set_part(s, values[i], carried_bits(s, carried), part, *passed++);
    }
}

static void run_loop(Strip *s, const Op *op)
{
    Builder *b = s->w->b;
    const Region *body = op->regions[0];
    Values initial = pass_on(s, op, op->operands + 1);
    Op *loop = ir_begin_for(b, rewritten(&s->scalars, op->operands[0]), initial);
    replace(&s->scalars, loop_index(op), loop_index(loop));
    receive(s, op, body->arguments.items + 1, loop->regions[0]->arguments.items + 1);
    run_region(s, body);
    receive(s, op, op->results, ir_end(b, pass_on(s, op, body->yields.items)));
}

static bool has_moving_result(const Strip *s, const Op *op)
{
    for (int i = 0; i < op->result_count; i++)
        if (moves(&s->plan->variance, op->results[i]))
            return true;
    return false;
}

/* Whether it can be worked out for the first element, as a subscript must be. */
static bool follows_position(const Strip *s, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (moves(&s->plan->variance, op->operands[i]) &&
            !replacement_of(&s->scalars, op->operands[i]))
            return false;
    return op_has(op, PURE);
}

static void run_region(Strip *s, const Region *region)
{
    REGION_EACH (op, region) {
        if (op->code == OP_STORE)
            continue;
        if (!has_moving_result(s, op) || follows_position(s, op))
            rewrite_op(&s->scalars, op);
        else if (op->code == OP_FOR)
            run_loop(s, op);
    }
}

void run_narrow_patch(Widener *w, const NarrowPlan *plan, Value *const position[AXES])
{
    Builder *b = w->b;
    Location location = b->location;
    const Region *body = plan->interior.draft->regions[0];
    Strip *strips = NEW_ARRAY(b->arena, Strip, plan->rows);
    for (int row = 0; row < plan->rows; row++) {
        strips[row] = (Strip){.w = w, .plan = plan, .scalars = {.b = b}};
        replace_all(&strips[row].scalars, body->arguments.items, position, AXES);
        replace(&strips[row].scalars, body->arguments.items[1],
                ir_with(b, OP_ADD, position[1], row));
        run_region(&strips[row], body);
    }
    for (int vector = 0; vector < plan->channels * plan->vectors; vector++)
        for (int row = 0; row < plan->rows; row++)
            store_parts(&strips[row], vector);
    b->location = location;
}
