/* A `fixed` value is a level over 255. Sums, whole multiples and choices of such values stay so
 * close to a level that storing them must give it, so the levels themselves can be worked on. */
#include "ir/cpu/narrow.h"
#include "ir/transform/assumptions.h"

#include <math.h>

enum { LEVEL_BITS = 22, MAX_DIVISOR = 255 };

typedef struct {
    Value *level;  /* an i32; NULL if the float is near none */
    double error;  /* the most that it is off by, in levels */
    bool is_exact; /* it is what loading that level gives */
} Near;

typedef struct {
    Builder *b;
    int largest;
    Map known;
} Scale;

static Near near_level(Scale *s, Value *x);

static bool is_number(const Value *value, double number)
{
    return is_constant(value) && value->type == IR_F32 && value->number == number;
}

/* The first operand, if `value` comes from that op with this number as its second. */
static Value *before(const Value *value, Opcode code, double number)
{
    const Op *op = value ? defined_by(value, code) : NULL;
    return op && is_number(op->operands[1], number) ? op->operands[0] : NULL;
}

/* Undoes ir_from_fixed. */
static Value *loaded_level(const Value *x, int largest)
{
    double high = (float)(1.0 / largest), low = (float)(1.0 / largest - high);
    const Value *number = before(x, OP_FMA, high);
    if (largest == UINT8_MAX)
        number = before(before(x, OP_MUL, FIXED_SECOND_FACTOR), OP_MUL, FIXED_FIRST_FACTOR);
    else if (number && before(x->op->operands[2], OP_MUL, low) != number)
        return NULL;
    if (!number || !defined_by(number, OP_ITOF))
        return NULL;
    Value *level = number->op->operands[0];
    return level->type == IR_I32 && level->facts.low >= 0 && level->facts.high <= largest ? level
                                                                                          : NULL;
}

/* Undoes ir_to_fixed, given the operand of its last op. */
static Value *stored_number(const Value *bits, int largest)
{
    const Value *shifted = defined_by(bits, OP_BITCAST) ? bits->op->operands[0] : NULL;
    const Value *saturated = before(shifted, OP_FMA, largest);
    if (!saturated || !is_number(shifted->op->operands[2], 0x1p23))
        return NULL;
    return before(before(saturated, OP_MIN, 1), OP_MAX, 0);
}

static double magnitude(const Value *level)
{
    return fmax((double)level->facts.high, -(double)level->facts.low);
}

/* The result of one float op, which rounds. */
static Near rounded(Value *level, double error)
{
    error += (magnitude(level) + 1) * 0x1p-23;
    return (Near){fits_bits(level->facts, LEVEL_BITS, true) && error < 0.25 ? level : NULL, error,
                  false};
}

static Near near_constant(const Scale *s, double number)
{
    double level = rint(number * s->largest), error = fabs(number * s->largest - level);
    if (!(error < 0.25 && fabs(level) < 1 << (LEVEL_BITS - 1)))
        return (Near){0};
    return (Near){ir_i32(s->b, (int64_t)level), error,
                  level >= 0 && level <= s->largest && number == (float)(level / s->largest)};
}

static Near near_multiple(Scale *s, const Op *op)
{
    Value *factor = op->operands[1];
    if (!is_constant(factor) || factor->number != rint(factor->number) ||
        fabs(factor->number) > MAX_DIVISOR)
        return (Near){0};
    Near x = near_level(s, op->operands[0]);
    Near addend = op->code == OP_FMA ? near_level(s, op->operands[2]) : near_constant(s, 0);
    if (!x.level || !addend.level)
        return (Near){0};
    Value *product = ir_with(s->b, OP_MUL, x.level, (int64_t)factor->number);
    return rounded(ir_add(s->b, product, addend.level),
                   x.error * fabs(factor->number) + addend.error);
}

