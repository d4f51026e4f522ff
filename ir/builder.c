/* Emission, sharing and placement. An op with regions joins its parent only when it ends, so
 * appending to an outer region puts an op just before the construct being built, and a shared value
 * is in scope exactly while its region is open. */
#include "ir/simplifier.h"

#include <string.h>

enum { MAX_REGIONS = 3 };

typedef struct {
    Value *value;
    uint64_t hash;
} Slot;

typedef struct SharedValues {
    Slot *slots; /* constants, and results of pure and stable ops */
    unsigned count, capacity;
    Arena *old_arena;
} SharedValues;

static const Attributes NO_ATTRIBUTES;

static Region *open_region(Builder *b, Op *owner)
{
    Region *region = NEW(b->arena, Region);
    *region =
        (Region){.owner = owner, .depth = owner ? owner->parent->depth + 1 : 0, .is_open = true};
    if (owner)
        owner->regions[owner->region_count++] = region;
    return b->region = region;
}

Builder *builder_start(Function *function)
{
    Arena *arena = arena_create();
    Builder *b = NEW(arena, Builder);
    *b = (Builder){.function = function, .arena = arena, .shared = NEW(arena, SharedValues)};
    b->shared->old_arena = function->arena;
    function->arena = arena;
    function->value_count = 0;
    function->rebuilds++;
    function->body = open_region(b, NULL);
    return b;
}

void builder_finish(Builder *b)
{
    b->function->body->is_open = false;
    arena_destroy(b->shared->old_arena);
    b->shared->old_arena = NULL;
}

static Value *new_value(Builder *b, IrType type, int lanes, Region *region)
{
    Value *value = NEW(b->arena, Value);
    *value =
        (Value){.type = type, .lanes = lanes, .id = b->function->value_count++, .region = region};
    if (!is_float(type))
        value->facts = unknown_facts(type);
    return value;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32);
}

static uint64_t hash_value(const Value *value)
{
    const Op *op = value->op;
    if (!op)
        return mix(mix(1, value->type), constant_bits(value));
    uint64_t words[sizeof op->as / 8], hash = mix(op->code, value->type);
    memcpy(words, &op->as, sizeof words);
    for (int i = 0; i < op->operand_count; i++)
        hash = mix(hash, (uint64_t)op->operands[i]->id);
    for (int i = 0; i < COUNT_OF(words); i++)
        hash = mix(hash, words[i]);
    return hash;
}

static bool are_equal(const Value *x, const Value *y)
{
    const Op *p = x->op, *q = y->op;
    if (x->type != y->type || x->lanes != y->lanes || !p != !q)
        return false;
    if (!p)
        return constant_bits(x) == constant_bits(y);
    if (p->code != q->code || p->operand_count != q->operand_count)
        return false;
    for (int i = 0; i < p->operand_count; i++)
        if (p->operands[i] != q->operands[i])
            return false;
    return !memcmp((const char *)&p->as, (const char *)&q->as, sizeof p->as);
}

/* With no key, finds the first empty slot for `hash`. */
static Slot *probe(const SharedValues *shared, uint64_t hash, const Value *key)
{
    for (uint64_t at = hash;; at++) {
        Slot *slot = &shared->slots[at & (shared->capacity - 1)];
        if (!slot->value || (key && slot->hash == hash && are_equal(slot->value, key)))
            return slot;
    }
}

/* The slot that holds the equal of `key`, or the empty one that the caller must fill. */
static Value **find_shared(Builder *b, const Value *key)
{
    SharedValues *shared = b->shared;
    if (2 * shared->count >= shared->capacity) {
        SharedValues old = *shared;
        shared->capacity = old.capacity ? 4 * old.capacity : 256;
        shared->slots = NEW_ARRAY(b->arena, Slot, shared->capacity);
        for (unsigned i = 0; i < old.capacity; i++)
            if (old.slots[i].value)
                *probe(shared, old.slots[i].hash, NULL) = old.slots[i];
        arena_release(b->arena, old.slots, sizeof(Slot) * old.capacity);
    }
    uint64_t hash = hash_value(key);
    Slot *slot = probe(shared, hash, key);
    shared->count += !slot->value;
    slot->hash = hash;
    return &slot->value;
}

/* The same for the result of an op. Most values are the newest operand of just one op, which is
 * kept with the value: that is still in the cache, as a slot of a large table would not be. */
