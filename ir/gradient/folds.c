/* Reductions and scans. A sum's adjoint goes to every element of its block. That of a choice, such
 * as a maximum, goes to the element that was chosen, which a second reduction finds. Any other
 * reduction has been spelt out as loops (chunks.c). */
#include "ir/gradient/reversal.h"
#include "ir/streams.h"

/* One scalar of the element. */
typedef struct {
    const Real *real;
    const Op *choice; /* or NULL for a sum */
} Component;

typedef struct {
    Reversal *v;
    Builder *b;
    const Rewriter *r;
    const Op *fold;
    const char *name;
    Value **extents; /* the source's, then a reduction's grid */
    Value *seed;
    const ElementLayout *layout;
    Component *components;
    int count;
} Fold;

static const Op *nth_op(const Region *region, Opcode code, int index)
{
    REGION_EACH (op, region)
        if (op->code == code && index-- == 0)
            return op;
    return NULL;
}

/* The ADD or SELECT of the two sides' own components that gives this one, or NULL. */
static const Op *simple_combination(const Op *fold, int index)
{
    const Region *combine = fold->regions[1];
    const Op *op = past_unit_slopes(combine->yields.items[index])->op;
    const Value *left = combine->arguments.items[index];
    const Value *right = combine->arguments.items[combine->yields.count + index];
    if (!op || (op->code != OP_ADD && (op->code != OP_SELECT || fold->code == OP_SCAN)))
        return NULL;
    Value *const *x = op->operands + (op->code == OP_SELECT);
    return (x[0] == left && x[1] == right) || (x[0] == right && x[1] == left) ? op : NULL;
}

bool is_simple_fold(const Op *fold, const bool *is_active)
{
    for (int i = 0; i < fold->regions[1]->yields.count; i++)
        if (is_active[fold->regions[2]->arguments.items[AXES + i]->id] &&
            !simple_combination(fold, i))
            return false;
    return true;
}

static Value *element_number(const Fold *f, Value *const position[AXES])
{
    Value *number = ir_i32(f->b, 0);
    for (int axis = AXES - 1; axis >= 0; axis--)
        number = ir_add(f->b, ir_mul(f->b, number, f->extents[axis]), position[axis]);
    return number;
}

static Place winner_place(const Fold *f, Value *winners, Value *const at[AXES], int index,
                          Role role)
{
    int size = type_size(IR_I32);
    return (Place){.stream = winners,
                   .at = {at[0], at[1], at[2], at[3]},
                   .access = {MEMORY_I32, role, f->count * size, .offset = index * size}};
}

static Values add_partial(const Fold *f)
{
    Values partial = {0};
    for (int i = 0; i < 2 * f->count; i++) {
        IrType type = i < f->count ? f->fold->regions[0]->yields.items[i]->type : IR_I32;
        Value *argument = ir_add_argument(f->b, type, 0);
        LIST_PUSH(f->b->arena, partial, argument);
    }
    return partial;
}

/* The same reduction, in which each component takes along the number of its element. */
static Value *find_winners(const Fold *f)
{
    Builder *b = f->b;
    const Region *combine = f->fold->regions[1];
    Value *position[AXES];
    Value *winners =
        ir_temporary(b, ir_i32(b, AXES), f->extents + AXES, f->count * type_size(IR_I32));
    begin_reduction(b, arena_format(b->function->module->arena, "%s_winners", f->name), f->extents,
                    f->extents + AXES, position);
    Rewriter inner = rewriter_inside(f->r);
    Values yields = inline_region(&inner, f->fold->regions[0], position);
    Value *number = element_number(f, position);
    for (int i = 0; i < f->count; i++)
        LIST_PUSH(b->arena, yields, number);
    ir_next_region(b, yields);
    Values left = add_partial(f), right = add_partial(f);
    replace_all(&inner, combine->arguments.items, left.items, f->count);
    replace_all(&inner, combine->arguments.items + f->count, right.items, f->count);
    yields = inline_region(&inner, combine, NULL);
    for (int i = 0; i < f->count; i++) {
        const Op *choice = f->components[i].choice;
        Value *sides[] = {left.items[f->count + i], right.items[f->count + i]};
        int taken = choice && choice->operands[1] != combine->arguments.items[i];
        Value *winner = choice ? ir_select(b, rewritten(&inner, choice->operands[0]), sides[taken],
                                           sides[!taken])
                               : sides[0];
        LIST_PUSH(b->arena, yields, winner);
    }
    ir_next_region(b, yields);
    ir_add_position(b, f->extents + AXES, position);
    Values totals = add_partial(f);
    for (int i = 0; i < f->count; i++)
        ir_store(b, winner_place(f, winners, position, i, ROLE_OUTPUT), totals.items[f->count + i]);
    ir_end(b, NO_VALUES);
    return ir_name(winners, "winners");
}

/* Where the primal stores the result for a place in its grid. */
static void find_target_position(const Fold *f, Value *const block[AXES], Value *at[AXES])
{
    const Region *finish = f->fold->regions[2];
    const Op *store = nth_op(finish, OP_STORE, 0);
    Rewriter inner = rewriter_inside(f->r);
    replace_all(&inner, finish->arguments.items, block, AXES);
    for (int i = AXES; i < finish->arguments.count; i++)
        replace(&inner, finish->arguments.items[i],
                ir_zero(f->b, finish->arguments.items[i]->type));
    for (Op *op = finish->first; op != store; op = op->next)
        copy_op(&inner, op);
    for (int axis = 0; axis < AXES; axis++)
        at[axis] = rewritten(&inner, store->operands[ACCESS_X + axis]);
}