static Near find_near_level(Scale *s, Value *value)
{
    Builder *b = s->b;
    const Op *op = value->op;
    Value *level = loaded_level(value, s->largest);
    if (level)
        return (Near){level, s->largest * 0x1p-24, true};
    if (op->code == OP_MUL || op->code == OP_FMA)
        return near_multiple(s, op);
    bool is_unary = op->code == OP_NEG || op->code == OP_ABS;
    bool is_sum = op->code == OP_ADD || op->code == OP_SUB;
    if (!is_unary && !is_sum && op->code != OP_MIN && op->code != OP_MAX && op->code != OP_SELECT)
        return (Near){0};
    Near x = near_level(s, op->operands[op->code == OP_SELECT]);
    Near y = x.level ? near_level(s, op->operands[op->operand_count - 1]) : x;
    if (!y.level)
        return y;
    if (is_unary)
        return (Near){ir_unary(b, op->code, x.level), x.error, false};
    level = op->code == OP_SELECT ? ir_select(b, op->operands[0], x.level, y.level)
                                  : ir_binary(b, op->code, x.level, y.level);
    return is_sum ? rounded(level, x.error + y.error)
                  : (Near){level, fmax(x.error, y.error), x.is_exact && y.is_exact};
}

static Near near_level(Scale *s, Value *x)
{
    if (!x->op)
        return is_constant(x) ? near_constant(s, x->number) : (Near){0};
    const Near *known = map_get(&s->known, x);
    if (known && (!known->level || is_constant(known->level) || known->level->region->is_open))
        return *known;
    Near near = find_near_level(s, x);
    map_set(s->b->arena, &s->known, x, arena_copy(s->b->arena, &near, sizeof near));
    return near;
}

/* A level over an odd number is never near a tie. */
static Value *stored_mean(Scale *s, const Op *op)
{
    if (!op || (op->code != OP_DIV && op->code != OP_MUL) || !is_constant(op->operands[1]))
        return NULL;
    double factor = op->code == OP_DIV ? 1 / op->operands[1]->number : op->operands[1]->number;
    double divisor = rint(1 / factor);
    if (!(divisor > 1 && divisor <= MAX_DIVISOR) || fmod(divisor, 2) == 0)
        return NULL;
    Near sum = near_level(s, op->operands[0]);
    if (!sum.level)
        return NULL;
    double drift = fabs(factor * divisor - 1) + 0x1p-23;
    if (sum.error + (magnitude(sum.level) + 1) * drift >= 0.25)
        return NULL;
    Value *raised =
        ir_with(s->b, OP_ADD, ir_with(s->b, OP_MAX, sum.level, 0), (int64_t)divisor / 2);
    return ir_with(s->b, OP_UDIV, raised, (int64_t)divisor);
}

/* What storing `x` gives, or NULL. */
static Value *stored_level(Scale *s, Value *x, int depth)
{
    Builder *b = s->b;
    Value *level = near_level(s, x).level;
    level = level ? level : stored_mean(s, x->op);
    if (level)
        return ir_with(b, OP_MIN, ir_with(b, OP_MAX, level, 0), s->largest);
    if (is_uniform(x))
        return ir_to_fixed(b, x, s->largest);
    const Op *choice = depth ? defined_by(x, OP_SELECT) : NULL;
    Value *taken = choice ? stored_level(s, choice->operands[1], depth - 1) : NULL;
    Value *other = taken ? stored_level(s, choice->operands[2], depth - 1) : NULL;
    return other ? ir_select(b, choice->operands[0], taken, other) : NULL;
}

/* The host finds by halving how many levels lie on the low side of the threshold. */
static Value *compare_with_threshold(const Scale *s, Opcode code, Value *level, Value *threshold,
                                     bool is_first)
{
    Builder *b = s->b;
    Value *count = ir_i32(b, 0);
    for (int step = (s->largest + 1) / 2, last = 0; last < 2; last += step == 1, step -= step / 2) {
        Value *probe = ir_from_fixed(b, ir_with(b, OP_ADD, count, step - 1), s->largest);
        Value *is_low = is_first ? ir_not(b, ir_binary(b, code, threshold, probe))
                                 : ir_binary(b, code, probe, threshold);
        count = ir_add(b, count, ir_select(b, is_low, ir_i32(b, step), ir_i32(b, 0)));
    }
    return is_first ? ir_le(b, count, level) : ir_lt(b, level, count);
}

static Value *compare_levels(Scale *s, Opcode code, Value *const x[2])
{
    Near near[2] = {near_level(s, x[0])};
    near[1] = near_level(s, x[1]);
    if (near[0].is_exact && near[1].is_exact)
        return ir_binary(s->b, code, near[0].level, near[1].level);
    for (int side = 0; side < 2 && (code == OP_LT || code == OP_LE); side++)
        if (near[side].is_exact && !is_uniform(x[side]) && is_uniform(x[!side]))
            return compare_with_threshold(s, code, near[side].level, x[!side], side);
    return NULL;
}

