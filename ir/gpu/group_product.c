/* Each group takes tile after tile. One thread has the copy engine fill a ring of stages, and two
 * units multiply, each for 64 rows. The ring fills for the next tile while they finish this one. */
#include "ir/gpu/group_product.h"
#include "ir/folds/grid.h"
#include "ir/gpu/tiler.h"
#include "ir/gpu/tiling.h"
#include "ir/streams.h"

enum {
    UNITS = 2,
    MULTIPLIERS = UNITS * UNIT_THREADS,
    BOX_BYTES = UNIT_ROWS * LINE_BYTES,
    RING_BYTES = 192 * 1024,
    BAND = 8, /* tiles down that are taken together, so that operands stay in the cache */
};

typedef struct {
    Builder *b;
    const Feeds *feeds;
    const Nest *finish;
    int run;                          /* neighbouring columns that a lane finishes together */
    int ring, stage_bytes, starts[2]; /* of each side's parts within a stage */
    Value *memory, *thread;
    Value *chunks, *stages; /* for each tap; in all */
    Value *tiles[2];
    /* The tile in hand. */
    Value *origin[2], *batch, *first_stage;
} Product;

/* Parts have two sets of sums, so half as many fit. */
int group_tile_span(const Feeds *f, int side)
{
    return side == ROWS ? UNITS * UNIT_ROWS : has_parts(f) ? 128 : 256;
}

int group_stage_turns(const Feeds *f)
{
    return LINE_BYTES / f->feeds[ROWS].bytes;
}

static Value *tiles_along(Builder *b, const Feeds *f, int side)
{
    return divide_up_by(b, f->lengths[side], group_tile_span(f, side));
}

Value *group_tile_count(Builder *b, const Feeds *f)
{
    Value *counts[3] = {f->batch_count};
    for (int side = 0; side < 2; side++)
        counts[1 + side] = tiles_along(b, f, side);
    return product_of(b, counts, 3);
}

static void begin_tiles(Product *p, const Op *launch)
{
    Builder *b = p->b;
    Value *each = ir_mul(b, p->tiles[ROWS], p->tiles[COLUMNS]), *groups = launch->operands[0];
    Value *left = ir_sub(b, ir_mul(b, each, p->feeds->batch_count), launch_group(launch));
    Op *loop = ir_begin_for(b, ir_divide_up(b, as_subscript(b, left, 1), groups), NO_VALUES);
    loop->as.unroll = 1;
    p->first_stage = ir_mul(b, loop_index(loop), p->stages);
    Value *tile = ir_add(b, ir_mul(b, loop_index(loop), groups), launch_group(launch)), *digits[3];
    split_index(b, as_subscript(b, tile, 1), (Value *[]){each, p->feeds->batch_count}, 2, digits);
    p->batch = digits[1];
    Value *band_size = ir_with(b, OP_MUL, p->tiles[COLUMNS], BAND);
    Value *band = ir_divide_by_uniform(b, digits[0], band_size);
    Value *within = ir_sub(b, digits[0], ir_mul(b, band, band_size)),
          *top = ir_with(b, OP_MUL, band, BAND);
    Value *height = clamp_between(b, ir_sub(b, p->tiles[ROWS], top), 1, BAND);
    digits[COLUMNS] = ir_binary(b, OP_UDIV, within, height);
    digits[ROWS] = ir_add(b, top, ir_sub(b, within, ir_mul(b, digits[COLUMNS], height)));
    for (int side = 0; side < 2; side++) {
        int span = group_tile_span(p->feeds, side);
        p->origin[side] = ir_with(b, OP_MUL, as_subscript(b, digits[side], 2 * span), span);
    }
}

/* A stage's place in the ring, and the signals that it is full and that it is free again. */
typedef struct {
    Value *start, *full, *free, *parity;
} Berth;

static Berth berth_of(const Product *p, Value *stage)
{
    Builder *b = p->b;
    Value *place = ir_with(b, OP_UREM, stage, p->ring);
    Berth berth = {.start = scale_add(b, place, p->stage_bytes, p->memory)};
    Value *signals = ir_with(b, OP_ADD, p->memory, (int64_t)p->ring * p->stage_bytes);
    berth.full = scale_add(b, place, (int64_t)2 * SIGNAL_BYTES, signals);
    berth.free = ir_with(b, OP_ADD, berth.full, SIGNAL_BYTES);
    berth.parity = ir_with(b, OP_AND, ir_with(b, OP_UDIV, stage, p->ring), 1);
    return berth;
}

