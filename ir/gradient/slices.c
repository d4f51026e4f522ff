/* Computes a tap's values again, on demand, for an element and turns that the caller has chosen. */
#include "ir/analysis/variance.h"
#include "ir/gradient/taps.h"

static bool skip_addition(Rewriter *r, Op *op)
{
    (void)r;
    return op->code == OP_ATOMIC;
}

Slice begin_slice(const Transposition *t)
{
    return (Slice){t, {.b = t->v->b, .hook = skip_addition}, t->v->b->region};
}

void narrow_slice(Slice *slice, Value *condition)
{
    if (!is_integer_constant(condition, 1))
        ir_begin_if(slice->r.b, condition);
}

Value *value_in_slice(Slice *slice, Value *value)
{
    Rewriter *r = &slice->r;
    if (is_uniform(value) || replacement_of(r, value))
        return rewritten(r, value);
    if (map_get(&slice->t->spills, value)) {
        replace(r, value, load_spill(slice->t, r, value));
        return rewritten(r, value);
    }
    Values operands = outer_operands(r->b->arena, value->op);
    LIST_EACH (operand, operands)
        value_in_slice(slice, *operand);
    Location location = r->b->location;
    copy_op(r, value->op);
    r->b->location = location;
    return rewritten(r, value);
}

void finish_slice(Slice *slice, const Tap *tap, Value *const *sums)
{
    Builder *b = slice->r.b;
    for (int i = 0; i + 1 < tap->path.count; i++) {
        const Op *op = tap->path.items[i];
        Value *control = value_in_slice(slice, op->operands[0]);
        if (op->code == OP_IF)
            narrow_slice(slice, tap->path.items[i + 1]->parent == op->regions[0]
                                    ? control
                                    : ir_not(b, control));
        else if (!is_uniform(op->operands[0]))
            narrow_slice(slice, ir_lt(b, rewritten(&slice->r, loop_index(op)), control));
    }
    narrow_slice(slice, value_in_slice(slice, tap->sites.items[0]->operands[ACCESS_GUARD]));
    for (int i = 0; i < tap->sites.count; i++) {
        Value *term = value_in_slice(slice, tap->sites.items[i]->operands[ACCESS_VALUE]);
        Value *sum = ir_get_variable(b, sums[i]);
        const Op *product = defined_by(term, OP_MUL);
        ir_set_variable(b, sums[i],
                        product
                            ? ir_ternary(b, OP_FMA, product->operands[0], product->operands[1], sum)
                            : ir_add(b, sum, term));
    }
    while (b->region != slice->start)
        ir_end(b, NO_VALUES);
}

Values new_sums(Builder *b, const ElementLayout *layout)
{
    Values sums = {0};
    LIST_EACH (real, layout->reals) {
        Value *sum = ir_name(ir_variable(b, ir_zero(b, real->type)), "sum");
        LIST_PUSH(b->arena, sums, sum);
    }
    return sums;
}

Values sums_for_sites(Builder *b, const Tap *tap, Values sums)
{
    int count = tap->sites.count;
    Values picked = {NEW_ARRAY(b->arena, Value *, count), count, count};
    for (int site = 0; site < count; site++)
        for (int i = 0; i < sums.count; i++)
            if (tap->target->layout->reals.items[i].derivative_offset ==
                tap->sites.items[site]->as.access.offset)
                picked.items[site] = sums.items[i];
    return picked;
}

Values share_at(const Transposition *t, const Tap *tap, Value *const position[AXES])
{
    Builder *b = t->v->b;
    Values sums = new_sums(b, tap->target->layout);
    Slice slice = begin_slice(t);
    replace_all(&slice.r, t->draft->regions[0]->arguments.items, position, AXES);
    finish_slice(&slice, tap, sums_for_sites(b, tap, sums).items);
    return values_of_sums(b, sums);
}

Values values_of_sums(Builder *b, Values sums)
{
    LIST_EACH (sum, sums)
        *sum = ir_get_variable(b, *sum);
    return sums;
}
