/* NumPy's .npy files. Reading first works out, from the two types, a list of moves that convert one
 * element, then applies it to each; where nothing changes, the file's bytes are used as they lie.
 */
#include "driver/data/npy_header.h"

#include <string.h>

/* `count` neighbouring numbers. */
typedef struct {
    size_t from, to, count;
    NumberFormat format;
    const DataType *type;
} Move;

typedef struct {
    DataFile *file;
    LIST(Move) moves;
} Plan;

static bool plan_record(Plan *plan, const NpyType *record, size_t from, const DataType *type,
                        size_t to);

static bool plan_field(Plan *plan, const NpyField *field, size_t from, const DataType *type,
                       size_t to)
{
    size_t count = 1, held = field->count * (field->type->is_complex ? 2 : 1);
    for (; type->kind == DATA_ARRAY; type = type->element)
        count *= (size_t)type->count;
    if (field->type->is_record != (type->kind == DATA_STRUCT))
        return data_fault(plan->file, "its field '%s' cannot become %s", field->name,
                          data_type_name(type));
    if (type->kind == DATA_NUMBER)
        count *= (size_t)type->count;
    if (held != count)
        return data_fault(plan->file, "its field '%s' holds %zu values, where the struct has %zu",
                          field->name, held, count);
    if (type->kind == DATA_NUMBER)
        LIST_PUSH(plan->file->arena, plan->moves,
                  (Move){from, to, count, field->type->format, type});
    for (size_t i = 0; type->kind == DATA_STRUCT && i < count; i++)
        if (!plan_record(plan, field->type, from + i * field->type->size, type,
                         to + i * (size_t)type->size))
            return false;
    return true;
}

static const NpyField *find_field(const NpyType *record, const char *name)
{
    LIST_EACH (field, record->fields)
        if (strcmp(field->name, name) == 0)
            return field;
    return NULL;
}

/* Fields pair up by name, or in order if no name is shared. */
static bool plan_record(Plan *plan, const NpyType *record, size_t from, const DataType *type,
                        size_t to)
{
    bool is_in_order = record->fields.count == type->fields.count;
    LIST_EACH (field, type->fields)
        is_in_order = is_in_order && !find_field(record, field->name);
    if (is_in_order)
        plan->file->notice =
            "its fields have other names than the struct's, and are taken in order";
    for (int i = 0; i < type->fields.count; i++) {
        const Field *field = &type->fields.items[i];
        const NpyField *source =
            is_in_order ? &record->fields.items[i] : find_field(record, field->name);
        if (!source)
            return data_fault(plan->file, "its records have no field '%s', which %s needs",
                              field->name, data_type_name(type));
        if (!plan_field(plan, source, from + source->offset, field->type,
                        to + (size_t)field->offset))
            return false;
    }
    return true;
}

static bool plan_element(Plan *plan, const NpyType *source, const DataType *type)
{
    if (source->is_record && type->kind == DATA_STRUCT)
        return plan_record(plan, source, 0, type, 0);
    if (source->is_record)
        return data_fault(plan->file, "it holds records, not %s", data_type_name(type));
    if (type->kind != DATA_NUMBER)
        return data_fault(plan->file, "it holds plain numbers, but a stream of %s needs records",
                          data_type_name(type));
    if (source->is_complex && type->count != 2)
        return data_fault(plan->file, "it holds complex numbers, which only a vector of 2 takes");
    LIST_PUSH(plan->file->arena, plan->moves,
              (Move){0, 0, (size_t)type->count, source->format, type});
    return true;
}

static const char *tuple_text(Arena *arena, int rank, const int64_t *extents)
{
    const char *text = "(";
    for (int axis = 0; axis < rank; axis++)
        text = arena_format(arena, "%s%s%lld", text, axis ? ", " : "", (long long)extents[axis]);
    return arena_format(arena, "%s%s)", text, rank == 1 ? "," : "");
}

static bool find_shape(DataFile *file, const NpyHeader *header, const DataType *type, Shape *shape)
{
    const char *text = tuple_text(file->arena, header->rank, header->extents);
    int rank = header->rank;
    if (type->kind == DATA_NUMBER && type->count > 1 && !header->type->is_complex) {
        if (rank == 0 || header->extents[rank - 1] != type->count)
            return data_fault(file, "its shape is %s, but %s needs a last axis of %d", text,
                              type->name, type->count);
        rank--;
    }
    if (rank > COUNT_OF(shape->extents))
        return data_fault(file, "its shape is %s, but a stream has at most 4 axes", text);
    *shape = (Shape){.rank = rank ? rank : 1, .extents = {1}};
    for (int axis = 0; axis < rank; axis++) {
        if (header->extents[axis] > INT32_MAX)
            return data_fault(file, "its shape is %s, but each extent must be below 2^31", text);
        shape->extents[axis] = header->extents[axis];
    }
    return true;
}

