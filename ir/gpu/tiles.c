/* Block and register tiling of a loop, with double buffering. While a group works on one buffer,
 * the loads for the next are in flight to registers, so each stage needs one barrier. Turns run in
 * their own order and the last stage stops short, so nothing is padded and no bit changes. Threads
 * past the edge work on the edge's values and store nothing. */
#include "ir/analysis/nest.h"
#include "ir/gpu/gpu.h"
#include "ir/gpu/tiling.h"
#include "ir/streams.h"
#include "ir/transform/jam.h"

enum { RUN = 4, WARP_WIDTH = 8, MAX_SHARED_BYTES = 48 * 1024, MAX_TURNS = 1 << 30 };

/* One staged value: `depth` rows of `span` slots in each buffer. */
typedef struct {
    Value *value, *array;
    int axis; /* that it varies with, or -1 */
    int span, pitch;
    bool follows_turn; /* in memory, neighbouring turns are adjacent rather than positions */
    int run, fetches;  /* each thread fetches `fetches` runs of `run` values */
} Operand;

typedef struct {
    Builder *b;
    Tiles tiles;
    const Op *map;
    Sharing sharing;
    LIST(Operand) operands;
    Map is_staged;
    int spans[2], threads;
    Value *turns;
    Value *thread, *origin[AXES], *first_slot[2];
} Tiler;

static Operand describe_operand(const Tiler *t, Value *value)
{
    const Variance *variance = &t->sharing.variance;
    const Op *load = map_get(&t->sharing.recomputable, value);
    int mask = varies(variance, value);
    Operand o = {.value = value,
                 .axis = mask & VARIES_X                        ? 0
                         : (mask & VARIES_Y) && t->spans[1] > 1 ? 1
                                                                : -1};
    o.span = o.axis < 0 ? 1 : t->spans[o.axis];
    o.follows_turn = o.axis < 0 || !(varies(variance, load->operands[ACCESS_X]) & (1 << o.axis));
    /* Padding spreads the transposing stores over the banks. */
    o.pitch = o.span + (o.axis < 0 || !o.follows_turn ? 0 : t->tiles.height > 1 ? RUN : 1);
    int each = o.span * t->tiles.depth / t->threads;
    o.run = t->tiles.is_wide && each > 1 ? (each < RUN ? each : RUN) : 1;
    o.fetches = each > o.run ? each / o.run : 1;
    return o;
}

static int buffer_size(const Tiler *t, const Operand *o)
{
    return o->pitch * t->tiles.depth;
}

static bool plan_operands(Tiler *t)
{
    for (; t->tiles.depth >= RUN; t->tiles.depth /= 2) {
        int bytes = 0;
        t->operands.count = 0;
        LIST_EACH (value, t->sharing.staged) {
            Operand o = describe_operand(t, *value);
            bytes += 2 * buffer_size(t, &o) * type_size((*value)->type) + 64;
            LIST_PUSH(t->b->arena, t->operands, o);
            map_set(t->b->arena, &t->is_staged, *value, *value);
        }
        t->tiles.unroll = t->tiles.unroll < t->tiles.depth ? t->tiles.unroll : t->tiles.depth;
        if (bytes <= MAX_SHARED_BYTES)
            return true;
    }
    return false;
}

/* The start of a run, moved back inside `extent` if it lies past it. */
static Value *clamp_run(Builder *b, Value *start, Value *extent, int run)
{
    Value *last = ir_with(b, OP_SUB, ir_with(b, OP_AND, extent, -run), run);
    return ir_assume(b, ir_min(b, start, last), 0, extent->facts.high);
}

/* Where in the tile this thread's run number `fetch` starts. */
static void place_fetch(const Tiler *t, const Operand *o, int fetch, Value **turn, Value **slot)
{
    Builder *b = t->b;
    int across = (o->follows_turn ? t->tiles.depth : o->span) / o->run,
        down = o->follows_turn ? o->span : t->tiles.depth;
    int first = fetch * t->threads;
    Value *along =
        ir_with(b, OP_MUL,
                ir_with(b, OP_ADD, ir_with(b, OP_UREM, t->thread, across), first % across), o->run);
    Value *row =
        ir_with(b, OP_ADD, ir_with(b, OP_UREM, ir_with(b, OP_UDIV, t->thread, across), down),
                first / across);
    *turn = o->follows_turn ? along : row;
    *slot = o->follows_turn ? row : along;
}

