/* The gradient of a layer's weights has few elements, and each adds up every position of the layer.
 * Such a sum is cut into parts that run side by side. The cuts follow from the extents alone, so
 * all devices give the same bits. */
#include "ir/analysis/nest.h"
#include "ir/analysis/variance.h"
#include "ir/gradient/taps.h"
#include "ir/streams.h"
#include "ir/transform/normalise.h"
#include "ir/transform/promote.h"
#include "ir/transform/split.h"

enum {
    PART_ELEMENTS = 1 << 23, /* of all parts, whose tiles then spread evenly over a large GPU */
    FEWEST_PARTS = 8,
    FEWEST_TURNS = 2048,
    MOST_ELEMENTS = 1 << 19,
    PART_TURNS = 256,
    MOST_MAP_OPS = 1000,
};

/* Looks through branches. Returns false if there are several. */
static bool find_only_loop(const Region *region, const Op **loop)
{
    REGION_EACH (op, region) {
        if (is_loop(op) && *loop)
            return false;
        *loop = is_loop(op) ? op : *loop;
        for (int i = 0; op->code == OP_IF && i < op->region_count; i++)
            if (!find_only_loop(op->regions[i], loop))
                return false;
    }
    return true;
}

static const Op *counted_loop_in(const Region *region)
{
    const Op *loop = NULL;
    bool is_one = find_only_loop(region, &loop) && loop;
    return is_one && loop->code == OP_FOR && is_uniform(loop->operands[0]) ? loop : NULL;
}

/* The loop in it that does all its adding, if that is not the innermost. */
static const Op *middle_loop(const Op *outer)
{
    const Region *body = outer->regions[0];
    const Op *middle = counted_loop_in(body);
    bool is_middle = middle && middle->parent == body && has_loops(middle->regions[0]);
    return is_middle && takes_over_carried(middle, outer) ? middle : NULL;
}

typedef struct {
    const Op *outer, *middle;
    Value *count;
} Joining;

static bool join_loops(Rewriter *r, Op *op)
{
    const Joining *j = r->context;
    Builder *b = r->b;
    if (op != j->outer)
        return false;
    Op *loop = ir_begin_for(b, j->count, rewritten_all(r, op->operands + 1, op->result_count));
    loop->as = op->as;
    Value *each = ir_with(b, OP_MAX, j->middle->operands[0], 1);
    Value *slow = ir_divide_by_uniform(b, loop_index(loop), each);
    Value *fast = ir_sub(b, loop_index(loop), ir_mul(b, slow, each));
    replace(r, loop_index(op), slow);
    replace(r, loop_index(j->middle), ir_assume(b, fast, 0, INT32_MAX - 1));
    for (int i = 0; i < op->result_count; i++)
        replace(r, loop_carried(j->middle, i), loop_carried(loop, i));
    for (Op *before = op->regions[0]->first; before != j->middle; before = before->next)
        copy_op(r, before);
    replace_all(r, op->results, ir_end(b, inline_region(r, j->middle->regions[0], NULL)),
                op->result_count);
    return true;
}

static Value *count_of(Builder *b, const Op *loop)
{
    return ir_convert(b, OP_UEXTEND, IR_I64, loop->operands[0]);
}

/* Leaves one loop over all rows, since a batch may be too small to cut. */
static Specialised join_outer_loops(Builder *b, Specialised map)
{
    for (Joining j;
         (j.outer = counted_loop_in(map.draft->regions[0])) && (j.middle = middle_loop(j.outer));) {
        Value *count = count_of(b, j.outer);
        count = ir_mul(b, count, count_of(b, j.middle));
        also(b, &map.holds, ir_with(b, OP_ULE, count, INT32_MAX));
        j.count = ir_assume(b, ir_narrow(b, ir_with(b, OP_UMIN, count, INT32_MAX)), 0, INT32_MAX);
        map.draft = redraft(b, map.draft, join_loops, &j);
    }
    return map;
}

/* Sets the length of a part, and gives the host's test that cutting pays. A power of two of parts
 * most often leaves no turns over. */
