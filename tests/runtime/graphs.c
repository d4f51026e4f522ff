/* CUDA streams and graphs, on the real driver or the fake one. The argument names the test. */
#include "check.h"
#include "entries.h"
#include "fake_device.h"
#include "graph_api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { COUNT = 1000, WARM_UP = 12 };

#define DECLARE_POINTER(name, ...) CUresult (*name)(__VA_ARGS__);
static struct {
    CUDA_FUNCTIONS(DECLARE_POINTER)
    CAPTURING_FUNCTIONS(DECLARE_POINTER)
} driver;
#define CUDA(function, ...) CHECK(driver.function(__VA_ARGS__) == CUDA_SUCCESS)

static FakeState *fake; /* or NULL */
static CUstream side, other;
static sk_stream *a, *b, *c;

static void start_cuda(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    CUcontext primary;
    CHECK(library);
#define BIND(name, ...) CHECK((driver.name = dlsym(library, #name)));
    CUDA_FUNCTIONS(BIND)
    CAPTURING_FUNCTIONS(BIND)
    fake = dlsym(library, "fake_state");
    CUDA(cuInit, 0);
    CUDA(cuDevicePrimaryCtxRetain, &primary, 0);
    CUDA(cuCtxPushCurrent_v2, primary);
    CUDA(cuStreamCreate, &side, CU_STREAM_NON_BLOCKING);
    CUDA(cuStreamCreate, &other, CU_STREAM_NON_BLOCKING);
}

static sk_stream *new_stream(int count)
{
    sk_stream *stream;
    OK(sk_stream_create(&stream, NULL, SK_FLOAT, SHAPE(count)));
    return stream;
}

static bool holds(const sk_stream *stream, float value)
{
    float data[COUNT];
    OK(sk_stream_write(stream, data));
    for (int i = 0; i < sk_stream_count(stream); i++)
        if (data[i] != value)
            return false;
    return true;
}

static void begin_capture(CUstream stream)
{
    CUDA(cuStreamBeginCapture_v2, stream, 0);
    OK(sk_context_set_cuda_stream(NULL, stream));
}

static CUgraphExec end_capture(CUstream stream)
{
    CUgraph graph;
    CUgraphExec runnable;
    CUDA(cuStreamEndCapture, stream, &graph);
    CUDA(cuGraphInstantiateWithFlags, &runnable, graph, 0);
    CUDA(cuGraphDestroy, graph);
    return runnable;
}

static void replay(CUgraphExec graph)
{
    OK(sk_wait(NULL));
    CUDA(cuGraphLaunch, graph, other);
    CUDA(cuStreamSynchronize, other);
}

static uint64_t bytes_in_use(void)
{
    sk_context_peak_bytes(NULL);
    return sk_context_peak_bytes(NULL);
}

/* The driver tells of a graph's end from a thread of its own. */
static void destroy(CUgraphExec graph, uint64_t bytes_left)
{
    CUDA(cuGraphExecDestroy, graph);
    for (int turn = 0; bytes_in_use() != bytes_left; turn++) {
        CHECK(turn < 10000);
        usleep(1000);
    }
}

/* No kernel has been loaded, no memory is idle, and no stream has been given its zeros. */
static void test_cold_capture(void)
{
    uint64_t before = bytes_in_use();
    begin_capture(side);
    OK(add(a, 1, a));
    OK(count_up(a, 2, b));
    OK(sk_stream_copy(c, b));
    CUgraphExec graph = end_capture(side);
    CHECK(holds(a, 0) && holds(b, 0) && holds(c, 0));
    for (int turn = 1; turn <= 3; turn++) {
        replay(graph);
        CHECK(holds(a, (float)turn) && holds(c, (float)turn + 2));
    }
    destroy(graph, before);
}

static void test_capture_after_work_elsewhere(void)
{
    const CUstream earlier[] = {NULL, other, side};
    for (int i = 0; i < 3; i++) {
        OK(sk_context_set_cuda_stream(NULL, earlier[i]));
        OK(count_up(a, 5, a));
        begin_capture(side);
        OK(count_up(a, 1, b));
        CUgraphExec graph = end_capture(side);
        CUDA(cuGraphLaunch, graph, side);
        CHECK(holds(b, 6 + 5 * (float)i));
        CUDA(cuGraphExecDestroy, graph);
    }
}

