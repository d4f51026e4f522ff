/* The loads and look-ups of narrow lanes. */
#include "ir/analysis/affine.h"
#include "ir/cpu/narrow.h"
#include "sk_abi.h"

enum { MAX_HALVINGS = 2, LONGEST_REACH = 1 << 12 };

bool follows_x(const Variance *variance, Value *subscript, Run *run)
{
    Affine form = affine_of(subscript);
    const Term *moving = NULL;
    LIST_EACH (term, form) {
        if (!term->variable || !moves(variance, term->variable))
            continue;
        if (moving || term->factors[0] || !is_close_run(term->scale, run->element_size))
            return false;
        moving = term;
    }
    if (!moving || form.has_cancelled)
        return false;
    run->step = (int)moving->scale;
    const Op *shift = moving->variable->op;
    if (!shift)
        return position_axis(moving->variable) == 0;
    if (shift->code != OP_SHR && shift->code != OP_USHR)
        return false;
    int64_t constant, count = shift->operands[1]->facts.low;
    const Value *x = split_constant(shift->operands[0], &constant);
    if (!x || position_axis(x) != 0 || !is_constant(shift->operands[1]) || count < 1 ||
        count > MAX_HALVINGS || constant > LONGEST_REACH || constant < -LONGEST_REACH)
        return false;
    run->halvings = (int)count;
    run->phase = (int)(constant & ((1 << count) - 1));
    return true;
}

static bool holds_bytes(const Array *table)
{
    for (int i = 0; i < table->count; i++)
        if (table->bits[i] > UINT8_MAX)
            return false;
    return table->type == IR_I32;
}

Value *lookup_index(const Variance *variance, const Op *op)
{
    if (op->code == OP_GET) {
        Value *index = op->operands[1];
        bool is_short = is_table_use(op) && fits_bits(index->facts, 8, false);
        return is_short && holds_bytes(&op->operands[0]->op->as.array) ? index : NULL;
    }
    Value *index = op->operands[ACCESS_X];
    if (op->code != OP_LOAD || op->as.access.element_size != 1 ||
        follows_x(variance, index, &(Run){.element_size = 1}))
        return NULL;
    const Op *rule = index->op;
    if (rule && op_has(rule, EDGE_RULE) && rule->operands[1]->op &&
        rule->operands[1]->op->code == OP_QUERY &&
        rule->operands[1]->op->operands[0] == op->operands[ACCESS_STREAM] &&
        rule->operands[1]->op->as.query.axis == 0)
        index = rule->operands[0];
    return fits_bits(index->facts, 8, false) && index->facts.high >= BLOCK - 1 ? index : NULL;
}

static Value *row_of(Strip *s, const Op *access)
{
    Builder *b = s->w->b;
    Value *stream = access->operands[ACCESS_STREAM];
    Value *pointer = ir_op(b, OP_ADDRESS, IR_POINTER, VALUES(stream), NULL);
    for (int axis = AXES - 1; axis > 0; axis--) {
        Value *stride = ir_query(b, stream, STREAM_STRIDE, axis);
        Value *index = rewritten(&s->scalars, access->operands[ACCESS_X + axis]);
        /* A row that needs no rule is given it all the same, to be seen as its neighbours' row. */
        const Op *rule = axis == 1 ? map_get(&s->plan->row_rules, stream) : NULL;
        if (rule && s->plan->rows > 1 && position_axis(access->operands[ACCESS_Y]) == 1)
            index = ir_binary(b, rule->code, index, ir_extent(b, stream, 1));
        pointer = advance_pointer(b, pointer, ir_extend(b, index), stride);
    }
    return pointer;
}

