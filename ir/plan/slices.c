/* Whether a span runs as one launch. The host first goes through it without launching anything,
 * which tests every turn's shapes and finds what the swapped streams end up as. */
#include "ir/gpu/slices.h"
#include "ir/analysis/own_place.h"
#include "ir/cpu/slices.h"
#include "ir/folds/grid.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

enum {
    MOST_STEPS = 1 << 16,     /* a launch cannot be interrupted */
    MOST_ITEMS = 1 << 16,     /* of one map in a slice */
    MOST_LONE_WORK = 1 << 19, /* ops of one map in a slice, which take about as long as a launch */
};

typedef struct {
    const Slicing *slicing;
    Value *holds, *steps; /* variables */
    Value *fills_device;
} Rehearsal;

static void require(Builder *b, const Rehearsal *rehearsal, Value *condition)
{
    ir_set_variable(b, rehearsal->holds,
                    ir_and(b, ir_get_variable(b, rehearsal->holds), condition));
}

static Value *are_apart(Builder *b, Value *first, Value *second)
{
    return ir_not(b, ir_op(b, OP_OVERLAPS, IR_BOOL, VALUES(first, second), NULL));
}

static Value *test_map(Rewriter *r, const Rehearsal *rehearsal, Op *map)
{
    Builder *b = r->b;
    const Slicing *slicing = rehearsal->slicing;
    const Span *span = slicing->span;
    const Op *draft = draft_op(&(Rewriter){.b = b, .outer = r}, map);
    Placement placement = {b, draft->regions[0]->arguments.items, draft->operands};
    Value *items = product_of(b, draft->operands, span->axes);
    Value *holds = ir_with(b, OP_LE, items, MOST_ITEMS);
    int most_items =
        span->has_inner_loops ? 0 : MOST_LONE_WORK / (1 + region_size(map->regions[0]));
    also(b, &holds, ir_or(b, rehearsal->fills_device, ir_with(b, OP_LE, items, most_items)));
    for (int axis = span->axes; axis < AXES; axis++)
        also(b, &holds, ir_eq(b, draft->operands[axis], slicing->extents[axis]));
    REGION_WALK (op, draft->regions[0]) {
        bool is_known = false; /* to be only read */
        LIST_EACH (stream, span->read)
            is_known |= is_access(op) && op->operands[ACCESS_STREAM] == rewritten(r, *stream);
        for (int axis = span->axes; axis < AXES && is_access(op) && !is_known; axis++)
            also(b, &holds, test_own_place(&placement, op->operands[ACCESS_X + axis], axis));
    }
    return holds;
}

/* A rehearsal cannot be interrupted, so its loops end once it has failed. */
static void rehearse_loop(Rewriter *r, const Rehearsal *rehearsal, const Op *op)
{
    Builder *b = r->b;
    Values operands = rewritten_all(r, op->operands, op->operand_count);
    Op *loop = NULL;
    if (op->code == OP_FOR) {
        require(b, rehearsal, ir_with(b, OP_ULE, operands.items[0], MOST_STEPS));
        Value *count =
            ir_select(b, ir_get_variable(b, rehearsal->holds), operands.items[0], ir_i32(b, 0));
        loop = ir_begin_for(b, count, (Values){operands.items + 1, operands.count - 1, 0});
    } else {
        loop = ir_begin_while(b, operands);
    }
    Values yields = inline_region(r, op->regions[0], loop->regions[0]->arguments.items);
    if (op->code == OP_WHILE)
        yields.items[0] = ir_and(b, yields.items[0], ir_get_variable(b, rehearsal->holds));
    replace_all(r, op->results, ir_end(b, yields), op->result_count);
}

