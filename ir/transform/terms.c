#include "ir/transform/terms.h"
#include "ir/analysis/variance.h"
#include "ir/transform/assumptions.h"

enum { MOST_TERMS = 8, MOST_DEPTH = 2 * MOST_TERMS };

typedef struct {
    const Op *loop;
    Variance variance;
    Value *factors[2][MOST_TERMS];
    int count, sums;
} Terms;

static int axes_of(const Terms *t, const Value *value)
{
    return varies(&t->variance, value) & VARIES_POSITION;
}

/* Factors that follow the same axes go on the same side. */
static bool add_product(Terms *t, Value *const *pair)
{
    if (t->count == MOST_TERMS)
        return false;
    int first = t->count && axes_of(t, pair[0]) != axes_of(t, t->factors[0][0]);
    t->factors[0][t->count] = pair[first];
    t->factors[1][t->count++] = pair[!first];
    return !((varies(&t->variance, pair[0]) | varies(&t->variance, pair[1])) & VARIES_STATE);
}

static bool add_terms(Terms *t, const Value *value, int depth)
{
    const Op *op = value->op;
    if (value == loop_carried(t->loop, 0))
        return ++t->sums == 1;
    if (!op || op->parent != t->loop->regions[0] || depth == 0)
        return false;
    switch (op->code) {
    case OP_ADD:
        return add_terms(t, op->operands[0], depth - 1) && add_terms(t, op->operands[1], depth - 1);
    case OP_FMA: return add_terms(t, op->operands[2], depth - 1) && add_product(t, op->operands);
    case OP_MUL: return add_product(t, op->operands);
    default: return false;
    }
}

static Value *choose_factor(const Rewriter *r, Value *const *factors, int first, int end,
                            Value *turn)
{
    if (first + 1 == end)
        return rewritten(r, factors[first]);
    int middle = (first + end) / 2;
    Value *early = choose_factor(r, factors, first, middle, turn);
    Value *late = choose_factor(r, factors, middle, end, turn);
    return ir_select(r->b, ir_with(r->b, OP_LT, turn, middle), early, late);
}

static bool roll_terms(Rewriter *r, Op *op)
{
    const Terms *t = r->context;
    Builder *b = r->b;
    if (op != t->loop)
        return false;
    Op *loop =
        ir_begin_for(b, rewritten(r, op->operands[0]), rewritten_all(r, op->operands + 1, 1));
    loop->as = op->as;
    const Op *inner =
        t->count > 1 ? ir_begin_for(b, ir_i32(b, t->count), VALUES(loop_carried(loop, 0))) : loop;
    Value *sum = loop_carried(inner, 0), *factors[2];
    inline_region(r, op->regions[0], (Value *[]){loop_index(loop), sum});
    for (int side = 0; side < 2; side++)
        factors[side] = choose_factor(r, t->factors[side], 0, t->count, loop_index(inner));
    sum = is_float(sum->type) ? ir_ternary(b, OP_FMA, factors[0], factors[1], sum)
                              : ir_add(b, sum, ir_mul(b, factors[0], factors[1]));
    sum = t->count > 1 ? ir_end(b, VALUES(sum))[0] : sum;
    replace(r, op->results[0], ir_end(b, VALUES(sum))[0]);
    return true;
}

Op *give_terms_turns(Builder *b, const Op *map, const Op *loop)
{
    if (loop->code != OP_FOR || loop->result_count != 1)
        return NULL;
    REGION_WALK (op, loop->regions[0])
        if (op_has(op, EFFECT))
            return NULL;
    Terms t = {loop, .variance = find_variance(b->arena, map)};
    bool is_sum = add_terms(&t, loop->regions[0]->yields.items[0], MOST_DEPTH);
    return is_sum && t.sums && t.count ? redraft(b, map, roll_terms, &t) : NULL;
}
