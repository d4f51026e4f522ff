/* The late lowering of what matrix units need, once loads are wide and have addresses. Joins become
 * arithmetic, or nothing where a load already holds the word. Words that go straight from a load to
 * shared memory are copied without passing through registers. */
#include "ir/passes/passes.h"
#include "ir/rewrite.h"

/* The word whose `bits` bits from `place` on are the lowest of `field`, or NULL. */
static Value *source_word(Value *field, int place, int bits)
{
    while (field->op && field->op->operand_count == 2 && is_constant(field->op->operands[1])) {
        const Op *op = field->op;
        int64_t with = op->operands[1]->facts.low, mask = (1 << bits) - 1;
        if (op->code == OP_AND && (with & mask) == mask)
            field = op->operands[0];
        else if (op->code == OP_USHR && with == place)
            return op->operands[0];
        else if (op->code == OP_SHR && with == 32 - bits && place == with)
            return op->operands[0];
        else if (op->code == OP_SHR && with == 32 - bits && defined_by(op->operands[0], OP_SHL) &&
                 is_integer_constant(op->operands[0]->op->operands[1], with - place))
            return op->operands[0]->op->operands[0];
        else
            break;
    }
    return place ? NULL : field;
}

static void lower_join(Rewriter *r, const Op *op)
{
    Builder *b = r->b;
    int bits = op->operand_count == 2 ? 16 : 8;
    Value *whole = source_word(op->operands[0], 0, bits);
    for (int i = 1; i < op->operand_count; i++)
        whole = source_word(op->operands[i], i * bits, bits) == whole ? whole : NULL;
    Value *word = whole ? rewritten(r, whole) : ir_i32(b, 0);
    for (int i = 0; i < op->operand_count && !whole; i++) {
        Value *field = ir_with(b, OP_AND, rewritten(r, op->operands[i]), (1 << bits) - 1);
        word = ir_or(b, word, ir_with(b, OP_SHL, field, (int64_t)i * bits));
    }
    replace(r, op->results[0], word);
}

/* The load whose results these are, in order, or NULL. */
static const Op *whole_load(Value *const *words, int count)
{
    const Op *load = defined_by(words[0], OP_LOAD);
    for (int i = 0; i < count; i++)
        if (!load || load->result_count != count || load->results[i] != words[i])
            return NULL;
    return load;
}

static void lower_set_later(Rewriter *r, const Op *op)
{
    Values operands = rewritten_all(r, op->operands, op->operand_count);
    Value *is_needed = *operands.items++;
    operands.count--;
    const Op *load = whole_load(operands.items + 2, operands.count - 2);
    if (!load) {
        ir_effect(r->b, OP_SET, operands, NULL);
        return;
    }
    Attributes as = {0};
    as.number = load->as.access.offset;
    Value *guard = ir_and(r->b, is_needed, load->operands[ACCESS_GUARD]);
    ir_effect(r->b, OP_COPY_LATER,
              VALUES(load->operands[ACCESS_STREAM], guard, operands.items[0], operands.items[1]),
              &as);
}

static bool needs_lowering(const Op *op)
{
    return op->code == OP_JOIN || op->code == OP_SET_LATER;
}

static bool lower_operation(Rewriter *r, Op *op)
{
    if (op->code == OP_JOIN)
        lower_join(r, op);
    else if (op->code == OP_SET_LATER)
        lower_set_later(r, op);
    return needs_lowering(op);
}

void lower_matrices(Function *function)
{
    rewrite_if_any(function, needs_lowering, lower_operation, NULL);
}
