#include "fake_device.h"

#include "entries.h"
#include "runtime/copy_on_device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BUFFERS = 4096, QUEUE_LENGTH = 1024, LONGEST_RECORDING = 64, BUFFER_SHIFT = 48 };

typedef struct {
    void *target;
    const void *source;
    size_t size;
    char kernel[16];
    long threads;
    union {
        AddBlock add;
        CopyBlock copy;
        uint64_t words[3];
    } block;
} Work;

struct FakeRecording {
    Work work[LONGEST_RECORDING];
    int count;
};

FakeState fake_state;

static struct {
    char *bytes;
    size_t size;
} buffers[MOST_BUFFERS];
static size_t allocated;
static Work queue[QUEUE_LENGTH];
static long queued, finished;
static FakeRecording *recording;

void fake_abort(const char *broken_rule)
{
    fprintf(stderr, "the fake driver requires: %s\n", broken_rule);
    abort();
}

bool fake_fails(void)
{
    return fake_state.calls_until_failure > 0 && --fake_state.calls_until_failure == 0;
}

uint64_t fake_allocate(size_t size)
{
    REQUIRE(size > 0);
    for (uint64_t i = 1; i < MOST_BUFFERS && allocated + size <= FAKE_MEMORY; i++) {
        if (buffers[i].bytes)
            continue;
        buffers[i].bytes = malloc(size);
        REQUIRE(buffers[i].bytes);
        memset(buffers[i].bytes, 0x55, size);
        buffers[i].size = size;
        allocated += size;
        fake_state.buffers++;
        fake_state.allocations++;
        return i << BUFFER_SHIFT;
    }
    return 0;
}

void fake_free(uint64_t address)
{
    fake_run_through(queued);
    free(fake_bytes(address, 0));
    buffers[address >> BUFFER_SHIFT].bytes = NULL;
    allocated -= buffers[address >> BUFFER_SHIFT].size;
    fake_state.buffers--;
}

char *fake_bytes(uint64_t address, size_t size)
{
    uint64_t index = address >> BUFFER_SHIFT, offset = address - (index << BUFFER_SHIFT);
    REQUIRE(index < MOST_BUFFERS && buffers[index].bytes && offset + size <= buffers[index].size);
    return buffers[index].bytes + offset;
}

static void run_copy_kernel(const CopyBlock *block)
{
    int64_t at[COPY_AXES] = {0}, target = block->target, source = block->source;
    size_t unit = (size_t)block->unit;
    for (int64_t i = 0; i < block->count; i++) {
        REQUIRE(((target | source) & (block->unit - 1)) == 0);
        memcpy(fake_bytes((uint64_t)target, unit), fake_bytes((uint64_t)source, unit), unit);
        for (int axis = 0; axis < COPY_AXES; axis++) {
            int64_t step = ++at[axis] < block->extent[axis] ? 1 : 1 - block->extent[axis];
            target += step * block->target_stride[axis];
            source += step * block->source_stride[axis];
            if (at[axis] < block->extent[axis])
                break;
            at[axis] = 0;
        }
    }
}

static void run_fetch_kernel(const uint64_t *block, long threads)
{
    for (long i = 0; i < threads; i++) {
        uint32_t word;
        memcpy(&word, fake_bytes(block[1] + 4 * (uint64_t)i, 4), 4);
        ((uint64_t *)block[0])[i] = block[2] << 32 | word;
    }
}

static void run_move_kernel(const uint64_t *block, long threads)
{
    REQUIRE(block[2] <= 16 * (uint64_t)threads);
    if (block[1])
        memcpy(fake_bytes(block[0], block[2]), fake_bytes(block[1], block[2]), block[2]);
    else
        memset(fake_bytes(block[0], block[2]), 0, block[2]);
}

static void run(const Work *work)
{
    const AddBlock *add = &work->block.add;
    if (strcmp(work->kernel, "test_add") == 0)
        add_elements(add, fake_bytes((uint64_t)add->source, 4),
                     fake_bytes((uint64_t)add->target, 4), 0, work->threads);
    else if (strcmp(work->kernel, "sk_copy") == 0)
        run_copy_kernel(&work->block.copy);
    else if (strcmp(work->kernel, "sk_fetch") == 0)
        run_fetch_kernel(work->block.words, work->threads);
    else if (strcmp(work->kernel, "sk_move") == 0)
        run_move_kernel(work->block.words, work->threads);
    else if (work->source)
        memcpy(work->target, work->source, work->size);
    else
        memset(work->target, 0, work->size);
}

void fake_run_through(long number)
{
    while (finished < number)
        run(&queue[finished++ % QUEUE_LENGTH]);
}

bool fake_has_passed(long number)
{
    if (!fake_state.is_stalled)
        fake_run_through(number);
    return finished >= number;
}

static long enqueue(const Work *work)
{
    if (recording) {
        REQUIRE(recording->count < LONGEST_RECORDING);
        recording->work[recording->count++] = *work;
        return recording->count;
    }
    fake_run_through(queued - QUEUE_LENGTH + 1);
    if (queued - finished >= fake_state.longest_queue)
        fake_state.longest_queue = queued - finished + 1;
    queue[queued % QUEUE_LENGTH] = *work;
    return ++queued;
}

long fake_queue_copy(void *target, const void *source, size_t size)
{
    REQUIRE(size > 0);
    fake_state.fills += !source && size > 1;
    return enqueue(&(Work){.target = target, .source = source, .size = size});
}

bool fake_is_idle(void)
{
    return getenv("FAKE_IDLE") != NULL;
}

long fake_queue_kernel(const char *name, const void *block, size_t size, long threads)
{
    Work work = {.threads = threads};
    if (fake_is_idle())
        return queued;
    REQUIRE(threads > 0 && size <= sizeof work.block);
    snprintf(work.kernel, sizeof work.kernel, "%s", name);
    memcpy(&work.block, block, size);
    return enqueue(&work);
}

long fake_last_queued(void)
{
    return queued;
}

long fake_last_finished(void)
{
    return finished;
}

FakeRecording *fake_new_recording(void)
{
    FakeRecording *made = calloc(1, sizeof *made);
    REQUIRE(made);
    return made;
}

void fake_record_into(FakeRecording *target)
{
    recording = target;
}

long fake_replay(const FakeRecording *recorded)
{
    for (int i = 0; i < recorded->count; i++)
        enqueue(&recorded->work[i]);
    return queued;
}