static Value *measure_parts(Builder *b, Split *split)
{
    const Op *inner = counted_loop_in(split->loop->regions[0]);
    Value *count = ir_with(b, OP_MIN, count_of(b, split->loop), INT32_MAX);
    Value *turns = inner ? ir_mul(b, count, count_of(b, inner)) : count;
    Value *elements = element_count(b, split->map->operands);
    Value *parts = ir_binary(b, OP_DIV, ir_i64(b, PART_ELEMENTS), ir_with(b, OP_MAX, elements, 1));
    parts = ir_min(b, ir_min(b, parts, count), ir_with(b, OP_DIV, turns, PART_TURNS));
    Value *holds = ir_le(b, ir_i64(b, FEWEST_PARTS), parts);
    also(b, &holds, ir_le(b, ir_i64(b, FEWEST_TURNS), turns));
    also(b, &holds, ir_with(b, OP_ULT, ir_with(b, OP_SUB, elements, 1), MOST_ELEMENTS));
    also(b, &holds, ir_with(b, OP_LE, count_of(b, split->loop), INT32_MAX));
    Value *below = ir_with(b, OP_MAX, ir_with(b, OP_SUB, ir_narrow(b, parts), 1), 1);
    Value *bits = ir_sub(b, ir_i32(b, 32), ir_unary(b, OP_CLZ, below));
    Value *length = ir_binary(b, OP_USHR, ir_narrow(b, count), bits);
    split->length = ir_with(b, OP_MAX, length, 1);
    return holds;
}

/* Whether each subscript is one variable, and some position is in none. */
static bool sums_positions(const Transposition *t, const Tap *tap)
{
    int subscripts = 0;
    bool has_other = false;
    for (int axis = 0; axis < AXES; axis++) {
        subscripts += has_variables(&tap->at[axis].form);
        has_other |= !(t->spare.all >> axis & 1) && t->draft->operands[axis]->facts.high > 1 &&
                     !contains_value(tap->variables, position_in(t, axis));
    }
    return has_other && tap->variables.count == subscripts;
}

/* Gives false where there is nothing to cut. */
static Value *plan_parts(Builder *b, const Op *draft, Split *split)
{
    Specialised normal = join_outer_loops(b, normalise(b, promote_draft(b, (Op *)draft), 0));
    split->map = normal.draft;
    split->loop = counted_loop_in(normal.draft->regions[0]);
    split->accumulations = split->loop ? find_accumulations(b->arena, split->loop) : NULL;
    if (!split->accumulations || !can_split(split->map))
        return ir_bool(b, false);
    Value *has_room = place_parts(b, split);
    /* The planner cuts a `fast for` as it likes, where it has an axis to do so. */
    if (split->loop->as.is_fast && !split->joins_axes)
        return ir_bool(b, false);
    also(b, &normal.holds, has_room);
    return ir_and(b, normal.holds, measure_parts(b, split));
}

void emit_gather(const Transposition *t, Taps taps, Op *draft)
{
    Builder *b = t->v->b;
    Split split = {.has_a_map = true};
    bool may_be_long = !draft->as.operation.is_minor && taps.count == 1 &&
                       sums_positions(t, taps.items[0]) &&
                       region_size(draft->regions[0]) <= MOST_MAP_OPS;
    Value *is_long = may_be_long ? plan_parts(b, draft, &split) : ir_bool(b, false);
    if (is_integer_constant(is_long, 0)) {
        copy_op(&(Rewriter){.b = b}, draft);
        return;
    }
    ir_begin_if(b, ir_not(b, is_long));
    copy_op(&(Rewriter){.b = b}, draft);
    ir_next_region(b, NO_VALUES);
    SplitDrafts drafts = split_loop(b, &split);
    drafts.rest->as.operation.is_minor = true;
    copy_op(&(Rewriter){.b = b}, drafts.parts);
    copy_op(&(Rewriter){.b = b}, drafts.reduction);
    copy_op(&(Rewriter){.b = b}, drafts.rest);
    ir_end(b, NO_VALUES);
}
