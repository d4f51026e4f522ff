/* A team of lanes scans a batch in rounds: in each, neighbouring lanes hold neighbouring vectors,
 * so loads and stores coalesce without passing through shared memory. */
#include "ir/folds/scan_teams.h"

#include "ir/folds/element.h"
#include "ir/folds/prefixes.h"
#include "ir/plan/options.h"

enum {
    SECTOR_LANES = 8,   /* fill a memory sector between them */
    LIGHT_ELEMENT = 16, /* ops */
};

typedef struct {
    const Fold *fold;
    int rounds, width;
    Value *lane, *lane_bits;
    Value *row[AXES];      /* y, z and w */
    Value *start, *length; /* in vectors: where the batch begins, and how many exist from there */
    Value *fallback;       /* a vector to read in place of those that do not */
    Values *tuples;        /* rounds * width */
} Batch;

static Value *round_offset(const Batch *batch, int round)
{
    Builder *b = batch->fold->b;
    Value *rank = low_bits(b, batch->lane, batch->lane_bits);
    return scale_add(b, power_of_two(b, batch->lane_bits), round, rank);
}

static void place_element(const Batch *batch, Value *vector, int element, Value *position[AXES])
{
    Builder *b = batch->fold->b;
    Value *x = ir_with(b, OP_MUL, as_subscript(b, vector, batch->width), batch->width);
    position[0] = ir_with(b, OP_ADD, x, element);
    for (int axis = 1; axis < AXES; axis++)
        position[axis] = batch->row[axis];
}

static void load_batch(Batch *batch)
{
    const Fold *f = batch->fold;
    Builder *b = f->b;
    batch->tuples = NEW_ARRAY(b->arena, Values, batch->rounds * batch->width);
    for (int round = 0, next = 0; round < batch->rounds; round++) {
        Value *offset = round_offset(batch, round);
        Value *exists = ir_lt(b, offset, batch->length);
        Value *vector = ir_select(b, exists, ir_add(b, batch->start, offset), batch->fallback);
        for (int i = 0; i < batch->width; i++) {
            Value *position[AXES];
            place_element(batch, vector, i, position);
            batch->tuples[next++] = element_if(f, exists, position);
        }
    }
}

/* Each of the `count` tuples as `lane` has it. */
static Values *shuffle_tuples(const Fold *f, const Values *tuples, int count, Value *lane)
{
    Values all = new_values(f->b, count * f->count);
    for (int i = 0; i < all.count; i++)
        all.items[i] = tuples[i / f->count].items[i % f->count];
    Value **taken = shuffle_all(f->b, all, lane).items;
    Values *results = NEW_ARRAY(f->b->arena, Values, count);
    for (int i = 0; i < count; i++, taken += f->count)
        results[i] = results_of(f, taken);
    return results;
}

/* Scans the batch's tuples in place, and gives every lane their total. */
static Values scan_batch(Batch *batch)
{
    const Fold *f = batch->fold;
    Builder *b = f->b;
    int width = batch->width;
    Values *sums = NEW_ARRAY(b->arena, Values, batch->rounds), *tuples = batch->tuples;
    for (int i = 0; i < batch->rounds * width; i++) {
        if (i % width)
            tuples[i] = combine(f, tuples[i - 1], tuples[i]);
        sums[i / width] = tuples[i];
    }
    scan_lanes(f, sums, batch->rounds, batch->lane, batch->lane_bits);

    Value *last_rank = ir_with(b, OP_SUB, power_of_two(b, batch->lane_bits), 1);
    Value *has_left = is_above(b, ir_and(b, batch->lane, last_rank), 0);
    Value *left_lane = ir_with(b, OP_AND, ir_with(b, OP_SUB, batch->lane, 1), WARP_SIZE - 1);
    Values *totals = shuffle_tuples(f, sums, batch->rounds, ir_or(b, batch->lane, last_rank));
    Values *lefts = width > 1 ? shuffle_tuples(f, sums, batch->rounds, left_lane) : NULL;
    for (int round = 0; round < batch->rounds; round++, tuples += width) {
        if (!lefts) {
            tuples[0] = round ? combine(f, totals[round - 1], sums[round]) : sums[round];
        } else {
            Values before = lefts[round];
            if (round)
                before = append_if(f, totals[round - 1], has_left, before);
            for (int i = 0; i < width; i++)
                tuples[i] = prepend_if(f, round ? ir_bool(b, true) : has_left, before, tuples[i]);
        }
        if (round)
            totals[round] = combine(f, totals[round - 1], totals[round]);
    }
    return totals[batch->rounds - 1];
}

