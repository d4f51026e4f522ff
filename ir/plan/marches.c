/* The march pass: one launch for a chain of stencils, or for several turns of a loop of them. It
 * comes before fusion, which then sees only the launches that take what it leaves. */
#include "ir/cpu/march.h"
#include "ir/folds/grid.h"
#include "ir/fusion/fusion.h"
#include "ir/gpu/march.h"
#include "ir/passes/passes.h"
#include "ir/plan/options.h"
#include "ir/plan/variants.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"

enum {
    FEWEST_LAUNCHES = 2,    /* that a march replaces */
    FEWEST_AMID_OTHERS = 3, /* if it keeps its ends from fusing with their neighbours */
    FEWEST_TURNS = 4,
    LARGEST_CPU_WINDOW = 15,
    MOST_CPU_OPS = 64,
    MOST_ADDED_OPS = 60000, /* to one function */
    CPU_WIDTH = 4096,
    CPU_RING_WORDS = 1 << 17,
    SHORTEST_STRIP = 20,
    LONGEST_STRIP = 256,
    HEAVY_STRIP = 128,
    HEAVY_OPS = 180,
    DEEP_LAG = 10,
    VOLUME_HEIGHT = 32,
    GPU_UNROLL = 3,
    MOST_HELD = 176, /* words; more would spill */
    LIGHT_OPS = 120,
    SIDE_PARTS = 4,
    CPU_TURNS = 8,
    CUDA_TURNS = 10,
    VOLUME_TURNS = 3, /* unaligned rows leave registers for one fewer */
    OPENCL_TURNS = 3,
    /* In elements. */
    CPU_SIDE = 128,
    GPU_SIDE = 512,
    VOLUME_SIDE = 96,
    FEWEST_ON_CPU = 1 << 16,
    FEWEST_FOR_CPU_LOOP = 1 << 22,     /* fewer stay in the cache from turn to turn */
    FEWEST_ON_GPU = 1 << 22,           /* fewer make too few warps */
    FEWEST_IN_NARROW_STRIPS = 1 << 19, /* those make more warps, and replace more launches */
};

typedef struct {
    Arena *arena;
    Map uses;
    Map chains; /* a loop or a first step to its StencilChain */
    Map done;   /* the ops that went with an earlier one */
    int64_t added_ops;
} Marches;

/* A chain, and what the host needs to launch it. */
typedef struct {
    Rewriter *r;
    const StencilChain *chain;
    Value *turns; /* of a loop, that may be marched; else NULL */
} Plan;

typedef struct {
    int target;
    const char *variant;
} Way;

/* Edge rules that are written as branches make a strip at the side slower still. */
static bool has_branches(const March *m)
{
    LIST_EACH (stage, m->stages)
        REGION_EACH (op, stage->map->regions[0])
            if (op->code == OP_IF)
                return true;
    return false;
}

/* A thread's rings, and the rows that it has asked for. */
static int held_words(const March *m, int unroll)
{
    int rows = 2 * unroll * m->sources.count;
    LIST_EACH (field, m->fields)
        rows += (*field)->depth - 1;
    return rows * m->cells;
}

/* Short strips suit the memory, but each fills its rings anew, which a deep or heavy march cannot
 * hide. A light one needs more rows in flight. */
static Marching plan_warps(Builder *b, const March *m, const Leg *leg, Way way)
{
    int lag = leg->most_turns * m->lag;
    Marching schedule = {way.variant, way.target, .height = VOLUME_HEIGHT,
                         .unroll = m->x_multiple > 1 ? 2 : 1, .parts = 1};
    if (m->along == 1) {
        schedule.height = lag < DEEP_LAG ? SHORTEST_STRIP + lag * lag * lag / 8 : LONGEST_STRIP;
        if (leg->most_turns == 1 && m->ops >= HEAVY_OPS && schedule.height < HEAVY_STRIP)
            schedule.height = HEAVY_STRIP;
        schedule.unroll = leg->most_turns * m->ops <= LIGHT_OPS ? 2 * GPU_UNROLL : GPU_UNROLL;
        schedule.parts = has_branches(m) ? 2 * SIDE_PARTS : SIDE_PARTS;
    }
    while (leg->most_turns == 1 && schedule.unroll > 2 &&
           held_words(m, schedule.unroll) > MOST_HELD)
        schedule.unroll--;
    if (way.target == TARGET_OPENCL)
        schedule.unroll = 1;
    override_size(b, "marched", "height", &schedule.height, 1, 4095);
    override_size(b, "marched", "unroll", &schedule.unroll, 1, 15);
    override_size(b, "marched", "repeats", &schedule.parts, 1, 15);
    return schedule;
}

