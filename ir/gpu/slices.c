/* Every thread runs the pipeline's own code, in which a slotted stream is the place of its slot, so
 * a swap is an exchange of two numbers. A map or a copy is a loop that the threads share, and then
 * a barrier. */
#include "ir/gpu/slices.h"
#include "ir/analysis/variance.h"
#include "ir/folds/grid.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

enum {
    SHARED_BYTES = 47 * 1024,
    PAD_BITS = 4, /* an element of padding after each 16 spreads strides of 2^n over the banks */
    GROUPS_FOR_A_UNIT = 4,
    WIDEST_ACCESS = 16,
};

typedef struct {
    const Slicing *slicing;
    Builder *b;
    Group group;
    Value *memory;       /* a spare element for each thread, then the slots */
    Value *first, *live; /* the group's slices */
    Value *slice;        /* of the item at hand, within the group */
    const Rewriter *host;
} Slicer;

static int capacity(const Span *span)
{
    return (SHARED_BYTES / span->element_size - GROUP_THREADS) / span->slots.count;
}

int longest_slice(const Span *span)
{
    return (capacity(span) - 1) * (1 << PAD_BITS) / ((1 << PAD_BITS) + 1);
}

static int alignment_of(const Span *span)
{
    int alignment = span->element_size & -span->element_size;
    return alignment < WIDEST_ACCESS ? alignment : WIDEST_ACCESS;
}

Slicing plan_slicing(Rewriter *r, const Span *span, const char *name)
{
    Builder *b = r->b;
    Slicing s = {span, .name = name};
    for (int axis = 0; axis < AXES; axis++)
        s.extents[axis] = ir_extent(b, rewritten(r, span->slots.items[0].stream), axis);
    Value *length = product_of(b, s.extents, span->axes);
    Value *count = product_of(b, s.extents + span->axes, AXES - span->axes);
    Value *most = ir_binary(b, OP_DIV, ir_i64(b, longest_slice(span)), length);
    Value *groups = ir_with(b, OP_MUL, ir_device(b, DEVICE_UNITS), GROUPS_FOR_A_UNIT);
    most = ir_narrow(b, ir_min(b, most, ir_divide_up(b, count, ir_extend(b, groups))));
    /* A power of two of them is likelier to keep all the threads busy. */
    Value *taken =
        power_of_two(b, ir_with(b, OP_SUB, ceil_log2(b, ir_with(b, OP_ADD, most, 1)), 1));
    Value *fits = ir_and(b, is_above(b, most, 0), ir_with(b, OP_LE, count, INT32_MAX / 2));
    s.taken = ir_select(b, fits, taken, ir_i32(b, 0));
    s.length = ir_narrow(b, length);
    s.count = ir_narrow(b, count);
    return s;
}

Value *fits_slot(Builder *b, const Slicing *slicing, Value *stream)
{
    int alignment = alignment_of(slicing->span);
    Value *holds = ir_not(b, ir_query(b, stream, STREAM_IS_ITERATOR, 0));
    also(b, &holds, is_above(b, ir_query(b, stream, STREAM_ALIGNMENT, 0), alignment - 1));
    for (int axis = 0; axis < AXES; axis++) {
        Value *stride = ir_query(b, stream, STREAM_STRIDE, axis);
        also(b, &holds, ir_eq(b, ir_extent(b, stream, axis), slicing->extents[axis]));
        also(b, &holds, ir_with(b, OP_EQ, ir_with(b, OP_AND, stride, alignment - 1), 0));
    }
    return holds;
}

/* Opens a loop over this thread's share of the group's slices, each with these extents. */
static void begin_items_of(Slicer *s, Value *const extents[AXES], Value *position[AXES])
{
    Builder *b = s->b;
    const Slicing *slicing = s->slicing;
    int axes = slicing->span->axes;
    Value *each = ir_narrow(b, product_of(b, extents, axes));
    Value *left = ir_sub(b, ir_mul(b, each, s->live), s->group.thread);
    Value *turns = divide_up_by(b, ir_with(b, OP_MAX, left, 0), GROUP_THREADS);
    Value *turn = loop_index(ir_begin_for(b, turns, NO_VALUES));
    Value *item = as_subscript(b, scale_add(b, turn, GROUP_THREADS, s->group.thread), 1);
    for (int axis = 0; axis < axes; axis++) {
        Value *extent = ir_with(b, OP_MAX, extents[axis], 1);
        Value *rest = is_uniform(extent) ? ir_divide_by_uniform(b, item, extent)
                                         : ir_binary(b, OP_UDIV, item, extent);
        position[axis] = as_subscript(b, ir_sub(b, item, ir_mul(b, rest, extent)), 1);
        item = as_subscript(b, rest, 1);
    }
    s->slice = item;
    split_index(b, ir_add(b, s->first, item), slicing->extents + axes, AXES - axes,
                position + axes);
}

static void end_items_of(const Slicer *s)
{
    ir_end(s->b, NO_VALUES);
    group_barrier(s->b);
}

