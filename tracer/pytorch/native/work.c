#include "tracer/pytorch/native/work.h"

bool work_end(work *w)
{
    PyObject *error = w->error;
    w->error = NULL;
    while (w->held_count > 0)
        Py_DecRef(w->held[--w->held_count]);
    Py_CLEAR(w->more_held);
    bridge_restore_exception(error);
    return !error;
}

static PyObject *fail(work *w)
{
    PyObject *error = bridge_take_exception();
    if (w->error)
        Py_XDECREF(error);
    else
        w->error = error;
    return NULL;
}

PyObject *work_hold(work *w, PyObject *result)
{
    if (!result)
        return fail(w);
    if (w->held_count < WORK_HELD_AT_HAND)
        return w->held[w->held_count++] = result;
    bool is_held = (w->more_held || (w->more_held = PyList_New(0))) && PyList_Append(w->more_held, result) == 0;
    Py_DECREF(result);
    return is_held ? result : fail(w);
}

PyObject *work_get(work *w, PyObject *object, PyObject *name)
{
    return object && !w->error ? work_hold(w, PyObject_GetAttr(object, name)) : NULL;
}

PyObject *work_find(work *w, PyObject *object, PyObject *name, PyObject *excused)
{
    if (!object || w->error)
        return NULL;
    PyObject *found = PyObject_GetAttr(object, name);
    if (found || !(PyErr_ExceptionMatches(PyExc_AttributeError) || (excused && PyErr_ExceptionMatches(excused))))
        return work_hold(w, found);
    PyErr_Clear();
    return NULL;
}

PyObject *work_own(work *w, PyObject *object, PyObject *name)
{
    PyObject *own = object && !w->error ? work_hold(w, PyObject_GenericGetDict(object, NULL)) : NULL;
    PyObject *found = own ? PyDict_GetItem(own, name) : NULL;
    return found ? work_hold(w, Py_NewRef(found)) : NULL;
}

PyObject *work_item(work *w, PyObject *sequence, Py_ssize_t index)
{
    return sequence && !w->error ? work_hold(w, PySequence_GetItem(sequence, index)) : NULL;
}

PyObject *work_method(work *w, PyObject *object, PyObject *name)
{
    return object && !w->error ? work_hold(w, bridge_method(object, name)) : NULL;
}

PyObject *work_call(work *w, PyObject *callable, const char *format, ...)
{
    if (!callable || w->error)
        return NULL;
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *result = work_hold(w, arguments ? PyObject_CallObject(callable, arguments) : NULL);
    Py_XDECREF(arguments);
    return result;
}

long long work_integer(work *w, PyObject *number)
{
    long long value = number && !w->error ? (long long)PyLong_AsUnsignedLongLongMask(number) : 0;
    if (value != -1 || !PyErr_Occurred())
        return value;
    fail(w);
    return 0;
}

bool work_is_true(work *w, PyObject *value)
{
    int truth = value && !w->error ? PyObject_IsTrue(value) : 0;
    if (truth < 0)
        fail(w);
    return truth > 0;
}
