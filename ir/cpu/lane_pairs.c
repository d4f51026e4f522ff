/* Interpolation reads neighbours along x at places that differ from lane to lane. One load of eight
 * bytes fetches both, and a shuffle picks each out, which also settles the row's ends. */
#include "ir/cpu/byte_moves.h"

enum { WINDOW = 8, SEARCHED_OPS = 400 };

/* The subscript before its clamp, as something plus a constant. */
static Value *unclamped(const Op *load, int64_t *constant)
{
    const Op *clamp = defined_by(load->operands[ACCESS_X], OP_CLAMP_INDEX);
    return clamp ? split_constant(clamp->operands[0], constant) : NULL;
}

static bool is_same_row(const Op *load, const Op *other)
{
    for (int i = 0; i < ACCESS_VALUE; i++)
        if (i != ACCESS_X && load->operands[i] != other->operands[i])
            return false;
    return load->operands[ACCESS_X]->op->operands[1] == other->operands[ACCESS_X]->op->operands[1];
}

const Op *left_of_pair(const Op *load)
{
    int64_t own, constant;
    const Value *base = unclamped(load, &own);
    const Op *nearest[2] = {0};
    int searched = 0;
    if (!base || load->code != OP_LOAD || load->as.access.element_size > WINDOW / 2 ||
        base->facts.high + own > INT32_MAX || base->facts.low + (own & -2) < INT32_MIN)
        return NULL;
    REGION_EACH (op, load->parent) {
        if (op->code != OP_LOAD)
            continue;
        if (++searched > SEARCHED_OPS)
            return NULL;
        if (unclamped(op, &constant) == base && constant == (own ^ 1) && is_same_row(load, op))
            nearest[own & 1] = op;
    }
    return nearest[1] ? nearest[1] : nearest[0] ? load : NULL;
}

Value *load_of_pair(Widener *w, Value *row, Value *rows_apart, Value *left, Value *own,
                    Value *row_bytes, int size)
{
    Builder *b = w->b;
    w->condition = ir_and(b, w->condition, ir_le(b, ir_i32(b, WINDOW), row_bytes));
    Value *last = ir_with(b, OP_SUB, row_bytes, WINDOW);
    Value *start = ir_min(b, scale_index(b, left, size), last);
    Value *within = ir_sub(b, scale_index(b, own, size), start), *word = NULL;
    Value *offsets = rows_apart ? ir_add(b, rows_apart, start) : start;
    uint8_t indices[MAX_VECTOR];
    for (int i = 0; i < MAX_VECTOR; i++)
        indices[i] = (uint8_t)(i % BLOCK / 4 * 4);
    within = shuffle_bytes(w, within, indices);
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < MAX_VECTOR; i++)
            indices[i] =
                (uint8_t)(i % BLOCK / WINDOW == half && i % 4 < size ? i / 4 % 2 * WINDOW + i % 4
                                                                     : NO_BYTE);
        Attributes as = {0};
        as.number = half;
        Value *windows =
            share_lane_load(w, OP_GATHER_PAIRS, VALUES(row, offsets), &as, IR_I32, true);
        Value *picked =
            packed(w, OP_SHUFFLE_BYTES, 8, windows, ir_add(b, within, constant_bytes(w, indices)));
        word = word ? ir_or(b, word, picked) : picked;
    }
    return word;
}
