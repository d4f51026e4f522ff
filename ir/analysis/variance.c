/* One forward walk, repeated for a loop until its carried values settle. */
#include "ir/analysis/variance.h"

int varies(const Variance *variance, const Value *value)
{
    int at = value->id - variance->ids.first;
    return at >= 0 && at < variance->ids.count ? variance->masks[at] : 0;
}

static bool widen(Variance *v, const Value *value, int mask)
{
    unsigned char *known = &v->masks[value->id - v->ids.first];
    bool changed = (mask & ~*known) != 0;
    *known |= (unsigned char)mask;
    return changed;
}

static bool visit_region(Variance *v, const Region *region);

static bool visit_control(Variance *v, const Op *op)
{
    int first = op->code == OP_FOR;
    bool changed = false;
    if (first)
        changed |= widen(v, op->regions[0]->arguments.items[0], VARIES_TURN);
    for (int i = 0; i < op->result_count && is_loop(op); i++) {
        int mask = VARIES_STATE | varies(v, op->operands[first + i]) |
                   varies(v, op->regions[0]->yields.items[i]);
        changed |= widen(v, op->regions[0]->arguments.items[first + i], mask);
    }
    for (int k = 0; k < op->region_count; k++)
        changed |= visit_region(v, op->regions[k]);
    int control =
        varies(v, op->code == OP_WHILE ? op->regions[0]->arguments.items[0] : op->operands[0]);
    for (int i = 0; i < op->result_count; i++) {
        int mask =
            control | (is_loop(op) ? varies(v, op->regions[0]->arguments.items[first + i]) : 0);
        for (int k = 0; k < op->region_count; k++)
            mask |= varies(v, op->regions[k]->yields.items[i]);
        changed |= widen(v, op->results[i], mask);
    }
    return changed;
}

static bool visit_region(Variance *v, const Region *region)
{
    bool changed = false;
    REGION_EACH (op, region) {
        if (op->region_count) {
            changed |= visit_control(v, op);
            continue;
        }
        int mask =
            op_has(op, PURE | STABLE) || is_table_use(op) ? 0 : VARIES_POSITION | VARIES_STATE;
        for (int i = 0; i < op->operand_count; i++)
            mask |= varies(v, op->operands[i]);
        for (int i = 0; i < op->result_count; i++)
            changed |= widen(v, op->results[i], mask);
    }
    return changed;
}

Variance find_variance(Arena *arena, const Op *operation)
{
    IdRange ids = ids_defined_in(operation->regions, 1);
    Variance v = {NEW_ARRAY(arena, unsigned char, ids.count), ids};
    for (int axis = 0; axis < AXES; axis++)
        widen(&v, operation->regions[0]->arguments.items[axis], 1 << axis);
    while (visit_region(&v, operation->regions[0]))
        continue;
    return v;
}
