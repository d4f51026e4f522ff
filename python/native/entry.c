/* sk.Entry, the callable for one entry. */
#include "python/native/native.h"

typedef struct {
    PyObject ob_base;
    vectorcallfunc call;
    const sk_entry *entry;
    const sk_entry *to_stream; /* of a reduction, or NULL */
    size_t value_bytes;        /* for all constants and results */
    PyObject *name;            /* as an attribute of its module */
    PyObject *reload;          /* gives it again from that name, and can be pickled */
} EntryObject;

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
    const EntryObject *self = (const EntryObject *)object;
    Py_ssize_t given = PyVectorcall_NARGS(flags);
    size_t count = (size_t)self->entry->parameter_count;
    bool has_target = self->to_stream && (size_t)(given + (names ? Py_SIZE(names) : 0)) == count;
    return call_entry(has_target ? self->to_stream : self->entry, self->value_bytes, objects, given,
                      names);
}

static void entry_free(PyObject *object)
{
    EntryObject *self = (EntryObject *)object;
    Py_XDECREF(self->name);
    Py_DECREF(self->reload);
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
    const EntryObject *self = (const EntryObject *)object;
    return Py_BuildValue("O(O)", self->reload, self->name);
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

static PyGetSetDef ENTRY_PROPERTIES[] = {{.name = "__doc__", .get = entry_doc}, {0}};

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

bool add_entry(PyObject *entries, const sk_entry *entry, PyObject *reload)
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
    self->reload = reload;
    Py_INCREF(reload);
    self->name = PyUnicode_FromFormat("%s%s", entry->name, SUFFIXES[entry->kind]);
    bool is_added = self->name && PyDict_SetItem(entries, self->name, (PyObject *)self) == 0;
    Py_DECREF(self);
    return is_added;
}
