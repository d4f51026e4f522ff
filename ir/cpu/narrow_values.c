/* A part is made when it is first wanted, which keeps few alive at once. Sums, products and logic
 * need no more bits than are wanted of them; any other op needs all the bits of its operands. */
#include "ir/cpu/narrow.h"
#include "ir/simplifier.h"
#include "sk_abi.h"

enum { MAX_PARTS = 16, LOOK_BACK = 2 };

typedef Value *Parts[3][MAX_PARTS];

typedef struct {
    int bits;
    bool is_signed;
} Format;

static bool is_moving(const Strip *s, const Value *value)
{
    return moves(&s->plan->variance, value);
}

static bool fits(const Value *value, Format format)
{
    return fits_bits(value->facts, format.bits, format.is_signed);
}

static Format format_of(const Strip *s, Facts facts)
{
    Format format = {s->plan->narrowest, facts.low < 0};
    while (format.bits < 32 && !fits_bits(facts, format.bits, format.is_signed))
        format.bits *= 2;
    return format;
}

static int exact_bits(const Strip *s, const Value *value)
{
    return value->type == IR_F32 ? 32 : format_of(s, value->facts).bits;
}

static Format common_format(const Strip *s, const Value *x, const Value *y)
{
    return x->type == IR_F32 ? (Format){32, true} : format_of(s, either_facts(x->facts, y->facts));
}

int carried_bits(const Strip *s, const Value *carried)
{
    return exact_bits(s, carried);
}

int part_count(const Strip *s, int bits)
{
    return bits / s->plan->narrowest;
}

Value *as_words(Strip *s, Value *part)
{
    if (part->type == IR_BOOL && !part->lanes)
        return ir_select(s->w->b, part, ir_i32(s->w->b, -1), ir_i32(s->w->b, 0));
    return part->type == IR_I32 ? part : ir_convert(s->w->b, OP_BITCAST, IR_I32, part);
}

static Value *as_type(Strip *s, Value *words, IrType type, int bits)
{
    if (bits < 32 || type == IR_I32)
        return words;
    return ir_convert(s->w->b, OP_BITCAST, type, as_vector(s->w, (Lanes){.value = words}));
}

Value *repeated(Strip *s, Value *scalar, int bits)
{
    Builder *b = s->w->b;
    if (bits == 32 || scalar->type == IR_BOOL)
        return bits == 32 ? scalar : as_words(s, scalar);
    return ir_with(b, OP_MUL, ir_with(b, OP_AND, scalar, bits == 8 ? UINT8_MAX : UINT16_MAX),
                   bits == 8 ? 0x01010101 : 0x00010001);
}

static Value *every(Strip *s, int64_t integer, int bits)
{
    return repeated(s, ir_i32(s->w->b, integer), bits);
}

/* -1 unless it is a constant that is not negative. */
static int64_t constant_of(const Value *value)
{
    return is_constant(value) && value->facts.low >= 0 ? value->facts.low : -1;
}

/* A 16-bit factor and a further shift that divide by `divisor` all numbers up to `most`. */
static bool find_reciprocal(int64_t divisor, int64_t most, int64_t *factor, int *shift)
{
    for (*shift = 0; *shift < 16 && divisor > 1 && most <= UINT16_MAX; ++*shift) {
        int64_t scale = (int64_t)1 << (16 + *shift);
        *factor = (scale + divisor - 1) / divisor;
        if (*factor <= UINT16_MAX && (*factor * divisor - scale) * most < scale)
            return true;
    }
    return false;
}

static bool has_reciprocal(const Op *division, int64_t *factor, int *shift)
{
    Facts dividend = division->operands[0]->facts;
    return dividend.low >= 0 &&
           find_reciprocal(constant_of(division->operands[1]), dividend.high, factor, shift);
}

/* The op `code` that gives `value` from two unsigned integers of `bits`, or NULL. */
static const Op *of_unsigned(const Value *value, Opcode code, int bits)
{
    const Op *op = value ? defined_by(value, code) : NULL;
    Format format = {bits, false};
    return op && bits < 32 && fits(op->operands[0], format) && fits(op->operands[1], format) ? op
                                                                                             : NULL;
}

