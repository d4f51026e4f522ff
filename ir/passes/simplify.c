/* Finds counted loops and unrolls the short ones, in turn with promotion: unrolling makes
 * subscripts constant, which lets arrays become values, which makes more counts constant. */
#include "ir/passes/passes.h"
#include "ir/rewrite.h"

enum {
    MAX_ROUNDS = 6,
    MAX_UNROLLED_TURNS = 32,
    MAX_DECODED_TURNS = 256,
    MAX_UNROLLED_OPS = 3000,
    GROWTH_ALLOWANCE = 20000, /* ops, on top of four times the function's own size */
    GUESSED_TURNS = 3,
};

typedef struct {
    bool changed;
    int64_t allowance;
} Progress;

/* A while loop that goes on while `counter + step` compares with an unchanging bound. */
typedef struct {
    int counter; /* among the carried values */
    Value *step, *bound;
    Opcode test;
    bool counter_is_first;
} Counting;

static bool find_counting(const Op *loop, Counting *counting)
{
    const Region *body = loop->regions[0];
    const Op *test = body->yields.items[0]->op;
    if (!test || !op_has(test, COMPARES) || test->code == OP_EQ || test->code == OP_IN_RANGE)
        return false;
    for (int side = 0; side < 2; side++) {
        Value *next = test->operands[side], *bound = test->operands[!side];
        const Op *step = next->op;
        if (!step || (step->code != OP_ADD && step->code != OP_SUB) ||
            !is_constant(step->operands[1]) || is_defined_in(bound, body))
            continue;
        const Value *counter = step->operands[0];
        if (counter->region == body && !counter->op && body->yields.items[counter->index] == next) {
            *counting = (Counting){counter->index, step->operands[1], bound, test->code, side == 0};
            return true;
        }
    }
    return false;
}

static Value *test_counter(Builder *b, const Counting *c, Value *counter, Value *bound)
{
    return c->counter_is_first ? ir_binary(b, c->test, counter, bound)
                               : ir_binary(b, c->test, bound, counter);
}

/* For a counter of any type with constant ends, by running it. */
static Value *count_by_trial(Rewriter *r, const Op *loop, const Counting *c, Value *counter,
                             Value *bound)
{
    Opcode advance = loop->regions[0]->yields.items[c->counter]->op->code;
    if (!is_constant(counter) || !is_constant(bound))
        return NULL;
    for (int turns = 0; turns <= MAX_UNROLLED_TURNS; turns++) {
        if (is_integer_constant(test_counter(r->b, c, counter, bound), 0))
            return ir_i32(r->b, turns);
        counter = ir_binary(r->b, advance, counter, rewritten(r, c->step));
    }
    return NULL;
}

/* NULL if the counter might wrap past its bound. */
static Value *count_turns(Builder *b, const Counting *c, Value *start, Value *bound)
{
    int64_t step = c->step->facts.low, stride = step < 0 ? -step : step;
    bool is_unsigned = c->test == OP_ULT || c->test == OP_ULE,
         inclusive = c->test == OP_LE || c->test == OP_ULE;
    Value *low = step > 0 ? start : bound, *high = step > 0 ? bound : start;
    if (c->test == OP_NE)
        return stride == 1 ? ir_sub(b, high, low) : NULL;
    int64_t overshoot = stride - !inclusive;
    bool may_wrap = step > 0 ? bound->facts.high + overshoot > INT32_MAX ||
                                   (is_unsigned && bound->facts.low < 0 && overshoot)
                             : bound->facts.low - overshoot < (is_unsigned ? 0 : INT32_MIN);
    /* With a step of 1, only a loop that would never end wraps. */
    if (c->counter_is_first != (step > 0) || (may_wrap && stride > 1))
        return NULL;
    if (!inclusive && stride == 1)
        return ir_sub(b,
                      ir_binary(b,
                                is_unsigned && !is_integer_constant(low, 0) ? OP_UMAX
                                : is_unsigned                               ? OP_OR
                                                                            : OP_MAX,
                                high, low),
                      low);
    Value *span = ir_with(b, OP_SUB, ir_sub(b, high, low), !inclusive);
    Value *turns = ir_with(b, OP_ADD, ir_with(b, OP_UDIV, span, stride), 1);
    return ir_select(b, test_counter(b, c, start, bound), turns, ir_i32(b, 0));
}

