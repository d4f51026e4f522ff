/* Control flow across lanes. Where they may disagree it runs under masks: both sides of an if, each
 * skipped when no lane takes it, and a loop until its last lane leaves. */
#include "ir/cpu/widen.h"

enum { UNSKIPPED_OPS = 16 };

/* The first instance that has the same `holder` as that one. Control passes on only those. */
static int leader_of(const Widener *w, const Value *holder, int instance)
{
    int bits = varies(&w->variance, holder), width = w->patch_width;
    if (!bits || !width)
        return bits ? instance : 0;
    return (bits & BY_ROW ? instance / width * width : 0) +
           (bits & BY_COLUMN ? instance % width : 0);
}

static void pass_on(Widener *w, Values *list, const Value *holder, Value *value)
{
    bool is_vector = varies(&w->variance, holder) & BY_LANE;
    for (int i = 0; i < w->instance_count; i++) {
        Lanes lanes = lanes_of(&w->instances[i], value);
        if (leader_of(w, holder, i) == i)
            LIST_PUSH(w->b->arena, *list, is_vector ? as_vector(w, lanes) : lanes.value);
    }
}

/* Binds `value` to the next of `passed`, and returns the rest. */
static Value **receive(Widener *w, Value **passed, const Value *holder, const Value *value)
{
    for (int i = 0; i < w->instance_count; i++) {
        const Instance *leader = &w->instances[leader_of(w, holder, i)];
        bind_lanes(w, &w->instances[i], value,
                   leader == &w->instances[i] ? (Lanes){.value = *passed++}
                                              : lanes_of(leader, (Value *)value));
    }
    return passed;
}

static void widen_uniform_if(Widener *w, const Op *op)
{
    Value **results = NULL;
    ir_begin_if(w->b, lanes_of(w->instances, op->operands[0]).value);
    for (int side = 0; side < 2; side++) {
        Values yields = {0};
        widen_ops(w, op->regions[side]);
        for (int i = 0; i < op->result_count; i++)
            pass_on(w, &yields, op->results[i], op->regions[side]->yields.items[i]);
        if (side == 0)
            ir_next_region(w->b, yields);
        else
            results = ir_end(w->b, yields);
    }
    for (int i = 0; i < op->result_count; i++)
        results = receive(w, results, op->results[i], op->results[i]);
}

static Value *any_instance(Widener *w)
{
    Value *mask = w->instances->mask;
    for (int i = 1; i < w->instance_count; i++)
        mask = ir_or(w->b, mask, w->instances[i].mask);
    return any_lane(w, mask);
}

static bool is_worth_skipping(const Region *region)
{
    REGION_EACH (op, region)
        if (!op_has(op, PURE))
            return true;
    return region_size(region) > UNSKIPPED_OPS;
}

/* Under the instances' masks. Afterwards what the side yields is bound outside it. */
static void widen_side(Widener *w, const Op *op, const Region *side)
{
    if (!is_worth_skipping(side)) {
        widen_ops(w, side);
        return;
    }
    Values yields = {0}, zeros = {0};
    ir_begin_if(w->b, any_instance(w));
    widen_ops(w, side);
    for (int i = 0; i < op->result_count; i++)
        if (is_defined_in(side->yields.items[i], side))
            pass_on(w, &yields, op->results[i], side->yields.items[i]);
    ir_next_region(w->b, yields);
    LIST_EACH (yield, yields)
        LIST_PUSH(w->b->arena, zeros,
                  as_vector(w, (Lanes){.value = ir_zero(w->b, (*yield)->type)}));
    Value **results = ir_end(w->b, zeros);
    for (int i = 0; i < op->result_count; i++)
        if (is_defined_in(side->yields.items[i], side))
            results = receive(w, results, op->results[i], side->yields.items[i]);
}

static Instance *save_masks(const Widener *w)
{
    return arena_copy(w->b->arena, w->instances, sizeof(Instance) * (size_t)w->instance_count);
}

static void restore_masks(Widener *w, const Instance *saved)
{
    for (int i = 0; i < w->instance_count; i++) {
        w->instances[i].mask = saved[i].mask;
        w->instances[i].may_be_idle = saved[i].may_be_idle;
    }
}

static Value *operand_in(Widener *w, const Instance *instance, Value *value)
{
    return lane_operand(w, lanes_of(instance, value));
}

/* Flags that a side sets become logic, from which a loop can tell which lanes go on. */
static Value *choose(Widener *w, Value *condition, Value *taken, Value *other)
{
    Builder *b = w->b;
    if (taken == other)
        return taken;
    if (taken->type == IR_BOOL && is_integer_constant(taken, 0))
        return both_masks(w, ir_not(b, condition), other);
    if (taken->type == IR_BOOL && is_integer_constant(other, 0))
        return both_masks(w, condition, taken);
    return ir_select(b, condition, taken, other);
}

