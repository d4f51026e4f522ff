/* Subscripts become pointers. The parts that change least are added first and constants last, so
 * that loops and neighbouring accesses share as much of each address as they can. */
#include "ir/passes/passes.h"
#include "ir/rewrite.h"
#include "ir/streams.h"

enum { MAX_CONSTANT_STEP = 1 << 20, MAX_CONSTANT_BYTES = 1 << 22 };

static Value *advance(Builder *b, Value *pointer, const Place *place, int axis, Value *index)
{
    if (is_integer_constant(index, 0))
        return pointer;
    if (axis == 0 && place->access.is_dense)
        return ir_ternary(b, OP_ADVANCE, pointer, index, ir_i32(b, place->access.element_size));
    Value *stride = ir_query(b, place->stream, STREAM_STRIDE, axis);
    if (place->access.small_strides)
        return ir_ternary(b, OP_ADVANCE, pointer, index, ir_narrow(b, stride));
    return ir_ternary(b, OP_ADVANCE, pointer, ir_extend(b, index), stride);
}

/* The sum is in range, so it can have wrapped only on the way down. */
static Value *split_subscript(Value *subscript, int64_t *constant)
{
    Value *rest = split_constant(subscript, constant);
    if (*constant > -MAX_CONSTANT_STEP && *constant < MAX_CONSTANT_STEP &&
        (!rest || rest->facts.low + *constant >= INT32_MIN))
        return rest;
    *constant = 0;
    return subscript;
}

static int depth_of(const Value *value)
{
    return value->region ? value->region->depth : 0;
}

static Place flatten_place(Builder *b, Place place)
{
    Value *pointer =
        ir_name(ir_op(b, OP_ADDRESS, IR_POINTER, VALUES(place.stream), NULL), place.stream->name);
    Value *rest[AXES];
    int64_t constant[AXES];
    for (int axis = 0; axis < AXES; axis++)
        rest[axis] = split_subscript(place.at[axis], &constant[axis]);
    for (;;) {
        int next = -1;
        for (int axis = AXES - 1; axis >= 0; axis--)
            if (rest[axis] && (next < 0 || depth_of(rest[axis]) < depth_of(rest[next])))
                next = axis;
        if (next < 0)
            break;
        pointer = advance(b, pointer, &place, next, rest[next]);
        rest[next] = NULL;
    }
    Place flat = {.guard = place.guard, .access = place.access};
    int64_t bytes = constant[0] * place.access.element_size;
    if (place.access.is_dense && bytes > -MAX_CONSTANT_BYTES && bytes < MAX_CONSTANT_BYTES) {
        flat.access.offset += (int)bytes;
        constant[0] = 0;
    }
    for (int axis = AXES - 1; axis >= 0; axis--)
        pointer = advance(b, pointer, &place, axis, ir_i32(b, constant[axis]));
    flat.stream = ir_ternary(b, OP_ADVANCE, pointer, place.offset, ir_i32(b, 1));
    return flat;
}

static Value *load_either_form(Builder *b, Place place)
{
    Value *is_iterator = ir_query(b, place.stream, STREAM_IS_ITERATOR, 0);
    Value *computed = iterator_element(b, place, false),
          *along_x = iterator_element(b, place, true);
    Value *is_line = ir_with(b, OP_EQ, ir_query(b, place.stream, STREAM_RANK, 0), 1);
    computed = ir_select(b, is_line, along_x, computed);
    place.guard = ir_and(b, place.guard, ir_not(b, is_iterator));
    return ir_select(b, is_iterator, computed, ir_load(b, flatten_place(b, place)));
}

static bool flatten_access(Rewriter *r, Op *op)
{
    if (!is_access(op) || op->operands[ACCESS_STREAM]->type != IR_STREAM || !enclosing_launch(op))
        return false;
    Builder *b = r->b;
    Place place = rewritten_place(r, op);
    if (op->code == OP_LOAD &&
        (place.access.role == ROLE_FLOAT_INPUT || place.access.role == ROLE_ITERATOR)) {
        replace(r, op->results[0], load_either_form(b, place));
        return true;
    }
    Attributes as;
    Values operands = place_operands(b, flatten_place(b, place), &as);
    for (int i = ACCESS_VALUE; i < op->operand_count; i++)
        LIST_PUSH(b->arena, operands, rewritten(r, op->operands[i]));
    IrType type = memory_value_type(place.access.type);
    if (op->result_count == 1)
        replace(r, op->results[0], ir_op(b, op->code, type, operands, &as));
    else
        replace_all(r, op->results,
                    ir_emit(b, op->code, operands, &as, op->result_count, type, 0)->results,
                    op->result_count);
    return true;
}

void flatten(Function *function)
{
    rewrite_function(function, flatten_access, NULL);
}
