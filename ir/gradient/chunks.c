/* A reduction that is neither a sum nor a choice is differentiated as what it means: loops over
 * each block, in order. There are two rounds of them, so that a long block has work for many
 * threads. */
#include "ir/gradient/reversal.h"
#include "ir/streams.h"

enum { CHUNK = 256, SCALAR_BYTES = 8 };

typedef struct {
    Rewriter *r;
    Builder *b;
    const Op *fold;
    Value **grid, *block[AXES], *size, *chunks;
    Value *partials; /* for each target, its chunks side by side along x */
    const ElementLayout *layout;
    int count;
} Chunks;

static IrType stored_as(const Chunks *c, int index)
{
    IrType type = c->fold->regions[0]->yields.items[index]->type;
    return type == IR_BOOL ? IR_I32 : type;
}

static const ElementLayout *layout_of_partials(const Chunks *c)
{
    Arena *arena = c->b->function->module->arena;
    ElementLayout *layout = NEW(arena, ElementLayout);
    layout->size = layout->derivative_size = c->count * SCALAR_BYTES;
    for (int i = 0; i < c->count; i++)
        if (is_float(stored_as(c, i)))
            LIST_PUSH(arena, layout->reals,
                      (Real){i * SCALAR_BYTES, i * SCALAR_BYTES, stored_as(c, i)});
    return layout;
}

static Place partial_place(const Chunks *c, Value *const at[AXES], int index, Role role)
{
    Real slot = {.derivative_offset = index * SCALAR_BYTES, .type = stored_as(c, index)};
    return real_place(c->partials, at, c->layout, &slot, role);
}

/* These give term `number` of the target at `position`. */
typedef Values TermSource(const Chunks *c, Value *const position[AXES], Value *number);

static Values source_element(const Chunks *c, Value *const position[AXES], Value *number)
{
    Builder *b = c->b;
    Value *at[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        Value *within = ir_binary(b, OP_UREM, number, c->block[axis]);
        at[axis] = ir_add(b, ir_mul(b, position[axis], c->block[axis]), within);
        number = ir_binary(b, OP_UDIV, number, c->block[axis]);
    }
    return inline_region(&(Rewriter){.b = b, .outer = c->r}, c->fold->regions[0], at);
}

static Values partial_result(const Chunks *c, Value *const position[AXES], Value *number)
{
    Builder *b = c->b;
    Value *at[] = {ir_add(b, ir_mul(b, position[0], c->chunks), number), position[1], position[2],
                   position[3]};
    Values values = {NEW_ARRAY(b->arena, Value *, c->count), c->count, c->count};
    for (int i = 0; i < c->count; i++) {
        values.items[i] = ir_load(b, partial_place(c, at, i, ROLE_MEMORY));
        if (c->fold->regions[0]->yields.items[i]->type == IR_BOOL)
            values.items[i] = ir_with(b, OP_NE, values.items[i], 0);
    }
    return values;
}

static Value **combine_terms(const Chunks *c, TermSource *source, Value *const position[AXES],
                             Value *first, Value *count)
{
    Builder *b = c->b;
    const Region *combine = c->fold->regions[1];
    Values initial = source(c, position, first);
    const Op *loop = ir_begin_for(b, ir_with(b, OP_SUB, ir_with(b, OP_MAX, count, 1), 1), initial);
    Values term = source(c, position, ir_with(b, OP_ADD, ir_add(b, first, loop_index(loop)), 1));
    Rewriter inner = {.b = b, .outer = c->r};
    replace_all(&inner, combine->arguments.items, loop->regions[0]->arguments.items + 1, c->count);
    replace_all(&inner, combine->arguments.items + c->count, term.items, c->count);
    return ir_end(b, inline_region(&inner, combine, NULL));
}

