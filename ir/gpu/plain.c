/* One element at a time, assuming nothing. */
#include "ir/gpu/gpu.h"
#include "ir/gpu/tiling.h"
#include "ir/streams.h"
#include "ir/subroutine.h"

enum {
    LOG_THREADS = 8,
    LOG_TILE_WIDTH = 5,
    MOST_GROUP_ARRAY_BYTES = 4 << 20, /* OpenCL on a CPU keeps a group's arrays on one stack */
    LOG_CPU_TILE = 12,
    LOG_COSTLY_CPU_TILE = 6,
    GUESSED_TURNS = 64,
    MAX_COST = 1 << 24
};

/* A loop with a 64-bit counter stays a while loop, but the host may know its bound. */
static Value *guess_turns(Builder *b, const Op *map, const Value *condition)
{
    const Op *test = condition->op;
    if (!test || !op_has(test, COMPARES) || test->operands[1]->type != IR_I64 ||
        !defined_by(test->operands[0], OP_ADD) || is_defined_in(test->operands[1], map->regions[0]))
        return ir_i64(b, GUESSED_TURNS);
    return ir_with(b, OP_MAX, ir_with(b, OP_MIN, test->operands[1], MAX_COST), GUESSED_TURNS);
}

static Value *region_cost(Builder *b, const Op *map, const Region *region)
{
    Value *cost = ir_i64(b, 0);
    REGION_EACH (op, region) {
        Value *turns = ir_i64(b, is_loop(op) ? GUESSED_TURNS : 1);
        if (op->code == OP_FOR && !is_defined_in(op->operands[0], map->regions[0]))
            turns = ir_convert(b, OP_UEXTEND, IR_I64, op->operands[0]);
        if (op->code == OP_WHILE)
            turns = guess_turns(b, map, op->regions[0]->yields.items[0]);
        cost = ir_with(b, OP_ADD, cost, op_cost(op));
        for (int i = 0; i < op->region_count; i++)
            cost = ir_with(b, OP_MIN,
                           ir_add(b, cost, ir_mul(b, turns, region_cost(b, map, op->regions[i]))),
                           MAX_COST);
    }
    return cost;
}

Value *estimate_work(Builder *b, const Op *map)
{
    Value *count = ir_with(b, OP_MIN, element_count(b, map->operands), (int64_t)1 << 36);
    return ir_mul(b, count, region_cost(b, map, map->regions[0]));
}

static Op *begin_plain_launch(Builder *b, const Op *map, Launch launch, const Tiling *tiling)
{
    Attributes as = {0};
    as.text = "the output has too many elements for one call";
    ir_effect(b, OP_REQUIRE, VALUES(ir_with(b, OP_LE, tiling->groups, INT32_MAX)), &as);
    Value *groups = ir_assume(b, ir_narrow(b, tiling->groups), 0, INT32_MAX);
    Value *work = estimate_work(b, map);
    return ir_begin_launch(b, launch, groups, work, overwritten_streams(b->arena, map));
}

static int log_group_size(const Op *map)
{
    int64_t bytes = array_bytes_in(map->regions[0]);
    int log_threads = LOG_THREADS;
    while (log_threads > 0 && bytes << log_threads > MOST_GROUP_ARRAY_BYTES)
        log_threads--;
    return log_threads;
}

bool needs_small_groups(const Op *map)
{
    return log_group_size(map) < LOG_THREADS;
}

static void expand_for_gpu(Builder *b, const Op *map)
{
    int log_threads = log_group_size(map);
    Tiling tiling = plan_tiling(b, map->operands, log_threads,
                                log_threads < LOG_TILE_WIDTH ? log_threads : LOG_TILE_WIDTH);
    Launch launch = {.name = variant_name(b, map, "general"),
                     .targets = TARGET_GPU,
                     .threads = 1 << log_threads};
    Op *op = begin_plain_launch(b, map, launch, &tiling);
    Value *position[AXES];
    ir_begin_if(b, thread_cell(b, &tiling, launch_group(op), launch_thread(op), position));
    inline_draft(b, map->regions[0], position);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

static void expand_for_cpu(Builder *b, const Op *map)
{
    int log_size = LOG_CPU_TILE;
    REGION_WALK (op, map->regions[0])
        log_size = is_loop(op) ? LOG_COSTLY_CPU_TILE : log_size;
    Tiling tiling = plan_tiling(b, map->operands, log_size, log_size);
    Launch launch = {.name = variant_name(b, map, "scalar"), .targets = TARGET_CPU, .threads = 1};
    Op *op = begin_plain_launch(b, map, launch, &tiling);
    Value *position[AXES];
    tile_origin(b, &tiling, launch_group(op), position);
    for (int axis = AXES - 1; axis >= 0; axis--) {
        Value *size = ir_binary(b, OP_SHL, ir_i32(b, 1), tiling.shifts[axis]);
        Value *count = ir_min(b, size, ir_sub(b, map->operands[axis], position[axis]));
        Op *loop = ir_begin_for(b, ir_assume(b, count, 1, size->facts.high), NO_VALUES);
        position[axis] = ir_assume(b, ir_add(b, position[axis], loop_index(loop)), 0,
                                   map->operands[axis]->facts.high - 1);
    }
    inline_draft(b, map->regions[0], position);
    for (int open = 0; open <= AXES; open++)
        ir_end(b, NO_VALUES);
}

void expand_plainly(Builder *b, const Op *map)
{
    ir_begin_if(b, ir_device(b, DEVICE_IS_CPU));
    expand_for_cpu(b, map);
    ir_next_region(b, NO_VALUES);
    b->location = map->location;
    expand_for_gpu(b, map);
    ir_end(b, NO_VALUES);
}
