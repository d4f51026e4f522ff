/* Copies an operation, and wherever a test on the host would make an op simpler, adds that test to
 * the variant's condition and takes the simpler form. */
#include "ir/transform/specialise.h"
#include "ir/streams.h"

#include <stdlib.h>
#include <string.h>

enum { WIDEST_ACCESS = 16, MAX_EXTENT = 1 << 30, MAX_FLOAT_EXTENT = 1 << 22 };

typedef struct {
    const Op *operation;
    Assumptions assumptions;
    Region *host; /* where the draft is being made */
    Value *holds, *is_collapsed;
    Map assumed;    /* conditions already in `holds` */
    Map other_uses; /* values with a use that is not a subscript left to a stride of 0 */
    Map gathered;   /* streams read away from the position, which are never written in place */
} Specialiser;

static void assume(Builder *b, Specialiser *s, Value *condition)
{
    if (!map_get(&s->assumed, condition))
        s->holds = ir_and(b, s->holds, condition);
    map_set(b->arena, &s->assumed, condition, condition);
}

static bool is_on_host(const Specialiser *s, const Value *value)
{
    return is_constant(value) || value->region->depth <= s->host->depth;
}

static bool is_input_index(const Value *value)
{
    return defined_by(value, OP_REPEAT_INDEX) || defined_by(value, OP_RESIZE_INDEX);
}

static bool is_iterator(Builder *b, const Op *access)
{
    Value *known = ir_query(b, access->operands[ACCESS_STREAM], STREAM_IS_ITERATOR, 0);
    Role role = access->as.access.role;
    if (role != ROLE_ITERATOR && role != ROLE_FLOAT_INPUT)
        return false;
    return is_constant(known) ? known->facts.low : role == ROLE_ITERATOR;
}

static bool can_repeat_by_stride(Builder *b, const Specialiser *s, const Op *op, int operand)
{
    int axis = operand - ACCESS_X;
    const Value *subscript = op->operands[operand];
    return op->code == OP_LOAD && axis >= !s->assumptions.allows_x_repeat && axis < AXES &&
           is_input_index(subscript) && !is_iterator(b, op) &&
           subscript->op->operands[1] == ir_extent(b, op->operands[ACCESS_STREAM], axis);
}

static int alignment_of(int bytes)
{
    int alignment = bytes & -bytes;
    return alignment < WIDEST_ACCESS ? alignment : WIDEST_ACCESS;
}

bool walks_row(Value *subscript)
{
    while (subscript && subscript->op) {
        Op *op = subscript->op;
        bool is_edge = op_has(op, EDGE_RULE | STRETCHES) || op->code == OP_ASSUME ||
                       op->code == OP_MIN || op->code == OP_MAX;
        bool is_step = (op->code == OP_MUL && is_integer_constant(op->operands[1], 2)) ||
                       (op->code == OP_ADD && is_constant(op->operands[1]));
        if (!is_edge && !is_step)
            return false;
        /* Operands that commute are in order of definition, and a bound may be the earlier. */
        bool is_second = op_has(op, COMMUTES) && !is_constant(op->operands[1]) &&
                         op->operands[1]->region->depth > op->operands[0]->region->depth;
        subscript = op->operands[is_second];
    }
    return subscript && !is_constant(subscript) &&
           (subscript->region->owner->code == OP_FOR
                ? subscript->index == 0
                : is_stream_operation(subscript->region->owner));
}

