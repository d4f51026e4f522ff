#include "ir/transform/cases.h"
#include "ir/analysis/variance.h"
#include "ir/streams.h"

enum { MAX_SWITCHED_OPS = 600, SHORTEST_LENGTH = 8 };

static bool steers_a_load(const Op *map, const Value *value)
{
    REGION_WALK (op, map->regions[0])
        for (int i = ACCESS_X; i <= ACCESS_W && op->code == OP_LOAD; i++)
            if (follows_from(op->operands[i], value))
                return true;
    return false;
}

static bool repeats_a_load(const Op *branch)
{
    for (int side = 0; side < 2; side++) {
        REGION_WALK (op, branch->regions[side]) {
            const Op *around = op->code == OP_LOAD ? op->parent->owner : NULL;
            for (; around && around->code != OP_MAP; around = around->parent->owner)
                if (is_loop(around))
                    return true;
        }
    }
    return false;
}

Value *find_switch(const Op *map)
{
    if (region_size(map->regions[0]) > MAX_SWITCHED_OPS)
        return NULL;
    REGION_WALK (op, map->regions[0]) {
        if ((op->code != OP_IF && op->code != OP_SELECT) || !is_uniform(op->operands[0]))
            continue;
        Value *flag = op->operands[0];
        if (op->code == OP_IF ? repeats_a_load(op) : steers_a_load(map, op->results[0]))
            return defined_by(flag, OP_NOT) ? flag->op->operands[0] : flag;
    }
    return NULL;
}

Op *fix_switch(Builder *b, const Op *map, Value *flag, bool truth)
{
    Rewriter r = {.b = b};
    REGION_WALK (op, map->regions[0]) {
        const Op *inverse = op->operand_count ? defined_by(op->operands[0], OP_NOT) : NULL;
        if (inverse && inverse->operands[0] == flag)
            replace(&r, inverse->results[0], ir_bool(b, !truth));
    }
    replace(&r, flag, ir_bool(b, truth));
    Op *draft = draft_op(&r, (Op *)map);
    prune_draft(draft);
    return draft;
}

/* What an i32 op divides its first operand by, or NULL. */
static Value *divisor_of(Builder *b, const Op *op, bool *gives_remainder)
{
    Value *by = op->operand_count == 2 && op->result_count == 1 ? op->operands[1] : NULL;
    *gives_remainder = op->code == OP_REM || op->code == OP_UREM || op->code == OP_AND;
    if (!by || op->results[0]->type != IR_I32 || !is_uniform(by))
        return NULL;
    int64_t number = is_constant(by) ? by->facts.low : -1;
    if (op->code == OP_SHR || op->code == OP_USHR)
        return number > 0 && number < 30 ? ir_i32(b, (int64_t)1 << number) : NULL;
    if (op->code == OP_AND)
        return number > 0 && number < 1 << 30 && !(number & (number + 1)) ? ir_i32(b, number + 1)
                                                                          : NULL;
    return *gives_remainder || op->code == OP_DIV || op->code == OP_UDIV ? by : NULL;
}

typedef struct {
    const Op *map;
    const FlatDomain *flat;
    Map levels; /* the position divided by its first n lengths, to that entry of `quotients` */
    Value *quotients[AXES], *position[AXES];
    Map views;
} Splitter;

static int level_of(const Splitter *s, const Value *value)
{
    Value *const *entry = map_get(&s->levels, value);
    return entry ? (int)(entry - s->quotients) : -1;
}

/* The level that `op` divides down to, or takes the remainder up to; or -1. */
static int level_reached(Builder *b, const Splitter *s, const Op *op, bool *gives_remainder)
{
    Value *divisor = divisor_of(b, op, gives_remainder), *product = ir_i32(b, 1);
    for (int level = divisor ? level_of(s, op->operands[0]) : -1;
         level >= 0 && level < s->flat->count; level++) {
        product = ir_mul(b, product, s->flat->lengths[level]);
        Affine first = affine_of(product), second = affine_of(divisor);
        if (same_terms(&first, &second) && first.constant == second.constant)
            return level + 1;
    }
    return -1;
}

static void find_levels(Builder *b, Splitter *s)
{
    bool gives_remainder;
    map_set(b->arena, &s->levels, s->map->regions[0]->arguments.items[0], s->quotients);
    REGION_WALK (op, s->map->regions[0]) {
        int level = level_reached(b, s, op, &gives_remainder);
        if (level > 0 && !gives_remainder)
            map_set(b->arena, &s->levels, op->results[0], &s->quotients[level]);
    }
}

/* A remainder names the next length more surely than a quotient, which may span several. */
static Value *find_next_length(Builder *b, const Splitter *s)
{
    Value *found = NULL;
    bool has_rows = false;
    REGION_WALK (op, s->map->regions[0]) {
        bool gives_remainder;
        Value *divisor = divisor_of(b, op, &gives_remainder);
        if (!divisor || level_of(s, op->operands[0]) != s->flat->count ||
            (is_constant(divisor) && divisor->facts.low < SHORTEST_LENGTH))
            continue;
        has_rows |= s->flat->count || !gives_remainder;
        found = !found || gives_remainder ? divisor : found;
    }
    return has_rows ? found : NULL;
}

static bool is_own_stream(const Op *op)
{
    return is_access(op) && op->as.access.role != ROLE_MEMORY && op->as.access.role != ROLE_SCATTER;
}

