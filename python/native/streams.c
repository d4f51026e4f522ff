/* The streams of a call: the caller's arrays, iterators, and outputs that were left out. Those are
 * shaped as `skc run` shapes them, and are of the first array's library and device. */
#include "python/native/call.h"

static bool wrap(Call *call, Tensor *tensor, const sk_data_type *type)
{
    if (!tensor->rank) {
        tensor->rank = 1;
        tensor->extents[0] = 1;
        tensor->strides[0] = type->size;
    }
    if (tensor->planes)
        return succeeded(ON_DEVICE(call, planes_pack(tensor, type, call->context)));
    return succeeded(wrapper_for(tensor)(&tensor->stream, call->context, sk_type_of(type),
                                         tensor->rank, tensor->extents, tensor->strides,
                                         tensor->memory));
}

/* The first stream made so far whose kind is in a range, or NULL. */
static const Tensor *first_stream(const Call *call, sk_parameter_kind lowest,
                                  sk_parameter_kind highest)
{
    for (int i = 0; i < call->entry->parameter_count; i++) {
        sk_parameter_kind kind = call->entry->parameters[i].kind;
        if (kind >= lowest && kind <= highest && call->slots[i].tensor.stream)
            return &call->slots[i].tensor;
    }
    return NULL;
}

static const Tensor *model_for_outputs(const Call *call)
{
    const Tensor *input = first_stream(call, SK_PARAMETER_INPUT, SK_PARAMETER_GATHER);
    return input ? input : first_stream(call, SK_PARAMETER_OUTPUT, SK_PARAMETER_SCATTER);
}

static const Tensor *model_for_iterators(const Call *call)
{
    const Tensor *output = first_stream(call, SK_PARAMETER_OUTPUT, SK_PARAMETER_OUTPUT);
    return output ? output : call->first ? &call->first->tensor : model_for_outputs(call);
}

static bool take_shape(Tensor *shaped, const Tensor *model)
{
    if (!model)
        return false;
    shaped->rank = model->rank;
    memmove(shaped->extents, model->extents, sizeof shaped->extents);
    return true;
}

bool shape_from_python(PyObject *shape, Tensor *shaped)
{
    int64_t *e = shaped->extents;
    shaped->rank = (int)PyTuple_GET_SIZE(shape);
    if (shaped->rank < 1 || shaped->rank > 4)
        return refuse("a shape has 1 to 4 extents, unlike %R", shape);
    if (!PyArg_ParseTuple(shape, "L|LLL:shape", e, e + 1, e + 2, e + 3))
        return false;
    for (int axis = 0; axis < shaped->rank; axis++)
        if (e[axis] < 0 || e[axis] > INT32_MAX)
            return refuse("an extent of the shape %R is out of range", shape);
    return true;
}

PyObject *shape_to_python(const Tensor *shaped)
{
    PyObject *shape = PyTuple_New(shaped->rank);
    for (int axis = 0; shape && axis < shaped->rank; axis++)
        PyTuple_SET_ITEM(shape, axis, PyLong_FromLongLong(shaped->extents[axis]));
    return shape;
}

/* None for the positions, (lo, hi), or (lo, hi, shape). */
static bool make_iterator(Slot *slot, const sk_data_type *type, const Tensor *model)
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
    if (shape ? !shape_from_python(shape, made) : !take_shape(made, model))
        return !shape && refuse("no array gives it a shape; pass (lo, hi, shape)");
    sk_stream_release(made->stream);
    for (int axis = 0; !hi && axis < made->rank && axis < 4; axis++)
        high[axis] = (float)made->extents[made->rank - 1 - axis];
    return succeeded(sk_stream_iterator(&made->stream, sk_type_of(type), made->rank, made->extents,
                                        sk_make_float4(low[0], low[1], low[2], low[3]),
                                        sk_make_float4(high[0], high[1], high[2], high[3])));
}

static bool has_own_shape(PyObject *iterator)
{
    return iterator && PyTuple_Check(iterator) && PyTuple_GET_SIZE(iterator) == 3;
}

/* Replaces any that were made before. Those that lack a shape fail only if it `is_final`. */
static bool make_iterators(Call *call, const Tensor *model, bool is_final)
{
    for (int i = 0; i < call->entry->parameter_count; i++) {
        const sk_parameter *parameter = &call->entry->parameters[i];
        Slot *slot = &call->slots[i];
        if (!is_iterator(parameter, slot->object) ||
            !(is_final || model || has_own_shape(slot->object)))
            continue;
        if (!make_iterator(slot, parameter->type, model))
            return blame(call->entry, parameter);
        call->values[i] = slot->tensor.stream;
    }
    return true;
}

/* An output of vectors holds complex numbers if an argument of its type does. */
static bool is_complex(const Call *call, const sk_data_type *type)
{
    for (int i = 0; i < call->entry->parameter_count; i++)
        if (call->slots[i].tensor.is_complex &&
            sk_type_of(call->entry->parameters[i].type) == sk_type_of(type))
            return true;
    return false;
}

/* An array of the shape that `tensor` has, which then stands for it. */
static PyObject *allocate(Call *call, Tensor *tensor, const sk_data_type *type, bool as_complex)
{
    PyObject *array = PyObject_CallMethod(
        helpers.arrays, "allocate", "ONN", call->first ? call->first->object : Py_None,
        as_complex ? PyUnicode_FromFormat("c%d", type->size) : describe_type(type),
        shape_to_python(tensor));
    if (array &&
        !(tensor_borrow(tensor, array, type, true, &call->questions) && wrap(call, tensor, type)))
        Py_CLEAR(array);
    return array;
}

