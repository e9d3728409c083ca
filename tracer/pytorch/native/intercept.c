#include "tracer/pytorch/native/intercept.h"

#include "tracer/pytorch/native/capture.h"
#include "tracer/pytorch/native/layers.h"
#include "tracer/pytorch/native/touches.h"
#include "tracer/runtime/session.h"

enum {
    MOST_HANDLERS = 32,
    /* After one backward pass. Each costs a pass over all gradients, so a loop that clips tensor by tensor is
     * followed as one edit by hand from here on. */
    MOST_CLIPS = 8
};

typedef struct {
    PyObject *generator_function;
    bridge_part part;
    bool of_the_loop; /* ends a window of edits by hand, and makes its thread the traced one */
} handler;

static handler handlers[MOST_HANDLERS];
static int handler_count;
static int open_calls, open_backward_calls, clips;

/* A loop may move from thread to thread, but two at once cannot be told apart. */
static bool may_trace(const handler *called)
{
    static bool noted;
    unsigned long thread = PyThread_get_thread_ident();
    if (thread == bridge_owner || (open_backward_calls > 0 && called->part.blind_to == GS_CALL_BACKWARD &&
                                   bridge_integer(PyObject_CallNoArgs(helper.graph_task_id), -1) != -1))
        return true;
    if (open_calls == 0 && !layers_running()) {
        bridge_owner = called->of_the_loop ? thread : bridge_owner;
        return true;
    }
    if (called->of_the_loop && !noted) {
        gs_note("Several threads made training calls at once; only one at a time was traced.");
        gs_loop_go_blind(GS_CALL_BLIND);
        noted = true;
    }
    return false;
}

/* Gives what the handler yields; NULL once it has returned or failed. */
static PyObject *resume(handler *called, PyObject *generator, PyObject *value)
{
    PyObject *yielded = NULL;
    PySendResult result = PyIter_Send(generator, value, &yielded);
    if (result == PYGEN_ERROR)
        bridge_fail(&called->part);
    if (result != PYGEN_NEXT)
        Py_CLEAR(yielded);
    return yielded;
}

/* Gives the paused handler, or NULL if it has no second half. */
static PyObject *before(handler *called, PyObject **args, PyObject **kwargs, touch_mode *mode)
{
    bridge_check_modes();
    bridge_shield shield = bridge_raise_shield();
    if (called->of_the_loop) {
        layers_enable(true);
        layers_pause(false);
        touches_close();
    }
    touch_mode outside = touches_mode;
    touches_mode = TOUCHES_IGNORED;
    PyObject *generator = bridge_call(&called->part, called->generator_function, "(OO)", *args, *kwargs);
    PyObject *yielded = generator && generator != Py_None ? resume(called, generator, Py_None) : NULL;

    /* It yields a mode, or a mode with other arguments, or None to leave the mode as it is. */
    int chosen = (int)outside;
    PyObject *new_args, *new_kwargs;
    if (yielded && PyLong_Check(yielded)) {
        chosen = (int)PyLong_AsLong(yielded);
    } else if (yielded && PyTuple_Check(yielded) && PyArg_ParseTuple(yielded, "iOO", &chosen, &new_args, &new_kwargs)) {
        Py_DECREF(*args);
        Py_DECREF(*kwargs);
        *args = Py_NewRef(new_args);
        *kwargs = Py_NewRef(new_kwargs);
    }
    if (!yielded)
        Py_CLEAR(generator);
    Py_XDECREF(yielded);
    *mode = (touch_mode)chosen;
    bridge_lower_shield(shield);
    return generator;
}

