/* Values and control flow. A value stays a scalar for as long as it is the same in every lane or
 * grows evenly across them. Control that the lanes may disagree on runs under masks: both sides of
 * an if, each skipped when no lane takes it, and a loop until its last lane leaves. */
#include "ir/cpu/widen.h"
#include "sk_abi.h"

#include <stdlib.h>

enum { LARGEST_STEP = 1 << 16, UNSKIPPED_OPS = 16, MAX_ARRAY_ELEMENTS = 2048 };

const InstructionSet INSTRUCTION_SETS[] = {
    {SK_SIMD_AVX512, 64, 32}, {SK_SIMD_AVX2, 32, 16}, {SK_SIMD_NEON, 16, 32}};

const char *obstacle_to_widening(const Region *region)
{
    int array_elements = 0;
    REGION_WALK (op, region) {
        switch (op->code) {
        case OP_ARRAY:
            array_elements += op->as.array.space == SPACE_TABLE ? 0 : op->as.array.count;
            if (array_elements > MAX_ARRAY_ELEMENTS)
                return "its local arrays are too large to have one for each lane";
            break;
        case OP_PUSH: return "it pushes";
        case OP_LOAD:
        case OP_READ:
        case OP_STORE:
        case OP_ATOMIC_ADD:
        case OP_GET:
        case OP_SET:
        case OP_IF:
        case OP_FOR:
        case OP_WHILE: break;
        default:
            if (!op_has(op, PURE))
                return "it has an operation with no SIMD form";
        }
    }
    return NULL;
}

int lane_bytes(Arena *arena, const Region *region)
{
    int *bits = NEW_ARRAY(arena, int, region->arguments.count);
    for (int i = 0; i < region->arguments.count; i++) {
        bits[i] = BY_LANE;
        if (type_size(region->arguments.items[i]->type) == 8 &&
            region->arguments.items[i]->type != IR_ARRAY)
            return 8;
    }
    const Variation *variation = find_variation(arena, region, bits);
    REGION_WALK (op, region) {
        for (int i = 0; i < op->result_count; i++) {
            IrType type = op->code == OP_ARRAY ? op->as.array.type : op->results[i]->type;
            if ((type == IR_I64 || type == IR_F64) && variation_of(variation, op->results[i]))
                return 8;
        }
        bool stores = op->code == OP_STORE || op->code == OP_SET;
        if (stores && type_size(op->operands[op->operand_count - 1]->type) == 8)
            return 8;
    }
    for (int i = 0; i < region->yields.count; i++)
        if (type_size(region->yields.items[i]->type) == 8)
            return 8;
    return 4;
}

Widener *begin_lane_launch(Builder *b, const char *name, const InstructionSet *set, int lanes,
                           Value *groups, Value *work, Values overwritten)
{
    Launch launch = {.name = name, .targets = TARGET_CPU, .threads = 1, .simd = set->simd};
    Widener *w = NEW(b->arena, Widener);
    *w = (Widener){.b = b, .lanes = lanes, .condition = ir_bool(b, true)};
    w->launch = ir_begin_launch(b, launch, groups, work, overwritten);
    w->lane_index =
        ir_name(ir_emit(b, OP_LANE_INDEX, NO_VALUES, NULL, 1, IR_I32, lanes)->results[0], "lane");
    return w;
}

/* The condition is known only now, so the launch is a draft that is copied under it. */
Value *end_lane_launch(Widener *w)
{
    Op *draft = ir_end_draft(w->b, NO_VALUES);
    ir_begin_if(w->b, w->condition);
    copy_op(&(Rewriter){.b = w->b}, draft);
    ir_end(w->b, NO_VALUES);
    w->b->location = draft->location;
    return w->condition;
}

Lanes lanes_of(const Instance *instance, Value *value)
{
    const Lanes *lanes = map_get(&instance->lanes, value);
    return lanes ? *lanes : (Lanes){.value = value};
}

void bind_lanes(Widener *w, Instance *instance, const Value *value, Lanes lanes)
{
    ir_name(lanes.value, value->name);
    map_set(w->b->arena, &instance->lanes, value, arena_copy(w->b->arena, &lanes, sizeof lanes));
}

