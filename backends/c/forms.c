/* Pure ops as C expressions. The first row that fits the op, its operands' type and the dialect is
 * its form. An op with no form on SIMD values runs its scalar form on each lane in turn. */
#include "backends/c/printer.h"

#include <math.h>

typedef struct {
    Opcode code;
    int where, types;
    const char *template; /* uses each operand once */
} Form;

static const Form FORMS[] = {
    {OP_ADD, IN_ALL, OF_ANY, "$0 + $1"},
    {OP_SUB, IN_ALL, OF_ANY, "$0 - $1"},
    {OP_MUL, IN_ALL, OF_ANY, "$0 * $1"},
    {OP_DIV, IN_ALL, OF_FLOAT, "$0 / $1"},
    {OP_DIV, IN_SCALAR, OF_INTEGER, "@div($0, $1)"},
    {OP_NEG, IN_ALL, OF_ANY, "-$0"},
    {OP_ABS, IN_C, OF_FLOAT, "__builtin_fabs$f($0)"},
    {OP_ABS, IN_OPENCL, OF_FLOAT, "fabs($0)"},
    {OP_ABS, IN_ALL, OF_ANY, "@abs($0)"},
    {OP_MIN, IN_OPENCL, OF_INTEGER, "($U)min($s0, $s1)"},
    {OP_MAX, IN_OPENCL, OF_INTEGER, "($U)max($s0, $s1)"},
    {OP_MIN, IN_ALL, OF_ANY, "@min($0, $1)"},
    {OP_MAX, IN_ALL, OF_ANY, "@max($0, $1)"},

    {OP_UDIV, IN_SCALAR, OF_ANY, "@udiv($0, $1)"},
    {OP_REM, IN_SCALAR, OF_ANY, "@rem($0, $1)"},
    {OP_UREM, IN_SCALAR, OF_ANY, "@urem($0, $1)"},
    {OP_UMIN, IN_OPENCL, OF_ANY, "min($0, $1)"},
    {OP_UMAX, IN_OPENCL, OF_ANY, "max($0, $1)"},
    {OP_UMIN, IN_ALL, OF_ANY, "@umin($0, $1)"},
    {OP_UMAX, IN_ALL, OF_ANY, "@umax($0, $1)"},
    {OP_MULHI, IN_OPENCL, OF_ANY, "($U)mul_hi($s0, $s1)"},
    {OP_UMULHI, IN_OPENCL, OF_ANY, "mul_hi($0, $1)"},
    {OP_MULHI, IN_C, OF_ANY, "@mulhi($0, $1)"},
    {OP_UMULHI, IN_C, OF_ANY, "@umulhi($0, $1)"},
    {OP_MULHI, IN_X86, OF_I32, "@mulhi($0, $1)"},
    {OP_UMULHI, IN_X86, OF_I32, "@umulhi($0, $1)"},
    {OP_XOR, IN_SCALAR, OF_BOOL, "$0 != $1"},
    {OP_NOT, IN_SCALAR, OF_BOOL, "!$0"},
    {OP_AND, IN_ALL, OF_ANY, "$0 & $1"},
    {OP_OR, IN_ALL, OF_ANY, "$0 | $1"},
    {OP_XOR, IN_ALL, OF_ANY, "$0 ^ $1"},
    {OP_NOT, IN_ALL, OF_ANY, "~$0"},
    {OP_SHL, IN_ALL, OF_ANY, "$0 << $1"},
    {OP_SHR, IN_ALL, OF_ANY, "($U)($s0 >> $s1)"},
    {OP_USHR, IN_ALL, OF_ANY, "$0 >> $1"},
    {OP_POPCOUNT, IN_OPENCL, OF_ANY, "($I)popcount($0)"},
    {OP_POPCOUNT, IN_C, OF_ANY, "($I)__builtin_popcountll($0)"},
    {OP_POPCOUNT, IN_LANES, OF_I32, "@popcount($0)"},
    {OP_CLZ, IN_OPENCL, OF_ANY, "($I)clz($0)"},
    {OP_CLZ, IN_C, OF_ANY, "@clz($0)"},

    {OP_FMA, IN_OPENCL, OF_ANY, "fma($0, $1, $2)"},
    {OP_SQRT, IN_OPENCL, OF_ANY, "sqrt($0)"},
    {OP_FLOOR, IN_OPENCL, OF_ANY, "floor($0)"},
    {OP_CEIL, IN_OPENCL, OF_ANY, "ceil($0)"},
    {OP_TRUNC, IN_OPENCL, OF_ANY, "trunc($0)"},
    {OP_RINT, IN_OPENCL, OF_ANY, "rint($0)"},
    {OP_FMA, IN_C, OF_ANY, "__builtin_fma$f($0, $1, $2)"},
    {OP_SQRT, IN_C, OF_ANY, "__builtin_sqrt$f($0)"},
    {OP_FLOOR, IN_C, OF_ANY, "__builtin_floor$f($0)"},
    {OP_CEIL, IN_C, OF_ANY, "__builtin_ceil$f($0)"},
    {OP_TRUNC, IN_C, OF_ANY, "__builtin_trunc$f($0)"},
    {OP_RINT, IN_C, OF_ANY, "__builtin_rint$f($0)"},
    {OP_FMA, IN_LANES, OF_ANY, "@fma($0, $1, $2)"},
    {OP_SQRT, IN_LANES, OF_ANY, "@sqrt($0)"},
    {OP_FLOOR, IN_LANES, OF_ANY, "@floor($0)"},
    {OP_CEIL, IN_LANES, OF_ANY, "@ceil($0)"},
    {OP_TRUNC, IN_LANES, OF_ANY, "@trunc($0)"},
    {OP_RINT, IN_LANES, OF_ANY, "@rint($0)"},

    {OP_FAST_RSQRT, IN_OPENCL, OF_ANY, "native_rsqrt($0)"},
    {OP_FAST_DIVIDE, IN_OPENCL, OF_ANY, "native_divide($0, $1)"},
    {OP_FAST_EXP2, IN_OPENCL, OF_ANY, "native_exp2($0)"},
    {OP_FAST_LOG2, IN_OPENCL, OF_ANY, "native_log2($0)"},
    {OP_FAST_SIN, IN_OPENCL, OF_ANY, "native_sin($0)"},
    {OP_FAST_COS, IN_OPENCL, OF_ANY, "native_cos($0)"},
    {OP_FAST_RSQRT, IN_C, OF_ANY, "1.0f / __builtin_sqrtf($0)"},
    {OP_FAST_DIVIDE, IN_ALL, OF_ANY, "$0 / $1"},
    {OP_FAST_EXP2, IN_C, OF_ANY, "__builtin_exp2f($0)"},
    {OP_FAST_LOG2, IN_C, OF_ANY, "__builtin_log2f($0)"},
    {OP_FAST_SIN, IN_C, OF_ANY, "__builtin_sinf($0)"},
    {OP_FAST_COS, IN_C, OF_ANY, "__builtin_cosf($0)"},
    {OP_FAST_RSQRT, IN_LANES, OF_ANY, "@fast_rsqrt($0)"},
    {OP_FAST_EXP2, IN_LANES, OF_ANY, "@fast_exp2($0)"},
    {OP_FAST_LOG2, IN_LANES, OF_ANY, "@fast_log2($0)"},
    {OP_FAST_SIN, IN_LANES, OF_ANY, "@fast_sine($0, 0.0f)"},
    {OP_FAST_COS, IN_LANES, OF_ANY, "@fast_sine($0, 0.5f)"},

    {OP_EQ, IN_LANES, OF_64, "__builtin_convertvector($0 == $1, $M)"},
    {OP_NE, IN_LANES, OF_64, "__builtin_convertvector($0 != $1, $M)"},
    {OP_LT, IN_LANES, OF_64, "__builtin_convertvector($s0 < $s1, $M)"},
    {OP_LE, IN_LANES, OF_64, "__builtin_convertvector($s0 <= $s1, $M)"},
    {OP_ULT, IN_LANES, OF_64, "__builtin_convertvector($0 < $1, $M)"},
    {OP_ULE, IN_LANES, OF_64, "__builtin_convertvector($0 <= $1, $M)"},
    {OP_LT, IN_X86, OF_32, "@less($0, $1)"},
    {OP_EQ, IN_ALL, OF_ANY, "$0 == $1"},
    {OP_NE, IN_ALL, OF_ANY, "$0 != $1"},
    {OP_LT, IN_ALL, OF_ANY, "$s0 < $s1"},
    {OP_LE, IN_ALL, OF_ANY, "$s0 <= $s1"},
    {OP_ULT, IN_ALL, OF_ANY, "$0 < $1"},
    {OP_ULE, IN_ALL, OF_ANY, "$0 <= $1"},
    {OP_SELECT, IN_SCALAR, OF_ANY, "$0 ? $1 : $2"},
    {OP_SELECT, IN_LANES, OF_ANY, "@select($0, $1, $2)"},

    {OP_EXTEND, IN_SCALAR, OF_ANY, "($T)$s0"},
    {OP_UEXTEND, IN_SCALAR, OF_ANY, "($T)$0"},
    {OP_NARROW, IN_SCALAR, OF_ANY, "($T)$0"},
    {OP_ITOF, IN_SCALAR, OF_ANY, "($T)$s0"},
    {OP_UTOF, IN_SCALAR, OF_ANY, "($T)$0"},
    {OP_FTOF, IN_SCALAR, OF_ANY, "($T)$0"},
    {OP_EXTEND, IN_LANES, OF_ANY, "__builtin_convertvector($s0, $T)"},
    {OP_UEXTEND, IN_LANES, OF_ANY, "__builtin_convertvector($0, $T)"},
    {OP_NARROW, IN_LANES, OF_ANY, "__builtin_convertvector($0, $T)"},
    {OP_ITOF, IN_LANES, OF_ANY, "__builtin_convertvector($s0, $T)"},
    {OP_UTOF, IN_LANES, OF_ANY, "__builtin_convertvector($0, $T)"},
    {OP_FTOF, IN_LANES, OF_ANY, "__builtin_convertvector($0, $T)"},
    {OP_FTOI, IN_ALL, OF_ANY, "@@ftoi($0)"},
    {OP_FTOU, IN_ALL, OF_ANY, "@@ftou($0)"},
    {OP_BITCAST, IN_OPENCL, OF_ANY, "as_$T($0)"},
    {OP_BITCAST, IN_C, OF_ANY, "@@bitcast($0)"},
    {OP_BITCAST, IN_LANES, OF_ANY, "($T)$0"},
    {OP_FROM_HALF, IN_SCALAR | IN_X86, OF_ANY, "@@from_half($0)"},
    {OP_TO_HALF, IN_SCALAR | IN_X86, OF_ANY, "@@to_half($0)"},
    {OP_NEAREST_INDEX, IN_ALL, OF_ANY, "@@nearest($0)"},
    {OP_PICK, IN_LANES, OF_32, "@pick($0, $1)"},
    {OP_ASSUME, IN_ALL, OF_ANY, "$0"},
    {OP_ADDRESS, IN_SCALAR, OF_ANY, "$0"},
};