static void store_components(const Fold *f, Value *adjoint, Value *const position[AXES],
                             Value *const *values)
{
    LIST_EACH (real, f->layout->reals) {
        Value *value = ir_zero(f->b, real->type);
        for (int i = 0; i < f->count; i++)
            value = f->components[i].real == real ? values[i] : value;
        ir_store(f->b, real_place(adjoint, position, f->layout, real, ROLE_OUTPUT), value);
    }
}

static void spread_over_blocks(const Fold *f, Value *adjoint)
{
    Builder *b = f->b;
    Value *winners = NULL, *position[AXES], *block[AXES], *at[AXES];
    Value **values = NEW_ARRAY(b->arena, Value *, f->count);
    for (int i = 0; i < f->count; i++)
        winners = !winners && f->components[i].choice ? find_winners(f) : winners;
    b->location = f->fold->location;
    begin_map_over(b, f->name, f->extents, position);
    for (int axis = 0; axis < AXES; axis++)
        block[axis] = ir_ternary(b, OP_RESIZE_INDEX, position[axis], f->extents[AXES + axis],
                                 f->extents[axis]);
    find_target_position(f, block, at);
    for (int i = 0; i < f->count; i++) {
        const Component *component = &f->components[i];
        if (!component->real)
            continue;
        values[i] = ir_load(b, real_place(f->seed, at, f->layout, component->real, ROLE_MEMORY));
        if (!component->choice)
            continue;
        Value *winner = ir_load(b, winner_place(f, winners, block, i, ROLE_MEMORY));
        values[i] = only_if(b, ir_eq(b, winner, element_number(f, position)), values[i]).value;
    }
    store_components(f, adjoint, position, values);
    ir_end(b, NO_VALUES);
}

static void store_mirrored(const Fold *f, Value *to, Value *from)
{
    Builder *b = f->b;
    Value *position[AXES], **values = NEW_ARRAY(b->arena, Value *, f->count);
    begin_map_over(b, f->name, f->extents, position);
    Value *at[] = {ir_sub(b, ir_with(b, OP_SUB, f->extents[0], 1), position[0]), position[1],
                   position[2], position[3]};
    for (int i = 0; i < f->count; i++)
        if (f->components[i].real)
            values[i] =
                ir_load(b, real_place(from, at, f->layout, f->components[i].real, ROLE_MEMORY));
    store_components(f, to, position, values);
    ir_end(b, NO_VALUES);
}

static void scan_from_the_end(const Fold *f, Value *adjoint)
{
    Builder *b = f->b;
    Value *mirrored = new_adjoint(f->v, adjoint, f->layout, false), *position[AXES];
    Value *sums = new_adjoint(f->v, adjoint, f->layout, false);
    store_mirrored(f, mirrored, f->seed);
    Attributes as = {0};
    as.operation.name = f->name;
    ir_begin(b, OP_SCAN, (Values){f->extents, AXES, 0}, &as);
    ir_add_position(b, f->extents, position);
    Values terms = {0};
    LIST_EACH (real, f->layout->reals) {
        Value *term = ir_load(b, real_place(mirrored, position, f->layout, real, ROLE_INPUT));
        LIST_PUSH(b->arena, terms, term);
    }
    end_sum(b, terms, sums, f->layout);
    store_mirrored(f, adjoint, sums);
}

void reverse_fold(Reversal *v, const Rewriter *r, const Op *fold)
{
    Builder *b = v->b;
    Value *target = nth_op(fold->regions[2], OP_STORE, 0)->operands[ACCESS_STREAM];
    if (!adjoint_of(v, stream_root(target))->value)
        return;
    const Op *load = nth_op(fold->regions[0], OP_LOAD, 0);
    Fold f = {v,
              b,
              r,
              fold,
              arena_format(b->function->module->arena, "d_%s", fold->as.operation.name),
              rewritten_all(r, fold->operands, fold->operand_count).items,
              .seed = take_adjoint(v, r, target, true),
              .layout = stream_layout(v, target),
              .count = fold->regions[0]->yields.count};
    f.components = NEW_ARRAY(v->arena, Component, f.count);
    for (int i = 0; i < f.count; i++) {
        const Real *real =
            real_at(f.layout, nth_op(fold->regions[2], OP_STORE, i)->as.access.offset);
        if (!real || !is_active(v, fold->regions[2]->arguments.items[AXES + i]))
            continue;
        const Op *combination = simple_combination(fold, i);
        f.components[i] = (Component){real, combination->code == OP_SELECT ? combination : NULL};
    }
    Value *source = load->operands[ACCESS_STREAM];
    Value *adjoint = new_adjoint(v, rewritten(r, source), f.layout, false);
    int frame[AXES];
    find_frame(load, frame);
    (fold->code == OP_SCAN ? scan_from_the_end
                           : spread_over_blocks)(&f, turned_to_frame(b, adjoint, frame));
    contribute(v, r, source, (Adjoint){.value = adjoint});
}
