/* Control flow. The lanes that are furthest behind run first, which joins them again after a
 * branch.
 */
#include "simulator.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_STALLS = 1 << 20 };

void fault(const Program *program, const Instruction *in, const char *what)
{
    const char *text = in && in->text ? in->text : "";
    fprintf(stderr, "simulated GPU: %s in %s: %.*s\n", what, program->name, (int)strcspn(text, ";"),
            text);
    abort();
}

/* Gives the lanes, their place, and the place of those that are next. */
static uint32_t lanes_behind(const Warp *warp, int *at, int *ahead)
{
    uint32_t mask = 0;
    *at = *ahead = INT_MAX;
    EACH_LANE(lane, warp->live)
    *at = warp->next[lane] < *at ? warp->next[lane] : *at;
    EACH_LANE(lane, warp->live)
    {
        if (warp->next[lane] == *at)
            mask |= 1U << lane;
        else if (warp->next[lane] < *ahead)
            *ahead = warp->next[lane];
    }
    return mask;
}

static uint32_t guarded(const Warp *warp, const Instruction *in, uint32_t mask)
{
    EACH_LANE(lane, in->guard < 0 ? 0 : mask)
    mask &= ~((uint32_t)((warp->registers[in->guard][lane] & 1) == in->is_negated) << lane);
    return mask;
}

static void jump(Warp *warp, const Instruction *in, uint32_t mask)
{
    EACH_LANE(lane, mask)
    {
        uint64_t *way_back = &warp->registers[in->operands[0]][lane];
        if (in->mnemonic == DO_call)
            *way_back = warp->next[lane];
        warp->next[lane] = in->mnemonic == DO_ret ? (int)*way_back : in->target;
    }
    if (in->mnemonic == DO_ret && !in->count)
        warp->live &= ~mask;
}

/* Returns false at an instruction that changes where lanes are, or makes them wait. */
static bool execute(Warp *warp, const Instruction *in, uint32_t mask)
{
    switch (in->mnemonic) {
    case DO_bra:
    case DO_call:
    case DO_ret: return false;
    case DO_fence: return true;
    case DO_cp: (has(in, WITH_bulk) ? use_group_units : copy_later)(warp, in, mask); return true;
    case DO_mbarrier:
    case DO_wgmma: use_group_units(warp, in, mask); return true;
    case DO_bar:
    case DO_shfl:
    case DO_vote:
    case DO_mma:
    case DO_ldmatrix:
        if (mask != warp->live)
            fault(warp->program, in, "lanes that have diverged");
        if (in->mnemonic != DO_bar)
            cooperate(warp, in);
        return in->mnemonic != DO_bar || has(in, WITH_warp);
    default:
        (has(in, WITH_global) || has(in, WITH_shared) || has(in, WITH_local) || has(in, WITH_param)
             ? (in->mnemonic == DO_cvta ? compute : access_memory)
             : compute)(warp, in, mask);
        return true;
    }
}

/* Gives the barrier at which it waits, or NULL if it has ended or stalled. */
static const Instruction *run_warp(Warp *warp)
{
    for (warp->is_stalled = false; warp->live && !warp->is_stalled;) {
        int at, ahead;
        uint32_t mask = lanes_behind(warp, &at, &ahead);
        const Instruction *in;
        bool goes_on;
        do {
            in = &warp->program->code[at++];
            goes_on = execute(warp, in, guarded(warp, in, mask));
        } while (goes_on && at < ahead);
        EACH_LANE(lane, mask)
        warp->next[lane] = at;
        if (!goes_on && in->mnemonic == DO_bar)
            return in;
        if (!goes_on)
            jump(warp, in, guarded(warp, in, mask));
    }
    return NULL;
}

/* Odd groups run their warps backwards, so that a missing barrier shows in either direction. */
static void run_group(Warp *warps, unsigned threads, unsigned group)
{
    int count = (int)(threads + LANES - 1) / LANES;
    memset(warps->shared, NONSENSE, warps->program->shared_bytes);
    for (unsigned thread = 0; thread < threads; thread++) {
        Warp *warp = &warps[thread / LANES];
        warp->registers[THREAD_REGISTER][thread % LANES] = thread;
        warp->registers[GROUP_REGISTER][thread % LANES] = group;
        warp->next[thread % LANES] = warp->program->entry;
        warp->live |= 1U << thread % LANES;
    }
    for (long rounds = 0, has_ended = false; !has_ended; rounds++) {
        const Instruction *barrier = NULL;
        bool has_stalled = false;
        for (int i = 0; i < count; i++) {
            const Instruction *own = run_warp(&warps[group % 2 ? count - 1 - i : i]);
            if (own && barrier && own != barrier)
                fault(warps->program, own, "warps at different barriers");
            barrier = own ? own : barrier;
            has_stalled |= warps[group % 2 ? count - 1 - i : i].is_stalled;
        }
        if (has_stalled && (barrier || rounds > MOST_STALLS))
            fault(warps->program, NULL, "a signal that never comes");
        has_ended = !barrier && !has_stalled;
    }
}

void size_shared_memory(Program *program, size_t bytes)
{
    if (!program->sized_variable)
        return;
    Variable *variable = &program->variables[program->sized_variable - 1];
    if (bytes > program->shared_cap || program->shared_bytes != variable->size)
        fault(program, NULL, "shared memory that the kernel has not been allowed");
    program->shared_bytes = variable->size = bytes;
}

void run_program(const Program *program, unsigned groups, unsigned threads, void *block)
{
    if (!groups || !threads || (int)threads > program->most_threads ||
        program->shared_bytes > (program->sized_variable ? MOST_SHARED_BYTES : MOST_DECLARED_BYTES))
        fault(program, NULL, "a launch that no GPU can hold");
    Warp warps[MOST_THREADS / LANES] = {0};
    char *shared = malloc(program->shared_bytes + 1);
    size_t own_bytes = LANES * program->thread_bytes + 1;
    for (unsigned i = 0; i * LANES < threads; i++) {
        warps[i] = (Warp){program,        malloc(sizeof(Register) * program->register_count),
                          shared,         memset(malloc(own_bytes), NONSENSE, own_bytes),
                          .block = block, .number = (int)i};
        for (int k = 0; k < program->register_count; k++)
            for (int lane = 0; lane < LANES; lane++)
                warps[i].registers[k][lane] = k == THREADS_REGISTER  ? threads
                                              : k == GROUPS_REGISTER ? groups
                                                                     : program->registers[k];
    }
    for (unsigned group = 0; group < groups; group++)
        run_group(warps, threads, group);
    for (unsigned i = 0; i * LANES < threads; i++) {
        free(warps[i].registers);
        free(warps[i].own);
        free(warps[i].copies);
    }
    free(shared);
}