static int turns_of_launch(const March *m, Way way)
{
    if (way.target != TARGET_CUDA)
        return way.target == TARGET_CPU ? CPU_TURNS : OPENCL_TURNS;
    return m->along == 1 ? CUDA_TURNS : VOLUME_TURNS - (m->x_multiple == 1);
}

static void launch_leg(Builder *b, const March *m, const Leg *leg, Way way)
{
    if (way.target == TARGET_CPU) {
        int words = 0, width = CPU_WIDTH;
        LIST_EACH (field, m->fields)
            words += (*field)->feeds ? 0 : (*field)->depth * leg->most_turns;
        while (width > CPU_SIDE && width * words > CPU_RING_WORDS)
            width /= 2;
        override_size(b, "marched", "width", &width, 32, 1 << 14);
        march_on_cpu(b, m, leg, width);
        return;
    }
    march_on_gpu(b, m, leg, plan_warps(b, m, leg, way));
}

static Values streams_of(const Plan *plan, Values streams)
{
    return rewritten_all(plan->r, streams.items, streams.count);
}

/* The state goes to the spares and back, so launches come in pairs. They share the turns evenly. */
static void launch_turns(const Plan *plan, const March *m, Way way)
{
    Builder *b = plan->r->b;
    Values streams = streams_of(plan, plan->chain->sources), swapped = {0};
    int count = streams.count;
    LIST_EACH (spare, plan->chain->spares)
        LIST_PUSH(b->arena, streams, rewritten(plan->r, *spare));
    int most = turns_of_launch(m, way);
    override_size(b, "marched", "depth", &most, 2, 15);
    most = most < plan->chain->most_turns ? most : plan->chain->most_turns;
    Value *pairs = divide_up_by(b, plan->turns, 2 * (int64_t)most);
    Value *launches = ir_with(b, OP_MUL, pairs, 2);
    Op *loop = ir_begin_for(b, launches, streams);
    Value **carried = loop->regions[0]->arguments.items + 1;
    Value *extra = ir_lt(b, loop_index(loop), ir_binary(b, OP_UREM, plan->turns, launches));
    Value *each = ir_binary(b, OP_UDIV, plan->turns, launches);
    Value *turns = ir_assume(b, ir_add(b, each, ir_as_number(b, extra)), 1, most);
    Leg leg = {{carried, count, 0}, {carried + count, count, 0}, turns, 1, most};
    launch_leg(b, m, &leg, way);
    for (int i = 0; i < 2 * count; i++)
        LIST_PUSH(b->arena, swapped, carried[(i + count) % (2 * count)]);
    ir_end(b, swapped);
}

/* A thread has few registers to spare in a volume, and spills lose more than a march gains. */
static bool suits_volume(const March *m)
{
    LIST_EACH (field, m->fields)
        if ((*field)->has_corners || memory_size((*field)->access.type) > 4)
            return false;
    return m->sources.count <= 1 && m->sinks.count == 1 && (m->x_multiple > 1 || !m->loads_more);
}

/* Ordinary launches are better at bytes and shorts, and on the CPU at sharing a large window. */
static bool suits_target(const Plan *plan, const March *m, int target)
{
    Builder *b = plan->r->b;
    if (target == TARGET_CPU ? m->along != 1
                             : !fits_warp(m, plan->turns ? plan->chain->most_turns : 1))
        return false;
    if (!plan->turns && plan->chain->launches < schedule_option(b, "march", FEWEST_LAUNCHES))
        return false;
    if (schedule_option(b, "eager", 0))
        return true;
    if ((m->along == 2 && !suits_volume(m)) || (target == TARGET_CPU && m->cells < MARCH_CELLS))
        return false;
    LIST_EACH (field, m->fields)
        if (memory_size((*field)->access.type) < 4 ||
            (target == TARGET_CPU &&
             (*field)->depth * (2 * (*field)->reach[0] + 1) > LARGEST_CPU_WINDOW))
            return false;
    /* A loop recomputes nothing as it is, so it gains only where memory sets the pace. */
    return target != TARGET_CPU || !plan->turns || m->ops <= MOST_CPU_OPS * m->stages.count;
}