/* The sum that a shift halves, and whether it adds 1 first. */
static const Op *averaged(const Op *shift, int bits, int64_t *rounding)
{
    const Op *sum = of_unsigned(split_constant(shift->operands[0], rounding), OP_ADD, bits);
    return constant_of(shift->operands[1]) == 1 && (*rounding == 0 || *rounding == 1) ? sum : NULL;
}

static const Op *high_product(const Op *shift)
{
    int64_t count = constant_of(shift->operands[1]);
    bool is_unsigned = shift->code == OP_USHR || shift->operands[0]->facts.low >= 0;
    return count >= 16 && count < 32 && is_unsigned ? of_unsigned(shift->operands[0], OP_MUL, 16)
                                                    : NULL;
}

/* The bits that the shift keeps, if it ends a conversion to `char` or `short`; else 0. */
static int sign_extended_bits(const Strip *s, const Op *shift)
{
    const Op *raise = shift->code == OP_SHR ? defined_by(shift->operands[0], OP_SHL) : NULL;
    int64_t bits = 32 - constant_of(shift->operands[1]);
    bool extends = raise && raise->operands[1] == shift->operands[1] && (bits == 8 || bits == 16);
    return extends && bits >= s->plan->narrowest ? (int)bits : 0;
}

static bool has_short_count(const Strip *s, const Op *shift)
{
    const Value *count = shift->operands[1];
    return !is_moving(s, count) && fits_bits(count->facts, 4, false);
}

static int right_shift_bits(const Strip *s, const Op *op)
{
    int64_t rounding;
    if (sign_extended_bits(s, op))
        return sign_extended_bits(s, op);
    for (int bits = s->plan->narrowest; bits < 32; bits *= 2)
        if (averaged(op, bits, &rounding))
            return bits;
    if (high_product(op) && s->plan->narrowest < 32)
        return 16;
    Format format = format_of(s, op->operands[0]->facts);
    if (!has_short_count(s, op) || (format.is_signed && op->code == OP_USHR))
        return 32;
    return format.bits == 8 && format.is_signed ? 16 : format.bits;
}

/* Saturating keeps order, so a minimum or maximum may saturate its operands first. That pays if one
 * of them needs no work. */
static bool saturates_first(const Strip *s, const Op *op, Format format)
{
    bool is_free = false;
    for (int i = 0; i < 2 && (op->code == OP_MIN || op->code == OP_MAX); i++)
        is_free |= !is_moving(s, op->operands[i]) || fits(op->operands[i], format);
    return is_free && format.bits < 32;
}

static Format choice_format(const Strip *s, const Op *op)
{
    Format own = format_of(s, op->results[0]->facts);
    return saturates_first(s, op, own) ? own : common_format(s, op->operands[0], op->operands[1]);
}

static int abs_bits(const Strip *s, const Op *op)
{
    const Op *difference = defined_by(op->operands[0], OP_SUB);
    int bits = exact_bits(s, op->operands[0]);
    int apart =
        difference ? common_format(s, difference->operands[0], difference->operands[1]).bits : 32;
    return apart < bits ? apart : bits;
}

static int comparison_bits(const Strip *s, const Op *op)
{
    Format format = common_format(s, op->operands[0], op->operands[1]);
    return format.is_signed && (op->code == OP_ULT || op->code == OP_ULE) ? 32 : format.bits;
}

static int working_bits(const Strip *s, const Value *value, int wanted, int depth);

/* Where all the operands are wider, it is less work to narrow the result than each of them. */
static int modular_bits(const Strip *s, const Op *op, int wanted, int depth)
{
    const Value *value = op->results[0];
    int exact = value->type == IR_BOOL ? wanted : exact_bits(s, value);
    int bits = wanted < exact ? wanted : exact, of_operands = 0;
    for (int i = op->code == OP_SELECT; i < op->operand_count && depth > 0; i++) {
        int own = is_moving(s, op->operands[i]) ? working_bits(s, op->operands[i], bits, depth - 1)
                                                : of_operands;
        of_operands = !of_operands || own < of_operands ? own : of_operands;
    }
    return of_operands > bits ? of_operands : bits;
}

/* The width at which `value` is computed. It never falls as `wanted` rises, and is below that only
 * if it holds the whole value. */
