/* A team of lanes scans a batch at a time, as a LaneRun. */
#include "ir/folds/scan_teams.h"

#include "ir/folds/element.h"
#include "ir/folds/prefixes.h"
#include "ir/gpu/tiling.h"
#include "ir/plan/options.h"
#include "ir/streams.h"

enum {
    SECTOR_LANES = 8,   /* fill a memory sector between them */
    LIGHT_ELEMENT = 16, /* ops */
};

typedef struct {
    const Fold *fold;
    LaneRun run;
    Value *row[AXES];      /* y, z and w */
    Value *start, *length; /* in vectors: where the batch begins, and how many exist from there */
    Value *fallback;       /* a vector to read in place of those that do not */
    Value *has_end;        /* whether this thread would have had the vector after the last */
    Values before_end;     /* the prefix of that */
} Batch;

static Value *round_offset(const Batch *batch, int round)
{
    Builder *b = batch->fold->b;
    Value *rank = low_bits(b, batch->run.lane, batch->run.lane_bits);
    return scale_add(b, power_of_two(b, batch->run.lane_bits), round, rank);
}

static void place_element(const Batch *batch, Value *vector, int element, Value *position[AXES])
{
    Builder *b = batch->fold->b;
    Value *x = ir_with(b, OP_MUL, as_subscript(b, vector, batch->run.width), batch->run.width);
    position[0] = ir_with(b, OP_ADD, x, element);
    for (int axis = 1; axis < AXES; axis++)
        position[axis] = batch->row[axis];
}

static void load_batch(Batch *batch)
{
    const Fold *f = batch->fold;
    Builder *b = f->b;
    batch->run.terms = NEW_ARRAY(b->arena, Values, batch->run.rounds * batch->run.width);
    for (int round = 0, next = 0; round < batch->run.rounds; round++) {
        Value *offset = round_offset(batch, round);
        Value *exists = ir_lt(b, offset, batch->length);
        Value *vector = ir_select(b, exists, ir_add(b, batch->start, offset), batch->fallback);
        for (int i = 0; i < batch->run.width; i++) {
            Value *position[AXES];
            place_element(batch, vector, i, position);
            batch->run.terms[next++] = element_if(f, exists, position);
        }
    }
}

static void store_round(void *context, int round, Prefix prefix)
{
    Batch *batch = context;
    const Fold *f = batch->fold;
    Builder *b = f->b;
    Value *offset = round_offset(batch, round), *is_end = ir_eq(b, offset, batch->length);
    batch->has_end = round ? ir_or(b, batch->has_end, is_end) : is_end;
    batch->before_end =
        round ? select_tuple(f, is_end, prefix.tuple, batch->before_end) : prefix.tuple;
    ir_begin_if(b, ir_lt(b, offset, batch->length));
    for (int i = 0; i < batch->run.width; i++) {
        Value *position[AXES];
        place_element(batch, ir_add(b, batch->start, offset), i, position);
        fold_finish(f, position, batch->run.terms[round * batch->run.width + i]);
    }
    ir_end(b, NO_VALUES);
}

/* Gives its subtree. */
static Values scan_and_store(Batch *batch, Prefix prefix)
{
    batch->run.finish = store_round;
    batch->run.context = batch;
    return scan_lane_run(batch->fold, &batch->run, prefix);
}

/* The elements after a row's last whole vector. */
static void finish_row(const Batch *batch, Value *row_length)
{
    const Fold *f = batch->fold;
    Builder *b = f->b;
    Prefix prefix = {ir_bool(b, true), batch->before_end};
    Value *odd = ir_with(b, OP_AND, row_length, batch->run.width - 1);
    ir_begin_if(b, ir_and(b, batch->has_end, is_above(b, odd, 0)));
    Walker walker = row_walker(f, batch->row, true, 1);
    scan_by_walking(f, &walker, ir_sub(b, row_length, odd), odd, log2_of(batch->run.width), prefix);
    ir_end(b, NO_VALUES);
}

/* Rounds that keep about `bytes` of tuples in each thread. */
static int rounds_for(const Fold *f, int width, int bytes)
{
    int cost = region_size(f->element) + region_size(f->finish) + 3 * region_size(f->combine);
    int rounds = batch_of(f->size, bytes, cost / 2, 32) / width;
    return rounds ? rounds : 1;
}

