/* The usual schedule: a group takes a stretch of a few rows. In the interior it moves a patch of
 * whole vectors along them, with no masks or edge rules; the rows of a patch share what a stencil
 * loads and what its fused stages compute. Whatever is left goes a masked vector at a time. */
#include "ir/analysis/affine.h"
#include "ir/cpu/grid.h"
#include "ir/plan/options.h"
#include "ir/streams.h"

enum {
    SMALL_BODY = 160,  /* ops; up to this, a patch is two vectors wide */
    LARGE_BODY = 300,  /* past this, masks cost too little to be worth a second copy */
    MANY_STREAMS = 12, /* the same */
    SHORT_BODY = 64,
    LONG_CHAIN = 16,
    TRANSPOSED_BYTES = 8,
    WIDEST_HALVED = (1 << 30) - (1 << 20),
    TILE_HEIGHT = 512,
    LARGEST_PATCH = 600,
    BUFFERED_ROWS = 64,
    BUFFERED_STRETCH = 2048,
    GROUP_WORK = 1 << 21,
    SHORTEST_STRETCH = 64,
    LONGEST_STRETCH = 4096,
};

typedef struct {
    const LaneJob *job;
    Value *const *extents;
    int rows, vectors; /* of a patch; no rows if there is none */
    Value *is_dense, *streams_past_cache;
} Walk;

static int count_streams(Arena *arena, const Region *body)
{
    Values streams = {0};
    REGION_WALK (op, body)
        if (is_access(op) && !contains_value(streams, op->operands[ACCESS_STREAM]))
            LIST_PUSH(arena, streams, op->operands[ACCESS_STREAM]);
    return streams.count;
}

/* Each turn of such a loop waits for the one before, so it takes many instances to fill a core.
 * Gives the values that it carries, or 0 if the body has other loops. */
static int carried_by_window(const LaneJob *job)
{
    int carried = 0;
    REGION_WALK (op, job->interior.draft->regions[0])
        if (is_loop(op) && op->result_count > carried)
            carried = op->result_count;
    bool has_rows = job->survey.rank > 1 && job->map->operands[1]->facts.high > 1;
    return has_rows && !job->survey.divergent_loop && !job->columns ? carried : 0;
}

/* The most float operations that each wait for the one before; 0 if the body branches or loops. */
static int longest_chain(Arena *arena, Region *body)
{
    IdRange ids = ids_defined_in(&body, 1);
    int *depths = NEW_ARRAY(arena, int, ids.count), longest = 0;
    REGION_EACH (op, body) {
        int depth = 0;
        if (op->region_count || is_call(op))
            return 0;
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i]->region == body && depths[op->operands[i]->id - ids.first] > depth)
                depth = depths[op->operands[i]->id - ids.first];
        for (int i = 0; i < op->result_count; i++)
            depths[op->results[i]->id - ids.first] = depth + is_float(op->results[i]->type);
        longest = depth > longest ? depth : longest;
    }
    return longest;
}

/* As a polynomial does, which leaves a core idle unless many vectors go through it together. */
static bool mostly_waits(Arena *arena, const LaneJob *job, int size)
{
    int chain = size <= SHORT_BODY ? longest_chain(arena, job->interior.draft->regions[0]) : 0;
    return chain >= LONG_CHAIN && 3 * chain >= size && !job->survey.irregular_load;
}

/* As in a transpose, where the next row of the output uses the same cache lines as this one. */
static bool reads_down_columns(const LaneJob *job)
{
    return job->survey.write_axis == 1 ||
           (job->survey.transposing_load && job->survey.read_axis == 1);
}

/* The size of the elements that it reads so, if they are smaller than a word; else 4. */
static int transposed_size(const LaneJob *job)
{
    const Op *load = job->survey.read_axis == 1 ? job->survey.transposing_load : NULL;
    return load && load->as.access.element_size <= 2 ? load->as.access.element_size : 4;
}

