/* Whether a `fast for`, or a loop of integers, is split along its sum, and into what. The host
 * decides from the shapes and the kind of device alone, so a call's bits are repeatable. */
#include "ir/analysis/accesses.h"
#include "ir/folds/folds.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"
#include "ir/transform/normalise.h"
#include "ir/transform/split.h"

enum {
    MAX_SPLITS = 4, /* in one map; each keeps a copy of it for the other shapes */
    MAX_MAP_OPS = 4000,
    MAX_ACCUMULATORS = 16,
    PART_ELEMENTS = 1 << 22, /* enough for two of the largest tiles on each unit of a large GPU */
    FEWEST_GPU_PARTS = 16,
    GPU_PRODUCT_TURNS = 2048,
    CPU_PRODUCT_TURNS = 8192,
    GPU_PART_TURNS = 128,
    ONE_PASS_PARTS = 64, /* that a GPU adds up in one launch, which is worth parts twice as long */
    CPU_PART_TURNS = 2048,
    ALIGNMENT_BITS = 3, /* so that a part can start with a wide load, even of halves */
    FEWEST_SPREAD_TURNS = 256,
    FEW_FOR_A_GPU = 1 << 15, /* elements */
    FEW_FOR_A_CPU = 8,
};

typedef struct {
    Builder *b;
    Split split;
    Variance variance;
    Value *count, *turns, *elements; /* i64s; `turns` are those of the innermost loop in all */
    int forced;                      /* the length of a part for any shapes, or 0 */
} Planner;

static Value *by_device(Builder *b, int64_t cpu, int64_t gpu)
{
    return ir_select(b, ir_device(b, DEVICE_IS_CPU), ir_i64(b, cpu), ir_i64(b, gpu));
}

static bool is_counted_by_host(const Op *op)
{
    return op->code == OP_FOR && is_uniform(op->operands[0]);
}

/* Those of its longest chain of loops, as far as the host knows them. */
static Value *turns_in(Builder *b, const Region *region)
{
    Value *most = ir_i64(b, 1);
    REGION_EACH (op, region) {
        for (int i = 0; i < op->region_count; i++) {
            Value *turns = turns_in(b, op->regions[i]);
            if (is_counted_by_host(op))
                turns = ir_mul(b, turns, ir_convert(b, OP_UEXTEND, IR_I64, op->operands[0]));
            most = ir_with(b, OP_MIN, ir_max(b, most, turns), INT32_MAX);
        }
    }
    return most;
}

static bool has_integer_results(const Op *loop)
{
    for (int i = 0; i < loop->result_count; i++)
        if (!is_integer(loop->results[i]->type))
            return false;
    return true;
}

/* Integers come out the same in any order, so their loops need not be `fast`. */
static bool may_regroup(const Op *loop)
{
    return loop->as.is_fast || (has_integer_results(loop) && !has_loops(loop->regions[0]) &&
                                loop->parent->owner->code == OP_MAP);
}

/* The first such loop in the region, outside other loops, that can be split. */
static bool find_loop(Arena *arena, const Region *region, Split *split)
{
    REGION_EACH (op, region) {
        if (op->code == OP_IF &&
            (find_loop(arena, op->regions[0], split) || find_loop(arena, op->regions[1], split)))
            return true;
        if (!is_counted_by_host(op) || !may_regroup(op) || op->result_count > MAX_ACCUMULATORS)
            continue;
        split->loop = op;
        split->accumulations = find_accumulations(arena, op);
        for (int i = 0; split->accumulations && i < op->result_count; i++)
            if (!split->accumulations[i].step)
                return true;
    }
    return false;
}

