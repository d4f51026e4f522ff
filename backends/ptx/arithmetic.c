/* Pure ops. Every float instruction states its rounding, or the assembler could fuse it. */
#include "backends/ptx/writer.h"

#include <math.h>

typedef enum { AS_SIGNED, AS_UNSIGNED, AS_BITS } Reading;

/* Ops that are one instruction, typed by their first operand. */
static const struct {
    const char *integer, *real;
    Reading reading;
} DIRECT[OPCODE_COUNT] = {
    [OP_ADD] = {"add", "add.rn", AS_SIGNED},
    [OP_SUB] = {"sub", "sub.rn", AS_SIGNED},
    [OP_MUL] = {"mul.lo", "mul.rn", AS_SIGNED},
    [OP_DIV] = {"div", "div.rn", AS_SIGNED},
    [OP_NEG] = {"neg", "neg", AS_SIGNED},
    [OP_ABS] = {"abs", "abs", AS_SIGNED},
    [OP_MIN] = {"min", "min", AS_SIGNED},
    [OP_MAX] = {"max", "max", AS_SIGNED},
    [OP_UDIV] = {"div", NULL, AS_UNSIGNED},
    [OP_REM] = {"rem", NULL, AS_SIGNED},
    [OP_UREM] = {"rem", NULL, AS_UNSIGNED},
    [OP_UMIN] = {"min", NULL, AS_UNSIGNED},
    [OP_UMAX] = {"max", NULL, AS_UNSIGNED},
    [OP_MULHI] = {"mul.hi", NULL, AS_SIGNED},
    [OP_UMULHI] = {"mul.hi", NULL, AS_UNSIGNED},
    [OP_AND] = {"and", NULL, AS_BITS},
    [OP_OR] = {"or", NULL, AS_BITS},
    [OP_XOR] = {"xor", NULL, AS_BITS},
    [OP_NOT] = {"not", NULL, AS_BITS},
    [OP_SHL] = {"shl", NULL, AS_BITS},
    [OP_SHR] = {"shr", NULL, AS_SIGNED},
    [OP_USHR] = {"shr", NULL, AS_UNSIGNED},
    [OP_POPCOUNT] = {"popc", NULL, AS_BITS},
    [OP_CLZ] = {"clz", NULL, AS_BITS},
    [OP_FMA] = {NULL, "fma.rn", AS_SIGNED},
    [OP_SQRT] = {NULL, "sqrt.rn", AS_SIGNED},
    [OP_FAST_RSQRT] = {NULL, "rsqrt.approx.ftz", AS_SIGNED},
    [OP_FAST_DIVIDE] = {NULL, "div.approx.ftz", AS_SIGNED},
    [OP_FAST_EXP2] = {NULL, "ex2.approx.ftz", AS_SIGNED},
    [OP_FAST_LOG2] = {NULL, "lg2.approx.ftz", AS_SIGNED},
    [OP_FAST_SIN] = {NULL, "sin.approx.ftz", AS_SIGNED},
    [OP_FAST_COS] = {NULL, "cos.approx.ftz", AS_SIGNED},
    [OP_EQ] = {"setp.eq", "setp.eq", AS_SIGNED},
    [OP_NE] = {"setp.ne", "setp.neu", AS_SIGNED},
    [OP_LT] = {"setp.lt", "setp.lt", AS_SIGNED},
    [OP_LE] = {"setp.le", "setp.le", AS_SIGNED},
    [OP_ULT] = {"setp.lt", NULL, AS_UNSIGNED},
    [OP_ULE] = {"setp.le", NULL, AS_UNSIGNED},
};

/* An op with its registers named. */
typedef struct {
    const Op *op;
    const char *to, *from[3];
    IrType type, source; /* of the result and of the first operand */
} Form;