static void test_graph_owns_its_memory(void)
{
    uint64_t before = bytes_in_use();
    sk_stream *released = new_stream(COUNT);
    OK(count_up(a, 1, b));
    begin_capture(side);
    OK(count_up(a, 1, released));
    uintptr_t graphs_temporary = latest_temporary;
    OK(count_up(released, 1, b));
    CHECK(latest_temporary == graphs_temporary);
    CUgraphExec graph = end_capture(side);
    sk_stream_release(released);

    OK(count_up(a, 7, c));
    CHECK(latest_temporary != graphs_temporary);
    begin_capture(side);
    OK(count_up(a, 7, c));
    CHECK(latest_temporary != graphs_temporary);
    CUDA(cuGraphExecDestroy, end_capture(side));

    sk_stream *later[] = {new_stream(COUNT), new_stream(COUNT)};
    OK(add(a, 9, later[0]));
    OK(add(a, 9, later[1]));
    OK(sk_context_trim(NULL));
    replay(graph);
    CHECK(holds(b, 2) && holds(later[0], 9) && holds(later[1], 9));
    sk_stream_release(later[0]);
    sk_stream_release(later[1]);
    destroy(graph, before);
}

static void test_constants_are_kept(void)
{
    sk_stream *first = new_stream(2), *second = new_stream(2), *positions;
    float last[COUNT];
    OK(sk_stream_iterator(&positions, SK_FLOAT, SHAPE(COUNT), (sk_float4){0}, (sk_float4){COUNT}));
    begin_capture(side);
    OK(set_pair(1, 1, first));
    OK(set_pair(2, 2, second));
    OK(add(positions, 1, a));
    CUgraphExec graph = end_capture(side);
    for (int turn = 0; turn < 8; turn++)
        OK(set_pair(5, 5, first));
    for (int turn = 0; turn < 2; turn++) {
        replay(graph);
        OK(sk_stream_write(a, last));
        CHECK(holds(first, 2) && holds(second, 3) && last[COUNT - 1] == COUNT);
    }
    CUDA(cuGraphExecDestroy, graph);
    sk_stream_release(first);
    sk_stream_release(second);
    sk_stream_release(positions);
}

static void test_refusals_leave_the_capture_whole(void)
{
    static const char WORDS[] = "cannot be captured in a CUDA graph";
    float data[COUNT] = {0}, last;
    sk_stream *on_host;
    OK(sk_stream_wrap_host(&on_host, NULL, SK_FLOAT, SHAPE(COUNT), NULL, data));
    begin_capture(side);
    REFUSED(halve(a, c, &last), WORDS);
    REFUSED(add(on_host, 1, a), WORDS);
    REFUSED(add(a, 1, on_host), WORDS);
    REFUSED(sk_stream_copy(a, on_host), WORDS);
    REFUSED(sk_stream_read(a, data), WORDS);
    REFUSED(sk_stream_write(a, data), WORDS);
    REFUSED(sk_wait(NULL), WORDS);
    REFUSED(sk_context_trim(NULL), WORDS);
    REFUSED(sk_timer_start(NULL), WORDS);
    OK(add(a, 1, b));
    CUgraphExec graph = end_capture(side);
    replay(graph);
    CHECK(holds(a, 0) && holds(b, 1));
    CUDA(cuGraphExecDestroy, graph);
    sk_stream_release(on_host);
}

static void test_blocking_stream(void)
{
    CUstream blocking;
    CUDA(cuStreamCreate, &blocking, 0);
    OK(add(a, 1, a));
    CUDA(cuStreamBeginCapture_v2, blocking, 0);
    REFUSED(sk_context_set_cuda_stream(NULL, blocking), "before the capture begins");
    CUDA(cuGraphExecDestroy, end_capture(blocking));
    CHECK(holds(a, 1));
    begin_capture(blocking);
    OK(count_up(a, 1, b));
    CUgraphExec graph = end_capture(blocking);
    replay(graph);
    CHECK(holds(b, 2));
    CUDA(cuGraphExecDestroy, graph);
}

