/* The table of built-in functions. */
#include "parser/builtins.h"

#include "support/arena.h"

#include <string.h>

static const Builtin BUILTINS[] = {
    {"abs", BUILTIN_ABS, FORM_NUMBER, 1},
    {"sign", BUILTIN_SIGN, FORM_NUMBER, 1},
    {"min", BUILTIN_MIN, FORM_NUMBER, 2},
    {"max", BUILTIN_MAX, FORM_NUMBER, 2},
    {"clamp", BUILTIN_CLAMP, FORM_NUMBER, 3},
    {"fabs", BUILTIN_ABS, FORM_REAL, 1},
    {"saturate", BUILTIN_SATURATE, FORM_REAL, 1},
    {"floor", BUILTIN_FLOOR, FORM_REAL, 1},
    {"ceil", BUILTIN_CEIL, FORM_REAL, 1},
    {"trunc", BUILTIN_TRUNC, FORM_REAL, 1},
    {"round", BUILTIN_ROUND, FORM_REAL, 1},
    {"rint", BUILTIN_RINT, FORM_REAL, 1},
    {"nearbyint", BUILTIN_RINT, FORM_REAL, 1},
    {"frac", BUILTIN_FRAC, FORM_REAL, 1},
    {"sqrt", BUILTIN_SQRT, FORM_REAL, 1},
    {"degrees", BUILTIN_DEGREES, FORM_REAL, 1},
    {"radians", BUILTIN_RADIANS, FORM_REAL, 1},
    {"normalize", BUILTIN_NORMALIZE, FORM_REAL, 1},
    {"fmin", BUILTIN_MIN, FORM_REAL, 2},
    {"fmax", BUILTIN_MAX, FORM_REAL, 2},
    {"copysign", BUILTIN_COPYSIGN, FORM_REAL, 2},
    {"step", BUILTIN_STEP, FORM_REAL, 2},
    {"cross", BUILTIN_CROSS, FORM_REAL, 2},
    {"fma", BUILTIN_FMA, FORM_REAL, 3},
    {"lerp", BUILTIN_LERP, FORM_REAL, 3},
    {"smoothstep", BUILTIN_SMOOTHSTEP, FORM_REAL, 3},
    {"rsqrt", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"cbrt", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"exp", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"exp2", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"expm1", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"log", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"log2", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"log10", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"log1p", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"sin", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"cos", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"tan", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"asin", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"acos", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"atan", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"sinh", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"cosh", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"tanh", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"erf", BUILTIN_LIBRARY, FORM_REAL, 1},
    {"fmod", BUILTIN_LIBRARY, FORM_REAL, 2},
    {"hypot", BUILTIN_LIBRARY, FORM_REAL, 2},
    {"pow", BUILTIN_LIBRARY, FORM_REAL, 2},
    {"atan2", BUILTIN_LIBRARY, FORM_REAL, 2},
    {"ldexp", BUILTIN_LDEXP, FORM_SPECIAL, 2},
    {"frexp", BUILTIN_FREXP, FORM_SPECIAL, 2},
    {"modf", BUILTIN_MODF, FORM_SPECIAL, 2},
    {"isnan", BUILTIN_ISNAN, FORM_TEST, 1},
    {"isinf", BUILTIN_ISINF, FORM_TEST, 1},
    {"isfinite", BUILTIN_ISFINITE, FORM_TEST, 1},
    {"popcount", BUILTIN_POPCOUNT, FORM_COUNT, 1},
    {"clz", BUILTIN_CLZ, FORM_COUNT, 1},
    {"mulhi", BUILTIN_MULHI, FORM_INTEGER, 2},
    {"as_int", BUILTIN_AS, FORM_SPECIAL, 1},
    {"as_uint", BUILTIN_AS, FORM_SPECIAL, 1},
    {"as_float", BUILTIN_AS, FORM_SPECIAL, 1},
    {"as_long", BUILTIN_AS, FORM_SPECIAL, 1},
    {"as_ulong", BUILTIN_AS, FORM_SPECIAL, 1},
    {"as_double", BUILTIN_AS, FORM_SPECIAL, 1},
    {"fast_rsqrt", BUILTIN_FAST, FORM_SINGLE, 1},
    {"fast_exp", BUILTIN_FAST, FORM_SINGLE, 1},
    {"fast_log", BUILTIN_FAST, FORM_SINGLE, 1},
    {"fast_sin", BUILTIN_FAST, FORM_SINGLE, 1},
    {"fast_cos", BUILTIN_FAST, FORM_SINGLE, 1},
    {"fast_divide", BUILTIN_FAST, FORM_SINGLE, 2},
    {"dot", BUILTIN_DOT, FORM_SPECIAL, 2},
    {"length", BUILTIN_LENGTH, FORM_MEASURE, 1},
    {"distance", BUILTIN_DISTANCE, FORM_MEASURE, 2},
    {"any", BUILTIN_ANY, FORM_SPECIAL, 1},
    {"all", BUILTIN_ALL, FORM_SPECIAL, 1},
    {"indexof", BUILTIN_INDEXOF, FORM_SPECIAL, 1},
    {"extent", BUILTIN_EXTENT, FORM_SPECIAL, 1},
    {"streamSize", BUILTIN_STREAM_SIZE, FORM_SPECIAL, 1},
    {"push", BUILTIN_PUSH, FORM_SPECIAL, 1},
    {"assert", BUILTIN_ASSERT, FORM_SPECIAL, 1},
    {"instance", BUILTIN_INSTANCE, FORM_SPECIAL, 0},
    {"sample", BUILTIN_SAMPLE, FORM_SPECIAL, 2},
    {"streamCopy", BUILTIN_STREAM_COPY, FORM_SPECIAL, 2},
    {"streamSwap", BUILTIN_STREAM_SWAP, FORM_SPECIAL, 2},
    {"printf", BUILTIN_PRINTF, FORM_SPECIAL, ANY_COUNT},
    {"streamSort", BUILTIN_STREAM_SORT, FORM_SPECIAL, ANY_COUNT},
    {"streamScan", BUILTIN_STREAM_SCAN, FORM_SPECIAL, ANY_COUNT},
};

const Builtin *find_builtin(const char *name)
{
    for (int i = 0; i < COUNT_OF(BUILTINS); i++)
        if (BUILTINS[i].name[0] == name[0] && strcmp(BUILTINS[i].name, name) == 0)
            return &BUILTINS[i];
    return NULL;
}

const Builtin *builtin_at(int index)
{
    return index < COUNT_OF(BUILTINS) ? &BUILTINS[index] : NULL;
}
