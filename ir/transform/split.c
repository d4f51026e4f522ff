/* A part is the whole map again, without its stores and with a stretch of the loop. What the loop
 * does not need of that is dead code. */
#include "ir/transform/split.h"
#include "ir/analysis/variance.h"
#include "ir/transform/assumptions.h"
#include "ir/transform/promote.h"

typedef struct {
    const Split *split;
    Builder *b;
    Value *extents[2 * AXES]; /* of the parts, then of their totals */
    Values empty;             /* the identity of each accumulator */
    LIST(Opcode) combines;
    Values totals;    /* a temporary for each accumulator, with the map's extents */
    Value *part;      /* the number of the one being built */
    Values variables; /* that take its results */
} Splitter;

bool can_split(const Op *map)
{
    REGION_WALK (op, map->regions[0])
        if (op->code == OP_READ ||
            (op_has(op, EFFECT) && op->code != OP_STORE && op->code != OP_SET))
            return false;
    return true;
}

Value *place_parts(Builder *b, Split *split)
{
    Variance variance = find_variance(b->arena, split->map);
    int followed = 0, apart = 0; /* bit a: some load follows one of axes a and a + 1 alone */
    REGION_WALK (op, split->loop->regions[0]) {
        int axes = op->code == OP_LOAD ? varies(&variance, op->results[0]) & VARIES_POSITION : 0;
        followed |= axes;
        apart |= axes ^ axes >> 1;
    }
    for (split->axis = 1; followed >> split->axis;)
        split->axis++;
    if (split->axis < AXES)
        return ir_with(b, OP_EQ, split->map->operands[AXES - 1], 1);
    split->axis = AXES - 1;
    split->joined = __builtin_ctz(~(unsigned)apart);
    split->joins_axes = split->joined < AXES - 1;
    return ir_bool(b, split->joins_axes);
}

/* A bool is kept as an i32. */
static Place element_place(Value *stream, IrType type, Role role, Value *const at[AXES])
{
    MemoryType stored = memory_type_of(type == IR_BOOL ? IR_I32 : type);
    return (Place){.stream = stream,
                   .at = {at[0], at[1], at[2], at[3]},
                   .access = {.type = stored, .role = role, .element_size = memory_size(stored)}};
}

static Values new_tuple(const Splitter *s)
{
    return (Values){NEW_ARRAY(s->b->arena, Value *, s->empty.count), 0, s->empty.count};
}

static Values new_temporaries(const Splitter *s, Value *const extents[AXES], const char *name)
{
    Values streams = new_tuple(s);
    LIST_EACH (like, s->empty) {
        int size = (*like)->type == IR_BOOL ? 4 : type_size((*like)->type);
        LIST_PUSH(s->b->arena, streams,
                  ir_name(ir_temporary(s->b, ir_i32(s->b, AXES), extents, size), name));
    }
    return streams;
}

static void store_tuple(Builder *b, Values streams, Value *const at[AXES], Values tuple)
{
    for (int i = 0; i < tuple.count; i++) {
        Value *value = tuple.items[i];
        if (value->type == IR_BOOL)
            value = ir_select(b, value, ir_i32(b, 1), ir_i32(b, 0));
        ir_store(b, element_place(streams.items[i], value->type, ROLE_OUTPUT, at), value);
    }
}

static Values load_tuple(const Splitter *s, Values streams, Value *const at[AXES])
{
    Values tuple = new_tuple(s);
    for (int i = 0; i < streams.count; i++) {
        IrType type = s->empty.items[i]->type;
        Value *value = ir_load(s->b, element_place(streams.items[i], type, ROLE_INPUT, at));
        LIST_PUSH(s->b->arena, tuple, type == IR_BOOL ? ir_with(s->b, OP_NE, value, 0) : value);
    }
    return tuple;
}

static Value *counter_after(Rewriter *r, const Split *split, int index, Value *turns)
{
    Value *step = rewritten(r, split->accumulations[index].step);
    Value *moved = ir_mul(r->b, step, step->type == IR_I64 ? ir_extend(r->b, turns) : turns);
    return ir_add(r->b, rewritten(r, split->loop->operands[index + 1]), moved);
}

