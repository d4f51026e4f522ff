/* A callable for one entry. A call matches arguments to parameters, borrows the arrays, goes to the
 * device that they are on, and returns the results and vout streams, which take no argument. */
#include "python/native/native.h"

typedef struct {
    PyObject ob_base;
    vectorcallfunc call;
    const sk_entry *entry;
    const sk_entry *to_stream; /* of a reduction, or NULL */
    size_t value_bytes;        /* for all constants and results */
} EntryObject;

typedef struct {
    PyObject *object; /* borrowed */
    Tensor tensor;
    bool is_borrowed;
} Slot;

typedef struct {
    const sk_entry *entry;
    Slot *slots;
    void **values;
    const Slot *first; /* the first array, whose device the others must share */
    sk_context *context;
} Call;

static bool is_returned(const sk_parameter *parameter)
{
    return parameter->kind == SK_PARAMETER_RESULT || parameter->kind == SK_PARAMETER_VOUT;
}

static size_t value_size(const sk_parameter *parameter)
{
    bool is_value =
        parameter->kind == SK_PARAMETER_CONSTANT || parameter->kind == SK_PARAMETER_RESULT;
    return is_value ? ((size_t)parameter->type->size + 7) / 8 * 8 : 0;
}

static PyObject *signature_of(const sk_entry *entry)
{
    PyObject *text = PyUnicode_FromFormat("%s(", entry->name);
    for (int i = 0; text && i < entry->parameter_count; i++)
        Py_SETREF(text, PyUnicode_FromFormat("%U%s%s", text, i ? ", " : "",
                                             entry->parameters[i].declaration));
    if (text)
        Py_SETREF(text, PyUnicode_FromFormat("%U)", text));
    return text;
}

/* Turns the pending exception into an ArgumentError that names the parameter or, given NULL, shows
 * the signature. */
static bool blame(const sk_entry *entry, const sk_parameter *parameter)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError))
        return false;
    PyObject *type = NULL, *cause = NULL, *trace = NULL;
    PyErr_Fetch(&type, &cause, &trace);
    PyErr_NormalizeException(&type, &cause, &trace);
    PyObject *signature = parameter ? NULL : signature_of(entry);
    if (parameter)
        PyErr_Format(helpers.argument_error, "%s: argument '%s': %s%S", entry->name,
                     parameter->name, type == PyExc_KeyError ? "missing field " : "", cause);
    else if (signature)
        PyErr_Format(helpers.argument_error, "%S in %U", cause, signature);
    Py_XDECREF(signature);
    Py_XDECREF(type);
    Py_XDECREF(cause);
    Py_XDECREF(trace);
    return false;
}

static int find_parameter(const sk_entry *entry, PyObject *name)
{
    for (int i = 0; PyUnicode_Check(name) && i < entry->parameter_count; i++)
        if (PyUnicode_CompareWithASCIIString(name, entry->parameters[i].name) == 0)
            return i;
    return -1;
}

static bool match_arguments(Call *call, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    const sk_entry *entry = call->entry;
    Py_ssize_t taken = 0;
    for (int i = 0; i < entry->parameter_count && taken < count; i++)
        if (!is_returned(&entry->parameters[i]))
            call->slots[i].object = objects[taken++];
    if (taken < count)
        return refuse("too many arguments (results and vout streams are returned)");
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
        if (!call->slots[i].object && !is_returned(parameter) &&
            parameter->kind != SK_PARAMETER_ITERATOR)
            return refuse("missing argument '%s'", parameter->name);
    }
    return true;
}

static bool is_iterator(const sk_parameter *parameter, PyObject *object)
{
    return parameter->kind == SK_PARAMETER_ITERATOR &&
           (!object || object == Py_None || PyTuple_Check(object));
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
    if (is_returned(parameter) || is_iterator(parameter, slot->object))
        return true;
    slot->is_borrowed = true;
    if (!tensor_borrow(&slot->tensor, slot->object, parameter->type,
                       parameter->kind >= SK_PARAMETER_OUTPUT))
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
    PyObject *answer = PyObject_CallFunction(tensor->stream_query, "i", tensor->device);
    *stream = answer ? PyLong_AsVoidPtr(answer) : NULL;
    Py_XDECREF(answer);
    return !PyErr_Occurred();
}

/* Follows the arrays to their GPU, and to the stream on which their library is working. */
static bool choose_context(Call *call)
{
    if (!call->first || call->first->tensor.device == HOST)
        return succeeded(sk_context_get_default(&call->context));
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
    return succeeded(sk_context_get(&call->context, SK_BACKEND_CUDA, first->device)) &&
           succeeded(sk_context_set_cuda_stream(call->context, stream));
}

