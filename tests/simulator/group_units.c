/* sm_90's signals, copy engine and wgmma, each of which here ends as soon as it starts. A warp
 * multiplies its own 16 rows. Their addresses are offsets into shared memory. */
#include "simulator.h"

#include <string.h>

enum { LINE = 128, ROWS = 16, MOST_COLUMNS = 256, MOST_DEPTH = 32 };

typedef struct {
    int32_t bytes;
    uint16_t arrivals_left, arrivals : 15, phase : 1;
} Signal;

static uint64_t value_of(const Warp *warp, const Instruction *in, int operand, unsigned lane)
{
    return warp->registers[in->operands[operand]][lane];
}

static char *shared_at(const Warp *warp, const Instruction *in, uint32_t address, size_t size)
{
    if (address % size || address + size > warp->program->shared_bytes)
        fault(warp->program, in, "an address out of bounds");
    return warp->shared + address;
}

static char *swizzled_at(const Warp *warp, const Instruction *in, uint32_t address, size_t size)
{
    return shared_at(warp, in, address ^ (address / LINE % 8 * 16), size);
}

static void advance(Signal *signal, int arrivals, int bytes)
{
    signal->arrivals_left -= arrivals;
    signal->bytes += bytes;
    if (!signal->arrivals_left && !signal->bytes)
        *signal = (Signal){0, signal->arrivals, signal->arrivals, !signal->phase};
}

static void use_signal(Warp *warp, const Instruction *in, unsigned lane)
{
    Signal *signal = (Signal *)shared_at(warp, in, value_of(warp, in, in->address, lane), 8);
    uint32_t value = value_of(warp, in, in->count - 1, lane);
    if (has(in, WITH_init)) {
        *signal = (Signal){0, value, value, 0};
    } else if (has(in, WITH_try_wait)) {
        warp->registers[in->operands[0]][lane] = signal->phase != value;
        warp->is_stalled |= signal->phase == value;
    } else {
        advance(signal, 1, has(in, WITH_expect_tx) ? (int)value : 0);
    }
}

static void copy_box(const Warp *warp, const Instruction *in, unsigned lane)
{
    Boxes boxes;
    memcpy(&boxes, warp->block + (uint32_t)value_of(warp, in, 1, lane), sizeof boxes);
    uint32_t target = value_of(warp, in, 0, lane), size = boxes.strides[0];
    if (target % (8 * LINE) || value_of(warp, in, 2, lane) * size % 16)
        fault(warp->program, in, "a misaligned box");
    for (uint32_t at = 0; at < boxes.lines * LINE; at += size) {
        uint64_t source = boxes.start, offsets[4] = {at % LINE / size, at / LINE};
        bool is_inside = true;
        for (int axis = 0; axis < 4; axis++) {
            uint64_t subscript = (int32_t)value_of(warp, in, 2 + axis, lane) + offsets[axis];
            is_inside &= subscript < boxes.extents[axis];
            source += subscript * boxes.strides[axis];
        }
        if (is_inside && !is_allocated(source, size))
            fault(warp->program, in, "an address out of bounds");
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        memcpy(swizzled_at(warp, in, target + at, size), is_inside ? (char *)source : "\0", size);
    }
    Signal *signal = (Signal *)shared_at(warp, in, value_of(warp, in, 6, lane), 8);
    advance(signal, 0, -(int)boxes.lines * LINE);
}

static void read_operand(const Warp *warp, const Instruction *in, int side, int first, int count,
                         double matrix[][MOST_DEPTH])
{
    Type type = in->types[1 + side];
    int size = type.bits / 8, handles = in->count - (size == 2 ? 7 : 3);
    uint64_t handle = value_of(warp, in, handles + side, 0);
    uint32_t start = (handle & 0x3fff) << 4, box = (handle >> 16 & 0x3fff) << 4,
             eight = (handle >> 32 & 0x3fff) << 4;
    bool is_transposed = size == 2 && value_of(warp, in, in->count - 2 + side, 0);
    for (int slot = first; slot < first + count; slot++) {
        for (int k = 0; k < in->depth; k++) {
            int line = is_transposed ? k : slot;
            uint32_t at = start + line / 8 * eight + line % 8 * LINE +
                          (is_transposed ? slot / 64 * box + slot % 64 * size : (uint32_t)k * size);
            uint64_t bits = 0;
            memcpy(&bits, swizzled_at(warp, in, at, size), size);
            matrix[slot - first][k] =
                size == 1 ? (double)(int64_t)widened(bits, type) : as_real(bits, type);
        }
    }
}

static void multiply(Warp *warp, const Instruction *in)
{
    static double rows[ROWS][MOST_DEPTH], columns[MOST_COLUMNS][MOST_DEPTH];
    Type type = in->types[0];
    int sums = in->count - (type.kind == 's' ? 3 : 7);
    read_operand(warp, in, 0, warp->number % 4 * ROWS, ROWS, rows);
    read_operand(warp, in, 1, 0, 2 * sums, columns);
    for (int i = 0; i < sums * LANES; i++) {
        int lane = i % LANES, own = i / LANES;
        uint64_t *bits = &warp->registers[in->operands[own]][lane];
        double sum = type.kind == 's' ? (int32_t)*bits : as_real(*bits, type);
        sum = value_of(warp, in, sums + 2, lane) & 1 ? sum : 0;
        const double *row = rows[own / 2 % 2 * 8 + lane / 4];
        const double *column = columns[own / 4 * 8 + lane % 4 * 2 + own % 2];
        for (int k = 0; k < in->depth; k++)
            sum += row[k] * column[k];
        *bits = rounded_sum(sum, type);
    }
}

void use_group_units(Warp *warp, const Instruction *in, uint32_t mask)
{
    if (in->mnemonic == DO_wgmma && mask != UINT32_MAX)
        fault(warp->program, in, "lanes that have diverged");
    if (has(in, WITH_mma_async))
        multiply(warp, in);
    EACH_LANE(lane, in->mnemonic == DO_wgmma ? 0 : mask)
    {
        if (in->mnemonic == DO_cp)
            copy_box(warp, in, lane);
        else
            use_signal(warp, in, lane);
    }
}
