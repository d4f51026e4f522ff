/* The schedule for narrow lanes, which have no masks. A group takes a box of the interior, and the
 * border beside it. Its first and last patches overlap their neighbours where outputs are not also
 * inputs, and what patches leave goes one element at a time. */
#include "ir/cpu/grid.h"
#include "ir/streams.h"

enum { STRETCH = 1 << 14, GROUP_WORK = 1 << 20 };

/* With running sums, which take scratch memory for each column and a window's rows to start. */
enum {
    SLIDING_STRETCH = 1 << 11,
    WIDEST_BORDER = 1 << 10,
    WINDOWS_IN_BAND = 8,
    WIDEST_PATCH = 128
};

/* The interior on one axis, cut into pieces of `length` from `origin`. The last takes what is left,
 * so that none is shorter than a patch. */
typedef struct {
    Value *lo, *hi, *extent, *origin, *length, *count;
} Cut;

typedef struct {
    Value *first, *end;             /* of the interior */
    Value *outer_first, *outer_end; /* with the border */
} Piece;

static Cut cut_axis(Builder *b, Value *lo, Value *hi, Value *extent, Value *origin, Value *length)
{
    Value *room = ir_with(b, OP_MAX, ir_sub(b, hi, origin), 0);
    return (Cut){lo,     hi,     extent,
                 origin, length, ir_with(b, OP_MAX, ir_binary(b, OP_UDIV, room, length), 1)};
}

static Piece piece_of(Builder *b, const Cut *cut, Value *index)
{
    Value *is_first = ir_with(b, OP_EQ, index, 0);
    Value *is_last = ir_eq(b, ir_with(b, OP_ADD, index, 1), cut->count);
    Value *first = ir_add(b, cut->origin, ir_mul(b, index, cut->length));
    Value *end = ir_add(b, first, cut->length);
    Piece piece = {.first = ir_select(b, is_first, cut->lo, first)};
    piece.end = ir_select(b, is_last, cut->hi, end);
    piece.outer_first = ir_select(b, is_first, ir_i32(b, 0), first);
    piece.outer_end = ir_select(b, is_last, cut->extent, end);
    return piece;
}

static Value *round_down(Builder *b, Value *x, int power_of_two)
{
    return ir_with(b, OP_AND, x, -power_of_two);
}

static Value *round_up(Builder *b, Value *x, int power_of_two)
{
    return round_down(b, ir_with(b, OP_ADD, x, power_of_two - 1), power_of_two);
}

/* Patches of `size` from `start` on, kept between `first` and `last`. */
typedef struct {
    Value *start, *count, *first, *last;
    int size;
} Steps;

/* Without overlaps, it shortens the piece to what whole patches cover. */
static Steps steps_over(Builder *b, Piece *piece, Value *start, int size, Value *may_overlap)
{
    start = ir_select(b, may_overlap, start, piece->first);
    Value *spare = ir_select(b, may_overlap, ir_i32(b, size - 1), ir_i32(b, 0));
    Value *count = ir_with(b, OP_UDIV, ir_add(b, ir_sub(b, piece->end, start), spare), size);
    piece->end = ir_min(b, piece->end, ir_add(b, start, ir_with(b, OP_MUL, count, size)));
    return (Steps){start, count, piece->first, ir_with(b, OP_SUB, piece->end, size), size};
}

static Value *place_of_step(Builder *b, const Steps *steps, Value *turn, const Value *extent)
{
    Value *place = ir_add(b, steps->start, ir_with(b, OP_MUL, turn, steps->size));
    place = ir_min(b, ir_max(b, place, steps->first), steps->last);
    return ir_assume(b, place, 0, extent->facts.high - 1);
}

static Value *make_totals(Builder *b, int count)
{
    Array array = {.type = IR_I32, .space = SPACE_SHARED, .count = count};
    return ir_name(ir_array(b, array), "totals");
}

