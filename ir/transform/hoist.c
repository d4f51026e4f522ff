/* The new operation repeats all that comes before the loop and follows from no other axes; what the
 * loop does not need of that is left to the removal of dead code. */
#include "ir/transform/hoist.h"
#include "ir/analysis/variance.h"

int axes_behind(const Dependence *dependence, const Op *op)
{
    return *(const int *)map_get(&dependence->masks, op);
}

static int axes_of_values(const Dependence *dependence, Value *const *values, int count)
{
    int mask = 0;
    for (int i = 0; i < count; i++)
        if (values[i]->region == dependence->map->regions[0])
            mask |= values[i]->op ? axes_behind(dependence, values[i]->op) : 1 << values[i]->index;
    return mask;
}

static bool is_pinned(const Op *op, const Op *top)
{
    if (op->code == OP_ARRAY)
        return op == top && !is_table_use(op);
    if (op->code == OP_LOAD)
        return op->as.access.role == ROLE_OUTPUT;
    return op->code == OP_READ || (op_has(op, EFFECT) && op->code != OP_SET);
}

static int find_axes(const Dependence *dependence, const Op *op, const Op *top)
{
    int mask = axes_of_values(dependence, op->operands, op->operand_count);
    for (int i = 0; i < op->region_count; i++) {
        const Region *region = op->regions[i];
        mask |= axes_of_values(dependence, region->yields.items, region->yields.count);
        REGION_EACH (inner, region)
            mask |= find_axes(dependence, inner, top);
    }
    return mask | (is_pinned(op, top) ? PINNED : 0);
}

Dependence find_dependence(Arena *arena, const Op *map)
{
    Dependence dependence = {.map = map};
    REGION_EACH (op, map->regions[0]) {
        int mask = find_axes(&dependence, op, op);
        map_set(arena, &dependence.masks, op, arena_copy(arena, &mask, sizeof mask));
    }
    return dependence;
}

static bool uses_only_host_and(const Region *own, Value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (!is_uniform(values[i]) && !is_defined_in(values[i], own))
            return false;
    return true;
}

static bool stands_alone(const Region *own, const Region *region)
{
    bool does = uses_only_host_and(own, region->yields.items, region->yields.count);
    REGION_EACH (op, region) {
        does &= uses_only_host_and(own, op->operands, op->operand_count);
        for (int i = 0; i < op->region_count; i++)
            does &= stands_alone(own, op->regions[i]);
    }
    return does;
}

static const Op *update_of(const Op *loop, int index)
{
    return loop->regions[0]->yields.items[index]->op;
}

const Accumulation *find_reduction(Arena *arena, const Op *loop)
{
    if (loop->code != OP_FOR || !is_uniform(loop->operands[0]) || loop->operands[0]->facts.low < 0)
        return NULL;
    const Accumulation *found = find_accumulations(arena, loop);
    for (int i = 0; found && i < loop->result_count; i++) {
        Opcode code = found[i].combine;
        bool rounds = is_float(loop->results[i]->type) && code != OP_MIN && code != OP_MAX;
        const Region *own = code == OP_COMBINE ? update_of(loop, i)->regions[0] : NULL;
        if (own ? !stands_alone(own, own) : rounds && !loop->as.is_fast)
            return NULL;
    }
    return found;
}

/* A counter is a sum of its steps. */
static Opcode combination(const Hoist *hoist, int index)
{
    return hoist->accumulations[index].step ? OP_ADD : hoist->accumulations[index].combine;
}

typedef struct {
    const Hoist *hoist;
    Rewriter *host;
    int mask;
    Value *extents[AXES]; /* of the temporaries */
    Values temporaries;   /* one for each result */
} Hoister;

static Place result_place(const Hoister *h, int index, Role role, Value *const at[AXES])
{
    IrType type = h->hoist->loop->results[index]->type;
    MemoryType stored = memory_type_of(type == IR_BOOL ? IR_I32 : type);
    return (Place){.stream = h->temporaries.items[index],
                   .at = {at[0], at[1], at[2], at[3]},
                   .access = {.type = stored, .role = role, .element_size = memory_size(stored)}};
}

