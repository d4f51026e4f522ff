#include "ir/transform/sliding.h"

enum { FEWEST_TERMS = 5, MAX_TERMS = 1024 };

/* All ones unless `value` keeps just some low bits of another. */
static int64_t low_mask(const Value *value)
{
    const Op *op = defined_by(value, OP_AND);
    int64_t mask = op && is_constant(op->operands[1]) ? op->operands[1]->facts.low : -1;
    return mask & (mask + 1) ? -1 : mask;
}

bool is_summing(const Op *op)
{
    if (op->result_count != 1 || op->results[0]->type != IR_I32)
        return false;
    return op->code == OP_ADD ||
           (low_mask(op->results[0]) != -1 && defined_by(op->operands[0], OP_ADD));
}

/* The terms add up to `value` in the bits of `mask`. */
static void add_terms(Arena *arena, Values *terms, Value *value, int64_t mask)
{
    if (!value->op || !is_summing(value->op) || (mask & ~low_mask(value)) ||
        terms->count >= MAX_TERMS) {
        LIST_PUSH(arena, *terms, value);
        return;
    }
    for (int i = 0; i < (value->op->code == OP_ADD ? 2 : 1); i++)
        add_terms(arena, terms, value->op->operands[i], mask);
}

/* Each of `others` cancels one equal term. */
static Values without_terms(Arena *arena, Values terms, Values others)
{
    Values rest = {0};
    bool *is_spent = NEW_ARRAY(arena, bool, others.count + 1);
    LIST_EACH (term, terms) {
        int i = 0;
        while (i < others.count && (is_spent[i] || others.items[i] != *term))
            i++;
        is_spent[i] = true;
        if (i == others.count)
            LIST_PUSH(arena, rest, *term);
    }
    return rest;
}

static Value *apply_all(Builder *b, Opcode code, Value *total, Values terms)
{
    LIST_EACH (term, terms)
        total = ir_binary(b, code, total, *term);
    return total;
}

Value *slide_sum(Builder *b, SlidingSum *last, Value *sum)
{
    int64_t mask = low_mask(sum);
    Values terms = {0};
    add_terms(b->arena, &terms, sum, mask);
    if (terms.count < FEWEST_TERMS)
        return sum;
    Values gained = without_terms(b->arena, terms, last->terms);
    Values lost = without_terms(b->arena, last->terms, terms);
    bool slides = last->total && region_contains(last->total->region, b->region) &&
                  gained.count + lost.count + 1 < terms.count;
    LIST_EACH (term, lost)
        slides &= is_constant(*term) || region_contains((*term)->region, b->region);
    if (!slides && mask == -1) {
        *last = (SlidingSum){terms, sum};
        return sum;
    }
    Value *total = slides ? apply_all(b, OP_SUB, last->total, lost) : ir_i32(b, 0);
    total = apply_all(b, OP_ADD, total, slides ? gained : terms);
    *last = (SlidingSum){terms, is_constant(total) ? NULL : total};
    return ir_assume(b, ir_with(b, OP_AND, total, mask), sum->facts.low, sum->facts.high);
}
