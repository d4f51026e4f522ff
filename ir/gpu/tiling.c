#include "ir/gpu/tiling.h"
#include "ir/streams.h"

int log2_of(int power_of_two)
{
    return __builtin_ctz((unsigned)power_of_two);
}

Value *log2_up(Builder *b, Value *count)
{
    Value *last = ir_max(b, ir_with(b, OP_SUB, count, 1), ir_i32(b, 0));
    return ir_sub(b, ir_i32(b, 32), ir_unary(b, OP_CLZ, last));
}

Tiling plan_tiling(Builder *b, Value *const counts[AXES], int log_size, int log_width)
{
    Tiling tiling = {0};
    Value *wanted = log2_up(b, counts[0]);
    Value *left = ir_sub(b, ir_i32(b, log_size), ir_with(b, OP_MIN, wanted, log_width));
    tiling.shifts[0] = ir_i32(b, log_size);
    for (int axis = 1; axis < AXES; axis++) {
        tiling.shifts[axis] = ir_assume(b, ir_min(b, log2_up(b, counts[axis]), left), 0, log_size);
        if (counts[axis]->facts.high <= 1)
            tiling.shifts[axis] = ir_i32(b, 0);
        left = ir_sub(b, left, tiling.shifts[axis]);
        tiling.shifts[0] = ir_sub(b, tiling.shifts[0], tiling.shifts[axis]);
    }
    tiling.shifts[0] = ir_assume(b, tiling.shifts[0], 0, log_size);
    for (int axis = 0; axis < AXES; axis++) {
        Value *rounding =
            ir_with(b, OP_SUB, ir_binary(b, OP_SHL, ir_i32(b, 1), tiling.shifts[axis]), 1);
        Value *tiles =
            ir_binary(b, OP_USHR, ir_add(b, counts[axis], rounding), tiling.shifts[axis]);
        tiling.counts[axis] = counts[axis];
        tiling.tiles[axis] = ir_assume(b, tiles, 0, counts[axis]->facts.high);
    }
    tiling.groups = element_count(b, tiling.tiles);
    return tiling;
}

void unflatten_index(Builder *b, Value *index, Value *const extents[AXES], Value *position[AXES])
{
    int last = AXES - 1;
    while (last > 0 && extents[last]->facts.high <= 1)
        position[last--] = ir_i32(b, 0);
    for (int axis = 0; axis <= last; axis++) {
        Value *rest = axis < last ? ir_divide_by_uniform(b, index, extents[axis]) : ir_i32(b, 0);
        position[axis] = ir_assume(b, ir_sub(b, index, ir_mul(b, rest, extents[axis])), 0,
                                   extents[axis]->facts.high - 1);
        index = rest;
    }
}

void tile_origin(Builder *b, const Tiling *tiling, Value *group, Value *origin[AXES])
{
    unflatten_index(b, group, tiling->tiles, origin);
    for (int axis = 0; axis < AXES; axis++)
        origin[axis] = ir_binary(b, OP_SHL, origin[axis], tiling->shifts[axis]);
}

Value *thread_cell(Builder *b, const Tiling *tiling, Value *group, Value *thread, Value *cell[AXES])
{
    Value *is_inside = ir_bool(b, true);
    tile_origin(b, tiling, group, cell);
    for (int axis = 0; axis < AXES; axis++) {
        Value *mask =
            ir_with(b, OP_SUB, ir_binary(b, OP_SHL, ir_i32(b, 1), tiling->shifts[axis]), 1);
        Value *index = ir_add(b, cell[axis], ir_and(b, thread, mask));
        thread = ir_binary(b, OP_USHR, thread, tiling->shifts[axis]);
        if (!is_integer_constant(index, 0))
            is_inside = ir_and(b, is_inside, ir_binary(b, OP_ULT, index, tiling->counts[axis]));
        cell[axis] = ir_assume(b, index, 0, tiling->counts[axis]->facts.high - 1);
    }
    return is_inside;
}
