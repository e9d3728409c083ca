#include "tracer/pytorch/native/calls.h"

#include "tracer/pytorch/native/cut_layers.h"
#include "tracer/pytorch/native/grad_access.h"
#include "tracer/pytorch/native/layers.h"
#include "tracer/pytorch/native/op_hooks.h"
#include "tracer/pytorch/native/optimizers.h"
#include "tracer/pytorch/native/precision/precision.h"
#include "tracer/pytorch/native/values.h"
#include "tracer/runtime/recorder.h"

enum { MOST_LOSSES_OF_A_BATCH = 255 };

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

static gs_ticket number(PyObject *value)
{
    return tensor_probe_object(value, GS_PASS_PEAK);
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
    gs_loop_call(&call, slot, number(first), 0);
    Py_RETURN_NONE;
}

static gs_ticket scale_before_update;

static PyObject *py_before_update(PyObject *self, PyObject *scale)
{
    scale_before_update = number(scale);
    gs_probe_launch();
    Py_RETURN_NONE;
}

static PyObject *py_update(PyObject *self, PyObject *args)
{
    gs_call call;
    PyObject *scale;
    if (!PyArg_ParseTuple(args, "O&O", to_call, &call, &scale))
        return NULL;
    gs_loop_call(&call, GS_NONE, scale_before_update, number(scale));
    Py_RETURN_NONE;
}

static PyObject *py_scale(PyObject *self, PyObject *args)
{
    gs_call call;
    PyObject *scale, *loss;
    if (!PyArg_ParseTuple(args, "O&OO", to_call, &call, &scale, &loss))
        return NULL;
    gs_ticket scale_ticket = number(scale);
    return PyLong_FromUnsignedLongLong(gs_loop_scale(&call, scale_ticket, number(loss)));
}

static struct {
    bool seen;          /* otherwise only audits look */
    tensor_memory last; /* the targets of the update's last pass */
    int repeats;
    bool is_new_pass;
} shared_target;

static PyObject *py_before_backward(PyObject *self, PyObject *unused)
{
    optimizers_before_backward();
    gs_loop_before_backward();
    gs_loss_begin();
    shared_target.is_new_pass = true;
    Py_RETURN_NONE;
}

/* The first term that has targets speaks for the pass. */
static void count_repeats(PyObject *target)
{
    if (!(gs_plan->audit || shared_target.seen) || !shared_target.is_new_pass || target == Py_None)
        return;
    bool same = tensor_recurs(&shared_target.last, target);
    shared_target.seen |= same;
    shared_target.repeats = same ? shared_target.repeats % MOST_LOSSES_OF_A_BATCH + 1 : 0;
    shared_target.is_new_pass = false;
}

/* Each link is (kind, number, count, rows). */
static PyObject *py_loss_term(PyObject *self, PyObject *args)
{
    PyObject *links, *value, *target;
    gs_term term;
    int kind, ends_in_loss, is_hinge;
    if (!PyArg_ParseTuple(args, "O!IppO", &PyTuple_Type, &links, &term.signature, &ends_in_loss, &is_hinge, &target))
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(links); i++) {
        unsigned long long count, rows;
        if (!PyArg_ParseTuple(PyTuple_GetItem(links, i), "iOKK", &kind, &value, &count, &rows))
            return NULL;
        gs_loss_link(&(gs_link){(gs_link_kind)kind, number(value), count, rows});
    }
    term.ends_in_loss = ends_in_loss;
    term.is_hinge = is_hinge;
    term.target = number(target);
    gs_loss_end_term(&term);
    gs_probe_launch();
    count_repeats(target);
    Py_RETURN_NONE;
}

static PyObject *py_loss_root(PyObject *self, PyObject *args)
{
    int scaled_in_update, scaling_unseen;
    if (!PyArg_ParseTuple(args, "pp", &scaled_in_update, &scaling_unseen))
        return NULL;
    gs_loss_end_root(&(gs_root){scaled_in_update, scaling_unseen});
    Py_RETURN_NONE;
}

