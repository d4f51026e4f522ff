/* Sizes of register patches on a GPU, from what a map's interior reads. Tuned on an H100. */
#include "ir/gpu/gpu.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"
#include "ir/transform/footprint.h"
#include "ir/transform/normalise.h"
#include "ir/transform/pairs.h"
#include "ir/transform/partition.h"

enum {
    BRIEF_WORK = 10000000, /* ops in a map that ends before the next launch can be queued */
    FEWEST_OPS = 24,       /* what one element costs in that reckoning, however little it does */
    WIDE_BYTES = 16,
    MAX_PATCH_BYTES = 64,    /* of one stream, in one row of a patch */
    MAX_STENCIL_OPS = 14000, /* in a patch, before its elements share work */
    MAX_LIVE_WORDS = 64,     /* in a patch whose rows share nothing */
    MAX_PADDING_OPS = 48,
    FEW_PLANES = 8,
    FALLBACK_SHARE = 8, /* of those budgets, for a variant that seldom runs */
};

typedef struct {
    Variants *variants;
    const Op *map, *interior;
    Survey survey;
    int size; /* as the budgets count it */
    bool guesses, has_edges;
} Planner;

static Patches overridden(const Builder *b, Patches p)
{
    override_size(b, p.name, "width", &p.width, 1 + p.is_paired, 16);
    override_size(b, p.name, "height", &p.height, 1, 32);
    override_size(b, p.name, "repeats", &p.repeats, 1, 16);
    override_size(b, p.name, "threads", &p.threads, WARP_SIZE, 256);
    override_size(b, p.name, "tile_width", &p.tile_width, 1, 256);
    override_size(b, p.name, "interleave", &p.interleave, 1, 64);
    override_size(b, p.name, "unroll", &p.unroll, 1, 31);
    p.tile_width = p.tile_width < p.threads ? p.tile_width : p.threads;
    if (p.assumptions.x_multiple)
        p.assumptions.x_multiple = p.width;
    return p;
}