static void write_direct(Writer *w, const Form *f)
{
    Opcode code = f->op->code;
    int count = f->op->operand_count;
    const char *name = is_float(f->source) ? DIRECT[code].real : DIRECT[code].integer;
    const char *suffix = DIRECT[code].reading == AS_BITS     ? bits_suffix(f->source)
                         : DIRECT[code].reading == AS_SIGNED ? signed_suffix(f->source)
                                                             : unsigned_suffix(f->source);
    if (!name)
        internal_error("PTX has no form for '%s'", OPCODES[code].text);
    instruction(w, "%s.%s %s, %s%s%s%s%s", name, suffix, f->to, f->from[0], count > 1 ? ", " : "",
                f->from[1], count > 2 ? ", " : "", f->from[2]);
}

/* PTX leaves division by zero open, and MIN / -1. */
static void write_division(Writer *w, const Form *f)
{
    Opcode code = f->op->code;
    Facts divisor = f->op->operands[1]->facts;
    const char *suffix = signed_suffix(f->type);
    if (write_division_by_constant(w, f->op))
        return;
    write_direct(w, f);
    for (int special = code == OP_DIV || code == OP_REM ? -1 : 0; special <= 0; special++) {
        if (divisor.low > special || divisor.high < special)
            continue;
        const char *is_special = temporary(w, IR_BOOL);
        instruction(w, "setp.eq.%s %s, %s, %d", suffix, is_special, f->from[1], special);
        if (special && code == OP_DIV)
            instruction(w, "@%s neg.%s %s, %s", is_special, suffix, f->to, f->from[0]);
        else
            instruction(w, "selp.%s %s, 0, %s, %s", suffix, f->to, f->to, is_special);
    }
}

/* The assembler makes one instruction of this pair, but three of a mad.wide. */
static void write_advance(Writer *w, const Form *f)
{
    const char *bytes = temporary(w, IR_I64);
    instruction(w, "mul.%s %s, %s, %s", f->op->operands[1]->type == IR_I32 ? "wide.s32" : "lo.s64",
                bytes, f->from[1], f->from[2]);
    instruction(w, "add.s64 %s, %s, %s", f->to, f->from[0], bytes);
}

/* PTX clamps the count where SK masks it. */
static void write_shift(Writer *w, Form *f)
{
    int last = 8 * type_size(f->type) - 1;
    Facts count = f->op->operands[1]->facts;
    if (count.low < 0 || count.high > last) {
        const char *masked = temporary(w, IR_I32);
        instruction(w, "and.b32 %s, %s, %d", masked, f->from[1], last);
        f->from[1] = masked;
    }
    write_direct(w, f);
}

static void zero_if_nan(Writer *w, const Form *f)
{
    if (f->source == IR_F32 && f->type == IR_I32)
        return;
    const char *is_nan = temporary(w, IR_BOOL);
    instruction(w, "setp.nan.%s %s, %s, %s", bits_suffix(f->source), is_nan, f->from[0],
                f->from[0]);
    instruction(w, "selp.%s %s, 0, %s, %s", bits_suffix(f->type), f->to, f->to, is_nan);
}

/* Rounding x - 0.5 upwards cannot carry it past an integer, so its ceiling is exact. */
static void write_nearest_index(Writer *w, const Form *f)
{
    const char *suffix = bits_suffix(f->source), *lowered = temporary(w, f->source);
    instruction(w, "add.rp.%s %s, %s, %s", suffix, lowered, f->from[0],
                f->source == IR_F32 ? "0fBF000000" : "0dBFE0000000000000");
    instruction(w, "cvt.rpi.s32.%s %s, %s", suffix, f->to, lowered);
    zero_if_nan(w, f);
}

static void write_half(Writer *w, const Form *f)
{
    text_put(&w->code, "    { .reg .b16 %half;\n");
    if (f->op->code == OP_TO_HALF) {
        instruction(w, "cvt.rn.f16.f32 %%half, %s", f->from[0]);
        /* Spelt as a pair, it avoids the slow conversion unit. */
        instruction(w, "mov.b32 %s, {%%half, %%half}", f->to);
        instruction(w, "and.b32 %s, %s, 65535", f->to, f->to);
    } else {
        instruction(w, "cvt.u16.u32 %%half, %s", f->from[0]);
        instruction(w, "cvt.f32.f16 %s, %%half", f->to);
    }
    text_put(&w->code, "    }\n");
}