/* Each part is a product of its own, long enough to repay storing its result. */
static Value *plan_product(Planner *p)
{
    Builder *b = p->b;
    const Region *body = p->split.loop->regions[0];
    Value *most = ir_binary(b, OP_DIV, ir_i64(b, PART_ELEMENTS), p->elements);
    Value *parts = ir_binary(b, OP_DIV, p->turns, by_device(b, CPU_PART_TURNS, GPU_PART_TURNS));
    Value *fewer = ir_max(b, ir_with(b, OP_DIV, parts, 2), by_device(b, INT32_MAX, ONE_PASS_PARTS));
    parts = ir_min(b, ir_min(b, ir_min(b, parts, fewer), most), p->count);
    Value *length = ir_narrow(b, ir_binary(b, OP_DIV, p->count, parts));
    length = p->forced ? ir_i32(b, p->forced) : ir_with(b, OP_MAX, length, 1);
    if (!has_loops(body) && !p->forced)
        length =
            ir_with(b, OP_MUL, ir_with(b, OP_USHR, length, ALIGNMENT_BITS), 1 << ALIGNMENT_BITS);
    p->split.length = length;
    p->split.has_a_map = true;
    Value *is_long = ir_le(b, by_device(b, CPU_PRODUCT_TURNS, GPU_PRODUCT_TURNS), p->turns);
    return ir_and(b, is_long, ir_le(b, by_device(b, 2, FEWEST_GPU_PARTS), most));
}

static Value *is_long_for_few(const Planner *p)
{
    Builder *b = p->b;
    Value *are_few = ir_le(b, p->elements, by_device(b, FEW_FOR_A_CPU, FEW_FOR_A_GPU));
    return ir_and(b, are_few, ir_le(b, ir_i64(b, FEWEST_SPREAD_TURNS), p->turns));
}

/* Each turn becomes an element, whose inner loops may then be split in their turn. */
static Value *plan_nest(Planner *p)
{
    Builder *b = p->b;
    p->split.has_a_map = true;
    Value *fits = ir_with(b, OP_LE, ir_mul(b, p->count, p->elements), PART_ELEMENTS);
    return ir_and(b, fits, is_long_for_few(p));
}

/* Of the loads that move with the turn, the one that moves with the most axes too. */
static Movement main_movement(const Planner *p)
{
    Movement main = {0};
    int most = -1;
    REGION_WALK (op, p->split.loop->regions[0]) {
        Movement m = op->code == OP_LOAD ? movement_of(&p->variance, op) : (Movement){0};
        int axes = __builtin_popcount((m.along | m.across) & VARIES_POSITION);
        if (((m.along | m.across) & loop_bit(p->split.loop)) && axes > most) {
            main = m;
            most = axes;
        }
    }
    return main;
}

/* Each turn is a term of a reduction, which walks memory in its own order. That also suits many
 * elements, if each has a row to itself. */
static Value *plan_spread(Planner *p)
{
    Builder *b = p->b;
    Movement m = main_movement(p);
    bool walks_rows = m.along & loop_bit(p->split.loop);
    p->split.axis = !walks_rows && (m.along & VARIES_X);
    Value *has_own_row = ir_bool(b, walks_rows && !m.is_window);
    for (int axis = 0; axis < AXES; axis++)
        if (!(m.across >> axis & 1))
            also(b, &has_own_row, ir_with(b, OP_EQ, p->split.map->operands[axis], 1));
    also(b, &has_own_row, ir_le(b, ir_i64(b, FEWEST_SPREAD_TURNS), p->turns));
    if (p->split.loop->as.is_fast)
        return ir_or(b, has_own_row, is_long_for_few(p));
    /* A GPU has tiles for these. */
    bool has_one_axis = __builtin_popcount(m.across & VARIES_POSITION) == 1;
    also(b, &has_own_row, ir_bool(b, has_one_axis && !(m.along & VARIES_POSITION)));
    return ir_and(b, has_own_row, ir_device(b, DEVICE_IS_CPU));
}

