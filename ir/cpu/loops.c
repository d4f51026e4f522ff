/* Gives a CPU launch that has loops of independent turns a copy for each instruction set, in which
 * each turn takes a lane. The arrays that such a loop is given are shared by its lanes. */
#include "ir/cpu/cpu.h"
#include "ir/cpu/widen.h"
#include "ir/plan/options.h"
#include "ir/plan/variants.h"

enum { LARGEST_LAUNCH = 4000, SHORT_LOOP = 32, LARGEST_UNROLLED = 320 };

void mark_independent(Op *loop)
{
    loop->as.is_independent = true;
}

void mark_long_and_independent(Op *loop)
{
    loop->as.is_independent = loop->as.is_long = true;
}

static bool can_widen(const Op *op)
{
    if (op->code != OP_FOR || !op->as.is_independent || op->result_count)
        return false;
    REGION_WALK (inner, op->regions[0])
        if (is_access(inner) && !inner->as.access.small_strides)
            return false;
    return !obstacle_to_widening(op->regions[0]);
}

/* The vectors then share their addresses. */
static void widen_unrolled(Widener *w, const Op *loop, int vectors)
{
    for (int i = 0; i < vectors; i++) {
        Instance instance = {.arguments = &(Lanes){ir_i32(w->b, (int64_t)i * w->lanes), 1, NULL}};
        widen_region(w, loop->regions[0], &instance, 1);
    }
}

static void widen_vectors(Widener *w, const Op *loop, Value *start, Value *count, bool is_masked)
{
    Builder *b = w->b;
    Value *vectors = ir_divide_up(b, ir_assume(b, count, 0, 1 << 30), ir_i32(b, w->lanes));
    Value *first = ir_with(b, OP_MUL, loop_index(ir_begin_for(b, vectors, NO_VALUES)), w->lanes);
    Instance instance = {.arguments = &(Lanes){ir_add(b, start, first), 1, NULL}};
    if (is_masked)
        instance.mask = lanes_below(w, ir_sub(b, count, first));
    widen_region(w, loop->regions[0], &instance, 1);
    ir_end(b, NO_VALUES);
}

static bool widen_loop(Rewriter *r, Op *op)
{
    if (!can_widen(op))
        return false;
    Builder *b = r->b;
    Widener *w = r->context;
    Value *count = rewritten(r, op->operands[0]);
    Value *turn = loop_index(ir_begin_for(b, count, NO_VALUES));
    inline_region(&(Rewriter){.b = b, .outer = r}, op->regions[0], &turn);
    const Op *draft = ir_end_draft(b, NO_VALUES);

    if (is_constant(count) && count->facts.low % w->lanes == 0 && count->facts.low <= SHORT_LOOP &&
        count->facts.low / w->lanes * region_size(draft->regions[0]) <= LARGEST_UNROLLED) {
        widen_unrolled(w, draft, (int)count->facts.low / w->lanes);
        return true;
    }
    Value *start = ir_i32(b, 0);
    if (op->as.is_long) {
        Value *whole = ir_with(b, OP_AND, count, -w->lanes);
        widen_vectors(w, draft, start, whole, false);
        start = whole;
        count = ir_with(b, OP_AND, count, w->lanes - 1);
    }
    widen_vectors(w, draft, start, count, !is_constant(count) || count->facts.low % w->lanes);
    return true;
}

/* 0 if the launch has no loop to widen. */
static int widest_lane(Arena *arena, const Op *launch)
{
    int widest = 0;
    REGION_WALK (op, launch->regions[0]) {
        int bytes = can_widen(op) ? lane_bytes(arena, op->regions[0]) : 0;
        widest = bytes > widest ? bytes : widest;
    }
    return widest;
}

static bool gains_from_most_lanes(const Op *launch, int lanes)
{
    REGION_WALK (op, launch->regions[0])
        if (can_widen(op) && !is_light(op->regions[0]) && op->operands[0]->facts.high > lanes / 2)
            return true;
    return false;
}

static bool widen_launch(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    if (op->code != OP_LAUNCH || op->as.launch->targets != TARGET_CPU || op->as.launch->simd ||
        region_size(op->regions[0]) > LARGEST_LAUNCH || !schedule_option(b, "cpu_lanes", 1))
        return false;
    int bytes = widest_lane(b->arena, op);
    if (!bytes)
        return false;
    Values operands = rewritten_all(r, op->operands, op->operand_count);
    Variants variants = {.b = b};
    for (int i = 0; i < INSTRUCTION_SET_COUNT; i++) {
        const InstructionSet *set = &INSTRUCTION_SETS[i];
        if (set->bytes == 64 && !gains_from_most_lanes(op, set->bytes / bytes))
            continue;
        begin_variant(&variants, has_instructions(b, set));
        Widener *w = begin_lane_launch(b, op->as.launch->name, set, set->bytes / bytes,
                                       operands.items[0], operands.items[1],
                                       (Values){operands.items + 2, operands.count - 2, 0});
        Rewriter inner = {.b = b, .hook = widen_loop, .context = w, .outer = r};
        inline_region(&inner, op->regions[0], w->launch->regions[0]->arguments.items);
        end_variant(&variants, end_lane_launch(w));
    }
    if (!op->as.launch->is_optional) {
        begin_variant(&variants, ir_bool(b, true));
        copy_op(r, op);
        end_variant(&variants, rewritten(r, op->results[0]));
    }
    replace(r, op->results[0], variants.done);
    return true;
}

void widen_loops(Function *function)
{
    rewrite_if_any(function, can_widen, widen_launch, NULL);
}
