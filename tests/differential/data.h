/* Data for generated programs, and the file through which Python sees it. Each array crosses to the
 * device once and back once, since processes that share a GPU take turns at every transfer. */
#ifndef TESTS_DIFFERENTIAL_DATA_H
#define TESTS_DIFFERENTIAL_DATA_H

#include <math.h>
#include <sk.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* Views start 16 elements into a row whose length is a multiple of 16, or at an odd place. */
typedef enum { DENSE, ALIGNED_VIEW, UNALIGNED_VIEW } Layout;

typedef struct {
    sk_stream *stream, *whole;
    int64_t extents[4], room[4], corner[4]; /* slowest first, with leading extents of 1 */
    size_t element_size, bytes;
    char *before;
} Array;

enum { MOST_ARRAYS = 64 };

static struct {
    FILE *results;
    int first_case, seconds_for_a_case;
    Layout layout;
    uint32_t edge_rarity; /* one component in so many is an edge value; 0 for none */
    uint64_t random;
    Array arrays[MOST_ARRAYS];
    sk_stream *crops[MOST_ARRAYS];
    int array_count, crop_count;
} data;

SK_INLINE void require(bool holds, const char *complaint)
{
    if (!holds) {
        fprintf(stderr, "error: %s\n", complaint);
        exit(1);
    }
}

/* The arguments are the file, the case to start from, and the time that a case may take. */
SK_INLINE void open_results(int argc, char **argv)
{
    data.results = fopen(argc > 1 ? argv[1] : "/dev/null", "wb");
    data.first_case = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    data.seconds_for_a_case = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
    require(data.results, "cannot write the results");
}

SK_INLINE uint32_t random_bits(void)
{
    data.random = data.random * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(data.random >> 32);
}

/* Mostly small numbers, so that comparisons and subscripts go both ways; a few edge values. */
SK_INLINE void make_component(sk_type scalar, size_t size, void *component)
{
    static const double edges[] = {0,     -0.0,       INFINITY,    -INFINITY,     NAN,
                                   1e-41, 3.4e38,     8388609,     -0.49999997,   2147483648.0,
                                   1e19,  4294967296, -2147483648, 0.49999997019, -1e-310};
    uint32_t roll = random_bits(), kind = roll >> 26, pick = random_bits();
    bool is_edge = data.edge_rarity && roll % data.edge_rarity == 0;
    if (scalar == SK_FLOAT || scalar == SK_DOUBLE || scalar == SK_HALF) {
        double number = is_edge     ? edges[pick % COUNT_OF(edges)]
                        : kind < 3  ? edges[pick % 2]
                        : kind < 20 ? (int)(pick % 41 - 20) / 2.0
                                    : (int32_t)pick / 7e8;
        if (scalar == SK_DOUBLE)
            *(double *)component = number;
        else if (scalar == SK_FLOAT)
            *(float *)component = (float)number;
        else
            *(sk_half *)component = sk_half_from_float((float)number);
        return;
    }
    uint64_t bits = (uint64_t)roll << 32 | pick;
    if (scalar == SK_BOOL)
        bits = pick % 2;
    else if (kind < 44 && scalar != SK_FIXED && scalar != SK_SHORTFIXED)
        bits = kind < 4 ? (1ull << (8 * size - 1)) - pick % 2 : pick % 48 - 8ull;
    memcpy(component, &bits, size);
}

SK_INLINE void lay_out(Array *array, int rank)
{
    int64_t margin = data.layout != DENSE, width = array->extents[3];
    memcpy(array->room, array->extents, sizeof array->room);
    memset(array->corner, 0, sizeof array->corner);
    for (int axis = 4 - rank; axis < 3; axis++) {
        array->corner[axis] = axis == 2 ? margin : 0;
        array->room[axis] += axis ? margin + array->corner[axis] : 0;
    }
    array->corner[3] = data.layout == ALIGNED_VIEW ? 16 : margin;
    array->room[3] = data.layout == ALIGNED_VIEW ? (width + 47) / 16 * 16 : width + 3 * margin;
}

