#include "ir/streams.h"
#include "ir/recursion.h"

Value *stream_root(Value *stream)
{
    while (stream->op && op_has(stream->op, VIEW))
        stream = stream->op->operands[0];
    return stream;
}

static bool is_known_root(const Value *root)
{
    return root->op && root->op->code != OP_IF && !is_loop(root->op) && root->op->code != OP_GET &&
           root->op->code != OP_INVOKE;
}

/* What a side of the branch that gives `choice` takes a hold on and yields, or NULL. */
static Value *held_arm(const Value *choice, int side)
{
    const Op *hold =
        defined_by(choice->op->regions[side]->yields.items[choice->index], OP_SNAPSHOT);
    const Value *root = hold && hold->operand_count == 1 ? stream_root(hold->operands[0]) : NULL;
    return root && is_known_root(root) ? hold->operands[0] : NULL;
}

static bool is_held_choice(const Value *root)
{
    return defined_by(root, OP_IF) && held_arm(root, 0) && held_arm(root, 1);
}

bool may_alias(Value *a, Value *b)
{
    a = stream_root(a);
    b = stream_root(b);
    if (a != b && (is_held_choice(a) || is_held_choice(b))) {
        const Value *choice = is_held_choice(a) ? a : b;
        Value *other = choice == a ? b : a;
        return may_alias(held_arm(choice, 0), other) || may_alias(held_arm(choice, 1), other);
    }
    return a == b || !is_known_root(a) || !is_known_root(b);
}

bool is_declared_stored(const Value *stream)
{
    return defined_by(stream, OP_TEMPORARY) && stream->op->as.stream.is_stored;
}

bool may_overlap(Value *a, Value *b)
{
    return may_alias(a, b) ||
           (defined_by(stream_root(a), OP_ARGUMENT) && defined_by(stream_root(b), OP_ARGUMENT));
}

bool describes_streams(const Op *op)
{
    return op_has(op, PURE) || op->code == OP_TEMPORARY || op->code == OP_ITERATOR ||
           op_has(op, VIEW) || op->code == OP_REQUIRE || op->code == OP_ASSERT;
}

bool contains_value(Values values, const Value *value)
{
    LIST_EACH (each, values)
        if (*each == value)
            return true;
    return false;
}

static void add_written(Arena *arena, Values *streams, const Op *op)
{
    int count = op->code == OP_SORT
                    ? op->operand_count
                    : op->code == OP_STORE || op->code == OP_ATOMIC || op->code == OP_COPY;
    for (int i = 0; i < op->operand_count; i++)
        if ((i < count || invoke_writes(op, i)) && !contains_value(*streams, op->operands[i]))
            LIST_PUSH(arena, *streams, op->operands[i]);
}

Values written_streams(Arena *arena, const Op *op)
{
    Values streams = {0};
    add_written(arena, &streams, op);
    for (int i = 0; i < op->region_count; i++)
        REGION_WALK (inner, op->regions[i])
            add_written(arena, &streams, inner);
    return streams;
}

bool is_input_index(const Value *value)
{
    return defined_by(value, OP_REPEAT_INDEX) || defined_by(value, OP_RESIZE_INDEX);
}

bool is_own_position(const Op *operation, const Value *subscript, int axis)
{
    /* A resize by way of a fused temporary's extent does not come back to the same element. */
    while (defined_by(subscript, OP_REPEAT_INDEX) ||
           (defined_by(subscript, OP_RESIZE_INDEX) && !subscript->op->operands[0]->op &&
            subscript->op->operands[2] == operation->operands[axis]))
        subscript = subscript->op->operands[0];
    return subscript == operation->regions[0]->arguments.items[axis] ||
           (is_integer_constant(subscript, 0) && operation->operands[axis]->facts.high <= 1);
}

bool is_own_element(const Op *operation, const Op *access)
{
    for (int axis = 0; axis < AXES; axis++)
        if (!is_own_position(operation, access->operands[ACCESS_X + axis], axis))
            return false;
    return true;
}

static bool is_accessed_in(const Region *region, const Value *stream)
{
    REGION_WALK (op, region)
        if (is_access(op) && op->operands[ACCESS_STREAM] == stream)
            return true;
    return false;
}

static bool is_overwritten(const Op *operation, const Value *stream)
{
    const Region *body = operation->regions[operation->code == OP_MAP ? 0 : 2];
    if (body != operation->regions[0] && is_accessed_in(operation->regions[0], stream))
        return false;
    int bytes = 0, element_size = -1, end = 0;
    REGION_WALK (op, body) {
        if (!is_access(op) || op->operands[ACCESS_STREAM] != stream)
            continue;
        const Access *access = &op->as.access;
        if (op->code != OP_STORE || access->role != ROLE_OUTPUT || op->parent != body ||
            access->offset < end || !is_constant(op->operands[ACCESS_GUARD]) ||
            !is_constant(op->operands[ACCESS_OFFSET]))
            return false;
        bytes += memory_size(access->type);
        end = access->offset + memory_size(access->type);
        element_size = access->element_size;
    }
    return bytes == element_size;
}

Values overwritten_streams(Arena *arena, const Op *operation)
{
    Values written = written_streams(arena, operation), overwritten = {0};
    LIST_EACH (stream, written)
        if (is_overwritten(operation, *stream))
            LIST_PUSH(arena, overwritten, *stream);
    return overwritten;
}

Value *element_count(Builder *b, Value *const extents[AXES])
{
    Value *count = ir_i64(b, 1);
    for (int axis = 0; axis < AXES; axis++)
        count = ir_mul(b, count, ir_extend(b, extents[axis]));
    return count;
}

static Value *iterator_component(Builder *b, Place place, int component, bool is_one_dimensional)
{
    int axis = is_one_dimensional ? 0 : component;
    Value *index =
        ir_add(b, place.at[axis], ir_query(b, place.stream, STREAM_ITERATOR_ORIGIN, axis));
    Value *position = ir_convert(b, OP_ITOF, IR_F32, index);
    Value *step = ir_query(b, place.stream, STREAM_ITERATOR_STEP, component);
    return ir_ternary(b, OP_FMA, position, step,
                      ir_query(b, place.stream, STREAM_ITERATOR_LO, component));
}

Value *iterator_element(Builder *b, Place place, bool is_one_dimensional)
{
    int first = place.access.offset / 4,
        end = is_constant(place.offset) ? first + 1 : place.access.element_size / 4;
    Value *value = iterator_component(b, place, first, is_one_dimensional);
    for (int component = first + 1; component < end; component++) {
        Value *is_it = ir_with(b, OP_EQ, place.offset, 4 * (int64_t)(component - first));
        value =
            ir_select(b, is_it, iterator_component(b, place, component, is_one_dimensional), value);
    }
    return ir_select(b, place.guard, value, ir_zero(b, IR_F32));
}
