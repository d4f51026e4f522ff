/* A pipeline that fuses differently on a GPU has one body for GPUs and one for the CPU. */
#ifndef IR_FUSION_DEVICES_H
#define IR_FUSION_DEVICES_H

#include "ir/ir.h"

void split_by_device(Function *function);

/* The targets that the branches around `op` rule out. */
int ruled_out_targets(const Op *op);

#endif
