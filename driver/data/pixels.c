/* Pixels go in runs that stay in the cache: first the channels are rearranged, then each sample is
 * converted. The general way is through doubles. Samples of one or two bytes go through a table
 * made that way, and floats that become 8 or 16 bits have a loop of their own. */
#include "driver/data/pixels.h"

#include "driver/threads.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum { RUN = 512, MOST_CHANNELS = 4, PIXELS_FOR_A_THREAD = 1 << 20 };

typedef struct {
    const Pixels *from, *to;
    double divisor;
    unsigned char opaque[sizeof(double)];
    unsigned char *table, *table_losses; /* by source sample, or NULL */
    atomic_int losses;
} Conversion;

static size_t sample_size(Scalar scalar)
{
    return (size_t)format_of(scalar).size;
}

size_t pixel_size(const Pixels *pixels)
{
    return (size_t)pixels->channels * sample_size(pixels->scalar);
}

static bool is_integer(Scalar scalar)
{
    return !is_fixed(scalar) && format_of(scalar).kind != NUMBER_FLOAT;
}

/* The stored number that stands for 1. */
static int white_of(const Pixels *pixels)
{
    if (!is_fixed(pixels->scalar))
        return 1;
    return pixels->white ? pixels->white : pixels->scalar == SCALAR_FIXED ? UINT8_MAX : UINT16_MAX;
}

static bool samples_are_alike(const Pixels *from, const Pixels *to)
{
    if (from->scalar == to->scalar)
        return white_of(from) == white_of(to);
    return (from->scalar == SCALAR_FIXED && to->scalar == SCALAR_UCHAR) ||
           (from->scalar == SCALAR_SHORTFIXED && to->scalar == SCALAR_USHORT);
}

bool pixels_are_alike(const Pixels *from, const Pixels *to)
{
    return from->channels == to->channels && samples_are_alike(from, to);
}

#define LOAD(T)                                                                                    \
    for (size_t i = 0; i < count; i++)                                                             \
        reals[i] = ((const T *)from)[i];                                                           \
    return

static void load_reals(Scalar scalar, const void *from, double *restrict reals, size_t count)
{
    NumberFormat format = format_of(scalar);
    switch (scalar) {
    case SCALAR_FIXED:
    case SCALAR_UCHAR: LOAD(uint8_t);
    case SCALAR_SHORTFIXED:
    case SCALAR_USHORT: LOAD(uint16_t);
    case SCALAR_INT: LOAD(int32_t);
    case SCALAR_UINT: LOAD(uint32_t);
    case SCALAR_FLOAT: LOAD(float);
    case SCALAR_DOUBLE: LOAD(double);
    default: break;
    }
    for (size_t i = 0; i < count; i++)
        reals[i] = number_as_double(
            load_number(format, (const unsigned char *)from + i * (size_t)format.size));
}

/* Adding and subtracting 2^23 rounds to the nearest even, in a form that vectorises. */
#define QUANTISE(T, white)                                                                         \
    for (size_t i = 0; i < count; i++) {                                                           \
        float scaled = from[i] * (white);                                                          \
        is_clamped |= !((scaled >= -0.5f) & (scaled < (white) + 0.5f));                            \
        scaled = scaled > 0 ? scaled : 0;                                                          \
        scaled = scaled < (white) ? scaled : (white);                                              \
        ((T *)to)[i] = (T)(int32_t)(scaled + 0x1p23f - 0x1p23f);                                   \
    }

static int quantise(const float *restrict from, Scalar scalar, void *restrict to, size_t count)
{
    int is_clamped = 0;
    if (scalar == SCALAR_FIXED)
        QUANTISE(uint8_t, 255.0f)
    else
        QUANTISE(uint16_t, 65535.0f)
    return is_clamped ? LOSS_CLAMPED : 0;
}

#define SATURATE(T, least, most)                                                                   \
    for (size_t i = 0; i < count; i++) {                                                           \
        double real = reals[i];                                                                    \
        double held = real > (most) ? (most) : real < (least) ? (least) : real == real ? real : 0; \
        ((T *)to)[i] = (T)held;                                                                    \
        losses |= (held != real ? LOSS_CLAMPED : 0) | ((T)held != held ? LOSS_FRACTION : 0);       \
    }                                                                                              \
    return losses

