/* The gather of a small stencil over its target's own extents is one map, which reads only near its
 * position. So it fuses and marches as the primal does. What the edge rules fold back is in
 * branches that the interior never takes. */
#include "ir/analysis/variance.h"
#include "ir/gradient/taps.h"

#include <stdlib.h>

enum { FARTHEST = 8, MOST_TERMS = 128 };

static bool folds(Opcode rule)
{
    return rule == OP_CLAMP_INDEX || rule == OP_MIRROR_INDEX;
}

/* Whether the rule may take the tap's subscript to a place `shift` before it. No rule leaves it
 * farther from the position than it was, and a mirror keeps its parity unless the extent is 1. */
static bool may_shift(const Coordinate *at, int shift)
{
    int64_t offset = at->form.constant;
    if (!shift || !folds(at->rule) || shift * offset <= 0)
        return !shift;
    if (at->rule == OP_CLAMP_INDEX)
        return abs(shift) <= llabs(offset);
    return shift == offset || (shift % 2 == 0 && abs(shift) <= 2 * llabs(offset));
}

static bool is_near(const Transposition *t, const Tap *tap, int axis)
{
    const Affine *form = &tap->at[axis].form;
    const Value *extent = ir_extent(t->v->b, tap->target->stream, axis);
    if (!form->count)
        return !form->constant && is_integer_constant(extent, 1) &&
               (t->draft->operands[axis] == extent ||
                (t->spare.all & ~t->spare.unsure) >> axis & 1);
    return form->count == 1 && scale_of(form, position_in(t, axis)) == 1 &&
           llabs(form->constant) <= FARTHEST && t->draft->operands[axis] == extent;
}

bool is_small_stencil(const Transposition *t, Taps taps)
{
    int64_t all_terms = 0;
    LIST_EACH (tap, taps) {
        int64_t terms = 1;
        for (int axis = 0; axis < AXES; axis++) {
            if (!is_near(t, *tap, axis))
                return false;
            int shifts = 0;
            for (int shift = -2 * FARTHEST; shift <= 2 * FARTHEST; shift++)
                shifts += may_shift(&(*tap)->at[axis], shift);
            terms *= shifts;
        }
        if (indices_around(t->v->arena, (*tap)->sites.items[0]->parent).count)
            return false;
        all_terms += terms;
    }
    return taps.count && all_terms <= MOST_TERMS;
}

typedef struct {
    const Transposition *t;
    Value *const *position;
    Values sums;
    int shifts[AXES];
} Stencil;

static void add_tap(const Stencil *s, const Tap *tap)
{
    Builder *b = s->t->v->b;
    Value *at[AXES], *zero = ir_i32(b, 0);
    for (int axis = 0; axis < AXES; axis++) {
        int64_t offset = tap->at[axis].form.constant;
        at[axis] = ir_with(b, OP_ADD, s->position[axis], s->shifts[axis]);
        if (tap->at[axis].rule != OP_WRAP_INDEX)
            continue;
        Value *source = ir_binary(b, OP_WRAP_INDEX, ir_with(b, OP_ADD, at[axis], -offset),
                                  s->t->draft->operands[axis]);
        at[axis] = ir_with(b, OP_ADD, source, offset);
    }
    gather_tap(s->t, tap, at, (Value *[]){zero, zero, zero, zero}, s->sums);
}

/* Whether `rule` takes the subscript that is `shift` past the position back to it. The first test
 * is one that partitioning removes. */
static Value *folds_back(const Stencil *s, int axis, Opcode rule, int shift)
{
    Builder *b = s->t->v->b;
    Value *position = s->position[axis], *extent = s->t->draft->operands[axis];
    int step = rule == OP_MIRROR_INDEX ? shift : shift < 0 ? -1 : 1;
    Value *past = ir_with(b, OP_ADD, position, step);
    Value *is_outside = ir_not(b, ir_binary(b, OP_IN_RANGE, past, extent));
    if (rule == OP_CLAMP_INDEX)
        return is_outside;
    return ir_and(b, is_outside, ir_eq(b, ir_binary(b, rule, past, extent), position));
}

static void add_taps(Stencil *s, Taps taps, int axis);

static void add_folded_taps(Stencil *s, Taps taps, int axis, Opcode rule, int shift)
{
    Builder *b = s->t->v->b;
    Taps folded = {0};
    LIST_EACH (tap, taps)
        if ((*tap)->at[axis].rule == rule && may_shift(&(*tap)->at[axis], shift))
            LIST_PUSH(s->t->v->arena, folded, *tap);
    if (!folded.count)
        return;
    const Region *start = b->region;
    ir_begin_if(b, folds_back(s, axis, rule, shift));
    s->shifts[axis] = shift;
    add_taps(s, folded, axis - 1);
    while (b->region != start)
        ir_end(b, NO_VALUES);
}

/* With every shift on the axes up to `axis`. */
static void add_taps(Stencil *s, Taps taps, int axis)
{
    if (axis < 0) {
        LIST_EACH (tap, taps)
            add_tap(s, *tap);
        return;
    }
    s->shifts[axis] = 0;
    add_taps(s, taps, axis - 1);
    for (int shift = -2 * FARTHEST; shift <= 2 * FARTHEST; shift += 1 + (shift == -1)) {
        add_folded_taps(s, taps, axis, OP_CLAMP_INDEX, shift);
        add_folded_taps(s, taps, axis, OP_MIRROR_INDEX, shift);
    }
}

void gather_stencil(const Transposition *t, Taps taps, Value *const position[AXES], Values sums)
{
    add_taps(&(Stencil){t, position, .sums = sums}, taps, AXES - 1);
}