Run run_of(Strip *s, const Op *access, int vector)
{
    Builder *b = s->w->b;
    int size = access->as.access.element_size;
    Run run = {.element_size = size, .per_block = BLOCK * 8 / s->plan->narrowest};
    follows_x(&s->plan->variance, access->operands[ACCESS_X], &run);
    int64_t constant;
    Value *x = rewritten(&s->scalars, access->operands[ACCESS_X]);
    Value *rest = split_constant(x, &constant);
    bool is_near = rest && constant > -LONGEST_REACH && constant < LONGEST_REACH;
    run.pointer = row_of(s, access);
    run.pointer = advance_pointer(b, run.pointer, is_near ? rest : x, ir_i32(b, size));
    run.element_size /= s->plan->channels;
    int skipped = vector * narrow_lanes(s->plan, s->w->lanes) >> run.halvings;
    run.offset = (is_near ? (int)constant * size : 0) + skipped * run.step * run.element_size;
    return run;
}

static void prefetch_run(Strip *s, const Run *run)
{
    int bytes = narrow_lanes(s->plan, s->w->lanes) * run->step * run->element_size >> run->halvings;
    for (int at = 0; at < bytes; at += CACHE_LINE)
        prefetch_line(s->w, run->pointer, (run->offset + at + BLOCK) & -CACHE_LINE);
}

/* A shuffle can widen a field as it picks it out. */
int loaded_bits(const Strip *s, const Op *op, int wanted)
{
    if (lookup_index(&s->plan->variance, op))
        return 8;
    int size = memory_size(op->as.access.type);
    Run run = {.element_size = op->as.access.element_size};
    follows_x(&s->plan->variance, op->operands[ACCESS_X], &run);
    bool is_plain = run.step * run.element_size == size * s->plan->channels && !run.halvings;
    return is_plain || wanted < 8 * size ? 8 * size : wanted;
}

static Value *table_block(Strip *s, const Op *op, int first)
{
    if (op->code == OP_GET) {
        const Array *table = &op->operands[0]->op->as.array;
        uint8_t bytes[MAX_VECTOR];
        for (int i = 0; i < MAX_VECTOR; i++)
            bytes[i] =
                first + i % BLOCK < table->count ? (uint8_t)table->bits[first + i % BLOCK] : 0;
        return constant_bytes(s->w, bytes);
    }
    Attributes as = {0};
    as.blocks.size = BLOCK;
    for (int k = 0; k < COUNT_OF(as.blocks.at); k++)
        as.blocks.at[k] = first;
    return share_lane_load(s->w, OP_LOAD_BLOCKS, VALUES(row_of(s, op)), &as, IR_I32, false);
}

/* A shuffle looks in 16 entries, and gives 0 for the lanes whose entry is elsewhere. */
static Value *look_up(Strip *s, const Op *op, Value *index, int part)
{
    Builder *b = s->w->b;
    Value *indices = part_of(s, index, 8, part), *found = NULL;
    int count = (int)index->facts.high + 1, last = count > BLOCK ? count - BLOCK : 0;
    for (int start = 0; start < count; start += BLOCK) {
        int first = start < last ? start : last;
        Value *near = indices;
        if (first)
            near = packed(s->w, OP_PACKED_SUB, 8, near, repeated(s, ir_i32(b, first), 8));
        if (last && s->w->launch->as.launch->simd != SK_SIMD_NEON)
            near = packed(s->w, OP_SATURATED_UADD, 8, near,
                          repeated(s, ir_i32(b, NO_BYTE - BLOCK), 8));
        Value *entries = packed(s->w, OP_SHUFFLE_BYTES, 8, table_block(s, op, first), near);
        found = found ? ir_or(b, found, entries) : entries;
    }
    return found;
}

Value *load_part(Strip *s, const Op *op, int bits, int part)
{
    Value *index = lookup_index(&s->plan->variance, op);
    if (index)
        return look_up(s, op, index, part);
    int count = part_count(s, bits);
    Run run = run_of(s, op, part / count);
    prefetch_run(s, &run);
    return load_field(s->w, &run, op->as.access.offset, op->as.access.type, bits, part % count,
                      op->code == OP_LOAD);
}
