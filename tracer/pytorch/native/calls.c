#include "tracer/pytorch/native/calls.h"

#include "tracer/pytorch/native/loop/common.h"
#include "tracer/pytorch/native/loop/gradients.h"
#include "tracer/pytorch/native/loop/loss_graph.h"
#include "tracer/pytorch/native/loop/scaler.h"
#include "tracer/pytorch/native/loop/steps.h"
#include "tracer/pytorch/native/optimizers.h"
#include "tracer/pytorch/native/tensor.h"

/* An "O&" converter for the tuple (kind, site, flags, scaler, detail). */
static int to_call(PyObject *tuple, void *address)
{
    gs_call *call = address;
    int kind;
    *call = gs_call_of(GS_CALL_NONE, 0, 0);
    if (!PyArg_ParseTuple(tuple, "iiIii", &kind, &call->site, &call->flags, &call->scaler, &call->detail))
        return 0;
    call->kind = (gs_call_kind)kind;
    return 1;
}

static int to_slot(PyObject *number, void *address)
{
    long slot = PyLong_AsLong(number);
    *(int *)address = (int)slot;
    if (slot < GS_NONE || slot >= GS_MAX_OPTIMIZERS)
        PyErr_Format(PyExc_ValueError, "no such optimizer");
    return !PyErr_Occurred();
}

static PyObject *py_record(PyObject *self, PyObject *args)
{
    gs_call call;
    int slot = GS_NONE;
    PyObject *first = Py_None;
    double *rest = call.operands;
    if (!PyArg_ParseTuple(args, "O&|O&Oddddd", to_call, &call, to_slot, &slot, &first, rest + 1, rest + 2, rest + 3,
                          rest + 4, rest + 5))
        return NULL;
    gs_loop_call(&call, slot, loop_number(first), 0);
    Py_RETURN_NONE;
}

static PyObject *py_update(PyObject *self, PyObject *args)
{
    gs_call call;
    PyObject *before, *after;
    if (!PyArg_ParseTuple(args, "O&OO", to_call, &call, &before, &after))
        return NULL;
    scaler_record_update(&call, loop_number(before), after);
    Py_RETURN_NONE;
}

