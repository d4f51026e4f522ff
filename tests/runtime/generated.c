/* Calls workload.sk's generated code while each operation of the back end fails in turn, from many
 * threads, and with flush-to-zero. faults.c covers the layer beneath, with fake drivers. */
#include "check.h"
#include "runtime/context.h"

sk_status workload_digest(const sk_stream *values, sk_stream *sums, sk_stream *counts,
                          sk_stream *odd, int *turns);
sk_status workload_scale(float a, double b, const sk_stream *x, sk_stream *y);

enum { COUNT = 3000, THREADS = 8 };

static const Backend *real;
static long operations_until_failure, live_allocations;

static bool is_turn_to_fail(void)
{
    return operations_until_failure > 0 && --operations_until_failure == 0;
}

#define FAILING(name, parameters, ...)                                                             \
    static sk_status failing_##name parameters                                                     \
    {                                                                                              \
        return is_turn_to_fail() ? fail(SK_ERROR_DEVICE, "planned") : real->name(__VA_ARGS__);     \
    }
FAILING(zero, (sk_context * c, Position to, size_t size), c, to, size)
FAILING(launch, (sk_context * c, const Launch *launch), c, launch)
FAILING(copy, (sk_context * c, Position to, Position from, size_t size), c, to, from, size)
FAILING(download, (sk_context * c, Pinned *to, Position from, size_t size), c, to, from, size)
FAILING(fetch, (sk_context * c, void *to, Position from, size_t size), c, to, from, size)

static sk_status failing_allocate(sk_context *c, size_t size, Memory *memory, bool *is_zeroed)
{
    sk_status status = is_turn_to_fail() ? fail(SK_ERROR_DEVICE, "planned")
                                         : real->allocate(c, size, memory, is_zeroed);
    live_allocations += status == SK_OK;
    return status;
}

static void counting_free(sk_context *c, Memory memory, size_t size)
{
    live_allocations--;
    real->free(c, memory, size);
}

static void wrap_backend(void)
{
    static Backend wrapped;
    sk_context *context = NULL;
    OK(resolve_context(&context));
    real = context->backend;
    wrapped = *real;
    wrapped.allocate = failing_allocate;
    wrapped.free = counting_free;
    wrapped.zero = failing_zero;
    wrapped.launch = failing_launch;
    wrapped.copy = real->copy ? failing_copy : NULL;
    wrapped.download = real->download ? failing_download : NULL;
    wrapped.fetch = real->fetch ? failing_fetch : NULL;
    context->backend = &wrapped;
}

/* The values are 0 to 999, three times each, so they end as 0 to 249, twelve times each. */
static void check_results(sk_stream *sums, sk_stream *counts, sk_stream *odd, int turns)
{
    int got[COUNT], got_counts[4], sum = 0, expected_counts[4] = {0};
    OK(sk_stream_write(sums, got));
    OK(sk_stream_write(counts, got_counts));
    for (int i = 0; i < COUNT; i++) {
        int value = (i + 1 < COUNT ? i + 1 : i) / 12;
        expected_counts[value & 3]++;
        CHECK(got[i] == (sum += value));
    }
    CHECK(turns == 2 && !memcmp(got_counts, expected_counts, sizeof got_counts));
    CHECK(sk_stream_count(odd) == expected_counts[1] + expected_counts[3]);
}

/* Returns whether operation number `failure` came, and failed. */
static bool digest(long failure)
{
    int data[COUNT], turns = -1;
    sk_stream *values, *sums, *counts, *odd;
    for (int i = 0; i < COUNT; i++)
        data[i] = i * 7 % 1000;
    OK(sk_stream_create(&values, NULL, SK_INT, SHAPE(COUNT)));
    OK(sk_stream_create(&sums, NULL, SK_INT, SHAPE(COUNT)));
    OK(sk_stream_create(&counts, NULL, SK_INT, SHAPE(4)));
    OK(sk_stream_create(&odd, NULL, SK_INT, SHAPE(5)));
    OK(sk_stream_read(values, data));
    if (failure)
        operations_until_failure = failure;
    bool has_failed = workload_digest(values, sums, counts, odd, &turns) != SK_OK;
    if (failure) {
        CHECK(has_failed == !operations_until_failure);
        operations_until_failure = 0;
    }
    if (has_failed) {
        CHECK(failure && strstr(sk_last_error(), "planned"));
        CHECK(turns == -1 && sk_stream_count(odd) == 5);
        OK(sk_stream_read(counts, (int[4]){0}));
        OK(workload_digest(values, sums, counts, odd, &turns));
    }
    check_results(sums, counts, odd, turns);
    sk_stream_release(values);
    sk_stream_release(sums);
    sk_stream_release(counts);
    sk_stream_release(odd);
    return has_failed;
}

static void test_faults(void)
{
    long failure = 1;
    wrap_backend();
    for (; digest(failure); failure++) {
        OK(sk_context_trim(NULL));
        CHECK(live_allocations == 0);
    }
    CHECK(failure > 15);
}

static void *digest_repeatedly(void *unused)
{
    for (int round = 0; round < 3; round++)
        digest(0);
    return unused;
}

static void test_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, digest_repeatedly, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void test_flush_to_zero(void)
{
    sk_stream *stream;
    uint32_t bits;
    FloatMode after;
    OK(sk_stream_create(&stream, NULL, SK_FLOAT, SHAPE(1)));
    OK(sk_stream_read(stream, &(float){2}));
    WRITE_FLOAT_MODE((FloatMode){HOSTILE_FLOAT_MODE});
    OK(workload_scale(10 * 0x1p-149F, 0x1.4p-149, stream, stream));
    OK(sk_stream_write(stream, &bits));
    READ_FLOAT_MODE(after);
    CHECK(bits == (3 + 1) * 2 + 4);
    CHECK((after & ~(FloatMode)FLOAT_MODE_FLAGS) == HOSTILE_FLOAT_MODE);
    sk_stream_release(stream);
}

int main(int count, char **arguments)
{
    sk_set_error_handler(sk_return_errors, NULL);
    test_threads();
    if (count == 2 && strcmp(arguments[1], "threads") == 0)
        return 0;
    OK(sk_context_trim(NULL));
    test_faults();
    test_flush_to_zero();
}