static Value **find_shared_result(Builder *b, const Value *key)
{
    Value *newest = NULL;
    for (int i = 0; i < key->op->operand_count; i++)
        if (!is_constant(key->op->operands[i]) &&
            (!newest || key->op->operands[i]->id > newest->id))
            newest = key->op->operands[i];
    if (newest && (!newest->first_user || are_equal(newest->first_user, key)))
        return &newest->first_user;
    return find_shared(b, key);
}

Value *ir_from_bits(Builder *b, IrType type, uint64_t bits)
{
    Value key = {.type = type};
    if (type == IR_F32) {
        float number;
        key.index = (int32_t)(uint32_t)bits;
        memcpy(&number, &key.index, sizeof number);
        key.number = number;
    } else if (type == IR_F64) {
        memcpy(&key.number, &bits, sizeof bits);
    } else {
        int64_t integer = type == IR_I32    ? (int32_t)(uint32_t)bits
                          : type == IR_BOOL ? bits != 0
                                            : (int64_t)bits;
        key.facts = (Facts){integer, integer, __builtin_ctzll((uint64_t)integer | 1U << 30)};
    }
    Value **slot = find_shared(b, &key);
    if (!*slot) {
        key.id = b->function->value_count++;
        *slot = arena_copy(b->arena, &key, sizeof key);
    }
    return *slot;
}

static Op *new_op(Builder *b, Region *parent, Opcode code, Values operands, const Attributes *as)
{
    Op *op = NEW(b->arena, Op);
    op->code = code;
    op->operand_count = operands.count;
    op->operands = arena_copy(b->arena, operands.items, sizeof(Value *) * (size_t)operands.count);
    op->parent = parent;
    op->location = b->location;
    memcpy(&op->as, as ? as : &NO_ATTRIBUTES, sizeof op->as);
    b->op_count++;
    return op;
}

static void add_results(Builder *b, Op *op, int count, IrType type, int lanes)
{
    op->result_count = count;
    op->results = NEW_ARRAY(b->arena, Value *, count);
    for (int i = 0; i < count; i++) {
        op->results[i] = new_value(b, type, lanes, op->parent);
        op->results[i]->op = op;
        op->results[i]->index = i;
    }
}

static void append(Op *op)
{
    Region *region = op->parent;
    *(region->last ? &region->last->next : &region->first) = op;
    region->last = op;
}

Op *ir_emit(Builder *b, Opcode code, Values operands, const Attributes *as, int result_count,
            IrType type, int lanes)
{
    Op *op = new_op(b, b->region, code, operands, as);
    add_results(b, op, result_count, type, lanes);
    for (int i = 0; i < result_count && is_integer(type) && is_access(op); i++)
        op->results[i]->facts = infer_facts((Candidate){code, type, op->operands, &op->as});
    append(op);
    return op;
}

static bool is_device_boundary(const Op *op)
{
    return op->code == OP_LAUNCH || is_stream_operation(op);
}

/* The outermost region where the op is legal and leaving for it saves work. */
static Region *choose_region(const Builder *b, Opcode code, Values operands)
{
    Region *chosen = b->region;
    if (code == OP_ADDRESS || code == OP_ARRAY) {
        while (chosen->owner && !is_device_boundary(chosen->owner))
            chosen = chosen->owner->parent;
        return chosen;
    }
    int depth = 0;
    LIST_EACH (operand, operands)
        if ((*operand)->region && (*operand)->region->depth > depth)
            depth = (*operand)->region->depth;
    for (Region *region = b->region; region->depth > depth; region = region->owner->parent) {
        const Op *owner = region->owner;
        if (!(OPCODES[code].flags & PURE) && !is_loop(owner))
            break;
        if (owner->code != OP_IF)
            chosen = owner->parent;
    }
    return chosen;
}

static bool is_table(Opcode code, const Attributes *as)
{
    return code == OP_ARRAY && as->array.space == SPACE_TABLE;
}

static bool can_share(Opcode code, Values operands, const Attributes *as)
{
    const Op *array = code == OP_GET ? operands.items[0]->op : NULL;
    return (OPCODES[code].flags & (PURE | STABLE)) || is_table(code, as) ||
           (array && is_table(array->code, &array->as));
}

