#include "ir/analysis/conditions.h"

#include <stdlib.h>

enum { MAX_LITERALS = 32, MAX_OFFSET = 1 << 20 };

const Literal *find_literal(Literals literals, const Value *value)
{
    LIST_EACH (literal, literals)
        if (literal->value == value)
            return literal;
    return NULL;
}

/* Of a select or an if's result: the two values that it chooses between. */
static bool as_choice(const Value *value, Value *sides[2])
{
    const Op *op = value->op;
    if (!op || (op->code != OP_SELECT && op->code != OP_IF))
        return false;
    for (int i = 0; i < 2; i++)
        sides[i] =
            op->code == OP_IF ? op->regions[i]->yields.items[value->index] : op->operands[1 + i];
    return true;
}

static void split_condition(Arena *arena, Literals *literals, Value *condition, bool truth,
                            int depth)
{
    const Op *op = depth > 0 && literals->count < MAX_LITERALS ? condition->op : NULL;
    const Literal *known = find_literal(*literals, condition);
    Value *sides[2];
    if (is_integer_constant(condition, truth) || (known && known->truth == truth))
        return;
    if (op && op->code == OP_NOT) {
        split_condition(arena, literals, op->operands[0], !truth, depth - 1);
        return;
    }
    if (op && op->code == (truth ? OP_AND : OP_OR)) {
        for (int i = 0; i < 2; i++)
            split_condition(arena, literals, op->operands[i], truth, depth - 1);
        return;
    }
    for (int i = 0; i < 2 && op && as_choice(condition, sides); i++) {
        if (!is_integer_constant(sides[i], !truth))
            continue;
        split_condition(arena, literals, op->operands[0], i, depth - 1);
        split_condition(arena, literals, sides[!i], truth, depth - 1);
        return;
    }
    LIST_PUSH(arena, *literals, (Literal){condition, truth});
}

void add_conjuncts(Arena *arena, Literals *literals, Value *condition, bool truth)
{
    split_condition(arena, literals, condition, truth, MAX_LITERALS / 2);
}

/* 1 or 0, or -1 if the literals leave it open. */
static int truth_given(Literals literals, Value *condition, int depth)
{
    const Literal *literal = find_literal(literals, condition);
    const Op *op = depth > 0 ? condition->op : NULL;
    Value *sides[2];
    if (literal || is_constant(condition))
        return literal ? literal->truth : (int)condition->facts.low;
    if (!op || (op->code != OP_NOT && op->code != OP_AND && op->code != OP_OR &&
                !as_choice(condition, sides)))
        return -1;
    int first = truth_given(literals, op->operands[0], depth - 1);
    if (op->code == OP_NOT)
        return first < 0 ? -1 : !first;
    if (as_choice(condition, sides))
        return first < 0 ? -1 : truth_given(literals, sides[!first], depth - 1);
    int second = truth_given(literals, op->operands[1], depth - 1), decides = op->code == OP_OR;
    return first == decides || second == decides ? decides : first < second ? first : second;
}

Value *value_given(Literals literals, Value *value)
{
    Value *sides[2];
    while (as_choice(value, sides)) {
        int truth = truth_given(literals, value->op->operands[0], 8);
        if (truth < 0)
            break;
        value = sides[!truth];
    }
    return value;
}

bool as_order(Literal literal, Order *order)
{
    const Op *op = literal.value->op;
    if (!op || (op->code != OP_LT && op->code != OP_LE && op->code != OP_ULT && op->code != OP_ULE))
        return false;
    *order = (Order){op->operands[!literal.truth], op->operands[literal.truth],
                     .is_strict = (op->code == OP_LT || op->code == OP_ULT) == literal.truth,
                     .is_unsigned = op->code == OP_ULT || op->code == OP_ULE};
    return true;
}

/* The literals without which carried value `index` stays as it is. */
static Literals guards_of(Arena *arena, const Op *loop, int index)
{
    Literals guards = {0};
    Value *sides[2], *carried = loop_carried(loop, index);
    for (Value *next = loop->regions[0]->yields.items[index];
         as_choice(next, sides) && (sides[0] == carried || sides[1] == carried);) {
        bool changes_if = sides[1] == carried;
        add_conjuncts(arena, &guards, next->op->operands[0], changes_if);
        next = sides[!changes_if];
    }
    return guards;
}

static bool as_turn_limit(const Op *loop, Literal literal, TurnLimit *limit)
{
    Order order;
    if (!as_order(literal, &order) || order.less->type != IR_I32)
        return false;
    for (int is_end = 0; is_end < 2; is_end++) {
        int64_t offset;
        Value *turn = is_end ? order.less : order.more, *bound = is_end ? order.more : order.less;
        if (split_constant(turn, &offset) != loop_index(loop) || llabs(offset) > MAX_OFFSET ||
            is_defined_in(bound, loop->regions[0]) ||
            (order.is_unsigned && (offset < 0 || bound->facts.low < 0)))
            continue;
        *limit = (TurnLimit){literal, is_end, bound, (order.is_strict != is_end) - offset};
        return true;
    }
    return false;
}

TurnLimits find_turn_limits(Arena *arena, const Op *loop)
{
    TurnLimits limits = {0};
    REGION_WALK (op, loop->regions[0])
        if (op_has(op, EFFECT))
            return limits;
    Literals first = loop->result_count ? guards_of(arena, loop, 0) : (Literals){0};
    LIST_EACH (literal, first) {
        TurnLimit limit;
        bool is_common = as_turn_limit(loop, *literal, &limit);
        for (int i = 1; i < loop->result_count && is_common; i++) {
            const Literal *same = find_literal(guards_of(arena, loop, i), literal->value);
            is_common = same && same->truth == literal->truth;
        }
        if (is_common)
            LIST_PUSH(arena, limits, limit);
    }
    return limits;
}