Value *lane_operand(Widener *w, Lanes lanes)
{
    if (!lanes.step)
        return lanes.value;
    Value *steps =
        lanes.step == 1 ? w->lane_index : ir_with(w->b, OP_MUL, w->lane_index, lanes.step);
    return is_integer_constant(lanes.value, 0) ? steps : ir_add(w->b, steps, lanes.value);
}

Value *as_vector(Widener *w, Lanes lanes)
{
    Value *value = lane_operand(w, lanes);
    if (value->lanes)
        return value;
    return ir_emit(w->b, OP_SPLAT, VALUES(value), NULL, 1, value->type, w->lanes)->results[0];
}

Value *extract_lane(Widener *w, Value *vector, Value *lane)
{
    if (!vector->lanes)
        return vector;
    return ir_emit(w->b, OP_EXTRACT, VALUES(vector, lane), NULL, 1, vector->type, 0)->results[0];
}

Value *lanes_below(Widener *w, Value *count)
{
    return ir_lt(w->b, w->lane_index, count);
}

Value *both_masks(Widener *w, Value *x, Value *y)
{
    return is_integer_constant(x, 1) ? y : is_integer_constant(y, 1) ? x : ir_and(w->b, x, y);
}

Value *any_lane(Widener *w, Value *mask)
{
    return mask->lanes ? ir_emit(w->b, OP_ANY, VALUES(mask), NULL, 1, IR_BOOL, 0)->results[0]
                       : mask;
}

/* The step of the result, if the op keeps scalars that grow evenly so. */
static bool keeps_step(const Op *op, const Lanes *operands, int64_t *step)
{
    for (int i = 0; i < op->operand_count; i++)
        if (operands[i].value->lanes)
            return false;
    const Value *second = op->operand_count > 1 ? operands[1].value : NULL;
    bool is_scaled = second && is_constant(second) && !operands[1].step;
    if (op->code == OP_ADD || op->code == OP_SUB)
        *step = operands[0].step + (op->code == OP_ADD ? 1 : -1) * operands[1].step;
    else if (op->code == OP_MUL && is_scaled)
        *step = operands[0].step * second->facts.low;
    else if (op->code == OP_SHL && is_scaled)
        *step = operands[0].step * ((int64_t)1 << (second->facts.low & 31));
    else
        return false;
    return llabs(*step) <= LARGEST_STEP;
}

static Value *least_of(Lanes lanes)
{
    return lanes.value->lanes ? lanes.least : lanes.step == 1 ? lanes.value : NULL;
}

/* Whether `least` can grow by a vector's lanes and a small constant without wrapping. */
static bool has_headroom(const Value *least)
{
    return least->facts.high <= INT32_MAX - 2 * LARGEST_STEP && least->facts.low >= -(1 << 30);
}

/* Clamping neighbours leaves them neighbours. */
static Value *find_least(Widener *w, const Op *op, const Lanes *operands)
{
    Value *least = least_of(operands[0]);
    if (!least || op->operand_count < 2 || !lanes_agree(operands[1]))
        return NULL;
    Value *second = operands[1].value;
    if (!has_headroom(least))
        return NULL;
    if (op->code == OP_CLAMP_INDEX)
        return ir_binary(w->b, OP_CLAMP_INDEX, least, second);
    bool is_near = is_constant(second) && llabs(second->facts.low) < LARGEST_STEP;
    return op->code == OP_ADD && is_near ? ir_add(w->b, least, second) : NULL;
}

/* There is no SIMD division, so the rule is applied to each lane, and only if one is outside. */
static Value *fold_into_range(Widener *w, Opcode rule, Value *index, Value *extent)
{
    Builder *b = w->b;
    ir_begin_if(b, any_lane(w, ir_binary(b, OP_ULE, extent, index)));
    Op *loop = ir_begin_for(b, ir_i32(b, w->lanes), VALUES(index));
    Value *lane = loop_index(loop);
    Value *folded = ir_binary(b, rule, extract_lane(w, index, lane), extent);
    Value *next = ir_select(b, ir_eq(b, w->lane_index, lane), folded, loop_carried(loop, 0));
    ir_next_region(b, VALUES(ir_end(b, VALUES(next))[0]));
    return ir_end(b, VALUES(index))[0];
}

