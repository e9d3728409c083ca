#include "tracer/pytorch/native/layers.h"

#include "tracer/pytorch/native/address_map.h"
#include "tracer/pytorch/native/capture.h"
#include "tracer/pytorch/native/touches.h"
#include "tracer/pytorch/native/values.h"
#include "tracer/runtime/array.h"
#include "tracer/runtime/plan.h"
#include "tracer/runtime/probe.h"
#include "tracer/runtime/session.h"

enum {
    NO_GRAD_CALLS = 4,       /* probed between two calls of the loop: a frozen teacher, but not a whole evaluation */
    LAYERS_PAST_FRONTIER = 3 /* with weights; queries, keys and values all come before their attention */
};

typedef enum {
    IGNORING,
    FOLLOWING, /* only which module is running, for the op watcher */
    PROBING
} attention;

typedef struct {
    value_names inputs, outputs;
    bool wants_site;
} layer;

static PyObject *original_call;
static descrgetfunc bind_original;
static address_map ids; /* of modules, plus 1; the id 0 is a module that counts as part of its caller */
static GS_ARRAY(layer) layers;
static bridge_part part = {"Probing layers", GS_NONE, false};
static bool enabled;

static struct {
    bool running, has_graph;
    unsigned long thread;
    attention attention;
    int module;
    unsigned dtypes;
    uint32_t flags;
} pass;

static struct {
    int no_grad_calls;
    bool ran_a_module, past_a_module;
    bool watching_from_start; /* the ops between a call of the loop and the first module */
    long long sequence_at_exit;
    int head;            /* the last module with weights that ran */
    tensor_memory batch; /* the last outermost call's first input */
} since;

static struct {
    bool on, forward, backward, recomputing;
    int layers_left; /* in the backward region, once past its first module; else -1 */
} watch;

static bool is_in_watched_place(void)
{
    if (pass.running)
        return pass.attention == PROBING && (gs_module(pass.module)->watched || gs_plan.watch_widely);
    return since.watching_from_start ||
           (since.past_a_module && (gs_plan.watch_outside || gs_plan.watch_targets || gs_plan.watch_widely));
}

static void update_watch(void)
{
    watch.forward = gs_plan.watched_places > 0 && !watch.recomputing && is_in_watched_place();
    bool wanted = (watch.forward || watch.backward) && !bridge_set_eval_frame && !capture_is_on && !part.off;
    if (wanted == watch.on)
        return;
    bridge_part always = part;
    always.off = false;
    Py_XDECREF(bridge_call(&always, helper.watch_ops, "(O)", wanted ? Py_True : Py_False));
    part.off |= always.off;
    watch.on = wanted;
}

static void open_backward_region(void)
{
    watch.backward = true;
    watch.layers_left = -1;
}

void layers_pause(bool forward_follows)
{
    bool without_modules = forward_follows && !since.ran_a_module;
    since.no_grad_calls = 0;
    since.past_a_module = without_modules;
    watch.backward = false;
    since.watching_from_start = forward_follows && gs_plan.watch_widely && gs_plan.watch_outside;
    if (gs_plan.watch_backward && (without_modules || (forward_follows && gs_plan.backward_from_start)))
        open_backward_region();
    if (without_modules || since.watching_from_start)
        values_link_by_storage(gs_plan.watched_places > 0);
    update_watch();
}

void layers_enable(bool on)
{
    enabled = on;
}

bool layers_running(void)
{
    return pass.running;
}

int layers_head(void)
{
    return since.head;
}

static int id_of(PyObject *module)
{
    uint64_t known = address_map_get(&ids, module);
    if (!known) {
        Py_XDECREF(bridge_call(&part, helper.name_module, "(Oi)", module, pass.module));
        known = address_map_get(&ids, module);
    }
    return known ? (int)known - 1 : 0;
}

static bool is_same_batch(PyObject *args)
{
    PyObject *first = PyTuple_Size(args) > 0 ? PyTuple_GetItem(args, 0) : Py_None;
    return (PyObject *)Py_TYPE(first) == helper.tensor_type && tensor_recurs(&since.batch, first);
}

static attention attention_for_outermost(void)
{
    watch.recomputing = bridge_integer(PyObject_CallNoArgs(helper.graph_task_id), -1) != -1;
    if (watch.recomputing)
        return gs_plan.watch_backward ? FOLLOWING : IGNORING;
    if (pass.thread != bridge_owner)
        return IGNORING;
    touches_close();
    pass.has_graph = bridge_is_true(PyObject_CallNoArgs(helper.is_grad_enabled));
    if (!pass.has_graph && ++since.no_grad_calls > NO_GRAD_CALLS)
        return IGNORING;
    PyObject *forbidden = bridge_call(&part, helper.must_not_probe, "()");
    Py_XDECREF(forbidden);
    return forbidden == Py_False ? PROBING : IGNORING;
}

