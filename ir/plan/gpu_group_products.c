/* Whether a product runs on the units that four warps share. They take large ones, where the tiles
 * fill the device and the operands are used often enough to repay packing them. */
#include "ir/folds/grid.h"
#include "ir/gpu/group_product.h"
#include "ir/gpu/tiler.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"

enum {
    FEWEST_USES = 256,        /* of each number that is packed */
    MOST_PACKED = 1 << 29,    /* numbers */
    FEWEST_TURNS = 128,       /* which keeps a float's error well below twice a plain loop's */
    MOST_OPS_IN_FINISH = 120, /* for each element */
};

/* The rest of the body runs for sums in the padding too, where a loop of its own might not end. */
static bool has_simple_finish(const Nest *nest)
{
    const Op *sweep = nest->sweeps.items[0].outermost;
    const Region *body = nest->map->regions[0];
    REGION_WALK (op, body)
        if (is_loop(op) && ancestor_in(body, op) != sweep)
            return false;
    return sweep->parent == body &&
           region_size(body) - region_size(sweep->regions[0]) <= MOST_OPS_IN_FINISH;
}

static Value *as_double(Builder *b, Value *count)
{
    return ir_convert(b, OP_ITOF, IR_F64, count);
}

static Value *is_at_most(Builder *b, Value *x, double factor, Value *y)
{
    return ir_le(b, x, ir_mul(b, ir_float(b, IR_F64, factor), y));
}

static Value *is_worth_it(Builder *b, const Feeds *f)
{
    Value *turns = axis_length(b, &f->nest->sweeps.items[0].turns), *tiles = group_tile_count(b, f);
    Value *packed = packed_count(b, f, COLUMNS);
    packed = ir_add(b, packed, packed_count(b, f, ROWS));
    Value *holds = ir_le(b, ir_i64(b, FEWEST_TURNS), turns);
    also(b, &holds, ir_with(b, OP_LE, turns, MAX_LIMITED_TURNS));
    also(b, &holds, ir_with(b, OP_LE, tiles, MAX_LIMITED_TURNS));
    also(b, &holds, ir_with(b, OP_LE, packed, MOST_PACKED));
    if (schedule_option(b, "eager", 0))
        return holds;
    Value *work = as_double(b, element_count(b, f->nest->map->operands));
    work = ir_mul(b, work, as_double(b, turns));
    Value *stages = divide_up_by(b, f->depth_length, group_stage_turns(f));
    Value *padded = as_double(b, ir_mul(b, tiles, ir_extend(b, stages)));
    padded = ir_mul(b, padded, as_double(b, f->tap_count));
    double stage_work =
        group_stage_turns(f) * group_tile_span(f, ROWS) * group_tile_span(f, COLUMNS);
    also(b, &holds, is_at_most(b, padded, 2.2 / stage_work, work));
    also(b, &holds, is_at_most(b, as_double(b, packed), 1.0 / FEWEST_USES, work));
    Value *units = ir_extend(b, ir_device(b, DEVICE_UNITS));
    return ir_and(b, holds, ir_le(b, units, ir_with(b, OP_MUL, tiles, 3)));
}

static void explain_feeds(Builder *b, const Feeds *f)
{
    const Feed *feeds = f->feeds;
    explain(
        b->function, f->nest->sweeps.items[0].outermost->location,
        "GPU of sm_90, large matrices: this loop runs on matrix units as %s%s, in tiles of %d by "
        "%d; %s",
        has_parts(f) ? "parts of " : "", MATRIX_FORMATS[f->unit->rows].name,
        group_tile_span(f, ROWS), group_tile_span(f, COLUMNS),
        feeds[ROWS].load && feeds[COLUMNS].load
            ? "the copy engine reads aligned operands where they lie"
            : "operands are first packed for the copy engine");
}

/* A second form, for outputs whose neighbouring columns can be stored together. */
static void add_wide_form(Variants *variants, const Feeds *f, const Op *map, int rank)
{
    Builder *b = variants->b;
    if (!stores_runs(f->nest) || f->sides[COLUMNS].indices[0]->index != 0)
        return;
    int run = f->store_run;
    Specialised wide = specialise(b, map, (Assumptions){.rank = rank, .x_multiple = run});
    Nest finish = find_nest(b->arena, wide.draft, 0);
    if (finish.sweeps.count != 1 || !has_simple_finish(&finish))
        return;
    Value *has_whole_runs = ir_with(b, OP_EQ, ir_with(b, OP_AND, map->operands[0], run - 1), 0);
    begin_variant(variants, ir_and(b, wide.holds, has_whole_runs));
    end_variant(variants, launch_group_product(b, f, &finish, map));
}

void plan_gpu_group_products(Variants *variants, const Op *map, int rank)
{
    Builder *b = variants->b;
    if (!schedule_option(b, "group_units", 1) || schedule_option(b, "matrix_arch", 90) < 90)
        return;
    Specialised special = specialise(b, map, (Assumptions){.rank = rank});
    Nest nest = find_nest(b->arena, special.draft, 0);
    Feeds f;
    if (!plan_feeds(b, &nest, &f) || !has_simple_finish(&nest))
        return;
    explain_feeds(b, &f);
    b->location = map->location;
    Value *holds = ir_and(b, special.holds, ir_device(b, DEVICE_HAS_GROUP_UNITS));
    also(b, &holds, f.holds);
    Variants forms = begin_variants(variants, ir_and(b, holds, is_worth_it(b, &f)));
    Values temporaries = pack_feeds(b, &f, map);
    add_wide_form(&forms, &f, map, rank);
    begin_variant(&forms, ir_bool(b, true));
    end_variant(&forms, launch_group_product(b, &f, &nest, map));
    release_all(b, temporaries);
    end_variant(variants, forms.done);
}