static void reduce_chunks(Chunks *c)
{
    Builder *b = c->b;
    Value *extents[] = {ir_assume(b, ir_mul(b, c->grid[0], c->chunks), 0, INT32_MAX), c->grid[1],
                        c->grid[2], c->grid[3]};
    Value *position[AXES];
    c->partials = ir_temporary(b, ir_i32(b, AXES), extents, c->layout->size);
    c->partials->op->as.stream.layout = c->layout;
    begin_map_over(b, c->fold->as.operation.name, extents, position);
    Value *first = ir_with(b, OP_MUL, ir_binary(b, OP_UREM, position[0], c->chunks), CHUNK);
    Value *target[] = {ir_binary(b, OP_UDIV, position[0], c->chunks), position[1], position[2],
                       position[3]};
    Value *count = ir_with(b, OP_MIN, ir_sub(b, c->size, first), CHUNK);
    Value **values = combine_terms(c, source_element, target, first, count);
    for (int i = 0; i < c->count; i++)
        ir_store(b, partial_place(c, position, i, ROLE_OUTPUT),
                 values[i]->type == IR_BOOL ? ir_select(b, values[i], ir_i32(b, 1), ir_i32(b, 0))
                                            : values[i]);
    ir_end(b, NO_VALUES);
}

/* The primal's own last region stores where the target has the result, which need not be at the
 * position; so the map runs over the target, and works out its place in the grid. */
static void reduce_partials(const Chunks *c)
{
    Builder *b = c->b;
    const Region *finish = c->fold->regions[2];
    Value *extents[AXES], *position[AXES], *place[AXES];
    extents_of(b, rewritten(c->r, finish->last->operands[ACCESS_STREAM]), extents);
    begin_map_over(b, c->fold->as.operation.name, extents, position);
    Value *number = ir_i32(b, 0);
    for (int axis = AXES - 1; axis >= 0; axis--)
        number = ir_add(b, ir_mul(b, number, extents[axis]), position[axis]);
    for (int axis = 0; axis < AXES; axis++) {
        place[axis] = ir_binary(b, OP_UREM, number, c->grid[axis]);
        number = ir_binary(b, OP_UDIV, number, c->grid[axis]);
    }
    Rewriter inner = {.b = b, .outer = c->r};
    replace_all(&inner, finish->arguments.items, place, AXES);
    replace_all(&inner, finish->arguments.items + AXES,
                combine_terms(c, partial_result, place, ir_i32(b, 0), c->chunks), c->count);
    REGION_EACH (op, finish) {
        if (op->code != OP_STORE) {
            copy_op(&inner, op);
            continue;
        }
        Place store = rewritten_place(&inner, op);
        for (int axis = 0; axis < AXES; axis++)
            store.at[axis] = position[axis];
        ir_store(b, store, rewritten(&inner, op->operands[ACCESS_VALUE]));
    }
    ir_end(b, NO_VALUES);
}

static bool spell_out(Rewriter *r, Op *op)
{
    if (op->code != OP_REDUCE || is_simple_fold(op, r->context))
        return false;
    Builder *b = r->b;
    Value **extents = rewritten_all(r, op->operands, op->operand_count).items;
    Chunks c = {r, b, op, extents + AXES, .count = op->regions[0]->yields.count};
    ir_effect(b, OP_REQUIRE, VALUES(ir_with(b, OP_LE, element_count(b, extents), INT32_MAX)),
              &(Attributes){.text = "the gradient of this reduction needs below 2^31 elements"});
    c.size = ir_i32(b, 1);
    for (int axis = 0; axis < AXES; axis++) {
        c.block[axis] = ir_binary(b, OP_UDIV, extents[axis], c.grid[axis]);
        c.size = ir_mul(b, c.size, c.block[axis]);
    }
    c.chunks = ir_divide_up(b, ir_assume(b, c.size, 0, INT32_MAX), ir_i32(b, CHUNK));
    c.layout = layout_of_partials(&c);
    reduce_chunks(&c);
    reduce_partials(&c);
    return true;
}

bool spell_out_reductions(Function *primal, bool *is_active)
{
    REGION_WALK (op, primal->body) {
        if (op->code == OP_REDUCE && !is_simple_fold(op, is_active)) {
            rewrite_function(primal, spell_out, is_active);
            return true;
        }
    }
    return false;
}
