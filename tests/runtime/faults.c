/* Makes each driver call, then each host allocation, of one scenario fail in turn, each time in a
 * new process. A failed step must leave a message and work when tried again; the results must be
 * right; and nothing may leak. Link with --wrap for each allocator below. */
#include "check.h"
#include "entries.h"
#include "fake_device.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOTHING_FAILED = 42, HEIGHT = 5, WIDTH = 1000, COUNT = HEIGHT * WIDTH };

static FakeState no_driver, *fake = &no_driver;
static long allocations_until_failure;
static int handled_failures;

#define WRAP(result, name, failure, parameters, arguments)                                         \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters                                                                \
    {                                                                                              \
        if (allocations_until_failure > 0 && --allocations_until_failure == 0)                     \
            return failure;                                                                        \
        return __real_##name arguments;                                                            \
    }
WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, aligned_alloc, NULL, (size_t unit, size_t size), (unit, size))
WRAP(int, posix_memalign, ENOMEM, (void **at, size_t unit, size_t size), (at, unit, size))
WRAP(void *, mmap, MAP_FAILED, (void *at, size_t size, int mode, int flags, int file, off_t offset),
     (at, size, mode, flags, file, offset))
WRAP(int, pthread_create, EAGAIN,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*start)(void *), void *data),
     (thread, attributes, start, data))

static void count_failure(sk_status status, const char *message, void *data)
{
    CHECK(status != SK_OK && strlen(message) > 10 && data == &handled_failures);
    handled_failures++;
}

#define STEP(call)                                                                                 \
    do {                                                                                           \
        if ((call) != SK_OK) {                                                                     \
            CHECK(handled_failures == 1);                                                          \
            OK(call);                                                                              \
        }                                                                                          \
    } while (0)

static void run_scenario(void)
{
    static float data[COUNT], got[COUNT];
    sk_stream *image, *line, *kept, *wrapped;
    float last = 0;
    for (int i = 0; i < COUNT; i++)
        data[i] = (float)i;
    STEP(sk_stream_create(&image, NULL, SK_FLOAT, SHAPE(HEIGHT, WIDTH)));
    STEP(sk_stream_create(&kept, NULL, SK_FLOAT, SHAPE(1 << 19)));
    STEP(sk_stream_reshape(&line, image, SHAPE(COUNT)));
    STEP(sk_stream_wrap_host(&wrapped, NULL, SK_FLOAT, SHAPE(HEIGHT, 1), (int64_t[]){8, 4}, data));
    STEP(sk_stream_read(image, data));
    STEP(add(image, 1, image));
    STEP(add(BOX(image, 0, 0, 2, HEIGHT), 0.5F, BOX(image, 1, 0, 3, HEIGHT)));
    STEP(sk_stream_copy(BOX(image, 3, 0, 4, HEIGHT), wrapped));
    STEP(add(BOX(kept, 0, 0, 1 << 18, 0), 1, BOX(kept, 1 << 18, 0, 1 << 19, 0)));
    STEP(sk_stream_write(image, got));
    for (int i = 0; i < COUNT; i++) {
        int x = i % WIDTH, y = i / WIDTH;
        CHECK(got[i] == (x == 3 ? 2.F * y : x == 1 || x == 2 ? i + 0.5F : i + 1.F));
    }
    STEP(halve(line, kept, &last));
    CHECK(last == COUNT && sk_stream_count(kept) == COUNT / 2);
    STEP(sk_stream_write(kept, data));
    for (int i = 0; i < COUNT / 2; i++)
        CHECK(data[i] == got[i]);
    sk_stream_release(image);
    sk_stream_release(line);
    sk_stream_release(kept);
    sk_stream_release(wrapped);
    STEP(sk_context_trim(NULL));
    CHECK(fake->buffers == 0 && fake->programs <= 3);
}

static long fail_each_in_turn(long *countdown)
{
    for (long turn = 1;; turn++) {
        pid_t child = fork();
        if (child == 0) {
            *countdown = turn;
            run_scenario();
            exit(*countdown > 0 ? NOTHING_FAILED : 0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
        if (WEXITSTATUS(status) == NOTHING_FAILED)
            return turn - 1;
        if (WEXITSTATUS(status) != 0)
            fprintf(stderr, "on turn %ld\n", turn);
        CHECK(WEXITSTATUS(status) == 0);
    }
}

static void check_that_warm_calls_only_launch(void)
{
    sk_stream *a, *b;
    float data[100] = {0};
    OK(sk_stream_create(&a, NULL, SK_FLOAT, SHAPE(100)));
    OK(sk_stream_create(&b, NULL, SK_FLOAT, SHAPE(100)));
    OK(sk_stream_read(a, data));
    OK(add_twice(a, a, b));
    CHECK(fake->fills == 0);
    FakeState before = *fake;
    allocations_until_failure = 1;
    OK(add_twice(a, a, b));
    CHECK(allocations_until_failure == 1);
    allocations_until_failure = 0;
    CHECK(fake->allocations == before.allocations && fake->waits == before.waits);
    CHECK(fake->marks == before.marks);
    CHECK((sk_context_set_cuda_stream(NULL, NULL) == SK_OK) ==
          !strcmp(getenv("SK_BACKEND"), "cuda"));
    sk_stream_release(a);
    sk_stream_release(b);
}

static void check_that_a_full_device_trims_the_pool(void)
{
    enum { LARGE = 4 };
    sk_stream *streams[LARGE], *more;
    for (int i = 0; i < LARGE; i++)
        OK(sk_stream_create(&streams[i], NULL, SK_UCHAR, SHAPE(60 << 20)));
    CHECK(sk_stream_create(&more, NULL, SK_UCHAR, SHAPE(40 << 20)) == SK_ERROR_MEMORY);
    sk_stream_release(streams[0]);
    OK(sk_stream_create(&streams[0], NULL, SK_UCHAR, SHAPE(40 << 20)));
    for (int i = 0; i < LARGE; i++)
        sk_stream_release(streams[i]);
}

int main(int count, char **arguments)
{
    if (count > 1) {
        void *driver = dlopen(arguments[1], RTLD_NOW);
        CHECK(driver);
        fake = dlsym(driver, "fake_state");
        CHECK(fake);
    }
    sk_set_error_handler(count_failure, &handled_failures);
    long calls = fail_each_in_turn(&fake->calls_until_failure);
    long allocations = fail_each_in_turn(&allocations_until_failure);
    check_that_warm_calls_only_launch();
    if (count > 1)
        check_that_a_full_device_trims_the_pool();
    printf("%ld %ld\n", calls, allocations);
}
