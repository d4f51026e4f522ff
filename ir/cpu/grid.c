/* Groups, and the instances within one. */
#include "ir/cpu/grid.h"
#include "ir/plan/variants.h"

Widener *begin_cells(Builder *b, const LaneJob *job, const char *variant, Value *const counts[AXES],
                     Value *cell[AXES])
{
    Value *plane = ir_extend(b, counts[0]);
    Value *fits = ir_bool(b, true);
    for (int axis = 1; axis < AXES; axis++) {
        plane = ir_mul(b, plane, ir_extend(b, counts[axis]));
        fits = ir_and(b, fits, ir_with(b, OP_ULE, plane, INT32_MAX));
    }
    Value *groups = ir_assume(b, ir_narrow(b, plane), 0, INT32_MAX);
    Widener *w = begin_lane_launch(b, variant_name(b, job->map, variant), job->set, job->lanes,
                                   groups, job->work, job->overwritten);
    w->condition = fits;
    Value *rest = launch_group(w->launch);
    for (int axis = 0; axis < AXES; axis++) {
        Value *at = axis < AXES - 1 ? ir_binary(b, OP_UREM, rest, counts[axis]) : rest;
        cell[axis] = ir_assume(b, at, 0, counts[axis]->facts.high - 1);
        rest = ir_binary(b, OP_UDIV, rest, counts[axis]);
    }
    return w;
}

Instance *patch_instances(Widener *w, Value *const position[AXES], int rows, int vectors, int extra)
{
    Builder *b = w->b;
    Instance *instances = NEW_ARRAY(b->arena, Instance, rows * vectors);
    for (int i = 0; i < rows * vectors; i++) {
        Lanes *at = instances[i].arguments = NEW_ARRAY(b->arena, Lanes, AXES + extra);
        at[0] =
            (Lanes){ir_with(b, OP_ADD, position[0], (int64_t)(i % vectors) * w->lanes), 1, NULL};
        at[1].value = ir_with(b, OP_ADD, position[1], i / vectors);
        at[2].value = position[2];
        at[3].value = position[3];
    }
    return instances;
}

Value *has_dense_rows(Builder *b, const Op *map)
{
    Value *repeats = ir_bool(b, false);
    REGION_WALK (op, map->regions[0])
        if (is_access(op))
            repeats = ir_or(b, repeats, repeats_along_x(b, op));
    return ir_not(b, repeats);
}