static int store_reals(const double *restrict reals, Scalar scalar, void *to, size_t count)
{
    float singles[RUN * MOST_CHANNELS];
    int losses = 0;
    switch (scalar) {
    case SCALAR_UCHAR: SATURATE(uint8_t, 0, UINT8_MAX);
    case SCALAR_USHORT: SATURATE(uint16_t, 0, UINT16_MAX);
    case SCALAR_CHAR: SATURATE(int8_t, INT8_MIN, INT8_MAX);
    case SCALAR_SHORT: SATURATE(int16_t, INT16_MIN, INT16_MAX);
    case SCALAR_INT: SATURATE(int32_t, INT32_MIN, INT32_MAX);
    case SCALAR_UINT: SATURATE(uint32_t, 0, UINT32_MAX);
    case SCALAR_DOUBLE: memcpy(to, reals, count * sizeof *reals); return 0;
    case SCALAR_FLOAT:
    case SCALAR_FIXED:
    case SCALAR_SHORTFIXED: {
        float *floats = scalar == SCALAR_FLOAT ? to : singles;
        for (size_t i = 0; i < count; i++)
            floats[i] = (float)reals[i];
        return scalar == SCALAR_FLOAT ? 0 : quantise(singles, scalar, to, count);
    }
    default: break;
    }
    NumberFormat format = format_of(scalar);
    bool is_whole = format.kind == NUMBER_SIGNED || format.kind == NUMBER_UNSIGNED;
    for (size_t i = 0; i < count; i++) {
        unsigned char *sample = (unsigned char *)to + i * (size_t)format.size;
        store_number(scalar, real_number(reals[i]), sample);
        if (is_whole && number_as_double(load_number(format, sample)) != reals[i])
            losses = LOSS_FRACTION;
    }
    return losses;
}

static int scale_and_store(const Conversion *c, double *reals, void *to, size_t count)
{
    double divisor = c->divisor;
    for (size_t i = 0; divisor != 1 && i < count; i++)
        reals[i] /= divisor;
    return store_reals(reals, c->to->scalar, to, count);
}

static void make_table(Conversion *c, size_t entries)
{
    size_t size = sample_size(c->to->scalar);
    c->table = checked_realloc(NULL, entries * (size + 1));
    c->table_losses = c->table + entries * size;
    int losses = 0;
    for (size_t i = 0; i < entries; i++) {
        double real = 0;
        uint16_t sample = (uint16_t)i;
        load_reals(c->from->scalar, &sample, &real, 1);
        losses |= c->table_losses[i] =
            (unsigned char)scale_and_store(c, &real, c->table + i * size, 1);
    }
    if (!losses)
        c->table_losses = NULL;
}

ALWAYS_INLINE int look_up(const Conversion *c, const unsigned char *restrict from, size_t from_size,
                          unsigned char *restrict to, size_t to_size, size_t count)
{
    const unsigned char *table = c->table, *table_losses = c->table_losses;
    const uint16_t *wide = (const void *)from;
    int losses = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * to_size, table + (from_size == 1 ? from[i] : wide[i]) * to_size, to_size);
    for (size_t i = 0; table_losses && i < count; i++)
        losses |= table_losses[from_size == 1 ? from[i] : wide[i]];
    return losses;
}

ALWAYS_INLINE int look_up_from(const Conversion *c, const void *from, size_t from_size, void *to,
                               size_t count)
{
    switch (sample_size(c->to->scalar)) {
    case 1: return look_up(c, from, from_size, to, 1, count);
    case 2: return look_up(c, from, from_size, to, 2, count);
    case 4: return look_up(c, from, from_size, to, 4, count);
    default: return look_up(c, from, from_size, to, 8, count);
    }
}

static int convert_samples(const Conversion *c, const void *from, void *to, size_t count)
{
    Scalar scalar = c->from->scalar;
    if (c->table)
        return sample_size(scalar) == 1 ? look_up_from(c, from, 1, to, count)
                                        : look_up_from(c, from, 2, to, count);
    if (scalar == SCALAR_FLOAT && is_fixed(c->to->scalar))
        return quantise(from, c->to->scalar, to, count);
    double reals[RUN * MOST_CHANNELS];
    load_reals(scalar, from, reals, count);
    return scale_and_store(c, reals, to, count);
}

/* Rec. 601, in thousandths so that grey stays exact. */
#define LUMA(pixel) (299 * (pixel)[0] + 587 * (pixel)[1] + 114 * (pixel)[2])

/* What a photograph needs, in integers. */
static int convert_rgb_to_luma(const Conversion *c, const uint8_t *restrict from, void *restrict to,
                               size_t count)
{
    if (c->to->scalar == SCALAR_UCHAR) {
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)to)[i] = (uint8_t)((unsigned)(LUMA(from + 3 * i) + 500) / 1000);
        return 0;
    }
    double greys[RUN] = {0};
    for (size_t i = 0; i < count; i++)
        greys[i] = LUMA(from + 3 * i) / 1000.0;
    return scale_and_store(c, greys, to, count);
}

