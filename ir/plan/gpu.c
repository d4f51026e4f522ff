/* The heuristics for maps on a GPU, tuned on an H100. --schedule overrides each number by name. */
#include "ir/gpu/gpu.h"
#include "ir/analysis/accesses.h"
#include "ir/analysis/nest.h"
#include "ir/transform/footprint.h"

enum {
    BRIEF_WORK = 10000000, /* ops in a map that ends before the next launch can be queued */
    FEWEST_OPS = 24,       /* what one element costs in that reckoning, however little it does */
    WIDE_BYTES = 16,
    MAX_PATCH_BYTES = 64,    /* of one stream, in one row of a patch */
    MAX_UNSHARED_OPS = 1600, /* in a patch whose elements share no work */
    MAX_STENCIL_OPS = 14000, /* in a patch, before its elements share work */
};

/* Takes a power of two from --schedule=VARIANT_KEY=N. */
static void override(const Builder *b, const char *variant, const char *key, int *value, int least,
                     int most)
{
    int wanted = schedule_option(b, arena_format(b->arena, "%s_%s", variant, key), 0);
    if (wanted >= least && wanted <= most && !(wanted & (wanted - 1)))
        *value = wanted;
}

static Patches overridden(const Builder *b, Patches p)
{
    override(b, p.name, "width", &p.width, 1, 16);
    override(b, p.name, "height", &p.height, 1, 32);
    override(b, p.name, "repeats", &p.repeats, 1, 16);
    override(b, p.name, "threads", &p.threads, WARP_SIZE, 256);
    override(b, p.name, "tile_width", &p.tile_width, 1, 256);
    override(b, p.name, "interleave", &p.interleave, 1, 64);
    override(b, p.name, "unroll", &p.unroll, 1, 32);
    p.tile_width = p.tile_width < p.threads ? p.tile_width : p.threads;
    if (p.assumptions.x_multiple)
        p.assumptions.x_multiple = p.width;
    return p;
}

static void add_patches(Variants *variants, const Op *map, Patches patches, const char *when)
{
    Builder *b = variants->b;
    patches = overridden(b, patches);
    int edges = schedule_patches(variants, map, patches);
    explain(b->function, map->location, "GPU, %s: each thread computes %d x %d elements%s%s", when,
            patches.height, patches.width * patches.repeats,
            patches.assumptions.x_multiple > 1 ? " with wide loads and stores" : "",
            edges ? "; only the border applies edge rules" : "");
}

/* The largest power of two up to `wanted` whose copies of the body stay within `budget`. */
static int affordable(int wanted, int size, int budget)
{
    while (wanted > 1 && wanted * size > budget)
        wanted /= 2;
    return wanted;
}

/* Elements along x that fill whole 16-byte accesses of the smallest type. */
static int wide_run(const Survey *s)
{
    int part = s->smallest_element & -s->smallest_element;
    return affordable(part < WIDE_BYTES ? WIDE_BYTES / part : 1, s->largest_element,
                      MAX_PATCH_BYTES);
}

static Patches single_elements(const char *name, int rank)
{
    return (Patches){name,         {.rank = rank}, .width = 1,      .height = 1,
                     .repeats = 1, .threads = 256, .tile_width = 32};
}

static void schedule_pointwise(Variants *variants, const Op *map, const Survey *s)
{
    Patches wide = single_elements("wide", 2), narrow = single_elements("narrow", 3);
    wide.assumptions.collapses = narrow.assumptions.collapses = true;
    wide.assumptions.x_multiple = wide.width = affordable(wide_run(s), s->size, MAX_UNSHARED_OPS);
    wide.tile_width = narrow.tile_width = 256;
    if (wide.width > 1)
        add_patches(variants, map, wide, "aligned streams");
    narrow.assumptions.allows_x_repeat = true;
    narrow.repeats = affordable(affordable(4, s->largest_element, MAX_PATCH_BYTES / 2), s->size,
                                MAX_UNSHARED_OPS / 2);
    add_patches(variants, map, narrow, "any alignment");
}

