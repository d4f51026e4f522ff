/* An integer sum over a large window costs each element the window's area. Scanning each row of the
 * terms first leaves two loads for each of its rows; since integers wrap, that is exact. */
#include "ir/cpu/windows.h"
#include "ir/folds/grid.h"
#include "ir/passes/passes.h"
#include "ir/passes/rectangles.h"
#include "ir/transform/normalise.h"

enum { NARROWEST = 17, FEWEST_ROWS = 5 };

static bool is_wide_sum(Arena *arena, const Rectangle *w)
{
    return w->across->operands[0]->facts.high >= NARROWEST && only_adds(arena, w->outer);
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

static Place place_of_prefix(const Rectangle *w, Role role, Value *const at[AXES], int sum)
{
    Access access = {MEMORY_I32, role, 4 * w->outer->result_count, .offset = 4 * sum};
    return (Place){w->rows, .at = {at[0], at[1], at[2], at[3]}, .access = access};
}

/* Each term lies one to the right of its place. The first of a row cancels, whatever it is. */
static void scan_terms(Builder *b, const Rectangle *w, Value *const extents[AXES])
{
    int count = w->outer->result_count;
    Attributes as = w->map->as;
    as.operation.name = arena_format(b->function->module->arena, "%s_prefixes", as.operation.name);
    Value *at[AXES];
    ir_begin(b, OP_SCAN, (Values){(Value **)extents, AXES, 0}, &as);
    ir_add_position(b, extents, at);
    at[0] = ir_with(b, OP_MAX, ir_with(b, OP_SUB, at[0], 1), 0);
    ir_next_region(b, totals_at(&(Rewriter){.b = b, .hook = take_first_turn}, w, at));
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
    const Rectangle *w = r->context;
    Builder *b = r->b;
    if (op != w->outer)
        return false;
    Value *at[AXES];
    const Op *loop = begin_down_rows(r, w, at);
    Values sums = new_values(b, op->result_count);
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

static bool scan_window(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    if (!may_have_rectangle(op))
        return false;
    Specialised normal = normalise(b, draft_op(r, op), 0);
    Rectangle w = find_rectangle(b->arena, normal.draft, is_wide_sum);
    if (!w.map)
        return false;
    explain(b->function, w.outer->location,
            "a window of %d columns or more is summed from scans of its rows", NARROWEST);
    b->location = op->location;
    Value *pays = has_fair_size(b, &w, ir_i32(b, NARROWEST), ir_i32(b, FEWEST_ROWS));
    ir_begin_if(b, ir_not(b, ir_and(b, normal.holds, pays)));
    copy_op(r, op);
    ir_next_region(b, NO_VALUES);
    Value *extents[AXES];
    extents_of_rows(b, &w, w.across->operands[0], extents);
    w.rows = ir_temporary(b, ir_i32(b, AXES), extents, 4 * w.outer->result_count);
    ir_name(w.rows, "prefixes");
    scan_terms(b, &w, extents);
    copy_op(&(Rewriter){.b = b, .hook = subtract_prefixes, .context = &w}, (Op *)w.map);
    release(b, w.rows);
    ir_end(b, NO_VALUES);
    return true;
}

void scan_windows(Function *function)
{
    rewrite_if_any(function, may_have_rectangle, scan_window, NULL);
}
