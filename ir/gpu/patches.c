/* Register patches: the schedule of maps, gathers and stencils. */
#include "ir/gpu/border.h"
#include "ir/gpu/gpu.h"
#include "ir/gpu/tiling.h"
#include "ir/plan/options.h"
#include "ir/streams.h"
#include "ir/transform/jam.h"
#include "ir/transform/pairs.h"

/* With fewer threads than this the device is idle anyway, and latency decides. */
enum { FEWEST_THREADS = 8192 };

typedef struct {
    Patches patches;
    const Op *map;     /* specialised */
    Interior box;      /* in whole patches */
    Value *x_origin;   /* of cell 0 */
    Value *first_cell; /* on x; those before it lie in the border */
    Tiling tiling;
} Plan;

static Interior whole_domain(Builder *b, Op *map)
{
    Interior box = {.draft = map};
    for (int axis = 0; axis < AXES; axis++) {
        box.lo[axis] = ir_i32(b, 0);
        box.hi[axis] = map->operands[axis];
    }
    return box;
}

/* On x the box keeps to multiples of its step, so that rows stay aligned. */
static void fit_box(Builder *b, Plan *plan)
{
    const Patches *p = &plan->patches;
    Interior *box = &plan->box;
    int lanes = p->repeats > 1 ? WARP_SIZE : 1, step = p->width * p->repeats * lanes;
    Value *counts[AXES];
    Value *first = p->repeats > 1 ? ir_i32(b, 0) : ir_divide_up(b, box->lo[0], ir_i32(b, step));
    plan->x_origin =
        p->repeats > 1 ? ir_with(b, OP_AND, ir_with(b, OP_ADD, box->lo[0], p->width - 1), -p->width)
                       : ir_i32(b, 0);
    Value *runs =
        ir_with(b, OP_UDIV, ir_with(b, OP_MAX, ir_sub(b, box->hi[0], plan->x_origin), 0), step);
    first = ir_min(b, first, runs);
    box->lo[0] = ir_add(b, plan->x_origin, ir_with(b, OP_MUL, first, step));
    box->hi[0] = ir_add(b, plan->x_origin, ir_with(b, OP_MUL, runs, step));
    plan->first_cell = first;
    counts[0] = ir_with(b, OP_MUL, runs, lanes);
    for (int axis = 1; axis < AXES; axis++) {
        int size = axis == 1 ? p->height : 1;
        Value *span = ir_assume(b, ir_sub(b, box->hi[axis], box->lo[axis]), 0,
                                plan->map->operands[axis]->facts.high);
        counts[axis] = ir_with(b, OP_UDIV, span, size);
        box->hi[axis] = ir_add(b, box->lo[axis], ir_with(b, OP_MUL, counts[axis], size));
    }
    plan->tiling = plan_tiling(b, counts, log2_of(p->threads), log2_of(p->tile_width));
}

static void compute_patch(Builder *b, const Plan *plan, Value *const cell[AXES])
{
    const Patches *p = &plan->patches;
    int width = p->is_paired ? p->width / 2 : p->width, count = width * p->height * p->repeats;
    Value *(*positions)[AXES] = arena_allocate(b->arena, sizeof *positions * (size_t)count);
    Value *corner[AXES], *column = cell[0];
    if (p->repeats > 1)
        column = ir_add(b, column,
                        ir_with(b, OP_MUL, ir_with(b, OP_AND, column, -WARP_SIZE), p->repeats - 1));
    corner[0] = ir_add(b, plan->x_origin, ir_with(b, OP_MUL, column, p->width));
    for (int axis = 1; axis < AXES; axis++)
        corner[axis] = ir_add(b, plan->box.lo[axis],
                              ir_with(b, OP_MUL, cell[axis], axis == 1 ? p->height : 1));
    for (int axis = 0; axis < AXES; axis++) {
        Attributes as = {0};
        as.facts.high = plan->map->operands[axis]->facts.high - 1;
        as.facts.zero_bits = axis == 0 ? log2_of(p->width) : 0;
        corner[axis] = ir_op(b, OP_ASSUME, IR_I32, VALUES(corner[axis]), &as);
    }
    for (int i = 0; i < count; i++) {
        int repeat = i / width % p->repeats;
        positions[i][0] = ir_with(b, OP_ADD, corner[0], i % width + repeat * WARP_SIZE * p->width);
        positions[i][1] = ir_with(b, OP_ADD, corner[1], i / (width * p->repeats));
        positions[i][2] = corner[2];
        positions[i][3] = corner[3];
    }
    const Region *body = plan->box.draft->regions[0];
    Jam jam = jam_create(b, body, positions, count);
    jam.interleave = p->interleave;
    jam.unroll = p->unroll;
    jam_region(&jam, body);
}