/* Divisions that need no guard, their divisor being positive. */
static const Form PLAIN_DIVISIONS[] = {
    {OP_DIV, IN_ALL, OF_INTEGER, "($U)($s0 / $s1)"},
    {OP_REM, IN_ALL, OF_INTEGER, "($U)($s0 % $s1)"},
    {OP_UDIV, IN_ALL, OF_INTEGER, "$0 / $1"},
    {OP_UREM, IN_ALL, OF_INTEGER, "$0 % $1"},
};

int where_of(const Printer *p, int lanes)
{
    return lanes ? p->architecture : p->dialect->where;
}

static const char *find_form(const Form *forms, int count, Opcode code, int where, IrType type)
{
    for (int i = 0; i < count; i++)
        if (forms[i].code == code && (forms[i].where & where) && (forms[i].types & (1 << type)))
            return forms[i].template;
    return NULL;
}

const char *scalar_expression(Printer *p, Opcode code, Instance instance)
{
    return fill(p, find_form(FORMS, COUNT_OF(FORMS), code, p->dialect->where, instance.from),
                instance);
}

static bool is_natural(const Value *value)
{
    return is_integer(value->type) && !value->lanes && value->facts.low >= 0;
}

/* Whether the second operand of a float MIN or MAX is right for a NaN and for a tie. */
static bool settles_ties(const Op *op)
{
    const Value *second = op->operands[1];
    if (!is_float(second->type) || !is_constant(second) || isnan(second->number))
        return false;
    return second->number != 0 || (signbit(second->number) != 0) == (op->code == OP_MIN);
}