static int working_bits(const Strip *s, const Value *value, int wanted, int depth)
{
    const Op *op = value->op;
    int64_t factor;
    int shift, least = s->plan->narrowest < 16 ? 16 : s->plan->narrowest;
    if (position_axis(value) == 0)
        return wanted;
    if (!op || is_loop(op))
        return carried_bits(s, op ? loop_carried(op, value->index) : value);
    if (value->type == IR_F32)
        return 32;
    if (op_has(op, COMPARES))
        return comparison_bits(s, op);
    switch (op->code) {
    case OP_LOAD:
    case OP_READ:
    case OP_GET: return loaded_bits(s, op, wanted);
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT:
    case OP_ASSUME:
    case OP_SELECT: return modular_bits(s, op, wanted, depth);
    case OP_SHL:
    case OP_MUL: {
        int bits =
            op->code == OP_MUL || has_short_count(s, op) ? modular_bits(s, op, wanted, depth) : 32;
        return bits > least ? bits : least;
    }
    case OP_SHR:
    case OP_USHR: return right_shift_bits(s, op);
    case OP_UDIV: return has_reciprocal(op, &factor, &shift) ? least : 32;
    case OP_MIN:
    case OP_MAX: return choice_format(s, op).bits;
    case OP_ABS: return abs_bits(s, op);
    default: return 32;
    }
}

static Value *of_parts(Strip *s, Opcode code, const Op *op, int bits, int part)
{
    Value *x = part_of(s, op->operands[0], bits, part);
    return packed(s->w, code, bits, x, part_of(s, op->operands[1], bits, part));
}

static Opcode choice_code(Opcode code, Format format)
{
    if (code == OP_MIN)
        return format.is_signed ? OP_PACKED_MIN : OP_PACKED_UMIN;
    return format.is_signed ? OP_PACKED_MAX : OP_PACKED_UMAX;
}

static Facts limits_of(Format format)
{
    int64_t least = format.is_signed ? -(1 << (format.bits - 1)) : 0;
    return (Facts){least, least + (1 << format.bits) - 1, 0};
}

static Value *saturated(Strip *s, Value *value, Format format, int part);

static Value *saturated_choice(Strip *s, const Op *op, Format format, int part)
{
    Facts limits = limits_of(format), bound = op->operands[1]->facts;
    Value *x = saturated(s, op->operands[0], format, part);
    if (op->code == OP_MIN ? bound.low >= limits.high : bound.high <= limits.low)
        return x;
    return packed(s->w, choice_code(op->code, format), format.bits, x,
                  saturated(s, op->operands[1], format, part));
}

static Value *saturated_sum(Strip *s, const Op *op, Format format, int part)
{
    static const Opcode CODES[2][2] = {{OP_SATURATED_UADD, OP_SATURATED_USUB},
                                       {OP_SATURATED_ADD, OP_SATURATED_SUB}};
    if ((op->code != OP_ADD && op->code != OP_SUB) || !fits(op->operands[0], format))
        return NULL;
    Value *y = op->operands[1];
    bool subtracts = op->code == OP_SUB;
    if (is_constant(y) && !fits(y, format)) {
        y = ir_unary(s->w->b, OP_NEG, y);
        subtracts = !subtracts;
    }
    if (!fits(y, format))
        return NULL;
    Value *x = part_of(s, op->operands[0], format.bits, part);
    return packed(s->w, CODES[format.is_signed][subtracts], format.bits, x,
                  part_of(s, y, format.bits, part));
}

/* The integer of the format that is nearest to `value`. */
static Value *saturated(Strip *s, Value *value, Format format, int part)
{
    Builder *b = s->w->b;
    Facts limits = limits_of(format);
    if (fits(value, format))
        return part_of(s, value, format.bits, part);
    if (!is_moving(s, value)) {
        Value *capped = ir_with(b, OP_MIN, rewritten(&s->scalars, value), limits.high);
        return repeated(s, ir_with(b, OP_MAX, capped, limits.low), format.bits);
    }
    if (value->op && saturates_first(s, value->op, format))
        return saturated_choice(s, value->op, format, part);
    Value *sum = value->op ? saturated_sum(s, value->op, format, part) : NULL, *halves[2];
    if (sum)
        return sum;
    if (fits(value, (Format){format.bits, false}))
        return packed(s->w, OP_PACKED_UMIN, format.bits, part_of(s, value, format.bits, part),
                      every(s, limits.high, format.bits));
    for (int i = 0; i < 2; i++)
        halves[i] = format.bits == 16 ? part_of(s, value, 32, 2 * part + i)
                                      : saturated(s, value, (Format){16, true}, 2 * part + i);
    return packed(s->w, format.is_signed ? OP_PACK : OP_UPACK, 2 * format.bits, halves[0],
                  halves[1]);
}

