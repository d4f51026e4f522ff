/* libFuzzer target: reads the input as a .npy of several element types. Whatever is accepted must
 * come back the same after being written and read again. */
#include "driver/data/data.h"

#include <stdlib.h>
#include <string.h>

#define NUMBER(scalar_, size_, count_)                                                             \
    {                                                                                              \
        .size = (size_) * (count_), .alignment = (size_), .scalar = (scalar_), .count = (count_),  \
        .name = #scalar_                                                                           \
    }

static const DataType NUMBERS[] = {NUMBER(SCALAR_FLOAT, 4, 1), NUMBER(SCALAR_HALF, 2, 2),
                                   NUMBER(SCALAR_FIXED, 1, 4), NUMBER(SCALAR_LONG, 8, 1),
                                   NUMBER(SCALAR_BOOL, 1, 1)};
static Field inner_fields[] = {{"x", &NUMBERS[0], 0}};
static const DataType INNER = {.kind = DATA_STRUCT, .size = 4, .fields = {inner_fields, 1, 1}};
static const DataType PAIR = {.kind = DATA_ARRAY, .size = 8, .count = 2, .element = &INNER};
static Field outer_fields[] = {{"a", &NUMBERS[4], 0}, {"b", &PAIR, 4}};
static const DataType OUTER = {.kind = DATA_STRUCT, .size = 12, .fields = {outer_fields, 2, 2}};

static void check_round_trip(const DataFile *original, const Elements *elements)
{
    char *bytes = NULL;
    DataFile file = {original->arena, .buffers = original->buffers};
    file.output = open_memstream(&bytes, &file.size);
    write_npy(&file, elements);
    fclose(file.output);
    file.bytes = (unsigned char *)bytes;
    Elements again = {.type = elements->type};
    size_t count = shape_count(&elements->shape);
    if (!read_npy(&file, &again) || shape_count(&again.shape) != count ||
        memcmp(again.bytes, elements->bytes, count * (size_t)again.type->size) != 0)
        abort();
    free(bytes);
}

int LLVMFuzzerTestOneInput(const unsigned char *bytes, size_t size)
{
    for (int i = 0; i <= COUNT_OF(NUMBERS); i++) {
        Buffers buffers = {0};
        DataFile file = {arena_create(), &buffers, .bytes = bytes, .size = size};
        Elements elements = {.type = i < COUNT_OF(NUMBERS) ? &NUMBERS[i] : &OUTER};
        if (read_npy(&file, &elements))
            check_round_trip(&file, &elements);
        else if (!file.fault)
            abort();
        buffers_free(&buffers);
        arena_destroy(file.arena);
    }
    return 0;
}