/* The first output's shape, else the first array's. */
static bool default_shape(const Call *call, Tensor *shaped)
{
    const Slot *model = call->first;
    for (int i = call->entry->parameter_count - 1; i >= 0; i--)
        if (call->entry->parameters[i].kind == SK_PARAMETER_OUTPUT)
            model = &call->slots[i];
    if (!model)
        return refuse("no array gives it a shape; pass (lo, hi, shape)");
    shaped->rank = model->tensor.rank;
    memcpy(shaped->extents, model->tensor.extents, sizeof shaped->extents);
    return true;
}

static bool shape_from_python(PyObject *shape, Tensor *shaped)
{
    int64_t *e = shaped->extents;
    shaped->rank = (int)PyTuple_GET_SIZE(shape);
    return PyArg_ParseTuple(shape, "L|LLL:shape", e, e + 1, e + 2, e + 3);
}

/* None for the positions, (lo, hi), or (lo, hi, shape). */
static bool make_iterator(const Call *call, Slot *slot, const sk_data_type *type)
{
    Tensor *made = &slot->tensor;
    PyObject *lo = NULL, *hi = NULL, *shape = NULL;
    float low[4] = {0}, high[4] = {0};
    if (type->kind != SK_DATA_NUMBER || type->scalar != SK_FLOAT)
        return refuse("only float vectors can be iterators; pass an array");
    if (slot->object && slot->object != Py_None &&
        !(PyArg_ParseTuple(slot->object, "OO|O!:iterator", &lo, &hi, &PyTuple_Type, &shape) &&
          value_from_python(lo, type, (char *)low) && value_from_python(hi, type, (char *)high)))
        return false;
    if (shape ? !shape_from_python(shape, made) : !default_shape(call, made))
        return false;
    for (int axis = 0; !hi && axis < made->rank && axis < 4; axis++)
        high[axis] = (float)made->extents[made->rank - 1 - axis];
    return succeeded(sk_stream_iterator(&made->stream, sk_type_of(type), made->rank, made->extents,
                                        sk_make_float4(low[0], low[1], low[2], low[3]),
                                        sk_make_float4(high[0], high[1], high[2], high[3])));
}

static bool make_streams(Call *call)
{
    const sk_parameter *parameters = call->entry->parameters;
    for (int i = 0; i < call->entry->parameter_count; i++)
        if (call->slots[i].is_borrowed &&
            !tensor_wrap(&call->slots[i].tensor, parameters[i].type, call->context))
            return blame(call->entry, &parameters[i]);
    for (int i = 0; i < call->entry->parameter_count; i++) {
        Slot *slot = &call->slots[i];
        if (is_iterator(&parameters[i], slot->object) &&
            !make_iterator(call, slot, parameters[i].type))
            return blame(call->entry, &parameters[i]);
        if (parameters[i].kind == SK_PARAMETER_VOUT &&
            !succeeded(sk_stream_create(&slot->tensor.stream, call->context,
                                        sk_type_of(parameters[i].type), 1, &(int64_t){0})))
            return false;
        if (slot->tensor.stream)
            call->values[i] = slot->tensor.stream;
    }
    return true;
}

/* A call on a GPU's arrays keeps the interpreter's lock, so that no other thread can move the
 * context to another stream under it. */
static bool invoke(const Call *call)
{
    if (call->first && call->first->tensor.device != HOST)
        return succeeded(sk_invoke(call->entry, call->values));
    PyThreadState *thread = PyEval_SaveThread();
    sk_status status = sk_invoke(call->entry, call->values);
    PyEval_RestoreThread(thread);
    return succeeded(status);
}

static PyObject *vout_to_python(const Call *call, const sk_data_type *type, sk_stream *stream)
{
    PyObject *shape = PyTuple_New(sk_stream_rank(stream));
    for (int axis = 0; shape && axis < sk_stream_rank(stream); axis++)
        PyTuple_SET_ITEM(shape, axis, PyLong_FromLongLong(sk_stream_extent(stream, axis)));
    PyObject *array = PyObject_CallMethod(helpers.arrays, "allocate", "ONN",
                                          call->first ? call->first->object : Py_None,
                                          describe_type(type), shape);
    Tensor tensor = {0};
    if (array &&
        !(tensor_borrow(&tensor, array, type, true) && tensor_wrap(&tensor, type, call->context) &&
          succeeded(sk_stream_copy(tensor.stream, stream))))
        Py_CLEAR(array);
    tensor_return(&tensor);
    return array;
}