static bool make_counted(Rewriter *r, const Op *loop)
{
    Builder *b = r->b;
    Counting c;
    if (!find_counting(loop, &c))
        return false;
    Values initial = rewritten_all(r, loop->operands, loop->operand_count);
    Value *start = initial.items[c.counter], *bound = rewritten(r, c.bound);
    if (test_counter(b, &c, start, bound) != initial.items[0])
        return false;
    bool is_linear = start->type == IR_I32;
    Value *count =
        is_linear ? count_turns(b, &c, start, bound) : count_by_trial(r, loop, &c, start, bound);
    if (!count)
        return false;
    Op *counted = ir_begin_for(b, count, initial);
    Value **arguments = arena_copy(b->arena, counted->regions[0]->arguments.items + 1,
                                   sizeof(Value *) * (size_t)initial.count);
    arguments[0] = ir_bool(b, true);
    if (is_linear)
        arguments[c.counter] =
            ir_add(b, start, ir_mul(b, loop_index(counted), rewritten(r, c.step)));
    replace_all(r, loop->results, ir_end(b, inline_region(r, loop->regions[0], arguments)),
                loop->result_count);
    replace(r, loop->results[0], ir_bool(b, false));
    if (is_linear)
        replace(r, loop->results[c.counter],
                ir_add(b, start, ir_mul(b, count, rewritten(r, c.step))));
    return true;
}

/* The ops in a region once its loops are unrolled too; past the limit, any larger number. */
static int64_t unrolled_size(const Region *region)
{
    int64_t size = 0;
    REGION_EACH (op, region) {
        const Value *count = op->code == OP_FOR ? op->operands[0] : NULL;
        int64_t turns = !count                                       ? 1
                        : !is_constant(count)                        ? GUESSED_TURNS
                        : constant_bits(count) <= MAX_UNROLLED_TURNS ? count->facts.low
                                                                     : 1;
        size += is_stream_operation(op) ? MAX_UNROLLED_OPS / 4 : op_cost(op);
        for (int i = 0; i < op->region_count; i++)
            size += turns * unrolled_size(op->regions[i]);
        if (size > MAX_UNROLLED_OPS)
            break;
    }
    return size > MAX_UNROLLED_OPS ? MAX_UNROLLED_OPS + 1 : size;
}

/* A longer loop is worth unrolling where its index is taken apart or looks something up, as in a
 * filter's single loop over all its taps. A long product must stay a loop, to be tiled. */
static bool decodes_index(const Op *loop)
{
    REGION_EACH (op, loop->regions[0]) {
        bool divides =
            op->code == OP_UDIV || op->code == OP_UREM || op->code == OP_USHR || op->code == OP_AND;
        bool looks_up = op->code == OP_GET || op->code == OP_SET;
        if ((divides || looks_up) && op->operands[looks_up] == loop_index(loop))
            return true;
    }
    return false;
}

static bool unroll(Rewriter *r, const Op *loop)
{
    Progress *progress = r->context;
    Builder *b = r->b;
    const Value *count = rewritten(r, loop->operands[0]);
    if (!is_constant(count) ||
        constant_bits(count) > (decodes_index(loop) ? MAX_DECODED_TURNS : MAX_UNROLLED_TURNS))
        return false;
    int64_t turns = count->facts.low;
    if (turns > 1 && (turns * unrolled_size(loop->regions[0]) > MAX_UNROLLED_OPS ||
                      b->op_count > progress->allowance))
        return false;
    unroll_loop(r, loop, (int)turns);
    return true;
}

static bool simplify_loop(Rewriter *r, Op *op)
{
    Progress *progress = r->context;
    bool changed = op->code == OP_WHILE ? make_counted(r, op) : op->code == OP_FOR && unroll(r, op);
    progress->changed |= changed;
    return changed;
}

void simplify(Function *function)
{
    Progress progress = {.changed = !function->module->options->plain,
                         .allowance = 4 * (int64_t)region_size(function->body) + GROWTH_ALLOWANCE};
    promote(function);
    /* Promotion leaves unchanged carried values and short branches for one more copy to remove. */
    rewrite_function(function, NULL, NULL);
    for (int round = 0; round < MAX_ROUNDS && progress.changed; round++) {
        progress.changed = false;
        rewrite_function(function, simplify_loop, &progress);
        if (progress.changed)
            promote(function);
    }
}
