/* The CPU runs a band chain as a loop of the members' ordinary launches. The host chooses the
 * number of bands; where cutting would be wrong or would not pay, that is 1. */
#include "ir/folds/folds.h"
#include "ir/folds/grid.h"
#include "ir/fusion/fusion.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"
#include "ir/transform/band.h"
#include "ir/transform/normalise.h"

enum {
    KILOBYTES_FOR_A_THREAD = 2048, /* of the temporaries' rows in one band */
    FEWEST_BANDS = 4,              /* fewer, and all of the temporaries stay in a cache anyway */
    FEWEST_ROWS = 32,              /* a launch works in patches of rows, which share their loads */
    ROW_MULTIPLE = 8,
    REPEATED_SHARE = 8, /* at most one part in so many is computed twice */
};

typedef struct {
    const BandMember *member;
    const Op *draft, *walk;
    const Op *normal, *normal_walk; /* with its loops counted, to be bounded */
    Values written, state;
    Band band;
} Step;

typedef struct {
    Builder *b;
    LIST(Step) steps;
    Value *can_cut;
    int forced; /* the number of bands, whatever the sizes; or 0 */
} Plan;

static Value *row_bytes(Builder *b, const Step *step)
{
    int size = 0;
    LIST_EACH (stream, step->written)
        size += (*stream)->op->as.stream.element_size;
    Value *const *extents = step->draft->operands;
    return ir_with(b, OP_MUL, product_of(b, (Value *[]){extents[0], extents[2], extents[3]}, 3),
                   size);
}

/* A band's stores must change nothing that a later band reads, or writes by another name. */
static void keep_apart(Plan *plan, const Step *step)
{
    Builder *b = plan->b;
    LIST_EACH (other, plan->steps) {
        Values used = used_streams(b->arena, other->draft);
        LIST_EACH (output, step->written)
            LIST_EACH (stream, used)
                if (*stream != *output && may_overlap(*output, *stream))
                    also(b, &plan->can_cut, ir_not(b, ir_binary(b, OP_OVERLAPS, *output, *stream)));
    }
}

static Plan draft_steps(Rewriter *r, const BandChain *chain)
{
    Builder *b = r->b;
    Plan plan = {b, .can_cut = ir_bool(b, true)};
    plan.forced = schedule_option(b, "bands", schedule_option(b, "eager", 0) ? 3 : 0);
    LIST_EACH (member, chain->members) {
        Step step = {member, .draft = draft_op(r, member->op)};
        step.written = written_streams(b->arena, step.draft);
        step.normal = step.draft;
        if (member->walks) {
            step.walk = step.normal_walk = find_walk(step.draft);
            also(b, &plan.can_cut, is_above(b, step.walk->operands[0], 0));
        } else {
            Specialised normal = normalise(b, step.draft, 0);
            step.normal = normal.draft;
            also(b, &plan.can_cut, normal.holds);
            also(b, &plan.can_cut, has_even_rows(b, step.draft));
        }
        also(b, &plan.can_cut, is_above(b, element_count(b, step.draft->operands), 0));
        LIST_PUSH(b->arena, plan.steps, step);
    }
    LIST_EACH (step, plan.steps)
        if (!step->member->is_inner)
            keep_apart(&plan, step);
    return plan;
}

static Value *edge_of_band(const Plan *plan, Value *height, Value *number, Value *count)
{
    Builder *b = plan->b;
    Value *wide = ir_convert(b, OP_UEXTEND, IR_I64, height);
    Value *scaled = ir_mul(b, wide, ir_extend(b, number));
    Value *edge = ir_narrow(b, ir_binary(b, OP_UDIV, scaled, ir_extend(b, count)));
    edge = plan->forced ? edge : ir_with(b, OP_AND, edge, -ROW_MULTIPLE);
    return ir_select(b, ir_eq(b, number, count), height, edge);
}

/* Sets each step's band, working back from those whose results last. */
static void find_bands(Plan *plan, Value *number, Value *count)
{
    Builder *b = plan->b;
    Step *const end = plan->steps.items + plan->steps.count;
    Value *is_whole = ir_with(b, OP_EQ, count, 1);
    for (int i = plan->steps.count - 1; i >= 0; i--) {
        Step *step = &plan->steps.items[i];
        Value *height = height_of(step->draft, step->walk), *first, *limit;
        Range range = {0};
        for (const Step *reader = step + 1; reader < end && step->member->is_inner; reader++)
            LIST_EACH (stream, step->written)
                cover_loaded_rows(b, reader->normal, reader->normal_walk, reader->band, *stream,
                                  &range);
        if (range.low) {
            first = ir_select(b, is_whole, ir_i32(b, 0), ir_narrow(b, range.low));
            limit = ir_select(b, is_whole, height, ir_with(b, OP_ADD, ir_narrow(b, range.high), 1));
        } else {
            first = edge_of_band(plan, height, number, count);
            limit = edge_of_band(plan, height, ir_with(b, OP_ADD, number, 1), count);
        }
        step->band.first = ir_assume(b, first, 0, height->facts.high);
        step->band.count = ir_sub(b, limit, first);
        if (height->facts.low >= 0)
            step->band.count = ir_assume(b, step->band.count, 0, height->facts.high);
    }
}

/* Of the temporaries, for the steps' bands as they stand. */
static Value *bytes_in_bands(const Plan *plan)
{
    Builder *b = plan->b;
    Value *bytes = ir_i64(b, 0);
    LIST_EACH (step, plan->steps) {
        if (!step->member->is_inner)
            continue;
        Value *row = row_bytes(b, step);
        bytes = ir_add(b, bytes, ir_mul(b, row, ir_extend(b, step->band.count)));
    }
    return bytes;
}

