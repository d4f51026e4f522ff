#include "ir/gpu/stager.h"
#include "ir/folds/grid.h"
#include "ir/transform/assumptions.h"

enum { LOAD_BATCH = 16, STORE_BATCH = 8, STRIDED_BATCH = 4 };

/* Moves a number's bits between its own type and the array's. */
static Value *recast(Builder *b, Value *value, IrType type)
{
    if (type_size(value->type) < type_size(type))
        value = ir_convert(b, OP_UEXTEND, IR_I64, ir_convert(b, OP_BITCAST, IR_I32, value));
    else if (type_size(value->type) > type_size(type))
        value = ir_narrow(b, ir_convert(b, OP_BITCAST, IR_I64, value));
    return ir_convert(b, OP_BITCAST, type, value);
}

Value *get_staged(const Stager *s, const Slice *slice, Value *slot)
{
    return recast(s->b, ir_get(s->b, s->array, slot),
                  memory_value_type(slice->first->as.access.type));
}

void set_staged_if(const Stager *s, Value *condition, Value *slot, Value *value)
{
    value = recast(s->b, value, s->type);
    ir_begin_if(s->b, condition);
    ir_set(s->b, s->array, slot, value);
    ir_end(s->b, NO_VALUES);
}

static Value *is_contiguous(Builder *b, const Slice *slice, Value *stream)
{
    Value *holds = ir_bool(b, true), *bytes = ir_i64(b, slice->first->as.access.element_size);
    for (int axis = 0; axis <= slice->axis; axis++) {
        Value *extent = ir_extent(b, stream, axis);
        Value *follows = ir_eq(b, ir_query(b, stream, STREAM_STRIDE, axis), bytes);
        also(b, &holds, ir_or(b, follows, ir_with(b, OP_EQ, extent, 1)));
        bytes = ir_mul(b, bytes, ir_extend(b, extent));
    }
    return holds;
}

typedef struct {
    const Slice *slice;
    Value *stream, *count; /* of scalars */
    bool is_back;
} Transfer;

/* Exact below 2^16. */
static Value *small_quotient(Builder *b, Value *index, Value *divisor)
{
    Value *factor = ir_binary(b, OP_UDIV, ir_i32(b, UINT32_MAX), divisor);
    return as_subscript(b, ir_binary(b, OP_UMULHI, ir_with(b, OP_ADD, index, 1), factor), 1);
}

/* `index` counts through the group's slices, laid end to end. */
static Value *slot_of_scalar(const Stager *s, const Slice *slice, Value *index)
{
    Builder *b = s->b;
    Value *gap = ir_sub(b, s->pitch, slice->room);
    Value *gaps = ir_mul(b, small_quotient(b, index, slice->size), gap);
    if (slice->row)
        gaps = ir_add(b, gaps, ir_mul(b, small_quotient(b, index, slice->row), slice->row_gap));
    return ir_add(b, gaps, ir_add(b, slice->start, index));
}

static Place place_of_scalar(const Stager *s, Transfer t, bool is_flat, Value *index)
{
    Builder *b = s->b;
    const Slice *slice = t.slice;
    MemoryType type = slice->first->as.access.type;
    Place place = {t.stream, .access = {.type = type, .role = ROLE_MEMORY}};
    if (t.stream == slice->first->operands[ACCESS_STREAM])
        place.access.role = slice->first->as.access.role;
    if (is_flat) {
        place.access.element_size = memory_size(type);
        place.access.is_dense = true;
        place.at[0] = index;
        place.at[slice->axis] = s->first;
        return place;
    }
    Value *owner = small_quotient(b, index, slice->size), *digits[1 + AXES];
    Value *within = ir_sub(b, index, ir_mul(b, owner, slice->size));
    split_index(b, as_subscript(b, within, 1), slice->extents, 1 + slice->axis, digits);
    place.access.element_size = slice->first->as.access.element_size;
    place.offset = ir_with(b, OP_MUL, digits[0], memory_size(type));
    for (int axis = 0; axis < slice->axis; axis++)
        place.at[axis] = digits[1 + axis];
    place.at[slice->axis] = ir_add(b, s->first, owner);
    return place;
}

/* Past the end, a thread reads the last scalar again: with guards, few reads could be in flight. */
static void move_scalars(const Stager *s, Transfer t, bool is_flat)
{
    Builder *b = s->b;
    int batch = !is_flat ? STRIDED_BATCH : t.is_back ? STORE_BATCH : LOAD_BATCH;
    bool is_constant = t.slice->first->code == OP_LOAD || t.slice->source;
    Values values = new_values(b, batch);
    Op *steps =
        ir_begin_for(b, divide_up_by(b, t.count, (int64_t)STAGER_THREADS * batch), NO_VALUES);
    steps->as.unroll = 1;
    Value *first = scale_add(b, loop_index(steps), (int64_t)STAGER_THREADS * batch, s->thread);
    first = ir_assume(b, first, 0, 1 << 15);
    Value *last = ir_assume(b, ir_with(b, OP_SUB, t.count, 1), 0, 1 << 15);
    for (int i = 0; i < batch; i++) {
        Value *index = ir_min(b, ir_with(b, OP_ADD, first, (int64_t)i * STAGER_THREADS), last);
        values.items[i] =
            t.is_back ? get_staged(s, t.slice, slot_of_scalar(s, t.slice, index))
                      : (is_constant ? ir_load : ir_read)(b, place_of_scalar(s, t, is_flat, index));
    }
    for (int i = 0; i < batch; i++) {
        Value *index = ir_with(b, OP_ADD, first, (int64_t)i * STAGER_THREADS);
        Value *exists = ir_le(b, index, last);
        if (t.is_back) {
            Place place = place_of_scalar(s, t, is_flat, index);
            place.guard = exists;
            ir_store(b, place, values.items[i]);
        } else {
            set_staged_if(s, exists, slot_of_scalar(s, t.slice, index), values.items[i]);
        }
    }
    ir_end(b, NO_VALUES);
}

void move_slices(const Stager *s, const Slice *slice, Value *present, bool is_back)
{
    Builder *b = s->b;
    Transfer t = {slice, slice->first->operands[ACCESS_STREAM], .is_back = is_back};
    t.stream = slice->source && !is_back ? slice->source : t.stream;
    t.count = ir_mul(b, present, slice->size);
    ir_begin_if(b, is_contiguous(b, slice, t.stream));
    move_scalars(s, t, true);
    ir_next_region(b, NO_VALUES);
    move_scalars(s, t, false);
    ir_end(b, NO_VALUES);
}
