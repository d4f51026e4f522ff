/* Tiles for a nest on a GPU. Each kind of nest has a few candidates. Those whose registers fit are
 * emitted, and for each call the host runs the one that the cost model likes best at its shapes. */
#include "ir/gpu/gpu.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/transform/speculate.h"

enum {
    MAX_CANDIDATES = 8,
    REGISTERS_PER_UNIT = 1 << 16,
    MOST_REGISTERS = 255,
    MOST_THREADS = 1024,
    SPARE_REGISTERS = 24,     /* for addresses and counters */
    MAX_STAGE_OPS = 2400,     /* that are emitted together */
    BUSY_WARPS = 6,           /* with fewer on a unit, latency sets the pace */
    SATURATING_THREADS = 512, /* on each unit, for short stages to keep memory busy */
    SHORTEST_LONG_WALK = 128,
    LIGHT_TURN = 2,        /* ops */
    FEWEST_SPREAD_OPS = 6, /* of a turn, that are better left to the threads that fetch */
};

typedef struct {
    Fitted fitted;
    const char *when;
    Value *cost;
} Candidate;

typedef struct {
    Variants *variants;
    const Op *map; /* speculated */
    int axis, rank;
    Nest nest;       /* of `map` */
    Nest special[2]; /* narrow and wide, once needed */
    Value *holds[2];
    int size;
    Candidate items[MAX_CANDIDATES];
    int count;
} Planner;

static const Sweep *main_sweep(const Planner *p)
{
    return p->nest.sweeps.items;
}

static int ops_in_turn(const Sweep *sweep, int width, int height)
{
    return sweep->ops[3] * width * height + sweep->ops[1] * width + sweep->ops[2] * height +
           sweep->ops[0];
}

/* The words of operands that a patch reads in each turn, and the loads that takes. */
static int operand_words(const Sweep *sweep, Tiles t, int *loads)
{
    int words = 0;
    *loads = 0;
    LIST_EACH (o, sweep->operands) {
        int own = (o->side == COLUMNS ? t.width
                   : o->side == ROWS  ? t.height
                                      : 1) *
                  ((type_size(o->value->type) + 3) / 4);
        words += own;
        *loads += (own + 3) / 4;
    }
    return words;
}

static bool fits_registers(const Planner *p, Tiles t)
{
    int loads, threads = t.threads_x * t.threads_y * (t.resident_groups ? t.resident_groups : 1);
    int budget = REGISTERS_PER_UNIT / threads < MOST_REGISTERS ? REGISTERS_PER_UNIT / threads
                                                               : MOST_REGISTERS;
    LIST_EACH (sweep, p->nest.sweeps) {
        const int *words = sweep->words;
        int pairs = (sweep->operands.count + 1) / 2;
        int live = words[3] * t.width * t.height + words[1] * t.width + words[2] * t.height +
                   2 * operand_words(sweep, t, &loads) / pairs;
        if (live + SPARE_REGISTERS > budget + (words[1] || words[2] ? SPARE_REGISTERS : 0))
            return false;
    }
    return t.width * t.height * p->size <= MAX_TILED_OPS;
}

/* In issue slots for each turn, on the unit that has most to do. A warp's turn takes its arithmetic
 * and its loads from shared memory, or as long as that memory needs to deliver them. */
static Value *estimate_cost(const Planner *p, const Fitted *f)
{
    Builder *b = p->variants->b;
    Tiles t = f->tiles;
    int loads, words = operand_words(main_sweep(p), t, &loads);
    int slots = ops_in_turn(main_sweep(p), t.width, t.height) + 3 * loads + 5;
    slots = slots > 4 * words ? slots : 4 * words;
    slots = schedule_option(b, arena_format(b->arena, "%s_cost", t.name), slots);
    Value *warps = f->groups;
    if (!schedule_option(b, "eager", 0))
        warps = ir_divide_up(b, warps, ir_extend(b, ir_device(b, DEVICE_UNITS)));
    warps = ir_with(b, OP_MUL, warps, t.threads_x * t.threads_y / WARP_SIZE);
    if (!schedule_option(b, "eager", 0))
        warps = ir_with(b, OP_MAX, warps, BUSY_WARPS);
    return ir_with(b, OP_MUL, warps, slots);
}

