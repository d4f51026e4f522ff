/* Makes a stream for each argument, calls the entry once and saves what it wrote. --time repeats
 * the call only after that, since a call may add to its own outputs. */
#include "driver/call.h"

#include "driver/messages.h"
#include "driver/outputs.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const Request *request;
    const sk_entry *entry;
    void **values; /* as sk_invoke takes them */
    bool has_deep_input;
} Call;

static bool succeeded(sk_status status)
{
    return status == SK_OK || fail("%s", sk_last_error());
}

static Shape shape_of(const sk_stream *stream)
{
    Shape shape = {.rank = sk_stream_rank(stream)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.extents[axis] = sk_stream_extent(stream, axis);
    return shape;
}

static bool create_stream(Call *call, int index, Shape shape)
{
    const sk_parameter *parameter = &call->entry->parameters[index];
    sk_stream *stream = NULL;
    sk_status status =
        sk_stream_create(&stream, NULL, sk_type_of(parameter->type), shape.rank, shape.extents);
    call->values[index] = stream;
    return status == SK_OK || fail("%s: %s", parameter->name, sk_last_error());
}

static bool load_stream(Call *call, int index)
{
    const Argument *argument = &call->request->arguments.items[index];
    const char *name = argument->parameter->name;
    DataFile file = {.arena = arena_create()};
    Elements elements = {.type = argument->parameter->type};
    bool is_loaded = read_elements(&file, argument->source, &elements) ||
                     fail("%s: cannot read '%s': %s", name, argument->source, file.fault);
    if (is_loaded && file.notice)
        notice("%s: '%s': %s", name, argument->source, file.notice);
    is_loaded = is_loaded && create_stream(call, index, elements.shape) &&
                succeeded(sk_stream_read(call->values[index], elements.bytes));
    call->has_deep_input |= elements.is_deep;
    data_file_end(&file);
    return is_loaded;
}

/* Replaces any that were made before. By default an iterator holds its own positions. */
static bool create_iterators(Call *call, Shape fallback)
{
    for (int i = 0; i < call->request->arguments.count; i++) {
        const Argument *argument = &call->request->arguments.items[i];
        Shape shape = argument->shape.rank ? argument->shape : fallback;
        if (!argument->is_iterator || !shape.rank)
            continue;
        float size[AXES] = {0};
        for (int axis = 0; axis < shape.rank; axis++)
            size[axis] = (float)shape.extents[shape.rank - 1 - axis];
        sk_float4 hi = argument->has_bounds ? argument->hi
                                            : sk_make_float4(size[0], size[1], size[2], size[3]);
        sk_stream *stream = NULL;
        sk_status status = sk_stream_iterator(&stream, sk_type_of(call->entry->parameters[i].type),
                                              shape.rank, shape.extents, argument->lo, hi);
        sk_stream_release(call->values[i]);
        call->values[i] = stream;
        if (!succeeded(status))
            return false;
    }
    return true;
}

/* The shape of the first stream made so far whose kind is in a range, or rank 0. */
static Shape first_shape(const Call *call, ParameterKind lowest, ParameterKind highest)
{
    for (int i = 0; i < call->request->arguments.count; i++) {
        ParameterKind kind = call->request->arguments.items[i].parameter->kind;
        if (kind >= lowest && kind <= highest && call->values[i])
            return shape_of(call->values[i]);
    }
    return (Shape){0};
}

static Shape either(Shape first, Shape second)
{
    return first.rank ? first : second;
}

static bool create_outputs(Call *call, Shape fallback, bool with_stated_shape)
{
    for (int i = 0; i < call->request->arguments.count; i++) {
        const Argument *argument = &call->request->arguments.items[i];
        if (!is_written_stream(argument->parameter) || call->values[i] ||
            (argument->parameter->shape != NULL) != with_stated_shape)
            continue;
        Shape stated = {.rank = argument->parameter->kind == PARAMETER_VOUT};
        if (with_stated_shape &&
            !succeeded(sk_output_shape(call->entry, i, call->values, &stated.rank, stated.extents)))
            return false;
        if (!create_stream(call, i, either(stated, either(argument->shape, fallback))))
            return false;
    }
    return true;
}

/* An output may state its shape from an iterator's, and an iterator follows the output's; so
 * iterators are made twice. */
static bool create_streams(Call *call)
{
    const Request *request = call->request;
    for (int i = 0; i < request->arguments.count; i++) {
        call->values[i] = request->arguments.items[i].value;
        if (request->arguments.items[i].source && !load_stream(call, i))
            return false;
    }
    if (!create_iterators(call, (Shape){0}))
        return false;
    Shape input = first_shape(call, PARAMETER_INPUT, PARAMETER_GATHER);
    Shape fallback = either(request->shape,
                            either(input, first_shape(call, PARAMETER_OUTPUT, PARAMETER_SCATTER)));
    if (!create_outputs(call, fallback, false))
        return false;
    fallback = either(fallback, first_shape(call, PARAMETER_OUTPUT, PARAMETER_SCATTER));
    if (!create_iterators(call, fallback) || !create_outputs(call, fallback, true))
        return false;
    bool follows_output = call->entry->kind != SK_ENTRY_REDUCTION_TO_STREAM;
    Shape output = first_shape(call, PARAMETER_OUTPUT, PARAMETER_OUTPUT);
    fallback = either(fallback, first_shape(call, PARAMETER_SCATTER, PARAMETER_SCATTER));
    return create_iterators(call, follows_output ? either(output, fallback) : fallback);
}

static bool write_output(Outputs *outputs, const Argument *argument, DataFile *file,
                         const Elements *elements)
{
    const char *name = argument->parameter->name, *path = argument->target;
    DataFormat format = format_named_by(path);
    file->output = format == FORMAT_TEXT ? stdout : output_open(outputs, path, false);
    if (!file->output)
        return false;
    if (!write_elements(file, format, elements)) {
        fclose(file->output);
        return fail("%s: cannot write '%s': %s", name, path, file->fault);
    }
    if (file->notice)
        notice("%s: '%s': %s", name, path, file->notice);
    return output_close(file->output, format == FORMAT_TEXT ? "standard output" : path);
}

static bool save_output(const Call *call, Outputs *outputs, int index, bool is_labelled)
{
    const Argument *argument = &call->request->arguments.items[index];
    Elements elements = {argument->parameter->type, {0}, argument->value, call->has_deep_input};
    bool is_text = format_named_by(argument->target) == FORMAT_TEXT;
    if (is_text && (argument->value || is_labelled))
        printf("%s =%c", argument->parameter->name, argument->value ? ' ' : '\n');
    if (is_text && argument->value)
        elements.shape = (Shape){1, {1}};
    DataFile file = {.arena = arena_create()};
    bool is_saved = true;
    if (!argument->value) {
        elements.shape = shape_of(call->values[index]);
        elements.bytes =
            arena_allocate(file.arena, shape_count(&elements.shape) * (size_t)elements.type->size);
        is_saved = succeeded(sk_stream_write(call->values[index], elements.bytes));
    }
    is_saved = is_saved && write_output(outputs, argument, &file, &elements);
    data_file_end(&file);
    return is_saved;
}

static bool save_outputs(const Call *call, Outputs *outputs)
{
    int printed_streams = 0;
    LIST_EACH (argument, call->request->arguments)
        printed_streams += is_written_stream(argument->parameter) &&
                           format_named_by(argument->target) == FORMAT_TEXT;
    for (int i = 0; i < call->request->arguments.count; i++)
        if (call->request->arguments.items[i].target &&
            !save_output(call, outputs, i, printed_streams > 1))
            return false;
    return true;
}

static int compare_times(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static bool time_calls(const Call *call)
{
    enum { FEWEST_CALLS = 3, MOST_CALLS = 501, ENOUGH_MILLISECONDS = 300 };
    double times[MOST_CALLS], total = 0;
    size_t count = 0;
    while (count < FEWEST_CALLS || (count < MOST_CALLS && total < ENOUGH_MILLISECONDS)) {
        if (!succeeded(sk_timer_start(NULL)) || !succeeded(sk_invoke(call->entry, call->values)) ||
            !succeeded(sk_timer_stop(NULL, &times[count])))
            return false;
        total += times[count++];
    }
    qsort(times, count, sizeof *times, compare_times);
    sk_device_info device;
    if (!succeeded(sk_context_describe(NULL, &device)))
        return false;
    double median = times[count / 2];
    fprintf(stderr, "time: %.*f ms\ndevice: %s %d, %s\n", median < 0.1 ? 4 : 3, median,
            sk_backend_name(device.backend), device.index, device.name);
    return true;
}

bool call_entry(const Command *command, const Request *request, const sk_entry *entry)
{
    Call call = {request, entry, NEW_ARRAY(command->arena, void *, entry->parameter_count + 1),
                 false};
    Outputs outputs = {.arena = command->arena};
    sk_context *context = NULL;
    sk_set_error_handler(sk_return_errors, NULL);
    bool is_done = succeeded(sk_context_get_default(&context)) && create_streams(&call) &&
                   succeeded(sk_invoke(entry, call.values)) && succeeded(sk_wait(context)) &&
                   save_outputs(&call, &outputs) && (!command->is_timed || time_calls(&call)) &&
                   output_close(stdout, "standard output") && outputs_commit(&outputs);
    for (int i = 0; i < request->arguments.count; i++)
        if (!request->arguments.items[i].value)
            sk_stream_release(call.values[i]);
    return is_done;
}
