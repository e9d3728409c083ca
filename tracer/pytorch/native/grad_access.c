#include "tracer/pytorch/native/grad_access.h"

#include "tracer/pytorch/native/interpose.h"
#include "tracer/pytorch/native/ops.h"
#include "tracer/pytorch/native/optimizers.h"
#include "tracer/pytorch/native/stack.h"
#include "tracer/pytorch/native/tensor.h"
#include "tracer/runtime/recorder.h"

#include <limits.h>
#include <string.h>

enum { KNOWN_PLACES = 16 };

typedef struct {
    const void *code;
    long long instruction;
} place;

access_mode grad_access_mode;
access_window grad_access;
uint64_t grad_access_total;

static bridge_part part = {"Finding the lines of edits by hand", GS_NONE, false};

static uint64_t window = 1, passes = 1;
static uint64_t stretch = 1;       /* a window, or its part between two calls of autograd.grad */
static place places[KNOWN_PLACES]; /* that have touched a gradient in this window */
static int place_count;

/* Whether the running instruction touches a gradient for the first time in this window. */
static bool is_new_place(void)
{
    PyFrameObject *frame = PyEval_GetFrame();
    if (!frame || place_count == KNOWN_PLACES)
        return false;
    PyCodeObject *code = PyFrame_GetCode(frame);
    place here = {code, bridge_integer(PyObject_GetAttr((PyObject *)frame, attribute.f_lasti), 0)};
    Py_DECREF(code);
    for (int i = 0; i < place_count; i++) {
        if (places[i].code == here.code && places[i].instruction == here.instruction)
            return false;
    }
    places[place_count++] = here;
    return true;
}

static void note_line(const PyObject *value)
{
    if (bridge_is_true(bridge_call(&part, helper.touched, "(iiiii)", value != NULL, value == Py_None,
                                   ops_can_be_seen() && !bridge_is_in_module, gs_plan->audit,
                                   gs_plan->edits_without_line)))
        ops_listen(true);
}

static bool is_clearing(const PyObject *assigned)
{
    return assigned == Py_None || grad_access_mode == ACCESS_ZEROING;
}

static void first_touch(int slot, bool clearing)
{
    if (clearing)
        gs_loop_before_zero(slot);
    else
        gs_loop_settle(slot);
}

/* Flat masters cannot be compared with the model's gradients one by one. If all are given theirs before any is
 * fetched, they are probed in between, so that a division of only some of them shows. */
static void follow_masters(int slot, bool assigning)
{
    bool were_all_given = grad_access.masters_given[slot] == optimizer_in(slot)->flat_masters;
    if (!assigning && were_all_given && optimizer_in(slot)->flat_masters > 1) {
        bridge_shield shield = bridge_enter();
        gs_loop_edited(slot, stack_user_site(), 0, false);
        bridge_leave(shield);
    }
    grad_access.masters_given[slot] = assigning ? grad_access.masters_given[slot] + 1 : INT_MIN;
}

/* `value` is what is being assigned, or NULL for a read. */
static void count_touch(parameter_facts *facts, bool had_gradient, const PyObject *value)
{
    bool emptying = value == Py_None, clearing = is_clearing(value), is_master = facts->is_master;
    bool is_new = had_gradient && facts->touched_in != window;
    bool is_newly_cleared = had_gradient && clearing && facts->cleared_in != passes;
    bool is_replaced = had_gradient && value && !emptying && facts->seen_in != stretch;
    facts->seen_in = stretch;
    facts->touched_in = is_new ? window : facts->touched_in;
    facts->cleared_in = is_newly_cleared ? passes : facts->cleared_in;
    grad_access.assigned |= value && !emptying ? facts->owners : 0;
    for (uint32_t owners = facts->owners; owners; owners &= owners - 1) {
        int slot = __builtin_ctz(owners);
        optimizer_facts *optimizer = optimizer_in(slot);
        grad_access.counts[slot] += is_new;
        grad_access.replaced[slot] += is_replaced;
        grad_access.emptied[slot] += had_gradient && emptying;
        optimizer->cleared += is_newly_cleared;
        optimizer->all_none &= emptying || !value;
        optimizer->at_masters |= is_master;
        if (is_master && grad_access_mode == ACCESS_BY_HAND)
            follow_masters(slot, value != NULL);
    }
}

/* The first touch of an optimizer's gradients in a window, or the first by one instruction of the script's. */
__attribute__((noinline)) static void note_slowly(const PyObject *tensor, bool had_gradient, const PyObject *value,
                                                  bool wants_line)
{
    bridge_shield shield = bridge_enter();
    parameter_facts *facts = optimizers_find(tensor);
    if (facts && !(facts->is_master && is_clearing(value))) {
        uint32_t owners = facts->owners;
        for (uint32_t fresh = owners & ~grad_access.reached; fresh; fresh &= fresh - 1)
            first_touch(__builtin_ctz(fresh), is_clearing(value));
        grad_access.reached |= owners;
        if ((facts = optimizers_find(tensor))) /* probing may have rebuilt the index */
            count_touch(facts, had_gradient, value);
    }
    if (wants_line)
        note_line(value);
    bridge_leave(shield);
}

