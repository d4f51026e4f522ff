/* One call of an entry from Python. */
#ifndef PYTHON_NATIVE_CALL_H
#define PYTHON_NATIVE_CALL_H

#include "python/native/native.h"

typedef struct {
    PyObject *object;    /* the argument, borrowed; NULL if it was left out */
    PyObject *allocated; /* in place of an output that was, or that was given a shape */
    Tensor tensor;
    bool is_borrowed;
} Slot;

typedef struct {
    const sk_entry *entry;
    Slot *slots;
    void **values;
    const Slot *first; /* the first array, whose device the others must share */
    Questions questions;
    sk_context *context;
    bool has_cuda_stream;
    void *cuda_stream;
    bool may_wait;         /* for the device, as opposed to only queueing work */
    PyThreadState *thread; /* while the interpreter's lock is released */
} Call;

static inline bool is_output(const sk_parameter *parameter)
{
    return parameter->kind == SK_PARAMETER_OUTPUT || parameter->kind == SK_PARAMETER_SCATTER;
}

/* As opposed to an array that is passed for an iterator. */
static inline bool is_iterator(const sk_parameter *parameter, PyObject *object)
{
    return parameter->kind == SK_PARAMETER_ITERATOR &&
           (!object || object == Py_None || PyTuple_Check(object));
}

/* For an output, which is then allocated. */
static inline bool is_shape(const sk_parameter *parameter, PyObject *object)
{
    return is_output(parameter) && object && PyTuple_Check(object);
}

/* Runs a call of libsk on the arrays' CUDA stream, and gives its status. Signal handlers can run
 * meanwhile, and other threads if it may wait. */
#define ON_DEVICE(call, expression) (leave_python(call), return_to_python(call, expression))
void leave_python(Call *call);
sk_status return_to_python(Call *call, sk_status status);

/* Turns the pending exception into an ArgumentError that names the parameter or, given NULL, shows
 * the signature. Returns false. */
bool blame(const sk_entry *entry, const sk_parameter *parameter);

/* streams.c */

/* Between a tuple and the rank and extents. */
bool shape_from_python(PyObject *shape, Tensor *shaped);
PyObject *shape_to_python(const Tensor *shaped);

/* Gives every stream parameter its value, allocating the outputs that were left out. */
bool make_streams(Call *call);

/* After the call: updates the outputs that were packed. */
bool unpack_outputs(Call *call);

/* What is returned for a vout or an allocated output. */
PyObject *stream_to_python(Call *call, int index);

#endif
