/* A sweep with double buffering. While a group works on one buffer, the loads for the next are in
 * flight to registers, so each stage needs one barrier. Turns run in their own order and the last
 * stage stops short, so nothing is padded and no bit changes. */
#include "ir/gpu/tiler.h"
#include "ir/gpu/tiling.h"
#include "ir/transform/recompute.h"
#include "ir/transform/spans.h"

typedef struct {
    const Tiler *t;
    Builder *b;
    Jam *jam;
    const Sweep *sweep;
    LIST(Layout) layouts;
    Values arrays;
    Value *count;
    int *slots; /* for each copy and carried value, its place among those that are kept */
    int kept;
    bool is_for_all; /* the turns being emitted are ones that every element takes */
} Sweeper;

static int least_of(int x, int y)
{
    return x < y ? x : y;
}

Layout lay_out(const Nest *nest, const Sweep *sweep, const Operand *operand, Tiles tiles)
{
    Layout l = {*operand, operand->value->type == IR_BOOL ? IR_I32 : operand->value->type,
                .span = operand->side == NEITHER_SIDE ? 1 : tile_span(tiles, operand->side)};
    int each = l.span * tiles.depth / tiles.threads;
    /* A later loop is often the remainder of the first, with too few turns for a run. */
    bool has_runs = tiles.is_wide && operand->is_contiguous && each > 1 &&
                    (!operand->follows_turn ||
                     sweep->turns.extents[0] == nest->sweeps.items[0].turns.extents[0]);
    l.run =
        has_runs ? least_of(least_of(each, RUN), operand->follows_turn ? tiles.depth : l.span) : 1;
    l.fetches = each > l.run ? each / l.run : 1;
    /* Padding spreads over the banks whichever accesses go against the grain. */
    bool turns = operand->follows_turn && operand->side != NEITHER_SIDE;
    if (turns && tiles.height == 1 && l.run == RUN && type_size(l.type) == 4) {
        l.turn_step = 1;
        l.slot_step = tiles.depth + RUN;
        l.size = l.span * l.slot_step;
    } else {
        l.slot_step = 1;
        l.turn_step = l.span + (!turns ? 0 : tiles.height > 1 ? RUN : 1);
        l.size = tiles.depth * l.turn_step;
    }
    return l;
}

/* Where in the tile this thread's run number `fetch` starts. */
static void place_fetch(const Sweeper *s, const Layout *l, int fetch, Value **turn, Value **slot)
{
    Builder *b = s->b;
    Tiles tiles = s->t->tiles;
    bool follows_turn = l->operand.follows_turn;
    int across = (follows_turn ? tiles.depth : l->span) / l->run,
        down = follows_turn ? l->span : tiles.depth, first = fetch * tiles.threads;
    Value *along = ir_with(b, OP_ADD, ir_with(b, OP_UREM, s->t->thread, across), first % across);
    along = ir_with(b, OP_MUL, along, l->run);
    Value *row = ir_with(b, OP_UREM, ir_with(b, OP_UDIV, s->t->thread, across), down);
    row = ir_with(b, OP_ADD, row, first / across);
    *turn = follows_turn ? along : row;
    *slot = follows_turn ? row : along;
}

static void fetch_run(const Sweeper *s, const Layout *l, int fetch, Value *first_turn,
                      Values *fetched)
{
    Builder *b = s->b;
    const Tiler *t = s->t;
    int side = l->operand.side, turn_run = l->operand.follows_turn ? l->run : 1,
        slot_run = l->run / turn_run;
    Value *turn, *slot;
    place_fetch(s, l, fetch, &turn, &slot);
    turn = clamp_run(b, ir_add(b, first_turn, turn), s->count, turn_run);
    if (side != NEITHER_SIDE)
        slot = clamp_run(b, ir_add(b, t->origin[side], slot), t->lengths[side], slot_run);
    for (int i = 0; i < l->run; i++) {
        Rewriter r = {.b = b, .outer = s->jam->copies};
        if (side != NEITHER_SIDE)
            bind_axis(&r, &t->nest->sides[side], slot, i % slot_run, slot_run);
        bind_axis(&r, &s->sweep->turns, turn, i % turn_run, turn_run);
        Value *value = recompute(&r, t->nest->map->regions[0], l->operand.value);
        if (value->type == IR_BOOL)
            value = ir_select(b, value, ir_i32(b, 1), ir_i32(b, 0));
        LIST_PUSH(b->arena, *fetched, value);
    }
}

