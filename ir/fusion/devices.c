#include "ir/fusion/devices.h"
#include "ir/rewrite.h"

static bool copy_for_each_device(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    if (op != op->parent->first)
        return true;
    ir_begin_if(b, ir_not(b, ir_device(b, DEVICE_IS_CPU)));
    inline_region(&(Rewriter){.b = b}, op->parent, NULL);
    ir_next_region(b, NO_VALUES);
    inline_region(&(Rewriter){.b = b}, op->parent, NULL);
    ir_end(b, NO_VALUES);
    return true;
}

void split_by_device(Function *function)
{
    rewrite_function(function, copy_for_each_device, NULL);
}

int ruled_out_targets(const Op *op)
{
    for (const Region *region = op->parent; region->owner; region = region->owner->parent) {
        const Op *branch = region->owner;
        const Op *negation = branch->code == OP_IF ? defined_by(branch->operands[0], OP_NOT) : NULL;
        const Op *fact = negation ? defined_by(negation->operands[0], OP_DEVICE) : NULL;
        if (fact && fact->as.device == DEVICE_IS_CPU)
            return region == branch->regions[0] ? TARGET_CPU : TARGET_GPU;
    }
    return 0;
}