static Job scan_job(const Fold *f, const Op *draft, const char *suffix, int targets)
{
    Value *work = fold_work(f, product_of(f->b, draft->operands, AXES));
    return (Job){f->name, suffix, targets, work, .filled = overwritten_streams(f->b->arena, draft)};
}

void scan_short_rows(Builder *b, const Op *draft, int bits)
{
    Fold f = fold_of(b, draft);
    Value *const *extents = draft->operands;
    int rounds = rounds_for(&f, 1, schedule_option(b, "scan_row_bytes", 16));
    Batch batch = {.fold = &f, .run = {rounds, .width = 1}};
    Value *lanes = divide_up_by(b, extents[0], batch.run.rounds);
    lanes = ir_max(b, lanes, ir_with(b, OP_MIN, extents[0], SECTOR_LANES));
    batch.run.lane_bits = ir_with(b, OP_MIN, ceil_log2(b, lanes), WARP_BITS);
    Value *stride = ir_with(b, OP_MUL, power_of_two(b, batch.run.lane_bits), batch.run.rounds);
    Value *rows = product_of(b, extents + 1, AXES - 1);
    Value *groups = divide_up_by(b, ir_binary(b, OP_SHL, rows, batch.run.lane_bits), GROUP_THREADS);
    Group group = begin_groups(b, scan_job(&f, draft, "scan_rows", TARGET_GPU), groups);

    batch.run.lane = group.lane;
    Value *thread = ir_extend(b, group.thread);
    thread = scale_add(b, ir_extend(b, group.index), GROUP_THREADS, thread);
    Value *row = ir_binary(b, OP_USHR, thread, batch.run.lane_bits);
    Value *length = ir_select(b, ir_lt(b, row, rows), extents[0], ir_i32(b, 0));
    row = ir_min(b, row, ir_with(b, OP_SUB, rows, 1));
    split_index(b, row, extents + 1, AXES - 1, batch.row + 1);
    int step_bits = bits - WARP_BITS - log2_of(rounds);
    Tree tree = new_tree(&f, step_bits > 0 ? step_bits : 0);
    Value *steps = ir_divide_up(b, extents[0], stride);
    Value *step = loop_index(ir_begin_for(b, steps, NO_VALUES));
    batch.start = batch.fallback = ir_mul(b, step, stride);
    batch.length = ir_sub(b, length, batch.start);
    load_batch(&batch);
    Values total = scan_and_store(&batch, prefix_in_tree(&f, tree, step, no_prefix(&f)));
    add_to_tree(&f, tree, step, next_term(b, step, steps), total);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

typedef struct {
    Batch batch;
    Group group;
    Value *row, *index;        /* of the row among all; of the tile in its row */
    Values warp_totals, total; /* the first are shared arrays */
} Tile;

/* Opens a launch in which each group loads a tile and finds its total. */
static Tile begin_tiles(Batch batch, const Pyramid *p, Value *const extents[AXES], Job job)
{
    const Fold *f = batch.fold;
    Builder *b = f->b;
    Value *grid[] = {p->tiles, extents[1], extents[2], extents[3]};
    Tile tile = {.group = begin_groups(b, job, product_of(b, grid, AXES))};
    split_index(b, tile.group.index, grid, AXES, batch.row);
    tile.index = batch.row[0];
    tile.row = join_index(b, batch.row + 1, grid + 1, AXES - 1);
    batch.run.lane = tile.group.lane;
    batch.run.lane_bits = ir_i32(b, WARP_BITS);
    Value *first = ir_with(b, OP_MUL, tile.index, (int64_t)batch.run.rounds * GROUP_THREADS);
    Value *vectors = ir_with(b, OP_DIV, extents[0], batch.run.width);
    batch.fallback = ir_min(b, first, ir_with(b, OP_SUB, vectors, 1));
    batch.start = scale_add(b, tile.group.warp, (int64_t)batch.run.rounds * WARP_SIZE, first);
    batch.length = ir_sub(b, vectors, batch.start);
    load_batch(&batch);

    Values totals[GROUP_WARPS], own = total_of_lane_run(f, &batch.run);
    tile.warp_totals = tuple_array(f, SPACE_SHARED, GROUP_WARPS);
    ir_begin_if(b, ir_with(b, OP_EQ, tile.group.lane, 0));
    set_tuple(f, tile.warp_totals, tile.group.warp, own);
    ir_end(b, NO_VALUES);
    group_barrier(b);
    for (int warp = 0; warp < GROUP_WARPS; warp++)
        totals[warp] = get_tuple(f, tile.warp_totals, ir_i32(b, warp));
    tile.total = combine_tree(f, totals, NULL, GROUP_WARPS);
    tile.batch = batch;
    return tile;
}

static void build_pyramid(Batch batch, const Pyramid *p, const Op *draft, int target)
{
    Builder *b = batch.fold->b;
    ir_begin_if(b, is_above(b, p->tiles, 1));
    Values copies = {0};
    Fold f = fold_of(b, rehearsal_of(b, draft, &copies));
    batch.fold = &f;
    Job job = scan_job(&f, draft, "scan_totals", target);
    job.filled = one_value(b, p->entries);
    Tile tile = begin_tiles(batch, p, draft->operands, job);
    ir_begin_if(b, ir_with(b, OP_EQ, tile.group.thread, 0));
    record_total(p, tile.row, tile.index, tile.total);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    release_all(b, copies);
    complete_pyramid(p, target);
    ir_end(b, NO_VALUES);
}

static Values *first_term(const Tile *tile, int round)
{
    return tile->batch.run.terms + (size_t)round * tile->batch.run.width;
}

static Value *parking_place(const Tile *tile, int round)
{
    return ir_with(tile->batch.fold->b, OP_ADD, tile->group.thread, (int64_t)round * GROUP_THREADS);
}

/* Each vector's first term waits in shared memory. Its subtrees are then found anew after the
 * look-back, rather than kept in registers, which are scarce. */
static Values park_terms(const Tile *tile)
{
    const Fold *f = tile->batch.fold;
    const LaneRun *run = &tile->batch.run;
    Values parked = tuple_array(f, SPACE_SHARED, run->rounds * GROUP_THREADS);
    for (int round = 0; round < run->rounds; round++)
        set_tuple(f, parked, parking_place(tile, round), *first_term(tile, round));
    return parked;
}

void scan_tiles(Builder *b, const Op *draft, int target, int width, bool is_one_pass)
{
    Fold f = fold_of(b, draft);
    Value *const *extents = draft->operands;
    int bytes = !is_one_pass ? 32 : width > 1 ? 128 : 64;
    bytes = schedule_option(b, "scan_bytes", bytes);
    Batch batch = {.fold = &f, .run = {rounds_for(&f, width, bytes), .width = width}};
    Value *vectors = divide_up_by(b, extents[0], width);
    Value *tiles = divide_up_by(b, vectors, (int64_t)batch.run.rounds * GROUP_THREADS);
    Pyramid p = new_pyramid(&f, product_of(b, extents + 1, AXES - 1), tiles, is_one_pass);
    if (!p.is_live)
        build_pyramid(batch, &p, draft, target);

    Job job = scan_job(&f, draft, "scan_tiles", target);
    /* Waiting groups issue no loads, so a light kernel is held to few registers. */
    bool is_light =
        width > 1 && f.is_cheap && f.size <= 8 && region_size(f.element) < LIGHT_ELEMENT;
    job.resident_groups = schedule_option(b, "scan_resident", is_light ? 4 : 0);
    Tile tile = begin_tiles(batch, &p, extents, job);
    Values parked = is_light ? park_terms(&tile) : NO_VALUES;
    Prefix prefix = {.tuple = look_back(&p, tile.group, tile.row, tile.index, tile.total)};
    prefix.exists = is_above(b, tile.index, 0);
    prefix = prefix_in_array(&f, tile.warp_totals, ir_i32(b, 0), tile.group.warp,
                             GROUP_BITS - WARP_BITS, prefix);
    for (int round = 0; round < batch.run.rounds && parked.count; round++)
        *first_term(&tile, round) = get_tuple(&f, parked, parking_place(&tile, round));
    scan_and_store(&tile.batch, prefix);
    if (width > 1)
        finish_row(&tile.batch, extents[0]);
    ir_end(b, NO_VALUES);
    release(b, p.entries);
}