/* Unless `may_slide`, which may be NULL, is true, each element sums its whole window. */
static void run_border(Builder *b, const Op *map, Value *may_slide, Value *const cell[AXES],
                       const Piece pieces[2], Value *is_inside)
{
    const Op *window = may_slide ? find_window(b->arena, map) : NULL;
    Value *totals =
        window ? make_totals(b, (WIDEST_BORDER + WIDEST_PATCH) * window->result_count) : NULL;
    const Piece *across = &pieces[0], *down = &pieces[1];
    Value *at[AXES] = {NULL, NULL, cell[2], cell[3]};
    Value *y =
        loop_index(ir_begin_for(b, ir_sub(b, down->outer_end, down->outer_first), NO_VALUES));
    at[1] = ir_assume(b, ir_add(b, y, down->outer_first), 0, map->operands[1]->facts.high - 1);
    is_inside = ir_and(b, is_inside, ir_le(b, down->first, at[1]));
    is_inside = ir_and(b, is_inside, ir_lt(b, at[1], down->end));
    Value *covered = ir_select(b, is_inside, ir_sub(b, across->end, across->first), ir_i32(b, 0));
    Value *left = ir_sub(b, ir_sub(b, across->outer_end, across->outer_first), covered);
    ir_begin_if(b, ir_with(b, OP_NE, left, 0));
    Value *column = loop_index(ir_begin_for(b, left, NO_VALUES));
    Value *x = ir_add(b, across->outer_first, column);
    x = ir_add(b, x, ir_select(b, ir_lt(b, x, across->first), ir_i32(b, 0), covered));
    at[0] = ir_assume(b, x, 0, map->operands[0]->facts.high - 1);
    if (window) {
        Value *is_first_row = ir_eq(b, ir_select(b, may_slide, y, ir_i32(b, 0)), ir_i32(b, 0));
        column = ir_select(b, may_slide, column, ir_i32(b, 0));
        slide_element(b, map, window, at, is_first_row, totals,
                      ir_with(b, OP_MUL, column, window->result_count));
    } else {
        inline_draft(b, map->regions[0], at);
    }
    for (int open = 0; open < 3; open++)
        ir_end(b, NO_VALUES);
}

static Cut cut_across(Builder *b, const LaneJob *job, const NarrowPlan *plan)
{
    Value *lo = round_up(b, plan->interior.lo[0], plan->x_multiple);
    Value *hi = round_down(b, plan->interior.hi[0], plan->x_multiple);
    return cut_axis(b, lo, hi, job->map->operands[0],
                    round_up(b, lo, narrow_width(plan, job->lanes)),
                    ir_i32(b, plan->window ? SLIDING_STRETCH : STRETCH));
}

static Cut cut_down(Builder *b, const LaneJob *job, const NarrowPlan *plan)
{
    Value *const *extents = job->map->operands;
    Value *cost = ir_binary(b, OP_UDIV, job->work, element_count(b, extents));
    Value *row = ir_extend(b, ir_with(b, OP_MIN, extents[0], STRETCH));
    row = ir_mul(b, row, ir_with(b, OP_MAX, ir_with(b, OP_MIN, cost, GROUP_WORK), 1));
    Value *steps = ir_binary(b, OP_UDIV, ir_i64(b, GROUP_WORK / plan->rows), row);
    Value *band = ir_with(b, OP_MUL, ir_with(b, OP_MAX, ir_narrow(b, steps), 1), plan->rows);
    if (plan->window) {
        Value *turns = ir_with(b, OP_UMIN, plan->window->operands[0], GROUP_WORK);
        band = ir_max(b, band, ir_with(b, OP_MUL, turns, WINDOWS_IN_BAND));
    }
    return cut_axis(b, plan->interior.lo[1], plan->interior.hi[1], extents[1], plan->interior.lo[1],
                    band);
}

Value *narrow_suits(Builder *b, const LaneJob *job, const NarrowPlan *plan)
{
    const Interior *box = &plan->interior;
    Cut across = cut_across(b, job, plan);
    Value *sizes[AXES] = {ir_sub(b, across.hi, across.lo)};
    for (int axis = 1; axis < AXES; axis++)
        sizes[axis] = ir_sub(b, box->hi[axis], box->lo[axis]);
    Value *suits = has_dense_rows(b, job->map);
    suits = ir_and(b, suits, ir_le(b, ir_i32(b, narrow_width(plan, job->lanes)), sizes[0]));
    suits = ir_and(b, suits, ir_le(b, ir_i32(b, plan->rows), sizes[1]));
    /* Where much is border, masked lanes are quicker than single elements. */
    Value *inside = element_count(b, sizes);
    Value *border = ir_sub(b, element_count(b, job->map->operands), inside);
    return ir_and(b, suits, ir_le(b, ir_with(b, OP_MUL, border, 3), inside));
}

