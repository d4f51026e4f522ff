#include "ir/transform/footprint.h"
#include "ir/analysis/variance.h"
#include "ir/transform/normalise.h"

enum { MAX_DEPTH = 8, MAX_UNROLLED_OPS = 1000 };

static bool is_host_arithmetic(const Value *value)
{
    return value->op && op_has(value->op, ARITHMETIC);
}

static void fix_sources(Rewriter *r, Value *count, int value, Value **holds, int depth)
{
    if (is_constant(count) || depth == 0)
        return;
    if (is_host_arithmetic(count)) {
        for (int i = 0; i < count->op->operand_count; i++)
            fix_sources(r, count->op->operands[i], value, holds, depth - 1);
    } else if (count->type == IR_I32) {
        *holds = ir_and(r->b, *holds, ir_with(r->b, OP_EQ, count, value));
        replace(r, count, ir_i32(r->b, value));
    }
}

/* The host's arithmetic was hoisted out of the map, so it must be redone with the fixed values. */
static void redo_on_host(Rewriter *r, const Op *map, Value *value, int depth)
{
    if (depth == 0 || !is_host_arithmetic(value) || is_defined_in(value, map->regions[0]) ||
        replacement_of(r, value))
        return;
    for (int i = 0; i < value->op->operand_count; i++)
        redo_on_host(r, map, value->op->operands[i], depth - 1);
    copy_op(r, value->op);
}

static int64_t unrolled_size(const Region *region, int turns)
{
    int64_t size = 0;
    REGION_EACH (op, region) {
        size++;
        for (int i = 0; i < op->region_count && size <= MAX_UNROLLED_OPS; i++)
            size += (op->code == OP_FOR ? turns : 1) * unrolled_size(op->regions[i], turns);
    }
    return size;
}

static void redo_uses(Rewriter *r, const Op *map)
{
    REGION_WALK (op, map->regions[0])
        for (int i = 0; i < op->operand_count; i++)
            redo_on_host(r, map, op->operands[i], MAX_DEPTH);
}

Specialised fix_footprint(Builder *b, const Op *map, const Op *interior, int value, int turns)
{
    const Region *body = interior->regions[0];
    Rewriter r = {.b = b};
    Specialised fixed = {.holds = ir_bool(b, true)};
    if (unrolled_size(body, turns) > MAX_UNROLLED_OPS)
        return fixed;
    REGION_WALK (op, body)
        if (op->code == OP_FOR && is_uniform(op->operands[0]))
            fix_sources(&r, op->operands[0], value, &fixed.holds, MAX_DEPTH);
    redo_uses(&r, interior);
    REGION_WALK (op, body)
        if (op->code == OP_FOR && !is_integer_constant(rewritten(&r, op->operands[0]), turns))
            return fixed;
    if (is_constant(fixed.holds))
        return fixed;
    redo_uses(&r, map);
    Op *draft = draft_op(&r, (Op *)map);
    prune_draft(draft);
    Specialised normal = normalise(b, draft, UNROLL_PRODUCTS);
    also(b, &normal.holds, fixed.holds);
    return normal;
}
