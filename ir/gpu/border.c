#include "ir/gpu/border.h"
#include "ir/streams.h"

/* The border is one slab for each axis: outside the box on that axis, inside it on all slower ones,
 * and anywhere on the faster ones. */
static void slab_extents(Builder *b, Value *const extents[AXES], const Interior *box, int slab,
                         Value *out[AXES])
{
    for (int axis = 0; axis < AXES; axis++) {
        Value *inside = ir_sub(b, box->hi[axis], box->lo[axis]);
        out[axis] = axis < slab   ? extents[axis]
                    : axis > slab ? inside
                                  : ir_sub(b, extents[axis], inside);
    }
}

Value *border_count(Builder *b, Value *const extents[AXES], const Interior *box)
{
    Value *inside[AXES];
    slab_extents(b, extents, box, -1, inside);
    Value *all = element_count(b, extents);
    return ir_sub(b, all, element_count(b, inside));
}

void border_position(Builder *b, Value *const extents[AXES], const Interior *box, Value *index,
                     Value *position[AXES])
{
    Value *start = ir_i32(b, 0), *within = index, *slab = ir_i32(b, 0), *sizes[AXES] = {0};
    for (int next = 0; next < AXES; next++) {
        Value *own[AXES];
        slab_extents(b, extents, box, next, own);
        Value *count = ir_narrow(b, element_count(b, own));
        Value *reached = next == 0                       ? ir_bool(b, true)
                         : is_integer_constant(count, 0) ? ir_bool(b, false)
                                                         : ir_le(b, start, index);
        for (int axis = 0; axis < AXES; axis++)
            sizes[axis] = next == 0 ? own[axis] : ir_select(b, reached, own[axis], sizes[axis]);
        slab = ir_select(b, reached, ir_i32(b, next), slab);
        within = ir_select(b, reached, ir_sub(b, index, start), within);
        start = ir_add(b, start, count);
    }
    for (int axis = 0; axis < AXES; axis++) {
        bool is_last = true;
        for (int slower = axis + 1; slower < AXES; slower++)
            is_last &= extents[slower]->facts.high <= 1;
        Value *rest = is_last ? ir_i32(b, 0) : ir_binary(b, OP_UDIV, within, sizes[axis]);
        Value *at = ir_sub(b, within, ir_mul(b, rest, sizes[axis]));
        Value *is_past = ir_le(b, box->lo[axis], at);
        Value *skip = ir_select(b, is_past, ir_sub(b, box->hi[axis], box->lo[axis]), ir_i32(b, 0));
        skip = ir_select(b, ir_with(b, OP_EQ, slab, axis), skip, ir_i32(b, 0));
        skip = ir_select(b, ir_with(b, OP_LT, slab, axis), box->lo[axis], skip);
        position[axis] = ir_assume(b, ir_add(b, at, skip), 0, extents[axis]->facts.high - 1);
        within = rest;
    }
}
