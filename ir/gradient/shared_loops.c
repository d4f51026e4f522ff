/* A loop that many elements repeat alike, such as a row's sum, leaves its map before anything is
 * reversed. Otherwise each element would add to the adjoint of every term, which takes time in the
 * square of the row's length. Sums, minima and maxima along a row become a map of their terms and
 * reductions; the hoist pass takes the rest. */
#include "ir/analysis/variance.h"
#include "ir/gradient/reversal.h"
#include "ir/passes/passes.h"
#include "ir/transform/hoist.h"

enum { FEWEST_TURNS = 16 };

typedef struct {
    Dependence dependence;
    const Op *loop;
    Values totals; /* a stream for each carried value */
} RowLoop;

static const ElementLayout *scalar_layout(Arena *arena, IrType type)
{
    ElementLayout *layout = NEW(arena, ElementLayout);
    layout->size = layout->derivative_size = type_size(type);
    LIST_PUSH(arena, layout->reals, (Real){.type = type});
    return layout;
}

/* The MIN or MAX that updates a carried value, or NULL if it is not one. */
static const Op *extreme_of(const Op *loop, int index)
{
    const Op *marked = defined_by(loop->regions[0]->yields.items[index], OP_SLOPES);
    const Op *op = marked && choice_in_loop(loop, index) ? marked->operands[0]->op : NULL;
    return op && (op->code == OP_MIN || op->code == OP_MAX) ? op : NULL;
}

static bool is_simple_update(const Variance *variance, const Op *loop, int index)
{
    const Op *op = extreme_of(loop, index);
    const Value *carried = loop_carried(loop, index);
    int uses = 0;
    op = op ? op : loop->regions[0]->yields.items[index]->op;
    for (int i = 0; op && i < op->operand_count; i++) {
        bool is_combined = op == extreme_of(loop, index) || op->code == OP_ADD ||
                           (op->code == OP_SUB && i == 0) || (op->code == OP_FMA && i == 2);
        if (op->operands[i] == carried ? !is_combined
                                       : varies(variance, op->operands[i]) & VARIES_STATE)
            return false;
        uses += op->operands[i] == carried;
    }
    return is_float(carried->type) && uses == 1;
}

static bool find_row_loop(Arena *arena, const Op *map, RowLoop *row)
{
    if (map->code != OP_MAP || map->operands[0]->facts.high <= 1)
        return false;
    *row = (RowLoop){.dependence = find_dependence(arena, map)};
    Variance variance = find_variance(arena, map);
    REGION_EACH (op, map->regions[0]) {
        int axes = axes_behind(&row->dependence, op);
        bool suits = op->code == OP_FOR && op->result_count && axes &&
                     !(axes & (PINNED | VARIES_X)) && is_uniform(op->operands[0]) &&
                     op->operands[0]->facts.high >= FEWEST_TURNS;
        for (int i = 0; suits && i < op->result_count; i++)
            suits = is_simple_update(&variance, op, i);
        row->loop = op;
        if (suits)
            return true;
    }
    return false;
}

bool has_row_loop(Arena *arena, const Op *op)
{
    return find_row_loop(arena, op, &(RowLoop){0});
}

static Value *new_scalars(Builder *b, Value *const extents[AXES], const Value *like)
{
    Value *stream = ir_temporary(b, ir_i32(b, AXES), extents, type_size(like->type));
    stream->op->as.stream.layout = scalar_layout(b->function->module->arena, like->type);
    return ir_name(stream, like->name);
}

static Place scalar_place(Value *stream, Value *const at[AXES], Role role)
{
    const ElementLayout *layout = stream->op->as.stream.layout;
    return real_place(stream, at, layout, layout->reals.items, role);
}

static Value *combined(Builder *b, const Op *loop, int index, Value *earlier, Value *later)
{
    const Op *extreme = extreme_of(loop, index);
    if (!extreme)
        return ir_add(b, earlier, later);
    return choice_in_loop(loop, index)->operands[1] == loop_carried(loop, index)
               ? ir_extreme(b, extreme->code, earlier, later)
               : ir_extreme(b, extreme->code, later, earlier);
}

