/* Which maps, and pairs of them, get windows in shared memory (ir/gpu/windows.h), and the sizes of
 * their patches. Tuned on an H100. */
#include "ir/fusion/fusion.h"
#include "ir/gpu/gpu.h"
#include "ir/gpu/windows.h"
#include "ir/plan/options.h"
#include "ir/plan/plan.h"
#include "ir/streams.h"
#include "ir/transform/normalise.h"
#include "ir/transform/speculate.h"

enum {
    MAX_OPS = 600,         /* of one element */
    MAX_PATCH_OPS = 12000, /* before elements and turns share work */
    MAX_STORES = 6,
    SHORTEST_REACH = 8,      /* below it a stencil's registers do as well */
    SHORTEST_RESAMPLING = 4, /* and below this a gather does */
    FEWEST_ELEMENTS = 1 << 18,
};

/* Adds what it assumes to `*holds`. */
static const Op *prepare(Builder *b, const Op *map, Value **holds)
{
    Specialised even = speculate(b, map);
    if (!even.is_guess) {
        map = even.draft;
        also(b, holds, even.holds);
    }
    Specialised special = normalise_and_specialise(b, map, (Assumptions){0});
    also(b, holds, special.holds);
    return special.draft;
}

/* Whether a loop's sum depends on a test of the position. A stencil's interior does without those.
 */
static bool tests_position(const Taps *taps)
{
    const Region *body = taps->map->regions[0];
    REGION_WALK (op, body) {
        bool chooses =
            op->code == OP_IF ||
            (op->code == OP_SELECT && (is_float(op->results[0]->type) ||
                                       (varies(&taps->variance, op->results[0]) & VARIES_STATE)));
        for (int axis = 0; axis < 2 && chooses && is_in_loop(op); axis++)
            if (taps->along[axis].slides &&
                follows_from(op->operands[0], body->arguments.items[axis]))
                return true;
    }
    return false;
}

/* Neighbours that enlarge an image read the same pixels, so a gather serves them better. */
static Value *does_not_enlarge(Builder *b, const Taps *taps, int axis)
{
    Value *stream = taps->channels.items->load->operands[ACCESS_STREAM];
    return taps->along[axis].slides
               ? ir_bool(b, true)
               : ir_le(b, taps->map->operands[axis], ir_extent(b, stream, axis));
}

/* With a row to each lane, a loop's other loads must be the same for all rows. If the planes share
 * one window, it is a product. */
static bool suits_across(const Taps *taps)
{
    if (!taps->taps.count || region_size(taps->map->regions[0]) > MAX_OPS || tests_position(taps))
        return false;
    const Region *body = taps->map->regions[0];
    int stores = 0, planes = varies(&taps->variance, taps->taps.items->load->results[0]);
    REGION_WALK (op, body) {
        int mask = op->code == OP_LOAD ? varies(&taps->variance, op->results[0]) : 0;
        if ((mask & VARIES_TURN) && ((mask & (VARIES_X | VARIES_Y)) == VARIES_Y ||
                                     (mask & ~planes & (VARIES_Z | VARIES_W))))
            return false;
        if (op->code == OP_STORE && (op->parent != body || memory_size(op->as.access.type) > 4 ||
                                     !is_integer_constant(op->operands[ACCESS_GUARD], 1) ||
                                     !is_integer_constant(op->operands[ACCESS_OFFSET], 0)))
            return false;
        stores += op->code == OP_STORE;
    }
    return stores > 0 && stores <= MAX_STORES;
}

static int innermost_size(const Op *map)
{
    int size = 1;
    REGION_WALK (op, map->regions[0])
        if (is_loop(op) && !has_loops(op->regions[0]) && region_size(op->regions[0]) > size)
            size = region_size(op->regions[0]);
    return size;
}

static int turns_together(const Taps *taps, int axis, int count)
{
    /* A loop down a window of two dimensions has its rows unrolled within it. */
    int moving = 0;
    LIST_EACH (tap, taps->taps)
        moving += has_variables(&tap->offsets[axis]);
    if (!moving)
        return 1;
    int wanted = taps->along[axis].slides ? count : 4;
    wanted = affordable(wanted, moving, wanted * taps->channels.count);
    return affordable(wanted, 2 * count * innermost_size(taps->map), MAX_PATCH_OPS);
}

