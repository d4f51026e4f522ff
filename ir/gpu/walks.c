/* Elements that each walk a row or column, and store as they go. Their turns cannot overlap, and
 * there are too few of them to keep memory busy. So a group has one warp of *walkers*, and all its
 * threads move a stage of turns between memory and shared tiles, each stream along its own rows. */
#include "ir/analysis/accesses.h"
#include "ir/folds/grid.h"
#include "ir/gpu/gpu.h"
#include "ir/gpu/tiling.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"
#include "ir/transform/recompute.h"
#include "ir/transform/recurrences.h"

enum {
    WALKERS = WARP_SIZE,
    PITCH = WALKERS + 1, /* of a tile's turns, so that both directions avoid bank conflicts */
    DEEPEST = 128,
    LONGEST_BATCH = 16,
    MOST_TILES = 8,
    TILE_BYTES = 36 << 10,
    MOST_OPS = 400,
    MOST_WALKS = 4,
    FEWEST_TURNS = 32,
    FEWEST_WALKERS = 4,
    ENOUGH_ELEMENTS = 1 << 17, /* to hide memory's latency by themselves, if they coalesce */
};

typedef struct {
    const Op *access;
    bool is_along_turns; /* in memory */
    int tile;
} Staged;

typedef struct {
    const Op *loop;
    LIST(Staged) staged;
} Walk;

typedef struct {
    Builder *b;
    const Op *map;
    LIST(Walk) walks;
    Values tiles;
    int depth;
    bool crosses_rows;
    Value *thread, *lane, *first, *position[AXES], *is_walker;
    const Walk *walk; /* the one in hand; its turn within the stage, and what that has read */
    Value *step, **fetched;
} Walker;

static bool can_stage(const Variance *variance, const Op *op)
{
    if (!is_access(op) || op->code == OP_ATOMIC || op->as.access.is_volatile)
        return false;
    int moves = 0;
    for (int i = ACCESS_GUARD; i <= ACCESS_OFFSET; i++) {
        if (!can_recompute(op->parent->owner->parent, op->operands[i]))
            return false;
        moves |= i == ACCESS_GUARD ? 0 : varies(variance, op->operands[i]);
    }
    return (moves & VARIES_X) && (moves & loop_bit(op->parent->owner));
}

/* A scatter's accesses change their order, so either all of them are staged or none. */
static bool can_stage_all(const Variance *variance, const Op *access)
{
    REGION_WALK (op, access->parent)
        if (is_access(op) && op->operands[ACCESS_STREAM] == access->operands[ACCESS_STREAM] &&
            !can_stage(variance, op))
            return false;
    return has_own_elements(access);
}

static bool stores_in_walks(const Op *map)
{
    bool stores = false;
    int walks = 0;
    REGION_WALK (op, map->regions[0]) {
        bool is_walk =
            op->code == OP_FOR && op->parent == map->regions[0] && is_uniform(op->operands[0]);
        if ((is_loop(op) && !is_walk) || (op->code == OP_ARRAY && !is_table_use(op)))
            return false;
        walks += is_walk;
        stores |= op->code == OP_STORE && is_in_loop(op);
    }
    return stores && walks <= MOST_WALKS && region_size(map->regions[0]) <= MOST_OPS;
}

static IrType staged_type(const Staged *staged)
{
    return memory_value_type(staged->access->as.access.type);
}

static Walk find_staged(Walker *w, const Variance *variance, const Op *loop)
{
    Walk walk = {.loop = loop};
    REGION_EACH (op, loop->regions[0]) {
        if (!can_stage(variance, op) || (op->code != OP_LOAD && !can_stage_all(variance, op)))
            continue;
        bool is_along_turns = !(movement_of(variance, op).along & VARIES_X);
        w->crosses_rows |= is_along_turns;
        LIST_PUSH(w->b->arena, walk.staged, (Staged){op, is_along_turns, 0});
    }
    return walk;
}