/* Narrow tiles keep their edge rules, which cost little there, and so take any shapes. */
static const Nest *specialised_nest(Planner *p, bool is_wide)
{
    Builder *b = p->variants->b;
    if (p->holds[is_wide])
        return &p->special[is_wide];
    Assumptions a = {.rank = p->rank, .x_multiple = is_wide ? 4 : 0};
    a.aligns_only_in_loops = !stores_runs(&p->nest);
    a.edges = KEEP_POSITION_EDGES | (is_wide ? TRUST_ROWS : 0) |
              (main_sweep(p)->limits.count ? KEEP_TURN_EDGES : 0);
    Specialised special = specialise(b, p->map, a);
    p->holds[is_wide] = special.holds;
    p->special[is_wide] = find_nest(b->arena, special.draft, p->axis);
    return &p->special[is_wide];
}

static bool loads_wide(const Nest *nest)
{
    LIST_EACH (sweep, nest->sweeps)
        LIST_EACH (operand, sweep->operands)
            if (operand->is_contiguous)
                return true;
    return false;
}

static Tiles overridden(const Builder *b, Tiles t)
{
    bool is_square = t.threads_y > 1;
    override_size(b, t.name, "threads_x", &t.threads_x, is_square ? 8 : WARP_SIZE,
                  is_square ? 32 : 256);
    override_size(b, t.name, "width", &t.width, 1, 16);
    override_size(b, t.name, "depth", &t.depth, 1, 512);
    override_size(b, t.name, "unroll", &t.unroll, 1, 32);
    if (is_square)
        override_size(b, t.name, "threads_y", &t.threads_y, 4, 32);
    if (t.height > 1)
        override_size(b, t.name, "height", &t.height, 2, 64);
    else if (t.width == 1)
        override_size(b, t.name, "threads", &t.threads, WARP_SIZE, MOST_THREADS);
    t.resident_groups = schedule_option(b, "resident", t.resident_groups);
    return t;
}

/* Returns NULL if the tiles are of no use for this nest. */
static Candidate *add_candidate(Planner *p, Tiles tiles, const char *when)
{
    Builder *b = p->variants->b;
    const Nest *nest = specialised_nest(p, tiles.is_wide);
    if (nest->kind != p->nest.kind || (tiles.is_wide && !loads_wide(nest)))
        return NULL;
    if (tiles.threads > tiles.threads_x) {
        Nest spread = with_computed_operands(b->arena, nest, FEWEST_SPREAD_OPS);
        nest = arena_copy(b->arena, &spread, sizeof spread);
    }
    Candidate c = {fit_tiles(b, nest, overridden(b, tiles)), .when = when};
    if (is_integer_constant(c.fitted.holds, 0))
        return NULL;
    also(b, &c.fitted.holds, p->holds[tiles.is_wide]);
    c.cost = ir_i64(b, 0);
    p->items[p->count] = c;
    return &p->items[p->count++];
}

/* Turns written out by hand multiply the operands. */
static int written_turns(const Sweep *sweep)
{
    return sweep->operands.count < 2 ? 1 : sweep->operands.count / 2;
}

static Tiles with_depth(const Planner *p, Tiles t, int depth)
{
    t.depth = affordable(depth, written_turns(main_sweep(p)), depth + depth / 4);
    t.unroll = affordable(t.depth < 16 ? t.depth : 16,
                          ops_in_turn(main_sweep(p), t.width, t.height), MAX_STAGE_OPS);
    return t;
}

