/* Launches with lanes, and pure ops. A value stays a scalar for as long as it is the same in every
 * lane or grows evenly across them. */
#include "ir/cpu/widen.h"
#include "ir/plan/options.h"
#include "ir/subroutine.h"
#include "sk_abi.h"

#include <stdlib.h>
#include <string.h>

enum { LIGHT_BODY = 16, LARGEST_STEP = 1 << 16, MAX_ARRAY_ELEMENTS = 2048 };

const InstructionSet INSTRUCTION_SETS[] = {
    {SK_SIMD_AVX512, 64, 32}, {SK_SIMD_AVX2, 32, 16}, {SK_SIMD_NEON, 16, 32}};

bool is_light(const Region *region)
{
    REGION_WALK (op, region)
        if (is_loop(op))
            return false;
    return region_size(region) <= LIGHT_BODY;
}

/* A processor with AVX-512 has AVX2 too. */
Value *has_instructions(Builder *b, const InstructionSet *set)
{
    Value *simd = ir_device(b, DEVICE_SIMD);
    return ir_binary(b, set->simd == SK_SIMD_NEON ? OP_EQ : OP_LE, ir_i32(b, set->simd), simd);
}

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
        case OP_LOAD:
        case OP_READ:
        case OP_STORE:
        case OP_ATOMIC:
        case OP_CALL:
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
    Variance variance = find_variance_from(arena, region, (Sources){bits, .masked = BY_LANE});
    REGION_WALK (op, region) {
        for (int i = 0; i < op->result_count; i++) {
            IrType type = op->code == OP_ARRAY ? op->as.array.type : op->results[i]->type;
            if ((type == IR_I64 || type == IR_F64 ||
                 (is_call(op) && op->as.call.callee->has_64_bits)) &&
                varies(&variance, op->results[i]))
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
    w->prefetch_bytes = schedule_option(b, "cpu_prefetch", 1024);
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

static Cluster cluster_of(const Widener *w, Lanes lanes)
{
    if (lanes.value->lanes)
        return lanes.cluster ? *lanes.cluster : (Cluster){0};
    return (Cluster){lanes.step == 1 || lanes.step == 2 ? lanes.value : NULL,
                     lanes.step * (w->lanes - 1)};
}

/* Whether `least` can grow by a vector's lanes and a small constant without wrapping. */
static bool has_headroom(const Value *least)
{
    return least->facts.high <= INT32_MAX - 2 * LARGEST_STEP && least->facts.low >= -(1 << 30);
}

static Cluster shifted_cluster(Widener *w, Cluster cluster, int64_t low, int64_t high)
{
    if (!cluster.least || !has_headroom(cluster.least) || low <= -LARGEST_STEP ||
        high >= LARGEST_STEP)
        return (Cluster){0};
    return (Cluster){ir_with(w->b, OP_ADD, cluster.least, low), cluster.spread + (int)(high - low)};
}

/* Clamping or dividing neighbours leaves them neighbours, and adding a little to each may. */
static Cluster find_cluster(Widener *w, const Op *op, const Lanes *operands)
{
    if (op->operand_count != 2 || op->results[0]->type != IR_I32)
        return (Cluster){0};
    int side = op->code == OP_ADD && !cluster_of(w, operands[0]).least;
    Cluster cluster = cluster_of(w, operands[side]);
    Facts other = op->operands[!side]->facts;
    if (!cluster.least || !has_headroom(cluster.least))
        return (Cluster){0};
    if (op->code == OP_ADD)
        return shifted_cluster(w, cluster, other.low, other.high);
    if (op->code == OP_SUB)
        return shifted_cluster(w, cluster, -other.high, -other.low);
    if (op->code == OP_CLAMP_INDEX && lanes_agree(operands[1]))
        return (Cluster){ir_binary(w->b, op->code, cluster.least, operands[1].value),
                         cluster.spread};
    bool shifts = op->code == OP_SHR || op->code == OP_USHR;
    bool is_unsigned = op->code == OP_USHR || op->code == OP_UDIV;
    if (!(shifts || is_unsigned || op->code == OP_DIV) || !is_constant(op->operands[1]) ||
        other.low <= 0 || (is_unsigned && cluster.least->facts.low < 0))
        return (Cluster){0};
    int64_t divisor = shifts ? (int64_t)1 << (other.low & 31) : other.low;
    return (Cluster){ir_binary(w->b, op->code, cluster.least, op->operands[1]),
                     (int)((cluster.spread + divisor - 1) / divisor)};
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

/* Comparing in every lane gives a mask at once, where a scalar's outcome takes several moves. */
static Value *mask_for_select(Widener *w, Value *condition)
{
    const Op *test = condition->lanes || is_uniform(condition) ? NULL : condition->op;
    if (!test || !op_has(test, COMPARES) || test->operands[0]->type != IR_F32)
        return condition;
    Value *everywhere = as_vector(w, (Lanes){.value = test->operands[0]});
    return ir_binary(w->b, test->code, everywhere, test->operands[1]);
}

/* The permutation of one vector that all the operands with lanes have been through, if any. It can
 * wait until after the op. */
static const Op *common_permutation(const Op *op, Value **x)
{
    if (op->code != OP_FMA && (!op_has(op, COMMUTES) || op_has(op, COMPARES)))
        return NULL;
    const Op *common = NULL;
    for (int i = 0; i < op->operand_count; i++) {
        const Op *own = defined_by(x[i], OP_PERMUTE);
        if (!x[i]->lanes)
            continue;
        if (!own || own->operands[0] != own->operands[1] ||
            (common && memcmp(own->as.bytes, common->as.bytes, sizeof own->as.bytes) != 0))
            return NULL;
        common = own;
    }
    return common;
}

/* Granlund and Montgomery's multiplication, with a factor that is worked out once. */
static Value *unsigned_quotient(Builder *b, Value *x, Value *y)
{
    Value *bits = ir_sub(b, ir_i32(b, 32), ir_unary(b, OP_CLZ, ir_with(b, OP_SUB, y, 1)));
    Value *wide = ir_convert(b, OP_UEXTEND, IR_I64, y);
    Value *excess = ir_sub(b, ir_binary(b, OP_SHL, ir_i64(b, 1), bits), wide);
    Value *factor = ir_narrow(b, ir_binary(b, OP_UDIV, ir_with(b, OP_SHL, excess, 32), wide));
    Value *high = ir_binary(b, OP_UMULHI, x, ir_with(b, OP_ADD, factor, 1));
    Value *first = ir_with(b, OP_MIN, bits, 1), *second = ir_sub(b, bits, first);
    Value *rest = ir_binary(b, OP_USHR, ir_sub(b, x, high), first);
    return ir_binary(b, OP_USHR, ir_add(b, high, rest), second);
}

Value *divide_by_scalar(Builder *b, Opcode code, Value *const *operands)
{
    bool is_signed = code == OP_DIV || code == OP_REM;
    if (!is_signed && code != OP_UDIV && code != OP_UREM)
        return NULL;
    Value *x = operands[0], *y = operands[1], *quotient;
    if (x->type != IR_I32 || !x->lanes || y->lanes || is_constant(y))
        return NULL;
    if (is_signed) {
        Value *magnitude = ir_unary(b, OP_ABS, x);
        quotient = unsigned_quotient(b, magnitude, ir_unary(b, OP_ABS, y));
        Value *sign = ir_with(b, OP_SHR, ir_binary(b, OP_XOR, x, y), 31);
        quotient = ir_sub(b, ir_binary(b, OP_XOR, quotient, sign), sign);
    } else {
        quotient = unsigned_quotient(b, x, y);
    }
    Value *result =
        code == OP_REM || code == OP_UREM ? ir_sub(b, x, ir_mul(b, quotient, y)) : quotient;
    return ir_and(b, result, ir_select(b, ir_with(b, OP_EQ, y, 0), ir_i32(b, 0), ir_i32(b, -1)));
}

/* `abs(x) > limit ? copysign(limit, x) : x` as two choices that are an instruction each, or NULL.
 */
static Value *limit_magnitude(Builder *b, Value *const *x)
{
    const Op *test = defined_by(x[0], OP_LT), *bits = defined_by(x[1], OP_BITCAST);
    const Op *size = test ? defined_by(test->operands[1], OP_ABS) : NULL;
    const Op *both = bits ? defined_by(bits->operands[0], OP_OR) : NULL;
    const Op *sign = both ? defined_by(both->operands[0], OP_AND) : NULL;
    const Op *source = sign ? defined_by(sign->operands[0], OP_BITCAST) : NULL;
    if (!size || !source || x[2]->type != IR_F32 || size->operands[0] != x[2] ||
        source->operands[0] != x[2] || !is_integer_constant(sign->operands[1], INT32_MIN))
        return NULL;
    Value *high = test->operands[0];
    if (!is_constant(high) || !(high->number > 0) ||
        !is_integer_constant(both->operands[1], (int64_t)constant_bits(high)))
        return NULL;
    Value *low = ir_float(b, IR_F32, -high->number);
    Value *raised = ir_select(b, ir_lt(b, x[2], low), low, x[2]);
    return ir_select(b, ir_lt(b, high, raised), high, raised);
}

static Value *vector_op(Widener *w, const Op *op, Value **x)
{
    Builder *b = w->b;
    Value *quotient = divide_by_scalar(b, op->code, x);
    if (quotient)
        return quotient;
    const Op *moved = common_permutation(op, x);
    if (moved) {
        for (int i = 0; i < op->operand_count; i++)
            x[i] = x[i]->lanes ? x[i]->op->operands[0] : x[i];
        Value *result =
            ir_op(b, op->code, op->results[0]->type, (Values){x, op->operand_count, 0}, NULL);
        return ir_op(b, OP_PERMUTE, result->type, VALUES(result, result), &moved->as);
    }
    switch (op->code) {
    case OP_CLAMP_INDEX: {
        Value *last = ir_with(b, OP_SUB, x[1], 1);
        return ir_with(b, OP_MAX, ir_min(b, x[0], last), 0);
    }
    case OP_SELECT: {
        Value *limited = limit_magnitude(b, x);
        return limited ? limited : ir_select(b, mask_for_select(w, x[0]), x[1], x[2]);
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
    Cluster cluster = find_cluster(w, op, operands);
    if (!cluster.least || cluster.spread >= 2 * w->lanes || !vector->lanes)
        return (Lanes){.value = vector};
    return (Lanes){vector, 0, arena_copy(w->b->arena, &cluster, sizeof cluster)};
}

bool widen_ahead(Widener *w, Instance *instance, const Region *region, const Value *value)
{
    const Op *op = value->op;
    if (value->region != region || map_get(&instance->lanes, value))
        return true;
    if (!op || !op_has(op, ARITHMETIC))
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (!widen_ahead(w, instance, region, op->operands[i]))
            return false;
    bind_lanes(w, instance, value, widen_pure(w, instance, op));
    return true;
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
    if (is_call(op))
        widen_call(w, instance, op);
    else if (op_has(op, PURE))
        bind_lanes(w, instance, op->results[0], widen_pure(w, instance, op));
    else if (is_access(op))
        widen_load(w, instance, op);
    else
        widen_array_op(w, instance, op);
}

/* A select keeps both the old total and the new one alive, so a patch that took each op for all
 * its instances at once would need twice the registers. A loop unrolled by hand would keep a value
 * alive for every row. */
static bool goes_singly(const Widener *w, const Region *region)
{
    bool selects = false;
    int products = 0;
    REGION_EACH (op, region) {
        if (!op_has(op, PURE) && op->code != OP_LOAD && op->code != OP_GET)
            return false;
        selects |= op->code == OP_SELECT;
        products += op->code == OP_FMA;
    }
    return (selects || products > region->yields.count) && w->patch_width;
}

void widen_ops(Widener *w, const Region *region)
{
    if (goes_singly(w, region)) {
        for (int i = 0; i < w->instance_count; i++)
            REGION_EACH (op, region)
                widen_op(w, &w->instances[i], op);
        return;
    }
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

static int argument_variance(const Instance *instances, int count, int width, int index)
{
    int bits = 0;
    for (int i = 0; i < count; i++) {
        Lanes lanes = instances[i].arguments[index];
        bits |= lanes.value->lanes || lanes.step ? BY_LANE : 0;
        bits |= lanes.value != instances[i - i % width].arguments[index].value ? BY_COLUMN : 0;
        bits |= lanes.value != instances[i % width].arguments[index].value ? BY_ROW : 0;
    }
    return bits;
}

void widen_region(Widener *w, const Region *region, Instance *instances, int count)
{
    Arena *arena = w->b->arena;
    Location location = w->b->location;
    int *bits = NEW_ARRAY(arena, int, region->arguments.count);
    for (int i = 0; i < region->arguments.count; i++)
        bits[i] = argument_variance(instances, count, w->patch_width ? w->patch_width : count, i);
    w->variance = find_variance_from(arena, region, (Sources){bits, .masked = BY_ANYTHING});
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
