/* The functions of small matrices, whose scalars lie row by row. The builder shares equal minors.
 */
#include "ir/lower/lowering.h"

static Scalars transposed(Lowering *l, Scalars matrix, int rows, int columns)
{
    Scalars result = new_scalars(l, rows * columns);
    for (int i = 0; i < rows * columns; i++)
        result[i % columns * rows + i / columns] = matrix[i];
    return result;
}

static Scalars lower_product(Lowering *l, const Expr *call, Scalars left)
{
    const DataType *x = call->arguments.items[0]->type, *y = call->arguments.items[1]->type;
    int inner = subscript_count(y), rows = x->scalar_count / inner,
        columns = y->scalar_count / inner;
    Scalars right = transposed(l, lower_expression(l, call->arguments.items[1]), inner, columns);
    Scalars result = new_scalars(l, rows * columns);
    for (int i = 0; i < rows * columns; i++)
        result[i] =
            dot_product(l->b, left + i / columns * inner, right + i % columns * inner, inner);
    return result;
}

/* The determinant of the rows and columns whose bits are set, expanded along the first row. */
static Value *minor_of(Builder *b, Scalars matrix, int size, unsigned rows, unsigned columns)
{
    int row = __builtin_ctz(rows), taken = 0;
    unsigned below = rows & (rows - 1);
    Value *sum = NULL;
    for (int column = 0; column < size; column++) {
        if (!(columns >> column & 1))
            continue;
        Value *entry = matrix[row * size + column];
        if (!below)
            return entry;
        Value *rest = minor_of(b, matrix, size, below, columns & ~(1U << column));
        entry = taken++ % 2 ? ir_unary(b, OP_NEG, entry) : entry;
        sum = sum ? ir_ternary(b, OP_FMA, entry, rest, sum) : ir_mul(b, entry, rest);
    }
    return sum;
}

Scalars lower_matrix_function(Lowering *l, const Expr *call)
{
    const DataType *type = call->arguments.items[0]->type;
    Scalars matrix = lower_expression(l, call->arguments.items[0]);
    if (call->builtin->code == BUILTIN_MUL)
        return lower_product(l, call, matrix);
    int size = row_count(type);
    if (call->builtin->code == BUILTIN_TRANSPOSE)
        return transposed(l, matrix, size, column_count(type));
    unsigned all = (1U << size) - 1;
    Value *determinant = minor_of(l->b, matrix, size, all, all);
    Scalars result = new_scalars(l, call->type->scalar_count);
    result[0] = determinant;
    for (int i = 0; call->builtin->code == BUILTIN_INVERSE && i < size * size; i++) {
        int row = i / size, column = i % size;
        Value *cofactor = minor_of(l->b, matrix, size, all & ~(1U << column), all & ~(1U << row));
        cofactor = (row + column) % 2 ? ir_unary(l->b, OP_NEG, cofactor) : cofactor;
        result[i] = apply_operator(l, OPERATOR_DIVIDE, type->scalar, cofactor, determinant);
    }
    return result;
}