static void add_products(Planner *p)
{
    static const struct {
        Tiles tiles;
        const char *when;
        int most_ops; /* for each element in a turn, or 0; with more to do, it gains too little for
                         its code */
    } SHAPES[] = {
        {{"large", 16, 8, .width = 8, .height = 16, .depth = 8, .resident_groups = 2,
          .is_wide = true, .targets = TARGET_CUDA},
         .when = "large aligned matrices"},
        /* OpenCL cannot ask for the registers that the first needs. */
        {{"opencl_large", 16, 8, .width = 8, .height = 8, .depth = 8, .is_wide = true,
          .targets = TARGET_OPENCL},
         "large aligned matrices on OpenCL",
         1},
        {{"odd_large", 16, 16, .width = 8, .height = 8, .depth = 8, .resident_groups = 2},
         .when = "large matrices"},
        {{"slim", 8, 16, .width = 8, .height = 8, .depth = 16, .resident_groups = 2,
          .is_wide = true},
         "middling aligned matrices",
         LIGHT_TURN},
        {{"medium", 16, 16, .width = 4, .height = 4, .depth = 16}, .when = "middling matrices"},
        {{"tall", 8, 32, .width = 4, .height = 4, .depth = 16}, .when = "few columns"},
        {{"flat", 32, 8, .width = 4, .height = 4, .depth = 16}, .when = "few rows"},
        {{"small", 16, 16, .width = 2, .height = 2, .depth = 32}, .when = "few elements"},
    };
    Builder *b = p->variants->b;
    bool is_plain = p->nest.sides[COLUMNS].mask == VARIES_X && p->nest.sides[ROWS].mask == VARIES_Y;
    const Sweep *sweep = main_sweep(p);
    int own_ops = sweep->ops[3] / written_turns(sweep);
    for (int i = 0; i < COUNT_OF(SHAPES); i++) {
        if (SHAPES[i].most_ops && own_ops > SHAPES[i].most_ops)
            continue;
        Tiles tiles = with_depth(p, SHAPES[i].tiles, SHAPES[i].tiles.depth);
        Candidate *c = fits_registers(p, tiles) || i == COUNT_OF(SHAPES) - 1
                           ? add_candidate(p, tiles, SHAPES[i].when)
                           : NULL;
        if (!c)
            continue;
        c->cost = estimate_cost(p, &c->fitted);
        Value *const *sides = c->fitted.sides;
        Value *longest = ir_max(b, sides[COLUMNS], sides[ROWS]);
        also(b, &c->fitted.holds,
             ir_lt(b, ir_i32(b, is_plain ? schedule_option(b, "batch_side", 32) : 16), longest));
        also(b, &c->fitted.holds,
             ir_lt(b, ir_i32(b, is_plain ? 16 : 1), ir_min(b, sides[COLUMNS], sides[ROWS])));
    }
}

static void add_searches(Planner *p)
{
    const Sweep *sweep = main_sweep(p);
    Tiles tiles = {"search", 128, 1, .width = 2, .height = 32, .is_wide = true};
    while (tiles.height > 2 && !fits_registers(p, tiles))
        tiles.height /= 2;
    tiles = with_depth(p, tiles, 8);
    tiles.unroll = affordable(tiles.unroll, ops_in_turn(sweep, 2, tiles.height), 1024);
    add_candidate(p, tiles, "aligned rows");
    tiles.name = "odd_search";
    tiles.is_wide = false;
    add_candidate(p, tiles, "any alignment");
}

/* Applies to candidates from `first` on, by how many threads the elements would give each unit. */
static void limit_threads(Planner *p, int first, int least, int most)
{
    Builder *b = p->variants->b;
    for (Candidate *c = p->items + first; c < p->items + p->count; c++) {
        Tiles t = c->fitted.tiles;
        Value *threads = ir_with(b, OP_MUL, c->fitted.groups, t.threads_x);
        Value *units = schedule_option(b, "eager", 0) ? ir_i64(b, 1)
                                                      : ir_extend(b, ir_device(b, DEVICE_UNITS));
        also(b, &c->fitted.holds, ir_le(b, ir_with(b, OP_MUL, units, least), threads));
        if (most)
            also(b, &c->fitted.holds, ir_lt(b, threads, ir_with(b, OP_MUL, units, most)));
        also(b, &c->fitted.holds,
             ir_lt(b, ir_i32(b, t.threads_x * t.width / 2), c->fitted.sides[COLUMNS]));
    }
}

static void add_all_pairs(Planner *p)
{
    const Sweep *sweep = main_sweep(p);
    int turn = region_size(sweep->outermost->regions[0]), words = sweep->words[0] + sweep->words[1];
    Tiles tiles = {"pairs", 128, 1, .height = 1, .depth = 256};
    tiles.width = affordable(affordable(4, words, 32), p->size, MAX_UNSHARED_OPS);
    tiles.unroll = affordable(16, turn * tiles.width, MAX_UNSHARED_OPS);
    tiles.depth = affordable(tiles.depth, sweep->operands.count, 16 * tiles.depth);
    if (tiles.width > 1)
        add_candidate(p, tiles, "many elements");
    limit_threads(p, 0, 2 * tiles.threads_x, 0);
    int first = p->count;
    tiles.name = "few_pairs";
    tiles.unroll = tiles.unroll < 8 ? tiles.unroll : 8;
    tiles.width = 1;
    add_candidate(p, tiles, "few elements");
    limit_threads(p, first, 0, 0);
}