/* Whether `x` is always just what some level loads as, given that the values in `levels` are. */
static bool stays_level(Scale *s, Map *levels, Value *x)
{
    const Op *op = x->op;
    if (is_constant(x))
        return near_constant(s, x->number).is_exact && !signbit(x->number);
    if (map_get(levels, x) || loaded_level(x, s->largest))
        return true;
    if (!op ||
        (op->code != OP_MIN && op->code != OP_MAX && op->code != OP_SELECT && op->code != OP_FOR))
        return false;
    Value *first = op->operands[op->code == OP_FOR ? 1 + x->index : op->code == OP_SELECT];
    if (!stays_level(s, levels, first))
        return false;
    Value *carried = op->code == OP_FOR ? loop_carried(op, x->index) : x;
    map_set(s->b->arena, levels, carried, carried != x ? carried : NULL);
    bool stays = stays_level(s, levels,
                             op->code == OP_FOR ? op->regions[0]->yields.items[x->index]
                                                : op->operands[op->operand_count - 1]);
    map_set(s->b->arena, levels, x, stays ? x : NULL);
    return stays;
}

static Value *as_level(Scale *s, Value *x)
{
    Value *level = near_level(s, x).level;
    return level ? level : ir_to_fixed(s->b, x, s->largest);
}

static Value *as_number(const Scale *s, Value *level)
{
    return ir_from_fixed(s->b, ir_assume(s->b, level, 0, s->largest), s->largest);
}

/* A loop that only chooses among `fixed` values carries their levels. */
static bool carry_levels(Rewriter *r, Scale *s, const Op *op)
{
    Builder *b = r->b;
    const Region *body = op->regions[0];
    Values initial = rewritten_all(r, op->operands + 1, op->result_count);
    bool *is_level = NEW_ARRAY(b->arena, bool, op->result_count), has_any = false;
    for (int i = 0; i < op->result_count; i++) {
        Map levels = {0};
        Value *carried = loop_carried(op, i);
        map_set(b->arena, &levels, carried, carried);
        is_level[i] = carried->type == IR_F32 && stays_level(s, &(Map){0}, initial.items[i]) &&
                      stays_level(s, &levels, body->yields.items[i]);
        initial.items[i] = is_level[i] ? as_level(s, initial.items[i]) : initial.items[i];
        has_any |= is_level[i];
    }
    if (!has_any)
        return false;
    const Op *loop = ir_begin_for(b, rewritten(r, op->operands[0]), initial);
    replace(r, loop_index(op), loop_index(loop));
    for (int i = 0; i < op->result_count; i++) {
        Value *carried = loop_carried(loop, i);
        replace(r, loop_carried(op, i), is_level[i] ? as_number(s, carried) : carried);
    }
    Values next = inline_region(r, body, NULL);
    for (int i = 0; i < op->result_count; i++)
        next.items[i] = is_level[i] ? as_level(s, next.items[i]) : next.items[i];
    Value **results = ir_end(b, next);
    for (int i = 0; i < op->result_count; i++)
        replace(r, op->results[i], is_level[i] ? as_number(s, results[i]) : results[i]);
    return true;
}

static bool use_levels(Rewriter *r, Op *op)
{
    Scale *scales = r->context;
    if (op->code == OP_FOR)
        return carry_levels(r, scales, op) || carry_levels(r, scales + 1, op);
    bool compares = op_has(op, COMPARES) && op->operands[0]->type == IR_F32;
    if (!compares && op->code != OP_AND)
        return false;
    Value *x[2] = {rewritten(r, op->operands[0])}, *simpler = NULL;
    x[1] = rewritten(r, op->operands[1]);
    for (Scale *s = scales; s < scales + 2 && !simpler; s++) {
        Value *number =
            is_integer_constant(x[1], s->largest) ? stored_number(x[0], s->largest) : NULL;
        if (compares || number)
            simpler = compares ? compare_levels(s, op->code, x) : stored_level(s, number, 3);
    }
    if (simpler)
        replace(r, op->results[0], simpler);
    return simpler != NULL;
}

Op *use_stored_levels(Builder *b, const Op *map)
{
    Scale scales[] = {{b, .largest = UINT8_MAX}, {b, .largest = UINT16_MAX}};
    return redraft(b, map, use_levels, scales);
}