static void widen_divergent_if(Widener *w, const Op *op)
{
    const Instance *saved = save_masks(w);
    for (int side = 0; side < 2; side++) {
        EACH_INSTANCE(instance, w)
        {
            Value *condition = operand_in(w, instance, op->operands[0]);
            instance->mask =
                both_masks(w, instance->mask, side ? ir_not(w->b, condition) : condition);
            instance->may_be_idle = w->instance_count > 1;
        }
        widen_side(w, op, op->regions[side]);
        restore_masks(w, saved);
    }
    for (int i = 0; i < op->result_count; i++) {
        EACH_INSTANCE(instance, w)
        {
            Value *condition = operand_in(w, instance, op->operands[0]);
            Value *taken = operand_in(w, instance, op->regions[0]->yields.items[i]);
            Value *other = operand_in(w, instance, op->regions[1]->yields.items[i]);
            bind_lanes(w, instance, op->results[i],
                       (Lanes){.value = choose(w, condition, taken, other)});
        }
    }
}

static void widen_uniform_loop(Widener *w, const Op *op)
{
    const Region *body = op->regions[0];
    int first = op->code == OP_FOR;
    Values initial = {0}, next = {0};
    for (int i = 0; i < op->result_count; i++)
        pass_on(w, &initial, loop_carried(op, i), op->operands[first + i]);
    Op *loop = first ? ir_begin_for(w->b, lanes_of(w->instances, op->operands[0]).value, initial)
                     : ir_begin_while(w->b, initial);
    Value **passed = loop->regions[0]->arguments.items;
    for (int i = 0; i < body->arguments.count; i++)
        passed = receive(w, passed, body->arguments.items[i], body->arguments.items[i]);
    widen_ops(w, body);
    for (int i = 0; i < op->result_count; i++)
        pass_on(w, &next, loop_carried(op, i), body->yields.items[i]);
    passed = ir_end(w->b, next);
    for (int i = 0; i < op->result_count; i++)
        passed = receive(w, passed, loop_carried(op, i), op->results[i]);
}

/* The part of a conjunction that has lanes. The rest joins `scalar`. */
static Value *lane_part(Widener *w, Value *test, Value **scalar, int depth)
{
    const Op *op = defined_by(test, OP_AND);
    if (!test->lanes) {
        *scalar = ir_and(w->b, *scalar, test);
        return ir_bool(w->b, true);
    }
    if (!op || depth == 0)
        return test;
    Value *left = lane_part(w, op->operands[0], scalar, depth - 1);
    return both_masks(w, left, lane_part(w, op->operands[1], scalar, depth - 1));
}

/* Starts what a divergent loop carries: whether any lane goes on, the turn, and each instance's
 * mask, narrowed by the loop's count or by `condition`. A test that stops all lanes at once stays
 * out of the masks. */
static Values loop_state(Widener *w, const Op *op, Value *turn, Value *condition)
{
    Values state = {0};
    Value *common = NULL, **scalars = NEW_ARRAY(w->b->arena, Value *, w->instance_count);
    EACH_INSTANCE(instance, w)
    {
        Value *test = operand_in(w, instance, condition), *scalar = ir_bool(w->b, true);
        if (op->code == OP_FOR)
            test = ir_binary(w->b, OP_ULT, turn, test);
        test = lane_part(w, test, &scalar, 2);
        common = !common || common == scalar ? scalar : ir_bool(w->b, true);
        scalars[instance - w->instances] = scalar;
        instance->mask = both_masks(w, instance->mask, test);
    }
    for (int i = 0; i < w->instance_count; i++) {
        Value *mask = w->instances[i].mask;
        mask = scalars[i] == common ? mask : both_masks(w, mask, scalars[i]);
        w->instances[i].mask = as_vector(w, (Lanes){.value = mask});
    }
    LIST_PUSH(w->b->arena, state, ir_and(w->b, any_instance(w), common));
    LIST_PUSH(w->b->arena, state, turn);
    EACH_INSTANCE(instance, w)
    LIST_PUSH(w->b->arena, state, instance->mask);
    return state;
}

/* Whether `condition` is `truth` in every lane of `mask`. */
static bool implies(const Value *mask, const Value *condition, bool truth, int depth)
{
    const Op *op = mask->op;
    if (mask == condition || !op || depth == 0)
        return mask == condition && truth;
    if (op->code == OP_NOT)
        return op->operands[0] == condition && !truth;
    return op->code == OP_AND && (implies(op->operands[0], condition, truth, depth - 1) ||
                                  implies(op->operands[1], condition, truth, depth - 1));
}

/* `value`, where only the lanes of `mask` matter. */
static Value *within_mask(Value *value, const Value *mask)
{
    const Op *choice = defined_by(value, OP_SELECT);
    for (int side = 0; choice && side < 2; side++)
        if (implies(mask, choice->operands[0], !side, 4))
            return within_mask(choice->operands[1 + side], mask);
    return value;
}

/* If the lanes still in the loop agree on a carried value because it counts their turns, that
 * scalar; else NULL. */