/* Walks run one after another, so they share tiles. Returns whether all fit. */
static bool share_tiles(Walker *w, Array *tiles, int *count)
{
    int bytes = 0;
    LIST_EACH (walk, w->walks) {
        bool is_taken[MOST_TILES] = {0};
        LIST_EACH (staged, walk->staged) {
            int i = 0;
            while (i < *count && (is_taken[i] || tiles[i].type != staged_type(staged)))
                i++;
            if (i == MOST_TILES)
                return false;
            if (i == *count) {
                tiles[(*count)++].type = staged_type(staged);
                bytes += PITCH * type_size(staged_type(staged));
            }
            is_taken[i] = true;
            staged->tile = i;
        }
    }
    for (w->depth = DEEPEST; w->depth > WARP_SIZE && w->depth * bytes > TILE_BYTES;)
        w->depth /= 2;
    return *count && w->depth * bytes <= TILE_BYTES;
}

static int count_shares(const Walker *w)
{
    return WALKERS * w->depth / GROUP_THREADS;
}

/* Where this thread's share of a stage lies, in the stream and in the tile. */
static Place locate_share(const Walker *w, const Staged *staged, Value *start, int share,
                          Value **slot)
{
    Builder *b = w->b;
    const Op *loop = w->walk->loop;
    int run = staged->is_along_turns ? w->depth : WALKERS;
    Value *fast = ir_with(b, OP_AND, w->thread, run - 1);
    Value *slow = ir_with(b, OP_USHR, w->thread, log2_of(run));
    slow = ir_with(b, OP_ADD, slow, (int64_t)share * GROUP_THREADS / run);
    Value *walker = staged->is_along_turns ? slow : fast;
    Value *step = staged->is_along_turns ? fast : slow;
    *slot = scale_add(b, step, PITCH, walker);
    Value *x = ir_add(b, w->first, walker), *turn = ir_add(b, start, step);
    Value *exists = ir_lt(b, x, w->map->operands[0]);
    also(b, &exists, ir_lt(b, turn, loop->operands[0]));

    Rewriter r = {.b = b};
    replace_all(&r, w->map->regions[0]->arguments.items, w->position, AXES);
    replace(&r, w->map->regions[0]->arguments.items[0], x);
    replace(&r, loop_index(loop), turn);
    for (int i = ACCESS_GUARD; i <= ACCESS_OFFSET; i++)
        recompute(&r, w->map->regions[0], staged->access->operands[i]);
    Place place = rewritten_place(&r, staged->access);
    place.guard = ir_and(b, place.guard, exists);
    place.access.row_alignment = 0;
    return place;
}

/* This thread's share of what a stage reads. */
static Values fetch_stage(const Walker *w, Value *start)
{
    Values fetched = {0};
    LIST_EACH (staged, w->walk->staged) {
        for (int i = 0; i < count_shares(w) && staged->access->code != OP_STORE; i++) {
            Value *slot;
            Place place = locate_share(w, staged, start, i, &slot);
            Value *value = (staged->access->code == OP_LOAD ? ir_load : ir_read)(w->b, place);
            LIST_PUSH(w->b->arena, fetched, value);
        }
    }
    return fetched;
}

static void fill_tiles(const Walker *w, Value *start, Value *const *fetched)
{
    LIST_EACH (staged, w->walk->staged) {
        for (int i = 0; i < count_shares(w) && staged->access->code != OP_STORE; i++) {
            Value *slot;
            locate_share(w, staged, start, i, &slot);
            ir_set(w->b, w->tiles.items[staged->tile], slot, *fetched++);
        }
    }
}

static Values joined(Builder *b, Values first, Values second)
{
    Values both = {0};
    LIST_EACH (value, first)
        LIST_PUSH(b->arena, both, *value);
    LIST_EACH (value, second)
        LIST_PUSH(b->arena, both, *value);
    return both;
}

static void flush_stage(const Walker *w, Value *start)
{
    LIST_EACH (staged, w->walk->staged) {
        for (int i = 0; i < count_shares(w) && staged->access->code == OP_STORE; i++) {
            Value *slot;
            Place place = locate_share(w, staged, start, i, &slot);
            ir_store(w->b, place, ir_get(w->b, w->tiles.items[staged->tile], slot));
        }
    }
}

