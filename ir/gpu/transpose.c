/* A group reads a tile with its threads along one axis, the way the source lies, and after a
 * barrier computes it with its threads along another, the way the target lies. */
#include "ir/gpu/gpu.h"
#include "ir/gpu/tiling.h"
#include "ir/streams.h"
#include "ir/transform/jam.h"
#include "ir/transform/recompute.h"

enum {
    THREADS = 256,
    LARGE_SIDE = 64,
    SMALL_SIDE = 32,
    MAX_SHARED_BYTES = 32 * 1024,
    MAX_OPS = 4000
};

/* A tile's axes. The third takes up what a short first and second leave of its area. */
enum { READ, WRITTEN, THIRD, TILE_AXES };

typedef struct {
    Builder *b;
    const Op *map;
    Values loads, arrays;
    Map is_staged;
    int side, axes[AXES];
    Value *shifts[TILE_AXES]; /* log2 of the tile's extents */
    Value *thread, *origin[AXES];
} Transposer;

static Value *bit_field(Builder *b, Value *number, Value *start, Value *length)
{
    Value *mask = ir_with(b, OP_SUB, ir_binary(b, OP_SHL, ir_i32(b, 1), length), 1);
    return ir_and(b, ir_binary(b, OP_USHR, number, start), mask);
}

/* The position that the thread takes at `step`, with neighbouring threads along `fastest`. Returns
 * its index in a tile, whose rows are padded to spread a column over the banks. The thread's bits
 * and the step's are kept apart, so that the step's part is no work for the thread. */
static Value *place_thread(const Transposer *t, int fastest, Value *step, Value *position[AXES])
{
    Builder *b = t->b;
    Value *numbers[2] = {t->thread, ir_with(b, OP_MUL, step, THREADS)}, *index = ir_i32(b, 0);
    Value *pitch = ir_with(b, OP_ADD, ir_binary(b, OP_SHL, ir_i32(b, 1), t->shifts[READ]), 1);
    for (int axis = 0; axis < AXES; axis++)
        position[axis] = t->origin[axis];
    for (int part = 0; part < 2; part++) {
        Value *within[TILE_AXES], *start = ir_i32(b, 0);
        for (int i = 0; i < TILE_AXES; i++) {
            int which = i == THIRD ? THIRD : i ^ fastest;
            within[which] = bit_field(b, numbers[part], start, t->shifts[which]);
            start = ir_add(b, start, t->shifts[which]);
            position[t->axes[which]] = ir_add(b, position[t->axes[which]], within[which]);
        }
        Value *row =
            ir_add(b, within[WRITTEN], ir_binary(b, OP_SHL, within[THIRD], t->shifts[WRITTEN]));
        index = ir_add(b, index, ir_add(b, within[READ], ir_mul(b, row, pitch)));
    }
    return index;
}

static int step_count(const Transposer *t)
{
    return t->side * t->side / THREADS;
}

static void fill_tiles(const Transposer *t)
{
    Builder *b = t->b;
    Values indices = {0}, values = {0};
    for (int step = 0; step < step_count(t); step++) {
        Rewriter r = {.b = b};
        Value *position[AXES], *index = place_thread(t, READ, ir_i32(b, step), position);
        for (int i = 0; i < TILE_AXES; i++) {
            int axis = t->axes[i];
            if (!is_integer_constant(t->shifts[i], 0))
                position[axis] =
                    ir_min(b, position[axis], ir_with(b, OP_SUB, t->map->operands[axis], 1));
        }
        replace_all(&r, t->map->regions[0]->arguments.items, position, AXES);
        LIST_PUSH(b->arena, indices, index);
        LIST_EACH (load, t->loads) {
            Value *value = recompute(&r, t->map->regions[0], *load);
            LIST_PUSH(b->arena, values, value);
        }
    }
    for (int i = 0; i < values.count; i++)
        ir_set(b, t->arrays.items[i % t->loads.count], indices.items[i / t->loads.count],
               values.items[i]);
}

static void compute_steps(Transposer *t, Value *first, int count)
{
    Builder *b = t->b;
    Value *(*positions)[AXES] = arena_allocate(b->arena, sizeof *positions * (size_t)count);
    Value **indices = NEW_ARRAY(b->arena, Value *, count);
    for (int i = 0; i < count; i++)
        indices[i] = place_thread(t, WRITTEN, ir_with(b, OP_ADD, first, i), positions[i]);
    Jam jam = jam_create(b, t->map->regions[0], positions, count);
    for (int i = 0; i < count; i++) {
        jam.copies[i].hook = skip_given;
        jam.copies[i].context = &t->is_staged;
        for (int k = 0; k < t->loads.count; k++)
            replace(&jam.copies[i], t->loads.items[k], ir_get(b, t->arrays.items[k], indices[i]));
    }
    jam_region(&jam, t->map->regions[0]);
}

static Value *is_inside(const Transposer *t, Value *step)
{
    Builder *b = t->b;
    Value *position[AXES], *holds = ir_bool(b, true);
    place_thread(t, WRITTEN, step, position);
    for (int i = 0; i < TILE_AXES; i++)
        if (!is_integer_constant(t->shifts[i], 0))
            also(b, &holds, ir_lt(b, position[t->axes[i]], t->map->operands[t->axes[i]]));
    return holds;
}

static void compute_tile(Transposer *t, bool is_square)
{
    Builder *b = t->b;
    if (is_square) {
        ir_begin_if(b, is_inside(t, ir_i32(b, step_count(t) - 1)));
        compute_steps(t, ir_i32(b, 0), step_count(t));
        ir_next_region(b, NO_VALUES);
    }
    for (int step = 0; step < (is_square ? 1 : step_count(t)); step++) {
        Value *at = is_square ? loop_index(ir_begin_for(b, ir_i32(b, step_count(t) - 1), NO_VALUES))
                              : ir_i32(b, step);
        ir_begin_if(b, is_inside(t, at));
        compute_steps(t, at, 1);
        ir_end(b, NO_VALUES);
    }
    for (int open = 0; open < 2 * is_square; open++)
        ir_end(b, NO_VALUES);
}

