/* Constants and results: a vector or array is a sequence, and a struct a dict or a sequence. */
#include "python/native/native.h"

#include <math.h>

NumberFormat format_of(const sk_data_type *number)
{
    static const char KINDS[] = " biuiuiuiufffuuB"; /* SK_BOOL to SK_BFLOAT16 */
    return (NumberFormat){KINDS[number->scalar], number->size / number->count};
}

static bool is_fixed(const sk_data_type *type)
{
    return type->scalar == SK_FIXED || type->scalar == SK_SHORTFIXED;
}

static uint64_t largest_of(NumberFormat format)
{
    return UINT64_MAX >> (64 - 8 * format.size + (format.kind == 'i'));
}

/* Little-endian, so a narrower member is the start of a wider one. */
typedef union {
    uint64_t natural;
    int64_t integer;
    sk_half half;
    float single;
    double real;
} Bits;

static bool integer_from_python(PyObject *object, NumberFormat format, Bits *bits)
{
    PyObject *index = PyNumber_Index(object);
    if (!index)
        return false;
    if (format.kind == 'i')
        bits->integer = PyLong_AsLongLong(index);
    else
        bits->natural = PyLong_AsUnsignedLongLong(index);
    Py_DECREF(index);
    uint64_t magnitude = format.kind == 'i' && bits->integer < 0 ? ~bits->natural : bits->natural;
    if (!PyErr_Occurred() && magnitude <= largest_of(format))
        return true;
    PyErr_Clear();
    return refuse("%S is out of range", object);
}

static bool scalar_from_python(PyObject *object, const sk_data_type *type, char *bytes)
{
    NumberFormat format = format_of(type);
    Bits bits = {0};
    if (!check_constant(object))
        return false;
    if ((format.kind == 'i' || format.kind == 'u') && !is_fixed(type)) {
        if (!integer_from_python(object, format, &bits))
            return false;
    } else {
        double real = PyFloat_AsDouble(object);
        if (real == -1 && PyErr_Occurred())
            return false;
        if (type->scalar == SK_BOOL)
            bits.natural = real != 0;
        else if (is_fixed(type))
            bits.integer = lrintf((float)fmin(fmax(real, 0), 1) * (float)largest_of(format));
        else if (type->scalar == SK_HALF)
            bits.half = sk_half_from_float((float)real);
        else if (type->scalar == SK_BFLOAT16)
            bits.half = sk_bfloat16_from_float((float)real);
        else if (type->scalar == SK_FLOAT)
            bits.single = (float)real;
        else
            bits.real = real;
    }
    memcpy(bytes, &bits, (size_t)format.size);
    return true;
}

static ptrdiff_t part_offset(const sk_data_type *type, int index)
{
    if (type->kind == SK_DATA_STRUCT)
        return type->fields[index].offset;
    return (ptrdiff_t)index * (type->size / type->count);
}

/* NULL for a component of a vector. */
static const sk_data_type *part_type(const sk_data_type *type, int index)
{
    return type->kind == SK_DATA_STRUCT ? type->fields[index].type : type->element;
}

/* A PyTorch tensor has subscripts, but is no sequence. */
static PyObject *item_at(PyObject *object, int index)
{
    PyObject *key = PyLong_FromLong(index), *item = key ? PyObject_GetItem(object, key) : NULL;
    Py_XDECREF(key);
    return item;
}

static bool part_from_python(PyObject *object, const sk_data_type *type, int index, char *bytes)
{
    PyObject *part = type->kind == SK_DATA_STRUCT && PyDict_Check(object)
                         ? PyMapping_GetItemString(object, type->fields[index].name)
                         : item_at(object, index);
    if (!part)
        return false;
    bytes += part_offset(type, index);
    bool is_stored = part_type(type, index) ? value_from_python(part, part_type(type, index), bytes)
                                            : scalar_from_python(part, type, bytes);
    Py_DECREF(part);
    return is_stored;
}

bool value_from_python(PyObject *object, const sk_data_type *type, char *bytes)
{
    if (type->kind == SK_DATA_NUMBER && type->count == 1)
        return scalar_from_python(object, type, bytes);
    Py_ssize_t count = PyObject_Length(object);
    if (count < 0)
        PyErr_Clear();
    if (count != type->count && (count >= 0 || type->kind != SK_DATA_NUMBER))
        return refuse("expected %d values, not %.80R", type->count, object);
    for (int i = 0; i < type->count; i++)
        if (count < 0 ? !scalar_from_python(object, type, bytes + part_offset(type, i))
                      : !part_from_python(object, type, i, bytes))
            return false;
    return true;
}