static bool use_tile(Rewriter *r, Op *op)
{
    const Walker *w = r->context;
    LIST_EACH (staged, w->walk->staged) {
        if (staged->access != op)
            continue;
        if (op->code == OP_STORE)
            ir_set(r->b, w->tiles.items[staged->tile], scale_add(r->b, w->step, PITCH, w->lane),
                   rewritten(r, op->operands[ACCESS_VALUE]));
        else
            replace(r, op->results[0], w->fetched[staged - w->walk->staged.items]);
        return true;
    }
    return false;
}

/* Runs `count` batches of turns from step `first`. A lone warp must hide the tiles' latency itself,
 * so a batch reads them first. */
static Values run_turns(Rewriter *outer, Walker *w, Value *start, Value *first, Value *count,
                        int batch, Values carried)
{
    Builder *b = w->b;
    const Op *loop = ir_begin_for(b, count, carried);
    Value *fetched[LONGEST_BATCH][MOST_TILES] = {0};
    first = scale_add(b, loop_index(loop), batch, first);
    for (int i = 0; i < batch; i++) {
        Value *slot = scale_add(b, first, PITCH, w->lane);
        slot = ir_with(b, OP_ADD, slot, (int64_t)i * PITCH);
        for (int k = 0; k < w->walk->staged.count; k++)
            if (w->walk->staged.items[k].access->code != OP_STORE)
                fetched[i][k] = ir_get(b, w->tiles.items[w->walk->staged.items[k].tile], slot);
    }
    carried.items = loop->regions[0]->arguments.items + 1;
    for (int i = 0; i < batch; i++) {
        Rewriter r = {.b = b, .hook = use_tile, .context = w, .outer = outer};
        const Region *body = w->walk->loop->regions[0];
        w->step = ir_with(b, OP_ADD, first, i);
        w->fetched = fetched[i];
        replace(&r, body->arguments.items[0], as_subscript(b, ir_add(b, start, w->step), 1));
        replace_all(&r, body->arguments.items + 1, carried.items, carried.count);
        carried = inline_region(&r, body, NULL);
    }
    w->fetched = NULL;
    carried.items = ir_end(b, carried);
    return carried;
}

/* Each stage's loads are in flight during the stage before. The barrier after filling also keeps
 * the turns from a tile that is being flushed. */
static void run_walk(Rewriter *outer, Walker *w)
{
    Builder *b = w->b;
    const Op *loop = w->walk->loop;
    Value *count = loop->operands[0];
    Values carried = rewritten_all(outer, loop->operands + 1, loop->result_count);
    Values fetched = fetch_stage(w, ir_i32(b, 0));
    const Op *stages =
        ir_begin_for(b, divide_up_by(b, count, w->depth), joined(b, carried, fetched));
    Value *start = ir_with(b, OP_MUL, loop_index(stages), w->depth);
    fill_tiles(w, start, stages->regions[0]->arguments.items + 1 + carried.count);
    group_barrier(b);
    fetched = fetch_stage(w, ir_with(b, OP_ADD, start, w->depth));
    Value *length = ir_with(b, OP_MIN, ir_sub(b, count, start), w->depth);
    carried.items = stages->regions[0]->arguments.items + 1;
    length = ir_assume(b, ir_select(b, w->is_walker, length, ir_i32(b, 0)), 0, w->depth);
    int batch = affordable(LONGEST_BATCH, region_size(loop->regions[0]), MOST_OPS);
    Value *batches = ir_with(b, OP_UDIV, length, batch), *done = ir_with(b, OP_MUL, batches, batch);
    carried = run_turns(outer, w, start, ir_i32(b, 0), batches, batch, carried);
    carried = run_turns(outer, w, start, done, ir_with(b, OP_UREM, length, batch), 1, carried);
    group_barrier(b);
    flush_stage(w, start);
    replace_all(outer, loop->results, ir_end(b, joined(b, carried, fetched)), carried.count);
}