static void add_patches(const Planner *p, Patches patches, const char *when)
{
    Builder *b = p->variants->b;
    patches.guesses = p->guesses;
    patches = overridden(b, patches);
    int edges = schedule_patches(p->variants, p->map, patches);
    explain(b->function, p->map->location, "GPU, %s: each thread computes %d x %d elements%s%s",
            when, patches.height, patches.width * patches.repeats,
            patches.assumptions.x_multiple > 1 ? " with wide loads and stores" : "",
            edges ? "; only the border applies edge rules" : "");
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

static void plan_pointwise(const Planner *p)
{
    const Survey *s = &p->survey;
    Patches wide = single_elements("wide", 2), narrow = single_elements("narrow", 3);
    wide.assumptions.collapses = narrow.assumptions.collapses = true;
    wide.assumptions.x_multiple = wide.width = affordable(wide_run(s), p->size, MAX_UNSHARED_OPS);
    wide.tile_width = narrow.tile_width = 256;
    if (wide.width > 1)
        add_patches(p, wide, "aligned streams");
    narrow.assumptions.allows_x_repeat = true;
    narrow.repeats = affordable(affordable(4, s->largest_element, MAX_PATCH_BYTES / 2), p->size,
                                MAX_UNSHARED_OPS / 2);
    add_patches(p, narrow, "any alignment");
}

static void plan_gather(const Planner *p)
{
    const Survey *s = &p->survey;
    Patches patches = single_elements("gather", s->rank < 2 ? 2 : s->rank);
    int count =
        affordable(affordable(8, s->largest_element, MAX_PATCH_BYTES), p->size, MAX_UNSHARED_OPS);
    if (s->counted_loop)
        count = affordable(count, s->counted_loop->result_count, MAX_LIVE_WORDS);
    patches.assumptions.allows_x_repeat = s->rank < 2;
    patches.height = s->rank < 2 ? 1 : count < 4 ? count : 4;
    patches.repeats = count / patches.height;
    patches.interleave = count;
    patches.unroll = s->counted_loop && s->size < 100 ? 4 : 1;
    add_patches(p, patches, "dense streams");
    if (s->irregular_load)
        explain(p->variants->b->function, s->irregular_load->location,
                "GPU: elements share no loads here, as the subscript is not the position plus an "
                "offset");
}

/* Rows of a patch repay their registers only by sharing what they load. */
static int patch_height(const Planner *p, int wanted, int width, int budget)
{
    const Survey *s = &p->survey;
    int row_words = width * ((s->largest_element + 3) / 4);
    int height = affordable(wanted, row_words, budget);
    if (s->rows > 1)
        return height;
    height = affordable(height, row_words * s->planes, MAX_LIVE_WORDS);
    return s->has_unknown_offset ? affordable(height, p->size, MAX_UNSHARED_OPS / 2) : height;
}

/* Turns of a loop down a window that are emitted together, and so share rows: near `wanted`, and
 * if possible with none left over. */
static int rows_together(const Op *loop, int wanted, int ops)
{
    const Value *count = loop->operands[0];
    for (int turns = wanted; turns >= 3 && turns * ops <= MAX_STENCIL_OPS; turns--)
        if (is_constant(count) && count->facts.low % turns == 0)
            return turns;
    return affordable(4, ops, MAX_STENCIL_OPS / 2);
}

static void add_paired_patches(const Planner *p, Patches patches)
{
    Builder *b = p->variants->b;
    patches.name = "paired";
    patches.is_paired = true;
    if (schedule_option(b, "pairs", 1) && gains_from_pairs(b->arena, p->interior))
        add_patches(p, patches, "aligned rows from sm_80, with two numbers to a word");
}

/* A copy into a larger stream may be mostly border, and has few edge rules to apply. */
static void plan_padding(const Planner *p, int rank)
{
    const Survey *s = &p->survey;
    bool has_edges = p->has_edges;
    REGION_WALK (op, p->map->regions[0])
        has_edges |= op->code == OP_IN_RANGE;
    if (!has_edges || s->is_stencil || s->counted_loop || p->size > MAX_PADDING_OPS)
        return;
    Patches patches = single_elements("padded", rank);
    patches.keeps_edges = true;
    patches.assumptions.edges = KEEP_POSITION_EDGES;
    patches.tile_width = patches.threads;
    patches.repeats = affordable(4, s->largest_element, MAX_PATCH_BYTES / 2);
    patches.interleave = patches.repeats;
    add_patches(p, patches, "outputs that are mostly border");
}

static void plan_stencil(const Planner *p)
{
    const Survey *s = &p->survey;
    /* A kernel that names only x may yet be given many rows, as when it adds a bias to each. */
    int rank = s->rank > 1 ? s->rank : 0;
    Patches wide = single_elements("wide", rank), narrow = single_elements("narrow", rank);
    int count = affordable(32, p->size, MAX_STENCIL_OPS), words = (s->largest_element + 3) / 4;
    /* Results wait in registers to be stored together, beside the window. */
    if (s->rows > 1 && s->stores > FEW_PLANES)
        count = affordable(count, s->stores, MAX_LIVE_WORDS);
    wide.threads = narrow.threads = 128;
    wide.assumptions.x_multiple = wide.width =
        affordable(wide_run(s) < 8 ? wide_run(s) : 8, 2, count);
    if (s->rank > 1) {
        wide.height = patch_height(p, s->rows > 5 ? 8 : 4, wide.width, count);
        /* Wide tiles leave fewer of the sectors that unaligned rows share between groups. */
        narrow.tile_width = narrow.threads;
        narrow.width = s->has_unknown_offset || wide.width < 2 ? 1 : 2;
        narrow.height = patch_height(p, s->rows > 7 ? 16 : 8, narrow.width, count);
    }
    /* Many planes are best walked along, as one row is. */
    if (s->rank == 1 || (s->rows <= 1 && s->planes > FEW_PLANES && !s->counted_loop)) {
        narrow.width = narrow.height = 1;
        narrow.repeats =
            affordable(affordable(4, words, count), words * s->planes, 2 * MAX_LIVE_WORDS);
    }
    if (s->counted_loop) {
        wide.height = affordable(8, wide.width * words, count);
        narrow.height = affordable(8, narrow.width * words, count);
        wide.interleave = narrow.interleave = count;
        wide.unroll = rows_together(s->counted_loop, 4, p->size * count);
        narrow.unroll = rows_together(s->counted_loop, 5, p->size * count);
    }
    if (wide.width > 1 && !s->has_unknown_offset) {
        add_paired_patches(p, wide);
        add_patches(p, wide, "aligned rows");
    }
    if (s->counted_loop && !p->variants->b->function->module->fallback_depth)
        plan_gpu_windows(p->variants, p->map, true);
    add_patches(p, narrow, "any alignment");
    plan_padding(p, rank);
}

static void plan_singly(const Planner *p)
{
    const Survey *s = &p->survey;
    Function *function = p->variants->b->function;
    Patches patches = single_elements("single", 0);
    patches.assumptions.collapses = true;
    patches.threads = 128;
    patches.tile_width = s->divergent_loop && !is_pointwise(p->map) ? 16 : 32;
    add_patches(p, patches, "dense streams");
    if (s->array_in_memory)
        explain(
            function, s->array_in_memory->location,
            "GPU: this array stays in memory, as it is large or its subscripts are not constant");
}

static void plan_by_kind(Planner p)
{
    const Survey *s = &p.survey;
    Variants *outer = p.variants;
    Builder *b = outer->b;
    bool may_be_brief = !s->counted_loop && !s->divergent_loop && !schedule_option(b, "eager", 0);
    int64_t fewest = BRIEF_WORK / (s->size > FEWEST_OPS ? s->size : FEWEST_OPS);
    Variants inner = begin_variants(
        outer, may_be_brief ? ir_le(b, ir_i64(b, fewest), element_count(b, p.map->operands))
                            : ir_bool(b, true));
    p.variants = &inner;
    if (s->divergent_loop || s->array_in_memory)
        plan_singly(&p);
    else if (is_pointwise(p.map))
        plan_pointwise(&p);
    else if (s->counted_loop ? !s->slides_down || s->has_unknown_offset || s->irregular_load
                             : s->irregular_load && !s->is_stencil)
        plan_gather(&p);
    else
        plan_stencil(&p);
    end_variant(outer, inner.done);
}

/* Returns whether the interior that it surveys is a guess. */
static bool survey_interior(Planner *p, const Op *special, bool guesses)
{
    Builder *b = p->variants->b;
    Interior box = partition(b, special, 1, guesses);
    Variance variance = find_variance(b->arena, box.draft);
    p->interior = box.draft;
    p->guesses = box.is_guess;
    p->has_edges = box.edge_count > 0;
    p->survey = survey_operation(b->arena, box.draft, &variance);
    /* The rank is also what the border assumes. */
    if (box.is_guess) {
        variance = find_variance(b->arena, special);
        p->survey.rank = survey_operation(b->arena, special, &variance).rank;
    }
    p->size = p->survey.size * (b->function->module->fallback_depth ? FALLBACK_SHARE : 1);
    return box.is_guess;
}

static bool plan_unrolled(Variants *variants, const Op *map, bool may_fix_footprint);

/* Footprints of 3, 5 and 7 get code of their own, whether the argument is the radius or the side.
 */
static void plan_common_footprints(const Planner *p)
{
    Builder *b = p->variants->b;
    for (int side = 3; side <= 7; side += 2) {
        Specialised fixed = fix_footprint(b, p->map, p->interior, side / 2, side);
        fixed = fixed.draft ? fixed : fix_footprint(b, p->map, p->interior, side, side);
        if (!fixed.draft)
            continue;
        explain(b->function, p->map->location, "GPU: a footprint of %d has its own stencil", side);
        Variants inner = begin_variants(p->variants, fixed.holds);
        plan_unrolled(&inner, fixed.draft, false);
        end_variant(p->variants, inner.done);
    }
}

static bool plan_transpose(const Planner *p)
{
    const Survey *s = &p->survey;
    if (s->array_in_memory || (!s->transposing_load && s->write_axis == 0))
        return false;
    int side = schedule_transpose(p->variants, p->map, s->read_axis, s->write_axis);
    if (side)
        explain(p->variants->b->function,
                s->transposing_load ? s->transposing_load->location : p->map->location,
                "GPU: this reads along %c and writes along %c, so it goes by %d x %d tiles",
                "xyzw"[s->read_axis], "xyzw"[s->write_axis], side, side);
    return side != 0;
}

static bool plan_unrolled(Variants *variants, const Op *map, bool may_fix_footprint)
{
    Builder *b = variants->b;
    const Op *special = specialise(b, map, (Assumptions){0}).draft;
    Planner p = {variants, .map = map};
    const Survey *s = &p.survey;
    bool is_guess = survey_interior(&p, special, true);
    bool keeps_loops = has_loops(p.interior->regions[0]);
    if (s->size > MAX_STENCIL_OPS)
        explain(b->function, map->location,
                "GPU: one element for each thread, as the kernel is too large to copy");
    if (s->size == 0 || s->size > MAX_STENCIL_OPS)
        return keeps_loops;
    if (may_fix_footprint && s->is_stencil && s->counted_loop && !s->divergent_loop &&
        !s->irregular_load)
        plan_common_footprints(&p);
    if (plan_transpose(&p))
        return keeps_loops;
    plan_by_kind(p);
    if (!is_guess || !may_fix_footprint)
        return keeps_loops;
    b->function->module->fallback_depth++;
    survey_interior(&p, special, false);
    plan_by_kind(p);
    b->function->module->fallback_depth--;
    return keeps_loops;
}

static Variants begin_unrolled(Variants *variants, const Op **map)
{
    Specialised normal = unroll_products(variants->b, *map);
    *map = normal.draft;
    return begin_variants(variants, normal.holds);
}

bool plan_gpu_patches(Variants *variants, const Op *map)
{
    Variants inner = begin_unrolled(variants, &map);
    bool keeps_loops = plan_unrolled(&inner, map, true);
    end_variant(variants, inner.done);
    return keeps_loops;
}

/* Matrices too small to fill a tile: many share a group, and the cache does the staging. */
void plan_small_products(Variants *variants, const Op *map, int side)
{
    Variants inner = begin_unrolled(variants, &map);
    Planner p = {&inner, .map = map};
    survey_interior(&p, specialise(inner.b, map, (Assumptions){0}).draft, false);
    const Survey *s = &p.survey;
    Patches wide = single_elements("batch", s->rank),
            narrow = single_elements("odd_batch", s->rank);
    wide.assumptions.x_multiple = wide.width = wide.height = side;
    wide.unroll = affordable(side, s->size * side * side, 2 * MAX_UNSHARED_OPS);
    wide.threads = narrow.threads = 128;
    wide.interleave = side * side;
    narrow.unroll = affordable(4, s->size, MAX_UNSHARED_OPS / 4);
    if (side > 1 && !s->divergent_loop && !s->has_unknown_offset)
        add_patches(&p, wide, "small aligned matrices");
    add_patches(&p, narrow, "small matrices");
    end_variant(variants, inner.done);
}