static void store_results(const Hoister *h, Value *const position[AXES], Value *const *results)
{
    Builder *b = h->host->b;
    for (int i = 0; i < h->temporaries.count; i++)
        ir_store(b, result_place(h, i, ROLE_OUTPUT, position), ir_as_number(b, results[i]));
}

/* Opens the new operation, and copies into it what the loop may need. */
static void begin_operation(const Hoister *h, Rewriter *r, Opcode code, Values operands,
                            Value *position[AXES])
{
    const Hoist *hoist = h->hoist;
    const Op *map = hoist->dependence.map;
    Builder *b = r->b;
    Attributes as = {0};
    as.operation.name = arena_format(b->function->module->arena, "%s_loop%d",
                                     map->as.operation.name, location_line(hoist->loop->location));
    b->location = hoist->loop->location;
    ir_begin(b, code, operands, &as);
    ir_add_position(b, operands.items, position);
    for (int axis = 0; axis < AXES; axis++)
        if (h->mask >> axis & 1)
            replace(r, map->regions[0]->arguments.items[axis], position[hoist->axis[axis]]);
    for (Op *op = map->regions[0]->first; op != hoist->loop; op = op->next)
        if (!(axes_behind(&hoist->dependence, op) & ~h->mask))
            copy_op(r, op);
}

static void emit_map(const Hoister *h, Value *has_elements)
{
    Builder *b = h->host->b;
    Rewriter r = {.b = b, .outer = h->host};
    Op *loop = h->hoist->loop;
    Value *position[AXES];
    ir_begin_if(b, has_elements);
    begin_operation(h, &r, OP_MAP, (Values){(Value **)h->extents, AXES, 0}, position);
    copy_op(&r, loop);
    store_results(h, position, rewritten_all(&r, loop->results, loop->result_count).items);
    ir_end(b, NO_VALUES);
    ir_end(b, NO_VALUES);
}

static Value **add_tuple(Builder *b, const Op *loop)
{
    Value **tuple = NEW_ARRAY(b->arena, Value *, loop->result_count);
    for (int i = 0; i < loop->result_count; i++)
        tuple[i] = ir_add_argument(b, loop->results[i]->type, 0);
    return tuple;
}

static Values combine_tuples(const Hoister *h, Value *const *left, Value *const *right)
{
    Builder *b = h->host->b;
    const Op *loop = h->hoist->loop;
    Rewriter r = {.b = b, .outer = h->host};
    Values combined = {NEW_ARRAY(b->arena, Value *, loop->result_count), loop->result_count, 0};
    for (int i = 0; i < loop->result_count; i++) {
        const Op *update = update_of(loop, i);
        if (combination(h->hoist, i) != OP_COMBINE) {
            combined.items[i] = ir_binary(b, combination(h->hoist, i), left[i], right[i]);
        } else if (!combined.items[i]) {
            Value *const *arguments = update->regions[0]->arguments.items;
            for (int k = 0; k < update->result_count; k++) {
                replace(&r, arguments[k], left[update->operands[k]->index - 1]);
                replace(&r, arguments[update->result_count + k],
                        right[update->operands[k]->index - 1]);
            }
            Values yields = inline_region(&r, update->regions[0], NULL);
            for (int k = 0; k < yields.count; k++)
                combined.items[update->operands[k]->index - 1] = yields.items[k];
        }
    }
    return combined;
}

/* Gives its terms: what it leaves in accumulators that start empty. */
static Values run_turn(Rewriter *r, const Hoist *hoist, Value *turn)
{
    Builder *b = r->b;
    const Op *loop = hoist->loop;
    replace(r, loop_index(loop), turn);
    for (int i = 0; i < loop->result_count; i++) {
        Value *step = hoist->accumulations[i].step, *start = rewritten(r, loop->operands[i + 1]);
        if (step) {
            Value *turns = step->type == IR_I64 ? ir_extend(b, turn) : turn;
            start = ir_add(b, start, ir_mul(b, rewritten(r, step), turns));
        } else if (combination(hoist, i) != OP_COMBINE) {
            start = identity_of(b, combination(hoist, i), start->type);
        }
        replace(r, loop_carried(loop, i), start);
    }
    REGION_EACH (op, loop->regions[0]) {
        if (op->code == OP_COMBINE)
            replace_all(r, op->results,
                        rewritten_all(r, op->operands + op->result_count, op->result_count).items,
                        op->result_count);
        else
            copy_op(r, op);
    }
    Values terms = rewritten_all(r, loop->regions[0]->yields.items, loop->result_count);
    for (int i = 0; i < terms.count; i++)
        if (hoist->accumulations[i].step)
            terms.items[i] = rewritten(r, hoist->accumulations[i].step);
    return terms;
}

