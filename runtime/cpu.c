/* The CPU as a device. Work is done by the time it has been queued. */
#include "runtime/context.h"
#include "runtime/interrupt.h"
#include "runtime/threads.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum {
    ALIGNMENT = 256,
    HUGE_PAGE = 2 << 20,
    /* Large blocks start at different offsets, or a kernel's streams would contend for the same
     * cache sets. */
    STAGGER = 4096 + ALIGNMENT,
    STAGGER_STEPS = 15,
    STAGGER_ROOM = 1 << 16,
    LARGEST_SCRATCH = 16 << 20,
    PIECES_PER_THREAD = 48,
    MOST_PIECES = 4096,
};

typedef struct {
    char *scratch;
    size_t scratch_size;
    unsigned large_blocks;
} CpuState;

typedef struct {
    const sk_context *context;
    const Launch *launch;
    int threads;
    char *scratch;
    size_t scratch_stride;

    /* Of a job that stops for interrupt checks: how many groups of each piece have run. */
    int32_t *progress;
    int64_t pieces;
    atomic_bool has_stopped;
} Job;

static const char *const SIMD_NAMES[] = {"none", "neon", "avx2", "avx512"};

static sk_simd detect_simd(void)
{
#if defined(__x86_64__)
    unsigned a, b, c, d;
    __builtin_cpu_init();
    bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c)
        return SK_SIMD_NONE;
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
    return has_avx512 ? SK_SIMD_AVX512 : SK_SIMD_AVX2;
#elif defined(__aarch64__)
    return SK_SIMD_NEON;
#else
    return SK_SIMD_NONE;
#endif
}

/* SK_SIMD lowers the level, so that one machine can test the code for lesser ones. */
static sk_status choose_simd(int32_t *simd)
{
    const char *cap = getenv("SK_SIMD");
    *simd = detect_simd();
    if (!cap || !*cap)
        return SK_OK;
    for (int level = SK_SIMD_NONE; level <= SK_SIMD_AVX512; level++) {
        if (strcmp(cap, SIMD_NAMES[level]) != 0)
            continue;
        if (level < *simd)
            *simd = level == SK_SIMD_NEON ? SK_SIMD_NONE : level;
        return SK_OK;
    }
    return fail(SK_ERROR_ARGUMENT, "SK_SIMD is '%s', but must be none, neon, avx2 or avx512", cap);
}

static sk_status cpu_count_devices(int *count)
{
    TRY(configure_threads());
    *count = 1;
    return SK_OK;
}

static void read_processor_name(char name[49])
{
    memcpy(name, "CPU", 4);
#ifdef __x86_64__
    unsigned words[13] = {0};
    for (size_t leaf = 0; leaf < 3; leaf++) {
        unsigned *part = &words[4 * leaf];
        if (!__get_cpuid(0x80000002U + (unsigned)leaf, &part[0], &part[1], &part[2], &part[3]))
            return;
    }
    const char *brand = (const char *)words + strspn((const char *)words, " ");
    size_t length = strlen(brand);
    while (length > 0 && brand[length - 1] == ' ')
        length--;
    memcpy(name, brand, length);
    name[length] = '\0';
#endif
}

static void cpu_describe(sk_device_info *device)
{
    char processor[49];
    int32_t simd;
    read_processor_name(processor);
    device->is_usable = choose_simd(&simd) == SK_OK;
    if (!device->is_usable)
        snprintf(device->note, sizeof device->note, "%.255s", sk_last_error());
    snprintf(device->name, sizeof device->name, "%s, %s", processor,
             simd == SK_SIMD_NONE ? "baseline" : SIMD_NAMES[simd]);
    device->units = thread_count();
    device->memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static sk_status cpu_open(sk_context *context)
{
    static CpuState state;
    context->state = &state;
    context->facts.is_cpu = true;
    context->facts.max_threads = 1;
    context->facts.shared_bytes = LARGEST_SCRATCH;
    return choose_simd(&context->facts.simd);
}

static size_t mapping_size(size_t size)
{
    return (size + STAGGER_ROOM - 1) / STAGGER_ROOM * STAGGER_ROOM + STAGGER_ROOM;
}

static char *map_huge_pages(size_t size)
{
    char *mapped =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)mapped % HUGE_PAGE;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + size, HUGE_PAGE - lead);
    madvise(mapped + lead, size, MADV_HUGEPAGE);
    return mapped + lead;
}

static bool is_mapped(const sk_context *context, size_t size)
{
    return size >= HUGE_PAGE && !context->pool.is_exact;
}

