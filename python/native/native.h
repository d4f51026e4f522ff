/* sk._native: the call path from Python to sk_invoke. A function that fails has set an exception.
 */
#ifndef PYTHON_NATIVE_NATIVE_H
#define PYTHON_NATIVE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "python/native/dlpack.h"
#include "sk_abi.h"

/* Set once, when the module is imported. */
typedef struct {
    PyObject *error, *argument_error;
    PyObject *for_pytorch;     /* ends a call that sk.pytorch is to make instead */
    PyObject *arrays, *manual; /* modules of the package */
    PyObject *adapters;        /* what its adapter() answered, by type */
    unsigned long main_thread; /* which alone handles signals */
} Helpers;

extern Helpers helpers;
extern PyTypeObject ENTRY_TYPE;

/* Raises libsk's failure unless `status` is SK_OK. */
bool succeeded(sk_status status);

/* Raises a TypeError, with PyUnicode_FromFormat's format, and returns false. */
bool refuse(const char *format, ...);

/* Clears and returns the pending exception, unless it is one such as KeyboardInterrupt or
 * MemoryError, which says nothing of an argument. */
PyObject *take_exception(void);

/* Raises the pending exception again as a TypeError, its text after `reason`, and returns false. */
bool explain(const char *reason);

/* Whether a call succeeded, whose answer is dropped. */
bool has_returned(PyObject *answer);

/* entry.c */

typedef struct EntryObject {
    PyObject ob_base;
    vectorcallfunc call;
    const sk_entry *entry;
    struct EntryObject *to_stream; /* of a reduction, or NULL */
    size_t value_bytes;            /* for all constants and results */
    PyObject *attributes;          /* which sk.sources sets */
} EntryObject;

bool prepare_entry_type(void);

/* A dict of callables. */
PyObject *make_entries(const sk_module *module);

PyObject *signature_of(const sk_entry *entry);
int find_parameter(const sk_entry *entry, PyObject *name); /* or -1 */

/* call.c */

/* The room for a constant or result, or 0. */
size_t value_size(const sk_parameter *parameter);

PyObject *call_entry(EntryObject *callee, PyObject *const *objects, Py_ssize_t given,
                     PyObject *names);

/* A call that is never handed to sk.pytorch. `bound` is a list with each parameter's argument, or
 * None. */
PyObject *run_entry(EntryObject *callee, PyObject *bound);

/* reflection.c: the module's functions that sk.pytorch plans a call with. */

PyObject *list_parameters(PyObject *module, PyObject *callee);
PyObject *stated_shape(PyObject *module, PyObject *arguments);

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

enum { HOST = -1, MOST_AXES = 5, MOST_COMPONENTS = 4 };

/* Of an array whose vectors' components are not side by side. */
typedef struct {
    int64_t stride; /* from one component to the next */
    sk_stream *packed, *given[MOST_COMPONENTS], *copies[MOST_COMPONENTS];
} Planes;

/* A caller's array, borrowed for one call. Zero it first. */
typedef struct {
    Py_buffer buffer;
    PyObject *capsule;
    PyObject *storage;      /* if it is PyTorch's */
    PyObject *stream_query; /* borrowed from its adapter */
    int device;             /* a CUDA device's index, or HOST */
    int rank;
    int64_t extents[MOST_AXES + 1], strides[MOST_AXES + 1];
    void *memory;
    bool is_complex;
    Planes *planes; /* or NULL */
    sk_stream *stream;
} Tensor;

/* What is still to be asked of PyTorch before a call may go ahead without it. */
typedef enum { ASK_NOTHING, ASK_OF_TENSORS, ASK_OF_TRACING_TOO } Questions;

bool tensor_borrow(Tensor *tensor, PyObject *object, const sk_data_type *type, bool is_written,
                   Questions *questions);
void tensor_return(Tensor *tensor);

/* For an object that is read as a number: fails if PyTorch must know of that. */
bool check_constant(PyObject *object);

typedef sk_status StreamWrapper(sk_stream **stream, sk_context *context, sk_type type, int rank,
                                const int64_t *extents, const int64_t *strides, void *memory);

static inline StreamWrapper *wrapper_for(const Tensor *tensor)
{
    return tensor->device == HOST ? sk_stream_wrap_host : sk_stream_wrap_device;
}

/* planes.c. The first three use nothing of Python. */

sk_status planes_pack(Tensor *tensor, const sk_data_type *type,
                      sk_context *context); /* sets `stream` */
sk_status planes_unpack(const Planes *planes);
bool planes_overlap(const Planes *planes, const Tensor *other); /* which may be their own */
void planes_free(Planes *planes);

/* torch.c. The first must have succeeded before the others. */

bool torch_start(void);
bool torch_is_uninvolved(PyObject *object, Questions *questions); /* or raises `for_pytorch` */
bool torch_may_read_constant(PyObject *object);                   /* likewise */
bool torch_hand_over(void); /* raises it in place of a pending refusal */
PyObject *torch_make_call(EntryObject *callee, PyObject *bound);
bool torch_borrow(Tensor *tensor, PyObject *object, DlTensor *dl); /* sets `storage` */
bool torch_note_written(PyObject *tensor);

#endif