/* Whether the domain is large, and mostly interior. */
static Value *is_worthwhile(const Plan *plan, const March *m, int target)
{
    Builder *b = plan->r->b;
    if (schedule_option(b, "eager", 0))
        return ir_bool(b, true);
    int on_cpu = plan->turns ? FEWEST_FOR_CPU_LOOP : FEWEST_ON_CPU;
    int on_gpu = m->cells < MARCH_CELLS ? FEWEST_IN_NARROW_STRIPS : FEWEST_ON_GPU;
    Value *sizes[AXES], *all = element_count(b, m->extents);
    for (int axis = 0; axis < AXES; axis++)
        sizes[axis] = ir_with(b, OP_MAX, ir_sub(b, m->hi[axis], m->lo[axis]), 0);
    Value *border = ir_sub(b, all, element_count(b, sizes));
    Value *holds = ir_le(b, ir_with(b, OP_MUL, border, 16), all);
    also(b, &holds, is_above(b, all, (target == TARGET_CPU ? on_cpu : on_gpu) - 1));
    int side = target == TARGET_CPU ? CPU_SIDE : m->along == 1 ? GPU_SIDE : VOLUME_SIDE;
    for (int axis = 0; axis <= m->along; axis++)
        also(b, &holds, is_above(b, m->extents[axis], side - 1));
    return holds;
}

static Value *is_target(Builder *b, int target)
{
    Value *is_cpu = ir_device(b, DEVICE_IS_CPU), *is_cuda = ir_device(b, DEVICE_IS_CUDA);
    return target == TARGET_CPU    ? is_cpu
           : target == TARGET_CUDA ? is_cuda
                                   : ir_not(b, ir_or(b, is_cpu, is_cuda));
}

static void try_way(Variants *variants, const Plan *plan, const March *m, Way way)
{
    Builder *b = variants->b;
    if (is_integer_constant(m->holds, 0) || !suits_target(plan, m, way.target))
        return;
    Value *holds = ir_and(b, is_target(b, way.target), m->holds);
    also(b, &holds, is_worthwhile(plan, m, way.target));
    begin_variant(variants, holds);
    if (plan->turns) {
        launch_turns(plan, m, way);
    } else {
        Values from = streams_of(plan, plan->chain->sources);
        launch_leg(b, m, &(Leg){from, streams_of(plan, plan->chain->sinks), ir_i32(b, 1), 1, 1},
                   way);
    }
    end_variant(variants, ir_bool(b, true));
}

/* Gives the bool "it ran". */
static Value *try_marching(const Plan *plan)
{
    Builder *b = plan->r->b;
    Variants variants = {b, ir_bool(b, false)};
    March any = draft_march(plan->r, plan->chain, 1);
    if (is_integer_constant(any.holds, 0))
        return variants.done;
    March aligned = draft_march(plan->r, plan->chain, plan->chain->cells);
    try_way(&variants, plan, &any, (Way){TARGET_CPU, "marched"});
    /* On OpenCL each shuffle is two barriers, so there it serves only to test the schedule. */
    int last = schedule_option(b, "march_opencl", 0) ? TARGET_OPENCL : TARGET_CUDA;
    for (int target = TARGET_CUDA; target <= last; target *= 2) {
        try_way(&variants, plan, &aligned, (Way){target, "marched"});
        try_way(&variants, plan, &any, (Way){target, "odd_marched"});
    }
    return variants.done;
}

/* The loop itself takes an odd swap, and the last turn if more than its state is read afterwards.
 * So every stream ends as it would have. */
static void march_loop(Rewriter *r, Op *loop, const StencilChain *chain)
{
    Builder *b = r->b;
    Value *count = rewritten(r, loop->operands[0]);
    Value *turns = ir_with(b, OP_SUB, ir_with(b, OP_UMIN, count, 1 << 30), chain->leaves_more);
    turns = chain->swaps ? ir_with(b, OP_AND, turns, ~1) : turns;
    Rewriter turn = {.b = b, .outer = r};
    ir_begin_if(b, is_above(b, turns, schedule_option(b, "eager", 0) ? 1 : FEWEST_TURNS - 1));
    Value *are_alike = ir_bool(b, true);
    for (int i = 0; i < loop->result_count; i++) {
        Value *stream = rewritten(r, loop->operands[1 + i]);
        Value *rank = ir_query(b, rewritten(r, loop->operands[1]), STREAM_RANK, 0);
        also(b, &are_alike, ir_eq(b, ir_query(b, stream, STREAM_RANK, 0), rank));
        for (int k = 0; k < i; k++)
            also(b, &are_alike, ir_bool(b, stream != rewritten(r, loop->operands[1 + k])));
        replace(&turn, loop_carried(loop, i), stream);
    }
    REGION_EACH (op, loop->regions[0])
        if (describes_streams(op))
            copy_op(&turn, op);
    ir_begin_if(b, are_alike);
    Value *ran = try_marching(&(Plan){&turn, chain, turns});
    int most = chain->along == 1 ? CUDA_TURNS : VOLUME_TURNS;
    if (!is_integer_constant(ran, 0))
        explain(b->function, loop->location,
                "on large streams, up to %d turns of this loop are one launch that keeps their "
                "latest rows on the chip; other turns take the launches below",
                most < chain->most_turns ? most : chain->most_turns);
    ir_next_region(b, VALUES(ir_select(b, ran, turns, ir_i32(b, 0))));
    Value *taken = ir_end(b, VALUES(ir_i32(b, 0)))[0];
    REGION_EACH (op, loop->regions[0])
        if (op->code == OP_RELEASE)
            copy_op(&turn, op);
    ir_next_region(b, VALUES(taken));
    Value *rest = ir_sub(b, count, ir_end(b, VALUES(ir_i32(b, 0)))[0]);
    Op shorter = *loop;
    shorter.operands =
        arena_copy(b->arena, loop->operands, sizeof(Value *) * (size_t)loop->operand_count);
    shorter.operands[0] = rest;
    copy_op(r, &shorter);
}