/* `value` as a constant times something; the constant may be 1. */
static Value *without_factor(Value *value, int64_t *factor)
{
    const Op *op = defined_by(value, OP_MUL);
    bool is_scaled = op && is_constant(op->operands[1]);
    *factor = is_scaled ? op->operands[1]->facts.low : 1;
    return is_scaled ? op->operands[0] : value;
}

/* A weighted sum of two narrower values in one instruction, or NULL. */
static Value *paired_products(Strip *s, const Op *op, int bits, int part)
{
    int half = bits / 2;
    int64_t factors[2];
    Value *terms[2];
    if ((op->code != OP_ADD && op->code != OP_SUB) || op->results[0]->type != IR_I32 ||
        half < s->plan->narrowest || s->w->launch->as.launch->simd == SK_SIMD_NEON ||
        !fits(op->results[0], (Format){bits, true}))
        return NULL;
    for (int i = 0; i < 2; i++) {
        terms[i] = without_factor(op->operands[i], &factors[i]);
        factors[i] *= i && op->code == OP_SUB ? -1 : 1;
        if (!is_moving(s, terms[i]) || !fits(terms[i], (Format){half, half == 16}) ||
            !fits_bits((Facts){factors[i], factors[i], 0}, half, true))
            return NULL;
    }
    Value *first = part_of(s, terms[0], half, part / 2);
    Value *zipped = packed(s->w, part % 2 ? OP_ZIP_HIGH : OP_ZIP_LOW, half, first,
                           part_of(s, terms[1], half, part / 2));
    int64_t weights = (factors[0] & ((1 << half) - 1)) + factors[1] * (1 << half);
    return packed(s->w, OP_PAIRED_PRODUCTS, half, zipped, every(s, weights, bits));
}

static Value *shift_right(Strip *s, Value *x, Opcode code, Value *count)
{
    return is_integer_constant(count, 0) ? x : packed(s->w, code, 16, x, count);
}

static Value *narrow_right_shift(Strip *s, const Op *op, int bits, int part)
{
    Builder *b = s->w->b;
    if (sign_extended_bits(s, op))
        return part_of(s, op->operands[0]->op->operands[0], bits, part);
    int64_t rounding;
    const Op *sum = averaged(op, bits, &rounding), *product = high_product(op);
    if (sum) {
        Value *mean = of_parts(s, OP_AVERAGE, sum, bits, part);
        if (rounding)
            return mean;
        Value *x = part_of(s, sum->operands[0], bits, part);
        Value *odd = ir_binary(b, OP_XOR, x, part_of(s, sum->operands[1], bits, part));
        return packed(s->w, OP_PACKED_SUB, bits, mean, ir_and(b, odd, every(s, 1, bits)));
    }
    Value *count = rewritten(&s->scalars, op->operands[1]);
    if (product) {
        Value *high = of_parts(s, OP_PACKED_UMULHI, product, 16, part);
        return shift_right(s, high, OP_PACKED_USHR, ir_with(b, OP_SUB, count, 16));
    }
    Value *shifted =
        shift_right(s, part_of(s, op->operands[0], bits, part),
                    op->operands[0]->facts.low < 0 ? OP_PACKED_SHR : OP_PACKED_USHR, count);
    if (bits == 16)
        return shifted;
    return ir_and(b, shifted, repeated(s, ir_binary(b, OP_USHR, ir_i32(b, UINT8_MAX), count), 8));
}