static void begin_outermost(PyObject *args)
{
    pass.has_graph = false;
    pass.dtypes = 0;
    pass.attention = attention_for_outermost();
    pass.has_graph &= pass.attention == PROBING;
    pass.flags = pass.has_graph && is_same_batch(args) ? GS_SAME_BATCH : 0;
    if (pass.attention == PROBING)
        values_link_by_storage(gs_plan.watched_places > 0);
    /* An evaluation is no part of a region that was opened before it. */
    watch.backward &= pass.has_graph || since.past_a_module || !since.ran_a_module;
    if (pass.attention == FOLLOWING || (pass.has_graph && gs_plan.watch_backward && !gs_plan.backward_from))
        open_backward_region();
}

static void end_outermost(void)
{
    if (pass.has_graph) {
        uint32_t flags = pass.flags | (pass.dtypes & (1u << GS_F16) ? GS_IN_FP16 : 0) |
                         (pass.dtypes & (1u << GS_BF16) ? GS_IN_BF16 : 0);
        gs_call call = gs_call_of(GS_CALL_FORWARD, 0, flags);
        gs_loop_call(&call, GS_NONE, 0, 0);
        since.sequence_at_exit = bridge_integer(PyObject_CallNoArgs(helper.sequence_number), 0);
        since.ran_a_module = since.past_a_module = true;
        since.no_grad_calls = 0;
    }
    if (watch.recomputing)
        watch.backward = watch.recomputing = false;
    pass.running = false;
    update_watch();
}

static void follow_region(int module, bool entering)
{
    if (watch.recomputing || !pass.has_graph)
        return;
    if (module == gs_plan.backward_from && entering)
        open_backward_region();
    else if (module == gs_plan.backward_from && !gs_plan.backward_to_loss)
        watch.layers_left = LAYERS_PAST_FRONTIER;
    else if (!entering && watch.layers_left > 0 && gs_module(module)->owns_weights && --watch.layers_left == 0)
        watch.backward = false;
}

static void enter(int module, bool outermost, PyObject *args, PyObject *kwargs)
{
    if (pass.attention == PROBING && gs_plan.probe_layers) {
        if (layers.items[module].wants_site) {
            layers.items[module].wants_site = false;
            int site = (int)bridge_integer(bridge_call(&part, helper.caller_site, "()"), 0);
            gs_module(module)->site = site;
        }
        gs_forward_enter(&(gs_scope){.module = module, .flags = outermost && !pass.has_graph ? GS_SCOPE_NO_GRAD : 0});
        value_search search = {GS_ROLE_INPUT, module, &layers.items[module].inputs, .outermost = outermost};
        values_report(args, &search);
        values_report(kwargs, &search);
        gs_probe_launch();
    }
    pass.module = module;
    if (gs_plan.watch_backward)
        follow_region(module, true);
}

static void leave(int module, bool outermost, PyObject *result)
{
    if (pass.attention == PROBING && gs_plan.probe_layers) {
        value_search search = {GS_ROLE_OUTPUT, module, &layers.items[module].outputs, .outermost = outermost,
                               .hook_gradients = gs_plan.sample && pass.has_graph && !bridge_set_eval_frame};
        values_report(result, &search);
        pass.dtypes |= search.dtypes;
        gs_forward_exit();
        gs_probe_launch();
    }
    if (pass.has_graph && gs_module(module)->owns_weights)
        since.head = module;
    if (gs_plan.watch_backward)
        follow_region(module, false);
}

static PyObject *call_original(PyObject *module, PyObject *args, PyObject *kwargs)
{
    PyObject *bound = bind_original(original_call, module, (PyObject *)Py_TYPE(module));
    PyObject *result = bound ? PyObject_Call(bound, args, kwargs) : NULL;
    Py_XDECREF(bound);
    return result;
}

static PyObject *call_watched(PyObject *module, PyObject *args, PyObject *kwargs, bool outermost)
{
    int caller = pass.module;
    bridge_shield shield = bridge_raise_shield();
    if (outermost)
        begin_outermost(args);
    int id = pass.attention == IGNORING ? 0 : id_of(module);
    bool is_layer = id != 0 && id != caller; /* a wrapper has the id of what it wraps */
    if (is_layer)
        enter(id, caller == 0, args, kwargs);
    if (watch.on || watch.backward || gs_plan.watched_places > 0)
        update_watch();
    bridge_lower_shield(shield);

    PyObject *result = bridge_raised() ? NULL : call_original(module, args, kwargs);

    PyObject *type = NULL, *error = NULL, *traceback = NULL;
    if (!result)
        PyErr_Fetch(&type, &error, &traceback);
    shield = bridge_raise_shield();
    if (is_layer)
        leave(id, caller == 0, result);
    pass.module = caller;
    if (outermost)
        end_outermost();
    else if (watch.on || gs_plan.watched_places > 0)
        update_watch();
    bridge_lower_shield(shield);
    if (!result)
        PyErr_Restore(type, error, traceback);
    return bridge_return(result);
}