SK_INLINE sk_stream *make_data(uint64_t seed, sk_type type, int rank, int b, int d, int h, int w)
{
    require(data.array_count < MOST_ARRAYS, "too many arrays");
    Array *array = &data.arrays[data.array_count++];
    *array = (Array){.extents = {b, d, h, w}, .element_size = sk_type_size(type)};
    lay_out(array, rank);
    sk_stream_create(&array->whole, NULL, type, rank, array->room + 4 - rank);
    array->bytes = (size_t)sk_stream_count(array->whole) * array->element_size;
    array->before = malloc(array->bytes);
    data.random = seed * 0x9e3779b97f4a7c15u;
    for (size_t at = 0, size = sk_type_size(type % 32); at < array->bytes; at += size)
        make_component(type % 32, size, array->before + at);
    sk_stream_read(array->whole, array->before);
    int x = (int)array->corner[3], y = (int)array->corner[2];
    if (data.layout == DENSE)
        array->stream = sk_stream_retain(array->whole);
    else
        sk_stream_domain(&array->stream, array->whole, sk_make_int4(x, y, 0, 0),
                         sk_make_int4(x + w, y + h, d, b));
    return array->stream;
}

/* A view that is `margin` shorter on each axis, but not empty. It lasts until the run ends. */
SK_INLINE sk_stream *crop(sk_stream *stream, int margin, int x, int y, int z)
{
    int low[] = {x, y, z}, high[3] = {0}, rank = sk_stream_rank(stream);
    for (int axis = 0; axis < rank; axis++) {
        int extent = (int)sk_stream_extent(stream, rank - 1 - axis);
        low[axis] = low[axis] < extent ? low[axis] : extent - 1;
        high[axis] = low[axis] + (extent > margin ? extent - margin : 1);
    }
    require(data.crop_count < MOST_ARRAYS, "too many crops");
    sk_stream_domain(&data.crops[data.crop_count], stream, sk_make_int4(low[0], low[1], low[2], 0),
                     sk_make_int4(high[0], high[1], high[2], 0));
    return data.crops[data.crop_count++];
}

/* Writes out the view's elements in `memory`, and clears them to leave only the margins. */
SK_INLINE void take_elements(const Array *array, char *memory)
{
    const int64_t *extents = array->extents, *room = array->room, *corner = array->corner;
    size_t length = (size_t)extents[3] * array->element_size;
    for (int64_t row = 0; row < extents[0] * extents[1] * extents[2]; row++) {
        int64_t plane = row / extents[2], y = corner[2] + row % extents[2];
        plane = plane / extents[1] * room[1] + plane % extents[1];
        char *start = memory + ((plane * room[2] + y) * room[3] + corner[3]) * array->element_size;
        fwrite(start, 1, length, data.results);
        memset(start, 0, length);
    }
}

/* Each array's elements before and after the call. */
SK_INLINE void write_results(void)
{
    char *after[MOST_ARRAYS];
    for (int i = 0; i < data.array_count; i++) {
        after[i] = malloc(data.arrays[i].bytes);
        sk_stream_write(data.arrays[i].whole, after[i]);
    }
    for (int i = 0; i < data.array_count; i++) {
        Array *array = &data.arrays[i];
        take_elements(array, array->before);
        take_elements(array, after[i]);
        require(!memcmp(array->before, after[i], array->bytes), "a write fell outside its view");
        sk_stream_release(array->stream);
        sk_stream_release(array->whole);
        free(array->before);
        free(after[i]);
    }
    while (data.crop_count)
        sk_stream_release(data.crops[--data.crop_count]);
    data.array_count = 0;
}

/* Processor time, so that a busy machine does not look like an endless loop. */
SK_INLINE void limit_time(void)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = data.seconds_for_a_case}, NULL);
}

/* After each case, so that a crash shows where it happened. */
SK_INLINE void mark_progress(int finished)
{
    fflush(data.results);
    printf("finished %d\n", finished);
    fflush(stdout);
}

#endif