/* Two floats that are rounded into the halves of a word take one instruction from sm_80. */
static bool write_pair_of_halves(Writer *w, const Form *f)
{
    for (int first = 0; first < 2; first++) {
        const Op *low = defined_by(f->op->operands[first], OP_TO_HALF);
        const Op *shift = defined_by(f->op->operands[!first], OP_SHL);
        const Op *high = shift ? defined_by(shift->operands[0], OP_TO_HALF) : NULL;
        if (!low || !high || !is_integer_constant(shift->operands[1], 16))
            continue;
        const char *from[] = {in_register(w, low->operands[0]), in_register(w, high->operands[0])};
        text_put(&w->code, "    { .reg .b16 %half, %upper;\n");
        instruction(w, "cvt.rn.f16.f32 %%half, %s", from[0]);
        instruction(w, "cvt.rn.f16.f32 %%upper, %s", from[1]);
        instruction(w, "mov.b32 %s, {%%half, %%upper}", f->to);
        text_put(&w->code, "    }\n");
        return true;
    }
    return false;
}

static void write_select(Writer *w, const Form *f)
{
    if (f->type != IR_BOOL) {
        instruction(w, "selp.%s %s, %s, %s, %s", bits_suffix(f->type), f->to, f->from[1],
                    f->from[2], f->from[0]);
        return;
    }
    instruction(w, "mov.pred %s, %s", f->to, f->from[2]);
    instruction(w, "@%s mov.pred %s, %s", f->from[0], f->to, f->from[1]);
}

/* The x of min(max(x, 0), 1), which the hardware does for free on a result. */
static const Value *saturated_value(const Op *op)
{
    const Op *inner = op->code == OP_MIN && op->results[0]->type == IR_F32
                          ? defined_by(op->operands[0], OP_MAX)
                          : NULL;
    bool saturates = inner && inner->parent == op->parent && is_constant(op->operands[1]) &&
                     op->operands[1]->number == 1 && is_constant(inner->operands[1]) &&
                     constant_bits(inner->operands[1]) == 0;
    return saturates ? inner->operands[0] : NULL;
}

/* Converting a byte runs at an eighth of the rate of adding. Placed in the low bits of 2^23, it
 * needs only a subtraction. */
static bool write_byte_to_float(Writer *w, const Form *f)
{
    const Value *byte = f->op->operands[0];
    if (f->type != IR_F32 || f->source != IR_I32 || byte->facts.low < 0 ||
        byte->facts.high > UINT8_MAX)
        return false;
    int index = 0;
    const Op *mask = defined_by(byte, OP_AND);
    if (mask && is_integer_constant(mask->operands[1], UINT8_MAX) &&
        mask->parent->depth >= f->op->parent->depth)
        byte = mask->operands[0];
    const Op *shift = defined_by(byte, OP_USHR);
    if (shift && is_constant(shift->operands[1]) && !(shift->operands[1]->facts.low & ~24) &&
        shift->parent->depth >= f->op->parent->depth) {
        index = (int)shift->operands[1]->facts.low / 8;
        byte = shift->operands[0];
    }
    instruction(w, "prmt.b32 %s, %s, 0x4B000000, 0x744%d", f->to, operand(w, byte), index);
    instruction(w, "sub.rn.f32 %s, %s, 0f4B000000", f->to, f->to);
    return true;
}

