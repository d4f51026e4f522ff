/* Copying. Control flow is simplified here, as scalars are in the builder: decided branches and
 * empty loops vanish, and short pure branches become selects. */
#include "ir/rewrite.h"
#include "ir/recursion.h"
#include "ir/subroutine.h"

#include <stdlib.h>

enum { MAX_SPECULATED_OPS = 12 };

typedef struct Replacement {
    const Value *old;
    Value *with;
} Replacement;

/* NULL if the id is out of range or taken: the old function and the new one use the same ids. */
static Replacement *slot_by_id(const Rewriter *r, const Value *value)
{
    Replacement *slot = value->id < r->id_count ? &r->by_id[value->id] : NULL;
    return slot && (!slot->old || slot->old == value) ? slot : NULL;
}

void replace(Rewriter *r, const Value *old, Value *with)
{
    Replacement *slot = slot_by_id(r, old);
    with = with ? ir_name(with, old->name) : NULL;
    if (slot)
        *slot = (Replacement){old, with};
    else
        map_set(r->b->arena, &r->by_address, old, with);
}

Value *replacement_of(const Rewriter *r, const Value *value)
{
    const Replacement *slot = slot_by_id(r, value);
    return slot ? slot->with : map_get(&r->by_address, value);
}

void replace_all(Rewriter *r, Value *const *old, Value *const *with, int count)
{
    for (int i = 0; i < count; i++)
        replace(r, old[i], with[i]);
}

Value *rewritten(const Rewriter *r, Value *value)
{
    if (is_constant(value))
        return ir_from_bits(r->b, value->type, constant_bits(value));
    for (; r; r = r->outer) {
        Value *replacement = replacement_of(r, value);
        if (replacement)
            return replacement;
    }
    return value;
}

Values rewritten_all(const Rewriter *r, Value *const *values, int count)
{
    Values copies = {NEW_ARRAY(r->b->arena, Value *, count), count, count};
    for (int i = 0; i < count; i++)
        copies.items[i] = rewritten(r, values[i]);
    return copies;
}

Place rewritten_place(const Rewriter *r, const Op *access)
{
    Place place = place_of(access);
    place.stream = rewritten(r, place.stream);
    place.guard = rewritten(r, place.guard);
    place.offset = rewritten(r, place.offset);
    for (int axis = 0; axis < AXES; axis++)
        place.at[axis] = rewritten(r, place.at[axis]);
    return place;
}

Values inline_region(Rewriter *r, const Region *region, Value *const *arguments)
{
    if (arguments)
        replace_all(r, region->arguments.items, arguments, region->arguments.count);
    REGION_EACH (op, region)
        rewrite_op(r, op);
    return rewritten_all(r, region->yields.items, region->yields.count);
}

Values inline_draft(Builder *b, const Region *region, Value *const *arguments)
{
    Rewriter r = {.b = b};
    Location location = b->location;
    Values yields = inline_region(&r, region, arguments);
    b->location = location;
    return yields;
}

void unroll_loop(Rewriter *r, const Op *loop, int turns)
{
    Values carried = rewritten_all(r, loop->operands + 1, loop->result_count);
    for (int turn = 0; turn < turns; turn++) {
        replace(r, loop_index(loop), ir_i32(r->b, turn));
        replace_all(r, loop->regions[0]->arguments.items + 1, carried.items, carried.count);
        carried = inline_region(r, loop->regions[0], NULL);
    }
    replace_all(r, loop->results, carried.items, carried.count);
}

static bool is_cheap_and_pure(const Op *branch)
{
    int count = 0;
    for (int i = 0; i < branch->result_count; i++)
        if (branch->results[i]->type > IR_F64 || branch->results[i]->lanes)
            return false;
    for (int i = 0; i < 2; i++) {
        REGION_EACH (op, branch->regions[i]) {
            bool is_slow = op->code == OP_DIV || op->code == OP_SQRT || op->code == OP_UDIV ||
                           op->code == OP_REM || op->code == OP_UREM || is_call(op);
            if (!op_has(op, PURE) || is_slow || ++count > MAX_SPECULATED_OPS)
                return false;
        }
    }
    return true;
}