static PyObject *call_module(PyObject *module, PyObject *args, PyObject *kwargs)
{
    if (capture_is_on)
        return call_original(module, args, kwargs);
    if (!pass.running) {
        if (!gs_tracing || !enabled || part.off)
            return call_original(module, args, kwargs);
        pass.running = true;
        pass.thread = PyThread_get_thread_ident();
        bridge_check_modes();
        return call_watched(module, args, kwargs, true);
    }
    if (pass.attention == IGNORING || !gs_plan.probe_layers || pass.thread != PyThread_get_thread_ident())
        return call_original(module, args, kwargs);
    return call_watched(module, args, kwargs, false);
}

PyObject *layers_install(PyObject *original)
{
    static PyMethodDef method = {"__call__", (PyCFunction)(void (*)(void))call_module, METH_VARARGS | METH_KEYWORDS,
                                 "__call__($self, /, *args, **kwargs)\n--\n\n"};
    bind_original = (descrgetfunc)PyType_GetSlot(Py_TYPE(original), Py_tp_descr_get);
    if (!bind_original)
        return PyErr_Format(PyExc_TypeError, "Module.__call__ is not a function");
    original_call = Py_NewRef(original);
    return PyDescr_NewMethod((PyTypeObject *)helper.module_type, &method);
}

static PyObject *py_name_module(PyObject *self, PyObject *args)
{
    const char *model, *name, *type;
    int owns_weights, is_library_leaf;
    if (!PyArg_ParseTuple(args, "ssspp", &model, &name, &type, &owns_weights, &is_library_leaf))
        return NULL;
    int id = gs_name_module(model, name, type);
    layer *named = id ? GS_AT(layers, id) : NULL;
    if (named) {
        gs_module(id)->owns_weights = owns_weights;
        named->wants_site = is_library_leaf && !gs_module(id)->site;
    }
    return PyLong_FromLong(named ? id : 0);
}

/* The third argument is the dead reference, when this is a weak reference's callback. */
static PyObject *py_set_module(PyObject *self, PyObject *args)
{
    unsigned long long address;
    int id;
    PyObject *reference = NULL;
    if (!PyArg_ParseTuple(args, "Ki|O", &address, &id, &reference))
        return NULL;
    address_map_set(&ids, (const void *)(uintptr_t)address, (uint64_t)id + 1); // NOLINT(performance-no-int-to-ptr)
    Py_RETURN_NONE;
}

static PyObject *py_sequence_at_exit(PyObject *self, PyObject *unused)
{
    return PyLong_FromLongLong(since.sequence_at_exit);
}

/* Gives (the module that is running, whether ops are probed, whether their lines are wanted for backward). */
static PyObject *py_watched_place(PyObject *self, PyObject *unused)
{
    return Py_BuildValue("(iNN)", pass.running ? pass.module : 0, PyBool_FromLong(watch.forward && gs_tracing),
                         PyBool_FromLong(watch.backward));
}

static PyObject *py_enter_op(PyObject *self, PyObject *args)
{
    const char *name;
    int site, constant;
    PyObject *inputs;
    if (!PyArg_ParseTuple(args, "sipO", &name, &site, &constant, &inputs))
        return NULL;
    gs_forward_enter(
        &(gs_scope){pass.running ? pass.module : 0, gs_name_op(name), site, constant ? GS_SCOPE_CONSTANT : 0});
    value_search search = {.role = GS_ROLE_INPUT, .outermost = true};
    values_report(inputs, &search);
    gs_probe_launch();
    return PyLong_FromUnsignedLong(search.flags);
}

static PyObject *py_leave_op(PyObject *self, PyObject *args)
{
    value_search search = {.role = GS_ROLE_OUTPUT};
    PyObject *outputs;
    if (!PyArg_ParseTuple(args, "IO", &search.flags, &outputs))
        return NULL;
    values_report(outputs, &search);
    gs_forward_exit();
    gs_probe_launch();
    Py_RETURN_NONE;
}

/* A node's pre-hook. Each device has its own autograd thread, and the torch backend can let go of the GIL. */
static PyObject *py_output_grad(PyObject *self, PyObject *args)
{
    static bool busy;
    int tensor;
    Py_ssize_t index;
    PyObject *gradients;
    if (!PyArg_ParseTuple(args, "inO!", &tensor, &index, &PyTuple_Type, &gradients))
        return NULL;
    if (gs_tracing && !busy && index < PyTuple_Size(gradients)) {
        busy = true;
        gs_forward_output_grad(tensor, tensor_probe_object(PyTuple_GetItem(gradients, index), GS_PASS_PEAK), false);
        gs_probe_launch();
        busy = false;
    }
    Py_RETURN_NONE;
}

PyMethodDef layers_functions[] = {
    {"name_module", py_name_module, METH_VARARGS, NULL},
    {"set_module", py_set_module, METH_VARARGS, NULL},
    {"sequence_at_exit", py_sequence_at_exit, METH_NOARGS, NULL},
    {"watched_place", py_watched_place, METH_NOARGS, NULL},
    {"enter_op", py_enter_op, METH_VARARGS, NULL},
    {"leave_op", py_leave_op, METH_VARARGS, NULL},
    {"output_grad", py_output_grad, METH_VARARGS, NULL},
    {0},
};