/* Whether the stream is one dense row with an element for each position. */
static Value *is_whole_row(Builder *b, const Op *map, const Op *access)
{
    Value *stream = access->operands[ACCESS_STREAM];
    Value *holds = ir_not(b, ir_query(b, stream, STREAM_IS_ITERATOR, 0));
    for (int axis = 0; axis < AXES; axis++)
        also(b, &holds, ir_eq(b, ir_extent(b, stream, axis), map->operands[axis]));
    also(b, &holds,
         ir_with(b, OP_EQ, ir_query(b, stream, STREAM_STRIDE, 0), access->as.access.element_size));
    return holds;
}

FlatDomain find_flat_domain(Builder *b, const Op *map)
{
    FlatDomain flat = {.holds = ir_bool(b, true)};
    Splitter s = {map, .flat = &flat};
    Value *left = map->operands[0];
    int gathers = 0;
    REGION_WALK (op, map->regions[0])
        gathers += op->code == OP_LOAD && !is_own_stream(op) && !is_uniform(op->operands[ACCESS_X]);
    for (; gathers && flat.count < AXES - 1; flat.count++) {
        find_levels(b, &s);
        Value *length = flat.lengths[flat.count] = find_next_length(b, &s);
        if (!length)
            break;
        also(b, &flat.holds, ir_le(b, ir_i32(b, flat.count ? 1 : SHORTEST_LENGTH), length));
        also(b, &flat.holds, ir_with(b, OP_EQ, ir_binary(b, OP_UREM, left, length), 0));
        left = ir_binary(b, OP_UDIV, left, length);
    }
    also(b, &flat.holds, ir_lt(b, ir_i32(b, 0), left));
    for (int axis = 1; axis < AXES && flat.count; axis++)
        also(b, &flat.holds, ir_with(b, OP_EQ, map->operands[axis], 1));
    for (const Op *op = flat.count ? map->regions[0]->first : NULL; op;
         op = walk_next(op, map->regions[0]))
        if (is_own_stream(op) && is_own_element(map, op))
            also(b, &flat.holds, is_whole_row(b, map, op));
    flat.count = is_integer_constant(flat.holds, 0) ? 0 : flat.count;
    return flat;
}

static bool split_op(Rewriter *r, Op *op)
{
    Splitter *s = r->context;
    Builder *b = r->b;
    if (is_own_stream(op) && is_own_element(s->map, op)) {
        Op moved = *op;
        moved.operands =
            arena_copy(b->arena, op->operands, sizeof(Value *) * (size_t)op->operand_count);
        moved.operands[ACCESS_STREAM] = map_get(&s->views, op->operands[ACCESS_STREAM]);
        for (int axis = 0; axis < AXES; axis++)
            moved.operands[ACCESS_X + axis] = s->position[axis];
        copy_op(r, &moved);
        return true;
    }
    bool gives_remainder;
    int level = level_reached(b, s, op, &gives_remainder);
    if (level < 0)
        return false;
    Value *value = s->quotients[level];
    if (gives_remainder) {
        value = ir_i32(b, 0);
        for (int axis = level - 1; axis >= level_of(s, op->operands[0]); axis--)
            value = ir_add(b, ir_mul(b, value, s->flat->lengths[axis]), s->position[axis]);
    }
    replace(r, op->results[0], value);
    return true;
}

Op *split_domain(Builder *b, const Op *map, const FlatDomain *flat)
{
    Splitter s = {map, .flat = flat};
    Value *extents[AXES], *left = map->operands[0];
    for (int axis = 0; axis < AXES; axis++) {
        extents[axis] = axis < flat->count    ? ir_assume(b, flat->lengths[axis], 1, INT32_MAX)
                        : axis == flat->count ? left
                                              : ir_i32(b, 1);
        left = axis < flat->count ? ir_binary(b, OP_UDIV, left, extents[axis]) : left;
    }
    Attributes as = {0};
    as.text = map->as.operation.name;
    REGION_WALK (op, map->regions[0]) {
        Value *stream = is_own_stream(op) && is_own_element(map, op) ? op->operands[0] : NULL;
        if (!stream || map_get(&s.views, stream))
            continue;
        Values shape = VALUES(stream, ir_i32(b, flat->count + 1), extents[0], extents[1],
                              extents[2], extents[3]);
        map_set(b->arena, &s.views, stream,
                ir_name(ir_op(b, OP_RESHAPE, IR_STREAM, shape, &as), stream->name));
    }
    find_levels(b, &s);
    b->location = map->location;
    ir_begin(b, OP_MAP, (Values){extents, AXES, 0}, &map->as);
    ir_add_position(b, extents, s.position);
    Value *quotient = ir_i32(b, 0), *zero = quotient;
    for (int axis = flat->count; axis >= 0; axis--) {
        quotient = axis < flat->count ? ir_mul(b, quotient, flat->lengths[axis]) : zero;
        s.quotients[axis] = quotient = ir_add(b, quotient, s.position[axis]);
    }
    Rewriter r = {.b = b, .hook = split_op, .context = &s};
    inline_region(&r, map->regions[0], (Value *[]){quotient, zero, zero, zero});
    Op *draft = ir_end_draft(b, NO_VALUES);
    prune_draft(draft);
    return draft;
}