/* `a < b ? a : b` and `b < a ? a : b` on floats are x86's own minimum and maximum. */
static const char *choice_by_order(const Op *select)
{
    Value *const *x = select->operands;
    const Op *test = defined_by(x[0], OP_LT);
    if (!test || !is_float(x[1]->type))
        return NULL;
    if (test->operands[0] == x[1] && test->operands[1] == x[2])
        return "@min_or_second($1, $2)";
    return test->operands[0] == x[2] && test->operands[1] == x[1] ? "@max_or_second($1, $2)" : NULL;
}

static const char *form_of(const Op *op, int where, IrType type)
{
    Opcode code = op->code;
    if (code == OP_SELECT && (where & IN_LANES) && choice_by_order(op))
        return choice_by_order(op);
    if (code == OP_SELECT && (where & IN_LANES) && type_size(type) == 4 &&
        is_constant(op->operands[2]) && constant_bits(op->operands[2]) == 0)
        return "($A)($0 & ($S)$1)";
    if ((code == OP_MIN || code == OP_MAX) && (where & IN_LANES) && settles_ties(op))
        return code == OP_MIN ? "@min_or_second($0, $1)" : "@max_or_second($0, $1)";
    if (op->operand_count == 2 && is_natural(op->operands[1])) {
        const Value *right = op->operands[1];
        const char *plain =
            find_form(PLAIN_DIVISIONS, COUNT_OF(PLAIN_DIVISIONS), code, where, type);
        if (plain && is_constant(right) && right->facts.low > 0)
            return plain;
        if ((code == OP_LT || code == OP_LE) && is_natural(op->operands[0]))
            code = code == OP_LT ? OP_ULT : OP_ULE;
    }
    return find_form(FORMS, COUNT_OF(FORMS), code, where, type);
}