static void follow(CUstream waiter, CUstream leader)
{
    CUevent event;
    CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    CUDA(cuEventRecord, event, leader);
    CUDA(cuStreamWaitEvent, waiter, event, 0);
}

static void test_branches_keep_their_order(void)
{
    begin_capture(side);
    follow(other, side);
    OK(count_up(a, 5, b));
    OK(sk_context_set_cuda_stream(NULL, other));
    OK(count_up(b, 1, c));
    follow(side, other);
    CUgraphExec graph = end_capture(side);
    replay(graph);
    CHECK(holds(c, 6));
    CUDA(cuGraphExecDestroy, graph);
}

static void *call_on_own_stream(void *stream)
{
    sk_stream *fresh = new_stream(COUNT / 2);
    sk_thread_set_cuda_stream(stream);
    OK(count_up(fresh, 3, fresh));
    CHECK(holds(fresh, 3) && (!fake || fake->last_stream == stream));
    sk_stream_release(fresh);
    return NULL;
}

static void test_other_threads_stay_out(void)
{
    pthread_t thread;
    CUDA(cuStreamBeginCapture_v2, side, 0);
    sk_thread_set_cuda_stream(side);
    OK(count_up(a, 1, a));
    CHECK(pthread_create(&thread, NULL, call_on_own_stream, other) == 0);
    pthread_join(thread, NULL);
    OK(count_up(a, 1, a));
    sk_thread_clear_cuda_stream();
    CUgraphExec graph = end_capture(side);
    replay(graph);
    CHECK(holds(a, 2));
    CUDA(cuGraphExecDestroy, graph);
}

static void wait_for_release(void *is_released)
{
    for (int turn = 0; !*(atomic_bool *)is_released; turn++) {
        CHECK(!fake && turn < 10000);
        usleep(1000);
    }
}

static void test_switch_waits_only_for_own_work(void)
{
    static atomic_bool is_released;
    OK(count_up(a, 0, b));
    CHECK(holds(b, 0));
    OK(sk_context_set_cuda_stream(NULL, side));
    OK(count_up(a, 50, b));
    CUDA(cuLaunchHostFunc, side, wait_for_release, &is_released);
    OK(sk_context_set_cuda_stream(NULL, other));
    OK(count_up(b, 1, c));
    CHECK(holds(c, 51));
    is_released = true;
    CUDA(cuStreamSynchronize, side);
}

static bool is_relayed(sk_stream *stream, float amount)
{
    return holds(BOX(stream, 0, 0, COUNT / 2, 0), amount + 5) &&
           holds(BOX(stream, COUNT / 2, 0, COUNT, 0), 4);
}

/* Each call's graph is still queued when the next one changes its constant and its target. */
static void test_repeated_calls_are_replayed(void)
{
    const CUstream streams[] = {NULL, side, other};
    for (int turn = 0; turn < WARM_UP; turn++) {
        long launches = fake ? fake->launches : 0;
        OK(sk_context_set_cuda_stream(NULL, streams[turn % 3]));
        OK(relay(a, (float)turn, b));
        OK(relay(a, 0.5F, c));
        CHECK(!fake || (turn == 0 ? fake->graphs == 0
                                  : turn < WARM_UP / 2 || fake->launches == launches + 4));
        CHECK(is_relayed(b, (float)turn) && is_relayed(c, 0.5F));
    }
    begin_capture(side);
    OK(relay(a, 77, b));
    CUgraphExec graph = end_capture(side);
    CHECK(is_relayed(b, WARM_UP - 1));
    replay(graph);
    CHECK(is_relayed(b, 77));
    CUDA(cuGraphExecDestroy, graph);
}

