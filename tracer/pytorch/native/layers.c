#include "tracer/pytorch/native/layers.h"

#include "tracer/pytorch/native/address_map.h"
#include "tracer/pytorch/native/batches.h"
#include "tracer/pytorch/native/grad_access.h"
#include "tracer/pytorch/native/interpose.h"
#include "tracer/pytorch/native/limit.h"
#include "tracer/pytorch/native/ops.h"
#include "tracer/pytorch/native/precision/precision.h"
#include "tracer/pytorch/native/scopes.h"
#include "tracer/pytorch/native/stack.h"
#include "tracer/pytorch/native/values.h"
#include "tracer/runtime/recorder.h"

enum { LAYERS_PAST_FRONTIER = 3 }; /* with weights; queries, keys and values all come before their attention */

typedef enum {
    IGNORING,
    FOLLOWING, /* only which module is running, for the op watcher */
    PROBING
} attention;

static address_map ids;                /* of modules, plus 1; the id 0 is a module that counts as part of its caller */
static GS_ARRAY(PyObject *) addresses; /* by id; each is cleared as its module dies */
static GS_ARRAY(int) callers;          /* by id, in the last forward pass whose backward was watched */
static bridge_part part = {"Probing layers", GS_NONE, false};
static bool enabled;
static uint32_t types_of_weights; /* GS_IN_FP16 and GS_IN_BF16, if the last graph that was searched casts them so */

static struct {
    bool has_graph, reports;
    unsigned long thread;
    attention attention;
    uint32_t flags;
} pass;

static struct {
    bool ran_a_module, past_a_module, past_evaluation;
    bool watching_from_start; /* the ops between a call of the loop and the first module */
    long long sequence_at_exit;
    int head;            /* the last module with weights that ran */
    tensor_memory batch; /* the last outermost call's first input */
} since;

static struct {
    bool on, backward, recomputing;
    int layers_left;   /* in the backward region, once past its first module; else -1 */
    int recomputed_in; /* the module whose code a checkpoint runs again without calling it; or 0 */
} watch;

static bool is_in_watched_place(void)
{
    if (bridge_is_in_module)
        return pass.attention == PROBING &&
               (gs_module(bridge_module)->watched || gs_plan->watch_widely || gs_plan->watch_all);
    return since.watching_from_start || (since.past_evaluation && (gs_plan->watch_evaluation || gs_plan->watch_all)) ||
           (since.past_a_module &&
            (gs_plan->watch_outside || gs_plan->watch_targets || gs_plan->watch_widely || gs_plan->watch_all));
}

static void update_watch(void)
{
    bool may_watch = ops_can_be_seen() && !bridge_is_capturing && !part.off;
    ops_watch wanted = {.forward =
                            may_watch && gs_plan->watched_places > 0 && !watch.recomputing && is_in_watched_place(),
                        .backward = may_watch && watch.backward,
                        .module = bridge_is_in_module ? bridge_module : watch.recomputed_in,
                        .thread = PyThread_get_thread_ident()};
    if (watch.on || wanted.forward || wanted.backward)
        ops_set_watch(wanted);
    watch.on = wanted.forward || wanted.backward;
}

static void open_backward_region(void)
{
    watch.backward = true;
    watch.layers_left = -1;
}

void layers_pause(bool forward_follows)
{
    bool without_modules = forward_follows && !since.ran_a_module;
    precision_follow_plan();
    since.past_evaluation = false;
    since.past_a_module = without_modules;
    watch.backward = false;
    watch.recomputed_in = 0;
    since.watching_from_start = forward_follows && gs_plan->watch_widely && gs_plan->watch_outside;
    if (gs_plan->watch_backward && (without_modules || (forward_follows && gs_plan->backward_from_start)))
        open_backward_region();
    if (without_modules || since.watching_from_start)
        values_link_by_storage(gs_plan->watched_places > 0);
    update_watch();
}

void layers_enable(bool on)
{
    enabled = on;
}

int layers_head(void)
{
    return since.head;
}

static PyObject *object_of(int module)
{
    return module > 0 && (size_t)module < addresses.capacity ? addresses.items[module] : NULL;
}

static bool has_training_flag(PyObject *module, const PyObject *flag)
{
    PyObject *found = module ? PyObject_GetAttr(module, attribute.training) : NULL;
    PyErr_Clear();
    Py_XDECREF(found);
    return found == flag;
}

bool layers_is_set_aside(int module)
{
    return has_training_flag(object_of(module), Py_False) && has_training_flag(object_of(since.head), Py_True);
}

long long layers_sequence_at_exit(void)
{
    return since.sequence_at_exit;
}

/* -1 if it has none yet. Modules mostly run in the order of their ids, which saves a cache miss in the map. */
static int known_id_of(const PyObject *module)
{
    static int last;
    if ((size_t)last + 1 < addresses.capacity && addresses.items[last + 1] == module)
        return ++last;
    return last = (int)address_map_get(&ids, module) - 1;
}