static Value *narrow_abs(Strip *s, const Op *op, int bits, int part)
{
    if (bits == exact_bits(s, op->operands[0]))
        return packed(s->w, OP_PACKED_ABS, bits, part_of(s, op->operands[0], bits, part), NULL);
    const Op *difference = op->operands[0]->op;
    Format format = common_format(s, difference->operands[0], difference->operands[1]);
    Value *greater = of_parts(s, choice_code(OP_MAX, format), difference, bits, part);
    return packed(s->w, OP_PACKED_SUB, bits, greater,
                  of_parts(s, choice_code(OP_MIN, format), difference, bits, part));
}

/* There are instructions only for equality and for the order of signed integers. */
static Value *narrow_comparison(Strip *s, const Op *op, int bits, int part)
{
    Builder *b = s->w->b;
    Format format = common_format(s, op->operands[0], op->operands[1]);
    Value *x = part_of(s, op->operands[0], bits, part);
    Value *y = part_of(s, op->operands[1], bits, part);
    if (op->code == OP_EQ || op->code == OP_NE) {
        Value *equal = packed(s->w, OP_PACKED_EQ, bits, x, y);
        return op->code == OP_EQ ? equal : ir_not(b, equal);
    }
    if (op->code == OP_LE || op->code == OP_ULE)
        return packed(s->w, OP_PACKED_EQ, bits,
                      packed(s->w, choice_code(OP_MIN, format), bits, x, y), x);
    Format as_signed = {bits, true};
    if (!fits(op->operands[0], as_signed) || !fits(op->operands[1], as_signed)) {
        x = ir_binary(b, OP_XOR, x, every(s, 1 << (bits - 1), bits));
        y = ir_binary(b, OP_XOR, y, every(s, 1 << (bits - 1), bits));
    }
    return packed(s->w, OP_PACKED_LT, bits, x, y);
}

static Value *narrow_logic(Strip *s, Opcode code, Value *x, Value *y)
{
    if (code == OP_AND && is_integer_constant(y, -1))
        return x;
    return ir_binary(s->w->b, code, x, y);
}

static Value *narrow_select(Strip *s, const Op *op, int bits, int part)
{
    Value *x[3];
    for (int i = 0; i < 3; i++)
        x[i] = part_of(s, op->operands[i], bits, part);
    x[0] = as_vector(s->w, (Lanes){.value = x[0]});
    if (is_integer_constant(x[2], 0))
        return narrow_logic(s, OP_AND, x[0], x[1]);
    if (is_integer_constant(x[1], 0))
        return narrow_logic(s, OP_AND, ir_not(s->w->b, x[0]), x[2]);
    return ir_op(s->w->b, OP_BLEND_BYTES, IR_I32, (Values){x, 3, 0}, NULL);
}

static Value *narrow_op(Strip *s, const Op *op, int bits, int part)
{
    if (op_has(op, COMPARES))
        return narrow_comparison(s, op, bits, part);
    switch (op->code) {
    case OP_ADD: return of_parts(s, OP_PACKED_ADD, op, bits, part);
    case OP_SUB: return of_parts(s, OP_PACKED_SUB, op, bits, part);
    case OP_MUL: return of_parts(s, OP_PACKED_MUL, op, bits, part);
    case OP_SHR:
    case OP_USHR: return narrow_right_shift(s, op, bits, part);
    case OP_ABS: return narrow_abs(s, op, bits, part);
    case OP_SELECT: return narrow_select(s, op, bits, part);
    case OP_MIN:
    case OP_MAX: return saturated_choice(s, op, choice_format(s, op), part);
    default: break;
    }
    Value *x = part_of(s, op->operands[0], bits, part);
    int64_t factor = 0;
    int shift = 0;
    switch (op->code) {
    case OP_NEG: return packed(s->w, OP_PACKED_SUB, bits, ir_i32(s->w->b, 0), x);
    case OP_NOT: return ir_not(s->w->b, x);
    case OP_SHL: return packed(s->w, OP_PACKED_SHL, 16, x, rewritten(&s->scalars, op->operands[1]));
    case OP_UDIV:
        has_reciprocal(op, &factor, &shift);
        x = packed(s->w, OP_PACKED_UMULHI, 16, x, every(s, factor, 16));
        return shift_right(s, x, OP_PACKED_USHR, ir_i32(s->w->b, shift));
    default: return narrow_logic(s, op->code, x, part_of(s, op->operands[1], bits, part));
    }
}

