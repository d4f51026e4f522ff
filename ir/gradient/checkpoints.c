/* A loop's states, from the last to the first, in space that grows with the logarithm of its count.
 *
 * Write a turn's number in base 16. The state before turn j has the slot named by j's lowest digit
 * that is not 0 and that digit's place, and every turn that runs saves its state. The slots then
 * hold each prefix of the latest number. Going from turn j back to j - 1, what is missing lies
 * within one unit of that digit, and is computed again. So n turns run about log16(n) times more.
 */
#include "ir/gradient/reversal.h"

enum {
    DIGIT_BITS = 4,
    MODEST_BYTES = 32 << 10, /* for one element; larger states get smaller digits */
    MOST_BYTES = 160 << 10,
    FEWEST_STREAM_SLOTS = 16, /* fewer would become selects, which cannot choose streams */
};

static int64_t slot_count(int digit_bits, const Value *count)
{
    int64_t most = count->facts.low < 0 ? UINT32_MAX : count->facts.high, slots = 1;
    for (int64_t rest = most; rest && digit_bits; rest >>= digit_bits)
        slots += (1 << digit_bits) - 1;
    return most && most < slots ? most : slots;
}

static int element_count_of(const Value *array)
{
    return array->op->as.array.count;
}

/* The number of bits below the lowest digit that is not 0. */
static Value *place_of_digit(Builder *b, const Checkpoints *c, Value *turn)
{
    Value *lowest_bit = ir_and(b, turn, ir_unary(b, OP_NEG, turn));
    Value *zeros = ir_sub(b, ir_i32(b, 31), ir_unary(b, OP_CLZ, lowest_bit));
    return ir_with(b, OP_AND, zeros, 32 - c->digit_bits);
}

static Value *slot_of(Builder *b, const Checkpoints *c, Value *turn)
{
    if (!c->digit_bits)
        return ir_i32(b, 0);
    int largest_digit = (1 << c->digit_bits) - 1;
    Value *place = place_of_digit(b, c, turn);
    Value *digit = ir_with(b, OP_AND, ir_binary(b, OP_USHR, turn, place), largest_digit);
    Value *below = ir_with(b, OP_MUL, ir_with(b, OP_UDIV, place, c->digit_bits), largest_digit);
    Value *slot = ir_add(b, below, digit);
    return ir_select(b, ir_with(b, OP_EQ, turn, 0), ir_i32(b, 0), slot);
}

static void save_state(Builder *b, const Checkpoints *c, Value *turn, Value *const *state)
{
    Value *slot = slot_of(b, c, turn), *const *store = c->stores.items;
    for (int i = 0; i < c->loop->result_count; i++)
        ir_set(b, *store++, slot, state[i]);
    LIST_EACH (array, c->arrays) {
        int count = element_count_of(*array);
        copy_elements(b, *store++, ir_with(b, OP_MUL, slot, count), *array, ir_i32(b, 0), count);
    }
}

static Values load_state(Builder *b, const Checkpoints *c, Value *turn)
{
    Value *slot = slot_of(b, c, turn), *const *store = c->stores.items;
    Values state = {NEW_ARRAY(b->arena, Value *, c->loop->result_count), c->loop->result_count, 0};
    for (int i = 0; i < state.count; i++)
        state.items[i] = ir_get(b, *store++, slot);
    LIST_EACH (array, c->arrays) {
        int count = element_count_of(*array);
        copy_elements(b, *array, ir_i32(b, 0), *store++, ir_with(b, OP_MUL, slot, count), count);
    }
    return state;
}

Checkpoints start_checkpoints(const Reversal *v, const Rewriter *r, const Op *loop)
{
    Builder *b = v->b;
    const Replay *replay = map_get(&v->replays, loop);
    Checkpoints c = {loop, replay->count,
                     rewritten_all(r, replay->changing.items, replay->changing.count),
                     .digit_bits = DIGIT_BITS};
    int64_t bytes = 8 * (int64_t)loop->result_count;
    LIST_EACH (array, c.arrays)
        bytes += (int64_t)element_count_of(*array) * type_size((*array)->op->as.array.type);
    while (c.digit_bits && bytes * slot_count(c.digit_bits, c.count) >
                               (c.digit_bits > 1 ? MODEST_BYTES : MOST_BYTES))
        c.digit_bits /= 2;
    int slots = (int)slot_count(c.digit_bits, c.count);
    for (int i = 0; i < loop->result_count + c.arrays.count; i++) {
        Array store = i < loop->result_count ? (Array){.type = loop->results[i]->type, .count = 1}
                                             : c.arrays.items[i - loop->result_count]->op->as.array;
        store.count *=
            store.type == IR_STREAM && slots < FEWEST_STREAM_SLOTS ? FEWEST_STREAM_SLOTS : slots;
        Value *array = ir_name(ir_array(b, store), "checkpoints");
        LIST_PUSH(v->arena, c.stores, array);
    }
    save_state(b, &c, ir_i32(b, 0),
               rewritten_all(r, loop->operands + (loop->code == OP_FOR), loop->result_count).items);
    return c;
}

Value **restore_turn(const Checkpoints *c, const Rewriter *r, Value *turn)
{
    Builder *b = r->b;
    Value *later = ir_with(b, OP_ADD, turn, 1), *start = ir_i32(b, 0);
    if (c->digit_bits) {
        Value *unit = ir_binary(b, OP_SHL, ir_i32(b, 1), place_of_digit(b, c, later));
        Value *known = ir_sub(b, later, unit);
        start = ir_select(b, ir_eq(b, later, c->count), start, known);
    }
    Values state = load_state(b, c, start);
    Value **arguments = ir_begin_for(b, ir_sub(b, turn, start), state)->regions[0]->arguments.items;
    Value *index = ir_add(b, start, arguments[0]);
    Rewriter inner = rewriter_inside(r);
    enter_turn(&inner, c->loop, index, arguments + 1);
    Values next = inline_region(&inner, c->loop->regions[0], NULL);
    if (c->digit_bits)
        save_state(b, c, ir_with(b, OP_ADD, index, 1), next.items);
    return ir_end(b, next);
}