/* Adds to `state`. */
static Values fetch_stage(const Sweeper *s, Value *stage, Values state)
{
    Value *first_turn = ir_with(s->b, OP_MUL, stage, s->t->tiles.depth);
    state.capacity = 0;
    LIST_EACH (l, s->layouts)
        for (int fetch = 0; fetch < l->fetches; fetch++)
            fetch_run(s, l, fetch, first_turn, &state);
    return state;
}

static Value *tile_index(Builder *b, const Layout *l, Value *stage, Value *turn, Value *slot)
{
    Value *buffer = ir_with(b, OP_MUL, ir_with(b, OP_AND, stage, 1), l->size);
    slot = ir_with(b, OP_MUL, slot, l->slot_step);
    return ir_add(b, buffer, ir_add(b, slot, ir_with(b, OP_MUL, turn, l->turn_step)));
}

static void publish_stage(const Sweeper *s, Value *stage, Value *const *fetched)
{
    Builder *b = s->b;
    LIST_EACH (l, s->layouts) {
        int count = l->span * s->t->tiles.depth;
        int64_t step = l->operand.follows_turn ? l->turn_step : l->slot_step;
        if (count < s->t->tiles.threads)
            ir_begin_if(b, ir_with(b, OP_LT, s->t->thread, count));
        for (int fetch = 0; fetch < l->fetches; fetch++) {
            Value *turn, *slot;
            place_fetch(s, l, fetch, &turn, &slot);
            Value *index = tile_index(b, l, stage, turn, slot);
            for (int i = 0; i < l->run; i++)
                ir_set(b, s->arrays.items[l - s->layouts.items],
                       ir_with(b, OP_ADD, index, i * step), *fetched++);
        }
        if (count < s->t->tiles.threads)
            ir_end(b, NO_VALUES);
    }
    ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
}

/* A value that follows one side is carried once for each row or column of the patch. */
static void share_carried(Sweeper *s)
{
    const Op *loop = s->sweep->outermost;
    int width = s->t->tiles.width, count = loop->result_count;
    s->slots = NEW_ARRAY(s->b->arena, int, s->jam->count *count);
    for (int copy = 0; copy < s->jam->count; copy++) {
        for (int i = 0; i < count; i++) {
            int sides = sides_of(s->t->nest, loop->results[i]);
            int leader = (sides & 1 << ROWS ? copy / width * width : 0) +
                         (sides & 1 << COLUMNS ? copy % width : 0);
            s->slots[copy * count + i] = leader == copy ? s->kept++ : s->slots[leader * count + i];
        }
    }
}

static Values gather_carried(const Sweeper *s, Value *const *values)
{
    int count = s->sweep->outermost->result_count;
    Values kept = {NEW_ARRAY(s->b->arena, Value *, s->kept), s->kept, 0};
    for (int at = s->jam->count * count - 1; at >= 0; at--)
        kept.items[s->slots[at]] = rewritten(&s->jam->copies[at / count], values[at % count]);
    return kept;
}

static void spread_carried(const Sweeper *s, Value *const *old, Value *const *kept)
{
    int count = s->sweep->outermost->result_count;
    for (int at = 0; at < s->jam->count * count; at++)
        replace(&s->jam->copies[at / count], old[at % count], kept[s->slots[at]]);
}

