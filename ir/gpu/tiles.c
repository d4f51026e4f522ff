/* Block and register tiling of a nest. Threads past the edge work on the edge's values and store
 * nothing. */
#include "ir/gpu/tiler.h"
#include "ir/gpu/tiling.h"
#include "ir/matrix_units.h"
#include "ir/streams.h"

enum { WARP_WIDTH = 8, MAX_SHARED_BYTES = 48 * 1024, ARRAY_SLACK = 64, MAX_FETCHED_WORDS = 64 };

int tile_span(Tiles tiles, int side)
{
    return side == COLUMNS ? tiles.threads_x * tiles.width : tiles.threads_y * tiles.height;
}

Value *axis_length(Builder *b, const Axis *axis)
{
    Value *length = ir_i64(b, 1);
    for (int i = 0; i < axis->count; i++) {
        length = ir_mul(b, length, ir_convert(b, OP_UEXTEND, IR_I64, axis->extents[i]));
        length = i + 1 < axis->count ? ir_with(b, OP_MIN, length, INT32_MAX) : length;
    }
    return length;
}

Value *clamp_run(Builder *b, Value *start, Value *length, int run)
{
    if (length->facts.low < 0)
        return ir_binary(b, OP_UMIN, start, ir_with(b, OP_SUB, ir_with(b, OP_UMAX, length, 1), 1));
    Value *last = ir_with(b, OP_MAX, ir_with(b, OP_SUB, ir_with(b, OP_AND, length, -run), run), 0);
    return ir_binary(b, OP_UMIN, start, last);
}

void bind_axis(Rewriter *r, const Axis *axis, Value *start, int offset, int run)
{
    Builder *b = r->b;
    Value *digits[AXES] = {start};
    if (axis->count > 1) {
        Value *extents[AXES];
        for (int i = 0; i < AXES; i++)
            extents[i] = i < axis->count ? ir_with(b, OP_MAX, axis->extents[i], 1) : ir_i32(b, 1);
        unflatten_index(b, ir_assume(b, start, 0, INT32_MAX), extents, digits);
        Attributes as = {0};
        as.facts.high =
            digits[0]->facts.high < MAX_LIMITED_TURNS ? digits[0]->facts.high : MAX_LIMITED_TURNS;
        as.facts.zero_bits = log2_of(run);
        digits[0] = ir_op(b, OP_ASSUME, IR_I32, VALUES(digits[0]), &as);
    }
    digits[0] = ir_with(b, OP_ADD, digits[0], offset);
    replace_all(r, axis->indices, digits, axis->count);
}

/* A product's patch is made of runs, spread so that a warp reads whole lines of shared memory. */
static int patch_run(Tiles tiles, int side)
{
    int size = side == ROWS ? tiles.height : tiles.width;
    if (tiles.unit)
        return side == ROWS ? 1 : LANE_SUMS;
    return tiles.height == 1 ? 1 : size < RUN ? size : RUN;
}

bool stores_runs(const Nest *nest)
{
    return nest->kind == NEST_PRODUCT && (nest->sides[COLUMNS].mask & VARIES_X);
}

static int store_run(const Nest *nest, Tiles tiles)
{
    return tiles.is_wide && stores_runs(nest) ? patch_run(tiles, COLUMNS) : 1;
}

Value *copy_slot(const Tiler *t, int side, int copy)
{
    int index = side == ROWS ? copy / t->tiles.width : copy % t->tiles.width;
    int threads = side == ROWS ? t->tiles.threads_y : t->tiles.threads_x;
    int run = patch_run(t->tiles, side);
    return ir_with(t->b, OP_ADD, t->first_slot[side], index / run * threads * run + index % run);
}

static Value *copy_place(const Tiler *t, int side, int copy)
{
    return ir_add(t->b, t->origin[side], copy_slot(t, side, copy));
}

/* The sides that are axes of the position: a search's rows are not. */
static int position_sides(const Nest *nest)
{
    return nest->kind == NEST_PRODUCT ? 2 : 1;
}

Jam start_copies(const Tiler *t, int first, int count, int run)
{
    Builder *b = t->b;
    Jam jam = {b, NEW_ARRAY(b->arena, Rewriter, count), .count = count};
    for (int i = 0; i < count; i++) {
        Rewriter *copy = &jam.copies[i];
        copy->b = b;
        replace_all(copy, t->nest->map->regions[0]->arguments.items, t->position, AXES);
        for (int side = 0; side < position_sides(t->nest); side++) {
            int offset = run && side == COLUMNS ? i % run : 0;
            Value *at = copy_place(t, side, first + i - offset);
            bind_axis(copy, &t->nest->sides[side], run ? at : clamp_run(b, at, t->lengths[side], 1),
                      offset, run && side == COLUMNS ? run : 1);
        }
    }
    return jam;
}