/* A byte's bits are already a subnormal float, 2^-149 times its value. */
static bool write_scaled_byte(Writer *w, const Form *f)
{
    const Op *conversion = f->type == IR_F32 ? defined_by(f->op->operands[0], OP_ITOF) : NULL;
    const Value *factor = f->op->operands[1], *byte = conversion ? conversion->operands[0] : NULL;
    if (!byte || byte->type != IR_I32 || byte->facts.low < 0 || byte->facts.high > UINT8_MAX ||
        !map_get(&w->registers, byte) || !is_constant(factor) || !(fabs(factor->number) < 0x1p-21))
        return false;
    union {
        float number;
        uint32_t bits;
    } scaled = {(float)ldexp(factor->number, 149)};
    instruction(w, "mov.b32 %s, %s", f->to, operand(w, byte));
    instruction(w, "mul.rn.f32 %s, %s, 0f%08X", f->to, f->to, scaled.bits);
    return true;
}

static void write_conversion(Writer *w, const Form *f, const char *rounding, bool is_unsigned)
{
    const char *(*suffix)(IrType) = is_unsigned ? unsigned_suffix : signed_suffix;
    instruction(w, "cvt%s.%s.%s %s, %s", rounding, suffix(f->type), suffix(f->source), f->to,
                f->from[0]);
}

void write_arithmetic(Writer *w, const Op *op)
{
    Form f = {
        op, operand(w, op->results[0]), {"", "", ""}, op->results[0]->type, op->operands[0]->type};
    const Value *saturated = saturated_value(op);
    for (int i = 0; i < op->operand_count; i++)
        f.from[i] =
            op->operand_count == 1 ? in_register(w, op->operands[i]) : operand(w, op->operands[i]);
    if (saturated) {
        instruction(w, "cvt.sat.f32.f32 %s, %s", f.to, operand(w, saturated));
        return;
    }

    switch (op->code) {
    case OP_DIV:
    case OP_UDIV:
    case OP_REM:
    case OP_UREM: (is_float(f.type) ? write_direct : write_division)(w, &f); break;
    case OP_SHL:
    case OP_SHR:
    case OP_USHR: write_shift(w, &f); break;
    case OP_FLOOR: write_conversion(w, &f, ".rmi", false); break;
    case OP_CEIL: write_conversion(w, &f, ".rpi", false); break;
    case OP_TRUNC: write_conversion(w, &f, ".rzi", false); break;
    case OP_RINT: write_conversion(w, &f, ".rni", false); break;
    case OP_EXTEND: write_conversion(w, &f, "", false); break;
    case OP_UEXTEND:
    case OP_NARROW: write_conversion(w, &f, "", true); break;
    case OP_ITOF:
    case OP_UTOF:
        if (!write_byte_to_float(w, &f))
            write_conversion(w, &f, ".rn", op->code == OP_UTOF);
        break;
    case OP_FTOI:
    case OP_FTOU:
        write_conversion(w, &f, ".rzi", op->code == OP_FTOU);
        zero_if_nan(w, &f);
        break;
    case OP_FTOF: write_conversion(w, &f, f.type == IR_F32 ? ".rn" : "", false); break;
    case OP_OR:
        if (!write_pair_of_halves(w, &f))
            write_direct(w, &f);
        break;
    case OP_FROM_HALF:
    case OP_TO_HALF: write_half(w, &f); break;
    case OP_NEAREST_INDEX: write_nearest_index(w, &f); break;
    case OP_SELECT: write_select(w, &f); break;
    case OP_ASSUME:
    case OP_BITCAST:
    case OP_ADDRESS:
        instruction(w, "mov.b%d %s, %s", 8 * type_size(f.type), f.to, f.from[0]);
        break;
    case OP_MIN_PAIR:
    case OP_MAX_PAIR:
        for (int i = 0; i < 2; i++)
            f.from[i] = in_register(w, op->operands[i]);
        instruction(w, "%s.f16x2 %s, %s, %s", op->code == OP_MIN_PAIR ? "min" : "max", f.to,
                    f.from[0], f.from[1]);
        break;
    case OP_MUL:
        if (!write_scaled_byte(w, &f))
            write_direct(w, &f);
        break;
    case OP_ADVANCE: write_advance(w, &f); break;
    default: write_direct(w, &f); break;
    }
}
