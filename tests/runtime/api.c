/* The public API, on whichever back end the environment chooses. */
#include "check.h"
#include "entries.h"

#include <math.h>
#include <sys/mman.h>

enum { LARGEST = 9000000 };

static float *ramp, *got;
static sk_device_info device;
static uint32_t seed = 1;

static int random_below(int limit)
{
    seed = seed * 1664525 + 1013904223;
    return (int)((seed >> 8) % (uint32_t)limit);
}

static sk_stream *new_stream(sk_type type, int rank, const int64_t *extents)
{
    sk_stream *stream;
    OK(sk_stream_create(&stream, NULL, type, rank, extents));
    return stream;
}

static sk_stream *new_ramp(int rank, const int64_t *extents)
{
    sk_stream *stream = new_stream(SK_FLOAT, rank, extents);
    OK(sk_stream_read(stream, ramp));
    return stream;
}

#define EXPECT(stream, value)                                                                      \
    do {                                                                                           \
        OK(sk_stream_write(stream, got));                                                          \
        for (int64_t i = 0, count = sk_stream_count(stream); i < count; i++)                       \
            CHECK(got[i] == (float)(value));                                                       \
    } while (0)

static void test_sizes(void)
{
    const int64_t shapes[][2] = {{0, 5}, {1, 1}, {1, 63}, {3, 65}, {3000000, 1}, {3, LARGEST / 3}};
    for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++) {
        sk_stream *src = new_ramp(2, shapes[s]), *dst = new_stream(SK_FLOAT, 2, shapes[s]);
        OK(add(src, 0.5F, dst));
        EXPECT(dst, ramp[i] + 0.5F);
        sk_stream_release(src);
        sk_stream_release(dst);
    }
}

static void test_reused_memory_reads_as_zeros(void)
{
    for (int use = 0; use < 4; use++) {
        sk_stream_release(new_ramp(SHAPE(100)));
        sk_stream *stream = new_stream(SK_FLOAT, SHAPE(100));
        if (use == 1)
            OK(sk_stream_read(BOX(stream, 0, 0, 10, 0), ramp));
        if (use == 2)
            OK(add(BOX(stream, 50, 0, 60, 0), 0, BOX(stream, 0, 0, 10, 0)));
        if (use == 3)
            OK(add(stream, 0, stream));
        EXPECT(stream, use == 1 && i < 10 ? i : 0);
        sk_stream_release(stream);
    }
}

static sk_stream *view_at(sk_view_space *space, sk_stream *stream, const int lo[4],
                          const int size[4])
{
    return sk_domain(
        space, stream, sk_make_int4(lo[0], lo[1], lo[2], lo[3]),
        sk_make_int4(lo[0] + size[0], lo[1] + size[1], lo[2] + size[2], lo[3] + size[3]));
}

/* Of element `i` of a box in a stream <3, 4, 5, 6>. */
static int index_in_box(const int lo[4], const int size[4], int i)
{
    int x = i % size[0], y = i / size[0] % size[1], z = i / size[0] / size[1] % size[2];
    int w = i / size[0] / size[1] / size[2];
    return (((lo[3] + w) * 4 + lo[2] + z) * 5 + lo[1] + y) * 6 + lo[0] + x;
}