/* Few elements cannot keep memory busy with their own loads, so more threads fetch for them. */
static void add_long_walks(Planner *p, const char *name, const char *odd_name)
{
    Builder *b = p->variants->b;
    const Sweep *sweep = main_sweep(p);
    Value *turns = sweep->turns.extents[0];
    if (turns->facts.high < SHORTEST_LONG_WALK)
        return;
    int own = 0;
    LIST_EACH (operand, sweep->operands)
        own += operand->side == COLUMNS;
    Tiles tiles = {name, WARP_SIZE, 1, .threads = 128, .width = 1, .height = 1, .is_wide = true};
    tiles.threads = p->nest.kind == NEST_COLUMN_WALK ? 256 : 128;
    tiles.depth = affordable(tiles.threads / 2, own, tiles.threads / 2);
    Nest spread = with_computed_operands(b->arena, &p->nest, FEWEST_SPREAD_OPS);
    int spread_ops = sweep->ops[1 << COLUMNS] - spread.sweeps.items[0].ops[1 << COLUMNS];
    if (spread_ops > 0) {
        tiles.threads = MOST_THREADS;
        tiles.depth = affordable(4, spread_ops, MAX_UNSHARED_OPS / 2) * tiles.threads / WARP_SIZE;
    }
    tiles.unroll = affordable(16, region_size(sweep->outermost->regions[0]), MAX_UNSHARED_OPS / 2);
    add_candidate(p, tiles, "few long aligned walks");
    tiles.name = odd_name;
    tiles.is_wide = false;
    add_candidate(p, tiles, "few long walks");
    limit_threads(p, 0, 0, SATURATING_THREADS);
    for (int i = 0; i < p->count && is_uniform(turns); i++)
        also(b, &p->items[i].fitted.holds, ir_le(b, ir_i32(b, SHORTEST_LONG_WALK), turns));
}

static void add_row_walks(Planner *p)
{
    add_long_walks(p, "long_rows", "odd_long_rows");
    int first = p->count;
    Tiles tiles = {"rows", 128, 1, .width = 1, .height = 1, .depth = 16, .is_wide = true};
    tiles.unroll =
        affordable(16, region_size(main_sweep(p)->outermost->regions[0]), MAX_UNSHARED_OPS / 2);
    add_candidate(p, tiles, "aligned rows");
    tiles.name = "odd_rows";
    tiles.threads_x = 64;
    tiles.unroll = tiles.unroll < 4 ? tiles.unroll : 4;
    tiles.is_wide = false;
    add_candidate(p, tiles, "any alignment");
    limit_threads(p, first, 0, 0);
}

static const char *axis_names(Arena *arena, const Axis *axis)
{
    const char *names = "";
    for (int i = axis->count - 1; i >= 0; i--) {
        const Value *index = axis->indices[i];
        const char *own = index->name ? index->name : "turn";
        if (position_axis(index) >= 0)
            own = (const char *[]){"x", "y", "z", "w"}[position_axis(index)];
        names = arena_format(arena, "%s%s%s", names, *names ? ", " : "", own);
    }
    return axis->count > 1 ? arena_format(arena, "(%s)", names) : names;
}

static void explain_tiles(const Planner *p, const Candidate *c)
{
    Builder *b = p->variants->b;
    const Nest *nest = &p->nest;
    Tiles t = c->fitted.tiles;
    const char *rows =
        nest->sides[ROWS].count
            ? arena_format(b->arena, "%s %d by ", axis_names(b->arena, &nest->sides[ROWS]),
                           t.threads_y * t.height)
            : "";
    LIST_EACH (sweep, nest->sweeps)
        explain(b->function, sweep->outermost->location,
                "GPU, %s: this loop is tiled, %s%s %d, %d turns deep%s; each thread computes %d x "
                "%d",
                c->when, rows, axis_names(b->arena, &nest->sides[COLUMNS]), t.threads_x * t.width,
                t.depth, sweep->limits.count ? ", skipping those that no element takes" : "",
                t.height, t.width);
}

