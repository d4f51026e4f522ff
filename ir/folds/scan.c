/* Chooses a scan's schedule; every choice keeps the order of running.h. The one that works anywhere
 * gives each thread a span of tiles: a first launch finds the spans' totals, unless a span is a
 * whole row, and a second scans each from its prefix. */
#include "ir/cpu/cpu.h"
#include "ir/cpu/scans.h"
#include "ir/folds/element.h"
#include "ir/folds/folds.h"
#include "ir/folds/prefixes.h"
#include "ir/folds/scan_teams.h"
#include "ir/plan/options.h"
#include "ir/plan/variants.h"
#include "ir/streams.h"
#include "ir/transform/specialise.h"

enum {
    CPU_TILE_BITS = 9,
    GPU_TILE_BITS = 6,
    SHORT_ROW_BITS = 11,
    CPU_BATCH = 16,
    SHORTEST_ROW_FOR_LANES = 16,
    ROWS_FOR_A_THREAD = 2, /* from here on, one pass beats sharing the work more evenly in two */
};

typedef struct {
    int targets, tile_bits, batch;
    const InstructionSet *set; /* or NULL, for scalar code */
    int lanes;
} Threads;

typedef struct {
    Value *row, *index;    /* of the row among all; of the span in its row */
    Value *position[AXES]; /* of the first element */
    Widener *w;
    Interior interior; /* with lanes */
} Span;

/* Opens a launch with a thread for each of the first `count` spans of every row. */
static Span begin_spans(const Fold *f, const Op *draft, Job job, Value *count, Threads t)
{
    Builder *b = f->b;
    Value *grid[] = {count, draft->operands[1], draft->operands[2], draft->operands[3]};
    job.work = fold_work(f, product_of(b, draft->operands, AXES));
    Span span = {0};
    Value *item = NULL, *items = product_of(b, grid, AXES);
    if (t.set) {
        span.interior = partition_columns(b, draft);
        Batches batches = plan_batches(b, job, items);
        span.w = begin_lane_launch(b, variant_name(b, draft, job.suffix), t.set, t.lanes,
                                   batches.groups, job.work, job.filled);
        item = begin_batch(b, batches, span.w->launch);
    } else {
        item = begin_items(b, job, items);
    }
    split_index(b, item, grid, AXES, span.position);
    span.row = join_index(b, span.position + 1, grid + 1, AXES - 1);
    span.index = span.position[0];
    span.position[0] = ir_with(b, OP_MUL, span.index, 1 << t.tile_bits);
    return span;
}

/* Gives the bool "it ran". */
static Value *end_spans(Builder *b, const Span *span)
{
    if (!span->w) {
        end_items(b);
        return ir_bool(b, true);
    }
    ir_end(b, NO_VALUES);
    return end_lane_launch(span->w);
}

static Walker walker_of(const Fold *f, const Span *span, Threads t, bool finishes)
{
    return span->w ? lane_walker(span->w, f, &span->interior, span->position, finishes)
                   : row_walker(f, span->position, finishes, t.batch);
}

static Value *total_tiles(const Pyramid *p, const Op *draft, Threads t)
{
    Builder *b = p->fold->b;
    ir_begin_if(b, is_above(b, p->tiles, 0));
    Values copies = {0};
    draft = rehearsal_of(b, draft, &copies);
    Fold f = fold_of(b, draft);
    Job job = {f.name, "scan_totals", t.targets, .filled = one_value(b, p->entries)};
    Span span = begin_spans(&f, draft, job, p->tiles, t);
    Walker walker = walker_of(&f, &span, t, false);
    Values total = scan_by_walking(&f, &walker, span.position[0], ir_i32(b, 1 << t.tile_bits),
                                   t.tile_bits, no_prefix(&f));
    record_total(p, span.row, span.index, total);
    Value *ran = end_spans(b, &span);
    release_all(b, copies);
    complete_pyramid(p, t.targets);
    ir_next_region(b, VALUES(ran));
    return ir_end(b, VALUES(ir_bool(b, true)))[0];
}

static Value *takes_whole_rows(Builder *b, Value *rows, int targets)
{
    if (targets != TARGET_CPU || b->schedules_plainly)
        return ir_bool(b, false);
    Value *threads = ir_extend(b, ir_device(b, DEVICE_UNITS));
    Value *are_many = ir_le(b, ir_with(b, OP_MUL, threads, ROWS_FOR_A_THREAD), rows);
    return ir_or(b, are_many, ir_with(b, OP_EQ, threads, 1));
}

/* Gives the bool "it ran". */
static Value *scan_spans(Builder *b, const Op *draft, Threads t)
{
    Fold f = fold_of(b, draft);
    int length = 1 << t.tile_bits;
    Value *one = ir_i32(b, 1), *rows = product_of(b, draft->operands + 1, AXES - 1);
    Value *tiles = divide_up_by(b, draft->operands[0], length);
    Value *is_whole = takes_whole_rows(b, rows, t.targets);
    Value *spans = ir_select(b, is_whole, one, tiles), *steps = ir_select(b, is_whole, tiles, one);
    /* Nothing follows the last tile of a row, so its total is not needed. */
    Pyramid p = new_pyramid(&f, rows, ir_with(b, OP_SUB, spans, 1), false);
    ir_begin_if(b, total_tiles(&p, draft, t));

    Job job = {f.name, t.set ? "scan_lanes" : "scan", t.targets,
               .filled = overwritten_streams(b->arena, draft)};
    Span span = begin_spans(&f, draft, job, spans, t);
    Prefix first = {.tuple = prefix_of_tile(&p, span.row, span.index)};
    first.exists = is_above(b, span.index, 0);
    Tree tree = new_tree(&f, is_constant(steps) ? 0 : 31 - t.tile_bits);
    Value *step = loop_index(ir_begin_for(b, steps, NO_VALUES));
    Value *start = scale_add(b, step, length, span.position[0]);
    Value *left = ir_with(b, OP_MIN, ir_sub(b, draft->operands[0], start), length);
    Walker walker = walker_of(&f, &span, t, true);
    Prefix prefix = prefix_in_tree(&f, tree, step, first);
    Values total = scan_by_walking(&f, &walker, start, left, t.tile_bits, prefix);
    add_to_tree(&f, tree, step, next_term(b, step, steps), total);
    ir_end(b, NO_VALUES);
    Value *ran = end_spans(b, &span);
    ir_next_region(b, VALUES(ran));
    ran = ir_end(b, VALUES(ir_bool(b, false)))[0];
    release(b, p.entries);
    return ran;
}

