/* The least or greatest integer in a rectangle, as an erosion or a dilation takes, is the extreme
 * of its rows' extremes. Storing those costs each element the rectangle's sides, not its area. */
#include "ir/cpu/narrow.h"
#include "ir/folds/grid.h"
#include "ir/passes/passes.h"
#include "ir/passes/rectangles.h"
#include "ir/transform/normalise.h"

enum { SHORTEST_CPU_SIDE = 5, SHORTEST_GPU_SIDE = 9 };

/* What was narrowed to a byte or a short to give `value`; else that itself. */
static const Value *before_narrowing(const Value *value)
{
    const Op *mask = defined_by(value, OP_AND), *down = defined_by(value, OP_SHR);
    const Op *up = down ? defined_by(down->operands[0], OP_SHL) : NULL;
    for (int bits = 8; bits <= 16; bits += 8) {
        if (mask && is_integer_constant(mask->operands[1], (1 << bits) - 1))
            return mask->operands[0];
        if (up && up->operands[1] == down->operands[1] &&
            is_integer_constant(up->operands[1], 32 - bits))
            return up->operands[0];
    }
    return value;
}

static const Op *update_of(const Rectangle *w, int total)
{
    return before_narrowing(w->inner->regions[0]->yields.items[total])->op;
}

static const Value *term_of_total(const Rectangle *w, int total)
{
    const Op *update = update_of(w, total);
    return update->operands[update->operands[0] == loop_carried(w->inner, total)];
}

static int count_uses(const Region *body, const Value *value)
{
    int count = 0;
    REGION_WALK (op, body) {
        for (int i = 0; i < op->operand_count; i++)
            count += op->operands[i] == value;
        for (int i = 0; i < op->region_count; i++)
            LIST_EACH (yield, op->regions[i]->yields)
                count += *yield == value;
    }
    return count;
}

static bool covers(Facts outer, Facts inner)
{
    return outer.low <= inner.low && inner.high <= outer.high;
}

/* Whether nothing but its own update looks at the total, and narrowing never changes it. */
static bool is_extreme(const Rectangle *w, int total)
{
    const Op *update = update_of(w, total);
    Value *carried = loop_carried(w->inner, total);
    if (!update || carried->type != IR_I32 ||
        (update->code != OP_MIN && update->code != OP_MAX && update->code != OP_UMIN &&
         update->code != OP_UMAX))
        return false;
    const Region *body = w->outer->regions[0];
    const Value *next = w->inner->regions[0]->yields.items[total];
    if (next->op != update && (!covers(next->facts, term_of_total(w, total)->facts) ||
                               !covers(next->facts, w->outer->operands[1 + total]->facts)))
        return false;
    for (; next->op != update; next = next->op->operands[0])
        if (count_uses(body, next) != 1)
            return false;
    return (update->operands[0] == carried || update->operands[1] == carried) &&
           count_uses(body, carried) == 1 && count_uses(body, next) == 1 &&
           count_uses(body, loop_carried(w->outer, total)) == 1 &&
           count_uses(body, w->inner->results[total]) == 0;
}

static bool takes_extremes(Arena *arena, const Rectangle *w)
{
    (void)arena;
    REGION_WALK (op, w->outer->regions[0])
        if (op_has(op, EFFECT))
            return false;
    for (int i = 0; i < w->outer->result_count; i++)
        if (!is_extreme(w, i))
            return false;
    return w->across->operands[0]->facts.high >= SHORTEST_GPU_SIDE &&
           w->down->operands[0]->facts.high >= SHORTEST_GPU_SIDE;
}

/* The narrowest that holds every term. */
static MemoryType type_of_terms(const Rectangle *w)
{
    for (MemoryType type = MEMORY_U8; type < MEMORY_I32; type++) {
        bool fits = true, is_signed = type == MEMORY_I8 || type == MEMORY_I16;
        for (int i = 0; i < w->outer->result_count; i++)
            fits &= fits_bits(term_of_total(w, i)->facts, 8 * memory_size(type), is_signed);
        if (fits)
            return type;
    }
    return MEMORY_I32;
}

/* A start that any term replaces, and that takes no more bits than they do. */
static Value *start_of(Builder *b, const Rectangle *w, int total)
{
    Facts terms = term_of_total(w, total)->facts;
    switch (update_of(w, total)->code) {
    case OP_MIN: return ir_i32(b, terms.high);
    case OP_MAX: return ir_i32(b, terms.low);
    case OP_UMIN: return ir_i32(b, terms.low < 0 ? -1 : terms.high);
    default: return ir_i32(b, 0);
    }
}

