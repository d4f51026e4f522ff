/* Counts the turns of a `reduce for` before it runs: those of the plain loop, wherever that ends.
 * Division is right unless the counter overflows, and stepping through the values always is. */
#include "ir/analysis/variance.h"
#include "ir/lower/lowering.h"

typedef struct {
    Lowering *l;
    const ReduceLoop *loop;
    Scalar own, compared;
    Value *start, *step, *bound;
    int line;
    bool rises, is_inclusive;
} Head;

static bool may_be(const Value *value, int64_t integer)
{
    return value->facts.low <= integer && integer <= value->facts.high;
}

static bool is_small(const Value *value)
{
    return value->facts.low >= 0 && value->facts.high < UINT32_MAX;
}

static Value *stride_of(const Head *h)
{
    return h->rises ? h->step : ir_unary(h->l->b, OP_NEG, h->step);
}

static bool can_divide(const Head *h)
{
    return h->own == h->compared && h->loop->test != OPERATOR_NOT_EQUAL && is_constant(h->step) &&
           stride_of(h)->facts.low > 0;
}

/* Whether there may be 2^32 turns or more. A 32-bit counter would have to take every value. */
static bool may_be_long(const Head *h)
{
    if (scalar_bytes(h->own) == 8)
        return !(can_divide(h) && is_small(h->start) && is_small(h->bound) &&
                 is_small(stride_of(h)));
    const Value *low = h->rises ? h->start : h->bound, *high = h->rises ? h->bound : h->start;
    bool is_unsigned = is_unsigned_scalar(h->own);
    return can_divide(h) && h->is_inclusive && is_integer_constant(stride_of(h), 1) &&
           may_be(low, is_unsigned ? 0 : INT32_MIN) && may_be(high, is_unsigned ? -1 : INT32_MAX);
}

static Value *passes_test(const Head *h, Value *counter)
{
    return apply_operator(h->l, h->loop->test, h->compared,
                          convert_scalar(h->l->b, counter, h->own, h->compared), h->bound);
}

static Value *count_by_division(const Head *h, Scalar counted)
{
    Builder *b = h->l->b;
    Value *enters = passes_test(h, h->start);
    Value *span = h->rises ? ir_sub(b, h->bound, h->start) : ir_sub(b, h->start, h->bound);
    span = ir_with(b, OP_SUB, span, !h->is_inclusive);
    Value *last = ir_binary(b, OP_UDIV, span, stride_of(h));
    last = convert_scalar(b, last, last->type == IR_I64 ? SCALAR_ULONG : SCALAR_UINT, counted);
    if (counted == SCALAR_ULONG) /* So many turns never end, and adding 1 must not wrap. */
        last = ir_with(b, OP_UMIN, last, (int64_t)1 << 62);
    return ir_select(b, enters, ir_with(b, OP_ADD, last, 1), ir_zero(b, last->type));
}

static Value *count_by_stepping(const Head *h, Scalar counted)
{
    Builder *b = h->l->b;
    Value *count = ir_variable(b, ir_zero(b, value_type(counted)));
    Value *counter = ir_variable(b, h->start);
    ir_begin_while(b, VALUES(passes_test(h, h->start)));
    ir_set_variable(b, count, ir_with(b, OP_ADD, ir_get_variable(b, count), 1));
    Value *now = ir_get_variable(b, counter);
    Value *next = convert_scalar(b, ir_add(b, now, h->step), promoted_scalar(h->own), h->own);
    ir_set_variable(b, counter, next);
    ir_end(b, VALUES(passes_test(h, next)));
    return ir_get_variable(b, count);
}

/* Refuses the call unless `condition` holds, if the host knows it and every element comes here. The
 * count then stays the host's, and the loop a single one, which is what can be spread over threads.
 */
static bool require_on_host(const Head *h, Value *condition, Values shown, const char *fault)
{
    Builder *b = h->l->b;
    Region *body = b->region;
    if (!body->owner || body->owner->code != OP_MAP || !is_uniform(condition))
        return false;
    b->region = body->owner->parent;
    require_that(h->l, condition, shown, "%s: the 'reduce for' of line %d %s",
                 h->l->frame->routine->name, h->line, fault);
    b->region = body;
    return true;
}

/* With a stride that divides its range, a counter that overflows would never end the plain loop. */
static Value *allow_for_overflow(const Head *h, Value *count, Scalar counted)
{
    Builder *b = h->l->b;
    int64_t stride = stride_of(h)->facts.low;
    if (!(stride & (stride - 1)))
        return count;
    Value *moved = ir_mul(b, convert_scalar(b, count, counted, h->own), h->step);
    Value *ends = ir_not(b, passes_test(h, ir_add(b, h->start, moved)));
    if (is_integer_constant(ends, 1) ||
        require_on_host(h, ends, NO_VALUES, "overflows its counter on the way past its bound"))
        return count;
    ir_begin_if(b, ends);
    ir_next_region(b, VALUES(count));
    return ir_end(b, VALUES(count_by_stepping(h, counted)))[0];
}

Turns count_turns(Lowering *l, const Stmt *stmt)
{
    Builder *b = l->b;
    const ReduceLoop *loop = stmt->reduce;
    const Symbol *counter = loop->counter;
    Head h = {l, loop, counter->type->scalar, .compared = loop->bound->type->scalar};
    h.line = location_line(stmt->location);
    h.rises = loop->test == OPERATOR_LESS || loop->test == OPERATOR_LESS_EQUAL;
    h.is_inclusive = loop->test == OPERATOR_LESS_EQUAL || loop->test == OPERATOR_GREATER_EQUAL;
    Scalars zero = zero_value(l, counter->type);
    bind_variable(l, binding_of(l, counter), counter, zero);
    h.start = counter->initialiser ? lower_scalar(l, counter->initialiser) : zero[0];
    h.step = convert_scalar(b, lower_scalar(l, loop->step), loop->step->type->scalar,
                            promoted_scalar(h.own));
    h.step = loop->subtracts ? ir_unary(b, OP_NEG, h.step) : h.step;
    h.bound = lower_scalar(l, loop->bound);
    Scalar counted = may_be_long(&h) ? SCALAR_ULONG : SCALAR_UINT;
    Value *count = can_divide(&h) ? allow_for_overflow(&h, count_by_division(&h, counted), counted)
                                  : count_by_stepping(&h, counted);
    if (counted == SCALAR_ULONG && is_uniform(count) &&
        require_on_host(&h, ir_with(b, OP_ULE, count, UINT32_MAX), VALUES(count),
                        "has %lld turns, past the limit of 2^32 - 1"))
        count = ir_narrow(b, count);
    return (Turns){h.start, h.step, count};
}