static const char *lane_by_lane(Printer *p, const Op *op, Instance instance)
{
    static const char *const PARAMETERS[] = {"$A a", "$A a, $A b"};
    static const char *const CALLS[] = {"($0)", "($0, $1)"};
    const char *form = find_form(FORMS, COUNT_OF(FORMS), op->code, IN_C, instance.from);
    if (!form || op->operand_count > 2)
        internal_error("%s has no form on SIMD values", OPCODES[op->code].text);
    Instance scalar = {instance.from, instance.to, 0, {"a[i]", "b[i]"}, {0}};
    Helper helper = {.name = OPCODES[op->code].text,
                     .result = "$T",
                     .parameters = PARAMETERS[op->operand_count - 1]};
    helper.body = arena_format(p->arena,
                               "$T r = {0};\nfor (int i = 0; i < $N; i++)\n"
                               "    r[i] = %s;\nreturn r;",
                               fill(p, form, scalar));
    const char *name = define_helper(p, &helper, instance);
    return arena_format(p->arena, "%s%s", name, fill(p, CALLS[op->operand_count - 1], instance));
}

/* A count with no lanes stays a scalar, for which there are quicker instructions. */
static void spell_shift_count(Printer *p, const Op *op, Instance *instance)
{
    const Value *count = op->operands[1];
    int mask = 8 * type_size(instance->from) - 1;
    const char *text =
        is_constant(count)
            ? arena_format(p->arena, "%d", (int)(count->facts.low & mask))
            : arena_format(p->arena, "(%s & %d)", grouped(p, spelling(p, count)), mask);
    instance->operands[1] = instance->signed_operands[1] = text;
    if (!count->lanes)
        return;
    if (instance->from == IR_I64)
        instance->operands[1] = fill(p, "__builtin_convertvector($1, $U)", *instance);
    instance->signed_operands[1] = fill(p, "($S)$1", *instance);
}

