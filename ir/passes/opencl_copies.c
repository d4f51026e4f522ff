#include "ir/passes/opencl_copies.h"

typedef struct {
    bool (*differs)(const Op *launch);
    OpenclForm *form;
} Splitter;

Op *begin_launch_copy(const Rewriter *outer, const Op *old, int target)
{
    Launch launch = *old->as.launch;
    launch.targets = target;
    Values operands = rewritten_all(outer, old->operands, old->operand_count);
    Values overwritten = {operands.items + 2, operands.count - 2, 0};
    return ir_begin_launch(outer->b, launch, operands.items[0], operands.items[1], overwritten);
}

static Value *cuda_form(const Rewriter *outer, const Op *old)
{
    const Op *copy = begin_launch_copy(outer, old, TARGET_CUDA);
    Rewriter r = {.b = outer->b, .outer = outer};
    inline_region(&r, old->regions[0], copy->regions[0]->arguments.items);
    return ir_end(outer->b, NO_VALUES)[0];
}

static bool needs_copy(const Splitter *splitter, const Op *op)
{
    return op->code == OP_LAUNCH && (op->as.launch->targets & TARGET_OPENCL) &&
           splitter->differs(op);
}

static bool split_launch(Rewriter *r, Op *op)
{
    const Splitter *splitter = r->context;
    if (!needs_copy(splitter, op))
        return false;
    Builder *b = r->b;
    if (!(op->as.launch->targets & TARGET_CUDA)) {
        replace(r, op->results[0], splitter->form(r, op));
        return true;
    }
    ir_begin_if(b, ir_device(b, DEVICE_IS_CUDA));
    Value *ran = cuda_form(r, op);
    ir_next_region(b, VALUES(ran));
    ran = splitter->form(r, op);
    replace(r, op->results[0], ir_end(b, VALUES(ran))[0]);
    return true;
}

void give_opencl_copies(Function *function, bool (*differs)(const Op *launch), OpenclForm *form)
{
    Splitter splitter = {differs, form};
    REGION_WALK (op, function->body)
        if (needs_copy(&splitter, op)) {
            rewrite_function(function, split_launch, &splitter);
            return;
        }
}