static void compute_interior(Builder *b, const Plan *plan, Value *group, Value *thread)
{
    Value *cell[AXES];
    Value *is_inside = thread_cell(b, &plan->tiling, group, thread, cell);
    ir_begin_if(b, ir_and(b, is_inside, ir_le(b, plan->first_cell, cell[0])));
    compute_patch(b, plan, cell);
    ir_end(b, NO_VALUES);
}

static void compute_border(Builder *b, const Plan *plan, Value *index, Value *count)
{
    Value *position[AXES];
    ir_begin_if(b, ir_lt(b, index, count));
    border_position(b, plan->map->operands, &plan->box, index, position);
    inline_draft(b, plan->map->regions[0], position);
    ir_end(b, NO_VALUES);
}

int schedule_patches(Variants *variants, const Op *map, Patches patches)
{
    Builder *b = variants->b;
    b->location = map->location;
    /* Where the program spells out its edges, only the interior shows which loads walk a row. */
    Assumptions first = patches.assumptions;
    int x_multiple = first.x_multiple;
    bool aligns_later = patches.guesses && x_multiple > 1 && !first.collapses;
    first.x_multiple = aligns_later ? 0 : x_multiple;
    Specialised variant = specialise(b, map, first);
    Plan plan = {.patches = patches,
                 .map = variant.draft,
                 .box = patches.keeps_edges
                            ? whole_domain(b, variant.draft)
                            : partition(b, variant.draft, x_multiple, patches.guesses)};
    if (aligns_later) {
        Specialised aligned =
            specialise(b, plan.box.draft,
                       (Assumptions){.x_multiple = x_multiple,
                                     .edges = KEEP_POSITION_EDGES | KEEP_TURN_EDGES});
        plan.box.draft = aligned.draft;
        also(b, &variant.holds, aligned.holds);
    }
    if (patches.is_paired)
        plan.box.draft = pair_elements(b, plan.box.draft, patches.width / 2);
    bool has_border = plan.box.edge_count || patches.width * patches.height * patches.repeats > 1;
    fit_box(b, &plan);

    Value *border = has_border ? border_count(b, plan.map->operands, &plan.box) : ir_i64(b, 0);
    Value *all = element_count(b, plan.map->operands),
          *threads = element_count(b, plan.tiling.counts);
    bool is_eager = schedule_option(b, "eager", 0);
    int fewest = is_eager || !has_border ? 1 : schedule_option(b, "fewest_threads", FEWEST_THREADS);
    Value *holds = ir_and(b, variant.holds, ir_le(b, ir_i64(b, fewest), threads));
    holds = ir_and(b, holds, ir_le(b, ir_with(b, OP_MUL, border, is_eager ? 1 : 2), all));
    holds = ir_and(b, holds, ir_with(b, OP_LE, ir_add(b, border, plan.tiling.groups), 1 << 30));
    begin_variant(variants,
                  patches.is_paired ? ir_and(b, holds, ir_device(b, DEVICE_IS_CUDA)) : holds);

    /* The border's slow groups go first, so that they finish in the shadow of the others. */
    border = ir_assume(b, ir_narrow(b, border), 0, 1 << 30);
    Value *border_groups = ir_divide_up(b, border, ir_i32(b, patches.threads));
    Value *groups =
        ir_assume(b, ir_add(b, border_groups, ir_narrow(b, plan.tiling.groups)), 1, 1 << 30);
    Launch launch = {.name = variant_name(b, map, patches.name),
                     .targets = patches.is_paired ? TARGET_CUDA : TARGET_GPU,
                     .architecture = patches.is_paired ? 80 : 0,
                     .is_optional = patches.is_paired,
                     .threads = patches.threads,
                     .resident_groups = schedule_option(b, "resident", 0)};
    Value *work = estimate_work(b, map);
    Op *op = ir_begin_launch(b, launch, groups, work, overwritten_streams(b->arena, map));
    Value *group = launch_group(op), *thread = launch_thread(op);
    ir_begin_if(b, ir_lt(b, group, border_groups));
    compute_border(b, &plan, ir_add(b, ir_with(b, OP_MUL, group, patches.threads), thread), border);
    ir_next_region(b, NO_VALUES);
    b->location = map->location;
    compute_interior(b, &plan, ir_assume(b, ir_sub(b, group, border_groups), 0, 1 << 30), thread);
    ir_end(b, NO_VALUES);
    end_variant(variants, ir_end(b, NO_VALUES)[0]);
    return plan.box.edge_count;
}
