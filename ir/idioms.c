/* The builder's shorthands: each spells out one op, or a few that always go together. */
#include "ir/builder.h"

#include <string.h>

Value *ir_integer(Builder *b, IrType type, int64_t integer)
{
    return ir_from_bits(b, type, (uint64_t)integer);
}

Value *ir_bool(Builder *b, bool truth)
{
    return ir_integer(b, IR_BOOL, truth);
}

Value *ir_i32(Builder *b, int64_t integer)
{
    return ir_integer(b, IR_I32, integer);
}

Value *ir_i64(Builder *b, int64_t integer)
{
    return ir_integer(b, IR_I64, integer);
}

Value *ir_float(Builder *b, IrType type, double number)
{
    uint64_t bits;
    uint32_t single_bits;
    float single = (float)number;
    memcpy(&bits, &number, sizeof bits);
    memcpy(&single_bits, &single, sizeof single_bits);
    return ir_from_bits(b, type, type == IR_F32 ? single_bits : bits);
}

Value *ir_zero(Builder *b, IrType type)
{
    return ir_from_bits(b, type, 0);
}

Value *ir_unary(Builder *b, Opcode code, Value *x)
{
    bool counts =
        code == OP_POPCOUNT || code == OP_CLZ || code == OP_NEAREST_INDEX || code == OP_TO_HALF;
    return ir_op(b, code,
                 counts                 ? IR_I32
                 : code == OP_FROM_HALF ? IR_F32
                                        : x->type,
                 VALUES(x), NULL);
}

Value *ir_binary(Builder *b, Opcode code, Value *x, Value *y)
{
    if (x->type == IR_BOOL && (code == OP_EQ || code == OP_NE)) {
        Value *differ = ir_binary(b, OP_XOR, x, y);
        return code == OP_NE ? differ : ir_not(b, differ);
    }
    return ir_op(b, code, OPCODES[code].flags & COMPARES ? IR_BOOL : x->type, VALUES(x, y), NULL);
}

Value *ir_ternary(Builder *b, Opcode code, Value *x, Value *y, Value *z)
{
    return ir_op(b, code, code == OP_SELECT ? y->type : x->type, VALUES(x, y, z), NULL);
}

Value *ir_convert(Builder *b, Opcode code, IrType type, Value *x)
{
    return ir_op(b, code, type, VALUES(x), NULL);
}

Value *ir_assume(Builder *b, Value *x, int64_t low, int64_t high)
{
    Attributes as = {0};
    as.facts.low = low;
    as.facts.high = high;
    return ir_op(b, OP_ASSUME, x->type, VALUES(x), &as);
}

Value *ir_with(Builder *b, Opcode code, Value *x, int64_t y)
{
    bool shifts = code == OP_SHL || code == OP_SHR || code == OP_USHR;
    return ir_binary(b, code, x, ir_integer(b, shifts ? IR_I32 : x->type, y));
}

Value *ir_divide_up(Builder *b, Value *x, Value *y)
{
    Value *quotient = ir_binary(b, OP_UDIV, ir_with(b, OP_SUB, ir_add(b, x, y), 1), y);
    int64_t least = y->facts.low > 1 ? y->facts.low : 1;
    return ir_assume(b, quotient, 0, x->facts.high / least + (x->facts.high % least > 0));
}

/* With 2^s the least power of two at or above y, ceil(2^(31+s) / y) fits 32 bits and is close
 * enough for every x below 2^31. */
Value *ir_divide_by_uniform(Builder *b, Value *x, Value *y)
{
    if (is_constant(y))
        return ir_assume(b, ir_binary(b, OP_UDIV, x, y), 0, x->facts.high);
    Value *shift = ir_sub(b, ir_i32(b, 32), ir_unary(b, OP_CLZ, ir_with(b, OP_SUB, y, 1)));
    Value *scale = ir_binary(b, OP_SHL, ir_i64(b, (int64_t)1 << 31), shift);
    Value *factor = ir_narrow(b, ir_divide_up(b, scale, ir_extend(b, y)));
    Value *high = ir_binary(b, OP_UMULHI, ir_with(b, OP_SHL, x, 1), factor);
    return ir_assume(b, ir_binary(b, OP_USHR, high, shift), 0, x->facts.high);
}

/* For every stored value, these give the correctly rounded quotient: a byte's exact triple times
 * the rest of the reciprocal, or for a short the reciprocal in two parts. */
Value *ir_from_fixed(Builder *b, Value *stored, int largest)
{
    double high = (float)(1.0 / largest), low = 1.0 / largest - high;
    Value *number = ir_convert(b, OP_ITOF, IR_F32, stored);
    if (largest == UINT8_MAX) {
        number = ir_mul(b, number, ir_float(b, IR_F32, FIXED_FIRST_FACTOR));
        return ir_mul(b, number, ir_float(b, IR_F32, FIXED_SECOND_FACTOR));
    }
    Value *correction = ir_mul(b, number, ir_float(b, IR_F32, low));
    return ir_ternary(b, OP_FMA, number, ir_float(b, IR_F32, high), correction);
}

