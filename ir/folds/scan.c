/* Chooses a scan's schedule; every choice keeps the order of running.h. The one that works anywhere
 * gives each thread a span of tiles: a first launch finds the spans' totals, unless a span is a
 * whole row, and a second scans each from its prefix. */
#include "ir/folds/element.h"
#include "ir/folds/folds.h"
#include "ir/folds/prefixes.h"
#include "ir/folds/scan_teams.h"
#include "ir/plan/options.h"
#include "ir/transform/specialise.h"

enum {
    CPU_TILE_BITS = 9,
    GPU_TILE_BITS = 6,
    SHORT_ROW_BITS = 11,
    CPU_BATCH = 16,
    ROWS_FOR_A_THREAD = 2, /* from here on, one pass beats sharing the work more evenly in two */
};

typedef struct {
    int targets, tile_bits, batch;
} Threads;

typedef struct {
    Value *row, *index;    /* of the row among all; of the span in its row */
    Value *position[AXES]; /* of the first element */
} Span;

/* Opens a launch with a thread for each of the first `count` spans of every row. */
static Span begin_spans(const Fold *f, const Op *draft, Job job, Value *count, int tile_bits)
{
    Builder *b = f->b;
    Value *grid[] = {count, draft->operands[1], draft->operands[2], draft->operands[3]};
    job.work = fold_work(f, product_of(b, draft->operands, AXES));
    Span span;
    split_index(b, begin_items(b, job, product_of(b, grid, AXES)), grid, AXES, span.position);
    span.row = join_index(b, span.position + 1, grid + 1, AXES - 1);
    span.index = span.position[0];
    span.position[0] = ir_with(b, OP_MUL, span.index, 1 << tile_bits);
    return span;
}

static void total_tiles(const Pyramid *p, const Op *draft, Threads t)
{
    Builder *b = p->fold->b;
    ir_begin_if(b, is_above(b, p->tiles, 0));
    Values copies = {0};
    Fold f = fold_of(b, rehearsal_of(b, draft, &copies));
    Job job = {f.name, "scan_totals", t.targets, .filled = one_value(b, p->entries)};
    Span span = begin_spans(&f, draft, job, p->tiles, t.tile_bits);
    Walker walker = row_walker(&f, span.position, false, t.batch);
    Values total = scan_by_walking(&f, &walker, span.position[0], ir_i32(b, 1 << t.tile_bits),
                                   t.tile_bits, no_prefix(&f));
    record_total(p, span.row, span.index, total);
    end_items(b);
    release_all(b, copies);
    complete_pyramid(p, t.targets);
    ir_end(b, NO_VALUES);
}

static Value *takes_whole_rows(Builder *b, Value *rows, int targets)
{
    if (targets != TARGET_CPU || b->schedules_plainly)
        return ir_bool(b, false);
    Value *threads = ir_extend(b, ir_device(b, DEVICE_UNITS));
    Value *are_many = ir_le(b, ir_with(b, OP_MUL, threads, ROWS_FOR_A_THREAD), rows);
    return ir_or(b, are_many, ir_with(b, OP_EQ, threads, 1));
}

static void scan_by_threads(Builder *b, const Op *draft, int targets)
{
    Fold f = fold_of(b, draft);
    Threads t = {targets, targets == TARGET_CPU ? CPU_TILE_BITS : GPU_TILE_BITS, 1};
    int cost = region_size(f.element) + region_size(f.finish) + 3 * region_size(f.combine);
    if (targets == TARGET_CPU && !b->schedules_plainly)
        t.batch = batch_of(f.size, CPU_BATCH * 8, cost + f.count, CPU_BATCH);
    int length = 1 << t.tile_bits;
    Value *one = ir_i32(b, 1), *rows = product_of(b, draft->operands + 1, AXES - 1);
    Value *tiles = divide_up_by(b, draft->operands[0], length);
    Value *is_whole = takes_whole_rows(b, rows, targets);
    Value *spans = ir_select(b, is_whole, one, tiles), *steps = ir_select(b, is_whole, tiles, one);
    /* Nothing follows the last tile of a row, so its total is not needed. */
    Pyramid p = new_pyramid(&f, rows, ir_with(b, OP_SUB, spans, 1), false);
    total_tiles(&p, draft, t);

    Job job = {f.name, "scan", .targets = targets};
    Span span = begin_spans(&f, draft, job, spans, t.tile_bits);
    Prefix first = {.tuple = prefix_of_tile(&p, span.row, span.index)};
    first.exists = is_above(b, span.index, 0);
    Tree tree = new_tree(&f, is_constant(steps) ? 0 : 31 - t.tile_bits);
    Value *step = loop_index(ir_begin_for(b, steps, NO_VALUES));
    Value *start = scale_add(b, step, length, span.position[0]);
    Value *left = ir_with(b, OP_MIN, ir_sub(b, draft->operands[0], start), length);
    Walker walker = row_walker(&f, span.position, true, t.batch);
    Prefix prefix = prefix_in_tree(&f, tree, step, first);
    Values total = scan_by_walking(&f, &walker, start, left, t.tile_bits, prefix);
    add_to_tree(&f, tree, step, next_term(b, step, steps), total);
    ir_end(b, NO_VALUES);
    end_items(b);
    release(b, p.entries);
}

static void try_packed_tiles(Cases *cases, const Op *draft, int target)
{
    Builder *b = cases->b;
    int read = packing_width(draft->regions[0]), written = packing_width(draft->regions[2]);
    int width = read > written ? read : written;
    width = width ? width : 1;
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
    scan_by_threads(b, draft, TARGET_CPU);
    ir_next_region(b, NO_VALUES);
    if (uses_teams)
        scan_by_teams(b, draft);
    else
        scan_by_threads(b, draft, TARGET_GPU);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}