/* Before the touch takes effect. */
static void note(const PyObject *tensor, bool had_gradient, const PyObject *value)
{
    grad_access.any_tensor = true;
    if (!had_gradient && (!value || value == Py_None))
        return;
    parameter_facts *facts = optimizers_find(tensor);
    if (facts && !facts->owners)
        return;
    grad_access.other_gradient |= !facts && !value;
    bool wants_line = grad_access_mode == ACCESS_BY_HAND && (facts || !value) && is_new_place();
    if (wants_line || (facts && (facts->owners & ~grad_access.reached)))
        note_slowly(tensor, had_gradient, value, wants_line);
    else if (facts && !(facts->is_master && is_clearing(value)))
        count_touch(facts, had_gradient, value);
}

static bool is_followed(void)
{
    return grad_access_mode != ACCESS_IGNORED && gs_tracing && !bridge_is_capturing && !bridge_busy &&
           bridge_is_traced_thread(PyThread_get_thread_ident());
}

/* A library's call fetches each gradient several times in a row. */
static PyObject *get_grad(PyObject *tensor, void *unused)
{
    grad_access_total++;
    if (optimizers_await_fetch)
        optimizers_see_fetch(tensor);
    if (grad_access_mode == ACCESS_IGNORED ||
        (grad_access_mode != ACCESS_BY_HAND && tensor == grad_access.last_fetched))
        return tensor_grad_property->get(tensor, tensor_grad_property->closure);
    PyObject *gradient = tensor_grad_property->get(tensor, tensor_grad_property->closure);
    if (!gradient || !is_followed())
        return gradient;
    grad_access.last_fetched = tensor;
    grad_access.last_had_gradient = gradient != Py_None;
    note(tensor, gradient != Py_None, NULL);
    return bridge_return(gradient);
}

static bool has_gradient(PyObject *tensor)
{
    if (tensor == grad_access.last_fetched)
        return grad_access.last_had_gradient;
    if (!optimizers_find(tensor)) /* peeking at a tensor that is no leaf would warn */
        return false;
    bridge_shield shield = bridge_enter();
    PyObject *gradient = tensor_gradient(tensor);
    bridge_leave(shield);
    Py_XDECREF(gradient);
    return gradient != NULL;
}

static int set_grad(PyObject *tensor, PyObject *value, void *unused)
{
    grad_access_total++;
    if (is_followed())
        note(tensor, has_gradient(tensor), value ? value : Py_None);
    grad_access.last_fetched = NULL;
    return bridge_raised() ? -1 : tensor_grad_property->set(tensor, value, tensor_grad_property->closure);
}

bool grad_access_install(PyObject *descriptor)
{
    static PyGetSetDef hooked;
    if (!(tensor_grad_property = interpose_definition_of(descriptor, &PyGetSetDescr_Type)))
        return false;
    hooked = (PyGetSetDef){tensor_grad_property->name, get_grad, set_grad, tensor_grad_property->doc, NULL};
    interpose_set_definition(descriptor, &hooked);
    return true;
}

void grad_access_report_zero(int slot, int site, uint32_t flags)
{
    optimizer_facts *optimizer = optimizer_in(slot);
    bool all = optimizer->cleared >= optimizer->present;
    if (optimizer->at_masters && optimizer->has_working) {
        optimizer->working_cleared = true;
        return;
    }
    optimizer->was_partly_cleared = !all;
    optimizer->all_none = all && grad_access.emptied[slot] >= optimizer->present && !optimizer->has_working;
    gs_call call = gs_call_of(GS_CALL_ZERO, site, flags | (all ? 0 : GS_PARTIAL));
    gs_loop_zero(slot, &call);
}

void grad_access_reset(void)
{
    if (grad_access.any_tensor)
        memset(&grad_access, 0, sizeof grad_access);
    place_count = 0;
    window++;
    stretch++;
}

static void report_by_hand(void)
{
    int site = 0, clearing_site = 0, read = 1;
    uint32_t flags = GS_APPROXIMATE_LINE;
    PyObject *answer = bridge_call(&part, helper.window_closed, "()");
    if (answer && !PyArg_ParseTuple(answer, "iiIp", &site, &clearing_site, &flags, &read))
        PyErr_Clear();
    Py_XDECREF(answer);

    if (grad_access.other_gradient)
        gs_loop_edited(GS_NONE, site, 0, true);
    for (uint32_t reached = grad_access.reached; reached; reached &= reached - 1) {
        int slot = __builtin_ctz(reached);
        optimizer_facts *optimizer = optimizer_in(slot);
        bool only_emptied =
            !(grad_access.assigned & (1u << slot)) && grad_access.emptied[slot] > 0 &&
            (grad_access.emptied[slot] >= grad_access.counts[slot] || optimizer->cleared >= optimizer->present);
        if (only_emptied && read) {
            gs_call call = gs_call_of(GS_CALL_READ, site, 0);
            gs_loop_call(&call, slot, 0, 0);
        }
        bool replaced_all = grad_access.replaced[slot] > 0 && grad_access.replaced[slot] >= optimizer->present &&
                            grad_access.counts[slot] >= optimizer->present && !optimizer->has_working;
        if (!only_emptied)
            gs_loop_edited(slot, site, flags | (replaced_all ? GS_SET : 0), read);
        if (only_emptied || (optimizer->at_masters && grad_access.emptied[slot] > 0))
            grad_access_report_zero(slot, clearing_site, GS_BY_HAND);
    }
}

void grad_access_close(void)
{
    ops_listen(false);
    if (grad_access_mode == ACCESS_BY_HAND && (grad_access.reached || grad_access.other_gradient)) {
        bridge_shield shield = bridge_enter();
        report_by_hand();
        bridge_leave(shield);
    }
    grad_access_reset();
}

void grad_access_see_own_gradients(void)
{
    stretch++;
}

void grad_access_new_pass(void)
{
    passes++;
}