static Value *share(Builder *b, Candidate candidate, Values operands, int lanes, Facts facts)
{
    Op wanted = {
        .code = candidate.code, .operand_count = operands.count, .operands = operands.items};
    memcpy(&wanted.as, candidate.as, sizeof wanted.as);
    Value **slot =
        find_shared_result(b, &(Value){.type = candidate.type, .lanes = lanes, .op = &wanted});
    Region *region = choose_region(b, wanted.code, operands);
    /* Host and device each need their own mention of a table. */
    if (*slot && (*slot)->region->is_open && (wanted.code != OP_ARRAY || (*slot)->region == region))
        return *slot;
    Op *op = new_op(b, region, wanted.code, operands, &wanted.as);
    add_results(b, op, 1, candidate.type, lanes);
    if (!is_float(candidate.type))
        op->results[0]->facts = facts;
    append(op);
    return *slot = op->results[0];
}

Value *ir_op(Builder *b, Opcode code, IrType type, Values operands, const Attributes *as)
{
    int lanes = 0;
    LIST_EACH (operand, operands)
        if ((*operand)->lanes > lanes)
            lanes = (*operand)->lanes;
    as = as ? as : &NO_ATTRIBUTES;
    if (!can_share(code, operands, as))
        return ir_emit(b, code, operands, as, 1, type, lanes)->results[0];

    Value *swapped[2];
    if (OPCODES[code].flags & COMMUTES) {
        Value *x = operands.items[0], *y = operands.items[1];
        bool in_order = is_constant(y) || (!is_constant(x) && x->id <= y->id);
        swapped[0] = in_order ? x : y;
        swapped[1] = in_order ? y : x;
        operands.items = swapped;
    }
    Candidate candidate = {code, type, operands.items, as};
    Facts facts = unknown_facts(type);
    if (!lanes) {
        Value *simpler = fold_constants(b, candidate);
        simpler = simpler ? simpler : apply_identities(b, candidate);
        if (simpler)
            return simpler;
        if (is_integer(type) || type == IR_BOOL)
            facts = infer_facts(candidate);
        if (facts.low == facts.high)
            return ir_integer(b, type, facts.low);
    }
    return share(b, candidate, operands, lanes, facts);
}

Op *ir_begin(Builder *b, Opcode code, Values operands, const Attributes *as)
{
    Op *op = new_op(b, b->region, code, operands, as);
    op->regions = NEW_ARRAY(b->arena, Region *, MAX_REGIONS);
    open_region(b, op);
    return op;
}

Value *ir_add_argument(Builder *b, IrType type, int lanes)
{
    Value *argument = new_value(b, type, lanes, b->region);
    argument->index = b->region->arguments.count;
    LIST_PUSH(b->arena, b->region->arguments, argument);
    return argument;
}

static Op *close_region(Builder *b, Values yields)
{
    Region *region = b->region;
    LIST_EACH (yield, yields)
        LIST_PUSH(b->arena, region->yields, *yield);
    region->is_open = false;
    b->region = region->owner->parent;
    return region->owner;
}

void ir_next_region(Builder *b, Values yields)
{
    open_region(b, close_region(b, yields));
}

static void add_yielded_results(Builder *b, Op *op)
{
    Values yields = op->regions[0]->yields;
    add_results(b, op, yields.count, IR_I32, 0);
    for (int i = 0; i < yields.count; i++) {
        const Value *first = yields.items[i];
        const Value *other = op->code == OP_IF ? op->regions[1]->yields.items[i]
                                               : op->operands[i + (op->code == OP_FOR)];
        Value *result = op->results[i];
        result->type = first->type;
        result->lanes = first->lanes > other->lanes ? first->lanes : other->lanes;
        if (!is_float(result->type))
            result->facts = either_facts(first->facts, other->facts);
    }
}

Op *ir_end_draft(Builder *b, Values yields)
{
    const Op *owner = b->region->owner;
    if (owner->code == OP_IF && owner->region_count == 1) {
        if (yields.count)
            internal_error("an if that yields needs an else");
        ir_next_region(b, yields);
    }
    Op *op = close_region(b, owner->code == OP_MAP ? NO_VALUES : yields);
    if (op->code == OP_IF || op->code == OP_COMBINE || is_loop(op))
        add_yielded_results(b, op);
    else if (op->code == OP_LAUNCH)
        add_results(b, op, 1, IR_BOOL, 0);
    else if (op->code == OP_MAP)
        add_results(b, op, op->as.operation.vout_count, IR_STREAM, 0);
    return op;
}

Value **ir_end(Builder *b, Values yields)
{
    Op *op = ir_end_draft(b, yields);
    append(op);
    return op->results;
}
