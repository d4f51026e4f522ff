/* Stream declarations, views and calls as host code writes them, over the public interface. */
#include "numbers.h"
#include "runtime/stream.h"

#include <stdlib.h>

sk_stream *sk_host_stream(sk_type type, const int64_t *extents)
{
    sk_stream *stream = NULL;
    sk_stream_create(&stream, NULL, type, (int)extents[0], extents + 1);
    return stream;
}

void sk_host_release(sk_stream *const *stream)
{
    sk_stream_release(*stream);
}

void sk_host_keep_first(sk_stream **variable, sk_stream *made)
{
    sk_stream *none = NULL;
    if (!__atomic_compare_exchange_n(variable, &none, made, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE))
        sk_stream_release(made);
}

sk_stream *sk_host_hold(sk_stream **slot, const sk_stream *stream)
{
    sk_stream *held = sk_stream_retain((sk_stream *)stream);
    /* A view in an sk_view_space cannot be retained, so it is taken again. */
    if (stream && stream->references == 0) {
        const int32_t *extent = stream->is.view.extent;
        sk_stream_domain(&held, stream, (sk_int4){0},
                         sk_make_int4(extent[0], extent[1], extent[2], extent[3]));
    }
    sk_stream_release(*slot);
    *slot = held;
    return held;
}

sk_stream *sk_host_table(sk_stream **slot, uint8_t ushort_as, sk_type type, const int64_t *extents,
                         const void *array)
{
    static const sk_type MEANINGS[] = {SK_USHORT, SK_HALF, SK_BFLOAT16};
    *slot = sk_host_stream(type == SK_USHORT ? MEANINGS[ushort_as] : type, extents);
    return *slot && sk_stream_read(*slot, array) == SK_OK ? *slot : NULL;
}

/* A scalar bound serves every component. */
static bool read_bound(sk_host_value value, int width, sk_float4 *bound)
{
    Numbers numbers = load_numbers(value.type, value.bytes);
    for (int i = 1; numbers.count == 1 && i < width; i++)
        numbers.component[i] = numbers.component[0];
    store_numbers(SK_FLOAT4, bound, &numbers);
    if (numbers.count == 1 || numbers.count >= width)
        return true;
    sk_report_error(SK_ERROR_ARGUMENT, "iter: a bound has %d components, but the element has %d",
                    numbers.count, width);
    return false;
}

sk_stream *sk_host_iterator(sk_type type, const int64_t *extents, sk_host_value lo,
                            sk_host_value hi)
{
    sk_stream *stream = NULL;
    sk_float4 first, end;
    int width = component_count(type);
    if (read_bound(lo, width, &first) && read_bound(hi, width, &end))
        sk_stream_iterator(&stream, type, (int)extents[0], extents + 1, first, end);
    return stream;
}

static bool read_corner(sk_host_value value, int rank, sk_int4 *corner)
{
    Numbers numbers = load_numbers(value.type, value.bytes);
    if (numbers.count < rank) {
        sk_report_error(SK_ERROR_ARGUMENT,
                        "domain: a corner has %d component%s, but the stream has %d axes",
                        numbers.count, numbers.count == 1 ? "" : "s", rank);
        return false;
    }
    for (int i = 0; i < numbers.count; i++)
        if (!(numbers.component[i] >= INT32_MIN && numbers.component[i] <= INT32_MAX)) {
            sk_report_error(SK_ERROR_ARGUMENT, "domain: the corner %.0f is out of range",
                            (double)numbers.component[i]);
            return false;
        }
    store_numbers(SK_INT4, corner, &numbers);
    return true;
}

sk_stream *sk_host_domain(sk_view_space *space, const sk_stream *stream, sk_host_value lo,
                          sk_host_value hi)
{
    sk_int4 first, end;
    int rank = stream ? sk_stream_rank(stream) : 0;
    if (!read_corner(lo, rank, &first) || !read_corner(hi, rank, &end))
        return NULL;
    return sk_domain(space, stream, first, end);
}

sk_stream *sk_host_reshape(sk_view_space *space, const sk_stream *stream, const int64_t *extents)
{
    return sk_reshape(space, stream, (int)extents[0], extents + 1);
}

sk_stream *sk_host_transpose(sk_view_space *space, const sk_stream *stream, const int64_t *axes)
{
    int order[4];
    for (int i = 0; i < axes[0]; i++)
        order[i] = axes[1 + i] == (int)axes[1 + i] ? (int)axes[1 + i] : -1;
    return sk_transpose(space, stream, (int)axes[0], order);
}

/* A result on its way to a variable of another number type. */
typedef struct {
    const sk_host_place *place;
    sk_type type;
    sk_double4 bytes;
} Conversion;

static bool is_same_in_c(sk_type result, sk_type variable)
{
    if (!component_count(result) && !component_count(variable))
        return sk_type_size(result) == sk_type_size(variable);
    return result == variable ||
           ((result == SK_HALF || result == SK_BFLOAT16) && variable == SK_USHORT) ||
           (result == SK_FIXED && variable == SK_UCHAR);
}

static sk_status place_result(const sk_entry *entry, const sk_parameter *parameter, void **argument,
                              Conversion *conversion)
{
    const sk_host_place *place = *argument;
    sk_type type = sk_type_of(parameter->type);
    if (!place->stream && is_same_in_c(type, place->type)) {
        *argument = place->variable;
    } else if (component_count(type) && component_count(type) == component_count(place->type)) {
        *conversion = (Conversion){.place = place, .type = type};
        *argument = &conversion->bytes;
    } else {
        return sk_report_error(SK_ERROR_ARGUMENT,
                               "%s: the argument for '%s' is not a variable "
                               "of its type",
                               entry->name, parameter->declaration);
    }
    return SK_OK;
}

sk_status sk_host_invoke(const sk_entry *entry, const sk_entry *to_stream, void **arguments)
{
    int count = entry->parameter_count;
    Conversion conversions[count + 1];
    for (int i = 0; i < count; i++) {
        conversions[i].place = NULL;
        if (entry->parameters[i].kind != SK_PARAMETER_RESULT)
            continue;
        const sk_host_place *place = arguments[i];
        if (place->stream && to_stream) {
            arguments[i] = place->stream;
            return sk_invoke(to_stream, arguments);
        }
        sk_status status =
            place_result(entry, &entry->parameters[i], &arguments[i], &conversions[i]);
        if (status != SK_OK)
            return status;
    }
    sk_status status = sk_invoke(entry, arguments);
    for (int i = 0; i < count && status == SK_OK; i++)
        if (conversions[i].place) {
            Numbers numbers = load_numbers(conversions[i].type, &conversions[i].bytes);
            store_numbers(conversions[i].place->type, conversions[i].place->variable, &numbers);
        }
    return status;
}
