/* Global memory is the host's, in blocks that are listed here. */
#include "simulator.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256, MOST_POISONED = 1 << 26 };

typedef struct {
    uint64_t start, size;
} Block;

static void *blocks;
static Block latest;

static int compare_blocks(const void *left, const void *right)
{
    const Block *x = left, *y = right;
    return x->start + x->size <= y->start ? -1 : x->start >= y->start + y->size;
}

void *allocate_global(size_t size)
{
    void *bytes = aligned_alloc(ALIGNMENT, (size + ALIGNMENT) / ALIGNMENT * ALIGNMENT);
    if (!bytes)
        return NULL;
    Block *block = malloc(sizeof *block);
    *block =
        (Block){(uintptr_t)bytes, size ? (size + 3) / 4 * 4 : 1}; /* bytes are updated as words */
    tsearch(block, &blocks, compare_blocks);
    return memset(bytes, NONSENSE, size < MOST_POISONED ? size : MOST_POISONED);
}

void free_global(void *bytes)
{
    Block *block = *(Block **)tfind(&(Block){(uintptr_t)bytes, 1}, &blocks, compare_blocks);
    tdelete(block, &blocks, compare_blocks);
    latest = (Block){0};
    free(block);
    free(bytes);
}

bool is_allocated(uint64_t address, size_t size)
{
    if (address - latest.start >= latest.size) {
        Block **found = tfind(&(Block){address, 1}, &blocks, compare_blocks);
        if (!found)
            return false;
        latest = **found;
    }
    return address + size <= latest.start + latest.size;
}

static const Variable *variable_at(const Warp *warp, uint64_t address)
{
    uint64_t number = (address >> OFFSET_BITS) - 1;
    return number < (uint64_t)warp->program->variable_count ? &warp->program->variables[number]
                                                            : NULL;
}

static char *start_of(const Warp *warp, const Variable *variable, unsigned lane)
{
    char *base = variable->is_uniform             ? warp->block
                 : variable->space == WITH_shared ? warp->shared
                                                  : warp->own + lane * warp->program->thread_bytes;
    return base + variable->start;
}

char *locate(const Warp *warp, const Instruction *in, unsigned lane, size_t size)
{
    uint64_t address = warp->registers[in->operands[in->address]][lane] + in->offset;
    if (address & (size - 1))
        fault(warp->program, in, "a misaligned address");
    if (has(in, WITH_global) && is_allocated(address, size))
        return (char *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
    const Variable *variable = variable_at(warp, address);
    if (!variable || !has(in, variable->space) || (uint32_t)address + size > variable->size)
        fault(warp->program, in, "an address out of bounds");
    return start_of(warp, variable, lane) + (uint32_t)address;
}

static uint64_t flushed(uint64_t bits, const Instruction *in)
{
    bool flushes = in->types[0].kind == 'f' && in->types[0].bits == 32 && has(in, WITH_global);
    return flushes && !(bits & 0x7F800000) ? bits & 0x80000000 : bits;
}

static void update(Warp *warp, const Instruction *in, unsigned lane, char *bytes)
{
    Type type = in->types[0];
    uint64_t old = 0, next, value = warp->registers[in->operands[2]][lane];
    memcpy(&old, bytes, type.bits / 8);
    if (has(in, WITH_cas))
        next = old == widened(value, type) ? warp->registers[in->operands[3]][lane] : old;
    else
        next = flushed(apply(in->update, type, flushed(old, in), flushed(value, in)), in);
    memcpy(bytes, &next, type.bits / 8);
    warp->registers[in->operands[0]][lane] = old;
}

static void pass_parameter(Warp *warp, const Instruction *in, unsigned lane)
{
    const Variable *to = variable_at(warp, warp->registers[in->operands[0]][lane]);
    const Variable *from = variable_at(warp, warp->registers[in->operands[1]][lane]);
    if (to->size != from->size)
        fault(warp->program, NULL, "a parameter of the wrong size");
    memcpy(start_of(warp, to, lane), start_of(warp, from, lane), to->size);
}

void access_memory(Warp *warp, const Instruction *in, uint32_t mask)
{
    size_t size = in->types[0].bits / 8;
    int count = in->mnemonic == DO_atom ? 1 : in->count - 1;
    if (mask == UINT32_MAX && in->mnemonic == DO_ld && has(in, WITH_param) &&
        variable_at(warp, warp->registers[in->operands[1]][0])->is_uniform) {
        uint64_t *values = warp->registers[in->operands[0]];
        memcpy(values, locate(warp, in, 0, size), size);
        for (int lane = 1; lane < LANES; lane++)
            values[lane] = values[0];
        return;
    }
    EACH_LANE(lane, mask)
    {
        if (in->mnemonic == DO_mov) {
            pass_parameter(warp, in, lane);
            continue;
        }
        char *bytes = locate(warp, in, lane, size * count);
        for (int i = 0; i < count; i++, bytes += size) {
            uint64_t *value = &warp->registers[in->operands[i + (in->mnemonic == DO_st)]][lane];
            if (in->mnemonic == DO_atom)
                update(warp, in, lane, bytes);
            else if (in->mnemonic == DO_st)
                memcpy(bytes, value, size);
            else
                *value = widened(*(uint64_t *)memcpy(value, bytes, size), in->types[0]);
        }
    }
}
