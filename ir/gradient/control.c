/* Branches, and what the forward sweep keeps so that a branch or loop can be run again. */
#include "ir/gradient/reversal.h"
#include "ir/streams.h"

void copy_elements(Builder *b, Value *to, Value *to_first, Value *from, Value *from_first,
                   int count)
{
    Value *index = loop_index(ir_begin_for(b, ir_i32(b, count), NO_VALUES));
    Value *element = ir_get(b, from, ir_add(b, from_first, index));
    ir_set(b, to, ir_add(b, to_first, index), element);
    ir_end(b, NO_VALUES);
}

static bool holds_use(const Op *op, Opcode code, const Value *array)
{
    for (int i = 0; i < op->region_count; i++)
        REGION_WALK (inner, op->regions[i])
            if (inner->code == code && inner->operands[0] == array)
                return true;
    return op->code == code && op->operands[0] == array;
}

/* A second run of `op` must see the array as it is now, and must not change the real one. */
static void keep_array(Reversal *v, const Rewriter *r, const Op *op, Value *array, Replay *replay)
{
    Builder *b = v->b;
    const Op *writer = op;
    while (writer && !holds_use(writer, OP_SET, array))
        writer = writer->next;
    if (!writer)
        return;
    Array form = array->op->as.array;
    form.is_zeroed = false;
    Value *copy = ir_array(b, form), *zero = ir_i32(b, 0);
    LIST_PUSH(v->arena, replay->arrays, array);
    LIST_PUSH(v->arena, replay->copies, copy);
    if (!holds_use(op, OP_GET, array))
        return;
    copy_elements(b, copy, zero, rewritten(r, array), zero, form.count);
    if (writer == op)
        LIST_PUSH(v->arena, replay->changing, array);
}

static Value *replay_and_count(Rewriter *r, const Op *loop)
{
    Builder *b = r->b;
    Values initial = rewritten_all(r, loop->operands, loop->operand_count);
    LIST_PUSH(b->arena, initial, ir_i32(b, 0));
    Value **carried = ir_begin_while(b, initial)->regions[0]->arguments.items;
    Rewriter inner = rewriter_inside(r);
    enter_turn(&inner, loop, NULL, carried);
    Values next = inline_region(&inner, loop->regions[0], NULL);
    Value *count = ir_with(b, OP_ADD, carried[loop->result_count], 1);
    LIST_PUSH(b->arena, next, count);
    Value **results = ir_end(b, next);
    replace_all(r, loop->results, results, loop->result_count);
    return results[loop->result_count];
}

void replay_control(Reversal *v, Rewriter *r, Op *op)
{
    Replay *replay = NEW(v->arena, Replay);
    Values seen = {0};
    map_set(v->arena, &v->replays, op, replay);
    for (int i = 0; i < op->region_count; i++) {
        REGION_WALK (inner, op->regions[i]) {
            Value *array =
                inner->code == OP_GET || inner->code == OP_SET ? inner->operands[0] : NULL;
            if (!array || array->region->depth > op->parent->depth || contains_value(seen, array))
                continue;
            LIST_PUSH(v->arena, seen, array);
            keep_array(v, r, op, array, replay);
        }
    }
    if (op->code == OP_WHILE) {
        replay->count = replay_and_count(r, op);
        return;
    }
    replay->count = rewritten(r, op->operands[0]);
    Rewriter inner = rewriter_inside(r);
    copy_op(&inner, op);
    replace_all(r, op->results, rewritten_all(&inner, op->results, op->result_count).items,
                op->result_count);
}

Rewriter rewriter_for_replay(const Reversal *v, const Rewriter *outer, const Op *op)
{
    const Replay *replay = map_get(&v->replays, op);
    Rewriter r = rewriter_inside(outer);
    replace_all(&r, replay->arrays.items, replay->copies.items, replay->arrays.count);
    return r;
}

bool writes_active(const Reversal *v, const Op *op, bool only_arrays)
{
    for (int i = 0; i < op->region_count; i++)
        REGION_WALK (inner, op->regions[i])
            if ((inner->code == OP_SET || (inner->code == OP_ATOMIC && !only_arrays)) &&
                inner->operands[0]->region->depth <= op->parent->depth &&
                is_active(v, inner->operands[0]))
                return true;
    return false;
}

void reverse_branch(Reversal *v, const Rewriter *r, const Op *op)
{
    Builder *b = v->b;
    Values inputs = active_inputs(v, op), yields = {0};
    Adjoint *seeds = NEW_ARRAY(v->arena, Adjoint, op->result_count);
    Adjoint *earlier = NEW_ARRAY(v->arena, Adjoint, inputs.count);
    bool *is_reached = NEW_ARRAY(v->arena, bool, inputs.count);
    for (int i = 0; i < op->result_count; i++)
        seeds[i] = *adjoint_of(v, op->results[i]);
    for (int i = 0; i < inputs.count; i++)
        earlier[i] = *adjoint_of(v, inputs.items[i]);
    ir_begin_if(b, rewritten(r, op->operands[0]));
    for (int side = 0; side < 2; side++) {
        if (side)
            ir_next_region(b, yields);
        LIST_EACH (input, inputs)
            *adjoint_of(v, *input) = (Adjoint){0};
        Rewriter inner = rewriter_for_replay(v, r, op);
        reverse_region(v, &inner, op->regions[side], seeds);
        yields = NO_VALUES;
        for (int i = 0; i < inputs.count; i++) {
            Value *adjoint = adjoint_or_zero(v, r, inputs.items[i]);
            is_reached[i] |= adjoint_of(v, inputs.items[i])->value != NULL;
            LIST_PUSH(v->arena, yields, adjoint);
        }
    }
    Value **results = ir_end(b, yields);
    for (int i = 0; i < inputs.count; i++) {
        *adjoint_of(v, inputs.items[i]) = earlier[i];
        if (is_reached[i])
            contribute(v, r, inputs.items[i], (Adjoint){results[i], .is_masked = true});
    }
}
