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
    return (Slice){t, {.b = t->v->b, .hook = skip_addition}, .start = t->v->b->region};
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
        replace(r, value, load_spill(slice->t, r, value, slice->is_inside));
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

static bool tests_only_ranges(const Value *guard)
{
    const Op *both = defined_by(guard, OP_AND), *test = defined_by(guard, OP_IN_RANGE);
    if (both)
        return tests_only_ranges(both->operands[0]) && tests_only_ranges(both->operands[1]);
    return is_uniform(guard) || (test && is_affine_subscript(test->operands[0]));
}

static Value *padded_factor(const Transposition *t, const Op *site, int axes)
{
    const Op *product = defined_by(site->operands[ACCESS_VALUE], OP_MUL);
    if (!product || map_get(&t->spills, product->results[0]))
        return NULL;
    int side = varies(&t->variance, product->operands[0]) & axes ? 0 : 1;
    Value *factor = product->operands[side];
    if (!(varies(&t->variance, factor) & axes) ||
        (varies(&t->variance, product->operands[!side]) & (axes | VARIES_STATE)))
        return NULL;
    if (map_get(&t->spills, factor))
        return factor;
    const Op *load = defined_by(factor, OP_LOAD);
    for (int i = ACCESS_X; load && i <= ACCESS_W; i++)
        if (!is_affine_subscript(load->operands[i]))
            return NULL;
    return load && tests_only_ranges(load->operands[ACCESS_GUARD]) ? factor : NULL;
}

bool pad_with_zeros(Slice *slice, const Tap *tap, int axes, Value *is_inside)
{
    const Transposition *t = slice->t;
    Rewriter *r = &slice->r;
    for (int i = 0; i + 1 < tap->path.count; i++)
        if (tap->path.items[i]->code != OP_FOR || !is_uniform(tap->path.items[i]->operands[0]))
            return false;
    LIST_EACH (site, tap->sites)
        if (!padded_factor(t, *site, axes) || !tests_only_ranges((*site)->operands[ACCESS_GUARD]))
            return false;
    slice->is_inside = is_inside;
    LIST_EACH (site, tap->sites) {
        Value *factor = padded_factor(t, *site, axes);
        if (map_get(&t->spills, factor))
            continue;
        for (int i = 0; i < factor->op->operand_count; i++)
            value_in_slice(slice, factor->op->operands[i]);
        Value *own = rewritten(r, factor->op->operands[ACCESS_GUARD]);
        copy_under_guard(r, factor->op, ir_and(r->b, own, is_inside));
    }
    return true;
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
