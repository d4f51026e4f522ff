/* A call matches arguments to parameters, borrows the arrays, goes to the device that they are on,
 * and returns what took no argument. */
#include "python/native/call.h"

static bool is_returned(const sk_parameter *parameter)
{
    return parameter->kind == SK_PARAMETER_RESULT || parameter->kind == SK_PARAMETER_VOUT;
}

size_t value_size(const sk_parameter *parameter)
{
    bool is_value =
        parameter->kind == SK_PARAMETER_CONSTANT || parameter->kind == SK_PARAMETER_RESULT;
    return is_value ? ((size_t)parameter->type->size + 7) / 8 * 8 : 0;
}

bool blame(const sk_entry *entry, const sk_parameter *parameter)
{
    PyObject *cause = take_exception();
    if (!cause)
        return false;
    PyObject *signature = parameter ? NULL : signature_of(entry);
    if (parameter)
        PyErr_Format(
            helpers.argument_error, "%s: argument '%s': %s%S", entry->name, parameter->name,
            Py_IS_TYPE(cause, (PyTypeObject *)PyExc_KeyError) ? "missing field " : "", cause);
    else if (signature)
        PyErr_Format(helpers.argument_error, "%S in %U", cause, signature);
    Py_XDECREF(signature);
    Py_DECREF(cause);
    return false;
}

static bool is_optional(const sk_parameter *parameter)
{
    return is_output(parameter) || parameter->kind == SK_PARAMETER_ITERATOR;
}

static bool is_among(const char *name, PyObject *names)
{
    for (Py_ssize_t k = 0; names && k < PyTuple_GET_SIZE(names); k++)
        if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, k), name) == 0)
            return true;
    return false;
}

/* Parameters that may be left out take arguments only while the others have enough. */
static bool match_positions(Call *call, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    const sk_parameter *parameters = call->entry->parameters;
    Py_ssize_t taken = 0, spare = count;
    for (int i = 0; i < call->entry->parameter_count; i++)
        spare -= !is_returned(&parameters[i]) && !is_optional(&parameters[i]) &&
                 !is_among(parameters[i].name, names);
    for (int i = 0; i < call->entry->parameter_count && taken < count; i++)
        if (!is_returned(&parameters[i]) && (!is_optional(&parameters[i]) || spare-- > 0))
            call->slots[i].object = objects[taken++];
    return taken == count || refuse("too many arguments (results and vout streams are returned)");
}

static bool match_arguments(Call *call, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    const sk_entry *entry = call->entry;
    if (!match_positions(call, objects, count, names))
        return false;
    for (Py_ssize_t k = 0; names && k < PyTuple_GET_SIZE(names); k++) {
        PyObject *name = PyTuple_GET_ITEM(names, k);
        int i = find_parameter(entry, name);
        if (i < 0 || is_returned(&entry->parameters[i]))
            return refuse("unexpected argument %R", name);
        if (call->slots[i].object)
            return refuse("argument %R is given twice", name);
        call->slots[i].object = objects[count + k];
    }
    for (int i = 0; i < entry->parameter_count; i++) {
        const sk_parameter *parameter = &entry->parameters[i];
        if (!call->slots[i].object && !is_returned(parameter) && !is_optional(parameter))
            return refuse("missing argument '%s'", parameter->name);
    }
    return true;
}

static const char *place_name(const Tensor *tensor, char name[32])
{
    snprintf(name, 32, "device cuda:%d", tensor->device);
    return tensor->device == HOST ? "the host (cpu)" : name;
}

static const char *name_of(const Call *call, const Slot *slot)
{
    return call->entry->parameters[slot - call->slots].name;
}

static bool take_argument(Call *call, int index)
{
    const sk_parameter *parameter = &call->entry->parameters[index];
    Slot *slot = &call->slots[index];
    if (parameter->kind == SK_PARAMETER_CONSTANT)
        return value_from_python(slot->object, parameter->type, call->values[index]);
    if (!slot->object || is_iterator(parameter, slot->object) || is_shape(parameter, slot->object))
        return true;
    slot->is_borrowed = true;
    if (!tensor_borrow(&slot->tensor, slot->object, parameter->type, is_output(parameter),
                       &call->questions))
        return false;
    if (!call->first)
        call->first = slot;
    char here[32], there[32];
    return slot->tensor.device == call->first->tensor.device ||
           refuse("it is on %s, but '%s' is on %s", place_name(&slot->tensor, here),
                  name_of(call, call->first), place_name(&call->first->tensor, there));
}