static void fetch_run(const Tiler *t, const Operand *o, int fetch, Value *first_turn,
                      Values *fetched)
{
    Builder *b = t->b;
    Value *turn, *slot, *position[AXES];
    place_fetch(t, o, fetch, &turn, &slot);
    turn = clamp_run(b, ir_add(b, first_turn, turn), t->turns, o->follows_turn ? o->run : 1);
    for (int axis = 0; axis < AXES; axis++)
        position[axis] = t->origin[axis];
    Value *start = o->axis < 0 ? NULL
                               : clamp_run(b, ir_add(b, t->origin[o->axis], slot),
                                           t->map->operands[o->axis], o->follows_turn ? 1 : o->run);
    for (int i = 0; i < o->run; i++) {
        Rewriter r = {.b = b};
        if (start)
            position[o->axis] = ir_with(b, OP_ADD, start, o->follows_turn ? 0 : i);
        replace_all(&r, t->map->regions[0]->arguments.items, position, AXES);
        replace(&r, loop_index(t->sharing.loop), ir_with(b, OP_ADD, turn, o->follows_turn ? i : 0));
        Value *value = recompute(&r, t->map, o->value);
        LIST_PUSH(b->arena, *fetched, value);
    }
}

static Values fetch_stage(const Tiler *t, Value *stage)
{
    Values fetched = {0};
    Value *first_turn = ir_with(t->b, OP_MUL, stage, t->tiles.depth);
    LIST_EACH (o, t->operands)
        for (int fetch = 0; fetch < o->fetches; fetch++)
            fetch_run(t, o, fetch, first_turn, &fetched);
    return fetched;
}

static Value *tile_index(const Tiler *t, const Operand *o, Value *stage, Value *turn, Value *slot)
{
    Builder *b = t->b;
    Value *buffer = ir_with(b, OP_MUL, ir_with(b, OP_AND, stage, 1), buffer_size(t, o));
    return ir_add(b, buffer, ir_add(b, slot, ir_with(b, OP_MUL, turn, o->pitch)));
}

static void publish_stage(const Tiler *t, Value *stage, Value *const *fetched)
{
    Builder *b = t->b;
    LIST_EACH (o, t->operands) {
        int count = o->span * t->tiles.depth;
        if (count < t->threads)
            ir_begin_if(b, ir_with(b, OP_LT, t->thread, count));
        for (int fetch = 0; fetch < o->fetches; fetch++) {
            Value *turn, *slot;
            place_fetch(t, o, fetch, &turn, &slot);
            Value *index = tile_index(t, o, stage, turn, slot);
            for (int i = 0; i < o->run; i++)
                ir_set(b, o->array,
                       ir_with(b, OP_ADD, index, (int64_t)i * (o->follows_turn ? o->pitch : 1)),
                       *fetched++);
        }
        if (count < t->threads)
            ir_end(b, NO_VALUES);
    }
    ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
}

/* A product's patch is made of runs, spread so that a warp reads whole lines of shared memory. */
static int patch_run(const Tiler *t, int axis)
{
    int size = axis ? t->tiles.height : t->tiles.width;
    return t->tiles.height == 1 ? 1 : size < RUN ? size : RUN;
}

static Value *copy_slot(const Tiler *t, int axis, int copy)
{
    int index = axis ? copy / t->tiles.width : copy % t->tiles.width, run = patch_run(t, axis);
    int threads = axis ? t->tiles.threads_y : t->tiles.threads_x;
    return ir_with(t->b, OP_ADD, t->first_slot[axis], index / run * threads * run + index % run);
}

static Values run_turn(const Tiler *t, Jam *jam, Value *stage, Value *turn, Values carried)
{
    Builder *b = t->b;
    LIST_EACH (o, t->operands) {
        Map read = {0};
        for (int copy = 0; copy < jam->count; copy++) {
            Value *slot = o->axis < 0 ? ir_i32(b, 0) : copy_slot(t, o->axis, copy);
            if (!map_get(&read, slot))
                map_set(b->arena, &read, slot,
                        ir_get(b, o->array, tile_index(t, o, stage, turn, slot)));
            replace(&jam->copies[copy], o->value, map_get(&read, slot));
        }
    }
    return jam_turn(jam, t->sharing.loop,
                    ir_add(b, ir_with(b, OP_MUL, stage, t->tiles.depth), turn), carried.items);
}

