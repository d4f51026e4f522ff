/* An sk_type is a number's code, below 128; or STRUCT_FLAG, a size in the next 24 bits and a hash
 * of the struct's name in the high 32. */
#include "runtime/types.h"

#include <math.h>
#include <string.h>

enum { SCALAR_MASK = 31, STRUCT_FLAG = 128, LARGEST_STRUCT = (1 << 24) - 1 };

#define DESCRIBE_SCALAR(name, NAME, code, T) [code] = {#name, sizeof(T)},
static const struct {
    const char *name;
    size_t size;
} SCALARS[SCALAR_MASK + 1] = {[SK_BFLOAT16] = {"bfloat16", sizeof(sk_bfloat16)},
                              SK_EACH_SCALAR(DESCRIBE_SCALAR)};

const char *sk_version(void)
{
    return SK_VERSION;
}

static bool is_struct(sk_type type)
{
    return (type & 255) == STRUCT_FLAG;
}

static uint32_t name_hash(const char *name)
{
    if (!name)
        return 0;
    if (strncmp(name, "struct ", 7) == 0)
        name += 7;
    uint32_t hash = 2166136261U; /* FNV-1a */
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 16777619U;
    return hash | 1;
}

sk_type sk_struct_type(const char *name, size_t size)
{
    if (size == 0 || size > LARGEST_STRUCT)
        return SK_NO_TYPE;
    return (sk_type)name_hash(name) << 32 | size << 8 | STRUCT_FLAG;
}

size_t sk_type_size(sk_type type)
{
    if (is_struct(type))
        return type >> 8 & LARGEST_STRUCT;
    return type < STRUCT_FLAG ? SCALARS[type & SCALAR_MASK].size * (type / 32 + 1) : 0;
}

size_t type_alignment(sk_type type)
{
    return is_struct(type) ? 1 : SCALARS[type & SCALAR_MASK].size;
}

sk_type sk_type_of(const sk_data_type *type)
{
    if (type->kind == SK_DATA_NUMBER)
        return SK_VECTOR(type->scalar, type->count);
    return sk_struct_type(type->name ? type->name : type->tag, (size_t)type->size);
}

Phrase type_phrase(sk_type type)
{
    if (is_struct(type))
        return phrase("a struct of %zu bytes", sk_type_size(type));
    const char *name = SCALARS[type & SCALAR_MASK].name;
    const char *gap = (type & SCALAR_MASK) == SK_BFLOAT16 ? "_" : "";
    return type < 32 ? phrase("%s", name) : phrase("%s%s%d", name, gap, (int)(type / 32 + 1));
}

Phrase data_type_phrase(const sk_data_type *type)
{
    if (type->kind != SK_DATA_STRUCT || !(type->name || type->tag))
        return type_phrase(sk_type_of(type));
    if (type->name)
        return phrase("%s (%d bytes)", type->name, type->size);
    return phrase("struct %s (%d bytes)", type->tag, type->size);
}

static bool is_named(const sk_data_type *type, uint32_t hash)
{
    return type->kind == SK_DATA_STRUCT &&
           (name_hash(type->name) == hash || name_hash(type->tag) == hash);
}

static bool module_names_struct(const sk_module *module, uint32_t hash)
{
    for (int e = 0; module && e < module->entry_count; e++)
        for (int p = 0; p < module->entries[e]->parameter_count; p++)
            if (is_named(module->entries[e]->parameters[p].type, hash))
                return true;
    return false;
}

bool type_fits(sk_type given, const sk_data_type *wanted, const sk_module *module)
{
    if (wanted->kind == SK_DATA_NUMBER)
        return given == SK_VECTOR(wanted->scalar, wanted->count);
    if (!is_struct(given) || sk_type_size(given) != (size_t)wanted->size)
        return false;
    /* A name that the module does not know may be the caller's own typedef of this struct. */
    uint32_t hash = (uint32_t)(given >> 32);
    return hash == 0 || is_named(wanted, hash) || !module_names_struct(module, hash);
}

bool types_agree(sk_type a, sk_type b)
{
    return (uint32_t)a == (uint32_t)b;
}

sk_half sk_half_from_float(float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
    int exponent = (int)(magnitude >> 23) - 127;
    if (exponent > 15)
        return (sk_half)(sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00));
    if (exponent < -25)
        return (sk_half)sign;
    /* The significand's leading 1 adds one to the exponent field, and so may rounding. */
    bool is_normal = exponent >= -14;
    int dropped = is_normal ? 13 : -1 - exponent;
    uint32_t significand = (magnitude & 0x7fffff) | 0x800000;
    significand += (1U << (dropped - 1)) - 1 + (significand >> dropped & 1);
    uint32_t field = is_normal ? (uint32_t)(exponent + 14) << 10 : 0;
    return (sk_half)(sign | (field + (significand >> dropped)));
}

float sk_half_to_float(sk_half half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float magnitude;
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexpf((float)fraction, -24);
    else
        magnitude = ldexpf((float)(fraction + 1024), exponent - 25);
    return half & 0x8000 ? -magnitude : magnitude;
}

sk_bfloat16 sk_bfloat16_from_float(float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return is_nan ? 0x7fc0 : (sk_bfloat16)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

float sk_bfloat16_to_float(sk_bfloat16 bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float number;
    memcpy(&number, &wide, sizeof number);
    return number;
}
