/* Sorts streams of any type, as a call of an entry that is described on the spot to fit them. */
#include "runtime/sort_kernels.h"
#include "runtime/stream.h"
#include "runtime/types.h"

enum { KEYS, KEY_TYPE, VALUE_SIZE, VALUES, PARAMETER_COUNT };

static sk_function *kernel_for(int key_size, int key_type, int value_size)
{
    for (const SortKernel *kernel = SORT_KERNELS;; kernel++)
        if (kernel->key_size == key_size &&
            (kernel->key_type == key_type || kernel->key_type == SK_NO_TYPE) &&
            (kernel->value_size == value_size || kernel->value_size == ANY_SIZE))
            return kernel->run;
}

static void sort_views(sk_call *call, void *const *arguments)
{
    sk_view *keys = arguments[KEYS], none = EMPTY_VIEW;
    int32_t value_size = *(const int32_t *)arguments[VALUE_SIZE];
    sk_view *values = value_size ? arguments[VALUES] : &none;
    if (keys->rank != 1)
        sk_call_refuse(call, "streamSort: the keys must be 1-D, but have the shape %S", keys);
    else if (value_size && !have_same_shape(keys, values))
        sk_call_refuse(call, "streamSort: the keys have the shape %S, but the values %S", keys,
                       values);
    if (call->status != SK_OK || keys->extent[0] < 2)
        return;

    sk_view spare_keys = sk_call_temporary(call, 1, keys->extent, keys->element_size);
    sk_view spare_values = value_size ? sk_call_temporary(call, 1, keys->extent, value_size) : none;
    void *passed[] = {[SORT_KEYS] = keys,
                      [SORT_VALUES] = values,
                      [SORT_SPARE_KEYS] = &spare_keys,
                      [SORT_SPARE_VALUES] = &spare_values,
                      [SORT_KEY_TYPE] = arguments[KEY_TYPE],
                      [SORT_VALUE_SIZE] = &value_size};
    kernel_for(keys->element_size, *(const int32_t *)arguments[KEY_TYPE], value_size)(call, passed);
    if (keys->element_size % 2 == 0)
        return;
    sk_call_copy(call, keys, &spare_keys);
    if (value_size)
        sk_call_copy(call, values, &spare_values);
}

static bool is_scalar(sk_type type)
{
    return type <= SK_BFLOAT16;
}

/* Elements of a multiple of four bytes move as words, and must be aligned for that. */
static sk_data_type data_type_of(const sk_stream *stream)
{
    sk_type type = stream ? stream->is.type : SK_UCHAR;
    int32_t size = (int32_t)sk_type_size(type);
    sk_data_type described = {SK_DATA_STRUCT, size, .alignment = size % 4 ? 1 : 4};
    if (type <= SK_BFLOAT16_4) {
        described.kind = SK_DATA_NUMBER;
        described.count = size / (int32_t)type_alignment(type);
        described.scalar = (int32_t)(type - SK_VECTOR(0, described.count));
    }
    return described;
}

sk_status sk_stream_sort(sk_stream *keys, sk_stream *values)
{
    if (keys && !is_scalar(keys->is.type))
        return report(fail(SK_ERROR_ARGUMENT, "the keys must be scalars, but are %s",
                           type_phrase(keys->is.type).text),
                      "streamSort");
    sk_data_type key_type = data_type_of(keys), value_type = data_type_of(values);
    int32_t value_size = values ? value_type.size : 0;
    const sk_parameter parameters[] = {
        [KEYS] = {"keys", .kind = SK_PARAMETER_OUTPUT, .type = &key_type},
        [KEY_TYPE] = {"key_type", .kind = SK_PARAMETER_CONSTANT},
        [VALUE_SIZE] = {"value_size", .kind = SK_PARAMETER_CONSTANT},
        [VALUES] = {"values", .kind = SK_PARAMETER_OUTPUT, .type = &value_type}};
    sk_entry entry = {SK_ABI_VERSION,
                      "streamSort",
                      .kind = SK_ENTRY_PIPELINE,
                      .parameter_count = values ? PARAMETER_COUNT : VALUES,
                      .parameters = parameters,
                      .body = sort_views};
    return sk_invoke(&entry, (void *[]){keys, &key_type.scalar, &value_size, values});
}
