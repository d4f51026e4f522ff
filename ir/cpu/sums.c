/* Integer sums may be taken in any order. A window's is regrouped by rows, each with its common
 * factor taken out, so that neighbours above and below share them; and by pairs within those, which
 * one instruction may weigh and add. */
#include "ir/cpu/narrow.h"
#include "ir/transform/assumptions.h"

#include <stdlib.h>

enum { LARGEST_WEIGHT = 1 << 20, FEWEST_TERMS = 3, SEARCH_DEPTH = 6 };

typedef struct {
    Value *value;
    int64_t weight;
    const Value *row; /* the y subscript of a load that it follows from, or NULL */
} Addend;

typedef LIST(Addend) Addends;

typedef struct {
    Builder *b;
    Variance variance;
    Map only_user; /* each value to the one op that uses it, or to itself */
} Regrouper;

static void note_use(Regrouper *g, Value *value, Op *user)
{
    bool is_first = user && !map_get(&g->only_user, value);
    map_set(g->b->arena, &g->only_user, value, is_first ? (void *)user : value);
}

/* The constant that the op multiplies its first operand by, or 0. */
static int64_t factor_of(const Op *op)
{
    if (op->code == OP_NEG)
        return -1;
    if ((op->code != OP_MUL && op->code != OP_SHL) || !is_constant(op->operands[1]))
        return 0;
    int64_t constant = op->operands[1]->facts.low;
    return op->code == OP_MUL ? constant : (int64_t)1 << (constant & 31);
}

static bool is_linear(const Regrouper *g, const Op *op)
{
    return op && (op->code == OP_ADD || op->code == OP_SUB || factor_of(op)) &&
           op->results[0]->type == IR_I32 && moves(&g->variance, op->results[0]);
}

static bool is_within_sum(const Regrouper *g, const Value *value)
{
    const Op *user = map_get(&g->only_user, value);
    return is_linear(g, value->op) && (const void *)user != value && is_linear(g, user) &&
           user->parent == value->op->parent;
}

static const Value *row_of(const Regrouper *g, const Value *value, int depth)
{
    const Op *op = value->op;
    if (!op || !moves(&g->variance, value) || depth == 0 || op->code == OP_LOAD)
        return op && op->code == OP_LOAD ? op->operands[ACCESS_Y] : NULL;
    const Value *row = NULL;
    for (int i = 0; i < op->operand_count && !row; i++)
        row = row_of(g, op->operands[i], depth - 1);
    return row;
}

static void collect(Rewriter *r, Addends *addends, Value *value, int64_t weight, bool is_root)
{
    const Regrouper *g = r->context;
    const Op *op = value->op;
    bool opens = is_root || is_within_sum(g, value);
    if (opens && !factor_of(op)) {
        collect(r, addends, op->operands[0], weight, false);
        collect(r, addends, op->operands[1], op->code == OP_SUB ? -weight : weight, false);
    } else if (opens && llabs(weight * factor_of(op)) <= LARGEST_WEIGHT) {
        collect(r, addends, op->operands[0], weight * factor_of(op), false);
    } else {
        LIST_PUSH(g->b->arena, *addends,
                  (Addend){rewritten(r, value), weight, row_of(g, value, SEARCH_DEPTH)});
    }
}

static int64_t common_divisor(int64_t x, int64_t y)
{
    return y ? common_divisor(y, x % y) : llabs(x);
}

/* The sum of the two, with a weight of 1 or -1. */
static Addend add(Builder *b, Addend x, Addend y)
{
    Value *left = ir_with(b, OP_MUL, x.value, llabs(x.weight));
    Value *right = ir_with(b, OP_MUL, y.value, llabs(y.weight));
    if ((x.weight < 0) == (y.weight < 0))
        return (Addend){ir_add(b, left, right), x.weight < 0 ? -1 : 1, NULL};
    return (Addend){x.weight < 0 ? ir_sub(b, right, left) : ir_sub(b, left, right), 1, NULL};
}

static Addend add_all(Builder *b, Addend *addends, int count)
{
    if (count < 2)
        return count ? *addends : (Addend){ir_i32(b, 0), 1, NULL};
    int64_t factor = llabs(addends->weight);
    for (int i = 1; i < count; i++)
        factor = common_divisor(factor, addends[i].weight);
    factor *= addends->weight < 0 ? -1 : 1;
    for (int i = 0; i < count; i++)
        addends[i].weight /= factor;
    Addend total = {0};
    for (int i = 0; i < count; i += 2) {
        Addend pair = i + 1 < count ? add(b, addends[i], addends[i + 1]) : addends[i];
        total = i ? add(b, total, pair) : pair;
    }
    total.weight *= factor;
    return total;
}

static bool regroup(Rewriter *r, Op *op)
{
    const Regrouper *g = r->context;
    Builder *b = r->b;
    if (!is_linear(g, op) || is_within_sum(g, op->results[0]))
        return false;
    Addends addends = {0}, rows = {0}, rest = {0};
    collect(r, &addends, op->results[0], 1, true);
    LIST_EACH (addend, addends)
        if (!addend->row)
            LIST_PUSH(b->arena, rest, *addend);
    if (addends.count - rest.count < FEWEST_TERMS)
        return false;
    LIST_EACH (first, addends) {
        const Value *y = first->row;
        Addends row = {0};
        for (Addend *addend = first; y && addend < addends.items + addends.count; addend++) {
            if (addend->row != y)
                continue;
            LIST_PUSH(b->arena, row, *addend);
            addend->row = NULL;
        }
        if (row.count)
            LIST_PUSH(b->arena, rows, add_all(b, row.items, row.count));
    }
    Addend total = add_all(b, rows.items, rows.count);
    LIST_EACH (addend, rest)
        total = add(b, total, *addend);
    replace(r, op->results[0], ir_with(b, OP_MUL, total.value, total.weight));
    return true;
}

Op *regroup_sums(Builder *b, const Op *map)
{
    Regrouper g = {b, .variance = find_variance(b->arena, map)};
    REGION_WALK (op, map->regions[0]) {
        for (int i = 0; i < op->operand_count; i++)
            note_use(&g, op->operands[i], op);
        for (int i = 0; i < op->region_count; i++)
            LIST_EACH (yield, op->regions[i]->yields)
                note_use(&g, *yield, NULL);
    }
    return redraft(b, map, regroup, &g);
}
