/* Instructions on registers. Bits above a value's type mean nothing. */
#include "simulator.h"

#include <fenv.h>
#include <math.h>
#include <string.h>

uint64_t widened(uint64_t bits, Type type)
{
    int spare = 64 - type.bits;
    return type.kind == 's' ? (uint64_t)((int64_t)(bits << spare) >> spare)
                            : bits << spare >> spare;
}

static float as_float(uint32_t bits)
{
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static double as_half(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 & 1 ? -size : size;
}

static uint64_t half_bits(double number)
{
    double size = fmin(fabs(number), 65536);
    int exponent = size < 0x1p-14 ? -14 : ilogb(size);
    uint64_t bits = (uint64_t)(exponent + 14) * 1024 + (uint64_t)rint(ldexp(size, 10 - exponent));
    return signbit(number) ? bits | 0x8000 : bits;
}

double as_real(uint64_t bits, Type type)
{
    double number;
    switch (type.kind) {
    case 'h': return as_half(bits);
    case 'g': return as_float(bits << 16);
    case 't': return as_float(bits >> 13 << 13);
    default:
        memcpy(&number, &bits, sizeof number);
        return type.bits == 64 ? number : as_float(bits);
    }
}

uint64_t from_real(double number, Type type)
{
    uint64_t bits = 0;
    if (type.bits == 64)
        memcpy(&bits, &number, sizeof number);
    else if (isnan(number))
        bits = UINT32_MAX >> (33 - type.bits);
    else if (type.bits == 32)
        memcpy(&bits, &(float){(float)number}, sizeof(float));
    else
        bits = half_bits(number);
    return bits;
}

static double extreme(double x, double y, bool is_max)
{
    if (x == y)
        return !signbit(x) == is_max ? x : y;
    return is_max ? fmax(x, y) : fmin(x, y);
}

/* A double has over twice a float's digits, so rounding its result again is exact. */
static double apply_to_reals(Mnemonic mnemonic, double x, double y)
{
    switch (mnemonic) {
    case DO_add: return x + y;
    case DO_sub: return x - y;
    case DO_mul: return x * y;
    case DO_div: return x / y;
    case DO_neg: return -x;
    case DO_abs: return fabs(x);
    case DO_sqrt: return sqrt(x);
    case DO_rsqrt: return 1 / sqrt(x);
    case DO_ex2: return exp2(x);
    case DO_lg2: return log2(x);
    case DO_sin: return sin(x);
    case DO_cos: return cos(x);
    default: return extreme(x, y, mnemonic == DO_max);
    }
}

static bool is_less(uint64_t x, uint64_t y, Type type)
{
    return type.kind == 's' ? (int64_t)x < (int64_t)y : x < y;
}

static uint64_t divide(uint64_t x, uint64_t y, Type type, bool wants_rest)
{
    if (y == 0 || (type.kind == 's' && y == UINT64_MAX))
        return y && wants_rest ? 0 : y && x != -x ? -x : NONSENSE;
    uint64_t quotient = type.kind == 's' ? (uint64_t)((int64_t)x / (int64_t)y) : x / y;
    return wants_rest ? x - quotient * y : quotient;
}

uint64_t apply(Mnemonic mnemonic, Type type, uint64_t x, uint64_t y)
{
    if (type.kind == 'f')
        return from_real(apply_to_reals(mnemonic, as_real(x, type), as_real(y, type)), type);
    uint32_t count = (uint32_t)y;
    x = widened(x, type);
    y = widened(y, type);
    switch (mnemonic) {
    case DO_add: return x + y;
    case DO_sub: return x - y;
    case DO_mul: return x * y;
    case DO_div:
    case DO_rem: return divide(x, y, type, mnemonic == DO_rem);
    case DO_neg: return -x;
    case DO_abs: return (int64_t)x < 0 ? -x : x;
    case DO_min: return is_less(x, y, type) ? x : y;
    case DO_max: return is_less(x, y, type) ? y : x;
    case DO_and: return x & y;
    case DO_or: return x | y;
    case DO_xor: return x ^ y;
    case DO_not: return ~x;
    case DO_shl: return count < 64 ? x << count : 0;
    case DO_shr:
        return type.kind == 's' ? (uint64_t)((int64_t)x >> (count < 64 ? count : 63))
               : count < 64     ? x >> count
                                : 0;
    case DO_popc: return __builtin_popcountll(x);
    default: return x ? __builtin_clzll(x) - (64 - type.bits) : type.bits;
    }
}

static bool compare(const Instruction *in, uint64_t x, uint64_t y)
{
    Type type = in->types[0];
    bool is_real = type.kind == 'f';
    double left = is_real ? as_real(x, type) : 0, right = is_real ? as_real(y, type) : 0;
    bool is_below = is_real ? left < right : is_less(widened(x, type), widened(y, type), type);
    bool is_equal = is_real ? left == right : widened(x, type) == widened(y, type);
    if (has(in, WITH_nan) || has(in, WITH_num))
        return (isnan(left) || isnan(right)) == has(in, WITH_nan);
    if (has(in, WITH_ne) || has(in, WITH_neu))
        return !is_equal;
    if (has(in, WITH_ge))
        return !is_below;
    return (is_below && !has(in, WITH_eq)) || (is_equal && !has(in, WITH_lt));
}

static bool is_real_type(Type type)
{
    return type.kind == 'f' || type.kind == 'h';
}

static uint64_t convert(const Instruction *in, uint64_t x)
{
    Type to = in->types[0], from = in->types[1];
    if (!is_real_type(from)) {
        x = widened(x, from);
        long double exact = from.kind == 's' ? (long double)(int64_t)x : (long double)x;
        return is_real_type(to) ? from_real(to.bits == 64 ? (double)exact : (float)exact, to) : x;
    }
    double number = as_real(x, from);
    number = has(in, WITH_rmi)   ? floor(number)
             : has(in, WITH_rpi) ? ceil(number)
             : has(in, WITH_rzi) ? trunc(number)
             : has(in, WITH_rni) ? rint(number)
             : has(in, WITH_sat) ? (number > 0 ? fmin(number, 1) : 0)
                                 : number;
    if (is_real_type(to))
        return from_real(number, to);
    if (isnan(number))
        return to.bits == 32 && from.bits == 32 ? 0 : (uint64_t)1 << (to.bits - 1);
    int digits = to.bits - (to.kind == 's');
    if (number >= ldexp(1, digits))
        return UINT64_MAX >> (64 - digits);
    return to.kind == 's' ? (uint64_t)(int64_t)fmax(number, -ldexp(1, digits))
                          : (uint64_t)fmax(number, 0);
}

static uint64_t add_upwards(Type type, uint64_t x, uint64_t y)
{
    volatile double left = as_real(x, type), sum;
    fesetround(FE_UPWARD);
    sum = left + as_real(y, type);
    sum = type.bits == 32 ? (float)sum : sum;
    fesetround(FE_TONEAREST);
    return from_real(sum, type);
}

static uint64_t high_product(Type type, uint64_t x, uint64_t y)
{
    if (type.kind == 's')
        return (uint64_t)((__int128)(int64_t)x * (int64_t)y >> type.bits);
    return (uint64_t)((unsigned __int128)x * y >> type.bits);
}

static uint64_t pick_bytes(uint64_t both, uint64_t selectors)
{
    uint64_t picked = 0;
    for (int i = 0; i < 4; i++)
        picked |= (both >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
    return picked;
}

static uint64_t fused(Type type, const uint64_t *x)
{
    return from_real(type.bits == 32
                         ? fmaf(as_float(x[0]), as_float(x[1]), as_float(x[2]))
                         : fma(as_real(x[0], type), as_real(x[1], type), as_real(x[2], type)),
                     type);
}

static uint64_t joined(const uint64_t *x, Type type)
{
    int half = type.bits / 2;
    return (x[0] & ((UINT64_C(1) << half) - 1)) | x[1] << half;
}

static uint64_t result_of(const Instruction *in, const uint64_t *x)
{
    Type type = in->types[0];
    if (has(in, WITH_f16x2))
        return apply(in->mnemonic, (Type){'u', 16}, x[0], x[1]) |
               apply(in->mnemonic, (Type){'u', 16}, x[0] >> 16, x[1] >> 16) << 16;
    switch (in->mnemonic) {
    case DO_mov: return in->count == 3 ? joined(x, in->types[0]) : x[0];
    case DO_cvta: return x[0];
    case DO_selp: return x[2] & 1 ? x[0] : x[1];
    case DO_setp: return compare(in, x[0], x[1]);
    case DO_cvt: return convert(in, x[0]);
    case DO_fma: return fused(type, x);
    case DO_mad: return widened(x[0], type) * widened(x[1], type) + x[2];
    case DO_prmt: return pick_bytes((uint32_t)x[0] | x[1] << 32, x[2]);
    case DO_bfe: return widened((uint32_t)x[0] >> (x[1] & 31), (Type){type.kind, (int)x[2]});
    case DO_bfi: return x[1] ^ ((x[1] ^ x[0] << (x[2] & 31)) & ((1U << x[3]) - 1) << (x[2] & 31));
    default:
        return has(in, WITH_hi)   ? high_product(type, widened(x[0], type), widened(x[1], type))
               : has(in, WITH_rp) ? add_upwards(type, x[0], x[1])
                                  : apply(in->mnemonic, type, x[0], x[1]);
    }
}

/* The commonest instructions, without a choice for each lane. Returns whether it is one. */
static bool compute_quickly(Register *r, const Instruction *in)
{
    uint64_t *to = r[in->operands[0]];
    const uint64_t *x = r[in->operands[1]], *y = r[in->operands[2]], *z = r[in->operands[3]];
#define IN_ALL_LANES(result)                                                                       \
    for (int i = 0; i < LANES; i++)                                                                \
        to[i] = (result);                                                                          \
    return true
    if (in->mnemonic == DO_selp) {
        IN_ALL_LANES(z[i] & 1 ? x[i] : y[i]);
    }
    if ((in->mnemonic == DO_mov && in->count == 2) || in->mnemonic == DO_cvta) {
        IN_ALL_LANES(x[i]);
    }
    switch (in->types[0].kind == 'f' || has(in, WITH_hi) ? DO_ret : in->mnemonic) {
    case DO_add: IN_ALL_LANES(x[i] + y[i]);
    case DO_sub: IN_ALL_LANES(x[i] - y[i]);
    case DO_and: IN_ALL_LANES(x[i] & y[i]);
    case DO_mad: IN_ALL_LANES(widened(x[i], in->types[0]) * widened(y[i], in->types[0]) + z[i]);
    default: return false;
    }
}

void compute(Warp *warp, const Instruction *in, uint32_t mask)
{
    Register *r = warp->registers;
    const int *at = in->operands;
    if (mask == UINT32_MAX && compute_quickly(r, in))
        return;
    EACH_LANE(lane, mask)
    {
        uint64_t x[] = {r[at[1]][lane], r[at[2]][lane], r[at[3]][lane], r[at[4]][lane]};
        r[at[0]][lane] = in->splits ? x[1] : result_of(in, x);
        if (in->splits)
            r[at[1]][lane] = x[1] >> 32;
    }
}