static sk_status cpu_allocate(sk_context *context, size_t size, Memory *memory, bool *is_zeroed)
{
    CpuState *state = context->state;
    void *bytes = NULL;
    size_t stagger = 0;
    *is_zeroed = is_mapped(context, size);
    if (size > context->info.memory)
        return fail(SK_ERROR_MEMORY, "more than the machine has");
    if (*is_zeroed) {
        bytes = map_huge_pages(mapping_size(size));
        stagger = (size_t)(state->large_blocks++ % STAGGER_STEPS) * STAGGER;
    } else if (posix_memalign(&bytes, ALIGNMENT, size) != 0) {
        bytes = NULL;
    }
    *memory = (Memory)bytes + stagger;
    return bytes ? SK_OK : fail(SK_ERROR_MEMORY, "the system refused");
}

static void cpu_free(sk_context *context, Memory memory, size_t size)
{
    if (is_mapped(context, size))
        munmap((void *)(memory - memory % HUGE_PAGE), mapping_size(size));
    else
        free((void *)memory);
}

static sk_status cpu_zero(sk_context *context, Position target, size_t size)
{
    (void)context;
    copy_in_parallel((char *)target.memory + target.offset, NULL, size);
    return SK_OK;
}

static void run_groups(void *data, int64_t first, int64_t end, int thread)
{
    const Job *job = data;
    void *scratch = job->scratch ? job->scratch + job->scratch_stride * (size_t)thread : NULL;
    job->launch->kernel->cpu(job->launch->block, (int32_t)first, (int32_t)end, scratch);
}

static void run_pieces(void *data, int64_t first, int64_t end, int thread)
{
    Job *job = data;
    int64_t groups = job->launch->groups;
    for (int64_t piece = first; piece < end; piece++) {
        int64_t start = groups * piece / job->pieces, stop = groups * (piece + 1) / job->pieces;
        int64_t next = start + job->progress[piece];
        for (; next < stop && !is_check_due(job->context); next++)
            run_groups(job, next, next + 1, thread);
        job->progress[piece] = (int32_t)(next - start);
        if (next < stop) {
            job->has_stopped = true;
            return;
        }
    }
}

static sk_status reserve_scratch(CpuState *state, Job *job)
{
    size_t size = job->scratch_stride * (size_t)job->threads;
    if (size > state->scratch_size) {
        free(state->scratch);
        state->scratch = aligned_alloc(ALIGNMENT, size);
        state->scratch_size = state->scratch ? size : 0;
    }
    job->scratch = state->scratch;
    return size <= state->scratch_size ? SK_OK : fail_for_host_memory();
}

/* The threads leave the job for each check, so that other calls can have them meanwhile. */
static sk_status run_interruptibly(sk_context *context, Job *job)
{
    int most = job->threads * PIECES_PER_THREAD;
    most = most < MOST_PIECES ? most : MOST_PIECES;
    int pieces = job->launch->groups < most ? job->launch->groups : most;
    int32_t progress[pieces];
    job->progress = memset(progress, 0, sizeof progress);
    job->pieces = pieces;
    for (;;) {
        TRY(reserve_scratch(context->state, job));
        run_in_parallel(run_pieces, job, pieces, job->threads);
        if (!job->has_stopped)
            return SK_OK;
        job->has_stopped = false;
        TRY(check_for_interrupt(context));
    }
}

static sk_status cpu_launch(sk_context *context, const Launch *launch)
{
    if (!launch->kernel->cpu)
        return fail(SK_ERROR_NO_DEVICE, "kernel %s has no code for this processor",
                    launch->kernel->name);
    size_t stride = ((size_t)launch->kernel->shared_bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    Job job = {context, launch, threads_for(launch->groups, launch->work),
               .scratch_stride = stride};
    if (context->check_time && launch->groups > 1)
        return run_interruptibly(context, &job);
    TRY(reserve_scratch(context->state, &job));
    run_in_parallel(run_groups, &job, launch->groups, job.threads);
    return SK_OK;
}

static sk_status cpu_wait(sk_context *context)
{
    (void)context;
    return SK_OK;
}

const Backend CPU_BACKEND = {
    .id = SK_BACKEND_CPU,
    .name = "cpu",
    .count_devices = cpu_count_devices,
    .describe = cpu_describe,
    .open = cpu_open,
    .allocate = cpu_allocate,
    .free = cpu_free,
    .zero = cpu_zero,
    .launch = cpu_launch,
    .wait = cpu_wait,
};
