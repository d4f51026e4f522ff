/* sk._native: the call path from Python to sk_invoke. A function that fails has set an exception.
 */
#ifndef PYTHON_NATIVE_NATIVE_H
#define PYTHON_NATIVE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "sk_abi.h"

/* Set once, when the module is imported. */
typedef struct {
    PyObject *error, *argument_error;
    PyObject *arrays;   /* sk.arrays */
    PyObject *adapters; /* what its adapter() answered, by type */
} Helpers;

extern Helpers helpers;
extern PyTypeObject ENTRY_TYPE;

/* Raises libsk's failure unless `status` is SK_OK. */
bool succeeded(sk_status status);

/* Raises a TypeError, with PyUnicode_FromFormat's format, and returns false. */
bool refuse(const char *format, ...);

/* Gives `entries` a callable for `entry`. */
bool add_entry(PyObject *entries, const sk_entry *entry);

/* values.c */

typedef struct {
    char kind; /* NumPy's letter */
    int size;
} NumberFormat;

NumberFormat format_of(const sk_data_type *number);
bool value_from_python(PyObject *object, const sk_data_type *type, char *bytes);
PyObject *value_to_python(const sk_data_type *type, const char *bytes);

/* What numpy.dtype takes. */
PyObject *describe_type(const sk_data_type *type);

/* tensors.c */

enum { HOST = -1, MOST_AXES = 5 };

/* A caller's array, borrowed for one call. Zero it first. */
typedef struct {
    Py_buffer buffer;
    PyObject *capsule;
    PyObject *stream_query; /* borrowed from its adapter */
    int device;             /* a CUDA device's index, or HOST */
    int rank;
    int64_t extents[MOST_AXES + 1], strides[MOST_AXES + 1];
    void *memory;
    sk_stream *stream;
} Tensor;

bool tensor_borrow(Tensor *tensor, PyObject *object, const sk_data_type *type, bool is_written);

/* Sets `stream`. */
bool tensor_wrap(Tensor *tensor, const sk_data_type *type, sk_context *context);
void tensor_return(Tensor *tensor);

#endif
