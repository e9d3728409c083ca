/* gstrace._native: start and end, names, and the constants that the Python side shares with the runtime. */
#include "tracer/pytorch/native/calls.h"
#include "tracer/pytorch/native/capture.h"
#include "tracer/pytorch/native/cut_layers.h"
#include "tracer/pytorch/native/grad_access.h"
#include "tracer/pytorch/native/guards.h"
#include "tracer/pytorch/native/intercept.h"
#include "tracer/pytorch/native/interpose.h"
#include "tracer/pytorch/native/layers.h"
#include "tracer/pytorch/native/limit.h"
#include "tracer/pytorch/native/loop/backward.h"
#include "tracer/pytorch/native/loop/gradients.h"
#include "tracer/pytorch/native/loop/graph_node.h"
#include "tracer/pytorch/native/loop/loss_graph.h"
#include "tracer/pytorch/native/loop/scaler.h"
#include "tracer/pytorch/native/loop/steps.h"
#include "tracer/pytorch/native/nodes.h"
#include "tracer/pytorch/native/op_hooks.h"
#include "tracer/pytorch/native/ops.h"
#include "tracer/pytorch/native/optimizers.h"
#include "tracer/pytorch/native/precision/narrow_adam.h"
#include "tracer/pytorch/native/precision/precision.h"
#include "tracer/pytorch/native/stack.h"
#include "tracer/pytorch/native/state_scan.h"
#include "tracer/pytorch/native/tensor.h"
#include "tracer/pytorch/native/values.h"
#include "tracer/pytorch/native/window.h"
#include "tracer/runtime/recorder.h"

#include <pthread.h>

/* Most children are data loaders. One that trains says so with its first call. */
static void after_fork_in_child(void)
{
    bridge_busy = 0;
    layers_enable(false);
}

/* Hooks Module.__call__ and Tensor.grad. Gives False if there is no collector. */
static PyObject *py_start(PyObject *self, PyObject *args)
{
    PyObject *helpers, *module_call, *grad;
    const char *script, *front_end;
    if (!PyArg_ParseTuple(args, "OssOO", &helpers, &script, &front_end, &module_call, &grad) ||
        !bridge_install(helpers) || !interpose_install(helper.must_not_probe))
        return NULL;
    if (!interpose_is_function(module_call))
        return PyErr_Format(PyExc_TypeError, "Module.__call__ is not a function");
    if (pthread_atfork(NULL, NULL, after_fork_in_child) != 0 ||
        !gs_session_start(&optimizers_front_end, script, front_end))
        Py_RETURN_FALSE;
    bridge_owner = PyThread_get_thread_ident();
    tensor_install(window_backend);
    layers_install(module_call);
    return grad_access_install(grad) ? Py_NewRef(Py_True)
                                     : PyErr_Format(PyExc_TypeError, "Tensor.grad is not a property");
}

/* So that what the script last did to the gradients is recorded ahead of its crash. */
static PyObject *py_end_edits(PyObject *self, PyObject *unused)
{
    if (gs_tracing && !bridge_busy)
        grad_access_close();
    Py_RETURN_NONE;
}

static PyObject *py_see_own_gradients(PyObject *self, PyObject *unused)
{
    grad_access_see_own_gradients();
    Py_RETURN_NONE;
}

static PyObject *py_finish(PyObject *self, PyObject *unused)
{
    if (gs_tracing && !bridge_busy) {
        bridge_shield shield = bridge_enter();
        bridge_hurry(true);
        layers_pause(false);
        grad_access_close();
        precision_finish();
        tensor_finish();
        gs_session_end();
        bridge_hurry(false);
        bridge_leave(shield);
    }
    Py_RETURN_NONE;
}

/* Begins another run, after `finish` or after the collector has gone. */
static PyObject *py_start_again(PyObject *self, PyObject *args)
{
    const char *script, *front_end;
    if (!PyArg_ParseTuple(args, "ss", &script, &front_end))
        return NULL;
    gs_session_end();
    cut_layers_forget();
    guards_forget();
    scaler_forget();
    stack_forget();
    values_forget();
    grad_access_reset();
    bridge_owner = PyThread_get_thread_ident();
    return PyBool_FromLong(gs_session_start(&optimizers_front_end, script, front_end));
}

/* A table of positions is often made before the model first runs. */
static PyObject *py_follow_plan(PyObject *self, PyObject *unused)
{
    precision_follow_plan();
    Py_RETURN_NONE;
}

static PyObject *py_count_from(PyObject *self, PyObject *args)
{
    long long step;
    int source;
    if (!PyArg_ParseTuple(args, "Li", &step, &source))
        return NULL;
    gs_loop_count_from(step, (gs_count_source)source);
    Py_RETURN_NONE;
}

