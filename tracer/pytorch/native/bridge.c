#include "tracer/pytorch/native/bridge.h"

#include "tracer/runtime/recorder.h"

#include <dlfcn.h>
#include <unistd.h>

enum { PAUSE_MICROSECONDS = 100, HURRIED_MICROSECONDS = 2000000 };

struct bridge_helpers helper;
struct bridge_names attribute;
PyObject *bridge_set_eval_frame;
bool bridge_has_compiled;
unsigned long bridge_owner;
int bridge_busy, bridge_open_calls, bridge_module;
bool bridge_is_capturing, bridge_is_in_module;

static void (*suspend_debuggers)(PyThreadState *), (*resume_debuggers)(PyThreadState *); /* from Python 3.11 on */
static int pauses_left = -1;                                                             /* or no limit */
static _Thread_local PyObject *kept_exception;
static int kept_exceptions; /* of all threads; cheaper to look at than a thread's own */

bool bridge_install(PyObject *helpers)
{
    *(void **)&suspend_debuggers = dlsym(RTLD_DEFAULT, "PyThreadState_EnterTracing");
    *(void **)&resume_debuggers = dlsym(RTLD_DEFAULT, "PyThreadState_LeaveTracing");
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

void bridge_restore_exception(PyObject *error)
{
    if (error)
        PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(error)), error, PyException_GetTraceback(error));
}

/* Takes over the reference. */
static void keep_exception(PyObject *error)
{
    kept_exceptions += !kept_exception;
    Py_XDECREF(kept_exception);
    kept_exception = error;
}

void bridge_fail(bridge_part *part)
{
    PyObject *error = bridge_take_exception();
    PyObject *ours = error ? PyObject_CallFunction(helper.failed, "sO", part->what, error) : NULL;
    if (ours == Py_False)
        keep_exception(Py_NewRef(error));
    else
        part->off = true;
    Py_XDECREF(ours);
    Py_XDECREF(error);
    PyErr_Clear();
    /* Also after an interrupt: the call that it cut short is missing from the trace. */
    if (part->blind_to != GS_NONE && gs_tracing)
        gs_loop_go_blind((gs_call_kind)part->blind_to);
}

bool bridge_raised(void)
{
    if (kept_exceptions == 0 || !kept_exception)
        return false;
    kept_exceptions--;
    bridge_restore_exception(kept_exception);
    kept_exception = NULL;
    return true;
}

PyObject *bridge_return(PyObject *result)
{
    if (kept_exceptions == 0 || !kept_exception)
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

PyObject *bridge_hide(void)
{
    if (suspend_debuggers)
        suspend_debuggers(PyThreadState_Get());
    if (!bridge_set_eval_frame)
        return NULL;
    PyObject *frame_callback = PyObject_CallFunctionObjArgs(bridge_set_eval_frame, Py_None, NULL);
    PyErr_Clear();
    return frame_callback;
}

void bridge_show(PyObject *frame_callback)
{
    if (frame_callback) {
        Py_XDECREF(PyObject_CallFunctionObjArgs(bridge_set_eval_frame, frame_callback, NULL));
        Py_DECREF(frame_callback);
        PyErr_Clear();
    }
    if (resume_debuggers)
        resume_debuggers(PyThreadState_Get());
}

/* A guard keeps the state that it replaced, so only one shield at a time can have this one. */
static PyObject *spare_guard;

static bridge_shield enter(bool without_torch_function)
{
    bridge_busy++;
    bridge_shield shield = {bridge_hide(), NULL};
    if (!without_torch_function)
        return shield;
    shield.function_guard = spare_guard ? spare_guard : PyObject_CallNoArgs(helper.disable_function_modes);
    spare_guard = NULL;
    if (shield.function_guard)
        Py_XDECREF(bridge_method(shield.function_guard, attribute.__enter__));
    PyErr_Clear();
    return shield;
}

bridge_shield bridge_enter(void)
{
    return enter(true);
}

bool bridge_function_mode_is_on(void)
{
    return bridge_is_true(PyObject_CallNoArgs(helper.function_mode_is_on));
}

bridge_shield bridge_enter_for_plain_tensors(void)
{
    return enter(bridge_function_mode_is_on());
}

void bridge_leave(bridge_shield shield)
{
    if (shield.function_guard) {
        Py_XDECREF(
            PyObject_CallMethodObjArgs(shield.function_guard, attribute.__exit__, Py_None, Py_None, Py_None, NULL));
        Py_XDECREF(spare_guard);
        spare_guard = shield.function_guard;
        PyErr_Clear();
    }
    bridge_show(shield.frame_callback);
    bridge_busy -= bridge_busy > 0; /* a fork in between has reset it */
}

bool bridge_pause(void)
{
    bridge_busy++;
    PyThreadState *thread = PyEval_SaveThread();
    usleep(PAUSE_MICROSECONDS);
    PyEval_RestoreThread(thread);
    if (PyErr_CheckSignals() < 0)
        keep_exception(bridge_take_exception());
    bridge_busy -= bridge_busy > 0;
    pauses_left -= pauses_left > 0;
    return !kept_exception && pauses_left != 0;
}

void bridge_hurry(bool on)
{
    pauses_left = on ? HURRIED_MICROSECONDS / PAUSE_MICROSECONDS : -1;
}

bool bridge_in_backward_pass(void)
{
    return bridge_integer(PyObject_CallNoArgs(helper.graph_task_id), -1) != -1;
}