static void choose_patch(Builder *b, Walk *walk)
{
    const Region *body = walk->job->interior.draft->regions[0];
    int size = region_size(body), height = walk->job->survey.row_span;
    bool has_array = false, has_loop = false;
    REGION_WALK (op, body) {
        has_array |= op->code == OP_ARRAY && op->as.array.space != SPACE_TABLE;
        has_loop |= is_loop(op);
    }
    /* Two vectors keep more units busy, and with AVX2 fill a cache line. */
    int vectors = size <= SMALL_BODY && !has_array ? 2 : 1;
    int rows = height == 1 || has_array || has_loop ? 1 : height < 5 ? 2 : 4;
    int carried = has_array ? 0 : carried_by_window(walk->job);
    if (carried) {
        vectors = carried > 1 ? 1 : vectors;
        rows = carried < 4 ? 4 : carried < 7 ? 2 : 1;
        vectors = rows == 1 && size <= SMALL_BODY ? 2 : vectors;
    }
    if (rows == 1 && !has_array && !has_loop && transposed_size(walk->job) < 4) {
        rows = TRANSPOSED_BYTES / transposed_size(walk->job);
        vectors = 1;
    }
    if (rows == 1 && !has_array && mostly_waits(b->arena, walk->job, size))
        vectors = 4;
    while (rows > 1 && rows * vectors * size > LARGEST_PATCH)
        rows /= 2;
    if (walk->job->stage) {
        rows = BUFFERED_ROWS;
        vectors = walk->job->set->bytes < 64 ? 2 : 1;
    }
    if ((size > LARGE_BODY || count_streams(b->arena, body) > MANY_STREAMS) &&
        !walk->job->interior.edge_count)
        rows = 0;
    walk->rows = walk->job->is_last_resort ? 0 : schedule_option(b, "cpu_rows", rows);
    walk->vectors = schedule_option(b, "cpu_vectors", vectors);
    if (walk->rows < 0 || walk->rows > (walk->job->stage ? 1024 : MAX_LANES) || walk->vectors < 1 ||
        walk->vectors > MAX_LANES)
        walk->rows = 0;
}

static Value *round_up(Builder *b, Value *x, int multiple)
{
    return ir_with(b, OP_MUL, ir_divide_up(b, x, ir_i32(b, multiple)), multiple);
}

static Value *within(Builder *b, Value *x, const Value *extent)
{
    return ir_assume(b, x, 0, extent->facts.high - 1);
}

static void run_patches(Widener *w, const Walk *walk, const Block *block)
{
    Builder *b = w->b;
    Value *at[AXES] = {NULL, block->corner[1], block->corner[2], block->corner[3]};
    Op *loop = ir_begin_for(b, block->count, NO_VALUES);
    at[0] = ir_with(b, OP_MUL, loop_index(loop), (int64_t)walk->vectors * w->lanes);
    at[0] = within(b, ir_add(b, block->corner[0], at[0]), walk->extents[0]);
    widen_region(w, walk->job->interior.draft->regions[0],
                 patch_instances(w, at, walk->rows, walk->vectors, 0), walk->rows * walk->vectors);
    ir_end(b, NO_VALUES);
}

