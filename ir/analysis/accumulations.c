/* A carried value is followed through a turn. Each value that comes from it must be that value
 * combined with terms that do not, so that starting from an identity gives just those terms. */
#include "ir/analysis/accumulations.h"

#include <math.h>

typedef struct {
    Arena *arena;
    Map chain;      /* the values that come from it */
    Opcode combine; /* OPCODE_COUNT until the first update */
} Trace;

static bool in_chain(const Trace *t, const Value *value)
{
    return map_get(&t->chain, value) != NULL;
}

static void extend_chain(Trace *t, Value *value)
{
    map_set(t->arena, &t->chain, value, value);
}

/* How `op` combines a term into operand `index`; OPCODE_COUNT if it does something else. */
static Opcode combination_of(const Op *op, int index)
{
    switch (op->code) {
    case OP_FMA: return index == 2 ? OP_ADD : OPCODE_COUNT;
    case OP_SUB: return index == 0 ? OP_ADD : OPCODE_COUNT;
    case OP_ADD:
    case OP_MUL:
    case OP_MIN:
    case OP_MAX:
    case OP_UMIN:
    case OP_UMAX:
    case OP_AND:
    case OP_OR:
    case OP_XOR: return op->code;
    default: return OPCODE_COUNT;
    }
}

static bool trace_plain_op(Trace *t, const Op *op)
{
    int count = 0, index = 0;
    for (int i = op->operand_count - 1; i >= 0; i--) {
        count += in_chain(t, op->operands[i]);
        index = in_chain(t, op->operands[i]) ? i : index;
    }
    if (!count)
        return true;
    if (op->result_count)
        extend_chain(t, op->results[0]);
    if (op->code == OP_SELECT)
        return count == 2 && index == 1;
    Opcode combine = combination_of(op, index), earlier = t->combine;
    t->combine = combine;
    return count == 1 && combine != OPCODE_COUNT && (earlier == OPCODE_COUNT || earlier == combine);
}

static bool trace_region(Trace *t, const Region *region);

static bool trace_turn(Trace *t, const Op *loop)
{
    bool holds = trace_region(t, loop->regions[0]);
    for (int i = 0; i < loop->result_count; i++)
        holds &=
            in_chain(t, loop_carried(loop, i)) == in_chain(t, loop->regions[0]->yields.items[i]);
    return holds;
}

static bool trace_inner_loop(Trace *t, const Op *loop)
{
    for (int i = 0; i < loop->result_count; i++) {
        if (in_chain(t, loop->operands[i + (loop->code == OP_FOR)])) {
            extend_chain(t, loop_carried(loop, i));
            extend_chain(t, loop->results[i]);
        }
    }
    return trace_turn(t, loop);
}

static bool trace_branch(Trace *t, const Op *branch)
{
    bool holds = trace_region(t, branch->regions[0]) && trace_region(t, branch->regions[1]);
    for (int i = 0; i < branch->result_count; i++) {
        bool is_taken = in_chain(t, branch->regions[0]->yields.items[i]);
        holds &= is_taken == in_chain(t, branch->regions[1]->yields.items[i]);
        if (is_taken)
            extend_chain(t, branch->results[i]);
    }
    return holds;
}

static bool trace_region(Trace *t, const Region *region)
{
    REGION_EACH (op, region) {
        if ((op->code == OP_IF || is_loop(op)) && in_chain(t, op->operands[0]))
            return false;
        if (!(op->code == OP_IF ? trace_branch
              : is_loop(op)     ? trace_inner_loop
                                : trace_plain_op)(t, op))
            return false;
    }
    return true;
}

static Value *counter_step(const Op *loop, int index)
{
    const Value *carried = loop_carried(loop, index);
    const Op *sum = defined_by(loop->regions[0]->yields.items[index], OP_ADD);
    if (!sum || !is_integer(carried->type))
        return NULL;
    int side = sum->operands[0] != carried;
    Value *step = sum->operands[!side];
    return sum->operands[side] == carried && !is_defined_in(step, loop->regions[0]) ? step : NULL;
}

const Accumulation *find_accumulations(Arena *arena, const Op *loop)
{
    REGION_WALK (op, loop->regions[0])
        if (op->code == OP_SET && !is_defined_in(op->operands[0], loop->regions[0]))
            return NULL;
    Accumulation *found = NEW_ARRAY(arena, Accumulation, loop->result_count);
    for (int i = 0; i < loop->result_count; i++) {
        Trace t = {arena, .combine = OPCODE_COUNT};
        found[i].step = counter_step(loop, i);
        if (found[i].step)
            continue;
        found[i].combine = OP_COMBINE;
        if (defined_by(loop->regions[0]->yields.items[i], OP_COMBINE))
            continue;
        extend_chain(&t, loop_carried(loop, i));
        if (!trace_turn(&t, loop) || t.combine == OPCODE_COUNT)
            return NULL;
        found[i].combine = t.combine;
    }
    return found;
}

Value *identity_of(Builder *b, Opcode combine, IrType type)
{
    if (is_float(type)) /* MIN and MAX ignore a NaN */
        return ir_float(b, type, combine == OP_ADD ? -0.0 : combine == OP_MUL ? 1 : NAN);
    int64_t largest = type == IR_I64 ? INT64_MAX : INT32_MAX;
    switch (combine) {
    case OP_MUL: return ir_integer(b, type, 1);
    case OP_MIN: return ir_integer(b, type, largest);
    case OP_MAX: return ir_integer(b, type, -largest - 1);
    case OP_UMIN:
    case OP_AND: return ir_integer(b, type, -1);
    default: return ir_zero(b, type);
    }
}