static int part_start(const Product *p, int side, int part)
{
    return p->starts[side] + part * group_tile_span(p->feeds, side) * LINE_BYTES;
}

static void copy_side(const Product *p, int side, Berth berth, Corner corner)
{
    Builder *b = p->b;
    const Feed *feed = &p->feeds->feeds[side];
    int span = group_tile_span(p->feeds, side), lines = feed->is_transposed ? UNIT_ROWS : span;
    Attributes as = {0};
    as.box.bytes = feed->bytes;
    as.box.lines = lines;
    for (corner.part = 0; corner.part < feed->parts; corner.part++) {
        for (int first = 0; first < span; first += lines) {
            Value *operands[3 + AXES] = {feed->stream, [2] = berth.full};
            operands[1] = ir_with(b, OP_ADD, berth.start,
                                  part_start(p, side, corner.part) + first * LINE_BYTES);
            corner.slot = ir_with(b, OP_ADD, p->origin[side], first);
            locate_box(b, p->feeds, side, corner, operands + 3);
            ir_effect(b, OP_COPY_BOX, (Values){operands, COUNT_OF(operands), 0}, &as);
        }
    }
}

static void feed_tile(const Product *p)
{
    Builder *b = p->b;
    Op *loop = ir_begin_for(b, p->stages, NO_VALUES);
    loop->as.unroll = 1;
    Berth berth = berth_of(p, ir_add(b, p->first_stage, loop_index(loop)));
    Value *digits[2];
    split_index(b, as_subscript(b, loop_index(loop), 1),
                (Value *[]){p->chunks, p->feeds->tap_count}, 2, digits);
    Corner corner = {.tap = digits[1], .batch = p->batch};
    corner.turn = ir_with(b, OP_MUL, digits[0], group_stage_turns(p->feeds));
    ir_signal(b, SIGNAL_AWAIT, berth.free, ir_with(b, OP_XOR, berth.parity, 1));
    ir_signal(b, SIGNAL_EXPECT, berth.full, ir_i32(b, p->stage_bytes));
    for (int side = 0; side < 2; side++)
        copy_side(p, side, berth, corner);
    ir_end(b, NO_VALUES);
}

/* Of the products of parts, the smallest go first, and those below a float's last place are left.
 */
static void multiply_stage(const Product *p, Value *sums, Value *unit, Berth berth, Value *keeps)
{
    Builder *b = p->b;
    const Feed *feeds = p->feeds->feeds;
    ir_signal(b, SIGNAL_AWAIT, berth.full, berth.parity);
    Value *bases[2] = {[COLUMNS] = ir_operand_handle(b, berth.start)};
    bases[ROWS] = ir_operand_handle(b, scale_add(b, unit, BOX_BYTES, berth.start));
    ir_effect(b, OP_BEGIN_PRODUCTS, NO_VALUES, NULL);
    for (int order = 2; order >= 0; order--) {
        for (int parts[2] = {0}; parts[ROWS] <= order; parts[ROWS]++) {
            parts[COLUMNS] = order - parts[ROWS];
            if (parts[ROWS] >= feeds[ROWS].parts || parts[COLUMNS] >= feeds[COLUMNS].parts)
                continue;
            for (int step = 0; step < LINE_BYTES / STEP_BYTES; step++) {
                Value *handles[2];
                for (int side = 0; side < 2; side++) {
                    int pitch = feeds[side].is_transposed ? LINE_BYTES / feeds[side].bytes : 1;
                    int bytes = part_start(p, side, parts[side]) + step * STEP_BYTES * pitch;
                    handles[side] = ir_with(b, OP_ADD, bases[side], bytes >> 4);
                }
                ir_effect(b, OP_GROUP_PRODUCT, VALUES(sums, handles[ROWS], handles[COLUMNS], keeps),
                          NULL);
                keeps = ir_bool(b, true);
            }
        }
    }
    ir_effect(b, OP_END_PRODUCTS, NO_VALUES, NULL);
}

