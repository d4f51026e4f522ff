/* Reads the accesses of a region. Only streams that follow the position count: other gathers are
 * left to the caches. */
#include "ir/folds/element.h"

#include "ir/analysis/variance.h"
#include "ir/rewrite.h"

enum { PACK_BYTES = 16, BATCH_OPS = 512 };

bool has_effects(const Region *region)
{
    REGION_WALK (op, region)
        if (op_has(op, EFFECT) && op->code != OP_SET && op->code != OP_PUSH)
            return true;
    return false;
}

static bool follows_position(const Op *op)
{
    if (!is_access(op))
        return false;
    Role role = op->as.access.role;
    const Value *x = op->operands[ACCESS_X];
    if (role == ROLE_MEMORY)
        return position_axis(x->op && op_has(x->op, EDGE_RULE) ? x->op->operands[0] : x) == 0;
    return role == ROLE_INPUT || role == ROLE_FLOAT_INPUT || role == ROLE_OUTPUT;
}

int packing_width(const Region *region)
{
    int width = 0;
    REGION_WALK (op, region)
        if (follows_position(op))
            while (!width || width * op->as.access.element_size % PACK_BYTES)
                width = width ? 2 * width : 1;
    return width;
}

int batch_of(int element_size, int bytes, int cost, int limit)
{
    int batch = 1;
    while (2 * batch <= limit && 2 * batch * element_size <= bytes && 2 * batch * cost <= BATCH_OPS)
        batch *= 2;
    return batch;
}

int batch_size(const Region *region, int bytes, int cost, int limit)
{
    int widest = 0;
    REGION_WALK (op, region)
        if (follows_position(op) && op->as.access.element_size > widest)
            widest = op->as.access.element_size;
    /* With no loads to overlap, a batch only spreads the cost of the loop. */
    return batch_of(widest ? widest : PACK_BYTES, bytes, cost, limit);
}

static bool has_operands(const Rewriter *r, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        Value *operand = op->operands[i];
        if (operand->region == op->parent && rewritten(r, operand) == operand)
            return false;
    }
    return true;
}

void start_loads(Builder *b, const Region *region, Value *const position[AXES])
{
    Rewriter r = {.b = b};
    replace_all(&r, region->arguments.items, position, AXES);
    REGION_EACH (op, region)
        if ((op_has(op, PURE) || op->code == OP_LOAD) && has_operands(&r, op))
            copy_op(&r, op);
}

static bool drop_effect(Rewriter *r, Op *op)
{
    if (op->code == OP_ATOMIC) {
        replace(r, op->results[0], ir_zero(r->b, op->results[0]->type));
        return true;
    }
    if (op->code == OP_STORE)
        return rewritten(r, op->operands[ACCESS_STREAM]) == op->operands[ACCESS_STREAM];
    return op->code == OP_PRINT || op->code == OP_ASSERT;
}

static Value *copy_of(Builder *b, Value *stream, int element_size)
{
    Value *extents[AXES];
    for (int axis = 0; axis < AXES; axis++)
        extents[axis] = ir_extent(b, stream, axis);
    Value *copy = ir_temporary(b, ir_query(b, stream, STREAM_RANK, 0), extents, element_size);
    ir_effect(b, OP_COPY, VALUES(copy, stream), NULL);
    return copy;
}

Op *rehearsal_of(Builder *b, const Op *draft, Values *copies)
{
    Rewriter r = {.b = b, .hook = drop_effect};
    REGION_WALK (op, draft->regions[0]) {
        Value *stream = op->code == OP_READ ? op->operands[ACCESS_STREAM] : NULL;
        if (stream && rewritten(&r, stream) == stream) {
            replace(&r, stream, copy_of(b, stream, op->as.access.element_size));
            LIST_PUSH(b->arena, *copies, rewritten(&r, stream));
        }
    }
    return draft_op(&r, (Op *)draft);
}
