/* Built-in functions. The formulas here are the ones in docs/language.md: they fix the bits. */
#include "ir/gradient/gradient.h"
#include "ir/lower/lowering.h"

#include <math.h>
#include <string.h>

static Value *like(Builder *b, const Value *x, double number)
{
    return is_float(x->type) ? ir_float(b, x->type, number)
                             : ir_integer(b, x->type, (int64_t)number);
}

static Value *scaled(Builder *b, Value *x, double factor)
{
    return ir_mul(b, x, like(b, x, factor));
}

Value *interpolate(Builder *b, Value *from, Value *to, Value *t)
{
    return ir_ternary(b, OP_FMA, t, ir_sub(b, to, from), from);
}

static Value *saturated(Builder *b, Value *x)
{
    return ir_extreme(b, OP_MIN, ir_extreme(b, OP_MAX, x, like(b, x, 0)), like(b, x, 1));
}

static Value *with_sign(Builder *b, Value *x, Value *sign)
{
    IrType integer = x->type == IR_F32 ? IR_I32 : IR_I64;
    int64_t largest = integer == IR_I32 ? INT32_MAX : INT64_MAX;
    Value *magnitude = ir_with(b, OP_AND, ir_convert(b, OP_BITCAST, integer, x), largest);
    Value *sign_bit = ir_with(b, OP_AND, ir_convert(b, OP_BITCAST, integer, sign), ~largest);
    return ir_convert(b, OP_BITCAST, x->type, ir_or(b, magnitude, sign_bit));
}

static Value *copied_sign(Builder *b, Value *x, Value *sign)
{
    Value *value = with_sign(b, x, sign);
    if (!b->function->keeps_slopes)
        return value;
    Value *magnitude = ir_unary(b, OP_ABS, x);
    return ir_with_slope(b, value, magnitude, with_sign(b, like(b, x, 1), sign));
}

static Value *rounded(Builder *b, Value *x)
{
    Value *whole = ir_unary(b, OP_TRUNC, x);
    Value *rest = ir_unary(b, OP_ABS, ir_sub(b, x, whole));
    Value *away = ir_add(b, whole, with_sign(b, like(b, x, 1), x));
    return ir_select(b, ir_le(b, like(b, x, 0.5), rest), away, whole);
}

static Value *sign_of(Builder *b, Value *x, bool is_unsigned)
{
    Value *zero = like(b, x, 0);
    Value *otherwise = is_unsigned ? zero : ir_select(b, ir_lt(b, x, zero), like(b, x, -1), zero);
    return ir_select(b, ir_binary(b, is_unsigned ? OP_NE : OP_LT, zero, x), like(b, x, 1),
                     otherwise);
}

static Value *smooth_step(Lowering *l, Scalar scalar, Value **x)
{
    Builder *b = l->b;
    Value *distance = ir_sub(b, x[2], x[0]);
    Value *t =
        saturated(b, apply_operator(l, OPERATOR_DIVIDE, scalar, distance, ir_sub(b, x[1], x[0])));
    Value *square = ir_mul(b, t, t);
    return ir_mul(b, square, ir_ternary(b, OP_FMA, like(b, t, -2), t, like(b, t, 3)));
}

/* The hardware's approximation of a library function, or NULL if it has none. */
static Value *approximate(Builder *b, const char *name, Value **x)
{
    static const struct {
        const char *name;
        Opcode code;
        double before, after;
    } FORMS[] = {
        {"rsqrt", OP_FAST_RSQRT, 1, 1}, {"exp", OP_FAST_EXP2, M_LOG2E, 1},
        {"exp2", OP_FAST_EXP2, 1, 1},   {"log", OP_FAST_LOG2, 1, M_LN2},
        {"log2", OP_FAST_LOG2, 1, 1},   {"log10", OP_FAST_LOG2, 1, M_LN2 / M_LN10},
        {"sin", OP_FAST_SIN, 1, 1},     {"cos", OP_FAST_COS, 1, 1},
    };
    if (strcmp(name, "divide") == 0)
        return ir_binary(b, OP_FAST_DIVIDE, x[0], x[1]);
    for (int i = 0; i < COUNT_OF(FORMS); i++)
        if (strcmp(FORMS[i].name, name) == 0) {
            Value *y = ir_unary(b, FORMS[i].code,
                                FORMS[i].before == 1 ? x[0] : scaled(b, x[0], FORMS[i].before));
            return FORMS[i].after == 1 ? y : scaled(b, y, FORMS[i].after);
        }
    return NULL;
}

