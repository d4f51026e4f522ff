/* A call goes past PyTorch, telling it only of writes, unless PyTorch is tracing or recording it.
 * The usual tensor is judged here, since Python would take longer than the launch;
 * sk.pytorch.hooks finds each version's functions and looks into the rest. */
#include "python/native/native.h"

#define EACH_HOOK(X)                                                                               \
    X(requires_grad)                                                                               \
    X(is_neg)                                                                                      \
    X(is_conj)                                                                                     \
    X(storage_of)                                                                                  \
    X(storage_offset)                                                                              \
    X(storage_bytes)                                                                               \
    X(to_dlpack)                                                                                   \
    X(is_grad_enabled)                                                                             \
    X(forward_state)                                                                               \
    X(level_name)                                                                                  \
    X(refuse_dual)                                                                                 \
    X(signs_of_tracing)                                                                            \
    X(is_tracing)                                                                                  \
    X(is_transforming)                                                                             \
    X(make_call)                                                                                   \
    X(increment_versions)                                                                          \
    X(exchange)

#define DECLARE(name) PyObject *name;
static struct {
    EACH_HOOK(DECLARE)
} hooks;

static int (*describe)(void *object, DlTensor *tensor);

bool torch_start(void)
{
    if (hooks.exchange)
        return true;
    PyObject *module = PyImport_ImportModule("sk.pytorch.hooks");
#define FETCH(name) &&(hooks.name = PyObject_GetAttrString(module, #name))
    bool is_started = module EACH_HOOK(FETCH);
    Py_XDECREF(module);
    if (is_started && PyCapsule_IsValid(hooks.exchange, "dlpack_exchange_api")) {
        const DlExchange *exchange = PyCapsule_GetPointer(hooks.exchange, "dlpack_exchange_api");
        describe = exchange->major == 1 ? exchange->describe : NULL;
    }
    return is_started;
}

/* These take over a call's answer. A failure counts as true, or as -1. */

static bool is_true(PyObject *answer)
{
    bool truth = !answer || PyObject_IsTrue(answer) != 0;
    Py_XDECREF(answer);
    return truth;
}

static int64_t number_of(PyObject *answer)
{
    int64_t number = answer ? PyLong_AsLongLong(answer) : -1;
    Py_XDECREF(answer);
    return number;
}

static bool refuse_unless_failed(const char *reason)
{
    return !PyErr_Occurred() && refuse("%s", reason);
}

static bool hand_over_unless_failed(void)
{
    if (!PyErr_Occurred())
        PyErr_SetNone(helpers.for_pytorch);
    return false;
}

bool torch_hand_over(void)
{
    Py_XDECREF(take_exception());
    return hand_over_unless_failed();
}

static bool is_traced(void)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(hooks.signs_of_tracing); i++)
        if (is_true(PyObject_CallNoArgs(PyTuple_GET_ITEM(hooks.signs_of_tracing, i))))
            return PyErr_Occurred() || is_true(PyObject_CallNoArgs(hooks.is_tracing));
    return false;
}

static bool is_recorded(PyObject *tensor)
{
    return is_true(Py_TYPE(hooks.requires_grad)->tp_descr_get(hooks.requires_grad, tensor, NULL)) &&
           (PyErr_Occurred() || is_true(PyObject_CallNoArgs(hooks.is_grad_enabled)));
}

bool torch_is_uninvolved(PyObject *object, Questions *questions)
{
    if (*questions == ASK_NOTHING)
        return true;
    if ((*questions == ASK_OF_TRACING_TOO && is_traced()) || is_recorded(object))
        return hand_over_unless_failed();
    *questions = ASK_OF_TENSORS;
    if (number_of(PyObject_GetItem(hooks.forward_state, hooks.level_name)) >= 0)
        return has_returned(PyObject_CallOneArg(hooks.refuse_dual, object));
    return !PyErr_Occurred();
}

/* A stream that torch.func has wrapped is found out by its storage, which a constant is not asked
 * for. */
bool torch_may_read_constant(PyObject *object)
{
    if (is_true(PyObject_CallNoArgs(hooks.is_transforming)))
        return hand_over_unless_failed();
    return torch_is_uninvolved(object, &(Questions){ASK_OF_TRACING_TOO});
}

PyObject *torch_make_call(EntryObject *callee, PyObject *bound)
{
    return PyObject_CallFunctionObjArgs(hooks.make_call, callee, bound, NULL);
}

static bool export(Tensor *tensor, PyObject *object, DlTensor *dl)
{
    if (describe)
        return describe(object, dl) == 0;
    tensor->capsule = PyObject_CallOneArg(hooks.to_dlpack, object);
    const DlTensor *found =
        tensor->capsule ? PyCapsule_GetPointer(tensor->capsule, "dltensor") : NULL;
    if (found)
        *dl = *found;
    return found != NULL;
}

/* PyTorch exports a tensor as its storage's address plus an offset, whatever that storage is. */
static bool check_storage(PyObject *storage, PyObject *object, const DlTensor *dl)
{
    int64_t size = dl->bits / 8, last = 0, dense = 1;
    for (int axis = dl->rank - 1; axis >= 0; dense *= dl->extents[axis--])
        last += (dl->extents[axis] - 1) * (dl->strides ? dl->strides[axis] : dense);
    if (dense == 0)
        return true;
    int64_t first = number_of(PyObject_CallOneArg(hooks.storage_offset, object));
    int64_t bytes = first < 0 ? -1 : number_of(PyObject_CallOneArg(hooks.storage_bytes, storage));
    if (bytes < (first + last + 1) * size)
        return refuse_unless_failed("its storage has been freed or shrunk");
    if (!dl->data || (uintptr_t)dl->data + dl->byte_offset == (uintptr_t)(first * size))
        return refuse("it has no storage of its own, being a %s that stands for other tensors",
                      Py_TYPE(object)->tp_name);
    return true;
}

bool torch_borrow(Tensor *tensor, PyObject *object, DlTensor *dl)
{
    static const char LAZY[] = "it is a lazy view; use resolve_neg() or resolve_conj()";
    if (is_true(PyObject_CallOneArg(hooks.is_neg, object)))
        return refuse_unless_failed(LAZY);
    tensor->storage = PyObject_CallOneArg(hooks.storage_of, object);
    if (!tensor->storage || !export(tensor, object, dl))
        return explain("it has no storage that a kernel can use");
    if (dl->code == DL_COMPLEX && is_true(PyObject_CallOneArg(hooks.is_conj, object)))
        return refuse_unless_failed(LAZY);
    return check_storage(tensor->storage, object, dl);
}

bool torch_note_written(PyObject *tensor)
{
    PyObject *tensors = PyTuple_Pack(1, tensor);
    bool is_noted = tensors && has_returned(PyObject_CallOneArg(hooks.increment_versions, tensors));
    Py_XDECREF(tensors);
    return is_noted;
}