static const char *advance(Printer *p, const Op *op)
{
    const char *pointer = spelling(p, op->operands[0]);
    const char *factors[2];
    for (int i = 0; i < 2; i++) {
        const Value *factor = op->operands[i + 1];
        factors[i] = factor->type == IR_I64 || is_natural(factor) ? grouped(p, spelling(p, factor))
                                                                  : signed_spelling(p, factor);
    }
    const char *wide = op->operands[1]->type == IR_I64 ? "" : "($S)";
    wide = fill(p, wide, (Instance){.from = IR_I64});
    if (!defined_by(op->operands[0], OP_ADVANCE))
        pointer = grouped(p, pointer);
    if (is_integer_constant(op->operands[2], 1))
        return arena_format(p->arena, "%s + %s%s", pointer, wide, factors[0]);
    return arena_format(p->arena, "%s + %s%s * %s", pointer, wide, factors[0], factors[1]);
}

/* GCC's front end folds 0.0 - (double)i and 0.0 - fabs(x) to a negation, which gives -0 for 0. */
static void hide_zero_addends(const Op *op, Instance *instance)
{
    if ((op->code != OP_ADD && op->code != OP_SUB) || instance->lanes || !is_float(instance->from))
        return;
    for (int i = 0; i < 2; i++)
        if (is_constant(op->operands[i]) && constant_bits(op->operands[i]) == 0)
            instance->operands[i] = instance->from == IR_F32 ? "(float){0}" : "(double){0}";
}

const char *pure_expression(Printer *p, const Op *op)
{
    const char *text = p->host ? host_expression(p, op) : NULL;
    if (text)
        return text;
    if (op->code == OP_ARGUMENT)
        return arena_format(p->arena, "sk_in%d", op->as.argument.parameter);
    if (op->code == OP_ADVANCE)
        return advance(p, op);
    if (op->code == OP_PERMUTE)
        return permutation(p, op);
    if (op->results[0]->lanes && (text = packed_expression(p, op)))
        return text;
    if (op->operand_count < 1)
        internal_error("%s reached a kernel's C code", OPCODES[op->code].text);

    const Value *result = op->results[0];
    Instance instance = {.from = op->operands[op->code == OP_SELECT]->type,
                         .to = result->type,
                         .lanes = result->lanes};
    bool shifts = op->code == OP_SHL || op->code == OP_SHR || op->code == OP_USHR;
    for (int i = 0; i < op->operand_count - shifts; i++) {
        const Value *operand = op->operands[i];
        instance.operands[i] = lane_spelling(p, operand, instance.lanes);
        instance.signed_operands[i] =
            operand->lanes == instance.lanes ? signed_spelling(p, operand)
            : is_float(operand->type)
                ? instance.operands[i]
                : arena_format(p->arena, "(%s)%s",
                               signed_type_name(p, operand->type, instance.lanes),
                               instance.operands[i]);
    }
    if (shifts)
        spell_shift_count(p, op, &instance);
    hide_zero_addends(op, &instance);
    const char *second = instance.operands[1];
    if (op->code == OP_ADD && second && *second == '-' && is_constant(op->operands[1])) {
        instance.operands[1]++;
        return fill(p, "$0 - $1", instance);
    }
    const char *form = form_of(op, where_of(p, instance.lanes), instance.from);
    if (!form && !instance.lanes)
        internal_error("%s reached the C printer", OPCODES[op->code].text);
    return form ? fill(p, form, instance) : lane_by_lane(p, op, instance);
}
