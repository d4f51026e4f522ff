/* Bits flow from operands to results until nothing changes. A loop that some lanes leave early
 * makes a carried value vary only if it is wanted afterwards: until then the lanes still inside
 * agree on it. */
#include "ir/cpu/variation.h"

int variation_of(const Variation *variation, const Value *value)
{
    const int *bits = map_get(&variation->bits, value);
    return bits ? *bits : 0;
}

bool has_users(const Variation *variation, const Value *value)
{
    return map_get(&variation->used, value) != NULL;
}

Value *control_of(const Op *op)
{
    return op->code == OP_WHILE ? op->regions[0]->arguments.items[0] : op->operands[0];
}

static void add_bits(Variation *v, const Value *value, int bits)
{
    bits |= variation_of(v, value);
    if (bits == variation_of(v, value))
        return;
    map_set(v->arena, &v->bits, value, arena_copy(v->arena, &bits, sizeof bits));
    v->has_changed = true;
}

static void flow_through_control(Variation *v, const Op *op)
{
    int control = variation_of(v, control_of(op)), first = op->code == OP_FOR;
    if (control & BY_INSTANCE)
        control |= BY_LANE;
    for (int i = 0; i < op->result_count; i++) {
        int bits = variation_of(v, op->regions[0]->yields.items[i]);
        if (op->code == OP_IF) {
            add_bits(v, op->results[i],
                     bits | control | variation_of(v, op->regions[1]->yields.items[i]));
            continue;
        }
        bits |= variation_of(v, op->operands[first + i]);
        bits |= has_users(v, op->results[i]) ? control : 0;
        add_bits(v, op->regions[0]->arguments.items[first + i], bits);
        add_bits(v, op->results[i], bits);
    }
}

static void flow(Variation *v, const Region *region)
{
    REGION_EACH (op, region) {
        for (int i = 0; i < op->region_count; i++)
            flow(v, op->regions[i]);
        if (op->region_count) {
            flow_through_control(v, op);
            continue;
        }
        bool is_local = op->code == OP_ARRAY && op->as.array.space != SPACE_TABLE;
        int bits = is_local || op->code == OP_ATOMIC || op->code == OP_CALL ? v->all : 0;
        for (int i = 0; i < op->operand_count; i++)
            bits |= variation_of(v, op->operands[i]);
        for (int i = 0; i < op->result_count; i++)
            add_bits(v, op->results[i], bits);
    }
}

static void note_users(Variation *v, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        map_set(v->arena, &v->used, values[i], v);
}

Variation *find_variation(Arena *arena, const Region *region, const int *arguments)
{
    Variation *v = NEW(arena, Variation);
    v->arena = arena;
    for (int i = 0; i < region->arguments.count; i++) {
        add_bits(v, region->arguments.items[i], arguments[i]);
        v->all |= arguments[i];
    }
    note_users(v, region->yields.items, region->yields.count);
    REGION_WALK (op, region) {
        note_users(v, op->operands, op->operand_count);
        for (int i = 0; i < op->region_count; i++)
            note_users(v, op->regions[i]->yields.items, op->regions[i]->yields.count);
    }
    do {
        v->has_changed = false;
        flow(v, region);
    } while (v->has_changed);
    return v;
}
