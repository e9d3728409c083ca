#include "tracer/pytorch/native/intercept.h"

#include "tracer/pytorch/native/address_map.h"
#include "tracer/pytorch/native/capture.h"
#include "tracer/pytorch/native/layers.h"
#include "tracer/runtime/recorder.h"

#include <string.h>

enum {
    MOST_HANDLERS = 96,
    /* After one backward pass. Each costs a pass over all gradients, so a loop that clips tensor by tensor is
     * followed as one edit by hand from here on. */
    MOST_CLIPS = 8
};

typedef struct handler {
    PyObject *generator_function; /* or else `native` */
    const native_handler *native;
    bridge_part part;
    handler_role role;
} handler;

static handler handlers[MOST_HANDLERS];
static int handler_count;
static address_map hooked; /* a function: its handler, plus 1. Only a function that leads here is looked up */
static int open_backward_calls, clips;
static uint32_t missed_kinds; /* a bit for each kind of call that came while it could not be traced */
static bool threads_overlapped;
static _Thread_local PyObject *let_through; /* a function whose next call has been handled already */

/* A loop may move from thread to thread, but two at once cannot be told apart. */
static bool may_trace(const handler *called)
{
    unsigned long thread = PyThread_get_thread_ident();
    bool is_own = bridge_is_traced_thread(thread), of_the_loop = called->role == HANDLER_OF_THE_LOOP;
    bool is_free = called->role != HANDLER_ON_TRACED_THREAD && bridge_open_calls == 0 && !bridge_is_in_module;
    if ((is_own || is_free) && !bridge_busy) {
        bridge_owner = !is_own && of_the_loop ? thread : bridge_owner;
        return true;
    }
    threads_overlapped |= of_the_loop && !is_own;
    if (called->part.blind_to != GS_NONE && (is_own || of_the_loop))
        missed_kinds |= 1u << (is_own ? called->part.blind_to : GS_CALL_BLIND);
    return false;
}

static void report_missed_calls(void)
{
    if (threads_overlapped)
        gs_note("Several threads made training calls at once; only one at a time was traced.");
    for (; missed_kinds; missed_kinds &= missed_kinds - 1)
        gs_loop_go_blind((gs_call_kind)__builtin_ctz(missed_kinds));
}

bool intercept_in_backward(void)
{
    return open_backward_calls > 0;
}

bool intercept_may_record(const handling *now)
{
    return gs_tracing && !now->has_failed && !work_failed(&now->work);
}

PyObject *intercept_pass_on(handling *now, PyObject *function)
{
    work *w = &now->work;
    PyObject *args = work_hold(w, vector_args(now->call)), *kwargs = work_hold(w, vector_kwargs(now->call));
    return work_call(w, function, "(OO)", args, kwargs);
}

/* Gives what the generator yields; NULL once it has returned or failed. */
static PyObject *resume(handling *now, PyObject *generator, PyObject *value)
{
    PyObject *yielded = NULL;
    PySendResult result = PyIter_Send(generator, value, &yielded);
    work_hold(&now->work, yielded);
    return result == PYGEN_NEXT ? yielded : NULL;
}

void intercept_nest(handling *now, PyObject *generator)
{
    PyObject *yielded = unless_none(generator) ? resume(now, generator, Py_None) : NULL;
    if (!yielded)
        return;
    now->generator = Py_NewRef(generator);
    if (PyTuple_Check(yielded)) {
        now->mode = (access_mode)PyLong_AsLong(PyTuple_GetItem(yielded, 0));
        now->other_arguments = PyTuple_GetSlice(yielded, 1, 3);
    } else if (yielded != Py_None) {
        now->mode = (access_mode)PyLong_AsLong(yielded);
    }
}

static void end_half(handling *now)
{
    if (work_end(&now->work))
        return;
    now->has_failed = true;
    bridge_fail(&now->by->part);
}

static void run_first_half(handling *now)
{
    if (!now->by->native)
        intercept_nest(now, intercept_pass_on(now, now->by->generator_function));
    else
        now->wants_second_half = now->by->native->before(now);
    end_half(now);
}

static void run_second_half(handling *now, PyObject *result, PyObject *error)
{
    now->result = result;
    now->error = error;
    if (now->generator) {
        PyObject *outcome = work_hold(&now->work, PyTuple_Pack(2, or_none(result), or_none(error)));
        if (outcome && gs_tracing)
            resume(now, now->generator, outcome);
        Py_CLEAR(now->generator);
    }
    if (now->wants_second_half)
        now->by->native->after(now);
    end_half(now);
}

static PyObject *make_call(handling *now)
{
    PyObject *other = now->other_arguments, *result = NULL;
    if (!bridge_raised()) {
        let_through = other ? now->call->callable : NULL;
        result = other ? PyObject_Call(let_through, PyTuple_GetItem(other, 0), PyTuple_GetItem(other, 1))
                       : vector_make(interpose_plain_call, now->call);
    }
    Py_XDECREF(other);
    return result;
}

static void before(handling *now)
{
    bridge_shield shield = bridge_enter();
    if (missed_kinds)
        report_missed_calls();
    if (now->by->role == HANDLER_OF_THE_LOOP) {
        layers_enable(true);
        layers_pause(false);
        grad_access_close();
    }
    run_first_half(now);
    bridge_leave(shield);
}

static void after(handling *now, PyObject *result, PyObject *error)
{
    bool of_the_loop = now->by->role == HANDLER_OF_THE_LOOP;
    bridge_shield shield = bridge_enter();
    bridge_hurry(error != NULL);
    if (of_the_loop && now->mode == ACCESS_BY_HAND)
        grad_access_close();
    run_second_half(now, result, error);
    if (of_the_loop) {
        grad_access_reset();
        layers_pause(!error && bridge_open_calls == 0);
    }
    if (of_the_loop && error && gs_tracing)
        gs_loop_flush(false);
    bridge_hurry(false);
    bridge_leave(shield);
}