static bool current_stream(const Tensor *tensor, void **stream)
{
    PyObject *index = PyLong_FromLong(tensor->device);
    PyObject *answer = index ? PyObject_CallOneArg(tensor->stream_query, index) : NULL;
    Py_XDECREF(index);
    *stream = answer ? PyLong_AsVoidPtr(answer) : NULL;
    Py_XDECREF(answer);
    return !PyErr_Occurred();
}

static bool find_gpu(int device, sk_context **context)
{
    static sk_context *latest;
    static int latest_device;
    if ((!latest || device != latest_device) &&
        !succeeded(sk_context_get(&latest, SK_BACKEND_CUDA, device)))
        return false;
    latest_device = device;
    *context = latest;
    return true;
}

/* Follows the arrays to their GPU, and to the stream on which their library is working. */
static bool choose_context(Call *call)
{
    if (!call->first || call->first->tensor.device == HOST) {
        call->may_wait = true;
        return succeeded(sk_context_get_default(&call->context));
    }
    const Tensor *first = &call->first->tensor;
    void *stream = NULL, *other = NULL;
    if (!current_stream(first, &stream))
        return false;
    for (int i = 0; i < call->entry->parameter_count; i++) {
        const Tensor *tensor = &call->slots[i].tensor;
        if (!tensor->stream_query || tensor->stream_query == first->stream_query)
            continue;
        if (!current_stream(tensor, &other))
            return false;
        if (other != stream) {
            refuse("its library is on another CUDA stream than that of '%s'",
                   name_of(call, call->first));
            return blame(call->entry, &call->entry->parameters[i]);
        }
    }
    call->has_cuda_stream = true;
    call->cuda_stream = stream;
    return find_gpu(first->device, &call->context);
}

static bool take_arguments(Call *call, char *value_bytes)
{
    for (int i = 0; i < call->entry->parameter_count; i++) {
        const sk_parameter *parameter = &call->entry->parameters[i];
        size_t size = value_size(parameter);
        call->values[i] = size ? value_bytes : NULL;
        value_bytes += size;
        call->may_wait |= is_returned(parameter);
        if (!take_argument(call, i))
            return blame(call->entry, parameter);
    }
    return true;
}

/* A handler may make calls of its own, so this thread's settings are made again. */
static bool run_signal_handlers(void *data)
{
    Call *call = data;
    return_to_python(call, SK_OK);
    bool has_raised = PyErr_CheckSignals() < 0;
    leave_python(call);
    return has_raised;
}

void leave_python(Call *call)
{
    if (call->has_cuda_stream)
        sk_thread_set_cuda_stream(call->cuda_stream);
    if (PyThread_get_thread_ident() == helpers.main_thread)
        sk_thread_set_interrupt_check(run_signal_handlers, call);
    if (call->may_wait)
        call->thread = PyEval_SaveThread();
}

sk_status return_to_python(Call *call, sk_status status)
{
    sk_thread_clear_cuda_stream();
    sk_thread_set_interrupt_check(NULL, NULL);
    if (call->may_wait)
        PyEval_RestoreThread(call->thread);
    return status;
}

/* Only a refused kernel is sure to have written nothing. */
static bool invoke(Call *call, bool *may_have_written)
{
    sk_status status = ON_DEVICE(call, sk_invoke(call->entry, call->values));
    *may_have_written = status != SK_ERROR_ARGUMENT || call->entry->kind == SK_ENTRY_PIPELINE;
    return succeeded(status) && unpack_outputs(call);
}

static bool has_result(const Call *call, int index)
{
    return call->slots[index].allocated || is_returned(&call->entry->parameters[index]);
}