static void test_random_views_against_a_model(sk_type type)
{
    enum { COUNT = 360, WIDEST = 16 };
    static unsigned char model[COUNT * WIDEST], data[COUNT * WIDEST + 1], whole[COUNT * WIDEST];
    unsigned char *unaligned = data + 1;
    size_t bytes = sk_type_size(type);
    sk_stream *stream = new_stream(type, SHAPE(3, 4, 5, 6));
    memset(model, 0, sizeof model);
    for (int round = 0; round < 60; round++) {
        int from[4], to[4], size[4], count = 1;
        for (int axis = 0; axis < 4; axis++) {
            size[axis] = random_below(2) ? 6 - axis : 1 + random_below(6 - axis);
            from[axis] = random_below(7 - axis - size[axis]);
            to[axis] = random_below(7 - axis - size[axis]);
            count *= size[axis];
        }
        sk_stream *source = view_at(&(sk_view_space){0}, stream, from, size);
        sk_stream *target = view_at(&(sk_view_space){0}, stream, to, size);
        OK(sk_stream_write(source, unaligned));
        for (int i = 0; i < count; i++)
            CHECK(
                !memcmp(unaligned + i * bytes, model + index_in_box(from, size, i) * bytes, bytes));
        for (size_t i = 0; round % 2 == 0 && i < count * bytes; i++)
            unaligned[i] = (unsigned char)random_below(256);
        OK(round % 2 ? sk_stream_copy(target, source) : sk_stream_read(target, unaligned));
        for (int i = 0; i < count; i++)
            memcpy(model + index_in_box(to, size, i) * bytes, unaligned + i * bytes, bytes);
        OK(sk_stream_write(stream, whole));
        CHECK(!memcmp(whole, model, COUNT * bytes));
    }
    sk_stream_release(stream);
}

static void test_large_strided_view(void)
{
    sk_stream *stream = new_ramp(SHAPE(3000, 3000)), *inner = BOX(stream, 1, 0, 3000, 3000);
    EXPECT(inner, ramp[i / 2999 * 3000 + i % 2999 + 1]);
    OK(sk_stream_read(inner, ramp));
    EXPECT(stream, i % 3000 ? ramp[i / 3000 * 2999 + i % 3000 - 1] : ramp[i]);
    sk_stream_release(stream);
}

static void test_overlap(void)
{
    sk_stream *line = new_ramp(SHAPE(1000)), *image = new_ramp(SHAPE(4, 6));
    OK(add(BOX(line, 0, 0, 999, 0), 0, BOX(line, 1, 0, 1000, 0)));
    EXPECT(line, i ? i - 1 : 0);
    sk_context_peak_bytes(NULL);
    uint64_t resting = sk_context_peak_bytes(NULL);
    OK(add(line, 1, line));
    CHECK(sk_context_peak_bytes(NULL) == resting);

    sk_stream *left = BOX(image, 0, 0, 3, 4), *right = BOX(image, 3, 0, 6, 4);
    OK(add_twice(left, left, right));
    EXPECT(image, i % 6 < 3 ? i + 1 : i - 3 + 2);
    REFUSED(add_twice(left, left, BOX(image, 2, 0, 5, 4)), "add_twice: argument 'b' shares");
    EXPECT(image, i % 6 < 3 ? i + 1 : i - 3 + 2);
    sk_stream_release(line);
    sk_stream_release(image);
}

/* Two outputs laid over one array with random strides are refused exactly when they meet. */
static void test_overlap_is_exact(void)
{
    static float memory[256];
    sk_stream *src = new_ramp(SHAPE(3, 4));
    for (int round = 0; round < 300; round++) {
        sk_stream *outputs[2];
        int marks[256] = {0}, shared = 0;
        for (int o = 0; o < 2; o++) {
            int64_t x = 1 + random_below(3), y = 4 * x + random_below(5),
                    at = 100 + random_below(30);
            x *= random_below(2) ? 1 : -1;
            y *= random_below(2) ? 1 : -1;
            OK(sk_stream_wrap_host(&outputs[o], NULL, SK_FLOAT, SHAPE(3, 4),
                                   (int64_t[]){4 * y, 4 * x}, memory + at));
            for (int i = 0; i < 12; i++)
                shared += marks[at + i / 4 * y + i % 4 * x]++;
        }
        CHECK((add_twice(src, outputs[0], outputs[1]) == SK_OK) == (shared == 0));
        if (shared == 0)
            EXPECT(outputs[1], i + 2);
        sk_stream_release(outputs[0]);
        sk_stream_release(outputs[1]);
    }
    sk_stream_release(src);
}