static void assume_layout(Builder *b, Specialiser *s, Place *place, bool is_dense)
{
    Access *access = &place->access;
    bool is_wide = s->assumptions.x_multiple > 1 && is_dense && walks_row(place->at[0]);
    access->row_alignment =
        alignment_of(access->element_size * (is_wide ? s->assumptions.x_multiple : 1));
    access->is_dense = is_dense;
    access->small_strides = true;
    Value *x_stride = ir_query(b, place->stream, STREAM_STRIDE, 0), *strides = ir_i64(b, 0);
    for (int axis = 1; axis < AXES; axis++)
        if (!is_integer_constant(place->at[axis], 0))
            strides = ir_or(b, strides, ir_query(b, place->stream, STREAM_STRIDE, axis));
    Value *fits =
        ir_with(b, OP_EQ,
                ir_with(b, OP_AND, strides, ~(int64_t)INT32_MAX | (access->row_alignment - 1)), 0);
    assume(b, s, ir_or(b, fits, s->is_collapsed));
    assume(b, s,
           ir_le(b, ir_i32(b, access->row_alignment),
                 ir_query(b, place->stream, STREAM_ALIGNMENT, 0)));
    Value *is_adjacent = ir_with(b, OP_EQ, x_stride, access->element_size);
    Value *is_single = is_dense ? ir_with(b, OP_EQ, ir_extent(b, place->stream, 0), 1)
                                : ir_with(b, OP_EQ, x_stride, 0);
    assume(b, s, ir_or(b, is_adjacent, is_single));
}

static Value *specialise_iterator(Builder *b, Specialiser *s, Place place)
{
    assume(b, s, ir_query(b, place.stream, STREAM_IS_ITERATOR, 0));
    Value *rank = ir_query(b, place.stream, STREAM_RANK, 0);
    bool is_line = is_integer_constant(rank, 1) || place.access.element_size == 4;
    if (!is_line)
        assume(b, s, ir_with(b, OP_NE, rank, 1));
    return iterator_element(b, place, is_line);
}

static void specialise_access(Rewriter *r, const Op *op)
{
    Specialiser *s = r->context;
    Builder *b = r->b;
    Place place = rewritten_place(r, op);
    if (is_iterator(b, op)) {
        replace(r, op->results[0], specialise_iterator(b, s, place));
        return;
    }
    if (place.access.role == ROLE_FLOAT_INPUT || place.access.role == ROLE_ITERATOR) {
        assume(b, s, ir_not(b, ir_query(b, place.stream, STREAM_IS_ITERATOR, 0)));
        place.access.role = ROLE_INPUT;
    }
    if (place.access.role == ROLE_INPUT && map_get(&s->gathered, op->operands[ACCESS_STREAM]))
        place.access.role = ROLE_MEMORY;
    for (int axis = 0; axis < AXES; axis++) {
        if (!can_repeat_by_stride(b, s, op, ACCESS_X + axis))
            continue;
        const Op *index = op->operands[ACCESS_X + axis]->op;
        place.at[axis] = rewritten(r, index->operands[0]);
        if (index->code == OP_RESIZE_INDEX) {
            Value *repeats = ir_with(b, OP_EQ, index->operands[1], 1);
            assume(b, s, ir_or(b, repeats, ir_eq(b, index->operands[1], index->operands[2])));
        }
    }
    assume_layout(b, s, &place, !can_repeat_by_stride(b, s, op, ACCESS_X));
    if (op->code == OP_STORE)
        ir_store(b, place, rewritten(r, op->operands[ACCESS_VALUE]));
    else if (op->code == OP_ATOMIC)
        replace(r, op->results[0],
                ir_atomic(b, place.access.update, place, rewritten(r, op->operands[ACCESS_VALUE])));
    else
        replace(r, op->results[0], op->code == OP_LOAD ? ir_load(b, place) : ir_read(b, place));
}

/* The number of values that `index` takes from 0 up, if the host knows it. */
static Value *index_limit(Builder *b, const Specialiser *s, const Value *index)
{
    if (is_constant(index))
        return index->facts.low >= 0 ? ir_i32(b, index->facts.low + 1) : NULL;
    const Op *owner = index->op ? NULL : index->region->owner;
    bool counts = owner && (owner->code == OP_FOR
                                ? index->index == 0
                                : is_stream_operation(owner) && index->region == owner->regions[0]);
    return counts && is_on_host(s, owner->operands[index->index]) ? owner->operands[index->index]
                                                                  : NULL;
}