/* Runs turn `turn` on the accumulators alone. */
static Values run_turn(Rewriter *r, const Split *split, Value *turn, Value *const *accumulators)
{
    const Op *loop = split->loop;
    Values next = {0};
    replace(r, loop_index(loop), turn);
    for (int i = 0; i < loop->result_count; i++)
        replace(r, loop_carried(loop, i),
                split->accumulations[i].step ? counter_after(r, split, i, turn) : *accumulators++);
    Values yields = inline_region(r, loop->regions[0], NULL);
    for (int i = 0; i < loop->result_count; i++)
        if (!split->accumulations[i].step)
            LIST_PUSH(r->b->arena, next, yields.items[i]);
    return next;
}

static Value **run_turns(Rewriter *r, const Split *split, Value *first, Value *count,
                         Values initial)
{
    Op *turns = ir_begin_for(r->b, count, initial);
    /* What is left over is not split again. */
    turns->as.is_fast = split->loop->as.is_fast && count == split->length;
    Value *turn = ir_add(r->b, first, loop_index(turns));
    return ir_end(r->b, run_turn(r, split, turn, turns->regions[0]->arguments.items + 1));
}

static Value **run_part(Rewriter *r, const Splitter *s)
{
    Value *length = s->split->length;
    return length ? run_turns(r, s->split, ir_mul(r->b, s->part, length), length, s->empty)
                  : run_turn(r, s->split, s->part, s->empty.items).items;
}

static bool copy_for_part(Rewriter *r, Op *op)
{
    const Splitter *s = r->context;
    if (op->code == OP_LOAD && op->as.access.role == ROLE_OUTPUT) {
        Place place = rewritten_place(r, op);
        place.access.role = ROLE_INPUT;
        replace(r, op->results[0], ir_load(r->b, place));
        return true;
    }
    if (op != s->split->loop)
        return op->code == OP_STORE;
    Value **results = run_part(r, s);
    for (int i = 0; i < s->variables.count; i++)
        ir_set_variable(r->b, s->variables.items[i], results[i]);
    for (int i = 0; i < op->result_count; i++)
        replace(r, op->results[i], rewritten(r, op->operands[i + 1]));
    return true;
}

static void unjoin(Builder *b, const Split *split, Value *element[AXES])
{
    int low = split->joined;
    for (int axis = AXES - 1; axis > low; axis--)
        element[axis] = element[axis - 1];
    Value *extent = ir_with(b, OP_MAX, split->map->operands[low], 1);
    element[low + 1] = ir_divide_by_uniform(b, element[low], extent);
    element[low] = ir_sub(b, element[low], ir_mul(b, element[low + 1], extent));
    element[low] = ir_assume(b, element[low], 0, INT32_MAX - 1);
}

static Values compute_part(Splitter *s, Value *const position[AXES])
{
    Builder *b = s->b;
    Value *element[AXES] = {0};
    for (int axis = 0; axis < AXES - 1; axis++)
        element[axis] = position[axis + (axis >= s->split->axis)];
    element[AXES - 1] = ir_i32(b, 0);
    if (s->split->joins_axes)
        unjoin(b, s->split, element);
    s->part = position[s->split->axis];
    LIST_EACH (identity, s->empty)
        LIST_PUSH(b->arena, s->variables, ir_variable(b, *identity));
    inline_region(&(Rewriter){.b = b, .hook = copy_for_part, .context = s},
                  s->split->map->regions[0], element);
    b->location = s->split->loop->location;
    Values results = {0};
    LIST_EACH (variable, s->variables)
        LIST_PUSH(b->arena, results, ir_get_variable(b, *variable));
    return results;
}

static void begin_operation(Splitter *s, Opcode code, const char *role, Value *position[AXES])
{
    Attributes as = {0};
    as.operation.name = arena_format(s->b->function->module->arena, "%s_%s",
                                     s->split->map->as.operation.name, role);
    s->b->location = s->split->loop->location;
    ir_begin(s->b, code, (Values){s->extents, code == OP_MAP ? AXES : 2 * AXES, 0}, &as);
    ir_add_position(s->b, s->extents, position);
}

static Op *end_operation(Builder *b)
{
    Op *draft = ir_end_draft(b, NO_VALUES);
    prune_draft(draft);
    return redraft(b, promote_draft(b, draft), NULL, NULL);
}

static Values add_tuple(const Splitter *s)
{
    Values tuple = new_tuple(s);
    LIST_EACH (like, s->empty)
        LIST_PUSH(s->b->arena, tuple, ir_add_argument(s->b, (*like)->type, 0));
    return tuple;
}

