/* A group reads a square with its threads along y, the way the source lies, and after a barrier
 * computes it with its threads along x, the way the output lies. */
#include "ir/analysis/accesses.h"
#include "ir/analysis/nest.h"
#include "ir/gpu/gpu.h"
#include "ir/gpu/tiling.h"
#include "ir/streams.h"
#include "ir/transform/jam.h"

enum {
    THREADS = 256,
    LARGE_SIDE = 64,
    SMALL_SIDE = 32,
    MAX_SHARED_BYTES = 32 * 1024,
    MAX_OPS = 4000
};

typedef struct {
    Builder *b;
    const Op *map;
    Values loads, arrays;
    Map is_staged;
    int side;
    Value *thread, *origin[AXES];
} Transposer;

/* The position that the thread takes at `step`, with neighbouring threads along `fast_axis`.
 * Returns its index in a tile, whose rows are padded to spread a column over the banks. */
static Value *place_thread(const Transposer *t, int fast_axis, int step, Value *position[AXES])
{
    Builder *b = t->b;
    Value *within[2];
    within[fast_axis] = ir_with(b, OP_UREM, t->thread, t->side);
    within[!fast_axis] = ir_with(b, OP_ADD, ir_with(b, OP_UDIV, t->thread, t->side),
                                 (int64_t)step * (THREADS / t->side));
    for (int axis = 0; axis < AXES; axis++)
        position[axis] = axis < 2 ? ir_add(b, t->origin[axis], within[axis]) : t->origin[axis];
    return ir_add(b, within[1], ir_with(b, OP_MUL, within[0], t->side + 1));
}

static void fill_tiles(const Transposer *t)
{
    Builder *b = t->b;
    Values indices = {0}, values = {0};
    for (int step = 0; step < t->side * t->side / THREADS; step++) {
        Rewriter r = {.b = b};
        Value *position[AXES], *index = place_thread(t, 1, step, position);
        for (int axis = 0; axis < 2; axis++)
            position[axis] =
                ir_min(b, position[axis], ir_with(b, OP_SUB, t->map->operands[axis], 1));
        replace_all(&r, t->map->regions[0]->arguments.items, position, AXES);
        LIST_PUSH(b->arena, indices, index);
        LIST_EACH (load, t->loads) {
            Value *value = recompute(&r, t->map, *load);
            LIST_PUSH(b->arena, values, value);
        }
    }
    for (int i = 0; i < values.count; i++)
        ir_set(b, t->arrays.items[i % t->loads.count], indices.items[i / t->loads.count],
               values.items[i]);
}

static void compute_steps(Transposer *t, int first, int count)
{
    Builder *b = t->b;
    Value *(*positions)[AXES] = arena_allocate(b->arena, sizeof *positions * (size_t)count);
    Value **indices = NEW_ARRAY(b->arena, Value *, count);
    for (int i = 0; i < count; i++)
        indices[i] = place_thread(t, 0, first + i, positions[i]);
    Jam jam = jam_create(b, t->map->regions[0], positions, count);
    for (int i = 0; i < count; i++) {
        jam.copies[i].hook = skip_staged;
        jam.copies[i].context = &t->is_staged;
        for (int k = 0; k < t->loads.count; k++)
            replace(&jam.copies[i], t->loads.items[k], ir_get(b, t->arrays.items[k], indices[i]));
    }
    jam_region(&jam, t->map->regions[0]);
}

static void compute_square(Transposer *t)
{
    Builder *b = t->b;
    int steps = t->side * t->side / THREADS;
    Value *position[AXES];
    place_thread(t, 0, steps - 1, position);
    ir_begin_if(b, ir_lt(b, position[0], t->map->operands[0]));
    ir_begin_if(b, ir_lt(b, position[1], t->map->operands[1]));
    compute_steps(t, 0, steps);
    ir_next_region(b, NO_VALUES);
    for (int step = 0; step < steps - 1; step++) {
        place_thread(t, 0, step, position);
        ir_begin_if(b, ir_lt(b, position[1], t->map->operands[1]));
        compute_steps(t, step, 1);
        ir_end(b, NO_VALUES);
    }
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

static void choose_side(Transposer *t)
{
    Builder *b = t->b;
    Variance variance = find_variance(b->arena, t->map);
    Map recomputable = find_recomputable(b->arena, t->map, NULL);
    int bytes = 0, size = region_size(t->map->regions[0]);
    REGION_EACH (op, t->map->regions[0]) {
        if (!is_transposing(&variance, op) || !map_get(&recomputable, op->results[0]))
            continue;
        LIST_PUSH(b->arena, t->loads, op->results[0]);
        map_set(b->arena, &t->is_staged, op->results[0], op);
        bytes += type_size(op->results[0]->type);
    }
    for (int side = SMALL_SIDE; side <= LARGE_SIDE && bytes; side *= 2)
        if (side * (side + 2) * bytes <= MAX_SHARED_BYTES &&
            2 * size * (side * side / THREADS) <= MAX_OPS)
            t->side = side;
}

int schedule_transpose(Variants *variants, const Op *map)
{
    Builder *b = variants->b;
    b->location = map->location;
    Specialised variant = specialise(b, map, (Assumptions){.rank = 3});
    Transposer t = {.b = b, .map = variant.draft};
    choose_side(&t);
    if (!t.side)
        return 0;
    Value *counts[AXES], *const *extents = t.map->operands;
    for (int axis = 0; axis < AXES; axis++)
        counts[axis] = ir_divide_up(b, extents[axis], ir_i32(b, axis < 2 ? t.side : 1));
    Value *groups = element_count(b, counts);
    Value *fills_tiles = ir_le(b, ir_i32(b, schedule_option(b, "eager", 0) ? 1 : t.side / 2),
                               ir_min(b, extents[0], extents[1]));
    Value *holds = ir_and(b, variant.holds, fills_tiles);
    begin_variant(variants, ir_and(b, holds, ir_with(b, OP_LE, groups, INT32_MAX)));
    Launch launch = {.name = variant_name(b, map, "transposing"),
                     .targets = TARGET_GPU,
                     .threads = THREADS,
                     .is_optional = true};
    Value *work = estimate_work(b, map);
    groups = ir_assume(b, ir_narrow(b, groups), 1, INT32_MAX);
    const Op *op = ir_begin_launch(b, launch, groups, work, overwritten_streams(b->arena, map));
    t.thread = launch_thread(op);
    unflatten_index(b, launch_group(op), counts, t.origin);
    for (int axis = 0; axis < 2; axis++)
        t.origin[axis] = ir_with(b, OP_MUL, t.origin[axis], t.side);
    LIST_EACH (load, t.loads) {
        Value *array = ir_array(
            b,
            (Array){.type = (*load)->type, .space = SPACE_SHARED, .count = t.side * (t.side + 1)});
        LIST_PUSH(b->arena, t.arrays, ir_name(array, "tile"));
    }
    fill_tiles(&t);
    ir_effect(b, OP_BARRIER, NO_VALUES, NULL);
    compute_square(&t);
    end_variant(variants, ir_end(b, NO_VALUES)[0]);
    return t.side;
}
