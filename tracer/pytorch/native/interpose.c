#include "tracer/pytorch/native/interpose.h"

#include <dlfcn.h>

/* The beginnings of CPython's PyMappingMethods, PyTypeObject, and PyMethodDescrObject or PyGetSetDescrObject. */
typedef struct {
    lenfunc length;
    binaryfunc get;
    objobjargproc set;
} mapping_slots;

typedef struct {
    PyVarObject head;
    const char *name;
    Py_ssize_t basic_size, item_size;
    void *dealloc;
    Py_ssize_t vectorcall_offset;
    void *getattr, *setattr, *as_async, *repr, *as_number, *as_sequence;
    mapping_slots *as_mapping;
} type_head;

typedef struct {
    PyObject head;
    PyObject *type, *name, *qualified_name;
    void *definition;
} descriptor_head;

vector_function *interpose_plain_call;

static PyTypeObject *function_type;
static void (*set_vectorcall)(PyObject *function, vector_function *caller);

static type_head *head_of(PyTypeObject *type)
{
    return (type_head *)(void *)type;
}

static vector_function **caller_slot(PyObject *function)
{
    return (vector_function **)(void *)((char *)function + head_of(Py_TYPE(function))->vectorcall_offset);
}

static bool has_caller_slot(PyTypeObject *type)
{
    long long size = bridge_integer(PyObject_GetAttrString((PyObject *)type, "__basicsize__"), 0);
    const type_head *head = head_of(type);
    return head->basic_size == size && head->repr == PyType_GetSlot(type, Py_tp_repr) && head->vectorcall_offset > 0 &&
           head->vectorcall_offset < size;
}

bool interpose_install(PyObject *function)
{
    function_type = Py_TYPE(function);
    if (!has_caller_slot(function_type) || !has_caller_slot(&PyCFunction_Type)) {
        PyErr_SetString(PyExc_RuntimeError, "this version of Python is not supported");
        return false;
    }
    interpose_plain_call = *caller_slot(function);
    /* From 3.12 on. It also makes the interpreter forget the shortcuts that it has taken to the function. */
    *(void **)&set_vectorcall = dlsym(RTLD_DEFAULT, "PyFunction_SetVectorcall");
    return true;
}

bool interpose_is_function(PyObject *object)
{
    return Py_TYPE(object) == function_type;
}

vector_function *interpose_caller_of(PyObject *function)
{
    return *caller_slot(function);
}

void interpose_set_caller(PyObject *function, vector_function *caller)
{
    if (set_vectorcall && interpose_is_function(function))
        set_vectorcall(function, caller);
    else
        *caller_slot(function) = caller;
}

void *interpose_definition_of(PyObject *descriptor, const PyTypeObject *kind)
{
    const descriptor_head *head = (const descriptor_head *)(void *)descriptor;
    PyObject *name = Py_TYPE(descriptor) == kind ? PyObject_GetAttrString(descriptor, "__name__") : NULL;
    Py_XDECREF(name);
    return name && head->name == name ? head->definition : NULL;
}

void interpose_set_definition(PyObject *descriptor, void *definition)
{
    ((descriptor_head *)(void *)descriptor)->definition = definition;
}

void interpose_set_subscripts(PyObject *type, binaryfunc get, objobjargproc set)
{
    mapping_slots *slots = head_of((PyTypeObject *)type)->as_mapping;
    slots->get = get;
    slots->set = set;
}

PyObject *vector_keyword(const vector_call *call, PyObject *name)
{
    for (Py_ssize_t i = 0; call->names && i < PyTuple_Size(call->names); i++) {
        if (PyUnicode_Compare(PyTuple_GetItem(call->names, i), name) == 0)
            return call->values[vector_positional(call) + i];
    }
    return NULL;
}

PyObject *vector_args(const vector_call *call)
{
    PyObject *args = PyTuple_New(vector_positional(call));
    for (Py_ssize_t i = 0; args && i < vector_positional(call); i++)
        PyTuple_SetItem(args, i, Py_NewRef(call->values[i]));
    return args;
}

PyObject *vector_kwargs(const vector_call *call)
{
    PyObject *kwargs = PyDict_New();
    for (Py_ssize_t i = 0; kwargs && call->names && i < PyTuple_Size(call->names); i++) {
        if (PyDict_SetItem(kwargs, PyTuple_GetItem(call->names, i), call->values[vector_positional(call) + i]) < 0)
            Py_CLEAR(kwargs);
    }
    return kwargs;
}