/* Runs and returns what is in the interior from `position` up to x = `end`. */
static Block run_interior(Widener *w, const Walk *walk, Value *const position[AXES], Value *end)
{
    Builder *b = w->b;
    const Interior *box = &walk->job->interior;
    int width = walk->vectors * w->lanes;
    Block block = {.corner = {NULL, NULL, position[2], position[3]}, .vectors = walk->vectors};
    block.corner[0] = ir_max(b, position[0], round_up(b, box->lo[0], width));
    block.corner[1] = ir_max(b, position[1], box->lo[1]);
    Value *bottom = ir_min(b, ir_with(b, OP_ADD, position[1], walk->rows), box->hi[1]);
    block.height = ir_sub(b, bottom, block.corner[1]);
    Value *is_inside = ir_le(b, ir_i32(b, walk->job->stage ? 1 : walk->rows), block.height);
    is_inside = ir_and(b, is_inside, walk->is_dense);
    for (int axis = 2; axis < AXES; axis++) {
        is_inside = ir_and(b, is_inside, ir_le(b, box->lo[axis], position[axis]));
        is_inside = ir_and(b, is_inside, ir_lt(b, position[axis], box->hi[axis]));
    }
    Value *room = ir_with(b, OP_MAX, ir_sub(b, ir_min(b, end, box->hi[0]), block.corner[0]), 0);
    block.count = ir_select(b, is_inside, ir_with(b, OP_UDIV, room, width), ir_i32(b, 0));

    /* Loads that do not depend on x leave the loop, but must not leave the interior. */
    ir_begin_if(b, ir_with(b, OP_NE, block.count, 0));
    w->is_dense = true;
    w->streams_past_cache = walk->streams_past_cache;
    if (walk->job->stage)
        run_buffered(w, walk->job->stage, &block, LONGEST_STRETCH);
    else if (walk->job->columns && walk->rows == 1)
        run_columns(w, walk->job->columns, &block, LONGEST_STRETCH);
    else
        run_patches(w, walk, &block);
    w->is_dense = false;
    w->streams_past_cache = NULL;
    ir_end(b, NO_VALUES);
    return block;
}

static bool reads_every_second(const Op *map)
{
    REGION_WALK (op, map->regions[0]) {
        const Op *clamp =
            op->code == OP_LOAD ? defined_by(op->operands[ACCESS_X], OP_CLAMP_INDEX) : NULL;
        Affine form = clamp ? affine_of(clamp->operands[0]) : (Affine){0};
        if (scale_of(&form, map->regions[0]->arguments.items[0]) == 2)
            return true;
    }
    return false;
}

/* Runs `rows` rows from `position` up to x = `end`, but for the block that is `done`, if any. */
static void run_rest(Widener *w, const Walk *walk, Value *const position[AXES], int rows,
                     Value *end, const Block *done)
{
    Builder *b = w->b;
    Value *y = position[1];
    if (rows > 1)
        y = ir_add(b, y, loop_index(ir_begin_for(b, ir_i32(b, rows), NO_VALUES)));
    Value *start = end, *covered = ir_i32(b, 0);
    if (done->count) {
        Value *meets = ir_binary(b, OP_ULT, ir_sub(b, y, done->corner[1]), done->height);
        Value *length = ir_with(b, OP_MUL, done->count, (int64_t)done->vectors * w->lanes);
        covered = ir_select(b, meets, length, covered);
        start = done->corner[0];
    }
    Value *left = ir_assume(b, ir_sub(b, ir_sub(b, end, position[0]), covered), 0, LONGEST_STRETCH);
    Value *vectors = ir_divide_up(b, left, ir_i32(b, w->lanes));
    Value *has_any = ir_with(b, OP_NE, left, 0);
    ir_begin_if(b, ir_and(b, has_any, ir_binary(b, OP_ULT, y, walk->extents[1])));
    Value *at[AXES] = {NULL, within(b, y, walk->extents[1]), position[2], position[3]};
    Op *loop = ir_begin_for(b, vectors, NO_VALUES);
    Value *x = ir_add(b, position[0], ir_with(b, OP_MUL, loop_index(loop), w->lanes));
    x = ir_add(b, x, ir_select(b, ir_lt(b, x, start), ir_i32(b, 0), covered));
    at[0] = within(b, x, walk->extents[0]);
    if (done->count && reads_every_second(walk->job->map)) {
        /* Twice the position then cannot wrap, so lanes stay close together. */
        w->condition = ir_and(b, w->condition, ir_with(b, OP_LE, walk->extents[0], WIDEST_HALVED));
        at[0] = ir_assume(b, at[0], 0, WIDEST_HALVED);
    }
    Instance *instance = patch_instances(w, at, 1, 1, 0);
    instance->mask = ir_name(lanes_below(w, ir_sub(b, end, x)), "present");
    w->is_at_border = done->count != NULL;
    widen_region(w, walk->job->map->regions[0], instance, 1);
    for (int open = 0; open < 2 + (rows > 1); open++)
        ir_end(b, NO_VALUES);
}

