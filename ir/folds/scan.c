/* Chooses a scan's schedule. The one that works anywhere gives each thread a tile: a first launch
 * finds the tiles' totals, and a second scans each tile and puts its prefix in front. */
#include "ir/folds/element.h"
#include "ir/folds/folds.h"
#include "ir/folds/prefixes.h"
#include "ir/folds/scan_teams.h"
#include "ir/plan/options.h"
#include "ir/transform/specialise.h"

enum { CPU_TILE = 512, GPU_TILE = 64, LONGEST_SHORT_ROW = 2048 };

typedef struct {
    Value *row, *index;    /* of the row among all; of the tile in its row */
    Value *position[AXES]; /* of the first element, and then of each in turn */
} Tile;

/* Opens a launch with a thread for each of the first `count` tiles of every row. */
static Tile begin_tiles(const Fold *f, const Op *draft, Job job, Value *count, int length)
{
    Builder *b = f->b;
    Value *grid[] = {count, draft->operands[1], draft->operands[2], draft->operands[3]};
    job.work = fold_work(f, product_of(b, draft->operands, AXES));
    Tile tile;
    split_index(b, begin_items(b, job, product_of(b, grid, AXES)), grid, AXES, tile.position);
    tile.row = join_index(b, tile.position + 1, grid + 1, AXES - 1);
    tile.index = tile.position[0];
    tile.position[0] = ir_with(b, OP_MUL, tile.index, length);
    return tile;
}

/* Opens a loop in which `total` has taken in the element at the tile's position. */
static void begin_running_total(const Fold *f, Tile *tile, Value *length, Total total)
{
    Builder *b = f->b;
    Value *turn = loop_index(ir_begin_for(b, length, NO_VALUES));
    tile->position[0] = as_subscript(b, ir_add(b, tile->position[0], turn), 1);
    Values tuple = fold_element(f, tile->position);
    add_to_total(f, total, ir_with(b, OP_EQ, turn, 0), ir_bool(b, true), tuple);
}

static void total_tiles(const Pyramid *p, const Op *draft, int targets, int length)
{
    Builder *b = p->fold->b;
    ir_begin_if(b, is_above(b, p->tiles, 0));
    Values copies = {0};
    Fold f = fold_of(b, rehearsal_of(b, draft, &copies));
    Job job = {f.name, "scan_totals", targets, .filled = one_value(b, p->entries)};
    Tile tile = begin_tiles(&f, draft, job, p->tiles, length);
    Total total = new_total(&f);
    begin_running_total(&f, &tile, ir_i32(b, length), total);
    ir_end(b, NO_VALUES);
    record_total(p, tile.row, tile.index, total_value(&f, total));
    end_items(b);
    release_all(b, copies);
    complete_pyramid(p, targets);
    ir_end(b, NO_VALUES);
}

static void scan_by_threads(Builder *b, const Op *draft, int targets)
{
    Fold f = fold_of(b, draft);
    int length = targets == TARGET_CPU ? CPU_TILE : GPU_TILE;
    Value *tiles = divide_up_by(b, draft->operands[0], length);
    Value *rows = product_of(b, draft->operands + 1, AXES - 1);
    /* Nothing follows the last tile of a row, so its total is not needed. */
    Pyramid p = new_pyramid(&f, rows, ir_with(b, OP_SUB, tiles, 1), false);
    total_tiles(&p, draft, targets, length);

    Tile tile = begin_tiles(&f, draft, (Job){f.name, "scan", .targets = targets}, tiles, length);
    Values prefix = prefix_of_tile(&p, tile.row, tile.index);
    Value *has_prefix = is_above(b, tile.index, 0);
    Value *left = ir_sub(b, draft->operands[0], tile.position[0]);
    Total total = new_total(&f);
    begin_running_total(&f, &tile, ir_with(b, OP_MIN, left, length), total);
    fold_finish(&f, tile.position, prepend_if(&f, has_prefix, prefix, total_value(&f, total)));
    ir_end(b, NO_VALUES);
    end_items(b);
    release(b, p.entries);
}

static void try_packed_tiles(Cases *cases, const Op *draft)
{
    Builder *b = cases->b;
    int read = packing_width(draft->regions[0]), written = packing_width(draft->regions[2]);
    int width = read > written ? read : written;
    width = width ? width : 1;
    Specialised packed = normalise_and_specialise(b, draft, (Assumptions){.x_multiple = width});
    if (!begin_case(cases, packed.holds))
        return;
    scan_tiles(b, packed.draft, TARGET_CUDA, width);
    end_case(cases, NO_VALUES);
}

static void scan_by_teams(Builder *b, const Op *draft)
{
    Cases cases = {.b = b};
    int longest = schedule_option(b, "scan_short", LONGEST_SHORT_ROW);
    if (begin_case(&cases, ir_with(b, OP_LE, draft->operands[0], longest))) {
        scan_short_rows(b, draft);
        end_case(&cases, NO_VALUES);
    }
    begin_case(&cases, ir_not(b, ir_device(b, DEVICE_IS_CUDA)));
    scan_tiles(b, draft, TARGET_OPENCL, 1);
    end_case(&cases, NO_VALUES);
    try_packed_tiles(&cases, draft);
    scan_tiles(b, draft, TARGET_CUDA, 1);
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