static PyObject *run(handler *called, const vector_call *call)
{
    access_mode outside = grad_access_mode;
    bool is_backward = called->part.blind_to == GS_CALL_BACKWARD;
    handling now = {called, call, .mode = outside};
    bridge_open_calls++;
    before(&now);

    grad_access_mode = now.mode;
    open_backward_calls += is_backward;
    PyObject *result = make_call(&now);
    open_backward_calls -= is_backward;
    bridge_open_calls--;

    PyObject *error = result ? NULL : bridge_take_exception();
    if (now.generator || now.wants_second_half)
        after(&now, result, error);
    grad_access_mode = outside;
    bridge_restore_exception(error);
    return bridge_return(result);
}

static PyObject *run_on_any_thread(handler *called, const vector_call *call)
{
    handling now = {called, call, .mode = ACCESS_IGNORED};
    PyObject *compiler = bridge_hide();
    run_first_half(&now);
    bridge_show(compiler);

    PyObject *result = make_call(&now);
    if (now.generator) {
        PyObject *error = result ? NULL : bridge_take_exception();
        compiler = bridge_hide();
        run_second_half(&now, result, error);
        bridge_show(compiler);
        bridge_restore_exception(error);
    }
    return bridge_return(result);
}

/* Whether a call that could be traced is to be. */
static bool admit(gs_call_kind kind)
{
    if (bridge_is_capturing) {
        capture_call(kind);
        return false;
    }
    if (kind == GS_CALL_BACKWARD)
        clips = 0;
    if (kind == GS_CALL_CLIP && clips == MOST_CLIPS)
        return false;
    clips += kind == GS_CALL_CLIP;
    return true;
}

static PyObject *intercept(PyObject *function, PyObject *const *values, size_t count_and_flag, PyObject *names)
{
    vector_call call = {function, values, count_and_flag, names};
    handler *called = &handlers[address_map_get(&hooked, function) - 1];
    bool is_wanted = gs_tracing && !called->part.off && let_through != function;
    let_through = NULL;
    if (is_wanted && called->role == HANDLER_ON_ANY_THREAD)
        return run_on_any_thread(called, &call);
    int kind = called->part.blind_to;
    if (is_wanted && may_trace(called) && (kind == GS_NONE || admit((gs_call_kind)kind)))
        return run(called, &call);
    return vector_make(interpose_plain_call, &call);
}

static PyObject *py_hook(PyObject *self, PyObject *args)
{
    PyObject *function;
    int index;
    if (!PyArg_ParseTuple(args, "Oi", &function, &index))
        return NULL;
    if (!interpose_is_function(function) || interpose_caller_of(function) != interpose_plain_call)
        Py_RETURN_FALSE;
    address_map_set(&hooked, function, (uint64_t)index + 1);
    if (!address_map_get(&hooked, function))
        return PyErr_NoMemory();
    interpose_set_caller(function, intercept);
    Py_RETURN_TRUE;
}

static PyObject *py_unhook(PyObject *self, PyObject *function)
{
    if (interpose_is_function(function) && interpose_caller_of(function) == intercept) {
        interpose_set_caller(function, interpose_plain_call);
        address_map_set(&hooked, function, 0);
    }
    Py_RETURN_NONE;
}

static PyObject *py_add_handler(PyObject *self, PyObject *args)
{
    PyObject *function, *what;
    int kind, role;
    if (!PyArg_ParseTuple(args, "OUii", &function, &what, &kind, &role))
        return NULL;
    const char *text = PyUnicode_AsUTF8AndSize(Py_NewRef(what), NULL);
    if (!text || handler_count == MOST_HANDLERS)
        return PyErr_Format(PyExc_RuntimeError, "cannot add another handler");
    handlers[handler_count] = (handler){Py_NewRef(function), NULL, {text, kind, false}, (handler_role)role};
    return PyLong_FromLong(handler_count++);
}

void intercept_add_handlers(const native_handler *list)
{
    for (; list->what; list++)
        handlers[handler_count++] = (handler){NULL, list, {list->what, (int)list->kind, false}, list->role};
}

/* Gives its number and its kind of call. */
static PyObject *py_find_handler(PyObject *self, PyObject *args)
{
    const char *what;
    if (!PyArg_ParseTuple(args, "s", &what))
        return NULL;
    for (int i = 0; i < handler_count; i++) {
        if (strcmp(handlers[i].part.what, what) == 0)
            return Py_BuildValue("(ii)", i, handlers[i].part.blind_to);
    }
    return PyErr_Format(PyExc_KeyError, "%s", what);
}

static PyObject *py_in_backward(PyObject *self, PyObject *unused)
{
    return PyBool_FromLong(intercept_in_backward());
}

static PyObject *py_go_blind(PyObject *self, PyObject *kind)
{
    if (gs_tracing)
        gs_loop_go_blind((gs_call_kind)bridge_integer(Py_NewRef(kind), GS_CALL_STEP));
    Py_RETURN_NONE;
}

PyMethodDef intercept_functions[] = {
    {"hook", py_hook, METH_VARARGS, NULL},
    {"unhook", py_unhook, METH_O, NULL},
    {"add_handler", py_add_handler, METH_VARARGS, NULL},
    {"find_handler", py_find_handler, METH_VARARGS, NULL},
    {"in_backward", py_in_backward, METH_NOARGS, NULL},
    {"go_blind", py_go_blind, METH_O, NULL},
    {0},
};
