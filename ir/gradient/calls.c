/* A helper that stays a function gets a second one: from its arguments and the adjoints of its
 * floating results, to those of its floating arguments. */
#include "ir/gradient/reversal.h"
#include "ir/passes/passes.h"

static Subroutine *derive_callee(const Reversal *caller, const Subroutine *callee)
{
    Arena *arena = caller->arena;
    const Function *primal = callee->function;
    Subroutine *reverse =
        subroutine_create(primal->module, primal->entry,
                          arena_format(primal->module->arena, "d_%s", callee->written_name));
    Builder *b = builder_start(reverse->function);
    int count = callee->parameters.count;
    bool *is_named = NEW_ARRAY(arena, bool, count);
    Reversal v = {caller->derivation,
                  b,
                  arena,
                  .arguments = NEW_ARRAY(arena, Value *, count),
                  .seeds = NEW_ARRAY(arena, Value *, callee->results.count),
                  .adjoints = NEW_ARRAY(arena, Adjoint, primal->value_count)};
    for (int i = 0; i < count; i++) {
        v.arguments[i] = ir_parameter(b, callee->parameters.items[i]);
        is_named[i] = is_float(callee->parameters.items[i]);
    }
    for (int i = 0; i < callee->results.count; i++)
        if (is_float(callee->results.items[i]))
            v.seeds[i] = ir_parameter(b, callee->results.items[i]);
    v.is_active = find_activity(arena, primal, is_named);
    Rewriter r = {.b = b};
    reverse_region(&v, &r, primal->body, NULL);
    REGION_EACH (op, primal->body)
        if (op->code == OP_ARGUMENT && is_float(op->results[0]->type))
            ir_return(b, adjoint_or_zero(&v, &r, op->results[0]));
    builder_finish(b);
    simplify(reverse->function);
    measure_subroutine(reverse);
    return reverse;
}

void reverse_call(Reversal *v, const Rewriter *r, const Op *call)
{
    const Subroutine *callee = call->as.call.callee;
    Subroutine *reverse = map_get(&v->derivation->reverses, callee);
    if (!reverse) {
        reverse = derive_callee(v, callee);
        map_set(v->arena, &v->derivation->reverses, callee, reverse);
    }
    Values arguments = rewritten_all(r, call->operands, call->operand_count);
    for (int i = 0; i < call->result_count; i++)
        if (is_float(call->results[i]->type))
            LIST_PUSH(v->arena, arguments, adjoint_or_zero(v, r, call->results[i]));
    Value **results = ir_call(v->b, reverse, arguments, 0)->results;
    for (int i = 0; i < call->operand_count; i++)
        if (is_float(call->operands[i]->type))
            contribute(v, r, call->operands[i], (Adjoint){*results++, .is_masked = true});
}

void finish_callees(Arena *arena, const Region *body)
{
    Subroutines callees = callees_in(arena, body);
    LIST_EACH (callee, callees) {
        if (!(*callee)->function->keeps_slopes)
            continue;
        (*callee)->function->keeps_slopes = false;
        rewrite_function((*callee)->function, NULL, NULL);
        measure_subroutine(*callee);
    }
}
