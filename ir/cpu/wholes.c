/* Floats add and scale small integers without rounding, as long as the weights are short binary
 * fractions. Such sums are taken in integers, and become floats only afterwards. */
#include "ir/cpu/narrow.h"
#include "ir/transform/assumptions.h"

#include <math.h>

enum { MAX_PLACES = 8, WHOLE_BITS = 20 };

/* The float that equals integer / 2^places, which is never -0. */
typedef struct {
    Value *integer; /* NULL if there is none */
    int places;
} Whole;

static Whole whole_constant(Builder *b, double number)
{
    for (int places = 0; places <= MAX_PLACES && !(number == 0 && signbit(number)); places++) {
        double scaled = ldexp(number, places);
        if (scaled == rint(scaled) && fabs(scaled) < 1 << (WHOLE_BITS / 2))
            return (Whole){ir_i32(b, (int64_t)scaled), places};
    }
    return (Whole){0};
}

static Value *as_float(Builder *b, Whole x)
{
    Value *number = ir_convert(b, OP_ITOF, IR_F32, x.integer);
    return ir_mul(b, number, ir_float(b, IR_F32, ldexp(1, -x.places)));
}

/* Undoes as_float. */
static Whole as_whole(Builder *b, Value *x)
{
    if (is_constant(x))
        return whole_constant(b, x->number);
    const Op *scaling = defined_by(x, OP_MUL);
    int exponent = 1;
    if (scaling && is_constant(scaling->operands[1]) &&
        frexp(scaling->operands[1]->number, &exponent) == 0.5)
        x = scaling->operands[0];
    Value *integer = defined_by(x, OP_ITOF) ? x->op->operands[0] : NULL;
    bool is_small =
        integer && integer->type == IR_I32 && fits_bits(integer->facts, WHOLE_BITS, true);
    return (Whole){is_small && exponent <= 1 && 1 - exponent <= MAX_PLACES ? integer : NULL,
                   1 - exponent};
}

static Value *with_places(Builder *b, Whole x, int places)
{
    return ir_with(b, OP_MUL, x.integer, (int64_t)1 << (places - x.places));
}

static Whole combine(Builder *b, Opcode code, Whole x, Whole y)
{
    if (!x.integer || !y.integer || !fits_bits(x.integer->facts, WHOLE_BITS, true))
        return (Whole){0};
    int places = x.places > y.places ? x.places : y.places;
    Value *left = with_places(b, x, places);
    return (Whole){ir_binary(b, code, left, with_places(b, y, places)), places};
}

static Whole scaled(Builder *b, Whole x, Value *factor)
{
    Whole by = is_constant(factor) ? whole_constant(b, factor->number) : (Whole){0};
    if (!x.integer || !by.integer || x.places + by.places > MAX_PLACES)
        return (Whole){0};
    return (Whole){ir_mul(b, x.integer, by.integer), x.places + by.places};
}

static Whole whole_result(Builder *b, Opcode code, Value *const *x)
{
    Whole first = as_whole(b, x[0]);
    if (code == OP_FMA) {
        Whole product = scaled(b, first, x[1]);
        return combine(b, OP_ADD, product, as_whole(b, x[2]));
    }
    if (code == OP_MUL) /* 0 times a negative is -0 */
        return is_constant(x[1]) && x[1]->number > 0 ? scaled(b, first, x[1]) : (Whole){0};
    if (code == OP_ABS)
        return (Whole){first.integer ? ir_unary(b, OP_ABS, first.integer) : NULL, first.places};
    return combine(b, code, first, as_whole(b, x[1]));
}

static Value *truncated(Builder *b, Opcode code, Whole x)
{
    if (!x.integer)
        return NULL;
    Value *integer = code == OP_FTOU ? ir_with(b, OP_MAX, x.integer, 0) : x.integer;
    return ir_with(b, OP_DIV, integer, (int64_t)1 << x.places);
}

static bool use_whole(Rewriter *r, Op *op)
{
    Builder *b = r->b;
    Opcode code = op->code;
    bool truncates = (code == OP_FTOI || code == OP_FTOU) && op->results[0]->type == IR_I32;
    bool is_exact = code == OP_ADD || code == OP_SUB || code == OP_MUL || code == OP_FMA ||
                    code == OP_MIN || code == OP_MAX || code == OP_ABS;
    if ((!truncates && !is_exact) || op->operands[0]->type != IR_F32)
        return false;
    Value *const *x = rewritten_all(r, op->operands, op->operand_count).items;
    Value *simpler = truncates ? truncated(b, code, as_whole(b, x[0])) : NULL;
    Whole whole = truncates ? (Whole){0} : whole_result(b, code, x);
    if (whole.integer && fits_bits(whole.integer->facts, WHOLE_BITS, true))
        simpler = as_float(b, whole);
    if (simpler)
        replace(r, op->results[0], simpler);
    return simpler != NULL;
}

Op *use_whole_numbers(Builder *b, const Op *map)
{
    return redraft(b, map, use_whole, NULL);
}