static const unsigned char *in_c_order(Arena *arena, const NpyHeader *header)
{
    size_t size = header->type->size, from = 0;
    size_t strides[NPY_MOST_AXES] = {0};
    int64_t position[NPY_MOST_AXES] = {0};
    unsigned char *bytes = arena_allocate(arena, header->count * size);
    for (int axis = 0; axis < header->rank; axis++)
        strides[axis] = axis ? strides[axis - 1] * (size_t)header->extents[axis - 1] : size;
    for (size_t i = 0; i < header->count; i++) {
        memcpy(bytes + i * size, header->data + from, size);
        for (int axis = header->rank; axis-- > 0;) {
            from += strides[axis];
            if (++position[axis] < header->extents[axis])
                break;
            from -= strides[axis] * (size_t)position[axis];
            position[axis] = 0;
        }
    }
    return bytes;
}

/* A bool is never copied, since the file's byte might be neither 0 nor 1. */
static bool is_copy(const Move *move)
{
    NumberFormat target = format_of(move->type->scalar);
    return move->format.kind == target.kind && move->format.size == target.size &&
           !move->format.is_swapped && target.kind != NUMBER_BOOL && !target.is_bfloat;
}

static bool apply_move(DataFile *file, const Move *move, const unsigned char *from,
                       unsigned char *to)
{
    Scalar scalar = move->type->scalar;
    NumberFormat target = format_of(scalar);
    bool is_integer = target.kind != NUMBER_FLOAT && !is_fixed(scalar);
    for (size_t i = 0; i < move->count; i++, from += move->format.size, to += target.size) {
        Number number = load_number(move->format, from);
        if (!store_number(scalar, number, to)) {
            Text text = {0};
            print_number(&text, number);
            data_fault(file, "it holds %s, which does not fit %s", text.bytes, move->type->name);
            text_free(&text);
            return false;
        }
        if (is_integer && number.kind == NUMBER_FLOAT &&
            number_as_double(load_number(target, to)) != number.real)
            file->notice = "some of its values changed in becoming integers";
    }
    return true;
}

/* Floats into another floating or fixed type, the commonest change, need not go one by one. */
static bool convert_floats(DataFile *file, const Move *move, const unsigned char *data,
                           const Elements *elements)
{
    Scalar scalar = move->type->scalar;
    if (move->format.kind != NUMBER_FLOAT || move->format.size < 4 || move->format.is_swapped ||
        (format_of(scalar).kind != NUMBER_FLOAT && !is_fixed(scalar)) ||
        (uintptr_t)data % (size_t)move->format.size)
        return false;
    Pixels from = {move->format.size == 4 ? SCALAR_FLOAT : SCALAR_DOUBLE, 1,
                   .bytes = (unsigned char *)data};
    Pixels to = {scalar, 1, .bytes = elements->bytes};
    convert_pixels(&from, &to, shape_count(&elements->shape) * move->count, file->threads);
    return true;
}

/* A fault is left for reading to find. */
Pixels natural_npy_type(const DataFile *file, bool may_be_image)
{
    NpyHeader header = {0};
    DataFile copy = *file;
    Pixels type = {.channels = 1};
    if (!read_npy_header(&copy, &header) || header.type->is_record ||
        !find_scalar(header.type->format, &type.scalar))
        return (Pixels){0};
    if (type.scalar == SCALAR_UCHAR || type.scalar == SCALAR_USHORT)
        type.scalar = type.scalar == SCALAR_UCHAR ? SCALAR_FIXED : SCALAR_SHORTFIXED;
    if (header.type->is_complex)
        type.channels = 2;
    else if (may_be_image && header.rank == 3 && header.extents[2] >= 2 && header.extents[2] <= 4)
        type.channels = (int)header.extents[2];
    return type;
}

bool read_npy(DataFile *file, Elements *elements)
{
    NpyHeader header = {0};
    Plan plan = {.file = file};
    if (!read_npy_header(file, &header) || !plan_element(&plan, header.type, elements->type) ||
        !find_shape(file, &header, elements->type, &elements->shape))
        return false;
    const unsigned char *data =
        header.is_fortran_order ? in_c_order(file->arena, &header) : header.data;
    if (!header.type->is_record && is_copy(plan.moves.items) &&
        (uintptr_t)data % (size_t)elements->type->alignment == 0) {
        elements->bytes = (unsigned char *)data;
        return true;
    }
    size_t count = shape_count(&elements->shape), size = (size_t)elements->type->size;
    size_t source_size = count ? header.count / count * header.type->size : 0;
    elements->bytes = data_allocate(file, count * size);
    if (!elements->bytes)
        return false;
    if (header.type->is_record)
        memset(elements->bytes, 0, count * size); /* the padding */
    else if (!is_copy(plan.moves.items) && convert_floats(file, plan.moves.items, data, elements))
        return true;
    for (size_t i = 0; i < count; i++)
        LIST_EACH (move, plan.moves)
            if (!apply_move(file, move, data + i * source_size + move->from,
                            elements->bytes + i * size + move->to))
                return false;
    return true;
}

