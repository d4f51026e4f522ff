/* Finds the loops whose carried values have the same adjoint in every turn. They need no states,
 * and their turns can be reversed in any order. */
#include "ir/gradient/reversal.h"

/* How a value follows from the loop's carried values: not at all, as one of them plus something
 * that does not (its number + 1), or in some other way. */
enum { APART = 0, TANGLED = -1 };

typedef struct {
    const Reversal *v;
    IdRange ids;
    int *kinds;
    bool escapes; /* into memory */
} Sums;

static int *kind_of(const Sums *s, const Value *value)
{
    int at = value->id - s->ids.first;
    return at >= 0 && at < s->ids.count ? &s->kinds[at] : NULL;
}

static int kind(const Sums *s, Value *value)
{
    return is_active(s->v, value) && kind_of(s, value) ? *kind_of(s, value) : APART;
}

static int either(int first, int second)
{
    return first == second ? first : TANGLED;
}

static int kind_of_result(const Sums *s, const Op *op)
{
    Value *const *x = op->operands;
    int found = APART;
    if (op->code == OP_SELECT)
        return either(kind(s, x[1]), kind(s, x[2]));
    for (int i = 0; i < op->operand_count; i++) {
        bool is_added =
            op->code == OP_ADD || (op->code == OP_SUB && i == 0) || (op->code == OP_FMA && i == 2);
        if (kind(s, x[i]) != APART && (op->code != OP_SLOPES || i % 2))
            found = is_added && found == APART ? kind(s, x[i]) : TANGLED;
    }
    return found;
}

static void classify_region(Sums *s, const Region *region);

static void classify_inner_loop(Sums *s, const Op *loop)
{
    for (int i = 0; i < loop->result_count; i++)
        *kind_of(s, loop_carried(loop, i)) = kind(s, loop->operands[i + (loop->code == OP_FOR)]);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        classify_region(s, loop->regions[0]);
        for (int i = 0; i < loop->result_count; i++) {
            int *carried = kind_of(s, loop_carried(loop, i));
            int both = either(*carried, kind(s, loop->regions[0]->yields.items[i]));
            has_changed |= both != *carried;
            *carried = *kind_of(s, loop->results[i]) = both;
        }
    }
}

static void classify_region(Sums *s, const Region *region)
{
    REGION_EACH (op, region) {
        if (is_loop(op)) {
            classify_inner_loop(s, op);
            continue;
        }
        for (int i = 0; i < op->region_count; i++) {
            classify_region(s, op->regions[i]);
            LIST_EACH (yield, op->regions[i]->yields)
                s->escapes |= op->code != OP_IF && kind(s, *yield) != APART;
        }
        s->escapes |= op_has(op, EFFECT) && kind_of_result(s, op) != APART;
        for (int i = 0; i < op->result_count; i++)
            *kind_of(s, op->results[i]) = op->code == OP_IF
                                              ? either(kind(s, op->regions[0]->yields.items[i]),
                                                       kind(s, op->regions[1]->yields.items[i]))
                                              : kind_of_result(s, op);
    }
}

const Op *choice_in_loop(const Op *loop, int carried)
{
    const Value *old = loop_carried(loop, carried);
    const Op *op = defined_by(past_unit_slopes(loop->regions[0]->yields.items[carried]), OP_SELECT);
    if (!op || (op->operands[1] == old) == (op->operands[2] == old))
        return NULL;
    const Op *other = op->operands[op->operands[1] == old ? 2 : 1]->op;
    for (int i = 0; other && i < other->operand_count; i++)
        if (other->operands[i] == old)
            return NULL;
    return op;
}

bool only_accumulates(const Reversal *v, const Op *loop)
{
    const Replay *replay = map_get(&v->replays, loop);
    Sums s = {v, ids_defined_in(loop->regions, 1), NULL, writes_active(v, loop, true)};
    s.kinds = NEW_ARRAY(v->arena, int, s.ids.count);
    for (int i = 0; i < loop->result_count; i++) {
        *kind_of(&s, loop_carried(loop, i)) = i + 1;
        s.escapes |= loop->results[i]->type == IR_STREAM && is_active(v, loop->results[i]);
    }
    classify_region(&s, loop->regions[0]);
    for (int i = 0; i < loop->result_count; i++) {
        const Op *choice = choice_in_loop(loop, i);
        if (!is_active(v, loop->results[i]))
            continue;
        if (choice ? replay->changing.count ||
                         (kind(&s, choice->operands[1]) && kind(&s, choice->operands[2]))
                   : kind(&s, loop->regions[0]->yields.items[i]) != i + 1)
            return false;
    }
    return !s.escapes;
}
