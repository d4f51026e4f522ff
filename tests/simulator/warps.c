/* Instructions that a warp's lanes share. The layouts of matrices are those of NVIDIA's manual. */
#include "simulator.h"

#include <math.h>
#include <string.h>

enum { MOST_ROWS = 16, COLUMNS = 8, MOST_DEPTH = 32, ROW_BYTES = 16 };

static void shuffle(Warp *warp, const Instruction *in)
{
    Register given;
    memcpy(given, warp->registers[in->operands[1]], sizeof given);
    EACH_LANE(lane, warp->live)
    {
        unsigned source = warp->registers[in->operands[2]][lane] % LANES;
        warp->registers[in->operands[0]][lane] =
            warp->live >> source & 1 ? given[source] : NONSENSE;
    }
}

static void vote(Warp *warp, const Instruction *in)
{
    uint64_t votes = 0;
    EACH_LANE(lane, warp->live)
    votes |= (warp->registers[in->operands[1]][lane] & 1) << lane;
    EACH_LANE(lane, warp->live)
    warp->registers[in->operands[0]][lane] = votes;
}

static void load_matrices(Warp *warp, const Instruction *in)
{
    uint16_t rows[LANES][COLUMNS];
    for (unsigned lane = 0; lane < LANES; lane++)
        memcpy(rows[lane], locate(warp, in, lane, ROW_BYTES), ROW_BYTES);
    for (int i = 0; i < in->count - 1; i++) {
        for (int lane = 0; lane < LANES; lane++) {
            uint32_t word = 0;
            for (int half = 0; half < 2; half++) {
                int row = lane / 4, column = lane % 4 * 2 + half;
                word |= (uint32_t)(has(in, WITH_trans) ? rows[8 * i + column][row]
                                                       : rows[8 * i + row][column])
                        << 16 * half;
            }
            warp->registers[in->operands[i]][lane] = word;
        }
    }
}

/* Takes an operand of `lines` rows or columns from the registers at `*next`. */
static void gather(const Warp *warp, const int **next, Type type, int lines, int depth,
                   double matrix[][MOST_DEPTH])
{
    int each = type.bits < 32 ? 32 / type.bits : 1;
    for (int first = 0; first < depth; first += 4 * each) {
        for (int line = 0; line < lines; line += 8, ++*next) {
            for (int i = 0; i < LANES * each; i++) {
                int lane = i / each;
                uint64_t bits =
                    widened(warp->registers[**next][lane] >> i % each * type.bits, type);
                matrix[line + lane / 4][first + lane % 4 * each + i % each] =
                    type.bits == 8 ? (double)(int64_t)bits : as_real(bits, type);
            }
        }
    }
}

/* The hardware truncates float sums. */
uint64_t rounded_sum(double sum, Type type)
{
    if (type.kind == 's')
        return (uint64_t)(int64_t)sum;
    if (type.bits == 32 && isfinite((float)sum) && fabsf((float)sum) > fabs(sum))
        sum = nextafterf((float)sum, 0);
    return from_real(sum, type);
}

static void multiply_matrices(Warp *warp, const Instruction *in)
{
    double left[MOST_ROWS][MOST_DEPTH] = {0}, right[COLUMNS][MOST_DEPTH] = {0};
    int sums = in->rows / 4;
    const int *next = in->operands + sums;
    Type type = in->types[0];
    gather(warp, &next, in->types[1], in->rows, in->depth, left);
    gather(warp, &next, in->types[2], COLUMNS, in->depth, right);
    for (int i = 0; i < sums; i++) {
        for (int lane = 0; lane < LANES; lane++) {
            uint64_t bits = warp->registers[next[i]][lane];
            double sum = type.kind == 's' ? (int32_t)bits : as_real(bits, type);
            for (int k = 0; k < in->depth; k++)
                sum = fma(left[i / 2 * 8 + lane / 4][k], right[lane % 4 * 2 + i % 2][k], sum);
            warp->registers[in->operands[i]][lane] = rounded_sum(sum, type);
        }
    }
}

void cooperate(Warp *warp, const Instruction *in)
{
    if (in->mnemonic == DO_shfl)
        shuffle(warp, in);
    else if (in->mnemonic == DO_vote)
        vote(warp, in);
    else if (warp->live != UINT32_MAX)
        fault(warp->program, in, "a warp without all its lanes");
    else
        (in->mnemonic == DO_mma ? multiply_matrices : load_matrices)(warp, in);
}
