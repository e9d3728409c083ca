#include "tracer/pytorch/native/bridge.h"

#include "tracer/runtime/session.h"

struct bridge_helpers helper;
struct bridge_names attribute;
PyObject *bridge_set_eval_frame;
unsigned long bridge_owner;

static PyObject *kept_exception;
static bool function_mode_is_on;

bool bridge_install(PyObject *helpers)
{
    bool ok = true;
#define GET_HELPER(name) ok = ok && (helper.name = PyObject_GetAttrString(helpers, #name));
#define INTERN_NAME(name) ok = ok && (attribute.name = PyUnicode_InternFromString(#name));
    BRIDGE_HELPERS(GET_HELPER)
    BRIDGE_NAMES(INTERN_NAME)
    return ok;
}

PyObject *bridge_take_exception(void)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (error && traceback)
        PyException_SetTraceback(error, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return error;
}

void bridge_fail(bridge_part *part)
{
    PyObject *error = bridge_take_exception();
    PyObject *ours = error ? PyObject_CallFunction(helper.failed, "sO", part->what, error) : NULL;
    if (ours == Py_False) {
        Py_XDECREF(kept_exception);
        kept_exception = Py_NewRef(error);
    } else {
        part->off = true;
    }
    Py_XDECREF(ours);
    Py_XDECREF(error);
    PyErr_Clear();
    /* Also after an interrupt: the call that it cut short is missing from the trace. */
    if (part->blind_to != GS_NONE && gs_tracing)
        gs_loop_go_blind((gs_call_kind)part->blind_to);
}

bool bridge_raised(void)
{
    if (!kept_exception)
        return false;
    PyErr_SetObject((PyObject *)Py_TYPE(kept_exception), kept_exception);
    Py_CLEAR(kept_exception);
    return true;
}

PyObject *bridge_return(PyObject *result)
{
    if (!kept_exception)
        return result;
    Py_XDECREF(result);
    bridge_raised();
    return NULL;
}

PyObject *bridge_call(bridge_part *part, PyObject *callable, const char *format, ...)
{
    if (part->off)
        return NULL;
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *result = arguments ? PyObject_CallObject(callable, arguments) : NULL;
    Py_XDECREF(arguments);
    if (!result)
        bridge_fail(part);
    return result;
}

long long bridge_integer(PyObject *value, long long fallback)
{
    long long number = value ? PyLong_AsLongLong(value) : -1;
    Py_XDECREF(value);
    if (number == -1 && PyErr_Occurred()) {
        PyErr_Clear();
        return fallback;
    }
    return value ? number : fallback;
}

bool bridge_is_true(PyObject *value)
{
    if (!value)
        PyErr_Clear();
    Py_XDECREF(value);
    return value == Py_True;
}

void bridge_check_modes(void)
{
    function_mode_is_on = bridge_is_true(PyObject_CallNoArgs(helper.function_mode_is_on));
}

bridge_shield bridge_raise_shield(void)
{
    bridge_shield shield = {0};
    if (!bridge_set_eval_frame && !function_mode_is_on)
        return shield;
    if (bridge_set_eval_frame)
        shield.frame_callback = PyObject_CallFunctionObjArgs(bridge_set_eval_frame, Py_None, NULL);
    PyErr_Clear();
    if (function_mode_is_on && (shield.function_guard = PyObject_CallNoArgs(helper.disable_function_modes)))
        Py_XDECREF(bridge_method(shield.function_guard, attribute.__enter__));
    PyErr_Clear();
    return shield;
}

void bridge_lower_shield(bridge_shield shield)
{
    if (!shield.function_guard && !shield.frame_callback)
        return;
    if (shield.function_guard)
        Py_XDECREF(
            PyObject_CallMethodObjArgs(shield.function_guard, attribute.__exit__, Py_None, Py_None, Py_None, NULL));
    PyErr_Clear();
    if (shield.frame_callback)
        Py_XDECREF(PyObject_CallFunctionObjArgs(bridge_set_eval_frame, shield.frame_callback, NULL));
    PyErr_Clear();
    Py_XDECREF(shield.function_guard);
    Py_XDECREF(shield.frame_callback);
}