static void test_wrapped_memory(void)
{
    float data[6] = {0, 1, 2, 3, 4, 5}, one = 7;
    sk_stream *plain, *turned, *repeated, *alias, *owned = new_stream(SK_FLOAT, SHAPE(3, 2));
    OK(sk_stream_wrap_host(&plain, NULL, SK_FLOAT, SHAPE(3, 2), NULL, data));
    OK(sk_stream_wrap_host(&turned, NULL, SK_FLOAT, SHAPE(3, 2), (int64_t[]){4, 12}, data));
    OK(sk_stream_wrap_host(&repeated, NULL, SK_FLOAT, SHAPE(3, 2), (int64_t[]){0, 0}, &one));
    OK(add(turned, 10, plain));
    const float transposed[] = {10, 13, 11, 14, 12, 15};
    for (int i = 0; i < 6; i++)
        CHECK(data[i] == transposed[i]);
    REFUSED(add(plain, 0, repeated), "'dst' has strides that repeat");
    REFUSED(sk_stream_wrap_host(&alias, NULL, SK_FLOAT, SHAPE(1), NULL, (char *)data + 1),
            "multiples of 4");
    OK(add(repeated, 1, owned));
    EXPECT(owned, 8);
    void *address;
    if (device.backend == SK_BACKEND_OPENCL) {
        REFUSED(sk_stream_address(owned, &address), "no address");
    } else {
        OK(sk_stream_read(owned, ramp));
        OK(sk_stream_address(owned, &address));
        CHECK((uintptr_t)address % 256 == 0);
        OK(sk_stream_wrap_device(&alias, NULL, SK_FLOAT, SHAPE(3, 2), (int64_t[]){-8, -4},
                                 (char *)address + 20));
        OK(add(alias, 0, owned));
        EXPECT(owned, 5 - i);
        EXPECT(alias, i);
        sk_stream_release(alias);
    }
    sk_stream_release(plain);
    sk_stream_release(turned);
    sk_stream_release(repeated);
    sk_stream_release(owned);
}

static void test_iterators(void)
{
    sk_stream *line, *plane, *dst = new_stream(SK_FLOAT, SHAPE(2, 3));
    sk_float4 lo = {1, 10, 0, 0}, hi = {2, 20, 0, 0};
    OK(sk_stream_iterator(&line, SK_FLOAT, SHAPE(7), lo, hi));
    OK(sk_stream_iterator(&plane, SK_FLOAT2, SHAPE(2, 4), lo, hi));
    OK(add(sk_reshape(&(sk_view_space){0}, BOX(line, 1, 0, 7, 0), SHAPE(2, 3)), 0, dst));
    EXPECT(dst, fmaf((float)i + 1, 1.F / 7, 1));
    OK(add(BOX(line, 4, 0, 7, 0), 0, BOX(dst, 0, 1, 3, 2)));
    EXPECT(dst, fmaf((float)i + 1, 1.F / 7, 1));
    OK(sk_stream_write(BOX(plane, 2, 1, 4, 2), got));
    CHECK(got[0] == 1.5F && got[1] == 15 && got[2] == 1.75F && got[3] == 15);
    REFUSED(sk_stream_read(line, ramp), "is an iterator");
    sk_stream_release(line);
    sk_stream_release(plane);
    sk_stream_release(dst);
}

static void test_vout(void)
{
    sk_stream *stream = new_ramp(SHAPE(100)), *other = new_ramp(SHAPE(2, 2)), *view;
    float last = -7;
    OK(sk_stream_domain(&view, stream, sk_make_int4(0, 0, 0, 0), sk_make_int4(100, 0, 0, 0)));
    REFUSED(halve(stream, view, &last), "'kept' is a vout");
    OK(halve(stream, stream, &last));
    CHECK(last == 99 && sk_stream_count(stream) == 50);
    EXPECT(stream, i);
    REFUSED(sk_stream_write(view, got), "a vout call has since replaced");
    OK(add(stream, -100, stream));
    REFUSED(halve(stream, other, &last), "negative");
    CHECK(last == 99 && sk_stream_rank(other) == 2);
    OK(halve(BOX(other, 1, 1, 2, 2), stream, &last));
    CHECK(last == 3 && sk_stream_count(stream) == 0);
    sk_stream_release(stream);
    sk_stream_release(other);
    sk_stream_release(view);
}