static void read_operands(const Sweeper *s, Value *stage, Value *turn)
{
    Builder *b = s->b;
    LIST_EACH (l, s->layouts) {
        Map read = {0};
        Value *array = s->arrays.items[l - s->layouts.items];
        for (int copy = 0; copy < s->jam->count; copy++) {
            int side = l->operand.side;
            Value *slot = side == NEITHER_SIDE ? ir_i32(b, 0) : copy_slot(s->t, side, copy);
            if (!map_get(&read, slot))
                map_set(b->arena, &read, slot,
                        ir_get(b, array, tile_index(b, l, stage, turn, slot)));
            Value *value = map_get(&read, slot);
            replace(&s->jam->copies[copy], l->operand.value,
                    l->operand.value->type == IR_BOOL ? ir_with(b, OP_NE, value, 0) : value);
        }
    }
}

static bool skip_known(Rewriter *r, Op *op)
{
    const Sweeper *s = r->context;
    LIST_EACH (limit, s->sweep->limits) {
        if (s->is_for_all && limit->literal.value->op == op) {
            replace(r, limit->literal.value, ir_bool(r->b, limit->literal.truth));
            return true;
        }
    }
    return op->result_count == 1 && map_get(&s->sweep->unneeded, op->results[0]);
}

static Values run_turn(const Sweeper *s, Value *stage, Value *turn, Values carried)
{
    Builder *b = s->b;
    Jam *jam = s->jam;
    const Op *innermost = s->sweep->innermost;
    Rewriter indices = {.b = b};
    read_operands(s, stage, turn);
    bind_axis(&indices, &s->sweep->turns,
              ir_add(b, ir_with(b, OP_MUL, stage, s->t->tiles.depth), turn), 0, 1);
    for (int i = 0; i < s->sweep->turns.count; i++)
        for (int copy = 0; copy < jam->count; copy++)
            replace(&jam->copies[copy], s->sweep->turns.indices[i],
                    rewritten(&indices, s->sweep->turns.indices[i]));
    for (const Op *loop = s->sweep->outermost; loop != innermost; loop = loop->regions[0]->last)
        jam_ops(jam, loop->regions[0]->first, loop->regions[0]->last);
    spread_carried(s, innermost->regions[0]->arguments.items + 1, carried.items);
    jam_region(jam, innermost->regions[0]);
    return gather_carried(s, innermost->regions[0]->yields.items);
}

/* Runs `rounds` times `turns` turns of a stage, from turn `start`. */
static Values run_turns(const Sweeper *s, Value *stage, Value *start, Value *rounds, int turns,
                        Values carried)
{
    Builder *b = s->b;
    rounds = ir_select(b, s->t->computes, rounds, ir_i32(b, 0));
    Op *loop = is_integer_constant(rounds, 1) ? NULL : ir_begin_for(b, rounds, carried);
    Value *first = loop ? ir_add(b, start, ir_with(b, OP_MUL, loop_index(loop), turns)) : start;
    if (loop) {
        loop->as.unroll = 1;
        carried.items = loop->regions[0]->arguments.items + 1;
    }
    for (int turn = 0; turn < turns; turn++)
        carried = run_turn(s, stage, ir_with(b, OP_ADD, first, turn), carried);
    carried.items = loop ? ir_end(b, carried) : carried.items;
    return carried;
}

/* `state` is what is carried, then what has been fetched for stage `first`. */
static Values run_stages(Sweeper *s, Value *first, Value *end, bool is_for_all, Values state)
{
    Builder *b = s->b;
    Tiles tiles = s->t->tiles;
    Op *stages = ir_begin_for(b, ir_sub(b, end, first), state);
    stages->as.unroll = 1;
    Value *stage = ir_name(ir_add(b, first, loop_index(stages)), "stage");
    Values carried = {stages->regions[0]->arguments.items + 1, s->kept, 0};
    publish_stage(s, stage, carried.items + s->kept);
    Values next = fetch_stage(s, ir_with(b, OP_ADD, stage, 1), carried);
    s->is_for_all = is_for_all;
    Value *rounds = ir_i32(b, tiles.depth / tiles.unroll);
    if (!is_for_all)
        rounds = ir_with(b, OP_MIN, ir_sub(b, s->count, ir_with(b, OP_MUL, stage, tiles.depth)),
                         tiles.depth);
    carried = run_turns(s, stage, ir_i32(b, 0), rounds, is_for_all ? tiles.unroll : 1, carried);
    for (int i = 0; i < s->kept; i++)
        next.items[i] = carried.items[i];
    state.items = ir_end(b, next);
    return state;
}

