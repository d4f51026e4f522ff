/* Products on matrix units. Each unit that takes the operands gets a few tiles, the newest unit
 * first; a GPU that is too old for a launch declines it, and the host goes on to the next. */
#include "ir/gpu/factors.h"
#include "ir/gpu/tiler.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/transform/terms.h"

enum {
    SHORTEST_SIDE = 33, /* up to 32, ordinary tiles waste nothing and these waste half */
    FULL_UNIT = 256,    /* threads that have all their registers */
    COPIED_BUFFERS = 3,
    FEWEST_HUGE_TURNS = 512,  /* one group fills a unit, so nothing hides its start and end */
    FEWEST_FLOAT_TURNS = 128, /* so that the error stays well below twice a plain loop's */
    FEWEST_NARROW_TURNS = 64,
    FEWEST_DOUBLE_TURNS = 16,
};

typedef struct {
    int warps[2], blocks[2]; /* of the tile and of each warp, by side */
    int steps;               /* 0 if there is no such tile */
    int cost;                /* of an element, against the others in its list */
} Shape;

typedef struct {
    const char *name, *when;
    bool is_wide, is_large;
    bool is_huge;      /* only for operands that are copied ahead */
    bool serves_older; /* units too; they get fewer tiles, to keep the code small */
} Use;

typedef struct {
    const Use *use;
    Fitted fitted;
    Value *cost;
} Candidate;

typedef struct {
    Variants *variants;
    const Op *map;
    Nest nests[2]; /* narrow and wide */
    Value *holds[2];
    Factor factors[2];
} Planner;

enum { SHAPE_COUNT = 5 };

static const Use USES[SHAPE_COUNT] = {
    {"huge_matrix", "huge aligned matrices", .is_wide = true, .is_large = true, .is_huge = true},
    {"matrix", "large aligned matrices", .is_wide = true, .is_large = true, .serves_older = true},
    {"small_matrix", "aligned matrices", .is_wide = true},
    {"odd_matrix", "large matrices", .is_large = true},
    {"odd_small_matrix", "any alignment", .serves_older = true},
};

/* For each use: 16-bit and 8-bit operands; doubles, whose sums take twice the registers; and
 * floats, which have two sets of sums. */
// clang-format off
static const Shape SHAPES[SHAPE_COUNT][3] = {
    {{{4, 2}, {8, 8}, 4,  50}},
    {{{2, 2}, {8, 8}, 2,  62}, {{4, 2}, {4, 8}, 1,  90}, {{4, 2}, {4, 8}, 2,  80}},
    {{{2, 2}, {4, 4}, 2, 100}, {{2, 2}, {4, 4}, 2, 100}, {{2, 2}, {4, 4}, 2, 100}},
    {{{4, 2}, {4, 8}, 1, 200}, {{4, 2}, {4, 8}, 1, 150}, {{4, 2}, {4, 8}, 2,  85}},
    {{{2, 2}, {4, 4}, 1, 300}, {{2, 2}, {4, 4}, 1, 200}, {{2, 2}, {4, 4}, 2, 105}},
};
// clang-format on

static Tiles tiles_for(const Planner *p, const Use *use, Shape shape, const MatrixUnit *unit)
{
    const Builder *b = p->variants->b;
    int step = STEP_WORDS * MATRIX_FORMATS[unit->rows].per_word;
    Tiles t = {use->name,
               shape.warps[COLUMNS] * BLOCK_SIDE / LANE_SUMS,
               shape.warps[ROWS] * BLOCK_SIDE,
               .width = shape.blocks[COLUMNS] * LANE_SUMS,
               .height = shape.blocks[ROWS],
               .depth = shape.steps * step,
               .is_wide = use->is_wide,
               .targets = TARGET_CUDA,
               .unit = unit};
    override_size(b, t.name, "threads_x", &t.threads_x, 8, 16);
    override_size(b, t.name, "threads_y", &t.threads_y, 16, 32);
    override_size(b, t.name, "width", &t.width, 8, 16);
    override_size(b, t.name, "height", &t.height, 4, 8);
    override_size(b, t.name, "depth", &t.depth, step, 8 * step);
    t.threads = t.threads_x * t.threads_y;
    t.resident_groups = schedule_option(b, "resident", t.threads < FULL_UNIT ? 2 : 1);
    t.buffers = can_copy_ahead(&p->nests[use->is_wide], t) ? COPIED_BUFFERS : 2;
    if (t.buffers == COPIED_BUFFERS && t.depth == step)
        t.depth *= 2; /* which takes no more registers there */
    return t;
}

