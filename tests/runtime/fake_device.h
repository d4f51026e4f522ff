/* The device behind the fake CUDA driver and OpenCL loader. It is as late as the specifications
 * allow: queued work runs only when something waits for it. New memory is dirty, the host cannot
 * follow a device address, and misuse aborts. */
#ifndef TESTS_RUNTIME_FAKE_DEVICE_H
#define TESTS_RUNTIME_FAKE_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FAKE_MEMORY ((size_t)256 << 20)
#define REQUIRE(condition) ((condition) ? (void)0 : fake_abort(#condition))

/* Tests reach this through dlsym. */
typedef struct {
    long calls_until_failure; /* the call that counts this down to 0 fails */
    long buffers, programs;   /* that are alive */
    long allocations, fills, waits, marks;
    long graphs;     /* that were built node by node, and are alive */
    long launches;   /* of kernels and of such graphs */
    bool is_stalled; /* so that asking after work does not make it run */
    long longest_queue;
    size_t stack_size;
    void *last_stream;
} FakeState;

extern FakeState fake_state;

_Noreturn void fake_abort(const char *broken_rule);

/* Counts a driver call, and says whether it is the one to fail. */
bool fake_fails(void);

uint64_t fake_allocate(size_t size); /* 0 if the device is full */
void fake_free(uint64_t address);

/* Fails unless the bytes are within one allocation. */
char *fake_bytes(uint64_t address, size_t size);

/* These return the work's number. A NULL source fills with zeros. */
long fake_queue_copy(void *target, const void *source, size_t size);
long fake_queue_kernel(const char *name, const void *block, size_t size, long threads);

/* Whether it takes any kernel and runs none, for tests of which one is chosen. */
bool fake_is_idle(void);

long fake_last_queued(void);
long fake_last_finished(void);
void fake_run_through(long number);
bool fake_has_passed(long number);

/* Work that is kept rather than queued. Free it with free. */
typedef struct FakeRecording FakeRecording;
FakeRecording *fake_new_recording(void);
void fake_record_into(FakeRecording *recording); /* NULL goes back to queueing */
long fake_replay(const FakeRecording *recording);

#endif