/* The rest of one turn of a search, whose sweep the copies in `row` have been through. */
static Values finish_turn(const Tiler *t, Rewriter *row, Value *is_turn, Values carried)
{
    Builder *b = t->b;
    const Op *outer = t->nest->outer;
    Jam jam = {b, row, .count = t->tiles.width};
    Values yields = outer->regions[0]->yields;
    ir_begin_if(b, is_turn);
    jam_spread(&jam, outer->regions[0]->arguments.items + 1, outer->result_count, carried.items);
    jam_ops(&jam, t->nest->sweeps.items[0].outermost->next, NULL);
    ir_next_region(b, jam_gather(&jam, yields.items, yields.count));
    carried.items = ir_end(b, carried);
    return carried;
}

/* A block of turns goes through the sweep side by side, then through the rest one by one. */
static void run_search(const Tiler *whole, Jam *columns)
{
    Builder *b = whole->b;
    Tiler t = *whole;
    const Op *outer = t.nest->outer;
    int width = t.tiles.width, height = t.tiles.height;
    Values carried = jam_gather(columns, outer->operands + 1, outer->result_count);
    Op *blocks = ir_begin_for(b, ir_divide_up(b, t.lengths[ROWS], ir_i32(b, height)), carried);
    blocks->as.unroll = 1;
    carried.items = blocks->regions[0]->arguments.items + 1;
    t.origin[ROWS] = ir_with(b, OP_MUL, loop_index(blocks), height);
    Jam jam = {b, NEW_ARRAY(b->arena, Rewriter, width * height), .count = width * height};
    jam.interleave = jam.count;
    for (int i = 0; i < jam.count; i++) {
        jam.copies[i] = (Rewriter){.b = b, .outer = &columns->copies[i % width]};
        replace(&jam.copies[i], loop_index(outer),
                clamp_run(b, copy_place(&t, ROWS, i), t.lengths[ROWS], 1));
    }
    jam_ops(&jam, outer->regions[0]->first, t.nest->sweeps.items[0].outermost);
    run_sweep(&t, &jam, t.nest->sweeps.items);
    for (int i = 0; i < jam.count; i += width)
        carried = finish_turn(&t, &jam.copies[i],
                              ir_lt(b, copy_place(&t, ROWS, i), t.lengths[ROWS]), carried);
    jam_spread(columns, outer->results, outer->result_count, ir_end(b, carried));
}

static bool stage_sweep(Jam *jam, Op *op)
{
    const Tiler *t = jam->context;
    const Sweep *sweep = sweep_of(t->nest, op);
    if (op == t->nest->outer)
        run_search(t, jam);
    else if (sweep && t->tiles.unit)
        run_matrix_sweep(t, jam, op);
    else if (sweep)
        run_sweep(t, jam, sweep);
    return sweep || op == t->nest->outer;
}

/* A unit's tile has many short runs and few warps, so a branch for each run would leave it waiting.
 */
static bool ends_under_guards(const Tiler *t)
{
    if (!t->tiles.unit)
        return false;
    for (const Op *op = t->nest->last->next; op; op = op->next)
        if (op->region_count || (op_has(op, EFFECT) && op->code != OP_STORE))
            return false;
    REGION_EACH (op, t->nest->last->parent)
        if (op->code == OP_GET || op->code == OP_CALL)
            return false;
    return true;
}

/* Straight code ahead of the last sweep is run again here, rather than held in registers. */
static void finish_copies(const Tiler *t, const Jam *swept)
{
    Builder *b = t->b;
    const Op *last = t->nest->last;
    int run = store_run(t->nest, t->tiles);
    bool has_guards = ends_under_guards(t);
    for (int first = 0; first < swept->count; first += run) {
        Value *is_inside = t->computes;
        for (int side = 0; side < position_sides(t->nest); side++)
            also(b, &is_inside, ir_lt(b, copy_place(t, side, first), t->lengths[side]));
        if (!has_guards)
            ir_begin_if(b, is_inside);
        Jam jam = start_copies(t, first, run, run);
        for (int i = 0; i < run && has_guards; i++) {
            jam.copies[i].hook = guard_access;
            jam.copies[i].context = is_inside;
        }
        for (Op *op = last->parent->first; op != last->next; op = op->next) {
            for (int i = 0; i < run; i++) {
                Values results = rewritten_all(&swept->copies[first + i], op->results,
                                               op->region_count ? op->result_count : 0);
                replace_all(&jam.copies[i], op->results, results.items, results.count);
                if (!op->region_count)
                    rewrite_op(&jam.copies[i], op);
            }
        }
        jam_ops(&jam, last->next, NULL);
        if (!has_guards)
            ir_end(b, NO_VALUES);
    }
}

