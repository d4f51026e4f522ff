#include "driver/kernel_files.h"

#include "driver/c_compiler.h"
#include "driver/scratch.h"
#include "sk_abi.h"

#include <sched.h>

enum { MOST_JOBS = MOST_CHILDREN / 2 };

struct KernelBuild {
    Toolchain *toolchain;
    Run *runs;
    Strings objects; /* of those that have started */
};

static int job_count(void)
{
    cpu_set_t allowed;
    int count =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : MOST_JOBS;
    return count < MOST_JOBS ? count : MOST_JOBS;
}

unsigned wanted_simd_sets(const Command *command)
{
    if (command->action != ACTION_RUN && !command->is_cached)
        return ~0U;
#ifdef __x86_64__
    unsigned widest = __builtin_cpu_supports("avx512f") ? 1U << SK_SIMD_AVX512 : 0;
    return 1U << SK_SIMD_NONE | 1U << SK_SIMD_AVX2 | widest;
#else
    return 1U << SK_SIMD_NONE | 1U << SK_SIMD_NEON;
#endif
}

CParts *plan_kernel_files(const Toolchain *toolchain)
{
    const Command *command = toolchain->command;
    if (command->options.debug)
        return NULL;
    CParts *parts = NEW(command->arena, CParts);
    parts->tag = arena_format(command->arena, "%d", toolchain->sources.count);
    parts->most = job_count();
    parts->simd_sets = wanted_simd_sets(command);
    return parts;
}

bool write_kernel_files(Toolchain *toolchain, const CParts *parts)
{
    Outputs outputs = {.arena = toolchain->command->arena};
    for (int i = 0; parts && i < parts->texts.count; i++) {
        const char *name =
            arena_format(outputs.arena, "kernels%d.c", toolchain->kernel_files.count);
        const char *path = scratch_file(outputs.arena, toolchain->folder, name);
        LIST_PUSH(outputs.arena, toolchain->kernel_files, path);
        Text text = {0};
        text_put(&text, parts->texts.items[i]);
        bool is_written = output_text(&outputs, path, &text);
        text_free(&text);
        if (!is_written)
            return false;
    }
    return outputs_commit(&outputs);
}

static void start_next(KernelBuild *build)
{
    Toolchain *toolchain = build->toolchain;
    int next = build->objects.count;
    if (next == toolchain->kernel_files.count)
        return;
    const char *object = NULL;
    build->runs[next] =
        start_compiling_kernels(toolchain, toolchain->kernel_files.items[next], &object);
    LIST_PUSH(toolchain->command->arena, build->objects, object);
}

KernelBuild *start_kernel_files(Toolchain *toolchain)
{
    Arena *arena = toolchain->command->arena;
    KernelBuild *build = NEW(arena, KernelBuild);
    build->toolchain = toolchain;
    build->runs = NEW_ARRAY(arena, Run, toolchain->kernel_files.count);
    for (int jobs = job_count(); jobs > 0; jobs--)
        start_next(build);
    return build;
}

bool finish_kernel_files(KernelBuild *build, bool is_wanted, Strings *inputs)
{
    for (int i = 0; i < build->objects.count; i++) {
        is_wanted &= finish_run(build->runs[i], !is_wanted);
        if (is_wanted)
            start_next(build);
    }
    LIST_EACH (input, *inputs)
        LIST_PUSH(build->toolchain->command->arena, build->objects, *input);
    *inputs = build->objects;
    return is_wanted;
}