static bool specialise_edge(Rewriter *r, const Op *op)
{
    Specialiser *s = r->context;
    Builder *b = r->b;
    Value *index = rewritten(r, op->operands[0]), *extent = rewritten(r, op->operands[1]);
    Value *limit = is_on_host(s, extent) && !is_constant(extent) ? index_limit(b, s, index) : NULL;
    if (!limit)
        return false;
    assume(b, s, ir_binary(b, OP_ULE, limit, extent));
    replace(r, op->results[0], op->code == OP_IN_RANGE ? ir_bool(b, true) : index);
    return true;
}

/* Constant subscripts were hoisted to the host along with their edge rule. */
static void specialise_hoisted_edges(Rewriter *r, const Op *access)
{
    for (int i = ACCESS_X; i <= ACCESS_W; i++) {
        const Value *subscript = access->operands[i];
        const Op *edge = subscript->op;
        if (edge && op_has(edge, EDGE_RULE) && is_constant(edge->operands[0]) &&
            is_on_host(r->context, subscript))
            specialise_edge(r, edge);
    }
}

static bool specialise_op(Rewriter *r, Op *op)
{
    Specialiser *s = r->context;
    if (is_access(op)) {
        specialise_hoisted_edges(r, op);
        specialise_access(r, op);
        return true;
    }
    if (op_has(op, EDGE_RULE))
        return specialise_edge(r, op);
    if (op->result_count != 1 || !is_input_index(op->results[0]))
        return false;
    if (map_get(&s->other_uses, op->results[0]))
        assume(r->b, s, ir_eq(r->b, rewritten(r, op->operands[1]), rewritten(r, op->operands[2])));
    replace(r, op->results[0], rewritten(r, op->operands[0]));
    return true;
}

static void note_uses(Builder *b, Specialiser *s, const Region *region)
{
    LIST_EACH (yield, region->yields)
        map_set(b->arena, &s->other_uses, *yield, *yield);
    REGION_EACH (op, region) {
        if (op->code == OP_LOAD && !is_own_element(s->operation, op))
            map_set(b->arena, &s->gathered, op->operands[ACCESS_STREAM], op);
        for (int i = 0; i < op->operand_count; i++)
            if (is_input_index(op->operands[i]) && !can_repeat_by_stride(b, s, op, i))
                map_set(b->arena, &s->other_uses, op->operands[i], op);
        for (int i = 0; i < op->region_count; i++)
            note_uses(b, s, op->regions[i]);
    }
}

static bool is_position(const Op *operation, const Value *value)
{
    while (is_input_index(value))
        value = value->op->operands[0];
    return !value->op && value->region == operation->regions[0];
}

static bool uses_position_only_in_place(const Op *operation, const Region *region)
{
    LIST_EACH (yield, region->yields)
        if (is_position(operation, *yield))
            return false;
    REGION_EACH (op, region) {
        bool in_place = is_access(op) && op->as.access.role != ROLE_ITERATOR &&
                        op->as.access.role != ROLE_MEMORY && op->as.access.role != ROLE_SCATTER &&
                        is_own_element(operation, op);
        for (int i = 0;
             i < op->operand_count && op->code != OP_REPEAT_INDEX && op->code != OP_RESIZE_INDEX;
             i++)
            if (is_position(operation, op->operands[i]) &&
                !(in_place && i >= ACCESS_X && i <= ACCESS_W))
                return false;
        for (int i = 0; i < op->region_count; i++)
            if (!uses_position_only_in_place(operation, op->regions[i]))
                return false;
    }
    return true;
}

bool is_pointwise(const Op *operation)
{
    return uses_position_only_in_place(operation, operation->regions[0]);
}

static Value *is_contiguous(Builder *b, const Op *operation, Value *stream, int element_size)
{
    Value *holds = ir_not(b, ir_query(b, stream, STREAM_IS_ITERATOR, 0)),
          *expected = ir_i64(b, element_size);
    for (int axis = 0; axis < AXES; axis++) {
        Value *extent = operation->operands[axis];
        Value *is_single = axis ? ir_with(b, OP_EQ, extent, 1) : ir_bool(b, false);
        Value *follows = ir_eq(b, ir_query(b, stream, STREAM_STRIDE, axis), expected);
        holds = ir_and(b, holds, ir_or(b, is_single, follows));
        expected = ir_mul(b, expected, ir_extend(b, extent));
    }
    return holds;
}