/* Specialising may change what the operands are, so it is checked that the formats still hold. */
static void specialise_nest(Planner *p, int rank, bool is_wide)
{
    Builder *b = p->variants->b;
    FormatInfo format = MATRIX_FORMATS[p->factors[ROWS].format];
    Assumptions a = {.rank = rank, .x_multiple = is_wide ? RUN * format.per_word : 0};
    a.aligns_only_in_loops = !stores_runs(&p->nests[is_wide]);
    a.edges = KEEP_POSITION_EDGES | (is_wide ? TRUST_ROWS : 0);
    Specialised special = specialise(b, p->map, a);
    p->nests[is_wide] = find_nest(b->arena, special.draft, 0);
    Factor own[2];
    bool is_of_use =
        !find_factors(&p->nests[is_wide], own) && own[ROWS].format == p->factors[ROWS].format &&
        own[COLUMNS].format == p->factors[COLUMNS].format &&
        (!is_wide || own[ROWS].operand.is_contiguous || own[COLUMNS].operand.is_contiguous);
    p->holds[is_wide] = is_of_use ? special.holds : NULL;
}

/* On chips for graphics, the units for floats and doubles are at most twice as fast as ordinary
 * arithmetic. Their smaller shared memory tells them apart. */
static Value *is_built_for_computing(Builder *b)
{
    return ir_lt(b, ir_i32(b, 128 << 10), ir_device(b, DEVICE_SHARED_BYTES));
}

static Value *is_worth_it(Builder *b, const Fitted *f, const Use *use)
{
    bool is_eager = schedule_option(b, "eager", 0);
    MatrixFormat format = f->tiles.unit->rows;
    int fewest = format == FORMAT_TF32  ? FEWEST_FLOAT_TURNS
                 : is_eager             ? 1
                 : format == FORMAT_F64 ? FEWEST_DOUBLE_TURNS
                 : use->is_huge         ? FEWEST_HUGE_TURNS
                                        : FEWEST_NARROW_TURNS;
    Value *turns = axis_length(b, &f->nest->sweeps.items[0].turns);
    Value *holds = ir_le(b, ir_i64(b, fewest), turns);
    for (int side = 0; side < 2; side++) {
        int shortest = use->is_large ? tile_span(f->tiles, side) / 2 + 1
                       : is_eager    ? 2
                                     : SHORTEST_SIDE;
        also(b, &holds, ir_le(b, ir_i32(b, shortest), f->sides[side]));
    }
    if (format == FORMAT_TF32 || format == FORMAT_F64)
        also(b, &holds, is_built_for_computing(b));
    /* Floats gain less than ordinary tiles, of a quarter the size, do by using more units. */
    if (format == FORMAT_TF32 && !is_eager)
        also(b, &holds,
             ir_lt(b, ir_extend(b, ir_device(b, DEVICE_UNITS)), ir_with(b, OP_MUL, f->groups, 4)));
    return holds;
}

/* The time of the multiprocessor that has most tiles. */
static Value *estimate_cost(Builder *b, const Fitted *f, Shape shape)
{
    if (schedule_option(b, "eager", 0))
        return ir_i64(b, 0);
    Value *most = ir_divide_up(b, f->groups, ir_extend(b, ir_device(b, DEVICE_UNITS)));
    int64_t area = (int64_t)tile_span(f->tiles, ROWS) * tile_span(f->tiles, COLUMNS);
    return ir_with(b, OP_MUL, most, area * shape.cost);
}