/* Adding 2^23 rounds the exact product to the nearest integer, and leaves it in the low bits. */
Value *ir_to_fixed(Builder *b, Value *x, int largest)
{
    Value *saturated = ir_min(b, ir_max(b, x, ir_zero(b, IR_F32)), ir_float(b, IR_F32, 1));
    Value *shifted =
        ir_ternary(b, OP_FMA, saturated, ir_float(b, IR_F32, largest), ir_float(b, IR_F32, 0x1p23));
    return ir_with(b, OP_AND, ir_convert(b, OP_BITCAST, IR_I32, shifted), largest);
}

void ir_effect(Builder *b, Opcode code, Values operands, const Attributes *as)
{
    bool always_holds =
        (code == OP_REQUIRE || code == OP_ASSERT) && is_integer_constant(operands.items[0], 1);
    bool never_runs = code == OP_STORE && is_integer_constant(operands.items[ACCESS_GUARD], 0);
    if (!always_holds && !never_runs)
        ir_emit(b, code, operands, as, 0, IR_BOOL, 0);
}

Value *ir_name(Value *value, const char *name)
{
    if (!value->name && !is_constant(value))
        value->name = name;
    return value;
}

Place place_of(const Op *access)
{
    Value *const *operands = access->operands;
    return (Place){operands[ACCESS_STREAM],
                   operands[ACCESS_GUARD],
                   {operands[ACCESS_X], operands[ACCESS_Y], operands[ACCESS_Z], operands[ACCESS_W]},
                   operands[ACCESS_OFFSET],
                   access->as.access};
}

Values place_operands(Builder *b, Place place, Attributes *as)
{
    Values operands = {NEW_ARRAY(b->arena, Value *, ACCESS_VALUE + 1), ACCESS_VALUE,
                       ACCESS_VALUE + 1};
    *as = (Attributes){0};
    /* Field by field, to leave the padding zero. */
    as->access.type = place.access.type;
    as->access.role = place.access.role;
    as->access.element_size = place.access.element_size;
    as->access.offset = place.access.offset;
    as->access.row_alignment = place.access.row_alignment;
    as->access.is_dense = place.access.is_dense;
    as->access.small_strides = place.access.small_strides;
    as->access.is_volatile = place.access.is_volatile;
    as->access.update = place.access.update;
    if (place.offset && is_constant(place.offset)) {
        as->access.offset += (int)place.offset->facts.low;
        place.offset = NULL;
    }
    operands.items[ACCESS_STREAM] = place.stream;
    operands.items[ACCESS_GUARD] = place.guard ? place.guard : ir_bool(b, true);
    for (int axis = 0; axis < AXES; axis++)
        operands.items[ACCESS_X + axis] = place.at[axis] ? place.at[axis] : ir_i32(b, 0);
    operands.items[ACCESS_OFFSET] = place.offset ? place.offset : ir_i32(b, 0);
    return operands;
}

static Value *emit_access(Builder *b, Opcode code, Place place, Value *value)
{
    Attributes as;
    Values operands = place_operands(b, place, &as);
    if (value)
        LIST_PUSH(b->arena, operands, value);
    if (code != OP_STORE)
        return ir_op(b, code, memory_value_type(place.access.type), operands, &as);
    ir_effect(b, code, operands, &as);
    return NULL;
}

Value *ir_load(Builder *b, Place place)
{
    return emit_access(b, OP_LOAD, place, NULL);
}

Value *ir_read(Builder *b, Place place)
{
    return emit_access(b, OP_READ, place, NULL);
}

void ir_store(Builder *b, Place place, Value *value)
{
    emit_access(b, OP_STORE, place, value);
}

Value *ir_atomic(Builder *b, Opcode update, Place place, Value *value)
{
    place.access.update = (uint8_t)update;
    return emit_access(b, OP_ATOMIC, place, value);
}

Value *ir_query(Builder *b, Value *stream, StreamFact fact, int axis)
{
    static const IrType TYPES[] = {
        [STREAM_EXTENT] = IR_I32,        [STREAM_STRIDE] = IR_I64,
        [STREAM_RANK] = IR_I32,          [STREAM_ALIGNMENT] = IR_I32,
        [STREAM_IS_ITERATOR] = IR_BOOL,  [STREAM_ITERATOR_LO] = IR_F32,
        [STREAM_ITERATOR_STEP] = IR_F32, [STREAM_ITERATOR_ORIGIN] = IR_I32};
    Attributes as = {0};
    as.query.fact = fact;
    as.query.axis = axis;
    return ir_op(b, OP_QUERY, TYPES[fact], VALUES(stream), &as);
}

Value *ir_extent(Builder *b, Value *stream, int axis)
{
    return ir_query(b, stream, STREAM_EXTENT, axis);
}

Value *ir_device(Builder *b, DeviceFact fact)
{
    Attributes as = {0};
    as.device = fact;
    return ir_op(b, OP_DEVICE, fact < DEVICE_UNITS ? IR_BOOL : IR_I32, NO_VALUES, &as);
}

