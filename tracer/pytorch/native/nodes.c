#include "tracer/pytorch/native/nodes.h"

#include "tracer/pytorch/native/intercept.h"
#include "tracer/pytorch/native/loop/loss_graph.h"
#include "tracer/pytorch/native/tensor.h"
#include "tracer/runtime/recorder.h"

enum { LONGEST_OP = 256 };

static bridge_part testing = {"Testing whether a lower scale cures an overflow", GS_NONE, false};

/* Each device has its own autograd thread, and our code may let go of the GIL. */
static bool may_probe(void)
{
    return gs_tracing && !bridge_busy;
}

static PyObject *finish_hook(bridge_shield shield)
{
    gs_probe_launch();
    bridge_leave(shield);
    return bridge_return(Py_NewRef(Py_None));
}

/* A pre-hook, for the gradient of a module's output. */
static PyObject *py_output_grad(PyObject *self, PyObject *args)
{
    int tensor;
    Py_ssize_t index;
    PyObject *gradients;
    if (!PyArg_ParseTuple(args, "inO!", &tensor, &index, &PyTuple_Type, &gradients))
        return NULL;
    if (!may_probe() || index >= PyTuple_Size(gradients))
        Py_RETURN_NONE;
    bridge_shield shield = bridge_enter();
    /* autograd.grad with create_graph makes a part of the loss, as a force or a penalty, and not its gradient. */
    if (intercept_in_backward() || !bridge_is_true(PyObject_CallNoArgs(helper.is_grad_enabled)))
        gs_forward_output_grad(tensor, tensor_probe_gradient(PyTuple_GetItem(gradients, index)), false);
    return finish_hook(shield);
}

static PyObject *py_watching_backward(PyObject *self, PyObject *unused)
{
    return PyBool_FromLong(gs_plan->watch_backward);
}

static PyObject *py_probe_argument(PyObject *self, PyObject *args)
{
    int singularity;
    PyObject *tensor;
    if (!PyArg_ParseTuple(args, "iO", &singularity, &tensor))
        return NULL;
    int argument = gs_search_argument((gs_singularity)singularity, tensor_probe_object(tensor, GS_PASS_FULL));
    gs_probe_launch();
    return PyLong_FromLong(argument);
}

static PyObject *py_add_node(PyObject *self, PyObject *args)
{
    gs_search_node node = {.origin.phase = GS_PHASE_BACKWARD};
    const char *op;
    int has_pole, in_derivative;
    if (!PyArg_ParseTuple(args, "iisiipp", &node.id, &node.origin.module, &op, &node.origin.site, &node.argument,
                          &has_pole, &in_derivative))
        return NULL;
    char name[LONGEST_OP];
    snprintf(name, sizeof name, "%s%s", in_derivative ? GS_DERIVATIVE_PREFIX : "", op);
    node.has_pole = has_pole;
    node.origin.op = gs_name_op(name);
    gs_search_add(&node);
    Py_RETURN_NONE;
}

static void probe_each(int node, gs_search_role role, PyObject *tensors)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(tensors); i++) {
        PyObject *tensor = PyTuple_GetItem(tensors, i);
        gs_search_value value = {.node = node, .role = role, .index = (int)i};
        value.ticket =
            role == GS_SEARCH_SAVED ? tensor_probe_object(tensor, GS_PASS_PEAK) : tensor_probe_gradient(tensor);
        if (tensor != Py_None)
            gs_search_see(&value);
    }
}

/* The helper gives None, or (a gs_search_role, tensors) by which the node's cure can be judged. Each test comes before
 * the next and before the node's own run, so that no two need memory at the same time. */
