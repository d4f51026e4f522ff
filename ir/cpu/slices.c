/* Each SIMD lane has a slice, and the slices are interleaved. Whatever the subscripts, an access is
 * then one vector, and its place is worked out once for all the lanes. */
#include "ir/cpu/slices.h"
#include "ir/cpu/cpu.h"
#include "ir/folds/grid.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

enum {
    LANES = 8,
    SCRATCH_BYTES = 1 << 20,
    CACHED_BYTES = 16 << 20, /* beyond which separate launches wait for memory */
};

/* Its memory is a spare element, then the slots. */
typedef struct {
    Slicer slicer;
    Value *first, *lane; /* the slices at hand */
} Interleaving;

/* Each lane would have to gather from any other stream. */
int longest_cpu_slice(const Span *span)
{
    if (span->leaves_slots)
        return 0;
    return (SCRATCH_BYTES / LANES / span->element_size - 1) / span->slots.count;
}

/* Scatters gain even if all lanes but one are idle. */
Value *cpu_wants_slices(Builder *b, const Slicing *slicing)
{
    const Span *span = slicing->span;
    Value *bytes = ir_with(b, OP_MUL, element_count(b, slicing->extents), span->element_size);
    Value *wants = ir_and(b, is_above(b, bytes, CACHED_BYTES), is_above(b, slicing->count, LANES));
    wants = ir_or(b, wants, ir_bool(b, span->has_scatters));
    return ir_and(b, wants, ir_with(b, OP_LE, slicing->length, longest_cpu_slice(span)));
}

/* Lanes past the last slice repeat it. */
static void take_lane(Interleaving *all, Value *lane)
{
    Builder *b = all->slicer.b;
    const Slicing *slicing = all->slicer.slicing;
    int axes = slicing->span->axes;
    Value *slice = ir_min(b, ir_add(b, all->first, lane), ir_with(b, OP_SUB, slicing->count, 1));
    split_index(b, as_subscript(b, slice, 1), slicing->extents + axes, AXES - axes,
                all->slicer.position + axes);
    all->lane = lane;
}

static Value *begin_lane_items(Slicer *s, Value *count)
{
    Op *lanes = ir_begin_for(s->b, ir_i32(s->b, LANES), NO_VALUES);
    mark_independent(lanes);
    take_lane((Interleaving *)s, loop_index(lanes));
    return loop_index(ir_begin_for(s->b, count, NO_VALUES));
}

static void end_lane_items(Slicer *s)
{
    ir_end(s->b, NO_VALUES);
    ir_end(s->b, NO_VALUES);
}

static Value *slot_index(Slicer *s, const Place *place)
{
    Builder *b = s->b;
    const Span *span = s->slicing->span;
    int step = LANES * span->element_size / memory_size(span->type);
    Value *at = ir_add(b, place->stream, element_number(s, place));
    if (place->guard)
        at = ir_select(b, place->guard, at, ir_i32(b, 0));
    at = scale_add(b, as_subscript(b, at, step), step, ((Interleaving *)s)->lane);
    return scale_add(b, scalar_number(s, place), LANES, at);
}

static void copy_slices(Slicer *s, Value *target, Value *source)
{
    Builder *b = s->b;
    const Span *span = s->slicing->span;
    Value *item = loop_index(ir_begin_for(b, s->slicing->length, NO_VALUES));
    for (int lane = 0; lane < LANES; lane++) {
        take_lane((Interleaving *)s, ir_i32(b, lane));
        Place from = slice_place(s, item), to = from;
        from.stream = source;
        to.stream = target;
        for (int offset = 0; offset < span->element_size; offset += memory_size(span->type)) {
            from.access.offset = to.access.offset = offset;
            set_scalar(s, to, get_scalar(s, from));
        }
    }
    ir_end(b, NO_VALUES);
}

static void clear_slot(Slicer *s, Value *slot)
{
    Builder *b = s->b;
    const Span *span = s->slicing->span;
    int step = LANES * span->element_size / memory_size(span->type);
    Op *loop = ir_begin_for(b, ir_with(b, OP_MUL, s->slot_size, step), NO_VALUES);
    ir_set(b, s->memory, scale_add(b, slot, step, loop_index(loop)),
           ir_zero(b, memory_value_type(span->type)));
    ir_end(b, NO_VALUES);
}

Value *launch_cpu_slices(Builder *b, const Slicing *slicing)
{
    const Span *span = slicing->span;
    Interleaving all = {.slicer = {b, slicing, .first_slot = ir_i32(b, 1),
                                   .slot_size = slicing->length, .begin_items = begin_lane_items,
                                   .end_items = end_lane_items, .index = slot_index,
                                   .copy = copy_slices, .clear = clear_slot}};
    Value *work =
        ir_with(b, OP_MUL, element_count(b, slicing->extents), region_size(span->loop->regions[0]));
    Job job = {slicing->name,      "lanes", TARGET_CPU, work, .filled = filled_streams(slicing),
               .is_optional = true};
    Value *item = begin_items(b, job, ir_extend(b, divide_up_by(b, slicing->count, LANES)));
    all.slicer.memory =
        shared_array(b, memory_value_type(span->type), SCRATCH_BYTES / memory_size(span->type));
    all.first = ir_with(b, OP_MUL, ir_narrow(b, item), LANES);
    run_span(&all.slicer);
    return end_items(b);
}