static void test_replays_are_bounded(void)
{
    OK(count_up(a, 5000, b));
    CHECK(!fake || (fake->launches < 1000 && fake->waits > 5));
    CHECK(holds(b, 5000));
    for (int kind = 0; kind < 100; kind++) {
        int turns = 2 + kind % 10;
        sk_stream *fresh = new_stream(1 + kind / 10 * ADD_THREADS);
        for (int call = 0; call < WARM_UP; call++)
            OK(count_up(fresh, turns, fresh));
        CHECK(holds(fresh, (float)(WARM_UP * turns)));
        sk_stream_release(fresh);
    }
    CHECK(!fake || fake->graphs == 64);
    OK(count_up(a, 5000, b));
    OK(sk_context_trim(NULL));
    CHECK(holds(b, 5000) && (!fake || fake->graphs == 0));
}

static void *repeat_on_own_stream(void *stream)
{
    sk_thread_set_cuda_stream(stream);
    for (int turn = 0; turn < WARM_UP; turn++)
        OK(relay(a, (float)turn, c));
    CHECK(is_relayed(c, WARM_UP - 1) &&
          (!fake || (fake->graphs > 0 && fake->last_stream == stream)));
    OK(sk_context_trim(NULL));
    return NULL;
}

static void test_replays_beside_a_capture(void)
{
    pthread_t thread;
    begin_capture(side);
    OK(count_up(a, 3, b));
    CHECK(pthread_create(&thread, NULL, repeat_on_own_stream, other) == 0);
    pthread_join(thread, NULL);
    CUgraphExec graph = end_capture(side);
    replay(graph);
    CHECK(holds(b, 3));
    CUDA(cuGraphExecDestroy, graph);
}

/* Only on the fake driver, like the next. A call either fails or gives its result. */
static void test_each_step_of_replaying_fails_in_turn(void)
{
    for (long turn = 1, left = 0; !left; turn++) {
        left = turn;
        for (int call = 0; call < WARM_UP / 2; call++) {
            fake->calls_until_failure = left;
            sk_status status = relay(a, (float)call, b);
            CHECK(status == SK_OK || (left > 0 && fake->calls_until_failure == 0));
            left = fake->calls_until_failure;
            fake->calls_until_failure = 0;
            CHECK(status != SK_OK || is_relayed(b, (float)call));
        }
        CHECK(!left || fake->graphs > 0);
        OK(sk_context_trim(NULL));
        CHECK(fake->graphs == 0);
    }
}

static void test_each_driver_call_fails_in_turn(void)
{
    sk_stream *pair = new_stream(2);
    uint64_t before = bytes_in_use();
    OK(sk_context_set_cuda_stream(NULL, side));
    for (long turn = 1, left = 0; !left; turn++) {
        OK(sk_context_trim(NULL));
        OK(add(a, 0, a));
        CUDA(cuStreamBeginCapture_v2, side, 0);
        fake->calls_until_failure = turn;
        bool has_failed = set_pair((float)turn, (float)turn, pair) != SK_OK;
        left = fake->calls_until_failure;
        fake->calls_until_failure = 0;
        if (has_failed)
            OK(set_pair((float)turn, (float)turn, pair));
        CUgraphExec graph = end_capture(side);
        replay(graph);
        CHECK(holds(pair, (float)turn + 1) && (!left || turn > 8));
        destroy(graph, before);
    }
    sk_stream_release(pair);
}

int main(int count, char **arguments)
{
    static const NamedTest TESTS[] = {
        {"cold", test_cold_capture},
        {"warm", test_capture_after_work_elsewhere},
        {"memory", test_graph_owns_its_memory},
        {"constants", test_constants_are_kept},
        {"refusals", test_refusals_leave_the_capture_whole},
        {"blocking", test_blocking_stream},
        {"branches", test_branches_keep_their_order},
        {"threads", test_other_threads_stay_out},
        {"switch", test_switch_waits_only_for_own_work},
        {"replays", test_repeated_calls_are_replayed},
        {"bounded", test_replays_are_bounded},
        {"beside", test_replays_beside_a_capture},
        {"replay_faults", test_each_step_of_replaying_fails_in_turn},
        {"faults", test_each_driver_call_fails_in_turn},
        {0},
    };
    start_cuda();
    a = new_stream(COUNT);
    b = new_stream(COUNT);
    c = new_stream(COUNT);
    return run_named_test(TESTS, count, arguments);
}