static PyObject *py_pause(PyObject *self, PyObject *unused)
{
    return PyBool_FromLong(bridge_pause());
}

static PyObject *py_tracing(PyObject *self, PyObject *unused)
{
    return PyBool_FromLong(gs_tracing);
}

static PyObject *py_expect_training(PyObject *self, PyObject *unused)
{
    layers_enable(true);
    Py_RETURN_NONE;
}

static PyObject *py_use_compile(PyObject *self, PyObject *set_eval_frame)
{
    if (!bridge_set_eval_frame)
        bridge_set_eval_frame = Py_NewRef(set_eval_frame);
    Py_RETURN_NONE;
}

static PyObject *py_begin_compiling(PyObject *self, PyObject *unused)
{
    bridge_has_compiled = true;
    Py_RETURN_NONE;
}

static PyObject *py_set_rank(PyObject *self, PyObject *args)
{
    int rank, world_size;
    if (!PyArg_ParseTuple(args, "ii", &rank, &world_size))
        return NULL;
    gs_identity_set_rank(rank, world_size);
    Py_RETURN_NONE;
}

static PyObject *py_note(PyObject *self, PyObject *args)
{
    const char *text;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    gs_note("%s", text);
    Py_RETURN_NONE;
}

static PyObject *py_name_text(PyObject *self, PyObject *args)
{
    const char *text;
    return PyArg_ParseTuple(args, "s", &text) ? PyLong_FromLong(gs_name_text(text)) : NULL;
}

static PyObject *py_name_site(PyObject *self, PyObject *args)
{
    gs_site_row site = {0};
    if (!PyArg_ParseTuple(args, "yizizi", &site.file, &site.line, &site.source, &site.within_id, &site.package,
                          &site.block_line))
        return NULL;
    return PyLong_FromLong(gs_name_site(&site));
}

static PyMethodDef functions[] = {
    {"start_again", py_start_again, METH_VARARGS, NULL},
    {"follow_plan", py_follow_plan, METH_NOARGS, NULL},
    {"count_from", py_count_from, METH_VARARGS, NULL},
    {"start", py_start, METH_VARARGS, NULL},
    {"finish", py_finish, METH_NOARGS, NULL},
    {"tracing", py_tracing, METH_NOARGS, NULL},
    {"expect_training", py_expect_training, METH_NOARGS, NULL},
    {"use_compile", py_use_compile, METH_O, NULL},
    {"begin_compiling", py_begin_compiling, METH_NOARGS, NULL},
    {"set_rank", py_set_rank, METH_VARARGS, NULL},
    {"note", py_note, METH_VARARGS, NULL},
    {"name_text", py_name_text, METH_VARARGS, NULL},
    {"name_site", py_name_site, METH_VARARGS, NULL},
    {"pause", py_pause, METH_NOARGS, NULL},
    {"see_own_gradients", py_see_own_gradients, METH_NOARGS, NULL},
    {"end_edits", py_end_edits, METH_NOARGS, NULL},
    {0},
};

