/* Calls an entry: checks the arguments, gives the body views that it can use without thinking
 * about overlap, and changes handles and results only once the body has succeeded. */
#include "runtime/call.h"
#include "runtime/types.h"

#include <string.h>

enum { RESULT_ALIGNMENT = 8 };

typedef struct {
    const sk_entry *entry;
    void *const *arguments;
    sk_context *context;
    size_t result_bytes;
    Call call;
    void **pointers; /* what the body gets, by parameter */
    sk_view *views;
} Invocation;

static bool is_stream(const sk_parameter *parameter)
{
    return parameter->kind != SK_PARAMETER_CONSTANT && parameter->kind != SK_PARAMETER_RESULT;
}

/* A vout's result is new memory, so its old elements are not written. */
static bool is_written(const sk_parameter *parameter)
{
    return parameter->kind == SK_PARAMETER_OUTPUT || parameter->kind == SK_PARAMETER_SCATTER;
}

static bool is_output(const sk_parameter *parameter)
{
    return is_written(parameter) || parameter->kind == SK_PARAMETER_VOUT;
}

static size_t result_room(const sk_parameter *parameter)
{
    size_t size = parameter->kind == SK_PARAMETER_RESULT ? (size_t)parameter->type->size : 0;
    return (size + RESULT_ALIGNMENT - 1) / RESULT_ALIGNMENT * RESULT_ALIGNMENT;
}

static sk_status check_version(const sk_entry *entry)
{
    if (entry->abi_version == SK_ABI_VERSION)
        return SK_OK;
    return fail(SK_ERROR_VERSION,
                "this code was generated for ABI version %d, but libsk " SK_VERSION
                " has version %d: compile it again with the skc that came with this library",
                entry->abi_version, SK_ABI_VERSION);
}

static sk_status check_layout(const sk_view *view, const sk_data_type *type)
{
    int64_t bits =
        view->alignment | view->stride[0] | view->stride[1] | view->stride[2] | view->stride[3];
    if (view_is_empty(view) || bits % type->alignment == 0)
        return SK_OK;
    return fail(SK_ERROR_ARGUMENT, "is not aligned to %d bytes", type->alignment);
}

/* The message follows the parameter's name. */
static sk_status check_stream_argument(Invocation *in, const sk_parameter *parameter,
                                       const sk_stream *stream)
{
    TRY(check_stream(stream));
    if (!type_fits(stream->is.type, parameter->type, in->entry->module))
        return fail(SK_ERROR_ARGUMENT, "must have the element type %s, but has %s%s",
                    data_type_phrase(parameter->type).text, type_phrase(stream->is.type).text,
                    parameter->type->kind == SK_DATA_STRUCT ? " that is another type" : "");
    if (is_output(parameter))
        TRY(check_writable(stream));
    if (parameter->kind == SK_PARAMETER_VOUT && !stream->is.is_whole)
        return fail(SK_ERROR_ARGUMENT, "is a vout, so must be a whole stream that owns its memory");
    if (is_iterator(stream))
        return SK_OK;
    if (stream->is.view.storage->is_foreign)
        TRY(check_layout(&stream->is.view, parameter->type));
    if (in->context && in->context != context_of(stream))
        return fail(SK_ERROR_ARGUMENT, "is on %s, but the streams before it are on %s",
                    context_phrase(context_of(stream)).text, context_phrase(in->context).text);
    in->context = context_of(stream);
    return SK_OK;
}

static const sk_view *given_view(const Invocation *in, int p)
{
    return &((const sk_stream *)in->arguments[p])->is.view;
}

static sk_status check_distinct(const Invocation *in, int p)
{
    const sk_parameter *parameters = in->entry->parameters;
    const sk_view *view = given_view(in, p);
    for (int other = 0; other < p; other++) {
        if (!is_output(&parameters[other]))
            continue;
        bool has_vout =
            parameters[p].kind == SK_PARAMETER_VOUT || parameters[other].kind == SK_PARAMETER_VOUT;
        if (has_vout ? view->storage == given_view(in, other)->storage
                     : sk_views_overlap(view, given_view(in, other)))
            return fail(SK_ERROR_ARGUMENT,
                        "shares elements with '%s', and outputs must not overlap",
                        parameters[other].name);
    }
    return SK_OK;
}

