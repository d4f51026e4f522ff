#include "ir/transform/slicer.h"
#include "ir/analysis/variance.h"
#include "ir/folds/grid.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

enum { WIDEST_ACCESS = 16 };

Slicing find_slicing(const Rewriter *host, const Span *span, const char *name)
{
    Builder *b = host->b;
    Slicing s = {span, name, .host = host};
    for (int axis = 0; axis < AXES; axis++)
        s.extents[axis] = ir_extent(b, rewritten(host, span->slots.items[0].stream), axis);
    Value *length = product_of(b, s.extents, span->axes);
    Value *count = product_of(b, s.extents + span->axes, AXES - span->axes);
    s.length = ir_narrow(b, clamp_between(b, length, 1, LONGEST_SLICE));
    s.count = ir_narrow(b, count);
    s.is_usable = is_above(b, ir_min(b, length, count), 0);
    also(b, &s.is_usable, ir_with(b, OP_LE, count, INT32_MAX / 2));
    return s;
}

static int alignment_of(const Span *span)
{
    int alignment = span->element_size & -span->element_size;
    return alignment < WIDEST_ACCESS ? alignment : WIDEST_ACCESS;
}

Value *fits_slot(Builder *b, const Slicing *slicing, Value *stream)
{
    int alignment = alignment_of(slicing->span);
    Value *holds = ir_not(b, ir_query(b, stream, STREAM_IS_ITERATOR, 0));
    also(b, &holds, is_above(b, ir_query(b, stream, STREAM_ALIGNMENT, 0), alignment - 1));
    for (int axis = 0; axis < AXES; axis++) {
        Value *stride = ir_query(b, stream, STREAM_STRIDE, axis);
        Value *stray_bits = ir_with(b, OP_AND, stride, ~(int64_t)INT32_MAX | (alignment - 1));
        also(b, &holds, ir_eq(b, ir_extent(b, stream, axis), slicing->extents[axis]));
        also(b, &holds, ir_with(b, OP_EQ, stray_bits, 0));
    }
    return holds;
}

/* Operand `side` of the span's copies that always run, if that is no slot. */
static Values ends_of_copies(const Slicing *slicing, int side)
{
    const Span *span = slicing->span;
    Values streams = {0};
    SPAN_EACH(op, span)
    {
        Value *stream = op->code == OP_COPY ? without_snapshot(op->operands[side]) : NULL;
        if (stream && contains_value(side ? span->read : span->written, stream))
            LIST_PUSH(slicing->host->b->arena, streams, rewritten(slicing->host, stream));
    }
    return streams;
}

Values filled_streams(const Slicing *slicing)
{
    Values streams = ends_of_copies(slicing, 0);
    LIST_EACH (slot, slicing->span->slots)
        if (slot->is_needed && (slot->is_overwritten || slot->is_fresh))
            LIST_PUSH(slicing->host->b->arena, streams, rewritten(slicing->host, slot->stream));
    return streams;
}

Values copied_streams(const Slicing *slicing)
{
    Values streams = ends_of_copies(slicing, 1);
    LIST_EACH (slot, slicing->span->slots)
        if (!slot->is_overwritten && !slot->is_fresh)
            LIST_PUSH(slicing->host->b->arena, streams, rewritten(slicing->host, slot->stream));
    return streams;
}

static void place_item(const Slicer *s, Value *item, Value *width, Value *position[AXES])
{
    Builder *b = s->b;
    for (int axis = 0; axis < AXES; axis++)
        position[axis] = s->position[axis];
    position[0] = item = ir_assume(b, item, 0, (int64_t)2 * LONGEST_SLICE);
    if (s->slicing->span->axes == 1)
        return;
    width = ir_with(b, OP_MAX, width, 1);
    Value *row = is_uniform(width) ? ir_divide_by_uniform(b, item, width)
                                   : ir_binary(b, OP_UDIV, item, width);
    position[0] = ir_assume(b, ir_sub(b, item, ir_mul(b, row, width)), 0, item->facts.high);
    position[1] = ir_assume(b, row, 0, item->facts.high);
}

Place slice_place(const Slicer *s, Value *item)
{
    const Span *span = s->slicing->span;
    Place place = {.access = {span->type, ROLE_OUTPUT, span->element_size,
                              .row_alignment = alignment_of(span), .small_strides = true}};
    place_item(s, item, s->slicing->extents[0], place.at);
    return place;
}

Value *element_number(const Slicer *s, const Place *place)
{
    return join_index(s->b, place->at, s->slicing->extents, s->slicing->span->axes);
}