/* After a loop that was cut short, a check or a declaration could fail the call wrongly. */
static void rehearse_fallible(Rewriter *r, const Rehearsal *rehearsal, const Op *op)
{
    Builder *b = r->b;
    Value *holds = ir_get_variable(b, rehearsal->holds);
    Values operands = rewritten_all(r, op->operands, op->operand_count);
    if (op->code == OP_REQUIRE) {
        operands.items[0] = ir_or(b, operands.items[0], ir_not(b, holds));
        ir_effect(b, OP_REQUIRE, operands, &op->as);
        return;
    }
    for (int axis = 0; axis < AXES; axis++)
        operands.items[1 + axis] = ir_select(b, holds, operands.items[1 + axis], ir_i32(b, 1));
    replace(r, op->results[0], ir_op(b, op->code, IR_STREAM, operands, &op->as));
}

static bool rehearse_op(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    const Rehearsal *rehearsal = r->context;
    if (op->code == OP_MAP) {
        Value *steps = ir_get_variable(b, rehearsal->steps);
        ir_set_variable(b, rehearsal->steps, ir_with(b, OP_ADD, steps, 1));
        require(b, rehearsal, ir_with(b, OP_LT, steps, MOST_STEPS));
        require(b, rehearsal, test_map(r, rehearsal, op));
    } else if (op->code == OP_COPY) {
        for (int i = 0; i < 2; i++)
            require(b, rehearsal, fits_slot(b, rehearsal->slicing, rewritten(r, op->operands[i])));
    } else if (op->code == OP_SNAPSHOT) {
        Value *stream = rewritten(r, op->operands[0]);
        require(b, rehearsal, ir_not(b, ir_query(b, stream, STREAM_IS_ITERATOR, 0)));
        for (int i = 1; i < op->operand_count; i++)
            require(b, rehearsal, are_apart(b, stream, rewritten(r, op->operands[i])));
        replace(r, op->results[0], stream);
    } else if (is_loop(op)) {
        rehearse_loop(r, rehearsal, op);
    } else if (op->code == OP_REQUIRE || op->code == OP_TEMPORARY || op->code == OP_ITERATOR) {
        rehearse_fallible(r, rehearsal, op);
    } else {
        return op->code == OP_RELEASE && defined_by(op->operands[0], OP_SNAPSHOT);
    }
    return true;
}

/* What can be tested before the span begins. */
static Value *test_streams(Rewriter *r, const Slicing *slicing)
{
    Builder *b = r->b;
    const Span *span = slicing->span;
    Value *holds = ir_bool(b, true), *first = rewritten(r, span->slots.items[0].stream);
    Values streams = {0};
    LIST_EACH (slot, span->slots) {
        Value *stream = rewritten(r, slot->stream);
        also(b, &holds, fits_slot(b, slicing, stream));
        Value *rank = ir_query(b, stream, STREAM_RANK, 0);
        also(b, &holds, ir_eq(b, rank, ir_query(b, first, STREAM_RANK, 0)));
        LIST_PUSH(b->arena, streams, stream);
    }
    LIST_EACH (stream, span->written)
        LIST_PUSH(b->arena, streams, rewritten(r, *stream));
    int written = streams.count;
    LIST_EACH (stream, span->read)
        LIST_PUSH(b->arena, streams, rewritten(r, *stream));
    for (int i = 0; i < written; i++)
        for (int k = i + 1; k < streams.count; k++)
            if (may_overlap(streams.items[i], streams.items[k]))
                also(b, &holds, are_apart(b, streams.items[i], streams.items[k]));
    return holds;
}

/* The results of the members, as `r` has them; or with no `r`, zeros. */
static Values results_of_span(Builder *b, const Rewriter *r, const Span *span)
{
    Values results = {0};
    SPAN_EACH(op, span)
    for (int i = 0; i < op->result_count && !map_get(&span->goes_ahead, op); i++)
        LIST_PUSH(b->arena, results,
                  r ? rewritten(r, op->results[i]) : ir_zero(b, op->results[i]->type));
    return results;
}

static Value *launch_slices(Builder *b, const Slicing *slicing)
{
    if (!longest_cpu_slice(slicing->span))
        return launch_gpu_slices(b, slicing);
    ir_begin_if(b, ir_device(b, DEVICE_IS_CPU));
    Value *ran = launch_cpu_slices(b, slicing);
    ir_next_region(b, VALUES(ran));
    ran = launch_gpu_slices(b, slicing);
    return ir_end(b, VALUES(ran))[0];
}