static PyObject *py_backward(PyObject *self, PyObject *args)
{
    gs_backward pass = {.repeats = shared_target.is_new_pass ? 0 : shared_target.repeats};
    PyObject *root;
    if (!PyArg_ParseTuple(args, "O&O", to_call, &pass.call, &root))
        return NULL;
    pass.call.module = layers_head();
    pass.reached = optimizers_after_backward(pass.call.module);
    pass.root = values_of_root(root);
    cut_layers_see_loss(root);
    grad_access_new_pass();
    gs_loop_backward(&pass);
    Py_RETURN_NONE;
}

static uint32_t reach_flags(int slot, int meant_for)
{
    return (grad_access.counts[slot] < optimizer_in(slot)->present ? GS_PARTIAL : 0) |
           (meant_for != GS_NONE && slot != meant_for ? GS_OVERLAP : 0);
}

static int hook_sites[GS_MAX_OPTIMIZERS]; /* of a hook on the optimizer's gradients, or 0 */

static PyObject *py_set_hook_site(PyObject *self, PyObject *args)
{
    int slot, site;
    if (!PyArg_ParseTuple(args, "O&i", to_slot, &slot, &site))
        return NULL;
    if (slot != GS_NONE)
        hook_sites[slot] = site;
    Py_RETURN_NONE;
}

static void unscale(int slot, gs_call call, PyObject *scale, uint32_t flags)
{
    call.flags |= flags | (optimizer_in(slot)->has_fp16 ? GS_IN_FP16 : 0);
    gs_loop_unscale(slot, &call, number(scale));
}

static PyObject *py_unscale(PyObject *self, PyObject *args)
{
    gs_call call;
    int slot;
    PyObject *scale;
    if (!PyArg_ParseTuple(args, "O&O&O", to_call, &call, to_slot, &slot, &scale))
        return NULL;
    if (slot == GS_NONE)
        Py_RETURN_NONE;
    bool failed = call.flags & GS_FAILED;
    if (!grad_access.any_tensor && failed)
        gs_loop_settle(slot);
    if (hook_sites[slot] && !failed)
        gs_loop_hooked(slot, hook_sites[slot]);
    unscale(slot, call, scale, 0);
    for (uint32_t others = failed ? 0 : grad_access.reached & ~(1u << slot); others; others &= others - 1)
        unscale(__builtin_ctz(others), call, scale, GS_SAME_CALL | reach_flags(__builtin_ctz(others), slot));
    Py_RETURN_NONE;
}

static PyObject *py_clip(PyObject *self, PyObject *args)
{
    gs_call call;
    PyObject *threshold, *total;
    if (!PyArg_ParseTuple(args, "O&OO", to_call, &call, &threshold, &total))
        return NULL;
    if (!grad_access.reached) {
        call.flags |= (grad_access.other_gradient ? 0 : GS_EMPTY) | (grad_access.any_tensor ? 0 : GS_NO_PARAMETERS);
        gs_loop_clip(GS_NONE, &call, number(threshold), 0);
    }
    for (uint32_t reached = grad_access.reached; reached; reached &= reached - 1) {
        int slot = __builtin_ctz(reached);
        gs_call each = call;
        each.flags |= reach_flags(slot, GS_NONE) | (grad_access.other_gradient ? GS_MIXED : 0);
        each.flags &= optimizer_in(slot)->sharded ? UINT32_MAX : ~(uint32_t)GS_OF_A_SHARD;
        gs_ticket threshold_ticket = number(threshold);
        gs_loop_clip(slot, &each, threshold_ticket, optimizer_in(slot)->sharded ? 0 : number(total));
        call.flags |= GS_SAME_CALL;
    }
    Py_RETURN_NONE;
}

static PyObject *py_zero(PyObject *self, PyObject *args)
{
    gs_call call;
    int meant_for;
    if (!PyArg_ParseTuple(args, "O&O&", to_call, &call, to_slot, &meant_for))
        return NULL;
    tensor_forget(&shared_target.last);
    uint32_t reached = grad_access.reached;
    if (meant_for != GS_NONE && !optimizer_in(meant_for)->has_working) {
        if (!(reached & (1u << meant_for)))
            gs_loop_before_zero(meant_for);
        optimizer_in(meant_for)->cleared = optimizer_in(meant_for)->present;
        grad_access_report_zero(meant_for, call.site, call.flags);
        reached &= ~(1u << meant_for);
        call.flags |= GS_SAME_CALL | GS_OVERLAP;
    }
    for (; reached; reached &= reached - 1) {
        grad_access_report_zero(__builtin_ctz(reached), call.site, call.flags);
        call.flags |= GS_SAME_CALL;
    }
    Py_RETURN_NONE;
}