/* Whether the border is only some columns, which can each keep their sums from row to row. */
static Value *has_few_border_columns(Builder *b, const LaneJob *job, const NarrowPlan *plan)
{
    const Interior *box = &plan->interior;
    Cut across = cut_across(b, job, plan);
    Value *columns = ir_sub(b, job->map->operands[0], ir_sub(b, across.hi, across.lo));
    Value *holds = ir_with(b, OP_LE, columns, WIDEST_BORDER);
    for (int axis = 1; axis < AXES; axis++)
        holds = ir_and(b, holds,
                       ir_eq(b, ir_sub(b, box->hi[axis], box->lo[axis]), job->map->operands[axis]));
    return holds;
}

Value *walk_narrow_rows(Builder *b, const LaneJob *job, const NarrowPlan *plan)
{
    Value *const *extents = job->map->operands;
    int width = narrow_width(plan, job->lanes);
    Cut cuts[2] = {cut_across(b, job, plan)};
    cuts[1] = cut_down(b, job, plan);
    Value *may_overlap = outputs_are_apart(b, job->map);
    Value *streams = job->survey.row_span == 1 ? should_stream(b, job) : NULL;
    Value *counts[AXES] = {cuts[0].count, cuts[1].count, extents[2], extents[3]}, *cell[AXES];

    Widener *w = begin_cells(b, job, "strips", counts, cell);
    w->streams_past_cache = streams;
    if (plan->rows > 1) /* Many rows at once keep memory busy enough. */
        w->prefetch_bytes = 0;
    Piece pieces[2];
    Value *is_inside = ir_bool(b, true), *at[AXES] = {NULL, NULL, cell[2], cell[3]};
    for (int axis = 0; axis < 2; axis++) {
        pieces[axis] = piece_of(b, &cuts[axis], cell[axis]);
        is_inside = ir_and(b, is_inside, ir_le(b, plan->interior.lo[2 + axis], cell[2 + axis]));
        is_inside = ir_and(b, is_inside, ir_lt(b, cell[2 + axis], plan->interior.hi[2 + axis]));
    }
    Steps down = steps_over(b, &pieces[1], pieces[1].first, plan->rows, may_overlap);
    Steps across =
        steps_over(b, &pieces[0], round_down(b, pieces[0].first, width), width, may_overlap);
    int sums = plan->window ? plan->window->result_count * plan->channels : 0;
    Value *scratch = sums ? make_totals(b, 2 * (SLIDING_STRETCH + WIDEST_PATCH) * sums) : NULL;
    scratch = sums ? ir_op(b, OP_ARRAY_ADDRESS, IR_POINTER, VALUES(scratch), NULL) : NULL;
    /* Loads that do not depend on x leave the loop, but must not leave the interior. */
    ir_begin_if(b, is_inside);
    Value *row = loop_index(ir_begin_for(b, down.count, NO_VALUES));
    at[1] = place_of_step(b, &down, row, extents[1]);
    Value *column = loop_index(ir_begin_for(b, across.count, NO_VALUES));
    at[0] = place_of_step(b, &across, column, extents[0]);
    Totals totals = {.is_first_row = ir_with(b, OP_EQ, row, 0)};
    if (plan->window)
        totals.pointer = advance_pointer(b, scratch, column, ir_i32(b, 4L * width * sums));
    run_narrow_patch(w, plan, at, totals);
    for (int open = 0; open < 3; open++)
        ir_end(b, NO_VALUES);
    end_streaming(b, streams);
    Value *may_slide = plan->window ? has_few_border_columns(b, job, plan) : NULL;
    run_border(b, plan->border, may_slide, cell, pieces, is_inside);
    return end_lane_launch(w);
}
