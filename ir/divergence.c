/* Dependence on the thread flows from operands to results until nothing changes. Memory that
 * threads share is taken to read the same for all of them at one address. */
#include "ir/divergence.h"

#include <stdlib.h>

typedef struct {
    IdRange ids;
    bool *varies; /* by id; of a private array, whether its contents do */
    bool has_changed;
    int targets;
    const Op *fault;
} Divergence;

static bool *flag_of(const Divergence *d, const Value *value)
{
    int index = value->id - d->ids.first;
    return !is_constant(value) && index >= 0 && index < d->ids.count ? &d->varies[index] : NULL;
}

static bool varies(const Divergence *d, const Value *value)
{
    const bool *flag = flag_of(d, value);
    return flag && *flag;
}

static void mark(Divergence *d, const Value *value, bool does_vary)
{
    bool *flag = flag_of(d, value);
    if (flag && does_vary && !*flag)
        *flag = d->has_changed = true;
}

static void flow(Divergence *d, const Region *region, bool is_divergent);

static void flow_through_control(Divergence *d, const Op *op, bool is_divergent)
{
    const Region *body = op->regions[0];
    int first = op->code == OP_FOR;
    for (int i = first; i < op->operand_count && is_loop(op); i++)
        mark(d, body->arguments.items[i],
             varies(d, op->operands[i]) || varies(d, body->yields.items[i - first]));
    bool parts = varies(d, op->code == OP_WHILE ? body->arguments.items[0] : op->operands[0]);
    for (int k = 0; k < op->region_count; k++) {
        flow(d, op->regions[k], is_divergent || parts);
        for (int i = 0; i < op->result_count; i++)
            mark(d, op->results[i],
                 parts || varies(d, is_loop(op) ? body->arguments.items[first + i]
                                                : op->regions[k]->yields.items[i]));
    }
}

static void flow(Divergence *d, const Region *region, bool is_divergent)
{
    REGION_EACH (op, region) {
        if (op->region_count) {
            flow_through_control(d, op, is_divergent);
            continue;
        }
        bool does_vary =
            op_has(op, COOPERATES) || op->code == OP_ATOMIC || op->code == OP_ARRAY_ATOMIC;
        for (int i = 0; i < op->operand_count; i++)
            does_vary |= varies(d, op->operands[i]);
        for (int i = 0; i < op->result_count; i++)
            mark(d, op->results[i], does_vary);
        if (op->code == OP_SET && op->operands[0]->op->as.array.space == SPACE_PRIVATE)
            mark(d, op->operands[0], does_vary || is_divergent);
        if (is_divergent && op_has(op, COOPERATES) &&
            (op->code == OP_BARRIER || d->targets != TARGET_CUDA))
            d->fault = op;
    }
}

static bool has_meetings(const Region *region)
{
    REGION_WALK (op, region)
        if (op_has(op, COOPERATES))
            return true;
    return false;
}

const Op *find_divergent_meeting(const Op *launch)
{
    const Region *body = launch->regions[0];
    if (launch->as.launch->threads == 1 || !has_meetings(body))
        return NULL;
    Divergence d = {ids_defined_in(launch->regions, 1), .targets = launch->as.launch->targets};
    d.varies = checked_calloc((size_t)d.ids.count, sizeof *d.varies);
    mark(&d, body->arguments.items[1], true);
    while (d.has_changed && !d.fault) {
        d.has_changed = false;
        flow(&d, body, false);
    }
    free(d.varies);
    return d.fault;
}
