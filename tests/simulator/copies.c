/* cp.async. A copy spoils its target at once and lands only when it is awaited, so a wait or a
 * barrier that is missing on either side shows. */
#include "simulator.h"

#include <stdlib.h>
#include <string.h>

static void start_copy(Warp *warp, const Instruction *in, unsigned lane)
{
    if (warp->copy_count == warp->copy_capacity) {
        warp->copy_capacity = 2 * warp->copy_capacity + LANES;
        warp->copies = realloc(warp->copies, sizeof(Copy) * warp->copy_capacity);
    }
    Instruction store = *in;
    store.address = 0;
    store.offset = in->first_offset;
    Copy copy = {locate(warp, &store, lane, sizeof copy.bytes), .batch = warp->batches};
    if (warp->registers[in->operands[3]][lane])
        memcpy(copy.bytes, locate(warp, in, lane, sizeof copy.bytes), sizeof copy.bytes);
    memset(copy.target, UINT8_MAX, sizeof copy.bytes);
    warp->copies[warp->copy_count++] = copy;
}

static void land_copies(Warp *warp, int end_batch)
{
    int kept = 0;
    for (const Copy *copy = warp->copies; copy < warp->copies + warp->copy_count; copy++)
        if (copy->batch < end_batch)
            memcpy(copy->target, copy->bytes, sizeof copy->bytes);
        else
            warp->copies[kept++] = *copy;
    warp->copy_count = kept;
}

void copy_later(Warp *warp, const Instruction *in, uint32_t mask)
{
    if (mask != warp->live)
        fault(warp->program, in, "lanes that have diverged");
    if (has(in, WITH_commit_group))
        warp->batches++;
    else if (has(in, WITH_wait_group))
        land_copies(warp, warp->batches - (int)warp->registers[in->operands[0]][0]);
    EACH_LANE(lane, has(in, WITH_cg) ? mask : 0)
    start_copy(warp, in, lane);
}