static Value *wide_op(Strip *s, const Op *op, int part)
{
    Values operands = {0};
    for (int i = 0; i < op->operand_count; i++)
        LIST_PUSH(s->w->b->arena, operands, part_of(s, op->operands[i], 32, part));
    Value *quotient = divide_by_scalar(s->w->b, op->code, operands.items);
    return quotient ? quotient : ir_op(s->w->b, op->code, op->results[0]->type, operands, &op->as);
}

static Value *position_part(Strip *s, Value *x, int bits, int part)
{
    uint8_t steps[MAX_VECTOR];
    int bytes = bits / 8, per_block = BLOCK * 8 / s->plan->narrowest, count = part_count(s, bits);
    for (int i = 0; i < 4 * s->w->lanes; i++) {
        int element = part / count * narrow_lanes(s->plan, s->w->lanes) + i / BLOCK * per_block +
                      (part % count * BLOCK + i % BLOCK) / bytes;
        steps[i] = (uint8_t)(i % bytes ? 0 : element);
    }
    Value *first = repeated(s, rewritten(&s->scalars, x), bits);
    Value *lanes = constant_bytes(s->w, steps);
    return bits == 32 ? ir_add(s->w->b, lanes, first)
                      : packed(s->w, OP_PACKED_ADD, bits, lanes, first);
}

static Value *compute(Strip *s, Value *value, int bits, int part)
{
    const Op *op = value->op;
    if (!op)
        return position_part(s, value, bits, part);
    if (op->code == OP_ASSUME)
        return part_of(s, op->operands[0], bits, part);
    if (!op_has(op, PURE))
        return as_type(s, load_part(s, op, bits, part), value->type, bits);
    Value *paired = paired_products(s, op, bits, part);
    return paired ? paired : bits == 32 ? wide_op(s, op, part) : narrow_op(s, op, bits, part);
}

static Value *extended(Strip *s, Value *value, int bits, int part)
{
    int half = bits / 2;
    Value *x = part_of(s, value, half, part / 2), *above = ir_i32(s->w->b, 0);
    if (value->type == IR_BOOL)
        above = x;
    else if (value->facts.low < 0)
        above = packed(s->w, OP_PACKED_LT, half, x, above);
    return as_type(s, packed(s->w, part % 2 ? OP_ZIP_HIGH : OP_ZIP_LOW, half, x, above),
                   value->type, bits);
}

static Value *truncated(Strip *s, Value *value, int bits, int part)
{
    bool is_signed = value->type == IR_BOOL || fits(value, (Format){bits, true});
    Value *halves[2];
    for (int i = 0; i < 2; i++) {
        halves[i] = as_words(s, part_of(s, value, 2 * bits, 2 * part + i));
        if (!is_signed && !fits(value, (Format){bits, false}))
            halves[i] =
                ir_and(s->w->b, halves[i], every(s, bits == 8 ? UINT8_MAX : UINT16_MAX, 2 * bits));
    }
    return packed(s->w, is_signed ? OP_PACK : OP_UPACK, 2 * bits, halves[0], halves[1]);
}

static Value **slot_of(Strip *s, const Value *value, int bits, int part)
{
    Parts *parts = map_get(&s->parts, value);
    if (!parts)
        map_set(s->w->b->arena, &s->parts, value, (void *)(parts = NEW(s->w->b->arena, Parts)));
    return &(*parts)[bits / 16][part];
}

void set_part(Strip *s, const Value *value, int bits, int part, Value *vector)
{
    *slot_of(s, value, bits, part) = ir_name(vector, value->name);
}

Value *part_of(Strip *s, Value *value, int bits, int part)
{
    if (!is_moving(s, value))
        return repeated(s, rewritten(&s->scalars, value), bits);
    Value *vector = *slot_of(s, value, bits, part);
    if (vector && (is_constant(vector) || vector->region->is_open))
        return vector;
    Builder *b = s->w->b;
    Location user = b->location;
    b->location = value->op ? value->op->location : user;
    int working = working_bits(s, value, bits, LOOK_BACK);
    vector = (working < bits   ? extended
              : working > bits ? truncated
                               : compute)(s, value, bits, part);
    b->location = user;
    set_part(s, value, bits, part, vector);
    return vector;
}