/* The elements of a row that make a fair amount of work for a group. */
static Value *choose_stretch(Builder *b, const LaneJob *job, int width)
{
    int tile = CACHE_LINE / transposed_size(job);
    if (reads_down_columns(job))
        return ir_i32(b, width < tile ? tile / width * width : width);
    Value *cost = ir_binary(b, OP_UDIV, job->work, element_count(b, job->map->operands));
    Value *fair = ir_binary(b, OP_UDIV, ir_i64(b, GROUP_WORK), ir_with(b, OP_MAX, cost, 1));
    fair = ir_with(b, OP_MAX, ir_with(b, OP_MIN, fair, LONGEST_STRETCH), SHORTEST_STRETCH);
    if (job->stage)
        fair = ir_i64(b, BUFFERED_STRETCH);
    if (job->columns) { /* as long as leaves each thread one */
        Value *units = ir_extend(b, ir_device(b, DEVICE_UNITS));
        Value *share = ir_binary(b, OP_UDIV, element_count(b, job->map->operands), units);
        fair =
            ir_max(b, fair, ir_with(b, OP_MIN, ir_with(b, OP_ADD, share, width), LONGEST_STRETCH));
    }
    int chosen = schedule_option(b, "cpu_stretch", 0);
    if (chosen > 0 && chosen <= LONGEST_STRETCH)
        fair = ir_i64(b, chosen);
    Value *patches = ir_with(b, OP_UDIV, ir_narrow(b, fair), width);
    return ir_assume(b, ir_with(b, OP_MUL, ir_with(b, OP_MAX, patches, 1), width), 1,
                     LONGEST_STRETCH);
}

Value *walk_rows(Builder *b, const LaneJob *job, bool *needs_small_streams)
{
    Walk walk = {.job = job, .extents = job->map->operands};
    choose_patch(b, &walk);
    walk.is_dense = has_dense_rows(b, job->map);
    walk.streams_past_cache = walk.rows ? should_stream(b, job) : NULL;
    int rows = walk.rows ? walk.rows : 1;

    /* Steps of `rows` start above the domain, so that one starts where the interior does. A group
     * takes several if rows are short. */
    Value *stretch = choose_stretch(b, job, (walk.rows ? walk.vectors : 1) * job->lanes);
    Value *top = ir_sub(b, round_up(b, job->interior.lo[1], rows), job->interior.lo[1]);
    top = ir_assume(b, top, 0, rows - 1);
    Value *steps = ir_divide_up(b, ir_add(b, walk.extents[1], top), ir_i32(b, rows));
    Value *band = ir_with(b, OP_MAX, ir_binary(b, OP_UDIV, stretch, walk.extents[0]), 1);
    if (reads_down_columns(job))
        band = ir_i32(b, rows < TILE_HEIGHT ? TILE_HEIGHT / rows : 1);
    Value *counts[AXES] = {NULL, NULL, walk.extents[2], walk.extents[3]}, *position[AXES];
    counts[0] = ir_divide_up(b, walk.extents[0], stretch);
    counts[1] = ir_divide_up(b, steps, band);

    Widener *w = begin_cells(b, job, job->reaches_far ? "far_rows" : "rows", counts, position);
    if (rows > 1) /* Many rows at once keep memory busy enough. */
        w->prefetch_bytes = 0;
    position[0] = within(b, ir_mul(b, position[0], stretch), walk.extents[0]);
    Value *end = ir_min(b, ir_add(b, position[0], stretch), walk.extents[0]);
    Value *step = ir_mul(b, position[1], band);
    Op *loop = ir_begin_for(b, ir_min(b, band, ir_sub(b, steps, step)), NO_VALUES);
    position[1] = ir_sub(b, ir_with(b, OP_MUL, ir_add(b, step, loop_index(loop)), rows), top);
    Block done = walk.rows ? run_interior(w, &walk, position, end) : (Block){0};
    run_rest(w, &walk, position, rows, end, &done);
    ir_end(b, NO_VALUES);
    end_streaming(b, walk.streams_past_cache);
    *needs_small_streams |= w->needs_small_streams;
    return end_lane_launch(w);
}
