#include "ir/passes/rectangles.h"
#include "ir/analysis/nest.h"
#include "ir/cpu/windows.h"
#include "ir/folds/grid.h"
#include "ir/plan/options.h"
#include "ir/streams.h"
#include "ir/transform/assumptions.h"
#include "ir/transform/recompute.h"

enum { MOST_TOTALS = 4, MOST_OPS = 400, LONGEST_SIDE = 1 << 28 };

bool may_have_rectangle(const Op *map)
{
    if (map->code != OP_MAP || map->result_count || region_size(map->regions[0]) > MOST_OPS)
        return false;
    REGION_WALK (op, map->regions[0])
        if (is_loop(op) && is_in_loop(op) && op->result_count &&
            op->results[op->result_count - 1]->type == IR_I32)
            return true;
    return false;
}

/* The loop that is all that `outer` does to its totals, or NULL. */
static const Op *only_inner_loop(const Op *outer)
{
    const Region *body = outer->regions[0];
    const Op *inner = outer->result_count ? defined_by(body->yields.items[0], OP_FOR) : NULL;
    if (!inner || inner->parent != body || !takes_over_carried(inner, outer) ||
        !is_uniform(inner->operands[0]) || !is_uniform(outer->operands[0]))
        return NULL;
    REGION_WALK (op, body)
        if (op != inner && (is_loop(op) || op->code == OP_READ))
            return NULL;
    return inner;
}

/* Whether what the loop takes from the rest of the map can be worked out without that. */
static bool is_at_hand(const Op *outer, const Value *value)
{
    return value->region != outer->parent || can_recompute(outer->parent, value);
}

static bool stands_alone(const Op *outer)
{
    REGION_WALK (op, outer->regions[0]) {
        for (int i = 0; i < op->operand_count; i++)
            if (!is_at_hand(outer, op->operands[i]))
                return false;
        for (int i = 0; i < op->region_count; i++)
            LIST_EACH (yield, op->regions[i]->yields)
                if (!is_at_hand(outer, *yield))
                    return false;
    }
    return true;
}

Rectangle find_rectangle(Arena *arena, const Op *map, bool (*suits)(Arena *, const Rectangle *))
{
    REGION_EACH (outer, map->regions[0]) {
        const Op *inner = outer->code == OP_FOR ? only_inner_loop(outer) : NULL;
        if (!inner || outer->result_count > MOST_TOTALS || !stands_alone(outer))
            continue;
        for (int turned = 0; turned < 2; turned++) {
            Rectangle w = {map, outer, inner, turned ? outer : inner, turned ? inner : outer, NULL};
            if (suits(arena, &w) && slides_along(arena, map, outer, w.across, 0) &&
                slides_along(arena, map, outer, w.down, 1))
                return w;
        }
    }
    return (Rectangle){0};
}

static Value *lies_between(Builder *b, Value *x, Value *least, Value *most)
{
    Value *is_above_least = ir_le(b, least, x);
    return ir_and(b, is_above_least, ir_le(b, x, most));
}

Value *has_fair_size(Builder *b, const Rectangle *w, Value *fewest_columns, Value *fewest_rows)
{
    bool is_eager = schedule_option(b, "eager", 0);
    Value *const *extents = w->map->operands, *one = ir_i32(b, 1),
                 *longest = ir_i32(b, LONGEST_SIDE);
    Value *holds = is_above(b, element_count(b, extents), 0);
    for (int axis = 0; axis < 2; axis++) {
        Value *turns = (axis ? w->down : w->across)->operands[0];
        Value *fewest = is_eager ? one : axis ? fewest_rows : fewest_columns;
        also(b, &holds, lies_between(b, extents[axis], one, longest));
        also(b, &holds, lies_between(b, turns, fewest, is_eager ? longest : extents[axis]));
    }
    return holds;
}

void extents_of_rows(Builder *b, const Rectangle *w, Value *more_columns, Value *extents[AXES])
{
    Value *const *own = w->map->operands;
    extents[0] = ir_add(b, own[0], more_columns);
    extents[1] = ir_with(b, OP_SUB, ir_add(b, own[1], w->down->operands[0]), 1);
    for (int axis = 0; axis < AXES; axis++)
        extents[axis] = axis < 2 ? ir_assume(b, extents[axis], 0, INT32_MAX) : own[axis];
}

Values totals_at(Rewriter *r, const Rectangle *w, Value *const position[AXES])
{
    replace_all(r, w->map->regions[0]->arguments.items, position, AXES);
    for (Op *op = w->map->regions[0]->first; op != w->outer; op = op->next)
        if (op_has(op, PURE) && is_at_hand(w->outer, op->results[0]))
            copy_op(r, op);
    rewrite_op(r, (Op *)w->outer);
    return rewritten_all(r, w->outer->results, w->outer->result_count);
}

const Op *begin_down_rows(Rewriter *r, const Rectangle *w, Value *at[AXES])
{
    Values totals = rewritten_all(r, w->outer->operands + 1, w->outer->result_count);
    const Op *loop = ir_begin_for(r->b, w->down->operands[0], totals);
    for (int axis = 0; axis < AXES; axis++)
        at[axis] = rewritten(r, w->map->regions[0]->arguments.items[axis]);
    at[1] = ir_add(r->b, at[1], loop_index(loop));
    return loop;
}