static int sum_count(const Product *p)
{
    return group_tile_span(p->feeds, COLUMNS) * UNIT_ROWS / UNIT_THREADS;
}

/* Leaves `pending` stages under way. The one before those is then free. */
static void free_stage(const Product *p, Value *stage, int pending)
{
    Builder *b = p->b;
    Attributes as = {0};
    as.number = pending;
    ir_effect(b, OP_AWAIT_PRODUCTS, NO_VALUES, &as);
    Value *done = ir_with(b, OP_SUB, stage, pending);
    ir_begin_if(b, pending ? is_above(b, stage, 0) : ir_bool(b, true));
    ir_signal(b, SIGNAL_ARRIVE, berth_of(p, ir_add(b, p->first_stage, done)).free, ir_i32(b, 0));
    ir_end(b, NO_VALUES);
}

static Value **read_sums(const Product *p, Value *sums)
{
    IrType type = MATRIX_FORMATS[p->feeds->unit->rows].sum;
    return ir_emit(p->b, OP_READ_SUMS, VALUES(sums), NULL, sum_count(p), type, 0)->results;
}

/* A unit truncates as it adds, so the parts of floats are totalled outside it after each stage. */
static Value **multiply_tile(const Product *p, Value *sums, Value *unit)
{
    Builder *b = p->b;
    bool totals_outside = has_parts(p->feeds);
    Values totals = new_values(b, totals_outside ? sum_count(p) : 0);
    LIST_EACH (total, totals)
        *total = ir_zero(b, IR_F32);
    Op *loop = ir_begin_for(b, p->stages, totals);
    loop->as.unroll = 1;
    Value *stage = as_subscript(b, loop_index(loop), 1);
    Berth berth = berth_of(p, ir_add(b, p->first_stage, stage));
    multiply_stage(p, sums, unit, berth,
                   totals_outside ? ir_bool(b, false) : is_above(b, stage, 0));
    free_stage(p, stage, !totals_outside);
    if (totals_outside) {
        Value **own = read_sums(p, sums);
        for (int i = 0; i < totals.count; i++)
            totals.items[i] = ir_add(b, loop_carried(loop, i), own[i]);
        return ir_end(b, totals);
    }
    ir_end(b, NO_VALUES);
    free_stage(p, ir_with(b, OP_SUB, p->stages, 1), 0);
    return read_sums(p, sums);
}

/* The position of a lane's sum number `index`, which begins a run of columns; gives whether it is
 * in the domain. If not, the position is some other that is. */
static Value *place_sum(const Product *p, Value *index, int run, Value *position[AXES])
{
    Builder *b = p->b;
    const Feeds *f = p->feeds;
    Value *lane = ir_with(b, OP_UREM, p->thread, WARP_SIZE), *slots[2],
          *is_inside = ir_bool(b, true);
    Value *block = ir_with(b, OP_UDIV, index, LANE_SUMS);
    slots[ROWS] = scale_add(b, ir_with(b, OP_UDIV, p->thread, WARP_SIZE), (int64_t)2 * BLOCK_SIDE,
                            p->origin[ROWS]);
    slots[ROWS] = ir_add(b, slots[ROWS], ir_with(b, OP_UDIV, lane, BLOCK_WORDS));
    slots[ROWS] = scale_add(b, ir_with(b, OP_AND, block, 1), BLOCK_SIDE, slots[ROWS]);
    Value *quarter = ir_with(b, OP_UREM, lane, BLOCK_WORDS);
    if (run == TRADED_RUN)
        quarter = scale_add(b, ir_with(b, OP_AND, quarter, 1), BLOCK_WORDS,
                            ir_with(b, OP_AND, quarter, 2));
    slots[COLUMNS] = scale_add(b, quarter, LANE_SUMS, p->origin[COLUMNS]);
    slots[COLUMNS] = scale_add(b, ir_with(b, OP_UDIV, block, 2), BLOCK_SIDE, slots[COLUMNS]);
    slots[COLUMNS] = ir_add(b, slots[COLUMNS], ir_with(b, OP_UREM, index, LANE_SUMS));
    unflatten_index(b, p->batch, f->batch, position);
    for (int side = 0; side < 2; side++) {
        const Axis *axis = &f->nest->sides[side];
        Value *digits[AXES];
        int own = side == COLUMNS ? run : 1;
        also(b, &is_inside, ir_lt(b, slots[side], f->lengths[side]));
        split_along(b, &f->sides[side], clamp_run(b, slots[side], f->lengths[side], own), digits);
        for (int i = 0; i < axis->count; i++, own = 1) {
            if (axis->extents[i] != f->sides[side].extents[i]) {
                also(b, &is_inside, ir_lt(b, digits[i], axis->extents[i]));
                digits[i] = clamp_run(b, digits[i], axis->extents[i], own);
            }
            Attributes as = {0};
            as.facts = (Facts){0, axis->extents[i]->facts.high - 1, log2_of(own)};
            position[axis->indices[i]->index] = ir_op(b, OP_ASSUME, IR_I32, VALUES(digits[i]), &as);
        }
    }
    return is_inside;
}