static void test_handles(void)
{
    sk_stream *a = new_ramp(SHAPE(2, 3)), *b = new_stream(SK_INT, SHAPE(5)), *column;
    OK(sk_stream_swap(a, b));
    sk_float4 size = sk_stream_size(b);
    CHECK(size.x == 3 && size.y == 2 && size.z == 0 && sk_stream_type(a) == SK_INT);
    CHECK(sk_stream_extent(b, 0) == 2 && sk_stream_stride(b, 0) == 12);
    OK(sk_stream_reshape(&column, BOX(b, 1, 0, 2, 2), SHAPE(2)));
    sk_stream_release(sk_stream_retain(column));
    sk_stream_release(a);
    sk_stream_release(b);
    sk_stream_release(new_stream(SK_FLOAT, SHAPE(6)));
    EXPECT(column, 1 + 3 * i);
    sk_stream_release(column);
}

static void test_refusals_change_nothing(void)
{
    sk_stream *stream = new_ramp(SHAPE(2, 3)), *ints = new_stream(SK_INT3, SHAPE(2, 3)), *none;
    sk_stream *row = BOX(stream, 0, 0, 3, 1);
    sk_entry newer = ADD_ENTRY;
    newer.abi_version++;
    REFUSED(sk_invoke(&newer, NULL), "ABI version");
    REFUSED(add(ints, 1, stream),
            "add: argument 'src' must have the element type float, but has int3");
    REFUSED(add(NULL, 1, stream), "'src' is NULL");
    REFUSED(add(row, 1, stream), "add: 100% of <1, 3> must fit <2, 3> (-1, 1099511627776)");
    REFUSED(sk_stream_copy(stream, row), "<2, 3>, but the source's is <1, 3>");
    REFUSED(sk_stream_copy(stream, ints), "int3");
    REFUSED(sk_stream_read(stream, NULL), "NULL");
    CHECK(!BOX(stream, 2, 0, 1, 1) && strstr(sk_last_error(), "reversed"));
    CHECK(!BOX(stream, 0, 0, 1, 3) && strstr(sk_last_error(), "y axis are out of range"));
    REFUSED(sk_stream_reshape(&none, stream, SHAPE(7)), "counts");
    REFUSED(sk_stream_reshape(&none, BOX(stream, 0, 0, 2, 2), SHAPE(4)), "contiguous");
    REFUSED(sk_stream_create(&none, NULL, SK_FLOAT, SHAPE(-1)), "extent is -1");
    REFUSED(sk_stream_create(&none, NULL, SK_FLOAT, SHAPE(1LL << 31)), "2147483647");
    REFUSED(sk_stream_create(&none, NULL, SK_FLOAT, SHAPE(1, 1, 1, 1, 1)), "rank");
    REFUSED(sk_stream_create(&none, NULL, 31, SHAPE(1)), "not an element type");
    REFUSED(sk_stream_create(&none, NULL, SK_FLOAT, SHAPE(1 << 20, 1 << 20)), "out of memory");
    REFUSED(sk_stream_create(&none, NULL, SK_FLOAT, SHAPE(1 << 30, 1 << 30, 1 << 30)),
            "out of memory");
    CHECK(none == NULL);
    EXPECT(stream, i);
    sk_stream_release(stream);
    sk_stream_release(ints);
}