static void choose_side(Transposer *t)
{
    Builder *b = t->b;
    Variance variance = find_variance(b->arena, t->map);
    Map recomputable = find_recomputable(b->arena, t->map);
    int bytes = 0, size = region_size(t->map->regions[0]);
    REGION_EACH (op, t->map->regions[0]) {
        if (!is_transposing(&variance, op, t->axes[WRITTEN]) ||
            fast_axis(movement_of(&variance, op)) != t->axes[READ] ||
            !map_get(&recomputable, op->results[0]))
            continue;
        LIST_PUSH(b->arena, t->loads, op->results[0]);
        map_set(b->arena, &t->is_staged, op->results[0], op);
        bytes += type_size(op->results[0]->type);
    }
    for (int side = SMALL_SIDE; side <= LARGE_SIDE && (bytes || t->axes[WRITTEN]); side *= 2)
        if (side * (side + 2) * bytes <= MAX_SHARED_BYTES &&
            2 * size * (side * side / THREADS) <= MAX_OPS)
            t->side = side;
}

/* Where an axis is short, as channels are, the tile keeps its area by growing along the others. */
static void fit_slim_tile(Transposer *t)
{
    Builder *b = t->b;
    int log_side = log2_of(t->side);
    Value *area = ir_i32(b, 2 * (int64_t)log_side), *wanted[2];
    for (int i = 0; i < 2; i++)
        wanted[i] = ir_with(b, OP_MAX, log2_up(b, t->map->operands[t->axes[i]]), 1);
    Value *written = ir_sub(b, area, ir_with(b, OP_MIN, wanted[READ], log_side));
    written = ir_min(b, wanted[WRITTEN], written);
    Value *left = ir_sub(b, area, written), *read = ir_min(b, wanted[READ], left);
    Value *shifts[TILE_AXES] = {read, written, ir_sub(b, left, read)};
    for (int i = 0; i < TILE_AXES; i++)
        t->shifts[i] = ir_assume(b, shifts[i], 0, 2 * (int64_t)log_side);
}

static void add_variant(Variants *variants, Transposer t, const Op *map, Value *holds,
                        bool is_square)
{
    Builder *b = t.b;
    Value *counts[AXES], *cell[AXES];
    static const int ORDER[AXES] = {WRITTEN, READ, THIRD, TILE_AXES};
    for (int i = 0; i < AXES; i++) {
        Value *shift = ORDER[i] < TILE_AXES ? t.shifts[ORDER[i]] : ir_i32(b, 0);
        counts[i] = ir_divide_up(b, t.map->operands[t.axes[ORDER[i]]],
                                 ir_binary(b, OP_SHL, ir_i32(b, 1), shift));
    }
    Value *groups = element_count(b, counts);
    begin_variant(variants, ir_and(b, holds, ir_with(b, OP_LE, groups, INT32_MAX)));
    Launch launch = {.name = variant_name(b, map, is_square ? "transposing" : "slim_transposing"),
                     .targets = TARGET_GPU,
                     .threads = THREADS,
                     .is_optional = true};
    Value *work = estimate_work(b, map);
    groups = ir_assume(b, ir_narrow(b, groups), 1, INT32_MAX);
    const Op *op = ir_begin_launch(b, launch, groups, work, overwritten_streams(b->arena, map));
    t.thread = launch_thread(op);
    unflatten_index(b, launch_group(op), counts, cell);
    for (int i = 0; i < AXES; i++)
        t.origin[t.axes[ORDER[i]]] =
            ORDER[i] < TILE_AXES ? ir_binary(b, OP_SHL, cell[i], t.shifts[ORDER[i]]) : cell[i];
    int area = t.side * t.side;
    LIST_EACH (load, t.loads) {
        Array array = {(*load)->type, SPACE_SHARED,
                       .count = area + (is_square ? t.side : area / 2)};
        LIST_PUSH(b->arena, t.arrays, ir_name(ir_array(b, array), "tile"));
    }
    if (t.loads.count) {
        fill_tiles(&t);
        ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
    }
    compute_tile(&t, is_square);
    end_variant(variants, ir_end(b, NO_VALUES)[0]);
}

int schedule_transpose(Variants *variants, const Op *map, int read_axis, int write_axis)
{
    Builder *b = variants->b;
    b->location = map->location;
    Specialised variant = specialise(b, map, (Assumptions){0});
    Transposer t = {.b = b, .map = variant.draft, .axes = {read_axis, write_axis}};
    for (int axis = 0, next = THIRD; axis < AXES; axis++)
        if (axis != read_axis && axis != write_axis)
            t.axes[next++] = axis;
    choose_side(&t);
    if (!t.side)
        return 0;
    int side = t.side;
    Value *shortest = ir_min(b, t.map->operands[read_axis], t.map->operands[write_axis]);
    t.shifts[READ] = t.shifts[WRITTEN] = ir_i32(b, log2_of(side));
    t.shifts[THIRD] = ir_i32(b, 0);
    add_variant(variants, t, map, ir_and(b, variant.holds, ir_lt(b, ir_i32(b, side / 2), shortest)),
                true);
    t.side = SMALL_SIDE;
    fit_slim_tile(&t);
    add_variant(variants, t, map, ir_and(b, variant.holds, ir_lt(b, ir_i32(b, 1), shortest)),
                false);
    return side;
}
