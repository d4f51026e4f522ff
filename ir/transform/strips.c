/* for (s < strips) for (i < min(width, end - width * s)) f(width * s + i) is one loop. */
#include "ir/analysis/nest.h"
#include "ir/transform/loops.h"

enum { MAX_BODY_OPS = 2000 };

typedef struct {
    Builder *b;
    const Op *outer, *inner;
    Value *width;
    Map visited;
} Strips;

static Value *coefficient_of(Builder *b, const Affine *form, const Value *variable)
{
    Affine coefficient = {0};
    LIST_EACH (term, *form) {
        Affine one = {{*term}, .count = 1};
        one.items[0].variable = NULL;
        if (term->variable == variable)
            add_affine(&coefficient, &one, 1);
    }
    return emit_affine(b, &coefficient);
}

static bool are_equal(Value *x, Value *y)
{
    Affine first = affine_of(x), second = affine_of(y);
    return same_terms(&first, &second) && first.constant == second.constant;
}

static bool sees_only_sum(Strips *s, Value *value);

static bool op_sees_only_sum(Strips *s, const Op *op)
{
    bool does = true;
    for (int i = 0; i < op->operand_count && does; i++)
        does = sees_only_sum(s, op->operands[i]);
    for (int i = 0; i < op->region_count; i++)
        LIST_EACH (yield, op->regions[i]->yields)
            does = does && sees_only_sum(s, *yield);
    return does;
}

/* Whether the two indices reach `value` only as width * s + i. */
static bool sees_only_sum(Strips *s, Value *value)
{
    Builder *b = s->b;
    if (!is_defined_in(value, s->outer->regions[0]) || map_get(&s->visited, value))
        return true;
    map_set(b->arena, &s->visited, value, value);
    if (value->type != IR_I32)
        return !value->op || op_sees_only_sum(s, value->op);
    Affine form = affine_of(value);
    Value *within = ir_mul(b, coefficient_of(b, &form, loop_index(s->inner)), s->width);
    bool does = are_equal(within, coefficient_of(b, &form, loop_index(s->outer)));
    LIST_EACH (term, form)
        if (does && term->variable && term->variable->op)
            does = term->variable == value ? op_sees_only_sum(s, value->op)
                                           : sees_only_sum(s, term->variable);
    return does;
}

static bool body_sees_only_sum(Strips *s)
{
    const Region *body = s->inner->regions[0];
    bool does = true;
    LIST_EACH (yield, body->yields)
        does = does && sees_only_sum(s, *yield);
    REGION_WALK (op, body)
        if (op->region_count || op_has(op, EFFECT))
            does = does && op_sees_only_sum(s, op);
    return does;
}

/* NULL unless the inner count is the width, or less where some end comes first. */
static Value *count_all(Strips *s, Tests *tests, Value *strips, Value **condition)
{
    Builder *b = s->b;
    CountLimits limits = find_count_limits(&tests->bounder, s->inner->operands[0]);
    *condition = limits.holds;
    LIST_EACH (limit, limits)
        if (!has_variables(limit) && !s->width)
            s->width = emit_affine(b, limit);
    if (!s->width || is_integer_constant(limits.holds, 0))
        return NULL;
    Value *all = ir_mul(b, ir_extend(b, strips), ir_extend(b, s->width));
    also(b, condition, ir_lt(b, ir_i32(b, 0), s->width));
    also(b, condition, lies_within(b, (Range){all, all, true}, 0, INT32_MAX));
    Value *count = ir_assume(b, ir_narrow(b, all), 0, INT32_MAX);
    LIST_EACH (limit, limits) {
        Affine end = without_variable(limit, loop_index(s->outer));
        if (!has_variables(limit) && emit_affine(b, limit) == s->width)
            continue;
        Value *fall = ir_unary(b, OP_NEG, coefficient_of(b, limit, loop_index(s->outer)));
        if (has_variables(&end) || !are_equal(fall, s->width))
            return NULL;
        also(b, condition, never_wraps(&tests->bounder, &end));
        count = ir_min(b, count, ir_with(b, OP_MAX, emit_affine(b, &end), 0));
    }
    return count;
}

bool merge_strips(Rewriter *r, Tests *tests, const Op *loop)
{
    Builder *b = r->b;
    Strips s = {b, loop, .inner = perfectly_nested(loop)};
    Value *strips = loop->operands[0], *condition;
    if (!s.inner || !is_uniform(strips) || region_size(loop->regions[0]) > MAX_BODY_OPS)
        return false;
    Value *count = count_all(&s, tests, strips, &condition);
    if (!count || !body_sees_only_sum(&s) || !assume(tests, condition))
        return false;
    Op *merged = ir_begin_for(b, count, rewritten_all(r, loop->operands + 1, loop->result_count));
    merged->as = loop->as;
    Values arguments = merged->regions[0]->arguments;
    replace_all(r, loop->regions[0]->arguments.items, arguments.items, arguments.count);
    replace(r, loop_index(loop), ir_i32(b, 0));
    for (Op *op = loop->regions[0]->first; op != s.inner; op = op->next)
        rewrite_op(r, op);
    replace_all(r, loop->results, ir_end(b, inline_region(r, s.inner->regions[0], arguments.items)),
                loop->result_count);
    return true;
}