static bool probe_test(int node, PyObject *gradients, bool is_uncast)
{
    int role;
    PyObject *tensors, *test = bridge_call(&testing, helper.test_node, "(Oi)", gradients, is_uncast);
    bool is_tested = test && test != Py_None && PyArg_ParseTuple(test, "iO!", &role, &PyTuple_Type, &tensors);
    if (is_tested && !is_uncast)
        gs_search_see(&(gs_search_value){.node = node, .role = GS_SEARCH_TESTED});
    if (is_tested) {
        probe_each(node, (gs_search_role)role, tensors);
        gs_probe_launch();
    }
    Py_XDECREF(test);
    PyErr_Clear();
    return is_tested;
}

static PyObject *py_before_node(PyObject *self, PyObject *args)
{
    int node, has_pole;
    PyObject *gradients;
    if (!PyArg_ParseTuple(args, "ipO!", &node, &has_pole, &PyTuple_Type, &gradients))
        return NULL;
    if (!may_probe())
        Py_RETURN_NONE;
    bridge_shield shield = bridge_enter();
    gs_search_see(&(gs_search_value){.node = node, .role = GS_SEARCH_START});
    probe_each(node, GS_SEARCH_GIVEN, gradients);
    if (probe_test(node, gradients, false) && has_pole)
        probe_test(node, gradients, true);
    return finish_hook(shield);
}

/* `targets` says for each result where it goes; see gs_search_value. */
static PyObject *py_after_node(PyObject *self, PyObject *args)
{
    int node;
    PyObject *targets, *results, *gradients;
    if (!PyArg_ParseTuple(args, "iO!O!O", &node, &PyTuple_Type, &targets, &PyTuple_Type, &results, &gradients))
        return NULL;
    if (!may_probe())
        Py_RETURN_NONE;
    bridge_shield shield = bridge_enter();
    for (Py_ssize_t i = 0; i < PyTuple_Size(results) && i < PyTuple_Size(targets); i++) {
        int target = (int)PyLong_AsLong(PyTuple_GetItem(targets, i));
        gs_ticket ticket = target == GS_NONE ? 0 : tensor_probe_gradient(PyTuple_GetItem(results, i));
        if (ticket)
            gs_search_see(&(gs_search_value){ticket, node, GS_SEARCH_RESULT, (int)i, target});
    }
    return finish_hook(shield);
}

/* After a call of autograd.grad that has built a graph. */
static PyObject *py_see_derivative(PyObject *self, PyObject *args)
{
    PyObject *root, *results;
    gs_derivative taken = {
        .module = bridge_running_module(), .is_root = true, .is_scaled = loss_graph_has_unused_scaling()};
    if (!PyArg_ParseTuple(args, "OO!i", &root, &PyTuple_Type, &results, &taken.site))
        return NULL;
    if (bridge_is_capturing)
        Py_RETURN_NONE;
    gs_call scaled = gs_call_of(GS_CALL_SCALED_GRAD, taken.site, 0);
    if (taken.is_scaled)
        gs_loop_call(&scaled, GS_NONE, 0, 0);
    taken.op = gs_name_op(GS_DERIVATIVE_CALL_NAME);
    taken.ticket = tensor_probe_object(root, GS_PASS_PEAK);
    gs_search_derivative(&taken);
    taken.is_root = false;
    for (Py_ssize_t i = 0; i < PyTuple_Size(results); i++) {
        taken.ticket = tensor_probe_gradient(PyTuple_GetItem(results, i));
        gs_search_derivative(&taken);
    }
    gs_probe_launch();
    Py_RETURN_NONE;
}

PyMethodDef nodes_functions[] = {
    {"see_derivative", py_see_derivative, METH_VARARGS, NULL},
    {"output_grad", py_output_grad, METH_VARARGS, NULL},
    {"watching_backward", py_watching_backward, METH_NOARGS, NULL},
    {"probe_argument", py_probe_argument, METH_VARARGS, NULL},
    {"add_node", py_add_node, METH_VARARGS, NULL},
    {"before_node", py_before_node, METH_VARARGS, NULL},
    {"after_node", py_after_node, METH_VARARGS, NULL},
    {0},
};