static void emit_reduction(const Hoister *h, Value *has_elements)
{
    Builder *b = h->host->b;
    Rewriter r = {.b = b, .outer = h->host};
    const Op *loop = h->hoist->loop;
    Value *operands[2 * AXES], *position[AXES];
    for (int axis = 0; axis < AXES; axis++)
        operands[axis] = operands[AXES + axis] = h->extents[axis];
    operands[h->hoist->turn_axis] =
        ir_select(b, has_elements, rewritten(&r, loop->operands[0]), ir_i32(b, 0));
    begin_operation(h, &r, OP_REDUCE, (Values){operands, 2 * AXES, 0}, position);
    Values terms = run_turn(&r, h->hoist, position[h->hoist->turn_axis]);
    b->location = loop->location;
    ir_next_region(b, terms);
    Value **left = add_tuple(b, loop), **right = add_tuple(b, loop);
    ir_next_region(b, combine_tuples(h, left, right));
    ir_add_position(b, operands + AXES, position);
    store_results(h, position, add_tuple(b, loop));
    ir_end(b, NO_VALUES);
}

static bool load_results(Rewriter *r, Op *op)
{
    const Hoister *h = r->context;
    const Hoist *hoist = h->hoist;
    Builder *b = r->b;
    if (op != hoist->loop)
        return false;
    Value *at[AXES] = {0};
    for (int axis = 0; axis < AXES; axis++)
        if (h->mask >> axis & 1)
            at[hoist->axis[axis]] = rewritten(r, op->parent->arguments.items[axis]);
    for (int i = 0; i < op->result_count; i++) {
        Value *result = ir_load(b, result_place(h, i, ROLE_MEMORY, at));
        result = ir_from_number(b, result, op->results[i]->type);
        if (hoist->turn_axis != AS_MAP) {
            Value *initial = rewritten(r, op->operands[i + 1]);
            if (combination(hoist, i) != OP_COMBINE)
                result = ir_binary(b, combination(hoist, i), initial, result);
            Value *has_turns = ir_with(b, OP_NE, rewritten(r, op->operands[0]), 0);
            result = ir_select(b, has_turns, result, initial);
        }
        replace(r, op->results[i], ir_name(result, op->results[i]->name));
    }
    return true;
}

void hoist_loop(Rewriter *r, const Hoist *hoist)
{
    Builder *b = r->b;
    Op *map = (Op *)hoist->dependence.map;
    const Op *loop = hoist->loop;
    Value *one = ir_i32(b, 1), *has_elements = ir_bool(b, true);
    Hoister h = {hoist, r, axes_behind(&hoist->dependence, loop), .extents = {one, one, one, one}};
    int rank = 1;
    for (int axis = 0; axis < AXES; axis++) {
        Value *extent = rewritten(r, map->operands[axis]);
        if (h.mask >> axis & 1) {
            h.extents[hoist->axis[axis]] = extent;
            rank = hoist->axis[axis] + 1;
        } else {
            has_elements = ir_and(b, has_elements, ir_with(b, OP_NE, extent, 0));
        }
    }
    for (int i = 0; i < loop->result_count; i++) {
        int size = type_size(loop->results[i]->type) == 8 ? 8 : 4;
        Value *temporary = ir_temporary(b, ir_i32(b, rank), h.extents, size);
        LIST_PUSH(b->arena, h.temporaries, ir_name(temporary, loop->results[i]->name));
    }
    (hoist->turn_axis == AS_MAP ? emit_map : emit_reduction)(&h, has_elements);
    Rewriter inner = {.b = b, .hook = load_results, .context = &h, .outer = r};
    copy_op(&inner, map);
    replace_all(r, map->results, rewritten_all(&inner, map->results, map->result_count).items,
                map->result_count);
    LIST_EACH (temporary, h.temporaries)
        ir_effect(b, OP_RELEASE, VALUES(*temporary), NULL);
}
