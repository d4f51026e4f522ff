/* Helps a program run a kernel on many shapes and layouts.
 *
 * A case makes arrays of random data, calls kernels, and ends by printing a hash of all its memory.
 * That includes the margins around views, so the runner's comparison with -O0 also finds a write
 * that strays outside. */
#ifndef TESTS_CASES_H
#define TESTS_CASES_H

#include <math.h>
#include <sk.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define EXPECT(condition) ((condition) ? (void)0 : case_failed(#condition, __LINE__))

/* Views start 16 elements into a row whose length is a multiple of 16, or at an odd place. */
typedef enum { DENSE, ALIGNED_VIEW, UNALIGNED_VIEW, LAYOUT_COUNT } Layout;
typedef enum { CLAMP, WRAP, MIRROR, ZERO } EdgeRule;

typedef struct {
    sk_stream *stream, *whole;
    void *host; /* the stream's elements, as made or last fetched */
} Array;

static struct {
    char name[100];
    Layout layout;
    Array arrays[64];
    int array_count;
    uint64_t random;
} this_case;

SK_INLINE void case_failed(const char *condition, int line)
{
    fprintf(stderr, "%s: line %d: %s is false\n", this_case.name, line, condition);
    exit(1);
}

/* Oclgrind takes seconds for each launch, so it gets only the few cases that are marked for it. */
SK_INLINE bool is_wanted(bool is_marked)
{
    return is_marked || !getenv("SK_TEST_SMALL");
}

SK_INLINE void begin_case(const char *name, Layout layout, int d, int h, int w)
{
    static const char *const layouts[] = {"dense", "aligned view", "unaligned view"};
    snprintf(this_case.name, sizeof this_case.name, "%s %d x %d x %d, %s", name, d, h, w,
             layouts[layout]);
    this_case.layout = layout;
}

SK_INLINE uint32_t random_bits(void)
{
    this_case.random = this_case.random * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(this_case.random >> 32);
}

/* Floating types get numbers from -1 to 1, and the others any bits. */
SK_INLINE void randomise(void *data, size_t bytes, sk_type type)
{
    sk_type scalar = type % 32;
    size_t step = sk_type_size(scalar);
    for (size_t i = 0; i < bytes / step; i++) {
        double number = (int32_t)random_bits() / 2147483649.0;
        uint64_t bits = this_case.random >> 29;
        if (scalar == SK_FLOAT)
            ((float *)data)[i] = (float)number;
        else if (scalar == SK_DOUBLE)
            ((double *)data)[i] = number;
        else if (scalar == SK_HALF)
            ((sk_half *)data)[i] = sk_half_from_float((float)number);
        else
            memcpy((char *)data + i * step, &bits, step);
    }
}

SK_INLINE size_t bytes_of(const sk_stream *stream)
{
    return (size_t)sk_stream_count(stream) * sk_type_size(sk_stream_type(stream));
}

SK_INLINE void *fetch(const Array *array)
{
    sk_stream_write(array->stream, array->host);
    return array->host;
}

/* The last `rank` of d, h and w are its extents. */
SK_INLINE Array *make_array(sk_type type, int rank, int d, int h, int w)
{
    EXPECT(this_case.array_count < COUNT_OF(this_case.arrays));
    Array *array = &this_case.arrays[this_case.array_count++];
    int margin = this_case.layout != DENSE, left = this_case.layout == ALIGNED_VIEW ? 16 : margin;
    int row = this_case.layout == ALIGNED_VIEW ? (w + 47) / 16 * 16 : w + 3 * margin;
    int64_t extents[] = {d + 2 * margin, h + 2 * margin, row};
    sk_stream_create(&array->whole, NULL, type, rank, extents + 3 - rank);
    array->host = malloc(bytes_of(array->whole) + 1);
    randomise(array->host, bytes_of(array->whole), type);
    sk_stream_read(array->whole, array->host);
    if (margin)
        sk_stream_domain(&array->stream, array->whole, sk_make_int4(left, 1, 1, 0),
                         sk_make_int4(left + w, 1 + h, 1 + d, 0));
    else
        array->stream = sk_stream_retain(array->whole);
    fetch(array);
    return array;
}

SK_INLINE Array *make_row(sk_type type, int w)
{
    return make_array(type, 1, 1, 1, w);
}

SK_INLINE Array *make_image(sk_type type, int h, int w)
{
    return make_array(type, 2, 1, h, w);
}

SK_INLINE void end_case(void)
{
    printf("%s:", this_case.name);
    for (int i = 0; i < this_case.array_count; i++) {
        Array *array = &this_case.arrays[i];
        uint32_t hash = 2166136261u;
        sk_stream_write(array->whole, array->host);
        for (size_t at = 0, end = bytes_of(array->whole); at < end; at++)
            hash = (hash ^ ((unsigned char *)array->host)[at]) * 16777619u;
        printf(" %08x", (unsigned)hash);
        sk_stream_release(array->stream);
        sk_stream_release(array->whole);
        free(array->host);
    }
    printf("\n");
    this_case.array_count = 0;
}

/* Where a subscript lands; -1 for an element that reads as zero. */
SK_INLINE int apply_edge_rule(EdgeRule rule, int i, int n)
{
    while (rule == MIRROR && n > 1 && (i < 0 || i >= n))
        i = i < 0 ? -i : 2 * (n - 1) - i;
    if (i >= 0 && i < n)
        return i;
    return rule == ZERO ? -1 : rule == WRAP ? (i % n + n) % n : i < 0 ? 0 : n - 1;
}

/* Calls `run` in every layout on images whose sides lie around those of vectors, warps and tiles.
 */
SK_INLINE void for_each_image(const char *name, void (*run)(int h, int w))
{
    static const int shapes[][2] = {
        {1, 1},   {2, 3},    {1, 37},   {37, 1},   {3, 4},    {7, 5},    {8, 32},   {9, 31},
        {15, 33}, {16, 64},  {17, 63},  {31, 65},  {32, 128}, {33, 127}, {5, 129},  {20, 132},
        {63, 60}, {64, 256}, {65, 255}, {34, 257}, {35, 260}, {129, 36}, {70, 516}, {131, 1031},
    };
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        int h = shapes[i][0], w = shapes[i][1];
        for (int layout = 0; layout < LAYOUT_COUNT; layout++) {
            if (!is_wanted(layout == DENSE ? h == 8 : layout == UNALIGNED_VIEW && h == 9))
                continue;
            begin_case(name, (Layout)layout, 1, h, w);
            run(h, w);
            end_case();
        }
    }
}

#endif