static sk_status check_argument(Invocation *in, int p)
{
    const sk_parameter *parameter = &in->entry->parameters[p];
    in->result_bytes += result_room(parameter);
    if (!is_stream(parameter))
        return in->arguments[p] ? SK_OK : fail(SK_ERROR_ARGUMENT, "is NULL");
    TRY(check_stream_argument(in, parameter, in->arguments[p]));
    return is_output(parameter) ? check_distinct(in, p) : SK_OK;
}

static sk_status fail_for_argument(const sk_entry *entry, int p)
{
    return fail(SK_ERROR_ARGUMENT, "argument '%s' %s", entry->parameters[p].name, sk_last_error());
}

static bool is_staged(const Invocation *in, int p)
{
    return !in->call.base.device.is_cpu && is_wrapped_host_memory(in->arguments[p]);
}

/* A pipeline may work a result out on the host, so is refused only once it reads one back. */
static const char *obstacle_to_capture(const Invocation *in, int p)
{
    const sk_parameter *parameter = &in->entry->parameters[p];
    if (parameter->kind == SK_PARAMETER_VOUT)
        return "is a vout, whose length the host must read back, and that";
    if (parameter->kind == SK_PARAMETER_RESULT && in->entry->kind != SK_ENTRY_PIPELINE)
        return "is reduced to the host rather than into a stream, and that";
    return is_stream(parameter) && is_staged(in, p) ? "is in host memory, whose copying" : NULL;
}

static sk_status check_capturable(const Invocation *in)
{
    for (int p = 0; p < in->entry->parameter_count; p++) {
        const char *obstacle = obstacle_to_capture(in, p);
        if (obstacle && refuse_if_capturing(in->call.context, obstacle) != SK_OK)
            return fail_for_argument(in->entry, p);
    }
    return SK_OK;
}

static bool needs_snapshot(const Invocation *in, int p)
{
    const sk_parameter *parameters = in->entry->parameters;
    const sk_view *view = given_view(in, p);
    if (!view->storage)
        return parameters[p].needs_memory;
    for (int output = 0; output < in->entry->parameter_count; output++) {
        if (!is_written(&parameters[output]))
            continue;
        bool is_in_place = parameters[p].allows_in_place &&
                           parameters[output].kind == SK_PARAMETER_OUTPUT &&
                           are_same_view(view, given_view(in, output));
        if (!is_in_place && sk_views_overlap(view, given_view(in, output)))
            return true;
    }
    return false;
}

static void bind_arguments(Invocation *in, char *results)
{
    for (int p = 0; p < in->entry->parameter_count; p++) {
        const sk_parameter *parameter = &in->entry->parameters[p];
        in->pointers[p] = in->arguments[p];
        if (parameter->kind == SK_PARAMETER_RESULT) {
            in->pointers[p] = memset(results, 0, result_room(parameter));
            results += result_room(parameter);
        } else if (is_stream(parameter)) {
            sk_view *view = in->pointers[p] = &in->views[p];
            *view = call_view_of(&in->call, in->arguments[p]);
            if (is_staged(in, p) && view->storage->is_unfilled)
                *view = call_lasting_temporary(&in->call, view);
            else if (is_staged(in, p) && is_written(parameter))
                *view = call_duplicate_lazily(&in->call, given_view(in, p));
            else if (is_staged(in, p) || (!is_output(parameter) && needs_snapshot(in, p)))
                *view = call_duplicate(&in->call, view);
            if (parameter->kind == SK_PARAMETER_VOUT)
                in->call.adopted[p] = (sk_view){0};
        }
    }
}