static void store_terms(const Rewriter *host, const RowLoop *row, Value *const extents[AXES],
                        Values terms)
{
    Builder *b = host->b;
    const Op *map = row->dependence.map, *loop = row->loop;
    Value *position[AXES];
    Rewriter r = {.b = b, .outer = host};
    begin_map_over(b, map->as.operation.name, extents, position);
    replace_all(&r, map->regions[0]->arguments.items, position, AXES);
    for (Op *op = map->regions[0]->first; op != loop; op = op->next)
        if (!(axes_behind(&row->dependence, op) & ~axes_behind(&row->dependence, loop)))
            copy_op(&r, op);
    replace(&r, loop_index(loop), position[0]);
    for (int i = 0; i < terms.count; i++)
        replace(&r, loop_carried(loop, i), ir_float(b, loop->results[i]->type, -0.0));
    Values sums = inline_region(&r, loop->regions[0], NULL);
    for (int i = 0; i < terms.count; i++) {
        const Op *extreme = extreme_of(loop, i);
        ir_store(b, scalar_place(terms.items[i], position, ROLE_OUTPUT),
                 extreme ? rewritten(
                               &r, extreme->operands[extreme->operands[0] == loop_carried(loop, i)])
                         : sums.items[i]);
    }
    ir_end(b, NO_VALUES);
}

static Value *reduce_terms(Builder *b, const RowLoop *row, int index, Value *const extents[AXES],
                           Value *terms)
{
    const Value *result = row->loop->results[index];
    Value *rows[] = {ir_i32(b, 1), extents[1], extents[2], extents[3]}, *position[AXES];
    Value *totals = new_scalars(b, rows, result);
    begin_reduction(b, row->dependence.map->as.operation.name, extents, rows, position);
    ir_next_region(b, VALUES(ir_load(b, scalar_place(terms, position, ROLE_INPUT))));
    Value *earlier = ir_add_argument(b, result->type, 0),
          *later = ir_add_argument(b, result->type, 0);
    ir_next_region(b, VALUES(combined(b, row->loop, index, earlier, later)));
    ir_add_position(b, rows, position);
    ir_store(b, scalar_place(totals, position, ROLE_OUTPUT), ir_add_argument(b, result->type, 0));
    ir_end(b, NO_VALUES);
    return totals;
}

static bool load_totals(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    const RowLoop *row = r->context;
    Value *at[AXES] = {0};
    if (op != row->loop)
        return false;
    for (int axis = 0; axis < AXES; axis++)
        if (axes_behind(&row->dependence, op) >> axis & 1)
            at[axis] = rewritten(r, op->parent->arguments.items[axis]);
    Value *has_turns = ir_with(b, OP_NE, rewritten(r, op->operands[0]), 0);
    for (int i = 0; i < op->result_count; i++) {
        Value *initial = rewritten(r, op->operands[i + 1]);
        Value *total = ir_load(b, scalar_place(row->totals.items[i], at, ROLE_INPUT));
        replace(r, op->results[i],
                ir_select(b, has_turns, combined(b, op, i, initial, total), initial));
    }
    return true;
}

static bool take_out_row_loop(Rewriter *r, Op *map)
{
    Builder *b = r->b;
    RowLoop row;
    if (!find_row_loop(b->arena, map, &row))
        return false;
    Value **extents = rewritten_all(r, map->operands, AXES).items;
    Value *count = ir_assume(b, rewritten(r, row.loop->operands[0]), 0, INT32_MAX), *turns = count;
    for (int axis = 0; axis < AXES; axis++) {
        if (axes_behind(&row.dependence, row.loop) >> axis & 1)
            continue;
        /* A gather may be empty if the map is. */
        if (extents[axis] != count)
            turns = ir_select(b, ir_with(b, OP_NE, extents[axis], 0), turns, ir_i32(b, 0));
        extents[axis] = ir_i32(b, 1);
    }
    extents[0] = turns;
    b->location = row.loop->location;
    Values terms = {0};
    for (int i = 0; i < row.loop->result_count; i++)
        LIST_PUSH(b->arena, terms, new_scalars(b, extents, row.loop->results[i]));
    store_terms(r, &row, extents, terms);
    b->location = row.loop->location;
    for (int i = 0; i < terms.count; i++)
        LIST_PUSH(b->arena, row.totals, reduce_terms(b, &row, i, extents, terms.items[i]));
    Rewriter inner = {.b = b, .hook = load_totals, .context = &row, .outer = r};
    copy_op(&inner, map);
    replace_all(r, map->results, rewritten_all(&inner, map->results, map->result_count).items,
                map->result_count);
    return *(bool *)r->context = true;
}

void take_out_shared_loops(Function *primal)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        rewrite_function(primal, take_out_row_loop, &has_changed);
    }
    hoist_loops(primal);
    REGION_WALK (op, primal->body) {
        Op *made =
            op->code == OP_STORE ? defined_by(op->operands[ACCESS_STREAM], OP_TEMPORARY) : NULL;
        if (made && !made->as.stream.layout && is_float(op->operands[ACCESS_VALUE]->type))
            made->as.stream.layout =
                scalar_layout(primal->module->arena, op->operands[ACCESS_VALUE]->type);
    }
}