static Values run_all_turns(Sweeper *s, Values carried)
{
    Builder *b = s->b;
    int depth = s->t->tiles.depth;
    Value *start = ir_i32(b, 0), *full = ir_with(b, OP_UDIV, s->count, depth);
    carried.items = run_stages(s, start, full, true, fetch_stage(s, start, carried)).items;
    if (depth == 1)
        return carried;
    publish_stage(s, full, carried.items + s->kept);
    Value *left = ir_with(b, OP_UREM, s->count, depth);
    /* Without a patch, one turn is too little work to hide the loop's own. */
    if (s->jam->count == 1 && depth > RUN) {
        carried = run_turns(s, full, start, ir_with(b, OP_UDIV, left, RUN), RUN, carried);
        start = ir_with(b, OP_AND, left, -RUN);
        left = ir_with(b, OP_UREM, left, RUN);
    }
    return run_turns(s, full, start, left, 1, carried);
}

/* Only the stages at the ends of the tile's span test which elements take a turn. */
static Values run_some_turns(Sweeper *s, Values carried)
{
    Builder *b = s->b;
    const Tiler *t = s->t;
    Value *origin[2], *lengths[2], *depth = ir_i32(b, t->tiles.depth);
    for (int side = 0; side < 2; side++) {
        origin[side] = t->nest->sides[side].count == 1 ? t->origin[side] : NULL;
        lengths[side] = ir_i32(b, tile_span(t->tiles, side));
    }
    TurnSpan span = span_of_turns(s->jam->copies, t->nest, s->sweep, s->count, origin, lengths);
    Value *first = ir_binary(b, OP_UDIV, span.first, depth),
          *end = ir_divide_up(b, span.end, depth);
    Value *first_whole = ir_divide_up(b, span.first_for_all, depth);
    Value *end_whole = ir_max(b, first_whole, ir_binary(b, OP_UDIV, span.end_for_all, depth));
    Values state = fetch_stage(s, first, carried);
    if (!is_integer_constant(first_whole, 0))
        state = run_stages(s, first, first_whole, false, state);
    state = run_stages(s, first_whole, end_whole, true, state);
    carried.items = run_stages(s, end_whole, end, false, state).items;
    return carried;
}

static void set_hooks(Jam *jam, RewriteHook *hook, void *context)
{
    for (int i = 0; i < jam->count; i++) {
        jam->copies[i].hook = hook;
        jam->copies[i].context = context;
    }
}

void run_sweep(const Tiler *t, Jam *jam, const Sweep *sweep)
{
    Builder *b = t->b;
    const Op *loop = sweep->outermost;
    Sweeper s = {t, b, jam, sweep, .count = rewritten(jam->copies, loop->operands[0])};
    if (is_uniform(loop->operands[0]))
        s.count = ir_assume(b, ir_narrow(b, axis_length(b, &sweep->turns)), 0, MAX_LIMITED_TURNS);
    LIST_EACH (operand, sweep->operands) {
        Layout l = lay_out(t->nest, sweep, operand, t->tiles);
        Array array = {.type = l.type, .space = SPACE_SHARED, .count = 2 * l.size};
        LIST_PUSH(b->arena, s.layouts, l);
        LIST_PUSH(b->arena, s.arrays, ir_name(ir_array(b, array), "tile"));
    }
    share_carried(&s);
    set_hooks(jam, skip_known, &s);
    Values carried = gather_carried(&s, loop->operands + 1);
    carried = sweep->limits.count ? run_some_turns(&s, carried) : run_all_turns(&s, carried);
    set_hooks(jam, NULL, NULL);
    spread_carried(&s, loop->results, carried.items);
    /* The next time round writes over the buffers. */
    if (loop->parent != t->nest->map->regions[0])
        ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
}
