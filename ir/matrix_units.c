#include "ir/matrix_units.h"

const FormatInfo MATRIX_FORMATS[] = {
    [FORMAT_F16] = {"f16", "f32", 2, IR_I32, IR_F32},
    [FORMAT_BF16] = {"bf16", "f32", 2, IR_I32, IR_F32},
    [FORMAT_TF32] = {"tf32", "f32", 1, IR_I32, IR_F32},
    [FORMAT_F64] = {"f64", "f64", 1, IR_F64, IR_F64},
    [FORMAT_S8] = {"s8", "s32", 4, IR_I32, IR_I32},
    [FORMAT_U8] = {"u8", "s32", 4, IR_I32, IR_I32},
};

/* sm_80 has a unit for doubles too, but only sm_90's is known to give the bits of a plain loop. */
// clang-format off
static const MatrixUnit UNITS[] = {
    {FORMAT_F16,  FORMAT_F16,  2, 2, 80},
    {FORMAT_F16,  FORMAT_F16,  2, 1, 75},
    {FORMAT_BF16, FORMAT_BF16, 2, 2, 80},
    {FORMAT_TF32, FORMAT_TF32, 2, 2, 80},
    {FORMAT_F64,  FORMAT_F64,  2, 2, 90},
    {FORMAT_S8,   FORMAT_S8,   2, 2, 80},
    {FORMAT_S8,   FORMAT_U8,   2, 2, 80},
    {FORMAT_U8,   FORMAT_S8,   2, 2, 80},
    {FORMAT_U8,   FORMAT_U8,   2, 2, 80},
    {FORMAT_S8,   FORMAT_S8,   1, 1, 75},
    {FORMAT_S8,   FORMAT_U8,   1, 1, 75},
    {FORMAT_U8,   FORMAT_S8,   1, 1, 75},
    {FORMAT_U8,   FORMAT_U8,   1, 1, 75},
};
// clang-format on

const MatrixUnit *next_matrix_unit(const MatrixUnit *previous, MatrixFormat rows,
                                   MatrixFormat columns)
{
    for (const MatrixUnit *u = previous ? previous + 1 : UNITS; u < UNITS + COUNT_OF(UNITS); u++)
        if (u->rows == rows && u->columns == columns)
            return u;
    return NULL;
}

MatrixProduct matrix_product_of(const Op *op)
{
    MatrixProduct p = {op->as.matrix.unit, op->as.matrix.height, op->as.matrix.width,
                       .rows = op->operands};
    p.columns = p.rows + (ptrdiff_t)p.height * STEP_BLOCKS;
    p.sums = p.columns + (ptrdiff_t)p.width * STEP_BLOCKS;
    return p;
}

Value **ir_matrix_product(Builder *b, MatrixProduct p)
{
    int sum_count = p.height * p.width * LANE_SUMS;
    Values operands = {0};
    for (int i = 0; i < p.height * STEP_BLOCKS; i++)
        LIST_PUSH(b->arena, operands, p.rows[i]);
    for (int i = 0; i < p.width * STEP_BLOCKS; i++)
        LIST_PUSH(b->arena, operands, p.columns[i]);
    for (int i = 0; i < sum_count; i++)
        LIST_PUSH(b->arena, operands, p.sums[i]);
    Attributes as = {0};
    as.matrix.unit = p.unit;
    as.matrix.height = p.height;
    as.matrix.width = p.width;
    return ir_emit(b, OP_MATRIX_PRODUCT, operands, &as, sum_count, p.sums[0]->type, 0)->results;
}

Value **ir_get_blocks(Builder *b, Value *array, Values indices, bool transposes)
{
    Values operands = {0};
    LIST_PUSH(b->arena, operands, array);
    LIST_EACH (index, indices)
        LIST_PUSH(b->arena, operands, *index);
    Attributes as = {0};
    as.number = transposes;
    return ir_emit(b, OP_GET_BLOCKS, operands, &as, 4 * indices.count, IR_I32, 0)->results;
}
