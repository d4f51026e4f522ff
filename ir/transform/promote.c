/* Turns private arrays into SSA values. Each element is a slot holding its current value; an if
 * yields the slots that it sets, and a loop carries them. */
#include "ir/transform/promote.h"
#include "ir/passes/passes.h"
#include "ir/transform/assumptions.h"

enum { MAX_PROMOTED_ELEMENTS = 256, MAX_SELECTED_ELEMENTS = 4 };

typedef struct {
    Value *value;
    const char *name;
    const Op *listed_for;
} Slot;

typedef LIST(Slot *) Slots;

typedef struct {
    Map stays_in_memory; /* arrays */
    Map slots;           /* an array to its first slot */
} Promotion;

/* The slots that `access` may touch. */
static Slot *touched_slots(const Promotion *p, const Op *access, int *count)
{
    Slot *slots = map_get(&p->slots, access->operands[0]);
    const Value *index = access->operands[1];
    *count = slots ? access->operands[0]->op->as.array.count : 0;
    if (!slots || !is_constant(index))
        return slots;
    /* An index out of range can only be in code that never runs. */
    slots += constant_bits(index) < (uint64_t)*count ? index->facts.low : 0;
    *count = 1;
    return slots;
}

static Slots slots_set_in(Rewriter *r, const Op *owner)
{
    Slots set = {0};
    for (int i = 0; i < owner->region_count; i++) {
        REGION_WALK (op, owner->regions[i]) {
            int count = 0;
            Slot *slots = op->code == OP_SET ? touched_slots(r->context, op, &count) : NULL;
            for (int k = 0; k < count; k++) {
                if (slots[k].listed_for != owner)
                    LIST_PUSH(r->b->arena, set, &slots[k]);
                slots[k].listed_for = owner;
            }
        }
    }
    return set;
}

static Values with_slots(Builder *b, Values values, Slots slots)
{
    LIST_EACH (slot, slots)
        LIST_PUSH(b->arena, values, (*slot)->value);
    return values;
}

static void set_slots(Slots slots, Value *const *values)
{
    for (int i = 0; i < slots.count; i++)
        slots.items[i]->value = ir_name(values[i], slots.items[i]->name);
}

static void promote_if(Rewriter *r, Op *op, Slots slots)
{
    Builder *b = r->b;
    Values before = with_slots(b, NO_VALUES, slots);
    ir_begin_if(b, rewritten(r, op->operands[0]));
    Values taken = with_slots(b, inline_branch(r, op, true), slots);
    ir_next_region(b, taken);
    set_slots(slots, before.items);
    Values other = with_slots(b, inline_branch(r, op, false), slots);
    Value **results = ir_end(b, other);
    replace_all(r, op->results, results, op->result_count);
    set_slots(slots, results + op->result_count);
}

static void promote_loop(Rewriter *r, Op *op, Slots slots)
{
    Builder *b = r->b;
    int first = op->code == OP_FOR;
    Values initial = with_slots(b, rewritten_all(r, op->operands + first, op->result_count), slots);
    Op *loop = first ? ir_begin_for(b, rewritten(r, op->operands[0]), initial)
                     : ir_begin_while(b, initial);
    Value **arguments = loop->regions[0]->arguments.items;
    loop->as = op->as;
    set_slots(slots, arguments + first + op->result_count);
    Value **results = ir_end(b, with_slots(b, inline_region(r, op->regions[0], arguments), slots));
    replace_all(r, op->results, results, op->result_count);
    set_slots(slots, results + op->result_count);
}

static bool promote_array(Rewriter *r, const Op *op)
{
    Promotion *p = r->context;
    const Array *array = &op->as.array;
    if (array->space != SPACE_PRIVATE || array->count > MAX_PROMOTED_ELEMENTS ||
        op->results[0]->lanes || map_get(&p->stays_in_memory, op->results[0]))
        return false;
    Slot *slots = NEW_ARRAY(r->b->arena, Slot, array->count);
    for (int i = 0; i < array->count; i++)
        slots[i] = (Slot){.value = ir_zero(r->b, array->type), .name = op->results[0]->name};
    map_set(r->b->arena, &p->slots, op->results[0], slots);
    return true;
}

static bool promote_access(Rewriter *r, const Op *op)
{
    Builder *b = r->b;
    int count;
    Slot *slots = touched_slots(r->context, op, &count);
    if (!slots)
        return false;
    Value *index = rewritten(r, op->operands[1]), *found = slots[0].value;
    for (int i = 0; i < count; i++) {
        Value *is_it = count == 1 ? ir_bool(b, true) : ir_with(b, OP_EQ, index, i);
        if (op->code == OP_GET)
            found = ir_select(b, is_it, slots[i].value, found);
        else
            slots[i].value = ir_name(
                ir_select(b, is_it, rewritten(r, op->operands[2]), slots[i].value), slots[i].name);
    }
    if (op->code == OP_GET)
        replace(r, op->results[0], found);
    return true;
}

static bool promote_op(Rewriter *r, Op *op)
{
    if (op->code == OP_ARRAY)
        return promote_array(r, op);
    if (op->code == OP_GET || op->code == OP_SET)
        return promote_access(r, op);
    if ((op->code != OP_IF && !is_loop(op)) ||
        (op->code == OP_IF && is_constant(rewritten(r, op->operands[0]))))
        return false;
    Slots slots = slots_set_in(r, op);
    if (slots.count)
        (op->code == OP_IF ? promote_if : promote_loop)(r, op, slots);
    return slots.count > 0;
}

static bool is_simple_access(const Op *op)
{
    if (op->code != OP_GET && op->code != OP_SET)
        return false;
    const Value *index = op->operands[1];
    const Value *element = op->code == OP_GET ? op->results[0] : op->operands[2];
    return op->result_count + op->operand_count == 3 && !element->lanes && !index->lanes &&
           (is_constant(index) || op->operands[0]->op->as.array.count <= MAX_SELECTED_ELEMENTS);
}

/* Returns whether the region has any private array. */
static bool survey_arrays(Arena *arena, Promotion *promotion, const Region *region)
{
    bool has_arrays = false;
    REGION_WALK (op, region) {
        has_arrays |= op->code == OP_ARRAY && op->as.array.space == SPACE_PRIVATE;
        if (op->operand_count > 0 && op->operands[0]->type == IR_ARRAY && !is_simple_access(op))
            map_set(arena, &promotion->stays_in_memory, op->operands[0], op);
    }
    return has_arrays;
}

void promote(Function *function)
{
    Arena *arena = arena_create();
    Promotion promotion = {0};
    if (survey_arrays(arena, &promotion, function->body))
        rewrite_function(function, promote_op, &promotion);
    arena_destroy(arena);
}

Op *promote_draft(Builder *b, Op *draft)
{
    Promotion promotion = {0};
    bool has_arrays = false;
    for (int i = 0; i < draft->region_count; i++)
        has_arrays |= survey_arrays(b->arena, &promotion, draft->regions[i]);
    return has_arrays ? redraft(b, draft, promote_op, &promotion) : draft;
}
