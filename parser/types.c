/* Types are laid out by the rules that C has on every 64-bit host. */
#include "parser/types.h"

#include <string.h>

static const struct {
    const char *name, *stdint_name;
    int bytes;
} SCALARS[SCALAR_KINDS] = {
    {"bool", "_Bool", 1},    {"char", "int8_t", 1},     {"uchar", "uint8_t", 1},
    {"short", "int16_t", 2}, {"ushort", "uint16_t", 2}, {"int", "int32_t", 4},
    {"uint", "uint32_t", 4}, {"long", "int64_t", 8},    {"ulong", "uint64_t", 8},
    {"float", "", 4},        {"double", "", 8},         {"half", "", 2},
    {"fixed", "", 1},        {"shortfixed", "", 2},     {"bfloat16", "", 2},
};

static void define_matrix(Types *types, Scalar scalar, int rows, int columns)
{
    static const char *const ROWS[] = {"row0", "row1", "row2", "row3"};
    DataType *matrix = (DataType *)matrix_type(types, scalar, rows, columns);
    *matrix = (DataType){
        .kind = DATA_STRUCT,
        .scalar = scalar,
        .name = arena_format(types->arena, "%s%dx%d", SCALARS[scalar].name, rows, columns),
        .is_matrix = true};
    for (int row = 0; row < rows && row < COUNT_OF(ROWS); row++)
        add_field(types, matrix, ROWS[row], number_type(types, scalar, columns));
    finish_struct(matrix);
}

Types *types_create(Arena *arena)
{
    Types *types = NEW(arena, Types);
    types->arena = arena;
    for (int scalar = 0; scalar < SCALAR_KINDS; scalar++)
        for (int width = 1; width <= WIDTH_LIMIT; width++) {
            const char *name = SCALARS[scalar].name, *gap = scalar == SCALAR_BFLOAT16 ? "_" : "";
            types->numbers[scalar][width - 1] = (DataType){
                .kind = DATA_NUMBER,
                .size = SCALARS[scalar].bytes * width,
                .alignment = SCALARS[scalar].bytes,
                .scalar = (Scalar)scalar,
                .count = width,
                .name = width == 1 ? name : arena_format(arena, "%s%s%d", name, gap, width),
                .scalar_count = width,
                .slot_count = width,
            };
        }
    for (int rows = 2; rows <= WIDTH_LIMIT; rows++)
        for (int columns = 2; columns <= WIDTH_LIMIT; columns++) {
            define_matrix(types, SCALAR_FLOAT, rows, columns);
            define_matrix(types, SCALAR_DOUBLE, rows, columns);
        }
    return types;
}

const DataType *matrix_type(const Types *types, Scalar scalar, int rows, int columns)
{
    return &types->matrices[scalar == SCALAR_DOUBLE][rows - 2][columns - 2];
}

int row_count(const DataType *matrix)
{
    return matrix->fields.count;
}

int column_count(const DataType *matrix)
{
    return matrix->fields.items[0].type->count;
}

int subscript_count(const DataType *type)
{
    return type->is_matrix ? row_count(type) : type->count;
}

const DataType *number_type(const Types *types, Scalar scalar, int width)
{
    return &types->numbers[scalar][width - 1];
}

const DataType *array_type(Types *types, const DataType *element, int count)
{
    Map *by_count = map_get(&types->arrays, element);
    if (!by_count) {
        by_count = NEW(types->arena, Map);
        map_set(types->arena, &types->arrays, element, by_count);
    }
    const void *key = integer_key(count);
    DataType *type = map_get(by_count, key);
    if (type)
        return type;
    type = NEW(types->arena, DataType);
    *type = (DataType){
        .kind = DATA_ARRAY,
        .size = element->size * count,
        .alignment = element->alignment,
        .count = count,
        .element = element,
        .scalar_count = element->scalar_count * count,
        .slot_count = element->slot_count,
        .depth = element->depth + 1,
        .has_array = true,
    };
    map_set(types->arena, by_count, key, type);
    return type;
}

const void *integer_key(int64_t integer)
{
    const void *key;
    uintptr_t bits = (uintptr_t)integer;
    memcpy((void *)&key, &bits, sizeof key);
    return key;
}

static int round_up(int size, int alignment)
{
    return (size + alignment - 1) / alignment * alignment;
}

