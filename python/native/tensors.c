/* Borrows a caller's memory, through the buffer protocol or DLPack, and checks it against a
 * parameter's type. Nothing is ever converted: a mismatch is the caller's to mend. */
#include "python/native/native.h"

/* The fields of an sk.arrays.Adapter. */
enum { EXPORT, CURRENT_STREAM, IS_IMMUTABLE };

static const char *kind_name(char kind)
{
    switch (kind) {
    case 'b': return "bool";
    case 'i': return "int";
    case 'u': return "uint";
    case 'f': return "float";
    case 'c': return "complex";
    case 'B': return "bfloat";
    default: return "opaque";
    }
}

/* Takes the components of a vector off the last axis. A complex number serves as a vector of 2. */
static bool check_numbers(Tensor *tensor, NumberFormat found, const sk_data_type *type)
{
    if (type->kind != SK_DATA_NUMBER)
        return refuse("a stream of structs needs a NumPy array of records");
    NumberFormat needed = format_of(type);
    tensor->is_complex =
        found.kind == 'c' && needed.kind == 'f' && type->count == 2 && found.size == type->size;
    if (tensor->is_complex)
        return true;
    if (found.kind != needed.kind || found.size != needed.size)
        return refuse("its dtype is %s%d, but %s needs %s%d", kind_name(found.kind), 8 * found.size,
                      type->name, kind_name(needed.kind), 8 * needed.size);
    if (type->count == 1)
        return true;
    if (!tensor->rank || tensor->extents[--tensor->rank] != type->count)
        return refuse("%s needs a last axis of %d", type->name, type->count);
    bool is_empty = false;
    for (int axis = 0; axis < tensor->rank; axis++)
        is_empty |= tensor->extents[axis] == 0;
    if (is_empty || tensor->strides[tensor->rank] == needed.size)
        return true;
    tensor->planes = PyMem_Calloc(1, sizeof *tensor->planes);
    if (!tensor->planes)
        return has_returned(PyErr_NoMemory());
    tensor->planes->stride = tensor->strides[tensor->rank];
    return true;
}

static char buffer_kind(const char *format)
{
    format += strspn(format, "@=<^");
    if (*format == 'Z')
        return 'c';
    if (strcmp(format, "2x") == 0) /* NumPy has no bfloat16, so its V2 stands for one. */
        return 'B';
    if (!*format || format[1])
        return 'V';
    if (strchr("bhilqn", *format))
        return 'i';
    if (strchr("BHILQN", *format))
        return 'u';
    if (strchr("efd", *format))
        return 'f';
    return *format == '?' ? 'b' : 'V';
}

static bool check_records(PyObject *object, const sk_data_type *type)
{
    return has_returned(
        PyObject_CallMethod(helpers.arrays, "check_records", "ON", object, describe_type(type)));
}

static bool set_rank(Tensor *tensor, int rank)
{
    tensor->rank = rank;
    return rank <= MOST_AXES || refuse("it has %d axes, and a stream has at most 4", rank);
}

static bool borrow_buffer(Tensor *tensor, PyObject *object, const sk_data_type *type,
                          bool is_written)
{
    const Py_buffer *buffer = &tensor->buffer;
    if (is_written && buffer->readonly)
        return refuse("it is an output, but read-only");
    if (!set_rank(tensor, buffer->ndim))
        return false;
    int64_t dense = buffer->itemsize;
    for (int axis = buffer->ndim - 1; axis >= 0; dense *= buffer->shape[axis--]) {
        tensor->extents[axis] = buffer->shape[axis];
        tensor->strides[axis] = buffer->strides ? buffer->strides[axis] : dense;
    }
    tensor->memory = buffer->buf;
    const char *format = buffer->format ? buffer->format : "B";
    if (type->kind == SK_DATA_STRUCT)
        return check_records(object, type);
    if (*format == '>' || *format == '!')
        return refuse("it is big-endian");
    return check_numbers(tensor, (NumberFormat){buffer_kind(format), (int)buffer->itemsize}, type);
}

static const DlTensor *open_capsule(PyObject *capsule, bool is_written)
{
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return PyCapsule_GetPointer(capsule, "dltensor");
    const DlVersioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned->major != 1)
        refuse("it has DLPack version %u", versioned->major);
    else if (is_written && versioned->flags & DL_READ_ONLY)
        refuse("it is an output, but read-only");
    else if (is_written && versioned->flags & DL_IS_COPIED)
        refuse("it is an output, but its library exported a copy of it");
    else
        return &versioned->tensor;
    return NULL;
}