Value *ir_temporary(Builder *b, Value *rank, Value *const extents[AXES], int element_size)
{
    Attributes as = {0};
    as.stream.element_size = element_size;
    return ir_op(b, OP_TEMPORARY, IR_STREAM,
                 VALUES(rank, extents[0], extents[1], extents[2], extents[3]), &as);
}

Value *ir_array(Builder *b, Array array)
{
    Attributes as = {0};
    as.array.type = array.type;
    as.array.space = array.space;
    as.array.count = array.count;
    as.array.is_zeroed = array.is_zeroed;
    as.array.bits = array.bits;
    return ir_op(b, OP_ARRAY, IR_ARRAY, NO_VALUES, &as);
}

Value *ir_get(Builder *b, Value *array, Value *index)
{
    const Array *info = &array->op->as.array;
    if (info->space == SPACE_TABLE) {
        if (is_constant(index) && constant_bits(index) < (uint64_t)info->count)
            return ir_from_bits(b, info->type, info->bits[index->facts.low]);
        array = ir_name(ir_array(b, *info), array->name);
    }
    return ir_op(b, OP_GET, info->type, VALUES(array, index), NULL);
}

void ir_set(Builder *b, Value *array, Value *index, Value *value)
{
    ir_effect(b, OP_SET, VALUES(array, index, value), NULL);
}

void ir_array_atomic(Builder *b, Opcode update, Value *array, Value *index, Value *value)
{
    Attributes as = {0};
    as.update = update;
    ir_emit(b, OP_ARRAY_ATOMIC, VALUES(array, index, value), &as, 1, value->type, 0);
}

Value *ir_variable(Builder *b, Value *initial)
{
    Value *variable = ir_array(b, (Array){.type = initial->type, .count = 1});
    ir_set_variable(b, variable, initial);
    return variable;
}

Value *ir_get_variable(Builder *b, Value *variable)
{
    return ir_get(b, variable, ir_i32(b, 0));
}

void ir_set_variable(Builder *b, Value *variable, Value *value)
{
    ir_set(b, variable, ir_i32(b, 0), value);
}

static Value *add_index(Builder *b, const Value *count)
{
    Value *index = ir_add_argument(b, IR_I32, 0);
    index->facts = (Facts){0, count->facts.high > 0 ? count->facts.high - 1 : 0, 0};
    return index;
}

static void add_carried(Builder *b, Values initial)
{
    LIST_EACH (value, initial)
        ir_add_argument(b, (*value)->type, (*value)->lanes);
}

Op *ir_begin_if(Builder *b, Value *condition)
{
    return ir_begin(b, OP_IF, VALUES(condition), NULL);
}

Op *ir_begin_for(Builder *b, Value *count, Values initial)
{
    Values operands = {0};
    LIST_PUSH(b->arena, operands, count);
    LIST_EACH (value, initial)
        LIST_PUSH(b->arena, operands, *value);
    Op *loop = ir_begin(b, OP_FOR, operands, NULL);
    if (count->facts.low >= 0)
        add_index(b, count);
    else
        ir_add_argument(b, IR_I32, 0);
    add_carried(b, initial);
    return loop;
}

Op *ir_begin_while(Builder *b, Values initial)
{
    Op *loop = ir_begin(b, OP_WHILE, initial, NULL);
    add_carried(b, initial);
    return loop;
}

Op *ir_begin_launch(Builder *b, Launch launch, Value *groups, Value *work, Values overwritten)
{
    Attributes as = {0};
    as.launch = arena_copy(b->function->module->arena, &launch, sizeof launch);
    Values operands = {0};
    LIST_PUSH(b->arena, operands, groups);
    LIST_PUSH(b->arena, operands, work);
    LIST_EACH (stream, overwritten)
        LIST_PUSH(b->arena, operands, *stream);
    Op *op = ir_begin(b, OP_LAUNCH, operands, &as);
    ir_name(add_index(b, groups), "group");
    ir_name(add_index(b, ir_i32(b, launch.threads)), "thread");
    return op;
}

void ir_add_position(Builder *b, Value *const extents[AXES], Value *position[AXES])
{
    static const char *const NAMES[AXES] = {"x", "y", "z", "w"};
    for (int axis = 0; axis < AXES; axis++) {
        Value *index = ir_name(add_index(b, extents[axis]), NAMES[axis]);
        position[axis] = index->facts.high ? index : ir_i32(b, 0);
    }
}

Value *loop_index(const Op *loop)
{
    return loop->regions[0]->arguments.items[0];
}

Value *loop_carried(const Op *loop, int index)
{
    return loop->regions[0]->arguments.items[index + (loop->code == OP_FOR)];
}

Value *launch_group(const Op *launch)
{
    return launch->regions[0]->arguments.items[0];
}

Value *launch_thread(const Op *launch)
{
    return launch->regions[0]->arguments.items[1];
}

Value *ir_as_number(Builder *b, Value *x)
{
    return x->type == IR_BOOL ? ir_select(b, x, ir_i32(b, 1), ir_i32(b, 0)) : x;
}

Value *ir_from_number(Builder *b, Value *number, IrType type)
{
    return type == IR_BOOL ? ir_with(b, OP_NE, number, 0) : number;
}