static Value *as_counter(Widener *w, const Instance *instance, const Op *op, int index, Value *turn)
{
    const Region *body = op->regions[0];
    Lanes start = lanes_of(instance, op->operands[index + (op->code == OP_FOR)]);
    Value *next = body->yields.items[index];
    int64_t step;
    if (op->code == OP_WHILE)
        next = within_mask(next, body->yields.items[0]);
    if (next->type != IR_I32 || !lanes_agree(start) ||
        split_constant(next, &step) != loop_carried(op, index))
        return NULL;
    return ir_add(w->b, start.value, ir_with(w->b, OP_MUL, turn, step));
}

/* `next` in the lanes of `mask`, and `old` in the others. In those lanes `old` equals `same`. */
static Value *update(Builder *b, Value *mask, Value *next, Value *old, Value *same)
{
    const Op *choice = defined_by(next, OP_SELECT);
    for (int side = 0; choice && side < 2; side++) {
        if (choice->operands[1 + side] != same)
            continue;
        Value *changes = side ? choice->operands[0] : ir_not(b, choice->operands[0]);
        return update(b, ir_and(b, mask, changes), choice->operands[2 - side], old, same);
    }
    int64_t before, after;
    if (old->type != IR_I32 || split_constant(next, &after) != split_constant(same, &before))
        return ir_select(b, mask, next, old);
    return ir_sub(b, old, ir_select(b, mask, ir_i32(b, before - after), ir_i32(b, 0)));
}

/* A lane that has left keeps the values that are wanted after the loop; the rest may run wild. The
 * instances have the next turn's masks. */
static void carry_on(Widener *w, const Op *op, int index, const Op *loop, Values *next)
{
    Value *carried = loop_carried(op, index), *yield = op->regions[0]->yields.items[index];
    if (!(varies(&w->variance, carried) & BY_LANE)) {
        pass_on(w, next, carried, yield);
        return;
    }
    for (int i = 0; i < w->instance_count; i++) {
        const Instance *instance = &w->instances[i];
        Value *value = operand_in(w, instance, yield), *old = loop_carried(loop, next->count);
        value = has_users(&w->variance, op->results[index])
                    ? update(w->b, loop_carried(loop, 2 + i), value, old,
                             lanes_of(instance, carried).value)
                    : within_mask(value, instance->mask);
        LIST_PUSH(w->b->arena, *next, as_vector(w, (Lanes){.value = value}));
    }
}

static void widen_divergent_loop(Widener *w, const Op *op)
{
    Builder *b = w->b;
    const Region *body = op->regions[0];
    const Instance *saved = save_masks(w);
    bool is_for = op->code == OP_FOR;
    int first = !is_for, state_count = 2 + w->instance_count;
    Values initial = loop_state(w, op, ir_i32(b, 0), op->operands[0]);
    for (int i = first; i < op->result_count; i++)
        pass_on(w, &initial, loop_carried(op, i), op->operands[is_for + i]);

    Op *loop = ir_begin_while(b, initial);
    Value *turn = loop_carried(loop, 1), **passed = loop->regions[0]->arguments.items + 2;
    EACH_INSTANCE(instance, w)
    {
        instance->mask = ir_name(*passed++, "running");
        instance->may_be_idle = w->instance_count > 1;
        bind_lanes(w, instance, body->arguments.items[0],
                   (Lanes){.value = is_for ? turn : ir_bool(b, true)});
    }
    for (int i = first; i < op->result_count; i++) {
        passed = receive(w, passed, loop_carried(op, i), loop_carried(op, i));
        EACH_INSTANCE(instance, w)
        {
            Value *counter = as_counter(w, instance, op, i, turn);
            if (counter)
                bind_lanes(w, instance, loop_carried(op, i), (Lanes){.value = counter});
        }
    }
    widen_ops(w, body);
    Values next = loop_state(w, op, ir_with(b, OP_ADD, turn, 1),
                             is_for ? op->operands[0] : body->yields.items[0]);
    for (int i = first; i < op->result_count; i++)
        carry_on(w, op, i, loop, &next);
    passed = ir_end(b, next) + state_count;

    restore_masks(w, saved);
    for (int i = first; i < op->result_count; i++)
        passed = receive(w, passed, loop_carried(op, i), op->results[i]);
    for (int i = 0; i < w->instance_count && !is_for; i++)
        bind_lanes(w, &w->instances[i], op->results[0], (Lanes){.value = ir_bool(b, false)});
}

void widen_control(Widener *w, const Op *op)
{
    bool diverges = varies(&w->variance, control_of(op)) != 0;
    int patch_width = w->patch_width;
    w->patch_width = diverges ? 0 : patch_width;
    if (op->code == OP_IF)
        (diverges ? widen_divergent_if : widen_uniform_if)(w, op);
    else
        (diverges ? widen_divergent_loop : widen_uniform_loop)(w, op);
    w->patch_width = patch_width;
}
