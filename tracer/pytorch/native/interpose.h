/* Gets in front of a callable without replacing it.
 *
 * A wrapper never passes for what it wraps: inspect, copy, pickle, mock, TorchScript and dynamo each look at something
 * else. So the object stays the one that torch made, and only the C pointer through which it is called is changed.
 * The stable ABI hides those pointers. This file alone knows where they lie, which is the same from Python 3.10 on. */
#ifndef GS_INTERPOSE_H
#define GS_INTERPOSE_H

#include "tracer/pytorch/native/bridge.h"

/* A call as CPython's vectorcall protocol passes it. */
typedef struct {
    PyObject *callable;
    PyObject *const *values; /* the positional arguments, and then one for each of `names` */
    size_t count_and_flag;
    PyObject *names; /* a tuple, or NULL */
} vector_call;

typedef PyObject *vector_function(PyObject *callable, PyObject *const *values, size_t count_and_flag, PyObject *names);

/* False, with an exception, if this Python's objects are not laid out as expected. `function` is any Python function.
 */
bool interpose_install(PyObject *function);

bool interpose_is_function(PyObject *object);

/* How Python calls a function that nobody has hooked. */
extern vector_function *interpose_plain_call;

/* What calls this Python or builtin function now. NULL for a builtin that takes a tuple and a dict. */
vector_function *interpose_caller_of(PyObject *function);

/* Python 3.11 passes `caller` over when Python code calls a Python function without `*args`. */
void interpose_set_caller(PyObject *function, vector_function *caller);

/* The PyMethodDef behind a method of a type written in C, or the PyGetSetDef behind one of its properties. NULL if the
 * descriptor is not of that kind, which is PyMethodDescr_Type or PyGetSetDescr_Type. */
void *interpose_definition_of(PyObject *descriptor, const PyTypeObject *kind);
void interpose_set_definition(PyObject *descriptor, void *definition);

/* Replaces `object[key]` and `object[key] = value` for a class written in Python, and not for its subclasses. */
void interpose_set_subscripts(PyObject *type, binaryfunc get, objobjargproc set);

static inline Py_ssize_t vector_positional(const vector_call *call)
{
    return (Py_ssize_t)(call->count_and_flag & (size_t)PY_SSIZE_T_MAX);
}

static inline PyObject *vector_make(vector_function *caller, const vector_call *call)
{
    return caller(call->callable, call->values, call->count_and_flag, call->names);
}

/* A method's object; None if there is no positional argument. */
static inline PyObject *vector_self(const vector_call *call)
{
    return vector_positional(call) > 0 ? call->values[0] : Py_None;
}

/* Borrowed, or NULL if it was not given. */
PyObject *vector_keyword(const vector_call *call, PyObject *name);

static inline PyObject *vector_argument(const vector_call *call, Py_ssize_t position, PyObject *name)
{
    return position < vector_positional(call) ? call->values[position] : vector_keyword(call, name);
}

/* New references, or NULL with an exception. */
PyObject *vector_args(const vector_call *call);
PyObject *vector_kwargs(const vector_call *call);

#endif
