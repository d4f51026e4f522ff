/* The runtime inside unusual programs. The argument names the test. */
#include "check.h"
#include "entries.h"
#include "fake_device.h"
#include "runtime/float_mode.h"

#include <dirent.h>
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8, LARGE = 50000 };

static sk_stream *shared_counts;

/* Adds `amount` to `start` in a new stream, and gives the bits that every element then has. */
static uint32_t sum_bits(int count, float start, float amount)
{
    sk_stream *stream;
    float *data = malloc((size_t)count * sizeof *data);
    uint32_t bits;
    CHECK(data);
    for (int i = 0; i < count; i++)
        data[i] = start;
    OK(sk_stream_create(&stream, NULL, SK_FLOAT, SHAPE(count)));
    OK(sk_stream_read(stream, data));
    OK(add(stream, amount, stream));
    OK(sk_stream_write(stream, data));
    CHECK(!memcmp(data, data + 1, (size_t)(count - 1) * sizeof *data));
    memcpy(&bits, data, sizeof bits);
    sk_stream_release(stream);
    free(data);
    return bits;
}

static void check_sum(int count)
{
    CHECK(sum_bits(count, 1, 2) == 0x40400000);
}

static void create_shared_counts(void)
{
    OK(sk_stream_create(&shared_counts, NULL, SK_FLOAT, SHAPE(100)));
}

static void *call_repeatedly(void *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    for (int round = 0; round < 20; round++) {
        check_sum(round % 4 ? 100 : LARGE);
        pthread_once(&once, create_shared_counts);
        OK(add(shared_counts, 1, shared_counts));
        sk_report_error(SK_ERROR_ARGUMENT, "%p", name);
        CHECK(strtoull(sk_last_error(), NULL, 16) == (uintptr_t)name);
    }
    return NULL;
}