static void schedule_gather(Variants *variants, const Op *map, const Survey *s)
{
    Patches patches = single_elements("gather", s->rank < 2 ? 2 : s->rank);
    int count =
        affordable(affordable(8, s->largest_element, MAX_PATCH_BYTES), s->size, MAX_UNSHARED_OPS);
    patches.assumptions.allows_x_repeat = s->rank < 2;
    patches.height = s->rank < 2 ? 1 : count < 4 ? count : 4;
    patches.repeats = count / patches.height;
    patches.interleave = count;
    patches.unroll = s->has_counted_loop && s->size < 100 ? 4 : 1;
    add_patches(variants, map, patches, "dense streams");
    if (s->irregular_load)
        explain(variants->b->function, s->irregular_load->location,
                "GPU: elements share no loads here, as the subscript is not the position plus an "
                "offset");
}

static void schedule_stencil(Variants *variants, const Op *map, const Survey *s)
{
    Patches wide = single_elements("wide", s->rank), narrow = single_elements("narrow", s->rank);
    int count = affordable(32, s->size, MAX_STENCIL_OPS), words = (s->largest_element + 3) / 4;
    wide.threads = narrow.threads = 128;
    wide.assumptions.x_multiple = wide.width =
        affordable(wide_run(s) < 8 ? wide_run(s) : 8, 2, count);
    if (s->rank > 1) {
        wide.height = affordable(s->rows > 5 ? 8 : 4, wide.width * words, count);
        /* Wide tiles leave fewer of the sectors that unaligned rows share between groups. */
        narrow.tile_width = narrow.threads;
        narrow.width = s->has_unknown_offset || wide.width < 2 ? 1 : 2;
        narrow.height = affordable(s->rows > 7 ? 16 : 8, narrow.width * words, count);
    } else {
        narrow.repeats = affordable(4, words, count);
    }
    if (wide.width > 1 && !s->has_unknown_offset)
        add_patches(variants, map, wide, "aligned rows");
    add_patches(variants, map, narrow, "any alignment");
}

static void schedule_singly(Variants *variants, const Op *map, const Survey *s)
{
    Function *function = variants->b->function;
    Patches patches = single_elements("single", 0);
    patches.assumptions.collapses = true;
    patches.threads = 128;
    patches.tile_width = s->divergent_loop && !s->is_pointwise ? 16 : 32;
    add_patches(variants, map, patches, "dense streams");
    if (s->divergent_loop)
        explain(function, s->divergent_loop->location,
                "GPU: not tiled, as this loop's turns may differ between elements");
    else
        explain(
            function, s->array_in_memory->location,
            "GPU: this array stays in memory, as it is large or its subscripts are not constant");
}

static void add_tiles(Variants *variants, const Op *map, const Sharing *sharing, Tiles t,
                      Value *condition, const char *when)
{
    Builder *b = variants->b;
    override(b, t.name, "threads_x", &t.threads_x, t.threads_y > 1 ? 8 : WARP_SIZE,
             t.threads_y > 1 ? 32 : 256);
    override(b, t.name, "width", &t.width, 1, 16);
    override(b, t.name, "depth", &t.depth, 4, 512);
    override(b, t.name, "unroll", &t.unroll, 1, 32);
    if (t.threads_y > 1) {
        override(b, t.name, "threads_y", &t.threads_y, 4, 32);
        override(b, t.name, "height", &t.height, 2, 16);
    }
    t.resident_groups = schedule_option(b, "resident", t.resident_groups);
    if (schedule_tiles(variants, map, t, condition))
        explain(b->function, sharing->loop->location,
                "GPU, %s: this loop is tiled; %d x %d elements share its loads, and each thread "
                "computes %d x %d",
                when, t.threads_y * t.height, t.threads_x * t.width, t.height, t.width);
}

/* Whether tiles of this size give every unit of the device `groups_each` groups, and are not mostly
 * past the edge. With --schedule=eager=1, small streams reach each variant by their size alone. */
static Value *fills_device(Builder *b, const Op *map, int width, int height, double groups_each)
{
    Value *counts[AXES], *holds = ir_bool(b, true);
    for (int axis = 0; axis < AXES; axis++) {
        int span = axis == 0 ? width : axis == 1 ? height : 1;
        counts[axis] = ir_divide_up(b, map->operands[axis], ir_i32(b, span));
        holds = ir_and(b, holds, ir_lt(b, ir_i32(b, span / 2), map->operands[axis]));
    }
    Value *wanted = ir_with(b, OP_MUL, ir_extend(b, ir_device(b, DEVICE_UNITS)),
                            schedule_option(b, "eager", 0) ? 0 : (int)(8 * groups_each));
    return ir_and(b, holds, ir_le(b, wanted, ir_with(b, OP_MUL, element_count(b, counts), 8)));
}

