/* An integer sum over a large window costs each element the window's area. Scanning each row of the
 * terms first leaves two loads for each of its rows; since integers wrap, that is exact. */
#include "ir/cpu/windows.h"
#include "ir/folds/grid.h"
#include "ir/passes/passes.h"
#include "ir/plan/options.h"
#include "ir/streams.h"
#include "ir/transform/normalise.h"
#include "ir/transform/recompute.h"

enum { NARROWEST = 17, FEWEST_ROWS = 5, MOST_SUMS = 4, MOST_OPS = 400, LONGEST_SIDE = 1 << 28 };

typedef struct {
    const Op *map, *outer, *inner;
    const Op *across, *down; /* the same two loops */
    Value *prefixes;
} Window;

/* The loop that is all that `outer` does to its sums, or NULL. */
static const Op *only_inner_loop(const Op *outer)
{
    const Region *body = outer->regions[0];
    const Op *inner = outer->result_count ? defined_by(body->yields.items[0], OP_FOR) : NULL;
    if (!inner || inner->parent != body || inner->result_count != outer->result_count ||
        !is_uniform(inner->operands[0]) || !is_uniform(outer->operands[0]))
        return NULL;
    for (int i = 0; i < outer->result_count; i++)
        if (body->yields.items[i] != inner->results[i] ||
            inner->operands[1 + i] != loop_carried(outer, i))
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

static Window find_large_window(Arena *arena, const Op *map)
{
    REGION_EACH (outer, map->regions[0]) {
        const Op *inner = outer->code == OP_FOR ? only_inner_loop(outer) : NULL;
        if (!inner || outer->result_count > MOST_SUMS || !only_adds(arena, outer) ||
            !stands_alone(outer))
            continue;
        for (int turned = 0; turned < 2; turned++) {
            Window w = {map, outer, inner, turned ? outer : inner, turned ? inner : outer, NULL};
            if (w.across->operands[0]->facts.high >= NARROWEST &&
                slides_along(arena, map, outer, w.across, 0) &&
                slides_along(arena, map, outer, w.down, 1))
                return w;
        }
    }
    return (Window){0};
}

static bool take_first_turn(Rewriter *r, Op *op)
{
    if (op->code != OP_FOR)
        return false;
    LIST_EACH (argument, op->regions[0]->arguments)
        replace(r, *argument, ir_i32(r->b, 0));
    replace_all(r, op->results, inline_region(r, op->regions[0], NULL).items, op->result_count);
    return true;
}

static Values terms_at(Builder *b, const Window *w, Value *const position[AXES])
{
    Rewriter r = {.b = b, .hook = take_first_turn};
    replace_all(&r, w->map->regions[0]->arguments.items, position, AXES);
    for (Op *op = w->map->regions[0]->first; op != w->outer; op = op->next)
        if (op_has(op, PURE) && is_at_hand(w->outer, op->results[0]))
            copy_op(&r, op);
    rewrite_op(&r, (Op *)w->outer);
    return rewritten_all(&r, w->outer->results, w->outer->result_count);
}

static Place place_of_prefix(const Window *w, Role role, Value *const at[AXES], int sum)
{
    Access access = {MEMORY_I32, role, 4 * w->outer->result_count, .offset = 4 * sum};
    return (Place){w->prefixes, .at = {at[0], at[1], at[2], at[3]}, .access = access};
}

/* Each term lies one to the right of its place. The first of a row cancels, whatever it is. */
static void scan_terms(Builder *b, const Window *w, Value *const extents[AXES])
{
    int count = w->outer->result_count;
    Attributes as = w->map->as;
    as.operation.name = arena_format(b->function->module->arena, "%s_prefixes", as.operation.name);
    Value *at[AXES];
    ir_begin(b, OP_SCAN, (Values){(Value **)extents, AXES, 0}, &as);
    ir_add_position(b, extents, at);
    at[0] = ir_with(b, OP_MAX, ir_with(b, OP_SUB, at[0], 1), 0);
    ir_next_region(b, terms_at(b, w, at));
    Values sums = new_values(b, count);
    LIST_EACH (left, sums)
        *left = ir_add_argument(b, IR_I32, 0);
    for (int i = 0; i < count; i++)
        ir_add_argument(b, IR_I32, 0);
    for (int i = 0; i < count; i++)
        sums.items[i] = ir_add(b, sums.items[i], b->region->arguments.items[count + i]);
    ir_next_region(b, sums);
    ir_add_position(b, extents, at);
    LIST_EACH (sum, sums)
        *sum = ir_add_argument(b, IR_I32, 0);
    for (int i = 0; i < count; i++)
        ir_store(b, place_of_prefix(w, ROLE_OUTPUT, at, i), sums.items[i]);
    ir_end(b, NO_VALUES);
}

static bool subtract_prefixes(Rewriter *r, Op *op)
{
    const Window *w = r->context;
    Builder *b = r->b;
    if (op != w->outer)
        return false;
    Values sums = rewritten_all(r, op->operands + 1, op->result_count);
    const Op *loop = ir_begin_for(b, w->down->operands[0], sums);
    Value **at = rewritten_all(r, w->map->regions[0]->arguments.items, AXES).items;
    at[1] = ir_add(b, at[1], loop_index(loop));
    Value *ends[] = {ir_add(b, at[0], w->across->operands[0]), at[0]};
    for (int i = 0; i < sums.count; i++) {
        sums.items[i] = loop_carried(loop, i);
        for (int end = 0; end < 2; end++) {
            at[0] = ends[end];
            Value *prefix = ir_load(b, place_of_prefix(w, ROLE_MEMORY, at, i));
            sums.items[i] = ir_binary(b, end ? OP_SUB : OP_ADD, sums.items[i], prefix);
        }
    }
    replace_all(r, op->results, ir_end(b, sums), sums.count);
    return true;
}

static Value *lies_between(Builder *b, Value *x, int least, Value *most)
{
    Value *is_above_least = ir_le(b, ir_i32(b, least), x);
    return ir_and(b, is_above_least, ir_le(b, x, most));
}

/* The prefixes cover the output and a window more, which must stay the lesser part. */
static Value *is_worthwhile(Builder *b, const Window *w)
{
    bool is_eager = schedule_option(b, "eager", 0);
    Value *const *extents = w->map->operands, *longest = ir_i32(b, LONGEST_SIDE);
    Value *holds = is_above(b, element_count(b, extents), 0);
    for (int axis = 0; axis < 2; axis++) {
        Value *turns = (axis ? w->down : w->across)->operands[0];
        int fewest = is_eager ? 1 : axis ? FEWEST_ROWS : NARROWEST;
        also(b, &holds, lies_between(b, extents[axis], 1, longest));
        also(b, &holds, lies_between(b, turns, fewest, is_eager ? longest : extents[axis]));
    }
    return holds;
}

static bool has_nested_sums(const Op *map)
{
    if (map->code != OP_MAP || map->result_count || region_size(map->regions[0]) > MOST_OPS)
        return false;
    REGION_WALK (op, map->regions[0])
        if (is_loop(op) && is_in_loop(op) && op->result_count &&
            op->results[op->result_count - 1]->type == IR_I32)
            return true;
    return false;
}

static bool scan_window(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    if (!has_nested_sums(op))
        return false;
    Specialised normal = normalise(b, draft_op(r, op), 0);
    Window w = find_large_window(b->arena, normal.draft);
    if (!w.map)
        return false;
    explain(b->function, w.outer->location,
            "a window of %d columns or more is summed from scans of its rows", NARROWEST);
    b->location = op->location;
    ir_begin_if(b, ir_not(b, ir_and(b, normal.holds, is_worthwhile(b, &w))));
    copy_op(r, op);
    ir_next_region(b, NO_VALUES);
    Value *const *own = w.map->operands;
    Value *extents[] = {ir_add(b, own[0], w.across->operands[0]), NULL, own[2], own[3]};
    extents[1] = ir_with(b, OP_SUB, ir_add(b, own[1], w.down->operands[0]), 1);
    for (int axis = 0; axis < 2; axis++)
        extents[axis] = ir_assume(b, extents[axis], 0, INT32_MAX);
    w.prefixes = ir_temporary(b, ir_i32(b, AXES), extents, 4 * w.outer->result_count);
    ir_name(w.prefixes, "prefixes");
    scan_terms(b, &w, extents);
    copy_op(&(Rewriter){.b = b, .hook = subtract_prefixes, .context = &w}, (Op *)w.map);
    release(b, w.prefixes);
    ir_end(b, NO_VALUES);
    return true;
}

void scan_windows(Function *function)
{
    REGION_WALK (op, function->body) {
        if (has_nested_sums(op)) {
            rewrite_function(function, scan_window, NULL);
            return;
        }
    }
}