/* Completes the split, and gives the host's test for it. */
static Value *plan_split(Planner *p)
{
    Builder *b = p->b;
    const Op *map = p->split.map, *loop = p->split.loop;
    p->variance = find_variance(b->arena, map);
    p->count = ir_extend(b, loop->operands[0]);
    p->turns = ir_mul(b, p->count, turns_in(b, loop->regions[0]));
    p->elements = element_count(b, map->operands);
    bool is_product = lies_in_product(&p->variance, loop);
    if (is_product && !loop->as.is_fast)
        return ir_bool(b, false);
    Value *applies = is_product                    ? plan_product(p)
                     : has_loops(loop->regions[0]) ? plan_nest(p)
                                                   : plan_spread(p);
    applies = ir_or(b, applies, ir_bool(b, p->forced && loop->as.is_fast));
    also(b, &applies, ir_le(b, ir_i64(b, p->split.length && p->forced ? p->forced : 1), p->count));
    also(b, &applies, ir_with(b, OP_NE, p->elements, 0));
    Value *has_room = p->split.has_a_map ? place_parts(b, &p->split)
                                         : ir_with(b, OP_EQ, map->operands[AXES - 1], 1);
    /* A layer that uses all four axes seldom has few elements, and would double its code. */
    return p->split.joins_axes ? ir_bool(b, false) : ir_and(b, applies, has_room);
}

static bool has_loop_to_regroup(const Op *map)
{
    REGION_WALK (op, map->regions[0])
        if (is_loop(op) && may_regroup(op))
            return true;
    return false;
}

/* Gives the test, which is false if there is nothing to split. */
static Value *find_split(Planner *p, const Op *map)
{
    Builder *b = p->b;
    int forced = schedule_option(b, "split_turns", 0);
    p->forced = forced > 0 ? forced : 0;
    if (b->schedules_plainly || !has_loop_to_regroup(map) || !can_split(map) ||
        region_size(map->regions[0]) > MAX_MAP_OPS || !schedule_option(b, "split", 1))
        return ir_bool(b, false);
    Specialised normal = normalise(b, map, 0);
    p->split.map = normal.draft;
    if (!find_loop(b->arena, normal.draft->regions[0], &p->split))
        return ir_bool(b, false);
    return ir_and(b, normal.holds, plan_split(p));
}

static void plan_splits(Builder *b, const Op *map, int *splits_left)
{
    Planner p = {.b = b};
    Value *applies = *splits_left ? find_split(&p, map) : ir_bool(b, false);
    if (!p.split.loop || is_integer_constant(applies, 0)) {
        plan_map(b, map);
        return;
    }
    --*splits_left;
    explain(b->function, p.split.loop->location, "this loop is split along its sum, %s",
            !p.split.loop->as.is_fast ? "on the CPU, where each element has a long row"
            : p.split.length    ? "into partial products, where it is long and the elements are few"
            : p.split.has_a_map ? "into its turns, where the elements are few"
                                : "as a reduction, where it is long, and the elements are few or "
                                  "each has its own row");
    /* A branch on the device alone lets later passes drop the other devices' launches. */
    bool is_for_cpu = !p.split.loop->as.is_fast;
    ir_begin_if(b, applies);
    ir_begin_if(b, is_for_cpu ? ir_device(b, DEVICE_IS_CPU) : ir_bool(b, true));
    b->function->module->fallback_depth++;
    SplitDrafts drafts = split_loop(b, &p.split);
    if (drafts.parts)
        plan_splits(b, drafts.parts, p.split.length ? &(int){0} : splits_left);
    expand_reduce(b, drafts.reduction);
    plan_splits(b, drafts.rest, splits_left);
    LIST_EACH (temporary, drafts.temporaries)
        ir_effect(b, OP_RELEASE, VALUES(*temporary), NULL);
    b->function->module->fallback_depth--;
    ir_end(b, NO_VALUES);
    ir_next_region(b, NO_VALUES);
    plan_map(b, map);
    ir_end(b, NO_VALUES);
}

void plan_map_or_split(Builder *b, const Op *map)
{
    plan_splits(b, map, &(int){MAX_SPLITS});
}
