/* Brook's streamPrint, streamGatherOp, streamScatterOp and aligned memory. The stream operations
 * are serial by definition, so they work on copies in host memory, and a `reduce` function is
 * applied by reducing a stream of two elements. */
#include "numbers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BROOK_ALIGNMENT = 32 };

void *sk_host_malloc(size_t size)
{
    void *memory = NULL;
    return posix_memalign(&memory, BROOK_ALIGNMENT, size ? size : 1) ? NULL : memory;
}

void *sk_host_calloc(size_t count, size_t size)
{
    void *memory = size && count > SIZE_MAX / size ? NULL : sk_host_malloc(count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

/* Only realloc knows the old size, so it moves the bytes first. The aligned block is taken before
 * that, so that a failure leaves `memory` as it was. */
void *sk_host_realloc(void *memory, size_t size)
{
    void *aligned = sk_host_malloc(size);
    void *resized = aligned ? realloc(memory, size ? size : 1) : NULL;
    if (!resized || (uintptr_t)resized % BROOK_ALIGNMENT == 0) {
        free(aligned);
        return resized;
    }
    memcpy(aligned, resized, size);
    free(resized);
    return aligned;
}

void sk_host_free(void *memory)
{
    free(memory);
}

/* A stream's elements in host memory. */
typedef struct {
    const sk_stream *stream;
    sk_type type;
    size_t size;
    int64_t count;
    char *bytes;
} Copy;

static sk_status fetch(Copy *copy, const char *operation, const sk_stream *stream)
{
    if (!stream)
        return sk_report_error(SK_ERROR_ARGUMENT, "%s: a stream is NULL", operation);
    *copy =
        (Copy){.stream = stream, .type = sk_stream_type(stream), .count = sk_stream_count(stream)};
    copy->size = sk_type_size(copy->type);
    copy->bytes = calloc((size_t)copy->count + 1, copy->size);
    if (!copy->bytes)
        return sk_report_error(SK_ERROR_MEMORY, "%s: out of host memory", operation);
    return sk_stream_write(stream, copy->bytes);
}

static char *element(const Copy *copy, int64_t position)
{
    return copy->bytes + (size_t)position * copy->size;
}

static void print_numbers(sk_type type, const void *bytes, const char **separator)
{
    Numbers numbers = load_numbers(type, bytes);
    for (int i = 0; i < numbers.count; i++) {
        double number = (double)numbers.component[i];
        fputs(*separator, stdout);
        *separator = ", ";
        if (isfinite(number))
            printf("%3.2f", fabs(number) < 1e-6 ? 0 : number);
        else
            fputs(isnan(number) ? "NaN" : "inf", stdout);
    }
}

static void print_data(const sk_data_type *type, const char *bytes, const char **separator)
{
    if (type->kind == SK_DATA_NUMBER) {
        print_numbers(sk_type_of(type), bytes, separator);
        return;
    }
    for (int32_t i = 0; i < type->count; i++)
        if (type->kind == SK_DATA_ARRAY)
            print_data(type->element, bytes + (ptrdiff_t)i * type->element->size, separator);
        else
            print_data(type->fields[i].type, bytes + type->fields[i].offset, separator);
}

/* The struct of that name, else one of that size, else NULL. */
static const sk_data_type *find_layout(const sk_entry *const *entries, sk_type type)
{
    const sk_data_type *same_size = NULL;
    for (; *entries; entries++)
        for (int32_t i = 0; i < (*entries)->parameter_count; i++) {
            const sk_data_type *candidate = (*entries)->parameters[i].type;
            if (sk_type_of(candidate) == type)
                return candidate;
            if (candidate->kind == SK_DATA_STRUCT && (size_t)candidate->size == sk_type_size(type))
                same_size = candidate;
        }
    return same_size;
}

static void print_element(const Copy *copy, const sk_data_type *layout, const char *bytes)
{
    bool is_scalar = component_count(copy->type) == 1;
    const char *separator = is_scalar ? "" : "{";
    if (component_count(copy->type))
        print_numbers(copy->type, bytes, &separator);
    else if (layout)
        print_data(layout, bytes, &separator);
    else /* Brook's structs hold only floats. */
        for (size_t i = 0; i < copy->size / sizeof(float); i++)
            print_numbers(SK_FLOAT, bytes + i * sizeof(float), &separator);
    fputs(is_scalar ? " " : "}", stdout);
}

sk_status sk_host_print(const sk_entry *const *entries, const sk_stream *stream)
{
    Copy copy = {0};
    sk_status status = fetch(&copy, "streamPrint", stream);
    const sk_data_type *layout = status == SK_OK ? find_layout(entries, copy.type) : NULL;
    for (int64_t i = 0; status == SK_OK && i < copy.count; i++) {
        print_element(&copy, layout, element(&copy, i));
        if ((i + 1) % sk_stream_extent(stream, sk_stream_rank(stream) - 1) == 0)
            putchar('\n');
    }
    free(copy.bytes);
    return status;
}

typedef struct {
    const char *name;
    sk_host_operator operation;
    const sk_entry *reduction;
    Copy target, index, source;
    sk_stream *pair;
} Serial;

/* The nearest element, a tie the lower, clamped to the edge. */
static int64_t nearest(long double position, int64_t extent)
{
    if (!(position > 0))
        return 0;
    return position >= (long double)(extent - 1) ? extent - 1 : (int64_t)ceill(position - 0.5L);
}

/* Where element `p` of the index points. A scalar counts elements in row-major order. */
static int64_t source_position(const Serial *serial, int64_t p)
{
    Numbers index = load_numbers(serial->index.type, element(&serial->index, p));
    if (index.count == 1)
        return nearest(index.component[0], serial->source.count);
    int rank = sk_stream_rank(serial->source.stream);
    int64_t position = 0;
    for (int axis = 0; axis < rank; axis++) {
        int64_t extent = sk_stream_extent(serial->source.stream, axis);
        position = position * extent + nearest(index.component[rank - 1 - axis], extent);
    }
    return position;
}

static sk_status fill_element(sk_stream *stream, int x, const char *bytes)
{
    return sk_stream_read(
        sk_domain(SK_HOST_SPACE, stream, (sk_int4){.x = x}, (sk_int4){.x = x + 1}), bytes);
}

static sk_status reduce_pair(Serial *serial, char *accumulator, const char *operand)
{
    sk_status status = fill_element(serial->pair, 0, accumulator);
    if (status == SK_OK)
        status = fill_element(serial->pair, 1, operand);
    bool is_result_first = serial->reduction->parameters[0].kind == SK_PARAMETER_RESULT;
    void *arguments[2];
    arguments[is_result_first] = serial->pair;
    arguments[!is_result_first] = accumulator;
    return status == SK_OK ? sk_invoke(serial->reduction, arguments) : status;
}

static sk_status fold(Serial *serial, char *accumulator, const char *operand)
{
    sk_host_operator operation = serial->operation;
    if (operation == SK_HOST_REDUCTION)
        return reduce_pair(serial, accumulator, operand);
    if (operation == SK_HOST_ASSIGN)
        memmove(accumulator, operand, serial->source.size);
    if (operation == SK_HOST_ASSIGN || operation == SK_HOST_KEEP)
        return SK_OK;
    Numbers left = load_numbers(serial->source.type, accumulator);
    Numbers right = load_numbers(serial->source.type, operand);
    for (int i = 0; i < left.count; i++)
        if (operation == SK_HOST_MULTIPLY)
            left.component[i] *= right.component[i];
        else
            left.component[i] += operation == SK_HOST_ADD ? right.component[i] : 1;
    store_numbers(serial->source.type, accumulator, &left);
    return SK_OK;
}

static const char *find_fault(const Serial *serial)
{
    if (serial->target.type != serial->source.type)
        return "the first and third streams have different element types";
    if (!component_count(serial->index.type))
        return "the index must hold numbers";
    if (serial->index.count != serial->target.count)
        return "the index must have the shape of the first stream";
    if (serial->target.count && !serial->source.count)
        return "the third stream is empty";
    return NULL;
}

static sk_status begin(Serial *serial, const sk_stream *target, const sk_stream *index,
                       const sk_stream *source)
{
    sk_status status = fetch(&serial->target, serial->name, target);
    if (status == SK_OK)
        status = fetch(&serial->index, serial->name, index);
    if (status == SK_OK)
        status = fetch(&serial->source, serial->name, source);
    if (status != SK_OK)
        return status;
    if (find_fault(serial))
        return sk_report_error(SK_ERROR_ARGUMENT, "%s: %s", serial->name, find_fault(serial));
    if (source == target) {
        free(serial->source.bytes);
        serial->source.bytes = serial->target.bytes;
    }
    return sk_stream_create(&serial->pair, sk_stream_context(target), serial->source.type, 1,
                            (const int64_t[]){2});
}

static sk_status finish(Serial *serial, sk_status status, sk_stream *target)
{
    if (status == SK_OK)
        status = sk_stream_read(target, serial->target.bytes);
    if (serial->source.bytes != serial->target.bytes)
        free(serial->source.bytes);
    free(serial->target.bytes);
    free(serial->index.bytes);
    sk_stream_release(serial->pair);
    return status;
}

sk_status sk_host_gather(sk_stream *target, const sk_stream *index, sk_stream *source,
                         sk_host_operator operation, const sk_entry *reduction)
{
    Serial serial = {.name = "streamGatherOp", .operation = operation, .reduction = reduction};
    sk_status status = begin(&serial, target, index, source);
    for (int64_t p = 0; status == SK_OK && p < serial.target.count; p++) {
        char *picked = element(&serial.source, source_position(&serial, p));
        memmove(element(&serial.target, p), picked, serial.source.size);
        status = fold(&serial, picked, picked);
    }
    if (status == SK_OK && operation != SK_HOST_KEEP)
        status = sk_stream_read(source, serial.source.bytes);
    return finish(&serial, status, target);
}

sk_status sk_host_scatter(sk_stream *target, const sk_stream *index, const sk_stream *source,
                          sk_host_operator operation, const sk_entry *reduction)
{
    Serial serial = {.name = "streamScatterOp", .operation = operation, .reduction = reduction};
    sk_status status = begin(&serial, target, index, source);
    for (int64_t p = 0; status == SK_OK && p < serial.target.count; p++)
        status = fold(&serial, element(&serial.target, p),
                      element(&serial.source, source_position(&serial, p)));
    return finish(&serial, status, target);
}