static Value *vector_op(Widener *w, const Op *op, Value **x)
{
    Builder *b = w->b;
    switch (op->code) {
    case OP_CLAMP_INDEX: {
        Value *last = ir_with(b, OP_SUB, x[1], 1);
        return ir_with(b, OP_MAX, ir_min(b, x[0], last), 0);
    }
    case OP_IN_RANGE: return ir_binary(b, OP_ULT, x[0], x[1]);
    case OP_WRAP_INDEX:
    case OP_MIRROR_INDEX: return fold_into_range(w, op->code, x[0], x[1]);
    default:
        return ir_op(b, op->code, op->results[0]->type, (Values){x, op->operand_count, 0}, &op->as);
    }
}

static Lanes widen_pure(Widener *w, const Instance *instance, const Op *op)
{
    Lanes operands[3] = {0};
    Value *values[3] = {0};
    bool is_uniform = true;
    for (int i = 0; i < op->operand_count; i++) {
        operands[i] = lanes_of(instance, op->operands[i]);
        values[i] = operands[i].value;
        is_uniform &= !values[i]->lanes && !operands[i].step;
    }
    if (op->code == OP_ASSUME && !is_uniform)
        return operands[0];
    int64_t step = 0;
    if (is_uniform || keeps_step(op, operands, &step))
        return (Lanes){ir_op(w->b, op->code, op->results[0]->type,
                             (Values){values, op->operand_count, 0}, &op->as),
                       (int)step, NULL};
    for (int i = 0; i < op->operand_count; i++)
        values[i] = lane_operand(w, operands[i]);
    Value *vector = vector_op(w, op, values);
    return (Lanes){vector, 0, find_least(w, op, operands)};
}

static void widen_ops(Widener *w, const Region *region);

#define EACH_INSTANCE(instance, w)                                                                 \
    for (Instance *instance = (w)->instances; instance < (w)->instances + (w)->instance_count;     \
         instance++)

/* Control passes on a value once if it is the same everywhere, else once for each instance. */
static int copies_of(const Widener *w, const Value *holder)
{
    return variation_of(w->variation, holder) ? w->instance_count : 1;
}

static void pass_on(Widener *w, Values *list, const Value *holder, Value *value)
{
    bool is_vector = variation_of(w->variation, holder) & BY_LANE;
    for (int i = 0; i < copies_of(w, holder); i++) {
        Lanes lanes = lanes_of(&w->instances[i], value);
        LIST_PUSH(w->b->arena, *list, is_vector ? as_vector(w, lanes) : lanes.value);
    }
}

/* Binds `value` to the next of `passed`, and returns the rest. */
static Value **receive(Widener *w, Value **passed, const Value *holder, const Value *value)
{
    int copies = copies_of(w, holder);
    for (int i = 0; i < w->instance_count; i++)
        bind_lanes(w, &w->instances[i], value, (Lanes){.value = passed[i % copies]});
    return passed + copies;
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
                       (Lanes){.value = ir_select(w->b, condition, taken, other)});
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

/* Starts what a divergent loop carries: whether any lane goes on, the turn, and each instance's
 * mask, narrowed by the loop's count or by `condition`. */
static Values loop_state(Widener *w, const Op *op, Value *turn, Value *condition)
{
    Values state = {0};
    EACH_INSTANCE(instance, w)
    {
        Value *test = operand_in(w, instance, condition);
        if (op->code == OP_FOR)
            test = ir_binary(w->b, OP_ULT, turn, test);
        instance->mask = as_vector(w, (Lanes){.value = both_masks(w, instance->mask, test)});
    }
    LIST_PUSH(w->b->arena, state, any_instance(w));
    LIST_PUSH(w->b->arena, state, turn);
    EACH_INSTANCE(instance, w)
    LIST_PUSH(w->b->arena, state, instance->mask);
    return state;
}