/* All threads run what lies between the walks, but only walkers touch a scatter or an output. */
static bool run_between(Rewriter *r, Op *op)
{
    Walker *w = r->context;
    Builder *b = r->b;
    if (op->code == OP_FOR) {
        w->walk = w->walk ? w->walk + 1 : w->walks.items;
        group_barrier(b);
        run_walk(r, w);
        group_barrier(b);
        return true;
    }
    if (!is_access(op) || (op->code == OP_LOAD && op->as.access.role == ROLE_MEMORY))
        return false;
    Place place = rewritten_place(r, op);
    place.guard = ir_and(b, place.guard, w->is_walker);
    Value *value =
        op->operand_count > ACCESS_VALUE ? rewritten(r, op->operands[ACCESS_VALUE]) : NULL;
    if (op->code == OP_STORE)
        ir_store(b, place, value);
    else
        replace(r, op->results[0],
                value ? ir_atomic(b, place.access.update, place, value)
                      : (op->code == OP_LOAD ? ir_load : ir_read)(b, place));
    return true;
}

static Value *suits_shapes(const Walker *w, Value *groups)
{
    Builder *b = w->b;
    bool is_eager = schedule_option(b, "eager", 0);
    Value *holds = ir_with(b, OP_LE, groups, 1 << 30), *longest = ir_i32(b, 0);
    LIST_EACH (walk, w->walks) {
        also(b, &holds, ir_with(b, OP_ULE, walk->loop->operands[0], 1 << 30));
        longest = ir_max(b, longest, walk->loop->operands[0]);
    }
    if (is_eager)
        return holds;
    also(b, &holds, is_above(b, longest, FEWEST_TURNS - 1));
    also(b, &holds, is_above(b, w->map->operands[0], FEWEST_WALKERS - 1));
    Value *are_few = ir_with(b, OP_LT, element_count(b, w->map->operands), ENOUGH_ELEMENTS);
    return w->crosses_rows ? holds : ir_and(b, holds, are_few);
}

int schedule_walks(Variants *variants, const Op *map)
{
    Builder *b = variants->b;
    if (!stores_in_walks(map))
        return 0;
    Specialised special = specialise(b, map, (Assumptions){0});
    Specialised carried = carry_recurrences(b, special.draft);
    Walker w = {b, .map = carried.draft};
    Variance variance = find_variance(b->arena, w.map);
    REGION_EACH (op, w.map->regions[0])
        if (op->code == OP_FOR)
            LIST_PUSH(b->arena, w.walks, find_staged(&w, &variance, op));
    Array tiles[MOST_TILES] = {0};
    int tile_count = 0;
    if (!share_tiles(&w, tiles, &tile_count))
        return 0;

    Value *const *extents = w.map->operands;
    Value *grid[] = {divide_up_by(b, extents[0], WALKERS), extents[1], extents[2], extents[3]};
    Value *groups = element_count(b, grid), *holds = ir_and(b, special.holds, carried.holds);
    b->location = map->location;
    begin_variant(variants, ir_and(b, holds, suits_shapes(&w, groups)));
    Launch launch = {variant_name(b, map, "walks"), TARGET_GPU, GROUP_THREADS, .is_optional = true};
    groups = ir_assume(b, ir_narrow(b, groups), 0, 1 << 30);
    Value *work = estimate_work(b, map);
    const Op *op = ir_begin_launch(b, launch, groups, work, overwritten_streams(b->arena, map));
    for (int i = 0; i < tile_count; i++)
        LIST_PUSH(b->arena, w.tiles, shared_array(b, tiles[i].type, w.depth * PITCH));
    w.thread = launch_thread(op);
    w.lane = ir_with(b, OP_AND, w.thread, WALKERS - 1);
    unflatten_index(b, launch_group(op), grid, w.position);
    w.first = ir_with(b, OP_MUL, w.position[0], WALKERS);
    w.is_walker = ir_lt(b, w.thread, ir_with(b, OP_MIN, ir_sub(b, extents[0], w.first), WALKERS));
    Value *x = ir_add(b, w.first, w.lane);
    w.position[0] = as_subscript(b, ir_min(b, x, ir_with(b, OP_SUB, extents[0], 1)), 1);
    inline_region(&(Rewriter){.b = b, .hook = run_between, .context = &w}, w.map->regions[0],
                  w.position);
    end_variant(variants, ir_end(b, NO_VALUES)[0]);
    return w.depth;
}
