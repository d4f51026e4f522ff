/* Calls across lanes. The callee takes and gives whole vectors. One that is not pure also takes the
 * mask, last, since an idle lane's arguments might keep it going for ever. */
#include "ir/cpu/widen.h"
#include "ir/subroutine.h"

void widen_call(Widener *w, Instance *instance, const Op *op)
{
    Builder *b = w->b;
    Values operands = {0};
    for (int i = 0; i < op->operand_count; i++)
        LIST_PUSH(b->arena, operands, lane_operand(w, lanes_of(instance, op->operands[i])));
    if (op->code == OP_APPLY) {
        Value *result = ir_op(b, OP_APPLY, op->results[0]->type, operands, &op->as);
        bind_lanes(w, instance, op->results[0], (Lanes){.value = result});
        return;
    }
    LIST_PUSH(b->arena, operands, as_vector(w, (Lanes){.value = instance->mask}));
    const Op *call = ir_call(b, op->as.call.callee, operands, w->lanes);
    for (int i = 0; i < op->result_count; i++)
        bind_lanes(w, instance, op->results[i], (Lanes){.value = call->results[i]});
}

Values widen_callee(Builder *b, const Subroutine *callee, Values arguments)
{
    Widener w = {.b = b, .lanes = b->function->callee->lanes, .condition = ir_bool(b, true)};
    Instance instance = {.arguments = NEW_ARRAY(b->arena, Lanes, arguments.count)};
    instance.mask = callee->is_pure ? NULL : ir_parameter(b, IR_BOOL);
    instance.may_be_idle = !callee->is_pure;
    w.lane_index = ir_emit(b, OP_LANE_INDEX, NO_VALUES, NULL, 1, IR_I32, w.lanes)->results[0];

    ir_begin(b, OP_LAUNCH, NO_VALUES, NULL);
    for (int i = 0; i < arguments.count; i++) {
        ir_add_argument(b, arguments.items[i]->type, 0);
        instance.arguments[i].value = arguments.items[i];
    }
    const Op *draft = ir_end_draft(b, inline_callee(b, callee, b->region->arguments.items));
    widen_region(&w, draft->regions[0], &instance, 1);
    Values results = {0};
    for (int i = 0; i < callee->results.count; i++)
        LIST_PUSH(b->arena, results, as_vector(&w, instance.yields[i]));
    return results;
}