static void emit_candidates(const Planner *p)
{
    Builder *b = p->variants->b;
    Value *least = ir_i64(b, INT64_MAX);
    LIST_EACH (c, *p)
        least = ir_select(b, c->fitted.holds, ir_min(b, least, c->cost), least);
    LIST_EACH (c, *p) {
        if (is_integer_constant(c->fitted.holds, 0))
            continue;
        if (b->function->module->options->explain)
            explain_tiles(p, c);
        b->location = p->map->location;
        begin_variant(p->variants, ir_and(b, c->fitted.holds, ir_le(b, c->cost, least)));
        end_variant(p->variants, launch_tiles(b, &c->fitted, p->map));
    }
}

/* Returns whether there were any. */
static bool add_tiles(Variants *variants, const Op *map, const Nest *nest, int axis, Value *holds)
{
    Builder *b = variants->b;
    Variants inner = begin_variants(variants, holds);
    Planner p = {&inner, map, axis, .nest = *nest, .size = region_size(map->regions[0])};
    if (nest->kind == NEST_PRODUCT) {
        p.rank = survey_operation(b->arena, map, &nest->variance).rank;
        plan_gpu_matrices(&inner, nest, p.rank);
    }
    if (nest->kind == NEST_PRODUCT)
        add_products(&p);
    else if (nest->kind == NEST_SEARCH)
        add_searches(&p);
    else if (nest->kind == NEST_ALL_PAIRS)
        add_all_pairs(&p);
    else if (nest->kind == NEST_ROW_WALK)
        add_row_walks(&p);
    else
        add_long_walks(&p, "columns", "odd_columns");
    emit_candidates(&p);
    end_variant(variants, inner.done);
    return p.count > 0;
}

/* An output of <n, 1> has its elements down y, and so do the loads. */
static void add_tiles_down_column(Variants *variants, Specialised even, const Nest *across)
{
    Builder *b = variants->b;
    int axes = axes_of_loop_loads(&across->variance, even.draft);
    if (across->kind != NEST_ALL_PAIRS || !axes || (axes & VARIES_X))
        return;
    int axis = __builtin_ctz((unsigned)axes);
    Nest down = find_nest(b->arena, even.draft, axis);
    if (down.kind == NEST_ROW_WALK || down.kind == NEST_COLUMN_WALK)
        add_tiles(variants, even.draft, &down, axis,
                  ir_and(b, even.holds, ir_with(b, OP_LE, even.draft->operands[0], 4)));
}

bool plan_gpu_tiles(Variants *variants, const Op *map, Nest *tiled)
{
    Builder *b = variants->b;
    if (!has_loops(map->regions[0]) || region_size(map->regions[0]) > MAX_TILED_OPS)
        return false;
    Specialised even = speculate(b, map);
    Nest nest = find_nest(b->arena, even.draft, 0);
    /* Tiles of one side gain too little to repay work that the data would have skipped. */
    if (even.is_guess && nest.kind < NEST_SEARCH) {
        even = (Specialised){(Op *)map, .holds = ir_bool(b, true)};
        nest = find_nest(b->arena, map, 0);
    }
    add_tiles_down_column(variants, even, &nest);
    bool is_tiled = nest.kind != NEST_NONE && add_tiles(variants, even.draft, &nest, 0, even.holds);
    nest.sweeps.count = is_tiled ? nest.sweeps.count : 0;
    *tiled = nest;
    if (is_tiled && nest.kind == NEST_PRODUCT) {
        const int *words = nest.sweeps.items[0].words;
        bool is_plain = nest.sides[COLUMNS].mask == VARIES_X && nest.sides[ROWS].mask == VARIES_Y;
        bool is_light = words[1] + words[2] + words[3] <= 4 && region_size(map->regions[0]) <= 600;
        plan_small_products(variants, map, !is_plain ? 1 : is_light ? 4 : 2);
    }
    return is_tiled && nest.kind != NEST_COLUMN_WALK;
}