/* Loads need no guard, as their position is in the domain. */
static bool guard_effect(Rewriter *r, Op *op)
{
    return op_has(op, EFFECT) && guard_access(r, op);
}

static bool add_sums(Jam *jam, Op *op)
{
    Value *const *sums = jam->context;
    for (int i = 0; i < jam->count && is_loop(op); i++) {
        Rewriter *copy = &jam->copies[i];
        replace(copy, op->results[0], ir_add(jam->b, rewritten(copy, op->operands[1]), sums[i]));
    }
    return is_loop(op);
}

static void finish_run(const Product *p, int first, Value **sums)
{
    Builder *b = p->b;
    const Region *body = p->finish->map->regions[0];
    Value *positions[TRADED_RUN][AXES];
    Value *is_inside = place_sum(p, ir_i32(b, first), p->run, positions[0]);
    for (int i = 1; i < p->run; i++)
        for (int axis = 0; axis < AXES; axis++)
            positions[i][axis] = ir_with(b, OP_ADD, positions[0][axis], axis == 0 ? i : 0);
    Jam jam = jam_create(b, body, positions, p->run);
    jam.interleave = p->run;
    jam.hook = add_sums;
    jam.context = sums;
    for (int i = 0; i < p->run; i++) {
        jam.copies[i].hook = guard_effect;
        jam.copies[i].context = is_inside;
    }
    jam_region(&jam, body);
}

/* Of two blocks side by side, an even lane keeps the first and takes its neighbour's sums of that,
 * and the odd one gets the second. */
static void finish_traded(const Product *p, int first, Value **sums)
{
    Builder *b = p->b;
    Value *is_odd = ir_with(b, OP_NE, ir_with(b, OP_AND, p->thread, 1), 0), *run[TRADED_RUN];
    Value *neighbour = ir_with(b, OP_XOR, ir_with(b, OP_UREM, p->thread, WARP_SIZE), 1);
    for (int i = 0; i < LANE_SUMS; i++) {
        Value *left = sums[i], *right = sums[2 * LANE_SUMS + i];
        Value *taken =
            shuffle_all(b, VALUES(ir_select(b, is_odd, left, right)), neighbour).items[0];
        run[i] = ir_select(b, is_odd, taken, left);
        run[LANE_SUMS + i] = ir_select(b, is_odd, right, taken);
    }
    finish_run(p, first, run);
}

static void finish_sums(const Product *p, Value **sums)
{
    for (int first = 0; first < sum_count(p) && p->run < TRADED_RUN; first += p->run)
        finish_run(p, first, sums + first);
    /* Blocks come in pairs, one above the other. */
    for (int first = 0; first < sum_count(p) && p->run == TRADED_RUN; first += 4 * LANE_SUMS) {
        finish_traded(p, first, sums + first);
        finish_traded(p, first + LANE_SUMS, sums + first + LANE_SUMS);
    }
}