static Value *can_collapse(Builder *b, const Op *operation)
{
    if (operation->code == OP_SCAN || !is_pointwise(operation))
        return ir_bool(b, false);
    Value *holds = ir_with(b, OP_LE, element_count(b, operation->operands), MAX_EXTENT);
    if (operation->code == OP_REDUCE)
        holds =
            ir_and(b, holds, ir_with(b, OP_EQ, element_count(b, operation->operands + AXES), 1));
    Map seen = {0};
    REGION_WALK (op, operation->regions[0]) {
        if (!is_access(op) || map_get(&seen, op->operands[ACCESS_STREAM]))
            continue;
        /* A gather's rows keep their own strides, which collapsing leaves untested. */
        if (op->as.access.role == ROLE_MEMORY || op->as.access.role == ROLE_SCATTER ||
            !is_own_element(operation, op)) {
            for (int i = ACCESS_Y; i <= ACCESS_W; i++)
                if (!is_integer_constant(op->operands[i], 0))
                    return ir_bool(b, false);
        } else {
            map_set(b->arena, &seen, op->operands[ACCESS_STREAM], op);
            holds = ir_and(b, holds,
                           is_contiguous(b, operation, op->operands[ACCESS_STREAM],
                                         op->as.access.element_size));
        }
    }
    return holds;
}

static int extent_limit(const Op *operation)
{
    bool converts_position = false, has_float_subscript = false;
    REGION_WALK (op, operation->regions[0]) {
        converts_position |= op->code == OP_ITOF && walks_row(op->operands[0]);
        has_float_subscript |= op->code == OP_NEAREST_INDEX;
    }
    return converts_position && has_float_subscript ? MAX_FLOAT_EXTENT : MAX_EXTENT;
}

Specialised specialise(Builder *b, const Op *operation, Assumptions assumptions)
{
    Specialiser s = {.operation = operation,
                     .assumptions = assumptions,
                     .host = b->region,
                     .holds = ir_bool(b, true)};
    s.is_collapsed = assumptions.collapses ? can_collapse(b, operation) : ir_bool(b, false);
    Op narrowed = *operation;
    narrowed.operands = arena_copy(b->arena, operation->operands,
                                   sizeof(Value *) * (size_t)operation->operand_count);
    Value *total = ir_narrow(b, element_count(b, operation->operands));
    int limit = extent_limit(operation);
    for (int axis = 0; axis < AXES; axis++) {
        int most = assumptions.rank && axis >= assumptions.rank ? 1 : limit;
        Value *extent =
            ir_select(b, s.is_collapsed, axis ? ir_i32(b, 1) : total, operation->operands[axis]);
        assume(b, &s, ir_with(b, OP_ULT, ir_with(b, OP_SUB, extent, 1), most));
        narrowed.operands[axis] = ir_assume(b, extent, 1, most);
    }
    for (int i = 0; i < operation->region_count; i++)
        note_uses(b, &s, operation->regions[i]);
    Rewriter r = {.b = b, .hook = specialise_op, .context = &s};
    Op *draft = draft_op(&r, &narrowed);
    prune_draft(draft);
    return (Specialised){draft, s.holds};
}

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

int schedule_option(const Builder *b, const char *key, int otherwise)
{
    size_t length = strlen(key);
    for (const char *at = b->function->module->options->schedule; at; at = strchr(at, ',')) {
        at += *at == ',';
        if (!strncmp(at, key, length) && at[length] == '=')
            return (int)strtol(at + length + 1, NULL, 10);
    }
    return otherwise;
}

Value *element_count(Builder *b, Value *const extents[AXES])
{
    Value *count = ir_i64(b, 1);
    for (int axis = 0; axis < AXES; axis++)
        count = ir_mul(b, count, ir_extend(b, extents[axis]));
    return count;
}

const char *variant_name(const Builder *b, const Op *operation, const char *variant)
{
    return arena_format(b->function->module->arena, "%s_%s", operation->as.operation.name, variant);
}