Value *scalar_number(const Slicer *s, const Place *place)
{
    int size = memory_size(s->slicing->span->type);
    Value *number = ir_i32(s->b, place->access.offset / size);
    return place->offset ? ir_add(s->b, number, ir_with(s->b, OP_UDIV, place->offset, size))
                         : number;
}

Value *get_scalar(Slicer *s, Place place)
{
    if (place.stream->type == IR_STREAM)
        return ir_load(s->b, place);
    return ir_get(s->b, s->memory, s->index(s, &place));
}

void set_scalar(Slicer *s, Place place, Value *value)
{
    if (place.stream->type == IR_STREAM)
        ir_store(s->b, place, value);
    else
        ir_set(s->b, s->memory, s->index(s, &place), value);
}

/* The host has tested that a map has the slots' extents across the slices. */
static bool is_own_place(const Slicer *s, const Rewriter *r, const Op *rule)
{
    for (int axis = s->slicing->span->axes; axis < AXES; axis++)
        if (rewritten(r, rule->operands[0]) == s->position[axis] &&
            rewritten(r, rule->operands[1]) == s->slicing->extents[axis])
            return true;
    return false;
}

static bool use_slots(Rewriter *r, Op *op)
{
    Slicer *s = r->context;
    Builder *b = r->b;
    if (op->code == OP_IN_RANGE && is_own_place(s, r, op)) {
        replace(r, op->results[0], ir_bool(b, true));
        return true;
    }
    if (!is_access(op) || rewritten(r, op->operands[ACCESS_STREAM])->type == IR_STREAM)
        return false;
    Place place = rewritten_place(r, op);
    if (op->code == OP_STORE) {
        set_scalar(s, place, rewritten(r, op->operands[ACCESS_VALUE]));
        return true;
    }
    Value *value = get_scalar(s, place);
    replace(r, op->results[0], ir_select(b, place.guard, value, ir_zero(b, value->type)));
    return true;
}

static Value *query_slots(const Slicer *s, const Op *query)
{
    Value *stream = rewritten(s->slicing->host, s->slicing->span->slots.items[0].stream);
    return ir_query(s->b, stream, query->as.query.fact, query->as.query.axis);
}

static void run_map(Slicer *s, Rewriter *r, const Op *map, Value *const extents[AXES])
{
    Builder *b = s->b;
    Value *count = ir_narrow(b, product_of(b, extents, s->slicing->span->axes)), *position[AXES];
    place_item(s, s->begin_items(s, count), extents[0], position);
    inline_region(&(Rewriter){b, use_slots, s, .outer = r}, map->regions[0], position);
    s->end_items(s);
}

static bool run_on_device(Rewriter *r, Op *op)
{
    Slicer *s = r->context;
    Builder *b = r->b;
    Values x = op->code == OP_QUERY || op->code == OP_SNAPSHOT || op->code == OP_SELECT ||
                       op->code == OP_COPY || op->code == OP_MAP
                   ? rewritten_all(r, op->operands, op->operand_count)
                   : NO_VALUES;
    switch (op->code) {
    case OP_MAP: run_map(s, r, op, x.items); return true;
    case OP_COPY: s->copy(s, x.items[0], x.items[1]); return true;
    case OP_SNAPSHOT: replace(r, op->results[0], x.items[0]); return true;
    case OP_SELECT:
        replace(r, op->results[0], ir_select(b, x.items[0], x.items[1], x.items[2]));
        return true;
    case OP_QUERY:
        if (x.items[0]->type != IR_STREAM)
            replace(r, op->results[0], query_slots(s, op));
        return x.items[0]->type != IR_STREAM;
    default: return op_has(op, HOST) && !op_has(op, PURE);
    }
}

void run_span(Slicer *s)
{
    const Slicing *slicing = s->slicing;
    const Span *span = slicing->span;
    Rewriter device = {s->b, run_on_device, s, .outer = slicing->host};
    LIST_EACH (slot, span->slots) {
        Value *place = scale_add(s->b, s->slot_size, slot - span->slots.items, s->first_slot);
        replace(&device, slot->stream, place);
        if (!slot->is_overwritten && slot->is_fresh)
            s->clear(s, place);
        else if (!slot->is_overwritten)
            s->copy(s, place, rewritten(slicing->host, slot->stream));
    }
    SPAN_EACH(member, span)
    if (!map_get(&span->goes_ahead, member))
        rewrite_op(&device, member);
    LIST_EACH (slot, span->slots)
        if (slot->is_needed)
            s->copy(s, rewritten(slicing->host, slot->stream), rewritten(&device, slot->stream));
    for (int i = 0; i < slicing->results.count; i++)
        s->copy(s, slicing->results.items[i], rewritten(&device, span->results.items[i]));
}