static void test_two_contexts(void)
{
    sk_context *cpu;
    sk_stream *here = new_ramp(SHAPE(10)), *there;
    OK(sk_context_get(&cpu, SK_BACKEND_CPU, 0));
    OK(sk_stream_create(&there, cpu, SK_FLOAT, SHAPE(10)));
    OK(sk_stream_copy(there, here));
    OK(add(there, 1, there));
    EXPECT(there, i + 1);
    if (sk_stream_context(here) != cpu)
        REFUSED(add(here, 0, there), "'dst' is on cpu device 0");
    REFUSED(sk_context_get(&cpu, SK_BACKEND_CPU, 1), "no cpu device 1");
    sk_stream_release(here);
    sk_stream_release(there);
}

/* Only the pages that are touched take host memory. */
static void test_more_than_2_to_the_32_elements(void)
{
    enum { WIDTH = 1 << 16, HEIGHT = WIDTH + 2 };
    size_t size = (size_t)WIDTH * HEIGHT;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    sk_stream *stream;
    CHECK(memory != MAP_FAILED);
    if (device.is_gpu && device.memory > 8 * size)
        stream = new_stream(SK_UCHAR, SHAPE(HEIGHT, WIDTH));
    else
        OK(sk_stream_wrap_host(&stream, NULL, SK_UCHAR, SHAPE(HEIGHT, WIDTH), NULL, memory));
    CHECK(sk_stream_count(stream) == (int64_t)size);
    char text[7] = "";
    OK(sk_stream_read(BOX(stream, 1, HEIGHT - 2, 3, HEIGHT), "abcd"));
    OK(sk_stream_write(BOX(stream, 1, HEIGHT - 2, 4, HEIGHT), text));
    CHECK(!memcmp(text, "ab\0cd\0", 6));
    OK(sk_stream_write(BOX(stream, 1, 0, 4, 2), text));
    CHECK(!memcmp(text, "\0\0\0\0\0\0", 6));
    sk_stream_release(stream);
    munmap(memory, size);
}

static void test_halves(void)
{
    for (int bits = 0; bits < 0x7c00; bits++) {
        float number = sk_half_to_float((sk_half)bits);
        float next = bits == 0x7bff ? 65536 : sk_half_to_float((sk_half)(bits + 1));
        float middle = (number + next) / 2;
        CHECK(sk_half_from_float(number) == bits && sk_half_from_float(-number) == (bits | 0x8000));
        CHECK(sk_half_from_float(middle) == bits + bits % 2);
        CHECK(sk_half_from_float(nextafterf(middle, 0)) == bits);
        CHECK(sk_half_from_float(nextafterf(middle, INFINITY)) == bits + 1);
    }
    CHECK(sk_half_to_float(0x3c00) == 1 && sk_half_to_float(1) == 0x1p-24F);
    CHECK(isnan(sk_half_to_float(sk_half_from_float(NAN))));
}

int main(void)
{
    ramp = malloc(LARGEST * sizeof *ramp);
    got = malloc(LARGEST * sizeof *got);
    CHECK(ramp && got);
    for (int i = 0; i < LARGEST; i++)
        ramp[i] = (float)i;
    sk_set_error_handler(sk_return_errors, NULL);
    OK(sk_context_describe(NULL, &device));
    test_sizes();
    test_reused_memory_reads_as_zeros();
    test_random_views_against_a_model(SK_UCHAR3);
    test_random_views_against_a_model(SK_FLOAT);
    test_random_views_against_a_model(sk_struct_type("Pair", 16));
    test_large_strided_view();
    test_overlap();
    test_overlap_is_exact();
    test_wrapped_memory();
    test_iterators();
    test_vout();
    test_handles();
    test_refusals_change_nothing();
    test_two_contexts();
    test_more_than_2_to_the_32_elements();
    test_halves();
    OK(sk_wait(NULL));
    OK(sk_context_trim(NULL));
    sk_context_peak_bytes(NULL);
    CHECK(sk_context_peak_bytes(NULL) == 0);
    printf("passed on %s\n", sk_backend_name(device.backend));
}