/* Returns false if no call could use it. */
static bool fit_candidate(const Planner *p, Candidate *c, const MatrixUnit *unit, bool is_newest)
{
    Builder *b = p->variants->b;
    const Use *use = c->use;
    Shape shape = SHAPES[use - USES][unit->rows == FORMAT_TF32 ? 2 : unit->rows == FORMAT_F64];
    if (!shape.steps || !p->holds[use->is_wide] || !(is_newest || use->serves_older))
        return false;
    Tiles tiles = tiles_for(p, use, shape, unit);
    if (tiles.width * tiles.height * region_size(p->map->regions[0]) > MAX_TILED_OPS ||
        (use->is_huge && tiles.buffers != COPIED_BUFFERS))
        return false;
    if (!is_newest)
        tiles.name = arena_format(b->arena, "%s_sm%d", tiles.name, unit->architecture);
    Fitted *f = &c->fitted;
    *f = fit_tiles(b, &p->nests[use->is_wide], tiles);
    also(b, &f->holds, p->holds[use->is_wide]);
    also(b, &f->holds, is_worth_it(b, f, use));
    c->cost = estimate_cost(b, f, shape);
    return !is_integer_constant(f->holds, 0);
}

static void add_tiles(const Planner *p, const MatrixUnit *unit, bool is_newest)
{
    Builder *b = p->variants->b;
    LIST(Candidate) candidates = {0};
    Value *least = ir_i64(b, INT64_MAX);
    for (const Use *use = USES; use < USES + SHAPE_COUNT; use++) {
        Candidate c = {.use = use};
        if (!fit_candidate(p, &c, unit, is_newest))
            continue;
        least = ir_select(b, c.fitted.holds, ir_min(b, least, c.cost), least);
        LIST_PUSH(b->arena, candidates, c);
    }
    LIST_EACH (c, candidates) {
        const Fitted *f = &c->fitted;
        explain(b->function, f->nest->sweeps.items[0].outermost->location,
                "GPU from sm_%d, %s: this loop runs on matrix units as %s, in tiles of %d by %d, "
                "%d turns deep",
                unit->architecture, c->use->when, MATRIX_FORMATS[unit->rows].name,
                tile_span(f->tiles, ROWS), tile_span(f->tiles, COLUMNS), f->tiles.depth);
        b->location = p->map->location;
        begin_variant(p->variants, ir_and(b, f->holds, ir_le(b, c->cost, least)));
        end_variant(p->variants, launch_tiles(b, f, p->map));
    }
}

/* The same nest with one product in each turn, where that is all that keeps it from the units. */
static Nest with_single_terms(Builder *b, const Nest *nest)
{
    Factor factors[2];
    if (!find_factors(nest, factors) || nest->sweeps.count != 1)
        return *nest;
    const Sweep *sweep = nest->sweeps.items;
    const Op *loop = sweep->innermost;
    IrType type = loop->result_count == 1 ? loop->results[0]->type : IR_BOOL;
    bool may_regroup = type == IR_I32 || (type == IR_F32 && sweep->outermost->as.is_fast);
    const Op *rolled = may_regroup ? give_terms_turns(b, nest->map, loop) : NULL;
    Nest other = rolled ? find_nest(b->arena, rolled, 0) : *nest;
    return find_factors(&other, factors) ? *nest : other;
}

void plan_gpu_matrices(Variants *variants, const Nest *given, int rank)
{
    Builder *b = variants->b;
    int newest = schedule_option(b, "matrix_arch", INT32_MAX);
    if (!schedule_option(b, "matrix", 1))
        return;
    const Nest single = with_single_terms(b, given), *nest = &single;
    Planner p = {variants, nest->map, .nests = {*nest, *nest}};
    const char *refusal = find_factors(nest, p.factors);
    if (refusal) {
        explain(b->function, nest->sweeps.items[0].outermost->location,
                "GPU: this loop does not use matrix units, as %s", refusal);
        return;
    }
    plan_gpu_group_products(variants, nest->map, rank);
    if (!schedule_option(b, "warp_units", 1))
        return;
    specialise_nest(&p, rank, false);
    specialise_nest(&p, rank, true);
    bool is_newest = true;
    const MatrixUnit *unit = NULL;
    while ((unit = next_matrix_unit(unit, p.factors[ROWS].format, p.factors[COLUMNS].format))) {
        if (unit->architecture > newest)
            continue;
        add_tiles(&p, unit, is_newest);
        is_newest = false;
    }
}
