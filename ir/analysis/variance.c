/* Bits flow from operands to results until nothing changes. A loop that some elements leave early
 * makes a carried value vary only if it is wanted afterwards: until then those still inside agree
 * on it. */
#include "ir/analysis/variance.h"

enum { FIRST_LOOP_BIT = 8, LOOP_BITS = 22, FEW_OPS = 6 };

typedef struct {
    Variance variance;
    Sources sources;
    int all; /* the arguments' bits */
    bool has_changed;
} Flow;

static int slot_of(const Variance *variance, const Value *value)
{
    int at = value->id - variance->ids.first;
    return at >= 0 && at < variance->ids.count ? at : -1;
}

int varies(const Variance *variance, const Value *value)
{
    int at = slot_of(variance, value);
    return at < 0 ? 0 : variance->masks[at];
}

bool has_users(const Variance *variance, const Value *value)
{
    int at = slot_of(variance, value);
    return at >= 0 && variance->is_used[at];
}

int loop_bit(const Op *loop)
{
    int depth = loop->parent->depth;
    return 1 << (FIRST_LOOP_BIT + (depth < LOOP_BITS ? depth : LOOP_BITS));
}

Value *control_of(const Op *op)
{
    return op->code == OP_WHILE ? op->regions[0]->arguments.items[0] : op->operands[0];
}

bool is_uniform(const Value *value)
{
    for (const Region *region = value->region; region && region->owner;
         region = region->owner->parent)
        if (is_stream_operation(region->owner) || region->owner->code == OP_LAUNCH)
            return false;
    return true;
}

static bool follows_within(const Value *value, const Value *source, int depth)
{
    const Op *op = value->op;
    if (!op || depth == 0 || value->id <= source->id || !op_has(op, PURE))
        return value == source;
    for (int i = 0; i < op->operand_count; i++)
        if (follows_within(op->operands[i], source, depth - 1))
            return true;
    return false;
}

bool follows_from(const Value *value, const Value *source)
{
    return follows_within(value, source, FEW_OPS);
}

int position_axis(const Value *value)
{
    const Op *owner = value->region && !value->op ? value->region->owner : NULL;
    bool has_position = owner && is_stream_operation(owner) &&
                        (owner->region_count < 2 || value->region != owner->regions[1]);
    return has_position && value->index < AXES ? value->index : -1;
}

Op *loop_counted_by(const Value *value)
{
    Op *owner = value->region && !value->op ? value->region->owner : NULL;
    return owner && owner->code == OP_FOR && value->index == 0 ? owner : NULL;
}

static void add_bits(Flow *f, const Value *value, int bits)
{
    int *known = &f->variance.masks[value->id - f->variance.ids.first];
    f->has_changed |= (bits & ~*known) != 0;
    *known |= bits;
}

static void flow_through_control(Flow *f, const Op *op)
{
    const Variance *v = &f->variance;
    int control = varies(v, control_of(op)), first = op->code == OP_FOR;
    int turn = f->sources.turn && is_loop(op) ? f->sources.turn | loop_bit(op) : 0;
    control |= control ? f->sources.masked : 0;
    if (first)
        add_bits(f, op->regions[0]->arguments.items[0], turn);
    for (int i = 0; i < op->result_count; i++) {
        int bits = varies(v, op->regions[0]->yields.items[i]);
        if (op->code == OP_IF) {
            add_bits(f, op->results[i],
                     bits | control | varies(v, op->regions[1]->yields.items[i]));
            continue;
        }
        bits |= varies(v, op->operands[first + i]) | f->sources.state;
        bits |= has_users(v, op->results[i]) ? control : 0;
        add_bits(f, op->regions[0]->arguments.items[first + i], bits | turn);
        add_bits(f, op->results[i], bits);
    }
}

static int own_bits(const Flow *f, const Op *op)
{
    if (op_has(op, PURE | STABLE) || is_table_use(op))
        return 0;
    bool is_private = op->code == OP_ARRAY || op->code == OP_ATOMIC || op->code == OP_CALL;
    return f->sources.state | (is_private || f->sources.state ? f->all : 0);
}

static void flow(Flow *f, const Region *region)
{
    REGION_EACH (op, region) {
        if (op->code == OP_IF || is_loop(op)) {
            flow_through_control(f, op);
            for (int i = 0; i < op->region_count; i++)
                flow(f, op->regions[i]);
            flow_through_control(f, op);
            continue;
        }
        int bits = own_bits(f, op);
        for (int i = 0; i < op->operand_count; i++)
            bits |= varies(&f->variance, op->operands[i]);
        for (int i = 0; i < op->result_count; i++)
            add_bits(f, op->results[i], bits);
    }
}

static void note_users(Variance *v, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (slot_of(v, values[i]) >= 0)
            v->is_used[slot_of(v, values[i])] = true;
}

Variance find_variance_from(Arena *arena, const Region *region, Sources sources)
{
    IdRange ids = ids_defined_in((Region *const *)&region, 1);
    Flow f = {{NEW_ARRAY(arena, int, ids.count), NEW_ARRAY(arena, bool, ids.count), ids},
              .sources = sources};
    for (int i = 0; i < region->arguments.count; i++) {
        add_bits(&f, region->arguments.items[i], sources.arguments[i]);
        f.all |= sources.arguments[i];
    }
    note_users(&f.variance, region->yields.items, region->yields.count);
    REGION_WALK (op, region) {
        note_users(&f.variance, op->operands, op->operand_count);
        for (int i = 0; i < op->region_count; i++)
            note_users(&f.variance, op->regions[i]->yields.items, op->regions[i]->yields.count);
    }
    do {
        f.has_changed = false;
        flow(&f, region);
    } while (f.has_changed);
    return f.variance;
}

Variance find_variance(Arena *arena, const Op *operation)
{
    static const int POSITION[AXES] = {VARIES_X, VARIES_Y, VARIES_Z, VARIES_W};
    return find_variance_from(arena, operation->regions[0],
                              (Sources){POSITION, .turn = VARIES_TURN, .state = VARIES_STATE});
}