/* The steps get temporaries of their own, which fusion can see to end with the branch. */
static void launch_steps(Rewriter *r, const StencilChain *chain)
{
    Rewriter steps = {.b = r->b, .outer = r};
    Values own = {0};
    LIST_EACH (stream, chain->written) {
        if (contains_value(chain->sinks, *stream))
            continue;
        copy_op(&steps, (*stream)->op);
        LIST_PUSH(r->b->arena, own, rewritten(&steps, *stream));
    }
    LIST_EACH (step, chain->steps)
        copy_op(&steps, *step);
    release_all(r->b, own);
}

static void march_chain(Rewriter *r, Marches *marches, const StencilChain *chain)
{
    Builder *b = r->b;
    Op *first = chain->steps.items[0], *last = chain->steps.items[chain->steps.count - 1];
    for (Op *op = first; op != last->next; op = op->next) {
        map_set(marches->arena, &marches->done, op, op);
        bool goes_first = describes_streams(op);
        LIST_EACH (bystander, chain->bystanders)
            goes_first |= op == *bystander;
        if (goes_first)
            copy_op(r, op);
    }
    b->location = first->location;
    Value *ran = try_marching(&(Plan){r, chain, NULL});
    if (is_integer_constant(ran, 0)) {
        LIST_EACH (step, chain->steps)
            copy_op(r, *step);
    } else {
        explain(b->function, first->location,
                "on large streams, the %d calls from '%s' to '%s' are one launch that keeps their "
                "latest rows on the chip; others take the launches below",
                chain->steps.count, first->as.operation.name, last->as.operation.name);
        ir_begin_if(b, ir_not(b, ran));
        launch_steps(r, chain);
        ir_end(b, NO_VALUES);
    }
    for (Op *op = first; op != last; op = op->next)
        if (op->code == OP_RELEASE)
            copy_op(r, op);
}

static bool march_op(Rewriter *r, Op *op)
{
    Marches *marches = r->context;
    const StencilChain *chain = map_get(&marches->chains, op);
    if (map_get(&marches->done, op))
        return true;
    if (!chain || marches->added_ops > MOST_ADDED_OPS)
        return false;
    int earlier_ops = r->b->op_count;
    r->b->location = op->location;
    if (op->code == OP_FOR)
        march_loop(r, op, chain);
    else
        march_chain(r, marches, chain);
    marches->added_ops += r->b->op_count - earlier_ops;
    return true;
}

static void find_chains(Marches *marches, const Region *region, int fewest_launches)
{
    Arena *arena = marches->arena;
    REGION_EACH (op, region) {
        StencilChain chain = op->code == OP_FOR ? find_stencil_loop(arena, &marches->uses, op)
                                                : find_stencil_chain(arena, &marches->uses, op);
        if (chain.steps.count &&
            (op->code == OP_FOR || !chain.may_fuse_further || chain.launches >= fewest_launches)) {
            map_set(arena, &marches->chains, op, arena_copy(arena, &chain, sizeof chain));
            op = op->code == OP_FOR ? op : chain.steps.items[chain.steps.count - 1];
        } else if (op->code == OP_IF || is_loop(op)) {
            for (int i = 0; i < op->region_count; i++)
                find_chains(marches, op->regions[i], fewest_launches);
        }
    }
}

void march(Function *function)
{
    Builder asker = {.function = function};
    if (function->entry->kind != ENTRY_PIPELINE || !schedule_option(&asker, "fuse", 1) ||
        !schedule_option(&asker, "march", 1))
        return;
    Marches marches = {.arena = arena_create()};
    marches.uses = find_uses(marches.arena, function);
    find_chains(&marches, function->body, schedule_option(&asker, "march", FEWEST_AMID_OTHERS));
    if (marches.chains.count)
        rewrite_function(function, march_op, &marches);
    arena_destroy(marches.arena);
}