/* Gives the members' results, and then whether the launch ran. */
static Value **try_launch(Rewriter *r, const Span *span, const char *name)
{
    Builder *b = r->b;
    Slicing slicing = find_slicing(r, span, name);
    Value *is_cpu = ir_device(b, DEVICE_IS_CPU), *fits = gpu_holds_slice(b, &slicing);
    fits = ir_select(b, is_cpu, cpu_wants_slices(b, &slicing), fits);
    ir_begin_if(b, ir_and(b, slicing.is_usable, fits));
    Rehearsal rehearsal = {&slicing, .holds = ir_variable(b, test_streams(r, &slicing))};
    rehearsal.steps = ir_variable(b, ir_i32(b, 0));
    rehearsal.fills_device = ir_le(b, ir_device(b, DEVICE_UNITS), slicing.count);
    rehearsal.fills_device = ir_or(b, rehearsal.fills_device, is_cpu);
    if (schedule_option(b, "eager", 0))
        rehearsal.fills_device = ir_bool(b, true);
    Rewriter host = {b, rehearse_op, &rehearsal, .outer = r};
    SPAN_EACH(op, span)
    if (!map_get(&span->goes_ahead, op))
        rewrite_op(&host, op);
    b->location = span->loop->location;
    ir_begin_if(b, ir_get_variable(b, rehearsal.holds));
    slicing.results = rewritten_all(&host, span->results.items, span->results.count);
    Value *ran = launch_slices(b, &slicing);
    ir_next_region(b, VALUES(ran));
    ran = ir_end(b, VALUES(ir_bool(b, false)))[0];

    Values results = results_of_span(b, &host, span), none = results_of_span(b, NULL, span);
    LIST_PUSH(b->arena, results, ran);
    LIST_PUSH(b->arena, none, ir_bool(b, false));
    ir_next_region(b, results);
    return ir_end(b, none);
}

bool is_nearly_always_sliced(const Span *span)
{
    Value *stream = span->slots.items[0].stream;
    if (!defined_by(stream, OP_TEMPORARY) || !span->has_scatters)
        return false;
    int64_t length = stream->op->operands[1]->facts.high;
    length *= span->axes > 1 ? stream->op->operands[2]->facts.high : 1;
    return length <= longest_cpu_slice(span);
}

void plan_span(Rewriter *r, const Span *span)
{
    Builder *b = r->b;
    const char *name = NULL;
    REGION_WALK (op, span->loop->regions[0])
        name = op->code == OP_MAP && !name ? variant_name(b, op, "sliced") : name;
    explain(b->function, span->loop->location,
            "GPU: all turns of this loop are one launch that keeps each %s on the chip, if it has "
            "at most %d elements, or as many as the GPU can hold",
            span->axes == 1 ? "row" : "plane", longest_gpu_slice(span));
    if (longest_cpu_slice(span))
        explain(
            b->function, span->loop->location,
            "CPU: all turns of this loop may be one launch that keeps a %s for each lane in the "
            "cache, if it has at most %d elements",
            span->axes == 1 ? "row" : "plane", longest_cpu_slice(span));
    SPAN_EACH(op, span)
    if (map_get(&span->goes_ahead, op))
        copy_op(r, op);
    int count = results_of_span(b, NULL, span).count;
    Value **rehearsed = try_launch(r, span, name);

    ir_begin_if(b, rehearsed[count]);
    ir_next_region(b, (Values){rehearsed, count, 0});
    SPAN_EACH(op, span)
    if (!map_get(&span->goes_ahead, op))
        rewrite_op(r, op);
    Value **results = ir_end(b, results_of_span(b, r, span));
    SPAN_EACH(op, span)
    for (int i = 0; i < op->result_count && !map_get(&span->goes_ahead, op); i++)
        replace(r, op->results[i], *results++);
}
