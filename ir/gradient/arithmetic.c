/* The chain rule for each pure op. */
#include "ir/gradient/reversal.h"

#include <math.h>

Adjoint only_if(Builder *b, Value *condition, Value *adjoint)
{
    return (Adjoint){ir_select(b, condition, adjoint, ir_zero(b, adjoint->type)),
                     .is_masked = true};
}

/* `product` is `g` times or over `factor`. The builder runs short branches whether or not they are
 * taken, so a 0 that may stand for one must survive an infinite or NaN factor. */
static Adjoint masked(Builder *b, Adjoint g, Value *factor, Value *product)
{
    if (!g.is_masked || (is_constant(factor) && isfinite(factor->number) && factor->number != 0))
        return (Adjoint){product, .is_masked = g.is_masked};
    return only_if(b, ir_binary(b, OP_NE, g.value, ir_zero(b, g.value->type)), product);
}

static Adjoint times(Builder *b, Adjoint g, Value *slope)
{
    return masked(b, g, slope, ir_mul(b, g.value, slope));
}

/* For a slope that has poles. Masking costs little beside it, and so is done in any case. */
static Adjoint times_steep(Builder *b, Adjoint g, Value *slope)
{
    Adjoint product = times(b, (Adjoint){g.value, .is_masked = true}, slope);
    product.is_masked = g.is_masked;
    return product;
}

static Adjoint negated(Builder *b, Adjoint g)
{
    g.value = ir_unary(b, OP_NEG, g.value);
    return g;
}

static Value *scaled(Builder *b, Value *x, double factor)
{
    return ir_mul(b, x, ir_float(b, x->type, factor));
}

static Value *slope_of_function(Builder *b, Opcode code, Value *x, Value *f)
{
    switch (code) {
    case OP_SQRT: return ir_binary(b, OP_DIV, ir_float(b, f->type, 0.5), f);
    case OP_FAST_RSQRT: return ir_binary(b, OP_FAST_DIVIDE, scaled(b, f, -0.5), x);
    case OP_FAST_EXP2: return scaled(b, f, M_LN2);
    case OP_FAST_LOG2: return ir_binary(b, OP_FAST_DIVIDE, ir_float(b, x->type, M_LOG2E), x);
    case OP_FAST_SIN: return ir_unary(b, OP_FAST_COS, x);
    case OP_FAST_COS: return ir_unary(b, OP_NEG, ir_unary(b, OP_FAST_SIN, x));
    default: return NULL;
    }
}

/* What operand `i` gets. `x` are the operands' values, and `f` the result's. */
static Adjoint share_of(Reversal *v, const Op *op, int i, Value *const *x, Value *f)
{
    Builder *b = v->b;
    Adjoint g = *adjoint_of(v, op->results[0]);
    Value *zero = ir_zero(b, g.value->type);
    switch (op->code) {
    case OP_ADD: return g;
    case OP_SUB: return i ? negated(b, g) : g;
    case OP_NEG: return negated(b, g);
    case OP_MUL:
    case OP_FMA: return i == 2 ? g : times(b, g, x[!i]);
    case OP_DIV:
    case OP_FAST_DIVIDE: {
        if (is_constant(x[1]) && isnormal((float)(1 / x[1]->number)))
            return times(b, g, ir_float(b, f->type, 1 / x[1]->number));
        Value *quotient = ir_binary(b, op->code, g.value, x[1]);
        return i ? masked(b, g, f, ir_mul(b, ir_unary(b, OP_NEG, quotient), f))
                 : masked(b, g, x[1], quotient);
    }
    case OP_ABS: {
        Value *falling = only_if(b, ir_lt(b, x[0], zero), ir_unary(b, OP_NEG, g.value)).value;
        return (Adjoint){ir_select(b, ir_lt(b, zero, x[0]), g.value, falling), .is_masked = true};
    }
    case OP_SELECT: return only_if(b, i == 1 ? x[0] : ir_not(b, x[0]), g.value);
    case OP_FTOF: g.value = ir_convert(b, OP_FTOF, x[0]->type, g.value); return g;
    case OP_SLOPES: return i % 2 ? times_steep(b, g, x[i + 1]) : (Adjoint){0};
    default: break;
    }
    Value *slope = slope_of_function(b, op->code, x[0], f);
    if (!slope)
        refuse_gradient(v, op->location, "the operation '%s' has no derivative",
                        OPCODES[op->code].text);
    return slope ? times_steep(b, g, slope) : (Adjoint){0};
}

void reverse_arithmetic(Reversal *v, const Rewriter *r, const Op *op)
{
    Values x = rewritten_all(r, op->operands, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        if (is_active(v, op->operands[i]))
            contribute(v, r, op->operands[i],
                       share_of(v, op, i, x.items, rewritten(r, op->results[0])));
}