static PyObject *scalar_to_python(const sk_data_type *type, const char *bytes)
{
    NumberFormat format = format_of(type);
    Bits bits = {0};
    memcpy(&bits, bytes, (size_t)format.size);
    if (type->scalar == SK_BOOL)
        return PyBool_FromLong(bits.natural != 0);
    if (is_fixed(type))
        return PyFloat_FromDouble((float)bits.natural / (float)largest_of(format));
    if (type->scalar == SK_HALF)
        return PyFloat_FromDouble(sk_half_to_float(bits.half));
    if (type->scalar == SK_BFLOAT16)
        return PyFloat_FromDouble(sk_bfloat16_to_float(bits.half));
    if (format.kind == 'f')
        return PyFloat_FromDouble(type->scalar == SK_FLOAT ? bits.single : bits.real);
    if (format.kind == 'u')
        return PyLong_FromUnsignedLongLong(bits.natural);
    if (bits.natural > largest_of(format))
        bits.natural |= ~largest_of(format);
    return PyLong_FromLongLong(bits.integer);
}

PyObject *value_to_python(const sk_data_type *type, const char *bytes)
{
    if (type->kind == SK_DATA_NUMBER && type->count == 1)
        return scalar_to_python(type, bytes);
    PyObject *whole = type->kind == SK_DATA_STRUCT ? PyDict_New() : PyTuple_New(type->count);
    for (int i = 0; whole && i < type->count; i++) {
        const char *at = bytes + part_offset(type, i);
        PyObject *part = part_type(type, i) ? value_to_python(part_type(type, i), at)
                                            : scalar_to_python(type, at);
        if (part && type->kind != SK_DATA_STRUCT) {
            PyTuple_SET_ITEM(whole, i, part);
            continue;
        }
        if (!part || PyDict_SetItemString(whole, type->fields[i].name, part) < 0)
            Py_CLEAR(whole);
        Py_XDECREF(part);
    }
    return whole;
}

static PyObject *describe_struct(const sk_data_type *type)
{
    PyObject *names = PyList_New(type->count), *formats = PyList_New(type->count),
             *offsets = PyList_New(type->count), *description = NULL;
    for (int i = 0; i < type->count && !PyErr_Occurred(); i++) {
        PyList_SET_ITEM(names, i, PyUnicode_FromString(type->fields[i].name));
        PyList_SET_ITEM(offsets, i, PyLong_FromLong(type->fields[i].offset));
        PyList_SET_ITEM(formats, i, describe_type(type->fields[i].type));
    }
    if (!PyErr_Occurred())
        description = Py_BuildValue("{sOsOsOsi}", "names", names, "formats", formats, "offsets",
                                    offsets, "itemsize", type->size);
    Py_XDECREF(names);
    Py_XDECREF(formats);
    Py_XDECREF(offsets);
    return description;
}

/* NumPy wants the axes of nested arrays and vectors as one shape. */
PyObject *describe_type(const sk_data_type *type)
{
    enum { MOST_NESTING = 32 };
    int extents[MOST_NESTING + 1], rank = 0;
    for (; type->kind == SK_DATA_ARRAY && rank < MOST_NESTING; type = type->element)
        extents[rank++] = type->count;
    PyObject *base = NULL;
    if (type->kind == SK_DATA_NUMBER) {
        base = PyUnicode_FromFormat(
            "%c%d", type->scalar == SK_BFLOAT16 ? 'V' : format_of(type).kind, format_of(type).size);
        if (type->count > 1)
            extents[rank++] = type->count;
    } else {
        base = type->kind == SK_DATA_STRUCT ? describe_struct(type) : describe_type(type);
    }
    if (!base || !rank)
        return base;
    PyObject *shape = PyTuple_New(rank);
    for (int axis = 0; shape && axis < rank; axis++)
        PyTuple_SET_ITEM(shape, axis, PyLong_FromLong(extents[axis]));
    return Py_BuildValue("(NN)", base, shape);
}