static int id_of(PyObject *module)
{
    int id = known_id_of(module);
    if (id < 0) {
        Py_XDECREF(bridge_call(&part, helper.name_module, "(Oi)", module, bridge_module));
        id = known_id_of(module);
    }
    return id < 0 ? 0 : id;
}

/* An adjoint solver, or a reentrant checkpoint, runs the model with gradients off, and has its own backward for it. */
static bool is_trained_inside_a_function(PyObject *module)
{
    return !bridge_is_true(PyObject_CallNoArgs(helper.is_forward_grad_enabled)) &&
           !bridge_is_true(PyObject_CallNoArgs(helper.is_inference)) && has_training_flag(module, Py_True);
}

static attention attention_for_outermost(PyObject *module)
{
    watch.recomputing = bridge_in_backward_pass();
    if (watch.recomputing)
        return gs_plan->watch_backward ? FOLLOWING : IGNORING;
    grad_access_close();
    pass.has_graph =
        bridge_is_true(PyObject_CallNoArgs(helper.is_grad_enabled)) || is_trained_inside_a_function(module);
    PyObject *forbidden = bridge_call(&part, helper.must_not_probe, "()");
    Py_XDECREF(forbidden);
    return forbidden == Py_False ? PROBING : IGNORING;
}

static void begin_outermost(const vector_call *call)
{
    pass.has_graph = false;
    precision_follow_plan();
    pass.attention = attention_for_outermost(call->values[0]);
    pass.has_graph &= pass.attention == PROBING;
    pass.reports = pass.attention == PROBING && gs_plan->probe_layers;
    scopes_begin_pass(pass.has_graph);
    bool is_same_batch = pass.has_graph && vector_positional(call) > 1 && tensor_recurs(&since.batch, call->values[1]);
    pass.flags = (is_same_batch ? GS_SAME_BATCH : 0) | types_of_weights;
    if (pass.attention == PROBING)
        values_link_by_storage(gs_plan->watched_places > 0);
    if (pass.attention == PROBING && gs_plan->keep_batches) {
        bridge_shield shield = bridge_enter();
        batches_keep(call);
        bridge_leave(shield);
    }
    /* An evaluation is no part of a region that was opened before it. */
    watch.backward &= pass.has_graph || since.past_a_module || !since.ran_a_module;
    if (pass.attention == FOLLOWING || (pass.has_graph && gs_plan->watch_backward && !gs_plan->backward_from))
        open_backward_region();
}

static void end_outermost(int module)
{
    unsigned dtypes = scopes_end_pass();
    if (pass.has_graph) {
        uint32_t flags =
            pass.flags | (dtypes & (1u << GS_F16) ? GS_IN_FP16 : 0) | (dtypes & (1u << GS_BF16) ? GS_IN_BF16 : 0);
        gs_call call = gs_call_of(GS_CALL_FORWARD, 0, flags);
        gs_loop_call(&call, GS_NONE, 0, 0);
        since.sequence_at_exit = bridge_integer(PyObject_CallNoArgs(helper.sequence_number), 0);
        since.ran_a_module = since.past_a_module = true;
        limit_report();
    }
    since.past_evaluation = !pass.has_graph && pass.attention == PROBING;
    if (watch.recomputing && (size_t)module < callers.capacity)
        watch.recomputed_in = callers.items[module];
    watch.recomputing = false;
    bridge_is_in_module = false;
    update_watch();
}

static void follow_region(int module, bool entering)
{
    if (watch.recomputing || !pass.has_graph)
        return;
    if (module == gs_plan->backward_from && entering)
        open_backward_region();
    else if (module == gs_plan->backward_from && !gs_plan->backward_to_loss)
        watch.layers_left = LAYERS_PAST_FRONTIER;
    else if (!entering && watch.layers_left > 0 && gs_module(module)->owns_weights && --watch.layers_left == 0)
        watch.backward = false;
}

static void note_return(int module)
{
    if (pass.has_graph && gs_module(module)->owns_weights)
        since.head = module;
    if (gs_plan->watch_backward)
        follow_region(module, false);
}

static bool is_watching(void)
{
    return watch.on || watch.backward || gs_plan->watched_places > 0;
}

/* Gives the module's id; or 0 if it counts as part of its caller, as a wrapper's child does. */
static int enter(module_scope *scope, const vector_call *call, bool outermost)
{
    bridge_shield shield = bridge_enter_for_plain_tensors();
    if (outermost)
        begin_outermost(call);
    int id = pass.attention == IGNORING ? 0 : id_of(call->values[0]);
    id = id == bridge_module ? 0 : id;
    if (id && pass.reports)
        scopes_enter(scope, id, call);
    if (id && gs_plan->watch_backward && !watch.recomputing && GS_RESERVE(callers, (size_t)id + 1))
        callers.items[id] = outermost ? 0 : bridge_module;
    bridge_module = id ? id : bridge_module;
    if (id && gs_plan->watch_backward)
        follow_region(id, true);
    if (is_watching())
        update_watch();
    bridge_leave(shield);
    return id;
}

