/* OpenCL 1.2 has no warps. Its copy of a launch passes values between lanes through shared memory,
 * between barriers of the whole group; so warp operations must be in control flow that is uniform
 * over the group. Consecutive shuffles share their barriers. */
#include "ir/passes/opencl_copies.h"
#include "ir/passes/passes.h"

enum { MOST_WORDS = 8 }; /* that each thread exchanges at once */

typedef struct {
    int threads;
    Value *mailbox; /* word w of a thread is at w * threads + thread */
    Value *thread, *warp_start;
    Map done; /* shuffles that went with an earlier one */
} Emulation;

static bool is_warp_operation(const Op *op)
{
    return op->code == OP_SHUFFLE || op->code == OP_BALLOT || op->code == OP_WARP_BARRIER;
}

static int words_of(const Op *shuffle)
{
    return type_size(shuffle->results[0]->type) == 8 ? 2 : 1;
}

static bool uses_shuffle_since(const Op *op, const Op *first)
{
    for (const Op *earlier = first; earlier != op; earlier = earlier->next)
        if (op->operands[0]->op == earlier || op->operands[1]->op == earlier)
            return true;
    return false;
}

/* The op after the shuffles that can go with `first`. */
static Op *end_of_exchange(Op *first, int *words)
{
    Op *op = first;
    for (*words = 0; op && op->code == OP_SHUFFLE; op = op->next) {
        if (*words + words_of(op) > MOST_WORDS || uses_shuffle_since(op, first))
            break;
        *words += words_of(op);
    }
    return op;
}

static void barrier(Builder *b)
{
    ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
}

static Value *slot(Builder *b, const Emulation *e, Value *thread, int word)
{
    return ir_with(b, OP_ADD, thread, (int64_t)word * e->threads);
}

static void post(Builder *b, const Emulation *e, int word, Value *value)
{
    bool is_wide = type_size(value->type) == 8;
    if (is_float(value->type))
        value = ir_convert(b, OP_BITCAST, is_wide ? IR_I64 : IR_I32, value);
    if (is_wide) {
        Value *high = ir_narrow(b, ir_binary(b, OP_USHR, value, ir_i32(b, 32)));
        ir_set(b, e->mailbox, slot(b, e, e->thread, word + 1), high);
        value = ir_narrow(b, value);
    }
    ir_set(b, e->mailbox, slot(b, e, e->thread, word), value);
}

static Value *collect(Builder *b, const Emulation *e, int word, Value *lane, IrType type)
{
    Value *sender = ir_add(b, e->warp_start, ir_with(b, OP_AND, lane, WARP_SIZE - 1));
    Value *value = ir_get(b, e->mailbox, slot(b, e, sender, word));
    if (type_size(type) == 8) {
        Value *high = ir_extend(b, ir_get(b, e->mailbox, slot(b, e, sender, word + 1)));
        high = ir_binary(b, OP_SHL, high, ir_i32(b, 32));
        value = ir_or(b, high, ir_convert(b, OP_UEXTEND, IR_I64, value));
    }
    return is_float(type) ? ir_convert(b, OP_BITCAST, type, value) : value;
}

static void emulate_shuffles(Rewriter *r, Op *first)
{
    Builder *b = r->b;
    Emulation *e = r->context;
    int word;
    const Op *end = end_of_exchange(first, &word);
    word = 0;
    for (Op *op = first; op != end; word += words_of(op), op = op->next)
        post(b, e, word, rewritten(r, op->operands[0]));
    barrier(b);
    word = 0;
    for (Op *op = first; op != end; word += words_of(op), op = op->next) {
        Value *lane = rewritten(r, op->operands[1]);
        replace(r, op->results[0], collect(b, e, word, lane, op->results[0]->type));
        map_set(b->arena, &e->done, op, op);
    }
    barrier(b);
}

static Value *emulate_ballot(Builder *b, const Emulation *e, Value *condition)
{
    Value *bit = ir_binary(b, OP_SHL, ir_i32(b, 1), ir_with(b, OP_AND, e->thread, WARP_SIZE - 1));
    post(b, e, 0, ir_select(b, condition, bit, ir_i32(b, 0)));
    barrier(b);
    Op *loop = ir_begin_for(b, ir_i32(b, WARP_SIZE), VALUES(ir_i32(b, 0)));
    Value *bits = ir_or(b, loop_carried(loop, 0), collect(b, e, 0, loop_index(loop), IR_I32));
    bits = ir_end(b, VALUES(bits))[0];
    barrier(b);
    return bits;
}

static bool emulate_operation(Rewriter *r, Op *op)
{
    const Emulation *e = r->context;
    if (op->code == OP_WARP_BARRIER)
        barrier(r->b);
    else if (op->code == OP_BALLOT)
        replace(r, op->results[0], emulate_ballot(r->b, e, rewritten(r, op->operands[0])));
    else if (op->code == OP_SHUFFLE && !map_get(&e->done, op))
        emulate_shuffles(r, op);
    return is_warp_operation(op);
}

static int mailbox_words(const Op *launch)
{
    int most = 0;
    REGION_WALK (op, launch->regions[0]) {
        int words = op->code == OP_BALLOT;
        if (op->code == OP_SHUFFLE)
            end_of_exchange(op, &words);
        most = words > most ? words : most;
    }
    return most;
}

static Value *emulated(const Rewriter *outer, const Op *old)
{
    Builder *b = outer->b;
    Op *copy = begin_launch_copy(outer, old, TARGET_OPENCL);
    Emulation e = {.threads = old->as.launch->threads, .thread = launch_thread(copy)};
    Rewriter r = {.b = b, .hook = emulate_operation, .context = &e, .outer = outer};
    int count = mailbox_words(old) * e.threads;
    if (count)
        e.mailbox = ir_array(b, (Array){.type = IR_I32, .space = SPACE_SHARED, .count = count});
    e.warp_start = ir_with(b, OP_AND, e.thread, -WARP_SIZE);
    inline_region(&r, old->regions[0], copy->regions[0]->arguments.items);
    return ir_end(b, NO_VALUES)[0];
}

static bool has_warp_operations(const Op *launch)
{
    REGION_WALK (op, launch->regions[0])
        if (is_warp_operation(op))
            return true;
    return false;
}

void emulate_warps(Function *function)
{
    give_opencl_copies(function, has_warp_operations, emulated);
}
