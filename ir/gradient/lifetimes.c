/* A stream that loops, branches and checkpoints pass around has no one last use, so its holders are
 * counted. A SNAPSHOT that copies nothing adds one, and a RELEASE takes one away. Each region lets
 * go of what it holds when it ends. Other temporaries are left to the release pass. */
#include "ir/gradient/reversal.h"
#include "ir/streams.h"

typedef struct {
    Map is_passed; /* roots */
    Values *held;  /* by the open region: streams, and arrays of them */
} Holders;

static bool is_stream_array(const Value *value)
{
    return value->type == IR_ARRAY && value->op->as.array.type == IR_STREAM;
}

static Value *retained(Builder *b, Value *value)
{
    return value->type == IR_STREAM ? ir_op(b, OP_SNAPSHOT, IR_STREAM, VALUES(value), NULL) : value;
}

static Values all_retained(Builder *b, Values values)
{
    LIST_EACH (value, values)
        *value = retained(b, *value);
    return values;
}

static void hold(Rewriter *r, Value *const *values, int count)
{
    const Holders *holders = r->context;
    for (int i = 0; i < count; i++)
        if (values[i]->type == IR_STREAM || is_stream_array(values[i]))
            LIST_PUSH(r->b->arena, *holders->held, values[i]);
}

static Value *begin_slots(Builder *b, const Value *array)
{
    return loop_index(ir_begin_for(b, ir_i32(b, array->op->as.array.count), NO_VALUES));
}

static void let_go(Builder *b, Value *held)
{
    Value *stream = held;
    if (is_stream_array(held)) {
        stream = ir_get(b, held, begin_slots(b, held));
    } else if (defined_by(held, OP_TEMPORARY)) {
        /* Other passes feel free to drop the release of a temporary by its own name. */
        Value *zero = ir_i32(b, 0);
        stream = ir_op(b, OP_DOMAIN, IR_STREAM,
                       VALUES(held, zero, zero, zero, zero, zero, zero, zero, zero), NULL);
    }
    ir_effect(b, OP_RELEASE, VALUES(stream), NULL);
    if (is_stream_array(held))
        ir_end(b, NO_VALUES);
}

static Values count_in_region(Rewriter *r, const Region *region, Value *const *arguments)
{
    Holders *holders = r->context;
    Values held = {0}, *outer = holders->held;
    holders->held = &held;
    hold(r, arguments, region->arguments.count);
    Values yields = all_retained(r->b, inline_region(r, region, arguments));
    LIST_EACH (each, held)
        let_go(r->b, *each);
    holders->held = outer;
    return yields;
}

static void count_in_control(Rewriter *r, const Op *op)
{
    Builder *b = r->b;
    Values operands = all_retained(b, rewritten_all(r, op->operands, op->operand_count)),
           yields = {0};
    Op *copy =
        op->code == OP_IF ? ir_begin_if(b, operands.items[0])
        : op->code == OP_FOR
            ? ir_begin_for(b, operands.items[0], (Values){operands.items + 1, op->result_count, 0})
            : ir_begin_while(b, operands);
    for (int i = 0; i < op->region_count; i++) {
        if (i)
            ir_next_region(b, yields);
        yields = count_in_region(r, op->regions[i], copy->regions[i]->arguments.items);
    }
    Value **results = ir_end(b, yields);
    replace_all(r, op->results, results, op->result_count);
    hold(r, results, op->result_count);
}

/* An iterator has no memory, so releasing one does nothing. */
static void clear_slots(Builder *b, Value *array)
{
    Value *one = ir_i32(b, 1), *zero = ir_zero(b, IR_F32);
    Attributes as = {0};
    as.stream.element_size = type_size(IR_F32);
    Value *nothing =
        ir_op(b, OP_ITERATOR, IR_STREAM,
              VALUES(one, one, one, one, one, zero, zero, zero, zero, zero, zero, zero, zero), &as);
    ir_set(b, array, begin_slots(b, array), nothing);
    ir_end(b, NO_VALUES);
}

static bool count_op(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    const Holders *holders = r->context;
    if (op->code == OP_IF || is_loop(op)) {
        count_in_control(r, op);
    } else if (op->code == OP_SET && is_stream_array(op->operands[0])) {
        Value **x = rewritten_all(r, op->operands, op->operand_count).items;
        Value *stream = retained(b, x[2]);
        ir_effect(b, OP_RELEASE, VALUES(ir_get(b, x[0], x[1])), NULL);
        ir_set(b, x[0], x[1], stream);
    } else {
        Rewriter plain = {.b = b, .outer = r};
        copy_op(&plain, op);
        for (int i = 0; i < op->result_count; i++) {
            Value *result = rewritten(&plain, op->results[i]);
            result = op->code == OP_GET ? retained(b, result) : result;
            replace(r, op->results[i], result);
            if (is_stream_array(result))
                clear_slots(b, result);
            if (op->code == OP_GET || op->code == OP_ARRAY || op->code == OP_MAP ||
                (op->code == OP_TEMPORARY && map_get(&holders->is_passed, op->results[i])))
                hold(r, &result, 1);
        }
    }
    return true;
}

static void note_passed(Arena *arena, Holders *holders, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i]->type == IR_STREAM)
            map_set(arena, &holders->is_passed, stream_root(values[i]), values[i]);
}

void count_references(Function *function)
{
    const Region *old = function->body;
    Holders holders = {0};
    Rewriter r = {.b = builder_start(function), .hook = count_op, .context = &holders};
    REGION_WALK (op, old) {
        if (is_loop(op) || op->code == OP_SET)
            note_passed(r.b->arena, &holders, op->operands, op->operand_count);
        for (int i = 0; i < op->region_count; i++)
            note_passed(r.b->arena, &holders, op->regions[i]->yields.items,
                        op->regions[i]->yields.count);
    }
    count_in_region(&r, old, old->arguments.items);
    builder_finish(r.b);
}