/* As many as fit the threads' caches, halved until neighbours share few rows. */
static Value *count_bands(Plan *plan)
{
    Builder *b = plan->b;
    find_bands(plan, ir_i32(b, 0), ir_i32(b, 1));
    Value *all = bytes_in_bands(plan), *units = ir_extend(b, ir_device(b, DEVICE_UNITS));
    int64_t room = 1024 * (int64_t)schedule_option(b, "band_kilobytes", KILOBYTES_FOR_A_THREAD);
    Value *wanted = ir_binary(b, OP_UDIV, all, ir_with(b, OP_MUL, units, room));
    wanted = ir_select(b, is_above(b, wanted, FEWEST_BANDS - 1), wanted, ir_i64(b, 1));
    wanted = plan->forced ? ir_i64(b, plan->forced) : wanted;
    LIST_EACH (step, plan->steps) {
        Value *height = ir_extend(b, height_of(step->draft, step->walk));
        if (!step->member->is_inner)
            wanted = ir_min(b, wanted, ir_with(b, OP_DIV, height, plan->forced ? 1 : FEWEST_ROWS));
    }
    Value *count = ir_narrow(b, ir_with(b, OP_MAX, wanted, 1));
    count = ir_select(b, plan->can_cut, count, ir_i32(b, 1));
    if (plan->forced)
        return count;

    count = loop_carried(ir_begin_while(b, VALUES(is_above(b, count, 1), count)), 1);
    Value *half = ir_with(b, OP_USHR, count, 1);
    find_bands(plan, half, count);
    Value *share = ir_binary(b, OP_UDIV, all, ir_extend(b, count));
    Value *most = ir_add(b, share, ir_with(b, OP_UDIV, share, REPEATED_SHARE));
    Value *is_wasteful = ir_lt(b, most, bytes_in_bands(plan));
    count = ir_select(b, is_wasteful, half, count);
    return ir_end(b, VALUES(ir_and(b, is_wasteful, is_above(b, count, 1)), count))[1];
}

/* Each band sets only a part, so the runtime would otherwise clear or fetch the whole first. */
static void forget_old_contents(Builder *b, const Step *step, Value *count)
{
    Launch launch = {variant_name(b, step->draft, "banded"), TARGET_CPU, .threads = 1};
    ir_begin_if(b, is_above(b, count, 1));
    ir_begin_launch(b, launch, ir_i32(b, 1), ir_i64(b, 1), step->written);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

static void open_windows(Builder *b, const Step *step, Map *windows)
{
    LIST_EACH (stream, step->written) {
        const Op *whole = (*stream)->op;
        Value *extents[AXES] = {whole->operands[1], step->band.count, whole->operands[3],
                                whole->operands[4]};
        Window window = {
            ir_temporary(b, whole->operands[0], extents, whole->as.stream.element_size),
            step->band};
        ir_name(window.stream, (*stream)->name);
        map_set(b->arena, windows, *stream, arena_copy(b->arena, &window, sizeof window));
    }
}

/* Ends the windows that `step` is the last to read. */
static void close_windows(const Plan *plan, const Step *step, const Map *windows)
{
    Builder *b = plan->b;
    Values used = used_streams(b->arena, step->draft);
    LIST_EACH (stream, used) {
        const Window *window = map_get(windows, *stream);
        for (const Step *later = step + 1; later < plan->steps.items + plan->steps.count; later++)
            window = contains_value(used_streams(b->arena, later->draft), *stream) ? NULL : window;
        if (window)
            release(b, window->stream);
    }
}

static void run_band(const Plan *plan)
{
    Builder *b = plan->b;
    Map windows = {0};
    LIST_EACH (step, plan->steps) {
        b->location = step->draft->location;
        if (step->member->is_inner)
            open_windows(b, step, &windows);
        const Op *cut = step->walk ? restrict_to_turns(b, step->draft, step->walk, step->band,
                                                       &windows, step->state)
                                   : restrict_to_rows(b, step->draft, step->band, &windows);
        b->location = step->draft->location;
        prune_draft((Op *)cut);
        (cut->code == OP_SCAN ? expand_scan : plan_map)(b, cut);
        close_windows(plan, step, &windows);
    }
}

static void explain_bands(Function *function, const BandChain *chain)
{
    Text names = {0};
    LIST_EACH (member, chain->members)
        LIST_EACH (stream, member->written)
            if (member->is_inner)
                text_format(&names, "%s'%s'", names.length ? ", " : "",
                            (*stream)->name ? (*stream)->name : "a result");
    const Op *first = chain->members.items[0].op;
    explain(function, first->location,
            "CPU: on large streams, the calls from '%s' to '%s' take a band of rows at a time, and "
            "keep only that much of %s",
            first->as.operation.name,
            chain->members.items[chain->members.count - 1].op->as.operation.name,
            text_string(&names));
    text_free(&names);
}

void plan_bands(Rewriter *r, const BandChain *chain)
{
    Builder *b = r->b;
    explain_bands(b->function, chain);
    Plan plan = draft_steps(r, chain);
    Value *count = count_bands(&plan);
    LIST_EACH (step, plan.steps) {
        if (step->walk)
            step->state = new_walk_state(b, step->draft, step->walk);
        else if (!step->member->is_inner)
            forget_old_contents(b, step, count);
    }
    find_bands(&plan, loop_index(ir_begin_for(b, count, NO_VALUES)), count);
    run_band(&plan);
    ir_end(b, NO_VALUES);
    LIST_EACH (step, plan.steps)
        release_all(b, step->state);
}
