/* Matrix units. */
#include "backends/ptx/writer.h"
#include "ir/matrix_units.h"

static void append(Writer *w, const char **list, const char *name)
{
    *list = *list ? arena_format(w->arena, "%s, %s", *list, name) : name;
}

/* The unit's instruction at these blocks. Its first operand runs down the rows, then along the sum.
 * The results hold the sums from the second instruction along the sum on. */
static void write_unit(Writer *w, const Op *op, int row, int column, int depth)
{
    MatrixProduct p = matrix_product_of(op);
    const MatrixUnit *unit = p.unit;
    const char *rows = NULL, *columns = NULL, *before = NULL, *after = NULL;
    for (int d = depth; d < depth + unit->depth; d++) {
        for (int i = row; i < row + unit->height; i++)
            append(w, &rows, in_register(w, p.rows[i * STEP_BLOCKS + d]));
        append(w, &columns, in_register(w, p.columns[column * STEP_BLOCKS + d]));
    }
    for (int i = 0; i < unit->height * LANE_SUMS; i++) {
        int at = ((row + i / LANE_SUMS) * p.width + column) * LANE_SUMS + i % LANE_SUMS;
        append(w, &before, in_register(w, depth ? op->results[at] : p.sums[at]));
        append(w, &after, operand(w, op->results[at]));
    }
    const FormatInfo *format = &MATRIX_FORMATS[unit->rows];
    instruction(w, "mma.sync.aligned.m%dn%dk%d.row.col.%s.%s.%s.%s {%s}, {%s}, {%s}, {%s}",
                unit->height * BLOCK_SIDE, BLOCK_SIDE, unit->depth * BLOCK_WORDS * format->per_word,
                format->sum_name, format->name, MATRIX_FORMATS[unit->columns].name,
                format->sum_name, after, rows, columns, before);
}

void write_matrix_product(Writer *w, const Op *op)
{
    MatrixProduct p = matrix_product_of(op);
    for (int depth = 0; depth < STEP_BLOCKS; depth += p.unit->depth)
        for (int row = 0; row < p.height; row += p.unit->height)
            for (int column = 0; column < p.width; column++)
                write_unit(w, op, row, column, depth);
}

void write_get_blocks(Writer *w, const Op *op)
{
    for (int i = 1; i < op->operand_count; i++) {
        const char *blocks = NULL, *address = element_address(w, op->operands[0], op->operands[i]);
        for (int k = 0; k < 4; k++)
            append(w, &blocks, operand(w, op->results[4 * (i - 1) + k]));
        instruction(w, "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 {%s}, %s",
                    op->as.number ? ".trans" : "", blocks, address);
    }
}

/* Bytes beyond the source's size are zeros, as from a load whose guard fails. */
void write_copy_later(Writer *w, const Op *op)
{
    const char *target = element_address(w, op->operands[2], op->operands[3]), *size = "16";
    if (!is_integer_constant(op->operands[ACCESS_GUARD], 1)) {
        size = temporary(w, IR_I32);
        instruction(w, "selp.b32 %s, 16, 0, %s", size, operand(w, op->operands[ACCESS_GUARD]));
    }
    instruction(w, "cp.async.cg.shared.global %s, [%s+%d], 16, %s", target,
                operand(w, op->operands[0]), op->as.number, size);
}