static PyObject *py_scale(PyObject *self, PyObject *args)
{
    gs_call call;
    PyObject *scale, *loss, *scaled;
    if (!PyArg_ParseTuple(args, "O&OOO", to_call, &call, &scale, &loss, &scaled))
        return NULL;
    work w = {0};
    loss_graph_scale(&w, &call, scale, loss, scaled);
    return work_end(&w) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *py_set_hook_site(PyObject *self, PyObject *args)
{
    int slot, site;
    if (!PyArg_ParseTuple(args, "O&i", to_slot, &slot, &site))
        return NULL;
    if (slot != GS_NONE)
        optimizer_in(slot)->hook_site = site;
    Py_RETURN_NONE;
}

static PyObject *py_stand_in(PyObject *self, PyObject *args)
{
    int slot, library;
    if (!PyArg_ParseTuple(args, "O&i", to_slot, &slot, &library))
        return NULL;
    if (slot != GS_NONE)
        optimizer_in(slot)->stood_in_by = library;
    Py_RETURN_NONE;
}

static PyObject *py_zero(PyObject *self, PyObject *args)
{
    gs_call call;
    int meant_for;
    if (!PyArg_ParseTuple(args, "O&O&", to_call, &call, to_slot, &meant_for))
        return NULL;
    gradients_record_zero(call, meant_for);
    Py_RETURN_NONE;
}

static PyObject *py_before_step(PyObject *self, PyObject *args)
{
    int slot, guard;
    if (!PyArg_ParseTuple(args, "O&i", to_slot, &slot, &guard))
        return NULL;
    gs_loop_before_step(slot, (gs_step_guard)guard);
    Py_RETURN_NONE;
}

static PyObject *py_steps(PyObject *self, PyObject *unused)
{
    return PyLong_FromLongLong(steps_count());
}

static PyObject *py_step(PyObject *self, PyObject *args)
{
    gs_call call;
    int slot;
    PyObject *found_inf, *learning_rate;
    if (!PyArg_ParseTuple(args, "O&O&OO", to_call, &call, to_slot, &slot, &found_inf, &learning_rate))
        return NULL;
    steps_record(call, slot, found_inf, learning_rate, NULL);
    Py_RETURN_NONE;
}

static PyObject *py_begin_managed(PyObject *self, PyObject *args)
{
    int slot;
    if (!PyArg_ParseTuple(args, "O&", to_slot, &slot))
        return NULL;
    optimizers_begin_managed(slot);
    Py_RETURN_NONE;
}

static PyObject *py_given_gradients(PyObject *self, PyObject *args)
{
    int slot;
    PyObject *gradients;
    double factor;
    if (!PyArg_ParseTuple(args, "O&O!d", to_slot, &slot, &PyList_Type, &gradients, &factor))
        return NULL;
    for (Py_ssize_t i = 0; i < PyList_Size(gradients); i++)
        gs_loop_given_gradient(slot, tensor_probe_object(PyList_GetItem(gradients, i), GS_PASS_FULL), factor);
    gs_probe_launch();
    Py_RETURN_NONE;
}

static PyObject *py_end_managed(PyObject *self, PyObject *args)
{
    gs_call call;
    int slot;
    PyObject *scale;
    double threshold;
    if (!PyArg_ParseTuple(args, "O&O&Od", to_call, &call, to_slot, &slot, &scale, &threshold))
        return NULL;
    gs_loop_end_managed(slot, &call, loop_number(scale), threshold);
    Py_RETURN_NONE;
}

static PyObject *py_add_term(PyObject *self, PyObject *args)
{
    PyObject *term;
    double factor;
    if (!PyArg_ParseTuple(args, "Od", &term, &factor))
        return NULL;
    gs_loop_add_term(tensor_probe_object(term, GS_PASS_FULL), factor);
    Py_RETURN_NONE;
}

static PyObject *py_end_terms(PyObject *self, PyObject *args)
{
    int site;
    if (!PyArg_ParseTuple(args, "i", &site))
        return NULL;
    gs_loop_end_terms(site ? grad_access.reached : 0, site);
    Py_RETURN_NONE;
}

static PyObject *py_want_errands(PyObject *self, PyObject *unused)
{
    loop_has_errands = true;
    Py_RETURN_NONE;
}

static PyObject *py_new_scaler(PyObject *self, PyObject *unused)
{
    scaler_forget();
    return PyLong_FromLong(gs_loop_new_scaler());
}

PyMethodDef calls_functions[] = {
    {"record", py_record, METH_VARARGS, NULL},
    {"update", py_update, METH_VARARGS, NULL},
    {"scale", py_scale, METH_VARARGS, NULL},
    {"set_hook_site", py_set_hook_site, METH_VARARGS, NULL},
    {"zero", py_zero, METH_VARARGS, NULL},
    {"before_step", py_before_step, METH_VARARGS, NULL},
    {"step", py_step, METH_VARARGS, NULL},
    {"begin_managed", py_begin_managed, METH_VARARGS, NULL},
    {"given_gradients", py_given_gradients, METH_VARARGS, NULL},
    {"end_managed", py_end_managed, METH_VARARGS, NULL},
    {"add_term", py_add_term, METH_VARARGS, NULL},
    {"end_terms", py_end_terms, METH_VARARGS, NULL},
    {"steps", py_steps, METH_NOARGS, NULL},
    {"want_errands", py_want_errands, METH_NOARGS, NULL},
    {"stand_in", py_stand_in, METH_VARARGS, NULL},
    {"new_scaler", py_new_scaler, METH_NOARGS, NULL},
    {0},
};