static PyObject *call_watched(const vector_call *call, bool outermost)
{
    module_scope scope;
    int caller = bridge_module, id = outermost || !pass.reports ? 0 : known_id_of(call->values[0]);
    if (id > 0 && id != caller && scopes_enter_quickly(&scope, id, call))
        bridge_module = id;
    else
        id = enter(&scope, call, outermost);

    PyObject *result = bridge_raised() ? NULL : vector_make(interpose_plain_call, call);
    if (id && pass.reports && scopes_leave_quickly(&scope, result)) {
        note_return(id);
        bridge_module = caller;
        return result;
    }

    PyObject *error = result ? NULL : bridge_take_exception();
    bridge_shield shield = bridge_enter_for_plain_tensors();
    if (id && pass.reports)
        scopes_leave(&scope, result, error);
    if (id)
        note_return(id);
    bridge_module = caller;
    if (outermost)
        end_outermost(id);
    else if (is_watching())
        update_watch();
    bridge_leave(shield);
    bridge_restore_exception(error);
    return bridge_return(result);
}

/* A compiler runs modules on fake tensors. */
static bool is_compiling(void)
{
    PyObject *context = PyObject_GetAttr(helper.compiler_state, attribute.compile_context);
    PyErr_Clear();
    Py_XDECREF(context);
    return context && context != Py_None;
}

/* Modules that other threads run, as a data loader's or an evaluation's, are left alone. */
static bool is_followed(unsigned long thread)
{
    if (bridge_is_capturing || bridge_busy || (bridge_set_eval_frame && is_compiling()))
        return false;
    if (bridge_is_in_module)
        return pass.attention != IGNORING && thread == pass.thread;
    return gs_tracing && enabled && !part.off && bridge_is_traced_thread(thread);
}

__attribute__((noinline)) static PyObject *follow_call(PyObject *function, PyObject *const *values,
                                                       size_t count_and_flag, PyObject *names)
{
    vector_call call = {function, values, count_and_flag, names};
    unsigned long thread = PyThread_get_thread_ident();
    if (vector_positional(&call) == 0 || !is_followed(thread))
        return vector_make(interpose_plain_call, &call);
    bool outermost = !bridge_is_in_module;
    bridge_is_in_module = true;
    pass.thread = thread;
    return call_watched(&call, outermost);
}

/* Under --level steps an inner module costs one jump, and no frame. */
static PyObject *call_module(PyObject *function, PyObject *const *values, size_t count_and_flag, PyObject *names)
{
    bool is_passed_over = bridge_is_in_module && !gs_plan->probe_layers;
    return (is_passed_over ? interpose_plain_call : follow_call)(function, values, count_and_flag, names);
}

void layers_install(PyObject *module_call)
{
    interpose_set_caller(module_call, call_module);
}

static PyObject *py_name_module(PyObject *self, PyObject *args)
{
    const char *model, *name, *type;
    int definition, owns_weights, is_library_leaf, reading;
    if (!PyArg_ParseTuple(args, "sssippi", &model, &name, &type, &definition, &owns_weights, &is_library_leaf,
                          &reading))
        return NULL;
    int id = gs_name_module(model, name, type, definition);
    bool is_named = id && scopes_add_module(id, is_library_leaf);
    if (is_named) {
        gs_module(id)->owns_weights = owns_weights;
        limit_set_reading(id, (module_reading)reading);
    }
    return PyLong_FromLong(is_named ? id : 0);
}

/* The third argument is the dead reference, when this is a weak reference's callback. */
static PyObject *py_set_module(PyObject *self, PyObject *args)
{
    unsigned long long address;
    int id;
    PyObject *reference = NULL;
    if (!PyArg_ParseTuple(args, "Ki|O", &address, &id, &reference))
        return NULL;
    PyObject *module = (PyObject *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
    int before = known_id_of(module);
    if (before > 0 && (size_t)before < addresses.capacity)
        addresses.items[before] = NULL;
    address_map_set(&ids, module, (uint64_t)id + 1);
    if (id > 0 && GS_RESERVE(addresses, (size_t)id + 1))
        addresses.items[id] = module;
    Py_RETURN_NONE;
}

static PyObject *py_running_module(PyObject *self, PyObject *unused)
{
    return PyLong_FromLong(bridge_running_module());
}

static PyObject *py_sees_all_layers(PyObject *self, PyObject *unused)
{
    return PyBool_FromLong(gs_plan->probe_layers && !bridge_has_compiled);
}

static PyObject *py_set_types_of_weights(PyObject *self, PyObject *flags)
{
    types_of_weights = (uint32_t)bridge_integer(Py_NewRef(flags), 0);
    Py_RETURN_NONE;
}

PyMethodDef layers_functions[] = {
    {"set_types_of_weights", py_set_types_of_weights, METH_O, NULL},
    {"sees_all_layers", py_sees_all_layers, METH_NOARGS, NULL},
    {"running_module", py_running_module, METH_NOARGS, NULL},
    {"name_module", py_name_module, METH_VARARGS, NULL},
    {"set_module", py_set_module, METH_VARARGS, NULL},
    {0},
};
