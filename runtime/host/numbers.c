/* Conversions between host code's number types, and the vector constructors built on them. */
#include "numbers.h"

#include <math.h>
#include <string.h>

enum { TYPES_PER_WIDTH = SK_FLOAT2 - SK_FLOAT };

#define EACH_C_SCALAR(X)                                                                           \
    X(SK_BOOL, bool)                                                                               \
    X(SK_CHAR, int8_t)                                                                             \
    X(SK_UCHAR, uint8_t)                                                                           \
    X(SK_SHORT, int16_t)                                                                           \
    X(SK_USHORT, uint16_t)                                                                         \
    X(SK_INT, int32_t)                                                                             \
    X(SK_UINT, uint32_t)                                                                           \
    X(SK_LONG, int64_t)                                                                            \
    X(SK_ULONG, uint64_t)                                                                          \
    X(SK_FLOAT, float)                                                                             \
    X(SK_DOUBLE, double)

int component_count(sk_type type)
{
    return type != SK_NO_TYPE && type <= SK_BFLOAT16_4 ? (int)(type / TYPES_PER_WIDTH) + 1 : 0;
}

static long double load_component(sk_type scalar, const void *bytes, int i)
{
#define LOAD(code, T)                                                                              \
    case code: return (long double)((const T *)bytes)[i];
    switch (scalar) {
        EACH_C_SCALAR(LOAD)
    case SK_HALF: return sk_half_to_float(((const sk_half *)bytes)[i]);
    case SK_BFLOAT16: return sk_bfloat16_to_float(((const sk_bfloat16 *)bytes)[i]);
    case SK_FIXED: return (float)((const uint8_t *)bytes)[i] / UINT8_MAX;
    default: return (float)((const uint16_t *)bytes)[i] / UINT16_MAX;
    }
}

static long to_fixed(long double number, float one)
{
    return lrintf(fminf(fmaxf((float)number, 0), 1) * one);
}

static void store_component(sk_type scalar, void *bytes, int i, long double number)
{
    /* Negative and large integers wrap, as they do in C. */
#define STORE(code, T)                                                                             \
    case code:                                                                                     \
        ((T *)bytes)[i] = scalar == SK_BOOL || scalar >= SK_FLOAT ? (T)number                      \
                          : number < 0                            ? (T)(int64_t)number             \
                                                                  : (T)(uint64_t)number;                                      \
        break;
    switch (scalar) {
        EACH_C_SCALAR(STORE)
    case SK_HALF: ((sk_half *)bytes)[i] = sk_half_from_float((float)number); break;
    case SK_BFLOAT16: ((sk_bfloat16 *)bytes)[i] = sk_bfloat16_from_float((float)number); break;
    case SK_FIXED: ((uint8_t *)bytes)[i] = (uint8_t)to_fixed(number, UINT8_MAX); break;
    default: ((uint16_t *)bytes)[i] = (uint16_t)to_fixed(number, UINT16_MAX);
    }
}

Numbers load_numbers(sk_type type, const void *bytes)
{
    Numbers numbers = {.count = component_count(type)};
    for (int i = 0; i < numbers.count; i++)
        numbers.component[i] = load_component(type % TYPES_PER_WIDTH, bytes, i);
    return numbers;
}

void store_numbers(sk_type type, void *bytes, const Numbers *numbers)
{
    for (int i = 0; i < component_count(type); i++)
        store_component(type % TYPES_PER_WIDTH, bytes, i, numbers->component[i]);
}

/* Host code sees a fixed component as the integer that it is stored as. */
static sk_type as_stored(sk_type type)
{
    sk_type scalar = component_count(type) ? type % TYPES_PER_WIDTH : SK_NO_TYPE;
    if (scalar == SK_FIXED || scalar == SK_SHORTFIXED)
        return type - scalar + (scalar == SK_FIXED ? SK_UCHAR : SK_USHORT);
    return type;
}

void *sk_host_construct(void *vector, sk_type type, const char *name, const sk_host_value *parts)
{
    Numbers whole = {0};
    int width = component_count(type);
    for (const sk_host_value *part = parts; part->type != SK_NO_TYPE; part++) {
        Numbers numbers = load_numbers(as_stored(part->type), part->bytes);
        for (int i = 0; i < numbers.count; i++, whole.count++)
            if (whole.count < width)
                whole.component[whole.count] = numbers.component[i];
    }
    bool is_one_scalar = whole.count == 1 && parts[1].type == SK_NO_TYPE;
    for (int i = 1; is_one_scalar && i < width; i++)
        whole.component[i] = whole.component[0];
    if (is_one_scalar || whole.count == width)
        store_numbers(as_stored(type), vector, &whole);
    else
        sk_report_error(SK_ERROR_ARGUMENT, "%s: the arguments have %d components, not %d",
                        name + strlen("sk_"), whole.count, width);
    return vector;
}