static Value *library_function(Lowering *l, const char *name, Value **x)
{
    bool may_approximate =
        l->options->fast_math && l->on_device && !l->in_math && x[0]->type == IR_F32;
    Value *fast = may_approximate ? approximate(l->b, name, x) : NULL;
    return fast ? fast : call_math(l, name, x);
}

/* One component of the result, from that of each argument. */
static Value *lower_component(Lowering *l, const Expr *call, Value **x)
{
    Builder *b = l->b;
    Scalar scalar = call->arguments.items[0]->type->scalar;
    bool is_unsigned = is_unsigned_scalar(scalar);
    Opcode least = is_unsigned ? OP_UMIN : OP_MIN, greatest = is_unsigned ? OP_UMAX : OP_MAX;
    IrType type = value_type(call->type->scalar);
    switch (call->builtin->code) {
    case BUILTIN_ABS: return is_unsigned ? x[0] : ir_unary(b, OP_ABS, x[0]);
    case BUILTIN_SIGN: return sign_of(b, x[0], is_unsigned);
    case BUILTIN_MIN: return ir_extreme(b, least, x[0], x[1]);
    case BUILTIN_MAX: return ir_extreme(b, greatest, x[0], x[1]);
    case BUILTIN_CLAMP: return ir_extreme(b, least, ir_extreme(b, greatest, x[0], x[1]), x[2]);
    case BUILTIN_SATURATE: return saturated(b, x[0]);
    case BUILTIN_FLOOR: return ir_unary(b, OP_FLOOR, x[0]);
    case BUILTIN_CEIL: return ir_unary(b, OP_CEIL, x[0]);
    case BUILTIN_TRUNC: return ir_unary(b, OP_TRUNC, x[0]);
    case BUILTIN_ROUND: return rounded(b, x[0]);
    case BUILTIN_RINT: return ir_unary(b, OP_RINT, x[0]);
    case BUILTIN_FRAC: return ir_sub(b, x[0], ir_unary(b, OP_FLOOR, x[0]));
    case BUILTIN_COPYSIGN: return copied_sign(b, x[0], x[1]);
    case BUILTIN_FMA: return ir_ternary(b, OP_FMA, x[0], x[1], x[2]);
    case BUILTIN_SQRT: return ir_unary(b, OP_SQRT, x[0]);
    case BUILTIN_DEGREES: return scaled(b, x[0], 180 / M_PI);
    case BUILTIN_RADIANS: return scaled(b, x[0], M_PI / 180);
    case BUILTIN_LERP: return interpolate(b, x[0], x[1], x[2]);
    case BUILTIN_STEP: return convert_scalar(b, ir_le(b, x[0], x[1]), SCALAR_BOOL, scalar);
    case BUILTIN_SMOOTHSTEP: return smooth_step(l, scalar, x);
    case BUILTIN_ISNAN: return ir_binary(b, OP_NE, x[0], x[0]);
    case BUILTIN_ISINF: return ir_eq(b, ir_unary(b, OP_ABS, x[0]), like(b, x[0], INFINITY));
    case BUILTIN_ISFINITE: return ir_lt(b, ir_unary(b, OP_ABS, x[0]), like(b, x[0], INFINITY));
    case BUILTIN_POPCOUNT: return ir_convert(b, OP_POPCOUNT, IR_I32, x[0]);
    case BUILTIN_CLZ: return ir_convert(b, OP_CLZ, IR_I32, x[0]);
    case BUILTIN_MULHI: return ir_binary(b, is_unsigned ? OP_UMULHI : OP_MULHI, x[0], x[1]);
    case BUILTIN_AS: return x[0]->type == type ? x[0] : ir_convert(b, OP_BITCAST, type, x[0]);
    case BUILTIN_FAST: return approximate(b, call->builtin->name + strlen("fast_"), x);
    default: return library_function(l, call->builtin->name, x);
    }
}

Value *dot_product(Builder *b, Scalars x, Scalars y, int width)
{
    Value *sum = ir_mul(b, x[0], y[0]);
    for (int i = 1; i < width; i++)
        sum = is_float(sum->type) ? ir_ternary(b, OP_FMA, x[i], y[i], sum)
                                  : ir_add(b, sum, ir_mul(b, x[i], y[i]));
    return sum;
}