/* Appends the axes of arrays and vectors, and returns the type that is left. */
static const DataType *add_axes(const DataType *type, NpyHeader *shape)
{
    for (; type->kind == DATA_ARRAY; type = type->element) {
        if (shape->rank < NPY_MOST_AXES)
            shape->extents[shape->rank++] = 1;
        shape->extents[shape->rank - 1] *= type->count;
    }
    if (type->kind == DATA_NUMBER && type->count > 1)
        shape->extents[shape->rank++] = type->count;
    return type;
}

static void print_padding(Text *out, int size)
{
    if (size > 0)
        text_format(out, "('', '|V%d'), ", size);
}

static void print_dtype(Text *out, Arena *arena, const DataType *type)
{
    if (type->kind == DATA_NUMBER) {
        NumberFormat format = format_of(type->scalar);
        text_format(out, "'%c%c%d'", format.size > 1 ? '<' : '|', format.kind,
                    format.is_bfloat ? 4 : format.size);
        return;
    }
    int end = 0;
    text_put(out, "[");
    LIST_EACH (field, type->fields) {
        NpyHeader shape = {0};
        print_padding(out, field->offset - end);
        text_format(out, "('%s', ", field->name);
        print_dtype(out, arena, add_axes(field->type, &shape));
        if (shape.rank)
            text_format(out, ", %s", tuple_text(arena, shape.rank, shape.extents));
        text_put(out, "), ");
        end = field->offset + field->type->size;
    }
    print_padding(out, type->size - end);
    text_put(out, "]");
}

static bool has_bfloat16(const DataType *type)
{
    LIST_EACH (field, type->fields)
        if (has_bfloat16(field->type))
            return true;
    return type->kind == DATA_ARRAY ? has_bfloat16(type->element)
                                    : type->kind == DATA_NUMBER && type->scalar == SCALAR_BFLOAT16;
}

/* NumPy has no bfloat16, so each becomes the float of which it is the upper half. */
static void write_values(FILE *output, const DataType *type, const unsigned char *bytes,
                         size_t count)
{
    size_t size = (size_t)type->size;
    if (!has_bfloat16(type)) {
        fwrite(bytes, size, count, output);
    } else if (type->kind == DATA_ARRAY) {
        write_values(output, type->element, bytes, count * (size_t)type->count);
    } else if (type->kind == DATA_NUMBER) {
        for (size_t i = 0; i < count * size; i += 2)
            for (size_t k = 0; k < 4; k++)
                putc_unlocked(k < 2 ? 0 : bytes[i + k - 2], output);
    } else {
        for (; count; count--, bytes += size) {
            size_t end = 0;
            LIST_EACH (field, type->fields) {
                fwrite(bytes + end, 1, (size_t)field->offset - end, output);
                write_values(output, field->type, bytes + field->offset, 1);
                end = (size_t)field->offset + (size_t)field->type->size;
            }
            fwrite(bytes + end, 1, size - end, output);
        }
    }
}

bool write_npy(DataFile *file, const Elements *elements)
{
    enum { ALIGNMENT = 64, MAGIC_SIZE = 8 };
    NpyHeader shape = {.rank = elements->shape.rank};
    memcpy(shape.extents, elements->shape.extents, sizeof elements->shape.extents);
    Text header = {0};
    text_put(&header, "{'descr': ");
    print_dtype(&header, file->arena, add_axes(elements->type, &shape));
    text_format(&header, ", 'fortran_order': False, 'shape': %s, }",
                tuple_text(file->arena, shape.rank, shape.extents));
    int version = header.length + ALIGNMENT > UINT16_MAX ? 2 : 1;
    size_t length_size = version == 1 ? 2 : 4;
    while ((MAGIC_SIZE + length_size + header.length + 1) % ALIGNMENT)
        text_put(&header, " ");
    text_put(&header, "\n");
    fprintf(file->output, "\x93NUMPY%c%c", version, 0);
    fwrite(&header.length, length_size, 1, file->output);
    fputs(header.bytes, file->output);
    write_values(file->output, elements->type, elements->bytes, shape_count(&elements->shape));
    text_free(&header);
    return true;
}