static Place place_in_rows(const Rectangle *w, Role role, Value *const at[AXES], int total)
{
    MemoryType type = type_of_terms(w);
    int size = memory_size(type);
    Access access = {type, role, size * w->outer->result_count, .offset = size * total};
    return (Place){w->rows, .at = {at[0], at[1], at[2], at[3]}, .access = access};
}

static bool take_first_row(Rewriter *r, Op *op)
{
    const Rectangle *w = r->context;
    Builder *b = r->b;
    if (op->code != OP_FOR)
        return false;
    Values totals = new_values(b, op->result_count);
    for (int i = 0; i < totals.count; i++)
        totals.items[i] = op == w->outer ? start_of(b, w, i) : rewritten(r, op->operands[1 + i]);
    if (op == w->down) {
        replace(r, loop_index(op), ir_i32(b, 0));
        replace_all(r, op->regions[0]->arguments.items + 1, totals.items, totals.count);
        totals = inline_region(r, op->regions[0], NULL);
    } else {
        const Op *loop = ir_begin_for(b, op->operands[0], totals);
        totals.items =
            ir_end(b, inline_region(r, op->regions[0], loop->regions[0]->arguments.items));
    }
    replace_all(r, op->results, totals.items, totals.count);
    return true;
}

static void fill_rows(Builder *b, Rectangle *w, Value *extents[AXES])
{
    Attributes as = w->map->as;
    as.operation.name = arena_format(b->function->module->arena, "%s_extremes", as.operation.name);
    Value *at[AXES];
    ir_begin(b, OP_MAP, (Values){extents, AXES, 0}, &as);
    ir_add_position(b, extents, at);
    Values totals = totals_at(&(Rewriter){.b = b, .hook = take_first_row, .context = w}, w, at);
    for (int i = 0; i < totals.count; i++)
        ir_store(b, place_in_rows(w, ROLE_OUTPUT, at, i), totals.items[i]);
    ir_end(b, NO_VALUES);
}

static bool combine_rows(Rewriter *r, Op *op)
{
    const Rectangle *w = r->context;
    Builder *b = r->b;
    if (op != w->outer)
        return false;
    Value *at[AXES];
    const Op *loop = begin_down_rows(r, w, at);
    Values totals = new_values(b, op->result_count);
    for (int i = 0; i < totals.count; i++) {
        Value *row = ir_load(b, place_in_rows(w, ROLE_MEMORY, at, i));
        totals.items[i] = ir_binary(b, update_of(w, i)->code, loop_carried(loop, i), row);
    }
    replace_all(r, op->results, ir_end(b, totals), totals.count);
    return true;
}

static bool may_take_extremes(const Op *map)
{
    if (!may_have_rectangle(map))
        return false;
    REGION_WALK (op, map->regions[0])
        if ((op->code == OP_MIN || op->code == OP_MAX || op->code == OP_UMIN ||
             op->code == OP_UMAX) &&
            is_in_loop(op))
            return true;
    return false;
}

static bool separate(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    if (!may_take_extremes(op))
        return false;
    Specialised normal = normalise(b, draft_op(r, op), 0);
    Rectangle w = find_rectangle(b->arena, normal.draft, takes_extremes);
    if (!w.map)
        return false;
    explain(b->function, w.outer->location,
            "the extreme of a large window is taken along its rows, and then down them");
    b->location = op->location;
    Value *shortest = ir_select(b, ir_device(b, DEVICE_IS_CPU), ir_i32(b, SHORTEST_CPU_SIDE),
                                ir_i32(b, SHORTEST_GPU_SIDE));
    ir_begin_if(b, ir_not(b, ir_and(b, normal.holds, has_fair_size(b, &w, shortest, shortest))));
    copy_op(r, op);
    ir_next_region(b, NO_VALUES);
    Value *extents[AXES];
    extents_of_rows(b, &w, ir_i32(b, 0), extents);
    int size = memory_size(type_of_terms(&w)) * w.outer->result_count;
    w.rows = ir_name(ir_temporary(b, ir_i32(b, AXES), extents, size), "extremes");
    fill_rows(b, &w, extents);
    copy_op(&(Rewriter){.b = b, .hook = combine_rows, .context = &w}, (Op *)w.map);
    release(b, w.rows);
    ir_end(b, NO_VALUES);
    return true;
}

void separate_extremes(Function *function)
{
    rewrite_if_any(function, may_take_extremes, separate, NULL);
}
