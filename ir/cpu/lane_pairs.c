/* Interpolation reads neighbours along x at places that differ from lane to lane. One load of eight
 * bytes fetches both, and a shuffle picks each out, which also settles the row's ends. */
#include "ir/analysis/affine.h"
#include "ir/cpu/byte_moves.h"

#include <stdlib.h>

enum { WINDOW = 8, SEARCHED_OPS = 400 };

static Value *unclamped(const Op *load)
{
    const Op *clamp = defined_by(load->operands[ACCESS_X], OP_CLAMP_INDEX);
    return clamp && load->code == OP_LOAD ? clamp->operands[0] : NULL;
}

static bool is_same_row(const Op *load, const Op *other)
{
    for (int i = 0; i < ACCESS_VALUE; i++)
        if (i != ACCESS_X && load->operands[i] != other->operands[i])
            return false;
    return load->operands[ACCESS_X]->op->operands[1] == other->operands[ACCESS_X]->op->operands[1];
}

/* A run of taps pairs off as 0 with 1, 2 with 3 and so on. */
static bool are_paired_taps(Value *own, Value *other)
{
    int64_t constant, others;
    const Value *base = split_constant(own, &constant);
    return base && split_constant(other, &others) == base && others == (constant ^ 1) &&
           base->facts.high + (constant | 1) <= INT32_MAX &&
           base->facts.low + (constant & -2) >= INT32_MIN;
}

/* As when an image is doubled, where a pixel's second neighbour is on the left and right in turn.
 */
static bool is_on_either_side(Value *own, Value *other)
{
    Affine apart = affine_of(other), from = affine_of(own);
    if (!add_affine(&apart, &from, -1) || apart.count != 1 || !apart.items->variable ||
        apart.items->factors[0] || own->facts.low == INT32_MIN || own->facts.high == INT32_MAX)
        return false;
    Facts facts = apart.items->variable->facts;
    return llabs(apart.constant + apart.items->scale * facts.low) <= 1 &&
           llabs(apart.constant + apart.items->scale * facts.high) <= 1;
}

Value *left_of_pair(Widener *w, Instance *instance, const Op *load)
{
    Value *own = unclamped(load);
    int searched = 0;
    if (!own || load->as.access.element_size > WINDOW / 2)
        return NULL;
    REGION_EACH (op, load->parent) {
        if (op->code == OP_LOAD && ++searched > SEARCHED_OPS)
            return NULL;
        Value *other = op->code == OP_LOAD ? unclamped(op) : NULL;
        if (!other || !is_same_row(load, op))
            continue;
        Value *subscripts[] = {load->operands[ACCESS_X], op->operands[ACCESS_X]};
        bool is_fixed = are_paired_taps(own, other);
        if (!is_fixed && !is_on_either_side(own, other))
            continue;
        int64_t constant;
        split_constant(own, &constant);
        if (is_fixed)
            subscripts[!(constant & 1)] = subscripts[constant & 1];
        if (!widen_ahead(w, instance, load->parent, subscripts[1]))
            return NULL;
        Value *first = lane_operand(w, lanes_of(instance, subscripts[0]));
        Value *second = lane_operand(w, lanes_of(instance, subscripts[1]));
        return is_fixed ? first : ir_min(w->b, first, second);
    }
    return NULL;
}

static Value *gather_windows(Widener *w, Value *row, Value *offsets, int half)
{
    Attributes as = {0};
    as.number = half;
    return share_lane_load(w, OP_GATHER_PAIRS, VALUES(row, offsets), &as, IR_I32, true);
}

/* x86 has a shuffle of two vectors only for floats. */
static Value *word_of_pair(Widener *w, Value *row, Value *offsets, Value *is_left)
{
    Value *windows[2];
    for (int half = 0; half < 2; half++)
        windows[half] = ir_convert(w->b, OP_BITCAST, IR_F32, gather_windows(w, row, offsets, half));
    Value *lefts = halve_fours(w, windows[0], 0, windows[1], 0);
    Value *rights = halve_fours(w, windows[0], 1, windows[1], 1);
    return ir_convert(w->b, OP_BITCAST, IR_I32, ir_select(w->b, is_left, lefts, rights));
}

Value *load_of_pair(Widener *w, Value *row, Value *rows_apart, Value *left, Value *own,
                    Value *row_bytes, int size)
{
    Builder *b = w->b;
    w->condition = ir_and(b, w->condition, ir_le(b, ir_i32(b, WINDOW), row_bytes));
    Value *last = ir_with(b, OP_SUB, row_bytes, WINDOW);
    Value *start = ir_min(b, scale_index(b, left, size), last);
    Value *offsets = rows_apart ? ir_add(b, rows_apart, start) : start;
    if (size == WINDOW / 2)
        return word_of_pair(w, row, offsets, ir_eq(b, scale_index(b, own, size), start));
    Value *within = ir_sub(b, scale_index(b, own, size), start), *word = NULL;
    uint8_t indices[MAX_VECTOR];
    for (int i = 0; i < MAX_VECTOR; i++)
        indices[i] = (uint8_t)(i % BLOCK / 4 * 4);
    within = shuffle_bytes(w, within, indices);
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < MAX_VECTOR; i++)
            indices[i] =
                (uint8_t)(i % BLOCK / WINDOW == half && i % 4 < size ? i / 4 % 2 * WINDOW + i % 4
                                                                     : NO_BYTE);
        Value *windows = gather_windows(w, row, offsets, half);
        Value *picked =
            packed(w, OP_SHUFFLE_BYTES, 8, windows, ir_add(b, within, constant_bytes(w, indices)));
        word = word ? ir_or(b, word, picked) : picked;
    }
    return word;
}