static int carried_words(const Op *loop)
{
    int words = 0;
    for (int i = 0; i < loop->result_count; i++)
        words += (type_size(loop->results[i]->type) + 3) / 4;
    return words;
}

/* Matrices too small to fill a tile: many share a group, and the cache does the staging. */
static void schedule_small_products(Variants *variants, const Op *map, const Survey *s, int side)
{
    Patches wide = single_elements("batch", s->rank),
            narrow = single_elements("odd_batch", s->rank);
    wide.assumptions.x_multiple = wide.width = wide.height = wide.unroll = side;
    wide.threads = narrow.threads = 128;
    wide.interleave = side * side;
    narrow.unroll = 4;
    add_patches(variants, map, wide, "small aligned matrices");
    add_patches(variants, map, narrow, "small matrices");
}

static void schedule_product(Variants *variants, const Op *map, const Survey *s,
                             const Sharing *sharing)
{
    Builder *b = variants->b;
    int words = carried_words(sharing->loop), turn = region_size(sharing->loop->regions[0]);
    int side = words <= 4 && s->size <= 600 ? 4 : 2;
    Tiles tiles = {.threads_x = 16, .threads_y = 16, .rank = s->rank};
    if (words == 1 && sharing->staged.count == 2 && turn <= 16 && s->size <= 100) {
        Value *is_large = fills_device(b, map, 128, 128, 0.875);
        tiles.width = tiles.height = tiles.depth = tiles.unroll = 8;
        tiles.resident_groups = 2;
        Tiles aligned = tiles;
        aligned.name = "large";
        aligned.is_wide = true;
        aligned.threads_y = 8;
        aligned.height = 16;
        add_tiles(variants, map, sharing, aligned, is_large, "large aligned matrices");
        tiles.name = "odd_large";
        add_tiles(variants, map, sharing, tiles, is_large, "large matrices");
    }
    tiles.resident_groups = 0;
    tiles.depth = 16;
    tiles.unroll = affordable(16, turn * side * side, MAX_UNSHARED_OPS);
    if (side == 4) {
        tiles.name = "medium";
        tiles.width = tiles.height = side;
        add_tiles(variants, map, sharing, tiles, fills_device(b, map, 64, 64, 0.75),
                  "middling matrices");
        Tiles tall = tiles, flat = tiles;
        tall.name = "tall";
        tall.threads_x = flat.threads_y = 8;
        flat.name = "flat";
        tall.threads_y = flat.threads_x = 32;
        add_tiles(variants, map, sharing, tall, fills_device(b, map, 32, 128, 0.75), "few columns");
        add_tiles(variants, map, sharing, flat, fills_device(b, map, 128, 32, 0.75), "few rows");
    }
    tiles.name = "small";
    tiles.width = tiles.height = 2;
    tiles.depth = 32;
    Value *longest = ir_max(b, map->operands[0], map->operands[1]);
    Value *is_batch = ir_with(b, OP_LE, longest, schedule_option(b, "batch_side", 32));
    Value *fits = fills_device(b, map, 32, 32, 0);
    add_tiles(variants, map, sharing, tiles, ir_and(b, fits, ir_not(b, is_batch)), "few elements");
    schedule_small_products(variants, map, s, side);
}

static void schedule_all_pairs(Variants *variants, const Op *map, const Survey *s,
                               const Sharing *sharing)
{
    Builder *b = variants->b;
    int turn = region_size(sharing->loop->regions[0]);
    Tiles tiles = {.name = "pairs", .threads_x = 128, .threads_y = 1, .height = 1, .depth = 256};
    tiles.width =
        affordable(affordable(4, carried_words(sharing->loop), 32), s->size, MAX_UNSHARED_OPS);
    tiles.unroll = affordable(16, turn * tiles.width, MAX_UNSHARED_OPS);
    if (tiles.width > 1)
        add_tiles(variants, map, sharing, tiles, fills_device(b, map, 128 * tiles.width, 1, 2),
                  "many elements");
    tiles.name = "few_pairs";
    tiles.unroll = tiles.unroll < 8 ? tiles.unroll : 8;
    tiles.width = 1;
    add_tiles(variants, map, sharing, tiles, fills_device(b, map, 128, 1, 0), "few elements");
}