static Value *length_of(Builder *b, Scalars x, int width)
{
    return ir_unary(b, OP_SQRT, dot_product(b, x, x, width));
}

static Value *cross_component(Builder *b, Scalars x, Scalars y, int i)
{
    int next = (i + 1) % 3, last = (i + 2) % 3;
    Value *first = ir_mul(b, x[next], y[last]);
    return ir_ternary(b, OP_FMA, ir_unary(b, OP_NEG, x[last]), y[next], first);
}

/* `cosine` is the dot product of the whole ray and normal; the others are one component. */
static Value *reflected(Builder *b, Value *ray, Value *normal, Value *cosine)
{
    return ir_ternary(b, OP_FMA, scaled(b, cosine, -2), normal, ray);
}

static Value *refracted(Builder *b, Value *ray, Value *normal, Value *cosine, Value *eta)
{
    Value *zero = like(b, ray, 0), *one = like(b, ray, 1);
    Value *sine_squared = ir_ternary(b, OP_FMA, ir_unary(b, OP_NEG, cosine), cosine, one);
    Value *k = ir_ternary(b, OP_FMA, ir_unary(b, OP_NEG, ir_mul(b, eta, eta)), sine_squared, one);
    Value *bend = ir_unary(b, OP_NEG, ir_ternary(b, OP_FMA, eta, cosine, ir_unary(b, OP_SQRT, k)));
    Value *bent = ir_ternary(b, OP_FMA, bend, normal, ir_mul(b, eta, ray));
    return ir_select(b, ir_lt(b, k, zero), zero, bent);
}

/* Component `i` of a function over whole vectors. */
static Value *lower_geometric(Lowering *l, const Expr *call, Scalars *x, int i)
{
    Builder *b = l->b;
    int width = call->arguments.items[0]->type->count;
    Value *parts[WIDTH_LIMIT] = {x[0][0]};
    switch (call->builtin->code) {
    case BUILTIN_DOT: return dot_product(b, x[0], x[1], width);
    case BUILTIN_CROSS: return cross_component(b, x[0], x[1], i);
    case BUILTIN_LENGTH: return length_of(b, x[0], width);
    case BUILTIN_NORMALIZE:
        return apply_operator(l, OPERATOR_DIVIDE, call->type->scalar, x[0][i],
                              length_of(b, x[0], width));
    case BUILTIN_REFLECT: return reflected(b, x[0][i], x[1][i], dot_product(b, x[0], x[1], width));
    case BUILTIN_REFRACT:
        return refracted(b, x[0][i], x[1][i], dot_product(b, x[0], x[1], width), x[2][i]);
    case BUILTIN_DISTANCE:
        for (int j = 0; j < width; j++)
            parts[j] = ir_sub(b, x[0][j], x[1][j]);
        return length_of(b, parts, width);
    default:
        for (int j = 1; j < width; j++)
            parts[0] = ir_binary(b, call->builtin->code == BUILTIN_ANY ? OP_OR : OP_AND, parts[0],
                                 x[0][j]);
        return parts[0];
    }
}

static Scalars lower_pure(Lowering *l, const Expr *call)
{
    Scalars arguments[3] = {lower_expression(l, call->arguments.items[0])};
    for (int i = 1; i < 3; i++)
        arguments[i] = i < call->arguments.count ? lower_expression(l, call->arguments.items[i])
                                                 : arguments[0];
    Scalars result = new_scalars(l, call->type->count);
    for (int i = 0; i < call->type->count; i++)
        result[i] =
            call->builtin->code >= BUILTIN_DOT
                ? lower_geometric(l, call, arguments, i)
                : lower_component(l, call,
                                  (Value *[]){arguments[0][i], arguments[1][i], arguments[2][i]});
    return result;
}

/* frexp and modf. */
static Scalars lower_splitting(Lowering *l, const Expr *call)
{
    const Expr *second = call->arguments.items[1];
    Scalar scalar = call->builtin->code == BUILTIN_FREXP ? SCALAR_INT : call->type->scalar;
    Scalars x = lower_expression(l, call->arguments.items[0]);
    Scalars result = new_scalars(l, call->type->count), other = new_scalars(l, call->type->count);
    for (int i = 0; i < call->type->count; i++) {
        Value *arguments[] = {x[i], NULL};
        result[i] = call_math(l, call->builtin->name, arguments);
        other[i] = convert_scalar(l->b, arguments[1], scalar, second->type->scalar);
    }
    store_value(l, lower_reference(l, second), other);
    return result;
}