/* Runs `rounds` times `turns` turns of a stage, from turn `start`. */
static Values run_stage(const Tiler *t, Jam *jam, Value *stage, Value *start, Value *rounds,
                        int turns, Values carried)
{
    Builder *b = t->b;
    Op *loop = is_integer_constant(rounds, 1) ? NULL : ir_begin_for(b, rounds, carried);
    Value *first = loop ? ir_add(b, start, ir_with(b, OP_MUL, loop_index(loop), turns)) : start;
    if (loop) {
        loop->as.unroll = 1;
        carried.items = loop->regions[0]->arguments.items + 1;
    }
    for (int turn = 0; turn < turns; turn++)
        carried = run_turn(t, jam, stage, ir_with(b, OP_ADD, first, turn), carried);
    carried.items = loop ? ir_end(b, carried) : carried.items;
    return carried;
}

static Values joined(Builder *b, Values first, Values second)
{
    first.capacity = 0;
    LIST_EACH (value, second)
        LIST_PUSH(b->arena, first, *value);
    return first;
}

static Values run_loop(const Tiler *t, Jam *jam)
{
    Builder *b = t->b;
    const Op *loop = t->sharing.loop;
    Values carried = jam_gather(jam, loop->operands + 1, loop->result_count);
    Value *full = ir_with(b, OP_UDIV, t->turns, t->tiles.depth);
    Op *stages = ir_begin_for(b, full, joined(b, carried, fetch_stage(t, ir_i32(b, 0))));
    stages->as.unroll = 1;
    Value *stage = ir_name(loop_index(stages), "stage");
    carried.items = stages->regions[0]->arguments.items + 1;
    publish_stage(t, stage, carried.items + carried.count);
    Values next = fetch_stage(t, ir_with(b, OP_ADD, stage, 1));
    carried = run_stage(t, jam, stage, ir_i32(b, 0), ir_i32(b, t->tiles.depth / t->tiles.unroll),
                        t->tiles.unroll, carried);
    carried.items = ir_end(b, joined(b, carried, next));
    publish_stage(t, full, carried.items + carried.count);
    Value *left = ir_with(b, OP_UREM, t->turns, t->tiles.depth), *start = ir_i32(b, 0);
    /* Without a patch, one turn is too little work to hide the loop's own. */
    if (jam->count == 1) {
        carried = run_stage(t, jam, full, start, ir_with(b, OP_UDIV, left, RUN), RUN, carried);
        start = ir_with(b, OP_AND, left, -RUN);
        left = ir_with(b, OP_UREM, left, RUN);
    }
    return run_stage(t, jam, full, start, left, 1, carried);
}

/* The body up to the loop, for copies `first` onwards. */
static Jam start_copies(const Tiler *t, int first, int count, bool clamps)
{
    Builder *b = t->b;
    const Region *body = t->map->regions[0];
    Value *(*positions)[AXES] = arena_allocate(b->arena, sizeof *positions * (size_t)count);
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < AXES; axis++) {
            Value *at = axis < 2 ? ir_add(b, t->origin[axis], copy_slot(t, axis, first + i))
                                 : t->origin[axis];
            positions[i][axis] =
                clamps && axis < 2 ? clamp_run(b, at, t->map->operands[axis], 1) : at;
        }
    }
    Jam jam = jam_create(b, body, positions, count);
    jam_ops(&jam, body->first, t->sharing.loop);
    return jam;
}

/* What precedes the loop is computed again here, rather than held in registers throughout. */
static void finish_copies(const Tiler *t, Values results)
{
    Builder *b = t->b;
    const Op *loop = t->sharing.loop;
    int run = t->tiles.is_wide ? patch_run(t, 0) : 1;
    for (int first = 0; first < t->tiles.width * t->tiles.height; first += run) {
        Value *is_inside = ir_bool(b, true);
        for (int axis = 0; axis < 2; axis++)
            is_inside = ir_and(b, is_inside,
                               ir_lt(b, ir_add(b, t->origin[axis], copy_slot(t, axis, first)),
                                     t->map->operands[axis]));
        ir_begin_if(b, is_inside);
        Jam jam = start_copies(t, first, run, false);
        jam_spread(&jam, loop->results, loop->result_count,
                   results.items + (ptrdiff_t)first * loop->result_count);
        jam_ops(&jam, loop->next, NULL);
        ir_end(b, NO_VALUES);
    }
}