/* None, the only result, or a tuple of them. */
static PyObject *collect_results(const Call *call)
{
    int count = 0;
    for (int i = 0; i < call->entry->parameter_count; i++)
        count += is_returned(&call->entry->parameters[i]);
    if (!count)
        Py_RETURN_NONE;
    PyObject *results = PyTuple_New(count);
    for (int i = 0, next = 0; results && i < call->entry->parameter_count; i++) {
        const sk_parameter *parameter = &call->entry->parameters[i];
        if (!is_returned(parameter))
            continue;
        PyObject *result = parameter->kind == SK_PARAMETER_VOUT
                               ? vout_to_python(call, parameter->type, call->values[i])
                               : value_to_python(parameter->type, call->values[i]);
        if (!result || count == 1) {
            Py_DECREF(results);
            return result;
        }
        PyTuple_SET_ITEM(results, next++, result);
    }
    return results;
}

static bool take_arguments(Call *call, char *value_bytes)
{
    for (int i = 0; i < call->entry->parameter_count; i++) {
        call->values[i] = value_bytes;
        value_bytes += value_size(&call->entry->parameters[i]);
        if (!take_argument(call, i))
            return blame(call->entry, &call->entry->parameters[i]);
    }
    return true;
}

static PyObject *entry_call(PyObject *object, PyObject *const *objects, size_t flags,
                            PyObject *names)
{
    const EntryObject *self = (const EntryObject *)object;
    Py_ssize_t given = PyVectorcall_NARGS(flags);
    size_t count = (size_t)self->entry->parameter_count;
    bool has_target = self->to_stream && (size_t)(given + (names ? Py_SIZE(names) : 0)) == count;
    Call call = {.entry = has_target ? self->to_stream : self->entry};
    call.slots = PyMem_Calloc(1, count * (sizeof(Slot) + sizeof(void *)) + self->value_bytes);
    if (!call.slots)
        return PyErr_NoMemory();
    call.values = (void **)(call.slots + count);
    bool is_done = (match_arguments(&call, objects, given, names) || blame(call.entry, NULL)) &&
                   take_arguments(&call, (char *)(call.values + count)) && choose_context(&call) &&
                   make_streams(&call) && invoke(&call);
    PyObject *results = is_done ? collect_results(&call) : NULL;
    /* Returning a tensor may run its owner's Python code, which must not see an exception. */
    PyObject *type = NULL, *cause = NULL, *trace = NULL;
    PyErr_Fetch(&type, &cause, &trace);
    for (size_t i = 0; i < count; i++)
        tensor_return(&call.slots[i].tensor);
    PyErr_Restore(type, cause, trace);
    PyMem_Free(call.slots);
    return results;
}

static PyObject *entry_repr(PyObject *self)
{
    return signature_of(((EntryObject *)self)->entry);
}

static PyObject *entry_dtype(PyObject *self, PyObject *name)
{
    const sk_entry *entry = ((EntryObject *)self)->entry;
    int index = find_parameter(entry, name);
    if (index < 0)
        return PyErr_Format(helpers.argument_error, "%s has no parameter %R", entry->name, name);
    return PyObject_CallMethod(helpers.arrays, "dtype", "(N)",
                               describe_type(entry->parameters[index].type));
}

static PyMethodDef ENTRY_METHODS[] = {
    {"dtype", entry_dtype, METH_O, "dtype(name): the NumPy dtype of a parameter's elements."},
    {0},
};

PyTypeObject ENTRY_TYPE = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "sk.Entry",
    .tp_doc = "A kernel, reduction or pipeline. Its repr is its signature.",
    .tp_basicsize = sizeof(EntryObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(EntryObject, call),
    .tp_call = PyVectorcall_Call,
    .tp_repr = entry_repr,
    .tp_methods = ENTRY_METHODS,
};

static const sk_entry *find_to_stream(const sk_entry *reduction)
{
    const sk_module *module = reduction->module;
    for (int i = 0; reduction->kind == SK_ENTRY_REDUCTION && i < module->entry_count; i++)
        if (module->entries[i]->kind == SK_ENTRY_REDUCTION_TO_STREAM &&
            strcmp(module->entries[i]->name, reduction->name) == 0)
            return module->entries[i];
    return NULL;
}

bool add_entry(PyObject *entries, const sk_entry *entry)
{
    static const char *const SUFFIXES[] = {"", "", "", "_to_stream", "_scan"};
    EntryObject *self = PyObject_New(EntryObject, &ENTRY_TYPE);
    if (!self)
        return false;
    self->call = entry_call;
    self->entry = entry;
    self->to_stream = find_to_stream(entry);
    self->value_bytes = 0;
    for (int i = 0; i < entry->parameter_count; i++)
        self->value_bytes += value_size(&entry->parameters[i]);
    PyObject *name = PyUnicode_FromFormat("%s%s", entry->name, SUFFIXES[entry->kind]);
    bool is_added = name && PyDict_SetItem(entries, name, (PyObject *)self) == 0;
    Py_XDECREF(name);
    Py_DECREF(self);
    return is_added;
}
