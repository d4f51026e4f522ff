#include "ir/plan/variants.h"

void begin_variant(Variants *variants, Value *condition)
{
    Builder *b = variants->b;
    variants->done = variants->done ? variants->done : ir_bool(b, false);
    ir_begin_if(b, ir_and(b, ir_not(b, variants->done), condition));
}

void end_variant(Variants *variants, Value *ran)
{
    ir_next_region(variants->b, VALUES(ran));
    variants->done = ir_end(variants->b, VALUES(variants->done))[0];
}

Variants begin_variants(Variants *variants, Value *condition)
{
    begin_variant(variants, condition);
    return (Variants){variants->b, ir_bool(variants->b, false)};
}

const char *variant_name(const Builder *b, const Op *operation, const char *variant)
{
    return arena_format(b->function->module->arena, "%s_%s", operation->as.operation.name, variant);
}
