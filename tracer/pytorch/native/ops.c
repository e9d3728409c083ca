#include "tracer/pytorch/native/ops.h"

#include "tracer/pytorch/native/guards.h"
#include "tracer/pytorch/native/stack.h"
#include "tracer/pytorch/native/values.h"
#include "tracer/runtime/recorder.h"

#include <math.h>

static bridge_part part = {"Watching single ops", GS_NONE, false};
static ops_watch watch;
static bool listening;
static GS_ARRAY(ops_follower *) followers;
static bool in_op;          /* what an op calls in turn, through a subclass or a custom kernel, is part of it */
static long long next_node; /* the first sequence number that has no place yet */

static long long sequence_number(void)
{
    return bridge_integer(PyObject_CallNoArgs(helper.sequence_number), 0);
}

/* Gives the nodes that were made since the last call to the running module and line. `op` is the one that has just
 * returned, if any. */
static void note_nodes(const op_call *op, PyObject *result)
{
    long long first = next_node;
    next_node = sequence_number();
    if (next_node > first)
        Py_XDECREF(bridge_call(&part, helper.note_nodes, "(LLiisOO)", first, next_node, watch.module, stack_user_site(),
                               op ? op->name : "", op ? op->args : Py_None, result ? result : Py_None));
}

static bool has_nonfinite_number(PyObject *args)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(args); i++) {
        PyObject *value = PyTuple_GetItem(args, i);
        if (PyFloat_CheckExact(value) && !isfinite(PyFloat_AsDouble(value)))
            return true;
    }
    return false;
}

/* Gives the flags that its outputs inherit. */
static unsigned report_inputs(const op_call *op)
{
    bool copies_numbers = strcmp(op->name, "tensor") == 0; /* from a list or an array */
    unsigned flags = copies_numbers || has_nonfinite_number(op->args) ? GS_SCOPE_CONSTANT : 0;
    gs_forward_enter(&(gs_scope){watch.module, gs_name_op(op->name), stack_user_site(), flags});
    value_search search = {.role = GS_ROLE_INPUT, .outermost = true};
    values_report(op->args, &search);
    PyObject *name, *value;
    for (Py_ssize_t i = 0; op->kwargs && PyDict_Next(op->kwargs, &i, &name, &value);) {
        if (PyUnicode_Compare(name, attribute.out) != 0)
            values_report(value, &search);
    }
    gs_probe_launch();
    return search.flags;
}

static void report_outputs(PyObject *outputs, unsigned flags, bool are_new)
{
    value_search search = {.role = GS_ROLE_OUTPUT, .flags = flags, .is_work = are_new};
    values_report(outputs, &search);
    gs_forward_exit();
    gs_probe_launch();
}

static PyObject *first_argument(const op_call *op)
{
    return PyTuple_Size(op->args) > 0 ? PyTuple_GetItem(op->args, 0) : Py_None;
}

/* What the op writes into, or NULL. */
static PyObject *written_by(const op_call *op)
{
    PyObject *out = op->kwargs ? PyDict_GetItem(op->kwargs, attribute.out) : NULL;
    return op->flags & OP_IN_PLACE ? first_argument(op) : out == Py_None ? NULL : out;
}

PyObject *ops_first_of(PyObject *value)
{
    if (PyTuple_Check(value) && PyTuple_Size(value) > 0)
        return PyTuple_GetItem(value, 0);
    return PyList_Check(value) && PyList_Size(value) > 0 ? PyList_GetItem(value, 0) : value;
}

bool ops_is_in_place(const op_call *op)
{
    return written_by(op);
}

bool ops_gives_a_view(const op_call *op, PyObject *result)
{
    tensor_view output, input;
    if (!tensor_open(ops_first_of(result), &output))
        return false;
    bool is_view = false;
    if (tensor_open(first_argument(op), &input)) {
        const void *storage = tensor_storage(&output);
        is_view = input.object == output.object || (storage && storage == tensor_storage(&input));
        tensor_close(&input);
    }
    tensor_close(&output);
    return is_view;
}