/* A warp covers 8 x 4 threads, which needs the fewest distinct values from both operands; or
 * 4 x 8, as a matrix unit has its sums. */
static void place_thread(Tiler *t)
{
    Builder *b = t->b;
    Tiles tiles = t->tiles;
    Value *at[2] = {ir_with(b, OP_UREM, t->thread, tiles.threads_x), ir_i32(b, 0)};
    t->computes = ir_with(b, OP_LT, t->thread, (int64_t)tiles.threads_x * tiles.threads_y);
    if (tiles.threads_y > 1) {
        int warp_width = tiles.unit ? BLOCK_SIDE / LANE_SUMS : WARP_WIDTH;
        int warps_across = tiles.threads_x / warp_width;
        Value *lane = ir_with(b, OP_UREM, t->thread, WARP_SIZE),
              *warp = ir_with(b, OP_UDIV, t->thread, WARP_SIZE);
        at[0] = ir_with(b, OP_MUL, ir_with(b, OP_UREM, warp, warps_across), warp_width);
        at[0] = ir_add(b, at[0], ir_with(b, OP_UREM, lane, warp_width));
        at[1] = ir_with(b, OP_MUL, ir_with(b, OP_UDIV, warp, warps_across), WARP_SIZE / warp_width);
        at[1] = ir_add(b, at[1], ir_with(b, OP_UDIV, lane, warp_width));
    }
    for (int side = 0; side < 2; side++)
        t->first_slot[side] = ir_with(b, OP_MUL, at[side], patch_run(tiles, side));
}

/* The side that the map's axis belongs to, or NEITHER_SIDE. */
static int side_of_axis(const Nest *nest, int axis)
{
    return nest->sides[COLUMNS].mask & 1 << axis ? COLUMNS
           : nest->sides[ROWS].mask & 1 << axis  ? ROWS
                                                 : NEITHER_SIDE;
}

/* Groups are numbered as the output lies, a side's tiles counting on its fastest axis. */
static void count_groups(Builder *b, const Fitted *f, Value *counts[AXES])
{
    for (int axis = 0; axis < AXES; axis++) {
        int side = side_of_axis(f->nest, axis);
        counts[axis] = side == NEITHER_SIDE ? f->nest->map->operands[axis] : ir_i32(b, 1);
        if (side != NEITHER_SIDE && f->nest->sides[side].indices[0]->index == axis)
            counts[axis] = ir_divide_up(b, f->sides[side], ir_i32(b, tile_span(f->tiles, side)));
    }
}

Value *launch_tiles(Builder *b, const Fitted *f, const Op *map)
{
    const Nest *nest = f->nest;
    Launch launch = {.name = variant_name(b, map, f->tiles.name),
                     .targets = f->tiles.targets ? f->tiles.targets : TARGET_GPU,
                     .threads = f->tiles.threads,
                     .resident_groups = f->tiles.resident_groups,
                     .architecture = f->tiles.unit ? f->tiles.unit->architecture : 0,
                     .is_optional = true};
    Value *counts[AXES], *work = estimate_work(b, map);
    count_groups(b, f, counts);
    Value *groups = ir_assume(b, ir_narrow(b, f->groups), 1, INT32_MAX);
    const Op *op = ir_begin_launch(b, launch, groups, work, overwritten_streams(b->arena, map));
    Tiler t = {b, f->tiles, nest, f->sides, .thread = launch_thread(op)};
    int bytes = f->tiles.unit ? matrix_shared_bytes(nest, f->tiles) : 0;
    if (bytes > MAX_SHARED_BYTES)
        ir_effect(b, OP_SIZE_GROUP, VALUES(ir_i32(b, launch.threads), ir_i32(b, bytes)), NULL);
    unflatten_index(b, launch_group(op), counts, t.position);
    t.origin[ROWS] = ir_i32(b, 0);
    for (int side = 0; side < position_sides(nest); side++)
        t.origin[side] = ir_with(b, OP_MUL, t.position[nest->sides[side].indices[0]->index],
                                 tile_span(f->tiles, side));
    place_thread(&t);
    Jam jam = start_copies(&t, 0, t.tiles.width * (nest->outer ? 1 : t.tiles.height), 0);
    jam.interleave = jam.count;
    jam.hook = stage_sweep;
    jam.context = &t;
    jam_ops(&jam, nest->map->regions[0]->first, nest->last->next);
    finish_copies(&t, &jam);
    return ir_end(b, NO_VALUES)[0];
}