/* A lane that has left keeps the values that are wanted after the loop. The rest may run wild. */
static Values keep_for_idle_lanes(Widener *w, const Op *op, int first)
{
    Values next = {0};
    for (int i = first; i < op->result_count; i++) {
        Value *carried = loop_carried(op, i);
        pass_on(w, &next, carried, op->regions[0]->yields.items[i]);
        for (int k = 0; k < w->instance_count && has_users(w->variation, op->results[i]); k++) {
            Value **value = &next.items[next.count - w->instance_count + k];
            *value = ir_select(w->b, w->instances[k].mask, *value,
                               lanes_of(&w->instances[k], carried).value);
        }
    }
    return next;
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
    for (int i = first; i < op->result_count; i++)
        passed = receive(w, passed, loop_carried(op, i), loop_carried(op, i));
    widen_ops(w, body);
    Values kept = keep_for_idle_lanes(w, op, first);
    Values next = loop_state(w, op, ir_with(b, OP_ADD, turn, 1),
                             is_for ? op->operands[0] : body->yields.items[0]);
    LIST_EACH (value, kept)
        LIST_PUSH(b->arena, next, *value);
    passed = ir_end(b, next) + state_count;

    restore_masks(w, saved);
    for (int i = first; i < op->result_count; i++)
        passed = receive(w, passed, loop_carried(op, i), op->results[i]);
    for (int i = 0; i < w->instance_count && !is_for; i++)
        bind_lanes(w, &w->instances[i], op->results[0], (Lanes){.value = ir_bool(b, false)});
}

static void widen_control(Widener *w, const Op *op)
{
    bool diverges = variation_of(w->variation, control_of(op)) != 0;
    if (op->code == OP_IF)
        (diverges ? widen_divergent_if : widen_uniform_if)(w, op);
    else
        (diverges ? widen_divergent_loop : widen_uniform_loop)(w, op);
}

static bool joins_stores(const Widener *w, const Op *op)
{
    if (op->code != OP_STORE)
        return op_has(op, PURE);
    for (int i = 0; i < ACCESS_VALUE && w->stores.count; i++)
        if (op->operands[i] != w->stores.items[0]->operands[i])
            return false;
    return true;
}

static void flush_stores(Widener *w)
{
    for (int i = 0; i < w->instance_count && w->stores.count; i++)
        widen_stores(w, &w->instances[i]);
    w->stores.count = 0;
}

static void widen_op(Widener *w, Instance *instance, const Op *op)
{
    if (op_has(op, PURE))
        bind_lanes(w, instance, op->results[0], widen_pure(w, instance, op));
    else if (is_access(op))
        widen_load(w, instance, op);
    else
        widen_array_op(w, instance, op);
}

static void widen_ops(Widener *w, const Region *region)
{
    REGION_EACH (op, region) {
        if (!joins_stores(w, op))
            flush_stores(w);
        w->b->location = op->location;
        if (op->code == OP_STORE)
            LIST_PUSH(w->b->arena, w->stores, op);
        else if (op->region_count)
            widen_control(w, op);
        else
            EACH_INSTANCE(instance, w)
        widen_op(w, instance, op);
    }
    flush_stores(w);
}

static int argument_variation(const Instance *instances, int count, int index)
{
    int bits = 0;
    for (int i = 0; i < count; i++) {
        Lanes lanes = instances[i].arguments[index];
        bits |= lanes.value->lanes || lanes.step ? BY_LANE : 0;
        bits |= lanes.value != instances->arguments[index].value ? BY_INSTANCE : 0;
    }
    return bits;
}

void widen_region(Widener *w, const Region *region, Instance *instances, int count)
{
    Arena *arena = w->b->arena;
    Location location = w->b->location;
    int *bits = NEW_ARRAY(arena, int, region->arguments.count);
    for (int i = 0; i < region->arguments.count; i++)
        bits[i] = argument_variation(instances, count, i);
    w->variation = find_variation(arena, region, bits);
    w->instances = instances;
    w->instance_count = count;
    EACH_INSTANCE(instance, w)
    {
        instance->lanes = (Map){0};
        instance->mask = instance->mask ? instance->mask : ir_bool(w->b, true);
        for (int i = 0; i < region->arguments.count; i++)
            bind_lanes(w, instance, region->arguments.items[i], instance->arguments[i]);
    }
    widen_ops(w, region);
    EACH_INSTANCE(instance, w)
    {
        instance->yields = NEW_ARRAY(arena, Lanes, region->yields.count);
        for (int i = 0; i < region->yields.count; i++)
            instance->yields[i] = lanes_of(instance, region->yields.items[i]);
    }
    w->b->location = location;
}