/* A helper's parameter that was given no stream's element stands for the kernel's own. */
static Scalars lower_position(Lowering *l, const Expr *call)
{
    Builder *b = l->b;
    BuiltinCode code = call->builtin->code;
    const Expr *argument = call->arguments.count ? call->arguments.items[0] : NULL;
    Stream stream = argument ? lower_stream(l, argument) : (Stream){0};
    Value *const *axes = stream.extent;
    if (code == BUILTIN_INSTANCE || code == BUILTIN_INDEXOF)
        axes = argument ? binding_of(l, argument->symbol)->position : stream.extent;
    if (!axes[0] && !l->kernel) {
        lowering_error(l, call->location,
                       "'%s' has a meaning only in a kernel that runs over streams",
                       call->builtin->name);
        return zero_value(l, call->type);
    }
    if (!axes[0]) {
        stream = l->kernel->domain;
        axes = code == BUILTIN_INSTANCE || code == BUILTIN_INDEXOF ? l->kernel->position
                                                                   : stream.extent;
    }
    Scalars result = new_scalars(l, AXES);
    for (int axis = 0; axis < AXES; axis++) {
        Value *value = axes[axis];
        if (code == BUILTIN_STREAM_SIZE)
            value = ir_select(b, ir_lt(b, ir_i32(b, axis), stream.rank), value, ir_i32(b, 0));
        result[axis] = convert_scalar(b, value, SCALAR_INT, call->type->scalar);
    }
    return result;
}

static void lower_push(Lowering *l, const Expr *call)
{
    const Expr *vout = call->arguments.items[0];
    const Leaf *leaves = leaves_of(l, vout->type);
    Scalars value = lower_expression(l, vout), stored = new_scalars(l, vout->type->scalar_count);
    for (int i = 0; i < vout->type->scalar_count; i++)
        stored[i] = to_stored(l->b, value[i], leaves[i].scalar);
    Attributes as = {0};
    as.number = binding_of(l, vout->symbol)->number;
    ir_effect(l->b, OP_PUSH, as_values(stored, vout->type), &as);
}

static void lower_report(Lowering *l, const Expr *call)
{
    Arena *arena = l->module->arena;
    bool is_assert = call->builtin->code == BUILTIN_ASSERT;
    Values operands = {0};
    LIST_EACH (argument, call->arguments) {
        Value *value = lower_scalar(l, *argument);
        LIST_PUSH(l->scratch, operands, value);
    }
    if (is_assert && operands.count && is_integer_constant(operands.items[0], 1))
        return;
    Attributes as = {0};
    as.text = is_assert
                  ? arena_format(arena, "assertion failed: %s", literal_format(arena, call->text))
                  : call->text;
    set_location(l, call->location);
    ir_effect(l->b, is_assert ? OP_ASSERT : OP_PRINT, operands, &as);
}

Scalars lower_builtin(Lowering *l, const Expr *call)
{
    if (l->unordered_loop && call->builtin->code == BUILTIN_PRINTF)
        lowering_error(l, call->location,
                       "this 'printf' is called from a '%s', whose turns have no order",
                       l->unordered_loop);
    switch (call->builtin->code) {
    case BUILTIN_FREXP:
    case BUILTIN_MODF: return lower_splitting(l, call);
    case BUILTIN_INSTANCE:
    case BUILTIN_INDEXOF:
    case BUILTIN_EXTENT:
    case BUILTIN_STREAM_SIZE: return lower_position(l, call);
    case BUILTIN_MUL:
    case BUILTIN_TRANSPOSE:
    case BUILTIN_DETERMINANT:
    case BUILTIN_INVERSE: return lower_matrix_function(l, call);
    case BUILTIN_SAMPLE: return lower_sample(l, call);
    case BUILTIN_PUSH: lower_push(l, call); return NULL;
    case BUILTIN_PRINTF:
    case BUILTIN_ASSERT: lower_report(l, call); return NULL;
    case BUILTIN_STREAM_COPY:
    case BUILTIN_STREAM_SWAP:
    case BUILTIN_STREAM_SORT: lower_stream_operation(l, call); return NULL;
    default: return lower_pure(l, call);
    }
}