static void schedule_own_rows(Variants *variants, const Op *map, const Sharing *sharing)
{
    Value *fits = fills_device(variants->b, map, 128, 1, 0);
    Tiles tiles = {.name = "rows",
                   .threads_x = 128,
                   .threads_y = 1,
                   .width = 1,
                   .height = 1,
                   .depth = 16,
                   .is_wide = true};
    tiles.unroll = affordable(16, region_size(sharing->loop->regions[0]), MAX_UNSHARED_OPS / 2);
    add_tiles(variants, map, sharing, tiles, fits, "aligned rows");
    tiles.name = "odd_rows";
    tiles.threads_x = 64;
    tiles.unroll = tiles.unroll < 4 ? tiles.unroll : 4;
    tiles.is_wide = false;
    add_tiles(variants, map, sharing, tiles, fits, "any alignment");
}

static bool schedule_shared_loop(Variants *variants, const Op *map, const Op *simple,
                                 const Survey *s)
{
    Builder *b = variants->b;
    Sharing sharing = find_sharing(b, simple);
    if (sharing.kind == SHARING_PRODUCT)
        schedule_product(variants, map, s, &sharing);
    else if (sharing.kind == SHARING_ALL_PAIRS)
        schedule_all_pairs(variants, map, s, &sharing);
    else if (sharing.kind == SHARING_OWN_ROWS)
        schedule_own_rows(variants, map, &sharing);
    else if (sharing.obstacle)
        explain(b->function, sharing.obstacle->location,
                "GPU: the loop around this is not tiled, as this %s",
                sharing.obstacle->code == OP_LOAD
                    ? "load is conditional, nested or different for every element"
                    : "writes memory or loops unevenly");
    return sharing.kind != SHARING_NONE;
}

static void schedule_in_patches(Variants *variants, const Op *map, const Survey *s)
{
    Builder *b = variants->b;
    Variants inner = {.b = b, .done = ir_bool(b, false)};
    bool may_be_brief =
        !s->has_counted_loop && !s->divergent_loop && !schedule_option(b, "eager", 0);
    begin_variant(variants,
                  may_be_brief
                      ? ir_le(b,
                              ir_i64(b, BRIEF_WORK / (s->size > FEWEST_OPS ? s->size : FEWEST_OPS)),
                              element_count(b, map->operands))
                      : ir_bool(b, true));
    if (s->divergent_loop || s->array_in_memory)
        schedule_singly(&inner, map, s);
    else if (s->is_pointwise)
        schedule_pointwise(&inner, map, s);
    else if (s->has_counted_loop || (s->irregular_load && !s->is_stencil))
        schedule_gather(&inner, map, s);
    else
        schedule_stencil(&inner, map, s);
    end_variant(variants, inner.done);
}

/* Footprints of 3, 5 and 7 get code of their own, whether the argument is the radius or the side.
 */
static void schedule_common_footprints(Variants *variants, const Op *map)
{
    Builder *b = variants->b;
    for (int side = 3; side <= 7; side += 2) {
        Specialised fixed = fix_footprint(b, map, side / 2, side);
        fixed = fixed.draft ? fixed : fix_footprint(b, map, side, side);
        if (!fixed.draft)
            continue;
        explain(b->function, map->location, "GPU: a footprint of %d has its own stencil", side);
        Variants inner = {.b = b, .done = ir_bool(b, false)};
        begin_variant(variants, fixed.holds);
        schedule_for_gpu(&inner, fixed.draft);
        end_variant(variants, inner.done);
    }
}

void schedule_for_gpu(Variants *variants, const Op *map)
{
    Builder *b = variants->b;
    /* Specialising would copy the body, and not shrink it enough. */
    if (region_size(map->regions[0]) > 2 * MAX_STENCIL_OPS)
        return;
    const Op *simple = specialise(b, map, (Assumptions){0}).draft;
    Variance variance = find_variance(b->arena, simple);
    Survey s = survey_map(b, simple, &variance);
    s.is_pointwise = is_pointwise(map);
    if (s.size == 0 || s.size > MAX_STENCIL_OPS ||
        (!s.array_in_memory && schedule_shared_loop(variants, map, simple, &s)))
        return;
    if (s.is_stencil && s.has_counted_loop && !s.divergent_loop && !s.irregular_load)
        schedule_common_footprints(variants, map);
    int side = s.transposing_load && !s.array_in_memory ? schedule_transpose(variants, map) : 0;
    if (side)
        explain(b->function, s.transposing_load->location,
                "GPU: this load runs across the output's rows, so it passes through a %d x %d tile",
                side, side);
    else
        schedule_in_patches(variants, map, &s);
}