static void add_windows(Variants *variants, Windows w, Value *holds)
{
    Builder *b = variants->b;
    const Op *last = (w.down ? w.down : w.across)->map;
    int words = w.across->channels.count, size = region_size(w.across->map->regions[0]);
    if (w.down) {
        words = w.down->channels.count > words ? w.down->channels.count : words;
        size += region_size(last->regions[0]);
    }
    w.threads = 256;
    w.width = w.across->along[0].slides ? (words > 1 ? 8 : 16) : (words > 1 ? 4 : 8);
    w.width = affordable(w.width, size, MAX_PATCH_OPS);
    override_size(b, "windows", "threads", &w.threads, 64, 256);
    override_size(b, "windows", "width", &w.width, 2, 16);
    w.height = w.down && !w.down->along[1].slides ? w.width / 2 : w.width;
    if (w.down && !w.down->along[1].slides)
        override_size(b, "windows", "height", &w.height, 1, 16);
    w.unroll[0] = turns_together(w.across, 0, w.width);
    w.unroll[1] = w.down ? turns_together(w.down, 1, w.height) : 1;
    for (int axis = 0; axis < 2; axis++)
        override_size(b, "windows", "unroll", &w.unroll[axis], 1, 16);
    w.resident_groups = schedule_option(b, "resident", (words > 1 ? 768 : 1024) / w.threads);
    /* Pixels are staged whether or not an element reads them. */
    LIST_EACH (channel, w.across->channels) {
        Value *extents[AXES];
        for (int axis = 0; axis < AXES; axis++)
            extents[axis] = ir_extent(b, channel->load->operands[ACCESS_STREAM], axis);
        also(b, &holds, ir_with(b, OP_NE, element_count(b, extents), 0));
    }
    if (!schedule_option(b, "eager", 0)) {
        also(b, &holds, does_not_enlarge(b, w.across, 0));
        if (w.down)
            also(b, &holds, does_not_enlarge(b, w.down, 1));
        also(b, &holds, ir_le(b, ir_i64(b, FEWEST_ELEMENTS), element_count(b, last->operands)));
        also(b, &holds, ir_le(b, ir_i32(b, w.threads / WARP_SIZE * w.width), last->operands[0]));
        also(b, &holds, ir_le(b, ir_i32(b, CHUNK_ROWS), w.across->map->operands[1]));
    }
    schedule_windows(variants, &w, holds);
}

static Value *is_long(Builder *b, const Reach *along)
{
    return ir_le(b, ir_i32(b, along->slides ? SHORTEST_REACH : SHORTEST_RESAMPLING), along->reach);
}

void plan_gpu_windows(Variants *variants, const Op *map, bool is_unaligned_stencil)
{
    Builder *b = variants->b;
    if (!schedule_option(b, "windows", 1) || !has_loops(map->regions[0]) ||
        region_size(map->regions[0]) > MAX_OPS)
        return;
    Value *holds = ir_bool(b, true);
    Taps taps = find_window_taps(b, prepare(b, map, &holds), 0, NO_VALUES);
    /* Of the cases that seldom run, only rows taken as a pixel's channels are worth the code. */
    if (!suits_across(&taps) || b->function->module->fallback_depth > (taps.channels.count > 2))
        return;
    const Reach *along = &taps.along[0];
    also(b, &holds, is_long(b, along));
    if (is_integer_constant(holds, 0) ||
        is_unaligned_stencil != (along->slides && is_constant(along->reach)))
        return;
    explain(b->function, map->location, "GPU, %s: a group keeps %d rows in shared memory",
            is_unaligned_stencil ? "rows that are not aligned" : "wide windows", CHUNK_ROWS);
    Windows windows = {variant_name(b, map, "windows"), &taps, .work = estimate_work(b, map)};
    windows.overwritten = overwritten_streams(b->arena, map);
    add_windows(variants, windows, holds);
}

