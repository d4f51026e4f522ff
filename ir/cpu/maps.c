/* Chooses how a map runs on the CPU. */
#include "ir/cpu/cpu.h"

Value *expand_map_for_cpu(Builder *b, const Op *map)
{
    (void)map;
    return ir_bool(b, false);
}
