// Chooses arguments for the math functions, and measures results against long double.
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const char *name;
    int digits, least_exponent, greatest_exponent;
} Format;

static const Format FLOAT_FORMAT = {"float", FLT_MANT_DIG, FLT_MIN_EXP, FLT_MAX_EXP};
static const Format DOUBLE_FORMAT = {"double", DBL_MANT_DIG, DBL_MIN_EXP, DBL_MAX_EXP};

#define DESCRIPTION(name, call, reference, bound, magnitude) {#name, bound, magnitude},
static const struct {
    const char *name;
    double bound, magnitude;
} FUNCTIONS[] = {MATH_FUNCTIONS(DESCRIPTION)};

// With both signs, in every pairing. The last rows lie unusually close to multiples of pi / 2.
static const double EDGES[] = {0,
                               0.5,
                               1,
                               2,
                               3,
                               1000,
                               INFINITY,
                               NAN,
                               0x1p-149,
                               FLT_MIN,
                               FLT_MAX,
                               0x1p-1074,
                               DBL_MIN,
                               DBL_MAX,
                               0x1p24 - 1,
                               0x1p53 - 1,
                               0x1.f37c8ap95,
                               0x1.6ac5b262ca1ffp849};
enum { EDGE_COUNT = 2 * sizeof EDGES / sizeof EDGES[0] };

static double edge(long number)
{
    return number % 2 ? -EDGES[number / 2] : EDGES[number / 2];
}

static double random_signed(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(int64_t)(*state ^ *state >> 32) * 0x1p-63;
}

static double random_argument(uint64_t *state, const Format *format, double magnitude, long kind)
{
    double u = random_signed(state), v = random_signed(state);
    switch (kind % 6) {
    case 0: return ldexp(u, (int)(v * (format->greatest_exponent + format->digits)));
    case 1: return u * magnitude;
    case 2: return ldexp(u * magnitude, -(int)fabs(v * 12));
    case 3: return u * 1.5;
    case 4: return 1 + ldexp(u, -(int)fabs(v * format->digits));
    default: return rint(ldexp(u, (int)fabs(v * format->digits))) * 1.5707963267948966;
    }
}

static void choose_arguments(uint64_t *state, const Format *format, int function, long number,
                             double *x, double *y)
{
    if (number < EDGE_COUNT * EDGE_COUNT) {
        *x = edge(number % EDGE_COUNT);
        *y = edge(number / EDGE_COUNT);
        return;
    }
    *x = random_argument(state, format, FUNCTIONS[function].magnitude, number);
    *y = random_argument(state, format, FUNCTIONS[function].magnitude, number / 6);
    // Most random powers would overflow or vanish.
    if (function == FUNCTION_pow && number % 5 < 3) {
        *x = fabs(*x);
        *y = rint(random_signed(state) * 1024 * format->greatest_exponent / log2l(*x)) / 1024;
    }
    // Close to the poles.
    if ((function == FUNCTION_lgamma || function == FUNCTION_tgamma) && number % 6 == 5)
        *x = rint(random_signed(state) * FUNCTIONS[function].magnitude) +
             ldexp(random_signed(state), -(int)fabs(random_signed(state) * format->digits));
}

static int saturated(long double y)
{
    return isnan(y) ? 0 : (int)fminl(fmaxl(y, -4000), 4000);
}

static const long double PI = 3.14159265358979323846264338327950288L;

// Newton's method, on the logarithm of erfc where erf is flat.
static long double inverse_erf(long double x)
{
    long double a = fabsl(x), root = a < 0.5 ? a : sqrtl(-logl(1 - a));
    for (int i = 0; i < 6 && a < 1; i++)
        root += expl(root * root) * sqrtl(PI) / 2 *
                (a < 0.5 ? a - erfl(root) : logl(erfcl(root) / (1 - a)) * erfcl(root));
    return copysignl(root, x);
}

static long double sine_of_half_turns(long double x)
{
    long double r = remainderl(x, 2), folded = fabsl(r) > 0.5 ? copysignl(1, r) - r : r;
    return folded == 0 ? copysignl(0, x) : sinl(PI * folded);
}

static long double cosine_of_half_turns(long double x)
{
    return sinl(PI * (0.5 - fabsl(remainderl(x, 2))));
}

static long double next_in_format(const Format *format, long double x, long double y)
{
    return format == &FLOAT_FORMAT ? nextafterf(x, y) : nextafter(x, y);
}

static long double reference_value(const Format *format, int function, long double x, long double y)
{
    int exponent;
    long double whole;
#define REFERENCE_CASE(name, call, reference, bound, magnitude)                                    \
    case FUNCTION_##name: return reference;
    switch (function) {
        MATH_FUNCTIONS(REFERENCE_CASE)
    }
    return 0;
}

// A wrong sign or special value counts as an infinite error.
static double error_in_ulp(const Format *format, long double actual, long double expected)
{
    if (isnan(actual) || isnan(expected))
        return isnan(actual) && isnan(expected) ? 0 : INFINITY;
    if (!signbit(actual) != !signbit(expected))
        return INFINITY;
    if (isinf(expected) || expected == 0)
        return actual == expected ? 0 : INFINITY;
    long double overflow = ldexpl(1, format->greatest_exponent);
    expected = fminl(fabsl(expected), overflow);
    int exponent = ilogbl(expected) + 1;
    if (exponent < format->least_exponent)
        exponent = format->least_exponent;
    return (double)ldexpl(fabsl(fminl(fabsl(actual), overflow) - expected),
                          format->digits - exponent);
}

typedef struct {
    double worst, x, y;
    uint64_t hash;
} Tally;

static void tally_result(Tally *tally, const Format *format, int function, const double *arguments,
                         double actual)
{
    double x = arguments[0], y = arguments[1];
    long double expected = reference_value(format, function, x, y);
    double error = error_in_ulp(format, actual, expected);
    // Around its negative zeros, lgamma's bound is in the last place of 1.
    if (function == FUNCTION_lgamma && x < -2 && fabsl(expected) < 1)
        error = error_in_ulp(format, 1 + fabsl(actual - expected), 1);
    if (error > tally->worst)
        *tally = (Tally){error, x, y, tally->hash};
    uint64_t bits = 0;
    if (!isnan(actual))
        memcpy(&bits, &actual, sizeof bits);
    tally->hash = (tally->hash ^ tally->hash >> 29 ^ bits) * 0x9E3779B97F4A7C15u;
}

// Prints the worst error and a hash of all results, which must agree between back ends.
static int report_failures(const Tally *tally, const Format *format, int function)
{
    printf("%-6s %-9s %.2f ulp  %016llx\n", format->name, FUNCTIONS[function].name, tally->worst,
           (unsigned long long)tally->hash);
    if (tally->worst <= FUNCTIONS[function].bound)
        return 0;
    printf("  over the bound at %a, %a\n", tally->x, tally->y);
    return 1;
}
