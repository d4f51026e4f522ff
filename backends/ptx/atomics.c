/* Atomic updates: one instruction where the hardware has it, and otherwise a loop of exchanges. */
#include "backends/ptx/writer.h"

typedef struct {
    Opcode update;
    MemoryType type;
    const char *address, *value, *old, *done;
} Atomic;

const char *update_suffix(Writer *w, Opcode update, IrType type)
{
    switch (update) {
    case OP_ADD: return arena_format(w->arena, "add.%s", unsigned_suffix(type));
    case OP_MIN: return arena_format(w->arena, "min.%s", signed_suffix(type));
    case OP_MAX: return arena_format(w->arena, "max.%s", signed_suffix(type));
    case OP_UMIN: return arena_format(w->arena, "min.%s", unsigned_suffix(type));
    case OP_UMAX: return arena_format(w->arena, "max.%s", unsigned_suffix(type));
    default: return arena_format(w->arena, "%s.%s", OPCODES[update].text, bits_suffix(type));
    }
}

/* Updates a byte or a short through the word that holds it. */
static void write_narrow(Writer *w, const Atomic *a)
{
    int bits = 8 * memory_size(a->type);
    char sign = a->type == MEMORY_I8 || a->type == MEMORY_I16 ? 's' : 'u';
    const char *word = temporary(w, IR_I64), *shift = temporary(w, IR_I32),
               *seen = temporary(w, IR_I32);
    const char *expected = temporary(w, IR_I32), *next = temporary(w, IR_I32),
               *test = temporary(w, IR_BOOL), *retry = new_label(w, "retry");
    instruction(w, "and.b64 %s, %s, -4", word, a->address);
    instruction(w, "cvt.u32.u64 %s, %s", shift, a->address);
    instruction(w, "and.b32 %s, %s, 3", shift, shift);
    instruction(w, "shl.b32 %s, %s, 3", shift, shift);
    instruction(w, "ld.volatile.global.b32 %s, [%s]", seen, word);
    place_label(w, retry);
    instruction(w, "mov.b32 %s, %s", expected, seen);
    instruction(w, "bfe.%c32 %s, %s, %s, %d", sign, a->old, expected, shift, bits);
    instruction(w, "%s %s, %s, %s", update_suffix(w, a->update, IR_I32), next, a->old, a->value);
    instruction(w, "bfi.b32 %s, %s, %s, %s, %d", next, next, expected, shift, bits);
    instruction(w, "setp.eq.b32 %s, %s, %s", test, next, expected);
    instruction(w, "@%s bra %s", test, a->done);
    instruction(w, "atom.global.cas.b32 %s, [%s], %s, %s", seen, word, expected, next);
    instruction(w, "setp.ne.b32 %s, %s, %s", test, seen, expected);
    instruction(w, "@%s bra %s", test, retry);
}

/* The hardware's float add flushes subnormals, which can matter only for an addend below 2^-100. */
static void write_float_add(Writer *w, const Atomic *a)
{
    const char *size = temporary(w, IR_F32), *expected = temporary(w, IR_F32),
               *sum = temporary(w, IR_F32);
    const char *test = temporary(w, IR_BOOL), *exact = new_label(w, "exact"),
               *retry = new_label(w, "retry");
    instruction(w, "abs.f32 %s, %s", size, a->value);
    instruction(w, "setp.lt.f32 %s, %s, 0f0D800000", test, size);
    instruction(w, "@%s bra %s", test, exact);
    instruction(w, "atom.global.add.f32 %s, [%s], %s", a->old, a->address, a->value);
    instruction(w, "bra %s", a->done);
    place_label(w, exact);
    instruction(w, "ld.volatile.global.f32 %s, [%s]", a->old, a->address);
    place_label(w, retry);
    instruction(w, "mov.f32 %s, %s", expected, a->old);
    instruction(w, "add.rn.f32 %s, %s, %s", sum, expected, a->value);
    instruction(w, "setp.eq.b32 %s, %s, %s", test, sum, expected);
    instruction(w, "@%s bra %s", test, a->done);
    instruction(w, "atom.global.cas.b32 %s, [%s], %s, %s", a->old, a->address, expected, sum);
    instruction(w, "setp.ne.b32 %s, %s, %s", test, a->old, expected);
    instruction(w, "@%s bra %s", test, retry);
}

/* Against a positive float, others compare as signed integers; against a negative one, in reverse
 * as unsigned ones. Only a NaN in the element may then remain to be replaced. */
static void write_float_extreme(Writer *w, const Atomic *a)
{
    IrType integer = a->type == MEMORY_F32 ? IR_I32 : IR_I64;
    int width = 8 * type_size(integer);
    Opcode reverse = a->update == OP_MIN ? OP_UMAX : OP_UMIN;
    const char *bits = temporary(w, integer), *old = temporary(w, integer),
               *seen = temporary(w, integer);
    const char *test = temporary(w, IR_BOOL), *is_negative = temporary(w, IR_BOOL),
               *retry = new_label(w, "retry");
    instruction(w, "setp.nan.f%d %s, %s, %s", width, test, a->value, a->value);
    instruction(w, "@%s bra %s", test, a->done);
    instruction(w, "mov.b%d %s, %s", width, bits, a->value);
    instruction(w, "setp.lt.s%d %s, %s, 0", width, is_negative, bits);
    place_label(w, retry);
    for (int negative = 0; negative < 2; negative++)
        instruction(w, "@%s%s atom.global.%s %s, [%s], %s", negative ? "" : "!", is_negative,
                    update_suffix(w, negative ? reverse : a->update, integer), old, a->address,
                    bits);
    instruction(w, "setp.num.f%d %s, %s, %s", width, test, old, old);
    instruction(w, "@%s bra %s", test, a->done);
    instruction(w, "atom.global.cas.b%d %s, [%s], %s, %s", width, seen, a->address, old, bits);
    instruction(w, "setp.ne.b%d %s, %s, %s", width, test, seen, old);
    instruction(w, "@%s bra %s", test, retry);
}

void write_atomic(Writer *w, const Op *op)
{
    IrType type = op->results[0]->type;
    Atomic a = {op->as.access.update, op->as.access.type, .old = operand(w, op->results[0])};
    a.value = in_register(w, op->operands[ACCESS_VALUE]);
    a.address = temporary(w, IR_I64);
    a.done = new_label(w, "updated");
    if (!is_integer_constant(op->operands[ACCESS_GUARD], 1))
        instruction(w, "@!%s bra %s", operand(w, op->operands[ACCESS_GUARD]), a.done);
    instruction(w, "add.s64 %s, %s, %d", a.address, operand(w, op->operands[ACCESS_STREAM]),
                op->as.access.offset);
    if (memory_size(a.type) < 4)
        write_narrow(w, &a);
    else if (is_float(type) && a.update != OP_ADD)
        write_float_extreme(w, &a);
    else if (type == IR_F32)
        write_float_add(w, &a);
    else
        instruction(w, "atom.global.%s %s, [%s], %s", update_suffix(w, a.update, type), a.old,
                    a.address, a.value);
    place_label(w, a.done);
}