/* Where the guard fails, it is in the thread's spare element. */
static Value *slot_index(const Slicer *s, const Place *place)
{
    Builder *b = s->b;
    const Slicing *slicing = s->slicing;
    int size = memory_size(slicing->span->type);
    Value *at = join_index(b, place->at, slicing->extents, slicing->span->axes);
    at = ir_add(b, ir_mul(b, s->slice, slicing->length), at);
    at = ir_add(b, place->stream, ir_add(b, at, ir_with(b, OP_USHR, at, PAD_BITS)));
    if (place->guard)
        at = ir_select(b, place->guard, at, s->group.thread);
    int scalars = slicing->span->element_size / size;
    at =
        scale_add(b, as_subscript(b, at, scalars), scalars, ir_i32(b, place->access.offset / size));
    return place->offset ? ir_add(b, at, ir_with(b, OP_UDIV, place->offset, size)) : at;
}

static Value *get_scalar(const Slicer *s, Place place)
{
    Builder *b = s->b;
    if (place.stream->type == IR_STREAM)
        return ir_load(b, place);
    Value *value = ir_get(b, s->memory, slot_index(s, &place));
    return place.guard ? ir_select(b, place.guard, value, ir_zero(b, value->type)) : value;
}

static void set_scalar(const Slicer *s, Place place, Value *value)
{
    if (place.stream->type == IR_STREAM)
        ir_store(s->b, place, value);
    else
        ir_set(s->b, s->memory, slot_index(s, &place), value);
}

/* Each is a stream or a slot. With no source, it fills with zeros. */
static void copy_slices(Slicer *s, Value *target, Value *source)
{
    Builder *b = s->b;
    const Span *span = s->slicing->span;
    int size = memory_size(span->type), count = span->element_size / size;
    Place place = {.access = {span->type, ROLE_OUTPUT, span->element_size,
                              .row_alignment = alignment_of(span)}};
    begin_items_of(s, s->slicing->extents, place.at);
    Value **scalars = new_values(b, count).items;
    place.stream = source;
    for (int i = 0; i < count; i++) {
        place.access.offset = i * size;
        scalars[i] = source ? get_scalar(s, place) : ir_zero(b, memory_value_type(span->type));
    }
    place.stream = target;
    for (int i = 0; i < count; i++) {
        place.access.offset = i * size;
        set_scalar(s, place, scalars[i]);
    }
    end_items_of(s);
}

static bool use_slots(Rewriter *r, Op *op)
{
    const Slicer *s = r->context;
    if (!is_access(op) || rewritten(r, op->operands[ACCESS_STREAM])->type == IR_STREAM)
        return false;
    Place place = rewritten_place(r, op);
    if (op->code == OP_STORE)
        set_scalar(s, place, rewritten(r, op->operands[ACCESS_VALUE]));
    else
        replace(r, op->results[0], get_scalar(s, place));
    return true;
}

static Value *query_slots(const Slicer *s, const Op *query)
{
    Value *stream = rewritten(s->host, s->slicing->span->slots.items[0].stream);
    return ir_query(s->b, stream, query->as.query.fact, query->as.query.axis);
}

static bool run_on_device(Rewriter *r, Op *op)
{
    Slicer *s = r->context;
    Builder *b = r->b;
    Values x = op->code == OP_QUERY || op->code == OP_SNAPSHOT || op->code == OP_SELECT ||
                       op->code == OP_COPY || op->code == OP_MAP
                   ? rewritten_all(r, op->operands, op->operand_count)
                   : NO_VALUES;
    Value *position[AXES];
    switch (op->code) {
    case OP_MAP:
        begin_items_of(s, x.items, position);
        inline_region(&(Rewriter){b, use_slots, s, .outer = r}, op->regions[0], position);
        end_items_of(s);
        return true;
    case OP_COPY: copy_slices(s, x.items[0], x.items[1]); return true;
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

static Value *slot_place(Builder *b, const Span *span, const Slot *slot)
{
    return ir_i32(b, GROUP_THREADS + (slot - span->slots.items) * capacity(span));
}

Value *launch_slices(Rewriter *r, const Slicing *slicing, Values results)
{
    Builder *b = r->b;
    const Span *span = slicing->span;
    Slicer s = {slicing, b, .host = r};
    Launch launch = {slicing->name, TARGET_GPU, GROUP_THREADS, .is_optional = true};
    Value *groups = ir_divide_up(b, slicing->count, slicing->taken);
    const Op *op =
        ir_begin_launch(b, launch, groups, element_count(b, slicing->extents), NO_VALUES);
    s.group = (Group){launch_group(op), .thread = launch_thread(op)};
    s.first = ir_mul(b, s.group.index, slicing->taken);
    s.live = ir_min(b, slicing->taken, ir_sub(b, slicing->count, s.first));
    s.memory =
        shared_array(b, memory_value_type(span->type), SHARED_BYTES / memory_size(span->type));

    Rewriter device = {b, run_on_device, &s, .outer = r};
    LIST_EACH (slot, span->slots) {
        replace(&device, slot->stream, slot_place(b, span, slot));
        if (!slot->is_overwritten)
            copy_slices(&s, slot_place(b, span, slot),
                        slot->is_fresh ? NULL : rewritten(r, slot->stream));
    }
    SPAN_EACH(member, span)
    if (!map_get(&span->goes_ahead, member))
        rewrite_op(&device, member);
    LIST_EACH (slot, span->slots)
        if (slot->is_needed)
            copy_slices(&s, rewritten(r, slot->stream), slot_place(b, span, slot));
    for (int i = 0; i < results.count; i++)
        copy_slices(&s, results.items[i], rewritten(&device, span->results.items[i]));
    return ir_end(b, NO_VALUES)[0];
}