void add_field(Types *types, DataType *record, const char *name, const DataType *type)
{
    int offset = round_up(record->size, type->alignment);
    LIST_PUSH(types->arena, record->fields,
              (Field){name, type, offset, record->scalar_count, record->slot_count});
    record->size = offset + type->size;
    record->scalar_count += type->scalar_count;
    record->slot_count += type->slot_count;
    record->has_array |= type->has_array;
    if (type->depth >= record->depth)
        record->depth = type->depth + 1;
}

void finish_struct(DataType *record)
{
    record->alignment = 1;
    LIST_EACH (field, record->fields)
        if (field->type->alignment > record->alignment)
            record->alignment = field->type->alignment;
    record->size = round_up(record->size, record->alignment);
}

static bool is_width(char digit)
{
    return digit >= '2' && digit <= '4';
}

const DataType *predefined_type(const Types *types, const char *name)
{
    if (strcmp(name, "size_t") == 0)
        return number_type(types, SCALAR_ULONG, 1);
    const char *short_name = strncmp(name, "sk_", 3) == 0 ? name + 3 : name;
    for (int scalar = 0; scalar < SCALAR_KINDS; scalar++) {
        if (strcmp(name, SCALARS[scalar].stdint_name) == 0)
            return number_type(types, (Scalar)scalar, 1);
        size_t length = strlen(SCALARS[scalar].name);
        if (strncmp(short_name, SCALARS[scalar].name, length) != 0)
            continue;
        const char *width = short_name + length;
        for (int count = 1; count <= WIDTH_LIMIT; count++)
            if (strcmp(short_name, number_type(types, (Scalar)scalar, count)->name) == 0)
                return number_type(types, (Scalar)scalar, count);
        if ((scalar == SCALAR_FLOAT || scalar == SCALAR_DOUBLE) && is_width(width[0]) &&
            width[1] == 'x' && is_width(width[2]) && !width[3])
            return matrix_type(types, (Scalar)scalar, width[0] - '0', width[2] - '0');
    }
    return NULL;
}

const char *type_text(const Types *types, const DataType *type)
{
    const char *dimensions = "";
    for (; type->kind == DATA_ARRAY; type = type->element)
        dimensions = arena_format(types->arena, "%s[%d]", dimensions, type->count);
    if (type->name)
        return arena_format(types->arena, "%s%s", type->name, dimensions);
    return arena_format(types->arena, "struct %s%s", type->tag ? type->tag : "(unnamed)",
                        dimensions);
}

Scalar loaded_scalar(Scalar scalar)
{
    return scalar > SCALAR_DOUBLE ? SCALAR_FLOAT : scalar;
}

const DataType *loaded_type(const Types *types, const DataType *type)
{
    return type->kind == DATA_NUMBER ? number_type(types, loaded_scalar(type->scalar), type->count)
                                     : type;
}

Scalar promoted_scalar(Scalar scalar)
{
    return scalar < SCALAR_INT ? SCALAR_INT : loaded_scalar(scalar);
}

/* From int up, Scalar lists the types in the order in which they win. */
Scalar common_scalar(Scalar left, Scalar right)
{
    left = promoted_scalar(left);
    right = promoted_scalar(right);
    return left > right ? left : right;
}

bool is_real_scalar(Scalar scalar)
{
    return scalar >= SCALAR_FLOAT;
}

bool is_unsigned_scalar(Scalar scalar)
{
    return scalar == SCALAR_UCHAR || scalar == SCALAR_USHORT || scalar == SCALAR_UINT ||
           scalar == SCALAR_ULONG;
}

int scalar_bytes(Scalar scalar)
{
    return SCALARS[scalar].bytes;
}

int64_t wrap_to_scalar(Scalar scalar, int64_t value)
{
    switch (scalar) {
    case SCALAR_BOOL: return value != 0;
    case SCALAR_CHAR: return (int8_t)value;
    case SCALAR_UCHAR: return (uint8_t)value;
    case SCALAR_SHORT: return (int16_t)value;
    case SCALAR_USHORT: return (uint16_t)value;
    case SCALAR_INT: return (int32_t)value;
    case SCALAR_UINT: return (uint32_t)value;
    default: return value;
    }
}

bool loads_alike(const DataType *left, const DataType *right)
{
    if (left->kind != right->kind || left->kind == DATA_STRUCT || left->count != right->count)
        return left == right;
    if (left->kind == DATA_ARRAY)
        return loads_alike(left->element, right->element);
    return loaded_scalar(left->scalar) == loaded_scalar(right->scalar);
}