static PyObject *py_before_step(PyObject *self, PyObject *args)
{
    int slot, guard, site;
    if (!PyArg_ParseTuple(args, "O&ii", to_slot, &slot, &guard, &site))
        return NULL;
    if (site)
        gs_loop_edited(slot, site, GS_APPROXIMATE_LINE, false);
    gs_loop_before_step(slot, (gs_step_guard)guard);
    Py_RETURN_NONE;
}

static long long steps; /* of all optimizers */

static PyObject *py_steps(PyObject *self, PyObject *unused)
{
    return PyLong_FromLongLong(steps);
}

static PyObject *py_step(PyObject *self, PyObject *args)
{
    gs_step step = {0};
    int slot;
    PyObject *found_inf, *learning_rate, *own_scale = Py_None;
    if (!PyArg_ParseTuple(args, "O&O&OO|O", to_call, &step.call, to_slot, &slot, &found_inf, &learning_rate,
                          &own_scale))
        return NULL;
    optimizer_facts *optimizer = optimizer_in(slot);
    step.call.flags |= (optimizer->has_fp16 ? GS_IN_FP16 : 0) |
                       (optimizer->hooked && !optimizer->is_managed ? GS_HOOKED : 0) |
                       (optimizer->frozen ? GS_FROZEN : 0);
    step.found_inf = number(found_inf);
    step.learning_rate = number(learning_rate);
    step.own_scale = number(own_scale);
    step.sharded = optimizer->sharded;
    cut_layers_see_step(slot);
    precision_see_step();
    op_hooks_see_step();
    gs_loop_step(slot, &step);
    steps++;
    tensor_forget(&shared_target.last);
    optimizer->at_masters = false;
    if (optimizer->working_cleared) {
        optimizer->working_cleared = false;
        grad_access_report_zero(slot, 0, GS_BY_HAND | GS_APPROXIMATE_LINE);
    }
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
    gs_loop_end_managed(slot, &call, number(scale), threshold);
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

static PyObject *py_touches(PyObject *self, PyObject *unused)
{
    return PyLong_FromUnsignedLongLong(grad_access_total);
}

static PyObject *py_new_scaler(PyObject *self, PyObject *unused)
{
    return PyLong_FromLong(gs_loop_new_scaler());
}

PyMethodDef calls_functions[] = {
    {"record", py_record, METH_VARARGS, NULL},
    {"before_update", py_before_update, METH_O, NULL},
    {"update", py_update, METH_VARARGS, NULL},
    {"scale", py_scale, METH_VARARGS, NULL},
    {"before_backward", py_before_backward, METH_NOARGS, NULL},
    {"backward", py_backward, METH_VARARGS, NULL},
    {"loss_term", py_loss_term, METH_VARARGS, NULL},
    {"loss_root", py_loss_root, METH_VARARGS, NULL},
    {"set_hook_site", py_set_hook_site, METH_VARARGS, NULL},
    {"unscale", py_unscale, METH_VARARGS, NULL},
    {"clip", py_clip, METH_VARARGS, NULL},
    {"zero", py_zero, METH_VARARGS, NULL},
    {"before_step", py_before_step, METH_VARARGS, NULL},
    {"step", py_step, METH_VARARGS, NULL},
    {"begin_managed", py_begin_managed, METH_VARARGS, NULL},
    {"given_gradients", py_given_gradients, METH_VARARGS, NULL},
    {"end_managed", py_end_managed, METH_VARARGS, NULL},
    {"add_term", py_add_term, METH_VARARGS, NULL},
    {"end_terms", py_end_terms, METH_VARARGS, NULL},
    {"steps", py_steps, METH_NOARGS, NULL},
    {"touches", py_touches, METH_NOARGS, NULL},
    {"new_scaler", py_new_scaler, METH_NOARGS, NULL},
    {0},
};