/* Gives the result for the last of the row's vectors, to the thread that has that. */
static Values store_batch(const Batch *batch, Value *has_prefix, Values prefix)
{
    const Fold *f = batch->fold;
    Builder *b = f->b;
    Values latest = zero_tuple(f);
    for (int round = 0; round < batch->rounds; round++) {
        Value *offset = round_offset(batch, round);
        ir_begin_if(b, ir_lt(b, offset, batch->length));
        Values *tuples = &batch->tuples[(size_t)round * batch->width];
        for (int i = 0; i < batch->width; i++)
            tuples[i] = prepend_if(f, has_prefix, prefix, tuples[i]);
        for (int i = 0; i < batch->width; i++) {
            Value *position[AXES];
            place_element(batch, ir_add(b, batch->start, offset), i, position);
            fold_finish(f, position, tuples[i]);
        }
        ir_next_region(b, tuples[batch->width - 1]);
        latest = results_of(f, ir_end(b, latest));
    }
    return latest;
}

/* The thread with a row's last whole vector goes on through the elements after it. */
static void finish_row(const Batch *batch, Value *row_length, Values latest)
{
    const Fold *f = batch->fold;
    Builder *b = f->b;
    Value *last = ir_with(b, OP_SUB, batch->length, 1);
    Value *has_last = ir_with(b, OP_ULT, last, (int64_t)batch->rounds * WARP_SIZE);
    has_last = ir_and(b, has_last, ir_eq(b, ir_with(b, OP_AND, last, WARP_SIZE - 1), batch->lane));
    Value *odd = ir_with(b, OP_AND, row_length, batch->width - 1);
    Total total = new_total(f);
    set_total(f, total, latest);
    Op *loop = ir_begin_for(b, ir_select(b, has_last, odd, ir_i32(b, 0)), NO_VALUES);
    Value *x = as_subscript(b, ir_add(b, ir_sub(b, row_length, odd), loop_index(loop)), 1);
    Value *position[] = {x, batch->row[1], batch->row[2], batch->row[3]};
    add_to_total(f, total, ir_bool(b, false), ir_bool(b, true), fold_element(f, position));
    fold_finish(f, position, total_value(f, total));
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
    return (Job){f->name, suffix, targets, .work = work};
}