static Value *holds_runs(Builder *b, const Axis *axis, int run)
{
    Value *is_whole = ir_with(b, OP_EQ, ir_with(b, OP_AND, axis->extents[0], run - 1), 0);
    return run == 1 ? is_whole : ir_and(b, is_whole, ir_with(b, OP_NE, axis_length(b, axis), 0));
}

/* A sweep fetches its first turn even if it has none. */
static Value *can_fetch(Builder *b, const Nest *nest, const Sweep *sweep, Tiles tiles)
{
    Value *holds = ir_bool(b, true);
    if (is_uniform(sweep->outermost->operands[0]))
        holds = ir_with(b, OP_LE, axis_length(b, &sweep->turns), MAX_LIMITED_TURNS);
    REGION_WALK (op, nest->map->regions[0])
        for (int axis = 0; axis < AXES && op->code == OP_LOAD; axis++)
            also(b, &holds, ir_lt(b, ir_i32(b, 0), ir_extent(b, op->operands[0], axis)));
    LIST_EACH (o, sweep->operands)
        also(b, &holds,
             holds_runs(b, o->follows_turn ? &sweep->turns : &nest->sides[o->side],
                        tiles.unit ? matrix_run(nest, tiles, o)
                                   : lay_out(nest, sweep, o, tiles).run));
    return holds;
}

static int shared_bytes(const Nest *nest, Tiles tiles, int *most_fetched)
{
    int bytes = 0;
    *most_fetched = 0;
    if (tiles.unit)
        return matrix_shared_bytes(nest, tiles);
    LIST_EACH (sweep, nest->sweeps) {
        int fetched = 0;
        LIST_EACH (operand, sweep->operands) {
            Layout l = lay_out(nest, sweep, operand, tiles);
            bytes += 2 * l.size * type_size(l.type) + ARRAY_SLACK;
            fetched += l.fetches * l.run * type_size(l.type) / 4;
        }
        *most_fetched = fetched > *most_fetched ? fetched : *most_fetched;
    }
    return bytes;
}

Fitted fit_tiles(Builder *b, const Nest *nest, Tiles tiles)
{
    Fitted f = {.nest = nest, .holds = ir_bool(b, false)};
    int patches = tiles.threads_x * tiles.threads_y, bytes, fetched;
    tiles.threads = tiles.threads > patches ? tiles.threads : patches;
    while (((bytes = shared_bytes(nest, tiles, &fetched)) > MAX_SHARED_BYTES ||
            fetched > MAX_FETCHED_WORDS) &&
           tiles.depth > 1 && !tiles.unit)
        tiles.depth /= 2;
    if (bytes > MAX_SHARED_BYTES && !tiles.unit)
        return f;
    tiles.unroll = tiles.unroll < tiles.depth ? tiles.unroll : tiles.depth;
    f.tiles = tiles;
    f.holds = holds_runs(b, &nest->sides[COLUMNS], store_run(nest, tiles));
    for (int side = 0; side < 2; side++) {
        Value *length = axis_length(b, &nest->sides[side]);
        also(b, &f.holds, lies_within(b, (Range){length, length, true}, 1, MAX_LIMITED_TURNS));
        f.sides[side] = ir_assume(b, ir_narrow(b, length), 1, MAX_LIMITED_TURNS);
    }
    LIST_EACH (sweep, nest->sweeps)
        also(b, &f.holds, can_fetch(b, nest, sweep, tiles));
    Value *counts[AXES];
    count_groups(b, &f, counts);
    f.groups = element_count(b, counts);
    also(b, &f.holds, ir_with(b, OP_LE, f.groups, INT32_MAX));
    also(b, &f.holds, ir_le(b, ir_i32(b, tiles.threads), ir_device(b, DEVICE_MAX_THREADS)));
    also(b, &f.holds, ir_le(b, ir_i32(b, bytes), ir_device(b, DEVICE_SHARED_BYTES)));
    Value *is_cuda = ir_device(b, DEVICE_IS_CUDA);
    if (tiles.targets)
        also(b, &f.holds, tiles.targets == TARGET_CUDA ? is_cuda : ir_not(b, is_cuda));
    return f;
}