/* Whether all taps find their values in one ring, at the element's own x. */
static bool suits_down(Taps *down, const Op *across)
{
    if (!down->taps.count || region_size(down->map->regions[0]) > MAX_OPS || tests_position(down))
        return false;
    Channel *first = down->channels.items;
    LIST_EACH (tap, down->taps)
        if (tap->load->operands[ACCESS_X] != down->map->regions[0]->arguments.items[0])
            return false;
    LIST_EACH (channel, down->channels)
        if (!store_of_channel(across, channel) ||
            !join_edge_rules(&first->rules[1], channel->rules[1]) ||
            channel->load->operands[ACCESS_Z] != first->load->operands[ACCESS_Z] ||
            channel->load->operands[ACCESS_W] != first->load->operands[ACCESS_W])
            return false;
    return true;
}

static bool may_be_pass(const Op *op)
{
    if (op->code != OP_MAP || op->result_count || op->as.operation.is_minor ||
        region_size(op->regions[0]) > MAX_OPS)
        return false;
    int loads = 0;
    REGION_WALK (each, op->regions[0])
        loads += each->code == OP_LOAD;
    return loads >= SHORTEST_RESAMPLING || (loads && has_loops(op->regions[0]));
}

Op *find_second_pass(Arena *arena, const Map *all_uses, const Op *first)
{
    Op *second = first->next;
    while (second && (second->code == OP_RELEASE || describes_streams(second)))
        second = second->next;
    if (!second || !may_be_pass(first) || !may_be_pass(second))
        return NULL;
    Values written = written_streams(arena, first);
    if (!written.count || overwritten_streams(arena, first).count != written.count ||
        any_alias(written, written_streams(arena, second)))
        return NULL;
    LIST_EACH (stream, written) {
        const Uses *uses = map_get(all_uses, *stream);
        if (!defined_by(*stream, OP_TEMPORARY) || is_declared_stored(*stream) ||
            uses->has_other_names || ancestor_in(first->parent, uses->first) != first ||
            ancestor_in(first->parent, uses->last) != second)
            return NULL;
    }
    return second;
}

Value *plan_two_passes(Builder *b, const Op *first, const Op *second)
{
    Value *holds = ir_not(b, ir_device(b, DEVICE_IS_CPU));
    Values between = written_streams(b->arena, first);
    Taps across = find_window_taps(b, prepare(b, first, &holds), 0, NO_VALUES);
    if (!suits_across(&across) || !is_integer_constant(across.along[1].reach, 1))
        return NULL;
    Taps down = find_window_taps(b, prepare(b, second, &holds), 1, between);
    if (!suits_down(&down, across.map))
        return NULL;
    /* Short stencils are left to fusion and marches. */
    for (int axis = 0; axis < 2; axis++) {
        const Reach *along = axis ? &down.along[1] : &across.along[0];
        if (is_constant(along->reach) && is_integer_constant(is_long(b, along), 0))
            return NULL;
    }
    Values outputs = written_streams(b->arena, second), inputs = loaded_streams(b->arena, first);
    LIST_EACH (output, outputs)
        LIST_EACH (input, inputs)
            if (may_overlap(*output, *input))
                also(b, &holds,
                     ir_not(b, ir_op(b, OP_OVERLAPS, IR_BOOL, VALUES(*output, *input), NULL)));
    LIST_EACH (stream, between)
        for (int axis = 0; axis < AXES; axis++)
            also(b, &holds, ir_eq(b, ir_extent(b, *stream, axis), first->operands[axis]));
    explain(b->function, second->location,
            "GPU: this shares a launch with %s, whose rows stay in shared memory",
            first->as.operation.name);
    const char *name = arena_format(b->arena, "%s_windows", second->as.operation.name);
    Windows windows = {variant_name(b, first, name), &across, &down,
                       .work = estimate_work(b, second)};
    windows.overwritten = overwritten_streams(b->arena, second);
    Variants variants = {.b = b};
    add_windows(&variants, windows, holds);
    return variants.done;
}