/* A warp covers 8 x 4 threads, which needs the fewest distinct values from both operands. */
static void place_thread(Tiler *t)
{
    Builder *b = t->b;
    Value *at[2] = {t->thread, ir_i32(b, 0)};
    if (t->tiles.threads_y > 1) {
        int warps_across = t->tiles.threads_x / WARP_WIDTH;
        Value *lane = ir_with(b, OP_UREM, t->thread, WARP_SIZE),
              *warp = ir_with(b, OP_UDIV, t->thread, WARP_SIZE);
        at[0] = ir_with(b, OP_MUL, ir_with(b, OP_UREM, warp, warps_across), WARP_WIDTH);
        at[0] = ir_add(b, at[0], ir_with(b, OP_UREM, lane, WARP_WIDTH));
        at[1] = ir_with(b, OP_MUL, ir_with(b, OP_UDIV, warp, warps_across), WARP_SIZE / WARP_WIDTH);
        at[1] = ir_add(b, at[1], ir_with(b, OP_UDIV, lane, WARP_WIDTH));
    }
    for (int axis = 0; axis < 2; axis++)
        t->first_slot[axis] = ir_with(b, OP_MUL, at[axis], patch_run(t, axis));
}

static void emit_group(Tiler *t, const Op *launch, Value *const counts[AXES])
{
    Builder *b = t->b;
    t->thread = launch_thread(launch);
    unflatten_index(b, launch_group(launch), counts, t->origin);
    for (int axis = 0; axis < 2; axis++)
        t->origin[axis] = ir_with(b, OP_MUL, t->origin[axis], t->spans[axis]);
    place_thread(t);
    LIST_EACH (o, t->operands)
        o->array = ir_name(ir_array(b, (Array){.type = o->value->type,
                                               .space = SPACE_SHARED,
                                               .count = 2 * buffer_size(t, o)}),
                           "tile");
    Jam jam = start_copies(t, 0, t->tiles.width * t->tiles.height, true);
    jam.interleave = jam.count;
    for (int i = 0; i < jam.count; i++) {
        jam.copies[i].hook = skip_staged;
        jam.copies[i].context = &t->is_staged;
    }
    finish_copies(t, run_loop(t, &jam));
}

static Value *runs_fit(const Tiler *t)
{
    Builder *b = t->b;
    Value *extents = t->tiles.is_wide && patch_run(t, 0) > 1 ? t->map->operands[0] : ir_i32(b, 0);
    LIST_EACH (o, t->operands)
        if (o->run > 1)
            extents = ir_or(b, extents, o->follows_turn ? t->turns : t->map->operands[o->axis]);
    return ir_with(b, OP_EQ, ir_with(b, OP_AND, extents, RUN - 1), 0);
}

bool schedule_tiles(Variants *variants, const Op *map, Tiles tiles, Value *condition)
{
    Builder *b = variants->b;
    b->location = map->location;
    Specialised variant = specialise(
        b, map, (Assumptions){.rank = tiles.rank, .x_multiple = tiles.is_wide ? RUN : 0});
    Tiler t = {.b = b,
               .tiles = tiles,
               .map = variant.draft,
               .sharing = find_sharing(b, variant.draft),
               .spans = {tiles.threads_x * tiles.width, tiles.threads_y * tiles.height},
               .threads = tiles.threads_x * tiles.threads_y};
    if (t.sharing.kind == SHARING_NONE || !plan_operands(&t))
        return false;
    Value *turns = t.sharing.loop->operands[0], *counts[AXES];
    t.turns = ir_assume(b, turns, 1, MAX_TURNS);
    for (int axis = 0; axis < AXES; axis++)
        counts[axis] =
            ir_divide_up(b, t.map->operands[axis], ir_i32(b, axis < 2 ? t.spans[axis] : 1));
    Value *groups = element_count(b, counts), *holds = ir_and(b, variant.holds, condition);
    holds = ir_and(b, holds, ir_with(b, OP_ULT, ir_with(b, OP_SUB, turns, 1), MAX_TURNS));
    holds = ir_and(b, holds, ir_with(b, OP_LE, groups, INT32_MAX));
    begin_variant(variants, ir_and(b, holds, runs_fit(&t)));
    Launch launch = {.name = variant_name(b, map, tiles.name),
                     .targets = TARGET_GPU,
                     .threads = t.threads,
                     .resident_groups = tiles.resident_groups,
                     .is_optional = true};
    Value *work = estimate_work(b, map);
    groups = ir_assume(b, ir_narrow(b, groups), 1, INT32_MAX);
    emit_group(&t, ir_begin_launch(b, launch, groups, work, overwritten_streams(b->arena, map)),
               counts);
    end_variant(variants, ir_end(b, NO_VALUES)[0]);
    return true;
}