/* The storage stays the same object, so that views still pointing at it can tell. */
static void replace_memory(sk_stream *stream, const sk_view *result)
{
    Storage *storage = stream->is.view.storage, *temporary = result->storage;
    storage_give_back(storage);
    storage->block = temporary->block;
    storage->memory = temporary->memory;
    storage->is_unfilled = temporary->is_unfilled && !view_is_empty(result);
    storage->size = view_bytes(result);
    temporary->block = NULL;
    stream->is.view = *result;
    stream->is.view.storage = storage;
    stream->is.generation = ++storage->generation;
}

static void deliver_outputs(Invocation *in)
{
    const sk_parameter *parameters = in->entry->parameters;
    for (int p = 0; p < in->entry->parameter_count && !has_failed(&in->call); p++) {
        if (!is_written(&parameters[p]))
            continue;
        if (is_staged(in, p))
            sk_call_copy(&in->call.base, given_view(in, p), &in->views[p]);
        else if (given_view(in, p)->storage->is_foreign)
            in->call.base.status = prepare_view(given_view(in, p), SK_READS);
    }
    call_flush(&in->call);
    for (int p = 0; p < in->entry->parameter_count && !has_failed(&in->call); p++) {
        if (parameters[p].kind == SK_PARAMETER_RESULT)
            memcpy(in->arguments[p], in->pointers[p], (size_t)parameters[p].type->size);
        else if (parameters[p].kind == SK_PARAMETER_VOUT && in->call.adopted[p].rank > 0)
            replace_memory(in->arguments[p], &in->call.adopted[p]);
    }
}

static sk_status run(Invocation *in)
{
    int count = in->entry->parameter_count + 1;
    void *pointers[count];
    sk_view views[count], adopted[count];
    _Alignas(RESULT_ALIGNMENT) char results[in->result_bytes + 1];
    TRY(call_begin(&in->call, in->context));
    in->pointers = pointers;
    in->views = views;
    in->call.adopted = adopted;
    if (in->call.context->capture)
        in->call.base.status = check_capturable(in);
    bind_arguments(in, results);
    if (!has_failed(&in->call))
        in->entry->body(&in->call.base, pointers);
    if (!has_failed(&in->call))
        deliver_outputs(in);
    return call_end(&in->call);
}

static sk_status report_call(const Call *call, sk_status status, const sk_entry *entry)
{
    return report(status, call->names_its_place ? NULL : entry->name);
}

sk_status sk_invoke(const sk_entry *entry, void *const *arguments)
{
    TRY(report(check_version(entry), NULL));
    Invocation in;
    in.entry = entry;
    in.arguments = arguments;
    in.context = NULL;
    in.result_bytes = 0;
    in.call.names_its_place = false;
    for (int p = 0; p < entry->parameter_count; p++)
        if (check_argument(&in, p) != SK_OK)
            return report(fail_for_argument(entry, p), entry->name);
    sk_status status = run(&in);
    return report_call(&in.call, status, entry);
}

sk_status sk_output_shape(const sk_entry *entry, int32_t parameter, void *const *arguments,
                          int *rank, int64_t extents[4])
{
    *rank = 0;
    TRY(report(check_version(entry), NULL));
    if (!entry->parameters[parameter].shape)
        return SK_OK;
    int count = entry->parameter_count;
    int32_t shape[1 + AXES] = {0};
    void *pointers[count + 1];
    sk_view views[count];
    sk_context *context = NULL;
    for (int p = 0; p < count; p++) {
        const sk_stream *stream = is_stream(&entry->parameters[p]) ? arguments[p] : NULL;
        views[p] = stream ? stream->is.view : EMPTY_VIEW;
        pointers[p] = is_stream(&entry->parameters[p]) ? &views[p] : arguments[p];
        if (stream && !context)
            context = context_of(stream);
    }
    pointers[count] = shape;
    Call call;
    TRY(report(call_begin(&call, context), entry->name));
    entry->parameters[parameter].shape(&call.base, pointers);
    sk_status status = call_end(&call);
    TRY(report_call(&call, status, entry));
    *rank = shape[0];
    for (int axis = 0; axis < *rank; axis++)
        extents[axis] = shape[*rank - axis];
    return SK_OK;
}