static void after(handler *called, PyObject *generator, PyObject *result, PyObject *error, bool by_hand)
{
    bridge_check_modes();
    bridge_shield shield = bridge_raise_shield();
    if (called->of_the_loop && by_hand)
        touches_close();
    touches_mode = TOUCHES_IGNORED;
    PyObject *outcome = PyTuple_Pack(2, result ? result : Py_None, error ? error : Py_None);
    if (outcome && gs_tracing)
        Py_XDECREF(resume(called, generator, outcome));
    PyErr_Clear();
    Py_XDECREF(outcome);
    Py_DECREF(generator);
    if (called->of_the_loop) {
        touches_reset();
        layers_pause(!error && open_calls == 0);
    }
    if (called->of_the_loop && error && gs_tracing)
        gs_loop_flush(false);
    bridge_lower_shield(shield);
}

static PyObject *run(handler *called, PyObject *original, PyObject *args, PyObject *kwargs)
{
    touch_mode outside = touches_mode, inside;
    bool is_backward = called->part.blind_to == GS_CALL_BACKWARD;
    Py_INCREF(args);
    Py_INCREF(kwargs);
    open_calls++;
    PyObject *generator = before(called, &args, &kwargs, &inside);

    touches_mode = inside;
    open_backward_calls += is_backward;
    PyObject *result = bridge_raised() ? NULL : PyObject_Call(original, args, kwargs);
    open_backward_calls -= is_backward;
    open_calls--;

    PyObject *error = result ? NULL : bridge_take_exception();
    if (generator)
        after(called, generator, result, error, inside == TOUCHES_BY_HAND);
    touches_mode = outside;
    Py_DECREF(args);
    Py_DECREF(kwargs);
    if (error)
        PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(error)), error, PyException_GetTraceback(error));
    return bridge_return(result);
}

static PyObject *py_intercept(PyObject *self, PyObject *arguments)
{
    int index;
    PyObject *original, *args, *kwargs;
    if (!PyArg_ParseTuple(arguments, "iOO!O!", &index, &original, &PyTuple_Type, &args, &PyDict_Type, &kwargs))
        return NULL;
    handler *called = index >= 0 && index < handler_count ? &handlers[index] : NULL;
    if (!gs_tracing || !called || called->part.off || !may_trace(called))
        return PyObject_Call(original, args, kwargs);
    if (capture_is_on && called->part.blind_to != GS_NONE) {
        capture_call((gs_call_kind)called->part.blind_to);
        return PyObject_Call(original, args, kwargs);
    }
    if (called->part.blind_to == GS_CALL_BACKWARD)
        clips = 0;
    if (called->part.blind_to == GS_CALL_CLIP && clips == MOST_CLIPS)
        return PyObject_Call(original, args, kwargs);
    clips += called->part.blind_to == GS_CALL_CLIP;
    return run(called, original, args, kwargs);
}

static PyObject *py_add_handler(PyObject *self, PyObject *args)
{
    PyObject *function, *what;
    int kind, of_the_loop;
    if (!PyArg_ParseTuple(args, "OUip", &function, &what, &kind, &of_the_loop))
        return NULL;
    const char *text = PyUnicode_AsUTF8AndSize(Py_NewRef(what), NULL);
    if (!text || handler_count == MOST_HANDLERS)
        return PyErr_Format(PyExc_RuntimeError, "cannot add another handler");
    handlers[handler_count] = (handler){Py_NewRef(function), {text, kind, false}, of_the_loop};
    return PyLong_FromLong(handler_count++);
}

static PyObject *py_in_backward(PyObject *self, PyObject *unused)
{
    return PyBool_FromLong(open_backward_calls > 0);
}

static PyObject *py_go_blind(PyObject *self, PyObject *kind)
{
    if (gs_tracing)
        gs_loop_go_blind((gs_call_kind)bridge_integer(Py_NewRef(kind), GS_CALL_STEP));
    Py_RETURN_NONE;
}

PyMethodDef intercept_functions[] = {
    {"intercept", py_intercept, METH_VARARGS, NULL},
    {"add_handler", py_add_handler, METH_VARARGS, NULL},
    {"in_backward", py_in_backward, METH_NOARGS, NULL},
    {"go_blind", py_go_blind, METH_O, NULL},
    {0},
};
