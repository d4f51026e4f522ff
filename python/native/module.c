/* The module's functions, and libsk's failures as exceptions. A loaded library is never unloaded:
 * a device may still be running its code. */
#include "python/native/native.h"

#include <dlfcn.h>
#include <pthread.h>

Helpers helpers;

static bool has_chosen_device;

bool succeeded(sk_status status)
{
    if (status == SK_ERROR_INTERRUPTED)
        return false; /* by what a signal handler raised */
    if (status == SK_ERROR_MEMORY)
        PyErr_Format(PyExc_MemoryError, "%s", sk_last_error());
    else if (status != SK_OK)
        PyErr_Format(status == SK_ERROR_ARGUMENT ? helpers.argument_error : helpers.error, "%s",
                     sk_last_error());
    return status == SK_OK;
}

bool refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(PyExc_TypeError, format, arguments);
    va_end(arguments);
    return false;
}

PyObject *take_exception(void)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError))
        return NULL;
    PyObject *type = NULL, *cause = NULL, *trace = NULL;
    PyErr_Fetch(&type, &cause, &trace);
    PyErr_NormalizeException(&type, &cause, &trace);
    Py_XDECREF(type);
    Py_XDECREF(trace);
    return cause;
}

bool explain(const char *reason)
{
    PyObject *cause = take_exception();
    if (cause)
        refuse("%s (%S)", reason, cause);
    Py_XDECREF(cause);
    return false;
}

bool has_returned(PyObject *answer)
{
    Py_XDECREF(answer);
    return answer != NULL;
}

static PyObject *load(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *path = NULL;
    const char *symbol = NULL;
    if (!PyArg_ParseTuple(arguments, "O&s", PyUnicode_FSConverter, &path, &symbol))
        return NULL;
    void *library = dlopen(PyBytes_AS_STRING(path), RTLD_NOW);
    Py_DECREF(path);
    const sk_module *const *module = library ? dlsym(library, symbol) : NULL;
    if (!module)
        return PyErr_Format(helpers.error, "cannot load the compiled file: %s", dlerror());
    if ((*module)->abi_version != SK_ABI_VERSION)
        return PyErr_Format(helpers.error, "the file was compiled for another version of libsk");
    if (!has_chosen_device) /* this file may need more of one than the earlier ones */
        sk_context_set_default(NULL);
    return make_entries(*module);
}

static PyObject *run(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *callee = NULL, *bound = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O!", &ENTRY_TYPE, &callee, &PyList_Type, &bound))
        return NULL;
    return run_entry((EntryObject *)callee, bound);
}

static PyObject *use_device(PyObject *self, PyObject *arguments)
{
    (void)self;
    int backend = 0, index = 0;
    sk_context *context = NULL;
    if (!PyArg_ParseTuple(arguments, "ii", &backend, &index) ||
        !succeeded(sk_context_get(&context, (sk_backend)backend, index)))
        return NULL;
    sk_context_set_default(context);
    has_chosen_device = true;
    Py_RETURN_NONE;
}

static PyObject *device(PyObject *self, PyObject *unused)
{
    (void)self;
    (void)unused;
    sk_device_info info;
    if (!succeeded(sk_context_describe(NULL, &info)))
        return NULL;
    return Py_BuildValue("(sis)", sk_backend_name(info.backend), info.index, info.name);
}

static PyObject *version(PyObject *self, PyObject *unused)
{
    (void)self;
    (void)unused;
    return PyUnicode_FromString(sk_version());
}

static PyMethodDef FUNCTIONS[] = {
    {"load", load, METH_VARARGS, "load(path, symbol): a library's entries by name."},
    {"run", run, METH_VARARGS, "run(entry, bound): a call that PyTorch is not told of."},
    {"parameters", list_parameters, METH_O,
     "parameters(entry): name, declaration, kind and so on."},
    {"stated_shape", stated_shape, METH_VARARGS,
     "stated_shape(entry, index, shapes_and_constants)"},
    {"use_device", use_device, METH_VARARGS, "use_device(backend, index): sets the default."},
    {"device", device, METH_NOARGS, "The default device."},
    {"version", version, METH_NOARGS, "libsk's version."},
    {0},
};

static PyModuleDef DEFINITION = {PyModuleDef_HEAD_INIT, .m_name = "sk._native", .m_size = -1,
                                 .m_methods = FUNCTIONS};

static void become_main_thread(void)
{
    helpers.main_thread = (unsigned long)pthread_self();
}

static bool find_main_thread(void)
{
    PyObject *threading = PyImport_ImportModule("threading");
    PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    helpers.main_thread = ident ? PyLong_AsUnsignedLong(ident) : 0;
    Py_XDECREF(threading);
    Py_XDECREF(thread);
    pthread_atfork(NULL, NULL, become_main_thread);
    return has_returned(ident);
}

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *errors = PyImport_ImportModule("sk.errors");
    if (!errors)
        return NULL;
    helpers.error = PyObject_GetAttrString(errors, "Error");
    helpers.argument_error = PyObject_GetAttrString(errors, "ArgumentError");
    Py_DECREF(errors);
    /* It is no Exception, so nothing takes it for a fault of an argument. */
    helpers.for_pytorch = PyErr_NewException("sk.ForPyTorch", PyExc_BaseException, NULL);
    helpers.arrays = PyImport_ImportModule("sk.arrays");
    helpers.manual = PyImport_ImportModule("sk.manual");
    helpers.adapters = PyDict_New();
    if (PyErr_Occurred() || !find_main_thread() || !prepare_entry_type())
        return NULL;
    sk_set_error_handler(sk_return_errors, NULL);
    return PyModule_Create(&DEFINITION);
}