/* A scan is bound by shuffles, which AVX-512 does no faster. */
static void try_lanes(Variants *variants, const Op *draft)
{
    Builder *b = variants->b;
    Specialised dense = normalise_and_specialise(b, draft, (Assumptions){0});
    Fold f = fold_of(b, dense.draft);
    int bytes = scan_lane_bytes(&f);
    also(b, &dense.holds, is_above(b, draft->operands[0], SHORTEST_ROW_FOR_LANES - 1));
    for (int i = 0; i < INSTRUCTION_SET_COUNT && bytes; i++) {
        const InstructionSet *set = &INSTRUCTION_SETS[i];
        if (set->bytes == 64)
            continue;
        Threads t = {TARGET_CPU, CPU_TILE_BITS, .set = set, .lanes = set->bytes / bytes};
        begin_variant(variants, ir_and(b, has_instructions(b, set), dense.holds));
        end_variant(variants, scan_spans(b, dense.draft, t));
    }
}

static void scan_on_cpu(Builder *b, const Op *draft)
{
    Variants variants = {.b = b};
    Threads t = {TARGET_CPU, CPU_TILE_BITS, .batch = 1};
    if (!b->schedules_plainly) {
        Fold f = fold_of(b, draft);
        int cost = region_size(f.element) + region_size(f.finish) + 3 * region_size(f.combine);
        t.batch = batch_of(f.size, CPU_BATCH * 8, cost + f.count, CPU_BATCH);
        bool has_lanes = schedule_option(b, "cpu_lanes", 1);
        if (has_lanes)
            try_lanes(&variants, draft);
        const Op *gathering = has_lanes ? with_resizes_as_gathers(b, draft) : NULL;
        if (gathering)
            try_lanes(&variants, gathering);
    }
    begin_variant(&variants, ir_bool(b, true));
    end_variant(&variants, scan_spans(b, draft, t));
}

static void try_packed_tiles(Cases *cases, const Op *draft, int target)
{
    Builder *b = cases->b;
    int read = packing_width(draft->regions[0]), written = packing_width(draft->regions[2]);
    /* With more than one wide store each, neighbouring threads would write parts of sectors. */
    int width = written ? written : read ? read : 1;
    Specialised packed = normalise_and_specialise(b, draft, (Assumptions){.x_multiple = width});
    if (!begin_case(cases, ir_and(b, packed.holds, is_above(b, draft->operands[0], width - 1))))
        return;
    scan_tiles(b, packed.draft, target, width, true);
    end_case(cases, NO_VALUES);
}

static void scan_by_teams(Builder *b, const Op *draft)
{
    Cases cases = {.b = b};
    int longest = schedule_option(b, "scan_short", 1 << SHORT_ROW_BITS);
    longest = longest < 1 << SHORT_ROW_BITS ? longest : 1 << SHORT_ROW_BITS;
    if (begin_case(&cases, ir_with(b, OP_LE, draft->operands[0], longest))) {
        scan_short_rows(b, draft, SHORT_ROW_BITS);
        end_case(&cases, NO_VALUES);
    }
    /* OpenCL promises too little for one pass, but PoCL does enough to test it. */
    int target = schedule_option(b, "scan_one_pass", 0) ? TARGET_GPU : TARGET_CUDA;
    if (target == TARGET_CUDA) {
        begin_case(&cases, ir_not(b, ir_device(b, DEVICE_IS_CUDA)));
        scan_tiles(b, draft, TARGET_OPENCL, 1, false);
        end_case(&cases, NO_VALUES);
    }
    try_packed_tiles(&cases, draft, target);
    scan_tiles(b, draft, target, 1, true);
    end_cases(&cases, NO_VALUES);
}

/* Teams also combine what stands in for missing elements: zeros, if the element has effects. */
static bool suits_teams(const Fold *f)
{
    return is_compact(f) && !has_effects(f->combine) && (f->is_cheap || !f->has_effects);
}

void expand_scan(Builder *b, const Op *draft)
{
    Fold f = fold_of(b, draft);
    bool uses_teams = !b->schedules_plainly && suits_teams(&f);
    explain(b->function, draft->location, "%s scans %s", f.name,
            uses_teams
                ? "short rows with a warp each, and long ones in tiles: in one pass on CUDA, "
                  "in two elsewhere"
                : "in two passes, with a thread for each tile");
    ir_begin_if(b, is_above(b, product_of(b, draft->operands, AXES), 0));
    ir_begin_if(b, ir_device(b, DEVICE_IS_CPU));
    scan_on_cpu(b, draft);
    ir_next_region(b, NO_VALUES);
    if (uses_teams)
        scan_by_teams(b, draft);
    else
        scan_spans(b, draft, (Threads){TARGET_GPU, GPU_TILE_BITS, .batch = 1});
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}