// clang-format off
#define SHARED(name) {#name, GS_##name}
// clang-format on
static const struct {
    const char *name;
    long value;
} constants[] = {
    SHARED(NONE),
    SHARED(CALL_FORWARD),
    SHARED(CALL_SCALE),
    SHARED(CALL_CLIP),
    SHARED(CALL_ZERO),
    SHARED(CALL_STEP),
    SHARED(CALL_UPDATE),
    SHARED(CALL_SCHEDULER),
    SHARED(CALL_GET_SCALE),
    SHARED(CALL_SCALER_NEW),
    SHARED(CALL_SCALER_LOAD),
    SHARED(CALL_OPTIMIZER_LOAD),
    SHARED(CALL_CRASH),
    SHARED(CALL_BLIND),
    SHARED(CALL_UNTRACED),
    SHARED(CALL_REPLICAS),
    SHARED(CALL_OLD_CAST),
    SHARED(CALL_STRAY_LAYER),
    SHARED(CALL_ASCENT),
    SHARED(CALL_CHECKPOINT),
    SHARED(COUNT_OF_OPTIMIZER),
    SHARED(COUNT_OF_TRAINER),
    SHARED(EXCHANGED),
    SHARED(FAILED),
    SHARED(EMPTY),
    SHARED(CUT_SHORT),
    SHARED(DIRECT),
    SHARED(APPROXIMATE_LINE),
    SHARED(SYNCED),
    SHARED(IN_FP16),
    SHARED(IN_BF16),
    SHARED(SAME_BATCH),
    SHARED(IN_SCALER),
    SHARED(SKIPPED),
    SHARED(OWN_STEP),
    SHARED(GIVEN_MORE),
    SHARED(DISABLED),
    SHARED(TURNED_OFF),
    SHARED(REFILLS_HYSTERESIS),
    SHARED(LEFT_TO_LIBRARY),
    SHARED(HOOKED),
    SHARED(ROLE_WEIGHT),
    SHARED(ROLE_BUFFER),
    SHARED(ROLE_OPTIMIZER),
    SHARED(STEP_UNGUARDED),
    SHARED(STEP_CHECKED),
    SHARED(STEP_SKIPPED),
    SHARED(SEARCH_TRIAL),
    SHARED(SEARCH_SAVED),
    SHARED(SEARCH_UNCAST),
    SHARED(SEARCH_PARAMETER),
    SHARED(SINGULAR_AT_ZERO),
    SHARED(SINGULAR_AT_ONE),
    {"OF_THE_LOOP", HANDLER_OF_THE_LOOP},
    {"BESIDE_THE_LOOP", HANDLER_BESIDE_THE_LOOP},
    {"ON_TRACED_THREAD", HANDLER_ON_TRACED_THREAD},
    {"ON_ANY_THREAD", HANDLER_ON_ANY_THREAD},
    {"READS_UNKNOWN", READS_UNKNOWN},
    {"READS_ALL", READS_ALL},
    {"READS_ROWS", READS_ROWS},
    {"OP_IN_PLACE", OP_IN_PLACE},
    {"OP_NAMED_BY_OBJECT", OP_NAMED_BY_OBJECT},
    {"BY_HAND", ACCESS_BY_HAND},
    {"IGNORED", ACCESS_IGNORED},
    {"CHANGING", ACCESS_CHANGING},
    {"ZEROING", ACCESS_ZEROING},
    {"NODE_PRODUCT", NODE_PRODUCT},
    {"NODE_QUOTIENT", NODE_QUOTIENT},
    {"NODE_OWN_QUOTIENT", NODE_OWN_QUOTIENT},
    {"NODE_OWN_PRODUCT", NODE_OWN_PRODUCT},
    {"NODE_MEAN", NODE_MEAN},
    {"NODE_SUM", NODE_SUM},
    {"NODE_PASSING", NODE_PASSING},
    {"NODE_BRANCHING", NODE_BRANCHING},
    {"NODE_ALIAS", NODE_ALIAS},
    {"NODE_STACK", NODE_STACK},
    {"NODE_LEAF", NODE_LEAF},
    {"NODE_ELEMENTWISE_SUM", NODE_ELEMENTWISE_SUM},
    {"NODE_WEIGHING", NODE_WEIGHING},
    {"NODE_DIFFERENCE", NODE_DIFFERENCE},
    {"NODE_POWER", NODE_POWER},
    {"NODE_ABSOLUTE", NODE_ABSOLUTE},
    {"NODE_HINGE", NODE_HINGE},
    {"NODE_NONLINEAR", NODE_NONLINEAR},
    {"NODE_HAS_REDUCTION", NODE_HAS_REDUCTION},
    {"NODE_HAS_TARGET", NODE_HAS_TARGET},
    {"NODE_HAS_TOTAL_WEIGHT", NODE_HAS_TOTAL_WEIGHT},
    {"LIBRARY", OWNER_LIBRARY},
    {"LAUNCHER", OWNER_LAUNCHER},
    {"FRAMEWORK", OWNER_FRAMEWORK},
    {"INSTALLED", OWNER_INSTALLED},
    {"USER", OWNER_USER},
};

__attribute__((visibility("default"))) PyObject *PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gstrace._native", .m_size = -1,
                                     .m_methods = functions};
    PyMethodDef *const tables[] = {
        calls_functions,       capture_functions,  intercept_functions,  layers_functions, nodes_functions,
        op_hooks_functions,    ops_functions,      optimizers_functions, stack_functions,  state_scan_functions,
        narrow_adam_functions, backward_functions, loss_graph_functions};
    intercept_add_handlers(backward_handlers);
    intercept_add_handlers(gradients_handlers);
    intercept_add_handlers(scaler_handlers);
    intercept_add_handlers(steps_handlers);
    PyObject *module = PyModule_Create(&definition);
    bool ok = module != NULL;
    for (size_t i = 0; ok && i < sizeof tables / sizeof *tables; i++)
        ok = PyModule_AddFunctions(module, tables[i]) == 0;
    for (size_t i = 0; ok && i < sizeof constants / sizeof *constants; i++)
        ok = PyModule_AddIntConstant(module, constants[i].name, constants[i].value) == 0;
    if (!ok)
        Py_CLEAR(module);
    return module;
}
