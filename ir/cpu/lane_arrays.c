/* Arrays across lanes. One that the region declares is repeated for each lane; a table, or an array
 * from outside, is common to them all. */
#include "ir/cpu/widen.h"

#include <stdlib.h>

static Value *as_number(Builder *b, Value *value)
{
    return value->type == IR_BOOL ? ir_select(b, value, ir_i32(b, 1), ir_i32(b, 0)) : value;
}

static MemoryType lane_memory_type(IrType type)
{
    return type == IR_BOOL ? MEMORY_I32 : memory_type_of(type);
}

/* A local array has each element's lanes side by side. Its bools are i32s. */
static Lanes declare_array(Widener *w, Array array)
{
    if (array.space == SPACE_TABLE)
        return (Lanes){.value = ir_array(w->b, array)};
    array.type = memory_value_type(lane_memory_type(array.type));
    array.count *= w->lanes;
    Value *storage = ir_array(w->b, array);
    return (Lanes){ir_op(w->b, OP_ARRAY_ADDRESS, IR_POINTER, VALUES(storage), NULL),
                   w->lanes * type_size(array.type), NULL};
}

static Value *get_from_table(Widener *w, const Instance *instance, Value *table, Lanes index)
{
    Builder *b = w->b;
    if (lanes_agree(index) && !instance->may_be_idle)
        return ir_get(b, table, index.value);
    const Array *array = &table->op->as.array;
    Value *safe = ir_with(b, OP_UMIN, lane_operand(w, index), array->count - 1);
    if (lanes_agree(index))
        return ir_get(b, table, safe);
    MemoryType type = memory_type_of(array->type);
    Value *pointer = ir_op(b, OP_ARRAY_ADDRESS, IR_POINTER, VALUES(ir_array(b, *array)), NULL);
    Value *offsets = scale_index(b, safe, memory_size(type));
    return emit_lane_load(w, OP_GATHER, VALUES(pointer, ir_bool(b, true), offsets), type, 0, false);
}

static Value *access_array(Widener *w, const Instance *instance, const Op *op, Lanes array)
{
    Builder *b = w->b;
    Lanes index = lanes_of(instance, op->operands[1]);
    Value *value = NULL;
    if (op->code == OP_SET)
        value = as_number(b, as_vector(w, lanes_of(instance, op->operands[2])));
    MemoryType type = lane_memory_type(value ? value->type : op->results[0]->type);
    Attributes as = memory_attributes(type, 0);
    if (!lanes_agree(index) || instance->may_be_idle) {
        Value *offsets = scale_index(b, lane_operand(w, index), array.step);
        offsets = ir_add(b, offsets, scale_index(b, w->lane_index, memory_size(type)));
        if (!value)
            return emit_lane_load(w, OP_GATHER, VALUES(array.value, instance->mask, offsets), type,
                                  0, false);
        ir_effect(b, OP_SCATTER, VALUES(array.value, instance->mask, offsets, value), &as);
        return NULL;
    }
    Value *pointer = advance_pointer(b, array.value, index.value, ir_i32(b, array.step));
    Value *every = ir_bool(b, true);
    if (!value) /* Nothing in the region sets an array that it is given. */
        return emit_lane_load(w, OP_LOAD_LANES, VALUES(pointer, every), type, 0,
                              !op->operands[0]->op);
    if (instance->mask != every) {
        Value *old = emit_lane_load(w, OP_LOAD_LANES, VALUES(pointer, every), type, 0, false);
        value = ir_select(b, instance->mask, value, old);
    }
    ir_effect(b, OP_STORE_LANES, VALUES(pointer, every, value), &as);
    return NULL;
}

/* Accesses that share it share their arithmetic on it too. */
static Value *address_of(Widener *w, Value *array)
{
    Value *address = map_get(&w->addresses, array);
    if (!address || !address->region->is_open) {
        address = ir_op(w->b, OP_ARRAY_ADDRESS, IR_POINTER, VALUES(array), NULL);
        map_set(w->b->arena, &w->addresses, array, address);
    }
    return address;
}

/* One array for all the lanes, declared outside the region. */
static Value *access_common_array(Widener *w, const Instance *instance, const Op *op, Value *array)
{
    Builder *b = w->b;
    Lanes index = lanes_of(instance, op->operands[1]);
    if (op->code == OP_GET && lanes_agree(index))
        return ir_get(b, array, index.value);
    MemoryType type = memory_type_of(array->op->as.array.type);
    Value *pointer = address_of(w, array);
    if (op->code == OP_GET && index.step == 4 && array->op->as.array.count % 4 == 0) {
        int64_t field;
        Value *first = split_constant(index.value, &field);
        if (first && field >= 0 && field < 4 && first->facts.zero_bits >= 2) {
            pointer = advance_pointer(b, pointer, first, ir_i32(b, memory_size(type)));
            return load_every_fourth(w, pointer, instance->mask, type, (int)field);
        }
    }
    bool is_contiguous = index.step == 1;
    Value *operands[4] = {pointer, instance->mask};
    int count = 2, offset = 0;
    if (is_contiguous) {
        int64_t constant;
        Value *rest = split_constant(index.value, &constant);
        bool is_near = rest && llabs(constant) < array->op->as.array.count;
        offset = is_near ? (int)constant * memory_size(type) : 0;
        operands[0] =
            advance_pointer(b, pointer, is_near ? rest : index.value, ir_i32(b, memory_size(type)));
    } else {
        operands[count++] = scale_index(b, lane_operand(w, index), memory_size(type));
    }
    if (op->code == OP_GET)
        return emit_lane_load(w, is_contiguous ? OP_LOAD_LANES : OP_GATHER,
                              (Values){operands, count, 0}, type, offset, false);
    Value *value = as_vector(w, lanes_of(instance, op->operands[2]));
    operands[count++] = as_number(b, value);
    Attributes as = memory_attributes(type, offset);
    ir_effect(b, is_contiguous ? OP_STORE_LANES : OP_SCATTER, (Values){operands, count, 0}, &as);
    return NULL;
}

void widen_array_op(Widener *w, Instance *instance, const Op *op)
{
    if (op->code == OP_ARRAY) {
        bind_lanes(w, instance, op->results[0], declare_array(w, op->as.array));
        return;
    }
    Lanes array = lanes_of(instance, op->operands[0]);
    Value *value = NULL;
    if (array.step)
        value = access_array(w, instance, op, array);
    else if (array.value->op->as.array.space == SPACE_TABLE)
        value = get_from_table(w, instance, array.value, lanes_of(instance, op->operands[1]));
    else
        value = access_common_array(w, instance, op, array.value);
    if (!value)
        return;
    if (value->type != op->results[0]->type)
        value = ir_with(w->b, OP_NE, value, 0);
    bind_lanes(w, instance, op->results[0], (Lanes){.value = value});
}