static bool gives_new_floats(const op_call *op, PyObject *result)
{
    tensor_view output;
    if (!tensor_open(ops_first_of(result), &output))
        return false;
    tensor_close(&output);
    return !ops_gives_a_view(op, result);
}

static bool may_probe(void)
{
    PyObject *forbidden = bridge_call(&part, helper.must_not_probe, "()");
    Py_XDECREF(forbidden);
    return forbidden == Py_False;
}

static bool wants_call(void)
{
    unsigned long thread = PyThread_get_thread_ident();
    bool is_followed = ((watch.forward || watch.backward) && thread == watch.thread) ||
                       ((listening || followers.count > 0) && thread == bridge_owner);
    return is_followed && !in_op && !bridge_busy && !bridge_is_capturing && ops_can_be_seen() && gs_tracing;
}

static void show_to_followers(const op_call *op, PyObject *output, bool is_watched)
{
    if ((!is_watched && followers.count == 0) || bridge_in_backward_pass() || !may_probe())
        return;
    if (is_watched)
        guards_follow(op, output);
    for (size_t i = followers.count; i-- > 0;)
        followers.items[i](op, output);
}

/* An op in place has its inputs probed before it runs. Any other is probed afterwards, if it turns out to compute. */
static PyObject *run(const op_call *op)
{
    bridge_shield shield = bridge_enter();
    bool is_watched = watch.thread == PyThread_get_thread_ident();
    bool probing = is_watched && watch.forward && may_probe();
    PyObject *written = written_by(op);
    unsigned flags = probing && written ? report_inputs(op) : 0;
    bridge_leave(shield);

    in_op = true;
    PyObject *result = bridge_raised() ? NULL : op->make(op);
    in_op = false;

    PyObject *error = result ? NULL : bridge_take_exception();
    shield = bridge_enter();
    if (probing && written)
        report_outputs(result ? written : NULL, flags, false);
    else if (probing && result && gives_new_floats(op, result))
        report_outputs(result, report_inputs(op), true);
    if (is_watched && watch.backward)
        note_nodes(op, result);
    if (result)
        show_to_followers(op, written ? written : result, is_watched && (watch.forward || watch.backward));
    if (listening && result)
        Py_XDECREF(bridge_call(&part, helper.hear, "(sOOOO)", op->name, op->args, op->kwargs ? op->kwargs : Py_None,
                               written ? written : Py_None, result));
    bridge_leave(shield);
    bridge_restore_exception(error);
    return bridge_return(result);
}

static void update_hooks(void)
{
    static const op_listener listener = {wants_call, run};
    op_hooks_listen(watch.forward || watch.backward || listening || followers.count > 0 ? &listener : NULL);
}

void ops_set_watch(ops_watch wanted)
{
    bool goes_on = watch.backward && watch.thread == PyThread_get_thread_ident();
    if (goes_on)
        note_nodes(NULL, NULL);
    else if (wanted.backward)
        next_node = sequence_number();
    watch = wanted;
    update_hooks();
}

void ops_listen(bool on)
{
    listening = on;
    update_hooks();
}

void ops_follow(ops_follower *follower, bool on)
{
    size_t i = 0;
    while (i < followers.count && followers.items[i] != follower)
        i++;
    if (on && i == followers.count && GS_RESERVE(followers, i + 1))
        followers.items[followers.count++] = follower;
    else if (!on && i < followers.count)
        followers.items[i] = followers.items[--followers.count];
    update_hooks();
}

bool ops_would_follow(void)
{
    if (!wants_call())
        return false;
    bridge_shield shield = bridge_enter();
    bool would = !bridge_in_backward_pass() && may_probe();
    bridge_leave(shield);
    return would;
}

bool ops_can_be_seen(void)
{
    return !bridge_has_compiled && !part.off;
}

static PyObject *py_watching(PyObject *self, PyObject *unused)
{
    return Py_BuildValue("(NNN)", PyBool_FromLong(watch.forward), PyBool_FromLong(watch.backward),
                         PyBool_FromLong(listening));
}

PyMethodDef ops_functions[] = {
    {"watching", py_watching, METH_NOARGS, NULL},
    {0},
};