static Op *draft_reduction(Splitter *s, Values parts)
{
    Builder *b = s->b;
    Value *position[AXES], *const *shape = s->extents + AXES;
    Values targets = new_tuple(s);
    LIST_EACH (total, s->totals) {
        Values operands = VALUES(*total, ir_i32(b, AXES), shape[0], shape[1], shape[2], shape[3]);
        LIST_PUSH(b->arena, targets, ir_op(b, OP_RESHAPE, IR_STREAM, operands, NULL));
    }
    begin_operation(s, OP_REDUCE, "sum", position);
    ir_next_region(b, parts.count ? load_tuple(s, parts, position) : compute_part(s, position));
    Values left = add_tuple(s), right = add_tuple(s);
    for (int i = 0; i < left.count; i++)
        left.items[i] = ir_binary(b, s->combines.items[i], left.items[i], right.items[i]);
    ir_next_region(b, left);
    ir_add_position(b, shape, position);
    store_tuple(b, targets, position, add_tuple(s));
    return end_operation(b);
}

static bool load_totals(Rewriter *r, Op *op)
{
    const Splitter *s = r->context;
    const Split *split = s->split;
    if (op != split->loop)
        return false;
    Values position = rewritten_all(r, split->map->regions[0]->arguments.items, AXES);
    Values totals = load_tuple(s, s->totals, position.items);
    for (int i = 0, k = 0; i < op->result_count; i++) {
        if (split->accumulations[i].step)
            continue;
        totals.items[k] = ir_binary(r->b, s->combines.items[k], rewritten(r, op->operands[i + 1]),
                                    totals.items[k]);
        k++;
    }
    if (split->length) {
        Value *left = ir_binary(r->b, OP_UREM, op->operands[0], split->length);
        /* Tiles fetch a first turn even where none is left, so it must be one that the loop has. */
        Value *done = ir_sub(r->b, op->operands[0], ir_with(r->b, OP_MAX, left, 1));
        done = ir_assume(r->b, done, 0, INT32_MAX);
        totals.items = run_turns(r, split, done, left, totals);
    }
    for (int i = 0, k = 0; i < op->result_count; i++)
        replace(r, op->results[i],
                split->accumulations[i].step ? counter_after(r, split, i, op->operands[0])
                                             : totals.items[k++]);
    return true;
}

static Splitter start_splitter(Builder *b, const Split *split)
{
    Splitter s = {split, .b = b};
    const Op *loop = split->loop;
    Value *count = ir_with(b, OP_MAX, loop->operands[0], 1);
    Value *const *given = split->map->operands;
    for (int axis = 0; axis < AXES; axis++) {
        Value *extent = axis == split->axis ? ir_i32(b, 1) : *given++;
        if (split->joins_axes && axis == split->joined)
            extent = ir_assume(b, ir_mul(b, extent, *given++), 0, INT32_MAX);
        s.extents[axis] = s.extents[AXES + axis] = extent;
    }
    s.extents[split->axis] = split->length ? ir_binary(b, OP_UDIV, count, split->length) : count;
    for (int i = 0; i < loop->result_count; i++) {
        if (split->accumulations[i].step)
            continue;
        Opcode combine = split->accumulations[i].combine;
        LIST_PUSH(b->arena, s.combines, combine);
        LIST_PUSH(b->arena, s.empty, identity_of(b, combine, loop->results[i]->type));
    }
    return s;
}

SplitDrafts split_loop(Builder *b, const Split *split)
{
    Splitter s = start_splitter(b, split);
    SplitDrafts drafts = {0};
    s.totals = new_temporaries(&s, split->map->operands, "totals");
    if (split->has_a_map) {
        Value *position[AXES];
        drafts.temporaries = new_temporaries(&s, s.extents, "parts");
        begin_operation(&s, OP_MAP, "part", position);
        store_tuple(b, drafts.temporaries, position, compute_part(&s, position));
        drafts.parts = end_operation(b);
    }
    drafts.reduction = draft_reduction(&s, drafts.temporaries);
    drafts.rest = redraft(b, split->map, load_totals, &s);
    LIST_EACH (total, s.totals)
        LIST_PUSH(b->arena, drafts.temporaries, *total);
    return drafts;
}
