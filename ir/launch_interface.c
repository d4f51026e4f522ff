#include "ir/launch_interface.h"
#include "sk_abi.h"

typedef struct {
    Arena *arena;
    const Region *body;
    LaunchInterface interface;
    Map seen; /* a captured value to its LaunchArgument; a table's bits to its op */
    LIST(LaunchArgument *) captured;
} Survey;

static void note_uses(Survey *s, Value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        Value *value = values[i];
        s->interface.uses_double |= value->type == IR_F64;
        if (is_constant(value) || is_defined_in(value, s->body) || map_get(&s->seen, value))
            continue;
        LaunchArgument *argument = NEW(s->arena, LaunchArgument);
        argument->value = value;
        map_set(s->arena, &s->seen, value, argument);
        LIST_PUSH(s->arena, s->captured, argument);
    }
}

static void note_access(Survey *s, const Op *op)
{
    const Value *pointer = op->operands[0];
    while (pointer->op && pointer->op->code != OP_ADDRESS && pointer->type == IR_POINTER)
        pointer = pointer->op->operands[0];
    if (pointer->type == IR_ARRAY)
        return;
    if (!defined_by(pointer, OP_ADDRESS))
        internal_error("an access in a launch does not lead back to a stream");
    LaunchArgument *stream = map_get(&s->seen, pointer->op->operands[0]);
    stream->is_read |= op->result_count > 0 || op->code == OP_COPY_LATER;
    stream->is_written |=
        op_has(op, EFFECT) && op->code != OP_PREFETCH && op->code != OP_COPY_LATER;
}

static void note_array(Survey *s, Op *op)
{
    const Array *array = &op->as.array;
    s->interface.uses_double |= array->type == IR_F64;
    if (array->space == SPACE_SHARED) {
        s->interface.shared_bytes += (array->count * type_size(array->type) + 63) / 64 * 64;
        s->interface.is_cooperative = true;
    } else if (array->space == SPACE_TABLE && !map_get(&s->seen, array->bits)) {
        map_set(s->arena, &s->seen, array->bits, op);
        LIST_PUSH(s->arena, s->interface.tables, op);
    }
}

static void note_callees(Survey *s)
{
    s->interface.callees = callees_in(s->arena, s->body);
    LIST_EACH (callee, s->interface.callees) {
        s->interface.uses_double |= (*callee)->uses_double;
        REGION_WALK (op, (*callee)->function->body)
            if (op->code == OP_ARRAY)
                note_array(s, op);
    }
}

static int box_number(const LaunchInterface *interface, const Op *copy)
{
    int number = 0;
    LIST_EACH (box, interface->boxes) {
        if ((*box)->operands[0] == copy->operands[0] && (*box)->as.box.lines == copy->as.box.lines)
            break;
        number++;
    }
    return number;
}

int box_offset(const LaunchInterface *interface, const Op *copy)
{
    return interface->block_size -
           (interface->boxes.count - box_number(interface, copy)) * SK_BOXES_BYTES;
}

static void note_box(Survey *s, const Op *copy)
{
    ((LaunchArgument *)map_get(&s->seen, copy->operands[0]))->is_read = true;
    if (box_number(&s->interface, copy) == s->interface.boxes.count)
        LIST_PUSH(s->arena, s->interface.boxes, copy);
}

static int layout_class(const Value *value)
{
    return value->type == IR_STREAM ? 0 : type_size(value->type) == 8 ? 1 : 2;
}

LaunchInterface launch_interface(Arena *arena, const Op *launch)
{
    Survey s = {.arena = arena, .body = launch->regions[0]};
    REGION_WALK (op, s.body) {
        if (op->code == OP_SIZE_GROUP) {
            s.interface.sizing = op;
            continue;
        }
        note_uses(&s, op->operands, op->operand_count);
        for (int i = 0; i < op->region_count; i++)
            note_uses(&s, op->regions[i]->yields.items, op->regions[i]->yields.count);
        for (int i = 0; i < op->result_count; i++)
            s.interface.uses_double |= op->results[i]->type == IR_F64;
        if (!op_has(op, PURE) && op->operand_count && op->operands[0]->type == IR_POINTER)
            note_access(&s, op);
        if (op->code == OP_ATOMIC)
            s.interface.uses_long_atomics |= memory_size(op->as.access.type) == 8;
        if (op->code == OP_ARRAY)
            note_array(&s, op);
        if (op->code == OP_COPY_BOX)
            note_box(&s, op);
        s.interface.is_cooperative |= op_has(op, COOPERATES);
    }
    note_callees(&s);
    for (int i = 2; i < launch->operand_count; i++) {
        LaunchArgument *stream = map_get(&s.seen, launch->operands[i]);
        if (stream)
            stream->is_overwritten = true;
    }
    int size = 0;
    for (int kind = 0; kind < 3; kind++) {
        LIST_EACH (argument, s.captured) {
            if (layout_class((*argument)->value) != kind)
                continue;
            (*argument)->offset = size;
            size += kind < 2 ? 8 : 4;
            s.interface.stream_count += kind == 0;
            LIST_PUSH(arena, s.interface.arguments, **argument);
        }
    }
    s.interface.block_size = size ? (size + 7) / 8 * 8 : 8;
    if (s.interface.boxes.count)
        s.interface.block_size =
            ((size - 1) / SK_BOXES_BYTES + 1 + s.interface.boxes.count) * SK_BOXES_BYTES;
    return s.interface;
}
