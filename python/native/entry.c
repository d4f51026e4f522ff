/* sk.Entry, the callable for one entry. */
#include "python/native/native.h"

PyObject *signature_of(const sk_entry *entry)
{
    PyObject *text = PyUnicode_FromFormat("%s(", entry->name);
    for (int i = 0; text && i < entry->parameter_count; i++)
        Py_SETREF(text, PyUnicode_FromFormat("%U%s%s", text, i ? ", " : "",
                                             entry->parameters[i].declaration));
    if (text)
        Py_SETREF(text, PyUnicode_FromFormat("%U)", text));
    return text;
}

int find_parameter(const sk_entry *entry, PyObject *name)
{
    for (int i = 0; PyUnicode_Check(name) && i < entry->parameter_count; i++)
        if (PyUnicode_CompareWithASCIIString(name, entry->parameters[i].name) == 0)
            return i;
    return -1;
}

static PyObject *entry_call(PyObject *object, PyObject *const *objects, size_t flags,
                            PyObject *names)
{
    EntryObject *self = (EntryObject *)object;
    Py_ssize_t given = PyVectorcall_NARGS(flags);
    size_t count = (size_t)self->entry->parameter_count;
    bool has_target = self->to_stream && (size_t)(given + (names ? Py_SIZE(names) : 0)) == count;
    return call_entry(has_target ? self->to_stream : self, objects, given, names);
}

static void entry_free(PyObject *object)
{
    EntryObject *self = (EntryObject *)object;
    Py_XDECREF(self->to_stream);
    Py_XDECREF(self->attributes);
    PyObject_Free(self);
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

static PyObject *entry_reduce(PyObject *object, PyObject *unused)
{
    (void)unused;
    PyObject *origin = PyObject_GetAttrString(object, "_origin");
    PyObject *recipe = origin ? PyObject_CallMethod(origin, "recipe", NULL) : NULL;
    Py_XDECREF(origin);
    return recipe;
}

/* An entry never changes, though its source may have. */
static PyObject *entry_itself(PyObject *self, PyObject *unused)
{
    (void)unused;
    Py_INCREF(self);
    return self;
}

static PyObject *entry_doc(PyObject *self, void *unused)
{
    (void)unused;
    const sk_entry *entry = ((EntryObject *)self)->entry;
    return PyObject_CallMethod(helpers.manual, "describe", "Nz", signature_of(entry),
                               entry->comment);
}

static PyGetSetDef ENTRY_PROPERTIES[] = {{.name = "__doc__", .get = entry_doc},
                                         {.name = "__dict__", .get = PyObject_GenericGetDict},
                                         {0}};

static PyMethodDef ENTRY_METHODS[] = {
    {"dtype", entry_dtype, METH_O, "dtype(name): the NumPy dtype of a parameter's elements."},
    {"__reduce__", entry_reduce, METH_NOARGS, NULL},
    {"__copy__", entry_itself, METH_NOARGS, NULL},
    {"__deepcopy__", entry_itself, METH_O, NULL},
    {0},
};

PyTypeObject ENTRY_TYPE = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "sk.Entry",
    .tp_basicsize = sizeof(EntryObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(EntryObject, call),
    .tp_call = PyVectorcall_Call,
    .tp_repr = entry_repr,
    .tp_dealloc = entry_free,
    .tp_getset = ENTRY_PROPERTIES,
    .tp_dictoffset = offsetof(EntryObject, attributes),
    .tp_methods = ENTRY_METHODS,
};

/* torch.compile reads a type's __call__, and can follow only Python. Calls take the slot, which a
 * static type keeps whatever its dictionary says. */
bool prepare_entry_type(void)
{
    PyObject *compiling =
        PyType_Ready(&ENTRY_TYPE) < 0 ? NULL : PyImport_ImportModule("sk.compiling");
    PyObject *call = compiling ? PyObject_GetAttrString(compiling, "call_entry") : NULL;
    bool is_prepared = call && PyDict_SetItemString(ENTRY_TYPE.tp_dict, "__call__", call) == 0;
    PyType_Modified(&ENTRY_TYPE);
    Py_XDECREF(compiling);
    Py_XDECREF(call);
    return is_prepared;
}

static bool add_entry(PyObject *entries, const sk_entry *entry)
{
    static const char *const SUFFIXES[] = {"", "", "", "_to_stream", "_scan"};
    EntryObject *self = PyObject_New(EntryObject, &ENTRY_TYPE);
    if (!self)
        return false;
    self->call = entry_call;
    self->entry = entry;
    self->to_stream = NULL;
    self->value_bytes = 0;
    for (int i = 0; i < entry->parameter_count; i++)
        self->value_bytes += value_size(&entry->parameters[i]);
    self->attributes = NULL;
    PyObject *name = PyUnicode_FromFormat("%s%s", entry->name, SUFFIXES[entry->kind]);
    EntryObject *reduction = entry->kind == SK_ENTRY_REDUCTION_TO_STREAM
                                 ? (EntryObject *)PyDict_GetItemString(entries, entry->name)
                                 : NULL;
    if (reduction)
        reduction->to_stream = (EntryObject *)Py_NewRef(self);
    bool is_added = name && PyDict_SetItem(entries, name, (PyObject *)self) == 0;
    Py_XDECREF(name);
    Py_DECREF(self);
    return is_added;
}

/* A reduction's entry comes before its form that takes a stream. */
PyObject *make_entries(const sk_module *module)
{
    PyObject *entries = PyDict_New();
    for (int i = 0; entries && i < module->entry_count; i++)
        if (!add_entry(entries, module->entries[i]))
            Py_CLEAR(entries);
    return entries;
}
