/* Gives each call the form of its callee that a printer can print: a scalar one, which the host and
 * every device share, or one for each instruction set. The APPLYs of one call become one CALL. */
#include "ir/cpu/widen.h"
#include "ir/passes/passes.h"
#include "ir/subroutine.h"

/* A shield needs a number from the host, so in a callee that becomes one more parameter. */
static void take_units_as_parameter(Subroutine *form)
{
    int last = form->parameters.count;
    REGION_WALK (op, form->function->body) {
        if (op->code != OP_DEVICE)
            continue;
        op->code = OP_ARGUMENT;
        op->as.argument.parameter = last;
        if (form->parameters.count == last)
            LIST_PUSH(form->function->module->arena, form->parameters, IR_I32);
    }
}

static Subroutine *make_form(const Subroutine *callee, int simd, int lanes)
{
    const Function *original = callee->function;
    Subroutine *form = subroutine_create(original->module, original->entry, callee->written_name);
    form->simd = simd;
    form->lanes = lanes;
    form->uses_double = callee->uses_double;
    Builder *b = builder_start(form->function);
    Values arguments = {0};
    LIST_EACH (type, callee->parameters)
        LIST_PUSH(b->arena, arguments, ir_parameter(b, *type));
    Values results =
        lanes ? widen_callee(b, callee, arguments) : inline_callee(b, callee, arguments.items);
    LIST_EACH (result, results)
        ir_return(b, *result);
    builder_finish(b);
    legalise(form->function);
    if (!lanes)
        shield(form->function);
    link_calls(form->function);
    take_units_as_parameter(form);
    verify_function(form->function, "link");
    return form;
}

static Subroutine *form_for(const Function *caller, const Op *call)
{
    Subroutine *callee = call->as.call.callee;
    int lanes = call->results[0]->lanes;
    int simd = !lanes           ? 0
               : caller->callee ? caller->callee->simd
                                : enclosing_launch(call)->as.launch->simd;
    LIST_EACH (form, callee->forms)
        if ((*form)->simd == simd && (*form)->lanes == lanes)
            return *form;
    Subroutine *form = make_form(callee, simd, lanes);
    LIST_PUSH(caller->module->arena, callee->forms, form);
    return form;
}

static Op *call_form(Builder *b, Subroutine *form, Values arguments)
{
    if (arguments.count < form->parameters.count)
        LIST_PUSH(b->arena, arguments, ir_device(b, DEVICE_UNITS));
    return ir_call(b, form, arguments, form->lanes);
}

/* The context maps a shared APPLY, which stands for a form and its arguments, to their CALL. */
static bool link_call(Rewriter *r, Op *op)
{
    if (!is_call(op))
        return false;
    Builder *b = r->b;
    Subroutine *form = form_for(b->function, op);
    Values arguments = rewritten_all(r, op->operands, op->operand_count);
    if (op->code == OP_CALL) {
        replace_all(r, op->results, call_form(b, form, arguments)->results, op->result_count);
        return true;
    }
    Attributes as = {0};
    as.call.callee = form;
    const Value *key = ir_op(b, OP_APPLY, IR_BOOL, arguments, &as);
    Op *call = map_get(r->context, key);
    if (!call || !call->parent->is_open) {
        call = call_form(b, form, arguments);
        map_set(b->arena, r->context, key, call);
    }
    replace(r, op->results[0], call->results[op->as.call.result]);
    return true;
}

void link_calls(Function *function)
{
    rewrite_if_any(function, is_call, link_call, &(Map){0});
}