static void test_threads(void)
{
    pthread_t threads[THREADS];
    float counts[100];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, call_repeatedly, &counts[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    OK(sk_stream_write(shared_counts, counts));
    CHECK(counts[0] == 20 * THREADS && counts[99] == 20 * THREADS);
}

static void use_in_child(const sk_device_info *device)
{
    sk_context *cpu;
    alarm(60);
    if (device->backend != SK_BACKEND_CPU) {
        REFUSED(sk_wait(NULL), "forked");
        OK(sk_context_get(&cpu, SK_BACKEND_CPU, 0));
        sk_context_set_default(cpu);
    }
    check_sum(LARGE);
    _Exit(0);
}

/* Forks while another thread is in the middle of calls. */
static void test_fork(void)
{
    sk_device_info device;
    pthread_t busy;
    check_sum(LARGE);
    OK(sk_context_describe(NULL, &device));
    CHECK(pthread_create(&busy, NULL, call_repeatedly, &device) == 0);
    for (int round = 0; round < 10; round++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            use_in_child(&device);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    pthread_join(busy, NULL);
    check_sum(LARGE);
}

static void test_flush_to_zero(void)
{
    FloatMode flushing = HOSTILE_FLOAT_MODE, after;
    WRITE_FLOAT_MODE(flushing);
    CHECK(sum_bits(LARGE, 0x1p-149F, 0x1p-148F) == 3);
    CHECK(sum_bits(LARGE, 1, 0x1p-30F) == 0x3f800000);
    READ_FLOAT_MODE(after);
    CHECK((after & ~(FloatMode)FLOAT_MODE_FLAGS) == flushing);
}

static long voluntary_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

/* Each worker that stops spinning and sleeps gives up its processor of its own accord. */
static void test_workers_sleep(void)
{
    enum { NAPS = 50 };
    long before = voluntary_switches();
    check_sum(20 * LARGE);
    for (int i = 0; i < NAPS; i++)
        usleep(4000);
    CHECK(voluntary_switches() - before > NAPS);
}

static FakeState *find_fake(void)
{
    static FakeState of_a_real_driver;
    bool is_cuda = strcmp(getenv("SK_BACKEND"), "cuda") == 0;
    void *driver = dlopen(is_cuda ? "libcuda.so.1" : "libOpenCL.so.1", RTLD_NOW);
    FakeState *fake = driver ? dlsym(driver, "fake_state") : NULL;
    return fake ? fake : &of_a_real_driver;
}

static bool stop_at_second_check(void *checks)
{
    check_sum(100);
    return ++*(int *)checks == 2;
}

static bool stop_at_once(void *unused)
{
    return true;
}

/* Its own call takes the buffers through which the waiting one is to read. */
static bool resume_device(void *fake)
{
    ((FakeState *)fake)->is_stalled = false;
    check_sum(LARGE);
    return false;
}

static void test_interrupt(void)
{
    sk_stream *stream;
    int checks = 0;
    OK(sk_stream_create(&stream, NULL, SK_FLOAT, SHAPE(100)));
    check_sum(100);
    sk_thread_set_interrupt_check(stop_at_second_check, &checks);
    CHECK(count_up(stream, INT64_MAX, stream) == SK_ERROR_INTERRUPTED && checks == 2);
    sk_thread_set_interrupt_check(NULL, NULL);
    check_sum(100);
    sk_stream_release(stream);
}

static void test_interrupt_while_waiting(void)
{
    FakeState *fake = find_fake();
    for (int count = 1; count < LARGE; count *= 1000) {
        fake->is_stalled = true;
        sk_thread_set_interrupt_check(resume_device, fake);
        CHECK(sum_bits(count, 2, 3) == 0x40a00000 && !fake->is_stalled);
    }
    sk_stream *stream;
    float value;
    OK(sk_stream_create(&stream, NULL, SK_FLOAT, SHAPE(1)));
    fake->is_stalled = true;
    sk_thread_set_interrupt_check(stop_at_once, NULL);
    CHECK(sk_stream_write(stream, &value) == SK_ERROR_INTERRUPTED);
    CHECK(count_up(stream, INT64_MAX, stream) == SK_ERROR_INTERRUPTED);
    CHECK(fake->launches < 1000);
    sk_stream_release(stream);
}

static void print_longest_queue(void)
{
    sk_stream *stream;
    float value;
    OK(sk_stream_create(&stream, NULL, SK_FLOAT, SHAPE(1)));
    OK(count_up(stream, 2000, stream));
    for (int i = 0; i < 2000; i++)
        OK(add(stream, 1, stream));
    OK(sk_stream_write(stream, &value));
    CHECK(value == 4000);
    sk_stream_release(stream);
    printf("%ld\n", find_fake()->longest_queue);
}

/* After one call, after a run of them, and after trimming. */
static void print_kept_stack(void)
{
    check_sum(100);
    printf("%zu ", find_fake()->stack_size);
    for (int turn = 0; turn < 1000 && !find_fake()->stack_size; turn++)
        check_sum(100);
    printf("%zu ", find_fake()->stack_size);
    OK(sk_context_trim(NULL));
    printf("%zu", find_fake()->stack_size);
}

/* How many processors each thread may use, the main one first. */
static void print_affinities(void)
{
    check_sum(20 * LARGE);
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (const struct dirent *task; (task = readdir(tasks));) {
        cpu_set_t allowed;
        pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);
        if (thread && sched_getaffinity(thread, sizeof allowed, &allowed) == 0)
            printf("%d\n", CPU_COUNT(&allowed));
    }
    closedir(tasks);
}

static void list_devices(void)
{
    sk_device_info devices[8];
    int count = sk_list_devices(devices, 8);
    CHECK(count == sk_list_devices(NULL, 0));
    for (int i = 0; i < count && i < 8; i++)
        printf("%s %d%s [%s]\n", sk_backend_name(devices[i].backend), devices[i].index,
               devices[i].is_default ? " default" : "", devices[i].note);
}

/* With the default handler, and the environment's locale. */
static void run_plainly(void)
{
    sk_set_error_handler(NULL, NULL);
    setlocale(LC_ALL, "");
    check_sum(100);
    check_sum(100);
    printf("%.1f\n", 0.5);
}

int main(int count, char **arguments)
{
    static const NamedTest TESTS[] = {
        {"threads", test_threads},        {"fork", test_fork},
        {"flush", test_flush_to_zero},    {"sleep", test_workers_sleep},
        {"interrupt", test_interrupt},    {"waiting", test_interrupt_while_waiting},
        {"queue", print_longest_queue},   {"stack", print_kept_stack},
        {"affinities", print_affinities}, {"devices", list_devices},
        {"plain", run_plainly},           {0},
    };
    return run_named_test(TESTS, count, arguments);
}
