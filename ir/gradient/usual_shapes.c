/* An output that states no shape nearly always has that of the first stream that is read at its
 * positions. Knowing so spares the gradient its tests for repetition and its borders, which would
 * keep a chain of reductions or stencils from fusing. So such a gradient is derived twice, and the
 * host chooses. */
#include "ir/analysis/affine.h"
#include "ir/analysis/variance.h"
#include "ir/gradient/reversal.h"

/* The formal that `stream` is, or 0. */
static int formal_number(const Value *stream)
{
    return defined_by(stream, OP_ARGUMENT) ? stream->op->as.argument.parameter : 0;
}

static bool is_at_position(const Op *load)
{
    int rank = load->as.access.brackets ? load->as.access.brackets : AXES;
    for (int axis = 0; axis < rank; axis++) {
        const Op *op = load->operands[ACCESS_X + axis]->op;
        if (!op || (op->code != OP_REPEAT_INDEX && op->code != OP_CLAMP_INDEX) ||
            position_axis(op->operands[0]) != axis)
            return false;
    }
    return true;
}

/* The formal that the stream is, or whose shape it is declared with; or 0. It has `rank` axes at
 * most. */
static int formal_behind(const Value *stream, int rank)
{
    const Op *temporary = defined_by(stream, OP_TEMPORARY);
    const Op *axes = temporary ? defined_by(temporary->operands[0], OP_QUERY) : NULL;
    if (!axes || axes->as.query.fact != STREAM_RANK)
        return formal_number(stream);
    for (int axis = 0; axis < rank; axis++) {
        const Op *query = defined_by(temporary->operands[1 + axis], OP_QUERY);
        if (!query || query->as.query.fact != STREAM_EXTENT || query->as.query.axis != axis ||
            query->operands[0] != axes->operands[0])
            return 0;
    }
    return formal_number(axes->operands[0]);
}

/* The shape of a gather that the map reads around its position. A window that only looks ahead
 * does not count, as its output is often smaller. */
static UsualShape find_stencil(const Op *map)
{
    REGION_WALK (op, map->regions[0]) {
        int rank = op->code == OP_LOAD ? op->as.access.brackets : 0;
        bool follows = true, looks_back = false;
        for (int axis = 0; axis < rank; axis++) {
            Affine form = course_of(op->operands[ACCESS_X + axis]);
            follows &=
                form.count == 1 && scale_of(&form, map->regions[0]->arguments.items[axis]) == 1;
            looks_back |= form.constant < 0;
        }
        int model = follows && looks_back ? formal_behind(op->operands[ACCESS_STREAM], rank) : 0;
        if (model)
            return (UsualShape){model, rank};
    }
    return (UsualShape){0};
}

static void find_model(const Op *map, UsualShape *shape, bool has_stencil)
{
    REGION_EACH (op, map->regions[0]) {
        int model = op->code == OP_LOAD ? formal_number(op->operands[ACCESS_STREAM]) : 0;
        if (model && is_at_position(op) && (!shape->model || model < shape->model))
            *shape = (UsualShape){model, op->as.access.brackets ? op->as.access.brackets : AXES};
    }
    if (shape->model || !has_stencil)
        return;
    *shape = find_stencil(map);
    REGION_EACH (op, map->regions[0])
        if (!shape->model && op->code == OP_LOAD && !op->as.access.brackets && is_at_position(op))
            *shape = (UsualShape){formal_behind(op->operands[ACCESS_STREAM], AXES), AXES};
}

static bool is_untransposed(const Op *load, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        if (position_axis(load->operands[ACCESS_X + axis]) != axis)
            return false;
    return true;
}

/* A map of fixed rank refuses an input of a higher one. */
static bool find_ranks(const Op *map, UsualShape *shapes)
{
    int rank = AXES;
    bool has_found = false;
    while (rank > 1 && is_integer_constant(map->operands[rank - 1], 1))
        rank--;
    REGION_EACH (op, map->regions[0]) {
        int input = op->code == OP_LOAD ? formal_number(op->operands[ACCESS_STREAM]) : 0;
        const Op *width = defined_by(map->operands[0], OP_QUERY);
        if (!input || rank == AXES || op->as.access.brackets || !width ||
            formal_number(width->operands[0]) != input || !is_untransposed(op, rank))
            continue;
        shapes[input] = (UsualShape){input, rank};
        has_found = true;
    }
    return has_found;
}

const UsualShape *find_usual_shapes(Arena *arena, const Function *primal, Formals formals)
{
    UsualShape *shapes = NEW_ARRAY(arena, UsualShape, formals.count);
    bool has_fold = false, has_stencil = false, has_model = false;
    REGION_WALK (op, primal->body)
        has_fold |= op->code == OP_REDUCE || op->code == OP_SCAN || has_row_loop(arena, op);
    int maps = 0;
    REGION_EACH (op, primal->body) {
        maps += op->code == OP_MAP;
        has_model |= op->code == OP_MAP && find_ranks(op, shapes);
    }
    REGION_EACH (op, primal->body) {
        UsualShape image = op->code == OP_MAP && maps > 1 ? find_stencil(op) : (UsualShape){0};
        if (image.model && !shapes[image.model].model)
            shapes[image.model] = image;
        has_stencil |= image.model != 0;
    }
    REGION_EACH (result, primal->body) {
        int seed = result->code == OP_RESULT ? result->as.argument.parameter : 0;
        for (const Op *op = primal->body->first; seed && op; op = op->next) {
            const Op *width = op->code == OP_MAP ? defined_by(op->operands[0], OP_QUERY) : NULL;
            if (width && formal_number(width->operands[0]) == seed)
                find_model(op, &shapes[seed], has_stencil);
        }
        const UsualShape *model = &shapes[shapes[seed].model];
        if (model->model && model->rank < shapes[seed].rank)
            shapes[seed].rank = model->rank;
        has_model |= shapes[seed].model != 0;
    }
    return (has_fold || has_stencil) && has_model ? shapes : NULL;
}

Value *are_usual_shapes(Builder *b, const UsualShape *shapes, Values actuals)
{
    Value *holds = ir_bool(b, true);
    for (int i = 0; i < actuals.count; i++) {
        for (int axis = 0; axis < AXES && shapes[i].model; axis++) {
            Value *usual = ir_extent(b, actuals.items[shapes[i].model], axis);
            if (axis >= shapes[i].rank)
                holds = ir_and(b, holds, ir_with(b, OP_EQ, usual, 1));
            holds = ir_and(b, holds, ir_eq(b, usual, ir_extent(b, actuals.items[i], axis)));
        }
    }
    return holds;
}

typedef struct {
    const UsualShape *shapes;
    Formals formals;
} Assumption;

static bool ask_model(Rewriter *r, Op *op)
{
    const Assumption *assumption = r->context;
    if (op->code != OP_QUERY || op->as.query.fact != STREAM_EXTENT)
        return false;
    UsualShape shape = assumption->shapes[formal_number(op->operands[0])];
    if (!shape.model)
        return false;
    Value *model = ir_formal(r->b, &assumption->formals.items[shape.model], shape.model);
    replace(r, op->results[0],
            op->as.query.axis < shape.rank ? ir_extent(r->b, model, op->as.query.axis)
                                           : ir_i32(r->b, 1));
    return true;
}

void assume_usual_shapes(Function *primal, Formals formals, const UsualShape *shapes)
{
    rewrite_function(primal, ask_model, &(Assumption){shapes, formals});
}
