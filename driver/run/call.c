/* Makes a stream for each argument, calls the entry once and fetches what it wrote. */
#include "driver/run/call.h"

#include "driver/messages.h"

#include <pthread.h>
#include <stdlib.h>

static bool refuse(const Call *call, const char *cause)
{
    return call->subject ? fail("%s: %s", call->subject, cause) : fail("%s", cause);
}

static bool succeeded(const Call *call, sk_status status)
{
    return status == SK_OK || refuse(call, sk_last_error());
}

static Shape shape_of(const sk_stream *stream)
{
    Shape shape = {.rank = sk_stream_rank(stream)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.extents[axis] = sk_stream_extent(stream, axis);
    return shape;
}

static bool check_stream(Call *call, int index, sk_status status)
{
    return status == SK_OK ||
           refuse(call, arena_format(call->arena, "%s: %s", call->entry->parameters[index].name,
                                     sk_last_error()));
}

static bool create_stream(Call *call, int index, Shape shape)
{
    sk_stream *stream = NULL;
    sk_type type = sk_type_of(call->entry->parameters[index].type);
    sk_status status = sk_stream_create(&stream, NULL, type, shape.rank, shape.extents);
    call->values[index] = stream;
    return check_stream(call, index, status);
}

static bool is_on_cpu(void)
{
    sk_device_info device;
    return sk_context_describe(NULL, &device) == SK_OK && device.backend == SK_BACKEND_CPU;
}

/* The CPU reads an input where it lies. */
static bool load_stream(Call *call, int index)
{
    const Elements *elements = &call->operands[index].source.elements;
    const Shape *shape = &elements->shape;
    if (call->operands[index].target.path || !is_on_cpu())
        return create_stream(call, index, *shape) &&
               succeeded(call, sk_stream_read(call->values[index], elements->bytes));
    sk_stream *stream = NULL;
    sk_status status =
        sk_stream_wrap_host(&stream, NULL, sk_type_of(call->entry->parameters[index].type),
                            shape->rank, shape->extents, NULL, elements->bytes);
    call->values[index] = stream;
    return check_stream(call, index, status);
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
        if (!succeeded(call, status))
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
        if (with_stated_shape && !succeeded(call, sk_output_shape(call->entry, i, call->values,
                                                                  &stated.rank, stated.extents)))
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
        const Argument *argument = &request->arguments.items[i];
        if (argument->value)
            call->values[i] =
                arena_copy(call->arena, argument->value, (size_t)argument->parameter->type->size);
        if (call->operands[i].source.path && !load_stream(call, i))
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

/* The CPU's stream is encoded where it lies; a device's gives its memory back at once. */
static bool fetch_target(Call *call, int index)
{
    const Argument *argument = &call->request->arguments.items[index];
    Elements *elements = &call->operands[index].target.elements;
    *elements = (Elements){argument->parameter->type, .bytes = call->values[index]};
    if (argument->value)
        return true;
    elements->shape = shape_of(call->values[index]);
    size_t size = shape_count(&elements->shape) * (size_t)elements->type->size;
    if (is_on_cpu() && size)
        return succeeded(call, sk_stream_address(call->values[index], (void **)&elements->bytes));
    elements->bytes = buffers_take(call->buffers, size);
    if (!elements->bytes)
        return refuse(call, "there is no memory for the result");
    return succeeded(call, sk_stream_write(call->values[index], elements->bytes));
}

static void release_streams(Call *call)
{
    for (int i = 0; i < call->request->arguments.count; i++) {
        if (is_stream(call->request->arguments.items[i].parameter)) {
            sk_stream_release(call->values[i]);
            call->values[i] = NULL;
        }
    }
}

/* One at a time, so that the device holds the streams of only one. */
bool call_invoke(Call *call)
{
    static pthread_mutex_t device = PTHREAD_MUTEX_INITIALIZER;
    sk_context *context = NULL;
    pthread_mutex_lock(&device);
    bool is_done = succeeded(call, sk_context_get_default(&context)) && create_streams(call) &&
                   succeeded(call, sk_invoke(call->entry, call->values)) &&
                   succeeded(call, sk_wait(context));
    if (!call->is_repeated)
        buffers_recycle(call->buffers);
    for (int i = 0; is_done && i < call->request->arguments.count; i++)
        is_done = !call->operands[i].target.path || fetch_target(call, i);
    if (!call->is_repeated && !is_on_cpu())
        release_streams(call);
    pthread_mutex_unlock(&device);
    return is_done;
}

static int compare_times(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

bool call_time(const Call *call)
{
    enum { FEWEST_CALLS = 3, MOST_CALLS = 501, ENOUGH_MILLISECONDS = 300 };
    double times[MOST_CALLS], total = 0;
    size_t count = 0;
    while (count < FEWEST_CALLS || (count < MOST_CALLS && total < ENOUGH_MILLISECONDS)) {
        if (!succeeded(call, sk_timer_start(NULL)) ||
            !succeeded(call, sk_invoke(call->entry, call->values)) ||
            !succeeded(call, sk_timer_stop(NULL, &times[count])))
            return false;
        total += times[count++];
    }
    qsort(times, count, sizeof *times, compare_times);
    sk_device_info device;
    if (!succeeded(call, sk_context_describe(NULL, &device)))
        return false;
    double median = times[count / 2];
    fprintf(stderr, "time: %.*f ms\ndevice: %s %d, %s\n", median < 0.1 ? 4 : 3, median,
            sk_backend_name(device.backend), device.index, device.name);
    return true;
}

Call call_start(const Request *request, Buffers *buffers, int threads)
{
    Arena *arena = arena_create();
    return (Call){.request = request,
                  .arena = arena,
                  .buffers = buffers,
                  .threads = threads,
                  .operands = NEW_ARRAY(arena, Operand, request->arguments.count),
                  .values = NEW_ARRAY(arena, void *, request->arguments.count + 1),
                  .outputs = {.arena = arena}};
}

void call_end(Call *call)
{
    release_streams(call);
    outputs_end(&call->outputs);
    arena_destroy(call->arena);
}