Values inline_branch(Rewriter *r, const Op *branch, bool taken)
{
    Value *condition = branch->operands[0];
    const Region *region = branch->regions[!taken];
    if (is_constant(condition) || condition->lanes)
        return inline_region(r, region, NULL);
    Value *outside = replacement_of(r, condition);
    replace(r, condition, ir_bool(r->b, taken));
    Values yields = inline_region(r, region, NULL);
    replace(r, condition, outside);
    return yields;
}

static void copy_if(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    Value *condition = rewritten(r, op->operands[0]);
    if (is_constant(condition)) {
        Values yields = inline_branch(r, op, condition->facts.low);
        replace_all(r, op->results, yields.items, op->result_count);
        return;
    }
    bool as_selects = !b->function->module->options->plain && is_cheap_and_pure(op);
    if (!as_selects)
        ir_begin_if(b, condition);
    Values taken = inline_branch(r, op, true);
    if (!as_selects)
        ir_next_region(b, taken);
    Values other = inline_branch(r, op, false);
    Value **results = as_selects ? NULL : ir_end(b, other);
    for (int i = 0; i < op->result_count; i++) {
        Value *x = taken.items[i], *y = other.items[i];
        bool needs_no_branch = x == y || (is_constant(x) && is_constant(y));
        replace(r, op->results[i],
                results && !needs_no_branch ? results[i] : ir_select(b, condition, x, y));
    }
}

static void copy_loop(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    const Region *body = op->regions[0];
    int first = op->code == OP_FOR;
    Values operands = rewritten_all(r, op->operands, op->operand_count);
    Values initial = {operands.items + first, op->result_count, 0};
    if (is_integer_constant(operands.items[0], 0)) {
        replace_all(r, op->results, initial.items, op->result_count);
        return;
    }
    Op *loop = first ? ir_begin_for(b, operands.items[0], initial) : ir_begin_while(b, initial);
    loop->as = op->as;
    replace_all(r, body->arguments.items, loop->regions[0]->arguments.items, body->arguments.count);
    if (!first && !loop_carried(op, 0)->lanes)
        replace(r, loop_carried(op, 0), ir_bool(b, true));
    bool *is_unchanged = NEW_ARRAY(b->arena, bool, op->result_count);
    for (int i = !first; i < op->result_count; i++) {
        Value *next = body->yields.items[i];
        is_unchanged[i] = next == loop_carried(op, i) || next == op->operands[first + i];
        if (is_unchanged[i])
            replace(r, loop_carried(op, i), initial.items[i]);
    }
    Value **results = ir_end(b, inline_region(r, body, NULL));
    for (int i = 0; i < op->result_count; i++)
        replace(r, op->results[i], is_unchanged[i] ? initial.items[i] : results[i]);
}

/* Copies a launch, stream operation or COMBINE up to its end, and returns what its last region
 * yields. */
static Values copy_device_regions(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    Values operands = rewritten_all(r, op->operands, op->operand_count), yields = {0};
    if (op->code == OP_LAUNCH) {
        Op *launch = ir_begin_launch(b, *op->as.launch, operands.items[0], operands.items[1],
                                     (Values){operands.items + 2, operands.count - 2, 0});
        return inline_region(r, op->regions[0], launch->regions[0]->arguments.items);
    }
    ir_begin(b, op->code, operands, &op->as);
    for (int i = 0; i < op->region_count; i++) {
        Values old = op->regions[i]->arguments;
        Value **arguments = NEW_ARRAY(b->arena, Value *, old.count + AXES);
        if (i > 0)
            ir_next_region(b, yields);
        if (i != 1 && op->code != OP_COMBINE)
            ir_add_position(b, operands.items + (i == 2 && op->code == OP_REDUCE ? AXES : 0),
                            arguments);
        for (int k = b->region->arguments.count; k < old.count; k++)
            arguments[k] = ir_add_argument(b, old.items[k]->type, 0);
        yields = inline_region(r, op->regions[i], arguments);
    }
    return yields;
}