void scan_short_rows(Builder *b, const Op *draft)
{
    Fold f = fold_of(b, draft);
    Value *const *extents = draft->operands;
    Batch batch = {.fold = &f,
                   .rounds = rounds_for(&f, 1, schedule_option(b, "scan_row_bytes", 16)),
                   .width = 1};
    Value *lanes = divide_up_by(b, extents[0], batch.rounds);
    lanes = ir_max(b, lanes, ir_with(b, OP_MIN, extents[0], SECTOR_LANES));
    batch.lane_bits = ir_with(b, OP_MIN, ceil_log2(b, lanes), WARP_BITS);
    Value *stride = ir_with(b, OP_MUL, power_of_two(b, batch.lane_bits), batch.rounds);
    Value *rows = product_of(b, extents + 1, AXES - 1);
    Value *groups = divide_up_by(b, ir_binary(b, OP_SHL, rows, batch.lane_bits), GROUP_THREADS);
    Group group = begin_groups(b, scan_job(&f, draft, "scan_rows", TARGET_GPU), groups);

    batch.lane = group.lane;
    Value *thread = ir_extend(b, group.thread);
    thread = scale_add(b, ir_extend(b, group.index), GROUP_THREADS, thread);
    Value *row = ir_binary(b, OP_USHR, thread, batch.lane_bits);
    Value *length = ir_select(b, ir_lt(b, row, rows), extents[0], ir_i32(b, 0));
    row = ir_min(b, row, ir_with(b, OP_SUB, rows, 1));
    split_index(b, row, extents + 1, AXES - 1, batch.row + 1);
    Total carry = new_total(&f);
    Value *step = loop_index(ir_begin_for(b, ir_divide_up(b, extents[0], stride), NO_VALUES));
    batch.start = batch.fallback = ir_mul(b, step, stride);
    batch.length = ir_sub(b, length, batch.start);
    load_batch(&batch);
    Values total = scan_batch(&batch);
    Value *is_first = ir_with(b, OP_EQ, step, 0);
    Value *has_prefix = ir_not(b, is_first);
    store_batch(&batch, has_prefix, total_value(&f, carry));
    add_to_total(&f, carry, is_first, ir_bool(b, true), total);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

typedef struct {
    Batch batch;
    Group group;
    Value *row, *index; /* of the row among all; of the tile in its row */
    Values before_warp, total;
} Tile;

/* Opens a launch in which each group scans a tile on its own. */
static Tile begin_tiles(Batch batch, const Pyramid *p, Value *const extents[AXES], Job job)
{
    const Fold *f = batch.fold;
    Builder *b = f->b;
    Value *grid[] = {p->tiles, extents[1], extents[2], extents[3]};
    Tile tile = {.group = begin_groups(b, job, product_of(b, grid, AXES))};
    split_index(b, tile.group.index, grid, AXES, batch.row);
    tile.index = batch.row[0];
    tile.row = join_index(b, batch.row + 1, grid + 1, AXES - 1);
    batch.lane = tile.group.lane;
    batch.lane_bits = ir_i32(b, WARP_BITS);
    batch.fallback = ir_with(b, OP_MUL, tile.index, (int64_t)batch.rounds * GROUP_THREADS);
    batch.start = scale_add(b, tile.group.warp, (int64_t)batch.rounds * WARP_SIZE, batch.fallback);
    batch.length = ir_sub(b, ir_with(b, OP_DIV, extents[0], batch.width), batch.start);
    load_batch(&batch);
    tile.before_warp = scan_warps(f, tile.group, scan_batch(&batch), &tile.total);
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

void scan_tiles(Builder *b, const Op *draft, int target, int width)
{
    Fold f = fold_of(b, draft);
    Value *const *extents = draft->operands;
    int bytes = target != TARGET_CUDA ? 32 : width > 1 ? 128 : 64;
    bytes = schedule_option(b, "scan_bytes", bytes);
    Batch batch = {.fold = &f, .rounds = rounds_for(&f, width, bytes), .width = width};
    Value *vectors = ir_with(b, OP_DIV, extents[0], width);
    Value *tiles = divide_up_by(b, vectors, (int64_t)batch.rounds * GROUP_THREADS);
    Pyramid p = new_pyramid(&f, product_of(b, extents + 1, AXES - 1), tiles, target == TARGET_CUDA);
    if (!p.is_live)
        build_pyramid(batch, &p, draft, target);

    Job job = scan_job(&f, draft, "scan_tiles", target);
    /* Waiting groups issue no loads, so a light kernel is held to few registers. */
    bool is_light = f.is_cheap && f.size <= 8 && region_size(f.element) < LIGHT_ELEMENT;
    job.resident_groups = schedule_option(b, "scan_resident", is_light && width > 1 ? 4 : 0);
    Tile tile = begin_tiles(batch, &p, extents, job);
    Values prefix = look_back(&p, tile.group, tile.row, tile.index, tile.total);
    Value *follows_tile = is_above(b, tile.index, 0);
    Value *follows_warp = is_above(b, tile.group.warp, 0);
    prefix = append_if(&f, prefix, ir_and(b, follows_tile, follows_warp), tile.before_warp);
    prefix = select_tuple(&f, follows_tile, prefix, tile.before_warp);
    Values latest = store_batch(&tile.batch, ir_or(b, follows_tile, follows_warp), prefix);
    if (width > 1)
        finish_row(&tile.batch, extents[0], latest);
    ir_end(b, NO_VALUES);
    release(b, p.entries);
}