static int convert_to_luma(const Conversion *c, const void *from, void *to, size_t count)
{
    size_t given = (size_t)c->from->channels, wanted = (size_t)c->to->channels;
    if (c->from->scalar == SCALAR_FIXED && given == 3 && wanted == 1 &&
        (c->to->scalar == SCALAR_UCHAR || !is_integer(c->to->scalar)))
        return convert_rgb_to_luma(c, from, to, count);
    double colours[RUN * MOST_CHANNELS] = {0}, greys[RUN * 2] = {0}, opaque = white_of(c->from);
    load_reals(c->from->scalar, from, colours, count * given);
    for (size_t i = 0; i < count; i++) {
        const double *pixel = colours + i * given;
        greys[i * wanted] = LUMA(pixel) / 1000;
        if (wanted == 2)
            greys[i * 2 + 1] = given == 4 ? pixel[3] : opaque;
    }
    if (is_integer(c->to->scalar) && format_of(c->from->scalar).kind != NUMBER_FLOAT)
        for (size_t i = 0; i < count * wanted; i++)
            greys[i] = (double)(int64_t)(greys[i] + (greys[i] < 0 ? -0.5 : 0.5));
    return scale_and_store(c, greys, to, count * wanted);
}

ALWAYS_INLINE void move_channels(const Conversion *c, const unsigned char *restrict from,
                                 size_t given, unsigned char *restrict to, size_t wanted,
                                 size_t size, size_t count)
{
    unsigned char opaque[sizeof c->opaque];
    memcpy(opaque, c->opaque, sizeof opaque);
    for (size_t i = 0; i < count; i++, from += given * size, to += wanted * size) {
        if (given >= 3 && i + 1 < count) /* one move, whose excess is then overwritten */
            memcpy(to, from, 4 * size);
        else if (given >= 3)
            memcpy(to, from, 3 * size);
        for (size_t channel = 0; given < 3 && channel < (wanted < 3 ? 1 : 3); channel++)
            memcpy(to + channel * size, from, size);
        if (wanted % 2 == 0)
            memcpy(to + (wanted - 1) * size, given % 2 ? opaque : from + (given - 1) * size, size);
    }
}

ALWAYS_INLINE void rearrange_sized(const Conversion *c, const void *from, void *to, size_t size,
                                   size_t count)
{
    size_t given = (size_t)c->from->channels, wanted = (size_t)c->to->channels;
    if (given == 3 && wanted == 4)
        move_channels(c, from, 3, to, 4, size, count);
    else if (given == 4 && wanted == 3)
        move_channels(c, from, 4, to, 3, size, count);
    else
        move_channels(c, from, given, to, wanted, size, count);
}

static void rearrange(const Conversion *c, const void *from, void *to, size_t count)
{
    switch (sample_size(c->from->scalar)) {
    case 1: rearrange_sized(c, from, to, 1, count); break;
    case 2: rearrange_sized(c, from, to, 2, count); break;
    case 4: rearrange_sized(c, from, to, 4, count); break;
    default: rearrange_sized(c, from, to, 8, count); break;
    }
}

static bool makes_luma(const Conversion *c)
{
    return c->from->channels >= 3 && c->to->channels < 3;
}

static int convert_run(const Conversion *c, const void *from, void *to, size_t count)
{
    double arranged[RUN * MOST_CHANNELS];
    if (makes_luma(c))
        return convert_to_luma(c, from, to, count);
    if (samples_are_alike(c->from, c->to)) {
        rearrange(c, from, to, count);
        return 0;
    }
    if (c->from->channels != c->to->channels) {
        rearrange(c, from, arranged, count);
        from = arranged;
    }
    return convert_samples(c, from, to, count * (size_t)c->to->channels);
}

static void convert_part(void *data, size_t first, size_t end)
{
    Conversion *c = data;
    size_t from_size = pixel_size(c->from), to_size = pixel_size(c->to);
    int losses = 0;
    for (size_t i = first; i < end; i += RUN)
        losses |= convert_run(c, c->from->bytes + i * from_size, c->to->bytes + i * to_size,
                              end - i < RUN ? end - i : RUN);
    atomic_fetch_or(&c->losses, losses);
}

#ifdef __x86_64__
/* The same code, with vectors twice as wide and shuffles of bytes. */
__attribute__((target("avx2"), flatten)) static void convert_part_widely(void *data, size_t first,
                                                                         size_t end)
{
    convert_part(data, first, end);
}
#define QUICKEST_CONVERSION (__builtin_cpu_supports("avx2") ? convert_part_widely : convert_part)
#else
#define QUICKEST_CONVERSION convert_part
#endif

int convert_pixels(const Pixels *from, const Pixels *to, size_t count, int threads)
{
    Conversion c = {from, to, .divisor = is_integer(to->scalar) ? 1 : white_of(from)};
    store_number(from->scalar, (Number){NUMBER_UNSIGNED, .natural = (uint64_t)white_of(from)},
                 c.opaque);
    size_t size = sample_size(from->scalar), entries = size == 1 ? 1 << 8 : 1 << 16;
    if (size <= 2 && count > entries && !makes_luma(&c) && !samples_are_alike(from, to))
        make_table(&c, entries);
    size_t worthwhile = count / PIXELS_FOR_A_THREAD;
    run_in_parts(QUICKEST_CONVERSION, &c, count,
                 worthwhile < (size_t)threads ? (int)worthwhile : threads);
    free(c.table);
    return c.losses;
}
