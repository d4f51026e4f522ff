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
    Values passed = {NEW_ARRAY(s->w->b->arena, Value *, 1), 0, 1};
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

static Value *add_parts(Strip *s, Opcode code, int bits, Value *x, Value *y)
{
    if (bits == 32)
        return ir_binary(s->w->b, code, x, y);
    return packed(s->w, code == OP_ADD ? OP_PACKED_ADD : OP_PACKED_SUB, bits, x, y);
}

/* The sums start from 0, as bound_windows has left them. */
static void run_window(Strip *s, const Op *op)
{
    Widener *w = s->w;
    Builder *b = w->b;
    Value *all = ir_bool(b, true);
    Value *keeps = ir_select(b, s->totals.is_first_row, ir_i32(b, 0), ir_i32(b, -1));
    Values zeros = pass_on(s, op, op->operands + 1), totals = {0}, next = {0};
    for (int i = 0; i < zeros.count; i++) {
        Value *kept = emit_lane_load(w, OP_LOAD_LANES, VALUES(s->totals.pointer, all), MEMORY_I32,
                                     4 * i * w->lanes, false);
        LIST_PUSH(b->arena, totals, ir_and(b, kept, keeps));
    }
    Slide slide = begin_slide(b, op, s->totals.is_first_row, totals);
    replace(&s->scalars, loop_index(op), slide.turn);
    receive(s, op, op->regions[0]->arguments.items + 1, zeros.items);
    run_region(s, op->regions[0]);
    for (int i = 0; i < op->result_count; i++) {
        int bits = carried_bits(s, loop_carried(op, i));
        for (int part = 0; part < carried_parts(s, loop_carried(op, i)); part++) {
            Value *added = part_of(s, op->regions[0]->yields.items[i], bits, part);
            Value *total = ir_binary(b, OP_XOR, loop_carried(slide.loop, next.count), slide.flip);
            total = add_parts(s, OP_SUB, bits, total, slide.flip);
            LIST_PUSH(b->arena, next, add_parts(s, OP_ADD, bits, total, added));
        }
    }
    Value **sums = ir_end(b, next);
    for (int i = 0; i < next.count; i++) {
        Attributes as = memory_attributes(MEMORY_I32, 4 * i * w->lanes);
        ir_effect(b, OP_STORE_LANES, VALUES(s->totals.pointer, all, sums[i]), &as);
    }
    receive(s, op, op->results, sums);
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
            (op == s->plan->window ? run_window : run_loop)(s, op);
    }
}

void run_narrow_patch(Widener *w, const NarrowPlan *plan, Value *const position[AXES],
                      Totals totals)
{
    Builder *b = w->b;
    Location location = b->location;
    const Region *body = plan->interior.draft->regions[0];
    Strip *strips = NEW_ARRAY(b->arena, Strip, plan->rows);
    for (int row = 0; row < plan->rows; row++) {
        strips[row] = (Strip){.w = w, .plan = plan, .scalars = {.b = b}, .totals = totals};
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