static bool read_dlpack(Tensor *tensor, const DlTensor *dl, const sk_data_type *type)
{
    static const char KINDS[] = "iufVBcb"; /* by DLPack's type code */
    if (!dl || !set_rank(tensor, dl->rank))
        return false;
    if (dl->device_type == DL_CUDA || dl->device_type == DL_CUDA_MANAGED)
        tensor->device = dl->device_index;
    else if (dl->device_type != DL_CPU && dl->device_type != DL_CUDA_HOST)
        return refuse("its device is neither the host nor a CUDA GPU");
    NumberFormat format = {'V', dl->bits / 8 * dl->lanes};
    if (dl->code < sizeof KINDS - 1 && dl->lanes == 1)
        format.kind = KINDS[dl->code];
    int64_t dense = 1;
    for (int axis = dl->rank - 1; axis >= 0; dense *= dl->extents[axis--]) {
        tensor->extents[axis] = dl->extents[axis];
        tensor->strides[axis] = (dl->strides ? dl->strides[axis] : dense) * format.size;
    }
    tensor->memory = dl->data ? dl->data + dl->byte_offset : NULL;
    return check_numbers(tensor, format, type);
}

/* Borrowed; None if the object is not a DLPack tensor. */
static PyObject *find_adapter(PyObject *object)
{
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject *adapter = PyDict_GetItemWithError(helpers.adapters, type);
    if (adapter || PyErr_Occurred())
        return adapter;
    PyObject *made = PyObject_CallMethod(helpers.arrays, "adapter", "(O)", type);
    adapter = made ? PyDict_SetDefault(helpers.adapters, type, made) : NULL;
    Py_XDECREF(made);
    return adapter;
}

/* PyTorch's tensors are exported by torch.c. */
static bool is_torch(PyObject *adapter)
{
    return adapter != Py_None && PyTuple_GET_ITEM(adapter, EXPORT) == Py_None;
}

bool check_constant(PyObject *object)
{
    if (PyFloat_CheckExact(object) || PyLong_CheckExact(object))
        return true;
    PyObject *adapter = find_adapter(object);
    return adapter && (!is_torch(adapter) || (torch_start() && torch_may_read_constant(object)));
}

/* One that cannot be borrowed may be a stand-in that PyTorch knows what to do with. */
static bool borrow_from_torch(Tensor *tensor, PyObject *object, const sk_data_type *type,
                              Questions *questions)
{
    DlTensor dl;
    if (!torch_start() || !torch_is_uninvolved(object, questions))
        return false;
    if (!torch_borrow(tensor, object, &dl))
        return *questions != ASK_NOTHING && torch_hand_over();
    return read_dlpack(tensor, &dl, type);
}

bool tensor_borrow(Tensor *tensor, PyObject *object, const sk_data_type *type, bool is_written,
                   Questions *questions)
{
    tensor->device = HOST;
    if (PyObject_CheckBuffer(object)) {
        if (PyObject_GetBuffer(object, &tensor->buffer, PyBUF_RECORDS_RO) == 0)
            return borrow_buffer(tensor, object, type, is_written);
        tensor->buffer.obj = NULL;
        PyErr_Clear(); /* some libraries have buffers only for what is on the host */
    }
    PyObject *adapter = find_adapter(object);
    if (!adapter)
        return false;
    if (adapter == Py_None)
        return refuse("expected a NumPy array or a DLPack tensor, not %s",
                      Py_TYPE(object)->tp_name);
    if (is_written && PyTuple_GET_ITEM(adapter, IS_IMMUTABLE) == Py_True)
        return refuse(
            "it is an output, but its library's arrays are immutable; leave it out, and a "
            "new one is returned");
    tensor->stream_query = PyTuple_GET_ITEM(adapter, CURRENT_STREAM);
    if (is_torch(adapter))
        return borrow_from_torch(tensor, object, type, questions);
    tensor->capsule = PyObject_CallOneArg(PyTuple_GET_ITEM(adapter, EXPORT), object);
    return tensor->capsule && read_dlpack(tensor, open_capsule(tensor->capsule, is_written), type);
}

void tensor_return(Tensor *tensor)
{
    sk_stream_release(tensor->stream);
    if (tensor->buffer.obj)
        PyBuffer_Release(&tensor->buffer);
    if (tensor->planes)
        planes_free(tensor->planes);
    Py_XDECREF(tensor->capsule);
    Py_XDECREF(tensor->storage);
}