static bool allocate_output(Call *call, int index, const Tensor *model)
{
    const sk_parameter *parameter = &call->entry->parameters[index];
    Slot *slot = &call->slots[index];
    Tensor *made = &slot->tensor;
    if (slot->object && !shape_from_python(slot->object, made))
        return blame(call->entry, parameter);
    if (!slot->object && parameter->shape &&
        !succeeded(ON_DEVICE(
            call, sk_output_shape(call->entry, index, call->values, &made->rank, made->extents))))
        return false;
    if (!made->rank && !take_shape(made, model)) {
        refuse("no array gives it a shape, and it states none; pass an array or a shape");
        return blame(call->entry, parameter);
    }
    slot->allocated = allocate(call, made, parameter->type, is_complex(call, parameter->type));
    if (!slot->allocated)
        return false;
    sk_stream_assume_zeros(made->stream);
    call->values[index] = made->stream;
    return true;
}

static bool allocate_outputs(Call *call, bool with_stated_shape)
{
    const Tensor *model = model_for_outputs(call);
    for (int i = 0; i < call->entry->parameter_count; i++) {
        const sk_parameter *parameter = &call->entry->parameters[i];
        if (is_output(parameter) && !call->values[i] &&
            (parameter->shape != NULL) == with_stated_shape && !allocate_output(call, i, model))
            return false;
    }
    return true;
}

/* An output may state its shape from an iterator's or another output's, and both of those may
 * follow an output. */
static bool make_missing_outputs(Call *call)
{
    for (int i = 0; i < call->entry->parameter_count; i++)
        if (is_shape(&call->entry->parameters[i], call->slots[i].object) &&
            !allocate_output(call, i, NULL))
            return false;
    if (!make_iterators(call, NULL, false))
        return false;
    const Tensor *model = model_for_outputs(call);
    if (model && !(allocate_outputs(call, false) && make_iterators(call, model, false)))
        return false;
    return allocate_outputs(call, true) && allocate_outputs(call, false);
}

/* libsk sees only the packed copy. */
static bool check_packed_output(const Call *call, const Planes *planes)
{
    const sk_parameter *parameters = call->entry->parameters;
    for (int i = 0; i < call->entry->parameter_count; i++)
        if (is_output(&parameters[i]) && planes_overlap(planes, &call->slots[i].tensor))
            return refuse("it shares elements with '%s', and outputs must not overlap",
                          parameters[i].name);
    return true;
}

bool make_streams(Call *call)
{
    const sk_parameter *parameters = call->entry->parameters;
    bool lacks_outputs = false, has_iterators = false;
    for (int i = 0; i < call->entry->parameter_count; i++) {
        Tensor *tensor = &call->slots[i].tensor;
        if (call->slots[i].is_borrowed && !wrap(call, tensor, parameters[i].type))
            return blame(call->entry, &parameters[i]);
        if (parameters[i].kind == SK_PARAMETER_VOUT &&
            !succeeded(ON_DEVICE(call, sk_stream_create(&tensor->stream, call->context,
                                                        sk_type_of(parameters[i].type), 1,
                                                        &(int64_t){0}))))
            return false;
        if (tensor->stream)
            call->values[i] = tensor->stream;
        lacks_outputs |= is_output(&parameters[i]) && !tensor->stream;
        has_iterators |= parameters[i].kind == SK_PARAMETER_ITERATOR;
    }
    for (int i = 0; i < call->entry->parameter_count; i++) {
        const Planes *planes = call->slots[i].tensor.planes;
        if (planes && is_output(&parameters[i]) && !check_packed_output(call, planes))
            return blame(call->entry, &parameters[i]);
    }
    return (!lacks_outputs || make_missing_outputs(call)) &&
           (!has_iterators || make_iterators(call, model_for_iterators(call), true));
}

bool unpack_outputs(Call *call)
{
    for (int i = 0; i < call->entry->parameter_count; i++) {
        const sk_parameter *parameter = &call->entry->parameters[i];
        const Planes *planes = call->slots[i].tensor.planes;
        if (planes && is_output(parameter) && !succeeded(ON_DEVICE(call, planes_unpack(planes))))
            return blame(call->entry, parameter);
    }
    return true;
}

static PyObject *vout_to_python(Call *call, const sk_data_type *type, sk_stream *stream)
{
    Tensor tensor = {.rank = sk_stream_rank(stream)};
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.extents[axis] = sk_stream_extent(stream, axis);
    PyObject *array = allocate(call, &tensor, type, false);
    if (array && !succeeded(ON_DEVICE(call, sk_stream_copy(tensor.stream, stream))))
        Py_CLEAR(array);
    tensor_return(&tensor);
    return array;
}

PyObject *stream_to_python(Call *call, int index)
{
    PyObject *array = call->slots[index].allocated;
    if (!array)
        return vout_to_python(call, call->entry->parameters[index].type, call->values[index]);
    if (call->first && Py_TYPE(array) != Py_TYPE(call->first->object))
        return PyObject_CallMethod(helpers.arrays, "convert", "OO", call->first->object, array);
    Py_INCREF(array);
    return array;
}