/* A thread with a sum that is not finite runs its elements again, as they are written. */
static void finish_parts(const Product *p, Value **sums)
{
    Builder *b = p->b;
    Value *zero = ir_zero(b, IR_F32), *probe = zero, *position[AXES];
    for (int i = 0; i < sum_count(p); i++)
        probe = ir_ternary(b, OP_FMA, sums[i], zero, probe);
    ir_begin_if(b, ir_eq(b, probe, probe));
    finish_sums(p, sums);
    ir_next_region(b, NO_VALUES);
    Op *loop = ir_begin_for(b, ir_i32(b, sum_count(p)), NO_VALUES);
    loop->as.unroll = 1;
    ir_begin_if(b, place_sum(p, loop_index(loop), 1, position));
    inline_draft(b, p->feeds->nest->map->regions[0], position);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    warp_barrier(b);
}

static void run_unit(Product *p, const Op *launch, Value *unit)
{
    Builder *b = p->b;
    const Feeds *f = p->feeds;
    Attributes as = {0};
    as.group.unit = f->unit;
    as.group.width = group_tile_span(f, COLUMNS);
    as.group.transposes_rows = f->feeds[ROWS].is_transposed;
    as.group.transposes_columns = f->feeds[COLUMNS].is_transposed;
    Value *sums = ir_emit(b, OP_SUMS, NO_VALUES, &as, 1, IR_I32, 0)->results[0];
    begin_tiles(p, launch);
    (has_parts(f) ? finish_parts : finish_sums)(p, multiply_tile(p, sums, unit));
    ir_end(b, NO_VALUES);
}

static void start_signals(Product *p)
{
    Builder *b = p->b;
    Value *array = shared_array(b, IR_I32, 1);
    Value *start = ir_emit(b, OP_SHARED_ADDRESS, VALUES(array), NULL, 1, IR_I32, 0)->results[0];
    p->memory = ir_with(b, OP_AND, ir_with(b, OP_ADD, start, LINE_ALIGNMENT - 1), -LINE_ALIGNMENT);
    ir_begin_if(b, ir_with(b, OP_LT, p->thread, p->ring));
    Berth berth = berth_of(p, p->thread);
    ir_signal(b, SIGNAL_START, berth.full, ir_i32(b, 1));
    ir_signal(b, SIGNAL_START, berth.free, ir_i32(b, MULTIPLIERS));
    ir_end(b, NO_VALUES);
    group_barrier(b);
}

Value *launch_group_product(Builder *b, const Feeds *f, const Nest *finish, const Op *map)
{
    Product p = {b, f, .finish = finish, .run = finish == f->nest ? 1 : f->store_run};
    for (int side = 0; side < 2; side++) {
        p.starts[side] = p.stage_bytes;
        p.stage_bytes = part_start(&p, side, f->feeds[side].parts);
        p.tiles[side] = tiles_along(b, f, side);
    }
    p.ring = RING_BYTES / p.stage_bytes;
    p.chunks = divide_up_by(b, f->depth_length, group_stage_turns(f));
    p.stages = ir_mul(b, p.chunks, f->tap_count);
    Launch as = {variant_name(b, map, p.run == 1 ? "odd_group_matrix" : "group_matrix"),
                 TARGET_CUDA, MULTIPLIERS + WARP_SIZE, .resident_groups = 1,
                 .architecture = ARCHITECTURE_90A};
    Value *groups = ir_narrow(b, group_tile_count(b, f));
    groups = ir_with(b, OP_MAX, ir_min(b, groups, ir_device(b, DEVICE_UNITS)), 1);
    Value *work = estimate_work(b, map);
    const Op *launch = ir_begin_launch(b, as, groups, work, overwritten_streams(b->arena, map));
    ir_effect(b, OP_SIZE_GROUP,
              VALUES(ir_i32(b, as.threads), ir_i32(b, RING_BYTES + 2 * LINE_ALIGNMENT)), NULL);
    p.thread = launch_thread(launch);
    start_signals(&p);
    /* The shuffle shows the assembler that a warp's lanes agree. */
    Value *unit = ir_with(b, OP_UDIV, p.thread, UNIT_THREADS);
    unit = shuffle_all(b, VALUES(unit), ir_i32(b, 0)).items[0];
    ir_begin_if(b, ir_with(b, OP_LT, unit, UNITS));
    run_unit(&p, launch, unit);
    ir_next_region(b, NO_VALUES);
    ir_begin_if(b, ir_with(b, OP_EQ, p.thread, MULTIPLIERS));
    begin_tiles(&p, launch);
    feed_tile(&p);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
    return ir_end(b, NO_VALUES)[0];
}
