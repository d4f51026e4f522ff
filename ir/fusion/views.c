/* Lets fusion see through the views of a temporary. */
#include "ir/analysis/affine.h"
#include "ir/folds/grid.h"
#include "ir/fusion/fusion.h"

/* Of a temporary or a reshape; of a domain, where it ends. */
static Value *end_of(const Value *stream, int axis)
{
    const Op *op = stream->op;
    int first = op->code == OP_TEMPORARY ? 1 : op->code == OP_RESHAPE ? 2 : 1 + AXES;
    return without_promises(op->operands[first + axis]);
}

/* Whether a reshape has the extent that its stream has. */
static bool keeps_axis(const Op *reshape, int axis)
{
    const Op *base = reshape->operands[0]->op;
    Affine span = affine_of(end_of(reshape->operands[0], axis));
    Affine start = base->code == OP_DOMAIN ? affine_of(base->operands[1 + axis]) : (Affine){0};
    Affine own = affine_of(end_of(reshape->results[0], axis));
    return add_affine(&span, &start, -1) && same_terms(&span, &own) &&
           span.constant == own.constant;
}

/* Other reshapes would cost each element a division, and neighbours their common loads. */
bool is_transparent(const Op *view)
{
    if (view->code != OP_RESHAPE)
        return view->code == OP_DOMAIN;
    return keeps_axis(view, 0);
}

/* A slice only drops an axis that is one position thick. */
static bool regroups_rows(const Op *view)
{
    return !keeps_axis(view, 1) || !keeps_axis(view, 2) || !keeps_axis(view, 3);
}

bool divides_rows(const Value *stream)
{
    for (; op_has(stream->op, VIEW); stream = stream->op->operands[0])
        if (stream->op->code == OP_RESHAPE && regroups_rows(stream->op))
            return true;
    return false;
}

static void undo_reshape(Builder *b, const Op *view, Value **at)
{
    Value *row = ir_i64(b, 0), *extents[AXES];
    for (int axis = AXES - 1; axis > 0; axis--) {
        extents[axis] = ir_extent(b, view->operands[0], axis);
        row = ir_mul(b, row, ir_extend(b, ir_extent(b, view->results[0], axis)));
        row = ir_add(b, row, ir_extend(b, at[axis]));
    }
    split_index(b, row, extents + 1, AXES - 1, at + 1);
}

Place place_in_root(Builder *b, Place place)
{
    for (const Op *view = place.stream->op; op_has(view, VIEW); view = place.stream->op) {
        place.stream = view->operands[0];
        if (view->code == OP_RESHAPE && regroups_rows(view))
            undo_reshape(b, view, place.at);
        for (int axis = 0; axis < AXES && view->code == OP_DOMAIN; axis++)
            place.at[axis] = ir_add(b, place.at[axis], view->operands[1 + axis]);
    }
    return place;
}
