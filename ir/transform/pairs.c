#include "ir/transform/pairs.h"
#include "ir/rewrite.h"

enum {
    HALF_BITS = 16,
    HALF_MASK = (1 << HALF_BITS) - 1,
    LARGEST_COMPARED = 0x7bff, /* see MIN_PAIR */
    FEWEST_SHARED_OPS = 12,    /* for each store; with fewer, memory sets the pace */
};

typedef struct {
    Builder *b;
    const Region *body;
    Rewriter halves[2];
    Map words;
} Pairer;

static bool is_at_most(const Value *value, int64_t most)
{
    return value->type == IR_I32 && value->facts.low >= 0 && value->facts.high <= most;
}

/* No carry or borrow crosses from one half to the other, since each result fits its own. */
static bool is_shared(const Region *body, const Op *op)
{
    if (!op_has(op, ARITHMETIC) || op->operand_count != 2 || !is_at_most(op->results[0], HALF_MASK))
        return false;
    int most = op->code == OP_MIN || op->code == OP_MAX ? LARGEST_COMPARED : HALF_MASK;
    if (!is_at_most(op->operands[0], most) || !is_at_most(op->operands[1], most))
        return false;
    switch (op->code) {
    case OP_ADD:
    case OP_SUB:
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_MIN:
    case OP_MAX: return true;
    case OP_MUL:
        return !is_defined_in(op->operands[0], body) || !is_defined_in(op->operands[1], body);
    case OP_SHL: return is_constant(op->operands[1]) && op->operands[1]->facts.low < HALF_BITS;
    default: return false;
    }
}

bool gains_from_pairs(Arena *arena, const Op *map)
{
    const Region *body = map->regions[0];
    Map is_joined = {0};
    int shared = 0, joins = 0, stores = 0;
    REGION_EACH (op, body) {
        if (!op_has(op, PURE | STABLE) &&
            (op->code != OP_STORE || op->as.access.role != ROLE_OUTPUT))
            return false;
        stores += op->code == OP_STORE;
        if (!is_shared(body, op))
            continue;
        shared++;
        map_set(arena, &is_joined, op->results[0], op);
        for (int i = 0; i < 2; i++) {
            joins += is_defined_in(op->operands[i], body) && !map_get(&is_joined, op->operands[i]);
            map_set(arena, &is_joined, op->operands[i], op);
        }
    }
    /* Neighbouring elements share most of the joins. */
    return shared >= FEWEST_SHARED_OPS * stores && 4 * shared >= 3 * joins;
}

static Value *word_of(Pairer *p, Value *value)
{
    Value *word = map_get(&p->words, value);
    if (word)
        return word;
    word = ir_with(p->b, OP_MUL, rewritten(&p->halves[1], value), 1 << HALF_BITS);
    return ir_add(p->b, word, rewritten(&p->halves[0], value));
}

/* The halves are taken out at once, and go again unless something needs them. */
static void share_op(Pairer *p, const Op *op)
{
    Builder *b = p->b;
    Value *words[2], *result = op->results[0];
    int scalar =
        op->code != OP_MUL && op->code != OP_SHL ? -1 : !is_defined_in(op->operands[1], p->body);
    for (int i = 0; i < 2; i++)
        words[i] = i == scalar ? op->operands[i] : word_of(p, op->operands[i]);
    Opcode code = op->code == OP_MIN ? OP_MIN_PAIR : op->code == OP_MAX ? OP_MAX_PAIR : op->code;
    Value *word = code == op->code ? ir_binary(b, code, words[0], words[1])
                                   : ir_op(b, code, IR_I32, VALUES(words[0], words[1]), NULL);
    map_set(b->arena, &p->words, result, word);
    for (int i = 0; i < 2; i++) {
        Value *half =
            i ? ir_with(b, OP_USHR, word, HALF_BITS) : ir_with(b, OP_AND, word, HALF_MASK);
        replace(&p->halves[i], result, ir_assume(b, half, result->facts.low, result->facts.high));
    }
}

Op *pair_elements(Builder *b, const Op *map, int distance)
{
    Pairer p = {b, map->regions[0], .halves = {{.b = b}, {.b = b}}};
    Value *position[AXES];
    ir_begin(b, OP_MAP, (Values){map->operands, AXES, 0}, &map->as);
    ir_add_position(b, map->operands, position);
    replace_all(&p.halves[0], p.body->arguments.items, position, AXES);
    position[0] = ir_with(b, OP_ADD, position[0], distance);
    replace_all(&p.halves[1], p.body->arguments.items, position, AXES);
    REGION_EACH (op, p.body) {
        if (is_shared(p.body, op))
            share_op(&p, op);
        else
            for (int i = 0; i < 2; i++)
                copy_op(&p.halves[i], op);
    }
    Op *draft = ir_end_draft(b, NO_VALUES);
    prune_draft(draft);
    return draft;
}