/* None, the only result, or a tuple of them. */
static PyObject *collect_results(Call *call)
{
    int count = 0;
    for (int i = 0; i < call->entry->parameter_count; i++)
        count += has_result(call, i);
    if (!count)
        Py_RETURN_NONE;
    PyObject *results = PyTuple_New(count);
    for (int i = 0, next = 0; results && i < call->entry->parameter_count; i++) {
        const sk_parameter *parameter = &call->entry->parameters[i];
        if (!has_result(call, i))
            continue;
        PyObject *result = parameter->kind == SK_PARAMETER_RESULT
                               ? value_to_python(parameter->type, call->values[i])
                               : stream_to_python(call, i);
        if (!result || count == 1) {
            Py_DECREF(results);
            return result;
        }
        PyTuple_SET_ITEM(results, next++, result);
    }
    return results;
}

/* This runs the arrays' Python code, which must not see the call's exception. */
static bool return_arguments(Call *call, bool may_have_written)
{
    PyObject *type = NULL, *cause = NULL, *trace = NULL;
    PyErr_Fetch(&type, &cause, &trace);
    for (int i = 0; i < call->entry->parameter_count; i++) {
        Slot *slot = &call->slots[i];
        if (may_have_written && slot->is_borrowed && slot->tensor.storage &&
            is_output(&call->entry->parameters[i]) && !torch_note_written(slot->object)) {
            if (!type)
                PyErr_Fetch(&type, &cause, &trace);
            PyErr_Clear();
        }
        tensor_return(&slot->tensor);
        Py_XDECREF(slot->allocated);
    }
    PyErr_Restore(type, cause, trace);
    return !type;
}

static bool match_bound(Call *call, PyObject *const *objects, Py_ssize_t count)
{
    if (count != call->entry->parameter_count)
        return refuse("expected an item for each parameter");
    for (int i = 0; i < count; i++) {
        const sk_parameter *parameter = &call->entry->parameters[i];
        if (!is_returned(parameter) && (objects[i] != Py_None || !is_optional(parameter)))
            call->slots[i].object = objects[i];
    }
    return true;
}

static PyObject *hand_to_pytorch(const Call *call, EntryObject *callee)
{
    PyErr_Clear();
    PyObject *bound = PyList_New(call->entry->parameter_count);
    for (int i = 0; bound && i < call->entry->parameter_count; i++)
        PyList_SET_ITEM(bound, i,
                        Py_NewRef(call->slots[i].object ? call->slots[i].object : Py_None));
    PyObject *results = bound ? torch_make_call(callee, bound) : NULL;
    Py_XDECREF(bound);
    return results;
}

static PyObject *make_call(EntryObject *callee, PyObject *const *objects, Py_ssize_t given,
                           PyObject *names, bool is_bound)
{
    const sk_entry *entry = callee->entry;
    size_t count = (size_t)entry->parameter_count;
    Call call = {.entry = entry, .questions = is_bound ? ASK_NOTHING : ASK_OF_TRACING_TOO};
    Slot usual_room[8];
    size_t size = count * (sizeof(Slot) + sizeof(void *)) + callee->value_bytes;
    call.slots = size <= sizeof usual_room ? memset(usual_room, 0, size) : PyMem_Calloc(1, size);
    if (!call.slots)
        return PyErr_NoMemory();
    call.values = (void **)(call.slots + count);
    bool may_have_written = false;
    bool is_matched = is_bound ? match_bound(&call, objects, given)
                               : match_arguments(&call, objects, given, names);
    bool is_done = (is_matched || blame(entry, NULL)) &&
                   take_arguments(&call, (char *)(call.values + count)) && choose_context(&call) &&
                   make_streams(&call) && invoke(&call, &may_have_written);
    PyObject *results = is_done ? collect_results(&call) : NULL;
    if (!return_arguments(&call, may_have_written))
        Py_CLEAR(results);
    if (!results && PyErr_ExceptionMatches(helpers.for_pytorch))
        results = hand_to_pytorch(&call, callee);
    if (call.slots != usual_room)
        PyMem_Free(call.slots);
    return results;
}

PyObject *call_entry(EntryObject *callee, PyObject *const *objects, Py_ssize_t given,
                     PyObject *names)
{
    return make_call(callee, objects, given, names, false);
}

PyObject *run_entry(EntryObject *callee, PyObject *bound)
{
    return make_call(callee, PySequence_Fast_ITEMS(bound), PyList_GET_SIZE(bound), NULL, true);
}