Op *draft_op(Rewriter *r, Op *op)
{
    r->b->location = op->location;
    Op *draft = ir_end_draft(r->b, copy_device_regions(r, op));
    r->b->location = op->location;
    return draft;
}

static Value *copy_single_result(Rewriter *r, Op *op, Values operands)
{
    Builder *b = r->b;
    const Value *result = op->results[0];
    int lanes = 0;
    LIST_EACH (operand, operands)
        lanes = (*operand)->lanes > lanes ? (*operand)->lanes : lanes;
    if (result->lanes > lanes || (lanes && !result->lanes))
        return ir_emit(b, op->code, operands, &op->as, 1, result->type, result->lanes)->results[0];
    if (op->code == OP_GET && !lanes)
        return ir_get(b, operands.items[0], operands.items[1]);
    if (op->code == OP_LOAD)
        return ir_load(b, rewritten_place(r, op));
    return ir_op(b, op->code, result->type, operands, &op->as);
}

void copy_op(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    b->location = op->location;
    if (op->code == OP_IF) {
        copy_if(r, op);
    } else if (is_loop(op)) {
        copy_loop(r, op);
    } else if (op->region_count) {
        replace_all(r, op->results, ir_end(b, copy_device_regions(r, op)), op->result_count);
    } else {
        /* The builder copies operands, so a short list need not stay in the arena. */
        Value *few[ACCESS_VALUE + 1] = {0};
        Values operands = {few, op->operand_count, 0};
        if (operands.count > COUNT_OF(few))
            operands.items = NEW_ARRAY(b->arena, Value *, operands.count);
        for (int i = 0; i < operands.count; i++)
            operands.items[i] = rewritten(r, op->operands[i]);
        if (op->code == OP_STORE && operands.count == ACCESS_VALUE + 1)
            ir_store(b, rewritten_place(r, op), operands.items[ACCESS_VALUE]);
        else if (op->code == OP_CALL)
            replace_all(r, op->results,
                        ir_call(b, op->as.call.callee, operands, op->results[0]->lanes)->results,
                        op->result_count);
        else if (op->code == OP_INVOKE)
            replace_all(r, op->results, ir_invoke(b, op->as.level, operands)->results,
                        op->result_count);
        else if (op->result_count == 0)
            ir_effect(b, op->code, operands, &op->as);
        else if (op->result_count == 1)
            replace(r, op->results[0], copy_single_result(r, op, operands));
        else
            replace_all(r, op->results,
                        ir_emit(b, op->code, operands, &op->as, op->result_count,
                                op->results[0]->type, op->results[0]->lanes)
                            ->results,
                        op->result_count);
    }
}

void copy_under_guard(Rewriter *r, const Op *access, Value *guard)
{
    Op guarded = *access;
    guarded.operands =
        arena_copy(r->b->arena, access->operands, sizeof(Value *) * access->operand_count);
    guarded.operands[ACCESS_GUARD] = guard;
    copy_op(r, &guarded);
}

bool guard_access(Rewriter *r, Op *op)
{
    if (is_access(op))
        copy_under_guard(r, op, ir_and(r->b, rewritten(r, op->operands[ACCESS_GUARD]), r->context));
    return is_access(op);
}

void rewrite_op(Rewriter *r, Op *op)
{
    r->b->location = op->location;
    if (!r->hook || !r->hook(r, op))
        copy_op(r, op);
}

void rewrite_function(Function *function, RewriteHook *hook, void *context)
{
    const Region *old = function->body;
    int old_count = function->value_count;
    Rewriter r = {.b = builder_start(function), .hook = hook, .context = context};
    r.id_count = old_count;
    r.by_id = checked_calloc((size_t)old_count, sizeof *r.by_id);
    inline_region(&r, old, NULL);
    free(r.by_id);
    builder_finish(r.b);
    remove_dead_code(function);
}

bool rewrite_if_any(Function *function, bool (*matches)(const Op *op), RewriteHook *hook,
                    void *context)
{
    REGION_WALK (op, function->body) {
        if (matches(op)) {
            rewrite_function(function, hook, context);
            return true;
        }
    }
    return false;
}
