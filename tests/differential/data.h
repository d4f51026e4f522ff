/* Data for generated programs, and the file through which Python sees it. */
#ifndef TESTS_DIFFERENTIAL_DATA_H
#define TESTS_DIFFERENTIAL_DATA_H

#include "../execution/cases.h"

static FILE *results;
static void *memory_before[COUNT_OF(this_case.arrays)],
    *elements_before[COUNT_OF(this_case.arrays)];
static sk_stream *crops[COUNT_OF(this_case.arrays)];
static int crop_count;

SK_INLINE void open_results(int argc, char **argv)
{
    results = fopen(argc > 1 ? argv[1] : "/dev/null", "wb");
    EXPECT(results);
}

SK_INLINE void *copy_of(const sk_stream *stream)
{
    void *copy = malloc(bytes_of(stream));
    sk_stream_write(stream, copy);
    return copy;
}

/* Mostly small numbers, so that comparisons and subscripts go both ways; a few edge values. */
SK_INLINE void vary_component(sk_type scalar, void *component)
{
    static const double edges[] = {0,     -0.0,       INFINITY,    -INFINITY,     NAN,
                                   1e-41, 3.4e38,     8388609,     -0.49999997,   2147483648.0,
                                   1e19,  4294967296, -2147483648, 0.49999997019, -1e-310};
    uint32_t kind = random_bits() % 64, pick = random_bits();
    if (scalar == SK_FLOAT || scalar == SK_DOUBLE || scalar == SK_HALF) {
        double number = kind == 0   ? edges[pick % COUNT_OF(edges)]
                        : kind < 20 ? (int)(pick % 41 - 20) / 2.0
                                    : (int32_t)pick / 7e8;
        if (scalar == SK_DOUBLE)
            *(double *)component = number;
        else if (scalar == SK_FLOAT)
            *(float *)component = (float)number;
        else
            *(sk_half *)component = sk_half_from_float((float)number);
    } else if (scalar == SK_BOOL) {
        *(bool *)component = pick % 2;
    } else if (kind < 44 && scalar != SK_FIXED && scalar != SK_SHORTFIXED) {
        size_t size = sk_type_size(scalar);
        uint64_t bits = kind < 4 ? (1ull << (8 * size - 1)) - pick % 2 : pick % 48 - 8ull;
        memcpy(component, &bits, size);
    }
}

SK_INLINE sk_stream *make_data(uint64_t seed, sk_type type, int rank, int d, int h, int w)
{
    int number = this_case.array_count;
    this_case.random = seed * 0x9e3779b97f4a7c15u;
    Array *array = make_array(type, rank, d, h, w);
    for (size_t at = 0; at < bytes_of(array->stream); at += sk_type_size(type % 32))
        vary_component(type % 32, (char *)array->host + at);
    sk_stream_read(array->stream, array->host);
    elements_before[number] = copy_of(array->stream);
    memory_before[number] = copy_of(array->whole);
    return array->stream;
}

/* A view that is `margin` shorter on each axis, but not empty. It lasts until the case ends. */
SK_INLINE sk_stream *crop(sk_stream *stream, int margin, int x, int y, int z)
{
    int low[] = {x, y, z}, high[3] = {0}, rank = sk_stream_rank(stream);
    for (int axis = 0; axis < rank; axis++) {
        int extent = (int)sk_stream_extent(stream, rank - 1 - axis);
        low[axis] = low[axis] < extent ? low[axis] : extent - 1;
        high[axis] = low[axis] + (extent > margin ? extent - margin : 1);
    }
    EXPECT(crop_count < COUNT_OF(crops));
    sk_stream_domain(&crops[crop_count], stream, sk_make_int4(low[0], low[1], low[2], 0),
                     sk_make_int4(high[0], high[1], high[2], 0));
    return crops[crop_count++];
}

/* Each array's elements before and after the call. The margins around a view must not change. */
SK_INLINE void write_results(void)
{
    for (int i = 0; i < this_case.array_count; i++) {
        Array *array = &this_case.arrays[i];
        fwrite(elements_before[i], 1, bytes_of(array->stream), results);
        fwrite(fetch(array), 1, bytes_of(array->stream), results);
        sk_stream_read(array->stream, elements_before[i]);
        sk_stream_write(array->whole, array->host);
        EXPECT(!memcmp(array->host, memory_before[i], bytes_of(array->whole)));
        free(elements_before[i]);
        free(memory_before[i]);
    }
    while (crop_count)
        sk_stream_release(crops[--crop_count]);
    end_case();
}

#endif
