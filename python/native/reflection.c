/* What an entry takes and would give, for planning a call without making it. */
#include "python/native/call.h"

/* Numbers are (scalar's name, shape), other arrays a list, and a struct a dict. */
static PyObject *layout_of(const sk_data_type *type)
{
    if (type->kind == SK_DATA_NUMBER) {
        Py_ssize_t length = (Py_ssize_t)strlen(type->name);
        if (type->count == 1)
            return Py_BuildValue("(s())", type->name);
        length -= type->name[length - 2] == '_' ? 2 : 1;
        return Py_BuildValue("(s#(i))", type->name, length, type->count);
    }
    if (type->kind == SK_DATA_ARRAY) {
        PyObject *one = Py_BuildValue("[N]", layout_of(type->element));
        PyObject *all = one ? PySequence_Repeat(one, type->count) : NULL;
        Py_XDECREF(one);
        return all;
    }
    PyObject *fields = PyDict_New();
    for (int i = 0; fields && i < type->count; i++) {
        PyObject *field = layout_of(type->fields[i].type);
        if (!field || PyDict_SetItemString(fields, type->fields[i].name, field) < 0)
            Py_CLEAR(fields);
        Py_XDECREF(field);
    }
    return fields;
}

PyObject *list_parameters(PyObject *module, PyObject *callee)
{
    static const char *const KINDS[] = {"constant", "input",   "iterator", "gather",
                                        "output",   "scatter", "vout",     "result"};
    (void)module;
    if (!Py_IS_TYPE(callee, &ENTRY_TYPE))
        return PyErr_Format(PyExc_TypeError, "expected an entry, not %R", callee);
    const sk_entry *entry = ((EntryObject *)callee)->entry;
    PyObject *list = PyList_New(entry->parameter_count);
    for (int i = 0; list && i < entry->parameter_count; i++) {
        const sk_parameter *p = &entry->parameters[i];
        PyObject *item = Py_BuildValue("(sssNN)", p->name, p->declaration, KINDS[p->kind],
                                       layout_of(p->type), PyBool_FromLong(p->shape != NULL));
        PyList_SET_ITEM(list, i, item);
        if (!item)
            Py_CLEAR(list);
    }
    return list;
}

/* A stream that is only measured. Being the CPU's, it starts no device. */
static bool make_stand_in(PyObject *shape, void **stream)
{
    static char element;
    Tensor shaped = {0};
    sk_context *cpu = NULL;
    return (PyTuple_Check(shape) || refuse("expected a shape")) &&
           shape_from_python(shape, &shaped) &&
           succeeded(sk_context_get(&cpu, SK_BACKEND_CPU, 0)) &&
           succeeded(sk_stream_wrap_host((sk_stream **)stream, cpu, SK_UCHAR, shaped.rank,
                                         shaped.extents, shaped.strides, &element));
}

static bool take_values(const sk_entry *entry, PyObject *given, void **values, char *bytes)
{
    for (int i = 0; i < entry->parameter_count; i++) {
        const sk_parameter *parameter = &entry->parameters[i];
        PyObject *object = PyList_GET_ITEM(given, i);
        size_t size = value_size(parameter);
        values[i] = size ? bytes : NULL;
        bytes += size;
        if (object != Py_None && !(size ? value_from_python(object, parameter->type, values[i])
                                        : make_stand_in(object, &values[i])))
            return blame(entry, parameter);
    }
    return true;
}

/* The list has a stream's shape or a constant's value, or None for an empty stream or zeros. */
PyObject *stated_shape(PyObject *module, PyObject *arguments)
{
    (void)module;
    EntryObject *callee = NULL;
    PyObject *given = NULL, *shape = NULL;
    int index = 0;
    if (!PyArg_ParseTuple(arguments, "O!iO!", &ENTRY_TYPE, &callee, &index, &PyList_Type, &given))
        return NULL;
    const sk_entry *entry = callee->entry;
    int count = entry->parameter_count;
    if (index < 0 || index >= count || PyList_GET_SIZE(given) != count)
        return PyErr_Format(PyExc_ValueError, "%s has %d parameters", entry->name, count);
    void **values = PyMem_Calloc(1, (size_t)count * sizeof *values + callee->value_bytes);
    if (!values)
        return PyErr_NoMemory();
    Tensor shaped = {0};
    if (take_values(entry, given, values, (char *)(values + count)) &&
        succeeded(sk_output_shape(entry, index, values, &shaped.rank, shaped.extents)))
        shape = shape_to_python(&shaped);
    for (int i = 0; i < count; i++)
        if (!value_size(&entry->parameters[i]))
            sk_stream_release(values[i]);
    PyMem_Free((void *)values);
    return shape;
}
