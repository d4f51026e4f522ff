#include "ir/transform/footprint.h"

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

static bool unroll_every_loop(Rewriter *r, Op *op)
{
    if (op->code == OP_FOR)
        unroll_loop(r, op, *(int *)r->context);
    return op->code == OP_FOR;
}

Specialised fix_footprint(Builder *b, const Op *map, int value, int turns)
{
    const Region *body = map->regions[0];
    Rewriter r = {.b = b, .hook = unroll_every_loop, .context = &turns};
    Specialised fixed = {.holds = ir_bool(b, true)};
    if (unrolled_size(body, turns) > MAX_UNROLLED_OPS)
        return fixed;
    REGION_WALK (op, body)
        if (op->code == OP_FOR && !is_defined_in(op->operands[0], body))
            fix_sources(&r, op->operands[0], value, &fixed.holds, MAX_DEPTH);
    REGION_WALK (op, body) {
        for (int i = 0; i < op->operand_count; i++)
            redo_on_host(&r, map, op->operands[i], MAX_DEPTH);
        if (op->code == OP_FOR && !is_integer_constant(rewritten(&r, op->operands[0]), turns))
            return fixed;
    }
    Op copy = *map;
    fixed.draft = draft_op(&r, &copy);
    prune_draft(fixed.draft);
    return fixed;
}
